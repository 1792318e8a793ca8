/* Takes the place of a pipeline in guest.c, to call a function of a user's file. lifting/calling.py has the layout. */
#ifdef TP_TIMED
#include <time.h>

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}
#endif

void tp_call(void **hosts);

void tp_attach(void *process) { (void)process; }

int tp_entry(void **hosts, char *packed) {
    (void)packed;
    tp_call(hosts);
#ifdef TP_TIMED
    long long *words = hosts[0];
    for (long long end = now() + words[1], start; (start = now()) < end;) {
        tp_call(hosts);
        const long long taken = now() - start;
        if (!words[3] || taken < words[3]) words[3] = taken;
    }
#endif
    return 0;
}
