// A patch is the part of a tensor that one tile of Dest holds. This finds patches in a page, and packs them.
//
// A tile of one row would fill only a quarter of the SFPU's lanes, so up to 32 of them are folded: the same bytes are
// read as one full tile, whose values follow one another through the rows of Dest.
#ifndef PEN_KERNELS_PATCH_H
#define PEN_KERNELS_PATCH_H

#include "device/lib/kernel.h"

typedef struct {
    uint32_t height, rows; // of the tile in Dest, and how many of its rows hold any real value
    uint32_t cols;         // real values in a row; if folded, in all
    bool folded;
} patch;

enum { FOLDED_VALUES = PEN_TILE_WIDTH * PEN_TILE_WIDTH, DEST_SLOTS = 4 };

// `i` runs over the first tiles of the patches in a page of `count` tiles.
#define FOR_PATCHES(i, count, folded) \
    for (uint32_t i = 0, i##_step = (folded) ? PEN_TILE_WIDTH : 1; i < (count); i += i##_step)

// The patch that starts `cols_left` values before the end of a row of `tensor`'s tiles.
PEN_INLINE patch find_patch(const pen_tiles *tensor, uint32_t rows, uint32_t cols_left, bool folded) {
    if (!folded)
        return (patch){PEN_LAYOUT_HEIGHT(tensor->layout), rows, pen_min(cols_left, PEN_TILE_WIDTH), false};
    uint32_t values = pen_min(cols_left, FOLDED_VALUES), face_rows = pen_div_up(values, PEN_FACE_WIDTH);
    // The first 16 rows of a tile take in both upper faces.
    uint32_t upper = pen_min(face_rows, PEN_FACE_ROWS), lower = face_rows - pen_min(face_rows, 2 * PEN_FACE_ROWS);
    return (patch){PEN_TILE_WIDTH, upper + pen_min(lower, PEN_FACE_ROWS), values, true};
}

PEN_INLINE pen_tile patch_tile(pen_tile page, uint32_t index, bool folded) {
    pen_tile tile = pen_tile_at(page, index);
    if (folded)
        tile.layout = PEN_LAYOUT(PEN_LAYOUT_FORMAT(tile.layout), PEN_TILE_WIDTH, pen_tile_size(tile) * PEN_TILE_WIDTH);
    return tile;
}

// One of the tiles of a half of Dest.
PEN_INLINE pen_dst slot(pen_dst half, uint32_t index) {
    return pen_dst_at(half, PEN_TILE_WIDTH, index);
}

PEN_INLINE bool patch_is_cut(patch p) {
    return p.cols < (p.folded ? FOLDED_VALUES : PEN_TILE_WIDTH);
}

PEN_INLINE void set_unpacked_values(uint32_t count) {
    PEN_PUSH(SETADCXX, .units = PEN_ADC_UNPACKER0, .x1 = count - 1);
}

// Loads the patch at tile `index` of a page, as pen_load_spread does. Of a folded one, it takes only the tiles that
// the page was given; Dest holds stale values after them.
PEN_FUNCTION void load_patch(pen_dst dst, pen_tile page, uint32_t index, patch p, uint32_t broadcast) {
    pen_tile tile = patch_tile(page, index, p.folded && !broadcast);
    bool is_short = PEN_IS_UNPACK && p.folded && !broadcast && patch_is_cut(p);
    if (is_short) {
        pen_unpack_select(PEN_UNPACKER_A, tile,
                          PEN_LAYOUT_FORMAT(tile.layout) == PEN_DATA_FP32 ? PEN_TO_DEST : PEN_TO_SOURCE);
        set_unpacked_values(pen_div_up(p.cols, PEN_TILE_WIDTH) * PEN_TILE_WIDTH);
    }
    pen_load_spread(dst, p.height, tile, broadcast);
    if (is_short)
        set_unpacked_values(FOLDED_VALUES);
}

// Numbers the lanes for if_past_end.
PEN_INLINE void number_lanes(pen_vreg to, patch p) {
    if (p.folded)
        pen_sfpu_copy(to, PEN_LANE_TIMES_2);
    else
        pen_sfpu_lane_columns(to);
}

// If the vector `at` reaches past the end of the patch's rows, lets only those lanes take part, and returns true.
PEN_INLINE bool if_past_end(patch p, uint32_t at, pen_vreg lanes) {
    uint32_t first = p.folded ? at / PEN_SFPU_ROWS * PEN_SFPU_ROWS * PEN_FACE_WIDTH : at & PEN_FACE_ROWS;
    int32_t real = p.cols - first - !!(at & PEN_SFPU_ODD_COLUMNS);
    if (real >= (p.folded ? PEN_SFPU_ROWS * PEN_FACE_WIDTH : PEN_FACE_WIDTH) - 1)
        return false;
    pen_sfpu_if_at_least(lanes, real, PEN_T2);
    return true;
}

// Of a folded patch, only the padding of the last row of 32 values is ever written out.
PEN_INLINE void zero_patch_padding(pen_dst dst, patch p) {
    if (!p.folded) {
        pen_zero_padding(dst, p.height, p.rows, p.cols);
    } else if (p.cols % PEN_TILE_WIDTH) {
        uint32_t last = p.cols / (PEN_SFPU_ROWS * PEN_FACE_WIDTH) * PEN_SFPU_ROWS;
        for (uint32_t at = last; at < last + PEN_SFPU_ROWS; at += PEN_SFPU_ODD_COLUMNS)
            if (if_past_end(p, at, PEN_LANE_TIMES_2)) {
                pen_sfpu_store(dst + at, PEN_ZERO);
                pen_sfpu_end_if();
            }
    }
}

// The packer would round ties away from zero and turn NaN into infinity (ISA: Packers/FormatConversion). So the SFPU
// rounds, to nearest even, and the packer copies the 16 bits. `to` counts rows of the 16-bit view of Dest.
PEN_INLINE void round_to_bf16(pen_dst to, pen_dst from, uint32_t rows) {
    const pen_vreg x = PEN_V0, under_half = PEN_V1, odd = PEN_T0;
    PEN_PUSH(SFPLOADI, .vd = under_half, .mod0 = PEN_SFPLOADI_UINT16, .imm16 = INT16_MAX);
    PEN_FOR_VECTORS (at, rows) {
        pen_sfpu_load(x, from + at);
        PEN_PUSH(SFPSHFT, .vd = odd, .vc = x, .imm12 = 15, .mod1 = PEN_SFPSHFT_IMM | PEN_SFPSHFT_IMM_SHIFTS_VC);
        PEN_PUSH(SFPSHFT, .vd = odd, .imm12 = -31, .mod1 = PEN_SFPSHFT_IMM);
        PEN_PUSH(SFPIADD, .vd = x, .vc = odd, .mod1 = PEN_SFPIADD_CC_NONE);
        PEN_PUSH(SFPIADD, .vd = x, .vc = under_half, .mod1 = PEN_SFPIADD_CC_NONE);
        pen_push(PEN_INSN(SFPSTORE, .vd = x, .mod0 = PEN_SFPU_FMT_HI16_ONLY, .addr_mod = PEN_ADDR_MOD_NONE) + to + at);
    }
}

PEN_INLINE void pack_16_bits(pen_tile to, pen_dst from) {
    to.layout = PEN_LAYOUT(PEN_DATA_INT16, pen_tile_height(to), pen_tile_size(to));
    if (PEN_IS_PACK && PEN_SELF->setup[0] != to.layout) {
        PEN_SELF->setup[0] = to.layout;
        pen_pack_configure(to.layout);
        pen_config_set(PEN_CFG_DEST_FORMAT, PEN_DATA_INT16);
        pen_config_set(PEN_CFG_PACK_IN_FORMAT, PEN_DATA_INT16);
        pen_config_set(PEN_CFG_PACK_READ_32B, false);
        pen_config_set(PEN_CFG_PACK_Y_STRIDE, PEN_ROW_DATUMS * sizeof(uint16_t));
    }
    pen_pack_tile(to, from);
}

// Finishes an acquired half of Dest, whose first slot holds the SFPU's results and whose last slot is unused.
PEN_FUNCTION void pack_patch(pen_tile to, pen_dst dst, patch p) {
    bool is_bf16 = PEN_LAYOUT_FORMAT(to.layout) == PEN_DATA_BF16;
    pen_dst rounded = 2 * slot(dst, DEST_SLOTS - 1);
    if (PEN_IS_MATH) {
        zero_patch_padding(dst, p);
        if (is_bf16)
            round_to_bf16(rounded, dst, p.rows);
    }
    pen_dst_commit();
    if (is_bf16)
        pack_16_bits(to, rounded);
    else
        pen_pack_tile(to, dst);
    pen_dst_release();
}

#endif
