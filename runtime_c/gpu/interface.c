/* The functions by which a program moves buffers, with Halide's names. */
#include <stdio.h>
#include <stdlib.h>

static int tp_reported(void *user_context, const tp_gpu_call *call, const char *what, int status) {
    char text[TP_REASON_BYTES + 100];
    if (status == 0) return 0;
    snprintf(text, sizeof text, "Cannot %s: %s", what, call->why);
    halide_error(user_context, text);
    return status;
}

TP_HOOK int halide_device_malloc(void *user_context, halide_buffer_t *buffer,
    const struct halide_device_interface_t *gpu) {
    tp_gpu_call call;
    tp_gpu_begin(&call, gpu, NULL);
    if (buffer->host) tp_keep(buffer);
    return tp_reported(user_context, &call, "allocate device memory", tp_gpu_allocate(&call, buffer));
}

TP_HOOK int halide_device_free(void *user_context, halide_buffer_t *buffer) {
    tp_gpu_call call;
    (void)user_context;
    tp_gpu_begin(&call, buffer->device_interface, NULL);
    tp_gpu_free(&call, buffer);
    return 0;
}

TP_HOOK int halide_device_sync_global(void *user_context, const struct halide_device_interface_t *gpu) {
    tp_gpu_call call;
    tp_gpu_begin(&call, gpu, NULL);
    return gpu ? tp_reported(user_context, &call, "wait for the GPU", tp_gpu_wait(&call)) : 0;
}

TP_HOOK int halide_device_sync(void *user_context, halide_buffer_t *buffer) {
    return halide_device_sync_global(user_context, buffer ? buffer->device_interface : NULL);
}

/* Gives the spare device memory back to the driver. */
TP_HOOK void halide_device_release(void *user_context, const struct halide_device_interface_t *gpu) {
    tp_gpu_call call;
    (void)user_context;
    tp_gpu_begin(&call, gpu, NULL);
    if (!call.gpu->process || !tp_gpu_enter(&call)) return;
    tp_gpu_trim(call.gpu, 0);
    tp_gpu_leave(&call, true);
}

TP_HOOK int halide_copy_to_host(void *user_context, halide_buffer_t *buffer) {
    tp_gpu_call call;
    tp_gpu_begin(&call, buffer->device_interface, NULL);
    if (!buffer->device) return 0;
    return tp_reported(user_context, &call, "copy to the host", tp_to_host(&call, buffer, buffer->host));
}

TP_HOOK int halide_copy_to_device(void *user_context, halide_buffer_t *buffer,
    const struct halide_device_interface_t *gpu) {
    tp_gpu_call call;
    tp_gpu_begin(&call, gpu ? gpu : buffer->device_interface, NULL);
    tp_keep(buffer);
    if (!call.gpu) tp_refuse(call.why, "no device interface was given.");
    const int status = call.gpu ? tp_to_device(&call, buffer, buffer->host) : halide_error_code_no_device_interface;
    return tp_reported(user_context, &call, "copy to the device", status);
}

/* Has the buffer use memory that it does not own, and whose size is taken on trust if `bytes` is 0. */
static int tp_borrow_memory(void *user_context, halide_buffer_t *buffer, const void *gpu, uint64_t handle,
    uint64_t offset, uint64_t bytes) {
    tp_memory *memory = buffer->device ? NULL : (tp_memory *)calloc(1, sizeof *memory);
    if (!memory) {
        halide_error(user_context, "Cannot give the buffer device memory: it has some, or the host has none left.");
        return halide_error_code_device_wrap_native_failed;
    }
    memory->handle = handle, memory->offset = offset, memory->is_borrowed = 1;
    memory->bytes = bytes ? bytes : UINT64_MAX;
    buffer->device = (uintptr_t)memory, buffer->device_interface = (const struct halide_device_interface_t *)gpu;
    return 0;
}

/* `handle` is a CUdeviceptr or a cl_mem, and stands for the buffer's lowest element. */
TP_HOOK int halide_device_wrap_native(void *user_context, halide_buffer_t *buffer, uint64_t handle,
    const struct halide_device_interface_t *gpu) {
    uint64_t before;
    tp_span(buffer, &before);
    return tp_borrow_memory(user_context, buffer, gpu, handle, before, 0);
}

TP_HOOK int halide_device_detach_native(void *user_context, halide_buffer_t *buffer) {
    return halide_device_free(user_context, buffer);
}

/* `part` has the dimensions of `whole` but `dropped`, where it lies at `position`. */
TP_HOOK int halide_device_slice(void *user_context, const halide_buffer_t *whole, int dropped, int position,
    halide_buffer_t *part) {
    const tp_memory *memory = tp_memory_of(whole);
    int64_t offset = 0;
    if (!memory) return 0;
    for (int d = 0; d < whole->dimensions; d++) {
        const int64_t min = d == dropped ? position : part->dim[d - (d > dropped)].min;
        offset += (min - whole->dim[d].min) * whole->dim[d].stride * ((whole->type.bits + 7) / 8);
    }
    return tp_borrow_memory(user_context, part, whole->device_interface, memory->handle,
        memory->offset + (uint64_t)offset, memory->bytes);
}

TP_HOOK int halide_device_crop(void *user_context, const halide_buffer_t *whole, halide_buffer_t *part) {
    return halide_device_slice(user_context, whole, whole->dimensions, 0, part);
}

/* For the methods that are left out. Each takes the context first, and the caller removes the rest. */
static int tp_unsupported(void *user_context) {
    halide_error(user_context, "This runtime has no device_and_host_malloc, buffer_copy or compute_capability.");
    return halide_error_code_gpu_device_error;
}

#define TP_METHOD(function) (void (*)(void)) function

#define TP_GPU(driver) { \
    {TP_METHOD(halide_device_malloc), TP_METHOD(halide_device_free), TP_METHOD(halide_device_sync), \
        TP_METHOD(halide_device_release), TP_METHOD(halide_copy_to_host), TP_METHOD(halide_copy_to_device), \
        TP_METHOD(tp_unsupported), TP_METHOD(tp_unsupported), TP_METHOD(tp_unsupported), \
        TP_METHOD(halide_device_crop), TP_METHOD(halide_device_slice), TP_METHOD(halide_device_free), \
        TP_METHOD(halide_device_wrap_native), TP_METHOD(halide_device_detach_native), TP_METHOD(tp_unsupported)}, \
    &driver, PTHREAD_MUTEX_INITIALIZER, 0, 0, 0, NULL}
