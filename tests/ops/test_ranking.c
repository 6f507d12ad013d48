// Top-k and sampling.
#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "tests/support/values.h"

static int compare_ranks(const void *a, const void *b, void *row) {
    size_t i = *(const size_t *)a, j = *(const size_t *)b;
    float x = ((float *)row)[i], y = ((float *)row)[j];
    int order = isnan(x) || isnan(y) ? !!isnan(y) - !!isnan(x) : (y > x) - (y < x);
    return order ? order : (i > j) - (i < j);
}

// The row's indices, best first.
static size_t *rank(float *row, size_t count) {
    size_t *order = malloc(count * sizeof *order);
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, compare_ranks, row);
    return order;
}

static void check_top_k(const values *in, size_t k) {
    values best = values_for_output((pen_tensor_spec){PEN_SHAPE(in->batches, in->rows, k), PEN_FP32, 0});
    values indices = values_for_output((pen_tensor_spec){PEN_SHAPE(in->batches, in->rows, k), PEN_UINT32, 0});
    RUN(pen_top_k(program, best.tensor, indices.tensor, in->tensor, &err));
    values_collect(&indices);
    double *expected = calloc(best.count, sizeof *expected);
    for (size_t row = 0; row < best.count / k; row++) {
        size_t *order = rank(in->at + row * in->cols, in->cols);
        for (size_t i = 0; i < k; i++) {
            assert_int_equal((size_t)indices.at[row * k + i], order[i]);
            expected[row * k + i] = in->at[row * in->cols + order[i]];
        }
        free(order);
    }
    values_collect(&best);
    values_expect(&best, expected, 0, 0);
    VALUES_FREE(&best, &indices);
    free(expected);
}

// Block floats and bf16 have many ties, on different cores when the rows are few and long.
static void top_k(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 14; round++) {
        uint64_t seed = round;
        size_t rows = random_extent(&seed, round % 2 ? 130 : 3), cols = random_extent(&seed, round % 2 ? 100 : 12000);
        values in = RANDOM_INPUT(&seed, 1, round % 3 / 2 + 1, rows, cols);
        check_top_k(&in, round % 6 == 1 ? cols : random_extent(&seed, PEN_MIN(cols, 40)));
        values_free(&in);
    }
}

static void top_k_of_special_values(void **state) {
    (void)state;
    static const float row[] = {-INFINITY, -0.0f, 0, -NAN, -0.0f, INFINITY, NAN, -INFINITY, -1, -NAN};
    values in = values_of(PEN_FP32, row, PEN_COUNT(row));
    for (size_t k = 1; k <= PEN_COUNT(row); k++)
        check_top_k(&in, k);
    values_free(&in);
}

static void argmax_takes_the_lowest_of_equals(void **state) {
    (void)state;
    static const size_t lengths[] = {1, 33, 5000, 49152, 400001};
    uint64_t seed = 4;
    for (size_t n = 0; n < PEN_COUNT(lengths); n++) {
        // All below the padding's zeros.
        values in = values_all((pen_tensor_spec){PEN_SHAPE(lengths[n]), PEN_FP32, 0}, -5);
        values out = values_for_output((pen_tensor_spec){PEN_SHAPE(1), PEN_UINT32, 0});
        size_t lowest = SIZE_MAX;
        for (int tie = 0; tie < 6; tie++) {
            size_t index = test_random(&seed) % in.count;
            in.at[index] = -2;
            lowest = PEN_MIN(index, lowest);
        }
        values_upload(&in);
        RUN(pen_argmax(program, out.tensor, in.tensor, &err));
        values_collect(&out);
        assert_int_equal((size_t)out.at[0], lowest);
        VALUES_FREE(&in, &out);
    }
}

typedef struct {
    size_t length, draws;
    float offset, deviation, temperature;
    uint32_t top_k;
    float top_p, min_p;
} scenario;

// Each index's probability, with the filters in the order that transformers applies them.
static double *probabilities(float *logits, const scenario *s) {
    size_t *order = rank(logits, s->length), kept = s->top_k ? PEN_MIN(s->top_k, s->length) : s->length;
    double *chance = calloc(s->length, sizeof *chance), total = 0, nucleus = 0;
    for (size_t i = 0; i < kept; i++)
        total += chance[order[i]] =
            s->temperature ? exp((logits[order[i]] - (double)logits[order[0]]) / s->temperature) : !i;
    for (size_t i = 0; i < kept; i++)
        nucleus += chance[order[i]] *= !i || !s->top_p || nucleus < s->top_p * total;
    for (size_t i = 1; i < kept; i++)
        if (chance[order[i]] < s->min_p) { // the best weighs 1
            nucleus -= chance[order[i]];
            chance[order[i]] = 0;
        }
    for (size_t i = 0; i < s->length; i++)
        chance[i] /= nucleus;
    free(order);
    return chance;
}

// Kolmogorov's test, over the values in order of rank. Chance alone exceeds this bound once in 100,000 times.
static void expect_distribution(float *logits, const scenario *s, const double *counts) {
    double *chance = probabilities(logits, s), gap = 0;
    size_t *order = rank(logits, s->length);
    for (size_t i = 0; i < s->length; i++) {
        size_t index = order[i];
        gap += counts[index] / (double)s->draws - chance[index];
        if ((counts[index] && !chance[index]) || fabs(gap) > 2.5 / sqrt((double)s->draws))
            fail_msg("rank %zu, of probability %g, was drawn %g times; the gap is %g", i, chance[index], counts[index],
                     gap);
    }
    free(chance), free(order);
}

// A short row is repeated down a matrix, and a long one is drawn from run after run.
static void play(void **state) {
    const scenario *s = *state;
    uint64_t seed = s->length;
    size_t rows = s->length < 100 ? s->draws : 1;
    values logits = values_random((pen_tensor_spec){PEN_SHAPE(rows, s->length), PEN_FP32, 0}, &seed, s->deviation);
    values out = values_for_output((pen_tensor_spec){PEN_SHAPE(rows, 1), PEN_UINT32, 0});
    for (size_t i = 0; i < logits.count; i++)
        logits.at[i] = i >= s->length ? logits.at[i % s->length] : i % 7 == 5 ? -INFINITY : logits.at[i] + s->offset;
    values_upload(&logits);
    pen_sampling sampling = {{0, PEN_VARIABLE(0)}, {0, PEN_VARIABLE(1)},    {0, PEN_VARIABLE(2)}, {7},
                             {0, PEN_VARIABLE(3)}, {pen_f32_bits(s->min_p)}};
    pen_program *program;
    EXPECT_OK(pen_program_create(test_device, &program, &err));
    EXPECT_OK(pen_sample(program, out.tensor, logits.tensor, &sampling, &err));
    double *counts = calloc(s->length, sizeof *counts);
    for (uint32_t run = 0; run < s->draws / rows; run++) {
        uint32_t variables[] = {pen_f32_bits(s->temperature), s->top_k, pen_f32_bits(s->top_p), run};
        EXPECT_OK(pen_program_run(program, variables, PEN_COUNT(variables), &err));
        values_collect(&out);
        for (size_t row = 0; row < rows; row++) {
            assert_in_range((size_t)out.at[row], 0, s->length - 1);
            counts[(size_t)out.at[row]]++;
        }
    }
    expect_distribution(logits.at, s, counts);
    pen_program_free(program);
    VALUES_FREE(&logits, &out);
    free(counts);
}

// Each row has a seen logit, and an unseen one that equals what the first must become or is its neighbour in fp32. The
// winner thus shows whether every bit of the penalized logit is right.
static void check_penalty(size_t rows, size_t length, float penalty, uint64_t seed) {
    size_t words = pen_ceil_div(length, 32);
    values logits = values_all((pen_tensor_spec){PEN_SHAPE(rows, length), PEN_FP32, 0}, -1e30f);
    values out = values_for_output((pen_tensor_spec){PEN_SHAPE(rows, 1), PEN_UINT32, 0});
    uint32_t *bits = calloc(rows * words, sizeof *bits);
    size_t *expected = calloc(rows, sizeof *expected);
    for (size_t row = 0; row < rows; row++) {
        size_t seen = row ? test_random(&seed) % length : length - 1;
        size_t rival = (seen + 1 + test_random(&seed) % (length - 1)) % length;
        float logit = (float)(int32_t)test_random(&seed) * 0x1p-26f,
              after = logit < 0 ? logit * penalty : logit / penalty;
        float level = row % 3 == 2 ? after : nextafterf(after, row % 3 ? -INFINITY : INFINITY);
        logits.at[row * length + seen] = logit;
        logits.at[row * length + rival] = level;
        for (size_t word = 0; word < words; word++)
            bits[row * words + word] = 1u << test_random(&seed) % 32;
        bits[row * words + seen / 32] |= 1u << seen % 32;
        bits[row * words + rival / 32] &= ~(1u << rival % 32);
        expected[row] = level == after ? PEN_MIN(seen, rival) : level > after ? rival : seen;
    }
    values_upload(&logits);
    pen_tensor *seen;
    EXPECT_OK(pen_tensor_create(test_device, &(pen_tensor_spec){PEN_SHAPE(rows, words), PEN_UINT32}, &seen, &err));
    EXPECT_OK(pen_tensor_write(seen, &(pen_matrix){bits, PEN_UINT32, rows, words, (ptrdiff_t)words, 1}, &err));
    pen_sampling sampling = {.repetition_penalty = {pen_f32_bits(penalty)}, .seen = seen};
    RUN(pen_sample(program, out.tensor, logits.tensor, &sampling, &err));
    values_collect(&out);
    for (size_t row = 0; row < rows; row++)
        assert_int_equal((size_t)out.at[row], expected[row]);
    pen_tensor_free(seen);
    VALUES_FREE(&logits, &out);
    free(bits), free(expected);
}

static void the_penalty_is_exact(void **state) {
    (void)state;
    static const float penalties[] = {1.05f, 1.5f, 0.7f, 1.9999999f};
    for (size_t i = 0; i < PEN_COUNT(penalties); i++)
        check_penalty(90, 35, penalties[i], i);
    check_penalty(12, 7001, 1.3f, 9); // on several cores, whose words start inside tiles
}

static void nothing_is_drawn_from_nan(void **state) {
    (void)state;
    static const float rows[][2] = {{1, NAN}, {-INFINITY, -INFINITY}};
    for (size_t i = 0; i < PEN_COUNT(rows); i++) {
        values logits = values_of(PEN_FP32, rows[i], 2);
        values out = values_for_output((pen_tensor_spec){PEN_SHAPE(1), PEN_UINT32, 0});
        pen_program *program;
        EXPECT_OK(pen_program_create(test_device, &program, &err));
        EXPECT_OK(pen_sample(program, out.tensor, logits.tensor, &(pen_sampling){{pen_f32_bits(1)}}, &err));
        EXPECT_ERROR(pen_program_run(program, NULL, 0, &err), PEN_ERR_DEVICE, "NaN or are all -inf");
        pen_program_free(program);
        VALUES_FREE(&logits, &out);
    }
}

static void bad_settings_are_refused(void **state) {
    (void)state;
    values logits = values_all((pen_tensor_spec){PEN_SHAPE(3000), PEN_FP32, 0}, 0);
    values out = values_for_output((pen_tensor_spec){PEN_SHAPE(1), PEN_UINT32, 0});
    const pen_sampling settings[] = {{.temperature = {pen_f32_bits(-1)}},
                                     {.temperature = {pen_f32_bits(1)}, .top_p = {pen_f32_bits(1.5f)}},
                                     {.temperature = {pen_f32_bits(1)}, .top_k = {PEN_MAX_SAMPLING_TOP_K + 1}},
                                     {.min_p = {pen_f32_bits(2)}},
                                     {.repetition_penalty = {pen_f32_bits(-1)}},
                                     {.repetition_penalty = {pen_f32_bits(2)}}};
    const char *words[] = {"temperature", "top_p", "top_k", "min_p", "finite and positive", "`seen`"};
    for (size_t i = 0; i < PEN_COUNT(settings); i++) {
        pen_program *program;
        EXPECT_OK(pen_program_create(test_device, &program, &err));
        EXPECT_OK(pen_sample(program, out.tensor, logits.tensor, &settings[i], &err));
        EXPECT_ERROR(pen_program_run(program, NULL, 0, &err), PEN_ERR_DEVICE, words[i]);
        pen_program_free(program);
    }
    REFUSED(PEN_ERR_ARGUMENT, "must be uint32", pen_argmax(program, logits.tensor, logits.tensor, &err));
    VALUES_FREE(&logits, &out);
}

static int open_emulator(void **state) {
    (void)state;
    return pen_device_open("emu", &test_device, NULL);
}

static int close_emulator(void **state) {
    (void)state;
    pen_device_close(test_device);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(top_k),
        cmocka_unit_test(top_k_of_special_values),
        cmocka_unit_test(argmax_takes_the_lowest_of_equals),
        SCENARIO(one_logit, 1, 4, 0, 1, 1),
        SCENARIO(nearly_greedy, 20, 10, 10, 1, 1e-30f),
        SCENARIO(a_few_draws, 20, 30, 0, 1, 0.7f, 10, 0.9f),
        SCENARIO(a_few_draws_on_many_cores, 9000, 3, 0, 2, 1, 0, 0.2f),
        SCENARIO(a_few_draws_with_min_p, 20, 30, 0, 1, 1, 0, 0.9f, 0.3f),
        cmocka_unit_test(the_penalty_is_exact),
        cmocka_unit_test(nothing_is_drawn_from_nan),
        cmocka_unit_test(bad_settings_are_refused),
    };
    // Too many draws for ttsim.
    const struct CMUnitTest distributions[] = {
        SCENARIO(temperature_alone, 20, 20000, 0, 1, 0.7f),
        SCENARIO(logits_far_from_zero, 20, 4000, -5000, 20, 30),
        SCENARIO(all_equal, 30, 2000, 0, 0, 1, 9, 0.5f),
        SCENARIO(top_k_then_top_p, 50, 4000, 0, 1, 1.5f, 10, 0.8f),
        SCENARIO(top_p_alone, 50, 4000, 0, 1, 1, 0, 0.3f),
        SCENARIO(min_p_after_the_temperature, 50, 4000, 0, 1, 2, 0, 0, 0.4f),
        SCENARIO(top_p_then_min_p, 50, 4000, 0, 1, 1, 0, 0.6f, 0.2f),
        SCENARIO(min_p_of_1_keeps_equals, 30, 2000, 0, 0, 1, 0, 0, 1),
        SCENARIO(min_p_on_many_cores, 5000, 200, 0, 2, 1, 0, 0.5f, 0.1f),
        SCENARIO(greedy_on_many_cores, 49152, 50, 0, 3, 0),
        SCENARIO(top_k_on_many_cores, 9000, 300, 0, 3, 1, 40, 0.9f),
        SCENARIO(top_p_on_many_cores, 5000, 300, 0, 2, 1, 0, 0.2f),
        SCENARIO(a_whole_vocabulary, 151936, 10, 0, 3, 0.6f, 0, 0.5f),
    };
    return WITNESS_RUN("tests/ops/digests/ranking.txt", tests) ||
           cmocka_run_group_tests(distributions, open_emulator, close_emulator);
}
