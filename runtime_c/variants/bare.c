/* Without an OS or a C library. */
#include <stdint.h>

static inline uint32_t tp_bits_of_f32(float x) {
    const union { float value; uint32_t bits; } both = {x};
    return both.bits;
}

static inline uint64_t tp_bits_of_f64(double x) {
    const union { double value; uint64_t bits; } both = {x};
    return both.bits;
}

static inline float tp_f32_of_bits(uint32_t bits) {
    const union { uint32_t bits; float value; } both = {bits};
    return both.value;
}

static inline double tp_f64_of_bits(uint64_t bits) {
    const union { uint64_t bits; double value; } both = {bits};
    return both.value;
}

static inline int32_t tp_load32(const void *address) {
    int32_t value;
    __builtin_memcpy(&value, address, sizeof value);
    return value;
}

static inline void tp_store32(void *address, int32_t value) {
    __builtin_memcpy(address, &value, sizeof value);
}

/* Define this to see the text. */
TP_HOOK void halide_print(void *user_context, const char *text) {
    (void)user_context, (void)text;
}

/* Define this, from a cycle counter say, for a profile to show times. */
TP_HOOK int64_t halide_current_time_ns(void *user_context) {
    (void)user_context;
    return 0;
}
