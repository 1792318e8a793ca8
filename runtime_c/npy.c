#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "abi.h"

/* Writes version 1 of NumPy's format, with the axes reversed as a Buffer's are. */
static bool tp_write_npy(const char *path, const halide_buffer_t *buffer) {
    const uint16_t probe = 1;
    const int size = (buffer->type.bits + 7) / 8;
    const char kind = buffer->type.bits == 1 ? 'b' : "iufuu"[buffer->type.code];
    char header[502];
    int length = sprintf(header, "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (",
                         *(const uint8_t *)&probe ? '<' : '>', kind, size);
    for (int d = buffer->dimensions - 1; d >= 0; d--) length += sprintf(header + length, "%ld,", (long)buffer->dim[d].extent);
    sprintf(header + length, ")}");
    FILE *file = fopen(path, "wb");
    if (!file) return false;
    bool written = fwrite("\223NUMPY\1\0\366\1", 10, 1, file) && fprintf(file, "%-501s\n", header) > 0;
    for (int64_t i = 0, count = tp_count(buffer); i < count && written; i++) {
        written = fwrite(tp_element(buffer, i), (size_t)size, 1, file) == 1;
    }
    return fclose(file) == 0 && written;
}
