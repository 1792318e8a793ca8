/* For 32-bit targets, whose loops count in int32. */
#include <stdint.h>

static const int64_t tp_farthest = 250000000; /* so that arithmetic on coordinates fits in an int32 */
