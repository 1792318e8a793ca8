/* What OpenCL kernels have in place of the host's pieces. The first is in every file. */

#define TP_PRELUDE
#pragma OPENCL FP_CONTRACT OFF /* Multiplies are fused with adds only where the code says so. */
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
typedef char int8_t; typedef uchar uint8_t;
typedef short int16_t; typedef ushort uint16_t;
typedef int int32_t; typedef uint uint32_t;
typedef long int64_t; typedef ulong uint64_t;
#define INT64_C(x) x##L
#define UINT64_C(x) x##UL
#define INT32_MIN INT_MIN
#define INT64_MIN LONG_MIN

static inline uint32_t tp_bits_of_f32(float x) { return as_uint(x); }

static inline uint64_t tp_bits_of_f64(double x) { return as_ulong(x); }

static inline float tp_f32_of_bits(uint32_t bits) { return as_float(bits); }

static inline double tp_f64_of_bits(uint64_t bits) { return as_double(bits); }

/* Stores `next` if the word is `old`, and returns what it was. */
#define tp_swap32(word, old, next) atomic_cmpxchg(word, (uint32_t)(old), (uint32_t)(next))

/* Stores `next` if the word is `old`, and returns what it was. */
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#define tp_swap64(word, old, next) atom_cmpxchg(word, (uint64_t)(old), (uint64_t)(next))
