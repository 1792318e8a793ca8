#include <stddef.h>

#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
#define RAND_MAX 0x7fffffff

void *malloc(size_t);
void *calloc(size_t, size_t);
int abs(int);
long labs(long);
long long llabs(long long);
void free(void *);
char *getenv(const char *);
int atoi(const char *);
long strtol(const char *, char **, int);
