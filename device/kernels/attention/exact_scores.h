// Scores that keep all their bits, for attention.c.
//
// The matrix unit rounds each of 8 neighbouring products to 11 bits of the largest (ISA: MVMUL), which ruins the scores
// of large queries and keys, or of those with an outlier column. The remedy is to split a tile of queries into 8, each
// with every eighth column, so that no two products meet. That takes 8 times as long. So each span of keys is first
// surveyed, and only those tiles of queries are split whose products are large.
#ifndef PEN_KERNELS_ATTENTION_EXACT_SCORES_H
#define PEN_KERNELS_ATTENTION_EXACT_SCORES_H

#include "device/kernels/attention/nonfinite.h"

// The last half tile of Dest. Its right face has the four groups' softmax states. The odd columns of its left face have
// their factors (attention.c), except during a survey.
enum {
    NOTES = 2 * PEN_DEST32_HALF_ROWS - HALF_TILE,
    STATES = NOTES + PEN_FACE_ROWS,
    FACTORS = NOTES + PEN_SFPU_ODD_COLUMNS,
    RUN_ALARM = NOTES,                                  // fails the run
    SPAN_ALARM = NOTES + PEN_SFPU_ROWS,                 // the span has bad keys
    TILES_TO_SPLIT = SPAN_ALARM + PEN_SFPU_ODD_COLUMNS, // a bit for each tile of this core's query blocks
    KEY_SQUARES = NOTES + 2 * PEN_SFPU_ROWS,            // of each column of a tile, as find_column_max gives them
};

// Added to the place of a load or a store, it keeps all 32 bits.
#define AS_INTEGER (PEN_INSN(SFPLOAD, .mod0 = PEN_SFPU_FMT_INT32) & PEN_OPERAND_BITS)

// A stage of the survey begins here, with the squares of `count` tiles that are `step` apart.
PEN_INLINE void square_tiles(const stages *s, pen_tile first, uint32_t count, uint32_t step) {
    pen_dst_clear(s->buffer, PEN_TILE_WIDTH, 1);
    add_squares(s->buffer, first, count, step);
}

// Hands the stage over, and watches their first `rows` rows. With `of_keys` it raises KEY_SQUARES to the mean of the
// squares that share a place, which for up to 4 tiles is within a factor of 4 of the largest.
PEN_FUNCTION void judge_squares(const stages *s, uint32_t count, uint32_t rows, bool of_keys) {
    hand_over_stage();
    if (PEN_IS_PACK) {
        find_column_max(s->buffer, rows);
        watch(SPAN_ALARM, PEN_V0);
        if (of_keys) {
            pen_sfpu_mul_short(PEN_V0, count == 1 ? 1 : count == 2 ? 0.5f : 0.25f);
            pen_sfpu_load(PEN_V1, KEY_SQUARES);
            pen_sfpu_order(PEN_V0, PEN_V1);
            pen_sfpu_store(KEY_SQUARES, PEN_V1);
        }
    }
}

// Sets a bit of TILES_TO_SPLIT if any row's sum of squared products with KEY_SQUARES may exceed `limit`, or is NaN.
PEN_INLINE void judge_queries(pen_dst queries, float limit, uint32_t bit) {
    const pen_vreg x = PEN_V4, other = PEN_T0, sum = PEN_T1, largest = PEN_T2;
    pen_sfpu_load(PEN_V0, KEY_SQUARES);
    pen_sfpu_spread_rows();
    pen_sfpu_copy(largest, PEN_ZERO);
#pragma nounroll
    for (uint32_t row = 0; row < PEN_ATTENTION_ROWS; row += PEN_SFPU_ROWS) {
        set_dest_offset(queries + row);
#pragma unroll
        for (uint32_t vector = 0; vector < PEN_GROUP_VECTORS; vector += 2) {
            pen_sfpu_load(PEN_PAIR_OF(x, other), pen_vector_at(vector));
            pen_sfpu_mul(PEN_PAIR_OF(x, other), PEN_PAIR_OF(x, other), PEN_PAIR_OF(x, other));
            pen_sfpu_mad(sum, x, PEN_V0 + vector, vector ? sum : PEN_ZERO);
            pen_sfpu_mad(sum, other, PEN_V1 + vector, sum);
        }
        pen_sfpu_order(sum, largest);
    }
    set_dest_offset(0);
    pen_sfpu_row_sum(largest);
    pen_sfpu_set(PEN_V0, limit);
    pen_sfpu_subtract_from(largest, PEN_V0); // positive floats are in the order of their bits
    pen_sfpu_shift(largest, largest, -31);
    pen_sfpu_shift(largest, largest, bit);
    pen_sfpu_load(PEN_V0, TILES_TO_SPLIT + AS_INTEGER);
    PEN_PUSH(SFPOR, .vd = PEN_V0, .vc = largest);
    pen_sfpu_store(TILES_TO_SPLIT + AS_INTEGER, PEN_V0);
}

PEN_INLINE void load_queries(stages *s, pen_tile tile) {
    prepare_load(s, tile.layout);
    pen_load_tile(s->buffer, tile);
    hand_over_stage();
}

typedef struct {
    uint32_t tiles_to_split; // bit `key_tiles * block + column`
    bool has_bad_keys;       // only the pack thread learns this
} survey;

// Surveys a span of `count` keys for the `blocks` query blocks at the front of their buffer. Whatever lies after those
// keys has no part in the outcome.
PEN_INLINE survey survey_span(const pen_attention_args *args, stages *s, uint32_t count, uint32_t blocks) {
    enum { MOST_TILES = 4 };
    uint32_t width = args->problem.key_tiles, whole = count / PEN_TILE_WIDTH, rest = count % PEN_TILE_WIDTH;
    if (PEN_IS_PACK) {
        pen_sfpu_store(SPAN_ALARM, PEN_ZERO);
        pen_sfpu_store(TILES_TO_SPLIT, PEN_ZERO);
    }
    pen_tile keys = pen_cb_wait(PEN_ATTENTION_SPANS);
    for (uint32_t col = 0; col < width; col++) {
        if (PEN_IS_PACK)
            pen_sfpu_store(KEY_SQUARES, PEN_ZERO);
        for (uint32_t row = 0, tiles; row * PEN_TILE_WIDTH < count; row += tiles) {
            tiles = row < whole ? pen_min(whole - row, MOST_TILES) : 1;
            square_tiles(s, pen_tile_at(keys, row * width + col), tiles, width);
            judge_squares(s, tiles, row < whole ? PEN_TILE_WIDTH : rest, true);
            end_stage(s);
        }
        for (uint32_t block = 0; block < blocks; block++) {
            load_queries(s, pen_tile_at(pen_cb_peek(PEN_ATTENTION_QUERIES, block), col));
            if (PEN_IS_PACK)
                judge_queries(s->buffer, args->largest_squares, block * width + col);
            end_stage(s);
        }
    }
    pen_tile values = pen_cb_peek(PEN_ATTENTION_SPANS, 1);
    width = args->problem.value_tiles;
    if (whole && rest) {
        square_tiles(s, pen_tile_at(values, whole * width), width, 1);
        judge_squares(s, 0, rest, false);
        end_stage(s);
    }
    // The verdict on the queries is read back while the values are squared.
    square_tiles(s, values, (whole ? whole : 1) * width, 1);
    uint32_t l1 = pen_cb_page(PEN_ATTENTION_READBACK).address;
    uint32_t tiles_to_split = share_verdict(s, PEN_IS_PACK ? read_back(SPAN_ALARM, l1).odd : 0);
    judge_squares(s, 0, whole ? PEN_TILE_WIDTH : rest, false);
    survey found = {tiles_to_split, PEN_IS_PACK && read_alarm(SPAN_ALARM, l1).even};
    end_stage(s);
    return found;
}

// The 8 tiles are bf16. For fp32 queries a ninth has what that leaves out, which is too small to need splitting.
PEN_INLINE uint32_t count_split_tiles(pen_layout queries) {
    return PEN_ATTENTION_SUM_TERMS + is_fp32(queries);
}

// Moves to the second half tile of a buffer what rounding to bf16 takes from the first, and watches for NaN.
PEN_INLINE void round_queries(pen_dst queries) {
    pen_sfpu_load(PEN_V4, RUN_ALARM);
#pragma nounroll
    for (uint32_t row = 0; row < HALF_TILE; row += PEN_SFPU_ROWS) {
        set_dest_offset(queries + row);
        pen_sfpu_load(PEN_PAIR, 0);
        pen_sfpu_copy(SECOND_PAIR, PEN_PAIR);
        pen_sfpu_round_bf16(PEN_PAIR);
        pen_sfpu_sub(SECOND_PAIR, SECOND_PAIR, PEN_PAIR);
        pen_sfpu_store(0, PEN_PAIR);
        PEN_FOR_SIDES (side, SECOND_PAIR) {
            pen_sfpu_mad(PEN_V4, pen_side(SECOND_PAIR, side), PEN_ZERO, PEN_V4);
            pen_sfpu_store(HALF_TILE + side * PEN_SFPU_ODD_COLUMNS, pen_side(SECOND_PAIR, side));
        }
    }
    set_dest_offset(0);
    pen_sfpu_store(RUN_ALARM, PEN_V4);
}

// Fills the second half tile of a buffer with the columns of the first that leave `remainder` when divided by 8.
PEN_INLINE void pick_columns(pen_dst queries, uint32_t remainder) {
    const pen_vreg keep = PEN_V4;
    uint32_t side = remainder % 2 * PEN_SFPU_ODD_COLUMNS;
    pen_sfpu_set_16_bits(PEN_V0, PEN_SFPLOADI_UINT16, remainder & -2);
    PEN_PUSH(SFPXOR, .vd = PEN_V0, .vc = PEN_LANE_TIMES_2);
    pen_sfpu_shift(PEN_V0, PEN_V0, 29);
    pen_sfpu_copy(keep, PEN_ZERO);
    pen_sfpu_if(PEN_V0, PEN_SFPSETCC_ZERO);
    pen_sfpu_copy(keep, PEN_ONE);
    pen_sfpu_end_if();
#pragma nounroll
    for (pen_dst face = queries; face < queries + HALF_TILE; face += PEN_FACE_ROWS) {
        set_dest_offset(face + side);
#pragma unroll
        for (uint32_t group = 0; group < 4; group++)
            pen_sfpu_load(PEN_V0 + group, group * PEN_SFPU_ROWS);
        pen_sfpu_mul(PEN_PAIR, PEN_PAIR, keep);
        pen_sfpu_mul(SECOND_PAIR, SECOND_PAIR, keep);
#pragma unroll
        for (uint32_t group = 0; group < 4; group++)
            pen_sfpu_store(HALF_TILE + group * PEN_SFPU_ROWS, PEN_V0 + group);
        set_dest_offset(face + PEN_SFPU_ODD_COLUMNS - side);
#pragma unroll
        for (uint32_t group = 0; group < 4; group++)
            pen_sfpu_store(HALF_TILE + group * PEN_SFPU_ROWS, PEN_ZERO);
    }
    set_dest_offset(0);
}

// One stage, which makes the next page of PEN_ATTENTION_SPLIT_QUERIES from a tile of queries.
PEN_FUNCTION void split_queries(stages *s, pen_tile tile) {
    load_queries(s, tile);
    if (PEN_IS_PACK) {
        pen_tile page = pen_cb_reserve(PEN_ATTENTION_SPLIT_QUERIES);
        round_queries(s->buffer);
        for (uint32_t i = count_split_tiles(tile.layout); i--;) {
            if (i < PEN_ATTENTION_SUM_TERMS)
                pick_columns(s->buffer, i);
            begin_packing();
            pen_pack_tile(pen_tile_at(page, i), s->buffer + HALF_TILE);
            end_packing();
        }
        pen_cb_push(PEN_ATTENTION_SPLIT_QUERIES);
    }
    end_stage(s);
}

// Adds a block of queries times `tiles` tiles of keys to the scores. `split` has a bit for each tile of queries whose
// page is in PEN_ATTENTION_SPLIT_QUERIES.
PEN_INLINE void add_scores(pen_dst scores, pen_tile queries, uint32_t split, pen_tile keys, uint32_t tiles,
                           uint32_t width) {
    for (uint32_t col = 0, pages = 0, plain; col < width; col += plain ? plain : 1) {
        plain = split >> col ? __builtin_ctz(split >> col) : width - col;
        pen_block block = {pen_tile_at(keys, col), plain, tiles, 1, width, true};
        pen_tile left = pen_tile_at(queries, col);
        if (!plain) {
            left = pen_cb_peek(PEN_ATTENTION_SPLIT_QUERIES, pages++);
            block.depth = count_split_tiles(queries.layout);
            block.step_down = 0;
        }
        pen_matmul(scores, left, &block);
    }
}

#endif
