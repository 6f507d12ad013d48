// The unpackers' format conversions, a datum at a time.
#include "emulator/tensix/dest.h"
#include "emulator/tensix/unpack/unpack.h"

enum { BYTE_SIGN = 0x80, FP16_EXPONENT_SHIFT = 10, FP16_LARGEST = 0x7FFF, FP16_REBIAS = 127 - 15, INT8_EXPONENT = 16 };

unsigned pen_format_bits(unsigned format) {
    static const uint8_t bits[16] = {
        [PEN_DATA_FP32] = 32,  [PEN_DATA_TF32] = 32, [PEN_DATA_INT32] = 32, [PEN_DATA_FP16] = 16, [PEN_DATA_BF16] = 16,
        [PEN_DATA_INT16] = 16, [PEN_DATA_BFP8] = 8,  [PEN_DATA_BFP8A] = 8,  [PEN_DATA_FP8] = 8,   [PEN_DATA_INT8] = 8,
        [PEN_DATA_BFP4] = 4,   [PEN_DATA_BFP4A] = 4, [PEN_DATA_BFP2] = 2,   [PEN_DATA_BFP2A] = 2,
    };
    return bits[format];
}

bool pen_format_is_block(unsigned format) {
    return pen_format_bits(format) <= 8 && format != PEN_DATA_FP8 && format != PEN_DATA_INT8;
}

// A sign on a zero magnitude means -Inf, and an exponent that normalising takes below zero wraps.
static uint32_t block_to_bf16(uint32_t code, uint8_t exponent) {
    uint32_t magnitude = code & ~BYTE_SIGN, sign = code & BYTE_SIGN ? PEN_SIGN_BIT : 0;
    if (!magnitude)
        return sign ? sign | PEN_EXPONENT_BITS : 0;
    int top = 31 - __builtin_clz(magnitude);
    return sign | (uint32_t)(uint8_t)(exponent + top - 6) << 23 | (magnitude << (23 - top) & PEN_MANTISSA_BITS);
}

// Truncates, and saturates to the largest magnitude.
static uint32_t fp32_to_fp16(uint32_t bits) {
    int exponent = pen_datum_exponent(bits) - FP16_REBIAS;
    uint32_t sign = bits & PEN_SIGN_BIT;
    if (exponent < 0)
        return sign;
    if (exponent > 31)
        return sign | pen_datum_from_fp16(FP16_LARGEST);
    return sign | (uint32_t)exponent << 23 | (bits & PEN_MANTISSA_BITS & PEN_DATUM_BITS);
}

static uint32_t from_fp32(pen_unpack_format format, uint32_t bits) {
    if (format.out == PEN_DATA_FP16)
        return fp32_to_fp16(bits);
    if (format.out == PEN_DATA_BF16)
        return bits & (bits & PEN_EXPONENT_BITS ? PEN_BF16_BITS : PEN_SIGN_BIT);
    return format.to_dest ? bits : bits & PEN_DATUM_BITS;
}

// The largest magnitude is padded with ones.
static uint32_t fp8_to_fp16(uint32_t code, bool is_e4m3) {
    uint32_t magnitude = code & ~BYTE_SIGN, sign = (code & BYTE_SIGN) << 8;
    unsigned mantissa_bits = is_e4m3 ? 3 : 2, shift = FP16_EXPONENT_SHIFT - mantissa_bits;
    uint32_t padding = magnitude == BYTE_SIGN - 1 ? (1U << shift) - 1 : 0;
    uint32_t rebias = is_e4m3 && magnitude >> mantissa_bits ? (15 - 7) << FP16_EXPONENT_SHIFT : 0;
    return sign | ((magnitude << shift) + rebias) | padding;
}

// An integer lies in the mantissa of an fp16 with a fixed exponent.
static uint32_t int8_to_fp16(uint32_t code, bool is_unsigned) {
    uint32_t sign = is_unsigned ? 0 : code & BYTE_SIGN, magnitude = code - sign;
    return sign << 8 | (magnitude ? INT8_EXPONENT << FP16_EXPONENT_SHIFT | magnitude : 0);
}

static uint32_t to_datum(pen_unpack_format format, uint32_t bits, uint8_t exponent) {
    switch (format.in) {
    case PEN_DATA_FP32: return from_fp32(format, bits);
    case PEN_DATA_FP16: return pen_datum_from_fp16(bits);
    case PEN_DATA_BF16: return bits << 16;
    case PEN_DATA_INT16: return PEN_DEST_FROM_RAW(bits) << 16;
    case PEN_DATA_FP8: return pen_datum_from_fp16(fp8_to_fp16(bits, format.is_e4m3));
    case PEN_DATA_INT8: return pen_datum_from_fp16(int8_to_fp16(bits, format.is_unsigned));
    case PEN_DATA_BFP8:
    case PEN_DATA_BFP4:
    case PEN_DATA_BFP2: return block_to_bf16(bits << (8 - pen_format_bits(format.in)), exponent);
    default: return bits;
    }
}

uint32_t pen_unpack_datum(pen_unpack_format format, uint32_t bits, uint8_t exponent) {
    uint32_t datum = to_datum(format, bits, exponent);
    return format.to_dest && pen_has_short_exponent(format.out) ? pen_dest_from_short(datum) : datum;
}
