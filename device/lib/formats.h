// Which formats the coprocessor's units see for a tile, and which tiles they can take.
//
// The layouts that PEN_LAYOUT_RARE marks need PEN_ALL_FORMATS, which also adds checks. `penrose cc` sets it. The ops'
// kernels are built without, so that they spend nothing on either, and the host refuses them such buffers.
#ifndef PEN_LIB_FORMATS_H
#define PEN_LIB_FORMATS_H

#include "device/lib/dest.h"

PEN_INLINE bool pen_layout_has(pen_layout layout, uint32_t bit) {
    return PEN_ALL_FORMATS && layout & bit;
}

PEN_INLINE uint32_t pen_layout_faces(pen_layout layout) {
    return pen_layout_has(layout, PEN_LAYOUT_ONE_FACE) ? 1 : pen_faces(PEN_LAYOUT_HEIGHT(layout));
}

// Bytes by which the units step for one value of a format; block floats count as one.
PEN_INLINE uint32_t pen_datum_bytes(uint32_t format) {
    return format % 4 == 0 ? 4 : format % 4 == 1 ? 2 : 1;
}

PEN_INLINE bool pen_has_short_exponent(uint32_t format) {
    return PEN_ALL_FORMATS && (format == PEN_DATA_FP16 || format == PEN_DATA_FP8);
}

PEN_INLINE bool pen_is_integer(uint32_t format) {
    return format == PEN_DATA_INT32 || (PEN_ALL_FORMATS && (format == PEN_DATA_INT8 || format == PEN_DATA_INT16));
}

// What SrcA or SrcB holds of a tile.
PEN_INLINE uint32_t pen_source_format(pen_layout layout) {
    if (PEN_LAYOUT_FORMAT(layout) != PEN_DATA_FP32)
        return PEN_LAYOUT_FORMAT(layout);
    return pen_dest_is_32() ? PEN_DATA_TF32 : pen_dest_is_fp16() ? PEN_DATA_FP16 : PEN_DATA_BF16;
}

// Whether the matrix unit takes a tile as pen_compute_init has set it up.
PEN_INLINE bool pen_is_usual_operand(pen_layout layout) {
    uint32_t format = pen_source_format(layout);
    return !PEN_ALL_FORMATS || !(pen_has_short_exponent(format) || pen_is_integer(format) || pen_dest_is_fp16());
}

PEN_INLINE bool pen_can_combine(pen_layout a, pen_layout b) {
    uint32_t format = pen_source_format(a);
    if (format != pen_source_format(b))
        return false;
    return pen_dest_is_32() ? format != PEN_DATA_INT32 && format != PEN_DATA_INT16
                            : pen_dest_is_fp16() && pen_has_short_exponent(format);
}

PEN_OUTLINE void pen_matrix_expect(uint32_t format) {
    pen_stall(PEN_BLOCK_ALL, PEN_WAIT_MATRIX);
    pen_config_set(PEN_CFG_SRCA_FORMAT, format);
    pen_config_set(PEN_CFG_INT8_MATH_ENABLED, format == PEN_DATA_INT8);
}

// These two go round the matrix unit's work on tiles `a` and `b`, in all three threads.
PEN_INLINE void pen_operands_begin(pen_layout a, pen_layout b) {
    if (pen_is_usual_operand(a) && pen_is_usual_operand(b))
        return;
    if (!pen_can_combine(a, b))
        pen_refuse("the matrix unit cannot take these formats together, or into this kind of Dest");
    if (PEN_IS_MATH)
        pen_matrix_expect(pen_source_format(a));
}

PEN_INLINE void pen_operands_end(pen_layout a) {
    if (PEN_IS_MATH && !pen_is_usual_operand(a))
        pen_matrix_expect(pen_dest_is_32() ? PEN_DATA_TF32 : PEN_DATA_FP16);
}

// The mask of `count` tiles' places in pen_checked_state.
PEN_INLINE uint32_t pen_face_mask(pen_dst first, uint32_t height, uint32_t count) {
    return count ? UINT32_MAX >> (32 - count * pen_faces(height)) << first / PEN_FACE_ROWS : 0;
}

// Before `count` tiles of Dest get values like those of `layout`, or with `adds` have them added.
PEN_INLINE void pen_check_result(pen_dst first, uint32_t height, uint32_t count, pen_layout layout, bool adds) {
    if (!PEN_ALL_FORMATS || !PEN_IS_MATH)
        return;
    uint32_t unused = height > PEN_FACE_ROWS / 2 ? 0 : PEN_FACE_ROWS / 2; // a short tile leaves room for another
    pen_check_dest_rows(first, count ? pen_dst_at(0, height, count) - unused : 0, PEN_FACE_ROWS - unused);
    if (!pen_dest_is_32())
        return;
    pen_checked_state *state = &PEN_SELF->checked;
    uint32_t mask = pen_face_mask(first, height, count),
             integers = pen_is_integer(PEN_LAYOUT_FORMAT(layout)) ? mask : 0;
    if (adds && mask & (integers ? state->float_faces : state->integer_faces))
        pen_refuse("the matrix unit cannot add integers and floats together in Dest");
    state->integer_faces = (state->integer_faces & ~mask) | integers;
    state->float_faces = (state->float_faces | mask) & ~integers;
}

PEN_INLINE void pen_check_packed_type(pen_dst from, pen_layout layout) {
    if (!PEN_ALL_FORMATS || !PEN_IS_MATH || !pen_dest_is_32())
        return;
    uint32_t face = 1u << from / PEN_FACE_ROWS % 32;
    if (pen_is_integer(PEN_LAYOUT_FORMAT(layout)) && face & PEN_SELF->checked.float_faces)
        pen_refuse("Dest holds floats here, and the packer does not convert them to the buffer's integers");
    if (!pen_is_integer(PEN_LAYOUT_FORMAT(layout)) && face & PEN_SELF->checked.integer_faces)
        pen_refuse("Dest holds integers here, and the packer does not convert them to the buffer's floats");
}

// The packer narrows in two stages, and this is the format between them. Block floats are rounded in the second alone.
PEN_INLINE uint32_t pen_packer_format(uint32_t out) {
    if (pen_is_integer(out))
        return out;
    if (pen_dest_is_fp16())
        return out == PEN_DATA_BFP8 ? PEN_DATA_BFP8A : PEN_DATA_FP16;
    if (pen_has_short_exponent(out))
        return PEN_DATA_FP16;
    return out == PEN_DATA_BF16 || !pen_dest_is_32() ? PEN_DATA_BF16 : PEN_DATA_FP32;
}

PEN_INLINE bool pen_can_pack(pen_layout layout) {
    uint32_t format = PEN_LAYOUT_FORMAT(layout);
    return layout && format != PEN_DATA_INT16 && (pen_dest_is_32() || !pen_is_integer(format));
}

#endif
