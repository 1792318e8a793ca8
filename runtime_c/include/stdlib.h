#include <stddef.h>

void *malloc(size_t);
void *calloc(size_t, size_t);
int abs(int);
long labs(long);
void free(void *);
char *getenv(const char *);
int atoi(const char *);
