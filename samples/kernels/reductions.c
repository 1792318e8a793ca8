/* Accumulators, histograms and products. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

uint32_t sum_of_differences(const uint8_t *a, const uint8_t *b, int w, int h, int stride) {
    uint32_t total = 0;
    for (int y = 0; y < h; y++) {
        for (int x = 0; x < w; x++) total += abs(a[x] - b[x]);
        a += stride;
        b += stride;
    }
    return total;
}

void extremes(const int16_t *samples, int n, int16_t *least, int16_t *most) {
    int16_t lo = INT16_MAX, hi = INT16_MIN;
    int i = 0;
    do {
        if (samples[i] < lo) lo = samples[i];
        hi = samples[i] > hi ? samples[i] : hi;
    } while (++i < n);
    *least = lo;
    *most = hi;
}

int brightest(const uint16_t *image, int n) {
    int best = 0, at = -1;
    for (int i = 0; i < n; i++) {
        if (image[i] > best) {
            best = image[i];
            at = i;
        }
    }
    return at;
}

size_t count_above(const uint8_t *image, size_t n, uint8_t threshold) {
    size_t count = 0;
    for (size_t i = n; i-- > 0;)
        if (image[i] > threshold) count++;
    return count;
}

void histogram(const uint8_t *image, int w, int h, uint32_t counts[256]) {
    memset(counts, 0, 256 * sizeof counts[0]);
    for (int y = 0; y < h; y++)
        for (int x = 0; x < w; x++) counts[image[y * w + x]]++;
}

void column_sums(const uint8_t *image, uint32_t *sums, int w, int h) {
    for (int x = 0; x < w; x++) {
        sums[x] = 0;
        for (int y = 0; y < h; y++) sums[x] += image[y * w + x];
    }
}

void dense_layer(const int8_t *weights, const int8_t *input, const int32_t *bias, int32_t *output, int rows, int columns) {
    for (int r = 0; r < rows; r++) {
        int32_t sum = bias[r];
        for (int c = 0; c < columns; c++) sum += *weights++ * input[c];
        output[r] = sum > 0 ? sum : 0;
    }
}
