// From any form of attention to the operands of its kernels.
#include "ops/attention/plan.h"
#include "ops/op.h"

// `heads` is how many matrices each batch has, or 0 if its heads lie side by side.
static pen_status bind_heads(pen_steps *steps, const pen_tensor *tensor, uint32_t heads, pen_heads_operand *operand,
                             pen_error *err) {
    PEN_TRY(pen_steps_bind(steps, tensor, &operand->tiles, err));
    uint32_t down = pen_tiles_down(&operand->tiles), matrices = PEN_MAX(heads, 1);
    operand->head_rows = heads ? down : 0;
    operand->batch_rows = operand->tiles.batches > matrices ? matrices * down : 0;
    return PEN_OK;
}

// The same for an input that may need another height, bf16 in place of a block float, or padded heads.
static pen_status bind_input(pen_steps *steps, const pen_tensor *tensor, uint32_t heads, uint32_t width,
                             uint32_t height, pen_heads_operand *operand, pen_error *err) {
    PEN_TRY(pen_op_pad_input(steps, &tensor, width, err));
    PEN_TRY(pen_op_stage_height(steps, &tensor, height, err));
    PEN_TRY(pen_op_stage_input(steps, &tensor, pen_op_element_format(tensor), height, err));
    return bind_heads(steps, tensor, heads, operand, err);
}

// The kernels read such keys and values as they lie.
static bool are_in_blocks(const pen_attention_spec *spec, const pen_attention_shape *shape) {
    return spec->values && spec->keys->spec.format == PEN_BFP8 && spec->values->spec.format == PEN_BFP8 &&
           shape->width % PEN_TILE == 0 && shape->value_width % PEN_TILE == 0;
}

static pen_status bind_keys(pen_steps *steps, const pen_attention_spec *spec, const pen_attention_shape *shape,
                            pen_attention_problem *problem, pen_error *err) {
    uint32_t heads = spec->heads ? 0 : shape->key_heads;
    if (are_in_blocks(spec, shape)) {
        PEN_TRY(bind_heads(steps, spec->keys, heads, &problem->keys, err));
        PEN_TRY(bind_heads(steps, spec->values, heads, &problem->values, err));
    } else if (spec->values) {
        PEN_TRY(bind_input(steps, spec->keys, heads, shape->width, PEN_TILE, &problem->keys, err));
        PEN_TRY(bind_input(steps, spec->values, heads, shape->value_width, PEN_TILE, &problem->values, err));
    } else {
        PEN_TRY(bind_heads(steps, spec->keys, 2 * shape->key_heads, &problem->keys, err));
        problem->values = problem->keys;
        problem->values.tiles.first_tile_row += shape->key_heads * problem->keys.head_rows;
    }
    problem->keys.tiles.first_tile_row += spec->first_key / PEN_TILE;
    problem->values.tiles.first_tile_row += spec->first_key / PEN_TILE;
    return PEN_OK;
}

// The kernels repeat a mask over queries, heads, and all batches or none. Any other repeat takes a copy.
static pen_status bind_mask(pen_steps *steps, const pen_attention_spec *spec, const pen_attention_shape *shape,
                            pen_heads_operand *operand, pen_error *err) {
    const pen_tensor *mask = spec->mask;
    PEN_TRY(PEN_OP_CHECK_FLOATS("attention", err, mask));
    uint32_t heads = pen_op_extent(mask, PEN_FIRST_BATCH), batches = mask->tiles.batches / heads;
    uint32_t height = mask->tiles.rows == 1 ? 1 : PEN_TILE;
    if (mask->tiles.cols != shape->keys || (batches > 1 && batches != shape->batches)) {
        pen_tensor_spec whole = pen_op_resized(mask->spec, PEN_COLUMNS, shape->keys);
        for (uint32_t back = 3; batches > 1 && back < PEN_MAX_RANK; back++)
            whole = pen_op_resized(whole, back, pen_op_extent(spec->queries, spec->heads ? back - 1 : back));
        whole.format = pen_op_element_format(mask);
        whole.order = PEN_STORE_AUTO;
        pen_tensor *repeated;
        PEN_TRY(pen_steps_temporary(steps, whole, &repeated, err));
        PEN_TRY(pen_lower_copy(steps, repeated, mask, err));
        mask = repeated;
    }
    return bind_input(steps, mask, heads > 1 ? heads : 0, shape->keys, height, operand, err);
}

// NULL binds as zeros.
static pen_status bind_token_row(pen_steps *steps, const pen_tensor *row, uint32_t length, pen_tiles *tiles,
                                 pen_error *err) {
    if (!row)
        return PEN_OK;
    if (!pen_op_is_vector(row, length) || pen_op_height(row) != 1 ||
        (row->spec.format != PEN_BF16 && row->spec.format != PEN_FP32))
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "attention: a token's %s is not a plain row of %u floats",
                        PEN_SHAPE_OF(row), length);
    return pen_steps_bind(steps, row, tiles, err);
}

static bool is_bf16_tiles(const pen_tensor *tensor) {
    return !tensor || (tensor->spec.format == PEN_BF16 && pen_op_height(tensor) == PEN_TILE);
}

static pen_status bind_token(pen_steps *steps, const pen_attention_spec *spec, const pen_attention_shape *shape,
                             pen_decode_args *args, pen_error *err) {
    const pen_attention_token *token = &spec->token;
    const pen_tensor *indices = token->indices;
    pen_format format = spec->queries->spec.format;
    if (shape->batches > 1 || shape->width % PEN_TILE || shape->value_width % PEN_TILE || !token->values ||
        token->keys->spec.format != format || token->values->spec.format != format ||
        (spec->values && !are_in_blocks(spec, shape) && !(is_bf16_tiles(spec->keys) && is_bf16_tiles(spec->values))) ||
        (spec->values && pen_op_overlap(spec->keys, spec->values)) ||
        (indices ? !pen_op_is_vector(indices, 1) || indices->spec.format != PEN_UINT32 || pen_op_height(indices) != 1
                 : !spec->causal))
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "attention: the step cannot append this token");
    PEN_TRY(bind_token_row(steps, token->keys, shape->key_heads * shape->width, &args->new_keys, err));
    PEN_TRY(bind_token_row(steps, token->values, shape->key_heads * shape->value_width, &args->new_values, err));
    PEN_TRY(bind_token_row(steps, token->angles, shape->width, &args->angles, err));
    args->first_key = spec->first_key;
    return indices ? pen_steps_bind(steps, indices, &args->indices, err) : PEN_OK;
}

static pen_status check_output(const pen_tensor *out, const pen_attention_spec *spec, const pen_attention_shape *shape,
                               pen_error *err) {
    pen_tensor result = {.spec = pen_attention_result(spec, shape)};
    if (!pen_op_same_shape(out, &result))
        return pen_fail(err, PEN_ERR_ARGUMENT, "attention: the output is %s, and not %s", PEN_SHAPE_OF(out),
                        PEN_SHAPE_OF(&result));
    PEN_TRY(PEN_OP_CHECK_FLOATS("attention", err, out));
    const pen_attention_token *token = &spec->token;
    const pen_tensor *shared[] = {spec->keys, spec->values, spec->mask, token->keys, token->values, token->angles};
    for (size_t i = 0; i < PEN_COUNT(shared); i++)
        if (shared[i])
            PEN_TRY(pen_op_check_apart("attention", out, shared[i], err));
    return pen_op_check_in_place("attention", out, spec->queries, err);
}

// All but the tensors.
static pen_attention_problem describe(const pen_attention_spec *spec, const pen_attention_shape *shape) {
    return (pen_attention_problem){.batches = shape->batches,
                                   .key_heads = shape->key_heads,
                                   .group = shape->heads / shape->key_heads,
                                   .key_count = shape->keys,
                                   .window = spec->window,
                                   .scale = spec->scale,
                                   .power_scale = (float)((spec->mask ? 1 : spec->scale) * M_LOG2E),
                                   .key_tiles = pen_ceil_div(shape->width, PEN_TILE),
                                   .value_tiles = pen_ceil_div(shape->value_width, PEN_TILE),
                                   .causal = spec->causal,
                                   .in_cache = shape->queries <= shape->keys,
                                   .needs_key = spec->needs_key};
}

// The rounding within the matrix unit gives a scaled score an error of about 2^-11 of the root of its sum of squared
// products. Up to a sum that the tiles of a head share, that is lost in the op's bound. Rounding the queries and the
// keys to bf16 gives four times that error, unless a column is nearly the same in all keys; and up to the larger sum
// such a column keeps to the bound.
static float largest_squares(const pen_attention_spec *spec, const pen_attention_problem *problem) {
    float of_head = spec->after_rounding ? 1600 : 50, of_tile = of_head / (float)PEN_MAX(problem->key_tiles, 2);
    return fminf(of_tile / problem->scale / problem->scale, 0x1p127f);
}

static pen_attention_args for_many_queries(const pen_attention_spec *spec, const pen_attention_shape *shape,
                                           const pen_attention_problem *problem) {
    pen_attention_args args = {*problem, .largest_squares = largest_squares(spec, problem)};
    // Only a survey tells the last tile's stale rows from its keys.
    args.surveys = !spec->like_products || spec->causal || spec->first_key + shape->keys < spec->keys->tiles.rows;
    args.is_bounded =
        pen_op_is_moderate(spec->queries) && pen_op_is_moderate(spec->keys) && pen_op_is_moderate(spec->values);
    // A survey may find a key that holds NaN, which only a mask that comes afterwards can hide.
    bool has_no_bad_keys = !args.surveys || (args.is_bounded && !spec->causal && shape->keys == spec->keys->tiles.rows);
    args.mask_starts =
        has_no_bad_keys && spec->mask_needs_no_scale && spec->mask->spec.format == PEN_BF16 && spec->scale > 0x1p-20f;
    if (args.mask_starts)
        args.problem.power_scale = (float)(spec->scale * M_LOG2E);
    return args;
}

// What a pool of pages would be if its table's pages were gathered. Only its shape is of use.
static pen_tensor gathered(const pen_attention_spec *spec, const pen_tensor *pool) {
    pen_tensor all = *pool;
    all.tiles.rows = spec->paged_keys;
    all.tiles.batches = pen_spec_values(&spec->page_table->spec) * pool->tiles.rows / spec->paged_keys;
    pen_tensor_spec batch = all.tiles.batches > 1 ? spec->queries->spec : (pen_tensor_spec){0};
    all.spec = pen_op_resized(pen_op_resized(batch, PEN_COLUMNS, all.tiles.cols), PEN_ROWS, all.tiles.rows);
    all.spec.format = pool->spec.format;
    return all;
}

// The pools must need no staging, which would copy all their pages.
static pen_status bind_pages(pen_steps *steps, const pen_tensor *out, const pen_attention_spec *pools,
                             const pen_attention_shape *shape, pen_decode_args *args, pen_error *err) {
    const pen_tensor *keys = pools->keys, *values = pools->values;
    if (!pools->heads || pools->token.keys || pools->first_key || !is_bf16_tiles(keys) || !is_bf16_tiles(values) ||
        shape->width % PEN_TILE || shape->value_width % PEN_TILE || keys->tiles.rows != values->tiles.rows ||
        keys->tiles.rows % PEN_TILE || keys->tiles.rows / PEN_TILE > UINT16_MAX)
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "attention: the step cannot read these pages where they lie");
    const pen_tensor *read[] = {keys, values, pools->page_table};
    for (size_t i = 0; i < PEN_COUNT(read); i++)
        PEN_TRY(pen_op_check_apart("attention", out, read[i], err));
    args->page_tiles = keys->tiles.rows / PEN_TILE;
    args->pages_wrap = pools->page_table->spec.format == PEN_INT32;
    PEN_TRY(pen_steps_bind(steps, keys, &args->problem.keys.tiles, err));
    PEN_TRY(pen_steps_bind(steps, values, &args->problem.values.tiles, err));
    return pen_steps_bind(steps, pools->page_table, &args->page_table, err);
}

// With a page table, `pools` is the spec as it was given, and `spec` has the gathered shapes. Else the two are one.
static pen_status lower(pen_steps *steps, pen_tensor *out, const pen_attention_spec *spec,
                        const pen_attention_spec *pools, pen_error *err) {
    pen_attention_shape shape;
    PEN_TRY(pen_attention_find_shape(spec, &shape, err));
    PEN_TRY(pen_attention_check_fused(spec, &shape, err));
    PEN_TRY(check_output(out, spec, &shape, err));
    pen_decode_args args = {describe(spec, &shape)};
    pen_attention_problem *problem = &args.problem;
    PEN_TRY(pen_op_number("attention", spec->position, &problem->position, err));
    size_t first_step = steps->list.count;
    bool decodes = shape.queries == 1 && (!spec->mask || pen_op_extent(spec->mask, PEN_FIRST_BATCH) == 1);
    if (spec->token.keys && !decodes)
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "attention: only the step for one query can append a token");
    if (spec->page_table && !decodes)
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "attention: only the step for one query takes a page table");
    if (spec->token.keys)
        PEN_TRY(bind_token(steps, spec, &shape, &args, err));
    if (spec->mask)
        PEN_TRY(bind_mask(steps, spec, &shape, &problem->mask, err));
    PEN_TRY(bind_keys(steps, spec, &shape, problem, err));
    if (spec->page_table)
        PEN_TRY(bind_pages(steps, out, pools, &shape, &args, err));
    const pen_tensor *prefetched[] = {spec->keys, spec->values, spec->mask, spec->token.indices, spec->page_table};
    args.keys_are_settled = steps->list.count == first_step;
    for (size_t i = 0; i < PEN_COUNT(prefetched); i++)
        args.keys_are_settled &= !prefetched[i] || pen_steps_last_op_keeps(steps, prefetched[i]);

    uint32_t height = decodes ? 1 : PEN_TILE, heads = spec->heads ? 0 : shape.heads;
    pen_tensor *padded, *staged;
    PEN_TRY(bind_input(steps, spec->queries, heads, shape.width, height, &problem->queries, err));
    PEN_TRY(pen_op_pad_output(steps, out, shape.value_width, &padded, err));
    PEN_TRY(pen_op_stage_output(steps, padded, pen_op_element_format(padded), height, &staged, err));
    PEN_TRY(bind_heads(steps, staged, heads, &problem->out, err));
    PEN_TRY(decodes ? pen_record_decode(steps, &args, err)
                    : pen_record_attention(steps, for_many_queries(spec, &shape, problem), err));
    PEN_TRY(pen_lower_copy(steps, padded, staged, err));
    return pen_op_deliver_padded(steps, out, padded, shape.value_width, err);
}

pen_status pen_lower_attention(pen_steps *steps, pen_tensor *out, const pen_attention_spec *spec, pen_error *err) {
    if (!spec->page_table)
        return lower(steps, out, spec, spec, err);
    pen_tensor keys = gathered(spec, spec->keys), values = gathered(spec, spec->values);
    pen_attention_spec whole = *spec;
    whole.keys = &keys;
    whole.values = &values;
    return lower(steps, out, &whole, spec, err);
}
