// The unpackers, which bring tiles from L1 to SrcA, SrcB or Dest. For the unpack thread; load.h and matmul.h use it.
#ifndef PEN_LIB_UNPACK_H
#define PEN_LIB_UNPACK_H

#include "device/lib/buffer.h"
#include "device/lib/formats.h"

typedef enum { PEN_UNPACKER_A, PEN_UNPACKER_B } pen_unpacker;

// Only unpacker A has the last two. The values lie in bits that a pen_layout leaves free.
typedef enum { PEN_TO_SOURCE = 0, PEN_TO_SOURCE_TRANSPOSED = 1 << 14, PEN_TO_DEST = 1 << 15 } pen_unpack_mode;

#define PEN_UNPACK_FIELD(unpacker, name) PEN_CFG_SECTION(PEN_CFG_UNPACK_##name, unpacker)

enum { PEN_UNPACK_THROTTLE_X4 = 2, PEN_FACE_DATUMS = PEN_FACE_ROWS * PEN_FACE_WIDTH };

// Where unpacker A writes: a row of Dest, or row 0 for SrcA.
PEN_INLINE void pen_unpack_aim(pen_dst row) {
    pen_config_set(PEN_CFG_UNPACK_CONTEXT_DEST, (row + PEN_UNPACK_ROW_BIAS) * PEN_ROW_DATUMS);
}

// One bit tells how unpacker A's output address is read. It must be clear only while unpacking to Dest.
PEN_INLINE void pen_unpack_address_dest(bool dest) {
    pen_thread_write(PEN_THD_SRCA_SET_OVERRIDE, PEN_CFG_PLACE(PEN_THD_SRCA_SET_OVERRIDE, !dest));
}

PEN_INLINE void pen_unpack_configure(pen_unpacker unpacker, pen_layout layout, pen_unpack_mode mode) {
    uint32_t in = PEN_LAYOUT_FORMAT(layout), height = PEN_LAYOUT_HEIGHT(layout);
    uint32_t out = mode == PEN_TO_DEST ? in : pen_source_format(layout);
    uint32_t face = pen_min(height, PEN_FACE_ROWS) * PEN_FACE_WIDTH;
    pen_stall(PEN_BLOCK_ALL, PEN_WAIT_UNPACKER0 << unpacker);
    pen_config_write(PEN_UNPACK_FIELD(unpacker, IN_FORMAT), PEN_CFG_PLACE(PEN_CFG_UNPACK_IN_FORMAT, in) |
                                                                PEN_CFG_MASK(PEN_CFG_UNPACK_UNCOMPRESSED) |
                                                                PEN_CFG_PLACE(PEN_CFG_UNPACK_X_DIM, face));
    pen_config_modify(PEN_UNPACK_FIELD(unpacker, OUT_FORMAT), 0xFFFF,
                      PEN_CFG_PLACE(PEN_CFG_UNPACK_OUT_FORMAT, out) |
                          PEN_CFG_PLACE(PEN_CFG_UNPACK_THROTTLE, PEN_UNPACK_THROTTLE_X4) |
                          PEN_CFG_PLACE(PEN_CFG_UNPACK_TRANSPOSE, mode == PEN_TO_SOURCE_TRANSPOSED));
    pen_config_set(PEN_UNPACK_FIELD(unpacker, Z_STRIDE), PEN_FACE_DATUMS * pen_datum_bytes(out));
    if (unpacker == PEN_UNPACKER_A) {
        pen_config_set(PEN_CFG_UNPACK_CONTEXT_X_DIM, face);
        pen_config_set(PEN_CFG_UNPACK_CONTEXT_TO_DEST, mode == PEN_TO_DEST);
        pen_unpack_aim(0);
    }
    if (PEN_ALL_FORMATS) {
        pen_config_set(PEN_UNPACK_FIELD(unpacker, Z_DIM), pen_layout_faces(layout)); // sizes the exponents' section
        pen_config_set(PEN_UNPACK_FIELD(unpacker, FP8_E4M3), pen_layout_has(layout, PEN_LAYOUT_E4M3));
        pen_config_set(PEN_CFG_NEIGHBOUR(PEN_CFG_SRCA_UNSIGNED, unpacker), pen_layout_has(layout, PEN_LAYOUT_UNSIGNED));
    }
    // Whole faces follow one another, in L1 and in the registers, so one instruction moves them all.
    uint32_t datums =
        height < PEN_FACE_ROWS || pen_layout_has(layout, PEN_LAYOUT_ONE_FACE) ? face : height * PEN_TILE_WIDTH;
    PEN_PUSH(SETADCXX, .units = 1u << unpacker, .x1 = datums - 1);
}

PEN_OUTLINE void pen_unpack_configure_a(pen_layout layout, pen_unpack_mode mode) {
    pen_unpack_configure(PEN_UNPACKER_A, layout, mode);
}

PEN_OUTLINE void pen_unpack_configure_b(pen_layout layout) {
    pen_unpack_configure(PEN_UNPACKER_B, layout, PEN_TO_SOURCE);
}

// The shorter way from one format of full tiles to another.
PEN_INLINE void pen_unpack_change_format(pen_unpacker unpacker, pen_layout layout) {
    pen_stall(PEN_BLOCK_ALL, PEN_WAIT_UNPACKER0 << unpacker);
    pen_config_set(PEN_UNPACK_FIELD(unpacker, IN_FORMAT), PEN_LAYOUT_FORMAT(layout));
    pen_config_set(PEN_UNPACK_FIELD(unpacker, OUT_FORMAT), pen_source_format(layout));
}

// Full tiles to a source register, with no flag of a layout or a mode.
PEN_INLINE bool pen_is_plain_setup(uint32_t setup) {
    return (uint16_t)(setup - PEN_LAYOUT_FORMAT(setup)) == PEN_LAYOUT(0, PEN_TILE_WIDTH, 0);
}

// Configures an unpacker, unless it is set up for such tiles already.
PEN_INLINE void pen_unpack_expect(pen_unpacker unpacker, pen_layout layout, pen_unpack_mode mode) {
    uint32_t before = PEN_SELF->setup[unpacker], setup = layout | mode;
    if (before != setup) {
        PEN_SELF->setup[unpacker] = setup;
        if (pen_is_plain_setup(before) && pen_is_plain_setup(setup))
            pen_unpack_change_format(unpacker, layout);
        else if (unpacker == PEN_UNPACKER_A)
            pen_unpack_configure_a(layout, mode);
        else
            pen_unpack_configure_b(layout);
    }
}

PEN_INLINE void pen_unpack_point(pen_unpacker unpacker, pen_tile tile) {
    pen_check_page(tile, 1);
    pen_config_address(PEN_UNPACK_FIELD(unpacker, L1_ADDRESS), tile.address);
}

PEN_INLINE void pen_unpack_select(pen_unpacker unpacker, pen_tile tile, pen_unpack_mode mode) {
    pen_unpack_expect(unpacker, tile.layout, mode);
    pen_unpack_point(unpacker, tile);
}

// Zeroes the bank that the unpacker writes next. With `flip`, here and below, it then passes to the matrix unit.
PEN_INLINE void pen_unpack_zeros(pen_unpacker unpacker, bool flip) {
    PEN_PUSH(UNPACR_NOP, .unpacker = unpacker, .mode = PEN_UNPACR_NOP_CLEAR, .wait_like_unpacr = 1, .flip = flip);
}

// Unpacks the selected tile. The matrix unit reads past a small one, where it must not find values of another format.
PEN_INLINE void pen_unpack(pen_unpacker unpacker, uint32_t height, bool flip) {
    if (height < PEN_TILE_WIDTH && pen_layout_has(PEN_SELF->setup[unpacker], PEN_LAYOUT_RARE))
        pen_unpack_zeros(unpacker, false);
    bool two_parts = height < PEN_FACE_ROWS && !pen_layout_has(PEN_SELF->setup[unpacker], PEN_LAYOUT_ONE_FACE);
    if (two_parts)
        PEN_PUSH(UNPACR, .unpacker = unpacker, .multi_context = 1, .last = 1, .z0_inc = 1, .z1_inc = 1);
    PEN_PUSH(UNPACR, .unpacker = unpacker, .multi_context = 1, .last = 1, .flip = flip);
    if (two_parts)
        PEN_PUSH(SETADCZW, .units = 1u << unpacker, .mask = PEN_ADC_Z0 | PEN_ADC_Z1);
}

// Gives the matrix unit a tile in SrcA or SrcB.
PEN_INLINE void pen_unpack_tile(pen_unpacker unpacker, pen_tile tile, pen_unpack_mode mode) {
    pen_unpack_select(unpacker, tile, mode);
    pen_unpack(unpacker, pen_tile_height(tile), true);
}

// Three scratch words hold distances by which an unpacker can step through L1.
enum { PEN_STEP_ACROSS, PEN_STEP_NEXT_ROW, PEN_STEP_LEFT };

PEN_INLINE void pen_unpack_set_step(uint32_t scratch, int32_t bytes) {
    pen_config_write(PEN_CFG_SECTION(PEN_CFG_SCRATCH, scratch), bytes / PEN_L1_UNIT);
}

// It takes two cycles (ISA: ConfigurationUnit), so the next instruction must not be for this unpacker.
PEN_INLINE void pen_unpack_start_step(pen_unpacker unpacker, uint32_t scratch) {
    PEN_PUSH(CFGSHIFTMASK, .index = PEN_CFG_WORD(PEN_UNPACK_FIELD(unpacker, L1_ADDRESS)), .scratch = scratch,
             .alu_mode = PEN_ALU_ADD, .mask_width = 31, .mask_mode = 1);
}

PEN_INLINE void pen_unpack_step(pen_unpacker unpacker, uint32_t scratch) {
    pen_unpack_start_step(unpacker, scratch);
    PEN_PUSH(NOP);
}

#endif
