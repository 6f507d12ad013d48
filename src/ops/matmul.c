// From a product's tensors and options to a step of one of the two matmul kernels.
#include "ops/matmul.h"

#include <math.h>
#include <string.h>

#include "hw/tensix_modes.h"
#include "ops/elementwise.h"
#include "ops/expression/routine.h"
#include "ops/matmul/plan.h"

extern const pen_image pen_image_matmul, pen_image_matmul_ieee;

_Static_assert((int)PEN_MATMUL_LIMIT_EXPONENT == (int)PEN_MODERATE_EXPONENT, "host and device must agree");

// The tensors of a product. Staging replaces them by copies in the forms that a kernel takes.
typedef struct {
    pen_tensor *out;
    const pen_tensor *left, *right;
    pen_matmul_options options;
    const pen_expression *epilogue; // or NULL
    pen_matmul_joined joined[PEN_MATMUL_MOST_JOINED - 1];
    const pen_gathering *gathering; // or NULL
    bool on_matrix_unit;
} operands;

// Checks.

static pen_status check_shapes(const operands *of, pen_error *err) {
    const pen_tensor *out = of->out, *left = of->left, *right = of->right;
    bool transposed = of->options.transpose_right;
    uint32_t depth = transposed ? right->tiles.cols : right->tiles.rows;
    uint32_t cols = transposed ? right->tiles.rows : right->tiles.cols;
    const char *form = transposed ? "the transpose of " : "";
    bool fit = left->tiles.cols == depth, make_out = true;
    for (uint32_t back = PEN_FIRST_BATCH; back < PEN_MAX_RANK; back++) {
        size_t a = pen_op_extent(left, back), b = pen_op_extent(right, back);
        fit &= a == b || a == 1 || b == 1;
        make_out &= pen_op_extent(out, back) == PEN_MAX(a, b);
    }
    if (!fit)
        return pen_fail(err, PEN_ERR_ARGUMENT, "matmul: %s and %s%s cannot be multiplied", PEN_SHAPE_OF(left), form,
                        PEN_SHAPE_OF(right));
    if (!make_out || out->tiles.rows != left->tiles.rows || out->tiles.cols != cols)
        return pen_fail(err, PEN_ERR_ARGUMENT, "matmul: %s times %s%s is not %s", PEN_SHAPE_OF(left), form,
                        PEN_SHAPE_OF(right), PEN_SHAPE_OF(out));
    const pen_tensor *addend = of->options.addend, *bias = of->options.bias;
    if (addend && !pen_op_broadcasts_from(addend, out, PEN_COLUMNS))
        return pen_fail(err, PEN_ERR_ARGUMENT, "matmul: a %s addend does not broadcast to the %s output",
                        PEN_SHAPE_OF(addend), PEN_SHAPE_OF(out));
    if (bias && !pen_op_is_vector(bias, cols))
        return pen_fail(err, PEN_ERR_ARGUMENT, "matmul: a %s bias is not a vector of %u values", PEN_SHAPE_OF(bias),
                        cols);
    return PEN_OK;
}

static pen_status check(const operands *of, pen_error *err) {
    const pen_matmul_options *options = &of->options;
    PEN_TRY(PEN_OP_CHECK_FLOATS("matmul", err, of->out, of->left, of->right, options->addend, options->bias));
    if (!of->gathering)
        PEN_TRY(check_shapes(of, err));
    PEN_TRY(pen_op_check_apart("matmul", of->out, of->left, err));
    PEN_TRY(pen_op_check_apart("matmul", of->out, of->right, err));
    if (options->addend)
        PEN_TRY(pen_op_check_in_place("matmul", of->out, options->addend, err));
    if (options->bias)
        PEN_TRY(pen_op_check_in_place("matmul", of->out, options->bias, err));
    if (of->epilogue && of->epilogue->operand_count != 1)
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "matmul: an epilogue has the sums as its only operand");
    if (options->fidelity > PEN_FIDELITY_IEEE)
        return pen_fail(err, PEN_ERR_ARGUMENT, "matmul: there is no fidelity %u", options->fidelity);
    if (options->fidelity == PEN_FIDELITY_IEEE && options->bf16_sums)
        return pen_fail(err, PEN_ERR_ARGUMENT, "matmul: the fidelity IEEE has no bf16 sums");
    return PEN_OK;
}

pen_fidelity pen_matmul_fidelity(pen_format left, pen_format right, const pen_matmul_options *options) {
    pen_fidelity asked = options->fidelity;
    if (asked != PEN_FIDELITY_FULL && asked != PEN_FIDELITY_WEIGHTS)
        return asked;
    if (asked == PEN_FIDELITY_WEIGHTS && right != PEN_FP32)
        return right == PEN_BFP4 ? PEN_LOFI : right == PEN_BFP8 || pen_block_values(right) ? PEN_HIFI2 : PEN_HIFI4;
    if ((left == PEN_FP32 || right == PEN_FP32) && !options->bf16_sums)
        return PEN_FIDELITY_IEEE;
    // Passes are left out where they would multiply by bits that a block float does not have.
    if (!pen_element_bytes(left))
        return right == PEN_BFP4 ? PEN_LOFI : PEN_HIFI2;
    return right == PEN_BFP4 ? PEN_HIFI3 : PEN_HIFI4;
}

// Staging.

// Whether each matrix of `right` serves one unbroken run of the output's, which the kernels can do without a copy.
static bool serves_runs(const pen_tensor *right, const pen_tensor *out) {
    uint32_t back = PEN_FIRST_BATCH;
    while (back < PEN_MAX_RANK && pen_op_extent(right, back) == 1)
        back++;
    return pen_op_same_from(right, out, back);
}

// Replaces `*in` by a copy with the output's batch dimensions, and matrices of this size.
static pen_status expand(pen_steps *steps, const pen_tensor **in, const pen_tensor *out, const pen_tiles *matrix,
                         pen_error *err) {
    pen_tensor_spec spec = pen_op_resized(pen_op_resized(out->spec, PEN_ROWS, matrix->rows), PEN_COLUMNS, matrix->cols);
    spec.format = pen_op_element_format(*in);
    spec.order = PEN_STORE_AUTO;
    pen_tensor *copy;
    PEN_TRY(pen_steps_temporary(steps, spec, &copy, err));
    PEN_TRY(pen_lower_copy(steps, copy, *in, err));
    *in = copy;
    return PEN_OK;
}

// Replaces a right operand that holds transposes by a copy that does not.
static pen_status undo_transpose(pen_steps *steps, operands *of, pen_error *err) {
    const pen_tiles *stored = &of->right->tiles;
    pen_tensor_spec spec =
        pen_op_resized(pen_op_resized(of->right->spec, PEN_ROWS, stored->cols), PEN_COLUMNS, stored->rows);
    spec.format = pen_op_element_format(of->right);
    spec.order = PEN_STORE_TILE_ROWS;
    pen_strided view = {spec.rank};
    memcpy(view.shape, spec.shape, sizeof view.shape);
    for (size_t i = spec.rank, stride = 1; i--; stride *= spec.shape[i])
        view.strides[i] = stride;
    view.strides[spec.rank - 2] = 1;
    view.strides[spec.rank - 1] = stored->cols;
    pen_tensor *copy;
    PEN_TRY(pen_steps_temporary(steps, spec, &copy, err));
    PEN_TRY(pen_lower_copy_strided(steps, copy, of->right, &view, err));
    of->right = copy;
    of->options.transpose_right = false;
    return PEN_OK;
}

// Replaces the addend and the bias by their sum.
static pen_status merge_bias(pen_steps *steps, operands *of, pen_error *err) {
    pen_tensor_spec spec = pen_op_resized(of->options.addend->spec, PEN_COLUMNS, of->out->tiles.cols);
    spec.format = PEN_FP32;
    spec.order = PEN_STORE_AUTO;
    pen_tensor *sum;
    PEN_TRY(pen_steps_temporary(steps, spec, &sum, err));
    PEN_TRY(PEN_LOWER_FUNCTION(steps, sum, PEN_ADD, err, {of->options.addend}, {of->options.bias}));
    of->options.addend = sum;
    of->options.bias = NULL;
    return PEN_OK;
}

// A tile of one row needs no broadcast, and has no room in Dest for a higher tile to be loaded over it.
static pen_status bind_row(pen_steps *steps, const pen_tensor *out, const pen_tensor *row, pen_tiles *tiles,
                           pen_error *err) {
    return pen_op_bind_as(steps, row, pen_op_height(out) == 1 ? 1 : pen_op_height(row), tiles, err);
}

static pen_status bind_addend(pen_steps *steps, const pen_tensor *out, const pen_tensor *addend, pen_product *product,
                              pen_error *err) {
    if (pen_op_is_vector(addend, out->tiles.cols)) {
        product->addend_broadcast = pen_op_height(out) > 1 ? PEN_BROADCAST_ROW : 0;
        return bind_row(steps, out, addend, &product->addend, err);
    }
    if (!pen_op_same_shape(addend, out))
        PEN_TRY(expand(steps, &addend, out, &out->tiles, err));
    return pen_op_bind_as(steps, addend, pen_op_height(out), &product->addend, err);
}

static pen_status bind_product(pen_steps *steps, operands *of, pen_product *product, pen_error *err) {
    const pen_tensor *out = of->out;
    if (of->options.addend)
        PEN_TRY(bind_addend(steps, out, of->options.addend, product, err));
    if (of->options.bias)
        PEN_TRY(bind_row(steps, out, of->options.bias, &product->bias, err));
    if (of->left->tiles.batches != out->tiles.batches)
        PEN_TRY(expand(steps, &of->left, out, &of->left->tiles, err));
    if (!of->gathering && !serves_runs(of->right, out))
        PEN_TRY(expand(steps, &of->right, out, &of->right->tiles, err));
    PEN_TRY(pen_op_bind_as(steps, of->left, pen_op_height(out), &product->left, err));
    PEN_TRY(pen_op_stage_height(steps, &of->right, PEN_TILE, err));
    PEN_TRY(pen_steps_bind(steps, of->right, &product->right, err));
    return pen_steps_bind(steps, out, &product->out, err);
}

// The packer alone rounds BFP8 as well as the host does but for ties, and saves 1,000 cycles a tile.
static bool rounds_blocks(const operands *of) {
    pen_fidelity asked = of->options.fidelity;
    bool wants_speed = of->options.bf16_sums || (asked != PEN_FIDELITY_FULL && asked != PEN_FIDELITY_IEEE);
    return of->out->spec.format == PEN_BFP4 || (of->out->spec.format == PEN_BFP8 && !wants_speed);
}

// An epilogue whose operand is bf16 was an op of its own, which would have found the sums rounded to that.
static bool may_be_rough(const operands *of) {
    bool was_rounded = false;
    for (uint32_t i = 0; of->epilogue && i < of->epilogue->term_count; i++)
        was_rounded |= of->epilogue->terms[i].kind == PEN_TERM_OPERAND && of->epilogue->terms[i].format == PEN_BF16;
    return was_rounded && of->on_matrix_unit && of->out->spec.format != PEN_FP32;
}

// The epilogue's buffer, and the SFPU's cycles for each tile of the output.
typedef struct {
    pen_buffer buffer;
    uint32_t cycles;
} finish;

static pen_status prepare_epilogue(pen_steps *steps, const operands *of, pen_product *product, finish *needs,
                                   pen_error *err) {
    enum { CALL_CYCLES = 10, ROUNDING_CYCLES = 60 }; // for four rows of a face
    product->rounds_blocks = rounds_blocks(of);
    product->may_not_be_finite = of->epilogue || of->options.addend;
    *needs = (finish){0};
    pen_routine_site site = {of->out->spec.format == PEN_BF16 || of->options.bf16_sums ? PEN_BF16 : PEN_FP32, 1};
    site.is_rough = may_be_rough(of);
    pen_routine_cost cost = {0};
    if (of->epilogue)
        PEN_TRY(pen_routine_at(steps, of->epilogue, site, &product->epilogue, &needs->buffer, &cost, err));
    needs->cycles = (of->epilogue ? cost.cycles + CALL_CYCLES : 0) + (product->rounds_blocks ? ROUNDING_CYCLES : 0);
    needs->cycles *= 2 * pen_ceil_div(PEN_MIN(of->out->tiles.rows, pen_op_height(of->out)), 4);
    return PEN_OK;
}

// On the SFPU.

// Cycles for a tile of the depth: to spread one row of the left operand, and to multiply that row by one right tile.
enum { SPREAD_ROW_CYCLES = 170, MULTIPLY_ROW_CYCLES = 76, LOAD_CYCLES = 700 };
enum { LONGEST_PLAIN_SUM = 64 }; // tiles of the depth that are summed without totals

// The width that lets the busiest core finish soonest.
static uint32_t choose_width(const pen_tiles *out, uint32_t most, uint32_t cores) {
    uint32_t best = 1, rows = PEN_MIN(out->rows, PEN_LAYOUT_HEIGHT(out->layout));
    uint64_t least = UINT64_MAX;
    for (uint32_t width = 1; width <= PEN_MIN(most, pen_tiles_across(out)); width++) {
        uint64_t pieces = (uint64_t)pen_tiles_down_all(out) * pen_ceil_div(pen_tiles_across(out), width);
        uint64_t piece = PEN_MAX(rows * SPREAD_ROW_CYCLES, rows * width * MULTIPLY_ROW_CYCLES + LOAD_CYCLES);
        uint64_t cycles = pen_ceil_div(pieces, cores) * piece;
        best = cycles <= least ? width : best;
        least = PEN_MIN(least, cycles);
    }
    return best;
}

static pen_status lower_on_sfpu(pen_steps *steps, operands *of, pen_error *err) {
    if (of->options.transpose_right)
        PEN_TRY(undo_transpose(steps, of, err));
    PEN_TRY(pen_op_stage_input(steps, &of->left, pen_op_element_format(of->left), pen_op_height(of->left), err));
    pen_matmul_ieee_args args = {0};
    const pen_product *product = &args.product;
    PEN_TRY(bind_product(steps, of, &args.product, err));
    // Only an epilogue's rounding to bf16 keeps NaN.
    pen_expression identity;
    if (!of->epilogue && of->out->spec.format == PEN_BF16) {
        PEN_TRY(pen_activation_expression("matmul", PEN_IDENTITY, &identity, err));
        of->epilogue = &identity;
    }
    finish needs;
    PEN_TRY(prepare_epilogue(steps, of, &args.product, &needs, err));
    args.product.may_not_be_finite = true;

    uint32_t depth = of->gathering ? of->gathering->depth : pen_tiles_across(&product->left);
    args.k_block = PEN_MAX(LONGEST_PLAIN_SUM, (uint32_t)sqrt(depth));
    pen_rect allowed = pen_op_cores(steps, of->options.cores ? of->options.cores : UINT32_MAX);
    uint32_t cores = allowed.columns * allowed.rows;
    args.width = choose_width(&product->out,
                              args.k_block < depth ? PEN_IEEE_MOST_WIDTH_WITH_TOTALS : PEN_IEEE_MOST_WIDTH, cores);
    uint64_t pieces =
        (uint64_t)pen_tiles_down_all(&product->out) * pen_ceil_div(pen_tiles_across(&product->out), args.width);
    pen_launch launch = {PEN_ARGUMENTS(args),
                         .cores = pieces < cores && !of->options.cores ? pen_op_cores_for(steps, pieces) : allowed};
    launch.buffers[PEN_MATMUL_EPILOGUE] = needs.buffer;
    pen_buffer spread = {pen_layout_of(PEN_FP32, PEN_FACE), PEN_IEEE_ROW_PAIRS, 4};
    launch.buffers[PEN_IEEE_UPPER] = launch.buffers[PEN_IEEE_LOWER] = spread;
    launch.buffers[PEN_IEEE_LEFT] = (pen_buffer){product->left.layout, 1, PEN_IEEE_LEFT_PAGES};
    launch.buffers[PEN_MATMUL_RIGHT] = (pen_buffer){product->right.layout, args.width, 4};
    launch.buffers[PEN_MATMUL_OUT] = pen_op_stream(&product->out, args.width);
    if (product->addend.layout)
        launch.buffers[PEN_MATMUL_ADDEND] = pen_op_stream(&product->addend, args.width);
    if (product->bias.layout)
        launch.buffers[PEN_MATMUL_BIAS] = pen_op_stream(&product->bias, args.width);
    if (of->gathering)
        return of->gathering->record_on_sfpu(steps, of->gathering, &args, launch, err);
    return pen_op_record(steps, &pen_image_matmul_ieee, launch, err);
}

// On the matrix unit.

// The matrix unit adds a bias as it would an operand, which is quicker than loading an addend but takes fewer values.
static bool can_be_bias(pen_steps *steps, const pen_tensor *tensor, const pen_tensor *out) {
    return pen_op_is_vector(tensor, out->tiles.cols) && tensor->spec.format == PEN_BF16 &&
           (pen_op_height(tensor) == 1 || pen_op_height(out) > 1) && pen_steps_magnitude(steps, tensor) == PEN_MODERATE;
}

static bool is_relu(const pen_expression *epilogue) {
    return epilogue && epilogue->term_count == 2 && epilogue->terms[1].kind == PEN_TERM_FUNCTION &&
           epilogue->terms[1].function == PEN_RELU;
}

// Whether the term is that function of a constant and of another term, which it then becomes.
static bool peel_limit(const pen_expression *epilogue, const pen_term **term, pen_function function, double *limit) {
    if ((*term)->kind != PEN_TERM_FUNCTION || (*term)->function != function || (*term)->format == PEN_BOOL ||
        pen_value_type((*term)->domain) != PEN_FP32 || epilogue->terms[(*term)->inputs[1]].kind != PEN_TERM_CONSTANT)
        return false;
    *limit = epilogue->terms[(*term)->inputs[1]].value;
    *term = &epilogue->terms[(*term)->inputs[0]];
    return true;
}

// The limit of an epilogue that is `minimum(maximum(x, 0), limit)`, as ReLU6 is, if that is a small whole number; or 0.
static uint8_t relu_limit_of(const operands *of) {
    const pen_expression *epilogue = of->epilogue;
    const pen_term *term = epilogue ? &epilogue->terms[epilogue->term_count - 1] : NULL;
    double high, low;
    bool clamps = term && of->out->spec.format == PEN_BF16 && peel_limit(epilogue, &term, PEN_MINIMUM_OF, &high) &&
                  peel_limit(epilogue, &term, PEN_MAXIMUM_OF, &low) && term->kind == PEN_TERM_OPERAND;
    return clamps && low == 0 && high >= 1 && high <= UINT8_MAX && high == floor(high) ? (uint8_t)high : 0;
}

static pen_status lower_on_matrix_unit(pen_steps *steps, operands *of, uint8_t passes, uint8_t checks, pen_error *err) {
    const pen_tensor *addend = of->options.addend, *bias = of->options.bias;
    of->on_matrix_unit = true;
    if (addend && bias && !can_be_bias(steps, bias, of->out)) {
        PEN_TRY(merge_bias(steps, of, err));
        checks |= PEN_MATMUL_CHECK_ADDEND;
    } else if (addend && !bias && pen_op_height(of->out) > 1 && can_be_bias(steps, addend, of->out)) {
        of->options.bias = addend;
        of->options.addend = NULL;
    }
    pen_matmul_args args = {
        .passes = passes, .dest16 = of->options.bf16_sums, .checks = checks, .transposed = of->options.transpose_right};
    PEN_TRY(bind_product(steps, of, &args.product, err));
    args.product.relu_limit = relu_limit_of(of);
    args.packs_relu = (is_relu(of->epilogue) || args.product.relu_limit) && !rounds_blocks(of);
    of->epilogue = args.packs_relu ? NULL : of->epilogue;
    memcpy(args.joined, of->joined, sizeof args.joined);
    args.right_is_settled = !of->right->storage->kernels_may_write;
    if (steps->checking)
        return PEN_OK;
    finish needs;
    PEN_TRY(prepare_epilogue(steps, of, &args.product, &needs, err));
    uint32_t routine_bytes = needs.buffer.pages * needs.buffer.page_tiles * PEN_LAYOUT_BYTES(needs.buffer.layout);
    pen_matmul_problem problem = {args, .room = steps->buffer_bytes - routine_bytes, .finish_cycles = needs.cycles};
    if (of->gathering)
        return of->gathering->record_on_matrix_unit(steps, of->gathering, &problem, needs.buffer, err);
    if (of->options.cores)
        problem.cores = pen_op_cores(steps, of->options.cores);
    pen_matmul_solution solution;
    pen_matmul_solve(&steps->device->info, &problem, &solution);
    args.plan = solution.plan;
    pen_launch launch = {PEN_ARGUMENTS(args), .cores = solution.cores};
    memcpy(launch.buffers, solution.buffers, sizeof launch.buffers);
    launch.buffers[PEN_MATMUL_EPILOGUE] = needs.buffer;
    PEN_TRY(pen_op_record(steps, &pen_image_matmul, launch, err));
    pen_steps_start_early(steps);
    return PEN_OK;
}

// Whether the matrix unit may be given a tensor whose values must be within `most`. If neither the host nor the
// compiler knows them, the kernel must make the `check`.
static bool suits_matrix_unit(pen_steps *steps, const pen_tensor *tensor, pen_magnitude most, uint8_t check,
                              uint8_t *checks) {
    pen_magnitude magnitude = tensor ? pen_steps_magnitude(steps, tensor) : PEN_MODERATE;
    if (magnitude == PEN_MAGNITUDE_UNKNOWN &&
        !(most == PEN_MODERATE ? pen_op_is_moderate(tensor) : tensor->storage->bound != 0))
        *checks |= check;
    return magnitude <= most || magnitude == PEN_MAGNITUDE_UNKNOWN;
}

// An epilogue has only the SFPU's registers.
static bool fits_as_epilogue(const pen_steps *steps, const operands *of) {
    pen_steps trial;
    pen_steps_init(&trial, steps->device);
    trial.checking = true;
    pen_product product;
    finish needs;
    return prepare_epilogue(&trial, of, &product, &needs, NULL) != PEN_ERR_UNSUPPORTED;
}

static pen_status lower(pen_steps *steps, operands of, pen_error *err);

static pen_status lower_in_two_steps(pen_steps *steps, const operands *of, pen_error *err) {
    pen_tensor_spec spec = of->out->spec;
    spec.format = PEN_FP32;
    pen_tensor *sums;
    PEN_TRY(pen_steps_temporary(steps, spec, &sums, err));
    PEN_TRY(lower(steps, (operands){sums, of->left, of->right, of->options, .gathering = of->gathering}, err));
    return pen_lower_expression(steps, "matmul", of->out, of->epilogue, (const pen_tensor *[]){sums}, err);
}

static pen_status lower(pen_steps *steps, operands of, pen_error *err) {
    PEN_TRY(check(&of, err));
    if (!fits_as_epilogue(steps, &of))
        return lower_in_two_steps(steps, &of, err);
    if (!of.options.addend) {
        of.options.addend = of.options.bias;
        of.options.bias = NULL;
    }
    pen_fidelity fidelity = pen_matmul_fidelity(of.left->spec.format, of.right->spec.format, &of.options);
    uint8_t checks = 0;
    if (fidelity != PEN_FIDELITY_IEEE &&
        suits_matrix_unit(steps, of.left, PEN_MODERATE, PEN_MATMUL_CHECK_LEFT, &checks) &&
        suits_matrix_unit(steps, of.right, PEN_MODERATE, PEN_MATMUL_CHECK_RIGHT, &checks) &&
        suits_matrix_unit(steps, of.options.addend, PEN_LARGE, PEN_MATMUL_CHECK_ADDEND, &checks) &&
        suits_matrix_unit(steps, of.options.bias, PEN_LARGE, 0, &checks))
        return lower_on_matrix_unit(steps, &of, fidelity, checks, err);
    return lower_on_sfpu(steps, &of, err);
}

pen_status pen_lower_matmul(pen_steps *steps, pen_tensor *out, const pen_tensor *left, const pen_tensor *right,
                            const pen_matmul_options *options, const pen_expression *epilogue, pen_error *err) {
    operands of = {out, left, right, *options, epilogue && epilogue->term_count ? epilogue : NULL};
    return lower(steps, of, err);
}

pen_status pen_lower_gathered_matmul(pen_steps *steps, pen_tensor *out, const pen_tensor *left, const pen_tensor *right,
                                     const pen_matmul_options *options, const pen_expression *epilogue,
                                     const pen_gathering *gathering, pen_error *err) {
    operands of = {out, left, right, *options, epilogue->term_count ? epilogue : NULL, .gathering = gathering};
    return lower(steps, of, err);
}

// Several weights.

static bool can_join(pen_steps *steps, const pen_weight *weight, const pen_weight *first, const pen_tensor *part) {
    const pen_tiles *tiles = &weight->right->tiles, *like = &first->right->tiles;
    if (tiles->layout != like->layout || tiles->by_column != like->by_column || tiles->batches > 1 ||
        pen_op_height(weight->right) != PEN_TILE || pen_steps_magnitude(steps, weight->right) != PEN_MODERATE)
        return false;
    if (!weight->bias || !first->bias)
        return !weight->bias && !first->bias;
    return weight->bias->tiles.layout == first->bias->tiles.layout && can_be_bias(steps, weight->bias, part);
}

pen_status pen_lower_joined_matmuls(pen_steps *steps, pen_tensor *out, const pen_tensor *left,
                                    const pen_weight *weights, uint32_t count, const pen_matmul_options *options,
                                    const pen_expression *epilogue, pen_error *err) {
    operands whole = {out, left, weights[0].right, *options, epilogue->term_count ? epilogue : NULL};
    whole.options.bias = weights[0].bias;
    pen_fidelity fidelity = pen_matmul_fidelity(left->spec.format, whole.right->spec.format, options);
    uint8_t checks = 0;
    bool joins = fidelity != PEN_FIDELITY_IEEE && fits_as_epilogue(steps, &whole) &&
                 suits_matrix_unit(steps, left, PEN_MODERATE, PEN_MATMUL_CHECK_LEFT, &checks);
    operands parts[PEN_MATMUL_MOST_JOINED];
    for (uint32_t i = 0, first_col = 0; i < count; i++) {
        const pen_tensor *right = weights[i].right, *bias = weights[i].bias;
        pen_window window = {out->spec.rank, .tile_col = first_col};
        memcpy(window.shape, out->spec.shape, sizeof window.shape);
        window.shape[window.rank - 1] = options->transpose_right ? right->tiles.rows : right->tiles.cols;
        parts[i] = (operands){NULL, left, right, *options, whole.epilogue};
        parts[i].options.bias = bias;
        PEN_TRY(pen_steps_window(steps, out, &window, &parts[i].out, err));
        PEN_TRY(check(&parts[i], err));
        joins = joins && can_join(steps, &weights[i], weights, parts[i].out);
        if (i)
            whole.joined[i - 1] = (pen_matmul_joined){right->tiles, bias ? bias->tiles : (pen_tiles){0}, first_col};
        first_col += pen_tiles_across(&parts[i].out->tiles);
    }
    if (joins)
        return lower_on_matrix_unit(steps, &whole, fidelity, checks, err);
    for (uint32_t i = 0; i < count; i++)
        PEN_TRY(pen_lower_matmul(steps, parts[i].out, left, parts[i].right, &parts[i].options, epilogue, err));
    return PEN_OK;
}
