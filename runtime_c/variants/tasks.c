/* For threads without OpenMP. */
#include <stdint.h>

typedef int (*tp_task)(void *user_context, int number, uint8_t *closure);

/* How many tasks a parallel loop is split into. Replace it together with the next hook. */
TP_HOOK int halide_get_num_threads(void) {
    return 1;
}

/* Runs `count` tasks, which may be at the same time. Returns 0, or the result of one that failed. */
TP_HOOK int halide_do_par_for(void *user_context, tp_task task, int first, int count, uint8_t *closure) {
    int status = 0;
    for (int i = 0; i < count && status == 0; i++) status = task(user_context, first + i, closure);
    return status;
}

static inline int64_t tp_threads(void) {
    const int count = halide_get_num_threads();
    return count < 1 ? 1 : count < 4096 ? count : 4096;
}

static int tp_is_locked;

static inline void tp_lock(void) {
    while (__atomic_exchange_n(&tp_is_locked, 1, __ATOMIC_ACQUIRE)) continue;
}

static inline void tp_unlock(void) {
    __atomic_store_n(&tp_is_locked, 0, __ATOMIC_RELEASE);
}
