/* For GPU targets without the feature large_buffers. */
#include <stdint.h>

static const int64_t tp_farthest = 500000000; /* so that kernels can count in int32 */
