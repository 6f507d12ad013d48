// Picks rows out of a matrix: an embedding's look-up, or a run of rows. A row is too narrow for a read from DRAM to
// land in a tile by itself, so the reader copies it there.
#include "device/kernels/layout/gather.h"
#include "device/lib/kernel.h"

typedef struct {
    uint32_t row, col, count;
} page;

PEN_INLINE uint32_t pages(const pen_gather_args *args) {
    return pen_tiles_down(&args->out) * args->row_pages;
}

PEN_INLINE page find_page(const pen_gather_args *args, uint32_t item) {
    uint32_t col = item % args->row_pages * args->page_tiles;
    return (page){item / args->row_pages, col, pen_min(args->page_tiles, pen_tiles_across(&args->out) - col)};
}

// The source of an output row. Its tile of the indices has been read.
PEN_INLINE uint32_t source_row(const pen_gather_args *args, uint32_t row) {
    uint32_t source = args->indices.layout
                          ? PEN_WORD(pen_cb_page(PEN_GATHER_INDICES).address + row % PEN_TILE_WIDTH * sizeof(uint32_t))
                          : pen_evaluate(args->first) + row;
    if (source < args->from.rows)
        return source;
    pen_kernel_fail("the matrix has no row", source);
    return 0;
}

PEN_READER void gather_read(const pen_gather_args *args) {
    pen_tile source = pen_cb_page(PEN_GATHER_SOURCE);
    PEN_FOR_MY_ITEMS (item, pages(args)) {
        page p = find_page(args, item);
        pen_tile out = pen_cb_reserve(PEN_GATHER_OUT);
        uint32_t first = p.row * pen_tile_height(out), rows = pen_real_rows(&args->out, p.row), held = UINT32_MAX;
        if (args->indices.layout)
            pen_read_tiles(pen_cb_page(PEN_GATHER_INDICES), &args->indices, 0, first / PEN_TILE_WIDTH, 1,
                           PEN_ALONG_ROW);
        if (rows < pen_tile_height(out))
            pen_zero_tiles(out, p.count);
        pen_wait_reads();
        for (uint32_t row = 0; row < rows; row++) {
            uint32_t from = source_row(args, first + row);
            if (from / pen_tile_height(source) != held) {
                held = from / pen_tile_height(source);
                pen_fence();
                pen_read_tiles(source, &args->from, held, p.col, p.count, PEN_ALONG_ROW);
                pen_wait_reads();
            }
            pen_copy_row(out, row, source, from % pen_tile_height(source), p.count);
        }
        pen_cb_push(PEN_GATHER_OUT);
    }
}

PEN_WRITER void gather_write(const pen_gather_args *args) {
    PEN_FOR_MY_ITEMS (item, pages(args)) {
        page p = find_page(args, item);
        pen_drain_page(PEN_GATHER_OUT, &args->out, p.row, p.col, p.count);
    }
}
