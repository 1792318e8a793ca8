/* The part of a Python extension that is the same for every pipeline. */
static char tp_message[1024];

/* This replaces the hook, so that the text reaches the exception. */
#ifdef __cplusplus
extern "C"
#endif
#ifdef __GNUC__
__attribute__((visibility("hidden")))
#endif
void halide_error(void *user_context, const char *text) {
    const PyGILState_STATE state = PyGILState_Ensure();
    (void)user_context;
    PyOS_snprintf(tp_message, sizeof tp_message, "%s", text);
    PyGILState_Release(state);
}

static PyObject *tp_result(int status) {
    if (status == 0) Py_RETURN_NONE;
    PyErr_Format(PyExc_RuntimeError, "The pipeline failed with code %d. %s", status, tp_message);
    tp_message[0] = '\0';
    return NULL;
}

typedef struct tp_array {
    Py_buffer view;
    halide_buffer_t buffer;
    halide_dimension_t dim[16];
} tp_array;

/* The last axis becomes dimension 0, unless the array is in Fortran's order. `letters` are the formats of
   the struct module that suit the type. */
static inline bool tp_unpack(tp_array *array, PyObject *object, const char *name, int flags,
    const char *letters, int code, int bits, int rank) {
    Py_buffer *view = &array->view;
    if (PyObject_GetBuffer(object, view, PyBUF_FORMAT | PyBUF_STRIDES | flags) != 0) return false;
    const char *format = view->format ? view->format : "B";
    format += *format == '@' || *format == '=' || *format == (PY_LITTLE_ENDIAN ? '<' : '>');
    if (strlen(format) != 1 || !strchr(letters, *format) || view->itemsize != (bits + 7) / 8) {
        PyErr_Format(PyExc_ValueError, "%s has the wrong type: format %s, not %d bits of one of %s.", name,
            format, bits, letters);
        return false;
    }
    if (view->ndim != rank) {
        PyErr_Format(PyExc_ValueError, "%s must have %d dimensions, but it has %d.", name, rank, view->ndim);
        return false;
    }
    const bool is_fortran = PyBuffer_IsContiguous(view, 'F') && !PyBuffer_IsContiguous(view, 'C');
    for (int d = 0; d < rank; d++) {
        const int axis = is_fortran ? d : rank - 1 - d;
        const Py_ssize_t stride = view->strides[axis] / view->itemsize;
        array->dim[d].extent = (int32_t)view->shape[axis];
        array->dim[d].stride = (int32_t)stride;
        if (array->dim[d].extent != view->shape[axis]
            || array->dim[d].stride * view->itemsize != view->strides[axis]) {
            PyErr_Format(PyExc_ValueError, "Axis %d of %s is too long, or not aligned.", axis, name);
            return false;
        }
    }
    array->buffer.host = (uint8_t *)(view->buf ? view->buf : (void *)array); /* null would ask for bounds */
    array->buffer.type.code = (uint8_t)code;
    array->buffer.type.bits = (uint8_t)bits;
    array->buffer.type.lanes = 1;
    array->buffer.dimensions = rank;
    array->buffer.dim = array->dim;
    return true;
}

static inline bool tp_fits(long long value, long long least, long long most, const char *name) {
    if (least <= value && value <= most) return true;
    PyErr_Format(PyExc_OverflowError, "%s must be from %lld to %lld.", name, least, most);
    return false;
}

static inline int tp_to_uint64(PyObject *object, void *result) {
    PyObject *number = PyNumber_Index(object);
    if (number) *(unsigned long long *)result = PyLong_AsUnsignedLongLong(number);
    Py_XDECREF(number);
    return !PyErr_Occurred();
}

static inline int tp_to_handle(PyObject *object, void *result) {
    *(void **)result = object == Py_None ? NULL : PyLong_AsVoidPtr(object);
    return !PyErr_Occurred();
}
