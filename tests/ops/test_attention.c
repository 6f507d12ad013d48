#include <math.h>
#include <stdlib.h>

#include "tests/support/values.h"

typedef struct {
    size_t heads, kv_heads, width, context;
    size_t chunks[5]; // rows appended and attended at each step, up to a 0
    size_t more_sequences;
} scenario;

// One head of one query, over `keys` rows of the host's copy of the cache.
static void attend(const float *query, const float *cache, const scenario *s, size_t kv_head, size_t keys,
                   double *out) {
    const float *key = cache + kv_head * s->context * s->width, *value = key + s->kv_heads * s->context * s->width;
    double total = 0;
    for (size_t row = 0; row < keys; row++) {
        double score = 0;
        for (size_t i = 0; i < s->width; i++)
            score += (double)query[i] * key[row * s->width + i];
        double weight = exp(score / sqrt((double)s->width));
        total += weight;
        for (size_t i = 0; i < s->width; i++)
            out[i] += weight * value[row * s->width + i];
    }
    for (size_t i = 0; i < s->width; i++)
        out[i] /= total;
}

static void step(const scenario *s, values *cache, uint32_t position, size_t rows, uint64_t *seed) {
    size_t sequences = s->more_sequences + 1, cache_values = cache->count / sequences;
    pen_tensor_spec spec = {PEN_SHAPE(sequences, rows, s->heads * s->width), PEN_BF16, 0};
    values queries = values_random(spec, seed, 2), out = values_for_output(spec);
    values fresh =
        values_random((pen_tensor_spec){PEN_SHAPE(sequences, rows, 2 * s->kv_heads * s->width), PEN_BF16, 0}, seed, 1);
    for (size_t i = 0; i < fresh.count; i++)
        cache->at[i / fresh.cols / rows * cache_values +
                  (i % fresh.cols / s->width * s->context + position + i / fresh.cols % rows) * s->width +
                  i % s->width] = fresh.at[i];
    double *expected = calloc(out.count, sizeof *expected);
    for (size_t i = 0; i < out.count; i += s->width)
        attend(queries.at + i, cache->at + i / out.cols / rows * cache_values, s,
               i % out.cols / s->width / (s->heads / s->kv_heads), position + i / out.cols % rows + 1, expected + i);

    pen_program *program;
    pen_number at = {0, PEN_VARIABLE(1)};
    EXPECT_OK(pen_program_create(test_device, &program, &err));
    EXPECT_OK(pen_cache_append(program, cache->tensor, fresh.tensor, at, &err));
    EXPECT_OK(pen_attention(program, out.tensor, queries.tensor, cache->tensor, at, 1 / sqrtf((float)s->width), &err));
    EXPECT_OK(pen_program_run(program, (uint32_t[]){0, position}, 2, &err));
    pen_program_free(program);
    values_collect(&out);
    values_expect(&out, expected, rounding_of(PEN_BF16), 0.015);
    values_free(&queries), values_free(&fresh), values_free(&out), free(expected);
}

static void play(void **state) {
    const scenario *s = *state;
    uint64_t seed = s->heads;
    // What lies beyond the position must not matter.
    values cache = values_all((pen_tensor_spec){PEN_SHAPE(s->more_sequences + 1, 2 * s->kv_heads, s->context, s->width),
                                                PEN_BF16, PEN_STORE_TILE_ROWS},
                              NAN);
    uint32_t position = 0;
    for (const size_t *rows = s->chunks; *rows; position += *rows++)
        step(s, &cache, position, *rows, &seed);
    values_free(&cache);
}

static void rows_past_the_cache_fail_the_run(void **state) {
    (void)state;
    values cache = values_all((pen_tensor_spec){PEN_SHAPE(2, 40, 32), PEN_BF16, 0}, 1);
    values rows = values_all((pen_tensor_spec){PEN_SHAPE(9, 64), PEN_BF16, 0}, 2);
    pen_number at = {0, PEN_VARIABLE(0)};
    for (int op = 0; op < 2; op++) {
        pen_program *program;
        EXPECT_OK(pen_program_create(test_device, &program, &err));
        EXPECT_OK(op ? pen_attention(program, rows.tensor, rows.tensor, cache.tensor, at, 1, &err)
                     : pen_cache_append(program, cache.tensor, rows.tensor, at, &err));
        EXPECT_ERROR(pen_program_run(program, (uint32_t[]){32}, 1, &err), PEN_ERR_DEVICE,
                     "past the cache from position 32");
        EXPECT_OK(pen_program_run(program, (uint32_t[]){31}, 1, &err));
        pen_program_free(program);
    }
    values_collect(&cache);
    assert_true(cache.at[30 * 32] == 1 && cache.at[31 * 32] == 2);
    VALUES_FREE(&cache, &rows);
}

static void keys_and_values_apart_give_the_same_bits(void **state) {
    (void)state;
    enum { HEADS = 6, KV_HEADS = 3, WIDTH = 64, CONTEXT = 200, COLS = KV_HEADS * WIDTH };
    uint64_t seed = 1;
    values both = values_random((pen_tensor_spec){PEN_SHAPE(CONTEXT, (size_t)2 * COLS), PEN_BF16}, &seed, 1);
    values cache = values_all((pen_tensor_spec){PEN_SHAPE((size_t)2 * KV_HEADS, CONTEXT, WIDTH), PEN_BF16}, 0);
    pen_tensor *keys, *vals;
    EXPECT_OK(pen_tensor_columns(both.tensor, 0, COLS, &keys, &err));
    EXPECT_OK(pen_tensor_columns(both.tensor, COLS, COLS, &vals, &err));
    RUN(pen_cache_append(program, cache.tensor, both.tensor, (pen_number){0}, &err));
    pen_number at = {150};
    for (size_t rows = 1; rows < 50; rows += 36) {
        pen_tensor_spec spec = {PEN_SHAPE(rows, (size_t)HEADS * WIDTH), PEN_BF16};
        values queries = values_random(spec, &seed, 2), out = values_for_output(spec), same = values_for_output(spec);
        RUN(pen_attention(program, same.tensor, queries.tensor, cache.tensor, at, 0.125f, &err));
        pen_attention_inputs inputs = {keys, vals, WIDTH, 0, 0.125f, at};
        RUN(pen_attention_apart(program, out.tensor, queries.tensor, &inputs, &err));
        inputs.width *= 2;
        REFUSED(PEN_ERR_ARGUMENT, "do not fit heads of 128",
                pen_attention_apart(program, out.tensor, queries.tensor, &inputs, &err));
        values_collect(&out);
        values_download(&same);
        assert_memory_equal(out.at, same.at, out.count * sizeof *out.at);
        VALUES_FREE(&queries, &out, &same);
    }
    pen_tensor_free(keys), pen_tensor_free(vals);
    VALUES_FREE(&both, &cache);
}

// Each row sees a run of keys, which may come after whole blocks of hidden ones.
static void a_mask_shows_any_keys(void **state) {
    (void)state;
    enum { WIDTH = 64, HEADS = 3, FIRST = 64, KEYS = 288, CONTEXT = 400, SHOWN = 30 };
    const scenario shape = {HEADS, 1, WIDTH, CONTEXT};
    uint64_t seed = 2;
    values keys = values_random((pen_tensor_spec){PEN_SHAPE(CONTEXT, WIDTH), PEN_BF16}, &seed, 1);
    values vals = values_random(*pen_tensor_describe(keys.tensor), &seed, 1);
    float *cache = malloc(2 * keys.count * sizeof *cache);
    for (size_t i = 0; i < keys.count; i++)
        cache[i] = keys.at[i], cache[keys.count + i] = vals.at[i];
    for (size_t rows = 1; rows < 50; rows += 18) {
        pen_tensor_spec spec = {PEN_SHAPE(rows, (size_t)HEADS * WIDTH), PEN_BF16};
        values queries = values_random(spec, &seed, 2), out = values_for_output(spec);
        values mask = values_all((pen_tensor_spec){PEN_SHAPE(rows, KEYS)}, PEN_HIDDEN_SCORE);
        double *expected = calloc(out.count, sizeof *expected);
        for (size_t row = 0; row < rows; row++) {
            size_t start = KEYS - SHOWN - row * 7;
            for (size_t key = start; key < start + SHOWN; key++)
                mask.at[row * KEYS + key] = 0;
            for (size_t i = row * out.cols; i < (row + 1) * out.cols; i += WIDTH)
                attend(queries.at + i, cache + (FIRST + start) * WIDTH, &shape, 0, SHOWN, expected + i);
        }
        values_upload(&mask);
        pen_attention_inputs inputs = {keys.tensor, vals.tensor, WIDTH, FIRST, 0.125f, .mask = mask.tensor};
        RUN(pen_attention_apart(program, out.tensor, queries.tensor, &inputs, &err));
        values_check(&out, expected, 0.015);
        inputs.first *= 2;
        REFUSED(PEN_ERR_ARGUMENT, "within 272 keys",
                pen_attention_apart(program, out.tensor, queries.tensor, &inputs, &err));
        VALUES_FREE(&queries, &out, &mask);
    }
    VALUES_FREE(&keys, &vals);
    free(cache);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENARIO(first_tokens_one_by_one, 9, 3, 64, 3, {1, 1, 1}),
        SCENARIO(prompt_then_tokens, 6, 2, 64, 300, {37, 1, 100, 1}),
        SCENARIO(many_key_blocks, 2, 2, 32, 700, {64, 590, 1, 5}),
        SCENARIO(widest_heads, 2, 1, 256, 200, {130, 1, 17}),
        SCENARIO(many_heads_share_one, 21, 1, 96, 64, {31, 1, 1}),
        SCENARIO(a_batch_of_sequences, 4, 2, 64, 80, {35, 1, 2}, 2),
        SCENARIO(heads_80_wide, 4, 2, 80, 50, {33, 1}, 1),
        SCENARIO(one_head_5_wide, 1, 1, 5, 9, {1, 7}),
        cmocka_unit_test(rows_past_the_cache_fail_the_run),
        cmocka_unit_test(a_mask_shows_any_keys),
        cmocka_unit_test(keys_and_values_apart_give_the_same_bits),
    };
    return WITNESS_RUN("tests/ops/digests/attention.txt", tests);
}
