// A convolution as a product whose left operand is gathered: its plan, by rough estimates of cycles, and its step.
#include <math.h>
#include <string.h>

#include "device/kernels/convolution/convolution.h"
#include "ops/convolution/gather.h"

extern const pen_image pen_image_convolution, pen_image_convolution_ieee;

_Static_assert(sizeof(pen_convolution_args) <= PEN_ARGUMENT_BYTES, "a step must hold the arguments");

typedef struct {
    pen_gathering gathering;
    const pen_sliding *sliding;
} convolution;

// The chunk sets the order of the sums, so it must not depend on the plan.
enum { CHUNK = 4, HALF_DEST_TILES = 4, PAGE_BYTES = 40 << 10, LEFT_PAGES = 3 };

// Cycles, fitted to the model.
enum {
    PASS_CYCLES = 16,
    UNPACK_CYCLES = 18,
    PACK_CYCLES = 60,
    REQUEST_CYCLES = 16,
    SEGMENT_CYCLES = 70,
    PAGE_CYCLES = 250,
    PREFETCH_CYCLES = 800,
    MULTICAST_BYTES_PER_CYCLE = 36,
    BANK_BYTES_PER_CYCLE = 36,
};

typedef struct {
    pen_convolution_args args;
    pen_launch launch;
    double cycles;
} candidate;

static uint32_t count_taps(const pen_convolution_args *args) {
    return args->source.y.taps * args->source.x.taps;
}

// The tiles of the depth that so many taps of a chunk take.
static uint32_t depth_of(const pen_convolution_args *args, uint32_t taps) {
    return args->pairs_taps ? pen_ceil_div(taps, 2) : taps * args->source.chunk;
}

static uint32_t count_chunks(const pen_convolution_args *args) {
    return pen_ceil_div(pen_tiles_across(&args->source.in), args->source.chunk);
}

static uint32_t count_pages(const pen_convolution_args *args) {
    return count_chunks(args) * pen_ceil_div(count_taps(args), args->plan.page_taps);
}

static uint32_t count_panels(const pen_convolution_args *args) {
    return args->product.out.batches * pen_ceil_div(pen_tiles_across(&args->product.out), args->plan.width);
}

// Completes the blocks' pages and buffers, and tells whether they fit.
static bool make_buffers(const pen_steps *steps, candidate *c) {
    pen_convolution_args *args = &c->args;
    pen_convolution_plan *plan = &args->plan;
    const pen_product *product = &args->product;
    pen_buffer *buffers = c->launch.buffers;
    uint32_t right_bytes = plan->width * PEN_LAYOUT_BYTES(product->right.layout), tiles = plan->height * plan->width;
    uint32_t widest = PEN_MAX(plan->height * PEN_LAYOUT_BYTES(product->left.layout), right_bytes);
    uint32_t unit = args->pairs_taps ? 2 : 1, most = PEN_MAX(PAGE_BYTES / (widest * args->source.chunk), 1);
    plan->page_taps = unit * pen_even_piece(pen_ceil_div(count_taps(args), unit), most);
    uint32_t depth = depth_of(args, plan->page_taps), pages = count_pages(args);
    buffers[PEN_MATMUL_LEFT] = (pen_buffer){product->left.layout, plan->height * depth, LEFT_PAGES};
    buffers[PEN_MATMUL_OUT] = pen_op_stream(&product->out, tiles);
    if (product->addend.layout)
        buffers[PEN_MATMUL_ADDEND] = pen_op_stream(&product->addend, tiles);
    if (product->bias.layout)
        buffers[PEN_MATMUL_BIAS] = pen_op_stream(&product->bias, plan->width);
    uint64_t taken = pen_launch_buffer_bytes(&c->launch) + PEN_NOC_DRAM_READ_ALIGN;
    uint64_t room = taken < steps->buffer_bytes ? (steps->buffer_bytes - taken) / (depth * right_bytes) : 0;
    uint64_t useful = PEN_MAX((uint64_t)pages * pen_ceil_div(count_panels(args), plan->teams), 2);
    plan->keeps_panel = pages <= room;
    buffers[PEN_MATMUL_RIGHT] = (pen_buffer){product->right.layout, depth * plan->width, PEN_MIN(room, useful)};
    return room >= 2;
}

// A mover's cycles for one tap of one chunk, for a row of tiles.
static double gather_cycles(const pen_im2col *source) {
    double breaks = (double)PEN_TILE / source->x.out, segments = PEN_MIN(2 + breaks, PEN_TILE);
    bool has_runs = source->x.stride == 1 && source->x.spread == 1;
    double requests = has_runs ? segments + (source->x.offset ? breaks : 0) : PEN_TILE;
    return segments * SEGMENT_CYCLES + requests * source->chunk * REQUEST_CYCLES;
}

static double estimate(const pen_chip_info *info, const pen_convolution_args *args, uint32_t share, uint32_t finish) {
    const pen_convolution_plan *plan = &args->plan;
    double chunks = count_chunks(args), depth = chunks * depth_of(args, count_taps(args)), rounds = plan->rounds;
    double finishing = (double)share * plan->width * (finish + PACK_CYCLES);
    double products = share * depth * plan->width * PEN_MAX(PASS_CYCLES * args->passes, UNPACK_CYCLES);
    double computing = plan->whole_dest ? products + finishing : PEN_MAX(products, finishing);
    double gathering = share * depth / args->source.chunk * gather_cycles(&args->source) +
                       rounds * (count_pages(args) * PAGE_CYCLES + chunks * PREFETCH_CYCLES);
    double round = (PEN_MAX(computing, gathering) + PEN_MIN(computing, gathering) / 8) / rounds;
    double bytes = depth * plan->width * PEN_LAYOUT_BYTES(args->product.right.layout);
    double weights = bytes / PEN_MIN(MULTICAST_BYTES_PER_CYCLE, 1.0 * BANK_BYTES_PER_CYCLE * info->banks / plan->teams);
    double fed = PEN_MAX(round, weights) + PEN_MIN(round, weights) / 8;
    return (double)pen_ceil_div(count_panels(args), plan->teams) *
           (fed + (rounds - 1) * (plan->keeps_panel ? round : fed));
}

// A team has no more cores than its sender and one for each row of tiles.
static void try_plan(const pen_steps *steps, candidate c, uint32_t finish, candidate *best) {
    const pen_chip_info *info = &steps->device->info;
    pen_convolution_plan *plan = &c.args.plan;
    uint32_t down = pen_tiles_down(&c.args.product.out), rows = PEN_MIN(info->rows, down + 1);
    uint32_t columns = PEN_MIN(info->columns / plan->teams, pen_ceil_div(down + 1, rows));
    if (columns * rows < 2 || plan->teams > count_panels(&c.args))
        return;
    uint32_t share = pen_ceil_div(down, columns * rows - 1);
    plan->rounds = pen_ceil_div(share, plan->height);
    plan->whole_dest = plan->height * plan->width > HALF_DEST_TILES;
    c.launch.cores = (pen_rect){0, 0, columns * plan->teams, rows};
    if (plan->height > share || !make_buffers(steps, &c))
        return;
    c.cycles = estimate(info, &c.args, share, finish);
    if (c.cycles < best->cycles)
        *best = c;
}

static pen_status record_on_matrix_unit(pen_steps *steps, const pen_gathering *self, const pen_matmul_problem *problem,
                                        pen_buffer epilogue, pen_error *err) {
    const pen_sliding *sliding = ((const convolution *)self)->sliding;
    const pen_matmul_args *given = &problem->args;
    const pen_product *product = &given->product;
    bool right_has_halves = product->right.layout == pen_layout_of(PEN_BF16, PEN_TILE) ||
                            product->right.layout == pen_layout_of(PEN_FP32, PEN_TILE);
    candidate c = {{*product, .covering_tap = pen_sliding_own_tap(sliding), given->passes, given->checks,
                    given->packs_relu, given->right_is_settled, product->left.cols <= PEN_FACE && right_has_halves}};
    candidate best = {.cycles = INFINITY};
    c.launch.buffers[PEN_MATMUL_EPILOGUE] = epilogue;
    c.launch.buffers[PEN_MATMUL_VERDICT] = (pen_buffer){pen_layout_of(PEN_BF16, 1), 1, 1};
    for (uint32_t height = 1; height <= PEN_IM2COL_MOST_ROWS; height++) {
        c.launch.buffers[PEN_CONVOLUTION_RING] =
            pen_ring_buffer(pen_describe_source(steps, &product->left, sliding, CHUNK, height, 1, &c.args.source));
        for (uint32_t width = PEN_MIN(2 * HALF_DEST_TILES / height, pen_tiles_across(&product->out)); width; width--)
            for (uint32_t teams = 1; teams <= steps->device->info.columns; teams++) {
                c.args.plan = (pen_convolution_plan){teams, .height = height, width};
                try_plan(steps, c, problem->finish_cycles, &best);
            }
    }
    if (best.cycles == INFINITY)
        return pen_fail(err, PEN_ERR_RANGE, "convolution: it needs two cores, and more of their L1 than is free");
    best.launch.arguments = &best.args;
    best.launch.argument_bytes = sizeof best.args;
    PEN_TRY(pen_op_record(steps, &pen_image_convolution, best.launch, err));
    pen_steps_start_early(steps);
    return PEN_OK;
}

static pen_status record_on_sfpu(pen_steps *steps, const pen_gathering *self, const pen_matmul_ieee_args *sums,
                                 pen_launch launch, pen_error *err) {
    pen_convolution_ieee_args args = {*sums};
    const pen_tiles *in = &sums->product.left;
    uint32_t bytes = pen_describe_source(steps, in, ((const convolution *)self)->sliding, 1, 1, 2, &args.source);
    launch.buffers[PEN_IEEE_LEFT] = (pen_buffer){in->layout, 1 + pen_ceil_div(bytes, PEN_LAYOUT_BYTES(in->layout)), 2};
    args.sums.product.left.cols = self->depth * PEN_TILE;
    launch.arguments = &args;
    launch.argument_bytes = sizeof args;
    return pen_op_record(steps, &pen_image_convolution_ieee, launch, err);
}

pen_status pen_lower_convolution(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                                 const pen_sliding *sliding, const pen_matmul_options *options,
                                 const pen_expression *epilogue, pen_error *err) {
    if (pen_sliding_is_pointwise(sliding))
        return pen_lower_matmul(steps, out, in, weight, options, epilogue, err);
    uint64_t depth = (uint64_t)pen_sliding_taps(sliding) * pen_tiles_across(&in->tiles);
    if (depth >= UINT32_MAX / PEN_TILE)
        return pen_fail(err, PEN_ERR_RANGE, "convolution: a window has 2^32 values or more");
    convolution gathered = {{depth, record_on_matrix_unit, record_on_sfpu}, sliding};
    pen_tensor *staged;
    PEN_TRY(pen_op_stage_input(steps, &in, pen_op_element_format(in), pen_op_height(in), err));
    PEN_TRY(pen_op_stage_output(steps, out, out->spec.format, PEN_TILE, &staged, err));
    PEN_TRY(pen_lower_gathered_matmul(steps, staged, in, weight, options, epilogue, &gathered.gathering, err));
    return pen_lower_copy(steps, out, staged, err);
}
