/* What CUDA kernels have in place of the host's pieces. The first is in every file. */

#define TP_PRELUDE
#ifdef __CUDACC_RTC__ /* which has no headers */
typedef signed char int8_t; typedef unsigned char uint8_t;
typedef short int16_t; typedef unsigned short uint16_t;
typedef int int32_t; typedef unsigned uint32_t;
typedef long long int64_t; typedef unsigned long long uint64_t;
#define INT64_C(x) x##LL
#define UINT64_C(x) x##ULL
#define INT32_MIN (-2147483647 - 1)
#define INT64_MIN (-9223372036854775807LL - 1)
#define INFINITY __uint_as_float(0x7f800000)
#define NAN __uint_as_float(0x7fc00000)
#else
#include <stdint.h>
#endif

static inline uint32_t tp_bits_of_f32(float x) { return __float_as_uint(x); }

static inline uint64_t tp_bits_of_f64(double x) { return (uint64_t)__double_as_longlong(x); }

static inline float tp_f32_of_bits(uint32_t bits) { return __uint_as_float(bits); }

static inline double tp_f64_of_bits(uint64_t bits) { return __longlong_as_double((long long)bits); }

/* Stores `next` if the word is `old`, and returns what it was. */
static inline uint32_t tp_swap32(uint32_t *word, uint32_t old, uint32_t next) { return atomicCAS(word, old, next); }

/* Stores `next` if the word is `old`, and returns what it was. */
static inline uint64_t tp_swap64(uint64_t *word, uint64_t old, uint64_t next) {
    return atomicCAS((unsigned long long *)word, (unsigned long long)old, (unsigned long long)next);
}

template <typename T, int N> struct alignas(N * sizeof(T)) tp_vector { T lane[N]; };

template <typename T, typename... Lanes>
static inline tp_vector<T, sizeof...(Lanes)> tp_pack(Lanes... lanes) { return {{(T)lanes...}}; }

/* The type by which so many bytes are moved at once. */
template <int Bytes> struct tp_words { typedef uint4 type; };
template <> struct tp_words<8> { typedef uint2 type; };
template <> struct tp_words<4> { typedef uint32_t type; };
template <> struct tp_words<2> { typedef uint16_t type; };

/* One access takes a whole vector only where that is aligned to its size. */
template <int N, typename T>
static inline tp_vector<T, N> tp_load(const T *at) {
    typedef typename tp_words<N * sizeof(T)>::type Words;
    tp_vector<T, N> vector;
    if ((uint64_t)at % sizeof vector == 0) {
        const Words words = *(const Words *)at;
        memcpy(&vector, &words, sizeof vector);
    } else {
        for (int i = 0; i < N; i++) vector.lane[i] = at[i];
    }
    return vector;
}

template <int N, typename T>
static inline void tp_store(T *at, tp_vector<T, N> vector) {
    typedef typename tp_words<N * sizeof(T)>::type Words;
    if ((uint64_t)at % sizeof vector == 0) {
        Words words;
        memcpy(&words, &vector, sizeof vector);
        /* nvcc would split a plain store, to share its parts with the other branch. */
        if (__isGlobal(at)) __stwb((Words *)at, words);
        else *(Words *)at = words;
    } else {
        for (int i = 0; i < N; i++) at[i] = vector.lane[i];
    }
}
