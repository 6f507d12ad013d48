// Numbers that are known only when a routine runs. The core builds an SFPLOADI for each, and pushes it with a store.
#ifndef PEN_OPS_EXPRESSION_PUSHES_H
#define PEN_OPS_EXPRESSION_PUSHES_H

#include "ops/expression/sfpu_code.h"

typedef struct {
    uint32_t items[10], count;
} pen_core_words;

// The RISC-V instructions that put a PEN_SSA_ARGUMENT or a PEN_SSA_POSITION in the SFPU's register `reg`.
pen_core_words pen_push_number(const pen_sfpu_node *node, uint32_t side, uint32_t reg);

#endif
