// From an expression's terms to SFPU code.
#ifndef PEN_OPS_EXPRESSION_LOWER_H
#define PEN_OPS_EXPRESSION_LOWER_H

#include "ops/expression/expression.h"
#include "ops/expression/sfpu_code.h"

// Gives the value to store for a result of that format. Operand i is loaded from the i-th tile of Dest.
value pen_lower_terms(pen_sfpu_code *code, const pen_expression *expression, pen_format format);

// The mode of the SFPU's loads and stores for a format's values in Dest.
static inline uint32_t pen_dest_mode(pen_format format) {
    return format == PEN_INT32 || format == PEN_UINT32 ? PEN_SFPU_FMT_INT32 : PEN_SFPU_FMT_SRCB;
}

#endif
