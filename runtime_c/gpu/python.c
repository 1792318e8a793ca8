/* For the one library that holds an API's driver in a Python process. Pipelines are told where that is. */
#include <stdlib.h>

static void (*tp_on_error)(const char *text);

TP_HOOK void halide_error(void *user_context, const char *text) { (void)user_context; tp_on_error(text); }

/* Opens the device. */
int tp_open(const void *gpu, void (*on_error)(const char *text)) {
    tp_gpu_call call;
    tp_on_error = on_error;
    tp_gpu_begin(&call, gpu, NULL);
    return tp_reported(NULL, &call, "use the GPU", !(tp_gpu_enter(&call) && tp_gpu_leave(&call, true)));
}

/* The device's number, its architecture, whether NVRTC is at hand, and the driver's version. */
void tp_cuda_describe(int *facts) {
    char why[TP_REASON_BYTES];
    facts[0] = tp_cu.number, facts[1] = tp_cuda_architecture(), facts[2] = tp_nvrtc_open(why);
    facts[3] = tp_cu.version;
}

int tp_cuda_build(const char *source, void (*take)(const char *image, size_t size)) {
    tp_gpu_call call;
    size_t size = 0;
    char *image = tp_cuda_compile(call.why, source, &size);
    const int status = !image;
    if (image) take(image, size);
    free(image);
    return tp_reported(NULL, &call, "build the pipeline", status);
}
