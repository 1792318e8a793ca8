/* For debugging on Android, where nobody reads stdout. */
#include <stddef.h>

#ifdef __cplusplus
extern "C"
#endif
int __android_log_write(int priority, const char *tag, const char *text); /* link with -llog */
static void tp_logcat(int priority, const char *text) {
    __android_log_write(priority, "halide", text);
}

static void tp_show(const char *text) {
    tp_logcat(4, text);
}

static void tp_complain(const char *text) {
    tp_logcat(6, text);
}
