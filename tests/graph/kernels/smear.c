// Fills every word of a tensor's tiles, their padding too, as a careless kernel would.
#include "device/lib/kernel.h"

typedef struct {
    pen_tiles out;
    uint32_t word;
} smear_args;

PEN_WRITER void smear(const smear_args *args) {
    pen_tile tile = pen_cb_reserve(0);
    for (uint32_t at = 0; at < pen_tile_size(tile); at += sizeof(uint32_t))
        PEN_WORD(tile.address + at) = args->word;
    pen_publish();
    for (uint32_t row = 0; row < pen_tiles_down_all(&args->out); row++)
        for (uint32_t col = 0; col < pen_tiles_across(&args->out); col++)
            pen_write_tiles(&args->out, row, col, tile, 1);
    pen_wait_writes();
}
