// Causal depthwise convolution. A core takes up to 1,024 channels of a run of rows, and slides a window of as many
// rows as there are taps down them.
#include "device/kernels/recurrent/conv.h"
#include "device/kernels/common/fragment.h"
#include "device/kernels/common/routine.h"

typedef struct {
    uint32_t batch, first, end; // rows of the batch's matrix
    uint32_t col, count;
} piece;

PEN_INLINE piece find_piece(const pen_conv_args *args, uint32_t item) {
    uint32_t pages = pen_conv_row_pages(args), runs = pen_conv_runs(args);
    uint32_t first = item / pages % runs * args->run_rows, col = item % pages * PEN_CONV_PAGE_TILES;
    return (piece){item / pages / runs, first, pen_min(first + args->run_rows, args->in.rows), col,
                   pen_min(PEN_CONV_PAGE_TILES, pen_tiles_across(&args->in) - col)};
}

PEN_INLINE uint32_t history(const pen_conv_args *args) {
    return args->weight.rows - 1;
}

// Reads one row. Rows are numbered through the state and then the input.
PEN_FUNCTION void read_row(const pen_conv_args *args, pen_tile to, piece p, uint32_t row) {
    uint32_t before = history(args);
    if (row >= before)
        pen_read_tiles(to, &args->in, p.batch * args->in.rows + row - before, p.col, p.count, PEN_ALONG_ROW);
    else if (args->state.layout && pen_evaluate(args->position))
        pen_read_tiles(to, &args->state, p.batch * before + row, p.col, p.count, PEN_ALONG_ROW);
    else
        pen_zero_tiles(to, p.count);
    pen_wait_reads();
}

// Makes the state the last rows seen. Each comes from a later row, so none is overwritten before it has been read.
PEN_INLINE void advance_state(const pen_conv_args *args, piece p) {
    pen_tile carry = pen_cb_page(PEN_CONV_CARRY);
    for (uint32_t row = 0; row < history(args); row++) {
        read_row(args, carry, p, args->in.rows + row);
        pen_publish();
        pen_write_tiles(&args->state, p.batch * history(args) + row, p.col, carry, p.count);
        pen_wait_sent();
    }
}

PEN_READER void conv_read(const pen_conv_args *args) {
    PEN_FOR_MY_ITEMS (item, pen_conv_pieces(args)) {
        piece p = find_piece(args, item);
        for (uint32_t tap = 0; tap < args->weight.rows; tap++)
            pen_fill_page(PEN_CONV_WEIGHT, &args->weight, tap, p.col, p.count);
        if (args->bias.layout)
            pen_fill_page(PEN_CONV_BIAS, &args->bias, 0, p.col, p.count);
        for (uint32_t row = p.first; row < p.end + history(args); row++) {
            read_row(args, pen_cb_reserve(PEN_CONV_WINDOW), p, row);
            pen_cb_push(PEN_CONV_WINDOW);
        }
    }
}

// Adds the product of the two slots after `sums` to it, or if `starts` puts it there.
PEN_INLINE void add_products(pen_dst sums, uint32_t rows, bool starts) {
    const pen_vreg sum = PEN_V0, value = PEN_V1, weight = PEN_V2, product = PEN_V3;
    pen_sfpu_begin();
    pen_sfpu_copy(sum, PEN_ZERO);
    PEN_FOR_VECTORS (at, rows) {
        if (!starts)
            pen_sfpu_load(sum, sums + at);
        pen_sfpu_load(value, slot(sums, 1) + at);
        pen_sfpu_load(weight, slot(sums, 2) + at);
        pen_sfpu_mad(product, value, weight, sum);
        pen_sfpu_store(sums + at, product);
    }
}

PEN_INLINE void convolve_row(const pen_conv_args *args, fragment p) {
    pen_tile out = pen_cb_reserve(PEN_CONV_OUT);
    pen_dst dst = pen_dst_acquire();
    if (args->bias.layout)
        load_fragment(dst, pen_cb_wait(PEN_CONV_BIAS), 0, p, 0);
    for (uint32_t tap = 0; tap < args->weight.rows; tap++) {
        load_fragment(slot(dst, 1), pen_cb_peek(PEN_CONV_WINDOW, tap), 0, p, 0);
        load_fragment(slot(dst, 2), pen_cb_peek(PEN_CONV_WEIGHT, tap), 0, p, 0);
        if (PEN_IS_MATH)
            add_products(dst, p.rows, !tap && !args->bias.layout);
    }
    pen_cb_pop(PEN_CONV_WINDOW);
    if (PEN_IS_MATH && args->activation.words)
        routine_run(&args->activation, PEN_CONV_ROUTINE, dst, p.rows, in_place());
    pack_fragment(fragment_tile(out, 0, true), dst, p);
    pen_cb_push(PEN_CONV_OUT);
}

PEN_COMPUTE void conv_compute(const pen_conv_args *args) {
    pen_compute_init((pen_compute_options){0});
    routine_open(&args->activation, PEN_CONV_ROUTINE);
    PEN_FOR_MY_ITEMS (item, pen_conv_pieces(args)) {
        piece p = find_piece(args, item);
        for (uint32_t row = p.first; row < p.end; row++)
            convolve_row(args, find_fragment(&args->out, 1, args->out.cols - p.col * PEN_TILE_WIDTH, true));
        for (uint32_t row = 0; row < history(args); row++)
            pen_cb_pop(PEN_CONV_WINDOW);
        for (uint32_t tap = 0; tap < args->weight.rows; tap++)
            pen_cb_pop(PEN_CONV_WEIGHT);
        if (args->bias.layout)
            pen_cb_pop(PEN_CONV_BIAS);
    }
}

PEN_WRITER void conv_write(const pen_conv_args *args) {
    routine_fetch(&args->activation, PEN_CONV_ROUTINE);
    PEN_FOR_MY_ITEMS (item, pen_conv_pieces(args)) {
        piece p = find_piece(args, item);
        for (uint32_t row = p.first; row < p.end; row++)
            pen_drain_page(PEN_CONV_OUT, &args->out, p.batch * args->out.rows + row, p.col, p.count);
        if (args->state.layout && !p.first) // the reader has finished with the old state by now
            advance_state(args, p);
    }
}
