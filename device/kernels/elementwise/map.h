// What the host tells a kernel that makes each output tile from the tiles at the same place in its operands.
#ifndef PEN_KERNELS_MAP_H
#define PEN_KERNELS_MAP_H

#include "hw/protocol.h"

enum { PEN_MAP_FIRST, PEN_MAP_SECOND, PEN_MAP_OUT };
enum { PEN_MAP_BATCH_RANK = 6 };

// What the element-wise kernel does with the function of its first operand.
typedef enum {
    PEN_MAP_KEEP,
    PEN_MAP_SCALE,
    PEN_MAP_FILL, // with `offset`
    PEN_MAP_ADD,
    PEN_MAP_SUBTRACT,
    PEN_MAP_MULTIPLY,
    PEN_MAP_DIVIDE,
} pen_map_operation;

// An operand with fewer rows or columns of tiles than the output repeats.
typedef struct {
    pen_tiles tiles;
    uint32_t broadcast;                         // PEN_BROADCAST_ROW and PEN_BROADCAST_COLUMN, within a tile
    uint32_t batch_strides[PEN_MAP_BATCH_RANK]; // in matrices; 0 where it repeats
} pen_map_operand;

typedef struct {
    pen_tiles out;
    uint32_t batch_shape[PEN_MAP_BATCH_RANK]; // innermost first, as the strides are
    uint32_t operand_count, folded;
    uint32_t unit_tiles, row_units; // cores get whole units
    uint32_t span_units, page_tiles;
    uint32_t function, operation; // a pen_function and a pen_map_operation
    float factor, offset;
    uint32_t half_tiles; // of a head that RoPE pairs by halves; else 0
    pen_map_operand operands[2];
} pen_map_args;

static inline uint32_t pen_map_units(const pen_map_args *args) {
    return pen_tiles_down_all(&args->out) * args->row_units;
}

#endif
