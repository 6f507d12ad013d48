// What the packer can do besides converting: ReLU, adding to L1 and masking edges. Any thread may make these calls.
// A setting holds for the tiles packed after it, until it is changed or the step ends. `like` is one of those tiles.
#ifndef PEN_LIB_PACK_SETTINGS_H
#define PEN_LIB_PACK_SETTINGS_H

#include "device/lib/pack.h"
#include "device/lib/sfpu.h"

typedef enum {
    PEN_PACK_NO_RELU,
    PEN_PACK_RELU,       // negative values become zero
    PEN_PACK_RELU_ABOVE, // so do all up to the threshold
    PEN_PACK_RELU_UP_TO, // negative values become zero, and those above the threshold become it
} pen_pack_relu_mode;

// True in the thread that makes the change, once the packer is idle.
PEN_INLINE bool pen_pack_will_change(void) {
    PEN_HAS_TRAIT(UNSETTLES);
    if (PEN_IS_PACK)
        pen_stall(PEN_BLOCK_ALL, PEN_WAIT_PACKER);
    return PEN_IS_PACK;
}

// The upper bits of a float that is not negative, as an fp16.
PEN_INLINE uint32_t pen_cut_to_fp16(uint32_t bits) {
    enum { DROPPED_BITS = 13, REBIAS = (127 - 15) << 10, GREATEST = 0x7FFF };
    return bits >> DROPPED_BITS < REBIAS ? 0 : pen_min((bits >> DROPPED_BITS) - REBIAS, GREATEST);
}

// The threshold is cut to 16 bits, and must not be negative. Of the integers, only int32 has ReLU, with no threshold.
PEN_INLINE void pen_pack_relu(pen_tile like, pen_pack_relu_mode mode, float threshold) {
    uint32_t bits = pen_float_bits(threshold), out = PEN_LAYOUT_FORMAT(like.layout);
    if (bits >> 31 || (pen_is_integer(out) && mode > (out == PEN_DATA_INT32 ? PEN_PACK_RELU : PEN_PACK_NO_RELU)))
        pen_refuse("the packer has no ReLU of that kind for that format, or with a negative threshold");
    bool as_fp16 = pen_dest_is_fp16() || (!pen_dest_is_32() && pen_has_short_exponent(out));
    if (pen_pack_will_change())
        pen_config_modify(PEN_CFG_RELU_MODE, PEN_CFG_MASK(PEN_CFG_RELU_MODE) | PEN_CFG_MASK(PEN_CFG_RELU_THRESHOLD),
                          PEN_CFG_PLACE(PEN_CFG_RELU_MODE, mode) |
                              PEN_CFG_PLACE(PEN_CFG_RELU_THRESHOLD, as_fp16 ? pen_cut_to_fp16(bits) : bits >> 16));
}

// Adds packed tiles to what L1 holds, which is fp32, bf16 or fp16.
PEN_INLINE void pen_pack_accumulate(pen_tile like, bool on) {
    uint32_t out = PEN_LAYOUT_FORMAT(like.layout);
    if (on && out != PEN_DATA_FP32 && out != PEN_DATA_BF16 && out != PEN_DATA_FP16)
        pen_refuse("the packer adds to L1 only in fp32, bf16 and fp16");
    if (pen_pack_will_change()) {
        pen_config_set(PEN_CFG_PACK_DISABLE_ZERO_FLAGS, on);
        pen_config_set(PEN_CFG_PACK_L1_ACC, on);
    }
}

enum { PEN_WHOLE_FACE = 0xFFFF };

// Bit i keeps row or column i of every face. What is not kept becomes zero, or -Inf.
typedef struct {
    uint16_t rows, columns;
    bool negative_infinity;
} pen_edge_mask;

// The packer gives each row of a face one of several masks of columns: here the first, or the second, which is empty.
PEN_INLINE void pen_pack_mask(pen_tile like, pen_edge_mask mask) {
    if (!pen_pack_will_change())
        return;
    uint32_t mapping = 0;
    for (uint32_t row = 0; row < PEN_FACE_ROWS; row++)
        mapping |= PEN_CFG_PLACE(PEN_CFG_NEIGHBOUR(PEN_CFG_PACK_ROW_SET_MAPPING, row), ~mask.rows >> row & 1);
    pen_config_write(PEN_CFG_PACK_ROW_SET_MAPPING, mapping);
    pen_config_write(PEN_CFG_PACK_EDGE_MASK,
                     mask.columns | PEN_CFG_PLACE(PEN_CFG_PACK_EDGE_MODE, mask.negative_infinity));
    pen_config_write(PEN_CFG_SECTION(PEN_CFG_PACK_EDGE_MASK, 1), 0);
    pen_config_set(PEN_CFG_PACK_READS_PER_XY_PLANE, pen_min(pen_tile_height(like), PEN_FACE_ROWS));
}

#endif
