// Attention for many queries. The softmax runs along with the keys, so L1 use does not grow with their number.
//
// A stage (stages.h) scores one query block against a few tiles of keys. While the SFPU turns those scores into
// weights, the matrix unit adds the stage before to the weighted sums, and scores the next. Dest, in tiles of 16 rows:
//
//     | weighted sums | scores, then mask | scores, then mask | notes |
#include "device/kernels/attention/exact_scores.h"
#include "device/kernels/attention/masks.h"
#include "device/kernels/attention/movers.h"

enum { SUMS = 0, DEST_HALF_TILES = NOTES / HALF_TILE };
enum { SUMS_ADDED = FIRST_FREE_SEMAPHORE };

// The keys of one stage.
typedef struct {
    uint32_t first_key, tiles;
    uint32_t rows;   // of the query block; 0 for no stage
    bool is_last;    // for that block
    pen_tile values; // of its first key
} key_block;

typedef struct {
    const pen_attention_problem *problem;
    stages stages;
    horizon horizon;
    uint32_t block_tiles; // the most keys in a stage
    key_block pending;    // the stage before, whose weights have yet to be added to the sums
    bool has_bad_keys;    // these two are of the span
    uint32_t bad_keys[PEN_ATTENTION_SPAN_TILES];
} pipeline;

// Divides the sums of a query block by their weights, and packs them.
PEN_INLINE void finish_query_block(const pen_attention_problem *problem, uint32_t rows) {
    PEN_FOR_GROUPS (row, rows) {
        invert_sum(STATES + row, RUN_ALARM, problem->needs_key);
        scale_sums(SUMS + row, problem->value_tiles);
    }
    for (uint32_t i = 0; rows < PEN_ATTENTION_ROWS && i < problem->value_tiles; i++)
        pen_sfpu_fill_padding(SUMS + i * HALF_TILE, PEN_ATTENTION_ROWS, rows, PEN_TILE_WIDTH, PEN_ZERO);
    pen_tile page = pen_cb_reserve(PEN_ATTENTION_OUT);
    begin_packing();
    for (uint32_t i = 0; i < problem->value_tiles; i++)
        pen_pack_tile(pen_tile_at(page, i), SUMS + i * HALF_TILE);
    pen_cb_push(PEN_ATTENTION_OUT);
}

// Each thread's share of the pending stage's end. The math thread has waited for its weights, which are at `weights`.
PEN_FUNCTION void add_pending(pipeline *p, pen_dst weights) {
    const key_block *block = &p->pending;
    if (!block->rows)
        return;
    if (PEN_IS_PACK) {
        await_semaphore(SUMS_ADDED);
        if (block->is_last)
            finish_query_block(p->problem, block->rows);
    } else {
        if (!block->first_key)
            pen_dst_clear(SUMS, PEN_ATTENTION_ROWS, p->problem->value_tiles);
        pen_matmul_init(block->rows, WEIGHT_PASSES, false);
        add_weighted_values(SUMS, weights, block->rows, block->tiles, block->values, p->problem->value_tiles);
        if (PEN_IS_MATH)
            pen_tensix_post(SUMS_ADDED, PEN_WAIT_MATRIX);
    }
    p->pending.rows = 0;
}

PEN_INLINE void drain(pipeline *p) {
    await_last_stage(&p->stages);
    add_pending(p, p->stages.other);
}

PEN_INLINE pen_dst mask_place(const pipeline *p) {
    return p->stages.buffer + p->block_tiles * HALF_TILE;
}

// Masks the scores of a group of rows, which starts with the query `query`.
PEN_INLINE void mask_scores(const pipeline *p, const key_block *keys, uint32_t row, uint32_t query) {
    const pen_attention_problem *problem = p->problem;
    pen_dst scores = p->stages.buffer + row;
    const uint32_t *bad_keys = p->bad_keys;
    if (p->has_bad_keys) {
        bad_keys += keys->first_key / PEN_TILE_WIDTH % problem->span_tiles;
        mark_bad_keys(scores, keys->tiles, bad_keys, false);
    }
    if (has_mask(problem)) {
        bool is_one_row = PEN_LAYOUT_HEIGHT(problem->mask.tiles.layout) == 1;
        if (is_one_row && !row)
            spread_mask(mask_place(p), keys->tiles);
        add_mask(scores, mask_place(p) + (is_one_row ? 0 : row), is_one_row, keys->tiles, problem->scale);
    }
    if (problem->causal)
        hide_keys_from(scores, keys->tiles, p->horizon.position + query + 1 - keys->first_key, true);
    hide_keys_from(scores, keys->tiles, p->horizon.keys - keys->first_key, false);
    if (p->has_bad_keys)
        mark_bad_keys(scores, keys->tiles, bad_keys, true);
}

// The pack thread's work in a stage. It finds the maxima first, while the matrix unit is at work on the sums.
PEN_INLINE void softmax_stage(pipeline *p, const key_block *keys, uint32_t first_query) {
    const pen_attention_problem *problem = p->problem;
    pen_dst scores = p->stages.buffer;
    PEN_FOR_GROUPS (row, keys->rows) {
        mask_scores(p, keys, row, first_query + row);
        find_row_max(scores + row, keys->tiles);
        pen_sfpu_store(NEWEST_MAX + row, PEN_V3);
    }
    add_pending(p, 0);
    PEN_FOR_GROUPS (row, keys->rows) {
        pen_sfpu_load(PEN_V3, NEWEST_MAX + row);
        if (keys->first_key)
            raise_max(STATES + row, SUMS + row, problem->value_tiles, problem->power_scale);
        else
            start_state(STATES + row);
    }
    prepare_weights(problem->power_scale);
    PEN_FOR_GROUPS (row, keys->rows)
        weigh_scores(scores + row, keys->tiles, STATES + row);
}

// Takes the query block at the front of its buffer through a span. `split` is as for add_scores.
PEN_INLINE void attend_block(pipeline *p, query_block block, uint32_t span_key, uint32_t split) {
    const pen_attention_problem *problem = p->problem;
    uint32_t tiles = tiles_in_span(problem, span_key, block.keys), width = problem->key_tiles;
    pen_tile queries = pen_cb_page(PEN_ATTENTION_QUERIES), keys = pen_cb_page(PEN_ATTENTION_SPANS);
    pen_tile values = pen_cb_page_ahead(PEN_ATTENTION_SPANS, 1);
    if (split)
        drain(p);
    for (uint32_t left = split; left; left &= left - 1)
        split_queries(&p->stages, pen_tile_at(queries, __builtin_ctz(left)));
    for (uint32_t first = 0; first < tiles; first += p->block_tiles) {
        key_block stage = {span_key + first * PEN_TILE_WIDTH, pen_min(tiles - first, p->block_tiles), block.rows, false,
                           pen_tile_at(values, first * problem->value_tiles)};
        stage.is_last = stage.first_key + stage.tiles * PEN_TILE_WIDTH >= block.keys;
        if (!PEN_IS_PACK) {
            pen_dst_clear(p->stages.buffer, PEN_ATTENTION_ROWS, stage.tiles);
            pen_matmul_init(block.rows, SCORE_PASSES, true);
            add_scores(p->stages.buffer, queries, split, pen_tile_at(keys, first * width), stage.tiles, width);
            if (has_mask(problem))
                load_mask(&p->stages, mask_place(p), pen_tile_at(pen_cb_wait(PEN_ATTENTION_MASK), first), stage.tiles);
        }
        hand_over_stage();
        if (PEN_IS_PACK)
            softmax_stage(p, &stage, block.first_row);
        end_stage(&p->stages);
        add_pending(p, p->stages.buffer);
        p->pending = stage;
    }
    if (has_mask(problem))
        pen_cb_pop(PEN_ATTENTION_MASK);
    for (uint32_t left = split; left; left &= left - 1)
        pen_cb_pop(PEN_ATTENTION_SPLIT_QUERIES);
    if (p->pending.is_last)
        pen_cb_pop(PEN_ATTENTION_QUERIES);
}

PEN_INLINE void attend_span(const pen_attention_args *args, pipeline *p, const job *j, uint32_t span_key) {
    const pen_attention_problem *problem = p->problem;
    uint32_t count = pen_min(p->horizon.keys - span_key, problem->span_tiles * PEN_TILE_WIDTH);
    survey found = survey_span(args, &p->stages, count, j->blocks);
    p->has_bad_keys = found.has_bad_keys;
    if (PEN_IS_PACK && found.has_bad_keys)
        find_bad_keys(problem, pen_cb_page(PEN_ATTENTION_SPANS), pen_cb_page_ahead(PEN_ATTENTION_SPANS, 1),
                      pen_div_up(count, PEN_TILE_WIDTH), p->bad_keys);
    uint32_t split = share_verdict(&p->stages, found.tiles_to_split);
    for (uint32_t i = 0; i < j->blocks; i++, split >>= problem->key_tiles)
        attend_block(p, find_query_block(args, p->horizon, j, i), span_key, split & ((1u << problem->key_tiles) - 1));
    drain(p);
}

// The tiles of scores that share a buffer of so many half tiles with their mask.
PEN_INLINE uint32_t count_block_tiles(const pen_attention_problem *problem, uint32_t buffer_tiles) {
    if (!has_mask(problem))
        return buffer_tiles;
    return PEN_LAYOUT_HEIGHT(problem->mask.tiles.layout) == 1 ? buffer_tiles * 2 / 3 : buffer_tiles / 2;
}

PEN_COMPUTE void attention_compute(const pen_attention_args *args) {
    pipeline p;
    const pen_attention_problem *problem = p.problem = &args->problem;
    uint32_t buffer_tiles = (DEST_HALF_TILES - problem->value_tiles) / 2;
    p.stages = open_stages(problem->value_tiles * HALF_TILE, (problem->value_tiles + buffer_tiles) * HALF_TILE);
    p.horizon = find_horizon(problem, problem->queries.tiles.rows);
    p.block_tiles = count_block_tiles(problem, buffer_tiles);
    p.pending.rows = 0;
    hand_over_stage();
    if (PEN_IS_PACK) {
        open_softmax();
        for (pen_dst at = NOTES; at < NOTES + HALF_TILE; at += PEN_SFPU_ODD_COLUMNS)
            pen_sfpu_store(at, PEN_ZERO);
    }
    end_stage(&p.stages);
    FOR_MY_JOBS (index, args) {
        job j;
        find_job(args, p.horizon, index, &j);
        uint32_t my_keys = j.blocks ? find_query_block(args, p.horizon, &j, j.blocks - 1).keys : 0;
        FOR_SPANS (span_key, problem, j) {
            if (span_key < my_keys)
                attend_span(args, &p, &j, span_key);
            else // only others of the team need it
                pen_cb_peek(PEN_ATTENTION_SPANS, 1);
            pop_and_follow(PEN_ATTENTION_SPANS);
            pop_and_follow(PEN_ATTENTION_SPANS);
        }
    }
    close_stages(&p.stages);
    if (PEN_IS_PACK) {
        close_softmax();
        fail_on_alarm(RUN_ALARM, pen_cb_page(PEN_ATTENTION_READBACK).address);
    }
}
