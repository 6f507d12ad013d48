// The sizes of the Tensix coprocessor's registers, and names for the values that instruction and configuration fields
// take. The SFPU's modes are in hw/tensix_sfpu.h.
#ifndef PEN_HW_TENSIX_MODES_H
#define PEN_HW_TENSIX_MODES_H

enum {
    PEN_TENSIX_THREADS = 3,
    PEN_TENSIX_GPRS = 64,
    PEN_TENSIX_SEMAPHORES = 8,
    PEN_SRC_BANKS = 2,
    PEN_REPLAY_SLOTS = 32,
    PEN_ADDR_MODS = 8,
    PEN_ROW_DATUMS = 16, // in a row of SrcA, SrcB or Dest
    PEN_SRC_ROWS = 64,
    PEN_DEST_ROWS = 1024,    // of 16-bit datums; half as many of 32-bit ones
    PEN_L1_UNIT = 16,        // the unpackers, packer and ThCon count L1 in units of this many bytes
    PEN_UNPACK_ROW_BIAS = 4, // unpacker 0's output address starts this many rows before SrcA and Dest
};

// The formats marked A have 5-bit exponents.
typedef enum {
    PEN_DATA_FP32 = 0,
    PEN_DATA_FP16 = 1,
    PEN_DATA_BFP8A = 2,
    PEN_DATA_BFP4A = 3,
    PEN_DATA_TF32 = 4,
    PEN_DATA_BF16 = 5,
    PEN_DATA_BFP8 = 6,
    PEN_DATA_BFP4 = 7,
    PEN_DATA_INT32 = 8,
    PEN_DATA_INT16 = 9,
    PEN_DATA_FP8 = 10,
    PEN_DATA_BFP2A = 11,
    PEN_DATA_INT8 = 14,
    PEN_DATA_BFP2 = 15,
} pen_data_format;

// `flip` and `srcs`
enum { PEN_SRC_A = 1, PEN_SRC_B = 2, PEN_SRC_BOTH = 3 };

// `block` of STALLWAIT and SEMWAIT: which instructions wait.
enum {
    PEN_BLOCK_TDMA = 1 << 0, // the miscellaneous unit, mover, ThCon, packer and unpackers
    PEN_BLOCK_SYNC = 1 << 1,
    PEN_BLOCK_PACKER = 1 << 2,
    PEN_BLOCK_UNPACKER = 1 << 3,
    PEN_BLOCK_MOVER = 1 << 4,
    PEN_BLOCK_THCON = 1 << 5,
    PEN_BLOCK_MATRIX = 1 << 6,
    PEN_BLOCK_CONFIG = 1 << 7,
    PEN_BLOCK_SFPU = 1 << 8,
    PEN_BLOCK_ALL = (1 << 9) - 1,
};

// `conditions` of STALLWAIT: what they wait for.
enum {
    PEN_WAIT_THCON = 1 << 0,
    PEN_WAIT_UNPACKER0 = 1 << 1,
    PEN_WAIT_UNPACKER1 = 1 << 2,
    PEN_WAIT_PACKER = 1 << 3,
    PEN_WAIT_MATRIX = 1 << 4,
    PEN_WAIT_SRCA_FREE = 1 << 5,
    PEN_WAIT_SRCB_FREE = 1 << 6,
    PEN_WAIT_SRCA_VALID = 1 << 7,
    PEN_WAIT_SRCB_VALID = 1 << 8,
    PEN_WAIT_MOVER = 1 << 9,
    PEN_WAIT_RISC_WRITES = 1 << 10,
    PEN_WAIT_SFPU = 1 << 11,
    PEN_WAIT_CONFIG = 1 << 12,
};

// `conditions` of SEMWAIT
enum { PEN_WHILE_ZERO = 1, PEN_WHILE_MAX = 2 };

// `mask` of SETRWC, and `cr` of SETRWC and INCRWC
enum { PEN_RWC_SRCA = 1, PEN_RWC_SRCB = 2, PEN_RWC_DEST = 4, PEN_RWC_FIDELITY = 8, PEN_RWC_ALL = 15 };
enum { PEN_RWC_DEST_C_TO_CR = 8 };

// `units`, `axis` and `mask` of the ADC instructions
enum { PEN_ADC_UNPACKER0 = 1, PEN_ADC_UNPACKER1 = 2, PEN_ADC_PACKER = 4 };
enum { PEN_AXIS_X, PEN_AXIS_Y, PEN_AXIS_Z, PEN_AXIS_W, PEN_AXES };
enum { PEN_ADC_X0 = 1, PEN_ADC_Y0 = 2, PEN_ADC_X1 = 4, PEN_ADC_Y1 = 8, PEN_ADC_ALL = 15 };
enum { PEN_ADC_Z0 = 1, PEN_ADC_W0 = 2, PEN_ADC_Z1 = 4, PEN_ADC_W1 = 8 };

// `broadcast` of ELWADD, ELWSUB and ELWMUL, which applies to SrcB
enum { PEN_BROADCAST_COLUMN = 1, PEN_BROADCAST_ROW = 2, PEN_BROADCAST_SCALAR = 3 };

// `mode` of MOVA2D (8 rows) and of MOVD2A, MOVD2B and MOVB2A (4 rows); without it they move one row.
enum { PEN_MOVE_ROWS = 2 };

// `mode` of MOVB2D
enum { PEN_MOVB2D_COLUMN = 1, PEN_MOVB2D_ROW_TO_8 = 2, PEN_MOVB2D_4_ROWS = 4 };

// `mode` of ZEROACC
enum { PEN_ZEROACC_ROW, PEN_ZEROACC_16_ROWS, PEN_ZEROACC_HALF, PEN_ZEROACC_ALL };

// `mode` and `value` of UNPACR_NOP
enum { PEN_UNPACR_NOP_POP, PEN_UNPACR_NOP_CLEAR, PEN_UNPACR_NOP_DELAY, PEN_UNPACR_NOP_POP_STREAM };
enum { PEN_CLEAR_TO_ZERO, PEN_CLEAR_TO_NEGATIVE_INF, PEN_CLEAR_TO_ONE, PEN_CLEAR_TO_CONFIG };

// `mode` of BITWOPDMAREG, SHIFTDMAREG and CMPDMAREG
enum { PEN_BITWOP_AND, PEN_BITWOP_OR, PEN_BITWOP_XOR };
enum { PEN_SHIFT_LEFT, PEN_SHIFT_RIGHT };
enum { PEN_COMPARE_GT, PEN_COMPARE_LT, PEN_COMPARE_EQ };

// `alu_mode` of CFGSHIFTMASK. With PEN_ALU_INVERT the scratch value is inverted first.
enum { PEN_ALU_OR, PEN_ALU_AND, PEN_ALU_XOR, PEN_ALU_ADD, PEN_ALU_INVERT };

// Offsets from PEN_PC_BUF_BASE, for a TRISC. A load from a SYNC word waits; a store of 0 posts a semaphore and 1 gets
// it.
enum { PEN_PC_BUF_TENSIX_SYNC = 0x4, PEN_PC_BUF_MOP_SYNC = 0x8, PEN_PC_BUF_SEMAPHORES = 0x20 };

// `type` of MOP, and the meaning of the MOP expander's configuration words for each type.
enum { PEN_MOP_MASKED, PEN_MOP_LOOPS };
enum {
    PEN_MOP_FLAGS = 1,
    PEN_MOP_B,
    PEN_MOP_A0,
    PEN_MOP_A1,
    PEN_MOP_A2,
    PEN_MOP_A3,
    PEN_MOP_SKIP_A,
    PEN_MOP_SKIP_B,
    PEN_MOP_WORDS,
};
enum { PEN_MOP_HAS_B = 1, PEN_MOP_HAS_A123 = 2 };
enum {
    PEN_MOP_OUTER_COUNT,
    PEN_MOP_INNER_COUNT,
    PEN_MOP_START,
    PEN_MOP_END0,
    PEN_MOP_END1,
    PEN_MOP_LOOP0,
    PEN_MOP_LOOP1,
    PEN_MOP_LAST_OF_ALL,   // replaces the last inner instruction of the last outer round
    PEN_MOP_LAST_OF_ROUND, // and of every other round
};

#endif
