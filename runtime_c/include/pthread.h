#pragma once
/* Each is as large as the largest on any system. */
typedef struct { long long words[8]; } pthread_mutex_t, pthread_cond_t;
typedef void *pthread_t;
#ifdef __APPLE__
#define PTHREAD_MUTEX_INITIALIZER {{0x32AAABA7}}
#else
#define PTHREAD_MUTEX_INITIALIZER {{0}}
#endif

int pthread_create(pthread_t *, const void *, void *(*)(void *), void *);
int pthread_detach(pthread_t);
int pthread_atfork(void (*)(void), void (*)(void), void (*)(void));
int pthread_mutex_init(pthread_mutex_t *, const void *);
int pthread_mutex_lock(pthread_mutex_t *);
int pthread_mutex_unlock(pthread_mutex_t *);
int pthread_cond_init(pthread_cond_t *, const void *);
int pthread_cond_wait(pthread_cond_t *, pthread_mutex_t *);
int pthread_cond_broadcast(pthread_cond_t *);
