#include <stdint.h>
#include <string.h>

static inline uint32_t tp_bits_of_f32(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline uint64_t tp_bits_of_f64(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline float tp_f32_of_bits(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static inline double tp_f64_of_bits(uint64_t bits) {
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static inline int32_t tp_load32(const void *address) {
    int32_t value;
    memcpy(&value, address, sizeof value);
    return value;
}

static inline void tp_store32(void *address, int32_t value) {
    memcpy(address, &value, sizeof value);
}
