// What a product on the matrix unit does with the sums in Dest, besides adding products to them.
#ifndef PEN_KERNELS_SUMS_H
#define PEN_KERNELS_SUMS_H

#include "device/kernels/convolution/windows.h"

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

// A block has at most 8 columns, and the math thread would lose more to a loop over them than the unit takes for them.
#define FOR_EACH_COLUMN(cols, statement)                                                 \
    do {                                                                                 \
        if ((cols)&8) {                                                                  \
            _Pragma("unroll") for (uint32_t repeat = 0; repeat < 8; repeat++) statement; \
        }                                                                                \
        if ((cols)&4) {                                                                  \
            _Pragma("unroll") for (uint32_t repeat = 0; repeat < 4; repeat++) statement; \
        }                                                                                \
        if ((cols)&2) {                                                                  \
            statement;                                                                   \
            statement;                                                                   \
        }                                                                                \
        if ((cols)&1)                                                                    \
            statement;                                                                   \
    } while (0)

// The unpackers' steps are set only once: to the next tile of weights, of the addend, and of the left operand or to the
// next plane of a patch.
enum { STEP_WEIGHTS = PEN_STEP_ACROSS, STEP_ADDEND = PEN_STEP_NEXT_ROW };

PEN_INLINE void unpack_next(pen_unpacker unpacker, uint32_t step) {
    pen_unpack(unpacker, PEN_TILE_WIDTH, true);
    pen_unpack_step(unpacker, step);
}

// For the unpack thread: `depth` left tiles, each with `cols` of the weights that unpacker A points at.
PEN_INLINE void unpack_row(pen_tile left, uint32_t depth, uint32_t cols) {
    pen_unpack_point(PEN_UNPACKER_B, left);
#pragma nounroll
    do {
        unpack_next(PEN_UNPACKER_B, PEN_STEP_LEFT);
        FOR_EACH_COLUMN(cols, unpack_next(PEN_UNPACKER_A, STEP_WEIGHTS));
    } while (--depth);
}

PEN_OUTLINE void multiply_throttled(uint32_t depth, uint32_t cols, bool is_banded) {
    for (uint32_t i = 1; i <= depth * cols; i++) {
        pen_matmul_product(true, PEN_SRC_A);
        if (i % cols == 0)
            pen_release_sources(PEN_SRC_B, PEN_RWC_DEST);
        else if (is_banded)
            pen_release_sources(PEN_SRC_B, 0);
    }
}

// For the math thread: `depth` rows of products. In a band each product has a left tile of its own.
PEN_INLINE void multiply_row(pen_dst dst, uint32_t depth, uint32_t cols, bool is_banded, bool throttled) {
    pen_matrix_begin();
    pen_matmul_aim(dst, pen_dst_at(0, PEN_TILE_WIDTH, 1));
    if (__builtin_expect(throttled, false)) {
        multiply_throttled(depth, cols, is_banded);
    } else if (is_banded) {
#pragma nounroll
        do {
            FOR_EACH_COLUMN((cols - 1) & 3, (pen_mop_run_loops(), pen_release_sources(PEN_SRC_B, 0)));
            pen_mop_run_loops();
            pen_release_sources(PEN_SRC_B, PEN_RWC_DEST);
        } while (--depth);
    } else {
#pragma nounroll
        do {
            FOR_EACH_COLUMN(cols, pen_mop_run_loops());
            pen_release_sources(PEN_SRC_B, PEN_RWC_DEST);
        } while (--depth);
    }
    pen_matmul_aim(0, 0);
}

// For the math thread, after pen_matmul_init: SrcB will have all 32 rows of the left faces and then those of the right
// ones, as windows.h leaves them. A kernel must end without.
PEN_INLINE void expect_planes(bool planes) {
    int32_t group = PEN_MATRIX_ROWS, face = PEN_FACE_ROWS, back = -3 * group;
    pen_stall(PEN_BLOCK_CONFIG, PEN_WAIT_MATRIX);
    pen_matmul_move(PEN_NEXT_FACE_ROWS, planes ? group : group + face, 0);
    if (!planes)
        return;
    pen_matmul_move(PEN_NEXT_COLUMNS, back, face);
    pen_matmul_move(PEN_NEXT_DEPTH, back + PEN_TILE_WIDTH, face);
    pen_matmul_move(PEN_NEXT_PASS, back - PEN_TILE_WIDTH, face);
}

PEN_INLINE void move_tile(uint32_t *aim) {
    pen_push(*aim);
#pragma unroll
    for (uint32_t row = 0; row < 4 * PEN_FACE_ROWS; row += PEN_MATRIX_ROWS)
        PEN_PUSH(MOVA2D, .dst = row, .src = row, .mode = PEN_MOVE_ROWS, .addr_mod = PEN_ADDR_MOD_NONE);
    pen_release_sources(PEN_SRC_A, 0);
    *aim += pen_dst_at(0, PEN_TILE_WIDTH, 1);
}

// As pen_load_tiles, for tiles that go through SrcA.
PEN_INLINE void load_row_of_addend(pen_dst dst, pen_tile first, uint32_t cols) {
    if (PEN_IS_UNPACK) {
        pen_unpack_select(PEN_UNPACKER_A, first, PEN_TO_SOURCE);
        FOR_EACH_COLUMN(cols, unpack_next(PEN_UNPACKER_A, STEP_ADDEND));
        return;
    }
    uint32_t aim = pen_offset_instruction(dst);
    pen_matrix_begin();
    FOR_EACH_COLUMN(cols, move_tile(&aim));
    pen_push(pen_offset_instruction(0));
}

PEN_INLINE void add_rows_of_source(uint32_t *aim) {
    pen_push(*aim);
#pragma unroll
    for (uint32_t i = 0; i < 8; i++)
        PEN_PUSH(ELWADD, .broadcast = PEN_BROADCAST_ROW, .add_dst = 1,
                 .dst = i / 4 * PEN_FACE_ROWS + pen_matmul_row_of(i % 4),
                 .addr_mod = i % 4 == 3 ? PEN_NEXT_ANY : PEN_ADDR_MOD_NONE);
    *aim += pen_dst_at(0, PEN_TILE_WIDTH, 1);
}

// A row that is broadcast must begin a group of 8 in SrcB. The output's Z counter moves by a row of the left operand.
PEN_INLINE void unpack_bias_face(uint32_t face, bool is_last, bool left_is_fp32) {
    PEN_PUSH(SETADCXX, .units = PEN_ADC_UNPACKER1, .x0 = face * PEN_FACE_WIDTH, .x1 = (face + 1) * PEN_FACE_WIDTH - 1);
    pen_push(set_counter(1, PEN_AXIS_Z, face * PEN_MATRIX_ROWS >> left_is_fp32));
    PEN_PUSH(UNPACR, .unpacker = PEN_UNPACKER_B, .multi_context = 1, .last = 1, .flip = is_last);
}

PEN_INLINE void unpack_bias_faces(uint32_t count) {
#pragma unroll
    for (uint32_t face = 0; face < count; face++)
        unpack_bias_face(face, face + 1 == count, false);
}

// Adds plain rows of bf16 to every row of a block of Dest. SrcB has them for four columns at a time, and SrcA zeros.
PEN_INLINE void add_bias(uint32_t address, pen_dst dst, uint32_t rows, uint32_t cols, pen_layout left) {
    bool left_is_fp32 = PEN_LAYOUT_FORMAT(left) == PEN_DATA_FP32;
    enum { TILE_COLUMNS = 4, ROW_BYTES = PEN_TILE_WIDTH * sizeof(uint16_t) };
    if (PEN_IS_MATH) {
        pen_matrix_begin();
        pen_matmul_move(PEN_NEXT_ANY, PEN_MATRIX_ROWS, 0);
    }
    for (uint32_t first = 0; first < cols; first += TILE_COLUMNS) {
        uint32_t count = pen_min(cols - first, TILE_COLUMNS);
        if (PEN_IS_UNPACK) {
            pen_layout full = PEN_LAYOUT(PEN_DATA_BF16, PEN_TILE_WIDTH, PEN_TILE_WIDTH * ROW_BYTES);
            pen_unpack_zeros(PEN_UNPACKER_A, true);
            pen_unpack_select(PEN_UNPACKER_B, (pen_tile){address + first * ROW_BYTES, full}, PEN_TO_SOURCE);
            if (count == TILE_COLUMNS && !left_is_fp32)
                unpack_bias_faces(2 * TILE_COLUMNS);
            else if (count == 2 && !left_is_fp32)
                unpack_bias_faces(4);
            else
                for (uint32_t face = 0; face < 2 * count; face++)
                    unpack_bias_face(face, face + 1 == 2 * count, left_is_fp32);
            unpack_whole_tiles();
            continue;
        }
        for (uint32_t m = 0; m < rows; m++) {
            uint32_t aim = pen_offset_instruction(pen_dst_at(dst, PEN_TILE_WIDTH, m * cols + first));
            FOR_EACH_COLUMN(count & 7, add_rows_of_source(&aim));
            PEN_PUSH(SETRWC, .mask = PEN_RWC_SRCB);
        }
        pen_release_sources(PEN_SRC_BOTH, 0);
    }
    if (PEN_IS_MATH)
        pen_thread_write(PEN_THD_DEST_OFFSET, 0);
}

#endif
