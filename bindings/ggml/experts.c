// Mixtures of experts. llama.cpp sorts each token's scores, views the first few indices, and gives that view to
// GET_ROWS for the experts' shares and to MUL_MAT_ID for their products.
#include "nodes.h"

enum { WEIGHTS, INPUT, CHOSEN }; // MUL_MAT_ID's operands

bool pg_claims_sort(const ggml_tensor *node) {
    return node->op_params[0] == GGML_SORT_ORDER_DESC && node->ne[0] <= PEN_MAX_TOP_K;
}

static pen_tensor *largest(pg_recorder *recorder, const pen_tensor *scores, const ggml_tensor *indices) {
    pen_tensor_spec spec = {PEN_SHAPE(ggml_nrows(indices), indices->ne[0]), .order = PEN_STORE_ROWS,
                            .infer = PEN_INFER_FORMAT};
    pen_tensor *found = pg_value(recorder, spec);
    return PG_STEP(recorder, pen_top_k(recorder->recording->program, NULL, found, scores, recorder->err)) ? found
                                                                                                          : NULL;
}

// A view of each row's first indices is a top-k of its own, and the compiler drops the whole sort if nothing reads it.
pen_tensor *pg_sort(pg_recorder *recorder, const ggml_tensor *node) {
    pen_tensor *scores = pg_load_rows(recorder, pg_view_of(node->src[0]));
    for (int i = recorder->at + 1; i < ggml_graph_n_nodes(recorder->graph); i++) {
        const ggml_tensor *view = ggml_graph_node(recorder->graph, i);
        if (view->op == GGML_OP_VIEW && view->view_src == node && view->data == node->data && ggml_is_matrix(view) &&
            view->ne[0] && view->ne[1] == ggml_nrows(node) && view->nb[1] == node->nb[1])
            pg_note_integers(recorder, view, largest(recorder, scores, view));
    }
    return largest(recorder, scores, node);
}

bool pg_claims_shares(const ggml_tensor *node) {
    const ggml_tensor *table = node->src[0], *chosen = node->src[1];
    return node->op == GGML_OP_GET_ROWS && table->ne[0] == 1 && ggml_is_matrix(chosen) && table->ne[3] == 1 &&
           table->ne[2] == chosen->ne[1];
}

pen_tensor *pg_shares(pg_recorder *recorder, const ggml_tensor *node) {
    const ggml_tensor *table = node->src[0];
    pen_tensor *scores = pg_load(recorder, pg_view_of(table), PG_SHAPE(table->ne[2], table->ne[1]));
    pen_tensor *chosen = pg_load_integers(recorder, node->src[1]);
    return PG_OP(recorder, pen_gather, scores, -1, chosen);
}

bool pg_claims_experts(const ggml_tensor *node) {
    const ggml_tensor *weights = node->src[WEIGHTS], *chosen = node->src[CHOSEN];
    return weights->op == GGML_OP_NONE && !weights->view_src && ggml_is_contiguous(weights) &&
           pg_weight_format(weights->type) != PEN_FP32 && weights->ne[0] <= PEN_MAX_EXPERT_DEPTH &&
           weights->ne[2] <= PEN_MAX_EXPERTS && ggml_nelements(chosen) <= PEN_MAX_EXPERT_CHOICES &&
           (node->src[INPUT]->ne[1] == 1 || node->src[INPUT]->ne[1] == chosen->ne[0]);
}

pen_tensor *pg_expert_product(pg_recorder *recorder, const ggml_tensor *node) {
    const ggml_tensor *in = node->src[INPUT];
    pen_tensor *rows = pg_load(recorder, pg_view_of(in), PG_SHAPE(in->ne[2], in->ne[1] * in->ne[0]));
    pen_tensor *weights = pg_load_as(recorder, node->src[WEIGHTS], PG_EXPERTS);
    pen_tensor *chosen = pg_load_integers(recorder, node->src[CHOSEN]);
    return PG_OP(recorder, pen_expert_matmul, rows, weights, chosen);
}
