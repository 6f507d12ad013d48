// From SSA code to the words of a routine (device/kernels/common/routine_place.h): scheduling and register allocation.
#ifndef PEN_OPS_EXPRESSION_ASSEMBLE_H
#define PEN_OPS_EXPRESSION_ASSEMBLE_H

#include "ops/expression/sfpu_code.h"

// Rows of Dest that the routine may spill to, counted as its loads' rows are.
typedef struct {
    uint32_t first, count;
} pen_spill_rows;

// The caller frees `words`.
typedef struct {
    PEN_ARRAY(uint32_t) words;
    uint32_t body;   // where that part starts
    uint32_t cycles; // of one call of the body
    bool spills;
    uint8_t results[2]; // the registers that hold them after it
} pen_assembly;

// Fails with PEN_ERR_UNSUPPORTED if the values outnumber the registers and those rows.
pen_status pen_assemble(const pen_sfpu_code *code, value result, pen_spill_rows spill, pen_assembly *assembly,
                        pen_error *err);

#endif
