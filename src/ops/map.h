// The steps of kernels that make each tile of the output from the tiles at the same place in their operands.
#ifndef PEN_OPS_MAP_H
#define PEN_OPS_MAP_H

#include "device/kernels/elementwise/map.h"
#include "ops/expression/routine.h"
#include "ops/op.h"

enum { PEN_HALF_DEST_TILES = 4 };

// What the plan needs to know of the routine, if there is one.
typedef struct {
    pen_buffer buffer;
    pen_routine_cost cost;
} pen_map_work;

// Completes `args`, which has `operand_count`, `half_tiles`, `whole_dest` and the routine, and adds the step.
pen_status pen_map_record(pen_steps *steps, const pen_image *image, pen_tensor *out, const pen_tensor *const *operands,
                          pen_map_args *args, pen_map_work work, pen_error *err);

#endif
