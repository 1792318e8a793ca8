#include <stdbool.h>
#include <stdint.h>

#include "abi.h"

static const int64_t tp_farthest = INT32_MAX;

static int tp_check_buffer(const halide_buffer_t *buffer, int code, int bits, int rank) {
    if (!buffer) return halide_error_code_buffer_argument_is_null;
    const halide_type_t type = buffer->type;
    if ((int)type.code != code || type.bits != bits || type.lanes != 1) return halide_error_code_bad_type;
    if (buffer->dimensions != rank || (rank && !buffer->dim)) return halide_error_code_bad_dimensions;
    for (int d = 0; d < rank; d++) {
        const int64_t min = buffer->dim[d].min, max = min + buffer->dim[d].extent - 1;
        if (max < min - 1) return halide_error_code_buffer_extents_negative;
        const bool is_far = min < -tp_farthest - (max >= min) || max > tp_farthest;
        if (is_far) return halide_error_code_buffer_extents_too_large;
    }
    return (uintptr_t)buffer->host & (unsigned)(bits - 1) / 8 ? halide_error_code_unaligned_host_ptr : 0;
}

static const char *tp_buffer_fault(int status) {
    switch (status) {
    case halide_error_code_buffer_argument_is_null: return "it is null";
    case halide_error_code_bad_type: return "it has another type";
    case halide_error_code_bad_dimensions: return "it has another number of dimensions";
    case halide_error_code_buffer_extents_negative: return "it has a negative extent";
    case halide_error_code_buffer_extents_too_large: return "its coordinates are too far from 0";
    default: return "its host is not aligned to its elements";
    }
}

/* Answers a bounds query, inner dimensions first. A stride of 0 stands for a dense one. */
static void tp_propose(halide_buffer_t *buffer, int d, int64_t min, int64_t max, int32_t stride) {
    if (buffer->host || buffer->device) return;
    halide_dimension_t *dim = &buffer->dim[d];
    dim->min = (int32_t)min;
    dim->extent = max < min ? 0 : max - min < INT32_MAX ? (int32_t)(max - min + 1) : INT32_MAX;
    dim->stride = stride ? stride : d ? (int32_t)((int64_t)dim[-1].stride * dim[-1].extent) : 1;
}

/* The address of a buffer's first byte, or of the one after its last. Both are 0 if it has none. */
static uintptr_t tp_edge(const halide_buffer_t *buffer, bool end) {
    uintptr_t offset = end;
    for (int d = 0; d < buffer->dimensions; d++) {
        const halide_dimension_t dim = buffer->dim[d];
        if (dim.extent == 0) return 0;
        if ((dim.stride > 0) == end) offset += (uintptr_t)dim.stride * (uintptr_t)(dim.extent - 1);
    }
    return buffer->host ? (uintptr_t)buffer->host + offset * ((buffer->type.bits + 7u) / 8) : 0;
}

static inline int32_t tp_last(halide_dimension_t dim) { return dim.min + (dim.extent - 1); }

static bool tp_overlap(const halide_buffer_t *a, const halide_buffer_t *b) {
    return tp_edge(a, false) < tp_edge(b, true) && tp_edge(b, false) < tp_edge(a, true);
}

static int64_t tp_count(const halide_buffer_t *buffer) {
    int64_t count = 1;
    for (int d = 0; d < buffer->dimensions; d++) {
        count *= buffer->dim[d].extent > 0 ? buffer->dim[d].extent : 0;
    }
    return count;
}

/* The element at a position in dense order. */
static uint8_t *tp_element(const halide_buffer_t *buffer, int64_t position) {
    int64_t offset = 0;
    for (int d = 0; d < buffer->dimensions; d++) {
        offset += position % buffer->dim[d].extent * buffer->dim[d].stride;
        position /= buffer->dim[d].extent;
    }
    return buffer->host + offset * ((buffer->type.bits + 7) / 8);
}
