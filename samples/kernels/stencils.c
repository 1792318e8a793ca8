/* Neighbourhoods, with their borders handled in several ways. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define ORDER(a, b) do { if (v[a] > v[b]) { uint8_t t = v[a]; v[a] = v[b]; v[b] = t; } } while (0)

enum { ROWS = 480, COLUMNS = 640 };

static int clamp(int v, int lo, int hi) { return v < lo ? lo : v > hi ? hi : v; }

void box_blur(const uint8_t *src, uint8_t *dst, int width, int height, int stride) {
    for (int y = 1; y < height - 1; y++) {
        for (int x = 1; x < width - 1; x++) {
            int sum = 0;
            for (int dy = -1; dy <= 1; dy++)
                for (int dx = -1; dx <= 1; dx++) sum += src[(y + dy) * stride + x + dx];
            dst[y * stride + x] = (uint8_t)(sum / 9);
        }
    }
}

void gaussian5(const uint8_t *src, uint8_t *dst, int w, int h) {
    static const int weights[5] = {1, 4, 6, 4, 1};
    for (int y = 0; y < h; y++)
        for (int x = 0; x < w; x++) {
            int sum = 128;
            for (int j = 0; j < 5; j++)
                for (int i = 0; i < 5; i++)
                    sum += weights[j] * weights[i] * src[clamp(y + j - 2, 0, h - 1) * w + clamp(x + i - 2, 0, w - 1)];
            dst[y * w + x] = sum >> 8;
        }
}

int separable_blur(const uint8_t *src, uint8_t *dst, int w, int h) {
    uint16_t *rows = malloc(sizeof *rows * (size_t)w * (size_t)h);
    if (rows == NULL) return -1;
    for (int y = 0; y < h; y++)
        for (int x = 0; x < w; x++)
            rows[y * w + x] = src[y * w + MAX(x - 1, 0)] + 2 * src[y * w + x] + src[y * w + MIN(x + 1, w - 1)];
    for (int y = 0; y < h; y++) {
        const uint16_t *above = rows + (y > 0 ? y - 1 : 0) * w, *below = rows + (y < h - 1 ? y + 1 : h - 1) * w;
        for (int x = 0; x < w; x++) dst[y * w + x] = (above[x] + 2 * rows[y * w + x] + below[x] + 8) / 16;
    }
    free(rows);
    return 0;
}

void sobel(const uint8_t image[ROWS][COLUMNS], uint8_t edges[ROWS][COLUMNS]) {
    const int kx[3][3] = {{-1, 0, 1}, {-2, 0, 2}, {-1, 0, 1}};
    for (int r = 0; r < ROWS; r++) {
        for (int c = 0; c < COLUMNS; c++) {
            if (r == 0 || c == 0 || r == ROWS - 1 || c == COLUMNS - 1) {
                edges[r][c] = 0;
            } else {
                int gx = 0, gy = 0;
                for (int i = 0; i < 3; i++)
                    for (int j = 0; j < 3; j++) {
                        gx += kx[i][j] * image[r + i - 1][c + j - 1];
                        gy += kx[j][i] * image[r + i - 1][c + j - 1];
                    }
                edges[r][c] = MIN(abs(gx) + abs(gy), 255);
            }
        }
    }
}

void dilate(int h, int w, const uint8_t src[h][w], uint8_t dst[h][w]) {
    for (int y = 0; y < h; y++)
        for (int x = 0; x < w; x++) {
            uint8_t most = 0;
            for (int v = y - 1; v <= y + 1; v++)
                for (int u = x - 1; u <= x + 1; u++) {
                    if (v < 0 || v >= h || u < 0 || u >= w) continue;
                    if (src[v][u] > most) most = src[v][u];
                }
            dst[y][x] = most;
        }
}

void median3(const uint8_t *src, uint8_t *dst, int w, int h) {
    uint8_t v[9];
    for (int y = 1; y + 1 < h; y++)
        for (int x = 1; x + 1 < w; x++) {
            for (int k = 0; k < 9; k++) v[k] = src[(y + k / 3 - 1) * w + x + k % 3 - 1];
            ORDER(1, 2); ORDER(4, 5); ORDER(7, 8); ORDER(0, 1); ORDER(3, 4); ORDER(6, 7); ORDER(1, 2);
            ORDER(4, 5); ORDER(7, 8); ORDER(0, 3); ORDER(5, 8); ORDER(4, 7); ORDER(3, 6); ORDER(1, 4);
            ORDER(2, 5); ORDER(4, 7); ORDER(4, 2); ORDER(6, 4); ORDER(4, 2);
            dst[y * w + x] = v[4];
        }
}

void sharpen_rgb(const uint8_t *src, uint8_t *dst, int w, int h) {
    const int row = 3 * w;
    for (int y = 0; y < h; y++) {
        const uint8_t *in = src + y * row;
        uint8_t *out = dst + y * row;
        if (y == 0 || y == h - 1) {
            memcpy(out, in, (size_t)row);
            continue;
        }
        for (int i = 0; i < row; i++) {
            const int left = i >= 3 ? in[i - 3] : in[i], right = i < row - 3 ? in[i + 3] : in[i];
            out[i] = (uint8_t)clamp(5 * in[i] - left - right - in[i - row] - in[i + row], 0, 255);
        }
    }
}

void fir(const int16_t *x, const int16_t *taps, int16_t *y, int n, int count) {
    for (int i = 0; i < n; i++) {
        int32_t sum = 0;
        for (int k = 0; k < count; k++) sum += (taps[k] >> 4) * x[i + k];
        y[i] = (int16_t)(sum >> 15);
    }
}

void halve(const uint8_t *src, int src_stride, uint8_t *dst, int dst_stride, int w, int h) {
    for (int y = 0; y < h; y++, src += 2 * src_stride, dst += dst_stride) {
        const uint8_t *next = src + src_stride;
        for (int x = 0; x < w; x++) dst[x] = (src[2 * x] + src[2 * x + 1] + next[2 * x] + next[2 * x + 1] + 2) >> 2;
    }
}

void double_size(const uint8_t *src, uint8_t *dst, int w, int h) {
    for (int y = 0; y < h; y++)
        for (int x = 0; x < w; x++) {
            uint8_t *out = dst + 2 * y * 2 * w + 2 * x;
            out[0] = out[1] = out[2 * w] = out[2 * w + 1] = src[y * w + x];
        }
}

void transpose(const uint16_t *src, uint16_t *dst, int rows, int columns) {
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++) dst[j * rows + i] = src[i * columns + j];
}

void gradient_by_columns(const int16_t *src, int16_t *dx, int16_t *dy, int w, int h) {
    for (int x = 0; x < w - 1; x++)
        for (int y = 0; y < h - 1; y++) {
            dx[y * w + x] = (int16_t)((src[y * w + x + 1] - src[y * w + x]) / 2);
            dy[y * w + x] = (int16_t)((src[(y + 1) * w + x] - src[y * w + x]) / 2);
        }
}

void mirror(const uint32_t *src, uint32_t *dst, int w, int h) {
    for (int y = 0; y < h; y++)
        for (int x = 0; x < w; x++) dst[y * w + (w - 1 - x)] = src[y * w + x];
}
