#include "plain.h"

#include <math.h>

#include "base/arith.h"
#include "format/traits.h"
#include "tests/support/test.h"

enum { INFINITE = 0x7f800000, QUIET = 0x400000 };

typedef struct {
    int mantissa_bits, bias;
    uint32_t largest; // the code of the largest finite number
} shape;

static const shape shapes[] = {[PEN_BF16] = {7, 127, 0x7f7f},
                               [PEN_FP16] = {10, 15, 0x7bff},
                               [PEN_E4M3] = {3, 7, 0x7e},
                               [PEN_E5M2] = {2, 15, 0x7b}};

static uint32_t sign_bit(pen_format format) {
    return 1u << (pen_formats[format].bits - 1);
}

uint32_t plain_widen(uint32_t code, pen_format format) {
    if (format == PEN_FP32 || format == PEN_BF16)
        return code << (32 - pen_formats[format].bits);
    const shape s = shapes[format];
    uint32_t sign = code & sign_bit(format) ? 1u << 31 : 0, magnitude = code & (sign_bit(format) - 1);
    uint32_t exponent = magnitude >> s.mantissa_bits, mantissa = magnitude % (1u << s.mantissa_bits);
    if (magnitude > s.largest)
        return sign | INFINITE | (mantissa ? QUIET | mantissa << (23 - s.mantissa_bits) : 0);
    float significand = (float)(exponent ? mantissa + (1u << s.mantissa_bits) : mantissa);
    return sign | pen_f32_bits(ldexpf(significand, (int)PEN_MAX(exponent, 1) - s.bias - s.mantissa_bits));
}

uint32_t plain_narrow(uint32_t bits, pen_format format) {
    if (format == PEN_FP32)
        return bits;
    const shape s = shapes[format];
    uint32_t sign = bits >> 31 ? sign_bit(format) : 0, overflow = s.largest + (format != PEN_E4M3);
    double value = fabsf(pen_f32_from_bits(bits));
    if (isnan(value))
        return sign | (s.largest + 1) | ((bits | QUIET) & 0x7fffff) >> (23 - s.mantissa_bits);
    if (isinf(value))
        return sign | overflow;
    int exponent = value < ldexp(1, 1 - s.bias) ? 1 - s.bias : ilogb(value);
    uint32_t steps = (uint32_t)nearbyint(ldexp(value, s.mantissa_bits - exponent));
    return sign | PEN_MIN(((uint32_t)(exponent + s.bias - 1) << s.mantissa_bits) + steps, overflow);
}

static unsigned exponent_of(uint32_t bits) {
    return bits >> 23 & 0xff;
}

static unsigned plain_pack(uint32_t value, unsigned shared, unsigned bits) {
    unsigned down = shared - exponent_of(value), sign = 1u << (bits - 1);
    if (exponent_of(value) == 0 || down >= 24)
        return 0;
    uint32_t significand = ((value & 0x7fffff) | 0x800000) >> down;
    unsigned magnitude = PEN_MIN((unsigned)nearbyint(ldexp(significand, (int)bits - 25)), sign - 1);
    return magnitude && value >> 31 ? sign | magnitude : magnitude;
}

uint32_t plain_unpack(unsigned code, unsigned exponent, unsigned bits) {
    uint32_t sign = code >> (bits - 1) << 31, magnitude = code % (1u << (bits - 1));
    if (!magnitude)
        return sign ? sign | INFINITE : 0;
    int field = (int)exponent;
    uint32_t significand = magnitude << (25 - bits);
    for (; significand < 0x800000; significand <<= 1)
        field--;
    return field <= 0 ? sign : sign | (uint32_t)field << 23 | (significand & 0x7fffff);
}

// Two's complement to sign and magnitude, or back.
static uint32_t swap_sign(uint32_t code, pen_format format) {
    uint32_t sign = sign_bit(format), low = code & (sign - 1);
    return code & sign ? (low ? sign | (sign - low) : 0) : code;
}

static uint32_t recode(uint32_t code, pen_format from, pen_format to) {
    if (from != to)
        return plain_narrow(plain_widen(code, from), to);
    return pen_formats[to].kind == PEN_NUMBER_SIGNED ? swap_sign(code, to) : code;
}

uint8_t *plain_element(const pen_matrix *matrix, size_t row, size_t col) {
    ptrdiff_t index = (ptrdiff_t)row * matrix->row_stride + (ptrdiff_t)col * matrix->col_stride;
    return (uint8_t *)matrix->data + index * (ptrdiff_t)pen_element_bytes(matrix->format);
}

static uint32_t element_or_padding(const pen_matrix *matrix, size_t row, size_t col) {
    uint32_t code = 0;
    if (row < matrix->rows && col < matrix->cols)
        memcpy(&code, plain_element(matrix, row, col), pen_element_bytes(matrix->format));
    return code;
}

// Where a value lies in the tiles.
typedef struct {
    size_t exponent, byte; // offsets
    unsigned shift;
} place;

static place place_of(const pen_matrix *matrix, pen_tiling tiling, size_t row, size_t col) {
    size_t tile = (row / 32 * ((matrix->cols + 31) / 32) + col / 32) * pen_tile_bytes(tiling.format);
    size_t r = row % 32, c = col % 32, face = r / 16 * 2 + c / 16;
    size_t index = tiling.order == PEN_ROW_ORDER ? r * 32 + c : face * 256 + r % 16 * 16 + c % 16;
    size_t bit = index * pen_formats[tiling.format].bits;
    return (place){tile + index / 16, tile + (pen_is_block(tiling.format) ? 64 : 0) + bit / 8, bit % 8};
}

static void pack_group(const pen_matrix *matrix, pen_tiling tiling, size_t row, size_t first, uint8_t *tiles) {
    uint32_t values[16];
    unsigned shared = 0;
    for (size_t i = 0; i < 16; i++) {
        values[i] = plain_widen(element_or_padding(matrix, row, first + i), matrix->format);
        shared = PEN_MAX(shared, exponent_of(values[i]));
    }
    for (size_t i = 0; i < 16; i++) {
        place at = place_of(matrix, tiling, row, first + i);
        unsigned code = plain_pack(values[i], shared, pen_formats[tiling.format].bits);
        tiles[at.exponent] = (uint8_t)shared;
        tiles[at.byte] = (uint8_t)(at.shift ? tiles[at.byte] | code << at.shift : code);
    }
}

void plain_tilize(const pen_matrix *matrix, pen_tiling tiling, uint8_t *tiles) {
    for (size_t row = 0; row < pen_round_up(matrix->rows, 32); row++) {
        for (size_t col = 0; col < pen_round_up(matrix->cols, 32); col++) {
            if (!pen_is_block(tiling.format)) {
                uint32_t code = recode(element_or_padding(matrix, row, col), matrix->format, tiling.format);
                memcpy(tiles + place_of(matrix, tiling, row, col).byte, &code, pen_element_bytes(tiling.format));
            } else if (col % 16 == 0) {
                pack_group(matrix, tiling, row, col, tiles);
            }
        }
    }
}

void plain_untilize(const uint8_t *tiles, pen_tiling tiling, const pen_matrix *matrix) {
    const unsigned bits = pen_formats[tiling.format].bits;
    for (size_t row = 0; row < matrix->rows; row++) {
        for (size_t col = 0; col < matrix->cols; col++) {
            place at = place_of(matrix, tiling, row, col);
            uint32_t code = 0;
            memcpy(&code, tiles + at.byte, (bits + 7) / 8);
            if (pen_is_block(tiling.format))
                code = plain_narrow(plain_unpack((code >> at.shift) % (1u << bits), tiles[at.exponent], bits),
                                    matrix->format);
            else
                code = recode(code, tiling.format, matrix->format);
            memcpy(plain_element(matrix, row, col), &code, pen_element_bytes(matrix->format));
        }
    }
}

uint32_t awkward_fp32(uint64_t *seed) {
    static const uint8_t exponents[] = {0, 1, 2, 7, 8, 102, 103, 110, 112, 113, 117, 120, 121, 135, 142, 143, 254, 255};
    uint64_t r = test_random(seed), s = test_random(seed);
    uint32_t exponent = r % 4 ? (uint32_t)(r >> 8 & 0xff) : exponents[(r >> 8) % sizeof exponents];
    // Few leading bits, then a step to either side: ties, and what lies just beside them.
    uint32_t mantissa = r >> 16 & 1 ? (uint32_t)s : ((uint32_t)s << (s >> 32) % 24) + (uint32_t)((s >> 40) % 5) - 2;
    return (uint32_t)(r >> 63) << 31 | exponent << 23 | (mantissa & 0x7fffff);
}
