#pragma once
#include <stddef.h>

typedef struct tp_file FILE;
int printf(const char *, ...);
int sprintf(char *, const char *, ...);
int snprintf(char *, size_t, const char *, ...);
int vsnprintf(char *, size_t, const char *, __builtin_va_list);
int fprintf(FILE *, const char *, ...);
int fputs(const char *, FILE *);
FILE *fopen(const char *, const char *);
size_t fwrite(const void *, size_t, size_t, FILE *);
int fclose(FILE *);

#if defined(__APPLE__)
extern FILE *__stdoutp, *__stderrp;
#define stdout __stdoutp
#define stderr __stderrp
#elif defined(_WIN32)
#pragma comment(lib, "legacy_stdio_definitions")
FILE *__acrt_iob_func(unsigned);
#define stdout __acrt_iob_func(1)
#define stderr __acrt_iob_func(2)
#elif defined(__hexagon__)
#define fputs(text, stream) printf("%s", text)
#define fprintf(stream, ...) printf(__VA_ARGS__)
#else
extern FILE *stdout, *stderr;
#endif
