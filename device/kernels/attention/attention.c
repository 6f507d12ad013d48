// Causal grouped-query attention over a KV cache. The softmax runs along with the keys, a block at a time, so L1 use
// does not grow with the context. Scores, weights and the output stay in Dest from the first block to the last.
#include "device/kernels/attention/attention_mover.h"

// The scratch half of Dest holds a block's scores, and then for each group of rows two vectors: minus the largest
// scaled score so far, and each lane's share of the sum of the weights.
PEN_INLINE pen_dst tile(pen_dst first, uint32_t index) {
    return pen_dst_at(first, PEN_ATTENTION_ROWS, index);
}
PEN_INLINE pen_dst scores(uint32_t index) {
    return tile(pen_dst_scratch(), index);
}
PEN_INLINE pen_dst running_shift(uint32_t row) {
    return scores(PEN_ATTENTION_KEY_TILES) + row;
}
PEN_INLINE pen_dst running_sum(uint32_t row) {
    return running_shift(row) + PEN_SFPU_ODD_COLUMNS;
}

#define FOR_ROW_VECTORS(at, first, count, row)                                                                  \
    for (uint32_t at##_tile = 0; at##_tile < (count); at##_tile++)                                              \
        for (uint32_t at##_vector = 0, at;                                                                      \
             at = tile(first, at##_tile) + (row) + pen_vector_at(at##_vector), at##_vector < PEN_GROUP_VECTORS; \
             at##_vector++)

// Gives the keys that lie after a query's own position the score -infinity.
PEN_INLINE void mask_later_keys(piece p, uint32_t row, uint32_t first_key, uint32_t count) {
    int32_t visible = p.position + (p.rows_are_heads ? 0 : row) + 1 - first_key;
    if (visible >= (int32_t)(count * PEN_TILE_WIDTH))
        return;
    pen_sfpu_set(PEN_V0, -__builtin_inff());
    if (p.rows_are_heads)
        pen_sfpu_copy(PEN_V1, PEN_ZERO);
    else
        pen_sfpu_lane_rows(PEN_V1);
    pen_sfpu_lane_columns(PEN_V2);
    pen_sfpu_subtract_from(PEN_V1, PEN_V2);
    FOR_ROW_VECTORS (at, scores(0), count, row)
        pen_sfpu_store_from(at, PEN_V0, PEN_V1, visible - at_tile * PEN_TILE_WIDTH - pen_vector_column(at_vector));
}

PEN_INLINE void scale_rows(pen_dst out, uint32_t head_tiles, uint32_t row, pen_vreg factor) {
    FOR_ROW_VECTORS (at, out, head_tiles, row) {
        pen_sfpu_load(PEN_V1, at);
        pen_sfpu_mul(PEN_V1, PEN_V1, factor);
        pen_sfpu_store(at, PEN_V1);
    }
}

// Turns a group's scores into weights, and brings its earlier sums to the new largest score.
PEN_INLINE void weigh_group(const pen_attention_args *args, pen_dst out, uint32_t row, uint32_t count, bool first) {
    const pen_vreg x = PEN_V0, scale = PEN_V2, shift = PEN_V3, sum = PEN_V4;
    pen_sfpu_set(shift, -__builtin_inff());
    FOR_ROW_VECTORS (at, scores(0), count, row) {
        pen_sfpu_load(x, at);
        pen_sfpu_order(x, shift);
    }
    pen_sfpu_row_max(shift);
    pen_sfpu_set(scale, args->scale);
    pen_sfpu_msub(shift, shift, scale, PEN_ZERO);
    if (first) {
        pen_sfpu_copy(sum, PEN_ZERO);
    } else {
        pen_sfpu_load(x, running_shift(row));
        pen_sfpu_copy(PEN_V1, x);
        pen_sfpu_order(shift, PEN_V1);
        pen_sfpu_sub(x, shift, x);
        pen_sfpu_exp2(x);
        pen_sfpu_load(sum, running_sum(row));
        pen_sfpu_mul(sum, sum, x);
        scale_rows(out, pen_tiles_across(&args->cache), row, x);
    }
    FOR_ROW_VECTORS (at, scores(0), count, row) {
        pen_sfpu_load(x, at);
        pen_sfpu_mad(x, x, scale, shift);
        pen_sfpu_exp2(x);
        pen_sfpu_round_bf16(x); // the sum must be of the weights as the matrix unit will see them
        pen_sfpu_add(sum, sum, x);
        pen_sfpu_store(at, x);
    }
    pen_sfpu_store(running_shift(row), shift);
    pen_sfpu_store(running_sum(row), sum);
}

PEN_INLINE void start_scores(const pen_attention_args *args, piece p, uint32_t count) {
    if (!args->mask.layout) {
        pen_dst_clear(scores(0), PEN_ATTENTION_ROWS, count);
        return;
    }
    pen_tile mask = pen_cb_wait(PEN_ATTENTION_MASK);
    for (uint32_t i = 0; i < count; i++)
        pen_load_broadcast(scores(i), PEN_ATTENTION_ROWS, pen_tile_at(mask, i),
                           p.rows_are_heads ? PEN_BROADCAST_ROW : 0);
    pen_cb_pop(PEN_ATTENTION_MASK);
}

enum { ALL_PASSES = 4 };

PEN_FUNCTION void attend_block(const pen_attention_args *args, piece p, pen_dst out, uint32_t first, uint32_t count) {
    uint32_t head_tiles = pen_tiles_across(&args->cache);
    pen_block keys = {pen_cb_wait(PEN_ATTENTION_CACHE), head_tiles, count, 1, head_tiles, true};
    start_scores(args, p, count);
    pen_matmul_init(p.rows, ALL_PASSES, true);
    pen_matmul(scores(0), pen_cb_page(PEN_ATTENTION_QUERY), &keys);
    pen_cb_pop(PEN_ATTENTION_CACHE);
    if (PEN_IS_MATH) {
        pen_sfpu_begin();
        PEN_FOR_GROUPS (row, p.rows) {
            if (!args->mask.layout)
                mask_later_keys(p, row, first * PEN_TILE_WIDTH, count);
            weigh_group(args, out, row, count, first == 0);
        }
    }
    pen_block values = {pen_cb_wait(PEN_ATTENTION_CACHE), count, head_tiles, head_tiles, 1, false};
    pen_matmul_init(p.rows, ALL_PASSES, false);
    pen_matmul_from_dest(out, scores(0), p.rows, &values);
    pen_cb_pop(PEN_ATTENTION_CACHE);
}

PEN_INLINE void divide_by_sums(pen_dst out, uint32_t head_tiles, uint32_t rows) {
    pen_sfpu_begin();
    PEN_FOR_GROUPS (row, rows) {
        pen_sfpu_load(PEN_V0, running_sum(row));
        pen_sfpu_row_sum(PEN_V0);
        pen_sfpu_reciprocal(PEN_V0);
        scale_rows(out, head_tiles, row, PEN_V0);
    }
}

PEN_INLINE void attend(const pen_attention_args *args, piece p, uint32_t head_tiles) {
    pen_cb_wait(PEN_ATTENTION_QUERY);
    pen_dst out = pen_dst_acquire();
    FOR_KEY_BLOCKS (first, count, p.key_tiles)
        attend_block(args, p, out, first, count);
    pen_cb_pop(PEN_ATTENTION_QUERY);
    if (PEN_IS_MATH)
        divide_by_sums(out, head_tiles, p.rows);
    for (uint32_t i = 0; i < head_tiles && !p.rows_are_heads; i++)
        pen_zero_padding(tile(out, i), PEN_ATTENTION_ROWS, p.rows, PEN_TILE_WIDTH);
    pen_pack_page(PEN_ATTENTION_OUT, out, head_tiles);
}

PEN_COMPUTE void attention_compute(const pen_attention_args *args) {
    pen_compute_init((pen_compute_options){.scratch = true});
    uint32_t head_tiles = pen_tiles_across(&args->cache);
    FOR_MY_JOBS (job, args) {
        piece p;
        find_piece(args, job, &p);
        if (p.exists)
            attend(args, p, head_tiles);
        // The keys and values that only others of the team need.
        uint32_t spare =
            pen_div_up(p.team_tiles, PEN_ATTENTION_KEY_TILES) - pen_div_up(p.key_tiles, PEN_ATTENTION_KEY_TILES);
        for (uint32_t page = 0; page < 2 * spare; page++) {
            pen_cb_wait(PEN_ATTENTION_CACHE);
            pen_cb_pop(PEN_ATTENTION_CACHE);
        }
    }
}
