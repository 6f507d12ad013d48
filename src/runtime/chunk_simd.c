// Puts the fields of GGUF's blocks where hw/quantized.h wants them. The compiler vectorizes the loops down a column.
#include "base/arith.h"
#include "runtime/quantized.h"

#define INLINE static inline __attribute__((always_inline))

enum { DEPTH = PEN_LARGE_BLOCK, FACES = 2, WORD_BITS = 32, MOST_HEADER_ROWS = 16 };

typedef uint8_t chunk_codes[PEN_TILE][DEPTH];

// The most negative number takes the code of minus zero.
INLINE uint8_t code_of(int8_t number, uint8_t sign) {
    return number < 0 ? (uint8_t)-number | sign : (uint8_t)number;
}

INLINE void split_levels(pen_quantized_kind kind, const int8_t *restrict levels, uint8_t *restrict codes,
                         uint8_t *restrict low_codes, int low_bits) {
    uint8_t sign = 1 << (kind.code_bits - 1);
    int8_t zero = (int8_t)(kind.table == PEN_TABLE_IQ4 ? sign : kind.zero), least_low = low_bits == 2 ? -2 : 0;
    for (size_t k = 0; k < DEPTH; k++) {
        int8_t level = (int8_t)(levels[k] - zero - least_low);
        codes[k] = code_of((int8_t)(level >> low_bits), sign);
        low_codes[k] = code_of((int8_t)((level & ((1 << low_bits) - 1)) + least_low), 2);
    }
}

INLINE void find_codes(pen_quantized_kind kind, const int8_t *restrict levels, uint8_t *restrict codes,
                       uint8_t *restrict low_codes) {
    enum { E2M1_MINUS_ZERO = 8 };
    if (kind.table == PEN_TABLE_E2M1) // which has a sign and a magnitude already
        for (size_t k = 0; k < DEPTH; k++)
            codes[k] = levels[k] == E2M1_MINUS_ZERO ? 0 : levels[k];
    else if (kind.low_bits == 0)
        split_levels(kind, levels, codes, low_codes, 0);
    else if (kind.low_bits == 1)
        split_levels(kind, levels, codes, low_codes, 1);
    else
        split_levels(kind, levels, codes, low_codes, 2);
}

// A row of a face is `bits` / 2 words.
INLINE void pack_codes(const chunk_codes codes, size_t bits, size_t tiles, uint8_t *restrict to) {
    size_t row_words = bits / 2, word_codes = WORD_BITS / bits;
    for (size_t word = 0; word < FACES * row_words; word++) {
        uint32_t words[DEPTH] = {0};
        for (size_t i = 0; i < word_codes; i++)
            for (size_t k = 0; k < DEPTH; k++)
                words[k] |= (uint32_t)codes[word * word_codes + i][k] << i * bits;
        for (size_t k = 0; k < tiles * PEN_TILE; k++) {
            size_t row = k + (k & -PEN_FACE) + word / row_words * PEN_FACE;
            memcpy(to + (row * row_words + word % row_words) * sizeof *words, &words[k], sizeof *words);
        }
    }
}

static void pack_single_bits(const chunk_codes codes, size_t tiles, uint8_t *to) {
    enum { TILE_WORDS = FACES * PEN_TILE };
    uint32_t rows[PEN_CHUNK_TILES][TILE_WORDS] = {0};
    pack_codes(codes, 2, tiles, (uint8_t *)rows);
    for (size_t first = 0; first < tiles; first += 2, to += sizeof *rows) {
        for (size_t i = 0; i < TILE_WORDS; i++)
            rows[first][i] |= rows[first + 1][i] << 1;
        memcpy(to, rows[first], sizeof *rows);
    }
}

typedef uint32_t header_words[MOST_HEADER_ROWS][PEN_FACE];

// Adds the scales of column `c` of a face.
INLINE void add_scales(pen_quantized_kind kind, const pen_block_fields *column, size_t face, size_t c,
                       header_words words) {
    uint32_t groups = PEN_CHUNK_TILES * kind.tile_groups, byte_rows = groups / 2, half = 16 * face;
    for (uint32_t g = 0; g < groups; g++) {
        uint32_t quad = g / PEN_QUAD_GROUPS, row = g % PEN_QUAD_GROUPS, field = quad % 2 * FACES + face;
        uint32_t *bytes = &words[quad / 2 * PEN_QUAD_GROUPS + row][c];
        uint32_t factor = (uint8_t)column->factors[g], minimum_factor = column->minimum_factors[g];
        switch (kind.scales) {
        case PEN_SCALES_HALF: words[g][c] |= (uint32_t)column->scales[g] << half; break;
        case PEN_SCALES_HALF_PAIR:
            words[g + quad * PEN_QUAD_GROUPS][c] |= (uint32_t)column->scales[g] << half;
            words[g + (quad + 1) * PEN_QUAD_GROUPS][c] |= (uint32_t)column->minimums[g] << half;
            break;
        case PEN_SCALES_EXPONENT: *bytes |= (uint32_t)column->scales[g] << 8 * field; break;
        case PEN_SCALES_BYTE: *bytes |= (factor ^ 0x80) << 8 * field; break;
        case PEN_SCALES_NIBBLES: *bytes |= (factor | minimum_factor << 4) << 8 * field; break;
        default: {
            uint64_t both = (uint64_t)(factor | minimum_factor << 6) << 12 * field;
            *bytes |= (uint32_t)both;
            words[byte_rows + row][c] |= both >> WORD_BITS;
        }
        }
    }
    if (kind.scales == PEN_SCALES_BYTE || kind.scales == PEN_SCALES_NIBBLES) {
        words[byte_rows][c] |= (uint32_t)column->scales[0] << half;
        words[byte_rows + 1][c] |= (uint32_t)column->minimums[0] << half;
    } else if (kind.scales == PEN_SCALES_SIXES) {
        words[byte_rows + face][c] |= (uint32_t)column->scales[0] << 16;
        words[byte_rows + FACES + face][c] |= (uint32_t)column->minimums[0] << 16;
    }
}

static void arrange(pen_quantized_kind kind, const pen_block_fields *columns, uint32_t tiles, uint8_t *chunk) {
    chunk_codes codes, low_codes;
    header_words header = {0};
    for (size_t n = 0; n < PEN_TILE; n++) {
        add_scales(kind, &columns[n], n / PEN_FACE, n % PEN_FACE, header);
        find_codes(kind, columns[n].levels, codes[n], low_codes[n]);
    }
    memcpy(chunk, header, pen_header_bytes(kind, tiles));
    chunk += pen_header_bytes(kind, tiles);
    switch (kind.code_bits) {
    case 2: pack_codes(codes, 2, tiles, chunk); break;
    case 4: pack_codes(codes, 4, tiles, chunk); break;
    default: pack_codes(codes, 8, tiles, chunk); break;
    }
    chunk += (size_t)tiles * kind.code_bits * PEN_TILE_BIT_BYTES;
    if (kind.low_bits == 1)
        pack_single_bits(low_codes, tiles, chunk);
    else if (kind.low_bits == 2)
        pack_codes(low_codes, 2, tiles, chunk);
}

const pen_chunk_routines PEN_SIMD_NAME(pen_chunk) = {.arrange = arrange};
