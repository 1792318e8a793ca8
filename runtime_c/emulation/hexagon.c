/* All that a program needs under qemu-hexagon, for which Debian has neither a C library nor compiler-rt. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static long system_call(long number, long a, long b, long c, long d, long e) {
    register long r0 __asm__("r0") = a, r1 __asm__("r1") = b, r2 __asm__("r2") = c, r3 __asm__("r3") = d;
    register long r4 __asm__("r4") = e, r5 __asm__("r5") = 0, r6 __asm__("r6") = number;
    __asm__ volatile("trap0(#1)" : "+r"(r0) : "r"(r1), "r"(r2), "r"(r3), "r"(r4), "r"(r5), "r"(r6) : "memory");
    return r0;
}

long read(int file, void *bytes, size_t size) { return system_call(63, file, (long)bytes, size, 0, 0); }
long write(int file, const void *bytes, size_t size) { return system_call(64, file, (long)bytes, size, 0, 0); }
int close(int file) { return system_call(57, file, 0, 0, 0, 0); }
void _exit(int status) { system_call(94, status, 0, 0, 0, 0); }
int mprotect(void *at, size_t size, int access) { return system_call(226, (long)at, size, access, 0, 0); }
long clock(void) { return 0; }

void *mmap(void *at, size_t size, int access, int flags, int file, long offset) {
    (void)offset;
    return (void *)system_call(222, (long)at, size, access, flags, file);
}

int main(void);
void _start(void) { _exit(main()); }

/* The program ends after one call, so nothing is given back. */
void *malloc(size_t size) {
    void *memory = mmap(NULL, size + 1, 3, 0x22, -1, 0);
    return (uintptr_t)memory > (uintptr_t)-4096 ? NULL : memory;
}

void *calloc(size_t count, size_t size) { return malloc(count * size); }

void free(void *memory) { (void)memory; }

void *memmove(void *to, const void *from, size_t size) {
    volatile char *a = to;
    const char *b = from;
    if (a < b) for (size_t i = 0; i < size; i++) a[i] = b[i];
    else while (size--) a[size] = b[size];
    return to;
}

void *memcpy(void *to, const void *from, size_t size) { return memmove(to, from, size); }

void __hexagon_memcpy_likely_aligned_min32bytes_mult8bytes(void *to, const void *from, size_t size) {
    memmove(to, from, size);
}

void *memset(void *to, int value, size_t size) {
    while (size--) ((volatile char *)to)[size] = (char)value;
    return to;
}

int memcmp(const void *a, const void *b, size_t size) {
    const unsigned char *x = a, *y = b;
    for (size_t i = 0; i < size; i++) if (x[i] != y[i]) return x[i] - y[i];
    return 0;
}

static uint64_t divide(uint64_t a, uint64_t b, bool wants_remainder) {
    uint64_t quotient = 0;
    for (int bit = a < b ? -1 : __builtin_clzll(b) - __builtin_clzll(a); bit >= 0; bit--) {
        if (a >> bit >= b) a -= b << bit, quotient |= (uint64_t)1 << bit;
    }
    return wants_remainder ? a : quotient;
}

static uint64_t magnitude(int64_t a) { return a < 0 ? 0 - (uint64_t)a : (uint64_t)a; }

static int64_t divide_signed(int64_t a, int64_t b, bool wants_remainder) {
    const uint64_t result = divide(magnitude(a), magnitude(b), wants_remainder);
    return (int64_t)((a < 0) != (b < 0 && !wants_remainder) ? 0 - result : result);
}

uint32_t __hexagon_udivsi3(uint32_t a, uint32_t b) { return divide(a, b, false); }
uint32_t __hexagon_umodsi3(uint32_t a, uint32_t b) { return divide(a, b, true); }
uint64_t __hexagon_udivdi3(uint64_t a, uint64_t b) { return divide(a, b, false); }
uint64_t __hexagon_umoddi3(uint64_t a, uint64_t b) { return divide(a, b, true); }
int32_t __hexagon_divsi3(int32_t a, int32_t b) { return divide_signed(a, b, false); }
int32_t __hexagon_modsi3(int32_t a, int32_t b) { return divide_signed(a, b, true); }
int64_t __hexagon_divdi3(int64_t a, int64_t b) { return divide_signed(a, b, false); }
int64_t __hexagon_moddi3(int64_t a, int64_t b) { return divide_signed(a, b, true); }

/* A finite double is digits * 2**exponent, where the top digit is bit 62. The lowest stands for all below. */
typedef struct { bool negative; int exponent; uint64_t digits; } parts;
typedef union { double value; uint64_t bits; } both;

static bool is_ordinary(double x) { return x != 0 && (((both){x}).bits >> 52 & 0x7ff) != 0x7ff; }

/* With a zero, an infinity or a NaN, only the other operand's sign matters, and floats give the answer. */
static float stand_in(double x) { return !is_ordinary(x) ? (float)x : x < 0 ? -1.0f : 1.0f; }

static uint64_t sticky_shift(uint64_t digits, int count) {
    return count > 63 ? digits != 0 : digits >> count | ((digits & (((uint64_t)1 << count) - 1)) != 0);
}

static parts normal(parts x) {
    const int spare = __builtin_clzll(x.digits) - 1;
    return (parts){x.negative, x.exponent - spare, spare < 0 ? sticky_shift(x.digits, 1) : x.digits << spare};
}

static parts unpack(double x) {
    const uint64_t bits = ((both){x}).bits, one = (uint64_t)1 << 52;
    const int field = bits >> 52 & 0x7ff;
    return normal((parts){bits >> 63, (field ? field : 1) - 1075, (bits & (one - 1)) | (field ? one : 0)});
}

static double pack(parts x) {
    if (x.digits == 0) return 0;
    x = normal(x);
    int field = x.exponent + 1085;
    if (field < 1) x.digits = sticky_shift(x.digits, 1 - field), field = 1;
    const uint64_t rounded = (x.digits + 511 + (x.digits >> 10 & 1)) >> 10;
    const uint64_t bits = field > 2046 ? (uint64_t)0x7ff << 52 : ((uint64_t)(field - 1) << 52) + rounded;
    return ((both){.bits = bits | (uint64_t)x.negative << 63}).value;
}

double __hexagon_adddf3(double a, double b) {
    if (a == 0 ? is_ordinary(b) : b == 0 && is_ordinary(a)) return a == 0 ? b : a;
    if (!is_ordinary(a) || !is_ordinary(b)) return stand_in(a) + stand_in(b);
    const bool a_is_larger = ((both){a}).bits << 1 > ((both){b}).bits << 1;
    parts x = unpack(a_is_larger ? a : b), y = unpack(a_is_larger ? b : a);
    y.digits = sticky_shift(y.digits, x.exponent - y.exponent);
    x.digits += x.negative == y.negative ? y.digits : 0 - y.digits;
    return pack(x);
}

double __hexagon_subdf3(double a, double b) { return __hexagon_adddf3(a, -b); }

double __hexagon_muldf3(double a, double b) {
    if (!is_ordinary(a) || !is_ordinary(b)) return stand_in(a) * stand_in(b);
    const parts x = unpack(a), y = unpack(b);
    const uint64_t p = x.digits >> 32, q = (uint32_t)x.digits, r = y.digits >> 32, s = (uint32_t)y.digits;
    const uint64_t middle = p * s + q * r + (q * s >> 32);
    const uint64_t digits = (p * r + (middle >> 32)) | ((uint32_t)(middle | q * s) != 0);
    return pack((parts){x.negative != y.negative, x.exponent + y.exponent + 64, digits});
}

double __hexagon_divdf3(double a, double b) {
    if (!is_ordinary(a) || !is_ordinary(b)) return stand_in(a) / stand_in(b);
    parts x = unpack(a), y = unpack(b);
    uint64_t digits = 0;
    for (int i = 0; i < 62; i++, x.digits <<= 1) {
        digits = 2 * digits + (x.digits >= y.digits);
        if (digits & 1) x.digits -= y.digits;
    }
    return pack((parts){x.negative != y.negative, x.exponent - y.exponent - 61, digits | (x.digits != 0)});
}
