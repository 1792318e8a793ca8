/* Calls any pipeline, through a generated shim, with each argument in a block of exactly its size.
 *
 * stdin holds runs, in int32 fields: the number of arguments, then for each
 *     size, -1, bytes                                                          a scalar
 *     size, dimensions, type code, bits, host offset, (min, extent, stride)..., bytes   a buffer
 * After each run, the bytes of its buffers go to stdout.
 *
 * The structures are declared here, not taken from the pipeline's header, so their layout is tested too.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    int32_t min, extent, stride;
    uint32_t flags;
} dimension;

typedef struct {
    uint64_t device;
    const void *device_interface;
    uint8_t *host;
    uint64_t flags;
    uint8_t code, bits;
    uint16_t lanes;
    int32_t dimensions;
    dimension *dim;
    void *padding;
} buffer;

typedef struct {
    uint8_t *block;
    size_t size;
    buffer *buffer; /* NULL for a scalar */
} argument;

int call_pipeline(void **args, int own_scratch);

static void read_bytes(void *to, size_t size) {
    if (fread(to, 1, size, stdin) != size) {
        fputs("truncated request\n", stderr);
        exit(2);
    }
}

static int32_t read_field(void) {
    int32_t field;
    read_bytes(&field, sizeof field);
    return field;
}

static argument read_argument(void) {
    argument a = {NULL, (size_t)read_field(), NULL};
    int32_t dimensions = read_field();
    a.block = malloc(a.size);
    if (dimensions >= 0) {
        buffer *b = a.buffer = calloc(1, sizeof *b);
        b->code = (uint8_t)read_field();
        b->bits = (uint8_t)read_field();
        b->lanes = 1;
        b->host = a.block + read_field();
        b->dimensions = dimensions;
        b->dim = dimensions ? calloc((size_t)dimensions, sizeof *b->dim) : NULL;
        for (int d = 0; d < dimensions; d++) {
            b->dim[d].min = read_field();
            b->dim[d].extent = read_field();
            b->dim[d].stride = read_field();
        }
    }
    read_bytes(a.block, a.size);
    return a;
}

int main(void) {
    int32_t count;
    for (int run = 0; fread(&count, sizeof count, 1, stdin) == 1; run++) {
        argument arguments[count];
        void *args[count];
        for (int i = 0; i < count; i++) {
            arguments[i] = read_argument();
            args[i] = arguments[i].buffer ? (void *)arguments[i].buffer : (void *)arguments[i].block;
        }
        int status = call_pipeline(args, run % 2);
        if (status != 0) {
            fprintf(stderr, "pipeline returned %d in run %d\n", status, run);
            _Exit(1);
        }
        for (int i = 0; i < count; i++) {
            if (arguments[i].buffer) {
                fwrite(arguments[i].block, 1, arguments[i].size, stdout);
                free(arguments[i].buffer->dim);
                free(arguments[i].buffer);
            }
            free(arguments[i].block);
        }
    }
    return 0;
}
