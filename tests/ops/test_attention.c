#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "graph/node.h"
#include "tests/support/values.h"

static const double bound = 0.015; // for values near 1

enum { MOST_QUERIES = 1000 }; // a longer chunk only fills the cache

typedef struct {
    size_t heads, kv_heads, width, context;
    size_t chunks[5]; // rows appended and attended at each step, up to a 0
    size_t more_sequences;
    uint32_t window;
    bool in_blocks; // the cache is BFP8
} scenario;

// One head of one query, over `keys` rows of the host's copy of the cache.
static void attend(const float *query, const float *cache, const scenario *s, size_t kv_head, size_t keys,
                   double *out) {
    const float *key = cache + kv_head * s->context * s->width, *value = key + s->kv_heads * s->context * s->width;
    double total = 0;
    for (size_t row = s->window && keys > s->window ? keys - s->window : 0; row < keys; row++) {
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

// The device's cache must be what the host makes of the same values, which then replaces them.
static void expect_hosts_rounding(values *cache) {
    values rounded = values_all(*pen_tensor_describe(cache->tensor), 0);
    memcpy(rounded.at, cache->at, cache->count * sizeof *cache->at);
    values_upload(&rounded);
    values_download(cache);
    for (size_t i = 0; i < cache->count; i++)
        if (cache->at[i] != rounded.at[i])
            fail_msg("value %zu of the cache is %g, and not %g", i, cache->at[i], rounded.at[i]);
    values_free(&rounded);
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
    if (rows > MOST_QUERIES) {
        RUN(pen_cache_append(program, cache->tensor, fresh.tensor, (pen_number){position}, &err));
        VALUES_FREE(&queries, &fresh, &out);
        return;
    }

    pen_program *program;
    pen_number at = {0, PEN_VARIABLE(1)};
    EXPECT_OK(pen_program_create(test_device, &program, &err));
    EXPECT_OK(pen_cache_append(program, cache->tensor, fresh.tensor, at, &err));
    EXPECT_OK(pen_attention_within(program, out.tensor, queries.tensor, cache->tensor, at, 1 / sqrtf((float)s->width),
                                   s->window, &err));
    EXPECT_OK(pen_program_run(program, (uint32_t[]){0, position}, 2, &err));
    pen_program_free(program);
    if (s->in_blocks)
        expect_hosts_rounding(cache);
    double *expected = calloc(out.count, sizeof *expected);
    for (size_t i = 0; i < out.count; i += s->width)
        attend(queries.at + i, cache->at + i / out.cols / rows * cache_values, s,
               i % out.cols / s->width / (s->heads / s->kv_heads), position + i / out.cols % rows + 1, expected + i);
    values_collect(&out);
    values_expect(&out, expected, rounding_of(PEN_BF16), bound);
    values_free(&queries), values_free(&fresh), values_free(&out), free(expected);
}

static void play(void **state) {
    const scenario *s = *state;
    uint64_t seed = s->heads;
    // What lies beyond the position must not matter.
    values cache = values_all((pen_tensor_spec){PEN_SHAPE(s->more_sequences + 1, 2 * s->kv_heads, s->context, s->width),
                                                s->in_blocks ? PEN_BFP8 : PEN_BF16, PEN_STORE_TILE_ROWS},
                              s->in_blocks ? -3e38f : NAN);
    uint32_t position = 0;
    for (const size_t *rows = s->chunks; *rows; position += *rows++)
        step(s, &cache, position, *rows, &seed);
    values_free(&cache);
}

static void rows_put_in_blocks_get_the_hosts_rounding(void **state) {
    (void)state;
    uint64_t seed = 1;
    const float places[] = {33, 0, 17, 16, 49};
    values table = values_random((pen_tensor_spec){PEN_SHAPE(50, 170), PEN_BFP8}, &seed, 1);
    values rows = values_random((pen_tensor_spec){PEN_SHAPE(PEN_COUNT(places), 170), PEN_BF16}, &seed, 9);
    values indices = values_of(PEN_UINT32, places, PEN_COUNT(places));
    RUN(pen_put_rows(program, table.tensor, rows.tensor, indices.tensor, &err));
    for (size_t i = 0; i < PEN_COUNT(places); i++)
        memcpy(table.at + (size_t)places[i] * table.cols, rows.at + i * rows.cols, rows.cols * sizeof *rows.at);
    expect_hosts_rounding(&table);
    values_collect(&table);

    pen_program *program;
    rows.at[200] = INFINITY;
    values_upload(&rows);
    EXPECT_OK(pen_program_create(test_device, &program, &err));
    EXPECT_OK(pen_put_rows(program, table.tensor, rows.tensor, indices.tensor, &err));
    EXPECT_ERROR(pen_program_run(program, NULL, 0, &err), PEN_ERR_DEVICE, "NaN or infinity");
    pen_program_free(program);
    VALUES_FREE(&table, &rows, &indices);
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
        values_upload(&rows); // which the failed run may have written in place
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

// Attention over whole tensors, in either form.
typedef struct {
    size_t batches, heads, key_heads, queries, keys, width, value_width;
    bool by_head, causal;
    pen_format query_format, key_format;
    float scale;
    values q, k, v, mask;
    bool like_products; // as a node that the graph's pattern makes
} problem;

static pen_tensor_spec heads_spec(const problem *p, size_t heads, size_t rows, size_t width, pen_format format) {
    return p->by_head ? (pen_tensor_spec){PEN_SHAPE(p->batches, heads, rows, width), format}
                      : (pen_tensor_spec){PEN_SHAPE(p->batches, rows, heads * width), format};
}

// Where a row of a head starts.
static size_t row_of(const problem *p, const values *v, size_t heads, size_t batch, size_t head, size_t row) {
    if (p->by_head)
        return ((batch * heads + head) * v->rows + row) * v->cols;
    return (batch * v->rows + row) * v->cols + head * (v->cols / heads);
}

static problem make_problem(problem p, uint64_t *seed, float query_deviation, float key_deviation) {
    p.value_width = p.value_width ? p.value_width : p.width;
    p.scale = 1 / sqrtf((float)p.width);
    p.q = values_random(heads_spec(&p, p.heads, p.queries, p.width, p.query_format), seed, query_deviation);
    p.k = values_random(heads_spec(&p, p.key_heads, p.keys, p.width, p.key_format), seed, key_deviation);
    p.v = values_random(heads_spec(&p, p.key_heads, p.keys, p.value_width, p.key_format), seed, 1);
    return p;
}
#define BF16 .query_format = PEN_BF16, .key_format = PEN_BF16

static void free_problem(problem *p) {
    VALUES_FREE(&p->q, &p->k, &p->v, &p->mask);
}

static double mask_at(const problem *p, size_t batch, size_t head, size_t query, size_t key) {
    if (p->causal && key > query)
        return -INFINITY;
    if (!p->mask.tensor)
        return 0;
    const pen_tensor_spec *spec = pen_tensor_describe(p->mask.tensor);
    size_t at[] = {key, query, head, batch}, index = 0;
    for (size_t back = 0, stride = 1; back < spec->rank; stride *= spec->shape[spec->rank - ++back])
        index += at[back] % spec->shape[spec->rank - 1 - back] * stride;
    return spec->format == PEN_BOOL ? log((double)p->mask.at[index]) : p->mask.at[index];
}

static void expect_row(const problem *p, size_t batch, size_t head, size_t query, double *out) {
    size_t key_head = head / (p->heads / p->key_heads);
    const float *q = p->q.at + row_of(p, &p->q, p->heads, batch, head, query);
    double *scores = calloc(p->keys, sizeof *scores), most = -INFINITY, total = 0;
    for (size_t key = 0; key < p->keys; key++) {
        const float *k = p->k.at + row_of(p, &p->k, p->key_heads, batch, key_head, key);
        double product = 0, mask = mask_at(p, batch, head, query, key);
        for (size_t i = 0; i < p->width; i++)
            product += (double)q[i] * k[i];
        scores[key] = mask == -INFINITY ? mask : product * p->scale + mask;
        most = fmax(most, scores[key]);
    }
    for (size_t key = 0; key < p->keys; key++) {
        const float *v = p->v.at + row_of(p, &p->v, p->key_heads, batch, key_head, key);
        double weight = scores[key] == -INFINITY ? 0 : exp(scores[key] - most);
        total += weight;
        for (size_t i = 0; weight && i < p->value_width; i++)
            out[i] += weight * v[i];
    }
    for (size_t i = 0; total && i < p->value_width; i++)
        out[i] /= total;
    free(scores);
}

// Through pen_attention_apart if `apart`, which needs one batch.
static pen_status run_problem(const problem *p, pen_tensor *out, bool apart, pen_error *error) {
    pen_program *program;
    EXPECT_OK(pen_program_create(test_device, &program, &err));
    pen_attention_options options = {p->mask.tensor, p->scale, p->causal, p->by_head ? 0 : p->heads};
    pen_attention_inputs inputs = {p->k.tensor, p->v.tensor, p->width, 0, p->scale, .mask = p->mask.tensor};
    pen_attention_spec spec = {p->q.tensor,   p->k.tensor, p->v.tensor, p->mask.tensor,
                               options.heads, p->scale,    p->causal,   .like_products = true};
    pen_node node = pen_attention_node(out, &spec);
    if (p->like_products)
        EXPECT_OK(pen_program_append(program, &node, &err));
    else if (apart)
        EXPECT_OK(pen_attention_apart(program, out, p->q.tensor, &inputs, &err));
    else
        EXPECT_OK(
            pen_scaled_dot_product_attention(program, out, p->q.tensor, p->k.tensor, p->v.tensor, &options, &err));
    pen_status status = pen_program_run(program, NULL, 0, error);
    pen_program_free(program);
    return status;
}

static values output_for(const problem *p) {
    return values_for_output(heads_spec(p, p->heads, p->queries, p->value_width, p->query_format));
}

static void check_within(const problem *p, bool apart, double absolute) {
    values out = output_for(p);
    double *expected = calloc(out.count, sizeof *expected);
    for (size_t i = 0; i < p->batches * p->heads * p->queries; i++) {
        size_t batch = i / p->queries / p->heads, head = i / p->queries % p->heads, query = i % p->queries;
        expect_row(p, batch, head, query, expected + row_of(p, &out, p->heads, batch, head, query));
    }
    EXPECT_OK(run_problem(p, out.tensor, apart, &err));
    values_check(&out, expected, absolute);
    values_free(&out);
}

static void check(const problem *p, bool apart) {
    check_within(p, apart, bound);
}

static void set_column(values *v, size_t col, float centre) {
    for (size_t i = col; i < v->count; i += v->cols)
        v->at[i] += centre;
    values_upload(v);
}

// The rows of queries that reach each of the two kernels.
static const size_t query_counts[] = {1, 40};
#define FOR_BOTH_KERNELS(rows) \
    for (size_t each_count = 0, rows; each_count < 2 && (rows = query_counts[each_count]); each_count++)

// As the biases of Qwen2 give. Two columns of opposite signs leave small scores, from large products.
static void outlier_columns_keep_the_bound(void **state) {
    (void)state;
    uint64_t seed = 3;
    const float sizes[][2] = {{100, 600}, {8, 8}, {4, 30}, {-500, 20}};
    FOR_BOTH_KERNELS (rows)
        for (size_t i = 0; i < 2 * PEN_COUNT(sizes); i++) {
            problem p = {1, 2, 2, rows, 64, 64, .query_format = i == 1 ? PEN_FP32 : PEN_BF16, .key_format = PEN_BF16};
            p = make_problem(p, &seed, 1, 1);
            p.mask = values_all((pen_tensor_spec){PEN_SHAPE(64), PEN_BF16}, 0);
            set_column(&p.q, 5, sizes[i / 2][0]);
            set_column(&p.k, 5, sizes[i / 2][1]);
            if (i % 2) {
                set_column(&p.q, 46, -sizes[i / 2][0]);
                set_column(&p.k, 46, sizes[i / 2][1]);
            }
            check(&p, i % 2);
            free_problem(&p);
        }
}

static void large_scores_keep_the_bound(void **state) {
    (void)state;
    uint64_t seed = 4;
    FOR_BOTH_KERNELS (rows)
        for (float deviation = 1.5f; deviation < 30; deviation *= 1.7f) {
            problem p = make_problem((problem){1, 4, 1, rows, 100, 64, BF16}, &seed, deviation, deviation);
            check(&p, false);
            free_problem(&p);
        }
}

static void masks_are_pytorchs(void **state) {
    (void)state;
    enum { KEYS = 512, HIDDEN = 300 };
    uint64_t seed = 5;
    const float hiding[] = {-INFINITY, -FLT_MAX, -2};
    FOR_BOTH_KERNELS (rows)
        for (size_t i = 0; i < PEN_COUNT(hiding); i++) {
            problem p = make_problem((problem){1, 2, 1, rows, KEYS, 32, BF16}, &seed, 2, 1);
            p.mask = values_all((pen_tensor_spec){PEN_SHAPE(rows, KEYS), PEN_FP32}, 0);
            for (size_t at = 0; at < p.mask.count; at++) // the second row hides all
                p.mask.at[at] = at % KEYS < HIDDEN || at / KEYS == 1 ? hiding[i] : 0;
            values_upload(&p.mask);
            check(&p, true);
            for (size_t at = 0; rows == 1 && at < KEYS; at++)
                p.mask.at[at] = hiding[i];
            values_upload(&p.mask);
            check(&p, false);
            free_problem(&p);
        }
}

static void a_mask_of_bools_shows_what_is_true(void **state) {
    (void)state;
    uint64_t seed = 9;
    FOR_BOTH_KERNELS (rows) {
        problem p = make_problem((problem){1, 2, 1, rows, 45, 32, BF16}, &seed, 2, 1);
        values floats = values_all((pen_tensor_spec){PEN_SHAPE(rows, 45), PEN_BF16}, 0);
        uint8_t shown[40 * 45];
        for (size_t at = 0; at < floats.count; at++) // the second row hides all
            floats.at[at] = shown[at] = at / 45 != 1 && test_random(&seed) % 2;
        p.mask = floats;
        pen_tensor_free(floats.tensor);
        EXPECT_OK(
            pen_tensor_create(test_device, &(pen_tensor_spec){PEN_SHAPE(rows, 45), PEN_BOOL}, &p.mask.tensor, &err) ||
            pen_tensor_write(p.mask.tensor, &(pen_matrix){shown, PEN_BOOL, rows, 45, 45, 1}, &err));
        check(&p, true);
        free_problem(&p);
    }
}

// As the pattern of a plain softmax asks.
static void a_query_may_have_to_see_a_key(void **state) {
    (void)state;
    uint64_t seed = 10;
    FOR_BOTH_KERNELS (rows) {
        problem p = make_problem((problem){1, 1, 1, rows, 5, 32, BF16}, &seed, 2, 1);
        p.mask = values_all((pen_tensor_spec){PEN_SHAPE(rows, 5), PEN_BF16}, -INFINITY);
        values out = output_for(&p);
        pen_attention_spec spec = {p.q.tensor, p.k.tensor, p.v.tensor, p.mask.tensor, 1, 1, .needs_key = true};
        pen_node node = pen_attention_node(out.tensor, &spec);
        pen_program *program;
        EXPECT_OK(pen_program_create(test_device, &program, &err) || pen_program_append(program, &node, &err));
        EXPECT_ERROR(pen_program_run(program, NULL, 0, &err), PEN_ERR_DEVICE, "attention met NaN or infinity");
        for (size_t row = 0; row < rows; row++)
            p.mask.at[row * 5 + 2] = 0;
        values_upload(&p.mask);
        EXPECT_OK(pen_program_run(program, NULL, 0, &err));
        pen_program_free(program);
        values_free(&out);
        free_problem(&p);
    }
}

// A mask of 20 keys, from a later row of a longer table.
static void a_mask_gives_the_number_of_keys(void **state) {
    (void)state;
    enum { WIDTH = 64, FIRST = 64, KEYS = 20 };
    uint64_t seed = 6;
    FOR_BOTH_KERNELS (rows) {
        problem p = make_problem((problem){1, 3, 1, rows, KEYS, WIDTH, BF16}, &seed, 2, 1);
        p.mask = values_random((pen_tensor_spec){PEN_SHAPE(rows, KEYS), PEN_BF16}, &seed, 1);
        values keys = values_all((pen_tensor_spec){PEN_SHAPE(FIRST + 40, WIDTH), PEN_BF16}, NAN);
        values vals = values_all(*pen_tensor_describe(keys.tensor), NAN), out = output_for(&p), same = output_for(&p);
        memcpy(keys.at + (size_t)FIRST * WIDTH, p.k.at, p.k.count * sizeof(float));
        memcpy(vals.at + (size_t)FIRST * WIDTH, p.v.at, p.v.count * sizeof(float));
        values_upload(&keys), values_upload(&vals);
        pen_attention_inputs inputs = {keys.tensor, vals.tensor, WIDTH, FIRST, p.scale, .mask = p.mask.tensor};
        RUN(pen_attention_apart(program, out.tensor, p.q.tensor, &inputs, &err));
        check(&p, true);
        EXPECT_OK(run_problem(&p, same.tensor, true, &err));
        values_download(&out), values_download(&same);
        assert_memory_equal(out.at, same.at, out.count * sizeof *out.at);
        inputs.first += 32;
        REFUSED(PEN_ERR_ARGUMENT, "within 8 keys", pen_attention_apart(program, out.tensor, p.q.tensor, &inputs, &err));
        VALUES_FREE(&keys, &vals, &out, &same);
        free_problem(&p);
    }
}

static void expect_failure(const problem *p) {
    values out = output_for(p);
    EXPECT_ERROR(run_problem(p, out.tensor, false, &err), PEN_ERR_DEVICE, "attention met NaN or infinity");
    values_free(&out);
}

// The queries are zeros, which the matrix unit multiplies to zero with anything, and infinities come in pairs that
// cancel.
static void nan_and_infinity_fail_the_run_unless_hidden(void **state) {
    (void)state;
    enum { KEYS = 70, WIDTH = 32 };
    uint64_t seed = 7;
    FOR_BOTH_KERNELS (rows)
        for (size_t i = 0; i < 16; i++) {
            problem p = make_problem((problem){1, 1, 1, rows, KEYS, WIDTH, BF16}, &seed, 0, 1);
            size_t which = i % 4, key = i / 4 % 2 ? 66 : 18;
            if (i >= 8 || which == 3)
                p.mask = values_all((pen_tensor_spec){PEN_SHAPE(KEYS), PEN_BF16}, 0);
            values *spoilt = (values *[]){&p.k, &p.v, &p.q, &p.mask}[which];
            size_t at = which < 2 ? key * WIDTH + 3 : spoilt->count - 2;
            spoilt->at[at] = i / 4 % 2 ? NAN : INFINITY;
            spoilt->at[at + (which < 2 ? WIDTH : 1)] = -spoilt->at[at];
            values_upload(spoilt);
            expect_failure(&p);
            p.like_products = true;
            expect_failure(&p);
            p.like_products = false;
            if (i >= 8 && which < 2) {
                p.mask.at[key] = p.mask.at[key + 1] = -INFINITY;
                values_upload(&p.mask);
                check(&p, false);
            }
            free_problem(&p);
        }
}

// Enough queries share these keys that they come as one long span. A hidden key near its end holds NaN.
static void a_long_span_serves_many_blocks(void **state) {
    (void)state;
    enum { KEYS = 590, WIDTH = 32, HIDDEN = 570 };
    uint64_t seed = 11;
    problem p = make_problem((problem){1, 8, 1, 50, KEYS, WIDTH, BF16}, &seed, 1, 1);
    p.mask = values_all((pen_tensor_spec){PEN_SHAPE(KEYS), PEN_BF16}, 0);
    p.mask.at[HIDDEN] = -INFINITY;
    p.k.at[HIDDEN * WIDTH] = NAN;
    values_upload(&p.mask);
    values_upload(&p.k);
    check(&p, false);
    free_problem(&p);
}

static void fp32_keeps_its_precision(void **state) {
    (void)state;
    uint64_t seed = 8;
    for (size_t i = 0; i < 2; i++) {
        problem p = {2, 4, 2, 9, 37, 20, 12, .by_head = i, .causal = i, PEN_FP32, PEN_FP32};
        p = make_problem(p, &seed, 2, 1);
        p.mask = values_random((pen_tensor_spec){PEN_SHAPE(2, 1, 1, 37), PEN_FP32}, &seed, 1);
        check_within(&p, false, 2e-5);
        free_problem(&p);
    }
}

// Several jobs for each core, teams, and keys that are split among cores.
static void results_do_not_depend_on_the_board(void **state) {
    (void)state;
    const problem shapes[] = {{2, 6, 2, 150, 150, 32, .causal = true, BF16}, {1, 10, 2, 1, 1100, 64, BF16}};
    const char *boards[] = {"emu:p100", "emu:p150-140"};
    pen_device *usual = test_device;
    for (size_t i = 0; i < PEN_COUNT(shapes); i++) {
        values outs[3];
        for (size_t board = 0; board < 3; board++) {
            if (board)
                EXPECT_OK(pen_device_open(boards[board - 1], &test_device, &err));
            uint64_t seed = 11;
            problem p = make_problem(shapes[i], &seed, 2.5f, 1.5f); // some tiles are split, and some not
            outs[board] = output_for(&p);
            EXPECT_OK(run_problem(&p, outs[board].tensor, false, &err));
            values_collect(&outs[board]);
            assert_memory_equal(outs[board].at, outs[0].at, outs[0].count * sizeof(float));
            if (board)
                pen_device_close(test_device);
            else
                check(&p, false);
            test_device = usual;
            free_problem(&p);
        }
        VALUES_FREE(&outs[0], &outs[1], &outs[2]);
    }
}

// More jobs than cores in both kernels, one batch of keys for all, and the result in the queries' place.
static void many_sequences_may_share_their_keys(void **state) {
    (void)state;
    uint64_t seed = 12;
    for (size_t rows = 1; rows < 4; rows += 2) {
        problem p = make_problem((problem){130, 1, 1, rows, 5, 32, BF16}, &seed, 2, 1), one = p;
        one.k = values_random((pen_tensor_spec){PEN_SHAPE(5, 32), PEN_BF16}, &seed, 1);
        one.v = one.k;
        for (size_t i = 0; i < p.k.count; i++)
            p.k.at[i] = p.v.at[i] = one.k.at[i % one.k.count];
        values_upload(&p.k), values_upload(&p.v);
        check(&p, false);
        values out = output_for(&p);
        EXPECT_OK(run_problem(&p, out.tensor, false, &err) || run_problem(&one, p.q.tensor, false, &err));
        values_download(&out), values_download(&p.q);
        assert_memory_equal(p.q.at, out.at, out.count * sizeof(float));
        VALUES_FREE(&out, &one.k);
        free_problem(&p);
    }
}

static void shapes_that_do_not_fit_are_refused(void **state) {
    (void)state;
    uint64_t seed = 13;
    problem p = make_problem((problem){2, 3, 1, 4, 5, 32, BF16}, &seed, 1, 1);
    values out = output_for(&p);
    pen_tensor *q = p.q.tensor, *k = p.k.tensor, *v = p.v.tensor;
    const struct {
        pen_tensor *out, *keys;
        pen_attention_options options;
        const char *words;
    } cases[] = {
        {out.tensor, k, {NULL, 1, .heads = 5}, "do not fit together as 5 heads"},
        {out.tensor, q, {NULL, 1, .heads = 3}, "do not fit together"},
        {out.tensor, k, {q, 1, .heads = 3}, "a 2x4x96 mask does not broadcast"},
        {out.tensor, k, {NULL, NAN, .heads = 3}, "the scale is nan"},
        {v, k, {NULL, 1, .heads = 3}, "the output is 2x5x32, and not 2x4x96"},
    };
    for (size_t i = 0; i < PEN_COUNT(cases); i++)
        REFUSED(PEN_ERR_ARGUMENT, cases[i].words,
                pen_scaled_dot_product_attention(program, cases[i].out, q, cases[i].keys, v, &cases[i].options, &err));
    values_free(&out);
    free_problem(&p);
}

// The kernels take neither, so these become products.
static void any_scale_and_width_will_do(void **state) {
    (void)state;
    uint64_t seed = 14;
    for (size_t width = 8; width < 400; width += 260) {
        problem p = make_problem((problem){1, 2, 1, 3, 7, width, .causal = true, BF16}, &seed, 1, 1);
        p.scale *= width == 8 ? -1 : 1;
        check(&p, false);
        free_problem(&p);
    }
}

static size_t all_or_one(uint64_t *seed, size_t extent) {
    return test_random(seed) % 2 ? extent : 1;
}

static void random_problems_match_the_definition(void **state) {
    (void)state;
    const char *count = getenv("PENROSE_ATTENTION_CASES");
    for (uint64_t i = 0; i < (count ? strtoull(count, NULL, 10) : 24); i++) {
        uint64_t seed = 100 + i, bits = test_random(&seed);
        problem p = {1 + bits % 2, .key_heads = 1 + bits / 2 % 2, .by_head = bits >> 8 & 1, .causal = bits >> 9 & 1};
        p.heads = p.key_heads * random_extent(&seed, 5);
        p.queries = i % 3 ? random_extent(&seed, 50) : 1;
        p.keys = random_extent(&seed, i % 4 ? 100 : 600);
        p.width = random_extent(&seed, i % 5 ? 70 : 256);
        p.value_width = bits >> 10 & 1 ? p.width : random_extent(&seed, i % 7 ? 70 : 256);
        p.query_format = bits >> 11 & 3 ? PEN_BF16 : PEN_FP32;
        p.key_format = bits >> 13 & 7 ? PEN_BF16 : PEN_BFP8;
        p = make_problem(p, &seed, bits >> 16 & 1 ? 2 : 6, 1);
        p.like_products = bits >> 16 & bits >> 23 & 1; // only where the scores are small
        pen_tensor_spec mask = {PEN_SHAPE(all_or_one(&seed, p.batches), bits >> 17 & 3 ? 1 : p.heads,
                                          all_or_one(&seed, p.queries), bits >> 19 & 7 ? p.keys : 1)};
        if (bits >> 22 & 1)
            p.mask = values_random(random_form(&seed, mask, false), &seed, 3);
        check(&p, false);
        free_problem(&p);
    }
}

typedef struct {
    size_t heads, key_heads, width, context;
    uint32_t position, row; // `row` is given as an index, to tables that start 32 rows early, if it is not 0
    pen_format format;
    bool masked;
} token_case;

// Returns the result and the cache, after RoPE, appending and attention as one node or as several.
static void run_token(const token_case *c, bool fused, values results[3]) {
    uint64_t seed = c->context;
    size_t q_cols = c->heads * c->width, k_cols = c->key_heads * c->width;
    values row = values_random((pen_tensor_spec){PEN_SHAPE(1, q_cols + 2 * k_cols), c->format}, &seed, 1);
    values angles = values_random((pen_tensor_spec){PEN_SHAPE(1, c->width), c->format}, &seed, 1);
    values mask = values_random((pen_tensor_spec){PEN_SHAPE(1, c->position + 1), PEN_FP32}, &seed, 1);
    values index = values_of(PEN_UINT32, (float[]){(float)c->row}, 1);
    pen_tensor_spec table = {PEN_SHAPE(c->context, k_cols), PEN_BF16};
    pen_tensor_spec cache = {PEN_SHAPE(2 * c->key_heads, c->context, c->width), PEN_BF16};
    results[0] = values_for_output((pen_tensor_spec){PEN_SHAPE(1, q_cols), c->format});
    results[1] = values_random(c->row ? table : cache, &seed, 1);
    results[2] = values_random(table, &seed, 1);
    pen_tensor *q, *k, *v, *qk, *kv, *keys = results[1].tensor, *vals = c->row ? results[2].tensor : NULL;
    EXPECT_OK(pen_tensor_columns(row.tensor, 0, q_cols, &q, &err) ||
              pen_tensor_columns(row.tensor, q_cols, k_cols, &k, &err) ||
              pen_tensor_columns(row.tensor, q_cols + k_cols, k_cols, &v, &err) ||
              pen_tensor_columns(row.tensor, 0, q_cols + k_cols, &qk, &err) ||
              pen_tensor_columns(row.tensor, q_cols, 2 * k_cols, &kv, &err));
    pen_attention_spec spec = {q, keys, vals, .heads = c->heads, .scale = 0.125f, .first_key = c->row ? 32 : 0};
    if (c->masked)
        spec.mask = mask.tensor, spec.key_count = c->position + 1;
    else
        spec.causal = true, spec.position.offset = c->position;
    if (fused)
        spec.token = (pen_attention_token){k, v, angles.tensor, c->row ? index.tensor : NULL};
    else
        RUN(pen_rope(program, qk, qk, angles.tensor, &err) ||
            (c->row ? pen_put_rows(program, keys, k, index.tensor, &err) ||
                          pen_put_rows(program, vals, v, index.tensor, &err)
                    : pen_cache_append(program, keys, kv, spec.position, &err)));
    pen_node node = pen_attention_node(results[0].tensor, &spec);
    RUN(pen_program_append(program, &node, &err));
    for (size_t i = 0; i < 3; i++)
        values_collect(&results[i]);
    pen_tensor_free(q), pen_tensor_free(k), pen_tensor_free(v), pen_tensor_free(qk), pen_tensor_free(kv);
    VALUES_FREE(&row, &angles, &mask, &index);
}

static void a_token_in_one_step_gives_the_same_bits(void **state) {
    (void)state;
    const token_case cases[] = {
        {9, 3, 64, 200, 128, 0, PEN_BF16},        {1, 1, 32, 5, 0, 0, PEN_FP32},
        {7, 1, 96, 700, 600, 0, PEN_BF16},        {4, 2, 256, 100, 40, 72, PEN_FP32},
        {6, 1, 64, 400, 300, 50, PEN_BF16, true}, {2, 1, 64, 100, 20, 7, PEN_BF16, true},
        {5, 1, 64, 100, 20, 60, PEN_BF16, true},  {2, 1, 32, 2200, 2150, 1000, PEN_BF16, true},
        {1, 1, 32, 2200, 2111, 0, PEN_BF16},
    };
    for (size_t i = 0; i < PEN_COUNT(cases); i++) {
        values fused[3], apart[3];
        run_token(&cases[i], true, fused);
        run_token(&cases[i], false, apart);
        for (size_t j = 0; j < 3; j++) {
            assert_memory_equal(fused[j].at, apart[j].at, fused[j].count * sizeof(float));
            VALUES_FREE(&fused[j], &apart[j]);
        }
    }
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
        SCENARIO(keys_in_stripes, 1, 1, 32, 4200, {2080, 1, 2050, 1}),
        SCENARIO(a_short_window, 4, 2, 64, 700, {20, 1, 600, 1}, .window = 37),
        SCENARIO(a_window_of_one, 2, 1, 32, 70, {63, 1, 1}, .window = 1),
        SCENARIO(a_window_in_stripes, 1, 1, 32, 2400, {2300, 1, 20, 1}, .window = 2100),
        SCENARIO(a_cache_in_blocks, 6, 2, 96, 400, {64, 1, 300, 1}, .in_blocks = true),
        SCENARIO(a_batch_in_blocks, 2, 1, 40, 50, {1, 33, 1}, 1, 20, true),
        cmocka_unit_test(rows_put_in_blocks_get_the_hosts_rounding),
        cmocka_unit_test(rows_past_the_cache_fail_the_run),
        cmocka_unit_test(keys_and_values_apart_give_the_same_bits),
        cmocka_unit_test(outlier_columns_keep_the_bound),
        cmocka_unit_test(large_scores_keep_the_bound),
        cmocka_unit_test(masks_are_pytorchs),
        cmocka_unit_test(a_mask_of_bools_shows_what_is_true),
        cmocka_unit_test(a_query_may_have_to_see_a_key),
        cmocka_unit_test(a_mask_gives_the_number_of_keys),
        cmocka_unit_test(nan_and_infinity_fail_the_run_unless_hidden),
        cmocka_unit_test(a_long_span_serves_many_blocks),
        cmocka_unit_test(fp32_keeps_its_precision),
        cmocka_unit_test(results_do_not_depend_on_the_board),
        cmocka_unit_test(many_sequences_may_share_their_keys),
        cmocka_unit_test(shapes_that_do_not_fit_are_refused),
        cmocka_unit_test(any_scale_and_width_will_do),
        cmocka_unit_test(random_problems_match_the_definition),
        cmocka_unit_test(a_token_in_one_step_gives_the_same_bits),
    };
    return WITNESS_RUN("tests/ops/digests/attention.txt", tests);
}
