// Finding NaN and infinity. The matrix unit takes both as large numbers, and a small weight would make them ordinary.
//
// So it also squares the keys and the values, one by one. Squares cannot cancel, and their sums saturate at infinity.
// The pack thread's core then looks for the keys at fault, which is slow and rare.
#ifndef PEN_KERNELS_ATTENTION_NONFINITE_H
#define PEN_KERNELS_ATTENTION_NONFINITE_H

#include "device/kernels/attention/operands.h"
#include "device/kernels/attention/softmax.h"
#include "device/kernels/common/block_rows.h"

PEN_INLINE void square_half_tile(uint32_t first_row) {
#pragma unroll
    for (uint32_t row = first_row; row < first_row + HALF_TILE; row += PEN_MATRIX_ROWS)
        PEN_PUSH(ELWMUL, .dst = row, .addr_mod = row + PEN_MATRIX_ROWS < FULL_TILE ? PEN_NEXT_ANY : PEN_ADDR_MOD_NONE);
}

// Adds the squares of `count` tiles of 16 or 32 rows, `step` tiles apart, to a tile of Dest, within 7%. All three
// threads call it.
PEN_FUNCTION void add_squares(pen_dst to, pen_tile first, uint32_t count, uint32_t step) {
    bool is_full = pen_tile_height(first) == PEN_TILE_WIDTH;
    if (PEN_IS_UNPACK) {
        pen_unpack_select(PEN_UNPACKER_A, first, PEN_TO_SOURCE);
        pen_unpack_select(PEN_UNPACKER_B, first, PEN_TO_SOURCE);
        pen_unpack_set_step(PEN_STEP_ACROSS, step * pen_tile_size(first));
#pragma nounroll
        for (; count; count--) {
            pen_unpack(PEN_UNPACKER_A, PEN_TILE_WIDTH, true);
            pen_unpack(PEN_UNPACKER_B, PEN_TILE_WIDTH, true);
            pen_unpack_step(PEN_UNPACKER_A, PEN_STEP_ACROSS);
            pen_unpack_step(PEN_UNPACKER_B, PEN_STEP_ACROSS);
        }
    } else if (PEN_IS_MATH) {
        pen_matmul_move(PEN_NEXT_ANY, PEN_MATRIX_ROWS, PEN_MATRIX_ROWS);
        set_dest_offset(to);
#pragma nounroll
        for (; count; count--) {
            square_half_tile(0);
            if (is_full)
                square_half_tile(HALF_TILE);
            pen_release_sources(PEN_SRC_BOTH, PEN_RWC_ALL);
        }
        set_dest_offset(0);
    }
}

// The largest of each column of the first `rows` rows of a tile of squares. Row i of PEN_V0 gets the columns of vector
// i, so pen_sfpu_spread_rows gives the four vectors.
PEN_FUNCTION void find_column_max(pen_dst squares, uint32_t rows) {
    const pen_vreg x = (pen_vreg)PEN_PAIR_OF(PEN_V4, PEN_T0);
    pen_sfpu_copy(PEN_PAIR, PEN_ZERO);
    pen_sfpu_copy(SECOND_PAIR, PEN_ZERO);
    pen_sfpu_lane_rows(PEN_T1);
#pragma nounroll
    for (uint32_t row = 0; row < rows; row += PEN_SFPU_ROWS) {
        set_dest_offset(squares + pen_group_at(row));
        if (rows - row < PEN_SFPU_ROWS) {
            pen_sfpu_if_at_least(PEN_T1, rows - row, PEN_T2);
#pragma unroll
            for (uint32_t vector = 0; vector < PEN_GROUP_VECTORS; vector++)
                pen_sfpu_store(pen_vector_at(vector), PEN_ZERO);
            pen_sfpu_end_if();
        }
        pen_sfpu_load(x, 0);
        pen_sfpu_order(x, PEN_PAIR);
        pen_sfpu_load(x, PEN_FACE_ROWS);
        pen_sfpu_order(x, SECOND_PAIR);
    }
    set_dest_offset(0);
    pen_sfpu_collect_rows(true);
}

// The vector at `alarm` is 0, and becomes NaN in each lane where `x` is NaN or infinite. It overwrites PEN_T2.
PEN_INLINE void watch(pen_dst alarm, pen_vreg x) {
    pen_sfpu_load(PEN_T2, alarm);
    pen_sfpu_mad(PEN_T2, x, PEN_ZERO, PEN_T2);
    pen_sfpu_store(alarm, PEN_T2);
}

// What the pack thread's core reads of a group's even and odd columns: the bits of the first lane of each row, merged.
typedef struct {
    uint32_t even, odd;
} readback;

// `l1` has PEN_ATTENTION_READBACK_BYTES.
PEN_OUTLINE readback read_back(pen_dst group, uint32_t l1) {
    begin_packing();
    pen_pack_tile((pen_tile){l1, PEN_LAYOUT(PEN_DATA_INT32, PEN_SFPU_ROWS, PEN_ATTENTION_READBACK_BYTES)}, group);
    pen_tensix_sync();
    pen_fence();
    readback words = {0, 0};
#pragma unroll
    for (uint32_t row = 0; row < PEN_SFPU_ROWS; row++) {
        uint32_t address = l1 + row * PEN_FACE_WIDTH * sizeof(uint32_t);
        words.even |= PEN_WORD(address);
        words.odd |= PEN_WORD(address + sizeof(uint32_t));
    }
    return words;
}

// Reads back the group whose even columns are an alarm. `even` is not 0 if that has gone off.
PEN_INLINE readback read_alarm(pen_dst alarm, uint32_t l1) {
    pen_sfpu_load(PEN_V0, alarm);
    pen_sfpu_row_sum(PEN_V0);
    pen_sfpu_store(alarm, PEN_V0);
    return read_back(alarm, l1);
}

PEN_INLINE void fail_on_alarm(pen_dst alarm, uint32_t l1) {
    if (read_alarm(alarm, l1).even)
        pen_kernel_fail("attention met NaN or infinity in a query, a visible key or value, or the mask, on core",
                        pen_core_index());
}

// A bit for each row of `count` tiles that holds a magnitude of 2^60 or more, whose square may saturate.
PEN_OUTLINE uint32_t find_bad_rows(pen_tile first, uint32_t count) {
    enum { EXPONENT = 0x7F80, LEAST_BAD = (127 + 60) << 7, ROW_WORDS = 8, TILE_WORDS = 512 };
    uint32_t rows = 0;
    bool has_blocks = is_bfp8(first.layout); // whose exponents come first, one for each row of a face
    for (uint32_t i = 0; i < count * TILE_WORDS; i += has_blocks ? ROW_WORDS : 1) {
        uint32_t face_row = i % TILE_WORDS / ROW_WORDS;
        uint32_t word = has_blocks ? *(volatile uint8_t *)(pen_tile_at(first, i / TILE_WORDS).address + face_row) << 7
                                   : PEN_WORD(first.address + i * sizeof(uint32_t));
        if ((word & EXPONENT) >= LEAST_BAD || (word >> 16 & EXPONENT) >= LEAST_BAD)
            rows |= 1u << (face_row % PEN_FACE_ROWS + face_row / HALF_TILE * PEN_FACE_ROWS);
    }
    return rows;
}

PEN_INLINE void find_bad_keys(const pen_attention_problem *problem, pen_tile keys, pen_tile values, uint32_t tiles,
                              uint32_t *bad_keys) {
    for (uint32_t i = 0; i < tiles; i++)
        bad_keys[i] = find_bad_rows(pen_tile_at(keys, i * problem->key_tiles), problem->key_tiles) |
                      find_bad_rows(pen_tile_at(values, i * problem->value_tiles), problem->value_tiles);
}

#endif
