#include "graph/infer.h"

#include <string.h>

#include "ops/op.h"

void pen_spec_copy_shape(pen_tensor_spec *to, const pen_tensor_spec *from) {
    to->rank = from->rank;
    memcpy(to->shape, from->shape, sizeof to->shape);
}

bool pen_spec_same_shape(const pen_tensor_spec *a, const pen_tensor_spec *b) {
    return a->rank == b->rank && memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0;
}

bool pen_spec_broadcast(pen_tensor_spec *shape, const pen_tensor_spec *other) {
    for (uint32_t back = 0; back < other->rank; back++) {
        size_t extent = other->shape[other->rank - 1 - back];
        size_t so_far = back < shape->rank ? shape->shape[shape->rank - 1 - back] : 1;
        if (so_far == 1)
            *shape = pen_op_resized(*shape, back, extent);
        else if (extent != 1 && extent != so_far)
            return false;
    }
    return true;
}

pen_status pen_infer_nothing(const pen_node *node, pen_tensor_spec results[PEN_NODE_OUTPUTS], pen_error *err) {
    (void)node, (void)results, (void)err;
    return PEN_OK;
}

pen_status pen_infer_like_input(const pen_node *node, pen_tensor_spec results[PEN_NODE_OUTPUTS], pen_error *err) {
    (void)err;
    pen_spec_copy_shape(results, &node->in[0]->spec);
    results->format = pen_result_format(node->in[0]);
    return PEN_OK;
}

pen_status pen_infer_row_values(const pen_node *node, pen_tensor_spec results[PEN_NODE_OUTPUTS], pen_error *err) {
    PEN_TRY(pen_infer_like_input(node, results, err));
    if (results->rank)
        results->shape[results->rank - 1] = 1;
    return PEN_OK;
}

pen_status pen_infer_row_indices(const pen_node *node, pen_tensor_spec results[PEN_NODE_OUTPUTS], pen_error *err) {
    PEN_TRY(pen_infer_row_values(node, results, err));
    results->format = PEN_UINT32;
    return PEN_OK;
}
