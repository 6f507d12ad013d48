#include "tests/graph/builder.h"

#include <math.h>

builder graph;

static pen_tensor *open_results[16];
static size_t open_count;

void graph_begin(pen_device *device, pen_format format, uint64_t seed, bool optimized) {
    graph.device = device;
    graph.format = format;
    graph.seed = seed;
    graph.least_scale = 0;
    graph.count = open_count = 0;
    EXPECT_OK(pen_program_create(device, &graph.program, &err));
    pen_program_set_optimized(graph.program, optimized);
}

void graph_end(void) {
    pen_program_free(graph.program);
    while (graph.count)
        pen_tensor_free(graph.tensors[--graph.count]);
}

pen_tensor *own(pen_tensor *tensor) {
    assert_true(graph.count < MOST_TENSORS);
    graph.kept[graph.count] = false;
    return graph.tensors[graph.count++] = tensor;
}

pen_tensor *keep(pen_tensor *tensor) {
    size_t i = graph.count - 1;
    while (graph.tensors[i] != tensor)
        i--;
    graph.kept[i] = true;
    return tensor;
}

size_t count_values(const pen_tensor *tensor) {
    const pen_tensor_spec *spec = pen_tensor_describe(tensor);
    size_t count = 1;
    for (uint32_t i = 0; i < spec->rank; i++)
        count *= spec->shape[i];
    return count;
}

static pen_matrix matrix_for(const pen_tensor *tensor) {
    const pen_tensor_spec *spec = pen_tensor_describe(tensor);
    size_t cols = spec->rank ? spec->shape[spec->rank - 1] : 1, count = count_values(tensor);
    return (pen_matrix){calloc(count + 1, sizeof(float)), PEN_FP32, cols ? count / cols : 0, cols, (ptrdiff_t)cols, 1};
}

pen_tensor *input_of(pen_tensor_spec spec, float deviation) {
    pen_tensor *tensor;
    spec.format = graph.format;
    EXPECT_OK(pen_tensor_create(graph.device, &spec, &tensor, &err));
    pen_matrix matrix = matrix_for(tensor);
    for (size_t i = 0; i < matrix.rows * matrix.cols; i++)
        ((float *)matrix.data)[i] = deviation * ((float)(test_random(&graph.seed) % 2001) - 1000) / 577;
    EXPECT_OK(pen_tensor_write(tensor, &matrix, &err));
    free(matrix.data);
    return keep(own(tensor));
}

pen_tensor *result(void) {
    pen_tensor *tensor;
    EXPECT_OK(pen_tensor_create(graph.device, &(pen_tensor_spec){.infer = PEN_INFER_ALL}, &tensor, &err));
    return own(tensor);
}

void open_result(void) {
    open_results[open_count++] = result();
}

pen_tensor *opened_result(void) {
    return open_results[open_count - 1];
}

pen_tensor *close_result(pen_status status) {
    if (status != PEN_OK)
        fail_msg("%s", graph.err.message);
    return open_results[--open_count];
}

size_t graph_compile(void) {
    size_t kept = 0;
    for (size_t i = 0; i < graph.count; i++)
        if (graph.kept[i])
            graph.tensors[kept++] = graph.tensors[i];
        else
            pen_tensor_free(graph.tensors[i]);
    for (graph.count = 0; graph.count < kept;)
        graph.kept[graph.count++] = true;
    EXPECT_OK(pen_program_compile(graph.program, &err));
    return pen_program_steps(graph.program);
}

void graph_run(void) {
    graph_compile();
    EXPECT_OK(pen_program_run(graph.program, NULL, 0, &err));
}

float *download(const pen_tensor *tensor) {
    pen_matrix matrix = matrix_for(tensor);
    EXPECT_OK(pen_tensor_read(tensor, &matrix, &err));
    return matrix.data;
}

void expect_close(const float *found, const float *expected, size_t count, double tolerance, uint64_t seed) {
    double largest = graph.least_scale;
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, fabsf(expected[i]));
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(found[i] - expected[i]) <= tolerance * largest)) {
            pen_program_print(graph.program, stderr, NULL);
            fail_msg("seed %d: value %zu of %zu is %g optimised and %g not; the largest is %g", (int)seed, i, count,
                     found[i], expected[i], largest);
        }
}

size_t expect_same_optimized(void (*record)(void), pen_format format, uint64_t seed, double tolerance) {
    static float *expected[MOST_TENSORS];
    size_t steps = 0;
    uint64_t free_bytes = pen_device_free_bytes(test_device);
    for (int optimized = 0; optimized < 2; optimized++) {
        graph_begin(test_device, format, seed, optimized);
        record();
        steps = graph_compile();
        graph_run();
        graph_run();
        for (size_t i = 0; i < graph.count; i++) {
            float *found = download(graph.tensors[i]);
            size_t count = count_values(graph.tensors[i]);
            witness_bytes(found, count * sizeof *found);
            if (optimized) {
                expect_close(found, expected[i], count, tolerance, seed);
                free(found);
                free(expected[i]);
            } else {
                expected[i] = found;
            }
        }
        graph_end();
    }
    assert_int_equal(pen_device_free_bytes(test_device), free_bytes);
    return steps;
}
