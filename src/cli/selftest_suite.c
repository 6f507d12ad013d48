#include "cli/selftest_suite.h"

#include <stdlib.h>

#include "base/arith.h"
#include "base/error.h"
#include "penrose/ops.h"

enum { MAX_TENSORS = 4, INDEX_LIMIT = 200 };

// The first tensor is the result. All start with random values; those of a uint32 one are below INDEX_LIMIT.
typedef struct selftest_case {
    const char *name;
    pen_status (*record)(pen_program *program, pen_tensor **t, const struct selftest_case *self, pen_error *err);
    pen_tensor_spec specs[MAX_TENSORS];
    pen_matmul_options options;
} selftest_case;

#define RECORDER(name)                                                                                              \
    static pen_status name(pen_program *program, pen_tensor **t, __attribute__((unused)) const selftest_case *self, \
                           pen_error *err)

RECORDER(matmul) {
    pen_matmul_options options = self->options;
    options.addend = t[3];
    return pen_matmul(program, t[0], t[1], t[2], &options, err);
}
RECORDER(copy) {
    return pen_copy(program, t[0], t[1], err);
}
RECORDER(add) {
    return pen_add(program, t[0], t[1], t[2], err);
}
RECORDER(silu_multiply) {
    return pen_silu_multiply(program, t[0], t[1], t[2], err);
}
RECORDER(rms_norm) {
    return pen_rms_norm(program, t[0], t[1], t[2], 1e-5f, err);
}
RECORDER(embedding) {
    return pen_embedding(program, t[0], t[1], t[2], err);
}
RECORDER(take_rows) {
    return pen_take_rows(program, t[0], t[1], (pen_number){.offset = 29}, err);
}
RECORDER(rope) {
    return pen_rope(program, t[0], t[1], t[2], err);
}
RECORDER(attention) {
    pen_number position = {.offset = 70};
    PEN_TRY(pen_cache_append(program, t[2], t[3], position, err));
    return pen_attention(program, t[0], t[1], t[2], position, 0.125f, err);
}
RECORDER(divide) {
    return pen_divide(program, t[0], t[1], t[2], err);
}
RECORDER(gelu) {
    return pen_apply(program, t[0], t[1], PEN_GELU, err);
}
RECORDER(layer_norm) {
    return pen_layer_norm(program, t[0], t[1], t[2], t[3], 1e-5f, err);
}
RECORDER(softmax) {
    return pen_masked_softmax(program, t[0], t[1], t[2], 0.5f, err);
}
RECORDER(mean) {
    return pen_reduce(program, t[0], t[1], PEN_MEAN, err);
}
RECORDER(top_k) {
    return pen_top_k(program, NULL, t[0], t[1], err);
}
RECORDER(sample) {
    pen_sampling sampling = {.temperature = {pen_f32_bits(0.7f)}, .top_k = {40}, .top_p = {pen_f32_bits(0.9f)}};
    return pen_sample(program, t[0], t[1], &sampling, err);
}
RECORDER(transpose) {
    return pen_transpose(program, t[0], t[1], err);
}
RECORDER(reshape) {
    return pen_copy_strided(program, t[0], t[1], NULL, err);
}
RECORDER(convolve) {
    return pen_causal_conv1d(program, t[0], t[1], t[2], &(pen_conv_options){.activation = PEN_SILU}, err);
}
RECORDER(delta_rule) {
    PEN_TRY(pen_scale(program, t[3], t[3], 0.1f, -0.2f, err)); // a decay's logarithm is negative
    pen_delta_inputs inputs = {t[1], t[1], t[1], t[3], t[3], t[2], .scale = 0.125f, .normalize = true};
    return pen_gated_delta_rule(program, t[0], &inputs, err);
}
RECORDER(argmax) {
    return pen_argmax(program, t[0], t[1], err);
}

#define OF(type, ...) \
    { PEN_SHAPE(__VA_ARGS__), .format = PEN_##type }
#define STORED(how, type, ...) \
    { PEN_SHAPE(__VA_ARGS__), .format = PEN_##type, .order = PEN_STORE_##how }

static const selftest_case cases[] = {
    {"matmul on one core", matmul, {OF(FP32, 40, 50), OF(BF16, 40, 70), OF(BF16, 70, 50)}, {.cores = 1}},
    {"matmul multicast over the grid",
     matmul,
     {OF(BF16, 320, 448), OF(BF16, 320, 64), OF(BF16, 64, 448)},
     {.fidelity = PEN_HIFI2, .cores = PEN_MAX_COLUMNS * PEN_MAX_ROWS}},
    {"matmul of one row by BFP8 weights",
     matmul,
     {OF(FP32, 1536), OF(BF16, 192), STORED(TILE_COLUMNS, BFP8, 192, 1536), OF(BF16, 1536)}},
    {"matmul by BFP4 weights at LoFi",
     matmul,
     {OF(BF16, 64, 256), OF(BF16, 64, 256), STORED(TILE_COLUMNS, BFP4, 256, 256)},
     {.fidelity = PEN_LOFI}},
    {"matmul of a batch with bf16 sums",
     matmul,
     {OF(BF16, 3, 64, 96), OF(BFP8, 3, 64, 96), OF(BFP8, 3, 96, 96)},
     {.fidelity = PEN_HIFI2, .bf16_sums = true}},
    {"copy from fp32 to BFP8", copy, {OF(BFP8, 70, 100), OF(FP32, 70, 100)}},
    {"copy a tensor that the chip pulls", copy, {OF(BF16, 256, 1024), OF(FP32, 256, 1024)}},
    {"copy from bf16 to BFP4", copy, {OF(BFP4, 70, 100), OF(BF16, 70, 100)}},
    {"add a row to a matrix", add, {OF(FP32, 100, 200), OF(FP32, 100, 200), OF(BF16, 200)}},
    {"SiLU and multiply", silu_multiply, {OF(BF16, 40, 384), OF(BF16, 40, 384), OF(BF16, 40, 384)}},
    {"RMS norm", rms_norm, {OF(BF16, 40, 576), OF(BF16, 40, 576), OF(BF16, 576)}},
    {"embedding", embedding, {OF(BF16, 40, 96), STORED(ROWS, BF16, INDEX_LIMIT, 96), OF(UINT32, 40)}},
    {"take rows", take_rows, {OF(FP32, 5, 96), OF(FP32, 64, 96)}},
    {"RoPE", rope, {OF(BF16, 40, 192), OF(BF16, 40, 192), OF(FP32, 40, 64)}},
    {"attention for a prompt",
     attention,
     {OF(BF16, 40, 256), OF(BF16, 40, 256), STORED(TILE_ROWS, BF16, 4, 128, 64), OF(BF16, 40, 256)}},
    {"attention for one token",
     attention,
     {OF(BF16, 256), OF(BF16, 256), STORED(TILE_ROWS, BF16, 4, 128, 64), OF(BF16, 256)}},
    {"divide", divide, {OF(FP32, 40, 70), OF(FP32, 40, 70), OF(FP32, 40, 1)}},
    {"GELU", gelu, {OF(FP32, 40, 70), OF(FP32, 40, 70)}},
    {"layer norm", layer_norm, {OF(BF16, 9, 200), OF(BF16, 9, 200), OF(BF16, 200), OF(BF16, 200)}},
    {"masked softmax", softmax, {OF(FP32, 40, 100), OF(BF16, 40, 100), OF(BF16, 100)}},
    {"mean", mean, {OF(FP32, 40, 1), OF(BF16, 40, 100)}},
    {"transpose", transpose, {OF(BF16, 70, 40), OF(BF16, 40, 70)}},
    {"reshape", reshape, {OF(FP32, 20, 140), OF(FP32, 40, 70)}},
    {"causal convolution", convolve, {OF(BF16, 40, 96), OF(BF16, 40, 96), STORED(ROWS, BF16, 4, 96)}},
    {"gated delta rule", delta_rule, {OF(FP32, 5, 64), OF(FP32, 5, 64), OF(FP32, 2, 32, 32), OF(FP32, 5, 2)}},
    {"top-k", top_k, {OF(UINT32, 3, 8), OF(BF16, 3, 2000)}},
    {"sample", sample, {OF(UINT32, 4, 1), OF(FP32, 4, 2000)}},
    {"argmax", argmax, {OF(UINT32, 1), OF(FP32, 49152)}},
};

// One case on one device. Values cross to the host as 32-bit words, which hold every format exactly.
typedef struct {
    pen_tensor *tensors[MAX_TENSORS];
    pen_program *program;
    pen_matrix result;
} trial;

static pen_status allocate_matrix(const pen_tensor_spec *spec, pen_matrix *matrix, pen_error *err) {
    size_t rows = 1, cols = spec->shape[spec->rank - 1];
    for (uint32_t i = 0; i + 1 < spec->rank; i++)
        rows *= spec->shape[i];
    pen_format format = spec->format == PEN_UINT32 ? PEN_UINT32 : PEN_FP32;
    *matrix = (pen_matrix){malloc(rows * cols * sizeof(uint32_t)), format, rows, cols, (ptrdiff_t)cols, 1};
    return matrix->data ? PEN_OK : pen_fail_no_memory(err);
}

static pen_status fill_tensor(pen_tensor *tensor, unsigned short seed[3], pen_error *err) {
    pen_matrix matrix;
    PEN_TRY(allocate_matrix(pen_tensor_describe(tensor), &matrix, err));
    uint32_t *words = matrix.data;
    for (size_t i = 0; i < matrix.rows * matrix.cols; i++) {
        double unit = erand48(seed);
        words[i] = matrix.format == PEN_UINT32 ? (uint32_t)(unit * INDEX_LIMIT) : pen_f32_bits((float)(4 * unit - 2));
    }
    pen_status status = pen_tensor_write(tensor, &matrix, err);
    free(matrix.data);
    return status;
}

static pen_status run_trial(pen_device *device, const selftest_case *test, trial *job, pen_error *err) {
    unsigned short seed[3] = {0, 0, (unsigned short)(test - cases + 1)};
    for (size_t i = 0; i < MAX_TENSORS && test->specs[i].rank; i++) {
        PEN_TRY(pen_tensor_create(device, &test->specs[i], &job->tensors[i], err));
        PEN_TRY(fill_tensor(job->tensors[i], seed, err));
    }
    PEN_TRY(pen_program_create(device, &job->program, err));
    PEN_TRY(test->record(job->program, job->tensors, test, err));
    PEN_TRY(pen_program_run(job->program, NULL, 0, err));
    PEN_TRY(allocate_matrix(&test->specs[0], &job->result, err));
    return pen_tensor_read(job->tensors[0], &job->result, err);
}

static void free_trial(trial *job) {
    pen_program_free(job->program);
    for (size_t i = 0; i < MAX_TENSORS; i++)
        pen_tensor_free(job->tensors[i]);
    free(job->result.data);
}

static pen_status compare(const pen_matrix *found, const pen_matrix *expected, pen_error *err) {
    const uint32_t *a = found->data, *b = expected->data;
    size_t count = found->rows * found->cols, wrong = 0, first = 0;
    for (size_t i = 0; i < count; i++)
        if (a[i] != b[i] && wrong++ == 0)
            first = i;
    if (!wrong)
        return PEN_OK;
    return pen_fail(err, PEN_ERR_DEVICE,
                    "%zu of %zu values differ; row %zu, column %zu is 0x%08x for the emulator's 0x%08x", wrong, count,
                    first / found->cols, first % found->cols, a[first], b[first]);
}

static bool run_case(pen_device *device, pen_device *emulator, const selftest_case *test, FILE *out) {
    fprintf(out, "%-38s", test->name);
    fflush(out); // so that a case that takes the host down is on record
    trial expected = {0}, found = {0};
    pen_error err;
    bool passed = run_trial(emulator, test, &expected, &err) == PEN_OK;
    if (!passed)
        pen_error_prefix(&err, "on the emulator");
    passed = passed && run_trial(device, test, &found, &err) == PEN_OK &&
             compare(&found.result, &expected.result, &err) == PEN_OK;
    if (passed)
        fputs("ok\n", out);
    else
        fprintf(out, "FAILED: %s\n", err.message);
    free_trial(&expected);
    free_trial(&found);
    return passed;
}

static pen_status run_cases(pen_device *device, pen_device *emulator, FILE *out, pen_error *err) {
    const pen_chip_info *info = pen_device_describe(device);
    fprintf(out, "penrose %s on %s: %s, firmware %s, columns 0x%x, banks 0x%x, %u MHz\n", pen_version(), info->name,
            info->board, info->firmware, info->enabled_columns, info->enabled_banks, info->clock_mhz);
    size_t failures = 0;
    for (size_t i = 0; i < PEN_COUNT(cases); i++)
        failures += !run_case(device, emulator, &cases[i], out);
    if (failures)
        return pen_fail(err, PEN_ERR_DEVICE, "%zu of %zu cases failed on %s", failures, PEN_COUNT(cases), info->name);
    fprintf(out, "all %zu cases gave the emulator's bytes\n", PEN_COUNT(cases));
    return PEN_OK;
}

pen_status cli_selftest_suite(const char *device, FILE *out, pen_error *err) {
    pen_device *tested, *emulator;
    PEN_TRY(pen_device_open(device, &tested, err));
    pen_status status = pen_device_open("emu", &emulator, err);
    if (status == PEN_OK) {
        status = run_cases(tested, emulator, out, err);
        pen_device_close(emulator);
    }
    pen_device_close(tested);
    return status;
}
