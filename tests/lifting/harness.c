/* Runs each nest and its translation on the same memory, and prints the names of those that differ.
 * The originals are built to trap on undefined behaviour, and to report each access to the hooks below.
 * A translation then gets no more memory than its original touched. */
#define _DEFAULT_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef long long Function(void *, void *, void *, int, int, int, int);
typedef struct {
    const char *name;
    Function *original, *translated;
    int sizes[3], are_floats[3], is_exact;
} Nest;
#include "nests.h"

enum { PAGE = 4096, SIZE = 144 * PAGE, TRIALS = 16 };
static _Alignas(8) char before[3][SIZE], after[3][SIZE];
static long first[3], last[3];
static sigjmp_buf undefined;
static char about[200];
int taken;

static void touch(char *at, int size) {
    for (int i = 0; i < 3; i++) {
        const uintptr_t offset = (uintptr_t)at - (uintptr_t)after[i];
        if (offset < SIZE && (long)offset < first[i]) first[i] = offset;
        if (offset < SIZE && (long)offset + size > last[i]) last[i] = offset + size;
    }
}

#define HOOKS(n) \
    void __tsan_read##n(char *at) { touch(at, n); } \
    void __tsan_write##n(char *at) { touch(at, n); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8)
void __tsan_init(void) {}
void __tsan_func_entry(void *from) {}
void __tsan_func_exit(void) {}

static void give_up(int number) { siglongjmp(undefined, 1); }

static void crash(int number) {
    printf("DIFFERS %s: signal %d\n", about, number);
    fflush(stdout);
    _exit(0);
}

static void handle(void (*handler)(int)) {
    signal(SIGILL, handler), signal(SIGTRAP, handler), signal(SIGFPE, handler), signal(SIGSEGV, handler);
}

static uint64_t draw(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

static void fill(char *memory, int size, int is_float, int is_small) {
    enum { PERIOD = 8 * 1021 };
    for (int at = 0; at < PERIOD; at += size) {
        const int64_t value = is_small ? draw() % 7 : size >= 4 ? (int64_t)(draw() % 2001) - 1000 : draw();
        if (is_float && size == 4) *(float *)&memory[at] = value / 7.0f;
        else if (is_float) *(double *)&memory[at] = value / 7.0;
        else memcpy(&memory[at], &value, size);
    }
    for (int at = PERIOD; at < SIZE; at += PERIOD) memcpy(&memory[at], memory, at + PERIOD > SIZE ? SIZE - at : PERIOD);
}

static int is_nan(const char *at, int size) {
    return size == 4 ? *(float *)at != *(float *)at : *(double *)at != *(double *)at;
}

static int agrees(const Nest *nest, int trial, char *pages[3]) {
    const int w = draw() % (trial % 4 ? 150 : 5), h = draw() % 11 + trial % 2, k = draw() % 6;
    const int stride = trial == 7 ? -4 * w : trial == 11 ? w / 2 : w * (trial % 3 ? 4 : 1) + draw() % 3;
    int homes[3] = {0, 1, 2};
    long offsets[3] = {SIZE / 2, SIZE / 2, SIZE / 2};
    if (trial % 4 == 2 && nest->sizes[0] == nest->sizes[1] && nest->are_floats[0] == nest->are_floats[1]) {
        homes[1] = 0, offsets[1] += nest->sizes[1] * (long[]){0, 0, 1, -1, w, -w * h, 20}[draw() % 7];
    }
    for (int i = 0; i < 3; i++) {
        fill(before[i], nest->sizes[i], nest->are_floats[i], trial % 5 == 4);
        memcpy(after[i], before[i], SIZE);
        first[i] = SIZE, last[i] = 0;
    }
    handle(give_up);
    if (sigsetjmp(undefined, 1)) return 1;
#define CALL(function, at) function(at[0] + offsets[0], at[homes[1]] + offsets[1], at[2] + offsets[2], w, h, stride, k)
    const long long expected = CALL(nest->original, after);

    snprintf(about, sizeof about, "%s, trial %d, w=%d h=%d stride=%d k=%d", nest->name, trial, w, h, stride, k);
    handle(crash);
    char *starts[3];
    for (int i = 0; i < 3; i++) {
        if (!nest->is_exact) first[i] = 0, last[i] = SIZE;
        if (first[i] > last[i]) first[i] = last[i] = SIZE / 2;
        starts[i] = pages[i] + PAGE + (PAGE - (trial % 8 < 4 ? last[i] : first[i]) % PAGE) % PAGE;
        char *open = (char *)((uintptr_t)(starts[i] + first[i]) / PAGE * PAGE);
        mprotect(pages[i], SIZE + 3 * PAGE, PROT_NONE);
        mprotect(open, starts[i] + last[i] - open, PROT_READ | PROT_WRITE);
        if (first[i] < last[i]) memset(open, 90, (starts[i] + last[i] - open + PAGE - 1) / PAGE * PAGE);
        memcpy(starts[i] + first[i], before[i] + first[i], last[i] - first[i]);
    }
    if (CALL(nest->translated, starts) != expected) return 0;
    for (int i = 0; i < 3; i++) {
        for (long size = nest->sizes[i], at = first[i]; at < last[i]; at += size) {
            const int are_nans = nest->are_floats[i] && is_nan(starts[i] + at, size) && is_nan(after[i] + at, size);
            if (!are_nans && memcmp(starts[i] + at, after[i] + at, size)) return 0;
        }
    }
    return 1;
}

int main(void) {
    char *pages[3];
    for (int i = 0; i < 3; i++) pages[i] = mmap(0, SIZE + 3 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (const Nest *nest = nests; nest->name; nest++) {
        int trial = taken = 0;
        while (trial < TRIALS && agrees(nest, trial, pages)) trial++;
        if (trial < TRIALS) printf("DIFFERS %s\n", about);
        else if (taken) printf("ran %s\n", nest->name);
    }
    return 0;
}
