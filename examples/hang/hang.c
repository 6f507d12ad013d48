// The sum again, this time in fp32 on the SFPU, and with a mistake that docs/tutorial.md tracks down.
#include "../add/add.h"
#include "device/lib/kernel.h"

PEN_READER void hang_read(const add_args *args) {
    PEN_FOR_MY_ITEMS (tile, args->tiles) {
        pen_fill_page(CB_A, &args->a, tile / args->across, tile % args->across, 1);
        pen_fill_page(CB_B, &args->b, tile / args->across, tile % args->across, 1);
    }
}

PEN_FUNCTION void add_in_dest(pen_dst a, pen_dst b) {
    pen_sfpu_begin();
    PEN_FOR_VECTORS (at, PEN_TILE_WIDTH) {
        pen_sfpu_load(PEN_V0, a + at);
        pen_sfpu_load(PEN_V1, b + at);
        pen_sfpu_add(PEN_V0, PEN_V0, PEN_V1);
        pen_sfpu_store(a + at, PEN_V0);
    }
}

PEN_COMPUTE void hang_compute(const add_args *args) {
    pen_compute_init((pen_compute_options){0});
    PEN_FOR_MY_ITEMS (tile, args->tiles) {
        pen_dst a = pen_dst_acquire(), b = pen_dst_at(a, PEN_TILE_WIDTH, 1);
        pen_load_tile(a, pen_cb_wait(CB_A));
        pen_load_tile(b, pen_cb_wait(CB_B));
        pen_cb_pop(CB_A);
        if (PEN_IS_MATH)
            add_in_dest(a, b);
        pen_pack_page(CB_SUM, a, 1);
    }
}

PEN_WRITER void hang_write(const add_args *args) {
    PEN_FOR_MY_ITEMS (tile, args->tiles) {
        pen_drain_page(CB_SUM, &args->sum, tile / args->across, tile % args->across, 1);
        if (pen_core_index() == 0)
            pen_printf("wrote tile %u", tile);
    }
}
