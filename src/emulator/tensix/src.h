// SrcA and SrcB: two banks each, which the unpackers and the matrix unit hand back and forth (ISA page SrcASrcB).
//
// A datum has 19 bits. Code that need not be fast sees them as the top of a 32-bit word: sign, 8 bits of exponent, 10
// of mantissa. They are stored as bf16 and 3 more bits apart, because most data never has those 3.
#ifndef PEN_EMULATOR_TENSIX_SRC_H
#define PEN_EMULATOR_TENSIX_SRC_H

#include <stdbool.h>
#include <stdint.h>

#include "hw/tensix_modes.h"

#define PEN_SIGN_BIT 0x80000000U
#define PEN_EXPONENT_BITS 0x7F800000U
#define PEN_DATUM_BITS 0xFFFFE000U
#define PEN_BF16_BITS 0xFFFF0000U
#define PEN_FP16_DATUM_BITS 0x8FFFE000U // the 5-bit exponent is the low end of the 8

enum { PEN_SRCA, PEN_SRCB, PEN_SRCS, PEN_SRC_BANKS = 2, PEN_FACE_ROWS = 16 };

// Bit i of each mask is for row i.
typedef struct {
    _Alignas(64) uint16_t high[PEN_SRC_ROWS][PEN_ROW_DATUMS];
    uint16_t low[PEN_SRC_ROWS][PEN_ROW_DATUMS];
} pen_src_datums;

typedef struct {
    uint64_t has_low; // elsewhere `low` is stale and the bits are zero
    uint64_t awkward; // may hold a denormal or an exponent of 255, which the host's floats would read differently
    bool valid;       // the matrix unit has the bank, not the unpacker
    uint8_t format;   // of what was unpacked, which the matrix unit takes as implied
    pen_src_datums *datums;
} pen_src_bank;

typedef struct {
    pen_src_bank banks[PEN_SRC_BANKS];
    uint8_t unpacker_bank, matrix_bank;
} pen_src;

static inline uint64_t pen_row_mask(unsigned first, unsigned rows) {
    return ~0ULL >> (PEN_SRC_ROWS - rows) << first;
}

void pen_src_read(const pen_src_bank *bank, unsigned row, uint32_t datums[PEN_ROW_DATUMS]);
void pen_src_write(pen_src_bank *bank, unsigned row, const uint32_t datums[PEN_ROW_DATUMS]);
void pen_src_fill(pen_src_bank *bank, uint32_t datum);

// Between fp16 in its usual bit order and a datum.
static inline uint32_t pen_datum_from_fp16(uint32_t x) {
    return (x & 0x8000) << 16 | (x & 0x7FFF) << 13;
}

static inline uint32_t pen_datum_to_fp16(uint32_t datum) {
    return (datum >> 16 & 0x8000) | (datum >> 13 & 0x7FFF);
}

#endif
