// Ready-made readers and writers. The arguments start with tensors of one shape, the inputs and then the outputs, and
// tensor i passes through buffer i. A page is some tiles of a row; all buffers have as many to a page.
//
//     PEN_STREAMS(my_args, 1, 1, PEN_BY_ROWS)
//     PEN_COMPUTE void my_compute(const my_args *args) {
//         pen_compute_init((pen_compute_options){0});
//         PEN_FOR_MY_TILES (tile, &args->in, PEN_BY_ROWS) {
//             pen_dst dst = pen_dst_acquire();
//             pen_load_next(dst, 0, &tile);
//             ...
//             pen_pack_next(1, dst, &tile);
//         }
//     }
#ifndef PEN_LIB_STREAMS_H
#define PEN_LIB_STREAMS_H

#include "device/lib/pack.h"
#include "device/lib/tensor.h"
#include "device/lib/vector.h"

// How tiles are dealt to the cores.
typedef enum {
    PEN_BY_PAGES,   // as evenly as can be
    PEN_BY_ROWS,    // each core takes whole rows of tiles, from left to right
    PEN_BY_COLUMNS, // each takes whole columns of tiles of a matrix, from top to bottom, with one tile to a page
} pen_dealing;

// A core's way through its tiles. Rows count through all the matrices of a batch.
typedef struct {
    uint32_t row, col;     // of this tile
    uint32_t index, count; // its place in its page, and the tiles that the page holds
    bool is_first;         // of its row, or under PEN_BY_COLUMNS of its column
    // The rest is the library's. A line is what a core takes whole.
    uint32_t line, lines_end, page, line_pages;
    uint32_t down, across, page_tiles, row_pages, banks, class_rows;
    pen_dealing dealing;
} pen_walk;

// A packet that waits for a busy bank holds up all behind it, so neighbouring cores get the rows of one bank: every
// n-th row, as a rule. That leaves gaps in the numbers of the lines, for rows past the last.
PEN_INLINE void pen_walk_find_page(pen_walk *walk) {
    for (; walk->line < walk->lines_end; walk->line++) {
        if (walk->dealing == PEN_BY_COLUMNS) {
            walk->row = walk->line / walk->across * walk->line_pages + walk->page;
            walk->col = walk->line % walk->across;
        } else if (walk->dealing == PEN_BY_ROWS) {
            walk->row = walk->line;
            walk->col = walk->page * walk->page_tiles;
        } else {
            uint32_t row = walk->line / walk->row_pages;
            walk->row = row % walk->class_rows * walk->banks + row / walk->class_rows;
            walk->col = (walk->line - row * walk->row_pages) * walk->page_tiles;
        }
        walk->index = 0;
        walk->count = pen_min(walk->page_tiles, walk->across - walk->col);
        walk->is_first = walk->dealing == PEN_BY_COLUMNS ? !walk->page : !walk->col;
        if (walk->row < walk->down)
            return;
    }
}

PEN_INLINE pen_walk pen_walk_start(const pen_tiles *tensor, pen_dealing dealing) {
    pen_cb_check(0);
    const pen_cursor *cursor = &PEN_SELF->cursors[0];
    pen_walk walk = {.down = pen_tiles_down_all(tensor), .across = pen_tiles_across(tensor), .dealing = dealing};
    walk.page_tiles = dealing == PEN_BY_COLUMNS ? 1 : cursor->page_bytes / PEN_LAYOUT_BYTES(cursor->layout);
    walk.row_pages = pen_div_up(walk.across, walk.page_tiles);
    walk.banks = walk.down % PEN_CONTROL->board.banks && walk.down < 16 * PEN_CONTROL->board.banks
                     ? 1
                     : PEN_CONTROL->board.banks;
    walk.class_rows = pen_div_up(walk.down, walk.banks);
    walk.line_pages = dealing == PEN_BY_PAGES ? 1 : dealing == PEN_BY_ROWS ? walk.row_pages : pen_tiles_down(tensor);
    uint32_t lines = dealing == PEN_BY_PAGES  ? walk.class_rows * walk.banks * walk.row_pages
                     : dealing == PEN_BY_ROWS ? walk.down
                                              : tensor->batches * walk.across;
    uint32_t core = pen_core_column() * pen_cores().rows + pen_core_row(), cores = pen_core_count();
    uint32_t each = lines / cores, extra = lines - each * cores;
    walk.line = core * each + core * extra / cores;
    walk.lines_end = (core + 1) * each + (core + 1) * extra / cores;
    pen_walk_find_page(&walk);
    return walk;
}

PEN_INLINE void pen_walk_next_page(pen_walk *walk) {
    if (++walk->page == walk->line_pages) {
        walk->page = 0;
        walk->line++;
    }
    pen_walk_find_page(walk);
}

PEN_INLINE void pen_walk_next_tile(pen_walk *walk) {
    walk->col++;
    walk->is_first = false;
    if (++walk->index == walk->count)
        pen_walk_next_page(walk);
}

// `walk` is a pen_walk, at each of this core's pages or tiles in turn.
#define PEN_FOR_MY_PAGES(walk, tensor, dealing) \
    for (pen_walk walk = pen_walk_start(tensor, dealing); walk.line < walk.lines_end; pen_walk_next_page(&walk))
#define PEN_FOR_MY_TILES(walk, tensor, dealing) \
    for (pen_walk walk = pen_walk_start(tensor, dealing); walk.line < walk.lines_end; pen_walk_next_tile(&walk))

// Readers and writers.

PEN_INLINE void pen_check_streams(const pen_tiles *tensors, uint32_t first, uint32_t count) {
    for (const pen_tiles *tensor = tensors + first; tensor < tensors + first + count; tensor++)
        if (tensor->batches != tensors->batches || tensor->rows != tensors->rows || tensor->cols != tensors->cols ||
            PEN_LAYOUT_HEIGHT(tensor->layout) != PEN_LAYOUT_HEIGHT(tensors->layout))
            pen_refuse("the tensors of a stream must have one shape, and tiles of one height");
}

PEN_INLINE void pen_read_streams(const pen_tiles *tensors, uint32_t inputs, pen_dealing dealing) {
    pen_check_streams(tensors, 0, inputs);
    PEN_FOR_MY_PAGES (page, tensors, dealing) {
        for (uint32_t i = 0; i < inputs; i++)
            pen_read_tiles(pen_cb_reserve(i), &tensors[i], page.row, page.col, page.count, PEN_ALONG_ROW);
        pen_wait_reads();
        for (uint32_t i = 0; i < inputs; i++)
            pen_cb_push(i);
    }
}

PEN_INLINE void pen_write_streams(const pen_tiles *tensors, uint32_t first, uint32_t outputs, pen_dealing dealing) {
    pen_check_streams(tensors, first, outputs);
    PEN_FOR_MY_PAGES (page, tensors, dealing)
        for (uint32_t i = first; i < first + outputs; i++)
            pen_drain_page(i, &tensors[i], page.row, page.col, page.count);
}

// Defines the reader and the writer.
#define PEN_STREAMS(type, inputs, outputs, dealing)                                                                   \
    _Static_assert(((inputs) + (outputs)) * sizeof(pen_tiles) <= sizeof(type) && (inputs) + (outputs) <= PEN_BUFFERS, \
                   "the arguments must start with the inputs and the outputs, which are 8 pen_tiles at most");        \
    PEN_READER void pen_stream_reader(const type *pen_args) {                                                         \
        pen_read_streams((const pen_tiles *)pen_args, inputs, dealing);                                               \
    }                                                                                                                 \
    PEN_WRITER void pen_stream_writer(const type *pen_args) {                                                         \
        pen_write_streams((const pen_tiles *)pen_args, inputs, outputs, dealing);                                     \
    }

// The compute function's side. Each of these waits for a page at its first tile, and hands it on after its last.

PEN_INLINE bool pen_walk_ends_page(const pen_walk *walk) {
    return walk->index + 1 == walk->count;
}

PEN_INLINE pen_tile pen_next_output(uint32_t cb, const pen_walk *walk) {
    return pen_tile_at(walk->index ? pen_cb_next_page(cb) : pen_cb_reserve(cb), walk->index);
}

PEN_INLINE void pen_load_next(pen_dst dst, uint32_t cb, const pen_walk *walk) {
    pen_load_tile(dst, pen_tile_at(walk->index ? pen_cb_next_page(cb) : pen_cb_wait(cb), walk->index));
    if (pen_walk_ends_page(walk))
        pen_cb_pop(cb);
}

// Between pen_dst_commit and pen_dst_release.
PEN_INLINE void pen_pack_next_tile(uint32_t cb, pen_dst dst, const pen_walk *walk) {
    pen_pack_tile(pen_next_output(cb, walk), dst);
    if (pen_walk_ends_page(walk))
        pen_cb_push(cb);
}

// With the commit and the release, for a kernel of one output.
PEN_INLINE void pen_pack_next(uint32_t cb, pen_dst dst, const pen_walk *walk) {
    pen_dst_commit();
    pen_pack_next_tile(cb, dst, walk);
    pen_dst_release();
}

#endif
