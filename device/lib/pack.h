// The packer, which writes tiles from Dest to L1 in the format of their buffer. docs/kernels.md tells how it rounds.
#ifndef PEN_LIB_PACK_H
#define PEN_LIB_PACK_H

#include "device/lib/unpack.h"

enum { PEN_PACK_ROWS = 4, PEN_PACK_ONE_ROW = 1 }; // what one PACR reads, and the `interfaces` that make it less

// Every format of 8 bits or less skips the exponents' section, so it must be empty for those that have none.
PEN_INLINE void pen_pack_configure_rare(pen_layout layout, uint32_t in) {
    uint32_t out = PEN_LAYOUT_FORMAT(layout),
             rows = pen_layout_faces(layout) * pen_min(PEN_LAYOUT_HEIGHT(layout), PEN_FACE_ROWS);
    bool no_exponents = out == PEN_DATA_FP8 || out == PEN_DATA_INT8;
    pen_config_set(PEN_CFG_PACK_EXP_SECTION_SIZE, no_exponents ? 0 : pen_div_up(rows, PEN_L1_UNIT));
    pen_config_set(PEN_CFG_PACK_ROUND_10B_MANT, in == PEN_DATA_FP16 && !pen_dest_is_fp16());
    pen_config_set(PEN_CFG_PACK_READ_UNSIGNED, pen_layout_has(layout, PEN_LAYOUT_UNSIGNED));
    pen_config_set(PEN_CFG_PACK_FP8_E4M3, pen_layout_has(layout, PEN_LAYOUT_E4M3));
}

PEN_OUTLINE void pen_pack_configure(pen_layout layout) {
    uint32_t out = PEN_LAYOUT_FORMAT(layout), in = pen_packer_format(out);
    pen_stall(PEN_BLOCK_ALL, PEN_WAIT_PACKER);
    pen_config_set(PEN_CFG_DEST_FORMAT, in);
    pen_config_set(PEN_CFG_PACK_IN_FORMAT, in);
    pen_config_set(PEN_CFG_PACK_OUT_FORMAT, out);
    pen_config_set(PEN_CFG_PACK_READ_32B, pen_dest_is_32());
    pen_config_set(PEN_CFG_PACK_Y_STRIDE, PEN_ROW_DATUMS * pen_datum_bytes(in));
    if (PEN_ALL_FORMATS)
        pen_pack_configure_rare(layout, in);
}

// For a `layout` of PEN_DATA_INT16: the packer then copies rows of the 16-bit view of 32-bit Dest as they are.
PEN_OUTLINE void pen_pack_configure_16_bits(pen_layout layout) {
    PEN_SELF->setup[0] = layout;
    pen_pack_configure(layout);
    pen_config_set(PEN_CFG_DEST_FORMAT, PEN_DATA_INT16);
    pen_config_set(PEN_CFG_PACK_IN_FORMAT, PEN_DATA_INT16);
    pen_config_set(PEN_CFG_PACK_READ_32B, false);
    pen_config_set(PEN_CFG_PACK_Y_STRIDE, PEN_ROW_DATUMS * sizeof(uint16_t));
}

PEN_INLINE void pen_pack_from(pen_dst row) {
    PEN_PUSH(SETADC, .units = PEN_ADC_PACKER, .axis = PEN_AXIS_Y, .value = row);
}

// The pack thread's share of pen_pack_tile.
PEN_INLINE void pen_pack_unchecked(pen_tile to, pen_dst from) {
    if (PEN_SELF->setup[0] != to.layout) {
        PEN_SELF->setup[0] = to.layout;
        pen_pack_configure(to.layout);
    }
    pen_pack_from(from);
    pen_config_write(PEN_CFG_PACK_L1_ADDRESS, to.address / PEN_L1_UNIT - 1);
    uint32_t height = pen_tile_height(to), rows = pen_faces(height) * PEN_FACE_ROWS;
    bool one_face = pen_layout_has(to.layout, PEN_LAYOUT_ONE_FACE);
    if (height == PEN_TILE_WIDTH) { // a loop would hold the packer back
#pragma unroll
        for (uint32_t row = PEN_PACK_ROWS; row < 4 * PEN_FACE_ROWS; row += PEN_PACK_ROWS)
            PEN_PUSH(PACR);
        PEN_PUSH(PACR, .last = 1);
        return;
    }
    if (height == 1) {
        if (!one_face) {
            PEN_PUSH(PACR, .interfaces = PEN_PACK_ONE_ROW);
            pen_pack_from(from + PEN_FACE_ROWS);
        }
        PEN_PUSH(PACR, .interfaces = PEN_PACK_ONE_ROW, .last = 1);
        return;
    }
    if (one_face) {
        rows = height;
    } else if (height < PEN_FACE_ROWS) {
        for (uint32_t row = 0; row < height; row += PEN_PACK_ROWS)
            PEN_PUSH(PACR);
        pen_pack_from(from + PEN_FACE_ROWS);
        rows = height;
    }
    for (uint32_t row = PEN_PACK_ROWS; row < rows; row += PEN_PACK_ROWS)
        PEN_PUSH(PACR);
    PEN_PUSH(PACR, .last = 1);
}

// Call it between pen_dst_commit and pen_dst_release.
PEN_FUNCTION void pen_pack_tile(pen_tile to, pen_dst from) {
    if (PEN_ALL_FORMATS && !pen_can_pack(to.layout))
        pen_refuse("the packer cannot write that format from this kind of Dest");
    pen_check_packed_type(from, to.layout);
    if (!PEN_IS_PACK)
        return;
    if (PEN_ALL_FORMATS) {
        uint32_t face_rows = pen_min(pen_tile_height(to), PEN_FACE_ROWS);
        pen_check_page(to, 1);
        pen_check_dest_rows(from, (pen_layout_faces(to.layout) - 1) * PEN_FACE_ROWS + face_rows, face_rows);
    }
    pen_pack_unchecked(to, from);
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
