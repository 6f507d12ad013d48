// Attention that was written out of its parts, and the splitting of heads before it:
//
//     softmax(q @ k.T * scale + mask) @ v      one attention node, of [batches..., heads, rows, width]
//     attention of heads that views split      attention of rows with their heads side by side, split afterwards
//
// The split that the second leaves behind is undone by the view that merges the heads, so that nothing is copied.
#include <math.h>

#include "graph/compiler/calls.h"
#include "graph/compiler/passes.h"
#include "ops/op.h"
#include "ops/strided.h"

// The softmax's input, as scale * product + mask.
typedef struct {
    const pen_instruction *product;
    double scale;
    const pen_tensor *mask;
    pen_call hiding; // in place of a mask: `where`, between the scores and a constant that hides them
} scores;

static bool is_bare_product(const pen_instruction *at) {
    return at && !at->node.in[PEN_MATMUL_ADDEND_INPUT] && !at->node.in[PEN_MATMUL_BIAS_INPUT] &&
           !at->node.matmul.epilogue.term_count && at->node.matmul.options.fidelity != PEN_FIDELITY_IEEE;
}

// Which operand of `where` is the scores, or 0. A constant hides them if adding it would give the same constant.
static uint32_t shown_operand(const pen_call *call) {
    for (uint32_t i = 1; call->function == PEN_WHERE && call->operands[0].tensor && i <= 2; i++)
        if (call->operands[i].tensor && !call->operands[3 - i].tensor && call->operands[3 - i].scalar <= -0x1p60)
            return i;
    return 0;
}

// `so_far` has what comes between `value` and the softmax.
static bool find_scores(const pen_graph *graph, const pen_tensor *value, const pen_instruction *root, scores so_far,
                        uint32_t depth, scores *found) {
    enum { MOST_STEPS = 4 };
    if (pen_facts_of(graph, value)->readers != 1 || !pen_is_plain_float(value) || depth > MOST_STEPS)
        return false;
    so_far.product = pen_graph_producer(graph, value, PEN_NODE_matmul);
    if (so_far.product) {
        *found = so_far;
        return is_bare_product(so_far.product) && pen_graph_can_delay(graph, so_far.product, root);
    }
    pen_call call;
    pen_affine affine;
    if (!pen_call_of(graph, value, root, &call))
        return false;
    if (pen_call_is_affine(&call, &affine)) {
        so_far.scale *= affine.factor;
        return affine.offset == 0 && find_scores(graph, affine.tensor, root, so_far, depth + 1, found);
    }
    if (so_far.scale != 1 || so_far.mask || so_far.hiding.at)
        return false;
    for (uint32_t i = 0; pen_call_is_binary(&call, PEN_ADD) && i < 2; i++) {
        so_far.mask = call.operands[!i].tensor;
        if (find_scores(graph, call.operands[i].tensor, root, so_far, depth + 1, found))
            return true;
    }
    uint32_t shown = shown_operand(&call);
    so_far.hiding = call;
    return shown && find_scores(graph, call.operands[shown].tensor, root, so_far, depth + 1, found);
}

// These two add a node before `root`, and give its value.

static pen_tensor *add_transpose(pen_graph *graph, pen_instruction *root, const pen_tensor *source) {
    pen_strided view = pen_strided_transposed(&source->spec);
    pen_tensor_spec spec = {view.rank, .format = pen_op_element_format(source)};
    memcpy(spec.shape, view.shape, sizeof spec.shape);
    pen_node node = {PEN_NODE_view, .out = {pen_graph_value(graph, spec)}, .in = {source}, .layout = {view}};
    return node.out[0] && pen_graph_insert(graph, root, &node) ? node.out[0] : NULL;
}

static pen_tensor *add_mask(pen_graph *graph, pen_instruction *root, pen_call hiding) {
    pen_tensor_spec spec = hiding.operands[0].tensor->spec;
    spec.format = PEN_FP32;
    hiding.operands[shown_operand(&hiding)] = (pen_operand){.scalar = 0};
    pen_node node = {PEN_NODE_elementwise, .out = {pen_graph_value(graph, spec)}, .elementwise = {"attention"}};
    bool is_made = node.out[0] && pen_expression_of(PEN_WHERE, hiding.operands, 3, PEN_FP32,
                                                    &node.elementwise.expression, node.in, NULL) == PEN_OK;
    return is_made && pen_graph_insert(graph, root, &node) ? node.out[0] : NULL;
}

// Takes back a node from above that the pattern has not used after all.
static void drop_if_unread(pen_graph *graph, const pen_tensor *value) {
    const pen_facts *facts = value ? pen_facts_of(graph, value) : NULL;
    if (facts && facts->producer && pen_graph_is_dead(graph, facts->producer))
        pen_graph_remove(graph, facts->producer);
}

static void match_products(pen_graph *graph, pen_instruction *root) {
    const pen_tensor *weights = root->node.in[PEN_MATMUL_LEFT_INPUT];
    const pen_instruction *masked = pen_graph_sole_producer(graph, weights, PEN_NODE_masked_softmax);
    const pen_instruction *softmax = masked ? masked : pen_graph_sole_producer(graph, weights, PEN_NODE_softmax);
    if (!softmax || !is_bare_product(root) || root->node.matmul.options.transpose_right ||
        !pen_is_plain_float(weights) || !pen_graph_can_delay(graph, softmax, root))
        return;
    scores found, start = {.scale = masked ? masked->node.rows.scale : 1, .mask = softmax->node.in[1]};
    if (!find_scores(graph, softmax->node.in[0], root, start, 0, &found))
        return;
    const pen_node *product = &found.product->node;
    const pen_tensor *keys = product->in[PEN_MATMUL_RIGHT_INPUT];
    // Attention would take only 11 bits of such queries. unless it asked only for the keys' precision.
    bool may_round = product->matmul.options.fidelity == PEN_FIDELITY_WEIGHTS;
    if ((product->in[PEN_MATMUL_LEFT_INPUT]->spec.format == PEN_FP32 && !may_round) || keys->spec.rank < 2)
        return;
    if (!product->matmul.options.transpose_right)
        keys = add_transpose(graph, root, keys);
    pen_attention_spec spec = {product->in[PEN_MATMUL_LEFT_INPUT],
                               keys,
                               root->node.in[PEN_MATMUL_RIGHT_INPUT],
                               found.hiding.at ? add_mask(graph, root, found.hiding) : found.mask,
                               .scale = (float)found.scale,
                               .needs_key = !masked,
                               .like_products = true};
    pen_node node = pen_attention_node(root->node.out[0], &spec);
    pen_graph_try(graph, root, &node);
    drop_if_unread(graph, keys);
    drop_if_unread(graph, spec.mask);
}

// [..., heads, rows, width] as [..., rows, heads, width], or the other way round.
static pen_strided heads_swapped(const pen_tensor_spec *spec) {
    pen_strided plain = pen_strided_of(spec), view = plain;
    for (uint32_t i = 0; i < 2; i++) {
        view.shape[spec->rank - 2 - i] = plain.shape[spec->rank - 3 + i];
        view.strides[spec->rank - 2 - i] = plain.strides[spec->rank - 3 + i];
    }
    return view;
}

// The shape [..., rows, heads x width].
static pen_tensor_spec side_by_side(pen_tensor_spec spec) {
    size_t *heads = spec.shape + --spec.rank - 2, count = heads[0];
    heads[0] = heads[1];
    heads[1] = count * heads[2];
    spec.order = PEN_STORE_AUTO;
    return spec;
}

// The rows from which a view split these heads, if they can be read where they lie. Key heads that the view only
// repeats, for queries that share them, are taken once.
static const pen_tensor *rows_of_heads(pen_graph *graph, const pen_tensor *heads, const pen_instruction *root,
                                       bool may_repeat) {
    const pen_instruction *split = pen_graph_producer(graph, heads, PEN_NODE_view);
    if (!split || heads->spec.rank < 3 || !pen_graph_can_delay(graph, split, root) ||
        split->node.in[0]->spec.format != heads->spec.format)
        return NULL;
    pen_strided swapped = heads_swapped(&heads->spec), view;
    if (!pen_strided_compose(&split->node.layout.view, &swapped, &view))
        return NULL;
    pen_tensor_spec rows = side_by_side(heads->spec);
    uint32_t repeat = view.rank - 2;
    if (may_repeat && view.rank >= 2 && !view.strides[repeat] && view.shape[repeat + 1] == heads->tiles.cols &&
        pen_op_extent(heads, PEN_FIRST_BATCH) % view.shape[repeat] == 0) {
        rows.shape[rows.rank - 1] /= view.shape[repeat];
        view.shape[repeat] = 1;
    }
    pen_window window;
    return pen_strided_window(split->node.in[0], &view, &rows, &window)
               ? pen_graph_window(graph, split->node.in[0], &window)
               : NULL;
}

static void match_split_heads(pen_graph *graph, pen_instruction *at) {
    pen_attention_spec spec = pen_attention_spec_of(&at->node);
    pen_tensor *out = at->node.out[0];
    if (spec.heads || out->spec.rank < 3 || out->spec.rank != spec.queries->spec.rank || !pen_is_plain_float(out))
        return;
    spec.heads = pen_op_extent(spec.queries, PEN_FIRST_BATCH);
    spec.queries = rows_of_heads(graph, spec.queries, at, false);
    spec.keys = rows_of_heads(graph, spec.keys, at, true);
    spec.values = rows_of_heads(graph, spec.values, at, true);
    pen_tensor *rows =
        spec.queries && spec.keys && spec.values ? pen_graph_value(graph, side_by_side(out->spec)) : NULL;
    if (!rows)
        return;
    pen_tensor_spec tokens = out->spec;
    tokens.shape[tokens.rank - 3] = out->spec.shape[tokens.rank - 2];
    tokens.shape[tokens.rank - 2] = out->spec.shape[tokens.rank - 3];
    pen_node node = pen_attention_node(rows, &spec);
    pen_node split = {PEN_NODE_view, .out = {out}, .in = {rows}, .layout = {heads_swapped(&tokens)}};
    if (pen_graph_try(graph, at, &node))
        pen_graph_insert(graph, at->next, &split);
}

void pen_match_attention(pen_graph *graph) {
    PEN_FOR_INSTRUCTIONS (at, graph)
        if (at->node.kind == PEN_NODE_matmul)
            match_products(graph, at);
    pen_compose_views(graph);
    PEN_FOR_INSTRUCTIONS (at, graph)
        if (at->node.kind == PEN_NODE_attention)
            match_split_heads(graph, at);
    pen_share_heads(graph);
    pen_compose_views(graph);
    pen_share_views(graph);
}

// Turns a view that gives every query the same row into one that gives that row once.
static bool drop_repeats(pen_strided *view, const pen_tiles *mask) {
    uint32_t down = view->rank - 2;
    if (view->rank < 2 || view->shape[down + 1] != mask->cols || view->shape[down] % mask->rows || view->strides[down])
        return false;
    view->shape[down] /= mask->rows;
    return true;
}

// The same mask with one row, if views and expressions only repeat that for every query; or NULL.
static const pen_tensor *one_row_of(pen_graph *graph, const pen_tensor *mask, uint32_t depth) {
    enum { MOST_STEPS = 4 };
    pen_facts *facts = pen_facts_of(graph, mask);
    if (mask->tiles.rows == 1)
        return mask;
    if (facts->tensor != mask || !facts->producer || depth > MOST_STEPS)
        return NULL;
    if (facts->replacement && pen_facts_of(graph, facts->replacement)->readers)
        return facts->replacement;
    pen_node node = facts->producer->node;
    bool repeats =
        node.kind == PEN_NODE_view ? drop_repeats(&node.layout.view, &mask->tiles) : node.kind == PEN_NODE_elementwise;
    for (uint32_t i = 0; repeats && node.kind == PEN_NODE_elementwise && node.in[i]; i++)
        repeats = (node.in[i] = one_row_of(graph, node.in[i], depth + 1)) != NULL;
    pen_tensor_spec spec = pen_op_resized(mask->spec, PEN_ROWS, 1);
    spec.order = PEN_STORE_AUTO;
    if (repeats && (node.out[0] = pen_graph_value(graph, spec)) &&
        pen_node_check(graph->program->device, &node, NULL) == PEN_OK &&
        pen_graph_insert(graph, facts->producer, &node))
        return facts->replacement = node.out[0];
    return NULL;
}

// Whether one expression of the same tensors makes both, as when each layer turns the same bools into floats.
static bool are_same(const pen_graph *graph, const pen_tensor *earlier, const pen_tensor *later) {
    const pen_instruction *a = pen_graph_producer(graph, earlier, PEN_NODE_elementwise);
    const pen_instruction *b = pen_graph_producer(graph, later, PEN_NODE_elementwise);
    if (!a || !b || earlier->spec.format != later->spec.format || !pen_op_same_shape(earlier, later))
        return false;
    for (uint32_t i = 0; i < PEN_MAX_OPERANDS; i++)
        if (a->node.in[i] != b->node.in[i] || (a->node.in[i] && pen_facts_of(graph, a->node.in[i])->is_written))
            return false;
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): an expression's unused bytes are zero
    return memcmp(&a->node.elementwise.expression, &b->node.elementwise.expression, sizeof(pen_expression)) == 0;
}

static pen_fidelity passes_of(const pen_node *product) {
    return pen_matmul_fidelity(product->in[0]->spec.format, product->in[1]->spec.format, &product->matmul.options);
}

// The product on the matrix unit that has just made the tensor and rounded it to bf16; or NULL.
static const pen_node *product_before(const pen_graph *graph, const pen_tensor *tensor) {
    const pen_instruction *producer = tensor ? pen_facts_of(graph, tensor)->producer : NULL;
    if (producer && producer->node.kind == PEN_NODE_view)
        producer = pen_facts_of(graph, producer->node.in[0])->producer;
    const pen_node *node = producer ? &producer->node : NULL;
    bool is_it = node && node->kind == PEN_NODE_matmul && tensor->spec.format == PEN_BF16;
    return is_it && passes_of(node) != PEN_FIDELITY_IEEE ? node : NULL;
}

// That product's largest bias, if the caller has let it drop bits of its left operand; else infinity.
static double bias_of_rough_product(const pen_graph *graph, const pen_tensor *tensor) {
    const pen_node *node = product_before(graph, tensor);
    if (!node || node->matmul.epilogue.term_count || node->matmul.options.fidelity == PEN_FIDELITY_FULL ||
        passes_of(node) > PEN_HIFI2)
        return INFINITY;
    return pen_largest_constant(graph, node->in[PEN_MATMUL_ADDEND_INPUT]) +
           pen_largest_constant(graph, node->in[PEN_MATMUL_BIAS_INPUT]);
}

// Such products have put more error into each term of a score than the matrix unit's rounding adds. That is not so
// for a large bias, which is the same in every key.
static bool follows_rough_products(const pen_graph *graph, const pen_attention_spec *spec) {
    const double largest_term = 64;
    return bias_of_rough_product(graph, spec->queries) * bias_of_rough_product(graph, spec->keys) * spec->scale <=
               largest_term &&
           isfinite(bias_of_rough_product(graph, spec->values));
}

static const pen_term *past_conversions(const pen_expression *expression, uint32_t index) {
    const pen_term *term = &expression->terms[index];
    while (term->kind == PEN_TERM_FUNCTION && (term->function == PEN_IDENTITY || term->function == PEN_CAST) &&
           pen_value_type(term->format) == PEN_FP32)
        term = &expression->terms[term->inputs[0]];
    return term;
}

// Whether a mask chooses among 0 and constants that hide a key; or with a scale of 1, also values that are not NaN.
static bool needs_no_scale(const pen_graph *graph, const pen_tensor *mask, float scale) {
    const pen_instruction *producer = pen_graph_producer(graph, mask, PEN_NODE_elementwise);
    if (!producer)
        return false;
    const pen_expression *expression = &producer->node.elementwise.expression;
    const pen_term *choice = past_conversions(expression, expression->term_count - 1);
    bool is_so = choice->kind == PEN_TERM_FUNCTION && choice->function == PEN_WHERE;
    for (uint32_t i = 1; is_so && i <= 2; i++) {
        const pen_term *term = past_conversions(expression, choice->inputs[i]);
        if (term->kind == PEN_TERM_OPERAND)
            is_so = scale == 1 && pen_is_known_finite(graph, producer->node.in[term->slot]);
        else
            is_so = term->kind == PEN_TERM_CONSTANT && (term->value == 0 || term->value <= -0x1p120);
    }
    return is_so;
}

void pen_simplify_attention(pen_graph *graph) {
    const pen_tensor *last_mask = NULL;
    PEN_FOR_INSTRUCTIONS (at, graph) {
        if (at->node.kind != PEN_NODE_attention)
            continue;
        pen_attention_spec spec = pen_attention_spec_of(&at->node);
        const pen_tensor *row = spec.mask ? one_row_of(graph, spec.mask, 0) : NULL;
        spec.mask = row ? row : spec.mask;
        spec.mask = are_same(graph, last_mask, spec.mask) ? last_mask : spec.mask;
        spec.mask_needs_no_scale = needs_no_scale(graph, spec.mask, spec.scale);
        spec.after_rounding = product_before(graph, spec.queries) && product_before(graph, spec.keys);
        spec.like_products |= follows_rough_products(graph, &spec);
        pen_node node = pen_attention_node(at->node.out[0], &spec);
        if (pen_graph_try(graph, at, &node) && spec.mask)
            last_mask = spec.mask;
    }
    pen_remove_dead_nodes(graph); // rows that turned out to be of no use
    for (size_t i = 0; i < graph->facts.count; i++)
        graph->facts.items[i]->replacement = NULL;
}
