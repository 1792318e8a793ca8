#pragma once
#if defined(_WIN32) || defined(__hexagon__)
#ifdef _WIN32
#define CLOCKS_PER_SEC 1000
#else
#define CLOCKS_PER_SEC 1000000
#endif
long clock(void);
#else
#ifdef __APPLE__
#define CLOCK_MONOTONIC 6
#else
#define CLOCK_MONOTONIC 1
#endif
struct timespec { long tv_sec, tv_nsec; };
int clock_gettime(int, struct timespec *);
#endif
