// The first stage of a job of attention_decode.c: RoPE, the new key and value in bf16, and the split queries.
//
// The matrix unit rounds each of 8 neighbouring products to 11 bits of the largest (ISA: MVMUL). But it also takes 8
// rows at once, and a head has only one. So a head's query is spread over 8 rows, each with every eighth column. No two
// products then meet, and the SFPU adds the 8 rows of scores with all their bits.
#ifndef PEN_KERNELS_ATTENTION_DECODE_ROWS_H
#define PEN_KERNELS_ATTENTION_DECODE_ROWS_H

#include "device/kernels/attention/decode_jobs.h"
#include "device/kernels/attention/nonfinite.h"

enum { TILE_VALUES = PEN_TILE_WIDTH * PEN_TILE_WIDTH };

// The smallest tile of whole faces that has room for `count` values of the format of `like`.
PEN_INLINE pen_tile folded_tile(uint32_t address, pen_layout like, uint32_t count) {
    uint32_t height = count > TILE_VALUES / 2 ? PEN_TILE_WIDTH : PEN_FACE_ROWS;
    return (pen_tile){address,
                      PEN_LAYOUT(PEN_LAYOUT_FORMAT(like), height, height * PEN_TILE_WIDTH * value_bytes(like))};
}

// Loads values that follow one another in L1, through the rows of Dest. The rest of the last folded tile is undefined.
PEN_OUTLINE void load_values(stages *s, pen_dst to, uint32_t address, pen_layout like, uint32_t count) {
    prepare_load(s, like);
    for (uint32_t now; (now = pen_min(count, TILE_VALUES)); count -= now, to += FULL_TILE) {
        pen_tile tile = folded_tile(address, like, now);
        if (PEN_IS_UNPACK) {
            pen_unpack_select(PEN_UNPACKER_A, tile, pen_loads_directly(like) ? PEN_TO_DEST : PEN_TO_SOURCE);
            PEN_PUSH(SETADCXX, .units = PEN_ADC_UNPACKER0, .x1 = now - 1);
        }
        pen_load_tile(to, tile);
        if (PEN_IS_UNPACK)
            PEN_PUSH(SETADCXX, .units = PEN_ADC_UNPACKER0, .x1 = pen_tile_height(tile) * PEN_TILE_WIDTH - 1);
        address += pen_tile_size(tile);
    }
}

// A job's rows in Dest.
typedef struct {
    pen_dst key, value, queries, angles; // `angles` is 0 if there are none
    uint32_t chunks;                     // of a key or a query
    bool is_fp32;
} token_rows;

// Angles in another format than the rest take a load of their own, which starts at a multiple of 8 rows.
PEN_INLINE token_rows load_rows(const pen_decode_args *args, stages *s, uint32_t heads) {
    pen_layout layout = args->problem.queries.tiles.layout, angles = args->angles.layout;
    row_places at = place_rows(args, heads);
    bool apart = angles && angles != layout;
    pen_dst angles_row = apart ? pen_div_up(at.angles, 2 * CHUNK_VALUES) * PEN_MATRIX_ROWS : at.angles / PEN_FACE_WIDTH;
    if (!PEN_IS_PACK) {
        if (PEN_IS_UNPACK && !is_fp32(layout)) // before the wait, where it costs nothing
            pen_unpack_expect(PEN_UNPACKER_A, folded_tile(0, layout, apart ? at.angles : at.end).layout, PEN_TO_SOURCE);
        uint32_t page = pen_cb_wait(PEN_DECODE_ROWS).address;
        load_values(s, s->buffer, page, layout, apart ? at.angles : at.end);
        if (apart)
            load_values(s, s->buffer + angles_row, page + at.angles * value_bytes(layout), angles, at.end - at.angles);
        pen_cb_pop(PEN_DECODE_ROWS);
    }
    return (token_rows){s->buffer,
                        s->buffer + at.value / PEN_FACE_WIDTH,
                        s->buffer + at.queries / PEN_FACE_WIDTH,
                        angles ? s->buffer + angles_row : 0,
                        at.value / CHUNK_VALUES,
                        is_fp32(layout)};
}

// Leaves in PEN_PAIR the chunk at `chunk`, rotated by the one at `angles` with the same arithmetic as pen_rope's.
PEN_INLINE void rotate_chunk(pen_dst chunk, pen_dst angles) {
    const pen_vreg even = PEN_V2, odd = PEN_V3, cosine = PEN_V4, sine = PEN_T0;
    pen_sfpu_load(SECOND_PAIR, chunk);
    pen_sfpu_load(PEN_PAIR_OF(cosine, sine), angles);
    pen_sfpu_mul(PEN_PAIR, even, PEN_PAIR_OF(cosine, sine));
    pen_sfpu_msub(PEN_V0, odd, sine, PEN_V0);
    pen_sfpu_mad(PEN_V1, odd, cosine, PEN_V1);
}

// Rounds PEN_PAIR, a result of arithmetic, to bf16 as the element-wise ops do.
PEN_INLINE void round_chunk(void) {
    pen_sfpu_round_ties_even(PEN_PAIR);
    pen_sfpu_shift(PEN_PAIR, PEN_PAIR, -16);
    pen_sfpu_shift(PEN_PAIR, PEN_PAIR, 16);
}

// Rotates `heads` heads from `first` on in place, and with `rounds` rounds them.
PEN_OUTLINE void rotate_heads(pen_dst first, uint32_t heads, pen_dst angles, uint32_t chunks, bool rounds) {
    for (; heads; heads--)
        for (uint32_t chunk = 0; chunk < chunks; chunk++, first += PEN_SFPU_ROWS) {
            rotate_chunk(first, angles + chunk * PEN_SFPU_ROWS);
            if (rounds)
                round_chunk();
            pen_sfpu_store(first, PEN_PAIR);
        }
}

// Makes the page of PEN_DECODE_TOKEN.
PEN_INLINE void make_token(const token_rows *rows) {
    if (rows->angles)
        rotate_heads(rows->key, 1, rows->angles, rows->chunks, !rows->is_fp32);
    for (pen_dst at = rows->key; rows->is_fp32 && at < rows->queries; at += PEN_SFPU_ROWS) {
        pen_sfpu_load(PEN_PAIR, at);
        pen_sfpu_settle_nan(PEN_PAIR);
        round_chunk();
        pen_sfpu_store(at, PEN_PAIR);
    }
    begin_packing();
    pen_pack_tile(folded_tile(pen_cb_page(PEN_DECODE_TOKEN).address, PEN_DATA_BF16, TILE_VALUES / 2), rows->key);
    pen_cb_push(PEN_DECODE_TOKEN);
}

// Spreads the even or the odd columns of a chunk, in PEN_V0, over 4 rows each of two full tiles, from the thread's
// offset on. The vector at `lane_mask` is 1 where a row keeps a column, and else 0.
PEN_INLINE void split_side(pen_dst lane_mask, uint32_t side) {
    pen_sfpu_spread_rows();
    pen_sfpu_load(PEN_V4, lane_mask);
    pen_sfpu_mul(PEN_PAIR, PEN_PAIR, PEN_V4);
    pen_sfpu_mul(SECOND_PAIR, SECOND_PAIR, PEN_V4);
#pragma unroll
    for (uint32_t face = 0; face < 4; face++) {
        pen_dst at = face / 2 * FULL_TILE + face % 2 * PEN_FACE_ROWS + side * PEN_SFPU_ROWS;
        pen_sfpu_store(at + side * PEN_SFPU_ODD_COLUMNS, PEN_V0 + face);
        pen_sfpu_store(at + !side * PEN_SFPU_ODD_COLUMNS, PEN_ZERO);
    }
}

PEN_INLINE void make_lane_mask(pen_dst at) {
    pen_sfpu_shift(PEN_V0, PEN_LANE_TIMES_2, -3); // twice the row, and a bit that does not matter
    PEN_PUSH(SFPXOR, .vd = PEN_V0, .vc = PEN_LANE_TIMES_2);
    pen_sfpu_shift(PEN_V0, PEN_V0, -1);
    pen_sfpu_shift(PEN_V0, PEN_V0, 30);
    pen_sfpu_store(at, PEN_ZERO);
    pen_sfpu_if(PEN_V0, PEN_SFPSETCC_ZERO);
    pen_sfpu_store(at, PEN_ONE);
    pen_sfpu_end_if();
}

// The split queries are bf16. Those in fp32 have a second term, of what the first leaves out.
PEN_INLINE uint32_t count_query_terms(const pen_attention_problem *problem) {
    return 1 + is_fp32(problem->queries.tiles.layout);
}

// Makes the page of PEN_DECODE_SPLIT_QUERIES: for each term a row of full tiles, with 8 rows for each head. `spare` has
// room for two tiles. `lane_mask` lies after it, and its odd columns are free.
PEN_INLINE void split_queries(const token_rows *rows, uint32_t heads, uint32_t width, pen_dst spare, pen_dst lane_mask,
                              pen_dst alarm) {
    pen_tile page = pen_cb_reserve(PEN_DECODE_SPLIT_QUERIES);
    if (rows->angles)
        rotate_heads(rows->queries, heads, rows->angles, rows->chunks, !rows->is_fp32);
    for (uint32_t term = 0; term <= rows->is_fp32; term++)
        for (uint32_t col = 0; col < width; col += CHUNK_TILES) {
            pen_dst chunk = rows->queries + col / CHUNK_TILES * PEN_SFPU_ROWS;
            for (uint32_t head = 0; head < heads; head++, chunk += rows->chunks * PEN_SFPU_ROWS) {
                pen_dst to = spare + pen_matmul_row_of(head);
                pen_sfpu_load(PEN_PAIR, chunk);
                pen_sfpu_add(PEN_V2, PEN_V0, PEN_V1);
                watch(alarm, PEN_V2);
                if (rows->is_fp32) { // leaves the next term in its place
                    pen_sfpu_copy(SECOND_PAIR, PEN_PAIR);
                    pen_sfpu_round_bf16(PEN_PAIR);
                    pen_sfpu_sub(SECOND_PAIR, SECOND_PAIR, PEN_PAIR);
                    pen_sfpu_store(chunk, SECOND_PAIR);
                }
                pen_sfpu_store(lane_mask + PEN_SFPU_ODD_COLUMNS, PEN_V1);
                set_dest_offset(to);
                split_side(lane_mask - to, 0);
                pen_sfpu_load(PEN_V0, lane_mask + PEN_SFPU_ODD_COLUMNS - to);
                split_side(lane_mask - to, 1);
                set_dest_offset(0);
            }
            begin_packing();
            for (uint32_t i = 0; i < pen_min(width - col, CHUNK_TILES); i++, page = pen_tile_at(page, 1))
                pen_pack_tile(page, spare + i * FULL_TILE);
            end_packing();
        }
    pen_cb_push(PEN_DECODE_SPLIT_QUERIES);
}

// `heads` is a constant here, so that the loop has no branch.
PEN_INLINE void fold_tiles(pen_dst to, pen_dst from, uint32_t tiles, uint32_t heads) {
#pragma nounroll
    for (uint32_t face = 0; face < 2 * tiles; face++, to += PEN_FACE_ROWS) {
        pen_dst at = from + face / 2 * FULL_TILE + face % 2 * PEN_FACE_ROWS;
        set_dest_offset(at);
#pragma unroll
        for (uint32_t side = 0; side <= PEN_SFPU_ODD_COLUMNS; side += PEN_SFPU_ODD_COLUMNS) {
#pragma unroll
            for (uint32_t head = 0; head < heads; head++) {
                pen_sfpu_load(PEN_V0 + head, pen_matmul_row_of(head) + side);
                pen_sfpu_load(PEN_V4, pen_matmul_row_of(head) + PEN_SFPU_ROWS + side);
                pen_sfpu_add(PEN_V0 + head, PEN_V0 + head, PEN_V4);
            }
#pragma unroll
            for (uint32_t head = heads; head < PEN_DECODE_HEADS; head++)
                pen_sfpu_copy(PEN_V0 + head, PEN_ZERO);
            pen_sfpu_collect_rows(false);
            pen_sfpu_store(to - at + side, PEN_V0);
        }
    }
    set_dest_offset(0);
}

// Adds up each head's 8 rows in `tiles` full tiles of scores. The heads become the rows of a group at `to`, which lies
// after `from`.
PEN_INLINE void fold_scores(pen_dst to, pen_dst from, uint32_t tiles, uint32_t heads) {
    switch (heads) {
    case 1: fold_tiles(to, from, tiles, 1); break;
    case 2: fold_tiles(to, from, tiles, 2); break;
    case 3: fold_tiles(to, from, tiles, 3); break;
    default: fold_tiles(to, from, tiles, PEN_DECODE_HEADS); break;
    }
}

#endif
