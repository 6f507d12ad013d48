// Matrix products and attention.
#include "nodes.h"

enum { SCALE, ALIBI_BIAS, SOFT_CAP }; // attention's parameters
enum { QUERIES, KEYS, VALUES, MASK }; // and its operands

// Each matrix of `shared` serves a run of neighbouring matrices of `own`, in both batch dimensions.
static pg_view shared_with(const ggml_tensor *shared, const ggml_tensor *own) {
    pg_view view = pg_view_of(shared);
    view.repeats_each = true;
    view.full[2] = own->ne[2];
    view.full[3] = own->ne[3];
    return view;
}

// ggml rounds the activations to the precision of the weights' type, which is what PEN_FIDELITY_WEIGHTS allows.
pen_tensor *pg_product(pg_recorder *recorder, const ggml_tensor *node) {
    const ggml_tensor *weights = node->src[0], *in = node->src[1];
    bool is_matrix = ggml_is_matrix(weights);
    pg_view left = pg_view_of(in), right = pg_swapped(shared_with(weights, is_matrix ? weights : in), 0, 1);
    if (right.root->op == GGML_OP_NONE && (ggml_is_quantized(weights->type) || (is_matrix && !weights->view_src)))
        right.form = PG_WEIGHT;
    pen_tensor *a = is_matrix ? pg_load_rows(recorder, left) : pg_load(recorder, left, PG_BATCHES(left));
    pen_tensor *b = is_matrix ? pg_load_rows(recorder, right) : pg_load(recorder, right, PG_BATCHES(right));
    return PG_OP(recorder, pen_matmul, a, b, &(pen_matmul_options){.fidelity = PEN_FIDELITY_WEIGHTS});
}

pg_form pg_table_form(const pg_recorder *recorder, const ggml_tensor *node) {
    const ggml_tensor *root = pg_root(node);
    bool by_columns = node->ne[0] == 1 && ggml_is_matrix(root) && ggml_nelements(node) == ggml_nelements(root) &&
                      ggml_is_matrix(node) && node->src[1]->ne[0] % root->ne[0] == 0 && root->ne[0] > 1;
    for (int i = recorder->at + 1; root->type != GGML_TYPE_F32 && i < ggml_graph_n_nodes(recorder->graph); i++) {
        const ggml_tensor *later = ggml_graph_node(recorder->graph, i);
        if (later->op == GGML_OP_MUL_MAT && pg_root(later->src[0]) == root)
            return by_columns ? PG_TRANSPOSED_CACHE : PG_CACHE;
        if (later->op == GGML_OP_FLASH_ATTN_EXT &&
            (pg_root(later->src[KEYS]) == root || pg_root(later->src[VALUES]) == root))
            return ggml_is_quantized(later->src[KEYS]->type) && ggml_is_quantized(later->src[VALUES]->type)
                       ? PG_NARROW_CACHE
                       : PG_CACHE;
    }
    return PG_PLAIN;
}

bool pg_claims_attention(const ggml_tensor *node) {
    return pg_float_parameter(node, ALIBI_BIAS) == 0 && pg_float_parameter(node, SOFT_CAP) == 0 &&
           node->src[KEYS]->ne[2] == node->src[VALUES]->ne[2];
}

// From [width, tokens, heads, sequences] to a row for each token, with its heads side by side.
static pen_tensor *load_heads(pg_recorder *recorder, const ggml_tensor *node, size_t operand) {
    const ggml_tensor *tensor = node->src[operand];
    pg_view view = pg_swapped(pg_view_of(tensor), 1, 2);
    view.repeats_each = true;
    view.full[3] = node->ne[3];
    pen_tensor_spec shape = {PEN_SHAPE(node->ne[3], tensor->ne[1], tensor->ne[0] * tensor->ne[2]), PEN_BFP8};
    pen_tensor *rows = pg_load(recorder, view, shape);
    if (!rows || tensor->type == GGML_TYPE_F32 || pen_tensor_describe(rows)->format != PEN_FP32)
        return rows;
    return PG_INTO(recorder, pg_value(recorder, (pen_tensor_spec){.format = PEN_BF16, .infer = PEN_INFER_SHAPE}),
                   pen_copy, rows);
}

// A mask may have spare rows, and it repeats over heads and sequences.
pen_tensor *pg_load_mask(pg_recorder *recorder, const ggml_tensor *mask, const ggml_tensor *served) {
    if (!mask)
        return NULL;
    pg_view view = pg_view_of(mask);
    view.ne[1] = view.full[1] = served->ne[1];
    for (size_t i = 2; i < GGML_MAX_DIMS; i++)
        view.full[i] = view.ne[i] > 1 ? served->ne[i] : 1;
    return pg_load(recorder, view, PG_BATCHES(view));
}

pen_tensor *pg_attention(pg_recorder *recorder, const ggml_tensor *node) {
    pen_tensor *queries = load_heads(recorder, node, QUERIES), *keys = load_heads(recorder, node, KEYS);
    pen_tensor *values = load_heads(recorder, node, VALUES);
    pen_attention_options options = {pg_load_mask(recorder, node->src[MASK], node->src[QUERIES]),
                                     pg_float_parameter(node, SCALE), .heads = (uint32_t)node->ne[1]};
    return PG_OP(recorder, pen_scaled_dot_product_attention, queries, keys, values, &options);
}
