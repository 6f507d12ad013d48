// Which columns of tiles a core of the matrix-vector kernel computes.
//
// A column of weights lies in one bank, and the columns take the banks in turn. The step has one column of cores for
// each bank, so that no two banks' streams share a link. These cores take turns at their bank's columns, through all
// the parts.
#ifndef PEN_KERNELS_MATVEC_COLUMNS_H
#define PEN_KERNELS_MATVEC_COLUMNS_H

#include "device/kernels/matvec/matvec.h"
#include "device/lib/kernel.h"

typedef struct {
    uint32_t part, col, end;
    uint32_t out; // the index of the part's output among the tensors; its operands follow
    uint32_t stride;
} column;

// Moves to the bank's column number `skip`, counting from the start of a part. The end is a column with `end` 0.
PEN_OUTLINE void enter_part(const pen_matvec_args *args, column *c, uint32_t part, uint32_t skip) {
    uint32_t banks = pen_cores().columns;
    for (; part < args->parts; part++) {
        uint32_t first = pen_core_column() - args->first_banks[part];
        c->part = part;
        c->out = part * (1 + args->operands);
        c->col = ((int32_t)first < 0 ? first + banks : first) + skip * banks;
        c->end = pen_tiles_across(&args->tensors[c->out]);
        if (c->col < c->end)
            return;
        skip = (c->col - c->end) / banks;
    }
    c->end = 0;
}

PEN_INLINE column first_column(const pen_matvec_args *args) {
    column c = {.stride = pen_core_count()};
    enter_part(args, &c, 0, pen_core_row());
    return c;
}

PEN_INLINE void next_column(const pen_matvec_args *args, column *c) {
    if ((c->col += c->stride) >= c->end)
        enter_part(args, c, c->part + 1, (c->col - c->end) / pen_cores().columns);
}

// `i` runs over the indices of the column's operands among the tensors.
#define FOR_OPERANDS(i, args, c) for (uint32_t i = (c).out + 1, i##_end = i + (args)->operands; i < i##_end; i++)

// The slots whose products make up a column of the output, and the column of their matrices.
typedef struct {
    uint32_t first, end, col;
} slot_range;

PEN_INLINE slot_range slots_of(const pen_matvec_args *args, const column *c, const pen_tiles *weights) {
    if (!args->slots.have_own_out)
        return (slot_range){0, args->slots.count, c->col};
    uint32_t across = pen_tiles_across(weights), slot = c->col / across;
    return (slot_range){slot, slot + 1, c->col - slot * across};
}

// The tiles of the left row that one slot multiplies.
PEN_INLINE uint32_t slot_depth(const pen_matvec_args *args) {
    uint32_t tiles = pen_tiles_across(&args->left);
    return args->slots.have_own_left ? tiles / args->slots.count : tiles;
}

// Where a page of PEN_MATVEC_ROWS has the tile of operand `i`.
PEN_INLINE pen_tile row_slot(const pen_matvec_args *args, const column *c, pen_tile page, uint32_t i) {
    return (pen_tile){page.address + (i - c->out - 1) * PEN_MATVEC_ROW_SLOT_BYTES, args->tensors[i].layout};
}

// The leader fetches the left row for all. It is where the writers' NoC enters the rectangle.
PEN_INLINE bool is_leader(void) {
    return pen_core_index() == pen_core_count() - 1;
}

#endif
