#include "nodes.h"

static pen_tensor *rows(pg_recorder *recorder, const ggml_tensor *tensor) {
    return pg_load_rows(recorder, pg_view_of(tensor));
}

// Along rows

static pen_tensor *norm(pg_recorder *recorder, const ggml_tensor *node) {
    pen_tensor *in = rows(recorder, node->src[0]);
    return node->op == GGML_OP_RMS_NORM ? PG_OP(recorder, pen_rms_norm, in, NULL, pg_float_parameter(node, 0))
                                        : PG_OP(recorder, pen_layer_norm, in, NULL, NULL, pg_float_parameter(node, 0));
}

static pen_tensor *reduction(pg_recorder *recorder, const ggml_tensor *node) {
    pen_tensor *in = rows(recorder, node->src[0]);
    return PG_OP(recorder, pen_reduce, in, node->op == GGML_OP_MEAN ? PEN_MEAN : PEN_SUM);
}

// Not with ALiBi.
static bool claims_softmax(const ggml_tensor *node) {
    return pg_float_parameter(node, 1) == 0;
}

static pen_tensor *softmax(pg_recorder *recorder, const ggml_tensor *node) {
    pg_view view = pg_view_of(node->src[0]);
    pen_tensor *mask = pg_load_mask(recorder, node->src[1], node);
    pen_tensor *in = mask ? pg_load(recorder, view, PG_BATCHES(view)) : pg_load_rows(recorder, view);
    return PG_OP(recorder, pen_masked_softmax, in, mask, pg_float_parameter(node, 0));
}

// Moving values

// Of the first operand, repeated if the node is REPEAT. The copy is made even if nothing changes, for either of the two
// may later be changed in place.
static pen_tensor *copy(pg_recorder *recorder, const ggml_tensor *node) {
    pg_view view = pg_view_of(node->src[0]);
    for (size_t i = 0; node->op == GGML_OP_REPEAT && i < GGML_MAX_DIMS; i++)
        view.full[i] = node->ne[i];
    pen_tensor *in = pg_load(recorder, view, PG_SHAPE(ggml_nrows(node), node->ne[0]));
    return PG_OP(recorder, pen_copy, in);
}

static pen_tensor *concatenation(pg_recorder *recorder, const ggml_tensor *node) {
    const pen_tensor *parts[2];
    for (size_t i = 0; i < 2; i++) {
        pg_view view = pg_view_of(node->src[i]);
        parts[i] = pg_load(recorder, view, PG_BATCHES(view));
    }
    return PG_OP(recorder, pen_concatenate, parts, 2, -1 - node->op_params[0]);
}

// SET and ACC: the first operand, with a part replaced by the second, or with that added.
static pen_tensor *set_part(pg_recorder *recorder, const ggml_tensor *node) {
    enum { OFFSET = 3 }; // after the three strides; all are in bytes
    if (!node->view_src)
        pg_store(recorder, pg_view_of(node), copy(recorder, node));
    pg_view part = pg_view_of(node);
    for (size_t i = 0; i < GGML_MAX_DIMS; i++) {
        part.ne[i] = part.full[i] = node->src[1]->ne[i];
        part.strides[i] = i ? node->op_params[i - 1] / ggml_type_size(node->type) : 1;
    }
    part.offset += node->op_params[OFFSET] / ggml_type_size(node->type);
    pen_tensor *given = rows(recorder, node->src[1]),
               *old = node->op == GGML_OP_ACC ? pg_load_rows(recorder, part) : NULL;
    pg_store(recorder, part, old ? PG_OP(recorder, pen_add, old, given) : PG_OP(recorder, pen_copy, given));
    return NULL;
}

static pen_tensor *get_rows(pg_recorder *recorder, const ggml_tensor *node) {
    pen_tensor *indices = pg_add_feed(recorder, (pg_feed){.rows = 1, .cols = ggml_nrows(node)});
    const ggml_tensor *weights = node->src[0];
    if (pg_view_of(weights).form == PG_CONSTANT && !weights->view_src &&
        pen_block_values(pg_weight_format(weights->type))) {
        pen_tensor *columns = pg_load_as(recorder, weights, PG_WEIGHT);
        return PG_OP(recorder, pen_take_columns, columns, indices);
    }
    pen_tensor *table = rows(recorder, node->src[0]);
    bool has_no_choice = ggml_nrows(node->src[0]) == 1 && ggml_nrows(node) == 1; // the feed checks the index
    return has_no_choice ? PG_OP(recorder, pen_copy, table) : PG_OP(recorder, pen_embedding, table, indices);
}

static pen_tensor *set_rows(pg_recorder *recorder, const ggml_tensor *node) {
    pg_view view = pg_view_of(node);
    view.form = pg_table_form(recorder, node);
    const pg_contents *contents = ggml_is_empty(node->src[0]) ? NULL : pg_open(recorder, view);
    if (!contents)
        return NULL;
    const pg_region *region = contents->region;
    bool by_columns = view.form == PG_TRANSPOSED_CACHE && region && region->form == view.form;
    size_t cols = by_columns ? region->rows : view.ne[0], count = ggml_nelements(node->src[0]) / cols;
    pen_tensor *indices = pg_add_feed(recorder, (pg_feed){.rows = 1, .cols = count, by_columns ? region->cols : 0});
    pen_tensor *in = pg_load(recorder, pg_view_of(node->src[0]), PG_SHAPE(count, cols));
    pen_tensor *table = by_columns ? region->tensor : pg_load_rows(recorder, view);
    return PG_INTO(recorder, table, pen_put_rows, in, indices);
}

// RoPE

enum { WIDEST_HEAD_BY_HALVES = 1024, WIDEST_HEAD = 1 << 16 }; // pen_rope_halves holds whole heads in L1

// The host reads the divisors of the frequencies before the run, so no node may make them.
static bool claims_rope(const ggml_tensor *node) {
    int32_t mode = node->op_params[PG_ROPE_MODE];
    bool suits_halves = node->op_params[PG_ROPE_WIDTH] <= WIDEST_HEAD_BY_HALVES;
    return (mode == GGML_ROPE_TYPE_NORMAL || (mode == GGML_ROPE_TYPE_NEOX && suits_halves)) && node->ne[0] % 2 == 0 &&
           node->ne[0] <= WIDEST_HEAD && !node->op_params[PG_ROPE_FIRST_COLUMN] &&
           (!node->src[2] || node->src[2]->op == GGML_OP_NONE);
}

// All layers share one table, for queries and keys.
static pen_tensor *angles_for(pg_recorder *recorder, const ggml_tensor *node, size_t width) {
    pg_feed wanted = {.rows = node->ne[2] * node->ne[3], .cols = width};
    PG_FOR_EACH (pg_feed, feed, recorder->recording->feeds) {
        const ggml_tensor *other = ggml_graph_node(recorder->graph, feed->node);
        if (other->op == node->op && other->src[1] == node->src[1] && other->src[2] == node->src[2] &&
            feed->rows == wanted.rows && feed->cols == wanted.cols &&
            !memcmp(other->op_params, node->op_params, sizeof node->op_params))
            return feed->tensor;
    }
    return pg_add_feed(recorder, wanted);
}

// NeoX pairs the halves of the part that turns, so that part is taken as a head of its own.
static pen_tensor *rope(pg_recorder *recorder, const ggml_tensor *node) {
    bool by_halves = node->op_params[PG_ROPE_MODE] == GGML_ROPE_TYPE_NEOX;
    pg_view from = pg_view_of(node->src[0]), to = pg_view_of(node);
    size_t width = from.ne[0] = from.full[0] = to.ne[0] = to.full[0] =
        by_halves ? node->op_params[PG_ROPE_WIDTH] : node->ne[0];
    pen_tensor *angles = angles_for(recorder, node, width);
    pen_tensor *in = pg_load(recorder, from, PG_SHAPE(node->ne[2] * node->ne[3], width * node->ne[1]));
    pen_tensor *turned = PG_OP(recorder, (by_halves ? pen_rope_halves : pen_rope), in, angles);
    if (width < (size_t)node->ne[0] && !node->view_src)
        pg_store(recorder, pg_view_of(node), copy(recorder, node));
    pg_store(recorder, to, turned);
    return NULL;
}

// The table of ops

typedef struct {
    pg_translator *translate;
    size_t operands; // the most that it knows of: a further one, as attention's sinks, would change the meaning
    bool (*claims)(const ggml_tensor *node); // any condition of its own
    size_t indices;                          // the operand that is integers, if not 0
} handler;

static handler handler_of(const ggml_tensor *node) {
    static const handler handlers[GGML_OP_COUNT] = {
        [GGML_OP_NORM] = {norm, 1},
        [GGML_OP_RMS_NORM] = {norm, 1},
        [GGML_OP_SUM_ROWS] = {reduction, 1},
        [GGML_OP_MEAN] = {reduction, 1},
        [GGML_OP_SOFT_MAX] = {softmax, 2, claims_softmax},
        [GGML_OP_ROPE] = {rope, 3, claims_rope, 1},
        [GGML_OP_CPY] = {copy, 2},
        [GGML_OP_CONT] = {copy, 2},
        [GGML_OP_DUP] = {copy, 2},
        [GGML_OP_REPEAT] = {copy, 1},
        [GGML_OP_CONCAT] = {concatenation, 2},
        [GGML_OP_SET] = {set_part, 2},
        [GGML_OP_ACC] = {set_part, 2},
        [GGML_OP_GET_ROWS] = {get_rows, 2, NULL, 1},
        [GGML_OP_SET_ROWS] = {set_rows, 3, NULL, 1},
        [GGML_OP_MUL_MAT] = {pg_product, 2},
        [GGML_OP_MUL_MAT_ID] = {pg_expert_product, 3, pg_claims_experts, 2},
        [GGML_OP_ARGSORT] = {pg_sort, 1, pg_claims_sort},
        [GGML_OP_FLASH_ATTN_EXT] = {pg_attention, 4, pg_claims_attention},
    };
    // The host cannot feed indices that the device has yet to compute.
    if (handlers[node->op].indices == 1 && pg_root(node->src[1])->op == GGML_OP_ARGSORT)
        return (handler){pg_shares, 2, pg_claims_shares, 1};
    return pg_is_function(node) ? (handler){pg_function, 2} : handlers[node->op];
}

// A view of a quantized tensor must keep its blocks along its rows.
static bool can_read(const ggml_tensor *tensor, bool as_indices) {
    bool is_index = tensor->type == GGML_TYPE_I32 || tensor->type == GGML_TYPE_I64;
    bool is_float = tensor->type == GGML_TYPE_F32 || ggml_get_type_traits(tensor->type)->to_float;
    return tensor->type == pg_root(tensor)->type && ggml_nelements(pg_root(tensor)) <= INT32_MAX &&
           (as_indices ? is_index : is_float) && (!ggml_is_quantized(tensor->type) || ggml_is_contiguous_rows(tensor));
}

// The device does not quantize, so such a result must be state, which the host quantizes when it reads it; a copy of
// quantized values would not survive that. An op in place stays with the backend that makes its operand.
static bool can_write(const ggml_tensor *node) {
    const ggml_tensor *root = pg_root(node);
    bool is_state = root->op == GGML_OP_NONE && ggml_get_type_traits(node->type)->from_float_ref &&
                    !ggml_is_quantized(node->src[0]->type);
    return can_read(node, node->op == GGML_OP_ARGSORT) && (!ggml_is_quantized(node->type) || is_state) &&
           ggml_is_contiguous(root) && (root == node || pg_claims(root));
}

bool pg_claims(const ggml_tensor *node) {
    if (!pg_has_work(node))
        return true;
    handler op = handler_of(node);
    if (!op.translate || !can_write(node))
        return false;
    for (size_t i = 0; i < GGML_MAX_SRC; i++)
        if (node->src[i] && (i >= op.operands || !can_read(node->src[i], i && i == op.indices)))
            return false;
    return !op.claims || op.claims(node);
}

static void record_node(pg_recorder *recorder, const ggml_tensor *node) {
    // A client over RPC sends every node, without asking.
    if (!PG_STEP(recorder, pg_claims(node)
                               ? PEN_OK
                               : pg_fail(recorder->err, PEN_ERR_UNSUPPORTED, "%s: the device does not take this %s",
                                         node->name, ggml_op_desc(node))))
        return;
    pen_tensor *values = handler_of(node).translate(recorder, node);
    if (values)
        pg_store(recorder, pg_view_of(node), values);
}

pen_status pg_record_graph(pg_card *card, struct ggml_cgraph *graph, pg_recording *recording, pen_error *err) {
    pg_recorder recorder = {card, recording, graph, .err = err};
    for (; recorder.status == PEN_OK && recorder.at < ggml_graph_n_nodes(graph); recorder.at++)
        if (pg_is_computed(ggml_graph_node(graph, recorder.at)))
            record_node(&recorder, ggml_graph_node(graph, recorder.at));
    PG_FOR_EACH (pen_tensor, value, recorder.values)
        pen_tensor_free(value);
    PG_FOR_EACH (pg_contents, contents, recorder.contents)
        free(contents);
    free(recorder.values.items);
    free(recorder.contents.items);
    return recorder.status;
}
