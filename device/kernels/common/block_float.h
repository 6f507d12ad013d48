// Packing block floats to the bytes that the host gives (docs/formats.md).
//
// The packer rounds ties away from zero, and reaches BFP4 by cutting BFP8 short. So the SFPU rounds first, to values
// that the packer then keeps exactly.
#ifndef PEN_KERNELS_BLOCK_FLOAT_H
#define PEN_KERNELS_BLOCK_FLOAT_H

#include "device/lib/kernel.h"

PEN_INLINE bool is_block_float(pen_layout layout) {
    return PEN_LAYOUT_FORMAT(layout) == PEN_DATA_BFP8 || PEN_LAYOUT_FORMAT(layout) == PEN_DATA_BFP4;
}

PEN_INLINE void biased_exponents(pen_vreg to, pen_vreg from) {
    PEN_SFPU_PUSH(SFPEXEXP, to, from, .mod1 = PEN_SFPEXEXP_KEEP_BIAS);
}

// No multiply-add comes before these swaps and rotations, so they need none of the library's SFPNOPs.
PEN_INLINE void find_shared_exponent(pen_vreg largest, pen_vreg x) {
    biased_exponents(PEN_PAIR_OF(largest, PEN_T0), x);
#pragma unroll
    for (uint32_t distance = 1;; distance *= 2) {
        PEN_PUSH(SFPSWAP, .vd = PEN_T0, .vc = largest, .mod1 = PEN_SFPSWAP_MIN_TO_VD);
        if (distance == PEN_SFPU_ROW_LANES)
            break;
#pragma unroll
        for (uint32_t i = 0; i < distance; i++)
            PEN_PUSH(SFPSHFT2, .vd = PEN_T0, .vc = i ? PEN_T0 : largest, .mod1 = PEN_SFPSHFT2_ROTATE_LANES);
    }
}

// The host aligns each significand to its block's exponent before it rounds, and loses the bits that fall off.
PEN_INLINE void drop_unaligned_bits(pen_vreg x, pen_vreg exponent) {
    const pen_vreg places = PEN_T1_PAIR, kept = PEN_T0_PAIR;
    biased_exponents(places, x);
    pen_sfpu_subtract_from(places, exponent);
    pen_sfpu_set_16_bits(kept, PEN_SFPLOADI_INT16, -1);
    PEN_SFPU_PUSH(SFPSHFT, kept, places);
    PEN_SFPU_PUSH(SFPAND, x, kept);
}

// Of a pair of whole numbers. The packer cuts 127 to BFP4's largest code.
PEN_INLINE void saturate_to_127(pen_vreg x) {
    PEN_FOR_SIDES (side, x)
        PEN_PUSH(SFPSTOCHRND, .vd = pen_side(x, side), .vc = pen_side(x, side), .vb = pen_side(x, side),
                 .mod1 = PEN_SFPSTOCHRND_FP32_TO_INT8);
    PEN_SFPU_PUSH(SFPCAST, x, x, .mod1 = PEN_SFPCAST_INT_TO_FP32);
}

// A block is a row of a face. It is scaled so that its largest value lies in [2, 4), where adding `rounder` leaves
// multiples of one unit. A block of zeros is scaled by infinity, but back by 0. One with a NaN or an infinity is
// scaled back by infinity, and so stays not finite.
PEN_INLINE void round_blocks(pen_dst tile, uint32_t rows, float rounder) {
    const pen_vreg x = PEN_PAIR, exponent = PEN_V2, power = PEN_T2, twice_inverse = PEN_V2;
    bool is_32 = pen_dest_is_32();
    pen_sfpu_begin();
    PEN_FOR_PAIRS_OF (at, tile, rows) {
        pen_sfpu_load(x, at);
        find_shared_exponent(exponent, x);
        if (is_32)
            drop_unaligned_bits(x, exponent);
        PEN_SFPU_PUSH(SFPSHFT, power, exponent, .imm12 = 23, .mod1 = PEN_SFPSHFT_IMM | PEN_SFPSHFT_IMM_SHIFTS_VC);
        pen_sfpu_set(twice_inverse, __builtin_inff());
        PEN_SFPU_PUSH(SFPXOR, twice_inverse, power);
        pen_sfpu_set(PEN_T1, rounder);
        pen_sfpu_mad(x, x, twice_inverse, PEN_T1);
        pen_sfpu_add_short(x, -rounder);
        pen_sfpu_mul_short(x, 32);
        saturate_to_127(x);
        pen_sfpu_mul_short(x, 1.0f / 64);
        pen_sfpu_mul(x, x, power);
        pen_sfpu_store(at, x);
    }
}

PEN_OUTLINE void round_to_bfp8(pen_dst tile, uint32_t rows) {
    round_blocks(tile, rows, 0x1.8p23f / 32);
}

PEN_OUTLINE void round_to_bfp4(pen_dst tile, uint32_t rows) {
    round_blocks(tile, rows, 0x1.8p23f / 2);
}

// For the math thread, once the tile's padding holds zeros. It overwrites the SFPU's registers, and does nothing for
// any other layout.
PEN_INLINE void round_to_block_float(pen_dst tile, uint32_t rows, pen_layout layout) {
    if (PEN_LAYOUT_FORMAT(layout) == PEN_DATA_BFP8)
        round_to_bfp8(tile, rows);
    else if (PEN_LAYOUT_FORMAT(layout) == PEN_DATA_BFP4)
        round_to_bfp4(tile, rows);
}

PEN_OUTLINE void check_exponents(pen_tile first, uint32_t count) {
    enum { EXPONENT_BYTES = PEN_TILE_WIDTH * PEN_TILE_WIDTH / PEN_FACE_WIDTH };
    uint32_t all_ones = 0; // in some byte's top bit
    for (uint32_t i = 0; i < count; i++)
#pragma unroll 4
        for (uint32_t at = 0; at < EXPONENT_BYTES; at += sizeof(uint32_t)) {
            uint32_t exponents = PEN_WORD(pen_tile_at(first, i).address + at);
            all_ones |= ((exponents & 0x7F7F7F7F) + 0x01010101) & exponents;
        }
    if (all_ones & 0x80808080)
        pen_kernel_fail(
            "a result is NaN or infinite, and its format cannot hold that: it is a block float of bit width",
            PEN_LAYOUT_FORMAT(first.layout) == PEN_DATA_BFP8 ? 8 : 4);
}

// For the mover that has waited for these packed tiles: fails the run if they are block floats of a NaN or an infinity.
PEN_INLINE void check_block_floats(pen_tile first, uint32_t count) {
    if (is_block_float(first.layout))
        check_exponents(first, count);
}

#endif
