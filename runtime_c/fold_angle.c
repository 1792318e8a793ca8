/* Argument reduction for the sine, cosine and tangent of huge angles (Payne and Hanek). */
#include <stdint.h>

/* The binary fraction 2^-64 / pi, far enough for the greatest double. */
static const uint32_t tp_inverse_pi[39] = {
    0x00000000, 0x00000000, 0x517cc1b7, 0x27220a94, 0xfe13abe8, 0xfa9a6ee0, 0x6db14acc, 0x9e21c820,
    0xff28b1d5, 0xef5de2b0, 0xdb92371d, 0x2126e970, 0x03249775, 0x04e8c90e, 0x7f0ef58e, 0x5894d39f,
    0x74411afa, 0x975da242, 0x74ce3813, 0x5a2fbf20, 0x9cc8eb1c, 0xc1a99cfa, 0x4e422fc5, 0xdefc941d,
    0x8ffc4bff, 0xef02cc07, 0xf79788c5, 0xad05368f, 0xb69b3f67, 0x93e584db, 0xa7a31fb3, 0x4f2ff516,
    0xba93dd63, 0xf5f2f8bd, 0x9e839cfb, 0xc5294975, 0x35fdafd8, 0x8fc6ae84, 0x2b019823,
};

/* The angle in [-pi/2, pi/2] that has the sine of x + quarter_turns * pi/2, for |x| >= 1; otherwise NaN.
   Only integers are rounded, so the result does not depend on how the compiler treats floats. */
static double tp_fold_angle(double x, int32_t quarter_turns) {
    enum { WORDS = 6 };
    const uint64_t pi_high = 0xc90fdaa2, pi_low = 0x2168c235; /* pi * 2^62 */
    uint32_t window[WORDS], turns[WORDS]; /* fractions, the most significant word first */
    uint64_t bits, significand, carry, high, low;
    uint32_t negative, mirror;
    int exponent, first_bit, i;
    double angle, scale = 1.0 / 4611686018427387904.0;

    bits = tp_bits_of_f64(x);
    exponent = (int)(bits >> 52 & 0x7ff) - 1023;
    if (exponent < 0 || exponent > 1023) return tp_f64_of_bits(UINT64_C(0x7ff8000000000000));
    significand = (bits & ((UINT64_C(1) << 52) - 1)) | UINT64_C(1) << 52;
    negative = (uint32_t)(bits >> 63);

    /* |x| / (2 pi) modulo 1. Earlier bits of 1 / pi would add only whole turns. */
    first_bit = exponent - 52 - 1 + 64;
    for (i = 0; i < WORDS; i++) {
        const int at = first_bit / 32 + i;
        window[i] = (uint32_t)(((uint64_t)tp_inverse_pi[at] << 32 | tp_inverse_pi[at + 1]) >> (32 - first_bit % 32));
    }
    for (carry = 0, i = WORDS - 1; i >= 0; i--) {
        carry += window[i] * (significand & 0xffffffff);
        turns[i] = (uint32_t)carry;
        carry >>= 32;
    }
    for (carry = 0, i = WORDS - 1; i > 0; i--) {
        carry += window[i] * (significand >> 32) + turns[i - 1];
        turns[i - 1] = (uint32_t)carry;
        carry >>= 32;
    }
    turns[0] += (negative ? 0u - (uint32_t)quarter_turns : (uint32_t)quarter_turns) << 30;

    /* The top bit is the sine's sign. In the second and fourth quadrants, measure back from the next zero. */
    negative ^= turns[0] >> 31;
    mirror = 0u - (turns[0] >> 30 & 1);
    for (i = 0; i < WORDS; i++) {
        turns[i] ^= mirror;
    }
    high = (uint64_t)(turns[0] & 0x3fffffff) << 32 | turns[1];
    low = (uint64_t)turns[2] << 32 | turns[3];
    for (i = 0; i < 64 && high >> 62 == 0; i++) {
        high = high << 1 | low >> 63;
        low <<= 1;
        scale *= 0.5;
    }

    /* Back from turns to radians. */
    low = high & 0xffffffff;
    high >>= 32;
    angle = (double)(int64_t)(high * pi_high + (high * pi_low >> 32) + (low * pi_high >> 32)) * 2 * scale;
    return negative ? -angle : angle;
}
