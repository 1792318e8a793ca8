#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

/* As vsnprintf, but %d and %u take 64-bit integers and %b a bool. The text is cut short to fit. */
static void tp_format(char *text, size_t size, const char *format, va_list values) {
    enum { ROOM = 64 };
    const char *const end = text + size - ROOM;
    for (; *format && text < end; format++) {
        const size_t room = (size_t)(end - text) + ROOM;
        int length = 1;
        if (*format != '%' || *++format == '%') *text = *format;
        else if (*format == 'd') length = snprintf(text, room, "%lld", (long long)va_arg(values, int64_t));
        else if (*format == 'b') length = snprintf(text, room, "%s", va_arg(values, int) ? "true" : "false");
        else if (*format == 's') length = snprintf(text, room, "%s", va_arg(values, const char *));
        else if (*format == 'f') length = snprintf(text, room, "%f", va_arg(values, double));
        else if (*format == 'e') length = snprintf(text, room, "%e", va_arg(values, double));
        else length = snprintf(text, room, "%llu", (unsigned long long)va_arg(values, uint64_t));
        text += (size_t)length < room ? (size_t)length : room - 1;
    }
    *text = '\0';
}
