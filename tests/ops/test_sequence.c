// RoPE, causal convolution and the Gated DeltaNet rule.
#include <math.h>
#include <stdlib.h>

#include "tests/support/values.h"

static void rope(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 24; round++) {
        uint64_t seed = round;
        bool halves = round % 2;
        size_t rows = round % 3 ? random_extent(&seed, 40) : 1, heads = random_extent(&seed, 9);
        size_t width = round & 2 ? 2 * random_extent(&seed, 48) : (round / 4 % 2 + 1) * 64,
               gap = halves ? width / 2 : 1;
        values in = RANDOM_INPUT(&seed, 1, round / 12 + 1, rows, heads * width),
               angles = RANDOM_INPUT(&seed, 1, rows, width);
        values out = RANDOM_OUTPUT(&seed, in.batches, rows, in.cols);
        double *expected = calloc(out.count, sizeof *expected);
        for (size_t i = 0; i < in.count; i++)
            if (i / gap % 2 == 0) {
                const float *angle = angles.at + values_source(&angles, &in, i);
                expected[i] = (double)in.at[i] * angle[0] - (double)in.at[i + gap] * angle[gap];
                expected[i + gap] = (double)in.at[i + gap] * angle[0] + (double)in.at[i] * angle[gap];
            }
        RUN((halves ? pen_rope_halves : pen_rope)(program, out.tensor, in.tensor, angles.tensor, &err));
        values_check(&out, expected, 1e-6);
        VALUES_FREE(&in, &angles, &out);
    }
}

static void rope_by_halves_in_place(void **state) {
    (void)state;
    uint64_t seed = 1;
    values x = values_random((pen_tensor_spec){PEN_SHAPE(5 * 128), PEN_BF16, 0}, &seed, 1);
    values quarter_turn = values_all((pen_tensor_spec){PEN_SHAPE(128), PEN_BF16, 0}, 1);
    memset(quarter_turn.at, 0, 64 * sizeof(float));
    values_upload(&quarter_turn);
    double *expected = calloc(x.count, sizeof *expected);
    for (size_t i = 0; i < x.count; i++)
        expected[i] = i & 64 ? x.at[i - 64] : -x.at[i + 64];
    RUN(pen_rope_halves(program, x.tensor, x.tensor, quarter_turn.tensor, &err));
    values_check(&x, expected, 0);
    VALUES_FREE(&x, &quarter_turn);
}

// Value `col` of a row of the state followed by the input. `before` may be NULL.
static double row_value(const values *before, size_t history, const values *in, size_t batch, size_t row, size_t col) {
    if (row >= history)
        return in->at[(batch * in->rows + row - history) * in->cols + col];
    return before ? before->at[(batch * history + row) * in->cols + col] : 0;
}

static double *convolve(const values *before, const values *in, const values *weight, const values *bias) {
    double *expected = calloc(in->count, sizeof *expected);
    for (size_t i = 0; i < in->count; i++) {
        size_t col = i % in->cols, row = i / in->cols % in->rows;
        double sum = bias ? bias->at[col] : 0;
        for (size_t tap = 0; tap < weight->rows; tap++)
            sum += weight->at[tap * in->cols + col] *
                   row_value(before, weight->rows - 1, in, i / in->cols / in->rows, row + tap, col);
        expected[i] = sum / (1 + exp(-sum));
    }
    return expected;
}

static void causal_conv1d(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 20; round++) {
        uint64_t seed = round;
        size_t batches = round % 2 + 1, rows = random_extent(&seed, 40),
               cols = random_extent(&seed, rows < 4 ? 2500 : 200);
        size_t history = round % 5, position = round % 3;
        values in = RANDOM_INPUT(&seed, 1, batches, rows, cols), out = RANDOM_OUTPUT(&seed, batches, rows, cols);
        values weight = RANDOM_INPUT(&seed, 1, history + 1, cols), bias = RANDOM_INPUT(&seed, 1, cols);
        pen_format format = pen_tensor_describe(in.tensor)->format == PEN_FP32 ? PEN_FP32 : PEN_BF16;
        values kept =
            values_random((pen_tensor_spec){PEN_SHAPE(batches, history + !history, cols), format, round % 4}, &seed, 1);
        pen_conv_options options = {round & 4 ? bias.tensor : NULL, PEN_SILU, history ? kept.tensor : NULL, {position}};
        const values *before = position ? &kept : NULL;
        RUN(pen_causal_conv1d(program, out.tensor, in.tensor, weight.tensor, &options, &err));
        values_check(&out, convolve(before, &in, &weight, options.bias ? &bias : NULL), 2e-6);
        double *expected = calloc(kept.count, sizeof *expected);
        for (size_t i = 0; i < kept.count; i++)
            expected[i] = history
                              ? row_value(before, history, &in, i / cols / history, rows + i / cols % history, i % cols)
                              : kept.at[i];
        values_check(&kept, expected, 0);
        VALUES_FREE(&in, &out, &weight, &bias, &kept);
    }
}

typedef struct {
    values queries, keys, values, log_decay, beta, state;
    pen_delta_inputs inputs;
} delta_case;

static double inverse_length(const delta_case *c, const float *head) {
    double squares = 1e-6;
    for (size_t i = 0; i < c->state.rows; i++)
        squares += (double)head[i] * head[i];
    return c->inputs.normalize ? 1 / sqrt(squares) : 1;
}

// Takes value `at` of the values into its column of the states, and returns its output.
static double delta_step(const delta_case *c, double *states, size_t at) {
    size_t keys = c->state.rows, width = c->state.cols, heads = c->beta.cols, gate = at / width, row = gate / heads;
    size_t first = row * c->keys.cols + gate % heads / (heads * keys / c->keys.cols) * keys;
    const float *key = c->keys.at + first, *query = c->queries.at + first;
    double *column = states + (row / c->values.rows * heads + gate % heads) * keys * width + at % width;
    double key_scale = inverse_length(c, key), recalled = 0, out = 0;
    for (size_t i = 0; i < keys; i++)
        recalled += (column[i * width] *= exp(c->log_decay.at[gate])) * key[i] * key_scale;
    for (size_t i = 0; i < keys; i++)
        out += (column[i * width] += key[i] * key_scale * c->beta.at[gate] * (c->values.at[at] - recalled)) * query[i];
    return out * inverse_length(c, query) * c->inputs.scale;
}

static delta_case random_delta_case(uint64_t round, uint64_t *seed) {
    size_t batches = round % 3 / 2 + 1, rows = round % 2 ? random_extent(seed, 35) : 1;
    size_t key_heads = round == 4 ? 17 : round % 2 + 1, heads = key_heads * (round % 5 % 2 + 1) * (round == 4 ? 2 : 1);
    size_t keys = round < 2 ? 128 : random_extent(seed, 70), width = round < 2 ? 64 : random_extent(seed, 50);
    float deviation = 0.7f / sqrtf((float)keys);
    delta_case c = {.state =
                        values_random((pen_tensor_spec){PEN_SHAPE(batches, heads, keys, width), PEN_FP32}, seed, 1)};
    c.queries = RANDOM_INPUT(seed, deviation, batches, rows, key_heads * keys);
    c.keys = RANDOM_INPUT(seed, deviation, batches, rows, key_heads * keys);
    c.values = RANDOM_INPUT(seed, 1, batches, rows, heads * width);
    c.log_decay = RANDOM_INPUT(seed, 0.1f, batches, rows, heads);
    c.beta = RANDOM_INPUT(seed, 0.2f, batches, rows, heads);
    c.inputs = (pen_delta_inputs){c.queries.tensor,   c.keys.tensor, c.values.tensor,
                                  c.log_decay.tensor, c.beta.tensor, c.state.tensor,
                                  {round % 5},        0.4f,          round % 4 < 2};
    return c;
}

static void gated_delta_rule(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 12; round++) {
        uint64_t seed = round;
        delta_case c = random_delta_case(round, &seed);
        values out = RANDOM_OUTPUT(&seed, c.values.batches, c.values.rows, c.values.cols);
        double *states = calloc(c.state.count, sizeof *states), *expected = calloc(out.count, sizeof *expected);
        for (size_t i = 0; i < c.state.count && c.inputs.position.offset; i++)
            states[i] = c.state.at[i];
        for (size_t i = 0; i < out.count; i++)
            expected[i] = delta_step(&c, states, i);
        RUN(pen_gated_delta_rule(program, out.tensor, &c.inputs, &err));
        values_check(&out, expected, 1e-5);
        values_check(&c.state, states, 1e-5);
        VALUES_FREE(&c.queries, &c.keys, &c.values, &c.log_decay, &c.beta, &c.state, &out);
    }
}

static void mismatches_are_refused(void **state) {
    (void)state;
    values x = values_all((pen_tensor_spec){PEN_SHAPE(3, 40), PEN_FP32, 0}, 1),
           y = values_all(*pen_tensor_describe(x.tensor), 1);
    values other = values_all((pen_tensor_spec){PEN_SHAPE(3, 6), PEN_FP32, 0}, 1);
    pen_tensor *in = x.tensor, *out = y.tensor, *odd = other.tensor;
    REFUSED(PEN_ERR_ARGUMENT, "3x6 angles", pen_rope(program, out, in, odd, &err));
    REFUSED(PEN_ERR_ARGUMENT, "3x6 weight", pen_causal_conv1d(program, out, in, odd, NULL, &err));
    REFUSED(PEN_ERR_ARGUMENT, "3x6 state",
            pen_causal_conv1d(program, out, in, in, &(pen_conv_options){.state = odd}, &err));
    REFUSED(PEN_ERR_ARGUMENT, "3x6 state",
            pen_gated_delta_rule(program, out, &(pen_delta_inputs){in, in, in, in, in, odd}, &err));
    VALUES_FREE(&x, &y, &other);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rope),
        cmocka_unit_test(rope_by_halves_in_place),
        cmocka_unit_test(causal_conv1d),
        cmocka_unit_test(gated_delta_rule),
        cmocka_unit_test(mismatches_are_refused),
    };
    return WITNESS_RUN("tests/ops/digests/sequence.txt", tests);
}
