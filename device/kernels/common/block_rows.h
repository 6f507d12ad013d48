// Single rows of a tensor in BFP8. Each half of a row is a block with its own exponent, so a row can be written without
// changing the others. The packer writes only whole faces, so a RISC-V core encodes the row.
#ifndef PEN_KERNELS_BLOCK_ROWS_H
#define PEN_KERNELS_BLOCK_ROWS_H

#include "device/lib/kernel.h"

PEN_INLINE bool is_bfp8(pen_layout layout) {
    return PEN_LAYOUT_FORMAT(layout) == PEN_DATA_BFP8;
}

// A tile has the exponents of its blocks, face by face, and then their signs and mantissas.
enum { TILE_BLOCKS = 2 * PEN_TILE_WIDTH, BLOCK_BYTES = PEN_FACE_WIDTH };

PEN_INLINE uint32_t block_of(uint32_t row, uint32_t half) {
    return row + (row & PEN_FACE_WIDTH) + half * PEN_FACE_WIDTH;
}

// The byte for the bf16 in the low half of `bits`, rounded to nearest even. Zero has no sign, which would mean
// infinity.
PEN_INLINE uint32_t encode_value(uint32_t bits, uint32_t exponent) {
    uint32_t shift = pen_min(exponent - (bits >> 7 & 0xFF), 9), significand = (bits & 0x7F) | 0x80;
    uint32_t mantissa = pen_min((significand + (1 << shift) - 1 + (significand >> shift >> 1 & 1)) >> shift >> 1, 0x7F);
    return mantissa | (bits >> 8 & -mantissa & 0x80);
}

PEN_INLINE void encode_block(uint32_t tile, uint32_t block, uint32_t from) {
    enum { WORDS = PEN_FACE_WIDTH / 2, LEAST_EXPONENT = 9 }; // below that, unpacking would wrap the exponent round
    uint32_t words[WORDS], exponent = LEAST_EXPONENT;
#pragma unroll
    for (uint32_t i = 0; i < WORDS; i++) {
        words[i] = PEN_WORD(from + i * sizeof(uint32_t));
        uint32_t low = words[i] >> 7 & 0xFF, high = words[i] >> 23 & 0xFF, larger = low > high ? low : high;
        exponent = larger > exponent ? larger : exponent;
    }
    if (exponent == 0xFF)
        pen_kernel_fail("a row for a tensor in BFP8 holds NaN or infinity, on core", pen_core_index());
    *(volatile uint8_t *)(tile + block) = exponent;
#pragma nounroll
    for (uint32_t i = 0; i < WORDS; i += 2)
        PEN_WORD(tile + TILE_BLOCKS + block * BLOCK_BYTES + 2 * i) =
            encode_value(words[i], exponent) | encode_value(words[i] >> 16, exponent) << 8 |
            encode_value(words[i + 1], exponent) << 16 | encode_value(words[i + 1] >> 16, exponent) << 24;
}

// As pen_copy_row, from bf16 to full tiles of BFP8.
PEN_OUTLINE void encode_row(pen_tile to, uint32_t to_row, pen_tile from, uint32_t from_row, uint32_t count) {
    pen_row_halves in = pen_find_row(from.layout, from_row);
    for (uint32_t i = 0; i < 2 * count; i++)
        encode_block(pen_tile_at(to, i / 2).address, block_of(to_row, i % 2),
                     pen_tile_at(from, i / 2).address + (i % 2 ? in.right : in.left));
}

// Writes one row of `count` tiles to the same row of the tensor's tiles from (tile_row, col) on.
PEN_OUTLINE void write_encoded_row(const pen_tiles *tensor, uint32_t tile_row, uint32_t col, uint32_t row,
                                   pen_tile from, uint32_t count) {
    for (; count; count--, col++, from = pen_tile_at(from, 1)) {
        pen_place place = pen_tiles_locate(tensor, PEN_SELF->banks, tile_row, col);
        for (uint32_t half = 0; half < 2; half++) {
            uint32_t xy = PEN_SELF->bank_xy[place.bank], block = block_of(row, half);
            uint32_t values = TILE_BLOCKS + block * BLOCK_BYTES;
            pen_noc_write(xy, place.address + block, from.address + block, 1);
            pen_noc_write(xy, place.address + values, from.address + values, BLOCK_BYTES);
        }
    }
}

#endif
