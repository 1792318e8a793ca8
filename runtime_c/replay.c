/* Makes a call again on new arrays of the same shapes, reading its arguments straight from Python's objects.
 * That takes a fraction of the time that Python would. It is built once, and never part of emitted C.
 *
 * It runs without the GIL. The caller's tuple keeps the objects alive, and on an exact tuple, int or float the
 * functions below only read memory.
 */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

intptr_t PyTuple_Size(void *tuple);
void *PyTuple_GetItem(void *tuple, intptr_t position);
long long PyLong_AsLongLongAndOverflow(void *number, int *overflow);
double PyFloat_AsDouble(void *number);

/* What follows the object header in NumPy's PyArrayObject, whose layout is part of its ABI. */
typedef struct array_fields {
    void *data;
    int rank;
    intptr_t *shape, *strides;
    void *base, *dtype;
    int flags;
} array_fields;

enum { ARRAY, INTEGER, REAL };
enum { DIFFERENT = 1, MOST_ARRAYS = 32, MOST_PACKED = 2048, MOST_RANK = 16, SCALAR_BYTES = 8 };

/* Python writes these two as arrays of 64-bit words. */
typedef struct expected {
    int64_t kind, type;
    int64_t bytes, least, most;                                  /* of a scalar */
    int64_t dtype, flags, rank, shape[MOST_RANK], strides[MOST_RANK]; /* of an array */
} expected;

typedef struct recording {
    int64_t entry, header_bytes, dimensions, dimension_bytes, count;
    expected arguments[];
} recording;

static void *matching_data(const array_fields *array, const expected *wanted) {
    if ((intptr_t)array->dtype != wanted->dtype || array->rank != wanted->rank) return NULL;
    for (int d = 0; d < array->rank; d++) {
        if (array->shape[d] != wanted->shape[d] || array->strides[d] != wanted->strides[d]) return NULL;
    }
    return (array->flags & wanted->flags) == wanted->flags ? array->data : NULL;
}

static int pack(void *object, const expected *wanted, char *slot) {
    union { int8_t i8; int16_t i16; int32_t i32; int64_t i64; float f32; double f64; } value = {0};
    if (wanted->kind == REAL) {
        if (wanted->bytes == 4) value.f32 = (float)PyFloat_AsDouble(object);
        else value.f64 = PyFloat_AsDouble(object);
    } else {
        int overflow;
        const long long whole = PyLong_AsLongLongAndOverflow(object, &overflow);
        if (overflow || whole < wanted->least || whole > wanted->most) return 0;
        if (wanted->bytes == 1) value.i8 = (int8_t)whole;
        else if (wanted->bytes == 2) value.i16 = (int16_t)whole;
        else if (wanted->bytes == 4) value.i32 = (int32_t)whole;
        else value.i64 = whole;
    }
    memcpy(slot, &value, SCALAR_BYTES);
    return 1;
}

/* Returns what the pipeline does, or DIFFERENT if the arguments are not like the recorded ones. */
int tp_replay(const recording *call, intptr_t tuple) {
    void *hosts[MOST_ARRAYS], **host = hosts;
    int64_t packed[MOST_PACKED / 8];
    char *slot = (char *)packed + call->dimension_bytes;
    if (PyTuple_Size((void *)tuple) != call->count) return DIFFERENT;
    for (int i = 0; i < call->count; i++) {
        const expected *wanted = &call->arguments[i];
        char *object = PyTuple_GetItem((void *)tuple, i), *fields = object + call->header_bytes;
        if (((intptr_t *)fields)[-1] != wanted->type) return DIFFERENT; /* The header ends with the type. */
        if (wanted->kind == ARRAY) {
            if (!(*host++ = matching_data((array_fields *)fields, wanted))) return DIFFERENT;
        } else {
            if (!pack(object, wanted, slot)) return DIFFERENT;
            slot += SCALAR_BYTES;
        }
    }
    memcpy(packed, (void *)(intptr_t)call->dimensions, (size_t)call->dimension_bytes);
    return ((int (*)(void **, char *))(intptr_t)call->entry)(hosts, (char *)packed);
}
