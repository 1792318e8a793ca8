/* In objects the hooks can also be set while the program runs, as callers of Halide's objects expect. */
#include <stddef.h>

typedef void *(*tp_allocator)(void *user_context, size_t size);

typedef void (*tp_releaser)(void *user_context, void *memory);

typedef void (*tp_writer)(void *user_context, const char *text);

__attribute__((weak)) tp_allocator tp_custom_malloc = NULL;

__attribute__((weak)) tp_releaser tp_custom_free = NULL;

__attribute__((weak)) tp_writer tp_custom_print = NULL;

__attribute__((weak)) tp_writer tp_custom_error = NULL;

TP_HOOK void *halide_default_malloc(void *user_context, size_t size) {
    (void)user_context;
    return tp_allocate(size);
}

TP_HOOK void halide_default_free(void *user_context, void *memory) {
    (void)user_context;
    tp_release(memory);
}

TP_HOOK void *halide_malloc(void *user_context, size_t size) {
    return (tp_custom_malloc ? tp_custom_malloc : halide_default_malloc)(user_context, size);
}

TP_HOOK void halide_free(void *user_context, void *memory) {
    (tp_custom_free ? tp_custom_free : halide_default_free)(user_context, memory);
}

TP_HOOK void halide_print(void *user_context, const char *text) {
    if (tp_custom_print) tp_custom_print(user_context, text);
    else tp_show(text);
}

TP_HOOK void halide_error(void *user_context, const char *text) {
    if (tp_custom_error) tp_custom_error(user_context, text);
    else tp_complain(text);
}

TP_HOOK tp_allocator halide_set_custom_malloc(tp_allocator hook) {
    const tp_allocator old = tp_custom_malloc ? tp_custom_malloc : halide_default_malloc;
    tp_custom_malloc = hook;
    return old;
}

TP_HOOK tp_releaser halide_set_custom_free(tp_releaser hook) {
    const tp_releaser old = tp_custom_free ? tp_custom_free : halide_default_free;
    tp_custom_free = hook;
    return old;
}

TP_HOOK tp_writer halide_set_custom_print(tp_writer hook) {
    const tp_writer old = tp_custom_print;
    tp_custom_print = hook;
    return old;
}

TP_HOOK tp_writer halide_set_error_handler(tp_writer hook) {
    const tp_writer old = tp_custom_error;
    tp_custom_error = hook;
    return old;
}
