#include <stdbool.h>
#include <stdint.h>

#include "abi.h"

static bool tp_has_type(const halide_buffer_t *buffer, int code, int bits)
{
    return (int)buffer->type.code == code && buffer->type.bits == bits && buffer->type.lanes == 1;
}

static bool tp_has_valid_shape(const halide_buffer_t *buffer)
{
    for (int d = 0; d < buffer->dimensions; d++) {
        if (!buffer->dim || buffer->dim[d].extent < 0) return false;
        const int64_t max = (int64_t)buffer->dim[d].min + buffer->dim[d].extent - 1;
        if (max < INT32_MIN || max > INT32_MAX) return false;
    }
    return true;
}

/* Answers a bounds query for one dimension, with a dense stride. Inner dimensions must be set first. */
static void tp_set_dimension(halide_buffer_t *buffer, int d, int64_t min, int64_t max)
{
    halide_dimension_t *dim = buffer->dim;
    const int64_t extent = max < min ? 0 : max - min + 1;
    dim[d].min = (int32_t)min;
    dim[d].extent = extent > INT32_MAX ? INT32_MAX : (int32_t)extent;
    dim[d].stride = d ? (int32_t)((int64_t)dim[d - 1].stride * dim[d - 1].extent) : 1;
}

/* The address of a buffer's first byte, or of the one after its last. Both are 0 if it is empty. */
static uintptr_t tp_edge(const halide_buffer_t *buffer, bool end)
{
    uintptr_t offset = end;
    for (int d = 0; d < buffer->dimensions; d++) {
        const halide_dimension_t dim = buffer->dim[d];
        if (dim.extent == 0) return 0;
        if ((dim.stride > 0) == end) offset += (uintptr_t)((int64_t)dim.stride * (dim.extent - 1));
    }
    return (uintptr_t)buffer->host + offset * ((buffer->type.bits + 7u) / 8);
}

static bool tp_overlap(const halide_buffer_t *a, const halide_buffer_t *b)
{
    return tp_edge(a, false) < tp_edge(b, true) && tp_edge(b, false) < tp_edge(a, true);
}

static int64_t tp_count(const halide_buffer_t *buffer)
{
    int64_t count = 1;
    for (int d = 0; d < buffer->dimensions; d++) {
        count *= buffer->dim[d].extent > 0 ? buffer->dim[d].extent : 0;
    }
    return count;
}

/* The element at a position in dense order. */
static uint8_t *tp_element(const halide_buffer_t *buffer, int64_t position)
{
    int64_t offset = 0;
    for (int d = 0; d < buffer->dimensions; d++) {
        offset += position % buffer->dim[d].extent * buffer->dim[d].stride;
        position /= buffer->dim[d].extent;
    }
    return buffer->host + offset * ((buffer->type.bits + 7) / 8);
}
