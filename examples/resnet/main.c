// ResNet-50 with weights of zeros, for timing: resnet [BATCH [bf16|bfp8|bfp4]].
//
// It is recorded as PyTorch has it, with channels first and batch norm from its parts. The compiler does the rest.
#include <penrose/ops.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static pen_device *device;
static pen_program *program;
static pen_error err;
static pen_format weight_format;
static pen_tensor *tensors[4096];
static size_t tensor_count;

static void check(pen_status status) {
    if (status != PEN_OK) {
        fprintf(stderr, "resnet: %s\n", err.message);
        exit(1);
    }
}

static pen_tensor *create(pen_tensor_spec spec) {
    check(pen_tensor_create(device, &spec, &tensors[tensor_count], &err));
    return tensors[tensor_count++];
}

// x = op(...)
#define SET(x, op, ...)                                                       \
    do {                                                                      \
        pen_tensor *made = create((pen_tensor_spec){.infer = PEN_INFER_ALL}); \
        check(op(program, made, __VA_ARGS__, &err));                          \
        (x) = made;                                                           \
    } while (0)

static pen_tensor *filled(pen_tensor_spec spec, float value) {
    size_t rows = 1;
    for (uint32_t i = 0; i + 1 < spec.rank; i++)
        rows *= spec.shape[i];
    spec.format = PEN_BF16;
    pen_tensor *tensor = create(spec);
    check(pen_tensor_write(tensor, &(pen_matrix){&value, PEN_FP32, rows, spec.shape[spec.rank - 1], 0, 0}, &err));
    return tensor;
}

static pen_tensor *per_channel(int64_t channels, float value) {
    pen_tensor *vector = filled((pen_tensor_spec){PEN_SHAPE(channels)}, value);
    SET(vector, pen_reshape, vector, ((int64_t[]){channels, 1, 1}), 3);
    return vector;
}

static pen_tensor *permuted(pen_tensor *x, bool channels_last) {
    static const int32_t orders[2][4] = {{0, 3, 1, 2}, {0, 2, 3, 1}};
    SET(x, pen_permute, x, orders[channels_last], 4);
    return x;
}

static pen_tensor *batch_norm(pen_tensor *x, int64_t channels) {
    pen_tensor *mean = per_channel(channels, 0), *scale = per_channel(channels, 1);
    pen_tensor *weight = per_channel(channels, 1), *bias = per_channel(channels, 0);
    SET(scale, pen_scale, scale, 1, 1e-5f);
    SET(scale, pen_apply, scale, PEN_RSQRT);
    SET(x, pen_subtract, x, mean);
    SET(x, pen_multiply, x, scale);
    SET(x, pen_multiply, x, weight);
    SET(x, pen_add, x, bias);
    return x;
}

static pen_tensor *normed_convolution(pen_tensor *x, int64_t channels, uint32_t taps, uint32_t stride) {
    int64_t from = (int64_t)pen_tensor_describe(x)->shape[1];
    pen_tensor *weight = filled((pen_tensor_spec){PEN_SHAPE(channels, from * taps * taps)}, 0);
    pen_convolution_options options = {.stride = {stride, stride},
                                       .padding = {taps / 2, taps / 2},
                                       .fidelity = PEN_FIDELITY_WEIGHTS,
                                       .weight_format = weight_format};
    SET(weight, pen_reshape, weight, ((int64_t[]){channels, from, taps, taps}), 4);
    x = permuted(x, true);
    SET(x, pen_convolution, x, weight, &options);
    return batch_norm(permuted(x, false), channels);
}

static pen_tensor *relu(pen_tensor *x) {
    SET(x, pen_apply, x, PEN_RELU);
    return x;
}

static pen_tensor *bottleneck(pen_tensor *x, int64_t width, uint32_t stride, bool projects) {
    pen_tensor *y = relu(normed_convolution(x, width, 1, 1));
    y = relu(normed_convolution(y, width, 3, stride));
    y = normed_convolution(y, 4 * width, 1, 1);
    x = projects ? normed_convolution(x, 4 * width, 1, stride) : x;
    SET(y, pen_add, y, x);
    return relu(y);
}

static pen_tensor *resnet50(pen_tensor *x) {
    static const int blocks[] = {3, 4, 6, 3};
    x = permuted(relu(normed_convolution(x, 64, 7, 2)), true);
    SET(x, pen_max_pool, NULL, x, &((pen_pool_options){.size = {3, 3}, .stride = {2, 2}, .padding = {1, 1}}));
    x = permuted(x, false);
    for (int stage = 0; stage < 4; stage++)
        for (int block = 0; block < blocks[stage]; block++)
            x = bottleneck(x, 64 << stage, stage && !block ? 2 : 1, !block);
    x = permuted(x, true);
    SET(x, pen_average_pool, x, &((pen_pool_options){.size = {1, 1}, .adaptive = true}));
    SET(x, pen_reshape, x, ((int64_t[]){-1, 2048}), 2);
    pen_tensor *weight = filled((pen_tensor_spec){PEN_SHAPE(1000, 2048)}, 0);
    pen_tensor *bias = filled((pen_tensor_spec){PEN_SHAPE(1000)}, 0);
    SET(weight, pen_transpose, weight);
    SET(x, pen_matmul, x, weight, &(pen_matmul_options){.bias = bias});
    return x;
}

int main(int argc, char **argv) {
    size_t batch = argc > 1 ? strtoul(argv[1], NULL, 10) : 16;
    if (argc > 2 && strcmp(argv[2], "bf16") != 0)
        check(pen_format_parse(argv[2], &weight_format, &err));
    check(pen_device_open(NULL, &device, &err));
    check(pen_program_create(device, &program, &err));
    pen_tensor *images = filled((pen_tensor_spec){PEN_SHAPE(batch, 3, 224, 224)}, 0), *scores = resnet50(images);
    // Weights that only the program holds are constants, and the results in between become its own.
    for (size_t i = 0; i < tensor_count; i++)
        if (tensors[i] != images && tensors[i] != scores)
            pen_tensor_free(tensors[i]);
    check(pen_program_run(program, NULL, 0, &err));
    printf("%zu steps\n", (size_t)pen_program_steps(program));
    pen_tensor_free(images);
    pen_tensor_free(scores);
    pen_program_free(program);
    pen_device_close(device);
    return 0;
}
