#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "abi.h"

/* Stands for a buffer's shape and values in a key. */
static int64_t tp_digest(const halide_buffer_t *buffer) {
    const int64_t words = 2 * buffer->dimensions, count = tp_count(buffer);
    uint64_t digest = 0;
    for (int64_t i = 0; i < words + count; i++) {
        uint64_t word = 0;
        if (i < words) word = (uint32_t)(i % 2 ? buffer->dim[i / 2].extent : buffer->dim[i / 2].min);
        else memcpy(&word, tp_element(buffer, i - words), (buffer->type.bits + 7u) / 8);
        digest = (digest + word + 1) * 0xBB67AE8584CAA73Bu;
        digest = (digest ^ digest >> 32) * 0x510E527FADE682D1u;
        digest ^= digest >> 29;
    }
    return (int64_t)digest;
}

/* Each entry holds a key and then the values. The oldest makes way, and the whole stays under 64 MiB. */
static struct {
    struct {
        uint8_t *bytes;
        size_t size;
    } entries[64];
    size_t size, next;
    char busy;
} tp_memo;

static size_t tp_memo_size(int64_t words, const halide_buffer_t *buffer) {
    return (size_t)(words * 8 + tp_count(buffer) * ((buffer->type.bits + 7) / 8));
}

static void tp_memo_copy(uint8_t *values, const halide_buffer_t *buffer, bool save) {
    const size_t size = (buffer->type.bits + 7u) / 8;
    const int64_t count = tp_count(buffer);
    const int64_t run = buffer->dimensions && buffer->dim[0].stride == 1 ? buffer->dim[0].extent : 1;
    for (int64_t i = 0; i < count; i += run, values += run * size) {
        memcpy(save ? values : tp_element(buffer, i), save ? tp_element(buffer, i) : values, run * size);
    }
}

static bool tp_recall(const int64_t *key, int64_t words, const halide_buffer_t *buffer) {
    bool found = false;
    while (__atomic_test_and_set(&tp_memo.busy, __ATOMIC_ACQUIRE)) continue;
    for (int i = 0; i < 64 && !found; i++) {
        found = tp_memo.entries[i].size == tp_memo_size(words, buffer) && !memcmp(tp_memo.entries[i].bytes, key, words * 8);
        if (found) tp_memo_copy(tp_memo.entries[i].bytes + words * 8, buffer, false);
    }
    __atomic_clear(&tp_memo.busy, __ATOMIC_RELEASE);
    return found;
}

static void tp_remember(const int64_t *key, int64_t words, const halide_buffer_t *buffer) {
    const size_t size = tp_memo_size(words, buffer), most = (size_t)64 << 20;
    uint8_t *bytes = size <= most ? (uint8_t *)malloc(size) : NULL;
    if (!bytes) return;
    memcpy(bytes, key, words * 8);
    tp_memo_copy(bytes + words * 8, buffer, true);
    while (__atomic_test_and_set(&tp_memo.busy, __ATOMIC_ACQUIRE)) continue;
    do {
        tp_memo.next = (tp_memo.next + 1) % 64;
        free(tp_memo.entries[tp_memo.next].bytes);
        tp_memo.size -= tp_memo.entries[tp_memo.next].size;
        tp_memo.entries[tp_memo.next].bytes = NULL;
        tp_memo.entries[tp_memo.next].size = 0;
    } while (tp_memo.size + size > most);
    tp_memo.entries[tp_memo.next].bytes = bytes;
    tp_memo.entries[tp_memo.next].size = size;
    tp_memo.size += size;
    __atomic_clear(&tp_memo.busy, __ATOMIC_RELEASE);
}
