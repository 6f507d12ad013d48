#include "feed.h"

#include <inttypes.h>

// A dimension that is too short repeats.
static int64_t integer_at(const ggml_tensor *tensor, int64_t i0, int64_t i1, int64_t i2) {
    const void *at = (const uint8_t *)tensor->data + i0 * tensor->nb[0] + i1 % tensor->ne[1] * tensor->nb[1] +
                     i2 % tensor->ne[2] * tensor->nb[2];
    return tensor->type == GGML_TYPE_I64 ? *(const int64_t *)at : *(const int32_t *)at;
}

static pen_status list_rows(const ggml_tensor *indices, const int64_t *table, uint32_t *rows, pen_error *err) {
    for (int64_t matrix = 0; matrix < table[2] * table[3]; matrix++)
        for (int64_t i = 0; i < indices->ne[0]; i++) {
            int64_t row = integer_at(indices, i, matrix % table[2], matrix / table[2]);
            if (row < 0 || row >= table[1])
                return pg_fail(err, PEN_ERR_RANGE, "a matrix of %" PRId64 " rows has no row %" PRId64, table[1], row);
            *rows++ = (uint32_t)(matrix * table[1] + row);
        }
    return PEN_OK;
}

// Without flash attention llama.cpp keeps its values transposed, and gives an index for each element of a token.
static pen_status list_columns(pg_feed *feed, const ggml_tensor *indices, pen_error *err) {
    int64_t width = (int64_t)feed->cache_columns, height = indices->ne[0] / (int64_t)feed->cols;
    for (int64_t i = 0; i < indices->ne[0]; i++) {
        int64_t column = integer_at(indices, i - i % height, 0, 0);
        if (column < 0 || column >= width || integer_at(indices, i, 0, 0) != i % height * width + column)
            return pg_fail(err, PEN_ERR_UNSUPPORTED, "%s: these are not whole columns of a cache", indices->name);
        feed->values[i / height] = (uint32_t)column;
    }
    return PEN_OK;
}

static pen_status list_angles(pg_card *card, pg_feed *feed, const ggml_tensor *node, pen_error *err) {
    const ggml_tensor *divisors = node->src[2];
    float extrapolation = pg_float_parameter(node, PG_ROPE_EXTRAPOLATION), frequencies[feed->cols / 2];
    pen_rope_settings settings = {.width = node->op_params[PG_ROPE_WIDTH],
                                  .base = pg_float_parameter(node, PG_ROPE_BASE),
                                  .divisors = divisors ? divisors->data : NULL,
                                  .scaling = extrapolation != 0 ? PEN_ROPE_YARN : PEN_ROPE_LINEAR,
                                  .factor = 1.0 / pg_float_parameter(node, PG_ROPE_SCALE),
                                  .trained_context = node->op_params[PG_ROPE_TRAINED_CONTEXT],
                                  .few_turns = pg_float_parameter(node, PG_ROPE_BETA_SLOW),
                                  .many_turns = pg_float_parameter(node, PG_ROPE_BETA_FAST),
                                  .extrapolation = extrapolation};
    if (divisors)
        PG_TRY(pg_fetch(card, divisors->data, ggml_nbytes(divisors), err));
    float magnitude = pen_rope_frequencies(&settings, frequencies) * pg_float_parameter(node, PG_ROPE_MAGNITUDE);
    pen_rope_table table = {frequencies, settings.width, (uint32_t)feed->cols, magnitude,
                            node->op_params[PG_ROPE_MODE] == GGML_ROPE_TYPE_NEOX};
    for (int64_t row = 0; row < (int64_t)feed->rows; row++)
        pen_rope_angles(&table, integer_at(node->src[1], row % node->ne[2], 0, 0),
                        (float *)feed->values + row * feed->cols);
    return PEN_OK;
}

pen_status pg_feed_fill(pg_card *card, pg_feed *feed, const ggml_tensor *node, pen_error *err) {
    if (node->op == GGML_OP_ROPE)
        return list_angles(card, feed, node, err);
    if (feed->cache_columns)
        return list_columns(feed, node->src[1], err);
    return list_rows(node->src[1], (node->op == GGML_OP_GET_ROWS ? node->src[0] : node)->ne, feed->values, err);
}
