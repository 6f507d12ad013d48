// For patterns: element-wise nodes as they were recorded, each one function of tensors and constants.
#ifndef PEN_GRAPH_COMPILER_CALLS_H
#define PEN_GRAPH_COMPILER_CALLS_H

#include "graph/compiler/graph.h"

typedef struct {
    pen_instruction *at;
    pen_function function;
    pen_operand operands[PEN_MAX_ARITY]; // a constant has no tensor
} pen_call;

// False unless the node is one function, with a result in fp32 or bf16.
bool pen_call_at(pen_instruction *at, pen_call *call);

// The same for the node that makes a value, if `user` would find in its operands what it found.
bool pen_call_of(const pen_graph *graph, const pen_tensor *value, const pen_instruction *user, pen_call *call);

// Whether the call is tensor * factor + offset, with constants for those two.
typedef struct {
    const pen_tensor *tensor;
    double factor, offset;
} pen_affine;

bool pen_call_is_affine(const pen_call *call, pen_affine *affine);

static inline bool pen_call_is_binary(const pen_call *call, pen_function function) {
    return call->function == function && call->operands[0].tensor && call->operands[1].tensor;
}

// Whether rounding to this tensor's format is only what any op's result gets, which a fused op may skip.
static inline bool pen_is_plain_float(const pen_tensor *tensor) {
    return tensor->spec.format == PEN_FP32 || tensor->spec.format == PEN_BF16;
}

#endif
