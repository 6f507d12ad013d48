// The SFPU on tiles in Dest: walking through them, reducing their rows and masking them.
// A group is 4 rows of a tile, and takes 4 registers' worth: even and odd columns of the left face, then of the right.
#ifndef PEN_LIB_SFPU_TILE_H
#define PEN_LIB_SFPU_TILE_H

#include "device/lib/load.h"
#include "device/lib/sfpu.h"

enum { PEN_GROUP_VECTORS = 4 };

// Where, from a tile's start, the group that begins with `row` lies, and each vector from the group's start.
PEN_INLINE uint32_t pen_group_at(uint32_t row) {
    return row + (row & PEN_FACE_ROWS);
}
PEN_INLINE uint32_t pen_vector_at(uint32_t vector) {
    return vector / 2 * PEN_FACE_ROWS + vector % 2 * PEN_SFPU_ODD_COLUMNS;
}

// The first of the tile's columns that a vector holds.
PEN_INLINE uint32_t pen_vector_column(uint32_t vector) {
    return vector / 2 * PEN_FACE_WIDTH + vector % 2;
}

// `row` runs over the first rows of the groups that hold `rows` rows.
#define PEN_FOR_GROUPS(row, rows) for (uint32_t row = 0, row##_end = (rows); row < row##_end; row += PEN_SFPU_ROWS)

// `at` runs over the vectors of the group that begins with `row`, counted from the tile's start.
#define PEN_FOR_GROUP_VECTORS(at, row) \
    for (uint32_t at##_index = 0, at;  \
         at = pen_group_at(row) + pen_vector_at(at##_index), at##_index < PEN_GROUP_VECTORS; at##_index++)

#define PEN_FOR_VECTORS(at, rows)   \
    PEN_FOR_GROUPS (at##_row, rows) \
        PEN_FOR_GROUP_VECTORS (at, at##_row)

// The faster loop: it moves the thread's offset in Dest to each group of `tile` in turn, so that the places in its body
// count from there and are the same in every round. The body must not leave it early.
#define PEN_FOR_GROUPS_OF(tile, rows)                                                                   \
    for (uint32_t pen_aim = pen_offset_instruction(tile), pen_end = pen_aim + pen_groups_end(rows);     \
         pen_aim != pen_end ? (pen_push(pen_aim), true) : (pen_push(pen_offset_instruction(0)), false); \
         pen_aim = (pen_aim + PEN_FACE_ROWS + PEN_SFPU_ROWS) & ~PEN_FACE_ROWS)

// Within it, `at` runs over the places of a group's two pairs.
#define PEN_FOR_GROUP_PAIRS(at) _Pragma("unroll") for (uint32_t at = 0; at <= PEN_FACE_ROWS; at += PEN_FACE_ROWS)

#define PEN_FOR_PAIRS_OF(at, tile, rows) \
    PEN_FOR_GROUPS_OF (tile, rows)       \
        PEN_FOR_GROUP_PAIRS (at)

PEN_INLINE uint32_t pen_offset_instruction(pen_dst offset) {
    return PEN_INSN(SETC16, .index = PEN_CFG_WORD(PEN_THD_DEST_OFFSET)) + offset;
}

// Where the group after the first `rows` rows would begin.
PEN_INLINE uint32_t pen_groups_end(uint32_t rows) {
    uint32_t row = (rows + PEN_SFPU_ROWS - 1) & -PEN_SFPU_ROWS;
    return row + (row & -PEN_FACE_ROWS);
}

// `total` is one register or a pair, and so is x, which may change.
PEN_INLINE void pen_sfpu_gather(pen_vreg total, pen_vreg x, bool largest) {
    if (largest)
        pen_sfpu_order(x, total);
    else
        pen_sfpu_add(total, total, x);
}

// Gives every lane the sum, or with `largest` the maximum, of the 8 lanes of its row.
PEN_INLINE void pen_sfpu_reduce_lanes(pen_vreg x, bool largest) {
#pragma unroll
    for (uint32_t distance = 1; distance < PEN_SFPU_ROW_LANES; distance *= 2) {
        pen_sfpu_rotate(pen_t0(x), x, distance);
        pen_sfpu_gather(x, pen_t0(x), largest);
    }
}

PEN_INLINE void pen_sfpu_row_sum(pen_vreg x) {
    pen_sfpu_reduce_lanes(x, false);
}
PEN_INLINE void pen_sfpu_row_max(pen_vreg x) {
    pen_sfpu_reduce_lanes(x, true);
}

// Row i of PEN_V0 + j trades places with row j of PEN_V0 + i. The other four registers do likewise.
PEN_INLINE void pen_sfpu_transpose_rows(void) {
    PEN_PUSH(SFPTRANSP);
}

// Fills each of PEN_V0 to PEN_V3 with one row of PEN_V0. It disturbs the other registers, as the next two do.
PEN_INLINE void pen_sfpu_spread_rows(void) {
#pragma unroll
    for (pen_vreg copy = PEN_V1; copy <= PEN_V3; copy++)
        pen_sfpu_copy(copy, PEN_V0);
    pen_sfpu_transpose_rows();
}

// Row i of PEN_V0 becomes the sum, or the maximum, of the four rows of PEN_V0 + i.
PEN_INLINE void pen_sfpu_collect_rows(bool largest) {
    pen_sfpu_transpose_rows();
#pragma unroll
    for (pen_vreg other = PEN_V1; other <= PEN_V3; other++)
        pen_sfpu_gather(PEN_V0, other, largest);
}

// Gives every row of PEN_V0 the sum, or the maximum, of its four rows.
PEN_INLINE void pen_sfpu_reduce_rows(bool largest) {
    pen_sfpu_spread_rows();
#pragma unroll
    for (pen_vreg other = PEN_V1; other <= PEN_V3; other++)
        pen_sfpu_gather(PEN_V0, other, largest);
}

// Move the group that starts at `group` between Dest and PEN_V0 to PEN_V3.
PEN_INLINE void pen_sfpu_load_group(pen_dst group) {
#pragma unroll
    for (uint32_t vector = 0; vector < PEN_GROUP_VECTORS; vector++)
        pen_sfpu_load(PEN_V0 + vector, group + pen_vector_at(vector));
}

PEN_INLINE void pen_sfpu_store_group(pen_dst group) {
#pragma unroll
    for (uint32_t vector = 0; vector < PEN_GROUP_VECTORS; vector++)
        pen_sfpu_store(group + pen_vector_at(vector), PEN_V0 + vector);
}

// Each lane's row within its group, and its column counted from the vector's first, as integers.
PEN_INLINE void pen_sfpu_lane_rows(pen_vreg to) {
    pen_sfpu_shift(to, PEN_LANE_TIMES_2, -4);
}
PEN_INLINE void pen_sfpu_lane_columns(pen_vreg to) {
    pen_sfpu_set_16_bits(to, PEN_SFPLOADI_UINT16, PEN_FACE_WIDTH - 1);
    PEN_PUSH(SFPAND, .vd = to, .vc = PEN_LANE_TIMES_2);
}

// Stores `value` in those lanes of a vector whose `index` is at least `limit`. Indices lie between -3 and 14.
PEN_INLINE void pen_sfpu_store_from(pen_dst at, pen_vreg value, pen_vreg index, int32_t limit) {
    if (limit >= PEN_FACE_WIDTH)
        return;
    pen_sfpu_if_at_least(index, limit, PEN_T2);
    pen_sfpu_store(at, value);
    pen_sfpu_end_if();
}

// `at` runs over the vectors of a group that hold columns from `first` on, with only those lanes taking part. It
// overwrites PEN_T0 and PEN_T2.
#define PEN_FOR_COLUMNS_FROM(at, first)                                                                    \
    for (uint32_t at##_index = (pen_sfpu_lane_columns(PEN_T0), (first) / PEN_FACE_WIDTH * 2), at;          \
         at = pen_vector_at(at##_index),                                                                   \
                  at##_index < PEN_GROUP_VECTORS &&                                                        \
                      (pen_sfpu_if_at_least(PEN_T0, (first)-pen_vector_column(at##_index), PEN_T2), true); \
         pen_sfpu_end_if(), at##_index++)

// Sets all but the first `rows` rows and `cols` columns of a tile to `value`, a register below PEN_T0 or PEN_ZERO.
PEN_INLINE void pen_sfpu_fill_padding(pen_dst tile, uint32_t height, uint32_t rows, uint32_t cols, pen_vreg value) {
    pen_sfpu_lane_rows(PEN_T0);
    for (uint32_t row = rows & -PEN_SFPU_ROWS; rows < height && row < height; row += PEN_SFPU_ROWS) {
        pen_sfpu_if_at_least(PEN_T0, rows - row, PEN_T2);
        PEN_FOR_GROUP_VECTORS (at, row)
            pen_sfpu_store(tile + at, value);
        pen_sfpu_end_if();
    }
    PEN_FOR_COLUMNS_FROM (at, cols)
        PEN_FOR_GROUPS (row, rows)
            pen_sfpu_store(tile + pen_group_at(row) + at, value);
}

// Restores the zeros that padding must hold. Any thread may call it.
PEN_FUNCTION void pen_zero_padding(pen_dst tile, uint32_t height, uint32_t rows, uint32_t cols) {
    if (!PEN_IS_MATH || (rows == height && cols == PEN_TILE_WIDTH))
        return;
    pen_check_dest_rows(tile, pen_dst_at(0, height, 1), PEN_FACE_ROWS);
    pen_stall(PEN_BLOCK_SFPU, PEN_WAIT_MATRIX); // zeros are of either type
    pen_sfpu_fill_padding(tile, height, rows, cols, PEN_ZERO);
}

// Stores a register's bits as they are, where a store of floats would flush denormals, and so small integers.
PEN_INLINE void pen_sfpu_store_bits(pen_dst at, pen_vreg from) {
    pen_sfpu_store(at + (PEN_INSN(SFPSTORE, .mod0 = PEN_SFPU_FMT_INT32) & PEN_OPERAND_BITS), from);
}

// Gives every lane the bits of the first lane of its row.
PEN_INLINE void pen_sfpu_spread_first_lane(pen_vreg x) {
    pen_sfpu_lane_columns(PEN_T0);
    pen_sfpu_if_at_least(PEN_T0, 1, PEN_T2);
    pen_sfpu_copy(x, PEN_ZERO);
    pen_sfpu_end_if();
#pragma unroll
    for (uint32_t distance = 1; distance < PEN_SFPU_ROW_LANES; distance *= 2) {
        pen_sfpu_rotate(PEN_T0, x, distance);
        PEN_PUSH(SFPOR, .vd = x, .vc = PEN_T0);
    }
}

// As pen_load_broadcast, but it keeps all 32 bits of fp32 and of integers.
PEN_FUNCTION void pen_load_spread(pen_dst dst, uint32_t height, pen_tile tile, uint32_t broadcast) {
    if (!broadcast || !pen_loads_directly(tile.layout)) {
        pen_load_broadcast(dst, height, tile, broadcast);
        return;
    }
    pen_load_tile(dst, tile);
    if (!PEN_IS_MATH)
        return;
    pen_sfpu_begin();
    if (broadcast & PEN_BROADCAST_COLUMN)
        PEN_FOR_GROUPS (row, broadcast & PEN_BROADCAST_ROW ? 1 : pen_min(height, pen_tile_height(tile))) {
            pen_sfpu_load(PEN_V0, dst + pen_group_at(row));
            pen_sfpu_spread_first_lane(PEN_V0);
            PEN_FOR_GROUP_VECTORS (at, row)
                pen_sfpu_store_bits(dst + at, PEN_V0);
        }
    if (broadcast & PEN_BROADCAST_ROW) {
        pen_sfpu_load_group(dst);
        pen_sfpu_transpose_rows();
        pen_sfpu_spread_rows();
        PEN_FOR_GROUPS (row, height)
#pragma unroll
            for (uint32_t vector = 0; vector < PEN_GROUP_VECTORS; vector++)
                pen_sfpu_store_bits(dst + pen_group_at(row) + pen_vector_at(vector), PEN_V0 + vector);
    }
}

#endif
