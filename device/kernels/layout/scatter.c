// Writes each row of a matrix to the row of a table that its index names.
#include "device/kernels/layout/scatter.h"
#include "device/lib/kernel.h"

PEN_INLINE uint32_t first_col(const pen_scatter_args *args, uint32_t item) {
    return item % args->row_pages * args->page_tiles;
}

PEN_INLINE uint32_t tiles_from(const pen_scatter_args *args, uint32_t col) {
    return pen_min(args->page_tiles, pen_tiles_across(&args->from) - col);
}

PEN_READER void scatter_read(const pen_scatter_args *args) {
    PEN_FOR_MY_ITEMS (item, pen_scatter_pages(args)) {
        uint32_t from = item / args->row_pages, col = first_col(args, item);
        pen_fill_page(PEN_SCATTER_INDICES, &args->indices, 0,
                      from * PEN_LAYOUT_HEIGHT(args->from.layout) / PEN_TILE_WIDTH, 1);
        pen_fill_page(PEN_SCATTER_ROWS, &args->from, from, col, tiles_from(args, col));
    }
}

PEN_WRITER void scatter_write(const pen_scatter_args *args) {
    uint32_t height = PEN_LAYOUT_HEIGHT(args->table.layout);
    PEN_FOR_MY_ITEMS (item, pen_scatter_pages(args)) {
        pen_tile indices = pen_cb_wait(PEN_SCATTER_INDICES), page = pen_cb_wait(PEN_SCATTER_ROWS);
        uint32_t from = item / args->row_pages, col = first_col(args, item);
        uint32_t first = from * pen_tile_height(page) % PEN_TILE_WIDTH;
        pen_fence();
        for (uint32_t row = 0; row < pen_real_rows(&args->from, from); row++) {
            uint32_t to = PEN_WORD(indices.address + (first + row) * sizeof(uint32_t));
            if (to < args->table.rows)
                pen_write_row(&args->table, to / height, col, to % height, page, row, tiles_from(args, col));
            else
                pen_kernel_fail("the matrix has no row", to);
        }
        pen_wait_sent();
        pen_cb_pop(PEN_SCATTER_ROWS);
        pen_cb_pop(PEN_SCATTER_INDICES);
    }
}
