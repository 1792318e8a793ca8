#if defined(__APPLE__)
#define _SC_NPROCESSORS_ONLN 58
#elif defined(__ANDROID__)
#define _SC_NPROCESSORS_ONLN 97
#else
#define _SC_NPROCESSORS_ONLN 84
#endif
long sysconf(int);
int getpid(void);
