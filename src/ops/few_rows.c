// The step for a few rows times quantized weights, which it reads at their size.
#include "device/kernels/quantized/few_rows.h"

#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/op.h"
#include "ops/quantized.h"

extern const pen_image pen_image_few_rows;

enum { WEIGHTS_BYTES = 256 << 10, LEAST_PAGES = 4, OTHER_BYTES = 16 << 10 };

static pen_buffer left_buffer(const pen_tensor *left) {
    uint32_t blocks = pen_ceil_div(left->tiles.rows, PEN_FEW_ROWS_BLOCK);
    return (pen_buffer){pen_layout_of(PEN_BF16, PEN_FEW_ROWS_BLOCK), blocks * pen_tiles_across(&left->tiles), 1};
}

// The pages that fit beside the left operand.
static pen_buffer weights_buffer(const pen_steps *steps, const pen_tensor *left, const pen_tensor *weights) {
    pen_layout layout = weights->tiles.layout;
    uint64_t page_bytes = (uint64_t)pen_quantized_page_tiles(layout) * PEN_LAYOUT_BYTES(layout);
    uint64_t taken = OTHER_BYTES + (uint64_t)left_buffer(left).page_tiles * PEN_LAYOUT_BYTES(left_buffer(left).layout);
    pen_buffer buffer = pen_op_scratch(page_bytes);
    buffer.pages = PEN_MIN(WEIGHTS_BYTES, steps->buffer_bytes - PEN_MIN(steps->buffer_bytes, taken)) / page_bytes;
    return buffer;
}

bool pen_suits_few_rows(pen_steps *steps, const pen_tensor *left, const pen_tensor *weights,
                        const pen_matmul_options *options) {
    const pen_chip_info *info = &steps->device->info;
    if (!pen_is_multiplied_directly(weights) || weights->tiles.batches > 1 || left->tiles.batches > 1 ||
        left->tiles.rows > PEN_TILE || left->spec.format != PEN_BF16 || options->transpose_right || options->cores ||
        options->fidelity == PEN_FIDELITY_IEEE || info->columns < info->banks ||
        weights_buffer(steps, left, weights).pages < LEAST_PAGES)
        return false;
    pen_magnitude magnitude = pen_steps_magnitude(steps, left);
    return magnitude == PEN_MODERATE || magnitude == PEN_MAGNITUDE_UNKNOWN;
}

static pen_status record(pen_steps *steps, const pen_tensor *out, const pen_tensor *left, const pen_tensor *weights,
                         pen_error *err) {
    const pen_chip_info *info = &steps->device->info;
    pen_few_rows_args args = {.blocks = pen_ceil_div(left->tiles.rows, PEN_FEW_ROWS_BLOCK),
                              .page_tiles = pen_quantized_page_tiles(weights->tiles.layout)};
    PEN_TRY(pen_op_bind_as(steps, left, PEN_TILE, &args.left, err));
    PEN_TRY(pen_steps_bind(steps, weights, &args.weights, err));
    PEN_TRY(pen_steps_bind(steps, out, &args.out, err));
    uint32_t bank_columns = pen_ceil_div(pen_tiles_across(&args.out), info->banks);
    uint32_t rows = pen_ceil_div(bank_columns, pen_ceil_div(bank_columns, info->rows));
    pen_launch launch = {PEN_ARGUMENTS(args),
                         .cores = {pen_matmul_first_column(info, info->banks), 0, info->banks, rows},
                         .buffers = {[PEN_FEW_ROWS_WEIGHTS] = weights_buffer(steps, left, weights),
                                     [PEN_FEW_ROWS_LEFT] = left_buffer(left),
                                     [PEN_FEW_ROWS_SCRATCH] = pen_op_scratch(PEN_CHUNK_SCRATCH_BYTES),
                                     [PEN_FEW_ROWS_OUT] = pen_op_stream(&args.out, 1)}};
    PEN_TRY(pen_op_record(steps, &pen_image_few_rows, launch, err));
    pen_steps_start_early(steps);
    return PEN_OK;
}

// The kernel gives only the sums, and a step of its own does the rest.
pen_status pen_lower_few_rows(pen_steps *steps, pen_tensor *out, const pen_tensor *left, const pen_tensor *weights,
                              const pen_matmul_options *options, const pen_expression *epilogue, pen_error *err) {
    bool has_epilogue = epilogue && epilogue->term_count;
    if (!options->addend && !options->bias && !has_epilogue && pen_element_bytes(out->spec.format) &&
        pen_op_height(out) == PEN_TILE)
        return record(steps, out, left, weights, err);
    pen_tensor_spec spec = out->spec;
    spec.format = PEN_FP32;
    spec.order = PEN_STORE_TILE_ROWS;
    pen_tensor *sums;
    PEN_TRY(pen_steps_temporary(steps, spec, &sums, err));
    PEN_TRY(record(steps, sums, left, weights, err));
    pen_expression sum = {0};
    const pen_tensor *operands[3] = {sums}, *addends[] = {options->addend, options->bias};
    uint8_t terms[2] = {pen_expression_operand(&sum, 0, PEN_FP32)};
    for (size_t i = 0; i < PEN_COUNT(addends); i++) {
        if (!addends[i])
            continue;
        operands[sum.operand_count] = addends[i];
        terms[1] = pen_expression_operand(&sum, sum.operand_count, addends[i]->spec.format);
        uint8_t term;
        PEN_TRY(pen_expression_apply(&sum, PEN_ADD, terms, &term, err));
        terms[0] = term;
    }
    if (!has_epilogue || sum.operand_count > 1)
        PEN_TRY(pen_lower_expression(steps, "matmul", has_epilogue ? sums : out, &sum, operands, err));
    return has_epilogue ? pen_lower_expression(steps, "matmul", out, epilogue, operands, err) : PEN_OK;
}
