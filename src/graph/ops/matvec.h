// A node that only the compiler makes: see ops/matvec.h. Its attributes are a pen_matvec_options.
#ifndef PEN_GRAPH_OPS_MATVEC_H
#define PEN_GRAPH_OPS_MATVEC_H

#include "ops/matvec.h"

// The operands of each output in turn follow the first three inputs.
enum { PEN_MATVEC_LEFT_INPUT, PEN_MATVEC_NORM_WEIGHT_INPUT, PEN_MATVEC_INDICES_INPUT, PEN_MATVEC_FIRST_OPERAND };

#endif
