/* What is the same for every GPU API: memory, transfers and launches. */
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The bits of a buffer's flags. */
#define TP_HOST_DIRTY 1u

#define TP_DEVICE_DIRTY 2u

#define TP_REASON_BYTES 1900

/* Writes the reason for a failure. */
static bool tp_refuse(char *why, const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(why, TP_REASON_BYTES, format, values);
    va_end(values);
    return false;
}

/* What a buffer's `device` points to. The element at the buffer's mins is `offset` bytes in. */
typedef struct tp_memory {
    uint64_t handle, offset, bytes;
    uint64_t is_borrowed; /* from another buffer, or from the caller */
    struct tp_memory *next;
} tp_memory;

/* A scalar, or with size 0 a buffer. */
typedef struct tp_argument {
    void *value;
    size_t size;
    bool is_written;
} tp_argument;

/* One kernel, with the limits that it has on the device. */
typedef struct tp_kernel {
    const char *name;
    void *function;
    int64_t most_threads, most_along[3], most_shared_bytes;
} tp_kernel;

typedef struct tp_launch {
    int64_t blocks[3], threads[3], shared_bytes;
    int count;
    const tp_argument *arguments;
} tp_launch;

/* A pipeline's kernels, which are compiled when one is first launched unless `image` has them. */
typedef struct tp_code {
    const char *const *lines;
    tp_kernel *kernels;
    const void *image;
    void *module;
} tp_code;

/* One API. Its work is done in the order that it is asked for. */
typedef struct tp_driver {
    bool (*open)(char *why, uint64_t *memory_bytes);
    void (*enter)(void), (*leave)(void);
    bool (*allocate)(char *why, uint64_t bytes, uint64_t *handle);
    void (*release)(uint64_t handle);
    bool (*copy)(char *why, uint64_t handle, uint64_t offset, void *host, size_t bytes, bool to_host);
    bool (*wait)(char *why);
    bool (*load)(char *why, const char *source, const void *image, void **module);
    bool (*find)(char *why, void *module, tp_kernel *kernel);
    bool (*launch)(char *why, const tp_kernel *kernel, const tp_launch *launch);
    void (*unload)(const tp_code *code);
} tp_driver;

/* What a buffer's `device_interface` points to. The first 15 members are where Halide's callers expect them. */
typedef struct tp_gpu {
    void (*methods[15])(void);
    const tp_driver *driver;
    pthread_mutex_t lock;
    long process; /* that opened the device */
    uint64_t memory_bytes, spare_bytes;
    tp_memory *spare;
} tp_gpu;

typedef struct tp_temporary {
    halide_buffer_t buffer;
    struct tp_temporary *next;
} tp_temporary;

/* The state of one call. */
typedef struct tp_gpu_call {
    tp_gpu *gpu;
    tp_code *code;
    tp_temporary *temporaries;
    char why[TP_REASON_BYTES];
} tp_gpu_call;

static void tp_gpu_begin(tp_gpu_call *call, const void *gpu, tp_code *code) {
    call->gpu = (tp_gpu *)gpu, call->code = code, call->temporaries = NULL, call->why[0] = 0;
}

/* Takes the device for this thread, and the first time opens it. */
static bool tp_gpu_enter(tp_gpu_call *call) {
    tp_gpu *gpu = call->gpu;
    const long opener = __atomic_load_n(&gpu->process, __ATOMIC_RELAXED);
    if (opener && opener != (long)getpid()) {
        return tp_refuse(call->why, "a process cannot use the GPU if it was forked from one that has.");
    }
    pthread_mutex_lock(&gpu->lock);
    if (!gpu->process && !gpu->driver->open(call->why, &gpu->memory_bytes)) {
        pthread_mutex_unlock(&gpu->lock);
        return false;
    }
    __atomic_store_n(&gpu->process, (long)getpid(), __ATOMIC_RELAXED);
    gpu->driver->enter();
    return true;
}

static bool tp_gpu_leave(tp_gpu_call *call, bool result) {
    call->gpu->driver->leave();
    pthread_mutex_unlock(&call->gpu->lock);
    return result;
}

static tp_memory *tp_memory_of(const halide_buffer_t *buffer) { return (tp_memory *)(uintptr_t)buffer->device; }

/* Frees the spare blocks, but for the newest that fit in so many bytes. */
static void tp_gpu_trim(tp_gpu *gpu, uint64_t most_bytes) {
    tp_memory **link = &gpu->spare;
    gpu->spare_bytes = 0;
    for (int kept = 0; *link;) {
        tp_memory *memory = *link;
        if (kept < 256 && gpu->spare_bytes + memory->bytes <= most_bytes) {
            gpu->spare_bytes += memory->bytes, link = &memory->next, kept++;
        } else {
            *link = memory->next;
            gpu->driver->release(memory->handle);
            free(memory);
        }
    }
}

/* The driver's own allocation waits for all kernels, so blocks are kept for reuse. */
static tp_memory *tp_gpu_take(tp_gpu_call *call, uint64_t bytes) {
    tp_gpu *gpu = call->gpu;
    bytes = bytes / 256 * 256 + 256;
    for (tp_memory **link = &gpu->spare; *link; link = &(*link)->next) {
        tp_memory *spare = *link;
        if (bytes <= spare->bytes && spare->bytes <= bytes + bytes / 4) {
            *link = spare->next, gpu->spare_bytes -= spare->bytes;
            return spare;
        }
    }
    tp_memory *memory = (tp_memory *)calloc(1, sizeof *memory);
    char why[TP_REASON_BYTES] = "the host has no memory left.";
    for (int attempt = 0; memory && attempt < 2; attempt++) {
        memory->bytes = bytes;
        if (gpu->driver->allocate(why, bytes, &memory->handle)) return memory;
        tp_gpu_trim(gpu, 0);
    }
    free(memory);
    tp_refuse(call->why, "the GPU could not allocate %llu bytes, since %.1000s", (unsigned long long)bytes, why);
    return NULL;
}

/* The bytes from the lowest element to the end of the highest, of which `before` lie below the host. */
static uint64_t tp_span(const halide_buffer_t *buffer, uint64_t *before) {
    const int64_t size = (buffer->type.bits + 7) / 8;
    int64_t least = 0, most = 0;
    for (int d = 0; d < buffer->dimensions; d++) {
        const int64_t reach = (int64_t)buffer->dim[d].stride * (buffer->dim[d].extent - 1);
        if (buffer->dim[d].extent <= 0) return *before = 0;
        *(reach < 0 ? &least : &most) += reach;
    }
    *before = (uint64_t)(-least * size);
    /* A temporary has no dimensions and no type, and keeps its size in its padding. */
    return size ? (uint64_t)((most - least + 1) * size) : (uint64_t)(uintptr_t)buffer->padding;
}

static int tp_gpu_allocate(tp_gpu_call *call, halide_buffer_t *buffer) {
    uint64_t before;
    const uint64_t span = tp_span(buffer, &before);
    tp_memory *memory = tp_memory_of(buffer);
    if (memory && (const void *)buffer->device_interface != call->gpu) {
        tp_refuse(call->why, "the buffer has memory of another GPU API.");
        return halide_error_code_incompatible_device_interface;
    }
    if (memory) {
        if (before <= memory->offset && memory->offset - before + span <= memory->bytes) return 0;
        tp_refuse(call->why, "the buffer has grown since it was given device memory.");
        return halide_error_code_device_malloc_failed;
    }
    if (!tp_gpu_enter(call)) return halide_error_code_gpu_device_error;
    memory = tp_gpu_take(call, span);
    if (!tp_gpu_leave(call, memory != NULL)) return halide_error_code_device_malloc_failed;
    memory->offset = before;
    buffer->device = (uintptr_t)memory;
    buffer->device_interface = (const struct halide_device_interface_t *)call->gpu;
    return 0;
}

static void tp_gpu_free(tp_gpu_call *call, halide_buffer_t *buffer) {
    tp_memory *memory = tp_memory_of(buffer);
    if (memory && !memory->is_borrowed && tp_gpu_enter(call)) {
        memory->next = call->gpu->spare, call->gpu->spare = memory;
        tp_gpu_trim(call->gpu, call->gpu->memory_bytes / 4);
        tp_gpu_leave(call, true);
    } else {
        free(memory);
    }
    buffer->device = 0, buffer->device_interface = NULL, buffer->flags &= ~(uint64_t)TP_DEVICE_DIRTY;
}

/* What lies between a buffer's elements may be another's, so where it would be overwritten it is kept. */
static bool tp_gpu_copy(tp_gpu_call *call, const halide_buffer_t *buffer, bool to_host) {
    const tp_driver *driver = call->gpu->driver;
    const tp_memory *memory = tp_memory_of(buffer);
    uint64_t before;
    const size_t span = (size_t)tp_span(buffer, &before), size = (buffer->type.bits + 7u) / 8;
    const uint64_t start = memory->offset - before;
    const int64_t count = tp_count(buffer);
    if (span == 0) return true;
    if (!size || (uint64_t)count * size >= span || !(to_host || memory->is_borrowed)) {
        return driver->copy(call->why, memory->handle, start, buffer->host - before, span, to_host);
    }
    uint8_t *whole = (uint8_t *)malloc(span);
    if (!whole) return tp_refuse(call->why, "the host has no memory left.");
    bool is_done = driver->copy(call->why, memory->handle, start, whole, span, true);
    const int64_t run = buffer->dim[0].stride == 1 ? buffer->dim[0].extent : 1;
    for (int64_t position = 0; is_done && position < count; position += run) {
        uint8_t *own = tp_element(buffer, position), *twin = whole + before + (own - buffer->host);
        memcpy(to_host ? own : twin, to_host ? twin : own, (size_t)run * size);
    }
    is_done = is_done && (to_host || driver->copy(call->why, memory->handle, start, whole, span, false));
    free(whole);
    return is_done;
}

/* Brings one side up to date, if the other's flag says that it is behind. */
static int tp_gpu_update(tp_gpu_call *call, halide_buffer_t *buffer, bool to_host) {
    const uint64_t both = TP_HOST_DIRTY | TP_DEVICE_DIRTY, flag = to_host ? TP_DEVICE_DIRTY : TP_HOST_DIRTY;
    if ((buffer->flags & both) == both) {
        tp_refuse(call->why, "the buffer is marked as changed on both the host and the device.");
        return halide_error_code_host_and_device_dirty;
    }
    if (!buffer->host && (to_host || buffer->flags & flag)) {
        tp_refuse(call->why, "the buffer has no host memory.");
        return halide_error_code_host_is_null;
    }
    const int status = to_host && !(buffer->flags & flag) ? 0 : tp_gpu_allocate(call, buffer);
    if (status != 0 || !(buffer->flags & flag)) return status;
    if (!tp_gpu_enter(call) || !tp_gpu_leave(call, tp_gpu_copy(call, buffer, to_host))) {
        return to_host ? halide_error_code_copy_to_host_failed : halide_error_code_copy_to_device_failed;
    }
    buffer->flags &= ~flag;
    return 0;
}

static int tp_to_device(tp_gpu_call *call, halide_buffer_t *buffer, const void *host) {
    buffer->host = (uint8_t *)host;
    return tp_gpu_update(call, buffer, false);
}

static int tp_to_host(tp_gpu_call *call, halide_buffer_t *buffer, const void *host) {
    buffer->host = (uint8_t *)host;
    return tp_gpu_update(call, buffer, true);
}

static inline void tp_set_host_dirty(halide_buffer_t *buffer) { buffer->flags |= TP_HOST_DIRTY; }

/* For an argument whose values matter: without device memory they are the host's, whatever its flags say. */
static inline void tp_keep(halide_buffer_t *buffer) { if (!buffer->device) tp_set_host_dirty(buffer); }

/* For an output that is about to be overwritten, so that its old values need no copying. */
static inline void tp_discard(halide_buffer_t *buffer) {
    buffer->flags &= ~(uint64_t)(TP_HOST_DIRTY | TP_DEVICE_DIRTY);
}

/* How many elements into its block of device memory the buffer's first is. */
static inline int64_t tp_device_offset(const halide_buffer_t *buffer) {
    return (int64_t)(tp_memory_of(buffer)->offset / ((buffer->type.bits + 7u) / 8));
}

/* A buffer that lasts until the call ends. It gets device memory when it first needs that. */
static halide_buffer_t *tp_gpu_temporary(tp_gpu_call *call, int64_t bytes) {
    tp_temporary *found = call->temporaries;
    while (found && found->buffer.padding) found = found->next;
    if ((uint64_t)bytes >= SIZE_MAX) return NULL;
    if (!found && (found = (tp_temporary *)calloc(1, sizeof *found))) {
        found->next = call->temporaries, call->temporaries = found;
    }
    if (found) found->buffer.padding = (void *)(uintptr_t)(bytes > 0 ? bytes : 1);
    return found ? &found->buffer : NULL;
}

static void tp_gpu_release(tp_gpu_call *call, halide_buffer_t *temporary) {
    tp_gpu_free(call, temporary);
    memset(temporary, 0, sizeof *temporary);
}

static int tp_gpu_end(tp_gpu_call *call, int status) {
    while (call->temporaries) {
        tp_temporary *first = call->temporaries;
        call->temporaries = first->next;
        tp_gpu_free(call, &first->buffer);
        free(first);
    }
    return status;
}

static char *tp_joined(const char *const *lines) {
    size_t size = 1;
    for (const char *const *line = lines; *line; line++) size += strlen(*line) + 1;
    char *text = (char *)malloc(size), *end = text;
    for (const char *const *line = lines; text && *line; line++) end += sprintf(end, "%s\n", *line);
    return text;
}

static bool tp_gpu_prepare(tp_gpu_call *call, tp_kernel *kernel) {
    const tp_driver *driver = call->gpu->driver;
    tp_code *code = call->code;
    if (!code->module) {
        char *source = tp_joined(code->lines);
        if (!source) return tp_refuse(call->why, "the host has no memory left.");
        const bool is_loaded = driver->load(call->why, source, code->image, &code->module);
        free(source);
        if (!is_loaded) return false;
    }
    return kernel->function || driver->find(call->why, code->module, kernel);
}

static bool tp_gpu_fits(char *why, const tp_kernel *kernel, const tp_launch *launch) {
    const int64_t *sides = launch->threads, *most = kernel->most_along;
    if (sides[0] > most[0] || sides[1] > most[1] || sides[2] > most[2]
        || sides[0] * sides[1] * sides[2] > kernel->most_threads) {
        return tp_refuse(why, "too many threads: a block of %lld x %lld x %lld, where this GPU allows %lld in all "
            "and %lld x %lld x %lld along each side. Use smaller tiles.", (long long)sides[0], (long long)sides[1],
            (long long)sides[2], (long long)kernel->most_threads, (long long)most[0], (long long)most[1],
            (long long)most[2]);
    }
    if (launch->shared_bytes > kernel->most_shared_bytes) {
        return tp_refuse(why, "too much shared memory: a block needs %lld bytes, and this GPU has %lld. Use smaller "
            "tiles, or store_in(MemoryType.Heap).", (long long)launch->shared_bytes,
            (long long)kernel->most_shared_bytes);
    }
    return launch->blocks[0] <= INT32_MAX || tp_refuse(why, "too many blocks: %lld.", (long long)launch->blocks[0]);
}

/* Queues the kernel, and does not wait for it. Its buffers have their device memory. */
static int tp_gpu_launch(tp_gpu_call *call, int number, const tp_launch *launch) {
    tp_kernel *kernel = &call->code->kernels[number];
    for (int d = 0; d < 3; d++) {
        if (launch->blocks[d] <= 0 || launch->threads[d] <= 0) return 0;
    }
    if (!tp_gpu_enter(call)) return halide_error_code_gpu_device_error;
    const bool is_queued = tp_gpu_prepare(call, kernel) && tp_gpu_fits(call->why, kernel, launch)
        && call->gpu->driver->launch(call->why, kernel, launch);
    if (!tp_gpu_leave(call, is_queued)) return halide_error_code_device_run_failed;
    for (int i = 0; i < launch->count; i++) {
        const tp_argument argument = launch->arguments[i];
        if (argument.is_written) ((halide_buffer_t *)argument.value)->flags |= TP_DEVICE_DIRTY;
    }
    return 0;
}

static int tp_gpu_wait(tp_gpu_call *call) {
    const bool is_done = tp_gpu_enter(call) && tp_gpu_leave(call, call->gpu->driver->wait(call->why));
    return is_done ? 0 : halide_error_code_device_sync_failed;
}

/* The next launch loads the kernels again. */
static void tp_gpu_unload(const void *gpu, tp_code *code) {
    tp_gpu_call call;
    tp_gpu_begin(&call, gpu, code);
    if (!code->module || !tp_gpu_enter(&call)) return;
    call.gpu->driver->wait(call.why);
    call.gpu->driver->unload(code);
    code->module = NULL;
    for (tp_kernel *kernel = code->kernels; kernel->name; kernel++) kernel->function = NULL;
    tp_gpu_leave(&call, true);
}

static bool tp_overlap(const halide_buffer_t *a, const halide_buffer_t *b) {
    if (a->device && b->device && tp_memory_of(a)->handle == tp_memory_of(b)->handle && !(a->host && b->host)) {
        uint64_t a_before, b_before;
        const uint64_t a_span = tp_span(a, &a_before), b_span = tp_span(b, &b_before);
        const uint64_t a_start = tp_memory_of(a)->offset - a_before, b_start = tp_memory_of(b)->offset - b_before;
        return a_start < b_start + b_span && b_start < a_start + a_span;
    }
    return tp_edge(a, false) < tp_edge(b, true) && tp_edge(b, false) < tp_edge(a, true);
}
