// What the host tells a kernel that makes each output tile from the tiles at the same place in its operands.
#ifndef PEN_KERNELS_MAP_H
#define PEN_KERNELS_MAP_H

#include "device/kernels/common/routine_place.h"
#include "hw/protocol.h"

// The buffers. Operand i has the buffer PEN_MAP_OPERAND + i.
enum { PEN_MAP_ROUTINE, PEN_MAP_OUT, PEN_MAP_OPERAND };
enum { PEN_MAP_OPERANDS = PEN_BUFFERS - PEN_MAP_OPERAND, PEN_MAP_BATCH_RANK = 6 };
enum { PEN_MAP_WORDS = (PEN_ARGUMENT_BYTES - 96) / sizeof(uint32_t) };

// An operand with fewer rows or columns of tiles than the output repeats.
typedef struct {
    pen_tiles tiles;
    uint16_t broadcast; // PEN_BROADCAST_ROW and PEN_BROADCAST_COLUMN, within a tile
    uint16_t repeats;   // a bit for each dimension of the batch along which it does
} pen_map_operand;

typedef struct {
    pen_tiles out;
    uint32_t batch_shape[PEN_MAP_BATCH_RANK]; // innermost first
    uint8_t operand_count, folded;
    uint8_t whole_dest; // the operands and the routine's spills outgrow half of it
    uint8_t bf16_slot;  // the tile of Dest that takes bf16 results: a spare one, or else the first (sink_over)
    uint32_t unit_tiles, row_units; // cores get whole units
    uint32_t span_units, page_tiles;
    uint32_t half_tiles; // of a head that RoPE pairs by halves; else 0
    pen_routine routine;
    union {
        pen_map_operand operands[PEN_MAP_OPERANDS];
        uint32_t words[PEN_MAP_WORDS]; // a short routine follows the last operand
    };
} pen_map_args;

static inline uint32_t pen_map_units(const pen_map_args *args) {
    return pen_tiles_down_all(&args->out) * args->row_units;
}

#endif
