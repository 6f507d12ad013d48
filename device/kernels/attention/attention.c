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
    bool has_rough_weights, mask_starts, adds_mask;
    key_block pending; // the stage before, whose weights have yet to be added to the sums
    bool has_bad_keys; // in the span; `bad_keys` then has a bit for each key
    uint32_t bad_keys[PEN_ATTENTION_SPAN_TILES];
} pipeline;

// The pack thread's work on the weighted sums has two parts. The first leaves each group's factor at FACTORS: 1 over
// the sum of the weights if the pending stage was a query block's last, and else the correction to a new maximum. The
// second waits for the matrix unit, and so comes as late as it can.

PEN_INLINE void invert_sums(const pipeline *p) {
    const bool needs_key = p->problem->needs_key;
    for (uint32_t row = 0, rows = p->pending.rows; row < rows; row += 2 * PEN_SFPU_ROWS) {
        uint32_t next = row + PEN_SFPU_ROWS < rows ? row + PEN_SFPU_ROWS : row;
        invert_weight_sums(STATES + row, STATES + next, RUN_ALARM, needs_key);
        pen_sfpu_store(FACTORS + row, PEN_V0);
        pen_sfpu_store(FACTORS + next, PEN_V1);
    }
}

PEN_INLINE void apply_factors(uint32_t rows, uint32_t tiles) {
    PEN_FOR_GROUPS (row, rows) {
        pen_sfpu_load(PEN_V4, FACTORS + row);
        scale_sums(SUMS + row, tiles);
    }
}

// Finishes the sums of a query block that has ended and returns true, or else corrects `corrected_rows` rows of sums.
PEN_INLINE bool update_sums(pipeline *p, uint32_t corrected_rows) {
    const uint32_t rows = p->pending.rows, tiles = p->problem->value_tiles;
    const bool has_ended = rows && p->pending.is_last;
    if (rows)
        await_semaphore(SUMS_ADDED);
    p->pending.rows = 0;
    apply_factors(has_ended ? rows : corrected_rows, tiles);
    for (uint32_t i = 0; __builtin_expect(has_ended && rows < PEN_ATTENTION_ROWS, 0) && i < tiles; i++)
        pen_sfpu_fill_padding(SUMS + i * HALF_TILE, PEN_ATTENTION_ROWS, rows, PEN_TILE_WIDTH, PEN_ZERO);
    return has_ended;
}

// The page is still to be pushed.
PEN_INLINE void pack_sums(uint32_t tiles) {
    pen_tile page = pen_cb_reserve(PEN_ATTENTION_OUT);
    begin_packing();
    for (uint32_t i = 0; i < tiles; i++)
        pen_pack_tile(pen_tile_at(page, i), SUMS + i * HALF_TILE);
}

// The math and unpack threads add the pending stage's weights, which are ready at `weights`, times its values.
PEN_OUTLINE void add_pending(pipeline *p, pen_dst weights) {
    const key_block *block = &p->pending;
    if (!block->rows)
        return;
    if (!block->first_key)
        pen_dst_clear(SUMS, PEN_ATTENTION_ROWS, p->problem->value_tiles);
    pen_matmul_init(block->rows, WEIGHT_PASSES, false);
    pen_cb_peek(PEN_ATTENTION_SPANS, 1);
    add_weighted_values(SUMS, weights, block->rows, block->tiles, block->values, p->problem->value_tiles);
    if (PEN_IS_MATH)
        pen_tensix_post(SUMS_ADDED, PEN_WAIT_MATRIX);
    p->pending.rows = 0;
}

// In place of a survey: the squares of the span's keys and values, and of `blocks` query blocks.
PEN_INLINE void square_operands(const pen_attention_problem *problem, pen_dst to, uint32_t tiles, uint32_t blocks) {
    pen_dst_clear(to, PEN_TILE_WIDTH, 1);
    add_squares(to, pen_cb_page(PEN_ATTENTION_SPANS), tiles * problem->key_tiles, 1);
    add_squares(to, pen_cb_peek(PEN_ATTENTION_SPANS, 1), tiles * problem->value_tiles, 1);
    for (uint32_t i = 0; i < blocks; i++)
        add_squares(to, pen_cb_page_ahead(PEN_ATTENTION_QUERIES, i), problem->key_tiles, 1);
}

// Ends the pending stage, in one that has no scores. With `has_squares`, its buffer has a tile of squares to watch.
PEN_INLINE void drain(pipeline *p, bool has_squares) {
    hand_over_stage();
    if (PEN_IS_PACK) {
        if (has_squares) {
            find_column_max(p->stages.buffer, PEN_TILE_WIDTH);
            watch(RUN_ALARM, PEN_V0);
        }
        if (p->pending.is_last)
            invert_sums(p);
        if (update_sums(p, 0)) {
            pack_sums(p->problem->value_tiles);
            pen_cb_push(PEN_ATTENTION_OUT);
        }
    }
    end_stage(&p->stages);
    if (!PEN_IS_PACK)
        add_pending(p, p->stages.buffer);
}

PEN_INLINE pen_dst mask_place(const pipeline *p) {
    return p->stages.buffer + p->block_tiles * HALF_TILE;
}

PEN_OUTLINE void mark_bad_keys_of_block(const pipeline *p, const key_block *keys, bool after_masks) {
    const uint32_t *bad_keys = p->bad_keys + keys->first_key / PEN_TILE_WIDTH % p->problem->span_tiles;
    PEN_FOR_GROUPS (row, keys->rows)
        mark_bad_keys(p->stages.buffer + row, keys->tiles, bad_keys, after_masks);
}

PEN_INLINE void mask_scores(const pipeline *p, const key_block *keys, uint32_t first_query) {
    const pen_attention_problem *problem = p->problem;
    pen_dst scores = p->stages.buffer;
    int32_t real = p->horizon.keys - keys->first_key, earlier = p->horizon.position + first_query + 1 - keys->first_key;
    if (p->has_bad_keys)
        mark_bad_keys_of_block(p, keys, false);
    if (p->adds_mask && PEN_LAYOUT_HEIGHT(problem->mask.tiles.layout) == 1)
        add_mask(scores, keys->rows, keys->tiles, mask_place(p), true, problem->scale);
    else if (p->adds_mask)
        add_mask(scores, keys->rows, keys->tiles, mask_place(p), false, problem->scale);
    if (real < (int32_t)(keys->tiles * PEN_TILE_WIDTH))
        PEN_FOR_GROUPS (row, keys->rows)
            hide_keys_from(scores + row, keys->tiles, real, false);
    if (problem->causal && earlier < (int32_t)(keys->tiles * PEN_TILE_WIDTH))
        PEN_FOR_GROUPS (row, keys->rows)
            hide_keys_from(scores + row, keys->tiles, earlier + row, true);
    if (problem->window && earlier + PEN_ATTENTION_ROWS > (int32_t)problem->window)
        PEN_FOR_GROUPS (row, keys->rows)
            hide_keys_before(scores + row, keys->tiles, earlier + row - problem->window, true);
    if (p->has_bad_keys)
        mark_bad_keys_of_block(p, keys, true);
}

// The pack thread's work in a stage.
PEN_INLINE void softmax_stage(pipeline *p, const key_block *keys, uint32_t first_query) {
    const pen_dst scores = p->stages.buffer;
    const uint32_t rows = keys->rows, tiles = keys->tiles, is_first = !keys->first_key;
    const bool rough = p->has_rough_weights;
    const float power_scale = p->problem->power_scale;
    if (is_first)
        invert_sums(p);
    mask_scores(p, keys, first_query);
    PEN_FOR_GROUPS (row, rows) {
        find_row_max(scores + row, tiles);
        if (is_first) {
            start_state(STATES + row);
        } else {
            raise_max(STATES + row, power_scale);
            pen_sfpu_store(FACTORS + row, PEN_V4);
        }
    }
    // The core pushes a group's weighing in a few cycles, and uses the SFPU's time for its other work.
    prepare_weights(power_scale);
    weigh_scores(scores, tiles, STATES, rough);
    bool has_result = update_sums(p, is_first ? 0 : rows);
    prepare_weights(power_scale);
    if (rows > PEN_SFPU_ROWS)
        weigh_scores(scores + PEN_SFPU_ROWS, tiles, STATES + PEN_SFPU_ROWS, rough);
    if (has_result)
        pack_sums(p->problem->value_tiles);
    for (uint32_t row = 2 * PEN_SFPU_ROWS; row < rows; row += PEN_SFPU_ROWS)
        weigh_scores(scores + row, tiles, STATES + row, rough);
    if (has_result)
        pen_cb_push(PEN_ATTENTION_OUT);
}

// Takes a query block through a span. `split` is as for add_scores.
PEN_INLINE void attend_block(pipeline *p, query_block block, pen_tile queries, uint32_t span_key, uint32_t split) {
    const pen_attention_problem *problem = p->problem;
    uint32_t tiles = tiles_in_span(problem, span_key, block.keys), width = problem->key_tiles;
    pen_tile keys = pen_cb_wait(PEN_ATTENTION_SPANS);
    pen_tile values = pen_cb_page_ahead(PEN_ATTENTION_SPANS, 1);
    for (uint32_t left = split; left; left &= left - 1) {
        split_queries(&p->stages, pen_tile_at(queries, __builtin_ctz(left)));
        if (!PEN_IS_PACK)
            add_pending(p, p->stages.buffer);
    }
    uint32_t most = p->has_rough_weights ? pen_div_up(tiles, pen_div_up(tiles, p->block_tiles)) : p->block_tiles;
    for (uint32_t first = 0; first < tiles; first += most) {
        key_block stage = {span_key + first * PEN_TILE_WIDTH, pen_min(tiles - first, most), block.rows, false,
                           pen_tile_at(values, first * problem->value_tiles)};
        stage.is_last = stage.first_key + stage.tiles * PEN_TILE_WIDTH >= block.keys;
        if (!PEN_IS_PACK) {
            if (p->mask_starts)
                start_from_mask(p->stages.buffer, pen_tile_at(pen_cb_wait(PEN_ATTENTION_MASK), first), stage.tiles);
            else
                pen_dst_clear(p->stages.buffer, PEN_ATTENTION_ROWS, stage.tiles);
            pen_matmul_init(block.rows, SCORE_PASSES, true);
            add_scores(p->stages.buffer, queries, split, pen_tile_at(keys, first * width), stage.tiles, width);
            if (p->adds_mask)
                load_mask(&p->stages, mask_place(p), pen_tile_at(pen_cb_wait(PEN_ATTENTION_MASK), first), stage.tiles);
        }
        hand_over_stage();
        if (PEN_IS_PACK)
            softmax_stage(p, &stage, block.first_row);
        end_stage(&p->stages);
        if (!PEN_IS_PACK)
            add_pending(p, p->stages.buffer);
        p->pending = stage;
    }
    if (has_mask(problem) && !shares_mask(problem))
        pen_cb_pop(PEN_ATTENTION_MASK);
    for (uint32_t left = split; left; left &= left - 1)
        pen_cb_pop(PEN_ATTENTION_SPLIT_QUERIES);
}

PEN_INLINE void attend_span(const pen_attention_args *args, pipeline *p, const job *j, uint32_t span_key) {
    const pen_attention_problem *problem = p->problem;
    uint32_t count = pen_min(p->horizon.keys - span_key, problem->span_tiles * PEN_TILE_WIDTH);
    survey found = args->surveys ? survey_span(args, &p->stages, count, j->blocks) : (survey){0, false};
    p->has_bad_keys = found.has_bad_keys;
    if (PEN_IS_PACK && found.has_bad_keys)
        find_bad_keys(problem, pen_cb_page(PEN_ATTENTION_SPANS), pen_cb_page_ahead(PEN_ATTENTION_SPANS, 1),
                      pen_div_up(count, PEN_TILE_WIDTH), p->bad_keys);
    uint32_t split = found.tiles_to_split;
    for (uint32_t i = 0; i < j->blocks; i++, split >>= problem->key_tiles)
        attend_block(p, find_query_block(args, p->horizon, j, i), pen_cb_peek(PEN_ATTENTION_QUERIES, i), span_key,
                     split & ((1u << problem->key_tiles) - 1));
    bool squares = !args->surveys && !args->is_bounded;
    if (squares && !PEN_IS_PACK)
        square_operands(problem, p->stages.buffer, pen_div_up(count, PEN_TILE_WIDTH), span_key ? 0 : j->blocks);
    drain(p, squares);
}

// The tiles of scores that share a buffer of so many half tiles with their mask.
PEN_INLINE uint32_t count_block_tiles(const pen_attention_problem *problem, uint32_t buffer_tiles) {
    return PEN_LAYOUT_HEIGHT(problem->mask.tiles.layout) == 1 ? buffer_tiles * 2 / 3 : buffer_tiles / 2;
}

PEN_COMPUTE void attention_compute(const pen_attention_args *given) {
    pen_attention_args copy, *args = &copy;
    copy_arguments(args, given, sizeof copy);
    pipeline p;
    const pen_attention_problem *problem = p.problem = &args->problem;
    uint32_t buffer_tiles = (DEST_HALF_TILES - problem->value_tiles) / 2;
    p.stages = open_stages(problem->value_tiles * HALF_TILE, (problem->value_tiles + buffer_tiles) * HALF_TILE);
    p.horizon = find_horizon(problem, problem->queries.tiles.rows);
    p.mask_starts = args->mask_starts;
    p.adds_mask = has_mask(problem) && !p.mask_starts;
    p.block_tiles = p.adds_mask ? count_block_tiles(problem, buffer_tiles) : buffer_tiles;
    p.pending = (key_block){0};
    p.has_rough_weights = !args->surveys;
    hand_over_stage();
    if (PEN_IS_PACK) {
        if (p.has_rough_weights)
            open_softmax(true);
        else
            open_softmax(false);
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
            if (shares_mask(problem)) {
                pen_cb_wait(PEN_ATTENTION_MASK);
                pen_cb_pop(PEN_ATTENTION_MASK);
            }
        }
        for (uint32_t i = 0; i < j.blocks; i++)
            pen_cb_pop(PEN_ATTENTION_QUERIES);
    }
    close_stages(&p.stages);
    if (PEN_IS_PACK) {
        close_softmax();
        fail_on_alarm(RUN_ALARM, pen_cb_page(PEN_ATTENTION_READBACK).address);
    }
}
