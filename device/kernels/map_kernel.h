// The whole of a tile-by-tile kernel but for its arithmetic, which the including file defines as map_tile.
#ifndef PEN_KERNELS_MAP_KERNEL_H
#define PEN_KERNELS_MAP_KERNEL_H

#include "device/kernels/map.h"
#include "device/lib/kernel.h"

// Runs on the math thread. It turns the first `rows` rows of `first` into the result.
static void map_tile(const pen_map_args *args, pen_dst first, pen_dst second, uint32_t rows);

typedef struct {
    uint32_t row, col, count;
} map_page;

PEN_INLINE map_page map_find_page(const pen_map_args *args, uint32_t page) {
    uint32_t col = page % pen_map_row_pages(args) * args->page_tiles;
    return (map_page){page / pen_map_row_pages(args), col,
                      pen_min(args->page_tiles, pen_tiles_across(&args->out) - col)};
}

PEN_INLINE void map_read_operand(const pen_map_args *args, uint32_t cb, map_page page) {
    const pen_tiles *operand = &args->operands[cb];
    uint32_t down = pen_tiles_down(operand), across = pen_tiles_across(operand), out_down = pen_tiles_down(&args->out);
    uint32_t row = page.row / out_down % operand->batches * down + page.row % out_down % down;
    pen_tile tiles = pen_cb_reserve(cb);
    for (uint32_t done = 0, run; done < page.count; done += run) {
        uint32_t col = (page.col + done) % across;
        run = pen_min(page.count - done, across - col);
        pen_read_tiles(pen_tile_at(tiles, done), operand, row, col, run, PEN_ALONG_ROW);
    }
}

PEN_READER void map_read(const pen_map_args *args) {
    PEN_FOR_MY_ITEMS (page, pen_map_pages(args)) {
        for (uint32_t cb = 0; cb < args->operand_count; cb++)
            map_read_operand(args, cb, map_find_page(args, page));
        pen_wait_reads();
        for (uint32_t cb = 0; cb < args->operand_count; cb++)
            pen_cb_push(cb);
    }
}

PEN_COMPUTE void map_compute(const pen_map_args *args) {
    pen_compute_init((pen_compute_options){0});
    uint32_t height = PEN_LAYOUT_HEIGHT(args->out.layout), operands = args->operand_count;
    PEN_FOR_MY_ITEMS (item, pen_map_pages(args)) {
        map_page page = map_find_page(args, item);
        uint32_t rows = pen_real_rows(&args->out, page.row);
        for (uint32_t cb = 0; cb < operands; cb++)
            pen_cb_wait(cb);
        pen_tile out = pen_cb_reserve(PEN_MAP_OUT);
        for (uint32_t i = 0; i < page.count; i++) {
            pen_dst dst = pen_dst_acquire();
            for (uint32_t cb = 0; cb < operands; cb++)
                pen_load_broadcast(pen_dst_at(dst, PEN_TILE_WIDTH, cb), height, pen_tile_at(pen_cb_page(cb), i),
                                   args->broadcasts[cb]);
            if (PEN_IS_MATH) {
                pen_sfpu_begin();
                map_tile(args, dst, pen_dst_at(dst, PEN_TILE_WIDTH, 1), rows);
            }
            pen_zero_padding(dst, height, rows, pen_real_cols(&args->out, page.col + i));
            pen_dst_commit();
            pen_pack_tile(pen_tile_at(out, i), dst);
            pen_dst_release();
        }
        for (uint32_t cb = 0; cb < operands; cb++)
            pen_cb_pop(cb);
        pen_cb_push(PEN_MAP_OUT);
    }
}

PEN_WRITER void map_write(const pen_map_args *args) {
    PEN_FOR_MY_ITEMS (item, pen_map_pages(args)) {
        map_page page = map_find_page(args, item);
        pen_drain_page(PEN_MAP_OUT, &args->out, page.row, page.col, page.count);
    }
}

#endif
