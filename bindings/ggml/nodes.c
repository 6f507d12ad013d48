#include "nodes.h"

static bool is_float(const ggml_tensor *tensor) {
    return tensor->type == GGML_TYPE_F32 || tensor->type == GGML_TYPE_F16 || tensor->type == GGML_TYPE_BF16;
}

static bool has_work(const ggml_tensor *node) {
    return node->op != GGML_OP_NONE && node->op != GGML_OP_VIEW && node->op != GGML_OP_RESHAPE &&
           node->op != GGML_OP_PERMUTE && node->op != GGML_OP_TRANSPOSE && !ggml_is_empty(node);
}

static pen_tensor *rows(pg_recorder *recorder, const ggml_tensor *tensor) {
    return pg_load(recorder, tensor, pg_rows_of(tensor));
}

static pen_tensor *result(pg_recorder *recorder, const ggml_tensor *node) {
    return pg_result(recorder, node, node->ne[0], PG_PLAIN);
}

static bool is_row_of(const ggml_tensor *tensor, const ggml_tensor *whole) {
    return ggml_nrows(tensor) == 1 && tensor->ne[0] == whole->ne[0];
}

// An operand that Penrose's ops can broadcast to `whole`.
static pen_tensor *repeated(pg_recorder *recorder, const ggml_tensor *tensor, const ggml_tensor *whole) {
    return is_row_of(tensor, whole) ? rows(recorder, tensor) : pg_load_repeated(recorder, tensor, whole);
}

const ggml_tensor *pg_absorb(pg_recorder *recorder, const ggml_tensor *node, enum ggml_op op, bool only_a_row) {
    if (recorder->next == ggml_graph_n_nodes(recorder->graph))
        return NULL;
    const ggml_tensor *next = ggml_graph_node(recorder->graph, recorder->next), *other = next->src[1];
    if (next->op != op || next->src[0] != node || next->data != node->data || next->type != node->type ||
        !pg_claims(next) || pg_root(other)->data == node->data ||
        !(is_row_of(other, node) || (!only_a_row && ggml_are_same_shape(other, node))))
        return NULL;
    recorder->next++;
    return other;
}

// Element by element

static void record_binary(pg_recorder *recorder, const ggml_tensor *node) {
    static __typeof__(pen_add) *const ops[] = {[GGML_OP_ADD] = pen_add,
                                               [GGML_OP_SUB] = pen_subtract,
                                               [GGML_OP_MUL] = pen_multiply,
                                               [GGML_OP_DIV] = pen_divide};
    pen_tensor *a = rows(recorder, node->src[0]), *b = repeated(recorder, node->src[1], node);
    pen_tensor *out = result(recorder, node);
    PG_DO(recorder, ops[node->op], out, a, b);
}

static void record_scale(pg_recorder *recorder, const ggml_tensor *node) {
    pen_tensor *in = rows(recorder, node->src[0]), *out = result(recorder, node);
    PG_DO(recorder, pen_scale, out, in, pg_float_parameter(node, 0), pg_float_parameter(node, 1));
}

// Of a unary or a gated node; PEN_IDENTITY if Penrose lacks it.
static pen_function function_of(const ggml_tensor *node) {
    static const pen_function unary[GGML_UNARY_OP_COUNT] = {
        [GGML_UNARY_OP_RELU] = PEN_RELU,       [GGML_UNARY_OP_SILU] = PEN_SILU,
        [GGML_UNARY_OP_SIGMOID] = PEN_SIGMOID, [GGML_UNARY_OP_GELU] = PEN_GELU_TANH,
        [GGML_UNARY_OP_GELU_ERF] = PEN_GELU,   [GGML_UNARY_OP_SOFTPLUS] = PEN_SOFTPLUS,
        [GGML_UNARY_OP_EXP] = PEN_EXP};
    static const pen_function gated[GGML_GLU_OP_COUNT] = {[GGML_GLU_OP_REGLU] = PEN_RELU,
                                                          [GGML_GLU_OP_SWIGLU] = PEN_SILU,
                                                          [GGML_GLU_OP_GEGLU] = PEN_GELU_TANH,
                                                          [GGML_GLU_OP_GEGLU_ERF] = PEN_GELU};
    return node->op == GGML_OP_GLU ? gated[ggml_get_glu_op(node)] : unary[ggml_get_unary_op(node)];
}

static bool claims_function(const ggml_tensor *node) {
    return function_of(node) != PEN_IDENTITY;
}

static void record_unary(pg_recorder *recorder, const ggml_tensor *node) {
    pen_tensor *in = rows(recorder, node->src[0]), *out = result(recorder, node);
    PG_DO(recorder, pen_apply, out, in, function_of(node));
}

static pen_tensor *half_of_each_row(pg_recorder *recorder, const ggml_tensor *tensor, bool second) {
    ggml_tensor half = *tensor;
    half.ne[0] /= 2;
    half.data = (char *)tensor->data + (second ? half.ne[0] * half.nb[0] : 0);
    half.view_src = (ggml_tensor *)pg_root(tensor);
    return rows(recorder, &half);
}

static void record_gate(pg_recorder *recorder, const ggml_tensor *node) {
    const ggml_tensor *first = node->src[0], *second = node->src[1];
    bool swapped = node->op_params[1];
    pen_tensor *gate = second ? rows(recorder, first) : half_of_each_row(recorder, first, swapped);
    pen_tensor *up = second ? rows(recorder, second) : half_of_each_row(recorder, first, !swapped);
    pen_tensor *out = result(recorder, node);
    PG_DO(recorder, pen_gate, out, gate, up, function_of(node));
}

// Along rows

static void record_norm(pg_recorder *recorder, const ggml_tensor *node) {
    const ggml_tensor *factor = pg_absorb(recorder, node, GGML_OP_MUL, true);
    pen_tensor *in = rows(recorder, node->src[0]), *weight = factor ? rows(recorder, factor) : NULL;
    pen_tensor *out = result(recorder, node);
    if (node->op == GGML_OP_RMS_NORM)
        PG_DO(recorder, pen_rms_norm, out, in, weight, pg_float_parameter(node, 0));
    else
        PG_DO(recorder, pen_layer_norm, out, in, weight, NULL, pg_float_parameter(node, 0));
}

static void record_reduction(pg_recorder *recorder, const ggml_tensor *node) {
    pen_tensor *in = rows(recorder, node->src[0]), *out = result(recorder, node);
    PG_DO(recorder, pen_reduce, out, in, node->op == GGML_OP_MEAN ? PEN_MEAN : PEN_SUM);
}

// Not with ALiBi.
static bool claims_softmax(const ggml_tensor *node) {
    return pg_float_parameter(node, 1) == 0;
}

static void record_softmax(pg_recorder *recorder, const ggml_tensor *node) {
    pen_tensor *in = rows(recorder, node->src[0]), *mask = NULL;
    if (node->src[1]) {
        ggml_tensor unpadded = *node->src[1];
        unpadded.ne[1] = node->ne[1];
        mask = repeated(recorder, &unpadded, node);
    }
    pen_tensor *out = result(recorder, node);
    PG_DO(recorder, pen_masked_softmax, out, in, mask, pg_float_parameter(node, 0));
}

enum { WIDEST_HEAD_BY_HALVES = 1024 }; // pen_rope_halves holds whole heads in L1

// The host reads the divisors of the frequencies before the run, so no node may make them.
static bool claims_rope(const ggml_tensor *node) {
    int32_t mode = node->op_params[PG_ROPE_MODE];
    bool suits_halves = node->op_params[PG_ROPE_WIDTH] == node->ne[0] && node->ne[0] <= WIDEST_HEAD_BY_HALVES;
    return (mode == GGML_ROPE_TYPE_NORMAL || (mode == GGML_ROPE_TYPE_NEOX && suits_halves)) && node->ne[0] % 2 == 0 &&
           !node->op_params[PG_ROPE_FIRST_COLUMN] && (!node->src[2] || pg_is_leaf(node->src[2]));
}

static void record_rope(pg_recorder *recorder, const ggml_tensor *node) {
    size_t cols = node->ne[0] * node->ne[1];
    const pg_feed *angles = pg_feed_for(recorder, PG_FEED_ANGLES, node->src[1], node);
    pen_tensor *in = pg_load(recorder, node->src[0], PG_SHAPE(node->ne[2] * node->ne[3], cols));
    pen_tensor *out = pg_result(recorder, node, cols, PG_PLAIN);
    bool halves = node->op_params[PG_ROPE_MODE] == GGML_ROPE_TYPE_NEOX;
    PG_DO(recorder, (halves ? pen_rope_halves : pen_rope), out, in, angles->tensor);
}

// Moving values

static void record_copy(pg_recorder *recorder, const ggml_tensor *node) {
    pen_tensor *in = pg_load(recorder, node->src[0], pg_rows_of(node)), *out = result(recorder, node);
    PG_DO(recorder, pen_copy, out, in);
}

static void record_repeat(pg_recorder *recorder, const ggml_tensor *node) {
    pen_tensor *in = repeated(recorder, node->src[0], node), *out = result(recorder, node);
    PG_DO(recorder, pen_copy, out, in);
}

static void record_get_rows(pg_recorder *recorder, const ggml_tensor *node) {
    const pg_feed *indices = pg_feed_for(recorder, PG_FEED_ROWS, node->src[1], node->src[0]);
    pen_tensor *table = rows(recorder, node->src[0]), *out = result(recorder, node);
    PG_DO(recorder, pen_embedding, out, table, indices->tensor);
}

static void record_set_rows(pg_recorder *recorder, const ggml_tensor *node) {
    if (ggml_is_empty(node->src[0]))
        return;
    const pg_feed *indices = pg_feed_for(recorder, PG_FEED_ROWS, node->src[1], node);
    pen_tensor *in = rows(recorder, node->src[0]), *table = rows(recorder, node);
    pg_region *region = pg_use(recorder, node, PG_PLAIN);
    PG_DO(recorder, pen_put_rows, table, in, indices->tensor);
    if (!region || table == region->tensor) {
        pg_write(recorder, region);
        return;
    }
    pen_tensor *out = pg_result(recorder, node, region->cols, PG_PLAIN);
    PG_DO(recorder, pen_copy_strided, out, table, NULL);
}

// The table of ops

typedef struct {
    void (*record)(pg_recorder *recorder, const ggml_tensor *node);
    size_t operands; // the most that it knows of: a further one, as attention's sinks, would change the meaning
    bool (*claims)(const ggml_tensor *node); // any condition of its own
    bool indexed;                            // its second operand is integers
} handler;

static const handler handlers[GGML_OP_COUNT] = {
    [GGML_OP_ADD] = {record_binary, 2},
    [GGML_OP_SUB] = {record_binary, 2},
    [GGML_OP_MUL] = {record_binary, 2},
    [GGML_OP_DIV] = {record_binary, 2},
    [GGML_OP_SCALE] = {record_scale, 1},
    [GGML_OP_UNARY] = {record_unary, 1, claims_function},
    [GGML_OP_GLU] = {record_gate, 2, claims_function},
    [GGML_OP_NORM] = {record_norm, 1},
    [GGML_OP_RMS_NORM] = {record_norm, 1},
    [GGML_OP_SUM_ROWS] = {record_reduction, 1},
    [GGML_OP_MEAN] = {record_reduction, 1},
    [GGML_OP_SOFT_MAX] = {record_softmax, 2, claims_softmax},
    [GGML_OP_ROPE] = {record_rope, 3, claims_rope, true},
    [GGML_OP_CPY] = {record_copy, 2},
    [GGML_OP_CONT] = {record_copy, 2},
    [GGML_OP_DUP] = {record_copy, 2},
    [GGML_OP_REPEAT] = {record_repeat, 1},
    [GGML_OP_GET_ROWS] = {record_get_rows, 2, NULL, true},
    [GGML_OP_SET_ROWS] = {record_set_rows, 3, NULL, true},
    [GGML_OP_MUL_MAT] = {pg_record_product, 2},
    [GGML_OP_FLASH_ATTN_EXT] = {pg_record_attention, 4, pg_claims_attention},
};

static bool can_read(const ggml_tensor *tensor, bool as_indices) {
    bool is_index = tensor->type == GGML_TYPE_I32 || tensor->type == GGML_TYPE_I64;
    return tensor->type == pg_root(tensor)->type && ggml_nelements(pg_root(tensor)) <= INT32_MAX &&
           (as_indices ? is_index : pg_type_is_float(tensor->type));
}

// A result is a region of its own, so it cannot be a part of another tensor.
static bool can_write(const ggml_tensor *node) {
    return is_float(node) && can_read(node, false) && ggml_is_contiguous(node) &&
           ggml_nbytes(node) == ggml_nbytes(pg_root(node));
}

bool pg_claims(const ggml_tensor *node) {
    if (!has_work(node))
        return true;
    const handler *op = &handlers[node->op];
    if (!op->record || !can_write(node))
        return false;
    for (size_t i = 0; i < GGML_MAX_SRC; i++)
        if (node->src[i] && (i >= op->operands || !can_read(node->src[i], op->indexed && i == 1)))
            return false;
    return !op->claims || op->claims(node);
}

static void record_node(pg_recorder *recorder, const ggml_tensor *node) {
    // A client over RPC sends every node, without asking.
    if (!pg_claims(node))
        recorder->status = pg_fail(recorder->err, PEN_ERR_UNSUPPORTED, "%s: the device does not take this %s",
                                   node->name, ggml_op_desc(node));
    else if (has_work(node))
        handlers[node->op].record(recorder, node);
    pg_end_node(recorder);
}

pen_status pg_record_graph(pen_device *device, struct ggml_cgraph *graph, pg_recording *recording, pen_error *err) {
    pg_recorder recorder = {device, recording, graph, .err = err};
    for (int i = 0; i < ggml_graph_n_nodes(graph); i++) {
        const ggml_tensor *node = ggml_graph_node(graph, i);
        if (node->op == GGML_OP_FLASH_ATTN_EXT && has_work(node) && pg_claims(node))
            pg_prepare_attention(&recorder, node);
    }
    while (recorder.status == PEN_OK && recorder.next < ggml_graph_n_nodes(graph))
        record_node(&recorder, ggml_graph_node(graph, recorder.next++));
    pg_end_graph(&recorder);
    return recorder.status;
}
