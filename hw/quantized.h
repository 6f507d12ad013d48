// How a matrix of weights in one of GGUF's quantized formats lies in DRAM. docs/quantized.md has a drawing.
//
// A weight is step * level + offset, where a group of 16 or 32 weights down a column shares the step and the offset.
// 32 columns lie together in one bank, as chunks of up to 8 tiles. A chunk is a header, which has the scales; then each
// tile's levels; and then, for some formats, each tile's low bits.
//
// Levels and low bits are block-float codes in face order, with no exponents. Unpacked with a shared exponent of 254,
// the code of "minus zero" is -2^128, which the matrix unit takes for an ordinary number (ISA: FloatBitPatterns). It is
// just one step below the most negative of the others, so codes of n bits are all the integers from -2^(n-1) on.
#ifndef PEN_HW_QUANTIZED_H
#define PEN_HW_QUANTIZED_H

#include "hw/protocol.h"

// A header is rows of 16 words, which the SFPU reads 4 rows at a time. So 4 groups, a quad, lie in 4 rows, with group
// g in row g % 4. Word c of a row is for column c of the left face and of the right face. Where a word has two halves,
// the left face has the low one; where it has bytes or other fields, they count through faces and then through quads.
typedef enum {
    PEN_SCALES_HALF,      // for each quad: fp16 steps
    PEN_SCALES_HALF_PAIR, // for each quad: fp16 steps, and then fp16 offsets
    PEN_SCALES_EXPONENT,  // the steps' exponents, as bytes
    PEN_SCALES_BYTE,      // factors plus 128, as bytes; then one row of the fp16 that they multiply
    PEN_SCALES_NIBBLES,   // bytes with a factor of the step and, above it, of the minimum; then a row of fp16 for each
    // 6-bit factors of the step and of the minimum in turn, which fill a word and the low half of the word 4 rows on.
    // The high halves of those last 4 rows are the fp16 that the steps' factors multiply, for the left and the right
    // face, and then the same for the minimums.
    PEN_SCALES_SIXES,
} pen_scales_kind;

typedef enum { PEN_NO_TABLE, PEN_TABLE_IQ4, PEN_TABLE_E2M1 } pen_level_table;

// The file's level is (code << low_bits) + low code + zero; or the entry of a table for the code. A low code of 2 bits
// is signed, like any other. A low code of 1 bit is not. Two tiles of those share the
// room of one tile of 2 bits: the first has the even bits, and the second the odd ones.
typedef struct {
    uint8_t code_bits, low_bits;
    uint8_t zero;
    uint8_t tile_groups; // 1 or 2
    uint8_t scales;      // a pen_scales_kind
    uint8_t table;       // a pen_level_table
} pen_quantized_kind;

// clang-format off
// Q(name, code bits, low bits, zero, groups in a tile, scales, table), in the order of pen_format.
#define PEN_QUANTIZED_KINDS(Q)                      \
    Q(Q4_0,   4, 0,  0, 1, HALF,      NO_TABLE)     \
    Q(Q4_1,   4, 0,  8, 1, HALF_PAIR, NO_TABLE)     \
    Q(Q5_0,   4, 1,  0, 1, HALF,      NO_TABLE)     \
    Q(Q5_1,   4, 1, 16, 1, HALF_PAIR, NO_TABLE)     \
    Q(Q8_0,   8, 0,  0, 1, HALF,      NO_TABLE)     \
    Q(Q2_K,   2, 0,  2, 2, NIBBLES,   NO_TABLE)     \
    Q(Q3_K,   2, 1,  0, 2, BYTE,      NO_TABLE)     \
    Q(Q4_K,   4, 0,  8, 1, SIXES,     NO_TABLE)     \
    Q(Q5_K,   4, 1, 16, 1, SIXES,     NO_TABLE)     \
    Q(Q6_K,   4, 2,  2, 2, BYTE,      NO_TABLE)     \
    Q(IQ4_NL, 4, 0,  0, 1, HALF,      TABLE_IQ4)    \
    Q(IQ4_XS, 4, 0,  0, 1, BYTE,      TABLE_IQ4)    \
    Q(MXFP4,  4, 0,  0, 1, EXPONENT,  TABLE_E2M1)
// clang-format on

enum {
    PEN_CHUNK_TILES = 8,
    PEN_QUAD_GROUPS = 4,
    PEN_HEADER_ROW_BYTES = 64,
    PEN_TILE_BIT_BYTES = PEN_TILE_WIDTH * PEN_TILE_WIDTH / 8, // for each bit of a code
};

// A product multiplies its left operand by this power of 2 first, so that its sums with such huge codes stay finite.
enum { PEN_LEFT_POWER = -64 };

// A kernel's scratch memory in L1 has a tile of ones as codes of 4 bits, and as codes of 2; and then a chunk's low
// codes.
enum {
    PEN_ONES_BYTES = (4 + 2) * PEN_TILE_BIT_BYTES,
    PEN_LOW_CODES_BYTES = PEN_CHUNK_TILES * 2 * PEN_TILE_BIT_BYTES,
    PEN_CHUNK_SCRATCH_BYTES = PEN_ONES_BYTES + PEN_LOW_CODES_BYTES,
};

// The pen_layout of such a tensor has this height, and the place of its row in the table above as its format. Its bytes
// are those of a whole chunk over 8, and serve only for estimates.
#define PEN_QUANTIZED_LAYOUT(index, bytes) PEN_LAYOUT((index) | PEN_LAYOUT_QUANTIZED, PEN_TILE_WIDTH, bytes)
enum { PEN_LAYOUT_QUANTIZED = PEN_LAYOUT_E4M3 | PEN_LAYOUT_UNSIGNED }; // which no other layout has together

static inline int pen_layout_is_quantized(pen_layout layout) {
    return (layout & PEN_LAYOUT_QUANTIZED) == PEN_LAYOUT_QUANTIZED;
}

#define PEN_KIND_NUMBER(name, ...) PEN_KIND_##name,
enum { PEN_QUANTIZED_KINDS(PEN_KIND_NUMBER) };

#define PEN_KIND_OF_ROW(code_bits, low_bits, zero, tile_groups, scales, table) \
    { code_bits, low_bits, zero, tile_groups, PEN_SCALES_##scales, PEN_##table }
#define PEN_KIND_ENTRY(name, ...) PEN_KIND_OF_ROW(__VA_ARGS__),

static inline pen_quantized_kind pen_quantized_kind_of(pen_layout layout) {
    static const pen_quantized_kind kinds[] = {PEN_QUANTIZED_KINDS(PEN_KIND_ENTRY)};
    return kinds[PEN_LAYOUT_FORMAT(layout)];
}

// Of a chunk of so many tiles. Only formats with blocks of 32 values have chunks of fewer than 8.
static inline __attribute__((always_inline)) uint32_t pen_header_bytes(pen_quantized_kind kind, uint32_t tiles) {
    uint32_t quad_rows = (tiles + PEN_QUAD_GROUPS - 1) & -PEN_QUAD_GROUPS, byte_rows = 4 * kind.tile_groups;
    switch (kind.scales) {
    case PEN_SCALES_HALF: return PEN_HEADER_ROW_BYTES * tiles;
    case PEN_SCALES_HALF_PAIR: return PEN_HEADER_ROW_BYTES * 2 * quad_rows;
    case PEN_SCALES_EXPONENT: return PEN_HEADER_ROW_BYTES * byte_rows;
    case PEN_SCALES_BYTE: return PEN_HEADER_ROW_BYTES * (byte_rows + 1);
    case PEN_SCALES_NIBBLES: return PEN_HEADER_ROW_BYTES * (byte_rows + 2);
    default: return PEN_HEADER_ROW_BYTES * (byte_rows + 4);
    }
}

static inline __attribute__((always_inline)) uint32_t pen_chunk_bytes(pen_quantized_kind kind, uint32_t tiles) {
    uint32_t low_bits = kind.low_bits == 1 ? tiles + tiles % 2 : tiles * kind.low_bits;
    return pen_header_bytes(kind, tiles) + (tiles * kind.code_bits + low_bits) * PEN_TILE_BIT_BYTES;
}

// Of so many tiles down a column, from the start of a chunk.
static inline uint32_t pen_column_bytes(pen_layout layout, uint32_t tiles) {
    uint32_t rest = tiles % PEN_CHUNK_TILES;
    return (tiles - rest) * PEN_LAYOUT_BYTES(layout) +
           (rest ? pen_chunk_bytes(pen_quantized_kind_of(layout), rest) : 0);
}

// Where column `col` of tiles starts, in one matrix of the batch. The same column of all the storage's matrices lies
// together, and `strip_pages` is their number. Columns are dealt to the banks in turn.
static inline pen_place pen_quantized_locate(const pen_tiles *tiles, uint32_t banks, uint32_t matrix, uint32_t col) {
    uint32_t down = tiles->rows / PEN_TILE_WIDTH;
    col += tiles->first_tile_col;
    matrix += col / banks * tiles->strip_pages + (tiles->first_tile_row ? tiles->first_tile_row / down : 0);
    return (pen_place){col % banks, tiles->address + matrix * pen_column_bytes(tiles->layout, down), down};
}

#endif
