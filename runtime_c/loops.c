#include <stdint.h>

/* Steps over a loop's interior, from `a` to `b`, which has code of its own. */
static inline int64_t tp_skip64(int64_t x, int64_t a, int64_t b) { return a <= x && x <= b ? b + 1 : x; }

/* Steps over a loop's interior, from `a` to `b`, which has code of its own. */
static inline int32_t tp_skip32(int32_t x, int32_t a, int32_t b) { return a <= x && x <= b ? b + 1 : x; }
