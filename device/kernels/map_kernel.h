// The whole of a tile-by-tile kernel but for its arithmetic, which the including file defines as map_patch.
#ifndef PEN_KERNELS_MAP_KERNEL_H
#define PEN_KERNELS_MAP_KERNEL_H

#include "device/kernels/map.h"
#include "device/kernels/patch.h"

// Runs on all three threads. It leaves in `dst` the result for the patch at tile `index` of the operands' pages.
static void map_patch(const pen_map_args *args, pen_dst dst, uint32_t index, patch p);

PEN_INLINE void map_load(const pen_map_args *args, pen_dst dst, uint32_t cb, uint32_t index, patch p) {
    uint32_t broadcast = args->operands[cb].broadcast;
    // Of an operand that is one column, only the page's first tile is read.
    load_patch(dst, pen_cb_page(cb), broadcast & PEN_BROADCAST_COLUMN ? 0 : index, p, broadcast);
}

typedef struct {
    uint32_t row, col, count;
} map_page;

PEN_INLINE map_page map_find_page(const pen_map_args *args, uint32_t page) {
    uint32_t col = page % pen_map_row_pages(args) * args->page_tiles;
    return (map_page){page / pen_map_row_pages(args), col,
                      pen_min(args->page_tiles, pen_tiles_across(&args->out) - col)};
}

PEN_INLINE uint32_t map_operand_row(const pen_map_args *args, const pen_map_operand *operand, uint32_t row) {
    uint32_t down = pen_tiles_down(&operand->tiles), out_down = pen_tiles_down(&args->out), batch = 0;
    for (uint32_t rest = row / out_down, i = 0; rest; rest /= args->batch_shape[i++])
        batch += rest % args->batch_shape[i] * operand->batch_strides[i];
    return batch * down + row % out_down % down;
}

PEN_INLINE void map_read_operand(const pen_map_args *args, uint32_t cb, map_page page) {
    const pen_map_operand *operand = &args->operands[cb];
    uint32_t row = map_operand_row(args, operand, page.row), across = pen_tiles_across(&operand->tiles);
    uint32_t count = operand->broadcast & PEN_BROADCAST_COLUMN ? 1 : page.count;
    pen_tile tiles = pen_cb_reserve(cb);
    for (uint32_t done = 0, run; done < count; done += run) {
        uint32_t col = (page.col + done) % across;
        run = pen_min(count - done, across - col);
        pen_read_tiles(pen_tile_at(tiles, done), &operand->tiles, row, col, run, PEN_ALONG_ROW);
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
    PEN_FOR_MY_ITEMS (item, pen_map_pages(args)) {
        map_page page = map_find_page(args, item);
        uint32_t rows = pen_real_rows(&args->out, page.row);
        for (uint32_t cb = 0; cb < args->operand_count; cb++)
            pen_cb_wait(cb);
        pen_tile out = pen_cb_reserve(PEN_MAP_OUT);
        FOR_PATCHES (i, page.count, args->folded) {
            patch p = find_patch(&args->out, rows, args->out.cols - (page.col + i) * PEN_TILE_WIDTH, args->folded);
            pen_dst dst = pen_dst_acquire();
            map_patch(args, dst, i, p);
            pack_patch(patch_tile(out, i, p.folded), dst, p);
        }
        for (uint32_t cb = 0; cb < args->operand_count; cb++)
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
