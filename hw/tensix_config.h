// Where each field of the Tensix backend configuration (PEN_CFG_*) and thread configuration (PEN_THD_*) lies.
// A field is one integer constant, which these macros take apart:
//
//     pen_config_field format = PEN_CFG_SECTION(PEN_CFG_UNPACK_OUT_FORMAT, 1); // unpacker 1's
//     config[PEN_CFG_WORD(format)] = PEN_CFG_PLACE(format, PEN_DATA_BF16);
//     uint32_t value = pen_config_get(config, format);
#ifndef PEN_HW_TENSIX_CONFIG_H
#define PEN_HW_TENSIX_CONFIG_H

#include <stdint.h>

enum {
    PEN_CFG_STATES = 2,
    PEN_CFG_WORDS = 224,        // in each state
    PEN_CFG_FIRST_GLOBAL = 180, // a write from here on reaches both states
    PEN_THD_WORDS = 68,         // of 16 bits, in each thread
};

// F(name, word, low bit, width, sections, words from one section to the next, neighbours in each section)
// clang-format off
#define PEN_CFG_FIELDS(F) \
    /* Matrix unit and SFPU */ \
    F(SRCA_FORMAT_VALUE, 0, 0, 4, 1, 0, 1) F(SRCA_FORMAT_OVERRIDE, 0, 4, 1, 1, 0, 1) \
    F(SRCB_FORMAT_VALUE, 0, 5, 4, 1, 0, 1) F(SRCB_FORMAT_OVERRIDE, 0, 9, 1, 1, 0, 1) \
    F(DEST_FORMAT_VALUE, 0, 10, 4, 1, 0, 1) F(DEST_FORMAT_OVERRIDE, 0, 14, 1, 1, 0, 1) \
    F(FPU_STOCHASTIC, 1, 0, 1, 1, 0, 1) F(GASKET_STOCHASTIC, 1, 1, 1, 1, 0, 1) F(PACK_STOCHASTIC, 1, 2, 1, 1, 0, 1) \
    F(ROUNDING_PADDING, 1, 3, 10, 1, 0, 1) F(ROUNDING_GS_LF, 1, 13, 1, 1, 0, 1) F(ROUNDING_BFP8_HF, 1, 14, 1, 1, 0, 1) \
    F(SRCA_UNSIGNED, 1, 15, 1, 1, 0, 1) F(SRCB_UNSIGNED, 1, 16, 1, 1, 0, 1) F(SRCA_FORMAT, 1, 17, 4, 1, 0, 1) \
    F(SRCB_FORMAT, 1, 21, 4, 1, 0, 1) F(DEST_FORMAT, 1, 25, 4, 1, 0, 1) F(FP32_ENABLED, 1, 29, 1, 1, 0, 1) \
    F(SFPU_FP32_ENABLED, 1, 30, 1, 1, 0, 1) F(INT8_MATH_ENABLED, 1, 31, 1, 1, 0, 1) \
    F(ZERO_FLAG_DISABLED_SRC, 2, 0, 1, 1, 0, 1) F(ZERO_FLAG_DISABLED_DEST, 2, 1, 1, 1, 0, 1) \
    F(RELU_MODE, 2, 2, 4, 1, 0, 1) F(RELU_THRESHOLD, 2, 6, 16, 1, 0, 1) F(DISABLE_RISC_BP, 2, 22, 10, 1, 0, 1) \
    F(ECC_SCRUBBER, 3, 0, 14, 1, 0, 1) F(RISC_DEST_ACCESS, 3, 14, 5, 1, 0, 3) F(STATE_RESET, 4, 0, 1, 1, 0, 1) \
    F(DEST_OFFSET_ENABLE, 5, 0, 1, 1, 0, 1) F(DEST_REGW_BASE, 6, 0, 16, 1, 0, 1) F(DEST_SP_BASE, 7, 0, 16, 1, 0, 1) \
    F(INT_DESCALE_ENABLE, 8, 0, 1, 1, 0, 1) F(INT_DESCALE_MODE, 8, 1, 1, 1, 0, 1) \
    /* Packer addressing; the sections are the ADC channels, 0 for Dest and 1 for L1 */ \
    F(PACK_X_STRIDE, 12, 0, 16, 2, 2, 1) F(PACK_Y_STRIDE, 12, 16, 16, 2, 2, 1) F(PACK_Z_STRIDE, 13, 0, 16, 2, 2, 1) \
    F(PACK_W_STRIDE, 13, 16, 16, 2, 2, 1) F(PACK_BASE, 16, 0, 18, 2, 1, 1) \
    /* Packer */ \
    F(PACK_READ_32B, 18, 0, 1, 1, 0, 1) F(PACK_READ_UNSIGNED, 18, 1, 1, 1, 0, 1) F(PACK_READ_INT8, 18, 2, 1, 1, 0, 1) \
    F(PACK_ROUND_10B_MANT, 18, 3, 1, 1, 0, 1) \
    F(PACK_FACE_SET_SELECT, 19, 0, 2, 1, 0, 4) F(PACK_FACE_SET_ENABLE, 19, 8, 1, 1, 0, 1) \
    F(PACK_ROW_SET_MAPPING, 20, 0, 2, 4, 1, 16) F(PACK_EDGE_MASK, 24, 0, 16, 4, 1, 1) \
    F(PACK_EDGE_MODE, 24, 16, 1, 1, 0, 1) F(PACK_ROW_SET_SELECT, 24, 17, 2, 1, 0, 4) \
    F(PACK_PER_XY_PLANE, 28, 0, 8, 4, 1, 1) F(PACK_READS_PER_XY_PLANE, 28, 8, 8, 4, 1, 1) \
    F(PACK_XYS_PER_TILE, 28, 16, 7, 4, 1, 1) F(PACK_YZ_TRANSPOSED, 28, 23, 1, 4, 1, 1) \
    F(PACK_AUTO_CONTEXT_XYS, 28, 24, 8, 4, 1, 1) F(PACK_CONCAT_MASK, 32, 0, 16, 4, 1, 1) \
    F(PACK_FACE_SET_MAPPING, 36, 0, 2, 4, 1, 16) F(PACK_DISABLE_FAST_DRAIN, 40, 0, 1, 1, 0, 1) \
    F(PACK_ROW_START_SECTION_SIZE, 68, 0, 16, 2, 48, 1) F(PACK_EXP_SECTION_SIZE, 68, 16, 16, 2, 48, 1) \
    F(PACK_L1_ADDRESS, 69, 0, 32, 2, 48, 1) F(PACK_UNCOMPRESSED, 70, 0, 1, 2, 48, 1) \
    F(PACK_ADD_L1_OFFSET, 70, 1, 1, 2, 48, 1) F(PACK_DISABLE_ZERO_FLAGS, 70, 2, 1, 2, 48, 1) \
    F(PACK_OUT_FORMAT, 70, 4, 4, 2, 48, 1) F(PACK_IN_FORMAT, 70, 8, 4, 2, 48, 1) \
    F(PACK_DISABLE_SHARED_EXP, 70, 12, 1, 2, 48, 1) F(PACK_AUTO_LAST_INTERFACE, 70, 13, 1, 2, 48, 1) \
    F(PACK_ENABLE_OUT_FIFO, 70, 14, 1, 2, 48, 1) F(PACK_SUB_TILE_HEADER, 70, 15, 1, 2, 48, 1) \
    F(PACK_SOURCE_IS_L1, 70, 16, 1, 2, 48, 1) F(PACK_START_INTERFACE, 70, 17, 4, 2, 48, 1) \
    F(PACK_ALL_UNCOMPRESSED, 70, 21, 1, 2, 48, 1) F(PACK_ADD_TILE_HEADER, 70, 22, 1, 2, 48, 1) \
    F(PACK_DISABLE_Y_OFFSET, 70, 23, 1, 2, 48, 1) F(PACK_L1_SOURCE_ADDRESS, 70, 24, 8, 2, 48, 1) \
    F(PACK_DOWNSAMPLE_MASK, 71, 0, 16, 2, 48, 1) F(PACK_DOWNSAMPLE_RATE, 71, 16, 3, 2, 48, 1) \
    F(PACK_L1_ACC, 71, 19, 1, 2, 48, 1) F(PACK_EXP_THRESHOLD_ENABLE, 71, 20, 1, 2, 48, 1) \
    F(PACK_FP8_E4M3, 71, 23, 1, 2, 48, 1) F(PACK_EXP_THRESHOLD, 71, 24, 8, 2, 48, 1) \
    F(PACK_SECOND_CONTEXT, 96, 0, 32, 2, 48, 4) F(PACK_LIMIT_ADDRESS, 100, 0, 17, 2, 48, 1) \
    F(PACK_FIFO_SIZE, 101, 0, 17, 2, 48, 1) \
    /* Unpacker addressing in SrcA, SrcB or Dest; the sections are the unpackers from here on */ \
    F(UNPACK_X_STRIDE, 56, 0, 16, 2, 2, 1) F(UNPACK_Y_STRIDE, 56, 16, 16, 2, 2, 1) \
    F(UNPACK_Z_STRIDE, 57, 0, 16, 2, 2, 1) F(UNPACK_W_STRIDE, 57, 16, 16, 2, 2, 1) \
    F(UNPACK_OUT_BASE, 49, 0, 18, 2, 12, 1) F(UNPACK_SHARED_EXP, 50, 0, 8, 2, 12, 1) \
    F(UNPACK_ADD_DEST_COUNTER, 50, 8, 1, 2, 12, 1) F(UNPACK_CLEAR_VALUE, 53, 0, 32, 2, 10, 1) \
    /* Unpacker tile descriptor */ \
    F(UNPACK_IN_FORMAT, 64, 0, 4, 2, 48, 1) F(UNPACK_UNCOMPRESSED, 64, 4, 1, 2, 48, 1) \
    F(UNPACK_NO_EXP_SECTION, 64, 5, 1, 2, 48, 1) F(UNPACK_DESCRIPTOR_SPARE, 64, 6, 10, 2, 48, 1) \
    F(UNPACK_X_DIM, 64, 16, 16, 2, 48, 1) F(UNPACK_Y_DIM, 65, 0, 8, 2, 48, 1) F(UNPACK_Z_DIM, 65, 16, 8, 2, 48, 1) \
    F(UNPACK_Y_SPARE, 65, 8, 8, 2, 48, 1) F(UNPACK_Z_SPARE, 65, 24, 8, 2, 48, 1) F(UNPACK_W_DIM, 66, 0, 8, 2, 48, 1) F(UNPACK_DIGEST_SIZE, 67, 24, 8, 2, 48, 1) \
    /* Unpacker; the neighbours are the contexts */ \
    F(UNPACK_OVERRIDE_THROTTLE, 70, 3, 1, 2, 48, 1) F(UNPACK_FP8_E4M3, 71, 22, 1, 2, 48, 1) \
    F(UNPACK_OUT_FORMAT, 72, 0, 4, 2, 48, 1) F(UNPACK_THROTTLE, 72, 4, 2, 2, 48, 1) \
    F(UNPACK_CONTEXT_COUNT, 72, 6, 2, 2, 48, 1) F(UNPACK_TRANSPOSE, 72, 8, 1, 2, 48, 1) \
    F(UNPACK_TILEIZE, 72, 9, 1, 2, 48, 1) F(UNPACK_SRC_SET_UPDATE, 72, 10, 1, 2, 48, 1) \
    F(UNPACK_TO_DEST, 72, 11, 1, 2, 48, 1) F(UNPACK_UPSAMPLE_RATE, 72, 12, 2, 2, 48, 1) \
    F(UNPACK_OVERRIDE_FORMAT, 72, 14, 1, 2, 48, 1) F(UNPACK_UPSAMPLE_INTERLEAVE, 72, 15, 1, 2, 48, 1) \
    F(UNPACK_SHIFT, 72, 16, 4, 2, 48, 4) F(UNPACK_CONTEXT_UNCOMPRESSED, 73, 0, 1, 2, 48, 4) \
    F(UNPACK_CONTEXT_TO_DEST, 73, 4, 1, 2, 48, 4) F(UNPACK_FORCE_SHARED_EXP, 73, 8, 1, 2, 48, 1) \
    F(UNPACK_CONTEXT_COUNT_ANY, 73, 9, 3, 2, 48, 1) F(UNPACK_CONTEXT_COUNT_ANY_ENABLE, 73, 12, 1, 2, 48, 1) \
    F(UNPACK_CONTEXT4_UNCOMPRESSED, 73, 16, 1, 2, 48, 4) F(UNPACK_CONTEXT4_TO_DEST, 73, 20, 1, 2, 48, 4) \
    F(UNPACK_METADATA_X_END, 73, 24, 8, 2, 48, 1) F(UNPACK_LIMIT_ADDRESS, 74, 0, 17, 2, 48, 1) \
    F(UNPACK_FIFO_SIZE, 75, 0, 17, 2, 48, 1) F(UNPACK_L1_ADDRESS, 76, 0, 32, 2, 48, 8) \
    F(UNPACK_CONTEXT_DEST, 84, 0, 16, 2, 48, 4) F(UNPACK_CONTEXT_X_DIM, 86, 0, 16, 2, 48, 4) \
    /* Unpacker; contexts 1 to 3 (and 5 to 7) follow one word apart */ \
    F(UNPACK_L1_OFFSET, 92, 0, 16, 2, 48, 1) F(UNPACK_CONTEXT_IN_FORMAT, 92, 16, 4, 2, 48, 1) \
    F(UNPACK_CONTEXT_OUT_FORMAT, 92, 20, 4, 2, 48, 1) F(UNPACK_CONTEXT4_IN_FORMAT, 92, 24, 4, 2, 48, 1) \
    F(UNPACK_CONTEXT4_OUT_FORMAT, 92, 28, 4, 2, 48, 1) \
    /* Mover */ \
    F(XMOV_SOURCE, 88, 0, 32, 1, 0, 1) F(XMOV_DESTINATION, 89, 0, 32, 1, 0, 1) F(XMOV_SIZE, 90, 0, 30, 1, 0, 1) \
    F(XMOV_DIRECTION, 90, 30, 2, 1, 0, 1) \
    /* Global: one value for both states */ \
    F(PACK_DEST_OFFSET, 180, 0, 12, 4, 1, 1) F(PACK_DEST_Z_OFFSET, 180, 12, 6, 4, 1, 1) \
    F(IC_INVALIDATE, 185, 0, 5, 1, 0, 1) F(PRNG_SEED, 186, 0, 32, 1, 0, 1) F(INT_DESCALE_VALUE, 187, 0, 32, 16, 1, 1) \
    F(SCRATCH, 209, 0, 32, 3, 1, 1) F(TAG_SEARCH_ENABLE, 212, 0, 1, 1, 0, 1) F(DEST_SWIZZLE_32B, 220, 0, 1, 1, 0, 1) \
    F(DEST_REMAP_ADDRS, 220, 1, 1, 1, 0, 1) F(DEST_DISABLE_BYPASS, 220, 2, 1, 1, 0, 1) \
    F(ZEROACC_ABSOLUTE_TILE, 220, 3, 1, 1, 0, 1) F(SRC_ACCESS, 221, 0, 4, 1, 0, 1)

#define PEN_THD_FIELDS(F) \
    F(STATE_ID, 0, 0, 1, 1, 0, 1) F(DEST_OFFSET, 1, 0, 12, 1, 0, 1) F(DISABLE_IMPLIED_SRCA_FORMAT, 2, 0, 1, 1, 0, 1) \
    F(DISABLE_IMPLIED_SRCB_FORMAT, 3, 0, 1, 1, 0, 1) F(SFPU_DEST_FORMAT_ENABLE, 4, 0, 1, 1, 0, 1) \
    F(SFPU_DEST_FORMAT, 4, 1, 4, 1, 0, 1) F(SRCA_SET_BASE, 5, 0, 2, 1, 0, 1) F(SRCA_SET_OVERRIDE, 5, 2, 1, 1, 0, 1) \
    F(SRCB_SET_BASE, 6, 0, 2, 1, 0, 1) F(KEEP_SRCA_VALID, 7, 0, 1, 1, 0, 1) F(KEEP_SRCB_VALID, 7, 1, 1, 1, 0, 1) \
    F(FIDELITY_BASE, 11, 0, 2, 1, 0, 1) F(SFPU_STACK_INCR, 36, 0, 10, 1, 0, 1) F(FP16A_FORCE, 55, 0, 1, 1, 0, 1) \
    F(TRISC_SYNC, 56, 0, 5, 1, 0, 1) \
    /* Address modifiers of the matrix unit and SFPU; the sections are the values of addr_mod */ \
    F(SRCA_INCR, 12, 0, 6, 8, 1, 1) F(SRCA_CR, 12, 6, 1, 8, 1, 1) F(SRCA_CLEAR, 12, 7, 1, 8, 1, 1) \
    F(SRCB_INCR, 12, 8, 6, 8, 1, 1) F(SRCB_CR, 12, 14, 1, 8, 1, 1) F(SRCB_CLEAR, 12, 15, 1, 8, 1, 1) \
    F(DEST_INCR, 28, 0, 10, 8, 1, 1) F(DEST_CR, 28, 10, 1, 8, 1, 1) F(DEST_CLEAR, 28, 11, 1, 8, 1, 1) \
    F(DEST_C_TO_CR, 28, 12, 1, 8, 1, 1) F(FIDELITY_INCR, 28, 13, 2, 8, 1, 1) F(FIDELITY_CLEAR, 28, 15, 1, 8, 1, 1) \
    F(BIAS_INCR, 47, 0, 4, 8, 1, 1) F(BIAS_CLEAR, 47, 4, 1, 8, 1, 1) \
    /* Address modifiers of the packer */ \
    F(PACK_Y_SRC_INCR, 37, 0, 4, 4, 1, 1) F(PACK_Y_SRC_CR, 37, 4, 1, 4, 1, 1) F(PACK_Y_SRC_CLEAR, 37, 5, 1, 4, 1, 1) \
    F(PACK_Y_DST_INCR, 37, 6, 4, 4, 1, 1) F(PACK_Y_DST_CR, 37, 10, 1, 4, 1, 1) F(PACK_Y_DST_CLEAR, 37, 11, 1, 4, 1, 1) \
    F(PACK_Z_SRC_INCR, 37, 12, 1, 4, 1, 1) F(PACK_Z_SRC_CLEAR, 37, 13, 1, 4, 1, 1) \
    F(PACK_Z_DST_INCR, 37, 14, 1, 4, 1, 1) F(PACK_Z_DST_CLEAR, 37, 15, 1, 4, 1, 1) \
    /* Unpacker contexts */ \
    F(UNPACK0_CONTEXT, 41, 0, 4, 1, 0, 1) F(UNPACK0_CONTEXT_RESET, 41, 4, 1, 1, 0, 1) \
    F(UNPACK0_CONTEXT_INCR, 41, 5, 1, 1, 0, 1) F(UNPACK1_CONTEXT, 41, 8, 4, 1, 0, 1) \
    F(UNPACK1_CONTEXT_RESET, 41, 12, 1, 1, 0, 1) F(UNPACK1_CONTEXT_INCR, 41, 13, 1, 1, 0, 1) \
    /* Streams */ \
    F(STREAMWAIT_PHASE_HI, 57, 0, 10, 1, 0, 1) F(STREAMWAIT_MESSAGES_HI, 58, 0, 7, 1, 0, 1) \
    F(STREAM_ID, 59, 0, 6, 4, 1, 1)
// clang-format on

// Bits 0 to 13 are the position in bits, 16 to 21 the width and 24 to 29 the words between sections.
typedef uint32_t pen_config_field;
#define PEN_CFG_FIELD(word, low, width, stride) ((word)*32 + (low) + ((width) << 16) + ((stride) << 24))

#define PEN_CFG_DEFINE(name, word, low, width, sections, stride, neighbours) \
    PEN_CFG_##name = PEN_CFG_FIELD(word, low, width, stride),
#define PEN_THD_DEFINE(name, word, low, width, sections, stride, neighbours) \
    PEN_THD_##name = PEN_CFG_FIELD(word, low, width, stride),
enum { PEN_CFG_FIELDS(PEN_CFG_DEFINE) PEN_THD_FIELDS(PEN_THD_DEFINE) };

#define PEN_CFG_WORD(field) (((field)&0xFFFF) / 32)
#define PEN_CFG_LOW(field) ((field) % 32)
#define PEN_CFG_WIDTH(field) ((field) >> 16 & 0xFF)
#define PEN_CFG_MASK(field) (0xFFFFFFFFU >> (32 - PEN_CFG_WIDTH(field)) << PEN_CFG_LOW(field))

// The same field `words` further on, in section `n`, and `n` of its own widths further on.
#define PEN_CFG_AFTER(field, words) ((field) + 32 * (words))
#define PEN_CFG_SECTION(field, n) PEN_CFG_AFTER(field, (n) * ((field) >> 24))
#define PEN_CFG_NEIGHBOUR(field, n) ((field) + (n)*PEN_CFG_WIDTH(field))

// A value moved to the field's place in its word, and back.
#define PEN_CFG_PLACE(field, value) ((uint32_t)(value) << PEN_CFG_LOW(field) & PEN_CFG_MASK(field))
#define PEN_CFG_EXTRACT(field, word) (((word)&PEN_CFG_MASK(field)) >> PEN_CFG_LOW(field))

static inline __attribute__((always_inline)) uint32_t pen_config_get(const uint32_t *words, pen_config_field field) {
    return PEN_CFG_EXTRACT(field, words[PEN_CFG_WORD(field)]);
}

#endif
