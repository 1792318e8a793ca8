/* Calls Halide's object from the emulated program, and gives it a runtime that costs next to nothing. */
#include <stddef.h>
#include <stdint.h>

#include "abi.h"

static const struct { uint8_t code, bits, rank; } shapes[] = {SHAPES};
static char heap[64 << 20] __attribute__((aligned(128))), *heap_end = heap + 128;

void *halide_malloc(void *context, size_t size) {
    void *memory = heap_end;
    heap_end += (size + 255) / 128 * 128;
    return memory;
}

void halide_free(void *context, void *memory) {}
void halide_error(void *context, const char *text) {}
int qurt_hvx_lock(int mode) { return 0; }
int qurt_hvx_unlock(void) { return 0; }
int halide_qurt_hvx_lock(void *context) { return 0; }
void halide_qurt_hvx_unlock_as_destructor(void *context, void *object) {}

int halide_do_par_for(void *context, int (*task)(void *, int, uint8_t *), int min, int size, uint8_t *closure) {
    int status = 0;
    for (int i = min; i < min + size && status == 0; i++) status = task(context, i, closure);
    return status;
}

int peer();
void tp_attach(void *process) {}

int tp_entry(void **hosts, char *packed) {
    static halide_buffer_t buffers[sizeof shapes / sizeof *shapes];
    halide_dimension_t *dim = (halide_dimension_t *)packed;
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; dim += shapes[i++].rank) {
        buffers[i].host = hosts[i];
        buffers[i].type = (halide_type_t){shapes[i].code, shapes[i].bits, 1};
        buffers[i].dimensions = shapes[i].rank;
        buffers[i].dim = dim;
    }
    return peer(ARGUMENTS);
}
