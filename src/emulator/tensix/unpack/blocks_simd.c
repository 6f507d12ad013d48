// The unpackers' conversions of block floats, by whole rows. pen_unpack_datum is their definition.
#define PEN_TWO_ROWS
#include "emulator/tensix/row_lanes.h"
#include "emulator/tensix/unpack/unpack.h"

enum { BYTE_SIGN = 0x80, BLOCK_MANTISSA_BITS = 7, CONVERTED_EXPONENT = BIAS + 16 + BLOCK_MANTISSA_BITS - 1 };

// Block-float codes as signs at bit 15 and 7-bit magnitudes; the bits between are of no account.
PEN_INLINE vu16 load_codes(const uint8_t *row, unsigned column, unsigned bits) {
    if (bits == 8) {
#if PEN_VEC_BYTES > 32
        return (vu16)_mm512_cvtepi8_epi16(_mm256_loadu_si256((const __m256i *)row));
#elif defined(PEN_X86)
        return (vu16)_mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i *)row));
#else
        typedef PEN_VECTOR(int8_t, PEN_VEC_BYTES / 2) narrow;
        return (vu16) __builtin_convertvector(*(const narrow *)&row[column], vi16);
#endif
    }
    if (bits == 2) { // each lane takes its word of 8 codes, and a multiplication brings its own to the top
        vu16 words, factors;
#pragma GCC unroll 32
        for (size_t i = 0; i < PEN_VEC_BYTES / sizeof(uint16_t); i++) {
            const uint8_t *word = &row[(column + i) / 8 * 2];
            words[i] = (uint16_t)(word[0] | word[1] << 8);
            factors[i] = 1 << (14 - i % 8 * 2);
        }
        return (vu16)((vi16)(words * factors & 0xC000) >> 8);
    }
    vu32 pairs = widen_bytes(&row[column / 2]);
    return (vu16)((vi16)((pairs << 12 | pairs << 24) & 0xF000F000) >> 8);
}

// A row's values are its magnitudes times a power of two, so the host's conversion from integers normalises them.
// `scale` is what the exponent fields then lack.
PEN_INLINE vu16 from_codes(vu16 codes, vu16 scale) {
    vu16 magnitudes = codes & (BYTE_SIGN - 1), values = negate_if16(magnitudes, codes);
    vu16 floats = interleave(int_to_float(high_lanes(values, false)) >> 16, int_to_float(high_lanes(values, true)));
    return floats + zero_unless16(scale, magnitudes);
}

// Returns the least code byte so far.
PEN_INLINE vi8 from_block(const uint8_t *in, vu32 scale, unsigned bits, uint16_t *out, vi8 least) {
    FOR_EACH_SLICE(column) {
        vu16 codes = load_codes(in, column, bits);
        *(vu16 *)&out[column] = from_codes(codes, (vu16)scale);
        least = min8_signed(least, (vi8)codes);
    }
    return least;
}

// The code of a sign with no magnitude has, as it is loaded, the bits of the -Inf that it stands for.
PEN_INLINE pen_rows_outcome from_huge_blocks(const uint8_t *in, uint8_t exponent, unsigned rows, pen_row16 *high,
                                             unsigned bits) {
    enum { MINUS_INFINITY = 0xFF80 };
    const size_t row_bytes = PEN_ROW_DATUMS * bits / 8;
    vu16 scale = splat16((uint16_t)((exponent - CONVERTED_EXPONENT) << EXPONENT16_SHIFT));
    if (rows % VECTOR_ROWS)
        return PEN_ROWS_REFUSED;
#pragma GCC unroll 2
    for (size_t row = 0; row < rows; row += VECTOR_ROWS) {
        __builtin_prefetch(in + (row + rows) * row_bytes);
        FOR_EACH_SLICE(column) {
            vu16 codes = load_codes(in + row * row_bytes, column, bits);
            *(vu16 *)&high[row][column] = from_codes(codes, scale) | (codes & (vu16)(codes == MINUS_INFINITY));
        }
    }
    return PEN_ROWS_AWKWARD;
}

// Refuses a sign on a zero magnitude, and exponents that might wrap or be awkward unless their row is zero.
// So are too few rows to fill a vector.
PEN_INLINE pen_rows_outcome from_blocks(const uint8_t *in, const uint8_t *exponents, unsigned rows, pen_row16 *high,
                                        unsigned bits) {
    enum { BATCH = PEN_LANES32 };
    const size_t row_bytes = PEN_ROW_DATUMS * bits / 8;
    uint32_t scales[PEN_SRC_ROWS + BATCH];
    uint64_t codes, odd_codes = 0;
    if (rows < VECTOR_ROWS)
        return PEN_ROWS_REFUSED;
    for (size_t first = 0; first < rows; first += BATCH) {
        vu32 shared = widen_bytes(&exponents[first]),
             scale = ((shared - CONVERTED_EXPONENT) << EXPONENT16_SHIFT) & UINT16_MAX;
        *(vu32 *)&scales[first] = scale | scale << 16;
        vi32 out_of_range = ((vi32)shared < BLOCK_MANTISSA_BITS) | ((vi32)shared >= PEN_AWKWARD_EXPONENT);
        PEN_FOR_EACH_BIT (row, pen_sign_bits32(out_of_range) & ((1U << PEN_MIN(rows - first, BATCH)) - 1)) {
            for (size_t word = 0; word < row_bytes; word += sizeof codes) {
                memcpy(&codes, in + (first + row) * row_bytes + word, sizeof codes);
                odd_codes |= codes;
            }
        }
    }
    vi8 least = {0};
#pragma GCC unroll 2
    for (size_t next = 0; next < rows; next += VECTOR_ROWS) {
        size_t row = VECTOR_ROWS > 1 ? PEN_MIN(next, rows - VECTOR_ROWS) : next; // the last two may overlap
        __builtin_prefetch(in + row * row_bytes + rows * (row_bytes + 1));       // the next tile most likely follows
        least = from_block(in + row * row_bytes, spread_words(&scales[row]), bits, high[row], least);
    }
    return odd_codes || any_set((vu16)((vu8)least == BYTE_SIGN)) ? PEN_ROWS_REFUSED : PEN_ROWS_ORDINARY;
}

static pen_rows_outcome bfp8(const uint8_t *in, const uint8_t *exponents, unsigned rows, pen_row16 *high,
                             pen_row16 *low) {
    (void)low;
    return from_blocks(in, exponents, rows, high, 8);
}

static pen_rows_outcome bfp4(const uint8_t *in, const uint8_t *exponents, unsigned rows, pen_row16 *high,
                             pen_row16 *low) {
    (void)low;
    return from_blocks(in, exponents, rows, high, 4);
}

#define HUGE_BLOCKS(bits)                                                                              \
    static pen_rows_outcome huge_bfp##bits(const uint8_t *in, const uint8_t *exponents, unsigned rows, \
                                           pen_row16 *high, pen_row16 *low) {                          \
        (void)low;                                                                                     \
        return from_huge_blocks(in, *exponents, rows, high, bits);                                     \
    }
HUGE_BLOCKS(8)
HUGE_BLOCKS(4)
HUGE_BLOCKS(2)

const pen_unpack_block_routines PEN_SIMD_NAME(pen_unpack_blocks) = {bfp8, bfp4, huge_bfp8, huge_bfp4, huge_bfp2};
