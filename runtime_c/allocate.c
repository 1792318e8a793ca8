#include <stdint.h>
#include <stdlib.h>

static inline uint8_t *tp_allocate(int64_t size) { return size <= INT32_MAX ? (uint8_t *)malloc((size_t)size) : NULL; }

static inline void tp_release(uint8_t *memory) { free(memory); }
