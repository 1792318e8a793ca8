#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* Aligned and padded as Halide's own pipelines expect, should the program have any. */
static void *tp_allocate(size_t size) {
    uint8_t *block = size < SIZE_MAX - 256 ? (uint8_t *)malloc(size + 256) : NULL;
    if (!block) return NULL;
    const uint8_t gap = (uint8_t)(128 - (uintptr_t)block % 128);
    block[gap - 1] = gap;
    return block + gap;
}

static void tp_release(void *memory) { if (memory) free((uint8_t *)memory - ((uint8_t *)memory)[-1]); }

static void tp_show(const char *text) { fputs(text, stdout); }

static void tp_complain(const char *text) { fprintf(stderr, "%s\n", text); }

TP_HOOK void *halide_malloc(void *user_context, size_t size) { (void)user_context; return tp_allocate(size); }

TP_HOOK void halide_free(void *user_context, void *memory) { (void)user_context; tp_release(memory); }

TP_HOOK void halide_print(void *user_context, const char *text) { (void)user_context; tp_show(text); }

TP_HOOK void halide_error(void *user_context, const char *text) { (void)user_context; tp_complain(text); }
