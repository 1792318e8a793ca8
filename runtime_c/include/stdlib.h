#include <stddef.h>

void *malloc(size_t);
void free(void *);
char *getenv(const char *);
int atoi(const char *);
