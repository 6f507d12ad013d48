// A row of tiles times one column of tiles: pen_matmul_row for a block that is one tile wide, in half the instructions.
// Each left tile serves one product, so the product's last MVMUL hands back both source banks.
#ifndef PEN_KERNELS_MATVEC_COLUMN_PRODUCT_H
#define PEN_KERNELS_MATVEC_COLUMN_PRODUCT_H

#include "device/lib/kernel.h"

enum { PRODUCT_SLOTS = 5 }; // of the unpack thread's replay buffer

// The left operand's Z counter walks through its faces, so its address is set only once for a page.
PEN_INLINE void record_product(void) {
    pen_replay_record(0, PRODUCT_SLOTS);
    pen_unpack(PEN_UNPACKER_A, PEN_TILE_WIDTH, true);
    pen_unpack_start_step(PEN_UNPACKER_A, PEN_STEP_ACROSS);
    PEN_PUSH(UNPACR, .unpacker = PEN_UNPACKER_B, .multi_context = 1, .last = 1, .z0_inc = 1, .z1_inc = 1);
    PEN_PUSH(UNPACR, .unpacker = PEN_UNPACKER_B, .multi_context = 1, .last = 1, .z0_inc = 1, .flip = 1);
    PEN_PUSH(SETADCZW, .units = 1u << PEN_UNPACKER_B, .mask = PEN_ADC_Z1);
}

PEN_INLINE void product_init(uint32_t passes) {
    if (PEN_IS_UNPACK)
        record_product();
    if (!PEN_IS_MATH)
        return;
    pen_matmul_init(1, passes, false);
    pen_mop_set(PEN_MOP_LAST_OF_ALL,
                PEN_INSN(MVMUL, .dst = PEN_FACE_ROWS, .addr_mod = PEN_NEXT_TILE, .flip = PEN_SRC_BOTH));
    pen_fence();
}

// A column's products all add to the tile at `dst`. This reads no tile, so it can go before the wait for them.
PEN_INLINE void product_begin(pen_dst dst, pen_layout left, pen_layout right) {
    if (PEN_IS_UNPACK) {
        pen_unpack_expect(PEN_UNPACKER_A, right, PEN_TO_SOURCE);
        pen_unpack_expect(PEN_UNPACKER_B, left, PEN_TO_SOURCE);
        pen_unpack_set_step(PEN_STEP_ACROSS, PEN_LAYOUT_BYTES(right));
    } else if (PEN_IS_MATH) {
        pen_matrix_begin();
        pen_matmul_aim(dst, 0);
    }
}

// `depth` tiles of each operand, at most 127.
PEN_INLINE void product_add(pen_tile left, pen_tile right, uint32_t depth) {
    if (PEN_IS_UNPACK) {
        pen_unpack_point(PEN_UNPACKER_A, right);
        pen_unpack_point(PEN_UNPACKER_B, left);
#pragma nounroll
        for (; depth; depth--)
            pen_replay(0, PRODUCT_SLOTS);
        PEN_PUSH(SETADCZW, .units = 1u << PEN_UNPACKER_B, .mask = PEN_ADC_Z0);
    } else if (PEN_IS_MATH) {
        bool throttled = pen_is_throttled();
#pragma nounroll
        for (; depth; depth--)
            pen_matmul_product(throttled, PEN_SRC_BOTH);
    }
}

PEN_INLINE void product_end(void) {
    if (PEN_IS_MATH)
        pen_thread_write(PEN_THD_DEST_OFFSET, 0);
}

#endif
