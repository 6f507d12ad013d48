// The ops that carry a state from one row to the next: causal convolution and the Gated DeltaNet rule.
#include "ops/recurrent.h"
#include "device/kernels/recurrent/conv.h"
#include "device/kernels/recurrent/delta.h"
#include "ops/expression/routine.h"
#include "ops/op.h"

extern const pen_image pen_image_conv, pen_image_delta;

_Static_assert(PEN_MAX_DELTA_KEY_WIDTH == PEN_DELTA_KEY_TILES * PEN_TILE, "the public limit is the kernel's");

enum { SHORTEST_RUN = 4 }; // of rows that is worth a core's reading the weights

// Plain rows of bf16 if `out` is, and else of fp32, so that results are rounded once.
static pen_status stage_rows(pen_steps *steps, pen_tensor *out, pen_tensor **staged, pen_error *err) {
    return pen_op_stage_output(steps, out, out->spec.format == PEN_BF16 ? PEN_BF16 : PEN_FP32, 1, staged, err);
}

// `*staged` starts with the state's values, and pen_lower_copy must bring it back.
static pen_status stage_state(pen_steps *steps, pen_tensor *state, pen_format format, uint32_t height,
                              pen_tensor **staged, pen_error *err) {
    PEN_TRY(pen_op_stage_output(steps, state, format, height, staged, err));
    return pen_lower_copy(steps, *staged, state, err);
}

static pen_status check_conv(const pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                             const pen_conv_options *options, pen_error *err) {
    const char *op = "causal_conv1d";
    const pen_tensor *bias = options->bias, *state = options->state;
    uint32_t taps = weight->tiles.rows, channels = in->tiles.cols;
    PEN_TRY(PEN_OP_CHECK_FLOATS(op, err, out, in, weight, bias, state));
    if (!pen_op_same_shape(out, in) || weight->tiles.batches > 1 || weight->tiles.cols != channels)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: a %s weight does not turn %s into %s", op, PEN_SHAPE_OF(weight),
                        PEN_SHAPE_OF(in), PEN_SHAPE_OF(out));
    if (taps > PEN_MAX_CONV_TAPS)
        return pen_fail(err, PEN_ERR_RANGE, "%s: a weight has at most %d taps, not %u", op, PEN_MAX_CONV_TAPS, taps);
    if (bias && !pen_op_is_vector(bias, channels))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: a %s bias does not fit %u channels", op, PEN_SHAPE_OF(bias),
                        channels);
    if (state && (state->tiles.rows != taps - 1 || state->tiles.cols != channels ||
                  !pen_op_same_from(state, in, PEN_FIRST_BATCH)))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: a %s state is not the %u rows before %s", op, PEN_SHAPE_OF(state),
                        taps - 1, PEN_SHAPE_OF(in));
    if (state)
        PEN_TRY(pen_op_check_apart(op, state, in, err));
    return pen_op_check_apart(op, out, in, err);
}

static pen_status record_conv(pen_steps *steps, pen_conv_args args, pen_function activation, pen_error *err) {
    pen_expression expression;
    pen_buffer routine = {0};
    PEN_TRY(pen_activation_expression("causal_conv1d", activation, &expression, err));
    pen_routine_site site = {PEN_FP32, PEN_CONV_DEST_TILES};
    if (activation && !steps->checking)
        PEN_TRY(pen_routine_at(steps, &expression, site, &args.activation, &routine, NULL, err));
    const pen_chip_info *info = &steps->device->info;
    uint32_t taps = args.weight.rows;
    uint64_t pages = (uint64_t)pen_tiles_down_all(&args.in) * pen_conv_row_pages(&args);
    args.run_rows = PEN_MAX(pen_ceil_div(pages, (uint64_t)info->columns * info->rows), PEN_MAX(taps, SHORTEST_RUN));
    pen_launch launch = {.cores = pen_op_cores(steps, pen_conv_pieces(&args)),
                         .buffers = {[PEN_CONV_ROUTINE] = routine,
                                     [PEN_CONV_WINDOW] = {args.in.layout, PEN_CONV_PAGE_TILES, taps + 1},
                                     [PEN_CONV_WEIGHT] = {args.weight.layout, PEN_CONV_PAGE_TILES, taps},
                                     [PEN_CONV_BIAS] = {args.bias.layout, PEN_CONV_PAGE_TILES, !!args.bias.layout},
                                     [PEN_CONV_OUT] = pen_op_stream(&args.out, PEN_CONV_PAGE_TILES),
                                     [PEN_CONV_CARRY] = {args.in.layout, PEN_CONV_PAGE_TILES, 1}},
                         PEN_ARGUMENTS(args)};
    return pen_op_record(steps, &pen_image_conv, launch, err);
}

pen_status pen_lower_causal_conv1d(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                                   const pen_conv_options *options, pen_error *err) {
    pen_conv_options chosen = options ? *options : (pen_conv_options){0};
    PEN_TRY(check_conv(out, in, weight, &chosen, err));
    pen_conv_args args = {0};
    PEN_TRY(pen_op_number("causal_conv1d", chosen.position, &args.position, err));
    pen_tensor *rows, *state = NULL;
    PEN_TRY(stage_rows(steps, out, &rows, err));
    PEN_TRY(pen_steps_bind(steps, rows, &args.out, err));
    PEN_TRY(pen_op_bind_as(steps, in, 1, &args.in, err));
    PEN_TRY(pen_op_bind_as(steps, weight, 1, &args.weight, err));
    if (chosen.bias)
        PEN_TRY(pen_op_bind_as(steps, chosen.bias, 1, &args.bias, err));
    if (chosen.state) {
        PEN_TRY(stage_state(steps, chosen.state, pen_op_element_format(in), 1, &state, err));
        PEN_TRY(pen_steps_bind(steps, state, &args.state, err));
    }
    PEN_TRY(record_conv(steps, args, chosen.activation, err));
    PEN_TRY(pen_lower_copy(steps, out, rows, err));
    return state ? pen_lower_copy(steps, chosen.state, state, err) : PEN_OK;
}

// Whether `tensor` has a row of `cols` for each row of the values.
static bool has_rows_of(const pen_tensor *tensor, const pen_delta_inputs *in, uint64_t cols) {
    return tensor->tiles.cols == cols && pen_op_same_from(tensor, in->values, PEN_ROWS);
}

static pen_status check_delta(const pen_tensor *out, const pen_delta_inputs *in, pen_error *err) {
    const char *op = "gated_delta_rule";
    PEN_TRY(PEN_OP_CHECK_FLOATS(op, err, out, in->queries, in->keys, in->values, in->log_decay, in->beta));
    const pen_tiles *state = &in->state->tiles;
    uint64_t heads = pen_op_extent(in->state, PEN_FIRST_BATCH), key_heads = in->keys->tiles.cols / state->rows;
    if (in->state->spec.format != PEN_FP32 || state->rows > PEN_MAX_DELTA_KEY_WIDTH)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: a state is fp32, with keys at most %d wide; this one is %s %s", op,
                        PEN_MAX_DELTA_KEY_WIDTH, pen_format_name(in->state->spec.format), PEN_SHAPE_OF(in->state));
    if (!pen_op_has_batches(in->state, in->values) || !has_rows_of(in->values, in, heads * state->cols) ||
        !pen_op_same_shape(out, in->values))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: %s values and a %s output do not fit a %s state", op,
                        PEN_SHAPE_OF(in->values), PEN_SHAPE_OF(out), PEN_SHAPE_OF(in->state));
    if (!key_heads || heads % key_heads || !has_rows_of(in->keys, in, key_heads * state->rows) ||
        !pen_op_same_shape(in->queries, in->keys))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: %s queries and %s keys do not fit %s values and a %s state", op,
                        PEN_SHAPE_OF(in->queries), PEN_SHAPE_OF(in->keys), PEN_SHAPE_OF(in->values),
                        PEN_SHAPE_OF(in->state));
    if (!has_rows_of(in->log_decay, in, heads) || !has_rows_of(in->beta, in, heads))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the gates are %s and %s; each needs a value for each row and head",
                        op, PEN_SHAPE_OF(in->log_decay), PEN_SHAPE_OF(in->beta));
    const pen_tensor *shared[] = {in->queries, in->keys, in->log_decay, in->beta, in->state};
    for (size_t i = 0; i < PEN_COUNT(shared); i++)
        PEN_TRY(pen_op_check_apart(op, out, shared[i], err));
    return pen_op_check_in_place(op, out, in->values, err);
}

static pen_status bind_heads(pen_steps *steps, const pen_tensor *rows, uint32_t width, pen_tiles *tiles,
                             pen_error *err) {
    PEN_TRY(pen_op_stage_height(steps, &rows, 1, err));
    PEN_TRY(pen_op_pad_input(steps, &rows, width, err));
    return pen_steps_bind(steps, rows, tiles, err);
}

static pen_status record_delta(pen_steps *steps, pen_delta_args args, pen_error *err) {
    pen_buffer scalars = pen_op_scratch((uint64_t)PEN_DELTA_SCALAR_TENSORS * PEN_DELTA_PLACE_BYTES);
    pen_buffer state = {args.state.layout, 1, PEN_DELTA_KEY_TILES};
    pen_launch launch = {.cores = pen_op_cores(steps, pen_delta_pieces(&args)),
                         .buffers = {[PEN_DELTA_SCALARS] = {scalars.layout, scalars.page_tiles, 2},
                                     [PEN_DELTA_VALUE] = pen_op_stream(&args.values, 1),
                                     [PEN_DELTA_OUT] = pen_op_stream(&args.out, 1),
                                     [PEN_DELTA_OLD_STATE] = state,
                                     [PEN_DELTA_NEW_STATE] = state},
                         PEN_ARGUMENTS(args)};
    return pen_op_record(steps, &pen_image_delta, launch, err);
}

pen_status pen_lower_gated_delta_rule(pen_steps *steps, pen_tensor *out, const pen_delta_inputs *inputs,
                                      pen_error *err) {
    PEN_TRY(check_delta(out, inputs, err));
    uint32_t key_width = inputs->state->tiles.rows, value_width = inputs->state->tiles.cols;
    uint32_t key_heads = inputs->keys->tiles.cols / key_width;
    pen_delta_args args = {.sharing = inputs->heads_alternate ? 1 : inputs->beta->tiles.cols / key_heads,
                           .key_heads = key_heads,
                           .normalizes = inputs->normalize,
                           .scale = inputs->scale};
    PEN_TRY(pen_op_number("gated_delta_rule", inputs->position, &args.position, err));
    PEN_TRY(bind_heads(steps, inputs->queries, key_width, &args.scalars[PEN_DELTA_QUERY], err));
    PEN_TRY(bind_heads(steps, inputs->keys, key_width, &args.scalars[PEN_DELTA_KEY], err));
    PEN_TRY(bind_heads(steps, inputs->values, value_width, &args.values, err));
    PEN_TRY(pen_op_bind_as(steps, inputs->log_decay, 1, &args.scalars[PEN_DELTA_DECAY], err));
    PEN_TRY(pen_op_bind_as(steps, inputs->beta, 1, &args.scalars[PEN_DELTA_BETA], err));
    pen_tensor *state, *rows, *padded;
    PEN_TRY(stage_state(steps, inputs->state, PEN_FP32, PEN_TILE, &state, err));
    PEN_TRY(stage_rows(steps, out, &rows, err));
    PEN_TRY(pen_op_pad_output(steps, rows, value_width, &padded, err));
    PEN_TRY(pen_steps_bind(steps, state, &args.state, err));
    PEN_TRY(pen_steps_bind(steps, padded, &args.out, err));
    PEN_TRY(record_delta(steps, args, err));
    PEN_TRY(pen_op_deliver_padded(steps, rows, padded, value_width, err));
    PEN_TRY(pen_lower_copy(steps, out, rows, err));
    return pen_lower_copy(steps, inputs->state, state, err);
}
