#include <stdint.h>
#ifdef _OPENMP
#include <omp.h>
#endif

static inline int64_t tp_threads(void) {
#ifdef _OPENMP
    return omp_get_max_threads() < 4096 ? omp_get_max_threads() : 4096;
#else
    return 1;
#endif
}

static inline int64_t tp_thread(void) {
#ifdef _OPENMP
    return omp_get_thread_num();
#else
    return 0;
#endif
}
