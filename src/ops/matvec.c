#include "ops/matvec.h"

#include <string.h>

#include "ops/expression/routine.h"
#include "ops/matmul.h"
#include "ops/matmul/plan.h"
#include "ops/op.h"
#include "ops/quantized.h"

extern const pen_image pen_image_matvec, pen_image_quantized_matvec;

_Static_assert(sizeof(pen_matvec_args) <= PEN_ARGUMENT_BYTES, "the arguments must fit a step");

enum {
    WEIGHTS_PAGE_BYTES = 2 * PEN_NOC_BURST_BYTES,
    EARLY_BYTES = 128 << 10,
    LARGE_BANK_BYTES = 1 << 20,
    CHUNK_VALUES = PEN_TILE * PEN_TILE, // see device/kernels/matvec/norm.h
};

static pen_status refuse(const char *what, pen_error *err) {
    return pen_fail(err, PEN_ERR_UNSUPPORTED, "matvec: the kernel does not take %s", what);
}

static pen_status bind_row(pen_steps *steps, const pen_tensor *row, uint32_t length, pen_tiles *tiles, pen_error *err) {
    if (!pen_op_is_vector(row, length) || pen_op_height(row) != 1 ||
        (row->spec.format != PEN_BF16 && row->spec.format != PEN_FP32))
        return refuse("such a row", err);
    return pen_steps_bind(steps, row, tiles, err);
}

static pen_format left_format(const pen_matvec_tensors *tensors, const pen_matvec_options *options) {
    return options->normalizes ? options->normed_format : tensors->left->spec.format;
}

// The kernel checks the left row as it runs. If the host already knows that to be unfit, the matmul has another way.
static pen_status bind_left(pen_steps *steps, const pen_matvec_tensors *tensors, const pen_matvec_options *options,
                            pen_matvec_args *args, pen_error *err) {
    const pen_tensor *left = tensors->left, *weight = tensors->norm_weight;
    uint32_t length = left->tiles.cols;
    PEN_TRY(bind_row(steps, left, length, &args->left, err));
    pen_magnitude magnitude = options->normalizes ? PEN_MAGNITUDE_UNKNOWN : pen_steps_magnitude(steps, left);
    if (length > PEN_MATVEC_LONGEST_LEFT || (magnitude != PEN_MODERATE && magnitude != PEN_MAGNITUDE_UNKNOWN))
        return refuse("that left row", err);
    args->normalizes = options->normalizes;
    args->inverse_length = 1 / (float)length;
    args->epsilon = options->epsilon;
    args->norm_weight_is_settled = weight && pen_steps_last_op_keeps(steps, weight);
    return weight ? bind_row(steps, weight, length, &args->norm_weight, err) : PEN_OK;
}

// Whether `length` values are one part of `part_length`, or with `is_split` one of whole tiles for each slot.
static bool has_parts(uint32_t length, uint32_t part_length, bool is_split, uint32_t slots) {
    return is_split ? part_length % PEN_TILE == 0 && length == (uint64_t)slots * part_length : length == part_length;
}

static pen_status bind_weights(pen_steps *steps, const pen_tensor *weights, const pen_matvec_args *args, uint32_t cols,
                               bool is_indexed, pen_tiles *tiles, pen_error *err) {
    pen_matvec_slots slots = args->slots;
    if ((weights->tiles.batches != 1 && !is_indexed) ||
        !has_parts(args->left.cols, weights->tiles.rows, slots.have_own_left, slots.count) ||
        !has_parts(cols, weights->tiles.cols, slots.have_own_out, slots.count) ||
        (!pen_is_multiplied_directly(weights) && PEN_OP_CHECK_FLOATS("matvec", NULL, weights) != PEN_OK) ||
        weights->storage->kernels_may_write || pen_steps_magnitude(steps, weights) != PEN_MODERATE)
        return refuse("those weights", err);
    return pen_steps_bind(steps, weights, tiles, err);
}

// Cores write their outputs while others still read, so only an output's own operand may lie where it does.
static pen_status check_overlaps(const pen_matvec_tensors *tensors, uint32_t part, uint32_t operands, pen_error *err) {
    const pen_tensor *out = tensors->outs[part];
    for (uint32_t i = 0; i < tensors->out_count * operands; i++)
        PEN_TRY((i / operands == part ? pen_op_check_in_place : pen_op_check_apart)("matvec", out, tensors->operands[i],
                                                                                    err));
    for (uint32_t other = 0; other < part; other++)
        PEN_TRY(pen_op_check_apart("matvec", out, tensors->outs[other], err));
    return PEN_OK;
}

static pen_status bind_part(pen_steps *steps, const pen_matvec_tensors *tensors, const pen_matvec_options *options,
                            uint32_t part, pen_matvec_args *args, pen_error *err) {
    const pen_tensor *out = tensors->outs[part];
    uint32_t at = part * (1 + args->operands), cols = out->tiles.cols;
    PEN_TRY(check_overlaps(tensors, part, args->operands, err));
    PEN_TRY(bind_row(steps, out, cols, &args->tensors[at], err));
    if (out->spec.format != tensors->outs[0]->spec.format)
        return refuse("outputs of two formats", err);
    for (uint32_t i = args->operands; i--;) {
        const pen_tensor *operand = tensors->operands[part * args->operands + i];
        pen_tiles *tiles = &args->tensors[at + 1 + i];
        if (!pen_matvec_is_weights(operand)) {
            PEN_TRY(bind_row(steps, operand, cols, tiles, err));
            args->has_rows = true;
            args->rows_are_settled &= pen_steps_last_op_keeps(steps, operand);
            continue;
        }
        PEN_TRY(bind_weights(steps, operand, args, cols, tensors->indices, tiles, err));
        pen_fidelity fidelity = pen_matmul_fidelity(left_format(tensors, options), operand->spec.format,
                                                    &(pen_matmul_options){.fidelity = options->fidelity});
        if (fidelity == PEN_FIDELITY_IEEE)
            return refuse("that fidelity", err);
        args->passes[at + 1 + i] = fidelity;
        if (pen_tensor_is_quantized(operand)) {
            args->passes[at + 1 + i] = pen_quantized_passes(operand, fidelity);
            args->rounds_left = fidelity <= PEN_HIFI2;
            args->needs_ones |= pen_quantized_kind_of(tiles->layout).zero != 0;
        }
        args->first_banks[part] = tiles->first_tile_col % steps->device->info.banks;
    }
    return PEN_OK;
}

// One kernel takes quantized weights, and another the rest.
static pen_status check_kinds(const pen_matvec_args *args, bool *is_quantized, pen_error *err) {
    bool found[2] = {false, false};
    for (uint32_t i = 0; i < PEN_MATVEC_TENSORS; i++)
        found[pen_layout_is_quantized(args->tensors[i].layout)] |= args->passes[i] != 0;
    *is_quantized = found[1];
    return found[0] && found[1] ? refuse("quantized weights beside others", err) : PEN_OK;
}

// Planning.

// The most columns of tiles that any one bank has.
static uint32_t count_bank_columns(const pen_matvec_args *args, uint32_t banks) {
    uint32_t most = 0;
    for (uint32_t bank = 0; bank < banks; bank++) {
        uint32_t count = 0;
        for (uint32_t part = 0; part < args->parts; part++) {
            uint32_t first = (bank + banks - args->first_banks[part]) % banks;
            count += (pen_tiles_across(&args->tensors[part * (1 + args->operands)]) + banks - 1 - first) / banks;
        }
        most = PEN_MAX(most, count);
    }
    return most;
}

// The bytes of weights for one column of the first output.
static uint64_t count_column_bytes(const pen_matvec_args *args) {
    uint64_t bytes = 0;
    for (uint32_t i = 1; i <= args->operands; i++)
        if (args->passes[i])
            bytes += (uint64_t)pen_tiles_down(&args->tensors[i]) * PEN_LAYOUT_BYTES(args->tensors[i].layout);
    return bytes * (args->slots.have_own_out ? 1 : args->slots.count);
}

static uint32_t shared_rows(pen_rect a, pen_rect b) {
    int top = PEN_MAX(a.row, b.row), bottom = PEN_MIN(a.row + a.rows, b.row + b.rows);
    return PEN_MAX(bottom - top, 0);
}

// A core can read its weights ahead only if it has no part in the step before. So a small step takes about half of the
// rows. A large one could read little of its weights ahead, and gains more from nearly all rows, evenly loaded: its
// last cores to finish then keep up with their bank, and the first are already reading for the next step.
static uint32_t choose_rows(uint32_t grid_rows, uint32_t bank_columns, uint64_t column_bytes) {
    uint32_t half = grid_rows / 2, best = PEN_MIN(grid_rows, bank_columns);
    if (bank_columns * column_bytes < LARGE_BANK_BYTES)
        return bank_columns <= half + 1 ? bank_columns : pen_ceil_div(bank_columns, pen_ceil_div(bank_columns, half));
    for (uint32_t rows = best; rows > half + 1; rows--)
        if (pen_round_up(bank_columns, rows) < pen_round_up(bank_columns, best))
            best = rows;
    return best;
}

// From the top or from the bottom, whichever the step before leaves freer.
static pen_rect choose_cores(const pen_steps *steps, uint32_t rows) {
    const pen_chip_info *info = &steps->device->info;
    pen_rect top = {pen_matmul_first_column(info, info->banks), 0, info->banks, rows}, bottom = top;
    bottom.row = info->rows - rows;
    pen_rect before = {0};
    if (steps->list.count)
        memcpy(&before, steps->list.items[steps->list.count - 1].step + offsetof(pen_step, cores), sizeof before);
    return shared_rows(bottom, before) <= shared_rows(top, before) ? bottom : top;
}

// Each burst of the NoC costs a bank some cycles, so a long column's pages are whole bursts. Only half of the buffer is
// filled during the step before, so that the banks also have work while the cores wait for the left row.
static pen_buffer plan_weights(pen_matvec_args *args, uint32_t core_columns) {
    pen_layout largest = 0;
    pen_matvec_slots slots = args->slots;
    uint32_t depth = pen_tiles_across(&args->left) / (slots.have_own_left ? slots.count : 1);
    uint32_t matrices = 0;
    for (uint32_t i = 0; i < PEN_MATVEC_TENSORS; i++) {
        pen_layout layout = args->tensors[i].layout;
        if (!args->passes[i])
            continue;
        largest = PEN_LAYOUT_BYTES(layout) > PEN_LAYOUT_BYTES(largest) ? layout : largest;
        matrices += i > args->operands ? 0 : slots.have_own_out ? 1 : slots.count;
    }
    uint32_t tile_bytes = PEN_MAX(PEN_LAYOUT_BYTES(largest), 1);
    uint32_t most = WEIGHTS_PAGE_BYTES / tile_bytes;
    args->page_tiles = depth <= 2 * most ? pen_ceil_div(depth, pen_ceil_div(depth, most)) : most;
    bool is_quantized = pen_layout_is_quantized(largest);
    if (is_quantized)
        args->page_tiles = pen_quantized_page_tiles(largest);
    args->early_pages = PEN_MIN(EARLY_BYTES / (args->page_tiles * tile_bytes), UINT8_MAX);
    uint64_t pages = (uint64_t)core_columns * matrices * pen_ceil_div(depth, args->page_tiles);
    pen_buffer buffer = is_quantized ? pen_op_scratch((uint64_t)args->page_tiles * tile_bytes)
                                     : (pen_buffer){largest, args->page_tiles};
    buffer.pages = PEN_MIN(pages, 2u * args->early_pages);
    return buffer;
}

// The norm takes rows as whole chunks, each a full tile.
static void plan_rows(const pen_matvec_tensors *tensors, const pen_matvec_options *options, bool is_quantized,
                      pen_buffer *buffers) {
    uint32_t chunks = pen_ceil_div(tensors->left->tiles.cols, CHUNK_VALUES);
    pen_format format = left_format(tensors, options);
    pen_layout slot = pen_layout_of(PEN_FP32, 1);
    pen_layout row = pen_layout_of(format, 1);
    uint32_t scratch = is_quantized ? PEN_CHUNK_SCRATCH_BYTES / PEN_LAYOUT_BYTES(row) : 0;
    buffers[PEN_MATVEC_LEFT] = (pen_buffer){row, chunks * PEN_TILE + scratch, 1};
    buffers[PEN_MATVEC_ROWS] = (pen_buffer){slot, PEN_MATVEC_OPERANDS, 2};
    buffers[PEN_MATVEC_OUT] = (pen_buffer){slot, 1, 2};
    if (tensors->indices)
        buffers[PEN_MATVEC_INDICES] = pen_op_scratch(PEN_TILE * sizeof(uint32_t));
    if (!options->normalizes && !is_quantized)
        return;
    buffers[PEN_MATVEC_UNNORMED] = (pen_buffer){pen_layout_of(tensors->left->spec.format, PEN_TILE), chunks, 1};
    buffers[PEN_MATVEC_NORMED] = (pen_buffer){pen_layout_of(format, PEN_TILE), 1, 1};
    if (tensors->norm_weight)
        buffers[PEN_MATVEC_NORM_WEIGHT] =
            (pen_buffer){pen_layout_of(tensors->norm_weight->spec.format, PEN_TILE), chunks, 1};
}

pen_status pen_lower_matvec(pen_steps *steps, const pen_matvec_tensors *tensors, const pen_matvec_options *options,
                            pen_error *err) {
    uint32_t operands = options->expression.operand_count, used = tensors->out_count * (1 + operands);
    used += tensors->indices != NULL;
    if (tensors->out_count > PEN_MATVEC_PARTS || operands > PEN_MATVEC_OPERANDS || used > PEN_MATVEC_TENSORS)
        return refuse("so many tensors", err);
    if (steps->device->info.columns < steps->device->info.banks)
        return refuse("a board with fewer columns than banks", err);
    pen_matvec_args args = {.parts = tensors->out_count, .operands = operands, .rows_are_settled = true};
    args.slots = options->slots.count ? options->slots : (pen_matvec_slots){1};
    PEN_TRY(bind_left(steps, tensors, options, &args, err));
    for (uint32_t part = 0; part < args.parts; part++)
        PEN_TRY(bind_part(steps, tensors, options, part, &args, err));
    bool is_quantized;
    PEN_TRY(check_kinds(&args, &is_quantized, err));
    if (tensors->indices) {
        args.indices = used - 1;
        args.index_number = options->index_number;
        args.indices_are_settled = pen_steps_last_op_keeps(steps, tensors->indices);
        args.index_wraps = tensors->indices->spec.format == PEN_INT32;
        PEN_TRY(pen_steps_bind(steps, tensors->indices, &args.tensors[args.indices], err));
    }

    pen_launch launch = {.arguments = &args};
    uint32_t used_words = used * sizeof(pen_tiles) / sizeof(uint32_t);
    pen_routine_site site = {tensors->outs[0]->spec.format, PEN_MATVEC_OPERANDS, args.tail + used_words,
                             PEN_MATVEC_TAIL_WORDS - used_words};
    if (options->expression.term_count > 1) // else the sums are the result, and finite
        PEN_TRY(pen_routine_at(steps, &options->expression, site, &args.routine, &launch.buffers[PEN_MATVEC_ROUTINE],
                               NULL, err));
    if (steps->checking)
        return PEN_OK;
    used_words += args.routine.is_inline ? args.routine.words : 0;
    launch.argument_bytes = offsetof(pen_matvec_args, tail) + used_words * sizeof(uint32_t);
    uint32_t bank_columns = count_bank_columns(&args, steps->device->info.banks);
    launch.cores = choose_cores(steps, choose_rows(steps->device->info.rows, bank_columns, count_column_bytes(&args)));
    launch.buffers[PEN_MATVEC_WEIGHTS] = plan_weights(&args, pen_ceil_div(bank_columns, launch.cores.rows));
    plan_rows(tensors, options, is_quantized, launch.buffers);
    PEN_TRY(pen_op_record(steps, is_quantized ? &pen_image_quantized_matvec : &pen_image_matvec, launch, err));
    pen_steps_start_early(steps);
    return PEN_OK;
}
