// SrcA and SrcB: two banks each, which the unpackers and the matrix unit hand back and forth (ISA page SrcASrcB).
//
// A datum has 19 bits. Code that need not be fast sees them as the top of a 32-bit word: sign, 8 bits of exponent, 10
// of mantissa. They are stored as bf16 and 3 more bits apart, because most data never has those 3.
#ifndef PEN_EMULATOR_TENSIX_SRC_H
#define PEN_EMULATOR_TENSIX_SRC_H

#include <stdbool.h>
#include <stdint.h>

#include "emulator/tensix/dest.h"

#define PEN_SIGN_BIT 0x80000000U
#define PEN_EXPONENT_BITS 0x7F800000U
#define PEN_DATUM_BITS 0xFFFFE000U
#define PEN_BF16_BITS 0xFFFF0000U
#define PEN_MANTISSA_BITS 0x007FFFFFU
#define PEN_FP16_DATUM_BITS 0x8FFFE000U // the 5-bit exponent is the low end of the 8

enum { PEN_SRCA, PEN_SRCB, PEN_SRCS, PEN_FACE_ROWS = 16 };

enum { PEN_FORMAT_UNKNOWN = 12 }; // a code that no format has

// The host's floats cannot stand in for a denormal, which is zero here, or for a datum with this exponent or more,
// whose products might overflow them.
enum { PEN_AWKWARD_EXPONENT = 184 };

typedef uint16_t pen_row16[PEN_ROW_DATUMS];

// Bit i of each mask is for row i.
typedef struct {
    uint64_t version; // changes with every write, and differs between the two banks
    uint64_t used;    // elsewhere the datums are zero
    uint64_t has_low; // elsewhere `low` is stale and its bits are zero
    uint64_t awkward; // may hold such datums
    bool valid;       // the matrix unit has the bank, not the unpacker
    uint8_t format;   // of what was unpacked, which the matrix unit takes as implied
    _Alignas(64) pen_row16 high[PEN_SRC_ROWS];
    pen_row16 low[PEN_SRC_ROWS];
} pen_src_bank;

typedef struct {
    pen_src_bank *of_unpacker, *of_matrix;
    pen_src_bank banks[PEN_SRC_BANKS];
} pen_src;

// Gives both banks to the unpacker, and points it and the matrix unit at the first.
void pen_src_reset(pen_src *src);

static inline pen_src_bank *pen_src_other(pen_src *src, const pen_src_bank *bank) {
    return &src->banks[bank == src->banks];
}

static inline uint64_t pen_row_mask(unsigned first, unsigned rows) {
    return ~0ULL >> (PEN_SRC_ROWS - rows) << first;
}

// Must follow every write to the rows in `mask`.
static inline void pen_src_written(pen_src_bank *bank, uint64_t mask, bool has_low, bool awkward) {
    bank->version += PEN_SRC_BANKS;
    bank->used |= mask;
    bank->has_low = has_low ? bank->has_low | mask : bank->has_low & ~mask;
    bank->awkward = awkward ? bank->awkward | mask : bank->awkward & ~mask;
}

void pen_src_read(const pen_src_bank *bank, unsigned row, uint32_t datums[PEN_ROW_DATUMS]);
void pen_src_write(pen_src_bank *bank, unsigned row, const uint32_t datums[PEN_ROW_DATUMS]);
void pen_src_fill(pen_src_bank *bank, uint32_t datum);

// From fp16 in its usual bit order.
static inline uint32_t pen_datum_from_fp16(uint32_t x) {
    return (x & 0x8000) << 16 | (x & 0x7FFF) << 13;
}

// Between a datum with a 5-bit exponent and what pen_dest_write and pen_dest_read deal in.
static inline uint32_t pen_dest_from_short(uint32_t datum) {
    uint32_t fp16 = (datum >> 16 & 0x8000) | (datum >> 13 & 0x7FFF);
    return PEN_DEST_FROM_FP16(fp16) << 16;
}

static inline uint32_t pen_dest_to_short(uint32_t stored) {
    return pen_datum_from_fp16(PEN_DEST_TO_FP16(stored >> 16));
}

static inline int pen_datum_exponent(uint32_t datum) {
    return (int)((datum & PEN_EXPONENT_BITS) >> 23);
}

static inline bool pen_has_short_exponent(unsigned format) {
    const unsigned formats = 1 << PEN_DATA_FP16 | 1 << PEN_DATA_FP8 | 1 << PEN_DATA_BFP8A | 1 << PEN_DATA_BFP4A |
                             1 << PEN_DATA_BFP2A | 1 << PEN_DATA_INT8;
    return formats >> format & 1;
}

#endif
