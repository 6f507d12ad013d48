// What hides keys from queries: an additive mask, the causal rule and the end of the keys. As in softmax.h, the pack
// thread works on a group of 4 rows of scores.
#ifndef PEN_KERNELS_ATTENTION_MASKS_H
#define PEN_KERNELS_ATTENTION_MASKS_H

#include "device/kernels/attention/softmax.h"

// A load writes 8 rows of each face, so two tiles of a one-row mask share half a tile of Dest.
PEN_INLINE pen_dst mask_tile_at(pen_dst first, uint32_t index, bool is_one_row) {
    return first + (is_one_row ? index / 2 * HALF_TILE + index % 2 * PEN_MATRIX_ROWS : index * HALF_TILE);
}

// All three threads call it.
PEN_INLINE void load_mask(stages *s, pen_dst to, pen_tile first, uint32_t tiles) {
    prepare_load(s, first.layout);
    for (uint32_t i = 0; i < tiles; i++)
        pen_load_tile(mask_tile_at(to, i, pen_tile_height(first) == 1), pen_tile_at(first, i));
}

// For the math and unpack threads: fills `tiles` tiles of scores with the mask, which then costs the SFPU nothing.
PEN_INLINE void start_from_mask(pen_dst scores, pen_tile first, uint32_t tiles) {
    bool is_one_row = pen_tile_height(first) == 1;
    if (PEN_IS_MATH)
        pen_matrix_begin();
#pragma nounroll
    for (uint32_t i = 0; i < tiles; i++)
        if (PEN_IS_UNPACK) {
            pen_unpack_tile(PEN_UNPACKER_B, pen_tile_at(first, i), PEN_TO_SOURCE);
        } else {
            set_dest_offset(scores + i * HALF_TILE);
            if (is_one_row) {
#pragma unroll
                for (uint32_t row = 0; row < HALF_TILE; row += PEN_MATRIX_ROWS)
                    PEN_PUSH(MOVB2D, .dst = row, .src = row & PEN_FACE_ROWS, .mode = PEN_MOVB2D_ROW_TO_8,
                             .addr_mod = PEN_ADDR_MOD_NONE);
            } else {
#pragma unroll
                for (uint32_t row = 0; row < HALF_TILE; row += PEN_SFPU_ROWS)
                    PEN_PUSH(MOVB2D, .dst = row, .src = row, .mode = PEN_MOVB2D_4_ROWS, .addr_mod = PEN_ADDR_MOD_NONE);
            }
            pen_release_sources(PEN_SRC_B, 0);
        }
}

// scores = scores * scale + mask, for all groups of `rows` rows.
PEN_INLINE void add_mask(pen_dst scores, uint32_t rows, uint32_t tiles, pen_dst mask, bool is_one_row, float scale) {
    const pen_vreg x = (pen_vreg)PEN_PAIR_OF(PEN_V4, PEN_T0), factor = PEN_T2;
    pen_sfpu_set(factor, scale);
#pragma nounroll
    for (uint32_t i = 0; i < tiles; i++, scores += HALF_TILE) {
        pen_dst mask_tile = mask_tile_at(mask, i, is_one_row);
        if (is_one_row) { // two transpositions, which leave `factor` as it was
            set_dest_offset(mask_tile);
            pen_sfpu_load_group(0);
            pen_sfpu_transpose_rows();
            pen_sfpu_spread_rows();
        }
#pragma unroll
        for (uint32_t row = 0; row < PEN_FACE_ROWS; row += PEN_SFPU_ROWS) {
            if (row && row >= rows)
                continue;
            if (!is_one_row) {
                set_dest_offset(mask_tile);
                pen_sfpu_load_group(row);
            }
            if (!is_one_row || !row)
                set_dest_offset(scores);
            PEN_FOR_GROUP_PAIRS (at) {
                pen_sfpu_load(x, row + at);
                pen_sfpu_mad(x, x, factor, at ? SECOND_PAIR : PEN_PAIR);
                pen_sfpu_store(row + at, x);
            }
        }
    }
    set_dest_offset(0);
}

// The same for one group, and a one-row mask whose values follow one another through the rows of Dest. Here -infinity
// hides even a score that is NaN.
PEN_INLINE void add_folded_mask(pen_dst scores, uint32_t tiles, pen_dst mask, float scale) {
    const pen_vreg x = PEN_V4, limit = PEN_T0, factor = PEN_T1, most = PEN_T2;
#pragma nounroll
    for (uint32_t vector = 0; vector < 2 * pen_div_up(tiles, 2); vector++) {
        uint32_t first_tile = vector & -2, side = vector % 2 * PEN_SFPU_ODD_COLUMNS;
        pen_sfpu_load(PEN_V0, mask + vector * PEN_SFPU_ODD_COLUMNS);
        pen_sfpu_spread_rows();
        pen_sfpu_set(factor, scale);
        pen_sfpu_set(most, __FLT_MAX__);
        set_dest_offset(scores + first_tile * HALF_TILE + side);
#pragma unroll
        for (uint32_t face = 0; face < 4; face++) {
            if (face >= 2 && first_tile + 1 == tiles)
                continue;
            pen_sfpu_load(x, face * PEN_FACE_ROWS);
            pen_sfpu_add(limit, most, PEN_V0 + face);
            pen_sfpu_mad(x, x, factor, PEN_V0 + face);
            pen_sfpu_order(x, limit);
            pen_sfpu_store(face * PEN_FACE_ROWS, x);
        }
        set_dest_offset(0);
    }
}

// Gives -infinity to all but the first `visible` scores of each row. With `staircase`, each row after the group's first
// sees one more.
PEN_INLINE void hide_keys_from(pen_dst scores, uint32_t tiles, int32_t visible, bool staircase) {
    if (visible >= (int32_t)(tiles * PEN_TILE_WIDTH))
        return;
    const pen_vreg hidden = PEN_V0, index = PEN_V1;
    pen_sfpu_set(hidden, -__builtin_inff());
    if (staircase)
        pen_sfpu_lane_rows(index);
    else
        pen_sfpu_copy(index, PEN_ZERO);
    pen_sfpu_lane_columns(PEN_V2);
    pen_sfpu_subtract_from(index, PEN_V2);
#pragma nounroll
    for (uint32_t face = visible > 0 ? visible / PEN_FACE_WIDTH : 0; face < 2 * tiles; face++)
        PEN_FOR_SIDES (side, PEN_PAIR) {
            pen_sfpu_if_at_least(index, visible - face * PEN_FACE_WIDTH - side, PEN_T2);
            pen_sfpu_store(scores + face * PEN_FACE_ROWS + side * PEN_SFPU_ODD_COLUMNS, hidden);
            pen_sfpu_end_if();
        }
}

// The reverse, for a window: gives -infinity to the first `count` scores, and with `staircase` to one more in each row.
PEN_OUTLINE void hide_keys_before(pen_dst scores, uint32_t tiles, int32_t count, bool staircase) {
    const pen_vreg hidden = PEN_V0, index = PEN_V1;
    const int32_t all = tiles * PEN_TILE_WIDTH;
    count = count < all ? count : all;
    pen_sfpu_set(hidden, -__builtin_inff());
    if (staircase)
        pen_sfpu_lane_rows(PEN_V2);
    else
        pen_sfpu_copy(PEN_V2, PEN_ZERO);
    pen_sfpu_lane_columns(index);
    pen_sfpu_subtract_from(index, PEN_V2);
#pragma nounroll
    for (int32_t col = 0; col < all && col < count + PEN_SFPU_ROWS; col += PEN_FACE_WIDTH)
        PEN_FOR_SIDES (side, PEN_PAIR) {
            pen_sfpu_if_at_least(index, col + side + 1 - count, PEN_T2);
            pen_sfpu_store(scores + col + side * PEN_SFPU_ODD_COLUMNS, hidden);
            pen_sfpu_end_if();
        }
}

// `bad_keys` has a bit for each key that holds NaN or infinity (see nonfinite.h). Before the masks, such a key's score
// becomes 0, so that -infinity hides it. After them it becomes +infinity unless it is hidden, and that fails the run.
PEN_OUTLINE void mark_bad_keys(pen_dst scores, uint32_t tiles, const uint32_t *bad_keys, bool after_masks) {
    const pen_vreg mark = PEN_V0, columns = PEN_V1, bits = PEN_V2, shift = PEN_V3, score = PEN_V4;
    pen_sfpu_set(mark, after_masks ? __builtin_inff() : 0);
    pen_sfpu_lane_columns(columns);
    for (uint32_t i = 0; i < tiles; i++)
        for (uint32_t vector = 0; bad_keys[i] && vector < PEN_GROUP_VECTORS; vector++) {
            pen_dst at = scores + i * HALF_TILE + pen_vector_at(vector);
            pen_sfpu_load(score, at);
            pen_sfpu_set(PEN_T2, after_masks ? -__builtin_inff() : __builtin_nanf(""));
            PEN_PUSH(SFPXOR, .vd = score, .vc = PEN_T2);
            pen_sfpu_set_bits(bits, bad_keys[i]);
            pen_sfpu_set_16_bits(PEN_T2, PEN_SFPLOADI_UINT16, PEN_TILE_WIDTH - 1 - pen_vector_column(vector));
            pen_sfpu_copy(shift, columns);
            pen_sfpu_subtract_from(shift, PEN_T2);
            PEN_PUSH(SFPSHFT, .vd = bits, .vc = shift); // each lane's bit becomes its sign
            pen_sfpu_if(bits, PEN_SFPSETCC_NEGATIVE);
            pen_sfpu_if(score, PEN_SFPSETCC_NONZERO);
            pen_sfpu_store(at, mark);
            pen_sfpu_end_if();
        }
}

#endif
