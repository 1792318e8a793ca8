#include <stddef.h>

/* A program replaces a hook by defining it. Where there are no weak symbols, edit it here. */
#if !defined(__GNUC__) && !defined(__clang__)
#define TP_HOOK static
#elif defined(__cplusplus)
#define TP_HOOK extern "C" __attribute__((weak))
#else
#define TP_HOOK __attribute__((weak))
#endif
