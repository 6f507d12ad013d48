// What the self-test runs.
#include "base/arith.h"
#include "base/error.h"
#include "cli/selftest/selftest.h"
#include "penrose/profile.h"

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
RECORDER(nothing) {
    (void)t;
    return pen_empty_op(program, err);
}
RECORDER(plain_softmax) {
    return pen_softmax(program, t[0], t[1], err);
}
RECORDER(chain) {
    enum { PAIRS = 20 };
    for (int i = 0; i < PAIRS; i++) {
        PEN_TRY(pen_matmul(program, t[3], t[1], t[2], &self->options, err));
        PEN_TRY(pen_add(program, t[0], t[0], t[3], err));
    }
    return PEN_OK;
}

enum { ALL_CORES = PEN_MAX_COLUMNS * PEN_MAX_ROWS };

#define OF(type, ...) \
    { PEN_SHAPE(__VA_ARGS__), .format = PEN_##type }
#define STORED(how, type, ...) \
    { PEN_SHAPE(__VA_ARGS__), .format = PEN_##type, .order = PEN_STORE_##how }

const selftest_case selftest_ops[] = {
    {"matmul on one core", matmul, {OF(FP32, 40, 50), OF(BF16, 40, 70), OF(BF16, 70, 50)}, {.cores = 1}},
    {"matmul multicast over the grid",
     matmul,
     {OF(BF16, 320, 448), OF(BF16, 320, 64), OF(BF16, 64, 448)},
     {.fidelity = PEN_HIFI2, .cores = ALL_CORES}},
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
    {"embedding", embedding, {OF(BF16, 40, 96), STORED(ROWS, BF16, SELFTEST_INDEX_LIMIT, 96), OF(UINT32, 40)}},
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
    {0},
};

const selftest_case selftest_untried[] = {
    {"16-bit Dest in halves, to BFP8",
     matmul,
     {OF(BFP8, 512, 512), OF(BFP8, 512, 64), OF(BFP8, 64, 512)},
     {.fidelity = PEN_LOFI, .bf16_sums = true, .cores = 1}},
    {"bf16 moved into 32-bit Dest", copy, {OF(FP32, 256, 256), OF(BF16, 256, 256)}},
    {"bf16 stored beside fp32 in Dest", gelu, {OF(BF16, 256, 256), OF(FP32, 256, 256)}},
    {"fp32 unpacked to Dest while packing", add, {OF(FP32, 1024, 512), OF(FP32, 1024, 512), OF(FP32, 1024, 512)}},
    {"flags behind long linked multicasts",
     matmul,
     {OF(BF16, 640, 768), OF(BF16, 640, 512), OF(BF16, 512, 768)},
     {.fidelity = PEN_LOFI, .cores = ALL_CORES}},
    {"long DRAM reads beside writes", copy, {OF(BF16, 256, 4096), OF(BF16, 256, 4096)}},
    {"steps sent while kernels multicast",
     chain,
     {OF(FP32, 320, 128), OF(BF16, 320, 64), OF(BF16, 64, 128), OF(FP32, 320, 128)},
     {.fidelity = PEN_LOFI, .cores = ALL_CORES}},
    {0},
};

// Each leans on one part of the chip, so that a wrong time points to one part of the model.
const selftest_case selftest_probes[] = {
    {.name = "dispatch: an empty op", .record = nothing},
    {"matrix unit: one core, HiFi4",
     matmul,
     {OF(BF16, 256, 256), OF(BF16, 256, 256), OF(BF16, 256, 256)},
     {.cores = 1}},
    {"unpackers: one core, LoFi",
     matmul,
     {OF(BF16, 256, 256), OF(BF16, 256, 256), OF(BF16, 256, 256)},
     {.fidelity = PEN_LOFI, .bf16_sums = true, .cores = 1}},
    {"packer: one core, depth 32",
     matmul,
     {OF(BFP8, 512, 512), OF(BFP8, 512, 32), OF(BFP8, 32, 512)},
     {.fidelity = PEN_LOFI, .bf16_sums = true, .cores = 1}},
    {"multicast: matmul on all cores",
     matmul,
     {OF(BFP8, 640, 768), OF(BFP8, 640, 768), OF(BFP8, 768, 768)},
     {.fidelity = PEN_HIFI2}},
    {"DRAM reads: row by BFP8 weights",
     matmul,
     {OF(BF16, 4096), OF(BF16, 1024), STORED(TILE_COLUMNS, BFP8, 1024, 4096)},
     {.fidelity = PEN_HIFI2}},
    {"DRAM reads and writes: add", add, {OF(BF16, 1024, 1024), OF(BF16, 1024, 1024), OF(BF16, 1024, 1024)}},
    {"DRAM writes: copy BFP4 to fp32", copy, {OF(FP32, 1024, 1024), OF(BFP4, 1024, 1024)}},
    {"SFPU: GELU", gelu, {OF(BFP8, 1024, 1024), OF(BFP8, 1024, 1024)}},
    {"SFPU and unpacker: softmax", plain_softmax, {OF(BF16, 512, 1024), OF(BF16, 512, 1024)}},
    {"latency: RMS norm of one row", rms_norm, {OF(BF16, 4096), OF(BF16, 4096), OF(BF16, 4096)}},
    {"latency: attention for one token",
     attention,
     {OF(BF16, 256), OF(BF16, 256), STORED(TILE_ROWS, BF16, 4, 128, 64), OF(BF16, 256)}},
    {0},
};
