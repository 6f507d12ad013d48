// Writes rows, whose columns are heads side by side, into each head's matrix of a cache from a position on.
#include "device/kernels/attention/cache_append.h"
#include "device/kernels/common/block_rows.h"

// An item is one head's part of one row of tiles.
PEN_INLINE uint32_t items(const pen_cache_append_args *args) {
    return pen_tiles_down(&args->from) * args->cache.batches;
}

PEN_INLINE uint32_t heads_in_row(const pen_cache_append_args *args) {
    return args->cache.batches / args->from.batches;
}

PEN_READER void cache_append_read(const pen_cache_append_args *args) {
    uint32_t heads = heads_in_row(args), head_tiles = pen_tiles_across(&args->cache);
    PEN_FOR_MY_ITEMS (item, items(args))
        pen_fill_page(PEN_APPEND_HEADS, item % heads < heads / 2 ? &args->from : &args->values, item / heads,
                      item % (heads / 2) * head_tiles, head_tiles);
}

PEN_WRITER void cache_append_write(const pen_cache_append_args *args) {
    const pen_tiles *cache = &args->cache;
    uint32_t heads = heads_in_row(args), head_tiles = pen_tiles_across(cache), position = pen_evaluate(args->position);
    if (position >= cache->rows || args->from.rows > cache->rows - position) {
        pen_kernel_fail("the rows reach past the cache from position", position);
        return;
    }
    PEN_FOR_MY_ITEMS (item, items(args)) {
        pen_tile page = pen_cb_wait(PEN_APPEND_HEADS);
        uint32_t from = item / heads, down = pen_tiles_down(&args->from), rows = pen_real_rows(&args->from, from);
        uint32_t head_row = (from / down * heads + item % heads) * pen_tiles_down(cache);
        uint32_t at = position + from % down * pen_tile_height(page);
        bool encodes = is_bfp8(cache->layout);
        if (encodes) {
            for (uint32_t row = 0; row < rows; row++)
                encode_row(pen_cb_page(PEN_APPEND_ENCODED), (at + row) % PEN_TILE_WIDTH, page, row, head_tiles);
            page = pen_cb_page(PEN_APPEND_ENCODED);
            pen_publish();
        }
        if (rows == PEN_TILE_WIDTH && at % PEN_TILE_WIDTH == 0)
            pen_write_tiles(cache, head_row + at / PEN_TILE_WIDTH, 0, page, head_tiles);
        else if (encodes)
            for (uint32_t row = 0; row < rows; row++, at++)
                write_encoded_row(cache, head_row + at / PEN_TILE_WIDTH, 0, at % PEN_TILE_WIDTH, page, head_tiles);
        else
            for (uint32_t row = 0; row < rows; row++, at++)
                pen_write_row(cache, head_row + at / PEN_TILE_WIDTH, 0, at % PEN_TILE_WIDTH, page, row, head_tiles);
        pen_wait_sent();
        pen_cb_pop(PEN_APPEND_HEADS);
    }
}
