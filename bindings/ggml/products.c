// Matrix products and attention.
#include <math.h>

#include "nodes.h"

enum { WIDEST_HEAD = 256 };           // pen_attention's limit
enum { SCALE, ALIBI_BIAS, SOFT_CAP }; // attention's parameters

#define LEAST_SCALE 0x1p-100f // pen_attention's limits
#define MOST_SCALE 0x1p100f

// ggml multiplies each matrix of `shared` with a run of neighbouring matrices of `own`, in both batch dimensions.
// With each of them split in two, that is NumPy's broadcasting.
static pen_tensor_spec batch_of(const ggml_tensor *shared, const ggml_tensor *own, size_t rows, size_t cols) {
    const int64_t *ne = shared->ne;
    return PG_SHAPE(ne[3], own->ne[3] / ne[3], ne[2], own->ne[2] / ne[2], rows, cols);
}

static pen_tensor *load_batch(pg_recorder *recorder, const ggml_tensor *shared, const ggml_tensor *own) {
    return pg_load(recorder, own, batch_of(shared, own, own->ne[1], own->ne[0]));
}

// `own` times the transpose of `shared`, for views of any kind.
static pen_tensor *multiply_batches(pg_recorder *recorder, const ggml_tensor *shared, const ggml_tensor *own) {
    pen_tensor *left = load_batch(recorder, shared, own), *upright = load_batch(recorder, shared, shared);
    pen_tensor_spec spec = batch_of(shared, shared, shared->ne[0], shared->ne[1]);
    spec.format = upright ? pen_tensor_describe(upright)->format : PEN_FP32;
    pen_tensor *right = pg_scratch(recorder, spec);
    pen_tensor *product = pg_scratch(recorder, batch_of(shared, own, own->ne[1], shared->ne[1]));
    PG_DO(recorder, pen_transpose, right, upright);
    PG_DO(recorder, pen_matmul, product, left, right, (&(pen_matmul_options){.fidelity = PEN_HIFI4}));
    return product;
}

// The matrix as a right operand, or NULL if it is not kept as one.
static pen_tensor *as_weight(pg_recorder *recorder, const ggml_tensor *matrix) {
    if (!pg_is_leaf(matrix) || !ggml_is_matrix(matrix) || !ggml_is_contiguous(matrix))
        return NULL;
    const pg_region *region = pg_use(recorder, matrix, PG_WEIGHT);
    bool fits = region && region->cols == (size_t)matrix->ne[0] && region->rows == (size_t)matrix->ne[1];
    return fits && region->form == PG_WEIGHT ? region->tensor : NULL;
}

void pg_record_product(pg_recorder *recorder, const ggml_tensor *node) {
    pen_tensor *weight = as_weight(recorder, node->src[0]);
    if (!weight) {
        pen_tensor *product = multiply_batches(recorder, node->src[0], node->src[1]);
        pen_tensor *out = pg_result(recorder, node, node->ne[0], PG_PLAIN);
        PG_DO(recorder, pen_copy_strided, out, product, NULL);
        return;
    }
    const ggml_tensor *addend = pg_absorb(recorder, node, GGML_OP_ADD, false);
    // For a block float that takes 7 bits of an activation, as many as ggml keeps for quantized weights.
    pen_matmul_options options = {.addend = addend ? pg_load(recorder, addend, pg_rows_of(addend)) : NULL,
                                  .fidelity = PEN_FIDELITY_WEIGHTS};
    pen_tensor *in = pg_load(recorder, node->src[1], pg_rows_of(node->src[1]));
    pen_tensor *out = pg_result(recorder, node, node->ne[0], PG_PLAIN);
    PG_DO(recorder, pen_matmul, out, in, weight, &options);
}

// Queries, keys and values are [width, tokens, heads, sequences], and the result is [width, heads, tokens, sequences].
typedef struct {
    const ggml_tensor *queries, *keys, *values, *mask;
} attention;

static attention operands_of(const ggml_tensor *node) {
    return (attention){node->src[0], node->src[1], node->src[2], node->src[3]};
}

bool pg_claims_attention(const ggml_tensor *node) {
    attention a = operands_of(node);
    bool plain_mask = !a.mask || (a.mask->ne[2] == 1 && (a.mask->ne[3] == 1 || a.mask->ne[3] == node->ne[3]));
    return plain_mask && pg_float_parameter(node, ALIBI_BIAS) == 0 && pg_float_parameter(node, SOFT_CAP) == 0 &&
           a.keys->ne[2] == a.values->ne[2] && a.keys->ne[3] == a.values->ne[3];
}

static ggml_tensor swap_tokens_and_heads(const ggml_tensor *tensor) {
    ggml_tensor swapped = *tensor;
    swapped.view_src = (ggml_tensor *)pg_root(tensor);
    for (size_t i = 1; i <= 2; i++) {
        swapped.ne[i] = tensor->ne[3 - i];
        swapped.nb[i] = tensor->nb[3 - i];
    }
    return swapped;
}

// The cache in which these keys or values are whole rows from `*first` on, with their heads side by side; else NULL.
static pen_tensor *as_cache(pg_recorder *recorder, const ggml_tensor *tensor, uint32_t *first) {
    const pg_region *region = pg_use(recorder, tensor, PG_PLAIN);
    ggml_tensor rows = swap_tokens_and_heads(tensor);
    if (!region || region->form != PG_CACHE || !ggml_is_contiguous(&rows) ||
        region->cols != (size_t)(rows.ne[0] * rows.ne[1]))
        return NULL;
    size_t offset = (uintptr_t)tensor->data - region->address, row_bytes = region->bytes / region->rows;
    *first = (uint32_t)(offset / row_bytes);
    return offset % (row_bytes * PEN_TILE) == 0 ? region->tensor : NULL;
}

// llama.cpp writes its mask in fp32, and has the graph cast it.
static const ggml_tensor *mask_before_cast(const pg_recorder *recorder, const ggml_tensor *mask) {
    for (int i = 0; mask->op == GGML_OP_CPY && i < ggml_graph_n_nodes(recorder->graph); i++)
        if (ggml_graph_node(recorder->graph, i) == mask && ggml_are_same_shape(mask->src[0], mask))
            return mask->src[0];
    return mask;
}

static const pg_feed *find_mask(const pg_recorder *recorder, const ggml_tensor *mask) {
    for (uint32_t i = 0; i < recorder->variables; i++)
        if (recorder->masks[i].tensor == mask)
            return recorder->masks[i].feed;
    return NULL;
}

void pg_prepare_attention(pg_recorder *recorder, const ggml_tensor *node) {
    attention a = operands_of(node);
    const ggml_tensor *caches[] = {pg_root(a.keys), pg_root(a.values)};
    for (size_t i = 0; i < sizeof caches / sizeof caches[0]; i++)
        if (pg_is_leaf(caches[i]) && !ggml_is_quantized(caches[i]->type))
            pg_use(recorder, caches[i], PG_CACHE);
    if (!a.mask || recorder->variables == PEN_MAX_VARIABLES || find_mask(recorder, a.mask))
        return;
    const ggml_tensor *written = mask_before_cast(recorder, a.mask);
    if (!pg_is_leaf(written) || (written->type != GGML_TYPE_F32 && written->type != GGML_TYPE_F16))
        return;
    recorder->masks[recorder->variables].tensor = a.mask;
    recorder->masks[recorder->variables].feed = pg_feed_for(recorder, PG_FEED_MASK, written, NULL);
    recorder->variables++;
}

static bool suits_one_step(const ggml_tensor *node, attention a) {
    float scale = pg_float_parameter(node, SCALE);
    int64_t width = a.keys->ne[0], tokens = a.queries->ne[1];
    return node->ne[3] == 1 && width % PEN_TILE == 0 && width <= WIDEST_HEAD && a.values->ne[0] == width &&
           a.mask->ne[1] == tokens && a.mask->ne[0] % PEN_TILE == 0 && tokens <= a.mask->ne[0] &&
           scale >= LEAST_SCALE && scale <= MOST_SCALE;
}

// False, with nothing recorded, if pen_attention_apart cannot do this node.
static bool record_in_one_step(pg_recorder *recorder, const ggml_tensor *node, attention a) {
    const pg_feed *mask = find_mask(recorder, a.mask);
    if (!mask || mask->mask == PG_MASK_OTHER || !suits_one_step(node, a))
        return false;
    pen_attention_inputs inputs = {.width = (uint32_t)a.keys->ne[0],
                                   .scale = pg_float_parameter(node, SCALE),
                                   .position = {0, PEN_VARIABLE(mask->variable)},
                                   .mask = mask->tensor};
    uint32_t first_value = 0;
    inputs.keys = as_cache(recorder, a.keys, &inputs.first);
    inputs.values = as_cache(recorder, a.values, &first_value);
    if (!inputs.keys || !inputs.values || inputs.first != first_value ||
        ggml_nelements(pg_root(a.keys)) != ggml_nelements(pg_root(a.values)))
        return false;
    ggml_tensor by_token = swap_tokens_and_heads(a.queries);
    size_t cols = node->ne[0] * node->ne[1];
    pen_tensor *queries = pg_load(recorder, &by_token, PG_SHAPE(node->ne[2], cols));
    pen_tensor *out = pg_result(recorder, node, cols, PG_NARROW);
    PG_DO(recorder, pen_attention_apart, out, queries, &inputs);
    return true;
}

static pen_tensor *load_mask(pg_recorder *recorder, attention a) {
    if (!a.mask)
        return NULL;
    ggml_tensor unpadded = *a.mask;
    size_t tokens = unpadded.ne[1] = a.queries->ne[1], keys = unpadded.ne[0], sequences = a.keys->ne[3];
    return pg_load(recorder, &unpadded,
                   unpadded.ne[3] == 1 ? PG_SHAPE(tokens, keys)
                                       : PG_SHAPE(sequences, unpadded.ne[3] / sequences, 1, 1, tokens, keys));
}

void pg_record_attention(pg_recorder *recorder, const ggml_tensor *node) {
    attention a = operands_of(node);
    if (record_in_one_step(recorder, node, a))
        return;
    size_t width = node->ne[0], heads = node->ne[1], tokens = node->ne[2];
    pen_tensor *scores = multiply_batches(recorder, a.keys, a.queries), *mask = load_mask(recorder, a);
    PG_DO(recorder, pen_masked_softmax, scores, scores, mask, pg_float_parameter(node, SCALE));
    pen_tensor *values = load_batch(recorder, a.values, a.values);
    pen_tensor *by_head = pg_scratch(recorder, batch_of(a.values, a.queries, tokens, width));
    PG_DO(recorder, pen_matmul, by_head, scores, values, NULL);
    pen_strided by_token = {PEN_SHAPE(node->ne[3], tokens, heads, width),
                            .strides = {heads * tokens * width, width, tokens * width, 1}};
    pen_tensor *out = pg_result(recorder, node, heads * width, PG_PLAIN);
    PG_DO(recorder, pen_copy_strided, out, by_head, &by_token);
}
