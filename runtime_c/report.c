#include <stdarg.h>

static void tp_print(void *user_context, const char *format, ...) {
    char text[4096];
    va_list values;
    va_start(values, format);
    tp_format(text, sizeof text, format, values);
    va_end(values);
    halide_print(user_context, text);
}

static int tp_error(void *user_context, int code, const char *format, ...) {
    char text[1024];
    va_list values;
    va_start(values, format);
    tp_format(text, sizeof text, format, values);
    va_end(values);
    halide_error(user_context, text);
    return code;
}
