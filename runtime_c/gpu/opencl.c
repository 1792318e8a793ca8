/* OpenCL 1.2. All work goes to one queue, which runs it in order. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define TP_OPENCL_FUNCTIONS(F) \
    F(int, clGetPlatformIDs, (unsigned room, void **platforms, unsigned *count)) \
    F(int, clGetPlatformInfo, (void *platform, unsigned what, size_t room, void *value, size_t *size)) \
    F(int, clGetDeviceIDs, (void *platform, uint64_t types, unsigned room, void **devices, unsigned *count)) \
    F(int, clGetDeviceInfo, (void *device, unsigned what, size_t room, void *value, size_t *size)) \
    F(void *, clCreateContext, (const intptr_t *options, unsigned count, void *const *devices, void *notify, \
        void *data, int *status)) \
    F(void *, clCreateCommandQueue, (void *context, void *device, uint64_t options, int *status)) \
    F(void *, clCreateBuffer, (void *context, uint64_t flags, size_t bytes, void *host, int *status)) \
    F(int, clReleaseMemObject, (void *memory)) \
    F(int, clEnqueueReadBuffer, (void *queue, void *memory, unsigned waits, size_t offset, size_t bytes, \
        void *host, unsigned count, void *const *events, void **event)) \
    F(int, clEnqueueWriteBuffer, (void *queue, void *memory, unsigned waits, size_t offset, size_t bytes, \
        void *host, unsigned count, void *const *events, void **event)) \
    F(int, clFlush, (void *queue)) \
    F(int, clFinish, (void *queue)) \
    F(void *, clCreateProgramWithSource, (void *context, unsigned count, const char **texts, const size_t *sizes, \
        int *status)) \
    F(int, clBuildProgram, (void *program, unsigned count, void *const *devices, const char *options, void *notify, \
        void *data)) \
    F(int, clGetProgramBuildInfo, (void *program, void *device, unsigned what, size_t room, void *value, \
        size_t *size)) \
    F(int, clReleaseProgram, (void *program)) \
    F(void *, clCreateKernel, (void *program, const char *name, int *status)) \
    F(int, clGetKernelWorkGroupInfo, (void *kernel, void *device, unsigned what, size_t room, void *value, \
        size_t *size)) \
    F(int, clReleaseKernel, (void *kernel)) \
    F(int, clSetKernelArg, (void *kernel, unsigned position, size_t size, const void *value)) \
    F(int, clEnqueueNDRangeKernel, (void *queue, void *kernel, unsigned rank, const size_t *offsets, \
        const size_t *all_threads, const size_t *threads, unsigned count, void *const *events, void **event))

typedef struct tp_opencl_api {
    TP_OPENCL_FUNCTIONS(TP_DECLARE)
    void *device, *context, *queue;
} tp_opencl_api;

static tp_opencl_api tp_cl;

static bool tp_opencl_did(char *why, int status, const char *function) {
    const bool is_full = status == -4 || status == -5 || status == -6 || status == -61;
    return status == 0 || tp_refuse(why, "%s gave error %d%s.", function, status, is_full ? " (out of memory)" : "");
}

#define TP_OPENCL(function, arguments) tp_opencl_did(why, tp_cl.function arguments, #function)

/* Those of these types, on the platforms whose names hold HL_OCL_PLATFORM_NAME. */
static unsigned tp_opencl_devices(uint64_t types, void **devices, unsigned room) {
    enum { MOST_PLATFORMS = 16, PLATFORM_NAME = 0x902 };
    const char *wanted = getenv("HL_OCL_PLATFORM_NAME");
    void *platforms[MOST_PLATFORMS];
    unsigned platform_count = 0, total = 0;
    if (tp_cl.clGetPlatformIDs(MOST_PLATFORMS, platforms, &platform_count) != 0) return 0;
    for (unsigned i = 0; i < platform_count && i < MOST_PLATFORMS && total < room; i++) {
        char name[256] = "";
        unsigned count = 0;
        tp_cl.clGetPlatformInfo(platforms[i], PLATFORM_NAME, sizeof name - 1, name, NULL);
        if (wanted && !strstr(name, wanted)) continue;
        if (tp_cl.clGetDeviceIDs(platforms[i], types, room - total, devices + total, &count) == 0) total += count;
    }
    return total < room ? total : room;
}

static bool tp_opencl_open(char *why, uint64_t *memory_bytes) {
    enum { CPU = 2, GPU = 4, ACCELERATOR = 8, MEMORY_BYTES = 0x101F, MOST_DEVICES = 32 };
    static const char *const names[] = {
        "libOpenCL.so.1", "libOpenCL.so", "/System/Library/Frameworks/OpenCL.framework/OpenCL",
    };
    tp_opencl_api *api = &tp_cl;
    void *library = NULL, *devices[MOST_DEVICES];
    for (int i = 0; i < 3 && !library; i++) library = dlopen(names[i], RTLD_NOW);
    if (!library) return tp_refuse(why, "there is no OpenCL driver (libOpenCL.so.1). Install your GPU maker's.");
    if (!(library TP_OPENCL_FUNCTIONS(TP_FIND))) return false;
    const char *type = getenv("HL_OCL_DEVICE_TYPE") ? getenv("HL_OCL_DEVICE_TYPE") : "";
    const int types = (strstr(type, "cpu") ? CPU : 0) | (strstr(type, "gpu") ? GPU : 0)
        | (strstr(type, "acc") ? ACCELERATOR : 0);
    unsigned count = tp_opencl_devices((uint64_t)(*type ? types : GPU), devices, MOST_DEVICES);
    if (!count && !*type) count = tp_opencl_devices(CPU | ACCELERATOR, devices, MOST_DEVICES);
    if (!count) {
        const bool is_narrowed = *type || getenv("HL_OCL_PLATFORM_NAME");
        return tp_refuse(why, "there is no OpenCL device%s.",
            is_narrowed ? " that suits HL_OCL_DEVICE_TYPE and HL_OCL_PLATFORM_NAME" : "");
    }
    int chosen, status = 0;
    if (!tp_chosen_device(why, (int)count, &chosen)) return false;
    api->device = devices[chosen];
    api->context = api->clCreateContext(NULL, 1, &api->device, NULL, NULL, &status);
    if (!tp_opencl_did(why, status, "clCreateContext")) return false;
    api->queue = api->clCreateCommandQueue(api->context, api->device, 0, &status);
    return tp_opencl_did(why, status, "clCreateCommandQueue")
        && TP_OPENCL(clGetDeviceInfo, (api->device, MEMORY_BYTES, sizeof *memory_bytes, memory_bytes, NULL));
}

static void tp_opencl_nothing(void) {}

static bool tp_opencl_allocate(char *why, uint64_t bytes, uint64_t *handle) {
    enum { READ_AND_WRITE = 1 };
    int status = 0;
    *handle = (uintptr_t)tp_cl.clCreateBuffer(tp_cl.context, READ_AND_WRITE, (size_t)bytes, NULL, &status);
    return tp_opencl_did(why, status, "clCreateBuffer");
}

static void tp_opencl_release(uint64_t handle) { tp_cl.clReleaseMemObject((void *)(uintptr_t)handle); }

static bool tp_opencl_copy(char *why, uint64_t handle, uint64_t offset, void *host, size_t bytes, bool to_host) {
    const int status = (to_host ? tp_cl.clEnqueueReadBuffer : tp_cl.clEnqueueWriteBuffer)(
        tp_cl.queue, (void *)(uintptr_t)handle, true, (size_t)offset, bytes, host, 0, NULL, NULL);
    return tp_opencl_did(why, status, to_host ? "clEnqueueReadBuffer" : "clEnqueueWriteBuffer");
}

static bool tp_opencl_wait(char *why) { return TP_OPENCL(clFinish, (tp_cl.queue)); }

static bool tp_opencl_load(char *why, const char *source, const void *image, void **module) {
    enum { FLOAT_ABILITIES = 0x101B, ROUNDS_DIVISION = 128, BUILD_LOG = 0x1183 };
    uint64_t abilities = 0;
    int status = 0;
    (void)image;
    void *program = tp_cl.clCreateProgramWithSource(tp_cl.context, 1, &source, NULL, &status);
    if (!tp_opencl_did(why, status, "clCreateProgramWithSource")) return false;
    tp_cl.clGetDeviceInfo(tp_cl.device, FLOAT_ABILITIES, sizeof abilities, &abilities, NULL);
    const char *options = abilities & ROUNDS_DIVISION ? "-w -cl-fp32-correctly-rounded-divide-sqrt" : "-w";
    if (tp_cl.clBuildProgram(program, 1, &tp_cl.device, options, NULL, NULL) == 0) {
        *module = program;
        return true;
    }
    size_t size = 0;
    tp_cl.clGetProgramBuildInfo(program, tp_cl.device, BUILD_LOG, 0, NULL, &size);
    char *log = (char *)calloc(size + 1, 1);
    if (log) tp_cl.clGetProgramBuildInfo(program, tp_cl.device, BUILD_LOG, size, log, NULL);
    tp_refuse(why, "OpenCL could not compile the kernels:\n%s", log ? log : "");
    free(log);
    tp_cl.clReleaseProgram(program);
    return false;
}

static bool tp_opencl_find(char *why, void *module, tp_kernel *kernel) {
    enum { MOST_THREADS = 0x11B0, MOST_ALONG = 0x1005, SHARED_BYTES = 0x1023 };
    size_t threads = 0, along[16] = {0};
    uint64_t shared_bytes = 0;
    int status = 0;
    void *function = tp_cl.clCreateKernel(module, kernel->name, &status);
    if (!tp_opencl_did(why, status, "clCreateKernel")) return false;
    tp_cl.clGetKernelWorkGroupInfo(function, tp_cl.device, MOST_THREADS, sizeof threads, &threads, NULL);
    tp_cl.clGetDeviceInfo(tp_cl.device, MOST_ALONG, sizeof along, along, NULL);
    tp_cl.clGetDeviceInfo(tp_cl.device, SHARED_BYTES, sizeof shared_bytes, &shared_bytes, NULL);
    for (int d = 0; d < 3; d++) kernel->most_along[d] = (int64_t)along[d];
    kernel->function = function;
    kernel->most_threads = (int64_t)threads, kernel->most_shared_bytes = (int64_t)shared_bytes;
    return true;
}

/* Shared memory, if the kernel has any, is its last parameter. */
static bool tp_opencl_launch(char *why, const tp_kernel *kernel, const tp_launch *launch) {
    void *function = kernel->function;
    const unsigned count = (unsigned)launch->count;
    for (unsigned i = 0; i < count; i++) {
        const tp_argument argument = launch->arguments[i];
        const halide_buffer_t *buffer = argument.size ? NULL : (halide_buffer_t *)argument.value;
        void *memory = buffer ? (void *)(uintptr_t)tp_memory_of(buffer)->handle : NULL;
        const size_t size = memory ? sizeof memory : argument.size;
        if (!TP_OPENCL(clSetKernelArg, (function, i, size, memory ? &memory : argument.value))) return false;
    }
    if (launch->shared_bytes && !TP_OPENCL(clSetKernelArg, (function, count, (size_t)launch->shared_bytes, NULL))) {
        return false;
    }
    size_t all[3], threads[3];
    for (int d = 0; d < 3; d++) {
        threads[d] = (size_t)launch->threads[d];
        all[d] = threads[d] * (size_t)launch->blocks[d];
    }
    return TP_OPENCL(clEnqueueNDRangeKernel, (tp_cl.queue, function, 3, NULL, all, threads, 0, NULL, NULL))
        && TP_OPENCL(clFlush, (tp_cl.queue));
}

static void tp_opencl_unload(const tp_code *code) {
    for (const tp_kernel *kernel = code->kernels; kernel->name; kernel++) {
        if (kernel->function) tp_cl.clReleaseKernel(kernel->function);
    }
    tp_cl.clReleaseProgram(code->module);
}

static const tp_driver tp_opencl_driver = {
    tp_opencl_open, tp_opencl_nothing, tp_opencl_nothing, tp_opencl_allocate, tp_opencl_release, tp_opencl_copy,
    tp_opencl_wait, tp_opencl_load, tp_opencl_find, tp_opencl_launch, tp_opencl_unload,
};

/* The linker keeps one of these, so all of a program's pipelines share their device and its memory. */
TP_HOOK const struct halide_device_interface_t *halide_opencl_device_interface(void) {
    static tp_gpu gpu = TP_GPU(tp_opencl_driver);
    return (const struct halide_device_interface_t *)&gpu;
}
