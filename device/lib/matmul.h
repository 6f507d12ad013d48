// The matrix unit: a row of tiles times a block of tiles, added to a row of tiles in Dest.
//
// The left operand goes to SrcB, which gives 7 significant bits a pass, and the right one to SrcA, which gives 5. The
// second pass adds the rest of the right operand's bits, the third the left one's, and the fourth their product.
#ifndef PEN_LIB_MATMUL_H
#define PEN_LIB_MATMUL_H

#include "device/lib/mop.h"
#include "device/lib/throttle.h"
#include "device/lib/unpack.h"

// `depth` by `width` full tiles. The steps count tiles in L1, to the next one down and to the next one across.
typedef struct {
    pen_tile first;
    uint32_t depth, width, step_down, step_across;
    bool transposed; // each tile is stored as its transpose
} pen_block;

// What follows an MVMUL, which multiplies 8 rows of a left face by a right face. The last is for other
// instructions, and is set anew for each.
enum {
    PEN_NEXT_ROWS,
    PEN_NEXT_FACE_ROWS,
    PEN_NEXT_COLUMNS,
    PEN_NEXT_DEPTH,
    PEN_NEXT_PASS,
    PEN_NEXT_TILE,
    PEN_NEXT_ANY
};

PEN_INLINE void pen_matmul_move(uint32_t addr_mod, int32_t left_rows, int32_t right_rows) {
    pen_thread_write(PEN_CFG_SECTION(PEN_THD_SRCA_INCR, addr_mod),
                     PEN_CFG_PLACE(PEN_THD_SRCB_INCR, left_rows) | PEN_CFG_PLACE(PEN_THD_SRCA_INCR, right_rows));
}

// The row of SrcB or Dest at which a left face has the tile's rows 8 * `group` and on.
PEN_INLINE uint32_t pen_matmul_row_of(uint32_t group) {
    return group / 2 * 2 * PEN_FACE_ROWS + group % 2 * 8;
}

// Records the MVMULs of one pass in the replay buffer, all but the last. Consecutive ones write different rows of Dest,
// which spares the stall between dependent ones (ISA: Dst). `groups` is a constant, so that all are pushed inline.
PEN_INLINE void pen_matmul_record(uint32_t groups) {
    pen_replay_record(0, 4 * groups - 1);
#pragma unroll
    for (uint32_t i = 0; i < 4 * groups - 1; i++) {
        uint32_t face = i / groups, group = i % groups;
        PEN_PUSH(MVMUL, .dst = pen_matmul_row_of(group) + face % 2 * PEN_FACE_ROWS,
                 .addr_mod = group < groups - 1 ? PEN_NEXT_ROWS + group % 2 : PEN_NEXT_COLUMNS + face % 2);
    }
}

// The unpack thread's replay buffer holds the instructions for a row of right tiles: so many for each.
enum { PEN_REPLAYED_TILES = 8, PEN_TILE_SLOTS = 3 };

PEN_INLINE void pen_matmul_record_row(void) {
    pen_replay_record(0, PEN_REPLAYED_TILES * PEN_TILE_SLOTS);
#pragma unroll
    for (uint32_t tile = 1; tile <= PEN_REPLAYED_TILES; tile++) {
        pen_unpack(PEN_UNPACKER_A, PEN_TILE_WIDTH, true);
        pen_unpack_step(PEN_UNPACKER_A, tile < PEN_REPLAYED_TILES ? PEN_STEP_ACROSS : PEN_STEP_NEXT_ROW);
    }
}

PEN_INLINE void pen_check_passes(uint32_t passes) {
    if (PEN_ALL_FORMATS && (passes < 1 || passes > 4))
        pen_refuse("the matrix unit makes 1 to 4 fidelity passes");
}

// Before a row of products into tiles of `height` rows.
PEN_INLINE void pen_check_product(pen_dst dst, uint32_t height, const pen_block *right) {
    const pen_checked_state *state = &PEN_SELF->checked;
    if (!PEN_ALL_FORMATS || PEN_IS_PACK)
        return;
    if (state->matmul_step != PEN_SELF->number)
        pen_refuse("a product needs pen_matmul_init first");
    pen_check_result(dst, height, right->width, right->first.layout, true);
    if (!PEN_IS_UNPACK)
        return;
    if (state->matmul_rows > pen_div_up(height, 8) * 8)
        pen_refuse("pen_matmul_init was told of more rows than the left tile has");
    if (state->matmul_transposed != right->transposed)
        pen_refuse("the block and pen_matmul_init disagree on whether the right tiles are transposed");
    if (!right->width)
        pen_refuse("the block has a width of 0");
    if (right->depth)
        pen_check_page(right->first,
                       (right->depth - 1) * right->step_down + (right->width - 1) * right->step_across + 1);
}

// Prepares for products whose left tiles have `rows` real rows, in `passes` fidelity passes, 1 to 4.
PEN_FUNCTION void pen_matmul_init(uint32_t rows, uint32_t passes, bool transposed) {
    pen_check_passes(passes);
    if (PEN_ALL_FORMATS) {
        if (rows < 1 || rows > PEN_TILE_WIDTH)
            pen_refuse("the left tiles of a product have 1 to 32 rows");
        PEN_SELF->checked.matmul_step = PEN_SELF->number;
        PEN_SELF->checked.matmul_rows = rows;
        PEN_SELF->checked.matmul_transposed = transposed;
    }
    if (PEN_IS_UNPACK)
        pen_matmul_record_row();
    if (!PEN_IS_MATH)
        return;
    uint32_t groups = pen_div_up(rows, 8), last_row = pen_matmul_row_of(groups - 1);
    int32_t back = -(int32_t)last_row, face = PEN_FACE_ROWS;
    PEN_SELF->product_cycles = 4 * groups * passes;
    pen_matmul_move(PEN_NEXT_COLUMNS, back, transposed ? 2 * face : face);
    pen_matmul_move(PEN_NEXT_DEPTH, back + face, transposed ? -face : face);
    pen_matmul_move(PEN_NEXT_PASS, back - face, face);
    switch (groups) {
    case 1: pen_matmul_record(1); break;
    case 2: pen_matmul_record(2); break;
    case 3: pen_matmul_record(3); break;
    default: pen_matmul_record(4); break;
    }
    uint32_t last = PEN_INSN(MVMUL, .dst = last_row + face);
    pen_mop_set_loops((pen_mop_loops){
        .outer = 1,
        .inner = passes,
        .body = {PEN_INSN(REPLAY, .count = 4 * groups - 1), last | PEN_INSN(MVMUL, .addr_mod = PEN_NEXT_PASS)},
        .last_of_all = last | PEN_INSN(MVMUL, .addr_mod = PEN_NEXT_TILE, .flip = PEN_SRC_A),
    });
}

PEN_INLINE void pen_matmul_expect_block(const pen_block *right) {
    int32_t size = pen_tile_size(right->first);
    pen_unpack_expect(PEN_UNPACKER_A, right->first.layout,
                      right->transposed ? PEN_TO_SOURCE_TRANSPOSED : PEN_TO_SOURCE);
    pen_unpack_set_step(PEN_STEP_ACROSS, right->step_across * size);
    pen_unpack_set_step(PEN_STEP_NEXT_ROW, (right->step_down - (right->width - 1) * right->step_across) * size);
}

// For the math thread: the products of a row go to `dst` and on, `rows` of Dest apart. Both are 0 between products.
PEN_INLINE void pen_matmul_aim(pen_dst dst, uint32_t rows) {
    pen_thread_write(PEN_THD_DEST_OFFSET, dst);
    pen_thread_write(PEN_CFG_SECTION(PEN_THD_DEST_INCR, PEN_NEXT_TILE),
                     PEN_CFG_PLACE(PEN_THD_DEST_INCR, rows) | PEN_CFG_MASK(PEN_THD_FIDELITY_CLEAR));
}

// For the math thread: one product of two tiles, which hands back the `sources` that its last MVMUL flips.
PEN_INLINE void pen_matmul_product(bool throttled, uint32_t sources) {
    if (PEN_STANDS_IN)
        pen_release_sources(sources, 0);
    else
        pen_mop_run_loops();
    if (__builtin_expect(throttled, false))
        pen_matrix_rest(PEN_SELF->product_cycles);
}

// The tile in SrcB times the next row of the block. `throttled` is for the math thread: see throttle.h.
PEN_INLINE void pen_matmul_tile_by_row(uint32_t width, bool throttled) {
    if (PEN_IS_UNPACK) {
        uint32_t replayed = pen_min(width, PEN_REPLAYED_TILES);
#pragma nounroll
        for (uint32_t n = replayed; n < width; n++)
            pen_replay(0, PEN_TILE_SLOTS);
        pen_replay((PEN_REPLAYED_TILES - replayed) * PEN_TILE_SLOTS, replayed * PEN_TILE_SLOTS);
    } else if (PEN_IS_MATH) {
#pragma nounroll
        for (uint32_t n = width; n; n--)
            pen_matmul_product(throttled, PEN_SRC_A);
        pen_release_sources(PEN_SRC_B, PEN_RWC_DEST);
    }
}

// The two halves of pen_matmul. The first reads no tile, so it can go before the wait for them, and it serves any
// number of rows.
PEN_INLINE void pen_matmul_expect(pen_layout left, const pen_block *right) {
    if (!PEN_IS_UNPACK)
        return;
    pen_matmul_expect_block(right);
    pen_unpack_expect(PEN_UNPACKER_B, left, PEN_TO_SOURCE);
    pen_unpack_set_step(PEN_STEP_LEFT, PEN_LAYOUT_BYTES(left));
}

PEN_INLINE void pen_matmul_row(pen_dst dst, pen_tile left, const pen_block *right) {
    uint32_t height = pen_tile_height(left), width = right->width;
    bool throttled = PEN_IS_MATH && pen_is_throttled();
    pen_check_product(dst, height, right);
    pen_operands_begin(left.layout, right->first.layout);
    if (PEN_IS_UNPACK) {
        pen_check_page(left, right->depth);
        pen_unpack_point(PEN_UNPACKER_A, right->first);
        pen_unpack_point(PEN_UNPACKER_B, left);
    } else if (PEN_IS_MATH) {
        pen_matrix_begin();
        pen_matmul_aim(dst, pen_dst_at(0, height, 1));
    }
    for (uint32_t k = right->depth; k; k--) {
        if (PEN_IS_UNPACK) {
            pen_unpack(PEN_UNPACKER_B, height, true);
            pen_unpack_step(PEN_UNPACKER_B, PEN_STEP_LEFT);
        }
        pen_matmul_tile_by_row(width, throttled);
    }
    if (PEN_IS_MATH)
        pen_matmul_aim(0, 0);
    pen_operands_end(left.layout);
}

// Adds the product of `right->depth` consecutive tiles and the block to `right->width` tiles of Dest. Each sum runs
// in the order of the depth, whatever the block's size.
PEN_FUNCTION void pen_matmul(pen_dst dst, pen_tile left, const pen_block *right) {
    pen_matmul_expect(left.layout, right);
    pen_matmul_row(dst, left, right);
}

// The same with the left operand in Dest: tiles of at most 16 rows, of which `rows` count, already rounded to bf16.
// SrcB takes the format of the last tile unpacked to it, which must be bf16 too.
PEN_FUNCTION void pen_matmul_from_dest(pen_dst dst, pen_dst left, uint32_t rows, const pen_block *right) {
    bool throttled = PEN_IS_MATH && pen_is_throttled();
    pen_check_product(dst, PEN_FACE_ROWS, right);
    if (PEN_IS_UNPACK) {
        pen_matmul_expect_block(right);
        pen_unpack_point(PEN_UNPACKER_A, right->first);
    }
    for (uint32_t k = 0; k < right->depth; k++) {
        if (PEN_IS_UNPACK) {
            pen_unpack_zeros(PEN_UNPACKER_B, true);
        } else if (PEN_IS_MATH) {
            // Until the matrix unit has drained, the valid bank may be the one that it is about to give back.
            pen_stall(PEN_BLOCK_MATRIX, PEN_WAIT_SFPU | PEN_WAIT_MATRIX | PEN_WAIT_SRCB_VALID);
            for (uint32_t face = 0; face <= PEN_FACE_ROWS; face += PEN_FACE_ROWS)
                for (uint32_t row = face; row < face + rows; row += 4)
                    PEN_PUSH(MOVD2B, .dst = pen_dst_at(left, PEN_FACE_ROWS, k) + row, .src = row, .mode = PEN_MOVE_ROWS,
                             .addr_mod = PEN_ADDR_MOD_NONE);
            pen_matmul_aim(dst, pen_dst_at(0, PEN_FACE_ROWS, 1));
        }
        pen_matmul_tile_by_row(right->width, throttled);
        if (PEN_IS_MATH)
            pen_matmul_aim(0, 0);
    }
}

#endif
