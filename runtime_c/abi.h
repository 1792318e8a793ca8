/* Halide's buffer layout and error numbers. Its own header has the same guard. */
#ifndef HALIDE_HALIDERUNTIME_H
#define HALIDE_HALIDERUNTIME_H
typedef enum halide_type_code_t {
    halide_type_int, halide_type_uint, halide_type_float, halide_type_handle, halide_type_bfloat
} halide_type_code_t;
typedef struct halide_type_t { uint8_t code, bits; uint16_t lanes; } halide_type_t;
typedef struct halide_dimension_t { int32_t min, extent, stride; uint32_t flags; } halide_dimension_t;
typedef struct halide_buffer_t {
    uint64_t device; const struct halide_device_interface_t *device_interface; uint8_t *host; uint64_t flags;
    halide_type_t type; int32_t dimensions; halide_dimension_t *dim; void *padding;
} halide_buffer_t;
enum halide_error_code_t {
    halide_error_code_success = 0, halide_error_code_generic_error = -1,
    halide_error_code_explicit_bounds_too_small = -2, halide_error_code_bad_type = -3,
    halide_error_code_access_out_of_bounds = -4, halide_error_code_buffer_allocation_too_large = -5,
    halide_error_code_buffer_extents_too_large = -6, halide_error_code_constraint_violated = -8,
    halide_error_code_param_too_small = -9, halide_error_code_param_too_large = -10,
    halide_error_code_out_of_memory = -11, halide_error_code_buffer_argument_is_null = -12,
    halide_error_code_debug_to_file_failed = -13, halide_error_code_copy_to_host_failed = -14,
    halide_error_code_copy_to_device_failed = -15, halide_error_code_device_malloc_failed = -16,
    halide_error_code_device_sync_failed = -17, halide_error_code_no_device_interface = -19,
    halide_error_code_device_run_failed = -23, halide_error_code_unaligned_host_ptr = -24,
    halide_error_code_fold_factor_too_small = -26, halide_error_code_requirement_failed = -27,
    halide_error_code_buffer_extents_negative = -28, halide_error_code_gpu_device_error = -29,
    halide_error_code_specialize_fail = -31, halide_error_code_device_wrap_native_failed = -32,
    halide_error_code_host_is_null = -34, halide_error_code_host_and_device_dirty = -37,
    halide_error_code_incompatible_device_interface = -42, halide_error_code_bad_dimensions = -43,
    halide_error_code_device_dirty_with_no_device_support = -44, halide_error_code_storage_bound_too_small = -45,
    halide_error_code_split_factor_not_positive = -46
};
#endif
