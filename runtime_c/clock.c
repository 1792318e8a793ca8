#include <stdint.h>
#include <time.h>

/* In nanoseconds. C99 itself has only a clock of the processor time that all threads have used. */
static int64_t tp_clock(void) {
#ifdef CLOCK_MONOTONIC
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
#else
    return (int64_t)((double)clock() * (1e9 / CLOCKS_PER_SEC));
#endif
}

TP_HOOK int64_t halide_current_time_ns(void *user_context) {
    (void)user_context;
    return tp_clock();
}
