// Loading patches, for the reader and the writer. Each brings every other plane, or of a single plane every other row.
//
// Rows are numbered through all the padded images. A patch starts with the first row that its span needs, and grows
// with each block. Its padding at the sides is written only once.
#ifndef PEN_KERNELS_CONVOLUTION_PATCH_H
#define PEN_KERNELS_CONVOLUTION_PATCH_H

#include "device/kernels/convolution/gather.h"
#include "device/kernels/convolution/windows.h"

_Static_assert((int)WRITER_SEMAPHORE == (int)WRITER_PAGES_SEMAPHORE, "a step has patches or gathered pages");

typedef struct {
    pen_patches patches;
    uint32_t row_bytes, plane_bytes;
    uint32_t before, first_column, columns; // bytes of padding that start a row, and the image's columns that follow
    int32_t top;                            // the image's row that is the first of a padded image
    uint32_t to, next_row, loads;
    bool is_clean; // the patch has had no rows before
    gatherer g;    // for its ring, through which images in DRAM pass, and for its padding
} patch_loader;

// Each mover fills half of the buffer: its first bytes from the face of padding, and the rest from those.
PEN_INLINE void fill_patches(const gatherer *g) {
    enum { LONG_BYTES = 4096 };
    const pen_cursor *buffer = &PEN_SELF->cursors[PEN_MATMUL_LEFT];
    uint32_t half = (buffer->end - buffer->start) / 2, start = buffer->start + PEN_IS_WRITER * half;
    uint32_t face = face_bytes(g), first = pen_min(half, LONG_BYTES);
    aim_at_self();
    copy_each(start, face, g->memory, 0, face, first / face);
    pen_wait_reads();
    if (half / first > 1)
        copy_each(start + first, first, start, 0, first, half / first - 1);
    if (half % first)
        copy_each(start + half - half % first, first, start, 0, half % first, 1);
    pen_wait_reads();
    pen_word_set(pen_semaphore(PEN_IS_READER), 1);
    pen_wait_at_least(pen_semaphore(!PEN_IS_READER), 1);
}

// Without patches it opens only the gatherer.
PEN_INLINE void open_loader(patch_loader *p, const pen_convolution_args *args) {
    open_side(&p->g, &args->source, PEN_CONVOLUTION_RING);
    p->patches = args->patches;
    if (!p->patches.rows)
        return;
    const pen_im2col_axis *x = &p->g.source.x;
    int32_t left = pen_axis_origin(x), end = left + (int32_t)((x->out - 1) * x->stride + pen_axis_reach(x) + 1);
    p->row_bytes = p->patches.row_pixels * p->g.pixel_bytes;
    p->plane_bytes = p->patches.rows * p->row_bytes;
    p->first_column = left < 0 ? 0 : left;
    p->before = (p->first_column - left) * p->g.pixel_bytes;
    p->columns = pen_min(end, x->in) - p->first_column;
    p->top = pen_axis_origin(&p->g.source.y);
    p->g.plane_pitch = 2 * p->plane_bytes;
    p->loads = 1;
    fill_patches(&p->g);
}

PEN_INLINE void copy_plane(bool is_wanted, uint32_t to, uint32_t from) {
    if (!is_wanted)
        return;
    pen_await_initiator(PEN_FOR_READS);
    start_copy(to, from);
}

// Reads a row where it lies in the pool, a face's pixels at a time.
PEN_OUTLINE void read_row(const gatherer *g, uint32_t to, uint32_t pixel, uint32_t count) {
    uint32_t bytes = g->pixel_bytes, tile = 4 * face_bytes(g), pitch = g->plane_pitch, planes = g->planes;
    uint32_t end = pixel + count, reads = 0;
    do {
        pen_place place = pen_tiles_locate(&g->source.in, 1, pixel / PEN_TILE_WIDTH, g->first_plane / 2);
        uint32_t side = place.address + g->first_plane % 2 * face_bytes(g), xy = PEN_SELF->bank_xy[place.bank];
        do {
            uint32_t run = pen_min((pixel | (PEN_FACE_ROWS - 1)) + 1, end) - pixel;
            uint32_t from = side + pen_group_at(pixel % PEN_TILE_WIDTH) * bytes;
            set_copy_length(run * bytes);
            PEN_INITIATOR(PEN_FOR_READS, TARG_ADDR_HI) = xy;
            start_copy(to, from);
            // A loop over so few would lose 8 cycles to its branch.
            copy_plane(planes > 1, to + pitch, from + tile);
            copy_plane(planes > 2, to + 2 * pitch, from + 2 * tile);
            copy_plane(planes > 3, to + 3 * pitch, from + 3 * tile);
            to += run * bytes;
            pixel += run;
            reads += planes;
        } while (pixel < end && pixel % PEN_TILE_WIDTH);
    } while (pixel < end);
    PEN_SELF->reads += reads;
}

// DRAM cannot be read so finely. `last_wanted` is the pixel up to which the ring may read ahead.
PEN_OUTLINE void copy_through_ring(gatherer *g, uint32_t to, uint32_t pixel, uint32_t count, uint32_t last_wanted) {
    for (uint32_t run; (run = pen_min(count, pen_min(g->ring_mask / 2, PEN_NOC_BURST_BYTES / g->pixel_bytes)));
         count -= run, pixel += run, to += run * g->pixel_bytes) {
        if (pixel < g->first || pixel + run > g->end)
            load_pixels(g, pixel, pen_min((pixel & -PEN_TILE_WIDTH) + g->ring_mask, last_wanted));
        aim_at_self();
        copy_pixels(g, to, pixel, run, 1);
    }
}

PEN_OUTLINE void pad_row(const gatherer *g, uint32_t to, uint32_t count) {
    aim_at_self();
    for (uint32_t run; (run = pen_min(count, PEN_FACE_ROWS)); count -= run, to += face_bytes(g))
        fill_pixels(g, to, run);
}

// Brings what the block needs of the page's chunk, and tells the unpack thread.
PEN_OUTLINE void load_patch(patch_loader *p, const walk *w) {
    gatherer *g = &p->g;
    const pen_im2col *source = &g->source;
    uint32_t side = w->pairs_taps ? 0 : PEN_IS_WRITER, image_rows = p->patches.image_rows;
    uint32_t height = source->y.in, width = source->x.in, reach = pen_axis_reach(&source->y), stride = source->y.stride;
    position last = position_of(source, pen_min((w->row + w->rows) * PEN_TILE_WIDTH, source->pixels) - 1);
    if (w->starts_span) {
        position first = position_of(source, w->row * PEN_TILE_WIDTH);
        p->next_row = first.image * image_rows + first.y * stride;
        p->to = pen_cb_reserve(PEN_MATMUL_LEFT).address + side * p->plane_bytes + p->before;
        p->is_clean = PEN_SELF->cursors[PEN_MATMUL_LEFT].count < PEN_SELF->cursors[PEN_MATMUL_LEFT].pages;
        choose_planes(g, 2 * w->channel + side, w->page_channels);
    }
    uint32_t row = p->next_row, end = last.image * image_rows + last.y * stride + reach + 1, to = p->to;
    uint32_t image = row / image_rows, y = row - image * image_rows;
    uint32_t start = start_of_group(source, w->group),
             pixel = start + (image * height + p->top) * width + p->first_column;
    uint32_t lowest = pen_min(last.y * stride + reach + 1 + (p->top > 0 ? p->top : 0), height);
    uint32_t last_wanted = start + (last.image * height + lowest) * width - 1;
    for (; row < end; row++, to += p->row_bytes) {
        bool is_mine = (!w->pairs_taps || row % 2 == PEN_IS_WRITER) && (stride <= reach + 1 || y % stride <= reach);
        if (is_mine && y + p->top >= height && !p->is_clean)
            pad_row(g, to, p->columns);
        else if (is_mine && y + p->top < height && !source->ring_rows)
            read_row(g, to, pixel + y * width, p->columns);
        else if (is_mine && y + p->top < height)
            copy_through_ring(g, to, pixel + y * width, p->columns, last_wanted);
        if (++y == image_rows) {
            y = 0;
            pixel += height * width;
        }
    }
    p->next_row = row;
    p->to = to;
    pen_wait_reads();
    if (PEN_IS_READER && w->starts_span)
        pen_cb_push(PEN_MATMUL_LEFT);
    else if (w->starts_span)
        pen_cb_advance(PEN_MATMUL_LEFT);
    pen_word_set(pen_semaphore(PEN_IS_READER), ++p->loads);
}

#endif
