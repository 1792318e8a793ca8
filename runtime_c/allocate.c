#include <stdint.h>
#include <stdlib.h>

static inline uint8_t *tp_borrow(int64_t size) { return size <= INT32_MAX ? (uint8_t *)malloc((size_t)size) : NULL; }

static inline void tp_give_back(uint8_t *memory) { free(memory); }
