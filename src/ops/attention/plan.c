#include "ops/attention/plan.h"

#include "hw/tensix_modes.h"
#include "ops/matmul/plan.h"
#include "ops/op.h"

extern const pen_image pen_image_attention, pen_image_attention_decode;

static pen_layout with_height(pen_layout full, uint32_t height) {
    return PEN_LAYOUT(PEN_LAYOUT_FORMAT(full), height, PEN_LAYOUT_BYTES(full) / PEN_TILE * height);
}

// The first tile is the dispatcher, which would start late and hold back the next step, so it is left out if it can be.
static pen_status record_early(pen_steps *steps, const pen_image *image, pen_launch launch, pen_error *err) {
    if (launch.cores.rows < steps->device->info.rows)
        launch.cores.row = 1;
    else if (launch.cores.columns < steps->device->info.columns)
        launch.cores.column = 1;
    PEN_TRY(pen_op_record(steps, image, launch, err));
    pen_steps_start_early(steps);
    return PEN_OK;
}

// Modelled cycles, roughly: they only have to rank the plans.
static uint64_t estimate_cycles(const pen_attention_args *args, uint32_t teams) {
    enum { SURVEY_TILE = 45, SPAN = 2000, SCORE_TILE = 310, QUERY_BLOCK = 600 };
    enum { CORE_BYTES = 50, DRAM_BYTES = 360, L1_BYTES = 1500 }; // in a cycle
    const pen_attention_problem *problem = &args->problem;
    uint64_t tiles = pen_ceil_div(problem->key_count, PEN_TILE), jobs = pen_attention_jobs(args);
    uint64_t read = tiles * (problem->key_tiles + problem->value_tiles),
             spans = pen_ceil_div(tiles, problem->span_tiles);
    uint64_t bytes = read * PEN_LAYOUT_BYTES(problem->keys.tiles.layout);
    uint64_t work = (args->is_bounded ? 0 : read * SURVEY_TILE) + spans * SPAN +
                    args->core_blocks * (tiles * SCORE_TILE + QUERY_BLOCK);
    uint64_t wait = PEN_MAX(bytes / CORE_BYTES,
                            bytes * PEN_MIN(teams, jobs) / (problem->keys.tiles.l1_tiles ? L1_BYTES : DRAM_BYTES));
    return wait / spans + pen_ceil_div(jobs, teams) * PEN_MAX(work, wait);
}

// Sets the sizes of the teams and of the jobs that finish first, and returns the teams' cores.
static pen_rect choose_teams(const pen_chip_info *info, pen_attention_args *args, uint32_t most_blocks) {
    uint32_t blocks = pen_attention_query_blocks(&args->problem);
    pen_attention_args tried = *args;
    pen_rect best = {0};
    uint64_t least = UINT64_MAX;
    for (tried.team = 1; tried.team <= PEN_MIN(info->rows, blocks); tried.team++)
        for (tried.core_blocks = 1; tried.core_blocks <= PEN_MIN(most_blocks, pen_ceil_div(blocks, tried.team));
             tried.core_blocks++) {
            uint32_t jobs = pen_attention_jobs(&tried), columns = PEN_MIN(jobs, info->columns);
            uint32_t stacked = PEN_MIN(pen_ceil_div(jobs, columns), info->rows / tried.team);
            uint64_t cycles = estimate_cycles(&tried, columns * stacked);
            if (cycles < least) {
                best = (pen_rect){0, 0, columns, stacked * tried.team};
                *args = tried;
                least = cycles;
            }
        }
    return best;
}

// Whether all keys come as one span, too long for the next to arrive beside it. Many query blocks then share its
// reading and its survey.
static bool takes_long_span(const pen_attention_problem *problem, uint32_t tiles, uint32_t widest) {
    enum { PAGE_TILES = 96, LEAST_BLOCKS = 32 };
    return !problem->causal && tiles <= PEN_MIN(PAGE_TILES / widest, PEN_ATTENTION_SPAN_TILES) &&
           PEN_LAYOUT_HEIGHT(problem->mask.tiles.layout) <= 1 && pen_attention_query_blocks(problem) >= LEAST_BLOCKS;
}

pen_status pen_record_attention(pen_steps *steps, pen_attention_args args, pen_error *err) {
    enum { PAGE_TILES = 32, MOST_SPAN = 16, MOST_SURVEYED_BLOCKS = 12 };
    const pen_attention_problem *problem = &args.problem;
    uint32_t widest = PEN_MAX(problem->key_tiles, problem->value_tiles);
    uint32_t tiles = pen_ceil_div(problem->key_count, PEN_TILE);
    uint32_t span = PEN_MIN(PEN_MIN(PAGE_TILES / widest, MOST_SPAN), tiles);
    bool is_long = span < tiles && takes_long_span(problem, tiles, widest);
    span = is_long ? tiles : span;
    args.problem.span_tiles = span;
    uint32_t most_blocks = tiles > span ? 1 : PEN_ATTENTION_QUERY_TILES / problem->key_tiles;
    most_blocks = args.surveys ? PEN_MIN(most_blocks, MOST_SURVEYED_BLOCKS) : most_blocks;
    pen_rect cores = choose_teams(&steps->device->info, &args, most_blocks);
    pen_layout out = with_height(problem->out.tiles.layout, PEN_ATTENTION_ROWS), mask = problem->mask.tiles.layout;
    pen_launch launch = {
        .cores = cores,
        .buffers = {[PEN_ATTENTION_QUERIES] = {with_height(problem->queries.tiles.layout, PEN_ATTENTION_ROWS),
                                               problem->key_tiles, 2 * args.core_blocks},
                    [PEN_ATTENTION_SPANS] = {problem->keys.tiles.layout, span * widest, is_long ? 2 : 4},
                    [PEN_ATTENTION_OUT] = {out, problem->value_tiles, 2},
                    [PEN_ATTENTION_SPLIT_QUERIES] = {pen_layout_of(PEN_BF16, PEN_ATTENTION_ROWS),
                                                     PEN_ATTENTION_SUM_TERMS + 1, problem->key_tiles},
                    [PEN_ATTENTION_READBACK] = pen_op_scratch(PEN_ATTENTION_READBACK_BYTES),
                    [PEN_ATTENTION_ZEROS] = {out, 1, 1}},
        PEN_ARGUMENTS(args)};
    if (mask)
        launch.buffers[PEN_ATTENTION_MASK] =
            (pen_buffer){PEN_LAYOUT_HEIGHT(mask) == 1 ? mask : with_height(mask, PEN_ATTENTION_ROWS), span, 2};
    return record_early(steps, &pen_image_attention, launch, err);
}

// With stripes, a column of cores for each. The products before and after want those columns too, so a cache that is
// too short to be read in stripes for long does without.
static pen_rect choose_decode_cores(const pen_steps *steps, const pen_decode_args *args) {
    const pen_chip_info *info = &steps->device->info;
    uint32_t jobs = pen_decode_jobs(args), rows = jobs / PEN_DECODE_STRIPES;
    bool is_long = args->problem.key_count > PEN_DECODE_STRIPES * PEN_DECODE_PART_TILES * PEN_TILE;
    if (!is_long || args->parts % PEN_DECODE_STRIPES || info->columns < PEN_DECODE_STRIPES || rows >= info->rows)
        return pen_op_cores_for(steps, jobs);
    return (pen_rect){pen_matmul_first_column(info, PEN_DECODE_STRIPES), 0, PEN_DECODE_STRIPES, rows};
}

pen_status pen_record_decode(pen_steps *steps, pen_decode_args *args, pen_error *err) {
    // Every card has CARD_CORES, so the parts, on which the result's bits depend, are the same on all.
    enum { PAGE_TILES = 16, LEAST_SPAN = 4, MOST_PARTS = 16, CARD_CORES = 96 };
    pen_attention_problem *problem = &args->problem;
    const pen_chip_info *info = &steps->device->info;
    uint32_t cores = info->columns * info->rows, widest = PEN_MAX(problem->key_tiles, problem->value_tiles);
    uint32_t span = problem->span_tiles = PEN_MIN(PEN_MAX(PAGE_TILES / widest, LEAST_SPAN), PEN_DECODE_SPAN_TILES);
    args->head_sets = pen_ceil_div(problem->group, PEN_DECODE_HEADS);
    args->parts = 1;
    uint32_t sets = pen_decode_jobs(args);
    if (args->new_keys.layout && sets > PEN_MIN(cores, CARD_CORES))
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "attention: %u sets of heads are too many to append a token", sets);
    uint32_t seen = problem->window ? problem->window + PEN_TILE - 1 : problem->key_count;
    uint32_t worthwhile = pen_ceil_div(seen, (uint64_t)PEN_DECODE_PART_TILES * PEN_TILE);
    args->parts = PEN_MAX(PEN_MIN(PEN_MIN(PEN_MIN(cores, CARD_CORES) / sets, MOST_PARTS), worthwhile), 1);
    if (args->parts > PEN_DECODE_STRIPES)
        args->parts -= args->parts % PEN_DECODE_STRIPES;
    uint32_t terms = PEN_LAYOUT_FORMAT(problem->queries.tiles.layout) == PEN_DATA_FP32 ? 2 : 1;
    pen_layout cache = problem->keys.tiles.layout;
    uint32_t encoded_bytes =
        PEN_LAYOUT_FORMAT(cache) == PEN_DATA_BFP8 ? 2 * PEN_ATTENTION_HEAD_TILES * PEN_LAYOUT_BYTES(cache) : 0;
    pen_launch launch = {
        .cores = choose_decode_cores(steps, args),
        .buffers = {[PEN_DECODE_ROWS] = pen_op_scratch(PEN_DECODE_ROWS_BYTES),
                    [PEN_DECODE_SPLIT_QUERIES] = {pen_layout_of(PEN_BF16, PEN_TILE), terms * problem->key_tiles, 1},
                    [PEN_DECODE_KEYS] = {problem->keys.tiles.layout, span * problem->key_tiles, 2},
                    [PEN_DECODE_VALUES] = {problem->values.tiles.layout, span * problem->value_tiles, 2},
                    [PEN_DECODE_OUT] = pen_op_scratch(PEN_DECODE_OUT_BYTES),
                    [PEN_DECODE_TOKEN] = pen_op_scratch(PEN_DECODE_TOKEN_BYTES + encoded_bytes)},
        PEN_ARGUMENTS(*args)};
    if (args->parts > 1)
        launch.buffers[PEN_DECODE_PARTS] = pen_op_scratch((uint64_t)(args->parts - 1) * PEN_DECODE_OUT_BYTES);
    if (problem->mask.tiles.layout)
        launch.buffers[PEN_DECODE_MASK] = (pen_buffer){problem->mask.tiles.layout, span, 2};
    return record_early(steps, &pen_image_attention_decode, launch, err);
}
