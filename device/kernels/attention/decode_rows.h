// The first stage of a job of attention_decode.c: RoPE, the new key and value in bf16, and the split queries.
//
// The matrix unit rounds each of 8 neighbouring products to 11 bits of the largest (ISA: MVMUL). But it also takes 8
// rows at once, and a head has only one. So a head's query is spread over 8 rows, each with every eighth column. No two
// products then meet, and the SFPU adds the 8 rows of scores with all their bits.
#ifndef PEN_KERNELS_ATTENTION_DECODE_ROWS_H
#define PEN_KERNELS_ATTENTION_DECODE_ROWS_H

#include "device/kernels/attention/decode_jobs.h"
#include "device/kernels/attention/nonfinite.h"

// Places in the stage's buffer, where values follow one another through the rows of Dest.
enum {
    QUERIES_AT = 0,
    KEY_AT = FULL_TILE,
    VALUE_AT = KEY_AT + PEN_FACE_ROWS,
    ANGLES_AT = VALUE_AT + PEN_FACE_ROWS,
    LANE_MASK_AT = ANGLES_AT + PEN_FACE_ROWS,
};

enum { TILE_VALUES = PEN_TILE_WIDTH * PEN_TILE_WIDTH };

// The smallest tile of whole faces that has room for `count` values of the format of `like`.
PEN_INLINE pen_tile folded_tile(uint32_t address, pen_layout like, uint32_t count) {
    uint32_t height = count > TILE_VALUES / 2 ? PEN_TILE_WIDTH : PEN_FACE_ROWS;
    return (pen_tile){address,
                      PEN_LAYOUT(PEN_LAYOUT_FORMAT(like), height, height * PEN_TILE_WIDTH * 2 << is_fp32(like))};
}

// Loads up to a tile of values that follow one another in L1. The rest of their folded tile is undefined.
PEN_OUTLINE void load_values(stages *s, pen_dst to, uint32_t address, pen_layout like, uint32_t count) {
    pen_tile tile = folded_tile(address, like, count);
    prepare_load(s, like);
    if (PEN_IS_UNPACK) {
        pen_unpack_select(PEN_UNPACKER_A, tile, pen_loads_directly(like) ? PEN_TO_DEST : PEN_TO_SOURCE);
        PEN_PUSH(SETADCXX, .units = PEN_ADC_UNPACKER0, .x1 = count - 1);
    }
    pen_load_tile(to, tile);
    if (PEN_IS_UNPACK)
        PEN_PUSH(SETADCXX, .units = PEN_ADC_UNPACKER0, .x1 = pen_tile_height(tile) * PEN_TILE_WIDTH - 1);
}

PEN_INLINE void load_rows(const pen_decode_args *args, stages *s, uint32_t heads) {
    const pen_attention_problem *problem = &args->problem;
    uint32_t page = pen_cb_wait(PEN_DECODE_ROWS).address, width = count_chunks(problem->key_tiles) * CHUNK_VALUES;
    load_values(s, s->buffer + QUERIES_AT, page, problem->queries.tiles.layout, heads * width);
    if (args->new_keys.layout) {
        load_values(s, s->buffer + KEY_AT, page + PEN_DECODE_KEY_AT, args->new_keys.layout, width);
        load_values(s, s->buffer + VALUE_AT, page + PEN_DECODE_VALUE_AT, args->new_values.layout,
                    count_chunks(problem->value_tiles) * CHUNK_VALUES);
    }
    if (args->angles.layout)
        load_values(s, s->buffer + ANGLES_AT, page + PEN_DECODE_ANGLES_AT, args->angles.layout, width);
    pen_cb_pop(PEN_DECODE_ROWS);
}

// Leaves in PEN_PAIR the chunk `chunk` of the head at `head`, rotated with the same arithmetic as pen_rope's. With
// `rounds` it is then rounded to bf16, as that op or a copy would.
PEN_OUTLINE void take_chunk(pen_dst rows, pen_dst head, uint32_t chunk, bool rotates, bool rounds) {
    if (rotates) {
        const pen_vreg even = PEN_V2, odd = PEN_V3, cosine = PEN_V4, sine = PEN_T0;
        pen_sfpu_load(SECOND_PAIR, rows + head + chunk * PEN_SFPU_ROWS);
        pen_sfpu_load(PEN_PAIR_OF(cosine, sine), rows + ANGLES_AT + chunk * PEN_SFPU_ROWS);
        pen_sfpu_mul(PEN_PAIR, even, PEN_PAIR_OF(cosine, sine));
        pen_sfpu_msub(PEN_V0, odd, sine, PEN_V0);
        pen_sfpu_mad(PEN_V1, odd, cosine, PEN_V1);
    } else {
        pen_sfpu_load(PEN_PAIR, rows + head + chunk * PEN_SFPU_ROWS);
        pen_sfpu_settle_nan(PEN_PAIR);
    }
    if (rounds) {
        pen_sfpu_round_ties_even(PEN_PAIR);
        pen_sfpu_shift(PEN_PAIR, PEN_PAIR, -16);
        pen_sfpu_shift(PEN_PAIR, PEN_PAIR, 16);
    }
}

// Makes the page of PEN_DECODE_TOKEN.
PEN_INLINE void make_token(const pen_decode_args *args, pen_dst rows) {
    for (uint32_t chunk = 0; chunk < count_chunks(args->problem.key_tiles); chunk++) {
        take_chunk(rows, KEY_AT, chunk, args->angles.layout, true);
        pen_sfpu_store(rows + KEY_AT + chunk * PEN_SFPU_ROWS, PEN_PAIR);
    }
    for (uint32_t chunk = 0; is_fp32(args->new_values.layout) && chunk < count_chunks(args->problem.value_tiles);
         chunk++) {
        take_chunk(rows, VALUE_AT, chunk, false, true);
        pen_sfpu_store(rows + VALUE_AT + chunk * PEN_SFPU_ROWS, PEN_PAIR);
    }
    begin_packing();
    pen_pack_tile(folded_tile(pen_cb_page(PEN_DECODE_TOKEN).address, PEN_DATA_BF16, TILE_VALUES / 2), rows + KEY_AT);
    pen_cb_push(PEN_DECODE_TOKEN);
}

// Spreads the even or the odd columns of a chunk, in PEN_V0, over 4 rows each of two full tiles. `to` is the first of
// those rows, and the vector at `lane_mask` is 1 where a row keeps a column, and else 0.
PEN_INLINE void split_side(pen_dst to, pen_dst lane_mask, uint32_t side) {
    pen_sfpu_spread_rows();
    pen_sfpu_load(PEN_V4, lane_mask);
    pen_sfpu_mul(PEN_PAIR, PEN_PAIR, PEN_V4);
    pen_sfpu_mul(SECOND_PAIR, SECOND_PAIR, PEN_V4);
    set_dest_offset(to);
#pragma unroll
    for (uint32_t face = 0; face < 4; face++) {
        pen_dst at = face / 2 * FULL_TILE + face % 2 * PEN_FACE_ROWS;
        pen_sfpu_store(at + side * PEN_SFPU_ODD_COLUMNS, PEN_V0 + face);
        pen_sfpu_store(at + !side * PEN_SFPU_ODD_COLUMNS, PEN_ZERO);
    }
    set_dest_offset(0);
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
// room for two tiles.
PEN_INLINE void split_queries(const pen_decode_args *args, pen_dst rows, pen_dst spare, uint32_t heads, pen_dst alarm) {
    const pen_attention_problem *problem = &args->problem;
    uint32_t width = problem->key_tiles, chunks = count_chunks(width), terms = count_query_terms(problem);
    pen_tile page = pen_cb_reserve(PEN_DECODE_SPLIT_QUERIES);
    make_lane_mask(rows + LANE_MASK_AT);
    for (uint32_t term = 0; term < terms; term++)
        for (uint32_t chunk = 0; chunk < chunks; chunk++) {
            for (uint32_t head = 0; head < heads; head++) {
                pen_dst odd_columns = rows + LANE_MASK_AT + PEN_SFPU_ODD_COLUMNS, to = spare + pen_matmul_row_of(head);
                take_chunk(rows, QUERIES_AT + head * chunks * PEN_SFPU_ROWS, chunk, args->angles.layout,
                           terms == 1 && args->angles.layout);
                pen_sfpu_add(PEN_V2, PEN_V0, PEN_V1);
                watch(alarm, PEN_V2);
                if (terms > 1) {
                    pen_sfpu_copy(SECOND_PAIR, PEN_PAIR);
                    pen_sfpu_round_bf16(PEN_PAIR);
                    if (term)
                        pen_sfpu_sub(PEN_PAIR, SECOND_PAIR, PEN_PAIR);
                }
                pen_sfpu_store(odd_columns, PEN_V1);
                split_side(to, rows + LANE_MASK_AT, 0);
                pen_sfpu_load(PEN_V0, odd_columns);
                split_side(to + PEN_SFPU_ROWS, rows + LANE_MASK_AT, 1);
            }
            begin_packing();
            for (uint32_t i = chunk * CHUNK_TILES; i < pen_min((chunk + 1) * CHUNK_TILES, width); i++)
                pen_pack_tile(pen_tile_at(page, term * width + i), spare + i % CHUNK_TILES * FULL_TILE);
            end_packing();
        }
    pen_cb_push(PEN_DECODE_SPLIT_QUERIES);
}

// Adds up each head's 8 rows in `tiles` full tiles of scores. The heads become the rows of a group, at `to`.
PEN_INLINE void fold_scores(pen_dst to, pen_dst from, uint32_t tiles, uint32_t heads) {
#pragma nounroll
    for (uint32_t vector = 0; vector < tiles * PEN_GROUP_VECTORS; vector++) {
        set_dest_offset(from + vector / PEN_GROUP_VECTORS * FULL_TILE + pen_vector_at(vector % PEN_GROUP_VECTORS));
#pragma unroll
        for (uint32_t head = 0; head < PEN_DECODE_HEADS; head++) {
            if (head < heads) {
                pen_sfpu_load(PEN_V0 + head, pen_matmul_row_of(head));
                pen_sfpu_load(PEN_V4, pen_matmul_row_of(head) + PEN_SFPU_ROWS);
                pen_sfpu_add(PEN_V0 + head, PEN_V0 + head, PEN_V4);
            } else {
                pen_sfpu_copy(PEN_V0 + head, PEN_ZERO);
            }
        }
        set_dest_offset(0);
        pen_sfpu_collect_rows(false);
        pen_sfpu_store(to + pen_vector_at(vector), PEN_V0);
    }
}

#endif
