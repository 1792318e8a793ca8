#include <stdint.h>

/* The product of two sizes, or else 2**48, which no allocation satisfies. */
static inline int64_t tp_product(int64_t a, int64_t b) {
    const int64_t most = (int64_t)1 << 48;
    const int64_t lesser = a < b ? a : b, greater = a < b ? b : a;
    return lesser >> 24 || ((greater >> 24) * lesser) >> 24 || a * b > most ? most : a * b;
}

static inline uint8_t *tp_aligned(void *at, unsigned to) { return (uint8_t *)at + (0 - (uintptr_t)at) % to; }

static inline void tp_prefetch(const void *address) {
#ifdef __GNUC__
    __builtin_prefetch(address);
#else
    (void)address;
#endif
}

/* Asks for the bytes a page further on. They may lie outside the buffer, since a prefetch cannot fault. */
static inline void tp_prefetch_ahead(const void *address, int bytes) {
    for (int at = 4096; at < 4096 + bytes; at += 64) tp_prefetch((const void *)((uintptr_t)address + at));
}
