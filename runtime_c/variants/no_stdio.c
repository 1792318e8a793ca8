/* In place of snprintf. */
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

static char *tp_put_text(char *at, const char *text) {
    for (int i = 0; i < 60 && text[i]; i++) *at++ = text[i];
    return at;
}

static char *tp_put_digits(char *at, uint64_t value, int least) {
    int count = 1;
    for (uint64_t rest = value; rest >= 10 || count < least; rest /= 10) count++;
    for (int i = count - 1; i >= 0; i--, value /= 10) at[i] = (char)('0' + value % 10);
    return at + count;
}

/* With six decimals, as printf gives. The last may differ from its. */
static char *tp_put_real(char *at, double value, int scientific) {
    int exponent = 0;
    if (value != value) return tp_put_text(at, "nan");
    if (tp_bits_of_f64(value) >> 63) *at++ = '-', value = -value;
    if (value == (double)TP_INFINITY) return tp_put_text(at, "inf");
    scientific |= value >= 1e13;
    for (; scientific && value != 0 && value < 1; value *= 10) exponent--;
    for (; scientific && value >= 9.9999995; value /= 10) exponent++;
    const uint64_t millionths = (uint64_t)(value * 1e6 + 0.5);
    at = tp_put_digits(tp_put_text(tp_put_digits(at, millionths / 1000000, 1), "."), millionths % 1000000, 6);
    if (!scientific) return at;
    return tp_put_digits(tp_put_text(at, exponent < 0 ? "e-" : "e+"), exponent < 0 ? -exponent : exponent, 2);
}

/* As vsnprintf, but %d and %u take 64-bit integers and %b a bool. The text is cut short to fit. */
static void tp_format(char *text, size_t size, const char *format, va_list values) {
    const char *const end = text + size - 64;
    for (; *format && text < end; format++) {
        if (*format != '%' || *++format == '%') *text++ = *format;
        else if (*format == 'b') text = tp_put_text(text, va_arg(values, int) ? "true" : "false");
        else if (*format == 's') text = tp_put_text(text, va_arg(values, const char *));
        else if (*format == 'u') text = tp_put_digits(text, va_arg(values, uint64_t), 1);
        else if (*format != 'd') text = tp_put_real(text, va_arg(values, double), *format == 'e');
        else {
            const int64_t value = va_arg(values, int64_t);
            if (value < 0) *text++ = '-';
            text = tp_put_digits(text, value < 0 ? 0 - (uint64_t)value : (uint64_t)value, 1);
        }
    }
    *text = '\0';
}
