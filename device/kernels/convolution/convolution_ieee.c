// A convolution in fp32 multiply-adds on the SFPU. Each mover gathers the half of each left tile that it spreads.
#include "device/kernels/convolution/convolution.h"
#include "device/kernels/convolution/gather.h"
#include "device/kernels/matmul/ieee_sums.h"

PEN_INLINE pen_tile my_half(void) {
    return pen_cb_page_ahead(PEN_IEEE_LEFT, PEN_IS_WRITER);
}

PEN_INLINE void open_half(gatherer *g, const pen_im2col *source) {
    uint32_t size = pen_tile_size(my_half());
    open_gatherer(g, source, my_half().address + size / 2, 1, size / 4);
}

PEN_INLINE void bring_operands(const pen_product *product, gatherer *g, piece p) {
    uint32_t down = pen_tiles_down(&product->out), group = p.row / down;
    uint32_t taps = g->source.y.taps * g->source.x.taps, channels = pen_tiles_across(&g->source.in);
    choose_pixels(g, group, (p.row - group * down) * PEN_TILE_WIDTH + FIRST_ROW, PEN_FACE_ROWS, 0);
    for (uint32_t channel = 0; channel < channels; channel++) {
        choose_planes(g, 2 * channel, 2);
        prefetch(g, 0);
        for (uint32_t tap = 0; tap < taps; tap++) {
            if (PEN_IS_READER)
                pen_read_tiles(pen_cb_reserve(PEN_MATMUL_RIGHT), &product->right,
                               (group * taps + tap) * channels + channel, p.col, p.width, PEN_ALONG_ROW);
            gather_tap(g, my_half().address, tap);
            pen_wait_reads();
            if (PEN_IS_READER)
                pen_cb_push(PEN_MATMUL_RIGHT);
            spread_left(p, my_half());
        }
    }
}

PEN_READER void convolution_ieee_read(const pen_convolution_ieee_args *args) {
    gatherer g;
    open_half(&g, &args->source);
    PEN_FOR_MY_ITEMS (index, count_pieces(&args->sums)) {
        piece p = find_piece(&args->sums, index);
        bring_operands(&args->sums.product, &g, p);
        bring_terms(&args->sums.product, p);
    }
}

PEN_WRITER void convolution_ieee_write(const pen_convolution_ieee_args *args) {
    gatherer g;
    routine_fetch(&args->sums.product.epilogue, PEN_MATMUL_EPILOGUE);
    open_half(&g, &args->source);
    PEN_FOR_MY_ITEMS (index, count_pieces(&args->sums)) {
        piece p = find_piece(&args->sums, index);
        if (p.rows > FIRST_ROW)
            bring_operands(&args->sums.product, &g, p);
        store_piece(&args->sums.product, p);
    }
}

PEN_COMPUTE void convolution_ieee_compute(const pen_convolution_ieee_args *args) {
    compute_pieces(&args->sums);
}
