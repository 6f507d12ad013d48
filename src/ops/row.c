// The plans of the row kernels (device/kernels/rows/row.h): norms, softmax and reductions.
#include "device/kernels/rows/row.h"

#include <math.h>

#include "ops/elementwise.h"
#include "ops/op.h"
#include "ops/rows.h"

extern const pen_image pen_image_rms_norm, pen_image_layer_norm, pen_image_bounded_norm, pen_image_softmax,
    pen_image_reduce;

// Cutting rows changes the order of their sums, so it goes by these and the shape, and not by the board. Costs are in
// tenths of the time that a fragment takes.
enum {
    NOMINAL_CORES = 120,
    NOMINAL_BANKS = 8,
    FRAGMENT_COST = 10,
    BOUNDED_FRAGMENT_COST = 3,
    FIRST_READ_COST = 4, // for each fragment of the first strip, before which nothing else can start
    STRIP_COST = 10,
    EXCHANGE_COST = 4,
    PART_COST = 2,            // for each summary that a core sends and merges
    HIDDEN_PART_COST = 1,     // the same, where other strips' work fills the time that it travels
    BANK_COST = 4,            // for every ten fragments that one bank gives in the first round, or takes in the last
    UNEVEN_BANKS_DIVISOR = 8, // teams that the banks cannot share evenly take an eighth longer
    MOST_RESIDENT_FRAGMENTS = 64, // fit in L1 in any format
};

// The fewest teams that take no more rounds than `most` would, rounded up to as many for each bank if there is room. A
// reduction's reads fill one NoC, and keep out of each other's way only if every team stays with its bank.
static uint32_t count_teams(const pen_row_args *args, uint32_t most, uint32_t banks) {
    if (args->options & PEN_ROW_REDUCES && args->strips > most && most > banks)
        return most / banks * banks;
    uint32_t fewest = pen_ceil_div(args->strips, pen_ceil_div(args->strips, most));
    return PEN_MIN(pen_round_up(fewest, banks), PEN_MIN(most, args->strips));
}

static uint64_t cost_of_parts(const pen_row_args *args, uint32_t fragments, uint32_t parts) {
    uint32_t teams = count_teams(args, NOMINAL_CORES / parts, NOMINAL_BANKS);
    uint64_t rounds = pen_ceil_div(args->strips, teams), each = pen_ceil_div(fragments, parts);
    bool reduces = args->options & PEN_ROW_REDUCES, overlaps = rounds > 1 && !reduces;
    uint64_t exchange = parts > 1 ? EXCHANGE_COST + parts * (overlaps ? HIDDEN_PART_COST : PART_COST) : 0;
    uint64_t fragment = args->options & PEN_ROW_BOUNDED ? BOUNDED_FRAGMENT_COST : FRAGMENT_COST;
    uint64_t cost = rounds * (each * fragment + STRIP_COST + exchange) + each * FIRST_READ_COST;
    if (args->options & PEN_ROW_BOUNDED) // its values are in L1 if they fit, so the banks do not count
        return cost + (parts > 1 ? rounds * (EXCHANGE_COST + parts) : 0);
    if (!reduces)
        cost += (uint64_t)fragments * pen_ceil_div(teams, NOMINAL_BANKS) * BANK_COST / 10;
    if (overlaps && teams % NOMINAL_BANKS)
        cost += cost / UNEVEN_BANKS_DIVISOR;
    return cost * (each > MOST_RESIDENT_FRAGMENTS ? 2 : 1);
}

static pen_row_length length_of(uint32_t cols) {
    return (pen_row_length){(float)cols, 1 / (float)cols};
}

static void cut_parts(const pen_chip_info *chip, pen_row_args *args) {
    uint32_t unit = args->options & PEN_ROW_FOLDED ? PEN_TILE : 1, cores = chip->columns * chip->rows;
    uint32_t fragments = pen_ceil_div(pen_row_head_tiles(args), unit), best = 1;
    for (uint32_t parts = 2; parts <= PEN_MIN(PEN_ROW_MOST_PARTS, cores); parts++)
        if (cost_of_parts(args, fragments, parts) < cost_of_parts(args, fragments, best))
            best = parts;
    args->part_tiles = pen_ceil_div(fragments, best) * unit;
    args->parts = pen_ceil_div(pen_row_head_tiles(args), args->part_tiles);
    args->teams = count_teams(args, cores / args->parts, chip->banks);
    args->length = length_of(args->head_cols);
    args->part_lengths[0] = length_of(args->part_tiles * PEN_TILE);
    args->part_lengths[1] = length_of(args->head_cols - (args->parts - 1) * args->part_tiles * PEN_TILE);
}

static uint64_t page_bytes(const pen_buffer *buffer) {
    return (uint64_t)buffer->page_tiles * PEN_LAYOUT_BYTES(buffer->layout);
}

// What the buffers leave of L1; negative if they do not fit.
static int64_t room_after(const pen_steps *steps, const pen_buffer *buffers) {
    int64_t room = steps->buffer_bytes;
    for (uint32_t i = 0; i < PEN_BUFFERS; i++)
        room -= (int64_t)(buffers[i].pages * page_bytes(&buffers[i]));
    return room;
}

// The least that the kernel can work with.
static void declare_buffers(const pen_row_args *args, pen_buffer *buffers) {
    uint32_t options = args->options, tiles = args->page_tiles;
    uint32_t pages = options & PEN_ROW_RESIDENT ? pen_ceil_div(args->part_tiles, tiles) : 2;
    memset(buffers, 0, PEN_BUFFERS * sizeof *buffers);
    buffers[PEN_ROW_IN] = (pen_buffer){args->in.layout, tiles, pages};
    buffers[PEN_ROW_OUT] = pen_op_stream(&args->out, options & PEN_ROW_REDUCES ? 1 : tiles);
    for (uint32_t i = 0; i < PEN_COUNT(args->affine); i++)
        if (args->affine[i].layout)
            buffers[PEN_ROW_WEIGHT + i] = options & PEN_ROW_RESIDENT
                                              ? (pen_buffer){args->affine[i].layout, pages * tiles, 1}
                                              : pen_op_stream(&args->affine[i], tiles);
    if (options & PEN_ROW_KEEPS_TERMS)
        buffers[PEN_ROW_TERMS] =
            (pen_buffer){pen_layout_of(PEN_FP32, PEN_LAYOUT_HEIGHT(args->in.layout)), tiles, pages};
    if (args->parts > 1) {
        buffers[PEN_ROW_SUMMARY] = (pen_buffer){pen_layout_of(PEN_FP32, PEN_ROW_SUMMARY_HEIGHT), 1, 1};
        buffers[PEN_ROW_SUMMARIES] = (pen_buffer){pen_layout_of(PEN_FP32, 1), args->parts * PEN_ROW_SUMMARY_TILES, 2};
    }
}

// A part is resident if it fits. The input and the output share the rest of L1, up to two more parts or PEN_DEEP_BYTES
// each.
static void plan_buffers(const pen_steps *steps, pen_row_args *args, pen_buffer *buffers) {
    declare_buffers(args, buffers);
    if (room_after(steps, buffers) < 0) {
        args->options &= ~(PEN_ROW_RESIDENT | PEN_ROW_KEEPS_TERMS);
        declare_buffers(args, buffers);
    }
    uint64_t half = PEN_MAX(room_after(steps, buffers), 0) / 2,
             part_pages = pen_ceil_div(args->part_tiles, args->page_tiles);
    for (pen_buffer *buffer = &buffers[PEN_ROW_IN]; buffer <= &buffers[PEN_ROW_OUT]; buffer++)
        buffer->pages +=
            PEN_MIN(half / page_bytes(buffer), PEN_MAX(2 * part_pages, PEN_DEEP_BYTES / page_bytes(buffer)));
    bool can_look_ahead =
        args->options & PEN_ROW_RESIDENT && args->parts > 1 && buffers[PEN_ROW_IN].pages >= 2 * part_pages;
    // A norm measures its first strip before the second has arrived, so looking ahead that soon would make it wait.
    args->ahead_from = !can_look_ahead ? UINT32_MAX : args->options & PEN_ROW_KEEPS_TERMS ? 1 : 2;
}

static void cut_pages(pen_row_args *args) {
    uint32_t tiles = PEN_MIN(pen_op_stream_tiles(&args->in), args->part_tiles);
    if (!(args->options & PEN_ROW_REDUCES))
        tiles = PEN_MIN(tiles, 2 * pen_op_stream_tiles(&args->out));
    for (uint32_t i = 0; i < PEN_COUNT(args->affine); i++)
        if (args->affine[i].layout)
            tiles = PEN_MIN(tiles, 2 * pen_op_stream_tiles(&args->affine[i]));
    args->page_tiles = pen_round_up(tiles, args->options & PEN_ROW_FOLDED ? PEN_TILE : 1);
}

// `args` has the op's options, and `head_cols` if a row is not one head. `affine` is the weight and the bias.
static pen_status record(pen_steps *steps, const pen_image *image, pen_tensor *out, const pen_tensor *in,
                         const pen_tensor *const affine[2], pen_row_args args, pen_error *err) {
    if (in->tiles.rows > 1)
        PEN_TRY(pen_op_stage_height(steps, &in, pen_op_height(out), err));
    bool folded = pen_op_height(in) == 1 && pen_op_height(out) == 1;
    args.options |= (folded ? PEN_ROW_FOLDED : 0) | (args.options & PEN_ROW_REDUCES ? 0 : PEN_ROW_RESIDENT);
    for (uint32_t i = 0; affine && i < PEN_COUNT(args.affine); i++) {
        if (!affine[i])
            continue;
        PEN_TRY(pen_op_bind_as(steps, affine[i], folded ? 1 : pen_op_height(affine[i]), &args.affine[i], err));
        args.options |= i ? PEN_ROW_BIASED : PEN_ROW_WEIGHTED;
    }
    PEN_TRY(pen_steps_bind(steps, in, &args.in, err));
    PEN_TRY(pen_steps_bind(steps, out, &args.out, err));
    args.head_cols = args.head_cols ? args.head_cols : args.in.cols;
    args.down = pen_tiles_down_all(&args.in);
    args.strips = args.down * (pen_tiles_across(&args.in) / pen_row_head_tiles(&args));
    cut_parts(&steps->device->info, &args);
    cut_pages(&args);
    pen_launch launch = {.cores = pen_op_cores_for(steps, (uint64_t)args.teams * args.parts), PEN_ARGUMENTS(args)};
    plan_buffers(steps, &args, launch.buffers);
    PEN_TRY(pen_op_record(steps, image, launch, err));
    pen_steps_start_early(steps);
    return PEN_OK;
}

static pen_status check_transform(const char *op, const pen_tensor *out, const pen_tensor *in, pen_error *err) {
    PEN_TRY(PEN_OP_CHECK_FLOATS(op, err, out, in));
    if (!pen_op_same_shape(out, in))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the output is %s, and the input %s", op, PEN_SHAPE_OF(out),
                        PEN_SHAPE_OF(in));
    return pen_op_check_in_place(op, out, in, err);
}

static bool is_bf16_of_height(const pen_tensor *tensor, uint32_t height) {
    return tensor && tensor->spec.format == PEN_BF16 && pen_op_height(tensor) == height;
}

static bool suits_bounded_norm(const pen_tensor *out, const pen_tensor *in, const pen_tensor *const affine[2],
                               const pen_row_args *args) {
    enum { MOST_COLS = 4096 }; // stay resident beside any values
    return in->storage->bound && out->storage->bound && is_bf16_of_height(in, PEN_TILE) &&
           is_bf16_of_height(out, PEN_TILE) && args->head_cols % PEN_TILE == 0 && args->head_cols <= MOST_COLS &&
           is_bf16_of_height(affine[0], 1) &&
           (args->options & PEN_ROW_CENTRES ? is_bf16_of_height(affine[1], 1) : !affine[1]);
}

static pen_status norm(const char *op, pen_steps *steps, pen_tensor *out, const pen_tensor *in,
                       const pen_tensor *weight, const pen_tensor *bias, pen_row_args args, pen_error *err) {
    PEN_TRY(check_transform(op, out, in, err));
    PEN_TRY(PEN_OP_CHECK_FLOATS(op, err, weight, bias));
    const pen_tensor *affine[] = {weight, bias};
    for (size_t i = 0; i < PEN_COUNT(affine); i++)
        if (affine[i] && !pen_op_is_vector(affine[i], args.head_cols))
            return pen_fail(err, PEN_ERR_ARGUMENT, "%s: a %s %s does not fit the rows of %s", op,
                            PEN_SHAPE_OF(affine[i]), i ? "bias" : "weight", PEN_SHAPE_OF(in));
    if (!isfinite(args.epsilon) || args.epsilon < 0)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: epsilon is %g; it must be finite and not negative", op,
                        args.epsilon);
    const pen_image *image = args.options & PEN_ROW_CENTRES ? &pen_image_layer_norm : &pen_image_rms_norm;
    if (suits_bounded_norm(out, in, affine, &args)) {
        args.options |= PEN_ROW_BOUNDED;
        image = &pen_image_bounded_norm;
    }
    return record(steps, image, out, in, affine, args, err);
}

pen_status pen_lower_rms_norm(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                              float epsilon, pen_error *err) {
    pen_row_args args = {.head_cols = in->tiles.cols, .epsilon = epsilon};
    return norm("rms_norm", steps, out, in, weight, NULL, args, err);
}

pen_status pen_lower_layer_norm(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                                const pen_tensor *bias, float epsilon, pen_error *err) {
    pen_row_args args = {.options = PEN_ROW_CENTRES, .head_cols = in->tiles.cols, .epsilon = epsilon};
    return norm("layer_norm", steps, out, in, weight, bias, args, err);
}

pen_status pen_lower_rms_norm_heads(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                                    float epsilon, pen_error *err) {
    pen_row_args args = {.head_cols = weight->tiles.cols, .epsilon = epsilon};
    if (in->tiles.cols % pen_round_up(args.head_cols, PEN_TILE) && in->tiles.cols != args.head_cols)
        return pen_fail(err, PEN_ERR_ARGUMENT,
                        "rms_norm_heads: the rows of %s are not heads of %u, padded to whole tiles", PEN_SHAPE_OF(in),
                        args.head_cols);
    return norm("rms_norm_heads", steps, out, in, weight, NULL, args, err);
}

pen_status pen_lower_softmax(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_error *err) {
    PEN_TRY(check_transform("softmax", out, in, err));
    return record(steps, &pen_image_softmax, out, in, NULL, (pen_row_args){.options = PEN_ROW_KEEPS_TERMS}, err);
}

// A mask of bools shows what is true, and any other is added.
static pen_status scale_and_mask(pen_steps *steps, pen_tensor *scores, const pen_tensor *in, float scale,
                                 const pen_tensor *mask, pen_error *err) {
    if (!mask || mask->spec.format != PEN_BOOL) {
        PEN_TRY(PEN_OP_CHECK_FLOATS("masked_softmax", err, mask));
        return PEN_LOWER_FUNCTION(steps, scores, PEN_MULTIPLY_ADD, err, {in}, {.scalar = scale}, {mask});
    }
    pen_expression e = {0};
    uint8_t factors[2], choice[3], result;
    factors[0] = pen_expression_operand(&e, 0, in->spec.format);
    factors[1] = pen_expression_constant(&e, scale, PEN_FP32);
    choice[0] = pen_expression_operand(&e, 1, PEN_BOOL);
    choice[2] = pen_expression_constant(&e, -INFINITY, PEN_FP32);
    PEN_TRY(pen_expression_apply(&e, PEN_MULTIPLY, factors, &choice[1], err));
    PEN_TRY(pen_expression_apply(&e, PEN_WHERE, choice, &result, err));
    return pen_lower_expression(steps, "masked_softmax", scores, &e, (const pen_tensor *[]){in, mask}, err);
}

pen_status pen_lower_masked_softmax(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *mask,
                                    float scale, pen_error *err) {
    PEN_TRY(check_transform("masked_softmax", out, in, err));
    if (mask && !pen_op_broadcasts_from(mask, in, PEN_COLUMNS))
        return pen_fail(err, PEN_ERR_ARGUMENT, "masked_softmax: a %s mask does not broadcast to %s", PEN_SHAPE_OF(mask),
                        PEN_SHAPE_OF(in));
    pen_tensor_spec spec = out->spec;
    spec.format = PEN_FP32;
    pen_tensor *scores = NULL;
    if (scale != 1 || mask) {
        PEN_TRY(pen_steps_temporary(steps, spec, &scores, err));
        PEN_TRY(scale_and_mask(steps, scores, in, scale, mask, err));
    }
    pen_row_args args = {.options = PEN_ROW_KEEPS_TERMS | PEN_ROW_MASKED};
    return record(steps, &pen_image_softmax, out, scores ? scores : in, NULL, args, err);
}

pen_status pen_lower_reduce(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_reduction reduction,
                            pen_error *err) {
    if (pen_is_index_format(in->spec.format))
        return pen_lower_integer_reduction(steps, out, in, reduction, err);
    if (in->spec.format != PEN_BOOL) // which is stored as bf16
        PEN_TRY(PEN_OP_CHECK_FLOATS("reduce", err, out, in));
    if (out->tiles.cols != 1 || !pen_op_same_from(out, in, PEN_ROWS))
        return pen_fail(err, PEN_ERR_ARGUMENT, "reduce: %s is not one value for each row of %s", PEN_SHAPE_OF(out),
                        PEN_SHAPE_OF(in));
    PEN_TRY(pen_op_check_in_place("reduce", out, in, err));
    static const uint32_t options[] = {[PEN_MEAN] = PEN_ROW_AVERAGES, [PEN_MAXIMUM] = PEN_ROW_LARGEST};
    pen_row_args args = {.options = options[reduction] | PEN_ROW_REDUCES};
    return record(steps, &pen_image_reduce, out, in, NULL, args, err);
}
