// Tries every kind of block, page and team against a rough estimate of cycles.
#include "ops/convolution/plan.h"

#include <math.h>

#include "base/gcd.h"
#include "hw/tensix_modes.h"

// With several taps the chunk sets the order of the sums, so it must not depend on the plan.
enum { CHUNK = 4, HALF_DEST_TILES = 4, LEFT_PAGES = 3, MOST_SPAN = 64, MOST_PAGE_BYTES = 72 << 10 };

// Rough estimates, in cycles.
enum {
    PASS_CYCLES = 16,
    UNPACK_CYCLES = 18,
    PACK_CYCLES = 45,
    BLOCK_CYCLES = 350,
    ROW_CYCLES = 100, // of a page, for the compute threads
    REQUEST_CYCLES = 14,
    SEGMENT_CYCLES = 70,
    RUN_CYCLES = 70, // of a patch's row within a face
    PATCH_ROW_CYCLES = 120,
    PIECE_CYCLES = 10,
    STRIDED_TILE_CYCLES = 135,
    CHECK_CYCLES = 55,
    MAXIMUM_CYCLES = 140,
    PAGE_CYCLES = 300,
    LOAD_CYCLES = 1000,
    MULTICAST_CYCLES = 350,
    MULTICAST_BYTES_PER_CYCLE = 55,
    BANK_BYTES_PER_CYCLE = 36,
    PATCH_SLOWNESS = 2,
    POOL_BYTES_PER_CYCLE = 600, // between all cores at once
};

typedef struct {
    const pen_steps *steps;
    const pen_sliding *sliding;
    uint32_t finish_cycles;
    pen_convolution_step best;
} search;

static uint32_t count_taps(const pen_convolution_args *args) {
    return args->source.y.taps * args->source.x.taps;
}

// The tiles of the depth that so many taps of a chunk take.
static uint32_t depth_of(const pen_convolution_args *args, uint32_t taps) {
    return args->pairs_taps ? pen_ceil_div(taps, 2) : taps * args->source.chunk;
}

static uint32_t count_chunks(const pen_convolution_args *args) {
    return args->kind == PEN_DENSE ? pen_ceil_div(pen_tiles_across(&args->source.in), args->source.chunk) : 1;
}

static uint32_t count_pages(const pen_convolution_args *args) {
    return count_chunks(args) * pen_ceil_div(count_taps(args), args->plan.page_taps);
}

static uint32_t count_panels(const pen_convolution_args *args) {
    return args->product.out.batches * pen_ceil_div(pen_tiles_across(&args->product.out), args->plan.width);
}

static uint8_t find_in_place(const pen_convolution_args *args, const pen_sliding *sliding) {
    const pen_product *product = &args->product;
    uint32_t share = args->plan.share, format = PEN_LAYOUT_FORMAT(product->out.layout);
    bool writer_checks = product->may_not_be_finite && format != PEN_DATA_BF16 && format != PEN_DATA_FP32;
    if (!args->plan.follows_shards)
        return 0;
    return (pen_sliding_is_pointwise(sliding) && pen_shard_rows(&product->left) == share ? PEN_LEFT_IN_PLACE : 0) |
           (!product->addend_broadcast && pen_shard_rows(&product->addend) == share ? PEN_ADDEND_IN_PLACE : 0) |
           (writer_checks ? 0 : PEN_OUT_IN_PLACE);
}

// Patches.

// The most rows of the output's images that so many rows of tiles touch.
static uint64_t count_pieces(const pen_im2col *source, uint64_t rows) {
    uint64_t width = source->x.out;
    return PEN_MIN((rows * PEN_TILE - 1 + width - pen_gcd(PEN_TILE, width)) / width + 1, source->pixels / width);
}

// Of the replay buffer, for a row of tiles.
static uint64_t count_slots(const pen_im2col *source) {
    uint64_t breaks = count_pieces(source, 1) - 1, longest = PEN_MIN(source->x.out, PEN_TILE - 1);
    uint64_t each = pen_ceil_div(longest - PEN_MIN(longest, PEN_UNPACK_MOST_ROWS), PEN_INCREMENT_MOST_ROWS);
    return 2 + 3 * breaks + PEN_MIN(breaks * each, breaks + PEN_TILE / PEN_INCREMENT_MOST_ROWS);
}

static uint64_t count_patch_rows(const pen_im2col *source, uint64_t rows) {
    uint64_t breaks = count_pieces(source, rows) - 1, window = pen_axis_reach(&source->y) + 1,
             stride = source->y.stride;
    uint64_t images = PEN_MIN(pen_ceil_div(breaks, source->y.out), source->pixels / source->x.out / source->y.out - 1);
    return breaks * stride + window + (window > stride ? images * (window - stride) : 0);
}

static bool is_plain(const pen_im2col_axis *axis) {
    int64_t first = pen_axis_origin(axis),
            last = first + (int64_t)(axis->out - 1) * axis->stride + pen_axis_reach(axis);
    return axis->kind == PEN_AXIS_REGULAR && axis->spread == 1 && first < axis->in && last >= 0;
}

// Images in the pool can be read a few pixels at a time.
static bool needs_ring(const pen_im2col *source) {
    const pen_tiles *in = &source->in;
    bool has_whole_chunks = in->strip_pages == 1 || (in->page_tiles % source->chunk == 0 && !in->first_tile_col);
    return !in->l1_tiles || in->by_column || !has_whole_chunks;
}

// Completes `patches` but for whether they are kept. False if the unpacker cannot take the windows from them.
static bool describe_patches(pen_convolution_args *args, uint32_t span) {
    enum { MOST_WINDOWS = 1 << 13, MOST_STRIDE = 64 }; // that the unpacker's counter and its X_DIM take
    const pen_im2col *source = &args->source;
    const pen_im2col_axis *y = &source->y, *x = &source->x;
    uint32_t height = args->plan.height;
    if (!is_plain(y) || !is_plain(x) || x->stride > MOST_STRIDE || source->chunk > PEN_IM2COL_MOST_CHUNK ||
        (x->stride > 1 ? height * count_pieces(source, 1) > PEN_MOST_STRIDED_PIECES
                       : height * count_slots(source) > PEN_PIECE_SLOTS))
        return false;
    uint64_t rows = count_patch_rows(source, PEN_MIN(span * height, args->plan.share));
    uint64_t windows = x->out + pen_axis_reach(x) / x->stride;
    args->patches = (pen_patches){rows, windows * x->stride, (y->out - 1) * y->stride + pen_axis_reach(y) + 1, span};
    return rows * windows <= MOST_WINDOWS &&
           (uint64_t)args->patches.image_rows * (source->pixels / x->out / y->out) <= INT32_MAX;
}

static uint32_t count_patch_tiles(const pen_convolution_args *args) {
    uint32_t planes = args->pairs_taps ? 1 : 2 * args->source.chunk;
    return pen_ceil_div((uint64_t)planes * args->patches.rows * args->patches.row_pixels, 2 * PEN_TILE);
}

// Of a core, for each panel.
static uint32_t count_patches(const pen_convolution_args *args) {
    return pen_ceil_div(args->plan.share, (uint64_t)args->plan.height * args->patches.span) * count_chunks(args);
}

static uint32_t count_own_panels(const pen_convolution_args *args) {
    return pen_ceil_div(count_panels(args), args->plan.teams);
}

// Buffers.

static pen_buffer left_buffer(const pen_convolution_args *args) {
    const pen_convolution_plan *plan = &args->plan;
    if (plan->in_place & PEN_LEFT_IN_PLACE)
        return (pen_buffer){0};
    if (!args->patches.rows)
        return (pen_buffer){args->source.in.layout, plan->height * depth_of(args, plan->page_taps), LEFT_PAGES};
    uint64_t all = count_patches(args);
    return (pen_buffer){args->source.in.layout, count_patch_tiles(args),
                        args->patches.is_kept ? all : PEN_MIN(all * count_own_panels(args), 2)};
}

// Completes the buffers, and tells whether they fit.
static bool make_buffers(const pen_steps *steps, pen_convolution_step *step) {
    pen_convolution_args *args = &step->args;
    pen_convolution_plan *plan = &args->plan;
    const pen_product *product = &args->product;
    pen_buffer *buffers = step->launch.buffers;
    uint32_t tiles = plan->height * plan->width, pages = count_pages(args);
    uint32_t page_tiles = depth_of(args, plan->page_taps) * (args->kind == PEN_DENSE ? plan->width : 1);
    buffers[PEN_MATMUL_LEFT] = left_buffer(args);
    if (plan->in_place & PEN_LEFT_IN_PLACE) {
        buffers[PEN_CONVOLUTION_RING] = (pen_buffer){0};
    } else if (args->patches.rows && !needs_ring(&args->source)) {
        args->source.ring_rows = 0;
        buffers[PEN_CONVOLUTION_RING] = pen_ring_buffer(PEN_IM2COL_FILL_BYTES);
    }
    if (!(plan->in_place & PEN_OUT_IN_PLACE))
        buffers[PEN_MATMUL_OUT] = pen_op_stream(&product->out, tiles);
    if (product->addend.layout && !(plan->in_place & PEN_ADDEND_IN_PLACE))
        buffers[PEN_MATMUL_ADDEND] = pen_op_stream(&product->addend, tiles);
    if (product->bias.layout)
        buffers[PEN_MATMUL_BIAS] = (pen_buffer){product->bias.layout, pen_tiles_across(&product->bias), 1};
    uint64_t taken = pen_launch_buffer_bytes(&step->launch) + PEN_NOC_DRAM_READ_ALIGN;
    plan->keeps_panel = true;
    if (taken > steps->buffer_bytes || args->kind == PEN_MAXIMUM)
        return taken <= steps->buffer_bytes;
    uint64_t room = PEN_MIN((steps->buffer_bytes - taken) / page_tiles / PEN_LAYOUT_BYTES(product->right.layout),
                            PEN_MOST_WEIGHT_PAGES);
    uint64_t useful = (uint64_t)pages * count_own_panels(args);
    plan->keeps_panel = pages <= room;
    buffers[PEN_MATMUL_RIGHT] = (pen_buffer){product->right.layout, page_tiles, PEN_MIN(room, useful)};
    // Nothing starts before the first page has arrived.
    bool is_small = (uint64_t)page_tiles * PEN_LAYOUT_BYTES(product->right.layout) <= MOST_PAGE_BYTES;
    return is_small && room >= PEN_MIN(useful, 3);
}

// Estimates. Those of a panel are for the busiest core.

// For a row of tiles.
static double count_breaks(const pen_im2col *source) {
    return (double)PEN_TILE / source->x.out;
}

// A mover's cycles for a panel.
static double gather_cycles(const pen_convolution_args *args) {
    const pen_im2col *source = &args->source;
    double chunks = count_chunks(args), rounds = (double)pen_ceil_div(args->plan.share, args->plan.height);
    double planes = source->chunk * REQUEST_CYCLES, loads = rounds * chunks * LOAD_CYCLES;
    if (args->plan.in_place & PEN_LEFT_IN_PLACE)
        return 0;
    if (args->patches.rows) {
        double rows = (double)count_patches(args) * args->patches.rows / (1 + args->pairs_taps);
        double runs = 1 + (double)source->x.in / PEN_FACE;
        return loads + rows * (PATCH_ROW_CYCLES + runs * (RUN_CYCLES + planes));
    }
    double breaks = count_breaks(source), segments = PEN_MIN(2 + breaks, PEN_TILE);
    double taps = (double)depth_of(args, count_taps(args)) / source->chunk;
    bool has_runs = source->x.stride == 1 && source->x.spread == 1;
    double tap = segments * 2 * SEGMENT_CYCLES + (has_runs ? segments + breaks : PEN_TILE) * planes;
    return args->plan.share * chunks * taps * tap + loads + rounds * count_pages(args) * PAGE_CYCLES;
}

// For a tile of the left operand, and its products.
static double left_tile_cycles(const pen_convolution_args *args) {
    double cols = args->kind == PEN_DENSE ? args->plan.width : 1;
    double unpacking = PEN_MAX(cols * UNPACK_CYCLES, 3 * UNPACK_CYCLES);
    if (args->patches.rows)
        unpacking = PEN_MAX(unpacking, (args->source.x.stride > 1 ? STRIDED_TILE_CYCLES : 20) + 4 * cols +
                                           (1 + count_breaks(&args->source)) * PIECE_CYCLES);
    return PEN_MAX(unpacking, args->kind == PEN_MAXIMUM ? MAXIMUM_CYCLES : cols * PASS_CYCLES * args->passes);
}

static double overlapped(double a, double b) {
    return PEN_MAX(a, b) + PEN_MIN(a, b) / 8;
}

static double bytes_of(const pen_tiles *tiles) {
    return tiles->layout ? (double)pen_tiles_down_all(tiles) * pen_tiles_across(tiles) * PEN_LAYOUT_BYTES(tiles->layout)
                         : 0;
}

// What the cores read from one another or write there.
static double crossing_cycles(const pen_convolution_args *args) {
    const pen_product *product = &args->product;
    double readings = args->kind != PEN_DENSE ? 1 : args->patches.is_kept ? args->plan.teams : count_panels(args);
    const pen_im2col *source = &args->source;
    if (args->patches.rows) { // they overlap, and come in short pieces
        double rows = (double)args->patches.rows * source->y.in / args->patches.image_rows;
        double spans =
            (double)pen_ceil_div(pen_tiles_down(&product->out), (uint64_t)args->plan.height * args->patches.span);
        readings *= PATCH_SLOWNESS * spans * rows * source->x.in / source->in.rows;
    }
    double bytes = bytes_of(&product->left) * readings + bytes_of(&product->addend) + bytes_of(&product->out);
    return args->plan.follows_shards && pen_shard_rows(&product->left) ? 0 : bytes / POOL_BYTES_PER_CYCLE;
}

static double estimate(const search *s, const pen_convolution_args *args) {
    const pen_convolution_plan *plan = &args->plan;
    const pen_product *product = &args->product;
    bool is_dense = args->kind == PEN_DENSE;
    double pages = count_pages(args), share = plan->share, panels = count_own_panels(args);
    double depth = (double)depth_of(args, count_taps(args)) *
                   (is_dense ? (double)pen_tiles_across(&product->left) / args->source.chunk : 1);
    double rounds = (double)pen_ceil_div(plan->share, plan->height);
    double finishing = share * plan->width * (s->finish_cycles + PACK_CYCLES);
    double checking =
        args->patches.rows && args->checks & PEN_MATMUL_CHECK_LEFT
            ? 1.0 * count_patches(args) * count_patch_tiles(args) * CHECK_CYCLES / (is_dense ? count_panels(args) : 1)
            : 0;
    double products = share * (depth * left_tile_cycles(args) + pages * ROW_CYCLES) + rounds * BLOCK_CYCLES + checking;
    double computing = plan->whole_dest ? products + finishing : PEN_MAX(products, finishing);
    double gathering = gather_cycles(args), first = overlapped(computing, gathering);
    double later = args->patches.is_kept ? computing : first;
    double banks = 1.0 * BANK_BYTES_PER_CYCLE * s->steps->device->info.banks / plan->teams;
    double bytes = depth * (is_dense ? plan->width : 1) * PEN_LAYOUT_BYTES(product->right.layout);
    double weights = bytes ? bytes / PEN_MIN(MULTICAST_BYTES_PER_CYCLE, banks) + pages * MULTICAST_CYCLES : 0;
    double sending = plan->keeps_panel ? weights : weights * rounds;
    double start = PEN_MAX(weights / pages, gathering / rounds / count_chunks(args));
    return overlapped(start + overlapped(first, sending) + (panels - 1) * overlapped(later, sending),
                      crossing_cycles(args));
}

// The search.

static void consider(search *s, pen_convolution_step step) {
    if (!make_buffers(s->steps, &step))
        return;
    step.cycles = estimate(s, &step.args);
    if (step.cycles < s->best.cycles)
        s->best = step;
}

// With several chunks, a patch can serve only one block.
static void try_patches(search *s, pen_convolution_step step) {
    pen_convolution_args *args = &step.args;
    bool can_keep = args->kind == PEN_DENSE && args->product.out.batches == 1 && count_own_panels(args) > 1;
    uint32_t rounds = pen_ceil_div(args->plan.share, args->plan.height);
    if (args->kind != PEN_MAXIMUM)
        consider(s, step);
    if (args->plan.in_place & PEN_LEFT_IN_PLACE)
        return;
    for (uint32_t span = count_chunks(args) > 1 ? 1 : PEN_MIN(rounds, MOST_SPAN); span;
         span = span > 1 ? pen_ceil_div(span, 2) : 0) {
        if (!describe_patches(args, span))
            continue;
        consider(s, step);
        args->patches.is_kept = true;
        if (can_keep && count_patches(args) <= MOST_SPAN)
            consider(s, step);
    }
}

// A team has no more cores than its sender and one for each row of tiles, unless it follows the shards.
static void try_teams(search *s, pen_convolution_step step) {
    const pen_chip_info *info = &s->steps->device->info;
    pen_convolution_plan *plan = &step.args.plan;
    uint32_t down = pen_tiles_down(&step.args.product.out), rows = PEN_MIN(info->rows, down + 1);
    uint32_t columns = PEN_MIN(info->columns / plan->teams, pen_ceil_div(down + 1, rows));
    if (columns * rows < 2 || plan->teams > count_panels(&step.args))
        return;
    step.launch.cores = (pen_rect){0, 0, columns * plan->teams, rows};
    uint32_t shard = pen_shard_rows(&step.args.product.out);
    plan->follows_shards = plan->teams == 1 && shard;
    plan->share = plan->follows_shards ? shard : pen_ceil_div(down, columns * rows - 1);
    if (plan->follows_shards)
        step.launch.cores = (pen_rect){0, 0, info->columns, info->rows};
    plan->in_place = find_in_place(&step.args, s->sliding);
    plan->whole_dest = plan->height * plan->width > HALF_DEST_TILES;
    if (plan->height <= plan->share)
        try_patches(s, step);
}

// A page has all the taps, or an even part of them.
static void try_pages(search *s, pen_convolution_step step) {
    enum { MOST_PAGE_TAPS = 16 };
    uint32_t unit = step.args.pairs_taps ? 2 : 1, taps = pen_ceil_div(count_taps(&step.args), unit);
    bool pools = step.args.kind == PEN_MAXIMUM;
    for (uint32_t most = pools ? taps : PEN_MIN(taps, MOST_PAGE_TAPS); most; most = pools ? 0 : most * 2 / 3) {
        most = pen_even_piece(taps, most);
        step.args.plan.page_taps = unit * most;
        // Of numbers of teams that give each as many columns of cores, the greatest is best.
        for (uint32_t teams = PEN_MIN(s->steps->device->info.columns, count_panels(&step.args)); teams;) {
            step.args.plan.teams = teams;
            try_teams(s, step);
            teams = s->steps->device->info.columns / (s->steps->device->info.columns / teams + 1);
        }
    }
}

// A band's chunk is its panel.
static void try_blocks(search *s, pen_convolution_step step, uint32_t chunk) {
    const pen_product *product = &step.args.product;
    uint32_t kind = step.args.kind, across = pen_tiles_across(&product->out);
    uint32_t tiles = kind == PEN_MAXIMUM ? 1 : kind == PEN_BANDED ? HALF_DEST_TILES : 2 * HALF_DEST_TILES;
    for (uint32_t height = 1; height <= PEN_MIN(tiles, PEN_IM2COL_MOST_ROWS); height++)
        for (uint32_t width = PEN_MIN(tiles / height, across); width; width--) {
            width = pen_even_piece(across, width);
            step.launch.buffers[PEN_CONVOLUTION_RING] = pen_ring_buffer(pen_describe_source(
                s->steps, &product->left, s->sliding, kind == PEN_DENSE ? chunk : width, height, 1, &step.args.source));
            step.args.plan = (pen_convolution_plan){.height = height, .width = width};
            try_pages(s, step);
        }
}

bool pen_plan_convolution(const pen_steps *steps, const pen_sliding *sliding, uint32_t finish_cycles,
                          pen_convolution_step *step) {
    enum { MOST_CHUNK = 32 };
    search s = {steps, sliding, finish_cycles, {.cycles = INFINITY}};
    step->launch.buffers[PEN_MATMUL_VERDICT] = (pen_buffer){pen_layout_of(PEN_BF16, 1), 1, 1};
    uint32_t most = pen_sliding_taps(sliding) == 1 ? MOST_CHUNK : CHUNK;
    for (uint32_t chunk = CHUNK;
         chunk <= most && chunk / 2 < PEN_MAX(pen_tiles_across(&step->args.product.left), CHUNK); chunk *= 2)
        try_blocks(&s, *step, chunk);
    *step = s.best;
    return s.best.cycles < INFINITY;
}
