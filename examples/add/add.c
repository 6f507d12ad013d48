// sum = a + b, a tile at a time. The cores take the tiles in turn.
#include "add.h"
#include "device/lib/kernel.h"

PEN_READER void add_read(const add_args *args) {
    PEN_FOR_MY_ITEMS (tile, args->tiles) {
        uint32_t row = tile / args->across, col = tile % args->across;
        pen_read_tiles(pen_cb_reserve(CB_A), &args->a, row, col, 1, PEN_ALONG_ROW);
        pen_read_tiles(pen_cb_reserve(CB_B), &args->b, row, col, 1, PEN_ALONG_ROW);
        pen_wait_reads(); // one wait for both, so that the transfers overlap
        pen_cb_push(CB_A);
        pen_cb_push(CB_B);
    }
}

// The unpack, math and pack threads all run this, and each call does that thread's share.
PEN_COMPUTE void add_compute(const add_args *args) {
    pen_compute_init((pen_compute_options){0});
    PEN_FOR_MY_ITEMS (tile, args->tiles) {
        pen_dst dst = pen_dst_acquire();
        pen_add_tiles(dst, pen_cb_wait(CB_A), pen_cb_wait(CB_B), 0);
        pen_cb_pop(CB_A);
        pen_cb_pop(CB_B);
        pen_dst_commit();
        pen_pack_tile(pen_cb_reserve(CB_SUM), dst);
        pen_dst_release();
        pen_cb_push(CB_SUM);
    }
}

PEN_WRITER void add_write(const add_args *args) {
    PEN_FOR_MY_ITEMS (tile, args->tiles) {
        pen_write_tiles(&args->sum, tile / args->across, tile % args->across, pen_cb_wait(CB_SUM), 1);
        pen_wait_sent(); // the NoC may still be reading the page
        pen_cb_pop(CB_SUM);
    }
}
