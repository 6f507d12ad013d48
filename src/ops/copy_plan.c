// Chooses the pages in which the copy kernel assembles its output, so that both its reads and its writes are long.
#include "ops/copy_plan.h"

#include "ops/op.h"

extern const pen_image pen_image_copy;

enum { PAGE_BYTES = 32 << 10, DEEP_PAGE_BYTES = 64 << 10, OUT_BUFFER_BYTES = 160 << 10, MOST_PERIOD = 32 };

// What adding `unit` to the output's number does. Steps in the source are told in the rows and columns of `source`.
static pen_copy_axis find_axis(const pen_copy_args *args, const pen_tiles *source, uint64_t unit) {
    pen_copy_axis axis = {unit, UINT32_MAX, .period = 1};
    uint64_t place = 1;
    int64_t scale = 1;
    for (uint32_t d = 0; d < args->rank && unit % place == 0; place *= args->digits[d++].extent) {
        const pen_copy_digit *digit = &args->digits[d];
        if (unit / place < digit->extent) {
            int64_t step = (int64_t)(unit / place) * digit->stride * scale, cols = source->cols, rows = source->rows;
            axis.dim = step % cols ? PEN_COPY_COL : step / cols % rows ? PEN_COPY_ROW : PEN_COPY_BATCH;
            step /= axis.dim == PEN_COPY_COL ? 1 : axis.dim == PEN_COPY_ROW ? cols : cols * rows;
            axis.digit = d;
            axis.step = (int32_t)step;
            bool is_looked_up = args->mode == PEN_COPY_INDEXED && d == args->special;
            // A stride of 2^31 or more, which only such a source has, looks negative.
            bool may_wrap = digit->stride < 0 && source->batches * rows * cols > INT32_MAX;
            axis.digit_step = axis.step == step && !is_looked_up && !may_wrap ? unit / place : UINT32_MAX;
            break;
        }
        scale = args->mode == PEN_COPY_JOINS && d == args->special ? digit->extent : scale;
    }
    return axis;
}

// Whether an axis takes several values from each source tile along `dim`.
static bool is_dense(const pen_copy_axis *axis, uint32_t dim) {
    return axis->digit_step != UINT32_MAX && axis->dim == dim && axis->step && abs(axis->step) < PEN_FACE;
}

// The step in the output that goes most densely along a dimension of the source. Its `unit` is 0 if none does.
static pen_copy_axis find_dense_axis(const pen_copy_args *args, const pen_tiles *source, uint32_t dim) {
    pen_copy_axis best = {0};
    uint64_t place = 1, wanted = dim == PEN_COPY_COL ? 1 : source->cols;
    for (uint32_t d = 0; d < args->rank; place *= args->digits[d++].extent) {
        uint64_t stride = llabs(args->digits[d].stride);
        pen_copy_axis axis = find_axis(args, source, place * (stride && stride < wanted ? wanted / stride : 1));
        if (is_dense(&axis, dim) && (!best.unit || abs(axis.step) < abs(best.step)))
            best = axis;
    }
    return best;
}

// Makes a step of `unit` the one from layer to layer, if it cuts the output evenly and at the edges of tiles.
static bool try_layers(pen_copy_args *args, const pen_copy_axis *axis) {
    uint32_t grains[PEN_COPY_DIMS] = {PEN_TILE, PEN_LAYOUT_HEIGHT(args->out.layout), 1};
    uint64_t unit = axis->unit;
    for (uint32_t dim = 0; dim < PEN_COPY_DIMS; unit /= args->shape[dim++]) {
        if (unit < args->shape[dim] && unit % grains[dim] == 0 && args->shape[dim] % unit == 0) {
            args->axes[PEN_COPY_DEEP] = *axis;
            args->layer_dim = dim;
            args->layers = args->shape[dim] / unit;
            args->shape[dim] = unit;
            return true;
        }
        if (unit % args->shape[dim])
            break;
    }
    return false;
}

// Or makes it the step along the page's rows or columns, where it passes only a few.
static bool try_period(pen_copy_args *args, const pen_copy_axis *axis) {
    uint32_t cols = args->out.cols, along = axis->unit < cols ? PEN_COPY_ACROSS : PEN_COPY_DOWN;
    uint32_t period = along == PEN_COPY_ACROSS ? axis->unit : axis->unit / cols;
    if ((along == PEN_COPY_DOWN && axis->unit % cols) || period > (along == PEN_COPY_ACROSS ? 4 : MOST_PERIOD) ||
        period >= args->shape[along])
        return false;
    args->axes[along] = *axis;
    args->axes[along].period = period;
    return true;
}

// If a page's rows are short runs that lie side by side in the source, as a picture's patches do, their length; else 0.
static uint32_t run_length(const pen_copy_args *args) {
    enum { SHORTEST = 5 };
    const pen_copy_axis *across = &args->axes[PEN_COPY_ACROSS], *down = &args->axes[PEN_COPY_DOWN];
    uint32_t length = args->digits[across->digit].extent;
    bool has_runs = across->dim == PEN_COPY_COL && across->step == 1 && across->period == 1 && down->period == 1 &&
                    down->digit_step != UINT32_MAX && down->dim == PEN_COPY_COL && down->step == (int32_t)length;
    return has_runs && length >= SHORTEST && length < PEN_TILE && (args->layers == 1 || length == PEN_FACE) ? length
                                                                                                            : 0;
}

// A page should use most of each source tile that it reads. If its rows and columns do not run along both dimensions of
// those tiles, it gets a third axis that does.
static void choose_axes(pen_copy_args *args, const pen_tiles *source) {
    args->axes[PEN_COPY_ACROSS] = find_axis(args, source, 1);
    args->axes[PEN_COPY_DOWN] = find_axis(args, source, args->out.cols);
    args->axes[PEN_COPY_DEEP].period = args->layers = 1;
    uint32_t last = PEN_LAYOUT_HEIGHT(source->layout) == 1 ? PEN_COPY_COL : PEN_COPY_ROW;
    for (uint32_t dim = PEN_COPY_COL; dim <= last && args->mode != PEN_COPY_JOINS; dim++) {
        if ((args->shape[PEN_COPY_COL] > 1 && is_dense(&args->axes[PEN_COPY_ACROSS], dim)) ||
            (args->shape[PEN_COPY_ROW] > 1 && is_dense(&args->axes[PEN_COPY_DOWN], dim)))
            continue;
        pen_copy_axis axis = find_dense_axis(args, source, dim);
        if (axis.unit == PEN_FACE && run_length(args) == PEN_FACE) // a layer is a whole tile wide
            axis = find_axis(args, source, PEN_TILE);
        if (axis.unit && (try_layers(args, &axis) || try_period(args, &axis)))
            return;
    }
}

// Whether a block can never have two rows of a page.
static bool has_single_rows(const pen_copy_args *args) {
    const pen_copy_axis *across = &args->axes[PEN_COPY_ACROSS], *down = &args->axes[PEN_COPY_DOWN];
    return args->shape[PEN_COPY_ROW] == 1 || down->digit_step == UINT32_MAX ||
           (down->step && down->dim == across->dim && across->step && args->shape[PEN_COPY_COL] > 1 &&
            !run_length(args));
}

static bool can_go_by_rows(const pen_copy_args *args) {
    const pen_copy_axis *across = &args->axes[PEN_COPY_ACROSS];
    bool has_constant = false;
    for (uint32_t d = 0; d < args->rank; d++)
        has_constant |= args->digits[d].begin || args->digits[d].end < args->digits[d].extent;
    return has_single_rows(args) && !has_constant && args->value_bytes && args->layers == 1 &&
           args->axes[PEN_COPY_DOWN].period == 1 && across->period == 1 && across->digit == 0 &&
           across->digit_step == 1 && across->dim == PEN_COPY_COL && across->step == 1;
}

// Roughly the cycles that a core spends on a page. They are fitted to the cycle model, and only choose among shapes.
static uint64_t page_cycles(const pen_copy_args *args, const pen_tiles *source, uint32_t tiles, uint32_t rows,
                            uint32_t layers) {
    enum { PAGE = 800, BLOCK = 1600, ROW = 800, TRANSFER = 130, SCATTERED_READ = 250 };
    uint32_t height = PEN_LAYOUT_HEIGHT(args->out.layout);
    uint64_t blocks = has_single_rows(args) ? rows : args->axes[PEN_COPY_DOWN].period;
    if (run_length(args))
        blocks = pen_ceil_div((uint64_t)tiles * PEN_TILE, run_length(args)) *
                 (rows / args->digits[args->axes[PEN_COPY_DOWN].digit].extent + 1);
    uint64_t cycles = PAGE + blocks * args->axes[PEN_COPY_ACROSS].period * (args->by_rows ? ROW : BLOCK);
    cycles += (uint64_t)PEN_LAYOUT_BYTES(args->out.layout) * tiles * rows * layers / height; // a byte in each cycle
    if (args->layers > 1 && (args->axes[PEN_COPY_ACROSS].dim == PEN_COPY_BATCH ||
                             (rows > 1 && args->axes[PEN_COPY_DOWN].dim == PEN_COPY_BATCH)))
        cycles += (uint64_t)tiles * PEN_TILE * SCATTERED_READ;
    if (!args->by_rows && (height == 1 || PEN_LAYOUT_HEIGHT(source->layout) == 1))
        cycles += (uint64_t)rows * 2 * TRANSFER;
    return cycles + (rows < height ? tiles * TRANSFER : 0);
}

// A page's depth counts its layers, its periods or its rows. Layers and rows go by powers of two, so that pages end
// where tiles do. 0 if there is no smaller depth to try.
static uint32_t next_depth(const pen_copy_args *args, uint32_t depth) {
    if (args->by_rows || args->layers > 1)
        return depth / 2;
    return args->axes[PEN_COPY_DOWN].period > 1 ? depth * 7 / 8 : 0;
}

// Larger pages make longer transfers, and smaller ones share the work more evenly. Returns the bytes of a page.
static uint32_t choose_page(pen_copy_args *args, const pen_tiles *source, uint32_t cores) {
    uint32_t height = PEN_LAYOUT_HEIGHT(args->out.layout), across = pen_ceil_div(args->shape[PEN_COPY_COL], PEN_TILE);
    uint32_t period = args->axes[PEN_COPY_DOWN].period, size = PEN_LAYOUT_BYTES(args->out.layout), chosen = 0;
    bool is_deep = args->layers > 1 || period > 1;
    uint64_t best = UINT64_MAX;
    for (uint32_t depth = PEN_COPY_MOST_LAYERS; depth; depth = next_depth(args, depth)) {
        uint32_t layers = PEN_MIN(depth, args->layers), rows = period > 1 || args->by_rows ? depth * period : PEN_TILE;
        if (!args->by_rows)
            rows = pen_round_up(PEN_MIN(rows, args->shape[PEN_COPY_ROW]), height);
        uint32_t real_rows = PEN_MIN(rows, args->shape[PEN_COPY_ROW]);
        uint32_t column_bytes = layers * pen_ceil_div(real_rows, height) * size;
        uint64_t others = pen_ceil_div(args->layers, layers) * args->shape[PEN_COPY_BATCH] *
                          pen_ceil_div(args->shape[PEN_COPY_ROW], rows);
        uint32_t most = PEN_MIN(across, (is_deep ? DEEP_PAGE_BYTES : PAGE_BYTES) / column_bytes);
        if (args->by_rows) // a row of the page, and one tile more, must fit among the staged tiles
            most = PEN_MIN(most, PEN_COPY_STAGED_BYTES / pen_tile_bytes(PEN_FP32) * 3);
        for (uint32_t tiles = 1; tiles <= most; tiles += tiles / 16 + 1) {
            uint64_t pages = others * pen_ceil_div(across, tiles);
            uint64_t time = (2 * pen_ceil_div(pages, cores) + 1) *
                            page_cycles(args, source, tiles, has_single_rows(args) ? real_rows : rows, layers);
            if (time < best) {
                best = time;
                chosen = tiles * column_bytes;
                args->pages = pages;
                args->page_shape[PEN_COPY_COL] = tiles * PEN_TILE;
                args->page_shape[PEN_COPY_ROW] = rows;
                args->page_layers = layers;
            }
        }
    }
    return chosen;
}

static pen_buffer pages_of(uint32_t bytes, uint32_t pages) {
    pen_layout halves = pen_layout_of(PEN_BF16, 1);
    return (pen_buffer){halves, bytes / PEN_LAYOUT_BYTES(halves), pages};
}

// All the tensors have one format.
static pen_status record(pen_steps *steps, pen_tensor *out, pen_copy_args *args, pen_error *err) {
    PEN_TRY(pen_steps_bind(steps, out, &args->out, err));
    if (steps->checking)
        return PEN_OK;
    // Joined sources differ in shape, but a step along the output's columns or rows is one along theirs.
    pen_tiles source = args->mode == PEN_COPY_JOINS ? args->out : args->sources[0].tiles;
    source.layout = args->sources[0].tiles.layout;
    if (pen_op_height(out) == 1) {
        args->out.rows *= args->out.batches;
        args->out.batches = 1;
    }
    args->shape[PEN_COPY_COL] = args->out.cols;
    args->shape[PEN_COPY_ROW] = args->out.rows;
    args->shape[PEN_COPY_BATCH] = args->out.batches;
    args->value_bytes =
        pen_element_bytes(out->spec.format) ? PEN_LAYOUT_BYTES(pen_layout_of(out->spec.format, 1)) / PEN_TILE : 0;
    choose_axes(args, &source);
    bool is_look_up = args->mode == PEN_COPY_INDEXED && source.batches == 1 && source.cols == args->out.cols &&
                      args->rank == 2 && args->digits[0].extent == source.cols;
    args->by_rows = !can_go_by_rows(args) ? 0 : is_look_up ? PEN_COPY_BY_INDEXED_ROWS : PEN_COPY_BY_ROWS;
    uint32_t page_bytes = PEN_COPY_HEADER_BYTES + choose_page(args, &source, pen_device_tiles(steps->device));
    pen_launch launch = {
        .cores = pen_op_cores_for(steps, args->pages),
        .buffers = {[PEN_COPY_OUT] = pages_of(page_bytes, OUT_BUFFER_BYTES / page_bytes),
                    [PEN_COPY_STAGING] = pages_of(PEN_COPY_LIST_BYTES + PEN_COPY_STAGED_BYTES, PEN_COPY_STAGING_PAGES)},
        PEN_ARGUMENTS(*args)};
    if (args->mode == PEN_COPY_INDEXED)
        launch.buffers[PEN_COPY_INDICES] = pen_op_scratch(PEN_NOC_DRAM_READ_ALIGN);
    return pen_op_record(steps, &pen_image_copy, launch, err);
}

// Whether every tile of the output is the source's at the same place.
static bool copies_tiles(const pen_tensor *out, const pen_tensor *in, const pen_copy_args *args) {
    const pen_copy_digit *digit = args->digits;
    return out->spec.format == in->spec.format && pen_op_same_shape(out, in) && args->mode == PEN_COPY_PLAIN &&
           args->rank == 1 && digit->stride == 1 && !digit->begin && digit->end == digit->extent;
}

pen_status pen_copy_record(const char *op, pen_steps *steps, pen_tensor *out, const pen_tensor *const *sources,
                           uint32_t count, pen_copy_args args, pen_error *err) {
    if (!args.rank)
        pen_copy_add_digit(&args, 1, 1);
    pen_format format = copies_tiles(out, sources[0], &args) ? out->spec.format : pen_op_element_format(sources[0]);
    for (uint32_t i = 0; i < count; i++) {
        const pen_tensor *in = sources[i];
        PEN_TRY(pen_op_check_movable(op, in, err));
        PEN_TRY(pen_op_check_apart(op, out, in, err));
        if (PEN_MAX(pen_spec_values(&in->spec), pen_spec_values(&out->spec)) > UINT32_MAX)
            return pen_fail(err, PEN_ERR_RANGE, "%s: a copy takes fewer than 2^32 values, not %s into %s", op,
                            PEN_SHAPE_OF(in), PEN_SHAPE_OF(out));
        PEN_TRY(pen_op_stage_input(steps, &in, format, pen_op_height(in), err));
        PEN_TRY(pen_steps_bind(steps, in, &args.sources[i].tiles, err));
    }
    pen_tensor *staged;
    PEN_TRY(pen_op_stage_output(steps, out, format, pen_op_height(out), &staged, err));
    PEN_TRY(record(steps, staged, &args, err));
    return staged == out ? PEN_OK : pen_op_convert(steps, out, staged, err);
}
