// What a register or a word of memory holds while a vector function is run for all of a tile's elements at once.
//
// Whatever is the same for all elements, and known, is computed here and costs the SFPU nothing: that is how loops
// unroll. A choice between known numbers stays one for as long as it can, since compilers use such choices as truths,
// masks and addresses.
#ifndef PEN_OPS_VECTOR_TERMS_H
#define PEN_OPS_VECTOR_TERMS_H

#include "hw/riscv.h"
#include "ops/expression/sfpu_code.h"
#include "penrose/function.h"

// Node 0 is the known number `bits`. Nodes up to PEN_PARAMETERS are the caller's register a1 and on, plus `bits`.
typedef struct {
    uint32_t node, bits;
} pen_term_ref;

enum { PEN_PARAMETERS = 7 };

// It holds in the lanes of `mask`, or if `is_negated` in the others. With no mask it holds always, or never.
typedef struct {
    value mask;
    bool is_negated;
} pen_condition;

typedef struct {
    value lanes;                  // for a choice, 0 until it is needed
    value mask;                   // of a choice; else 0
    pen_term_ref then, otherwise; // of a choice
    uint32_t leaves;              // of a choice: how many, if all are known or parameters; else 0
} pen_term_node;

typedef struct {
    uint32_t function, type;
    value operands[PEN_MAX_ARITY], result;
} pen_built_call;

typedef struct {
    pen_sfpu_code code; // its `out_of_memory` serves the rest too
    PEN_ARRAY(pen_term_node) nodes;
    PEN_ARRAY(pen_built_call) calls;
} pen_terms;

bool pen_terms_init(pen_terms *t);
void pen_terms_destroy(pen_terms *t);

static inline pen_term_ref pen_known(uint32_t bits) {
    return (pen_term_ref){0, bits};
}

static inline bool pen_terms_equal(pen_term_ref a, pen_term_ref b) {
    return a.node == b.node && a.bits == b.bits;
}

static inline pen_condition pen_negated(pen_condition condition) {
    return (pen_condition){condition.mask, !condition.is_negated};
}

// NULL unless it is a choice. The pointer lasts until a term is made.
const pen_term_node *pen_choice_of(const pen_terms *t, pen_term_ref x);

pen_term_ref pen_term_of(pen_terms *t, value lanes);
value pen_lanes_of(pen_terms *t, pen_term_ref x);
pen_term_ref pen_choose(pen_terms *t, pen_condition condition, pen_term_ref then, pen_term_ref otherwise);

pen_condition pen_is_nonzero(pen_terms *t, pen_term_ref x);
pen_condition pen_both(pen_terms *t, pen_condition a, pen_condition b);
pen_condition pen_either(pen_terms *t, pen_condition a, pen_condition b);

// A function of the library. One that compares gives 1 or 0.
pen_term_ref pen_term_call(pen_terms *t, pen_function function, pen_format type, const pen_term_ref *operands);

// operations.c

// An integer instruction of two registers. PEN_RV_BEQ gives 1 if they are equal, and else 0.
pen_term_ref pen_integer_operation(pen_terms *t, pen_rv_opcode opcode, pen_term_ref a, pen_term_ref b);

// A floating-point instruction that is no load or store. False if the SFPU has nothing like it.
bool pen_float_operation(pen_terms *t, uint32_t word, const pen_term_ref operands[3], pen_term_ref *result);

#endif
