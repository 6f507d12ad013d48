// The shapes of attention's operands, in each of its forms.
#include "device/kernels/attention/attention.h"
#include "ops/attention.h"
#include "ops/op.h"

// Whether the dimensions of `a` before its last `a_inner` are those of `b` before its last `b_inner`; or with
// `broadcast`, 1.
static bool batches_match(const pen_tensor *a, uint32_t a_inner, const pen_tensor *b, uint32_t b_inner,
                          bool broadcast) {
    for (uint32_t i = 0; i < PEN_MAX_RANK; i++) {
        size_t extent = pen_op_extent(a, a_inner + i);
        if (extent != pen_op_extent(b, b_inner + i) && !(broadcast && extent == 1))
            return false;
    }
    return true;
}

// How many of the last dimensions are not batches.
static uint32_t inner_rank(const pen_attention_spec *spec) {
    return spec->heads ? 2 : 3;
}

// False if the tensors are not whole heads.
static bool find_heads(const pen_attention_spec *spec, pen_attention_shape *shape) {
    const pen_tensor *queries = spec->queries, *keys = spec->keys, *values = spec->values;
    if (!spec->heads) {
        shape->heads = pen_op_extent(queries, PEN_FIRST_BATCH);
        shape->key_heads = pen_op_extent(keys, PEN_FIRST_BATCH);
        shape->width = queries->tiles.cols;
        shape->value_width = values->tiles.cols;
        return keys->tiles.cols == shape->width;
    }
    shape->heads = spec->heads;
    shape->width = shape->value_width = queries->tiles.cols / spec->heads;
    if (queries->tiles.cols % spec->heads || keys->tiles.cols % shape->width)
        return false;
    if (!values) {
        shape->key_heads = pen_op_extent(keys, PEN_FIRST_BATCH) / 2;
        return true;
    }
    shape->key_heads = keys->tiles.cols / shape->width;
    shape->value_width = values->tiles.cols / shape->key_heads;
    return values->tiles.cols % shape->key_heads == 0;
}

static pen_status check_operands(const pen_attention_spec *spec, pen_attention_shape *shape, pen_error *err) {
    const pen_tensor *queries = spec->queries, *keys = spec->keys, *values = spec->values ? spec->values : keys;
    if (queries->spec.infer || keys->spec.infer || values->spec.infer || (spec->mask && spec->mask->spec.infer))
        return pen_fail(err, PEN_ERR_ARGUMENT, "attention: an operand is still to get its shape or format from an op");
    if (pen_tensor_is_empty(queries) || pen_tensor_is_empty(keys) || pen_tensor_is_empty(values))
        return pen_fail(err, PEN_ERR_ARGUMENT, "attention: %s queries, %s keys and %s values must not be empty",
                        PEN_SHAPE_OF(queries), PEN_SHAPE_OF(keys), PEN_SHAPE_OF(values));
    PEN_TRY(PEN_OP_CHECK_FLOATS("attention", err, queries, keys, values));
    uint32_t inner = inner_rank(spec);
    bool fits = find_heads(spec, shape) && pen_op_same_from(keys, values, PEN_ROWS);
    bool shares_keys = fits && spec->values && keys->tiles.batches == (spec->heads ? 1 : shape->key_heads);
    if (!fits || (spec->values && !shares_keys && !batches_match(keys, inner, queries, inner, false)))
        return pen_fail(err, PEN_ERR_ARGUMENT,
                        "attention: %s queries, %s keys and %s values do not fit together as %u heads",
                        PEN_SHAPE_OF(queries), PEN_SHAPE_OF(keys), PEN_SHAPE_OF(values), shape->heads);
    if (shape->heads % shape->key_heads)
        return pen_fail(err, PEN_ERR_ARGUMENT, "attention: %u query heads cannot share %u key heads evenly",
                        shape->heads, shape->key_heads);
    return PEN_OK;
}

static bool broadcasts_to(const pen_tensor *mask, uint32_t back, size_t extent) {
    return pen_op_extent(mask, back) == 1 || pen_op_extent(mask, back) == extent;
}

pen_status pen_attention_find_shape(const pen_attention_spec *spec, pen_attention_shape *shape, pen_error *err) {
    const pen_tensor *queries = spec->queries, *mask = spec->mask;
    if (!spec->values)
        PEN_TRY(pen_check_cache("attention", spec->keys, queries, err));
    PEN_TRY(check_operands(spec, shape, err));
    if (spec->first_key % PEN_TILE || spec->first_key >= spec->keys->tiles.rows)
        return pen_fail(err, PEN_ERR_RANGE, "attention: row %u does not start a tile of %s keys", spec->first_key,
                        PEN_SHAPE_OF(spec->keys));
    uint32_t context = spec->keys->tiles.rows - spec->first_key;
    shape->batches = queries->tiles.batches / (spec->heads ? 1 : shape->heads);
    shape->queries = queries->tiles.rows;
    shape->keys = spec->key_count ? spec->key_count : context;
    if (shape->keys > context)
        return pen_fail(err, PEN_ERR_ARGUMENT, "attention: a mask of %u keys is not within %u keys", shape->keys,
                        context);
    if (mask && !(broadcasts_to(mask, PEN_COLUMNS, shape->keys) && broadcasts_to(mask, PEN_ROWS, shape->queries) &&
                  broadcasts_to(mask, PEN_FIRST_BATCH, shape->heads) &&
                  batches_match(mask, 3, queries, inner_rank(spec), true)))
        return pen_fail(err, PEN_ERR_ARGUMENT,
                        "attention: a %s mask does not broadcast to the batches of %s queries, by %u heads, %u queries "
                        "and %u keys",
                        PEN_SHAPE_OF(mask), PEN_SHAPE_OF(queries), shape->heads, shape->queries, shape->keys);
    return PEN_OK;
}

static bool has_fp32_keys(const pen_attention_spec *spec) {
    return spec->keys->spec.format == PEN_FP32 || (spec->values && spec->values->spec.format == PEN_FP32);
}

pen_tensor_spec pen_attention_result(const pen_attention_spec *spec, const pen_attention_shape *shape) {
    size_t cols = (size_t)shape->value_width * (spec->heads ? shape->heads : 1);
    pen_tensor_spec like = pen_op_resized(spec->queries->spec, PEN_COLUMNS, cols);
    pen_tensor_spec result = {like.rank,
                              .format = like.format == PEN_FP32 || has_fp32_keys(spec) ? PEN_FP32 : PEN_BF16};
    memcpy(result.shape, like.shape, sizeof result.shape);
    return result;
}

pen_status pen_attention_check_fused(const pen_attention_spec *spec, const pen_attention_shape *shape, pen_error *err) {
    enum { WIDEST = PEN_ATTENTION_HEAD_TILES * PEN_TILE };
    // Within these, a power of 2 in the kernels' fixed point is a normal float.
    const float least_scale = 0x1p-100f, most_scale = 0x1p100f;
    if (has_fp32_keys(spec))
        return pen_fail(err, PEN_ERR_ARGUMENT, "attention: keys and values must be bf16, and not fp32");
    if (PEN_MAX(shape->width, shape->value_width) > WIDEST)
        return pen_fail(err, PEN_ERR_ARGUMENT, "attention: the width is %u; it must be up to %d",
                        PEN_MAX(shape->width, shape->value_width), WIDEST);
    if (!(spec->scale >= least_scale && spec->scale <= most_scale))
        return pen_fail(err, PEN_ERR_ARGUMENT,
                        "attention: the scale is %g; it must be positive and finite, from 2^-100 to 2^100",
                        spec->scale);
    return PEN_OK;
}
