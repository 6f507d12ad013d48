// Recording graphs briefly. Every tensor is an expression, and those that are not kept are freed before the first run.
#ifndef TESTS_GRAPH_BUILDER_H
#define TESTS_GRAPH_BUILDER_H

#include <stdlib.h>

#include "tests/support/values.h"

enum { MOST_TENSORS = 1 << 16 };

typedef struct {
    pen_device *device;
    pen_program *program;
    pen_format format; // of inputs
    uint64_t seed;
    double least_scale; // of the values whose rounding reaches a result, which may itself be smaller
    pen_error err;
    pen_tensor *tensors[MOST_TENSORS];
    bool kept[MOST_TENSORS];
    size_t count;
} builder;

// The one being recorded.
extern builder graph;

void graph_begin(pen_device *device, pen_format format, uint64_t seed, bool optimized);
void graph_end(void);

// A tensor that the builder frees; a kept one of random values; and one that an op is to infer.
pen_tensor *own(pen_tensor *tensor);
pen_tensor *input_of(pen_tensor_spec spec, float deviation);
pen_tensor *result(void);
pen_tensor *keep(pen_tensor *tensor);

static inline pen_tensor *frozen(pen_tensor *tensor) {
    pen_tensor_freeze(tensor);
    return tensor;
}

#define INPUT(deviation, ...) input_of((pen_tensor_spec){PEN_SHAPE(__VA_ARGS__)}, deviation)

// The result of a public op: OP(pen_add, a, b).
// An operand may be an OP too, but only one, since C leaves the order of arguments open.
#define OP(op, ...) (open_result(), close_result(op(graph.program, opened_result(), __VA_ARGS__, &graph.err)))
void open_result(void);
pen_tensor *opened_result(void);
pen_tensor *close_result(pen_status status);

#define CALL(function, ...)                                     \
    OP(pen_elementwise, function, (pen_operand[]){__VA_ARGS__}, \
       sizeof((pen_operand[]){__VA_ARGS__}) / sizeof(pen_operand))

#define RESHAPE(in, ...) \
    OP(pen_reshape, in, (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))
#define PERMUTE(in, ...) \
    OP(pen_permute, in, (int32_t[]){__VA_ARGS__}, sizeof((int32_t[]){__VA_ARGS__}) / sizeof(int32_t))

// Frees the tensors that are not kept, and compiles. Gives the number of steps.
size_t graph_compile(void);
void graph_run(void);

// The caller frees it.
float *download(const pen_tensor *tensor);
size_t count_values(const pen_tensor *tensor);

// `tolerance` is a part of the largest expected value.
void expect_close(const float *found, const float *expected, size_t count, double tolerance, uint64_t seed);

// Records a graph twice, optimised and not, runs each twice, and holds every kept tensor of the first to the second's,
// within `tolerance` times its largest value. Gives the optimised program's steps.
size_t expect_same_optimized(void (*record)(void), pen_format format, uint64_t seed, double tolerance);

#endif
