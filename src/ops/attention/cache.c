// Appending to a KV cache.
#include "device/kernels/attention/attention.h"
#include "device/kernels/attention/cache_append.h"
#include "ops/attention.h"
#include "ops/op.h"

extern const pen_image pen_image_cache_append;

pen_status pen_check_cache(const char *op, const pen_tensor *cache, const pen_tensor *rows, pen_error *err) {
    const pen_tiles *heads = &cache->tiles;
    if ((cache->spec.format != PEN_BF16 && cache->spec.format != PEN_BFP8) ||
        cache->spec.order != PEN_STORE_TILE_ROWS || pen_op_extent(cache, PEN_FIRST_BATCH) % 2 ||
        heads->cols > PEN_ATTENTION_HEAD_TILES * PEN_TILE)
        return pen_fail(
            err, PEN_ERR_ARGUMENT,
            "%s: a cache is bf16 or bfp8 in rows of tiles, of 2 x key heads by the context by a width of up to %d; "
            "this one is %s %s",
            op, PEN_ATTENTION_HEAD_TILES * PEN_TILE, pen_format_name(cache->spec.format), PEN_SHAPE_OF(cache));
    PEN_TRY(PEN_OP_CHECK_FLOATS(op, err, rows));
    if (!pen_op_has_batches(cache, rows) || rows->tiles.cols % heads->cols || rows->tiles.rows > heads->rows)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: %s is not rows of heads that fit a %s cache", op,
                        PEN_SHAPE_OF(rows), PEN_SHAPE_OF(cache));
    return PEN_OK;
}

static pen_status bind_rows(pen_steps *steps, const pen_tensor *cache, const pen_tensor *rows, size_t heads,
                            pen_tiles *tiles, pen_error *err) {
    PEN_TRY(pen_check_cache("cache_append", cache, rows, err));
    if (rows->tiles.cols / cache->tiles.cols != heads)
        return pen_fail(err, PEN_ERR_ARGUMENT, "cache_append: %s does not have the heads of a %s cache",
                        PEN_SHAPE_OF(rows), PEN_SHAPE_OF(cache));
    PEN_TRY(pen_op_stage_input(steps, &rows, PEN_BF16, rows->tiles.rows == 1 ? 1 : PEN_TILE, err));
    PEN_TRY(pen_op_pad_input(steps, &rows, cache->tiles.cols, err));
    return pen_steps_bind(steps, rows, tiles, err);
}

pen_status pen_lower_cache_append(pen_steps *steps, pen_tensor *cache, const pen_tensor *keys, const pen_tensor *values,
                                  pen_number position, pen_error *err) {
    pen_cache_append_args args;
    size_t key_heads = pen_op_extent(cache, PEN_FIRST_BATCH) / 2;
    PEN_TRY(pen_op_number("cache_append", position, &args.position, err));
    PEN_TRY(bind_rows(steps, cache, keys, values ? key_heads : 2 * key_heads, &args.from, err));
    args.values = args.from;
    args.values.first_tile_col += key_heads * pen_tiles_across(&cache->tiles);
    if (values && !pen_op_same_shape(keys, values))
        return pen_fail(err, PEN_ERR_ARGUMENT, "cache_append: the keys are %s, and the values %s", PEN_SHAPE_OF(keys),
                        PEN_SHAPE_OF(values));
    if (values)
        PEN_TRY(bind_rows(steps, cache, values, key_heads, &args.values, err));
    PEN_TRY(pen_steps_bind(steps, cache, &args.cache, err));
    // A core takes whole heads, and is worth starting for the rows of a few tiles.
    enum { ROWS_PER_CORE = 4 };
    uint64_t heads = (uint64_t)pen_tiles_down(&args.from) * args.cache.batches;
    uint64_t rows = (uint64_t)args.from.rows * args.cache.batches * pen_tiles_across(&args.cache);
    pen_launch launch = {.cores = pen_op_cores(steps, PEN_MIN(heads, rows / ROWS_PER_CORE)),
                         .buffers = {[PEN_APPEND_HEADS] = pen_op_stream(&args.from, pen_tiles_across(&args.cache))},
                         PEN_ARGUMENTS(args)};
    if (cache->spec.format == PEN_BFP8)
        launch.buffers[PEN_APPEND_ENCODED] = (pen_buffer){args.cache.layout, pen_tiles_across(&args.cache), 1};
    return pen_op_record(steps, &pen_image_cache_append, launch, err);
}
