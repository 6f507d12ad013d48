// From SSA code to the words of a routine (device/kernels/common/routine_place.h): scheduling and register allocation.
#ifndef PEN_OPS_EXPRESSION_ASSEMBLE_H
#define PEN_OPS_EXPRESSION_ASSEMBLE_H

#include "ops/expression/sfpu_code.h"

// Rows of Dest that the routine may spill to, counted as its loads' rows are.
typedef struct {
    uint32_t first, count;
} pen_spill_rows;

// Those of the tiles of Dest from `used` up to `tiles`.
pen_spill_rows pen_spare_rows(uint32_t used, uint32_t tiles);

// The caller frees `words`.
typedef struct {
    PEN_ARRAY(uint32_t) words;
    uint32_t body;   // where that part starts
    uint32_t cycles; // of one call of the body
    bool spills;
    uint8_t results[2]; // the registers that hold them after it
} pen_assembly;

// Fails with PEN_ERR_UNSUPPORTED if the values outnumber the registers and those rows.
//
// With no `result`, the code's stores are what it computes. Its arguments and positions become RISC-V instructions that
// overwrite t0 and t1, and expect PEN_INSTRN_BUF_BASE in t2, and the row and the column of the even side in t3 and t4.
pen_status pen_assemble(const pen_sfpu_code *code, value result, pen_spill_rows spill, pen_assembly *assembly,
                        pen_error *err);

#endif
