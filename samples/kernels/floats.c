/* Floats, whose operations keep their order. */
#include <math.h>
#include <stdint.h>

void matrix_product(const float *a, const float *b, float *c, int m, int n, int k) {
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
            float sum = 0.0f;
            for (int p = 0; p < k; p++) sum += a[i * k + p] * b[p * n + j];
            c[i * n + j] = sum;
        }
}

void axpy(int n, float a, const float *x, float *y) {
    for (int i = n - 1; i >= 0; --i) y[i] += a * x[i];
}

void magnitude(const float *complex_values, float *out, int n) {
    for (int i = 0; i < 2 * n; i += 2) {
        const float re = complex_values[i], im = complex_values[i + 1];
        out[i / 2] = sqrtf(re * re + im * im);
    }
}

void diffuse(double *now, double *next, int w, int h, int steps) {
    for (int t = 0; t < steps; t++) {
        for (int y = 1; y < h - 1; y++)
            for (int x = 1; x < w - 1; x++)
                next[y * w + x] = 0.25 * (now[y * w + x - 1] + now[y * w + x + 1] + now[(y - 1) * w + x] + now[(y + 1) * w + x]);
        double *other = now;
        now = next;
        next = other;
    }
}

void quantize(const float *in, uint8_t *out, int n, float scale) {
    for (int i = 0; i < n; i++) out[i] = (uint8_t)fminf(fmaxf(roundf(in[i] * scale), 0.0f), 255.0f);
}

void convolve(const float *in, const float *kernel, float *out, int w, int h, int radius) {
    const int side = 2 * radius + 1;
    for (int y = 0; y < h; y++)
        for (int x = 0; x < w; x++) {
            float sum = 0;
            for (int j = -radius; j <= radius; j++)
                for (int i = -radius; i <= radius; i++)
                    if (y + j >= 0 && y + j < h && x + i >= 0 && x + i < w)
                        sum += in[(y + j) * w + x + i] * kernel[(j + radius) * side + i + radius];
            out[y * w + x] = sum;
        }
}

void sigmoid(float *values, int n) {
    for (int i = 0; i < n; i++) values[i] = 1.0f / (1.0f + expf(-values[i]));
}
