// The Dest register: 1,024 rows of 16-bit datums, or 512 rows of 32-bit ones, in the same bits (ISA page Dst).
//
// The hardware keeps the halves of a 32-bit datum 8 rows apart and puts the exponent below the mantissa. Here each
// block of 16 rows lies in the layout that suits whoever used it last, and is rearranged if the other view is asked
// for, which programs seldom do:
//   - 16-bit rows hold bf16 in its usual bit order. Other types go through the pen_dest_* conversions below.
//   - 32-bit rows hold fp32 or sign-magnitude integers in their usual bit order, the even columns before the odd ones.
#ifndef PEN_EMULATOR_TENSIX_DEST_H
#define PEN_EMULATOR_TENSIX_DEST_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arith.h"
#include "hw/tensix_modes.h"

enum {
    PEN_DEST_GROUP_ROWS = 8, // rows that share a byte of flags, and that follow each other in memory in both views
    PEN_DEST_GROUPS = PEN_DEST_ROWS / PEN_DEST_GROUP_ROWS,
    PEN_DEST_BLOCKS = PEN_DEST_GROUPS / 2,
    PEN_DEST_WHOLE_GROUP = 0xFF,
};

typedef union {
    uint16_t narrow[2 * PEN_DEST_GROUP_ROWS][PEN_ROW_DATUMS];
    uint32_t wide[PEN_DEST_GROUP_ROWS][PEN_ROW_DATUMS];
} pen_dest_block;

// Bit i of each mask is for row i of the group.
typedef struct {
    uint8_t valid;   // Cleared by ZEROACC. Such a row reads as zero, but a partial write brings its old datums back.
    uint8_t settled; // The matrix unit wrote the row last, so adding zero to it would change nothing.
} pen_dest_flags;

typedef struct {
    _Alignas(64) pen_dest_block blocks[PEN_DEST_BLOCKS];
    pen_dest_flags flags[PEN_DEST_GROUPS];
    bool is_wide[PEN_DEST_BLOCKS];
} pen_dest;

// Switches a block to its other layout.
void pen_dest_rearrange(pen_dest *dest, unsigned block);

// Every `row` below is taken modulo PEN_DEST_ROWS. In the 32-bit view, rows from 512 on fall onto rows 256 to 511.
static inline unsigned pen_dest_group(unsigned row, bool wide) {
    unsigned group = row / PEN_DEST_GROUP_ROWS % PEN_DEST_GROUPS;
    return wide ? (2 * group % PEN_DEST_GROUPS) | (group & PEN_DEST_GROUPS / 2) : group;
}

static inline pen_dest_block *pen_dest_view(pen_dest *dest, unsigned row, bool wide) {
    unsigned block = pen_dest_group(row, wide) / 2;
    if (PEN_UNLIKELY(dest->is_wide[block] != wide))
        pen_dest_rearrange(dest, block);
    return &dest->blocks[block];
}

// The stored datums of a row, valid or not. The pointer lasts until the other view of that row is asked for.
static inline uint16_t *pen_dest_row16(pen_dest *dest, unsigned row) {
    return pen_dest_view(dest, row, false)->narrow[row % (2 * PEN_DEST_GROUP_ROWS)];
}

static inline uint32_t *pen_dest_row32(pen_dest *dest, unsigned row) {
    return pen_dest_view(dest, row, true)->wide[row % PEN_DEST_GROUP_ROWS];
}

// Where a column lies in a 32-bit row.
static inline unsigned pen_dest_slot32(unsigned column) {
    return column / 2 + column % 2 * (PEN_ROW_DATUMS / 2);
}

// Bit i says whether `row + i` is valid, up to the end of the group.
static inline unsigned pen_dest_valid(const pen_dest *dest, unsigned row, bool wide) {
    return dest->flags[pen_dest_group(row, wide)].valid >> row % PEN_DEST_GROUP_ROWS;
}

// Must follow every write. Bit i of `rows` is for `row + i`, within the group.
static inline void pen_dest_written(pen_dest *dest, unsigned row, bool wide, unsigned rows) {
    pen_dest_flags *flags = &dest->flags[pen_dest_group(row, wide)];
    flags->valid |= rows << row % PEN_DEST_GROUP_ROWS;
    flags->settled = 0;
}

// Between a stored 16-bit datum and the hardware's bits, which are what the integer types see. For scalars and vectors.
#define PEN_DEST_TO_RAW(x) (((x)&0x8000) | ((x)&0x7F) << 8 | ((x) >> 7 & 0xFF))
#define PEN_DEST_FROM_RAW(x) (((x)&0x8000) | ((x)&0xFF) << 7 | ((x) >> 8 & 0x7F))

// Between a stored 16-bit datum and fp16 in its usual bit order.
#define PEN_DEST_TO_FP16(x) (((x)&0x8000) | ((x)&0x0FFF) << 3 | ((x) >> 12 & 7))
#define PEN_DEST_FROM_FP16(x) (((x)&0x8000) | ((x) >> 3 & 0x0FFF) | ((x)&7) << 12)

// A whole row in column order, for code that need not be fast. 16-bit datums are in the high halves of `datums`.
void pen_dest_read(pen_dest *dest, unsigned row, bool wide, uint32_t datums[PEN_ROW_DATUMS]);
void pen_dest_write(pen_dest *dest, unsigned row, bool wide, const uint32_t datums[PEN_ROW_DATUMS]);

// One datum likewise. The row's other columns keep their stored bits.
void pen_dest_write_datum(pen_dest *dest, unsigned row, bool wide, unsigned column, uint32_t datum);

#endif
