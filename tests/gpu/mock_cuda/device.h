// Runs CUDA C on the host. A block's threads take turns, in an order that changes at each barrier, so a
// missing barrier gives a wrong result. A barrier that some threads skip, or an access past the shared
// memory or off its alignment, fails the launch or faults.
#include <math.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#define __device__
#define __global__
#define __launch_bounds__(threads)

struct alignas(8) uint2 { uint32_t word[2]; };
struct alignas(16) uint4 { uint32_t word[4]; };
static struct { unsigned x, y, z; } blockIdx, threadIdx;
static uint8_t *mock_shared;
static bool mock_is_sound;

template <typename To, typename From> static To mock_bits(From from) { To to; memcpy(&to, &from, sizeof to); return to; }
#define __float_as_uint mock_bits<uint32_t, float>
#define __uint_as_float mock_bits<float, uint32_t>
#define __double_as_longlong mock_bits<long long, double>
#define __longlong_as_double mock_bits<double, long long>
#define __isGlobal(at) true
template <typename T> static void __stwb(T *at, T value) { mock_is_sound &= (uintptr_t)at % sizeof(T) == 0, *at = value; }

#define MOCK_ATOMIC(name, result) \
    template <typename T, typename V> static void name(T *at, V given) { const T a = *at, b = (T)given; *at = result; }
MOCK_ATOMIC(atomicAdd, a + b) MOCK_ATOMIC(atomicMin, a < b ? a : b) MOCK_ATOMIC(atomicMax, a < b ? b : a)
MOCK_ATOMIC(atomicAnd, a & b) MOCK_ATOMIC(atomicOr, a | b) MOCK_ATOMIC(atomicXor, a ^ b)
template <typename T> static T atomicCAS(T *at, T old, T next) {
    const T seen = *at;
    mock_is_sound &= (uintptr_t)at % sizeof(T) == 0;
    if (seen == old) *at = next;
    return seen;
}

static ucontext_t mock_main, mock_contexts[1024];
static int mock_current, mock_waits_at[1024];
static void (*mock_body)(void **), **mock_arguments;

#define __syncthreads() (mock_waits_at[mock_current] = __LINE__, swapcontext(&mock_contexts[mock_current], &mock_main))

static void mock_thread() { mock_body(mock_arguments), mock_waits_at[mock_current] = 0; }

static void mock_block(const unsigned *sides, bool has_barriers) {
    enum { STACK = 64 << 10 };
    static char stacks[1024][STACK];
    static unsigned turn;
    const int count = sides[0] * sides[1] * sides[2];
    for (int i = 0; has_barriers && i < count; i++) {
        getcontext(&mock_contexts[i]);
        mock_contexts[i].uc_stack = {stacks[i], 0, STACK}, mock_contexts[i].uc_link = &mock_main;
        makecontext(&mock_contexts[i], mock_thread, 0);
    }
    do {
        turn = turn * 1103515245 + 12345;
        for (int k = 0; k < count; k++) {
            const unsigned i = mock_current = ((turn >> 30 & 1 ? k : count - 1 - k) + (turn >> 8)) % count;
            threadIdx = {i % sides[0], i / sides[0] % sides[1], i / sides[0] / sides[1]};
            if (has_barriers) swapcontext(&mock_main, &mock_contexts[i]);
            else mock_thread();
        }
        for (int i = 0; i < count; i++) mock_is_sound &= mock_waits_at[i] == mock_waits_at[0];
    } while (mock_is_sound && mock_waits_at[0]);
}

static bool mock_grid(void (*body)(void **), const unsigned *shape, void **arguments, bool has_barriers) {
    const size_t bytes = (shape[6] + 15) / 16 * 16, mapped = (bytes / 4096 + 1) * 4096;
    uint8_t *pages = (uint8_t *)mmap(0, mapped + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages + mapped, 4096, PROT_NONE);
    mock_body = body, mock_arguments = arguments, mock_shared = pages + mapped - bytes, mock_is_sound = true;
    for (uint64_t i = (uint64_t)shape[0] * shape[1] * shape[2]; i-- && mock_is_sound;) {
        blockIdx = {unsigned(i % shape[0]), unsigned(i / shape[0] % shape[1]), unsigned(i / shape[0] / shape[1])};
        memset(mock_shared, 0xC3, bytes);
        mock_block(shape + 3, has_barriers);
    }
    munmap(pages, mapped + 4096);
    return mock_is_sound;
}

// Gives each parameter the next argument.
template <int... I, typename... T> static void mock_apply(void (*kernel)(T...), void **arguments) {
    if constexpr (sizeof...(I) == sizeof...(T)) kernel(*(T *)arguments[I]...);
    else mock_apply<I..., sizeof...(I)>(kernel, arguments);
}

#define MOCK_KERNEL(name, threads, has_barriers) \
    extern "C" { \
    int mock_threads_##name = threads; \
    bool mock_launch_##name(const unsigned *shape, void **arguments) { \
        return mock_grid([](void **given) { mock_apply<>(name, given); }, shape, arguments, has_barriers); \
    } \
    }
