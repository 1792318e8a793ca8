/* POSIX threads behind the task hooks, so that an object links without an OpenMP library. */
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

/* `busy` admits one loop at a time. `left` counts its tasks that nobody has taken, and `running` all
   that have not ended. */
static struct {
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    int busy, is_ready, forgets_on_fork, wanted, workers, left, running, first, status;
    tp_task task;
    void *user_context;
    uint8_t *closure;
} tp_pool;

TP_HOOK int halide_get_num_threads(void) {
    int count = __atomic_load_n(&tp_pool.wanted, __ATOMIC_RELAXED);
    if (count > 0) return count;
    const char *setting = getenv("HL_NUM_THREADS") ? getenv("HL_NUM_THREADS") : getenv("OMP_NUM_THREADS");
    count = setting ? atoi(setting) : 0;
    if (count < 1) count = (int)sysconf(_SC_NPROCESSORS_ONLN);
    __atomic_store_n(&tp_pool.wanted, count, __ATOMIC_RELAXED);
    return count;
}

TP_HOOK int halide_set_num_threads(int count) {
    const int old = halide_get_num_threads();
    __atomic_store_n(&tp_pool.wanted, count, __ATOMIC_RELAXED);
    return old;
}

static void tp_take_tasks(void) {
    int left = __atomic_load_n(&tp_pool.left, __ATOMIC_ACQUIRE);
    while (left > 0) {
        if (!__atomic_compare_exchange_n(&tp_pool.left, &left, left - 1, 0, __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE)) {
            continue;
        }
        const int status = tp_pool.task(tp_pool.user_context, tp_pool.first + --left, tp_pool.closure);
        if (status != 0) __atomic_store_n(&tp_pool.status, status, __ATOMIC_RELAXED);
        __atomic_sub_fetch(&tp_pool.running, 1, __ATOMIC_RELEASE);
    }
}

/* It looks for work a while before it sleeps, since one parallel loop often follows another. */
static void *tp_work(void *unused) {
    for (;;) {
        for (int look = 0; look < 300; look++, sched_yield()) {
            if (__atomic_load_n(&tp_pool.left, __ATOMIC_RELAXED) > 0) tp_take_tasks(), look = 0;
        }
        pthread_mutex_lock(&tp_pool.mutex);
        while (__atomic_load_n(&tp_pool.left, __ATOMIC_RELAXED) == 0) {
            pthread_cond_wait(&tp_pool.wake, &tp_pool.mutex);
        }
        pthread_mutex_unlock(&tp_pool.mutex);
    }
    return unused;
}

static void tp_forget_workers(void) {
    tp_pool.busy = tp_pool.is_ready = tp_pool.workers = tp_pool.left = 0;
}

static void tp_start_workers(int count) {
    pthread_t thread;
    if (!tp_pool.forgets_on_fork) tp_pool.forgets_on_fork = !pthread_atfork(NULL, NULL, tp_forget_workers);
    if (!tp_pool.is_ready) {
        tp_pool.is_ready = !pthread_mutex_init(&tp_pool.mutex, NULL) && !pthread_cond_init(&tp_pool.wake, NULL);
    }
    while (tp_pool.is_ready && tp_pool.workers < count && !pthread_create(&thread, NULL, tp_work, NULL)) {
        pthread_detach(thread);
        tp_pool.workers++;
    }
}

/* A caller that finds the pool in use runs its own tasks. */
TP_HOOK int halide_do_par_for(void *user_context, tp_task task, int first, int count, uint8_t *closure) {
    int status = 0;
    if (count < 2 || __atomic_exchange_n(&tp_pool.busy, 1, __ATOMIC_ACQUIRE)) {
        for (int i = 0; i < count && status == 0; i++) status = task(user_context, first + i, closure);
        return status;
    }
    const int threads = halide_get_num_threads();
    tp_start_workers((count < threads ? count : threads) - 1);
    tp_pool.task = task, tp_pool.user_context = user_context, tp_pool.closure = closure;
    tp_pool.first = first, tp_pool.running = count, tp_pool.status = 0;
    __atomic_store_n(&tp_pool.left, count, __ATOMIC_RELEASE);
    if (tp_pool.workers) {
        pthread_mutex_lock(&tp_pool.mutex);
        pthread_cond_broadcast(&tp_pool.wake);
        pthread_mutex_unlock(&tp_pool.mutex);
    }
    tp_take_tasks();
    while (__atomic_load_n(&tp_pool.running, __ATOMIC_ACQUIRE) > 0) sched_yield();
    status = tp_pool.status;
    __atomic_store_n(&tp_pool.busy, 0, __ATOMIC_RELEASE);
    return status;
}
