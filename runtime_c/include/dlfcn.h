#if defined(__ANDROID__) && !defined(__LP64__)
#define RTLD_NOW 0
#else
#define RTLD_NOW 2
#endif
void *dlopen(const char *, int);
void *dlsym(void *, const char *);
char *dlerror(void);
