#include "graph/node.h"

pen_status pen_emit_matvec(pen_steps *steps, const pen_node *node, pen_error *err) {
    pen_matvec_tensors tensors = {node->in[PEN_MATVEC_LEFT_INPUT], node->in[PEN_MATVEC_NORM_WEIGHT_INPUT],
                                  node->in[PEN_MATVEC_INDICES_INPUT], node->out,
                                  .operands = node->in + PEN_MATVEC_FIRST_OPERAND};
    while (tensors.out_count < PEN_NODE_OUTPUTS && node->out[tensors.out_count])
        tensors.out_count++;
    return pen_lower_matvec(steps, &tensors, &node->matvec, err);
}
