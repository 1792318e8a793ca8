/* Point operations, in several styles. */
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define CLAMP(v, lo, hi) ((v) < (lo) ? (lo) : (v) > (hi) ? (hi) : (v))

typedef unsigned char byte;
typedef struct {
    byte r, g, b;
} rgb;

static inline byte saturate(int v) {
    if (v < 0) return 0;
    if (v > 255) return 255;
    return (byte)v;
}

void brighten(const byte *src, byte *dst, int count, int amount) {
    for (int i = 0; i < count; i++) dst[i] = saturate(src[i] + amount);
}

void to_gray(const uint8_t *restrict colour, uint8_t *restrict gray, size_t width, size_t height) {
    for (size_t y = 0; y < height; ++y) {
        for (size_t x = 0; x < width; ++x) {
            const uint8_t *p = &colour[(y * width + x) * 3];
            gray[y * width + x] = (uint8_t)((77 * p[0] + 150 * p[1] + 29 * p[2] + 128) >> 8);
        }
    }
}

void sepia(const rgb *in, rgb *out, unsigned n) {
    for (unsigned i = 0; i != n; i++) {
        rgb p = in[i];
        out[i].r = saturate((101 * p.r + 197 * p.g + 48 * p.b) >> 8);
        out[i].g = saturate((89 * p.r + 176 * p.g + 43 * p.b) >> 8);
        out[i].b = saturate((70 * p.r + 137 * p.g + 34 * p.b) >> 8);
    }
}

void blend_over(uint8_t *under, const uint8_t *over, int pixels) {
    while (pixels--) {
        const unsigned alpha = over[3];
        for (int c = 0; c < 3; c++) under[c] = (uint8_t)((over[c] * alpha + under[c] * (255 - alpha) + 127) / 255);
        under[3] = 255;
        under += 4;
        over += 4;
    }
}

void swap_red_and_blue(uint8_t *pixels, int width, int height, int stride) {
    int x, y;
    for (y = height - 1; y >= 0; y--) {
        uint8_t *p = pixels + y * stride;
        for (x = 0; x < width; x++, p += 3) {
            const uint8_t red = p[0];
            p[0] = p[2];
            p[2] = red;
        }
    }
}

void look_up(const uint8_t *src, uint8_t *dst, const uint8_t table[256], size_t n) {
    const uint8_t *const end = src + n;
    while (src < end) *dst++ = table[*src++];
}

void copy_masked(uint16_t *dst, const uint16_t *src, const uint8_t *mask, int n) {
    for (int i = 0; i < n; i++) {
        if (!mask[i] || src[i] < 1000) continue;
        dst[i] = src[i];
    }
}

void mix_audio(int16_t *out, const int16_t *a, const int16_t *b, int frames, int16_t gain) {
    for (int i = 0; i < frames; ++i) {
        int32_t sum = a[i] + b[i] * gain / 256;
        if (sum > INT16_MAX) sum = INT16_MAX;
        else if (sum < INT16_MIN) sum = INT16_MIN;
        out[i] = (int16_t)sum;
    }
}

void yuv420_to_rgb(const byte *luma, const byte *u, const byte *v, byte *out, int w, int h) {
    for (int y = 0; y < h; y++)
        for (int x = 0; x < w; x++) {
            const int l = 298 * (luma[y * w + x] - 16) + 128;
            const int d = u[(y / 2) * (w / 2) + x / 2] - 128, e = v[(y / 2) * (w / 2) + x / 2] - 128;
            *out++ = CLAMP((l + 409 * e) >> 8, 0, 255);
            *out++ = CLAMP((l - 100 * d - 208 * e) >> 8, 0, 255);
            *out++ = CLAMP((l + 516 * d) >> 8, 0, 255);
        }
}

void split_planes(const uint8_t *packed, uint8_t *planes, int w, int h) {
    for (int y = 0; y < h; y++)
        for (int x = 0; x < w; x++)
            for (int c = 0; c < 3; c++) planes[c * w * h + y * w + x] = packed[3 * (y * w + x) + c];
}

void pack_565(const uint8_t *src, uint16_t *dst, int width, int height, int channels) {
    for (int i = 0; i < width * height; i++) {
        const uint8_t *p = src + i * channels;
        dst[i] = (uint16_t)((p[0] & 0xf8) << 8 | (p[channels > 1] & 0xfc) << 3 | p[channels > 2 ? 2 : 0] >> 3);
    }
}
