/* Stands in for the Hexagon SDK's header. */
enum { QURT_HVX_MODE_64B, QURT_HVX_MODE_128B };
static inline int qurt_hvx_lock(int mode) { return mode != QURT_HVX_MODE_128B; }
static inline int qurt_hvx_unlock(void) { return 0; }
