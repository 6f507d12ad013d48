// The matrix unit on two tiles, value by value. Each result is added to what Dest holds, as in a matmul.
#ifndef PEN_LIB_ELEMENTWISE_H
#define PEN_LIB_ELEMENTWISE_H

#include "device/lib/matmul.h"

enum { PEN_MATRIX_ROWS = 8 }; // of a face, that one instruction covers

// Bit 4 of a row's number in the registers tells the right faces from the left; the other bits tell the tile's rows
// apart. This gives the bits that a broadcast keeps.
PEN_INLINE uint32_t pen_broadcast_rows(uint32_t broadcast) {
    return (broadcast & PEN_BROADCAST_ROW ? 0 : ~PEN_FACE_ROWS) |
           (broadcast & PEN_BROADCAST_COLUMN ? 0 : PEN_FACE_ROWS);
}

// Where a row of the registers goes when the top right and bottom left faces change places.
PEN_INLINE uint32_t pen_mirror_row(uint32_t row) {
    return row % PEN_FACE_ROWS + row / PEN_FACE_ROWS % 2 * 2 * PEN_FACE_ROWS +
           row / (2 * PEN_FACE_ROWS) * PEN_FACE_ROWS;
}

// For the math thread: runs `instruction`, less its Dest row, over the tiles in SrcA and SrcB, and gives them back.
PEN_INLINE void pen_matrix_walk(uint32_t instruction, pen_dst dst, uint32_t height, uint32_t passes, bool mirrored) {
    uint32_t kept = pen_broadcast_rows(pen_decode_ELWADD(instruction).broadcast);
    uint32_t step = height > PEN_MATRIX_ROWS ? PEN_MATRIX_ROWS : PEN_FACE_ROWS, end = pen_faces(height) * PEN_FACE_ROWS;
    pen_matrix_begin();
    for (uint32_t pass = 0; pass < passes; pass++) {
#pragma nounroll
        for (uint32_t row = 0; row < end; row += step) {
            pen_matmul_move(PEN_NEXT_ANY, ((row + step) & kept) - (row & kept), step);
            uint32_t place = PEN_INSN(ELWADD, .dst = dst + (mirrored ? pen_mirror_row(row) : row),
                                      .addr_mod = row + step < end ? PEN_NEXT_ANY : PEN_NEXT_PASS);
            pen_push(instruction | (place & PEN_OPERAND_BITS));
        }
        PEN_PUSH(SETRWC, .mask = PEN_RWC_SRCA | PEN_RWC_SRCB);
    }
    pen_release_sources(PEN_SRC_BOTH, PEN_RWC_ALL);
}

PEN_INLINE void pen_check_broadcast(uint32_t height, pen_tile tile, uint32_t broadcast) {
    if (PEN_ALL_FORMATS && PEN_IS_UNPACK && !(broadcast & PEN_BROADCAST_ROW) && pen_tile_height(tile) < height)
        pen_refuse("the tile has fewer rows than the result: PEN_BROADCAST_ROW repeats its first");
}

PEN_INLINE void pen_combine_tiles(uint32_t instruction, pen_dst dst, pen_tile a, pen_tile b, uint32_t passes) {
    pen_check_broadcast(pen_tile_height(a), b, pen_decode_ELWADD(instruction).broadcast);
    pen_check_result(dst, pen_tile_height(a), 1, a.layout, true);
    pen_operands_begin(a.layout, b.layout);
    if (PEN_IS_UNPACK) {
        pen_unpack_tile(PEN_UNPACKER_A, a, PEN_TO_SOURCE);
        pen_unpack_tile(PEN_UNPACKER_B, b, PEN_TO_SOURCE);
    } else if (PEN_IS_MATH) {
        pen_matrix_walk(instruction, dst, pen_tile_height(a), passes, false);
    }
    pen_operands_end(a.layout);
}

// `broadcast` is 0, or spreads the first row, column or value of `b`: PEN_BROADCAST_ROW, _COLUMN or _SCALAR.
// A sum keeps the 11 leading bits of the larger term, and rounds the smaller to match.
PEN_FUNCTION void pen_add_tiles(pen_dst dst, pen_tile a, pen_tile b, uint32_t broadcast) {
    pen_combine_tiles(PEN_INSN(ELWADD, .broadcast = broadcast, .add_dst = 1), dst, a, b, 1);
}

PEN_FUNCTION void pen_sub_tiles(pen_dst dst, pen_tile a, pen_tile b, uint32_t broadcast) {
    pen_combine_tiles(PEN_INSN(ELWSUB, .broadcast = broadcast, .add_dst = 1), dst, a, b, 1);
}

// In 1 to 4 fidelity passes, as for pen_matmul_init, with `a` as the right operand.
PEN_FUNCTION void pen_mul_tiles(pen_dst dst, pen_tile a, pen_tile b, uint32_t broadcast, uint32_t passes) {
    pen_check_passes(passes);
    pen_combine_tiles(PEN_INSN(ELWMUL, .broadcast = broadcast), dst, a, b, passes);
}

#endif
