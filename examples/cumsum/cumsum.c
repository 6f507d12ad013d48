// The cumulative sum of each row, in fp32. A core takes whole rows of tiles, and keeps their totals in Dest.
#include "device/lib/kernel.h"

typedef struct {
    pen_tiles x, out;
} cumsum_args;

PEN_STREAMS(cumsum_args, 1, 1, PEN_BY_ROWS)

PEN_COMPUTE void cumsum_compute(const cumsum_args *args) {
    pen_compute_init((pen_compute_options){.scratch = true});
    PEN_FOR_MY_TILES (tile, &args->x, PEN_BY_ROWS) {
        pen_dst dst = pen_dst_acquire();
        pen_load_next(dst, 0, &tile);
        pen_scan_rows(dst, pen_dst_scratch(), tile.is_first, PEN_TILE_SUM);
        pen_pack_next(1, dst, &tile);
    }
}
