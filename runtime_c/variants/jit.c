/* In the JIT, where Python takes the text and the failures. */
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

/* Shared by all the pipelines of a process. Python sees it as an array of words. */
typedef struct tp_process {
    intptr_t threads;
    size_t *spare;
    void (*write)(const char *text);
    void (*report)(const char *text);
} tp_process;

static tp_process *tp_shared;

void tp_attach(tp_process *process) {
    tp_shared = process;
}

typedef struct tp_call {
    int failed;
    char failure[2048];
} tp_call;

static inline int64_t tp_threads(void) {
#ifdef _OPENMP
    return tp_shared->threads < 4096 ? tp_shared->threads : 4096;
#else
    return 1;
#endif
}

static void halide_print(void *user_context, const char *text) {
    (void)user_context;
    tp_shared->write(text);
}

static int64_t halide_current_time_ns(void *user_context) {
    (void)user_context;
    return tp_clock();
}

/* Keeps the first failure of a call, on whichever thread it happens. */
#ifndef __hexagon__ /* where cold code calls helpers that the emulator lacks */
__attribute__((cold, noinline))
#endif
static int tp_fail(tp_call *call, int code, const char *format, ...) {
    if (!__atomic_exchange_n(&call->failed, 1, __ATOMIC_ACQ_REL)) {
        va_list values;
        va_start(values, format);
        tp_format(call->failure, sizeof call->failure, format, values);
        va_end(values);
    }
    return code;
}

/* A block starts with its size. One is kept between calls, which spares them its page faults. */
static size_t *tp_borrow(size_t size) {
    size_t *block = __atomic_exchange_n(&tp_shared->spare, NULL, __ATOMIC_ACQ_REL);
    if (block && *block >= size) return block;
    free(block);
    block = malloc(sizeof *block + size);
    if (block) *block = size;
    return block;
}

static void tp_give_back(size_t *block) {
    const size_t most_kept = (size_t)256 << 20;
    if (block && *block <= most_kept) block = __atomic_exchange_n(&tp_shared->spare, block, __ATOMIC_ACQ_REL);
    free(block);
}
