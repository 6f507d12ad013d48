// What a node of this family holds besides its tensors.
#ifndef PEN_GRAPH_OPS_MATMUL_H
#define PEN_GRAPH_OPS_MATMUL_H

#include "ops/matmul.h"

enum { PEN_MATMUL_LEFT_INPUT, PEN_MATMUL_RIGHT_INPUT, PEN_MATMUL_ADDEND_INPUT, PEN_MATMUL_BIAS_INPUT };

// The compiler may join products of one left operand: see pen_lower_joined_matmuls. Weight i then has these inputs.
static inline uint32_t pen_matmul_right_input(uint32_t i) {
    return i ? PEN_MATMUL_BIAS_INPUT + 2 * i - 1 : PEN_MATMUL_RIGHT_INPUT;
}

static inline uint32_t pen_matmul_bias_input(uint32_t i) {
    return PEN_MATMUL_BIAS_INPUT + 2 * i;
}

typedef struct {
    pen_matmul_options options; // but for the addend and the bias, which are inputs, and the activation
    pen_expression epilogue;    // of the sums, as its one operand in fp32; or with no terms
} pen_matmul_attributes;

#endif
