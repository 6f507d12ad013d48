// A fragment is the part of a tensor that one tile of Dest holds. This finds fragments in a page, and packs them.
//
// A tile of one row would fill only a quarter of the SFPU's lanes, so up to 32 of them are folded: the same bytes are
// read as one full tile, whose values follow one another through the rows of Dest.
#ifndef PEN_KERNELS_FRAGMENT_H
#define PEN_KERNELS_FRAGMENT_H

#include "device/kernels/common/result.h"

typedef struct {
    uint32_t height, rows; // of the tile in Dest, and how many of its rows hold any real value
    uint32_t cols;         // real values in a row; if folded, in all
    bool folded;
} fragment;

enum { FOLDED_VALUES = PEN_TILE_WIDTH * PEN_TILE_WIDTH, DEST_SLOTS = 4 };

// `i` runs over the first tiles of the fragments in a page of `count` tiles.
#define FOR_FRAGMENTS(i, count, folded) \
    for (uint32_t i = 0, i##_step = (folded) ? PEN_TILE_WIDTH : 1; i < (count); i += i##_step)

// The fragment that starts `cols_left` values before the end of a row of `tensor`'s tiles.
PEN_INLINE fragment find_fragment(const pen_tiles *tensor, uint32_t rows, uint32_t cols_left, bool folded) {
    if (!folded)
        return (fragment){PEN_LAYOUT_HEIGHT(tensor->layout), rows, pen_min(cols_left, PEN_TILE_WIDTH), false};
    uint32_t values = pen_min(cols_left, FOLDED_VALUES), face_rows = pen_div_up(values, PEN_FACE_WIDTH);
    // The first 16 rows of a tile take in both upper faces.
    uint32_t upper = pen_min(face_rows, PEN_FACE_ROWS), lower = face_rows - pen_min(face_rows, 2 * PEN_FACE_ROWS);
    return (fragment){PEN_TILE_WIDTH, upper + pen_min(lower, PEN_FACE_ROWS), values, true};
}

PEN_INLINE pen_tile fragment_tile(pen_tile page, uint32_t index, bool folded) {
    pen_tile tile = pen_tile_at(page, index);
    if (folded)
        tile.layout = PEN_LAYOUT(PEN_LAYOUT_FORMAT(tile.layout), PEN_TILE_WIDTH, pen_tile_size(tile) * PEN_TILE_WIDTH);
    return tile;
}

// One of the tiles of a half of Dest.
PEN_INLINE pen_dst slot(pen_dst half, uint32_t index) {
    return pen_dst_at(half, PEN_TILE_WIDTH, index);
}

PEN_INLINE bool fragment_is_cut(fragment p) {
    return p.cols < (p.folded ? FOLDED_VALUES : PEN_TILE_WIDTH);
}

PEN_INLINE void set_unpacked_values(uint32_t count) {
    PEN_PUSH(SETADCXX, .units = PEN_ADC_UNPACKER0, .x1 = count - 1);
}

// Of a folded fragment that is cut, this takes only the tiles that the page was given.
PEN_OUTLINE void unpack_short(pen_dst dst, pen_tile tile, uint32_t values) {
    pen_unpack_select(PEN_UNPACKER_A, tile, pen_loads_directly(tile.layout) ? PEN_TO_DEST : PEN_TO_SOURCE);
    set_unpacked_values(pen_div_up(values, PEN_TILE_WIDTH) * PEN_TILE_WIDTH);
    pen_load_tile(dst, tile);
    set_unpacked_values(FOLDED_VALUES);
}

// Loads the fragment at tile `index` of a page, as pen_load_spread does. After the end of a folded one, Dest holds
// stale values.
PEN_INLINE void load_fragment(pen_dst dst, pen_tile page, uint32_t index, fragment p, uint32_t broadcast) {
    pen_tile tile = fragment_tile(page, index, p.folded && !broadcast);
    if (broadcast)
        pen_load_spread(dst, p.height, tile, broadcast);
    else if (PEN_IS_UNPACK && p.folded && fragment_is_cut(p))
        unpack_short(dst, tile, p.cols);
    else
        pen_load_tile(dst, tile);
}

// The math thread's time is the SFPU's, so it takes plain fragments in loops that do nothing else: those whose rows
// have no padding, of operands that come through the source registers. It needs no pages, and has a row's fragments in
// one.

// pen_dst_acquire and pen_dst_commit for such a loop, which keeps its half of 32-bit Dest in a register:
//
//     pen_dst dst = first_half();
//     for (...) { acquire_half(); ...; dst = commit_half(dst); }
//     end_halves(dst);
PEN_INLINE pen_dst first_half(void) {
    return PEN_SELF->dest_half * PEN_DEST32_HALF_ROWS;
}

PEN_INLINE void acquire_half(void) {
    pen_tensix_wait(PEN_SEM_HALVES, PEN_WHILE_MAX);
}

// Gives the other half.
PEN_INLINE pen_dst commit_half(pen_dst half) {
    pen_tensix_post(PEN_SEM_HALVES, PEN_WAIT_MATRIX | PEN_WAIT_SFPU);
    return half ^ PEN_DEST32_HALF_ROWS;
}

PEN_INLINE void end_halves(pen_dst next) {
    PEN_SELF->dest_half = next / PEN_DEST32_HALF_ROWS;
}

// `col` runs over the first tiles of the pages from `first` to `end`, and `count` is their tiles.
#define FOR_PAGES(col, count, first, end, page_tiles)                                                       \
    for (uint32_t col = (first), count; (count = PEN_IS_MATH ? (end)-col : pen_min(page_tiles, (end)-col)); \
         col += count)

PEN_INLINE bool is_plain_operand(const pen_tiles *operand, bool folded, uint32_t broadcast) {
    return pen_datum_bytes(PEN_LAYOUT_FORMAT(operand->layout)) != sizeof(uint32_t) &&
           (folded || broadcast || PEN_LAYOUT_HEIGHT(operand->layout) == PEN_TILE_WIDTH);
}

// How many fragments like `first` follow one another in `cols` values, if that one is plain.
PEN_INLINE uint32_t count_plain_fragments(fragment first, uint32_t cols) {
    if (!first.folded)
        return first.height == PEN_TILE_WIDTH ? cols / PEN_TILE_WIDTH : 0;
    return cols >= FOLDED_VALUES ? cols / FOLDED_VALUES : cols == FOLDED_VALUES / 2;
}

PEN_INLINE void load_plain(pen_dst dst, uint32_t broadcast) {
    if (!broadcast)
        pen_move_full_tiles(dst, 1);
    else if (broadcast == PEN_BROADCAST_ROW)
        pen_move_broadcast(dst, PEN_TILE_WIDTH, PEN_BROADCAST_ROW);
    else if (broadcast == PEN_BROADCAST_COLUMN)
        pen_move_broadcast(dst, PEN_TILE_WIDTH, PEN_BROADCAST_COLUMN);
    else
        pen_move_broadcast(dst, PEN_TILE_WIDTH, PEN_BROADCAST_SCALAR);
}

// Clears the rows of a plain fragment's results that are padding.
PEN_INLINE void zero_plain_padding(pen_dst dst, sink results, fragment p) {
    if (p.rows < PEN_TILE_WIDTH && !p.folded)
        pen_zero_padding(dst + results.distance, PEN_TILE_WIDTH, p.rows, PEN_TILE_WIDTH);
}

// Stores `value` past the end of a folded fragment that is cut, in the pair of vectors where that end lies. Returns the
// place after them.
PEN_INLINE uint32_t fill_past_end(pen_dst dst, fragment p, pen_vreg value) {
    enum { PAIR_VALUES = PEN_SFPU_ROWS * PEN_FACE_WIDTH };
    uint32_t at = p.cols / PAIR_VALUES * PEN_SFPU_ROWS;
    PEN_FOR_SIDES (side, PEN_PAIR) {
        pen_sfpu_if_at_least(PEN_LANE_TIMES_2, p.cols % PAIR_VALUES - side, PEN_T2);
        pen_sfpu_store(dst + at + side * PEN_SFPU_ODD_COLUMNS, value);
        pen_sfpu_end_if();
    }
    return at + PEN_SFPU_ROWS;
}

// Of a folded fragment, only the padding of the last row of 32 values is ever written out.
PEN_INLINE void zero_fragment_padding(pen_dst dst, fragment p) {
    if (!p.folded && (p.rows < p.height || p.cols < PEN_TILE_WIDTH))
        pen_zero_padding(dst, p.height, p.rows, p.cols);
    else if (p.cols % PEN_TILE_WIDTH)
        fill_past_end(dst, p, PEN_ZERO);
}

// Commits an acquired half of Dest, and packs the results for its first slot.
PEN_INLINE void commit_fragment(pen_tile out, pen_dst dst, sink results, fragment p) {
    if (PEN_IS_MATH) {
        zero_fragment_padding(dst + results.distance, p);
        round_to_block_float(dst, p.rows, out.layout);
    }
    pen_dst_commit();
    pack_results(out, dst, results);
}

// For a half of Dest whose last slot is unused.
PEN_INLINE sink fragment_sink(pen_layout layout, pen_dst dst) {
    return sink_for(layout, dst, slot(dst, DEST_SLOTS - 1));
}

// Finishes such a half, whose first slot holds results in fp32.
PEN_FUNCTION void pack_fragment(pen_tile out, pen_dst dst, fragment p) {
    sink results = fragment_sink(out.layout, dst);
    if (PEN_IS_MATH && results.rounds)
        PEN_FOR_PAIRS_OF (at, dst, p.rows) {
            pen_sfpu_load(PEN_PAIR, at);
            store_results(results, at);
        }
    commit_fragment(out, dst, results, p);
    pen_dst_release();
}

#endif
