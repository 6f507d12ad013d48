// Puts the weights of narrow groups on the diagonals of tiles: see pen_lower_band.
#include "device/kernels/convolution/rearrange.h"
#include "device/lib/kernel.h"

PEN_INLINE volatile uint16_t *value_at(pen_tile tile, uint32_t row, uint32_t col) {
    return (volatile uint16_t *)(uintptr_t)tile.address +
           (pen_group_at(row) + (col & PEN_FACE_WIDTH)) * PEN_FACE_WIDTH + col % PEN_FACE_WIDTH;
}

PEN_WRITER void band_write(const pen_band_args *args) {
    pen_tile rows = pen_cb_page(PEN_BAND_ROWS), band = pen_cb_page(PEN_BAND_TILE);
    uint32_t taps = args->out.batches, width = args->weight.rows / taps, across = pen_tiles_across(&args->out);
    pen_zero_tiles(band, 1);
    PEN_FOR_MY_ITEMS (index, taps * across) {
        uint32_t tap = index / across, col = index % across, first = tap * width;
        pen_read_tiles(rows, &args->weight, first / PEN_TILE_WIDTH, col, 1, PEN_ALONG_ROW);
        pen_wait_reads();
        pen_wait_sent();
        for (uint32_t i = 0; i < width; i++)
            for (uint32_t c = 0; c < PEN_TILE_WIDTH; c++)
                *value_at(band, (c & -width) + i, c) = *value_at(rows, first % PEN_TILE_WIDTH + i, c);
        pen_publish();
        pen_write_tiles(&args->out, tap, col, band, 1);
    }
}
