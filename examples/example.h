// What the examples' host programs share.
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <stdio.h>
#include <stdlib.h>

#include "penrose/kernel.h"

// Declares `err` for the call to use, and exits with its message if the call fails.
#define TRY(call)                                 \
    do {                                          \
        pen_error err;                            \
        if ((call) != PEN_OK) {                   \
            fprintf(stderr, "%s\n", err.message); \
            exit(1);                              \
        }                                         \
    } while (0)

// A tensor on the device, and as many floats on the host.
typedef struct {
    pen_tensor *tensor;
    pen_matrix host;
    float *at;
} matrix;

// It holds small whole numbers, so that every result is exact.
static inline matrix make_matrix(pen_device *device, size_t rows, size_t cols, pen_format format) {
    static unsigned seed = 1;
    matrix m = {.at = malloc(rows * cols * sizeof(float))};
    if (!m.at)
        exit(1);
    for (size_t i = 0; i < rows * cols; i++)
        m.at[i] = (float)(rand_r(&seed) % 17 - 8);
    m.host = (pen_matrix){m.at, PEN_FP32, rows, cols, .row_stride = cols, .col_stride = 1};
    TRY(pen_tensor_create(device, &(pen_tensor_spec){PEN_SHAPE(rows, cols), format}, &m.tensor, &err));
    TRY(pen_tensor_write(m.tensor, &m.host, &err));
    return m;
}

static inline void free_matrix(matrix m) {
    pen_tensor_free(m.tensor);
    free(m.at);
}

// Runs the kernel in the file at `path`, and frees the program.
static inline void run_kernel(pen_device *device, pen_program *program, const char *path, pen_launch launch) {
    TRY(pen_kernel_open(device, path, &launch.kernel, &err));
    TRY(pen_program_add(program, &launch, &err));
    TRY(pen_program_run(program, NULL, 0, &err));
    pen_kernel_free(launch.kernel);
    pen_program_free(program);
}

#endif
