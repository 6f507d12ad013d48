// Gathers each tap of the windows into a matrix of its own, and keeps every bit. With one tap, that picks pixels.
#include "device/kernels/convolution/gather.h"

PEN_INLINE void unfold(const pen_unfold_args *args) {
    gatherer g;
    open_side(&g, &args->source, PEN_UNFOLD_RING);
    uint32_t taps = args->out.batches, down = pen_tiles_down(&args->out);
    for (item it = my_items(&g.source); next_item(&g.source, &it);) {
        choose_item(&g, &it);
        for (uint32_t tap = 0; tap < taps; tap++) {
            // The writer has itself emptied its next page.
            gather_tap(&g,
                       PEN_IS_READER ? pen_cb_reserve(PEN_UNFOLD_PAGES).address
                                     : pen_cb_page(PEN_UNFOLD_PAGES).address + face_bytes(&g),
                       tap);
            pen_wait_reads();
            if (PEN_IS_READER)
                pen_cb_push(PEN_UNFOLD_PAGES);
            else
                pen_drain_page(PEN_UNFOLD_PAGES, &args->out, tap * down + it.row, it.col, it.cols);
        }
    }
}

PEN_READER void unfold_read(const pen_unfold_args *args) {
    unfold(args);
}

PEN_WRITER void unfold_write(const pen_unfold_args *args) {
    unfold(args);
}
