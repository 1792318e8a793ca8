/* Smooths a test pattern from static memory alone, and prints a checksum of the result. */
#include <stdio.h>

#include "mean.h"

enum { WIDTH = 161, HEIGHT = 120 };

static uint8_t frame[HEIGHT][WIDTH], result[HEIGHT][WIDTH];
static uint8_t scratch[MEAN_SCRATCH_SIZE_FOR(WIDTH)];

int main(void) {
    for (int y = 0; y < HEIGHT; y++) {
        for (int x = 0; x < WIDTH; x++) frame[y][x] = (uint8_t)(x * x + 7 * x * y + (y >> 2));
    }

    halide_dimension_t shape[] = {{.extent = WIDTH, .stride = 1}, {.extent = HEIGHT, .stride = WIDTH}};
    const halide_type_t bytes = {.code = halide_type_uint, .bits = 8, .lanes = 1};
    halide_buffer_t image = {.host = frame[0], .type = bytes, .dimensions = 2, .dim = shape};
    halide_buffer_t smooth = {.host = result[0], .type = bytes, .dimensions = 2, .dim = shape};
    const int status = mean_with_scratch(&image, &smooth, scratch, sizeof scratch);

    uint32_t checksum = 0;
    for (int y = 0; y < HEIGHT; y++) {
        for (int x = 0; x < WIDTH; x++) checksum = checksum * 31 + result[y][x];
    }
    printf("status %d, %u bytes of scratch, checksum %08lx\n", status, (unsigned)sizeof scratch,
        (unsigned long)checksum);
    return status != 0;
}
