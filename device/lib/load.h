// Copying tiles from L1 into Dest, where the SFPU works on them or a matmul adds to them.
#ifndef PEN_LIB_LOAD_H
#define PEN_LIB_LOAD_H

#include "device/lib/elementwise.h"

// The source registers hold 19 bits, so 32-bit values go round them, with the math thread standing by.
PEN_INLINE bool pen_loads_directly(pen_layout layout) {
    return pen_datum_bytes(PEN_LAYOUT_FORMAT(layout)) == sizeof(uint32_t) && pen_dest_is_32();
}

// The math thread's share of such a load, where nothing clears Dest meanwhile.
PEN_INLINE void pen_await_direct_load(void) {
    pen_tensix_post(PEN_SEM_DEST_FREE, PEN_WAIT_MATRIX | PEN_WAIT_SFPU);
    pen_tensix_wait(PEN_SEM_DEST_LOADED, PEN_WHILE_ZERO);
    pen_tensix_take(PEN_SEM_DEST_LOADED, 0);
}

PEN_FUNCTION void pen_load_direct(pen_dst dst, pen_tile tile, uint32_t count) {
    uint32_t height = pen_tile_height(tile);
    if (PEN_IS_UNPACK) {
        pen_unpack_select(PEN_UNPACKER_A, tile, PEN_TO_DEST);
        pen_unpack_aim(dst);
        pen_tensix_wait(PEN_SEM_DEST_FREE, PEN_WHILE_ZERO);
        pen_tensix_take(PEN_SEM_DEST_FREE, 0);
        pen_unpack_address_dest(true);
        pen_unpack(PEN_UNPACKER_A, height, false);
        for (uint32_t i = 1; i < count; i++) {
            pen_stall(PEN_BLOCK_CONFIG, PEN_WAIT_UNPACKER0);
            pen_unpack_select(PEN_UNPACKER_A, pen_tile_at(tile, i), PEN_TO_DEST);
            pen_unpack_aim(pen_dst_at(dst, height, i));
            pen_unpack(PEN_UNPACKER_A, height, false);
        }
        pen_tensix_post(PEN_SEM_DEST_LOADED, PEN_WAIT_UNPACKER0);
        pen_unpack_address_dest(false);
    } else if (PEN_IS_MATH) {
        pen_await_direct_load();
        // On silicon the unpacker can fail to mark the rows as written if the packer clears others just then.
        pen_dst_mark(dst, count * pen_faces(height), true);
    }
}

// A move would leave fp16, FP8 and 8-bit integers in the source's own form, so they are added to zero instead.
PEN_INLINE void pen_load_by_adding(pen_dst dst, uint32_t height, pen_tile tile, pen_unpack_mode mode,
                                   uint32_t broadcast) {
    pen_unpacker carrier = broadcast ? PEN_UNPACKER_B : PEN_UNPACKER_A,
                 other = broadcast ? PEN_UNPACKER_A : PEN_UNPACKER_B;
    pen_operands_begin(tile.layout, tile.layout);
    if (PEN_IS_UNPACK) {
        pen_unpack_tile(carrier, tile, mode);
        pen_unpack_select(other, tile, PEN_TO_SOURCE);
        pen_unpack_zeros(other, true);
    } else if (PEN_IS_MATH) {
        pen_matrix_walk(PEN_INSN(ELWADD, .broadcast = broadcast), dst, height, 1, mode == PEN_TO_SOURCE_TRANSPOSED);
    }
    pen_operands_end(tile.layout);
}

// For the math thread. A loop over the rows would hold the matrix unit back.
PEN_INLINE void pen_move_full_tiles(pen_dst dst, uint32_t count) {
    pen_matrix_begin();
#pragma nounroll
    for (; count; count--, dst = pen_dst_at(dst, PEN_TILE_WIDTH, 1)) {
        pen_thread_write(PEN_THD_DEST_OFFSET, dst);
#pragma unroll
        for (uint32_t row = 0; row < 4 * PEN_FACE_ROWS; row += PEN_MATRIX_ROWS)
            PEN_PUSH(MOVA2D, .dst = row, .src = row, .mode = PEN_MOVE_ROWS, .addr_mod = PEN_ADDR_MOD_NONE);
        pen_release_sources(PEN_SRC_A, 0);
    }
    pen_thread_write(PEN_THD_DEST_OFFSET, 0);
}

PEN_INLINE void pen_load_through_source(pen_dst dst, pen_tile tile, pen_unpack_mode mode) {
    uint32_t height = pen_tile_height(tile), end = pen_faces(height) * PEN_FACE_ROWS;
    if (!pen_is_usual_operand(tile.layout)) {
        pen_load_by_adding(dst, height, tile, mode, 0);
    } else if (PEN_IS_UNPACK) {
        pen_unpack_tile(PEN_UNPACKER_A, tile, mode);
    } else if (PEN_IS_MATH && height == PEN_TILE_WIDTH && mode == PEN_TO_SOURCE) {
        pen_move_full_tiles(dst, 1);
    } else if (PEN_IS_MATH) {
        pen_matrix_begin();
        for (uint32_t row = 0; row < end; row += (height > PEN_MATRIX_ROWS ? PEN_MATRIX_ROWS : PEN_FACE_ROWS))
            PEN_PUSH(MOVA2D, .dst = dst + (mode == PEN_TO_SOURCE_TRANSPOSED ? pen_mirror_row(row) : row), .src = row,
                     .mode = PEN_MOVE_ROWS, .addr_mod = PEN_ADDR_MOD_NONE);
        pen_release_sources(PEN_SRC_A, 0);
    }
}

// Exact in 32-bit Dest, but that denormals and -0 in the 16- and 8-bit formats become 0. Integers stay integers.
PEN_FUNCTION void pen_load_tile(pen_dst dst, pen_tile tile) {
    pen_check_result(dst, pen_tile_height(tile), 1, tile.layout, false);
    if (pen_loads_directly(tile.layout))
        pen_load_direct(dst, tile, 1);
    else
        pen_load_through_source(dst, tile, PEN_TO_SOURCE);
}

// The same for `count` consecutive tiles, at the unpacker's pace.
PEN_FUNCTION void pen_load_tiles(pen_dst dst, pen_tile first, uint32_t count) {
    if (PEN_ALL_FORMATS && !count)
        return;
    if (PEN_IS_UNPACK)
        pen_check_page(first, count);
    pen_check_result(dst, pen_tile_height(first), count, first.layout, false);
    if (pen_loads_directly(first.layout)) {
        pen_load_direct(dst, first, count);
    } else if (pen_tile_height(first) < PEN_TILE_WIDTH || !pen_is_usual_operand(first.layout)) {
        for (uint32_t i = 0; i < count; i++)
            pen_load_through_source(pen_dst_at(dst, pen_tile_height(first), i), pen_tile_at(first, i), PEN_TO_SOURCE);
    } else if (PEN_IS_UNPACK) {
        pen_unpack_select(PEN_UNPACKER_A, first, PEN_TO_SOURCE);
        pen_unpack_set_step(PEN_STEP_ACROSS, pen_tile_size(first));
#pragma nounroll
        for (; count; count--) {
            pen_unpack(PEN_UNPACKER_A, PEN_TILE_WIDTH, true);
            pen_unpack_step(PEN_UNPACKER_A, PEN_STEP_ACROSS);
        }
    } else if (PEN_IS_MATH) {
        pen_move_full_tiles(dst, count);
    }
}

// The transpose of a tile of 32 rows. It keeps 11 significant bits of fp32, and does not take 32-bit integers.
PEN_FUNCTION void pen_load_transposed(pen_dst dst, pen_tile tile) {
    if (PEN_ALL_FORMATS && pen_tile_height(tile) != PEN_TILE_WIDTH)
        pen_refuse("only a tile of 32 rows can be transposed");
    pen_check_result(dst, PEN_TILE_WIDTH, 1, tile.layout, false);
    pen_load_through_source(dst, tile, PEN_TO_SOURCE_TRANSPOSED);
}

// For the math thread: the moves of pen_load_broadcast, which with constant arguments need no loop.
PEN_INLINE void pen_move_broadcast(pen_dst dst, uint32_t height, uint32_t broadcast) {
    bool one_row = broadcast & PEN_BROADCAST_ROW, one_column = broadcast & PEN_BROADCAST_COLUMN;
    uint32_t mode = (one_row ? PEN_MOVB2D_ROW_TO_8 : PEN_MOVB2D_4_ROWS) | (one_column ? PEN_MOVB2D_COLUMN : 0);
    uint32_t kept = pen_broadcast_rows(broadcast);
    pen_matrix_begin();
    pen_thread_write(PEN_THD_DEST_OFFSET, dst);
    for (uint32_t row = 0; row < pen_faces(height) * PEN_FACE_ROWS; row += one_row ? 8 : 4)
        if (row % PEN_FACE_ROWS < height)
            PEN_PUSH(MOVB2D, .dst = row, .src = row & kept, .mode = mode, .addr_mod = PEN_ADDR_MOD_NONE);
    pen_release_sources(PEN_SRC_B, 0);
    pen_thread_write(PEN_THD_DEST_OFFSET, 0);
}

// Fills a tile of `height` rows from the first row (PEN_BROADCAST_ROW), column or value of `tile`; with 0, copies it.
// A broadcast keeps 11 significant bits of fp32.
PEN_FUNCTION void pen_load_broadcast(pen_dst dst, uint32_t height, pen_tile tile, uint32_t broadcast) {
    pen_check_broadcast(height, tile, broadcast);
    pen_check_result(dst, height, 1, tile.layout, false);
    if (!broadcast) {
        pen_load_tile(dst, tile);
    } else if (!pen_is_usual_operand(tile.layout)) {
        pen_load_by_adding(dst, height, tile, PEN_TO_SOURCE, broadcast);
    } else if (PEN_IS_UNPACK) {
        pen_unpack_tile(PEN_UNPACKER_B, tile, PEN_TO_SOURCE);
    } else if (PEN_IS_MATH) {
        pen_move_broadcast(dst, height, broadcast);
    }
}

#endif
