// An expression as a routine of SFPU words, for the expression kernel or as another kernel's epilogue.
// device/kernels/common/routine.h is the device's side.
#ifndef PEN_OPS_EXPRESSION_ROUTINE_H
#define PEN_OPS_EXPRESSION_ROUTINE_H

#include "device/kernels/common/routine_place.h"
#include "ops/expression/expression.h"
#include "runtime/steps.h"

// Where a routine runs, and room among its step's arguments that its words take if they fit.
typedef struct {
    pen_format format;     // what its stores keep: it converts the result to that type, and for PEN_BF16 rounds it
    uint32_t dest_tiles;   // those from its first operand's on that are its own. It may spill to any without an operand
    uint32_t *spare_words; // these lie after the pen_routine; NULL if there are none
    uint32_t spare_count;
    bool is_rough; // a function may err as much as rounding its operand and its result to bf16 would
} pen_routine_site;

typedef struct {
    uint32_t cycles; // for two vectors
    bool spills;
} pen_routine_cost;

// Assembles the routine, and gives the buffer that it runs from. `cost` may be NULL. It fails with PEN_ERR_UNSUPPORTED,
// and changes nothing, if it needs more tiles of Dest.
pen_status pen_routine_at(pen_steps *steps, const pen_expression *expression, pen_routine_site site,
                          pen_routine *routine, pen_buffer *buffer, pen_routine_cost *cost, pen_error *err);

// The same for an epilogue: an expression of one operand, in a tile that is all it may use.
pen_status pen_routine_of(pen_steps *steps, const pen_expression *expression, pen_format format, pen_routine *routine,
                          pen_buffer *buffer, pen_error *err);

// The expression that applies a function of one operand to an fp32. It fails, naming `op`, for any other function.
pen_status pen_activation_expression(const char *op, pen_function function, pen_expression *expression, pen_error *err);

#endif
