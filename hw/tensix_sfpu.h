// The vector unit (SFPU): its registers, and the values of its instructions' mode fields. hw/tensix_isa.h has the
// encodings. The names follow the ISA pages BlackholeA0/TensixTile/TensixCoprocessor/SFP*.md.
#ifndef PEN_HW_TENSIX_SFPU_H
#define PEN_HW_TENSIX_SFPU_H

// A register is 32 lanes of 32 bits, in 4 rows of 8. A load or store covers 4 rows of Dest, and every other column.
enum {
    PEN_SFPU_LANES = 32,
    PEN_SFPU_ROWS = 4,
    PEN_SFPU_ROW_LANES = 8,
    PEN_SFPU_ODD_COLUMNS = 2, // this bit of a load's or store's address picks the odd columns
    PEN_SFPU_FLAG_STACK_DEPTH = 8,
};

// 0 to 7 are the general registers.
enum {
    PEN_LREG_INDIRECT = 7, // its low 4 bits name each lane's register in the INDIRECT modes
    PEN_LREG_GENERAL_COUNT = 8,
    PEN_LREG_0_8373 = 8,
    PEN_LREG_ZERO = 9,
    PEN_LREG_ONE = 10,
    PEN_LREG_CONST0 = 11, // CONST0 to CONST3 are set by SFPCONFIG; by convention CONST0 holds -1.0
    PEN_LREG_CONST1 = 12,
    PEN_LREG_CONST2 = 13,
    PEN_LREG_CONST3 = 14,
    PEN_LREG_LANE_TIMES_2 = 15,
    PEN_LREG_MACRO = 16, // only for instructions that SFPLOADMACRO has scheduled
    PEN_LREG_COUNT = 17,
};

// SFPLOAD, SFPSTORE and SFPLOADMACRO: what Dest holds.
enum {
    PEN_SFPU_FMT_SRCB = 0, // fp32 if the SFPU is set to 32-bit Dest, else bf16 or fp16 after SrcB's format
    PEN_SFPU_FMT_FP16 = 1,
    PEN_SFPU_FMT_BF16 = 2,
    PEN_SFPU_FMT_FP32 = 3,
    PEN_SFPU_FMT_INT32 = 4, // any 32 bits, unchanged
    PEN_SFPU_FMT_INT8 = 5,
    PEN_SFPU_FMT_UINT16 = 6,
    PEN_SFPU_FMT_HI16 = 7,
    PEN_SFPU_FMT_INT16 = 8,
    PEN_SFPU_FMT_LO16 = 9,
    PEN_SFPU_FMT_INT32_ALL = 10,
    PEN_SFPU_FMT_ZERO = 11,
    PEN_SFPU_FMT_INT32_SM = 12,
    PEN_SFPU_FMT_INT8_COMP = 13,
    PEN_SFPU_FMT_LO16_ONLY = 14,
    PEN_SFPU_FMT_HI16_ONLY = 15,
};

enum {
    PEN_SFPLOADI_BF16 = 0,
    PEN_SFPLOADI_FP16 = 1,
    PEN_SFPLOADI_UINT16 = 2,
    PEN_SFPLOADI_INT16 = 4,
    PEN_SFPLOADI_UPPER = 8,  // keeps the lower 16 bits
    PEN_SFPLOADI_LOWER = 10, // keeps the upper 16 bits
};

// SFPMAD, SFPADD and SFPMUL. SFPADDI and SFPMULI take NEGATE_VC and INDIRECT_VD.
enum {
    PEN_SFPMAD_NEGATE_VB = 1,
    PEN_SFPMAD_NEGATE_VC = 2,
    PEN_SFPMAD_INDIRECT_VA = 4,
    PEN_SFPMAD_INDIRECT_VD = 8,
};

enum { PEN_SFPMUL24_UPPER = 1 }; // also takes SFPMAD's INDIRECT bits

enum { PEN_SFPLUT_SIGN_RETAIN = 4 }; // for SFPLUTFP32 too; both take PEN_SFPMAD_INDIRECT_VD

enum {
    PEN_SFPLUTFP32_FP32_3_ENTRIES = 0,
    PEN_SFPLUTFP32_FP16_6_ENTRIES_TO_3 = 2,
    PEN_SFPLUTFP32_FP16_6_ENTRIES_TO_4 = 3,
    PEN_SFPLUTFP32_FP16_3_ENTRIES = 10, // holds the INDIRECT_VD bit, which then applies too
};

enum {
    PEN_SFPARECIP_RECIP = 0,
    PEN_SFPARECIP_RECIP_IF_NEGATIVE = 1,
    PEN_SFPARECIP_EXP = 2,
};

enum {
    PEN_SFPIADD_IMM = 1,      // VC + immediate; with neither this nor SUBTRACT, VC + VD
    PEN_SFPIADD_SUBTRACT = 2, // VC - VD
    PEN_SFPIADD_CC_NONE = 4,  // without it the flags become result < 0
    PEN_SFPIADD_CC_INVERT = 8,
};

enum {
    PEN_SFPSHFT_IMM = 1, // the amount is the immediate, not VC; a negative amount shifts right
    PEN_SFPSHFT_ARITHMETIC = 2,
    PEN_SFPSHFT_IMM_SHIFTS_VC = 4,
};

enum {
    PEN_SFPSHFT2_COPY4 = 0,
    PEN_SFPSHFT2_CHAINED_COPY4 = 1,
    PEN_SFPSHFT2_ROTATE_AND_COPY4 = 2,
    PEN_SFPSHFT2_ROTATE_LANES = 3,
    PEN_SFPSHFT2_SHIFT_LANES = 4,
    PEN_SFPSHFT2_SHIFT_BY_VC = 5,
    PEN_SFPSHFT2_SHIFT_BY_IMM = 6,
};

enum { PEN_SFPAND_USE_VB = 1 }; // for SFPOR too

enum { PEN_SFPABS_INT = 0, PEN_SFPABS_FLOAT = 1 };

enum { PEN_SFPLZ_CC_NONZERO = 2, PEN_SFPLZ_IGNORE_SIGN = 4, PEN_SFPLZ_CC_INVERT = 8 };

enum { PEN_SFPEXEXP_KEEP_BIAS = 1, PEN_SFPEXEXP_CC_NEGATIVE = 2, PEN_SFPEXEXP_CC_INVERT = 8 };

enum { PEN_SFPEXMAN_NO_HIDDEN_BIT = 1 };

enum { PEN_SFPDIVP2_SET = 0, PEN_SFPDIVP2_ADD = 1 };

// SFPSETEXP, SFPSETMAN and SFPSETSGN replace a field of VC. With mode 0 the new field comes from VD.
enum { PEN_SFPSET_IMM = 1, PEN_SFPSETEXP_FROM_EXPONENT = 2 };

enum { PEN_SFPMOV_NEGATE = 1, PEN_SFPMOV_ALL_LANES = 2, PEN_SFPMOV_FROM_SPECIAL = 8 };

enum {
    PEN_SFPCAST_INT_TO_FP32 = 0, // from sign and magnitude, to nearest even
    PEN_SFPCAST_INT_TO_FP32_STOCHASTIC = 1,
    PEN_SFPCAST_INT_ABS = 2,
    PEN_SFPCAST_INT_SWAP_FORM = 3, // two's complement to sign and magnitude, or back
};

enum {
    PEN_SFPSTOCHRND_FP32_TO_FP16 = 0,
    PEN_SFPSTOCHRND_FP32_TO_BF16 = 1,
    PEN_SFPSTOCHRND_FP32_TO_UINT8 = 2,
    PEN_SFPSTOCHRND_FP32_TO_INT8 = 3,
    PEN_SFPSTOCHRND_INT32_TO_UINT8 = 4,
    PEN_SFPSTOCHRND_INT32_TO_INT8 = 5,
    PEN_SFPSTOCHRND_FP32_TO_UINT16 = 6,
    PEN_SFPSTOCHRND_FP32_TO_INT16 = 7,
};

enum {
    PEN_SFPSTOCHRND_NEAREST = 0, // ties away from zero
    PEN_SFPSTOCHRND_STOCHASTIC = 1,
    PEN_SFPSTOCHRND_TO_ZERO = 2,
};

enum {
    PEN_SFPSETCC_NEGATIVE = 0,
    PEN_SFPSETCC_IMM = 1,
    PEN_SFPSETCC_NONZERO = 2,
    PEN_SFPSETCC_NOT_NEGATIVE = 4,
    PEN_SFPSETCC_ZERO = 6,
    PEN_SFPSETCC_CLEAR = 8,
};

enum { PEN_SFPENCC_TOGGLE = 1, PEN_SFPENCC_ENABLE_FROM_IMM = 2, PEN_SFPENCC_FLAGS_FROM_IMM = 8 };
enum { PEN_SFPENCC_IMM_ENABLE = 1, PEN_SFPENCC_IMM_FLAGS = 2 };

// SFPPUSHC and SFPPOPC. Modes 1 to 12 combine the flags with the top of the stack, and leave its depth alone.
enum { PEN_SFPSTACK_MOVE = 0, PEN_SFPSTACK_INVERT = 13, PEN_SFPSTACK_SET = 14, PEN_SFPSTACK_CLEAR = 15 };

// SFPGT (VD > VC) and SFPLE (VD <= VC).
enum {
    PEN_SFPCOMPARE_SET_CC = 1,
    PEN_SFPCOMPARE_INTO_STACK = 2,
    PEN_SFPCOMPARE_STACK_OR = 4, // without it, AND
    PEN_SFPCOMPARE_SET_VD = 8,
};

// 2 to 8 name the rows of lanes in which VD takes the minimum; in the others it takes the maximum.
enum {
    PEN_SFPSWAP_ALWAYS = 0,
    PEN_SFPSWAP_MIN_TO_VD = 1,
    PEN_SFPSWAP_MIN_ROWS_01 = 2,
    PEN_SFPSWAP_MIN_ROWS_02 = 3,
    PEN_SFPSWAP_MIN_ROWS_03 = 4,
    PEN_SFPSWAP_MIN_ROW_0 = 5,
    PEN_SFPSWAP_MIN_ROW_1 = 6,
    PEN_SFPSWAP_MIN_ROW_2 = 7,
    PEN_SFPSWAP_MIN_ROW_3 = 8,
    PEN_SFPSWAP_MAX_TO_VD = 9,
};

// What SFPCONFIG writes, and SFPMOV's FROM_SPECIAL mode reads. SFPCONFIG also takes PEN_LREG_CONST0 to CONST3.
enum {
    PEN_SFPU_CONFIG_TEMPLATE0 = 0, // 4 of these
    PEN_SFPU_CONFIG_SEQUENCE0 = 4, // 4 of these
    PEN_SFPU_CONFIG_MACRO_MISC = 8,
    PEN_SFPU_CONFIG_PRNG = 9, // read only
    PEN_SFPU_CONFIG_LANE = 15,
};

enum {
    PEN_SFPCONFIG_IMM_IS_VALUE = 1, // otherwise the value is the first row of register 0
    PEN_SFPCONFIG_OR = 2,
    PEN_SFPCONFIG_AND = 4,
    PEN_SFPCONFIG_XOR = 6,
    PEN_SFPCONFIG_IMM_IS_LANE_MASK = 8,
};

// Bit numbers in PEN_SFPU_CONFIG_LANE.
enum {
    PEN_SFPU_LANE_FP16_INF = 0,
    PEN_SFPU_LANE_NO_BACKDOOR = 1,
    PEN_SFPU_LANE_DEST_INDEX = 2,
    PEN_SFPU_LANE_CAPTURE_DEST_INDEX = 3,
    PEN_SFPU_LANE_BLOCK_STORE = 4,
    PEN_SFPU_LANE_BLOCK_LOAD = 5,
    PEN_SFPU_LANE_LOAD_ODD_COLUMNS = 6,
    PEN_SFPU_LANE_STORE_ODD_COLUMNS = 7,
    PEN_SFPU_LANE_REVERSE_SWAP = 8,
    PEN_SFPU_LANE_BLOCK_DEST_MOVE = 9, // 2 bits, for the even and the odd column
    PEN_SFPU_LANE_ROW_MASK = 12,       // 4 bits
    PEN_SFPU_LANE_BITS = 18,
};

#endif
