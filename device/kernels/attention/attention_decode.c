// Attention for one query, as in decoding. The same step can rotate the token's queries and keys, and append its keys
// and values. The query heads that share a key head are the rows of one group of the SFPU (softmax.h).
//
// The first half of Dest has the two buffers of the stages (stages.h). Each face of the second half has
//
//     rows 0 to 7: weighted sums      rows 8 to 11: a span's scores, then weights      rows 12 to 15: notes
#include "device/kernels/attention/decode_movers.h"
#include "device/kernels/attention/decode_rows.h"
#include "device/kernels/attention/masks.h"

enum {
    BUFFER_TILES = 2,
    SUMS = PEN_DEST32_HALF_ROWS,
    SCORES = SUMS + PEN_MATRIX_ROWS,
    STATE = SCORES + PEN_SFPU_ROWS,
    RUN_ALARM = STATE + HALF_TILE,      // fails the run
    SPAN_ALARM = RUN_ALARM + HALF_TILE, // the span has bad keys, which a mask may hide
    LANE_MASK = SPAN_ALARM + HALF_TILE,
};
enum { WEIGHTS_READY = FIRST_FREE_SEMAPHORE };

// The pack thread's cursor stays in place, since the buffer has one page.
PEN_INLINE uint32_t readback_address(void) {
    return pen_cb_page(PEN_DECODE_TOKEN).address + PEN_DECODE_READBACK_AT;
}

// An empty stage, after which the pack thread may use Dest.
PEN_INLINE stages open_decode(void) {
    stages s = open_stages(0, BUFFER_TILES * FULL_TILE);
    hand_over_stage();
    if (PEN_IS_PACK) {
        open_softmax(false);
        make_lane_mask(LANE_MASK);
        pen_sfpu_store(RUN_ALARM, PEN_ZERO);
    }
    end_stage(&s);
    return s;
}

// The queries are split in the other buffer, so the next stage must wait for this one.
PEN_INLINE void start_job(const pen_decode_args *args, stages *s, const job *j) {
    uint32_t sum_faces = count_chunks(args->problem.value_tiles) * 2 * CHUNK_TILES, width = args->problem.key_tiles;
    bool appends = args->new_keys.layout;
    await_last_stage(s);
    token_rows rows = load_rows(args, s, j->heads);
    hand_over_stage();
    if (PEN_IS_PACK) {
        if (appends)
            make_token(&rows);
        split_queries(&rows, j->heads, width, s->other, LANE_MASK, RUN_ALARM);
    }
    end_stage(s);
    await_last_stage(s);
    if (PEN_IS_PACK) {
        pen_sfpu_copy(PEN_PAIR, PEN_ZERO);
        for (uint32_t face = 0; face < sum_faces; face++)
            pen_sfpu_store(SUMS + face * PEN_FACE_ROWS, PEN_PAIR);
    }
}

// Leaves the scores of `tiles` tiles of keys at SCORES.
PEN_INLINE void score_span(const pen_attention_problem *problem, stages *s, uint32_t heads, uint32_t tiles) {
    uint32_t width = problem->key_tiles, terms = count_query_terms(problem);
    pen_matmul_init(heads * PEN_ATTENTION_SUM_TERMS, SCORE_PASSES, true);
    pen_tile queries = pen_cb_page(PEN_DECODE_SPLIT_QUERIES), keys = pen_cb_page(PEN_DECODE_KEYS);
    pen_block block = {keys, width, BUFFER_TILES, 1, width, true};
    for (uint32_t first = 0, count; first < tiles; first += count) {
        count = block.width = pen_min(tiles - first, BUFFER_TILES);
        block.first = pen_tile_at(keys, first * width);
        pen_dst_clear(s->buffer, PEN_TILE_WIDTH, count);
        if (!first || count < BUFFER_TILES)
            pen_matmul_expect(queries.layout, &block);
        if (!first) {
            pen_cb_wait(PEN_DECODE_KEYS);
            pen_cb_wait(PEN_DECODE_SPLIT_QUERIES);
        }
        for (uint32_t term = 0; !PEN_IS_PACK && term < terms; term++)
            pen_matmul_row(s->buffer, pen_tile_at(queries, term * width), &block);
        hand_over_stage();
        if (PEN_IS_PACK)
            fold_scores(SCORES + first * HALF_TILE, s->buffer, count, heads);
        end_stage(s);
    }
}

// The math and unpack threads' share of a stage that looks for NaN in the first `count` keys and values of the span:
// the buffer's first tile gets the squares of the whole tiles, and its second those of the last, which has stale rows.
PEN_INLINE void square_span(const pen_attention_problem *problem, pen_dst buffer, uint32_t count) {
    uint32_t whole = count / PEN_TILE_WIDTH;
    pen_dst_clear(buffer, PEN_TILE_WIDTH, BUFFER_TILES);
#pragma nounroll
    for (uint32_t cb = PEN_DECODE_KEYS; cb <= PEN_DECODE_VALUES; cb++) {
        uint32_t width = cb == PEN_DECODE_KEYS ? problem->key_tiles : problem->value_tiles;
        pen_tile page = pen_cb_wait(cb);
        add_squares(buffer, page, whole * width, 1);
        if (count % PEN_TILE_WIDTH)
            add_squares(buffer + FULL_TILE, pen_tile_at(page, whole * width), width, 1);
    }
}

// The pack thread's share.
PEN_INLINE void watch_squares(pen_dst buffer, uint32_t count, pen_dst alarm) {
    if (count >= PEN_TILE_WIDTH) {
        find_column_max(buffer, PEN_TILE_WIDTH);
        watch(alarm, PEN_V0);
    }
    if (count % PEN_TILE_WIDTH) {
        find_column_max(buffer + FULL_TILE, count % PEN_TILE_WIDTH);
        watch(alarm, PEN_V0);
    }
}

// The pack thread turns the span's masked scores into weights.
PEN_INLINE void weigh_span(const pen_attention_problem *problem, uint32_t tiles, bool is_first) {
    find_row_max(SCORES, tiles);
    if (is_first) {
        start_state(STATE);
    } else {
        raise_max(STATE, problem->power_scale);
        scale_sums(SUMS, problem->value_tiles);
    }
    prepare_weights(problem->power_scale);
    weigh_scores(SCORES, tiles, STATE, false);
    pen_tensix_post(WEIGHTS_READY, PEN_WAIT_SFPU);
}

// One stage, which adds the span's mask to its scores.
PEN_INLINE void mask_span(const pen_attention_problem *problem, stages *s, uint32_t tiles) {
    if (!PEN_IS_PACK)
        load_values(s, s->buffer, pen_cb_wait(PEN_DECODE_MASK).address, problem->mask.tiles.layout,
                    tiles * PEN_TILE_WIDTH);
    hand_over_stage();
    if (PEN_IS_PACK)
        add_folded_mask(SCORES, tiles, s->buffer, problem->scale);
    end_stage(s);
}

// Whether the mask's page shows any of the span's first `count` keys that holds NaN or infinity.
PEN_OUTLINE bool shows_bad_key(const pen_attention_problem *problem, uint32_t count) {
    uint32_t bad_keys[PEN_DECODE_SPAN_TILES], minus_infinity = pen_float_bits(-__builtin_inff());
    pen_tile mask = pen_cb_page(PEN_DECODE_MASK);
    find_bad_keys(problem, pen_cb_page(PEN_DECODE_KEYS), pen_cb_page(PEN_DECODE_VALUES),
                  pen_div_up(count, PEN_TILE_WIDTH), bad_keys);
    for (uint32_t key = 0; key < count; key++) {
        uint32_t bits = is_fp32(mask.layout) ? PEN_WORD(mask.address + key * sizeof(float))
                                             : PEN_WORD(mask.address + key / 2 * sizeof(float)) >> key % 2 * 16 << 16;
        if (bad_keys[key / PEN_TILE_WIDTH] >> key % PEN_TILE_WIDTH & 1 && bits != minus_infinity)
            return true;
    }
    return false;
}

// The pack thread's share of the stage of squares. A mask may hide the keys at fault.
PEN_INLINE void check_span(const pen_attention_problem *problem, pen_dst buffer, uint32_t count) {
    if (!has_mask(problem)) {
        watch_squares(buffer, count, RUN_ALARM);
        return;
    }
    pen_sfpu_store(SPAN_ALARM, PEN_ZERO);
    watch_squares(buffer, count, SPAN_ALARM);
    if (read_alarm(SPAN_ALARM, readback_address()).even && shows_bad_key(problem, count)) {
        pen_sfpu_set(PEN_V0, __builtin_inff());
        watch(RUN_ALARM, PEN_V0);
    }
}

// The matrix unit squares the keys and the values while the SFPU weighs the scores.
PEN_INLINE void attend_span(const pen_attention_problem *problem, stages *s, const job *j, uint32_t first_key) {
    uint32_t count = keys_in_span(problem, j, first_key), tiles = pen_div_up(count, PEN_TILE_WIDTH);
    score_span(problem, s, j->heads, tiles);
    if (has_mask(problem))
        mask_span(problem, s, tiles);
    if (PEN_IS_PACK) {
        hide_keys_from(SCORES, tiles, count, false);
        if (!first_key && j->hidden)
            hide_keys_before(SCORES, tiles, j->hidden, false);
        weigh_span(problem, tiles, !first_key);
    } else {
        square_span(problem, s->buffer, count);
    }
    hand_over_stage();
    if (PEN_IS_PACK)
        check_span(problem, s->buffer, count);
    end_stage(s);
    if (!PEN_IS_PACK) {
        pen_matmul_init(PEN_SFPU_ROWS, WEIGHT_PASSES, false);
        if (PEN_IS_MATH)
            await_semaphore(WEIGHTS_READY);
        add_weighted_values(SUMS, SCORES, PEN_SFPU_ROWS, tiles, pen_cb_page(PEN_DECODE_VALUES), problem->value_tiles);
    }
    if (has_mask(problem)) {
        share_verdict(s, 0); // the pages stay until the pack thread has read them
        pop_and_follow(PEN_DECODE_MASK);
    }
    pop_and_follow(PEN_DECODE_KEYS);
    pop_and_follow(PEN_DECODE_VALUES);
}

// A later part's sums and state go to the first part's core.
PEN_INLINE void pack_part(const pen_attention_problem *problem) {
    pen_tile page = {pen_cb_reserve(PEN_DECODE_OUT).address, PART_LAYOUT};
    begin_packing();
    for (uint32_t i = 0; i <= problem->value_tiles; i++)
        pen_pack_tile(pen_tile_at(page, i), i < problem->value_tiles ? SUMS + i * HALF_TILE : STATE);
}

// Adds a part, whose faces of 4 rows follow one another from `part` on.
PEN_INLINE void merge_part(const pen_attention_problem *problem, pen_dst part) {
    const pen_vreg factor = PEN_V4;
    uint32_t faces = 2 * problem->value_tiles;
    pen_dst state = part + faces * PEN_SFPU_ROWS;
    pen_sfpu_load(PEN_V3, state + RUNNING_MAX);
    watch(RUN_ALARM, PEN_V3);
    raise_max(STATE, problem->power_scale);
    scale_sums(SUMS, problem->value_tiles);
    pen_sfpu_load(PEN_V3, STATE + RUNNING_MAX);
    pen_sfpu_load(factor, state + RUNNING_MAX);
    find_correction(problem->power_scale);
    for (uint32_t face = 0; face < faces; face++) {
        pen_sfpu_load(PEN_PAIR, SUMS + face * PEN_FACE_ROWS);
        pen_sfpu_load(SECOND_PAIR, part + face * PEN_SFPU_ROWS);
        pen_sfpu_mad(PEN_PAIR, SECOND_PAIR, factor, PEN_PAIR);
        pen_sfpu_store(SUMS + face * PEN_FACE_ROWS, PEN_PAIR);
    }
    pen_sfpu_load(PEN_V0, STATE + RUNNING_SUM);
    pen_sfpu_load(PEN_V1, state + RUNNING_SUM);
    pen_sfpu_mad(PEN_V0, PEN_V1, factor, PEN_V0);
    pen_sfpu_store(STATE + RUNNING_SUM, PEN_V0);
}

PEN_OUTLINE void merge_parts(const pen_attention_problem *problem, stages *s, uint32_t parts) {
    uint32_t address = pen_cb_wait(PEN_DECODE_PARTS).address, count = part_bytes(problem) / sizeof(float);
    for (; parts > 1; parts--, address += part_bytes(problem)) {
        if (!PEN_IS_PACK)
            load_values(s, s->buffer, address, PART_LAYOUT, count);
        hand_over_stage();
        if (PEN_IS_PACK)
            merge_part(problem, s->buffer);
        end_stage(s);
    }
}

// Divides the sums by their weights, and packs the heads one after another, by way of `buffer`.
PEN_INLINE void pack_result(const pen_attention_problem *problem, pen_dst buffer, uint32_t heads) {
    uint32_t chunks = count_chunks(problem->value_tiles);
    invert_weight_sums(STATE, STATE, RUN_ALARM, problem->needs_key);
    pen_sfpu_store(STATE, PEN_V0);
    for (uint32_t i = 0; i < 2 * chunks; i++) {
        uint32_t chunk = i / 2, side = i % 2 * PEN_SFPU_ODD_COLUMNS;
        pen_sfpu_load(PEN_V4, STATE);
        set_dest_offset(SUMS + chunk * FULL_TILE + side);
#pragma unroll
        for (uint32_t face = 0; face < 4; face++)
            pen_sfpu_load(PEN_V0 + face, face * PEN_FACE_ROWS);
        set_dest_offset(0);
        pen_sfpu_mul(PEN_PAIR, PEN_PAIR, PEN_V4);
        pen_sfpu_mul(SECOND_PAIR, SECOND_PAIR, PEN_V4);
        pen_sfpu_transpose_rows();
#pragma unroll
        for (uint32_t head = 0; head < PEN_DECODE_HEADS; head++)
            pen_sfpu_store(buffer + (head * chunks + chunk) * PEN_SFPU_ROWS + side, PEN_V0 + head);
    }
    uint32_t page = pen_cb_reserve(PEN_DECODE_OUT).address;
    begin_packing();
    pen_pack_tile(folded_tile(page, problem->out.tiles.layout, heads * chunks * CHUNK_VALUES), buffer);
}

PEN_INLINE void finish_job(const pen_attention_problem *problem, stages *s, const job *j) {
    pen_cb_pop(PEN_DECODE_SPLIT_QUERIES);
    if (!j->part && j->parts > 1)
        merge_parts(problem, s, j->parts);
    hand_over_stage();
    if (PEN_IS_PACK) {
        if (j->part)
            pack_part(problem);
        else
            pack_result(problem, s->buffer, j->heads);
        pen_cb_push(PEN_DECODE_OUT);
    }
    end_stage(s);
}

PEN_COMPUTE void attention_decode_compute(const pen_decode_args *given) {
    pen_decode_args copy, *args = &copy;
    copy_arguments(args, given, sizeof copy);
    const pen_attention_problem *problem = &args->problem;
    job j;
    stages s;
    bool has_started = false;
    PEN_FOR_MY_ITEMS (index, pen_decode_jobs(args)) {
        if (!find_job(args, index, &j))
            continue;
        if (!has_started)
            s = open_decode();
        start_job(args, &s, &j);
        has_started = true;
        FOR_SPANS (first_key, problem, &j)
            attend_span(problem, &s, &j, first_key);
        finish_job(problem, &s, &j);
    }
    if (!has_started)
        return;
    close_stages(&s);
    if (PEN_IS_PACK) {
        close_softmax();
        fail_on_alarm(RUN_ALARM, readback_address());
    }
}
