// The ops that rank the values of each row: top-k and sampling.
#include "device/kernels/ranking/ranking.h"
#include "ops/op.h"
#include "ops/ranking.h"

extern const pen_image pen_image_top_k, pen_image_sample;

enum {
    PART_TILES = 64, // a core is worth starting for this much of a row
    PAGE_TILES = 256,
    MOST_PARTS = 32,
    SEEN_BITS = 32, // in a word
    KEY_BYTES = 8,
    ENTRY_BYTES = 8, // of sampling's list of weights
};

static pen_status check_indices(const char *op, const pen_tensor *indices, const pen_tensor *in, uint32_t most,
                                pen_error *err) {
    PEN_TRY(PEN_OP_CHECK_FLOATS(op, err, in));
    if (indices->spec.format != PEN_UINT32 || !pen_op_same_from(indices, in, PEN_ROWS))
        return pen_fail(err, PEN_ERR_ARGUMENT,
                        "%s: the indices must be uint32, with a row for each row of %s, not %s %s", op,
                        PEN_SHAPE_OF(in), pen_format_name(indices->spec.format), PEN_SHAPE_OF(indices));
    if (indices->tiles.cols > PEN_MIN(most, in->tiles.cols))
        return pen_fail(err, PEN_ERR_RANGE, "%s: it can pick at most %u from a row of %s, not %u", op,
                        PEN_MIN(most, in->tiles.cols), PEN_SHAPE_OF(in), indices->tiles.cols);
    return PEN_OK;
}

// `*indices` is replaced by the tensor that the kernel writes.
static pen_status bind(pen_steps *steps, pen_tensor **indices, const pen_tensor *in, pen_ranking *args,
                       pen_error *err) {
    PEN_TRY(pen_op_stage_input(steps, &in, PEN_FP32, 1, err));
    PEN_TRY(pen_op_stage_output(steps, *indices, PEN_UINT32, 1, indices, err));
    PEN_TRY(pen_steps_bind(steps, in, &args->in, err));
    return pen_steps_bind(steps, *indices, &args->indices, err);
}

// Deals the cores to `teams` teams, at least one each, and declares the buffers that both kernels have.
static void plan(pen_ranking *args, uint32_t teams, uint32_t most_page_tiles, pen_launch *launch) {
    args->parts = PEN_MAX((uint32_t)launch->cores.columns * launch->cores.rows / teams, 1);
    args->part_tiles = pen_ceil_div(pen_tiles_across(&args->in), args->parts);
    args->page_tiles = PEN_MIN(args->part_tiles, most_page_tiles);
    launch->buffers[PEN_RANK_VALUES] = (pen_buffer){args->in.layout, args->page_tiles, 1};
    launch->buffers[PEN_RANK_KEYS] = pen_op_scratch((uint64_t)args->parts * args->list_keys * KEY_BYTES);
    launch->buffers[PEN_RANK_OUT] = (pen_buffer){args->indices.layout, pen_tiles_across(&args->indices), 1};
}

static uint32_t useful_parts(const pen_ranking *args) {
    uint32_t parts = PEN_MIN(pen_ceil_div(pen_tiles_across(&args->in), PART_TILES), MOST_PARTS);
    return PEN_MIN(parts, PEN_MAX_TOP_K / args->list_keys);
}

static pen_status top_k(const char *op, uint32_t most, pen_steps *steps, pen_tensor *values, pen_tensor *indices,
                        const pen_tensor *in, pen_error *err) {
    PEN_TRY(check_indices(op, indices, in, most, err));
    PEN_TRY(PEN_OP_CHECK_FLOATS(op, err, values));
    if (values && !pen_op_same_shape(values, indices))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the values are %s, and the indices %s", op, PEN_SHAPE_OF(values),
                        PEN_SHAPE_OF(indices));
    pen_top_k_args args = {.ranking.list_keys = pen_round_up(indices->tiles.cols, 2)};
    pen_tensor *staged_indices = indices, *staged_values = NULL;
    PEN_TRY(bind(steps, &staged_indices, in, &args.ranking, err));
    if (values) {
        PEN_TRY(pen_op_stage_output(steps, values, PEN_FP32, 1, &staged_values, err));
        PEN_TRY(pen_steps_bind(steps, staged_values, &args.values, err));
    }
    uint32_t rows = pen_tiles_down_all(&args.ranking.in);
    pen_launch launch = {.cores = pen_op_cores(steps, (uint64_t)rows * useful_parts(&args.ranking)),
                         PEN_ARGUMENTS(args)};
    plan(&args.ranking, rows, PAGE_TILES, &launch);
    PEN_TRY(pen_op_record(steps, &pen_image_top_k, launch, err));
    PEN_TRY(pen_lower_copy(steps, indices, staged_indices, err));
    return values ? pen_lower_copy(steps, values, staged_values, err) : PEN_OK;
}

pen_status pen_lower_top_k(pen_steps *steps, pen_tensor *values, pen_tensor *indices, const pen_tensor *in,
                           pen_error *err) {
    return top_k("top_k", PEN_MAX_TOP_K, steps, values, indices, in, err);
}

pen_status pen_lower_argmax(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_error *err) {
    return top_k("argmax", 1, steps, NULL, out, in, err);
}

static pen_status bind_seen(pen_steps *steps, const pen_tensor *seen, const pen_tensor *logits, pen_tiles *tiles,
                            pen_error *err) {
    uint32_t words = pen_ceil_div(logits->tiles.cols, SEEN_BITS);
    if (seen->spec.format != PEN_UINT32 || seen->tiles.cols != words || !pen_op_same_from(seen, logits, PEN_ROWS))
        return pen_fail(err, PEN_ERR_ARGUMENT,
                        "sample: `seen` must be uint32, with %u words for each row of %s, not %s %s", words,
                        PEN_SHAPE_OF(logits), pen_format_name(seen->spec.format), PEN_SHAPE_OF(seen));
    PEN_TRY(pen_op_stage_input(steps, &seen, PEN_UINT32, 1, err));
    return pen_steps_bind(steps, seen, tiles, err);
}

pen_status pen_lower_sample(pen_steps *steps, pen_tensor *out, const pen_tensor *logits, const pen_sampling *sampling,
                            pen_error *err) {
    PEN_TRY(check_indices("sample", out, logits, 1, err));
    if (logits->tiles.cols > PEN_MAX_SAMPLING_LENGTH)
        return pen_fail(err, PEN_ERR_RANGE, "sample: a row has at most %d logits, not %u", PEN_MAX_SAMPLING_LENGTH,
                        logits->tiles.cols);
    pen_sample_args args = {.ranking.list_keys = PEN_MAX_SAMPLING_TOP_K};
    PEN_TRY(pen_op_number("sample", sampling->temperature, &args.temperature, err));
    PEN_TRY(pen_op_number("sample", sampling->top_k, &args.top_k, err));
    PEN_TRY(pen_op_number("sample", sampling->top_p, &args.top_p, err));
    PEN_TRY(pen_op_number("sample", sampling->seed, &args.seed, err));
    PEN_TRY(pen_op_number("sample", sampling->draw, &args.draw, err));
    PEN_TRY(pen_op_number("sample", sampling->min_p, &args.min_p, err));
    PEN_TRY(pen_op_number("sample", sampling->repetition_penalty, &args.repetition_penalty, err));
    if (sampling->seen)
        PEN_TRY(bind_seen(steps, sampling->seen, logits, &args.seen, err));
    pen_tensor *staged = out;
    PEN_TRY(bind(steps, &staged, logits, &args.ranking, err));
    pen_launch launch = {.cores = pen_op_cores(steps, useful_parts(&args.ranking)), PEN_ARGUMENTS(args)};
    plan(&args.ranking, 1, UINT32_MAX, &launch);
    launch.buffers[PEN_RANK_WEIGHTS] = pen_op_scratch((uint64_t)args.ranking.part_tiles * PEN_TILE * ENTRY_BYTES);
    launch.buffers[PEN_RANK_TABLES] = pen_op_scratch(2 * sizeof(pen_report) * args.ranking.parts);
    if (sampling->seen) // a member has a word for each of its tiles, and its first may lie anywhere in a tile of words
        launch.buffers[PEN_RANK_SEEN] =
            (pen_buffer){args.seen.layout, pen_ceil_div(args.ranking.part_tiles, PEN_TILE) + 1, 1};
    PEN_TRY(pen_op_record(steps, &pen_image_sample, launch, err));
    return pen_lower_copy(steps, out, staged, err);
}
