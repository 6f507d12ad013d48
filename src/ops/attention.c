// The ops on a KV cache.
#include <math.h>

#include "device/kernels/attention.h"
#include "device/kernels/cache_append.h"
#include "ops/op.h"

extern const pen_image pen_image_attention, pen_image_cache_append;

// Checks a cache, and that `rows` is a matrix of whole heads that could fit in it.
static pen_status check_cache(const char *op, const pen_tensor *cache, const pen_tensor *rows, pen_error *err) {
    const pen_tiles *heads = &cache->tiles;
    if (cache->spec.format != PEN_BF16 || cache->spec.order != PEN_STORE_TILE_ROWS || heads->batches % 2 ||
        heads->cols % PEN_TILE || heads->cols > PEN_ATTENTION_HEAD_TILES * PEN_TILE)
        return pen_fail(err, PEN_ERR_ARGUMENT,
                        "%s: a cache is bf16 in rows of tiles, of 2 x key heads by the context by a width that is a "
                        "multiple of 32 up to %d; this one is %s %s",
                        op, PEN_ATTENTION_HEAD_TILES * PEN_TILE, pen_format_name(cache->spec.format),
                        PEN_SHAPE_OF(cache));
    PEN_TRY(PEN_OP_CHECK_FLOATS(op, err, rows));
    if (rows->spec.format != PEN_BF16 || rows->tiles.batches > 1 || rows->tiles.cols % heads->cols ||
        rows->tiles.rows > heads->rows)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: %s %s is not a bf16 matrix of heads that fits a %s cache", op,
                        pen_format_name(rows->spec.format), PEN_SHAPE_OF(rows), PEN_SHAPE_OF(cache));
    return PEN_OK;
}

pen_status pen_cache_append(pen_program *program, pen_tensor *cache, const pen_tensor *keys_and_values,
                            pen_number position, pen_error *err) {
    PEN_TRY(check_cache("cache_append", cache, keys_and_values, err));
    if (keys_and_values->tiles.cols / cache->tiles.cols != cache->tiles.batches)
        return pen_fail(err, PEN_ERR_ARGUMENT, "cache_append: %s does not have the heads of a %s cache",
                        PEN_SHAPE_OF(keys_and_values), PEN_SHAPE_OF(cache));
    pen_cache_append_args args;
    PEN_TRY(pen_op_number("cache_append", position, &args.position, err));
    PEN_TRY(pen_program_bind(program, keys_and_values, &args.from, err));
    PEN_TRY(pen_program_bind(program, cache, &args.cache, err));
    // A core is worth starting for about a tile's height of single rows.
    uint64_t head_rows = (uint64_t)args.from.rows * args.cache.batches;
    pen_launch launch = {.cores = pen_op_cores(program, head_rows / PEN_TILE),
                         .buffers = {[PEN_APPEND_HEADS] = pen_op_stream(&args.from, pen_tiles_across(&args.cache))},
                         PEN_ARGUMENTS(args)};
    return pen_op_record(program, &pen_image_cache_append, launch, err);
}

pen_status pen_attention(pen_program *program, pen_tensor *out, const pen_tensor *queries, const pen_tensor *cache,
                         pen_number position, float scale, pen_error *err) {
    PEN_TRY(check_cache("attention", cache, queries, err));
    pen_attention_args args = {.heads = queries->tiles.cols / cache->tiles.cols, .scale = (float)(scale * M_LOG2E)};
    if (args.heads % (cache->tiles.batches / 2))
        return pen_fail(err, PEN_ERR_ARGUMENT, "attention: %u query heads cannot share %u key heads evenly", args.heads,
                        cache->tiles.batches / 2);
    if (!pen_op_same_shape(out, queries) || out->tiles.layout != queries->tiles.layout)
        return pen_fail(err, PEN_ERR_ARGUMENT, "attention: the output must be like the queries, bf16 %s, not %s %s",
                        PEN_SHAPE_OF(queries), pen_format_name(out->spec.format), PEN_SHAPE_OF(out));
    if (!isnormal(args.scale) || scale < 0)
        return pen_fail(err, PEN_ERR_ARGUMENT, "attention: the scale is %g; it must be positive and finite", scale);
    PEN_TRY(pen_op_check_in_place("attention", out, queries, err));
    PEN_TRY(pen_op_number("attention", position, &args.position, err));
    PEN_TRY(pen_program_bind(program, queries, &args.query, err));
    PEN_TRY(pen_program_bind(program, cache, &args.cache, err));
    PEN_TRY(pen_program_bind(program, out, &args.out, err));

    uint32_t head_tiles = pen_tiles_across(&args.cache);
    pen_buffer heads = {pen_layout_of(PEN_BF16, PEN_ATTENTION_ROWS), head_tiles, 2};
    pen_launch launch = {
        .cores = pen_op_cores(program, pen_attention_pieces(&args)),
        .buffers = {[PEN_ATTENTION_QUERY] = heads,
                    [PEN_ATTENTION_CACHE] = pen_op_stream(&args.cache, PEN_ATTENTION_KEY_TILES * head_tiles),
                    [PEN_ATTENTION_OUT] = heads,
                    [PEN_ATTENTION_QUERY_ROWS] = {pen_layout_of(PEN_BF16, 1), PEN_ATTENTION_ROWS * head_tiles, 1}},
        PEN_ARGUMENTS(args)};
    return pen_op_record(program, &pen_image_attention, launch, err);
}
