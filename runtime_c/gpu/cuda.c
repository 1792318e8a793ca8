/* CUDA's driver API. All work goes to the default stream of the device's primary context. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define TP_CUDA_FUNCTIONS(F) \
    F(int, cuInit, (unsigned flags)) \
    F(int, cuDriverGetVersion, (int *version)) \
    F(int, cuGetErrorName, (int status, const char **name)) \
    F(int, cuDeviceGetCount, (int *count)) \
    F(int, cuDeviceGet, (int *device, int number)) \
    F(int, cuDeviceGetAttribute, (int *value, int attribute, int device)) \
    F(int, cuDeviceTotalMem_v2, (size_t *bytes, int device)) \
    F(int, cuDevicePrimaryCtxRetain, (void **context, int device)) \
    F(int, cuCtxPushCurrent_v2, (void *context)) \
    F(int, cuCtxPopCurrent_v2, (void **context)) \
    F(int, cuCtxSynchronize, (void)) \
    F(int, cuMemAlloc_v2, (uint64_t *address, size_t bytes)) \
    F(int, cuMemFree_v2, (uint64_t address)) \
    F(int, cuMemcpyHtoD_v2, (uint64_t address, const void *host, size_t bytes)) \
    F(int, cuMemcpyDtoH_v2, (void *host, uint64_t address, size_t bytes)) \
    F(int, cuModuleLoadData, (void **module, const void *image)) \
    F(int, cuModuleUnload, (void *module)) \
    F(int, cuModuleGetFunction, (void **function, void *module, const char *name)) \
    F(int, cuFuncGetAttribute, (int *value, int attribute, void *function)) \
    F(int, cuFuncSetAttribute, (void *function, int attribute, int value)) \
    F(int, cuLaunchKernel, (void *function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z, \
        unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared_bytes, void *stream, \
        void **arguments, void **extra))

#define TP_NVRTC_FUNCTIONS(F) \
    F(int, nvrtcCreateProgram, (void **program, const char *source, const char *name, int count, \
        const char *const *headers, const char *const *names)) \
    F(int, nvrtcCompileProgram, (void *program, int count, const char *const *options)) \
    F(int, nvrtcGetProgramLogSize, (void *program, size_t *size)) \
    F(int, nvrtcGetProgramLog, (void *program, char *log)) \
    F(int, nvrtcGetCUBINSize, (void *program, size_t *size)) \
    F(int, nvrtcGetCUBIN, (void *program, char *image)) \
    F(int, nvrtcGetPTXSize, (void *program, size_t *size)) \
    F(int, nvrtcGetPTX, (void *program, char *text)) \
    F(int, nvrtcDestroyProgram, (void **program))

typedef struct tp_cuda_api {
    TP_CUDA_FUNCTIONS(TP_DECLARE)
    TP_NVRTC_FUNCTIONS(TP_DECLARE)
    int number, device, version;
    void *context;
} tp_cuda_api;

static tp_cuda_api tp_cu;

static bool tp_cuda_did(char *why, int status, const char *function) {
    const char *name = NULL;
    if (status == 0) return true;
    tp_cu.cuGetErrorName(status, &name);
    return tp_refuse(why, "%s gave %s (%d).", function, name ? name : "an error", status);
}

#define TP_CUDA(function, arguments) tp_cuda_did(why, tp_cu.function arguments, #function)

static int tp_cuda_attribute(int attribute) {
    int value = 0;
    tp_cu.cuDeviceGetAttribute(&value, attribute, tp_cu.device);
    return value;
}

static bool tp_cuda_open(char *why, uint64_t *memory_bytes) {
    enum { NO_DEVICE = 100 };
    tp_cuda_api *api = &tp_cu;
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library) return tp_refuse(why, "there is no CUDA driver (%.300s). Install NVIDIA's.", dlerror());
    if (!(library TP_CUDA_FUNCTIONS(TP_FIND))) return false;
    int count = 0;
    const int status = api->cuInit(0);
    if (status != NO_DEVICE && !(tp_cuda_did(why, status, "cuInit") && TP_CUDA(cuDeviceGetCount, (&count)))) {
        return false;
    }
    if (count == 0) return tp_refuse(why, "there is no CUDA device.");
    size_t bytes = 0;
    const bool is_open = tp_chosen_device(why, count, &api->number)
        && TP_CUDA(cuDriverGetVersion, (&api->version)) && TP_CUDA(cuDeviceGet, (&api->device, api->number))
        && TP_CUDA(cuDeviceTotalMem_v2, (&bytes, api->device))
        && TP_CUDA(cuDevicePrimaryCtxRetain, (&api->context, api->device));
    *memory_bytes = bytes;
    return is_open;
}

static void tp_cuda_enter(void) { tp_cu.cuCtxPushCurrent_v2(tp_cu.context); }

static void tp_cuda_leave(void) {
    void *context;
    tp_cu.cuCtxPopCurrent_v2(&context);
}

static bool tp_cuda_allocate(char *why, uint64_t bytes, uint64_t *handle) {
    return TP_CUDA(cuMemAlloc_v2, (handle, (size_t)bytes));
}

static void tp_cuda_release(uint64_t handle) { tp_cu.cuMemFree_v2(handle); }

static bool tp_cuda_copy(char *why, uint64_t handle, uint64_t offset, void *host, size_t bytes, bool to_host) {
    if (to_host) return TP_CUDA(cuMemcpyDtoH_v2, (host, handle + offset, bytes));
    return TP_CUDA(cuMemcpyHtoD_v2, (handle + offset, host, bytes));
}

static bool tp_cuda_wait(char *why) { return TP_CUDA(cuCtxSynchronize, ()); }

/* Such as 90 for sm_90. */
static int tp_cuda_architecture(void) {
    enum { MAJOR = 75, MINOR = 76 };
    return 10 * tp_cuda_attribute(MAJOR) + tp_cuda_attribute(MINOR);
}

/* The newest that the driver can run the output of. */
static bool tp_nvrtc_open(char *why) {
    tp_cuda_api *api = &tp_cu;
    for (int major = api->version / 1000; major >= 11; major--) {
        char name[40];
        snprintf(name, sizeof name, "libnvrtc.so.%d%s", major, major == 11 ? ".2" : "");
        void *library = dlopen(name, RTLD_NOW);
        if (library) return library TP_NVRTC_FUNCTIONS(TP_FIND);
    }
    return tp_refuse(why, "there is no libnvrtc.so.%d to compile the kernels with.", api->version / 1000);
}

/* The caller frees the result. For a GPU that is newer than NVRTC it is PTX, which the driver finishes. */
static char *tp_cuda_compile(char *why, const char *source, size_t *size) {
    enum { INVALID_OPTION = 5 };
    const tp_cuda_api *api = &tp_cu;
    char architecture[40], *result = NULL;
    const char *const options[] = {architecture, "--fmad=false", "-w"};
    void *program = NULL;
    int status = INVALID_OPTION, attempts = 0;
    if (!tp_nvrtc_open(why)) return NULL;
    tp_refuse(why, "the host has no memory left.");
    snprintf(architecture, sizeof architecture, "--gpu-architecture=sm_%d", tp_cuda_architecture());
    for (; attempts < 2 && status == INVALID_OPTION; attempts++) {
        if (program) api->nvrtcDestroyProgram(&program);
        if (api->nvrtcCreateProgram(&program, source, "kernels.cu", 0, NULL, NULL) != 0) return NULL;
        status = api->nvrtcCompileProgram(program, 3, options);
        snprintf(architecture, sizeof architecture, "--gpu-architecture=compute_75");
    }
    int (*measure)(void *, size_t *) = attempts > 1 ? api->nvrtcGetPTXSize : api->nvrtcGetCUBINSize;
    int (*fetch)(void *, char *) = attempts > 1 ? api->nvrtcGetPTX : api->nvrtcGetCUBIN;
    if (status != 0) measure = api->nvrtcGetProgramLogSize, fetch = api->nvrtcGetProgramLog;
    if (measure(program, size) == 0) result = (char *)calloc(*size + 1, 1);
    if (result) fetch(program, result);
    api->nvrtcDestroyProgram(&program);
    if (status == 0 || !result) return result;
    tp_refuse(why, "NVRTC could not compile the kernels:\n%s", result);
    free(result);
    return NULL;
}

static bool tp_cuda_load(char *why, const char *source, const void *image, void **module) {
    size_t size;
    char *compiled = image ? NULL : tp_cuda_compile(why, source, &size);
    const bool is_loaded = (image || compiled) && TP_CUDA(cuModuleLoadData, (module, image ? image : compiled));
    free(compiled);
    return is_loaded;
}

static bool tp_cuda_find(char *why, void *module, tp_kernel *kernel) {
    enum { MOST_THREADS = 0, MOST_DYNAMIC_SHARED_BYTES = 8 };    /* of a function */
    enum { MOST_ALONG_X = 2, MOST_SHARED_BYTES_ON_REQUEST = 97 }; /* of a device */
    const int shared_bytes = tp_cuda_attribute(MOST_SHARED_BYTES_ON_REQUEST);
    void *function;
    int threads;
    if (!TP_CUDA(cuModuleGetFunction, (&function, module, kernel->name))
        || !TP_CUDA(cuFuncGetAttribute, (&threads, MOST_THREADS, function))
        || !TP_CUDA(cuFuncSetAttribute, (function, MOST_DYNAMIC_SHARED_BYTES, shared_bytes))) {
        return false;
    }
    for (int d = 0; d < 3; d++) kernel->most_along[d] = tp_cuda_attribute(MOST_ALONG_X + d);
    kernel->function = function, kernel->most_threads = threads, kernel->most_shared_bytes = shared_bytes;
    return true;
}

static bool tp_cuda_launch(char *why, const tp_kernel *kernel, const tp_launch *launch) {
    enum { MOST_ARGUMENTS = 512 };
    void *arguments[MOST_ARGUMENTS];
    uint64_t addresses[MOST_ARGUMENTS];
    if (launch->count > MOST_ARGUMENTS) return tp_refuse(why, "the kernel has more than 512 arguments.");
    for (int i = 0; i < launch->count; i++) {
        arguments[i] = launch->arguments[i].value;
        if (launch->arguments[i].size) continue;
        const tp_memory *memory = tp_memory_of((const halide_buffer_t *)arguments[i]);
        addresses[i] = memory->handle + memory->offset, arguments[i] = &addresses[i];
    }
    const int64_t *blocks = launch->blocks, *threads = launch->threads;
    return TP_CUDA(cuLaunchKernel, (kernel->function, (unsigned)blocks[0], (unsigned)blocks[1], (unsigned)blocks[2],
        (unsigned)threads[0], (unsigned)threads[1], (unsigned)threads[2], (unsigned)launch->shared_bytes, NULL,
        arguments, NULL));
}

static void tp_cuda_unload(const tp_code *code) { tp_cu.cuModuleUnload(code->module); }

static const tp_driver tp_cuda_driver = {
    tp_cuda_open, tp_cuda_enter, tp_cuda_leave, tp_cuda_allocate, tp_cuda_release, tp_cuda_copy, tp_cuda_wait,
    tp_cuda_load, tp_cuda_find, tp_cuda_launch, tp_cuda_unload,
};

/* The linker keeps one of these, so all of a program's pipelines share their device and its memory. */
TP_HOOK const struct halide_device_interface_t *halide_cuda_device_interface(void) {
    static tp_gpu gpu = TP_GPU(tp_cuda_driver);
    return (const struct halide_device_interface_t *)&gpu;
}

TP_HOOK int halide_cuda_wrap_device_ptr(void *user_context, halide_buffer_t *buffer, uint64_t address) {
    uint64_t before;
    tp_span(buffer, &before);
    return halide_device_wrap_native(user_context, buffer, address - before, halide_cuda_device_interface());
}

TP_HOOK uintptr_t halide_cuda_get_device_ptr(void *user_context, halide_buffer_t *buffer) {
    (void)user_context;
    return buffer->device ? (uintptr_t)(tp_memory_of(buffer)->handle + tp_memory_of(buffer)->offset) : 0;
}
