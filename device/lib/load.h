// Copying tiles from L1 into Dest, where the SFPU works on them or a matmul adds to them.
#ifndef PEN_LIB_LOAD_H
#define PEN_LIB_LOAD_H

#include "device/lib/unpack.h"

// The source registers hold 19 bits, so fp32 goes round them, with the math thread standing by.
PEN_FUNCTION void pen_load_direct(pen_dst dst, pen_tile tile) {
    if (PEN_IS_UNPACK) {
        pen_unpack_select(PEN_UNPACKER_A, tile, PEN_TO_DEST);
        pen_unpack_aim(dst);
        pen_tensix_wait(PEN_SEM_DEST_FREE, PEN_WHILE_ZERO);
        pen_tensix_take(PEN_SEM_DEST_FREE, 0);
        pen_unpack_address_dest(true);
        pen_unpack(PEN_UNPACKER_A, pen_tile_height(tile), false);
        pen_tensix_post(PEN_SEM_DEST_LOADED, PEN_WAIT_UNPACKER0);
        pen_unpack_address_dest(false);
    } else if (PEN_IS_MATH) {
        pen_tensix_post(PEN_SEM_DEST_FREE, PEN_WAIT_MATRIX | PEN_WAIT_SFPU);
        pen_tensix_wait(PEN_SEM_DEST_LOADED, PEN_WHILE_ZERO);
        pen_tensix_take(PEN_SEM_DEST_LOADED, 0);
        // On silicon the unpacker can fail to mark the rows as written if the packer clears others just then.
        pen_dst_mark(dst, pen_faces(pen_tile_height(tile)), true);
    }
}

// Exact in 32-bit Dest, but that denormals and -0 in the 16- and 8-bit formats become 0.
PEN_FUNCTION void pen_load_tile(pen_dst dst, pen_tile tile) {
    uint32_t height = pen_tile_height(tile);
    if (PEN_LAYOUT_FORMAT(tile.layout) == PEN_DATA_FP32 && pen_dest_is_32()) {
        pen_load_direct(dst, tile);
    } else if (PEN_IS_UNPACK) {
        pen_unpack_select(PEN_UNPACKER_A, tile, PEN_TO_SOURCE);
        pen_unpack(PEN_UNPACKER_A, height, true);
    } else if (PEN_IS_MATH) {
        pen_matrix_begin();
        for (uint32_t row = 0; row<pen_faces(height) * PEN_FACE_ROWS; row += height> 8 ? 8 : PEN_FACE_ROWS)
            PEN_PUSH(MOVA2D, .dst = dst + row, .src = row, .mode = PEN_MOVE_ROWS, .addr_mod = PEN_ADDR_MOD_NONE);
        PEN_PUSH(SETRWC, .flip = PEN_SRC_A);
    }
}

// Fills a tile of `height` rows from the first row (PEN_BROADCAST_ROW), column or value of `tile`; with 0, copies it.
// A broadcast keeps 11 significant bits of fp32.
PEN_FUNCTION void pen_load_broadcast(pen_dst dst, uint32_t height, pen_tile tile, uint32_t broadcast) {
    if (!broadcast) {
        pen_load_tile(dst, tile);
    } else if (PEN_IS_UNPACK) {
        pen_unpack_select(PEN_UNPACKER_B, tile, PEN_TO_SOURCE);
        pen_unpack(PEN_UNPACKER_B, pen_tile_height(tile), true);
    } else if (PEN_IS_MATH) {
        bool one_row = broadcast & PEN_BROADCAST_ROW, one_column = broadcast & PEN_BROADCAST_COLUMN;
        uint32_t mode = (one_row ? PEN_MOVB2D_ROW_TO_8 : PEN_MOVB2D_4_ROWS) | (one_column ? PEN_MOVB2D_COLUMN : 0);
        // Bit 4 of a row's number tells the right faces from the left; the other bits tell the tile's rows apart.
        uint32_t kept = (one_row ? 0 : ~PEN_FACE_ROWS) | (one_column ? 0 : PEN_FACE_ROWS);
        pen_matrix_begin();
        for (uint32_t row = 0; row < pen_faces(height) * PEN_FACE_ROWS; row += one_row ? 8 : 4)
            if (row % PEN_FACE_ROWS < height)
                PEN_PUSH(MOVB2D, .dst = dst + row, .src = row & kept, .mode = mode, .addr_mod = PEN_ADDR_MOD_NONE);
        PEN_PUSH(SETRWC, .flip = PEN_SRC_B);
    }
}

#endif
