#include <stdint.h>
#include <string.h>

/* The product of two sizes, or else 2**48, which no allocation satisfies. */
static inline int64_t tp_product(int64_t a, int64_t b)
{
    const int64_t most = (int64_t)1 << 48;
    return (double)a * (double)b < (double)most ? a * b : most;
}

static inline uint8_t *tp_aligned(void *memory)
{
    return (uint8_t *)memory + (0 - (uintptr_t)memory) % 64;
}

static inline void tp_prefetch(const void *address)
{
#ifdef __GNUC__
    __builtin_prefetch(address);
#else
    (void)address;
#endif
}

/* Asks for the bytes a page further on. They may lie outside the buffer, since a prefetch cannot fault. */
static inline void tp_prefetch_ahead(const void *address, int bytes)
{
    for (int line = 0; line < bytes; line += 64) tp_prefetch((const void *)((uintptr_t)address + 4096 + line));
}

static inline int32_t tp_load32(const void *address)
{
    int32_t value;
    memcpy(&value, address, sizeof value);
    return value;
}

static inline void tp_store32(void *address, int32_t value)
{
    memcpy(address, &value, sizeof value);
}
