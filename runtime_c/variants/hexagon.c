/* For any Hexagon, with or without vectors. */
#include <hexagon_protos.h>
#include <stdint.h>

/* Starts to bring a box into the L2 cache. Each of its three sizes has 16 bits, so a larger one is cut. */
static inline void tp_l2fetch(const void *at, int32_t row_bytes, int32_t rows, int32_t stride) {
    if (row_bytes <= 0 || rows <= 0) return;
    if (stride < 0 || stride > 0xffff) rows = 1, stride = 0;
    const uint32_t width = row_bytes < 0xffff ? row_bytes : 0xffff, height = rows < 0xffff ? rows : 0xffff;
    Q6_l2fetch_AP((void *)(uintptr_t)at, (int64_t)stride << 32 | (width << 16 | height));
}
