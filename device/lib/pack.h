// The packer, which writes tiles from Dest to L1 in the format of their buffer, rounding to nearest, ties away.
#ifndef PEN_LIB_PACK_H
#define PEN_LIB_PACK_H

#include "device/lib/unpack.h"

enum { PEN_PACK_ROWS = 4, PEN_PACK_ONE_ROW = 1 }; // what one PACR reads, and the `interfaces` that make it less

PEN_OUTLINE void pen_pack_configure(pen_layout layout) {
    // The packer narrows in two stages. Block floats skip the first, so that they are rounded once.
    uint32_t out = PEN_LAYOUT_FORMAT(layout);
    uint32_t in = out == PEN_DATA_BF16 || !pen_dest_is_32() ? PEN_DATA_BF16 : PEN_DATA_FP32;
    pen_stall(PEN_BLOCK_ALL, PEN_WAIT_PACKER);
    pen_config_set(PEN_CFG_DEST_FORMAT, in);
    pen_config_set(PEN_CFG_PACK_IN_FORMAT, in);
    pen_config_set(PEN_CFG_PACK_OUT_FORMAT, out);
    pen_config_set(PEN_CFG_PACK_READ_32B, pen_dest_is_32());
    pen_config_set(PEN_CFG_PACK_Y_STRIDE, PEN_ROW_DATUMS * pen_datum_bytes(in));
}

PEN_INLINE void pen_pack_from(pen_dst row) {
    PEN_PUSH(SETADC, .units = PEN_ADC_PACKER, .axis = PEN_AXIS_Y, .value = row);
}

// Call it between pen_dst_commit and pen_dst_release.
PEN_FUNCTION void pen_pack_tile(pen_tile to, pen_dst from) {
    if (!PEN_IS_PACK)
        return;
    if (PEN_SELF->setup[0] != to.layout) {
        PEN_SELF->setup[0] = to.layout;
        pen_pack_configure(to.layout);
    }
    pen_config_address(PEN_CFG_PACK_L1_ADDRESS, to.address);
    pen_pack_from(from);
    uint32_t height = pen_tile_height(to), rows = pen_faces(height) * PEN_FACE_ROWS;
    if (height == 1) {
        PEN_PUSH(PACR, .interfaces = PEN_PACK_ONE_ROW);
        pen_pack_from(from + PEN_FACE_ROWS);
        PEN_PUSH(PACR, .interfaces = PEN_PACK_ONE_ROW, .last = 1);
        return;
    }
    if (height < PEN_FACE_ROWS) {
        for (uint32_t row = 0; row < height; row += PEN_PACK_ROWS)
            PEN_PUSH(PACR);
        pen_pack_from(from + PEN_FACE_ROWS);
        rows = height;
    }
    for (uint32_t row = PEN_PACK_ROWS; row < rows; row += PEN_PACK_ROWS)
        PEN_PUSH(PACR);
    PEN_PUSH(PACR, .last = 1);
}

// Finishes an acquired half of Dest: its first `count` tiles become the next page of a circular buffer.
PEN_INLINE void pen_pack_page(uint32_t cb, pen_dst dst, uint32_t count) {
    pen_tile page = pen_cb_reserve(cb);
    pen_dst_commit();
    for (uint32_t i = 0; i < count; i++)
        pen_pack_tile(pen_tile_at(page, i), pen_dst_at(dst, pen_tile_height(page), i));
    pen_dst_release();
    pen_cb_push(cb);
}

#endif
