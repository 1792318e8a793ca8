#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

/* As vsnprintf, except that %d and %u take 64-bit integers. The text is cut short to fit. */
static void tp_format(char *text, size_t size, const char *format, va_list values)
{
    const char *const end = text + size - 64;
    for (; *format && text < end; format++) {
        if (*format != '%') *text++ = *format;
        else if (*++format == 'd') text += snprintf(text, 64, "%lld", (long long)va_arg(values, int64_t));
        else if (*format == 'u') text += snprintf(text, 64, "%llu", (unsigned long long)va_arg(values, uint64_t));
        else if (*format == 'b') text += snprintf(text, 64, "%s", va_arg(values, int) ? "true" : "false");
        else if (*format == 'f') text += snprintf(text, 64, "%f", va_arg(values, double));
        else if (*format == 'e') text += snprintf(text, 64, "%e", va_arg(values, double));
        else *text++ = *format;
    }
    *text = '\0';
}

static void tp_write(const char *text)
{
    fputs(text, stdout);
}

static void tp_print(const char *format, ...)
{
    char text[4096];
    va_list values;
    va_start(values, format);
    tp_format(text, sizeof text, format, values);
    va_end(values);
    tp_write(text);
}

static int tp_error(int code, const char *format, ...)
{
    char text[1024];
    va_list values;
    va_start(values, format);
    tp_format(text, sizeof text, format, values);
    va_end(values);
    fprintf(stderr, "%s\n", text);
    return code;
}
