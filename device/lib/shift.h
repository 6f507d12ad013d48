// Moving values across the rows and columns of full tiles in 32-bit Dest, and running sums along them. Any thread may
// call these. They overwrite the SFPU's registers.
#ifndef PEN_LIB_SHIFT_H
#define PEN_LIB_SHIFT_H

#include "device/lib/reduce.h"
#include "device/lib/sfpu_math.h"

// In place of a tile: zeros.
#define PEN_ZERO_TILE UINT32_MAX

enum { PEN_GROUPS = PEN_TILE_WIDTH / PEN_SFPU_ROWS };

PEN_INLINE void pen_check_full_tile(pen_dst tile) {
    if (!pen_dest_is_32())
        pen_refuse("shifts and scans need Dest of 32 bits");
    if (tile != PEN_ZERO_TILE)
        pen_check_dest_rows(tile, pen_dst_at(0, PEN_TILE_WIDTH, 1), PEN_FACE_ROWS);
}

// `to` will hold values of the type that `from` does.
PEN_INLINE void pen_shift_begin(pen_dst to, pen_dst from, pen_dst beside, int32_t by) {
    if (by < -PEN_TILE_WIDTH || by > PEN_TILE_WIDTH)
        pen_refuse("a tile can be shifted by 32 places at most");
    pen_check_full_tile(to);
    pen_check_full_tile(from);
    pen_check_full_tile(beside);
    pen_checked_state *state = &PEN_SELF->checked;
    uint32_t mask = pen_face_mask(to, PEN_TILE_WIDTH, 1), face = from / PEN_FACE_ROWS % 32;
    state->float_faces = (state->float_faces & ~mask) | (state->float_faces >> face & 1 ? mask : 0);
    state->integer_faces = (state->integer_faces & ~mask) | (state->integer_faces >> face & 1 ? mask : 0);
    pen_stall(PEN_BLOCK_SFPU, PEN_WAIT_MATRIX);
}

PEN_INLINE void pen_sfpu_load_or_zero(pen_vreg to, pen_dst tile, uint32_t at) {
    if (tile == PEN_ZERO_TILE)
        pen_sfpu_set_bits(to, 0);
    else
        pen_sfpu_load(to, tile + at);
}

// Columns.

// One vector of a group, whose first lane is column `column` of the two tiles side by side. PEN_T0 has the lanes'
// columns.
PEN_INLINE void pen_sfpu_load_window(pen_vreg to, pen_dst left, pen_dst right, uint32_t group, uint32_t column) {
    uint32_t face = column / PEN_FACE_WIDTH, lanes = column % PEN_FACE_WIDTH / 2;
    uint32_t at = group + column % 2 * PEN_SFPU_ODD_COLUMNS;
    if (lanes) {
        pen_sfpu_load_or_zero(to, face ? right : left, at + (face + 1) % 2 * PEN_FACE_ROWS);
        pen_sfpu_if_at_least(PEN_T0, (int32_t)(2 * lanes), PEN_T2);
    }
    pen_sfpu_load_or_zero(to, face / 2 ? right : left, at + face % 2 * PEN_FACE_ROWS);
    if (lanes) {
        pen_sfpu_end_if();
        pen_sfpu_rotate(to, to, PEN_SFPU_ROW_LANES - lanes);
    }
}

// Column c of `to` becomes column c - `by` of `from`. What lies outside `from` comes from `beside`, which is the tile
// to its left if `by` is positive, and else to its right. With `from` itself there, the columns rotate. Any may be the
// same.
PEN_INLINE void pen_shift_columns(pen_dst to, pen_dst from, pen_dst beside, int32_t by) {
    if (!PEN_IS_MATH)
        return;
    pen_shift_begin(to, from, beside, by);
    pen_dst left = by > 0 ? beside : from, right = by > 0 ? from : beside;
    uint32_t first = by > 0 ? PEN_TILE_WIDTH - by : -by;
    pen_sfpu_lane_columns(PEN_T0);
    PEN_FOR_GROUPS_OF (0, PEN_TILE_WIDTH) {
#pragma unroll
        for (uint32_t vector = 0; vector < PEN_GROUP_VECTORS; vector++)
            pen_sfpu_load_window(PEN_V0 + vector, left, right, 0, first + pen_vector_column(vector));
#pragma unroll
        for (uint32_t vector = 0; vector < PEN_GROUP_VECTORS; vector++)
            pen_sfpu_store_bits(to + pen_vector_at(vector), PEN_V0 + vector);
    }
}

// Rows. SFPTRANSP turns the four vectors of a group into its four rows, so that moving a row is moving a register.

// Into four registers from `first`: group `index` of the two tiles, one above the other.
PEN_INLINE void pen_sfpu_load_stacked(pen_vreg first, pen_dst upper, pen_dst lower, uint32_t index) {
    pen_dst tile = index < PEN_GROUPS ? upper : lower;
    uint32_t group = pen_group_at(index % PEN_GROUPS * PEN_SFPU_ROWS);
#pragma unroll
    for (uint32_t vector = 0; vector < PEN_GROUP_VECTORS; vector++)
        pen_sfpu_load_or_zero(first + vector, tile, group + pen_vector_at(vector));
}

// PEN_V0 to PEN_V3 become the group whose first row is `row` of those two tiles.
PEN_INLINE void pen_sfpu_load_rows(pen_dst upper, pen_dst lower, uint32_t row) {
    uint32_t skipped = row % PEN_SFPU_ROWS;
    pen_sfpu_load_stacked(PEN_V0, upper, lower, row / PEN_SFPU_ROWS);
    if (!skipped)
        return;
    pen_sfpu_load_stacked(PEN_V4, upper, lower, row / PEN_SFPU_ROWS + 1);
    pen_sfpu_transpose_rows();
#pragma unroll
    for (pen_vreg x = PEN_V0; x <= PEN_V3; x++)
        pen_sfpu_copy(x, x + skipped);
    pen_sfpu_transpose_rows();
}

// The same as pen_shift_columns for rows, where `beside` lies above or below. `to` may be either of the others, not
// both.
PEN_INLINE void pen_shift_rows(pen_dst to, pen_dst from, pen_dst beside, int32_t by) {
    if (!PEN_IS_MATH)
        return;
    if (to == from && to == beside)
        pen_refuse("rows cannot rotate in place: the result needs a tile of its own");
    pen_shift_begin(to, from, beside, by);
    pen_dst upper = by > 0 ? beside : from, lower = by > 0 ? from : beside;
    uint32_t first = by > 0 ? PEN_TILE_WIDTH - by : -by;
#pragma unroll
    for (uint32_t done = 0; done < PEN_TILE_WIDTH; done += PEN_SFPU_ROWS) {
        uint32_t row = to == lower ? PEN_TILE_WIDTH - PEN_SFPU_ROWS - done : done; // a row is read before it is written
        pen_sfpu_load_rows(upper, lower, first + row);
#pragma unroll
        for (uint32_t vector = 0; vector < PEN_GROUP_VECTORS; vector++)
            pen_sfpu_store_bits(to + pen_group_at(row) + pen_vector_at(vector), PEN_V0 + vector);
    }
}

// Exchanges.

// Each lane trades places with the one whose number differs in the bit `distance`. PEN_T0 has the lanes' columns.
PEN_INLINE void pen_sfpu_exchange_lanes(uint32_t distance) {
    pen_sfpu_set_16_bits(PEN_T1, PEN_SFPLOADI_UINT16, 2 * distance);
    PEN_PUSH(SFPAND, .vd = PEN_T1, .vc = PEN_T0);
#pragma unroll
    for (pen_vreg x = PEN_V0; x <= PEN_V3; x++) {
        pen_sfpu_rotate(x, x, distance);
        if (2 * distance == PEN_SFPU_ROW_LANES)
            continue;
        pen_sfpu_rotate(PEN_V4, x, PEN_SFPU_ROW_LANES - 2 * distance);
        pen_sfpu_if(PEN_T1, PEN_SFPSETCC_ZERO);
        pen_sfpu_copy(x, PEN_V4);
        pen_sfpu_end_if();
    }
}

// The same for the rows of the group in PEN_V0 to PEN_V3.
PEN_INLINE void pen_sfpu_exchange_rows(uint32_t distance) {
    pen_sfpu_transpose_rows();
#pragma unroll
    for (uint32_t row = 0; row < PEN_SFPU_ROWS; row++)
        if (!(row & distance))
            PEN_PUSH(SFPSWAP, .vd = PEN_V0 + row, .vc = PEN_V0 + row + distance, .mod1 = PEN_SFPSWAP_ALWAYS);
    pen_sfpu_transpose_rows();
}

// With the elements numbered 32 * row + column, element i of `to` becomes element i ^ `mask` of another tile, `from`.
PEN_FUNCTION void pen_exchange(pen_dst to, pen_dst from, uint32_t mask) {
    if (!PEN_IS_MATH)
        return;
    if (to == from || mask >= PEN_TILE_WIDTH * PEN_TILE_WIDTH)
        pen_refuse("an exchange needs two tiles, and a mask below 1,024");
    pen_shift_begin(to, from, from, 0);
    uint32_t rows = mask / PEN_TILE_WIDTH, vectors = mask % 2 * PEN_SFPU_ODD_COLUMNS + (mask & PEN_FACE_WIDTH);
    pen_sfpu_lane_columns(PEN_T0);
#pragma nounroll
    PEN_FOR_GROUPS (row, PEN_TILE_WIDTH) {
#pragma unroll
        for (uint32_t vector = 0; vector < PEN_GROUP_VECTORS; vector++)
            pen_sfpu_load(PEN_V0 + vector,
                          from + pen_group_at(row ^ (rows & -PEN_SFPU_ROWS)) + (pen_vector_at(vector) ^ vectors));
#pragma unroll
        for (uint32_t distance = 1; distance < PEN_SFPU_ROW_LANES; distance *= 2) {
            if (mask / 2 & distance)
                pen_sfpu_exchange_lanes(distance);
            if (distance < PEN_SFPU_ROWS && rows & distance)
                pen_sfpu_exchange_rows(distance);
        }
#pragma unroll
        for (uint32_t vector = 0; vector < PEN_GROUP_VECTORS; vector++)
            pen_sfpu_store_bits(to + pen_group_at(row) + pen_vector_at(vector), PEN_V0 + vector);
    }
}

// Through the unpacker.

// The math thread's share of a direct load of full tiles that start at a multiple of their rows. It has no loop over
// faces.
PEN_INLINE void pen_await_full_tiles(pen_dst dst, uint32_t count) {
    const uint32_t mark =
        PEN_INSN(ZEROACC, .mode = PEN_ZEROACC_16_ROWS, .dst32 = 1, .revert = 1, .addr_mod = PEN_ADDR_MOD_NONE);
    pen_await_direct_load();
    for (; count; count--, dst = pen_dst_at(dst, PEN_TILE_WIDTH, 1)) {
        pen_push(pen_offset_instruction(dst & PEN_DEST32_HALF_ROWS));
#pragma unroll
        for (uint32_t face = 0; face < 4; face++)
            pen_push(mark + dst % PEN_DEST32_HALF_ROWS / PEN_FACE_ROWS + face);
    }
    pen_thread_write(PEN_THD_DEST_OFFSET, 0);
}

PEN_INLINE void pen_unpack_at_offset(pen_dst dst, pen_tile tile, int32_t offset) {
    enum { VALUES = PEN_TILE_WIDTH * PEN_TILE_WIDTH, UNIT_VALUES = PEN_L1_UNIT / sizeof(uint32_t) };
    uint32_t skipped = (uint32_t)offset % UNIT_VALUES;
    tile.address += (offset - skipped) * sizeof(uint32_t);
    if (tile.address < PEN_BUFFER_ADDRESS || (skipped && tile.end == pen_tile_at(tile, 1).address))
        pen_refuse("the offset leads out of the buffer");
    pen_stall(PEN_BLOCK_ALL, PEN_WAIT_UNPACKER0);
    pen_unpack_point(PEN_UNPACKER_A, tile);
    pen_unpack_aim(dst);
    PEN_PUSH(SETADC, .units = PEN_ADC_UNPACKER0, .axis = PEN_AXIS_X, .value = skipped);
    PEN_PUSH(SETADC, .units = PEN_ADC_UNPACKER0, .channel = 1, .axis = PEN_AXIS_X, .value = skipped + VALUES - 1);
    pen_unpack(PEN_UNPACKER_A, PEN_TILE_WIDTH, false);
    PEN_PUSH(SETADCXX, .units = PEN_ADC_UNPACKER0, .x1 = VALUES - 1);
}

// Loads `count` tiles: for each offset, the 1,024 values of 32 bits that start so many values after `tile` does in L1.
// If a kernel keeps a plain array there, the offsets of an element's neighbours bring those to the same place in each
// tile.
PEN_INLINE void pen_load_offsets(pen_dst dst, pen_tile tile, uint32_t count, const int32_t *offsets) {
    if (dst % pen_dst_at(0, PEN_TILE_WIDTH, 1))
        pen_refuse("this row of Dest is not the start of a full tile");
    pen_check_result(dst, PEN_TILE_WIDTH, count, tile.layout, false);
    if (PEN_IS_UNPACK) {
        if (!pen_loads_directly(tile.layout) || pen_tile_height(tile) != PEN_TILE_WIDTH)
            pen_refuse("a load at an offset takes full tiles of 32 bits, and Dest of 32 bits");
        pen_unpack_expect(PEN_UNPACKER_A, tile.layout, PEN_TO_DEST);
        pen_tensix_wait(PEN_SEM_DEST_FREE, PEN_WHILE_ZERO);
        pen_tensix_take(PEN_SEM_DEST_FREE, 0);
        pen_unpack_address_dest(true);
        for (uint32_t i = 0; i < count; i++)
            pen_unpack_at_offset(pen_dst_at(dst, PEN_TILE_WIDTH, i), tile, offsets[i]);
        pen_tensix_post(PEN_SEM_DEST_LOADED, PEN_WAIT_UNPACKER0);
        pen_unpack_address_dest(false);
    } else if (PEN_IS_MATH) {
        pen_await_full_tiles(dst, count);
    }
}

// Scans.

PEN_INLINE void pen_scan_begin(pen_dst tile, pen_dst carry) {
    pen_check_full_tile(tile);
    pen_check_full_tile(carry);
    if (tile == carry)
        pen_refuse("a scan needs a tile of its own for the carry");
    if (pen_face_mask(tile, PEN_TILE_WIDTH, 1) & PEN_SELF->checked.integer_faces)
        pen_refuse("Dest holds integers here, and a scan takes floats");
    pen_stall(PEN_BLOCK_SFPU, PEN_WAIT_MATRIX);
}

PEN_INLINE void pen_sfpu_set_identity(pen_vreg to, pen_tile_reduction reduction) {
    pen_sfpu_set(to, reduction == PEN_TILE_MAX ? -__builtin_inff() : -0.0f);
}

// Leaves `other` as it is.
PEN_INLINE void pen_sfpu_accumulate(pen_tile_reduction reduction, pen_vreg total, pen_vreg other) {
    if (reduction == PEN_TILE_MAX) {
        pen_sfpu_copy(PEN_T2, other);
        other = PEN_T2;
    }
    pen_sfpu_merge(reduction, total, other);
}

// Four rows of a face. The last lane of each row of PEN_V2 has the total so far, before and after.
PEN_INLINE void pen_scan_face(pen_dst at, pen_tile_reduction reduction) {
    const pen_vreg even = PEN_V0, odd = PEN_V1, totals = PEN_V2, before = PEN_V3, moved = PEN_V4;
    pen_sfpu_load(PEN_PAIR, at);
    pen_sfpu_rotate(before, totals, 1);
    pen_sfpu_if_at_least(PEN_T0, 2, PEN_T2);
    pen_sfpu_set_identity(before, reduction);
    pen_sfpu_end_if();
    pen_sfpu_merge(reduction, even, before);
    pen_sfpu_accumulate(reduction, odd, even);
#pragma unroll
    for (uint32_t distance = 1; distance < PEN_SFPU_ROW_LANES; distance *= 2) {
        pen_sfpu_rotate(moved, odd, distance);
        pen_sfpu_if_at_least(PEN_T0, (int32_t)(2 * distance), PEN_T2);
        pen_sfpu_merge(reduction, odd, moved);
        pen_sfpu_end_if();
    }
    pen_sfpu_rotate(moved, odd, 1);
    pen_sfpu_if_at_least(PEN_T0, 2, PEN_T2);
    pen_sfpu_merge(reduction, even, moved);
    pen_sfpu_end_if();
    pen_sfpu_copy(totals, odd);
    pen_sfpu_store(at, PEN_PAIR);
}

// Replaces each value by the sum, or the maximum, of its row up to there. Unless `is_first`, the row goes on from the
// last call's tile. `carry` is a tile that keeps the totals between the two, such as pen_dst_scratch().
PEN_INLINE void pen_scan_rows(pen_dst tile, pen_dst carry, bool is_first, pen_tile_reduction reduction) {
    if (!PEN_IS_MATH)
        return;
    pen_scan_begin(tile, carry);
    pen_sfpu_lane_columns(PEN_T0);
    PEN_FOR_GROUPS_OF (0, PEN_TILE_WIDTH) {
        if (is_first)
            pen_sfpu_set_identity(PEN_V2, reduction);
        else
            pen_sfpu_load(PEN_V2, carry);
        pen_scan_face(tile, reduction);
        pen_scan_face(tile + PEN_FACE_ROWS, reduction);
        pen_sfpu_store(carry, PEN_PAIR_OF(PEN_V2, PEN_V2));
    }
}

// The same down each column.
PEN_INLINE void pen_scan_columns(pen_dst tile, pen_dst carry, bool is_first, pen_tile_reduction reduction) {
    if (!PEN_IS_MATH)
        return;
    pen_scan_begin(tile, carry);
    PEN_FOR_GROUPS (row, PEN_TILE_WIDTH) {
        pen_sfpu_load_group(tile + pen_group_at(row));
        pen_sfpu_transpose_rows();
        if (row || !is_first) {
            pen_sfpu_load(PEN_V4, carry);
            pen_sfpu_merge(reduction, PEN_V0, PEN_V4);
        }
#pragma unroll
        for (pen_vreg x = PEN_V1; x <= PEN_V3; x++)
            pen_sfpu_accumulate(reduction, x, x - 1);
        pen_sfpu_store(carry, PEN_PAIR_OF(PEN_V3, PEN_V3));
        pen_sfpu_transpose_rows();
        pen_sfpu_store_group(tile + pen_group_at(row));
    }
}

#endif
