// out = left x right. A row of cores needs the same tiles of `left`, and a column the same of `right`, so the first
// core of each reads them once and multicasts them: the writer along rows on NoC 1, the reader down columns on NoC 0.
#include "matmul.h"
#include "device/lib/kernel.h"

enum { ROW_SEMAPHORE, COLUMN_SEMAPHORE, PASSES = 4 };

PEN_FUNCTION void share(pen_group *group, uint32_t cb, const pen_tiles *tensor, uint32_t row, uint32_t col,
                        uint32_t count) {
    pen_tile page = pen_cb_reserve(cb);
    if (pen_group_sends(group)) {
        pen_read_tiles(page, tensor, row, col, count, PEN_ALONG_ROW);
        pen_wait_reads();
        pen_group_send(group, page.address, count * pen_tile_size(page));
    } else {
        pen_group_receive(group);
    }
    pen_cb_push(cb);
}

PEN_READER void matmul_read(const matmul_args *args) {
    pen_group column = pen_group_join(pen_my_column(), COLUMN_SEMAPHORE);
    for (uint32_t k = 0; k < pen_tiles_across(&args->left); k++)
        share(&column, CB_RIGHT, &args->right, k, pen_core_column() * WIDTH, WIDTH);
}

PEN_COMPUTE void matmul_compute(const matmul_args *args) {
    pen_compute_init((pen_compute_options){0});
    pen_matmul_init(PEN_TILE_WIDTH, PASSES, false);
    pen_dst dst = pen_dst_acquire();
    for (uint32_t k = 0; k < pen_tiles_across(&args->left); k++) {
        pen_block right = {pen_cb_wait(CB_RIGHT), .depth = 1, .width = WIDTH, .step_across = 1};
        pen_matmul(dst, pen_cb_wait(CB_LEFT), &right);
        pen_cb_pop(CB_LEFT);
        pen_cb_pop(CB_RIGHT);
    }
    pen_pack_page(CB_OUT, dst, WIDTH);
}

PEN_WRITER void matmul_write(const matmul_args *args) {
    pen_group row = pen_group_join(pen_my_row(), ROW_SEMAPHORE);
    for (uint32_t k = 0; k < pen_tiles_across(&args->left); k++)
        share(&row, CB_LEFT, &args->left, pen_core_row(), k, 1);
    pen_drain_page(CB_OUT, &args->out, pen_core_row(), pen_core_column() * WIDTH, WIDTH);
}
