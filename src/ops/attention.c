// The ops on a KV cache.
#include <math.h>

#include "device/kernels/attention/attention.h"
#include "device/kernels/attention/cache_append.h"
#include "ops/attention.h"
#include "ops/op.h"

extern const pen_image pen_image_attention, pen_image_cache_append;

static bool is_bf16_tile_rows(const pen_tensor *tensor) {
    return tensor->spec.format == PEN_BF16 && tensor->spec.order == PEN_STORE_TILE_ROWS;
}

// Checks a cache, and that `rows` are whole heads that could fit in it.
static pen_status check_cache(const char *op, const pen_tensor *cache, const pen_tensor *rows, pen_error *err) {
    const pen_tiles *heads = &cache->tiles;
    if (!is_bf16_tile_rows(cache) || pen_op_extent(cache, PEN_FIRST_BATCH) % 2 ||
        heads->cols > PEN_ATTENTION_HEAD_TILES * PEN_TILE)
        return pen_fail(err, PEN_ERR_ARGUMENT,
                        "%s: a cache is bf16 in rows of tiles, of 2 x key heads by the context by a width of up to %d; "
                        "this one is %s %s",
                        op, PEN_ATTENTION_HEAD_TILES * PEN_TILE, pen_format_name(cache->spec.format),
                        PEN_SHAPE_OF(cache));
    PEN_TRY(PEN_OP_CHECK_FLOATS(op, err, rows));
    if (!pen_op_has_batches(cache, rows) || rows->tiles.cols % heads->cols || rows->tiles.rows > heads->rows)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: %s is not rows of heads that fit a %s cache", op,
                        PEN_SHAPE_OF(rows), PEN_SHAPE_OF(cache));
    return PEN_OK;
}

static uint32_t best_height(const pen_tensor *rows) {
    return rows->tiles.rows == 1 ? 1 : PEN_TILE;
}

static pen_status bind_heads(pen_steps *steps, const pen_tensor *rows, uint32_t width, pen_tiles *tiles,
                             pen_error *err) {
    PEN_TRY(pen_op_stage_input(steps, &rows, PEN_BF16, best_height(rows), err));
    PEN_TRY(pen_op_pad_input(steps, &rows, width, err));
    return pen_steps_bind(steps, rows, tiles, err);
}

pen_status pen_lower_cache_append(pen_steps *steps, pen_tensor *cache, const pen_tensor *keys_and_values,
                                  pen_number position, pen_error *err) {
    PEN_TRY(check_cache("cache_append", cache, keys_and_values, err));
    if (keys_and_values->tiles.cols / cache->tiles.cols != pen_op_extent(cache, PEN_FIRST_BATCH))
        return pen_fail(err, PEN_ERR_ARGUMENT, "cache_append: %s does not have the heads of a %s cache",
                        PEN_SHAPE_OF(keys_and_values), PEN_SHAPE_OF(cache));
    pen_cache_append_args args;
    PEN_TRY(pen_op_number("cache_append", position, &args.position, err));
    PEN_TRY(bind_heads(steps, keys_and_values, cache->tiles.cols, &args.from, err));
    PEN_TRY(pen_steps_bind(steps, cache, &args.cache, err));
    // A core takes whole heads, and is worth starting for the rows of a few tiles.
    enum { ROWS_PER_CORE = 4 };
    uint64_t heads = (uint64_t)pen_tiles_down(&args.from) * args.cache.batches;
    uint64_t rows = (uint64_t)args.from.rows * args.cache.batches * pen_tiles_across(&args.cache);
    pen_launch launch = {.cores = pen_op_cores(steps, PEN_MIN(heads, rows / ROWS_PER_CORE)),
                         .buffers = {[PEN_APPEND_HEADS] = pen_op_stream(&args.from, pen_tiles_across(&args.cache))},
                         PEN_ARGUMENTS(args)};
    return pen_op_record(steps, &pen_image_cache_append, launch, err);
}

// Where the rows of a piece are heads, the kernel builds their tiles itself, so they are no higher than need be.
static uint32_t query_height(const pen_attention_args *args) {
    enum { LOWEST = 4 };
    uint32_t height = args->query.rows == 1 ? LOWEST : PEN_ATTENTION_ROWS;
    while (height < PEN_MIN(args->heads / pen_attention_kv_heads(args), PEN_ATTENTION_ROWS))
        height *= 2;
    return height;
}

// Sets the size of the teams that finish first, and returns their cores.
static pen_rect choose_teams(const pen_chip_info *info, pen_attention_args *args) {
    enum { TEAMS_THAT_DRAM_FEEDS = 16 };
    pen_attention_args tried = *args;
    pen_rect best = {0};
    uint64_t least = UINT64_MAX;
    for (tried.team = 1; tried.team <= PEN_MIN(info->rows, pen_attention_head_pieces(args)); tried.team++) {
        uint32_t jobs = pen_attention_jobs(&tried), columns = PEN_MIN(jobs, info->columns);
        uint32_t stacked = PEN_MIN(pen_ceil_div(jobs, columns), info->rows / tried.team), teams = columns * stacked;
        uint64_t time = pen_ceil_div(jobs, teams) * PEN_MAX(PEN_MIN(teams, jobs), TEAMS_THAT_DRAM_FEEDS);
        if (time < least) {
            best = (pen_rect){0, 0, columns, stacked * tried.team};
            args->team = tried.team;
            least = time;
        }
    }
    return best;
}

static pen_status record_attention(pen_steps *steps, pen_attention_args args, pen_error *err) {
    uint32_t head_tiles = pen_tiles_across(&args.cache);
    pen_buffer heads = {pen_layout_of(PEN_BF16, PEN_ATTENTION_ROWS), head_tiles, 2};
    pen_launch launch = {
        .cores = choose_teams(&steps->device->info, &args),
        .buffers = {[PEN_ATTENTION_QUERY] = {pen_layout_of(PEN_BF16, query_height(&args)), head_tiles, 2},
                    [PEN_ATTENTION_CACHE] = {args.cache.layout, PEN_ATTENTION_KEY_TILES * head_tiles, 4},
                    [PEN_ATTENTION_OUT] = heads,
                    [PEN_ATTENTION_QUERY_ROWS] = {pen_layout_of(PEN_BF16, 1), PEN_ATTENTION_ROWS * head_tiles, 1}},
        PEN_ARGUMENTS(args)};
    if (args.mask.layout)
        launch.buffers[PEN_ATTENTION_MASK] =
            (pen_buffer){args.mask.rows == 1 ? args.mask.layout : heads.layout, PEN_ATTENTION_KEY_TILES, 2};
    return pen_op_record(steps, &pen_image_attention, launch, err);
}

// `args` has the cache.
static pen_status attend(pen_steps *steps, pen_tensor *out, const pen_tensor *queries, pen_attention_args args,
                         pen_number position, float scale, pen_error *err) {
    uint32_t width = args.cache.cols, kv_heads = args.cache.batches / queries->tiles.batches / 2;
    args.heads = queries->tiles.cols / width;
    args.scale = (float)(scale * M_LOG2E);
    if (args.heads % kv_heads)
        return pen_fail(err, PEN_ERR_ARGUMENT, "attention: %u query heads cannot share %u key heads evenly", args.heads,
                        kv_heads);
    if (!pen_op_same_shape(out, queries))
        return pen_fail(err, PEN_ERR_ARGUMENT, "attention: the output is %s, and the queries %s", PEN_SHAPE_OF(out),
                        PEN_SHAPE_OF(queries));
    if (!isnormal(args.scale) || scale < 0)
        return pen_fail(err, PEN_ERR_ARGUMENT, "attention: the scale is %g; it must be positive and finite", scale);
    PEN_TRY(pen_op_check_in_place("attention", out, queries, err));
    PEN_TRY(pen_op_number("attention", position, &args.position, err));
    pen_tensor *staged, *padded;
    PEN_TRY(pen_op_stage_output(steps, out, PEN_BF16, best_height(out), &staged, err));
    PEN_TRY(pen_op_pad_output(steps, staged, width, &padded, err));
    PEN_TRY(bind_heads(steps, queries, width, &args.query, err));
    PEN_TRY(pen_steps_bind(steps, padded, &args.out, err));
    PEN_TRY(record_attention(steps, args, err));
    PEN_TRY(pen_op_deliver_padded(steps, staged, padded, width, err));
    return pen_lower_copy(steps, out, staged, err);
}

pen_status pen_lower_attention(pen_steps *steps, pen_tensor *out, const pen_tensor *queries, const pen_tensor *cache,
                               pen_number position, float scale, pen_error *err) {
    PEN_TRY(check_cache("attention", cache, queries, err));
    pen_attention_args args = {0};
    PEN_TRY(pen_steps_bind(steps, cache, &args.cache, err));
    return attend(steps, out, queries, args, position, scale, err);
}

static bool is_matrix_of_heads(const pen_tensor *tensor, uint32_t width) {
    return tensor->tiles.batches == 1 && tensor->tiles.cols % width == 0;
}

static pen_status check_apart(const pen_tensor *queries, const pen_attention_inputs *inputs, pen_error *err) {
    const pen_tensor *keys = inputs->keys, *values = inputs->values, *mask = inputs->mask;
    uint32_t width = inputs->width;
    if (!width || width % PEN_TILE || width > PEN_ATTENTION_HEAD_TILES * PEN_TILE)
        return pen_fail(err, PEN_ERR_ARGUMENT, "attention: the width is %u; it must be a multiple of %d, up to %d",
                        width, PEN_TILE, PEN_ATTENTION_HEAD_TILES * PEN_TILE);
    if (!is_bf16_tile_rows(keys) || !is_bf16_tile_rows(values))
        return pen_fail(err, PEN_ERR_ARGUMENT, "attention: keys and values must be bf16 in rows of tiles");
    PEN_TRY(PEN_OP_CHECK_FLOATS("attention", err, queries, mask));
    if (inputs->first % PEN_TILE || inputs->first >= keys->tiles.rows)
        return pen_fail(err, PEN_ERR_RANGE, "attention: row %u does not start a tile of %s keys", inputs->first,
                        PEN_SHAPE_OF(keys));
    uint32_t context = keys->tiles.rows - inputs->first;
    if (!is_matrix_of_heads(keys, width) || !pen_op_same_shape(keys, values) || !is_matrix_of_heads(queries, width) ||
        queries->tiles.rows > context)
        return pen_fail(err, PEN_ERR_ARGUMENT, "attention: %s queries, %s keys and %s values do not fit heads of %u",
                        PEN_SHAPE_OF(queries), PEN_SHAPE_OF(keys), PEN_SHAPE_OF(values), width);
    if (mask &&
        (!is_matrix_of_heads(mask, PEN_TILE) || mask->tiles.rows != queries->tiles.rows || mask->tiles.cols > context))
        return pen_fail(err, PEN_ERR_ARGUMENT, "attention: a %s mask is not %u rows of whole tiles within %u keys",
                        PEN_SHAPE_OF(mask), queries->tiles.rows, context);
    return PEN_OK;
}

pen_status pen_lower_attention_apart(pen_steps *steps, pen_tensor *out, const pen_tensor *queries,
                                     const pen_attention_inputs *inputs, pen_error *err) {
    PEN_TRY(check_apart(queries, inputs, err));
    const pen_tiles *keys = &inputs->keys->tiles;
    pen_attention_args args = {.cache = {.layout = keys->layout,
                                         .batches = 2 * keys->cols / inputs->width,
                                         .rows = keys->rows - inputs->first,
                                         .cols = inputs->width},
                               .first_tile = inputs->first / PEN_TILE};
    PEN_TRY(pen_steps_bind(steps, inputs->keys, &args.apart[0], err));
    PEN_TRY(pen_steps_bind(steps, inputs->values, &args.apart[1], err));
    if (inputs->mask)
        PEN_TRY(bind_heads(steps, inputs->mask, PEN_TILE, &args.mask, err));
    return attend(steps, out, queries, args, inputs->mask ? (pen_number){0} : inputs->position, inputs->scale, err);
}
