// RoPE as transformers writes it, where a and b are the two halves of x's last dimension:
//
//     x * cos + concatenate(-b, a) * sin
//
// It runs before views are composed, while the halves are still views of x itself.
#include "graph/compiler/calls.h"
#include "graph/compiler/passes.h"
#include "ops/op.h"
#include "ops/strided.h"

static const pen_tensor *negated(const pen_graph *graph, const pen_tensor *value, const pen_instruction *root) {
    pen_call call;
    pen_affine affine;
    if (!pen_call_of(graph, value, root, &call))
        return NULL;
    if (call.function == PEN_NEGATIVE)
        return call.operands[0].tensor;
    return pen_call_is_affine(&call, &affine) && affine.factor == -1 && affine.offset == 0 ? affine.tensor : NULL;
}

// `which` is 0 or 1.
static bool is_half(const pen_graph *graph, const pen_tensor *value, const pen_tensor *x, uint32_t which,
                    const pen_instruction *root) {
    const pen_instruction *view = pen_graph_producer(graph, value, PEN_NODE_view);
    if (!view || view->node.in[0] != x || !pen_is_plain_float(value) || !pen_graph_can_delay(graph, view, root))
        return false;
    pen_strided half = pen_strided_of(&x->spec);
    half.shape[half.rank - 1] /= 2;
    half.offset = which * half.shape[half.rank - 1];
    return 2 * value->tiles.cols == x->tiles.cols && pen_strided_equal(&half, &view->node.layout.view);
}

static bool is_rotated(const pen_graph *graph, const pen_tensor *value, const pen_tensor *x,
                       const pen_instruction *root) {
    const pen_instruction *join = pen_graph_producer(graph, value, PEN_NODE_concatenate);
    return join && x->spec.rank && !join->node.in[2] && pen_op_same_shape(value, x) && pen_is_plain_float(value) &&
           is_half(graph, negated(graph, join->node.in[0], root), x, 1, root) &&
           is_half(graph, join->node.in[1], x, 0, root);
}

// Any operand of the two products may be x.
static bool take_products(pen_graph *graph, pen_instruction *root, const pen_call *plain, const pen_call *turned) {
    for (uint32_t i = 0; i < 2; i++)
        for (uint32_t j = 0; j < 2; j++) {
            const pen_tensor *x = plain->operands[i].tensor, *cosines = plain->operands[!i].tensor;
            pen_node node = {PEN_NODE_rope_halves, .out = {root->node.out[0]},
                             .in = {x, cosines, turned->operands[!j].tensor}};
            if (cosines->tiles.cols == x->tiles.cols && is_rotated(graph, turned->operands[j].tensor, x, root))
                return pen_graph_try(graph, root, &node);
        }
    return false;
}

static bool product_of(const pen_graph *graph, const pen_call *sum, uint32_t operand, pen_call *product) {
    return pen_call_of(graph, sum->operands[operand].tensor, sum->at, product) &&
           pen_call_is_binary(product, PEN_MULTIPLY);
}

void pen_match_rope(pen_graph *graph) {
    PEN_FOR_INSTRUCTIONS (at, graph) {
        pen_call sum, a, b;
        if (pen_call_at(at, &sum) && pen_call_is_binary(&sum, PEN_ADD) && product_of(graph, &sum, 0, &a) &&
            product_of(graph, &sum, 1, &b) && !take_products(graph, at, &a, &b))
            take_products(graph, at, &b, &a);
    }
}
