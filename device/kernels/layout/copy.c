// Copies any view of a tensor, between any orders of storage. Each core assembles pages of the output in L1:
//
//     source --- reader ---> staged tiles --- TRISCs ---> page --- writer ---> output
//                    '------------- whole tiles ----------^
//
// The reader cuts a page into blocks. It reads a block of whole tiles straight into the page. For any other block it
// stages the source's tiles, and adds the block to a list for the TRISCs. docs/layout.md has a drawing.
#include "device/kernels/common/channels.h"
#include "device/kernels/layout/copy_find.h"

typedef struct {
    const pen_copy_args *args;
    page page;
    uint32_t header;         // the page's address; 0 if none has been reserved
    walk to[PEN_COPY_AXES];  // through the page
    uint32_t lists;          // that have been handed to the TRISCs
    uint32_t blocks, staged; // in the list that is being filled, and the bytes of their tiles
} reader;

// Steps along a dimension of tiles that lie `tile_bytes` apart.
PEN_INLINE void set_strides(walk *w, uint32_t dim, pen_layout layout, uint32_t value_bytes, uint32_t tile_bytes) {
    uint32_t row_bytes = PEN_FACE_WIDTH * value_bytes;
    uint32_t face_bytes = pen_min(PEN_LAYOUT_HEIGHT(layout), PEN_FACE_ROWS) * row_bytes;
    w->tile_bytes = tile_bytes;
    w->face_bytes = dim == PEN_COPY_COL ? face_bytes : 2 * face_bytes;
    w->value_bytes = dim == PEN_COPY_COL ? value_bytes : row_bytes;
}

PEN_INLINE block_list *current_list(void) {
    return (block_list *)(uintptr_t)pen_cb_page(PEN_COPY_STAGING).address;
}

// Waits until the TRISCs have finished with the staging page. False if the step is being stopped.
PEN_INLINE bool await_list(const reader *r) {
    return r->lists < PEN_COPY_STAGING_PAGES || await_moves(r->lists - PEN_COPY_STAGING_PAGES + 1);
}

PEN_OUTLINE void hand_over_list(reader *r) {
    current_list()->count = r->blocks;
    pen_wait_reads();
    pen_word_set(pen_semaphore(LISTS_FILLED), ++r->lists);
    pen_cb_advance(PEN_COPY_STAGING);
    r->blocks = r->staged = 0;
}

// The page's header tells the writer how many lists must have been moved.
PEN_INLINE void hand_over_page(reader *r) {
    if (!r->header)
        return;
    if (r->blocks)
        hand_over_list(r);
    PEN_WORD(r->header) = r->lists;
    pen_wait_reads();
    pen_cb_push(PEN_COPY_OUT);
}

PEN_INLINE void start_page(reader *r, const page *p) {
    hand_over_page(r);
    r->page = *p;
    r->header = pen_cb_reserve(PEN_COPY_OUT).address;
    uint32_t size = PEN_LAYOUT_BYTES(r->args->out.layout);
    r->to[PEN_COPY_DOWN].tile_bytes = p->tiles_across * size;
    r->to[PEN_COPY_DEEP].tile_bytes = p->tiles_down * p->tiles_across * size;
}

// The next block of the list, with room for `bytes` of tiles after those that are staged. NULL if the step is being
// stopped.
PEN_INLINE block *next_block(reader *r, uint32_t bytes) {
    if (r->blocks == LIST_BLOCKS || r->staged + bytes > PEN_COPY_STAGED_BYTES)
        hand_over_list(r);
    return r->blocks || await_list(r) ? &current_list()->blocks[r->blocks++] : NULL;
}

PEN_INLINE uint32_t take_staging(reader *r, uint32_t bytes) {
    r->staged += bytes;
    return PEN_ADDRESS(current_list()) + PEN_COPY_LIST_BYTES + r->staged - bytes;
}

// Such a block that fills a box with `constant`, unless the caller gives it a source.
PEN_OUTLINE block *add_block(reader *r, const box *b, uint32_t constant, uint32_t bytes, bool is_interleaved) {
    block *added = next_block(r, bytes);
    if (!added)
        return NULL;
    added->rows = added->shift = 0;
    added->from = PEN_ADDRESS(&added->constant);
    added->to = r->header + PEN_COPY_HEADER_BYTES;
    added->constant = constant;
#pragma nounroll
    for (uint32_t i = 0; i < PEN_COPY_AXES; i++) {
        walk to = r->to[i];
        to.first = b->at[i] * to.step;
        to.step *= is_interleaved ? r->args->axes[i].period : 1;
        added->axes[i] = (block_axis){b->count[i], {0}, to};
    }
    return added;
}

// Reads a block's tiles to `to`, with the strides of its ranges. Of a tile whose values are mostly not wanted, it reads
// only from the first that is to the last.
PEN_INLINE void read_tiles(const pen_tiles *source, const tile_range ranges[PEN_COPY_DIMS], uint32_t to, bool whole) {
    const tile_range *cols = &ranges[PEN_COPY_COL], *rows = &ranges[PEN_COPY_ROW], *batches = &ranges[PEN_COPY_BATCH];
    uint32_t size = PEN_LAYOUT_BYTES(source->layout), down = tiles_for(source->rows, height_bits(source->layout));
    bool cols_are_dense = cols->count > 1 && cols->staged.step != PEN_TILE_WIDTH;
    bool rows_are_dense = rows->staged.step != PEN_TILE_WIDTH;
    for (uint32_t row = 0; row < rows->count; row++) {
        uint32_t begin = 0, end = size;
        if (!whole) {
            begin = offset_at(&rows->staged, row && rows_are_dense ? 0 : rows->low) +
                    offset_at(&cols->staged, cols_are_dense ? 0 : cols->low);
            end = offset_at(&rows->staged, row + 1 < rows->count && rows_are_dense ? PEN_TILE_WIDTH - 1 : rows->high) +
                  offset_at(&cols->staged, cols_are_dense ? PEN_TILE_WIDTH - 1 : cols->high);
            begin &= -PEN_NOC_DRAM_READ_ALIGN;
            end = (end | (PEN_NOC_DRAM_READ_ALIGN - 1)) + 1;
        }
        bool joins = (end - begin) * 4 > size * 3 && cols->step == 1 && !source->by_column;
        for (uint32_t batch = 0; batch < batches->count; batch++) {
            uint32_t tile_row = (batches->first + batch * batches->step) * down + rows->first + row * rows->step;
            uint32_t local = to + row * rows->staged.tile_bytes + batch * batches->staged.tile_bytes;
            for (uint32_t col = 0, count; col < cols->count; col += count, local += count * size) {
                pen_place place = pen_tiles_locate(source, PEN_SELF->banks, tile_row, cols->first + col * cols->step);
                count = joins ? pen_min(cols->count - col, place.run) : 1;
                pen_noc_read(local + begin, PEN_SELF->bank_xy[place.bank], place.address + begin,
                             (count - 1) * size + end - begin);
            }
        }
    }
}

// Whether the block's source tiles are the page's as they are, but for what may lie in the page's padding.
PEN_INLINE bool is_whole_tiles(const reader *r, const origin *o, const box *b) {
    const pen_copy_args *args = r->args;
    if (o->source->layout != args->out.layout || b->count[PEN_COPY_DEEP] > 1)
        return false;
    for (uint32_t i = PEN_COPY_ACROSS; i <= PEN_COPY_DOWN; i++) {
        const pen_copy_axis *axis = &args->axes[i];
        uint32_t within = (1u << tile_bits(o->source, i)) - 1, end = b->at[i] + b->count[i];
        bool follows = within ? axis->dim == i && axis->step == 1 : axis->dim != PEN_COPY_COL && axis->step;
        if ((b->count[i] > 1 && !follows) || axis->period > 1 || (b->at[i] | o->at[i]) & within ||
            (end & within && end != r->page.count[i]))
            return false;
    }
    return true;
}

// Turns a block whose second axis leads from run to run into one whose rows each start further along.
PEN_INLINE void shift_rows(block *b) {
    block_axis *across = &b->axes[PEN_COPY_ACROSS], *down = &b->axes[PEN_COPY_DOWN];
    const walk *layer = &b->axes[PEN_COPY_DEEP].to;
    b->to += offset_at(layer, layer->first); // such a block has no third axis
    b->rows = down->count;
    b->shift = down->from.step;
    across->from = down->from;
    across->from.step = 1;
    down->from = (walk){0};
}

// False if the step is being stopped.
PEN_INLINE bool fetch_block(reader *r, const origin *o, const box *b, tile_range ranges[PEN_COPY_DIMS]) {
    if (!o->source)
        return add_block(r, b, r->args->fill, 0, true);
    pen_layout layout = o->source->layout;
    uint32_t bytes = PEN_LAYOUT_BYTES(layout), to;
    bool whole = is_whole_tiles(r, o, b);
    if (whole) {
        to = r->header + PEN_COPY_HEADER_BYTES;
        for (uint32_t i = 0; i < PEN_COPY_AXES; i++)
            to += b->at[i] * r->to[i].step / PEN_TILE_WIDTH * r->to[i].tile_bytes;
        ranges[PEN_COPY_ROW].staged.tile_bytes = ranges[PEN_COPY_BATCH].staged.tile_bytes =
            r->to[PEN_COPY_DOWN].tile_bytes;
    } else {
#pragma unroll
        for (uint32_t dim = 0; dim < PEN_COPY_DIMS; bytes *= ranges[dim++].count)
            set_strides(&ranges[dim].staged, dim, layout, r->args->value_bytes, bytes);
        block *added = add_block(r, b, 0, bytes, true);
        if (!added)
            return false;
        uint32_t from = to = take_staging(r, bytes);
        // The first two axes make rectangles, which should be long and run along the source's rows.
        uint32_t even_rows = ranges[PEN_COPY_COL].runs ? 1 : b->count[PEN_COPY_DOWN];
        bool swaps = even_rows < 4 ? b->count[PEN_COPY_DEEP] > even_rows : ranges[PEN_COPY_COL].axis == PEN_COPY_DEEP;
        for (const tile_range *range = ranges; range < ranges + PEN_COPY_DIMS; range++)
            if (range->axis < PEN_COPY_AXES)
                added->axes[range->axis].from = range->staged;
            else
                from += offset_at(&range->staged, range->staged.first);
        added->from = from;
        if (ranges[PEN_COPY_COL].runs == RUNS_IN_FACES)
            added->axes[PEN_COPY_ACROSS].from = (walk){.step = 1, .value_bytes = r->args->value_bytes};
        if (ranges[PEN_COPY_COL].runs == RUNS_ANYWHERE)
            shift_rows(added);
        // Rows that lie far apart in the page would make rectangles of a row or two.
        if (r->args->axes[PEN_COPY_DOWN].period > 4 && b->count[PEN_COPY_DOWN] > 1 &&
            ranges[PEN_COPY_ROW].axis != PEN_COPY_ACROSS && added->axes[PEN_COPY_ACROSS].from.step == 1)
            added->rows = b->count[PEN_COPY_DOWN];
        if (swaps) {
            block_axis down = added->axes[PEN_COPY_DOWN];
            added->axes[PEN_COPY_DOWN] = added->axes[PEN_COPY_DEEP];
            added->axes[PEN_COPY_DEEP] = down;
        }
    }
    read_tiles(o->source, ranges, to, whole || !height_bits(layout));
    return true;
}

// Whole tiles may have brought other values into the padding, so these blocks come after all reads.
PEN_INLINE bool zero_padding(reader *r) {
    const page *p = &r->page;
    uint16_t cols = p->count[PEN_COPY_ACROSS], rows = p->count[PEN_COPY_DOWN], layers = p->count[PEN_COPY_DEEP];
    uint16_t all_cols = p->tiles_across * PEN_TILE_WIDTH, first = p->first_row, below = p->end_row - first - rows;
    return (cols == all_cols || add_block(r, &(box){{cols, first, 0}, {all_cols - cols, rows, layers}}, 0, 0, false)) &&
           (!below || add_block(r, &(box){{0, first + rows, 0}, {all_cols, below, layers}}, 0, 0, false));
}

// Covers a box of the page with blocks. Cutting a block off a box's corner leaves up to three boxes. Those that wait
// are each shorter or shallower than the one before, which bounds their number.
PEN_INLINE bool fill_box(reader *r, const page *p, box whole, bool starts_page, index_reader *indices) {
    const pen_copy_args *args = r->args;
    uint32_t first = first_value(args, p);
    box waiting[PEN_TILE_WIDTH + PEN_COPY_MOST_LAYERS + PEN_COPY_AXES], *top = waiting;
    for (*top++ = whole; top > waiting; starts_page = false) {
        box rest = *--top, b = rest;
        origin o;
        tile_range ranges[PEN_COPY_DIMS];
        find_origin(args,
                    first + b.at[PEN_COPY_ACROSS] + b.at[PEN_COPY_DOWN] * args->out.cols +
                        b.at[PEN_COPY_DEEP] * args->axes[PEN_COPY_DEEP].unit,
                    indices, &o);
        find_block(args, &o, &b, ranges);
        if (starts_page) // only now, so that the last page's reads had the time to arrive
            start_page(r, p);
        if (!fetch_block(r, &o, &b, ranges))
            return false;
#pragma unroll
        for (uint32_t i = PEN_COPY_AXES; i--; rest.count[i] = b.count[i])
            if (b.count[i] < rest.count[i]) {
                *top = rest;
                top->at[i] += b.count[i] * args->axes[i].period;
                top++->count[i] -= b.count[i];
            }
    }
    return true;
}

PEN_INLINE bool fill_by_blocks(reader *r, const page *p, index_reader *indices) {
    uint32_t across = r->args->axes[PEN_COPY_ACROSS].period, down = r->args->axes[PEN_COPY_DOWN].period;
    uint32_t cols = p->count[PEN_COPY_ACROSS], rows = p->count[PEN_COPY_DOWN];
    for (uint32_t row = 0; row < pen_min(down, rows); row++)
        for (uint32_t col = 0; col < pen_min(across, cols); col++) {
            box run = {{col, row, 0},
                       {pen_div_up(cols - col, across), pen_div_up(rows - row, down), p->count[PEN_COPY_DEEP]}};
            if (!fill_box(r, p, run, !row && !col, indices))
                return false;
        }
    return true;
}

// Brings `count` consecutive values of a source's row to the row at `to`, from column `col` on. Of each tile it stages
// only the bytes from the row's left half to its right one.
PEN_INLINE bool fetch_row(reader *r, const origin *o, uint32_t to, uint32_t col, uint32_t count) {
    const pen_tiles *source = o->source;
    uint32_t bits = height_bits(source->layout), first = o->at[PEN_COPY_COL] % PEN_TILE_WIDTH;
    uint32_t tile_row = o->at[PEN_COPY_BATCH] * tiles_for(source->rows, bits) + (o->at[PEN_COPY_ROW] >> bits);
    uint32_t tile_col = o->at[PEN_COPY_COL] / PEN_TILE_WIDTH, tiles = tiles_for(first + count, WIDTH_BITS);
    uint32_t size = PEN_LAYOUT_BYTES(source->layout), begin = 0, span = size, local = to + col / PEN_TILE_WIDTH * size;
    if (bits || source->layout != r->args->out.layout || (first | col) % PEN_TILE_WIDTH ||
        (count % PEN_TILE_WIDTH && col + count != r->page.count[PEN_COPY_ACROSS])) {
        uint32_t row_bytes = PEN_FACE_WIDTH * r->args->value_bytes, row = o->at[PEN_COPY_ROW] % PEN_TILE_WIDTH;
        uint32_t face_bytes = bits ? PEN_FACE_ROWS * row_bytes : row_bytes;
        uint32_t left = bits ? (row + (row & PEN_FACE_ROWS)) * row_bytes : 0;
        begin = left & -PEN_NOC_DRAM_READ_ALIGN;
        span = bits ? face_bytes + PEN_NOC_DRAM_READ_ALIGN : size;
        block *added = next_block(r, tiles * span);
        if (!added)
            return false;
        local = take_staging(r, tiles * span);
        added->from = local + left - begin;
        added->to = to;
        added->rows = 1;
        added->axes[0] = (block_axis){count, {first, 1, span, face_bytes, r->args->value_bytes}, r->to[0]};
        added->axes[0].to.first = col;
    }
    for (uint32_t end = tile_col + tiles; tile_col < end;) {
        pen_place place = pen_tiles_locate(source, PEN_SELF->banks, tile_row, tile_col);
        uint32_t together = source->by_column ? 1 : pen_min(place.run, end - tile_col);
        uint32_t xy = PEN_SELF->bank_xy[place.bank], bytes = bits ? span : together * span;
        tile_col += together;
        for (uint32_t reads = bits ? together : 1; reads; reads--, local += bytes, place.address += size)
            pen_noc_read(local, xy, place.address + begin, bytes);
    }
    return true;
}

// Gives the row at `to` what the list's last block gives its own, from the same staged tiles. A table of few rows would
// otherwise have all cores read one bank. False if that block is no such row, or the list is full.
PEN_INLINE bool repeat_row(reader *r, uint32_t to, uint32_t to_before) {
    block *next = &current_list()->blocks[r->blocks];
    if (!r->blocks || r->blocks == LIST_BLOCKS || !next[-1].rows || next[-1].to != to_before)
        return false;
    next->from = next[-1].from;
    next->to = to;
    next->rows = 1;
    next->axes[0] = next[-1].axes[0];
    r->blocks++;
    return true;
}

// The same as fill_by_blocks where each block would be one row, with much less work for each.
PEN_INLINE bool fill_by_rows(reader *r, const page *p, index_reader *indices) {
    const pen_copy_args *args = r->args;
    const walk *down = &r->to[PEN_COPY_DOWN];
    uint32_t number = first_value(args, p), cols = p->count[PEN_COPY_ACROSS];
    uint32_t first_row = p->at[PEN_COPY_BATCH] * args->out.rows + p->at[PEN_COPY_ROW];
    start_page(r, p);
    for (uint32_t row = 0, to = 0, last_index = UINT32_MAX; row < p->count[PEN_COPY_DOWN];
         row++, number += args->out.cols) {
        uint32_t to_before = to;
        to = r->header + PEN_COPY_HEADER_BYTES + offset_at(down, (p->first_row + row) * down->step);
        for (uint32_t col = 0, count; col < cols; col += count) {
            origin o;
            if (args->by_rows == PEN_COPY_BY_INDEXED_ROWS) {
                uint32_t index = read_index(indices, first_row + row);
                resolve_index(&index, args->table.end, args->wraps);
                if (index == last_index && repeat_row(r, to, to_before))
                    break;
                last_index = index;
                o.source = &args->table.tiles;
                o.at[PEN_COPY_COL] = p->at[PEN_COPY_COL], o.at[PEN_COPY_ROW] = index, o.at[PEN_COPY_BATCH] = 0;
                count = cols;
            } else {
                find_origin(args, number + col, indices, &o);
                count = pen_min(pen_min(cols - col, o.room[0] + 1), o.source->cols - o.at[PEN_COPY_COL]);
            }
            if (!fetch_row(r, &o, to, col, count))
                return false;
        }
    }
    return true;
}

PEN_READER void copy_read(const pen_copy_args *args) {
    reader r;
    r.args = args;
    r.header = r.lists = r.blocks = r.staged = 0;
    for (uint32_t i = 0; i < PEN_COPY_AXES; i++) {
        set_strides(&r.to[i], i, args->out.layout, args->value_bytes, PEN_LAYOUT_BYTES(args->out.layout));
        r.to[i].step = PEN_TILE_WIDTH >> tile_bits(&args->out, i);
    }
    index_reader indices = start_indices(&args->indices, PEN_COPY_INDICES);
    PEN_FOR_MY_ITEMS (number, args->pages) {
        page p = find_page(args, number);
        bool goes_on = args->by_rows ? fill_by_rows(&r, &p, &indices) : fill_by_blocks(&r, &p, &indices);
        if (!goes_on || (args->value_bytes && !zero_padding(&r)))
            return pen_wait_reads();
    }
    hand_over_page(&r);
    if (await_list(&r))
        hand_over_list(&r);
}

PEN_COMPUTE void copy_move(const pen_copy_args *args) {
    move_lists(args->value_bytes);
}

// Writes some of the rows of tiles that are 32 high.
PEN_INLINE void write_rows(const pen_tiles *out, uint32_t row, uint32_t col, pen_tile tile, const page *p) {
    for (uint32_t i = 0; i < p->tiles_across; i++, tile = pen_tile_at(tile, 1)) {
        pen_place place = pen_tiles_locate(out, PEN_SELF->banks, row, col + i);
        for (uint32_t first = p->first_row, end; first < p->end_row; first = end) {
            end = pen_min((first | (PEN_FACE_ROWS - 1)) + 1, p->end_row);
            uint32_t row_bytes = pen_tile_size(tile) / (2 * PEN_TILE_WIDTH),
                     at = (first + (first & PEN_FACE_ROWS)) * row_bytes;
            for (uint32_t side = 0; side < 2; side++, at += PEN_FACE_ROWS * row_bytes)
                pen_noc_write(PEN_SELF->bank_xy[place.bank], place.address + at, tile.address + at,
                              (end - first) * row_bytes);
        }
    }
}

PEN_WRITER void copy_write(const pen_copy_args *args) {
    const pen_tiles *out = &args->out;
    uint32_t bits = height_bits(out->layout), down = tiles_for(out->rows, bits), moved = 0;
    PEN_FOR_MY_ITEMS (number, args->pages) {
        page p = find_page(args, number);
        uint32_t header = pen_cb_wait(PEN_COPY_OUT).address;
        if (PEN_WORD(header) != moved && !await_moves(moved = PEN_WORD(header)))
            break;
        pen_tile tile = {header + PEN_COPY_HEADER_BYTES, out->layout};
        for (uint32_t layer = 0; layer < p.count[PEN_COPY_DEEP]; layer++) {
            uint32_t row = p.at[PEN_COPY_BATCH] * down + (p.at[PEN_COPY_ROW] >> bits);
            uint32_t col = p.at[PEN_COPY_COL] / PEN_TILE_WIDTH;
            for (uint32_t end = row + p.tiles_down; row < end; row++, tile = pen_tile_at(tile, p.tiles_across)) {
                choose_write_channel(channel_of_bank(pen_tiles_locate(out, PEN_SELF->banks, row, col).bank));
                if (p.end_row - p.first_row < 1u << bits)
                    write_rows(out, row, col, tile, &p);
                else
                    pen_write_tiles(out, row, col, tile, p.tiles_across);
            }
            p.at[args->layer_dim] += args->shape[args->layer_dim];
        }
        pen_wait_sent();
        pen_cb_pop(PEN_COPY_OUT);
    }
    choose_write_channel(USUAL_CHANNEL);
}
