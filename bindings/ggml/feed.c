#include "feed.h"

#include <math.h>

static const void *source_at(const pg_feed_request *request, int64_t i0, int64_t i1, int64_t i2) {
    return request->source->host + request->offset + i0 * request->nb[0] + i1 * request->nb[1] + i2 * request->nb[2];
}

static int64_t integer_at(const pg_feed_request *request, int64_t i0, int64_t i1, int64_t i2) {
    const void *at = source_at(request, i0, i1, i2);
    return request->source->type == GGML_TYPE_I64 ? *(const int64_t *)at : *(const int32_t *)at;
}

pen_tensor_spec pg_feed_spec(const pg_feed_request *request) {
    if (request->kind == PG_FEED_MASK)
        return (pen_tensor_spec){PEN_SHAPE(request->ne[1], request->ne[0]), PEN_BF16};
    size_t matrices = request->served[2] * request->served[3];
    return request->kind == PG_FEED_ROWS ? (pen_tensor_spec){PEN_SHAPE(request->ne[0] * matrices), PEN_UINT32}
                                         : (pen_tensor_spec){PEN_SHAPE(matrices, request->served[0]), PEN_FP32};
}

static pen_status list_rows(const pg_feed_request *request, uint32_t *rows, pen_error *err) {
    const int64_t *table = request->served, *ne = request->ne;
    for (int64_t matrix = 0; matrix < table[2] * table[3]; matrix++)
        for (int64_t i = 0; i < ne[0]; i++) {
            int64_t row = integer_at(request, i, matrix % table[2] % ne[1], matrix / table[2] % ne[2]);
            if (row < 0 || row >= table[1])
                return pg_fail(err, PEN_ERR_RANGE, "a matrix of %lld rows has no row %lld", (long long)table[1],
                               (long long)row);
            *rows++ = (uint32_t)(matrix * table[1] + row);
        }
    return PEN_OK;
}

static float setting(const pg_feed_request *request, size_t index) {
    float value;
    memcpy(&value, &request->parameters[index], sizeof value);
    return value;
}

// YaRN (arXiv:2309.00071) blends the scaled and the unscaled angle over a band of pairs, and lengthens the result.
static const float yarn_gain = 0.1f, narrowest_band = 0.001f;

// The pair, as a fraction, that makes a given number of turns over the context that the model was trained on.
static float pair_turning(const pg_feed_request *request, float turns) {
    float context = (float)request->parameters[PG_ROPE_TRAINED_CONTEXT],
          pairs = (float)request->parameters[PG_ROPE_WIDTH] / 2;
    return pairs * logf(context / (turns * 2 * (float)M_PI)) / logf(setting(request, PG_ROPE_BASE));
}

static void list_angles(const pg_feed_request *request, float position, float *head) {
    int width = request->parameters[PG_ROPE_WIDTH], pairs = (int)request->served[0] / 2;
    float base = setting(request, PG_ROPE_BASE), scale = setting(request, PG_ROPE_SCALE);
    float extrapolation = setting(request, PG_ROPE_EXTRAPOLATION), length = setting(request, PG_ROPE_MAGNITUDE);
    if (extrapolation != 0)
        length *= 1 - yarn_gain * logf(scale);
    float band_start = fmaxf(0, floorf(pair_turning(request, setting(request, PG_ROPE_BETA_FAST))));
    float band_end = fminf((float)width - 1, ceilf(pair_turning(request, setting(request, PG_ROPE_BETA_SLOW))));
    bool halves = request->parameters[PG_ROPE_MODE] == GGML_ROPE_TYPE_NEOX;
    float ratio = powf(base, -2.0f / (float)width), unscaled = position;
    for (int pair = 0; pair < pairs; pair++) {
        float *cosine = head + (halves ? pair : 2 * pair), *sine = cosine + (halves ? pairs : 1);
        *cosine = 1;
        *sine = 0;
        if (2 * pair >= width)
            continue;
        float angle = request->divisors ? unscaled / ((const float *)request->divisors->host)[pair] : unscaled;
        float across = ((float)pair - band_start) / fmaxf(narrowest_band, band_end - band_start);
        float share = extrapolation * (1 - fminf(1, fmaxf(0, across)));
        angle = angle * scale * (1 - share) + angle * share;
        *cosine = length * cosf(angle);
        *sine = length * sinf(angle);
        unscaled *= ratio;
    }
}

static float mask_at(const pg_feed_request *request, int64_t row, int64_t col) {
    const void *at = source_at(request, col, row, 0);
    return request->source->type == GGML_TYPE_F32 ? *(const float *)at : ggml_fp16_to_fp32(*(const ggml_fp16_t *)at);
}

pg_mask_kind pg_feed_mask_kind(const pg_feed_request *request, uint32_t *position) {
    if (!request->source->host)
        return PG_MASK_OTHER;
    bool causal = true;
    for (int64_t row = 0; row < request->ne[1]; row++) {
        int64_t shown = 0, last = 0;
        for (int64_t col = 0; col < request->ne[0]; col++) {
            float value = mask_at(request, row, col);
            if (value == 0)
                shown++, last = col;
            else if (value != -INFINITY)
                return PG_MASK_OTHER;
        }
        if (!shown)
            return PG_MASK_OTHER;
        if (row == 0)
            *position = (uint32_t)last;
        causal &= shown == last + 1 && last == *position + row;
    }
    return causal ? PG_MASK_CAUSAL : PG_MASK_BINARY;
}

static pen_status fill(const pg_feed_request *request, const pen_matrix *matrix, pen_error *err) {
    if (request->kind == PG_FEED_ROWS)
        return list_rows(request, matrix->data, err);
    for (int64_t row = 0; row < (int64_t)matrix->rows; row++) {
        float *values = (float *)matrix->data + row * matrix->row_stride;
        if (request->kind == PG_FEED_ANGLES)
            list_angles(request, (float)integer_at(request, row % request->served[2], 0, 0), values);
        else
            for (int64_t col = 0; col < request->ne[0]; col++)
                values[col] = mask_at(request, row, col);
    }
    return PEN_OK;
}

pen_status pg_feed_write(const pg_feed *feed, pen_error *err) {
    const pg_feed_request *request = &feed->request;
    PG_TRY(pg_region_download(request->source, err));
    if (request->divisors)
        PG_TRY(pg_region_download(request->divisors, err));
    const pen_tensor_spec *spec = pen_tensor_describe(feed->tensor);
    size_t rows = spec->rank > 1 ? spec->shape[0] : 1, cols = spec->shape[spec->rank - 1];
    pen_format format = request->kind == PG_FEED_ROWS ? PEN_UINT32 : PEN_FP32;
    pen_matrix matrix = {calloc(rows * cols, pen_element_bytes(format)), format, rows, cols, (ptrdiff_t)cols, 1};
    pen_status status = matrix.data ? fill(request, &matrix, err) : pg_no_memory(err);
    if (status == PEN_OK)
        status = pen_tensor_write(feed->tensor, &matrix, err);
    free(matrix.data);
    return status;
}
