// What a product on the matrix unit does with the sums in Dest, besides adding products to them.
#ifndef PEN_KERNELS_SUMS_H
#define PEN_KERNELS_SUMS_H

#include "device/lib/kernel.h"

// The math thread lends the SFPU to the pack thread with each block that is to be finished. It must have it back before
// it uses it, and before the unpacker writes to Dest.
enum { SFPU_RETURNED = PEN_SEM_FIRST_FREE };

PEN_INLINE void reclaim_sfpu(bool *has_lent) {
    if (!PEN_IS_MATH || !*has_lent)
        return;
    pen_tensix_wait(SFPU_RETURNED, PEN_WHILE_ZERO);
    pen_tensix_take(SFPU_RETURNED, 0);
    *has_lent = false;
}

PEN_INLINE void return_sfpu(void) {
    pen_tensix_post(SFPU_RETURNED, PEN_WAIT_SFPU);
}

// Adds the first row of SrcB, and zeros in SrcA, to every row of a tile: of its left faces, and then of its right ones.
PEN_INLINE void add_row(pen_dst tile, uint32_t height) {
    pen_thread_write(PEN_THD_DEST_OFFSET, tile);
#pragma unroll
    for (uint32_t face = 0; face <= PEN_FACE_ROWS; face += PEN_FACE_ROWS) {
        const uint32_t add = PEN_INSN(ELWADD, .broadcast = PEN_BROADCAST_ROW, .add_dst = 1);
#pragma unroll
        for (uint32_t group = 1; group < PEN_TILE_WIDTH / PEN_MATRIX_ROWS; group++)
            if (height > 1)
                pen_push(add | PEN_INSN(ELWADD, .dst = face + pen_matmul_row_of(group), .addr_mod = PEN_ADDR_MOD_NONE));
        pen_push(add | PEN_INSN(ELWADD, .dst = face, .addr_mod = PEN_NEXT_ANY));
    }
    PEN_PUSH(SETRWC, .mask = PEN_RWC_SRCB);
}

// Adds the first rows of `cols` tiles to every row of a block of Dest.
PEN_INLINE void add_bias_rows(pen_tile bias, pen_dst dst, uint32_t rows, uint32_t cols, uint32_t height) {
    if (PEN_IS_MATH) {
        pen_matrix_begin();
        pen_matmul_move(PEN_NEXT_ANY, PEN_FACE_ROWS, 0);
    }
    for (uint32_t n = 0; n < cols; n++)
        if (PEN_IS_UNPACK) {
            pen_unpack_zeros(PEN_UNPACKER_A, true);
            pen_unpack_tile(PEN_UNPACKER_B, pen_tile_at(bias, n), PEN_TO_SOURCE);
        } else if (PEN_IS_MATH) {
            for (uint32_t m = 0; m < rows; m++)
                add_row(pen_dst_at(dst, height, m * cols + n), height);
            pen_release_sources(PEN_SRC_BOTH, 0);
        }
    if (PEN_IS_MATH)
        pen_thread_write(PEN_THD_DEST_OFFSET, 0);
}

// The packer's ReLU takes no time. It would lose a NaN, which these sums never are.
PEN_INLINE void set_packer_relu(bool on) {
    if (!PEN_IS_PACK)
        return;
    pen_stall(PEN_BLOCK_ALL, PEN_WAIT_PACKER);
    pen_config_set(PEN_CFG_RELU_MODE, on ? PEN_PACK_RELU : PEN_PACK_NO_RELU);
}

#endif
