#include "data.h"

#include <stdlib.h>

typedef struct {
    unsigned exponent, mantissa; // bits
} layout;

unsigned format_bits(pen_data_format format) {
    static const uint8_t bits[] = {32, 16, 8, 4, 32, 16, 8, 4, 32, 16, 8, 2, 0, 0, 8, 2};
    return bits[format];
}

bool has_shared_exponents(pen_data_format format) {
    return format == PEN_DATA_BFP8 || format == PEN_DATA_BFP4 || format == PEN_DATA_BFP2;
}

// Sign-magnitude integers and block-float mantissas have no exponent. The wider integers are drawn as floats.
static layout layout_of(pen_data_format format) {
    unsigned bits = format_bits(format);
    if (format == PEN_DATA_FP16 || format == PEN_DATA_FP8)
        return (layout){5, bits - 6};
    return bits <= 8 ? (layout){0, bits - 1} : (layout){8, bits - 9};
}

data_style pick_data_style(program *p, bool tame) {
    data_style how = {.values = GAUSSIAN, .zeros = PICK(p, DENSE, DENSE, DENSE, DENSE, FIRST_ROWS, SOME_ROWS, SPARSE)};
    how.scale = (int)below(p, 12) - 8;
    if (tame)
        return how;
    how.values = PICK(p, GAUSSIAN, GAUSSIAN, SPREAD, SPREAD, TIES, TIES, SPECIALS, SPECIALS, INTEGERS, NOISE);
    how.spread = 1 << below(p, 7);
    // Near the ends of the range, near where products leave it, and near the ends of fp16's.
    if (chance(p, 50))
        how.scale += (int)PICK(p, -122, -110, -60, -54, -14, 14, 60, 66, 120, 126);
    else if (chance(p, 20))
        how.scale = (int)below(p, 256) - 128;
    return how;
}

// A sum of uniform draws: about normal, and below 2^17 in magnitude.
static int32_t gaussian(uint64_t noise) {
    return (int32_t)((noise & 0xffff) + (noise >> 16 & 0xffff) + (noise >> 32 & 0xffff) + (noise >> 48)) - 0x1fffe;
}

static uint32_t scaled_exponent(const data_style *how, unsigned bits, int offset) {
    int top = (1 << bits) - 1;
    int exponent = top / 2 + how->scale * (top + 1) / 256 + offset;
    return exponent < 0 ? 0 : PEN_MIN(exponent, top);
}

static uint32_t draw_exponent(const data_style *how, unsigned bits, uint32_t noise) {
    uint32_t top = (1u << bits) - 1;
    switch (how->values) {
    case SPREAD:
    case TIES: return scaled_exponent(how, bits, -(int)(noise & (how->spread - 1)));
    case SPECIALS: return noise & 4 ? scaled_exponent(how, bits, 0) : (uint32_t[]){0, 1, top - 1, top}[noise & 3];
    case INTEGERS:
    case NOISE: return noise & top;
    case ONES: return top / 2;
    default: return scaled_exponent(how, bits, noise & 1);
    }
}

// Mantissas that make roundings tie and carry: a run of ones, or at most two bits.
static uint32_t edge_mantissa(unsigned bits, uint32_t noise) {
    uint32_t all = (1u << bits) - 1;
    uint32_t bit = 1u << (noise >> 8 & 0xff) % bits, other = 1u << (noise >> 16 & 0xff) % bits;
    return (uint32_t[]){
        0, 0, all, bit, bit | other, all & -bit, bit - 1, (noise * 0x9e3779b9u & all & -bit)}[noise & 7];
}

static uint32_t draw_gaussian(const data_style *how, layout bits, uint64_t noise) {
    int32_t value = gaussian(noise);
    uint32_t magnitude = bits.exponent ? abs(value) : abs(value) >> (17 - bits.mantissa);
    if (!magnitude)
        return 0;
    uint32_t sign = (uint32_t)(value < 0) << (bits.exponent + bits.mantissa);
    if (!bits.exponent)
        return sign | magnitude;
    int zeros = __builtin_clz(magnitude);
    uint32_t fraction = (magnitude << zeros << 1) | (noise * 0x9e3779b97f4a7c15u >> 48);
    return sign | scaled_exponent(how, bits.exponent, 16 - zeros) << bits.mantissa | fraction >> (32 - bits.mantissa);
}

static uint32_t draw_datum(const data_style *how, layout bits, uint64_t noise) {
    if (how->values == GAUSSIAN)
        return draw_gaussian(how, bits, noise);
    uint32_t exponent = bits.exponent ? draw_exponent(how, bits.exponent, noise >> 32) << bits.mantissa : 0;
    uint32_t sign = (uint32_t)(noise >> 63) << (bits.exponent + bits.mantissa);
    uint32_t mantissa = noise & ((1u << bits.mantissa) - 1);
    switch (how->values) {
    case ONES: return exponent;
    case INTEGERS: return sign | mantissa >> (noise >> 32 & 0xff) % bits.mantissa;
    case TIES:
    case SPECIALS: return sign | exponent | edge_mantissa(bits.mantissa, noise);
    default: return sign | exponent | mantissa;
    }
}

static bool is_zeroed(const data_style *how, uint32_t index, uint64_t rows, uint64_t noise) {
    uint32_t row = index / PEN_ROW_DATUMS;
    switch (how->zeros) {
    case FIRST_ROWS: return row % PEN_ROW_DATUMS > rows % 3;
    case SOME_ROWS: return rows >> row % 64 & 1;
    case SPARSE: return noise * 0x9e3779b97f4a7c15u >> 61;
    default: return false;
    }
}

void write_data(program *p, place at, data_style how, pen_data_format format, uint32_t exponents, uint32_t count) {
    static const char *const values[] = {"gaussian", "spread", "tying", "special", "integer", "random", "unit"};
    static const char *const zeros[] = {"dense", "first rows only", "some zero rows", "sparse"};
    note(p, "host         %#x: %u %s datums of format %d, scale %d, %s", (uint32_t)at.address, count,
         values[how.values], format, how.scale, zeros[how.zeros]);
    uint64_t state = random_word(p), rows = next_random(&state);
    unsigned bits = format_bits(format), bytes = pen_ceil_div(count * bits, 8);
    uint8_t *out = host_write(p, BEFORE, at, exponents + bytes + sizeof(uint32_t));
    for (uint32_t i = 0; i < exponents; i++)
        *out++ = draw_exponent(&how, 8, next_random(&state));

    // Whole words are stored, each over the zeros at the top of the one before.
    memset(out, 0, bytes + sizeof(uint32_t));
    layout fields = layout_of(format);
    for (uint32_t i = 0; i < count; i++) {
        uint64_t noise = next_random(&state);
        uint32_t datum = is_zeroed(&how, i, rows, noise) ? 0 : draw_datum(&how, fields, noise);
        datum = datum << i * bits % 8 | out[i * bits / 8];
        memcpy(out + i * bits / 8, &datum, sizeof datum);
    }
}

uint32_t awkward_float(program *p, pen_data_format format) {
    data_style how = pick_data_style(p, chance(p, 40));
    return draw_datum(&how, layout_of(format), next_random(&p->random));
}

uint32_t awkward_integer(program *p) {
    uint32_t magnitude = chance(p, 50) ? 1u << below(p, 32) : 0;
    return chance(p, 40) ? random_word(p)
                         : magnitude + PICK(p, 0, 0, -1, -1, -1, 1, -2, 2, 31, 32, 0x80000000, 0x80000000, 0x7fffffff);
}
