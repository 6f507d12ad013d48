// A product blocked as in the vendor's GEMM benchmark, for its time alone: the values are whatever L1 and DRAM hold.
// Each core has a square of the output. The left operand is in L1 and is multicast along the rows; the top row reads
// the right one from DRAM, a tile from each bank in turn, and multicasts it down. The packer adds up the blocks in L1.
#include "device/lib/kernel.h"
#include "probes.h"

enum { ROW_SEMAPHORE, COLUMN_SEMAPHORE, DEST_TILES = 8 };

PEN_INLINE void share(pen_group *group, uint32_t cb, uint32_t tiles, bool from_dram) {
    pen_tile page = pen_cb_reserve(cb);
    if (pen_group_sends(group)) {
        for (uint32_t i = 0; from_dram && i < tiles; i++)
            pen_noc_read(pen_tile_at(page, i).address, PEN_SELF->bank_xy[(pen_core_column() + i) % PEN_SELF->banks],
                         SPARE_DRAM + pen_tile_at(page, i).address % PEN_NOC_DRAM_READ_ALIGN, pen_tile_size(page));
        pen_wait_reads();
        pen_group_send(group, page.address, tiles * pen_tile_size(page));
    } else {
        pen_group_receive(group);
    }
    pen_cb_push(cb);
}

PEN_READER void share_right(const product_args *args) {
    pen_group column = pen_group_join(pen_my_column(), COLUMN_SEMAPHORE);
    for (uint32_t block = 0; block < PRODUCT_COLUMNS; block++)
        share(&column, CB_RIGHT, args->side * args->side, true);
}

PEN_WRITER void share_left(const product_args *args) {
    pen_group row = pen_group_join(pen_my_row(), ROW_SEMAPHORE);
    for (uint32_t block = 0; block < PRODUCT_COLUMNS; block++)
        share(&row, CB_LEFT, args->side * args->side, false);
}

PEN_INLINE void multiply_block(uint32_t side, pen_tile left, pen_tile right, pen_tile sums) {
    uint32_t rows = pen_min(side, DEST_TILES / side);
    pen_block block = {right, .depth = side, .width = side, .step_down = side, .step_across = 1};
    for (uint32_t first = 0; first < side; first += rows) {
        pen_dst dst = pen_dst_acquire();
        for (uint32_t row = 0; row < rows; row++)
            pen_matmul(pen_dst_at(dst, PEN_TILE_WIDTH, row * side), pen_tile_at(left, (first + row) * side), &block);
        pen_dst_commit();
        for (uint32_t i = 0; i < rows * side; i++)
            pen_pack_tile(pen_tile_at(sums, first * side + i), pen_dst_at(dst, PEN_TILE_WIDTH, i));
        pen_dst_release();
    }
}

PEN_COMPUTE void multiply(const product_args *args) {
    uint32_t start = PEN_WORD(PEN_WALL_CLOCK_LOW);
    pen_compute_init((pen_compute_options){.dest16 = true});
    pen_matmul_init(PEN_TILE_WIDTH, args->passes, false);
    pen_tile sums = pen_cb_page(CB_SUMS);
    for (uint32_t block = 0; block < PRODUCT_COLUMNS; block++) {
        pen_pack_accumulate(sums, block > 0);
        multiply_block(args->side, pen_cb_wait(CB_LEFT), pen_cb_wait(CB_RIGHT), sums);
        pen_cb_pop(CB_LEFT);
        pen_cb_pop(CB_RIGHT);
    }
    pen_pack_accumulate(sums, false);
    pen_tensix_sync();
    if (PEN_IS_MATH)
        pen_mark("cycles", PEN_WORD(PEN_WALL_CLOCK_LOW) - start);
}
