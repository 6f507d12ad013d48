// Each tile of `x` is shifted in one of several ways, with the tile of `y` beside it, or is part of a scan.
#include "device/lib/kernel.h"

typedef struct {
    pen_tiles x, y, out;
    uint32_t job;
    int32_t by;
    uint32_t to, beside; // tiles of Dest: x is in 0 and y in 1. A `beside` of 2 is zeros
} move_args;

enum { SHIFT_ROWS, SHIFT_COLUMNS, EXCHANGE, SUM_ROWS, MAX_ROWS, SUM_COLUMNS, MAX_COLUMNS };

#define DEALING(args) ((args)->job >= SUM_COLUMNS ? PEN_BY_COLUMNS : PEN_BY_ROWS)

PEN_READER void read(const move_args *args) {
    pen_read_streams(&args->x, 2, DEALING(args));
}

PEN_COMPUTE void compute(const move_args *args) {
    pen_compute_init((pen_compute_options){.scratch = true});
    PEN_FOR_MY_TILES (tile, &args->x, DEALING(args)) {
        pen_dst x = pen_dst_acquire(), to = pen_dst_tile(x, args->to);
        pen_dst beside = args->beside == 2 ? PEN_ZERO_TILE : pen_dst_tile(x, args->beside);
        pen_load_next(x, 0, &tile);
        pen_load_next(pen_dst_tile(x, 1), 1, &tile);
        switch (args->job) {
        case SHIFT_ROWS: pen_shift_rows(to, x, beside, args->by); break;
        case SHIFT_COLUMNS: pen_shift_columns(to, x, beside, args->by); break;
        case EXCHANGE: pen_exchange(to, x, args->by); break;
        case SUM_ROWS: pen_scan_rows(x, pen_dst_scratch(), tile.is_first, PEN_TILE_SUM); break;
        case MAX_ROWS: pen_scan_rows(x, pen_dst_scratch(), tile.is_first, PEN_TILE_MAX); break;
        case SUM_COLUMNS: pen_scan_columns(x, pen_dst_scratch(), tile.is_first, PEN_TILE_SUM); break;
        default: pen_scan_columns(x, pen_dst_scratch(), tile.is_first, PEN_TILE_MAX);
        }
        pen_pack_next(2, to, &tile);
    }
}

PEN_WRITER void write(const move_args *args) {
    pen_write_streams(&args->x, 2, 1, DEALING(args));
}
