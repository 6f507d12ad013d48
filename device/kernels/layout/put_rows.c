// Writes each row of a matrix to the row of a table that its index names. Each part of the table belongs to one core,
// which goes through the indices in order, so of several rows with one index the last stays.
#include "device/kernels/layout/put_rows.h"
#include "device/kernels/common/block_rows.h"
#include "device/kernels/layout/indices.h"

// The team that owns a row of the table. The hash spreads indices of any stride.
PEN_INLINE uint32_t team_of(uint32_t row, uint32_t teams) {
    return (uint64_t)(row * 0x9E3779B9u) * teams >> 32;
}

PEN_INLINE void write_row(const pen_tiles *table, uint32_t tile_row, uint32_t col, uint32_t row, pen_tile from,
                          uint32_t tiles) {
    if (!is_bfp8(table->layout)) {
        pen_write_row(table, tile_row, col, row, from, 0, tiles);
        return;
    }
    encode_row(pen_cb_page(PEN_PUT_ENCODED), row, from, 0, tiles);
    pen_publish();
    write_encoded_row(table, tile_row, col, row, pen_cb_page(PEN_PUT_ENCODED), tiles);
}

PEN_WRITER void put_rows_write(const pen_put_rows_args *args) {
    pen_tile indices = pen_cb_page(PEN_PUT_INDICES), page = pen_cb_page(PEN_PUT_ROWS);
    uint32_t height = PEN_LAYOUT_HEIGHT(args->table.layout), rows = args->table.rows, teams = args->teams;
    PEN_FOR_MY_ITEMS (item, teams * args->row_pages) {
        uint32_t team = item / args->row_pages, col = item % args->row_pages * args->page_tiles;
        uint32_t tiles = pen_min(args->page_tiles, pen_tiles_across(&args->from) - col);
        for (uint32_t first = 0, count; (count = pen_min(args->index_tiles * PEN_TILE_WIDTH, args->from.rows - first));
             first += count) {
            pen_fence();
            pen_read_tiles(indices, &args->indices, 0, first / PEN_TILE_WIDTH, pen_div_up(count, PEN_TILE_WIDTH),
                           PEN_ALONG_ROW);
            pen_wait_reads();
            for (uint32_t i = 0; i < count; i++) {
                uint32_t to = PEN_WORD(indices.address + i * sizeof(uint32_t));
                if (!resolve_index(&to, rows, args->wraps) || team_of(to, teams) != team)
                    continue;
                pen_wait_sent();
                pen_read_tiles(page, &args->from, first + i, col, tiles, PEN_ALONG_ROW);
                pen_wait_reads();
                pen_wait_writes();
                write_row(&args->table, to / height, col, to % height, page, tiles);
            }
        }
    }
}
