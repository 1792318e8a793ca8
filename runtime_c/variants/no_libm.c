/* In place of math.h. */
#include <stdint.h>

#ifdef __GNUC__
#define TP_INFINITY __builtin_inff()
#else
#define TP_INFINITY (1.0f / 0.0f)
#endif

#ifdef __GNUC__
#define TP_NAN __builtin_nanf("")
#else
#define TP_NAN (0.0f / 0.0f)
#endif

/* The bits of a positive finite float's square root, correctly rounded, found one at a time. */
static inline uint64_t tp_root_of_bits(uint64_t bits, int fraction_bits, int bias) {
    const uint64_t one = (uint64_t)1 << fraction_bits;
    int exponent = (int)(bits >> fraction_bits);
    uint64_t rest = exponent ? (bits & (one - 1)) | one : bits << 1, root = 0;
    for (; rest < one; rest <<= 1) exponent--;
    exponent += bias;
    rest <<= 1 + exponent % 2;
    for (uint64_t bit = 2 * one; bit; bit >>= 1, rest <<= 1) {
        if (2 * root + bit > rest) continue;
        rest -= 2 * root + bit;
        root += bit;
    }
    return ((uint64_t)(exponent / 2 - 1) << fraction_bits) + (root + 1) / 2;
}

static inline float tp_sqrt_f32(float x) {
#if defined(__GNUC__) && defined(__arm__) && defined(__ARM_FP)
    __asm__("vsqrt.f32 %0, %1" : "=t"(x) : "t"(x));
    return x;
#else
    if (!(x > 0 && x < TP_INFINITY)) return x < 0 ? TP_NAN : x;
    return tp_f32_of_bits((uint32_t)tp_root_of_bits(tp_bits_of_f32(x), 23, 127));
#endif
}

static inline double tp_sqrt_f64(double x) {
    if (!(x > 0 && x < (double)TP_INFINITY)) return x < 0 ? (double)TP_NAN : x;
    return tp_f64_of_bits(tp_root_of_bits(tp_bits_of_f64(x), 52, 1023));
}
