// The nodes of penrose/ops/attention.h.
#include "graph/infer.h"
#include "ops/op.h"
#include "penrose/ops/elementwise.h"

pen_status pen_rope(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_tensor *angles,
                    pen_error *err) {
    pen_node node = {PEN_NODE_rope, .out = {out}, .in = {in, angles}};
    return pen_program_append(program, &node, err);
}

pen_status pen_emit_rope(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_rope(steps, node->out[0], node->in[0], node->in[1], err);
}

pen_status pen_rope_halves(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_tensor *angles,
                           pen_error *err) {
    pen_node node = {PEN_NODE_rope_halves, .out = {out}, .in = {in, angles}};
    return pen_program_append(program, &node, err);
}

pen_status pen_emit_rope_halves(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_rope_halves(steps, node->out[0], node->in[0], node->in[1], node->in[2], err);
}

pen_status pen_cache_append_apart(pen_program *program, pen_tensor *cache, const pen_tensor *keys,
                                  const pen_tensor *values, pen_number position, pen_error *err) {
    pen_node node = {PEN_NODE_cache_append, .state = {cache}, .in = {keys, values}, .attention = {position}};
    return pen_program_append(program, &node, err);
}

pen_status pen_cache_append(pen_program *program, pen_tensor *cache, const pen_tensor *keys_and_values,
                            pen_number position, pen_error *err) {
    return pen_cache_append_apart(program, cache, keys_and_values, NULL, position, err);
}

pen_status pen_emit_cache_append(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_cache_append(steps, node->state[0], node->in[0], node->in[1], node->attention.position, err);
}

// An attention node's inputs. Those that are its state are NULL here.
enum { QUERIES, KEYS, VALUES, MASK, NEW_KEYS, NEW_VALUES, ANGLES, INDICES, PAGE_TABLE };

pen_node pen_attention_node(pen_tensor *out, const pen_attention_spec *spec) {
    const pen_attention_token *token = &spec->token;
    pen_node node = {PEN_NODE_attention, .out = {out},
                     .in = {spec->queries, spec->keys, spec->values, spec->mask, token->keys, token->values,
                            token->angles, token->indices, spec->page_table},
                     .attention = {spec->position, spec->scale, spec->heads, spec->first_key, spec->key_count,
                                   spec->causal, spec->needs_key, spec->like_products, spec->after_rounding,
                                   spec->mask_needs_no_scale, spec->window}};
    node.attention.paged_keys = spec->paged_keys;
    for (uint32_t i = 0; token->keys && i < 2; i++) {
        node.state[i] = (pen_tensor *)node.in[KEYS + i];
        node.in[KEYS + i] = NULL;
    }
    return node;
}

pen_attention_spec pen_attention_spec_of(const pen_node *node) {
    const pen_attention_attributes *given = &node->attention;
    const pen_tensor *const *in = node->in;
    return (pen_attention_spec){.queries = in[QUERIES],
                                .keys = in[NEW_KEYS] ? node->state[0] : in[KEYS],
                                .values = in[NEW_KEYS] ? node->state[1] : in[VALUES],
                                .mask = in[MASK],
                                .heads = given->heads,
                                .scale = given->scale,
                                .causal = given->causal,
                                .needs_key = given->needs_key,
                                .like_products = given->like_products,
                                .after_rounding = given->after_rounding,
                                .mask_needs_no_scale = given->mask_needs_no_scale,
                                .position = given->position,
                                .first_key = given->first_key,
                                .key_count = given->key_count,
                                .window = given->window,
                                .token = {in[NEW_KEYS], in[NEW_VALUES], in[ANGLES], in[INDICES]},
                                .page_table = in[PAGE_TABLE],
                                .paged_keys = given->paged_keys};
}

pen_status pen_infer_attention(const pen_node *node, pen_tensor_spec results[PEN_NODE_OUTPUTS], pen_error *err) {
    pen_attention_spec spec = pen_attention_spec_of(node);
    pen_attention_shape shape;
    PEN_TRY(pen_attention_find_shape(&spec, &shape, err));
    pen_tensor_spec result = pen_attention_result(&spec, &shape);
    pen_spec_copy_shape(results, &result);
    results->format = result.format;
    return PEN_OK;
}

pen_status pen_emit_attention(pen_steps *steps, const pen_node *node, pen_error *err) {
    pen_attention_spec spec = pen_attention_spec_of(node);
    return pen_lower_attention(steps, node->out[0], &spec, err);
}

// A node of its own makes a mask of bools additive, so that all layers can share the result.
static pen_status make_additive(pen_composite *composite, const pen_tensor **mask, pen_error *err) {
    if (!*mask || (*mask)->spec.format != PEN_BOOL)
        return PEN_OK;
    pen_tensor *additive;
    pen_operand choice[] = {{*mask}, {NULL, 0, PEN_FP32}, {NULL, -INFINITY, PEN_FP32}};
    PEN_TRY(pen_composite_value(composite, (pen_tensor_spec){.format = PEN_BF16, .infer = PEN_INFER_SHAPE}, &additive,
                                err));
    *mask = additive;
    return pen_elementwise(composite->program, additive, PEN_WHERE, choice, PEN_COUNT(choice), err);
}

// With `may_expand`, what the kernels do not take becomes other ops; else it is refused.
static pen_status add_nodes(pen_composite *composite, pen_tensor *out, pen_attention_spec spec, bool may_expand,
                            pen_error *err) {
    pen_attention_shape shape;
    PEN_TRY(pen_attention_find_shape(&spec, &shape, err));
    PEN_TRY(make_additive(composite, &spec.mask, err));
    if (may_expand && isfinite(spec.scale) && pen_attention_check_fused(&spec, &shape, NULL) != PEN_OK)
        return pen_add_unfused_attention(composite->program, out, &spec, &shape, err);
    pen_node node = pen_attention_node(out, &spec);
    return pen_program_append(composite->program, &node, err);
}

static pen_status add_attention(pen_program *program, pen_tensor *out, const pen_attention_spec *spec, bool may_expand,
                                pen_error *err) {
    pen_composite composite = pen_composite_begin(program);
    return pen_composite_end(&composite, add_nodes(&composite, out, *spec, may_expand, err));
}

pen_status pen_scaled_dot_product_attention(pen_program *program, pen_tensor *out, const pen_tensor *queries,
                                            const pen_tensor *keys, const pen_tensor *values,
                                            const pen_attention_options *options, pen_error *err) {
    pen_attention_spec spec = {queries, keys, values, options->mask, options->heads, options->scale, options->causal};
    return add_attention(program, out, &spec, true, err);
}

pen_status pen_attention_within(pen_program *program, pen_tensor *out, const pen_tensor *queries,
                                const pen_tensor *cache, pen_number position, float scale, uint32_t window,
                                pen_error *err) {
    PEN_TRY(pen_check_cache("attention", cache, queries, err));
    pen_attention_spec spec = {queries,
                               cache,
                               .heads = queries->tiles.cols / cache->tiles.cols,
                               .scale = scale,
                               .causal = true,
                               .position = position,
                               .window = window < cache->tiles.rows ? window : 0};
    return add_attention(program, out, &spec, false, err);
}

pen_status pen_attention(pen_program *program, pen_tensor *out, const pen_tensor *queries, const pen_tensor *cache,
                         pen_number position, float scale, pen_error *err) {
    return pen_attention_within(program, out, queries, cache, position, scale, 0, err);
}

static bool is_matrix_of_heads(const pen_tensor *tensor, uint32_t width) {
    return tensor->tiles.batches == 1 && tensor->tiles.cols % width == 0;
}

static pen_status check_apart(const pen_tensor *queries, const pen_attention_inputs *inputs, pen_error *err) {
    const pen_tensor *keys = inputs->keys, *values = inputs->values;
    uint32_t width = inputs->width;
    if (!width || width % PEN_TILE)
        return pen_fail(err, PEN_ERR_ARGUMENT, "attention: the width is %u; it must be a multiple of %d", width,
                        PEN_TILE);
    if (!is_matrix_of_heads(keys, width) || !pen_op_same_shape(keys, values) || !is_matrix_of_heads(queries, width) ||
        (!inputs->mask && inputs->first < keys->tiles.rows && queries->tiles.rows > keys->tiles.rows - inputs->first))
        return pen_fail(err, PEN_ERR_ARGUMENT, "attention: %s queries, %s keys and %s values do not fit heads of %u",
                        PEN_SHAPE_OF(queries), PEN_SHAPE_OF(keys), PEN_SHAPE_OF(values), width);
    return PEN_OK;
}

pen_status pen_attention_apart(pen_program *program, pen_tensor *out, const pen_tensor *queries,
                               const pen_attention_inputs *inputs, pen_error *err) {
    PEN_TRY(check_apart(queries, inputs, err));
    const pen_tensor *mask = inputs->mask;
    pen_attention_spec spec = {queries,
                               inputs->keys,
                               inputs->values,
                               mask,
                               .heads = queries->tiles.cols / inputs->width,
                               .scale = inputs->scale,
                               .causal = !mask,
                               .position = mask ? (pen_number){0} : inputs->position,
                               .first_key = inputs->first,
                               .key_count = mask ? mask->tiles.cols : 0};
    return add_attention(program, out, &spec, false, err);
}
