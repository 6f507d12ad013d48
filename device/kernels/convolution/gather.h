// Gathering windows, for the reader and the writer.
//
// A mover keeps the input pixels near its outputs in a ring in L1. The ring has a *plane* for each 16 channels, in
// which pixels follow one another as the rows of a face do. Neighbouring pixels are then one request to the mover's own
// NoC interface, which copies them into the tile being gathered:
//
//     input tiles --- a face at a time ---> planes --- a run of pixels at a time ---> the tile of one tap
//
// Requests limit the speed, so usually the reader gathers the left faces of each tile and the writer the right ones.
#ifndef PEN_KERNELS_CONVOLUTION_GATHER_H
#define PEN_KERNELS_CONVOLUTION_GATHER_H

#include "device/kernels/convolution/position.h"

enum { NO_IMAGE = UINT32_MAX, WRITER_PAGES_SEMAPHORE = 0 };

// Output pixels that are neighbours both in a row of an image and in a face. Along a plain axis the coordinate is that
// of the input at the first tap, and along any other that of the output.
typedef struct {
    uint32_t image; // the first input row of its image, counted through the batch; NO_IMAGE for the rows after the last
                    // pixel
    int32_t y, x;
    uint32_t to, count; // bytes into the page, and pixels
} segment;

typedef struct {
    pen_im2col source; // a copy, since local RAM is much quicker to load from than L1
    bool y_is_plain, x_is_plain;
    uint32_t pixel_bytes, plane_bytes, ring_mask, memory;
    uint32_t first_plane, plane_step, planes; // counted in faces across the input
    uint32_t plane_pitch;                     // bytes between the planes' faces in a page
    uint32_t first, end;                      // the pixels that the ring holds: whole tiles
    uint32_t group_start;                     // the first input pixel of the chosen group
    uint32_t table_at, pages;
    segment *last, segments[PEN_IM2COL_MOST_ROWS * PEN_TILE_WIDTH];
} gatherer;

PEN_INLINE bool is_plain(const pen_im2col_axis *axis) {
    return axis->kind == PEN_AXIS_REGULAR && axis->spread == 1;
}

// `memory` is this mover's own.
PEN_OUTLINE void open_gatherer(gatherer *g, const pen_im2col *source, uint32_t memory, uint32_t plane_step,
                               uint32_t plane_pitch) {
    g->source = *source;
    g->memory = memory;
    g->pixel_bytes = PEN_LAYOUT_BYTES(source->in.layout) / (2 * PEN_TILE_WIDTH);
    g->ring_mask = source->ring_rows * PEN_TILE_WIDTH - 1;
    g->plane_bytes = (g->ring_mask + 1) * g->pixel_bytes;
    g->y_is_plain = is_plain(&source->y);
    // The ring must hold the pixels of a segment together.
    g->x_is_plain = is_plain(&source->x) && source->x.stride <= source->ring_rows;
    g->plane_step = plane_step;
    g->plane_pitch = plane_pitch;
    g->first_plane = g->planes = g->first = g->end = g->group_start = g->pages = 0;
    g->table_at = UINT32_MAX;
    uint32_t fill = source->fill;
    for (uint32_t at = memory, end = at + PEN_FACE_ROWS * g->pixel_bytes; at < end; at += PEN_L1_UNIT)
#pragma unroll
        for (uint32_t word = 0; word < PEN_L1_UNIT; word += sizeof fill)
            PEN_WORD(at + word) = fill;
    pen_publish();
}

// For a mover that has one side of each tile, and one page of the ring's buffer.
PEN_INLINE void open_side(gatherer *g, const pen_im2col *source, uint32_t ring_cb) {
    open_gatherer(g, source, pen_cb_page_ahead(ring_cb, PEN_IS_WRITER).address, 2, PEN_LAYOUT_BYTES(source->in.layout));
}

PEN_INLINE uint32_t face_bytes(const gatherer *g) {
    return PEN_FACE_ROWS * g->pixel_bytes;
}

PEN_INLINE void choose_planes(gatherer *g, uint32_t first, uint32_t count) {
    if (first != g->first_plane || count != g->planes)
        g->first = g->end = 0;
    g->first_plane = first;
    g->planes = count;
}

// Copies within L1 set only the registers that change, so any other read must be followed by this.
PEN_INLINE void aim_at_self(void) {
    pen_await_initiator(PEN_FOR_READS);
    PEN_INITIATOR(PEN_FOR_READS, TARG_ADDR_HI) = PEN_SELF->xy;
}

PEN_INLINE void set_copy_length(uint32_t bytes) {
    pen_await_initiator(PEN_FOR_READS);
    PEN_INITIATOR(PEN_FOR_READS, AT_LEN_BE) = bytes;
}

// Through an initiator that is free, and has the length. The caller counts it as a read.
PEN_INLINE void start_copy(uint32_t to, uint32_t from) {
    PEN_INITIATOR(PEN_FOR_READS, TARG_ADDR_LO) = from;
    PEN_INITIATOR(PEN_FOR_READS, RET_ADDR_LO) = to;
    PEN_INITIATOR(PEN_FOR_READS, CMD_CTRL) = 1;
}

// Where the taps are.

PEN_OUTLINE const volatile pen_tap *look_up(gatherer *g, const pen_im2col_axis *axis, uint32_t output, uint32_t tap) {
    uint32_t at = (tap * axis->out + output) * sizeof(pen_tap), part = at & -PEN_IM2COL_TABLE_BYTES;
    uint32_t local = g->memory + PEN_IM2COL_FILL_BYTES;
    if (part != g->table_at) {
        pen_noc_read(local, PEN_SELF->bank_xy[0], g->source.table + part,
                     pen_min(PEN_IM2COL_TABLE_BYTES, g->source.table_bytes - part));
        pen_wait_reads();
        aim_at_self();
        g->table_at = part;
    }
    return (const volatile pen_tap *)(uintptr_t)(local + at - part);
}

// The input coordinate, or for padding a number that is not below `axis->in`.
PEN_OUTLINE uint32_t input_at(gatherer *g, const pen_im2col_axis *axis, uint32_t output, uint32_t tap) {
    if (axis->kind == PEN_AXIS_TABLE)
        return look_up(g, axis, output, tap)->input;
    if (axis->kind == PEN_AXIS_ADAPTIVE) {
        uint32_t input = output * axis->in / axis->out + tap;
        return input < pen_div_up((output + 1) * axis->in, axis->out) ? input : UINT32_MAX;
    }
    int32_t place = (int32_t)output * axis->stride + (int32_t)tap * axis->dilation + axis->offset;
    return place < 0 || place % axis->spread ? UINT32_MAX : place / axis->spread;
}

PEN_INLINE uint32_t start_of_group(const pen_im2col *source, uint32_t group) {
    return group * ((source->in.rows + PEN_TILE_WIDTH - 1) & -PEN_TILE_WIDTH);
}

// Lists the segments of `count` output pixels from `pixel` on. Both are multiples of 16. In a page, the rows of tiles
// lie `row_pitch` bytes apart.
PEN_OUTLINE void choose_pixels(gatherer *g, uint32_t group, uint32_t pixel, uint32_t count, uint32_t row_pitch) {
    const pen_im2col *source = &g->source;
    position at = position_of(source, pixel);
    segment *s = g->segments;
    g->group_start = start_of_group(source, group);
    for (uint32_t done = 0; done < count; done += s++->count) {
        uint32_t row = done % PEN_TILE_WIDTH, room = PEN_FACE_ROWS - row % PEN_FACE_ROWS;
        bool is_real = pixel + done < source->pixels;
        *s = (segment){is_real ? at.image * source->y.in : NO_IMAGE,
                       g->y_is_plain ? at.y * source->y.stride + source->y.offset : at.y,
                       g->x_is_plain ? at.x * source->x.stride + source->x.offset : at.x,
                       done / PEN_TILE_WIDTH * row_pitch + pen_group_at(row) * g->pixel_bytes,
                       is_real ? pen_min(room, source->x.out - at.x) : room};
        move_on(source, &at, s->count);
    }
    g->last = s;
}

// The ring.

// Brings the pixels from `low` to `high` into the ring, which must have room for them.
PEN_OUTLINE void load_pixels(gatherer *g, uint32_t low, uint32_t high) {
    const pen_tiles *in = &g->source.in;
    uint32_t size = g->ring_mask + 1, face = face_bytes(g), end = (high | (PEN_TILE_WIDTH - 1)) + 1;
    pen_wait_reads(); // copies from the places that will change
    if (low < g->first || low > g->end + size / 4)
        g->first = g->end = low & -PEN_TILE_WIDTH;
    for (; g->end < end; g->end += PEN_TILE_WIDTH) {
        uint32_t to = g->memory + PEN_IM2COL_RING_OFFSET + (g->end & g->ring_mask) * g->pixel_bytes;
        if (g->end + size < end) // a later row takes its place
            continue;
        uint32_t planes = g->planes, plane_bytes = g->plane_bytes;
        for (uint32_t plane = g->first_plane, run; planes; planes -= run, plane += run * g->plane_step) {
            pen_place place = pen_tiles_locate(in, PEN_SELF->banks, g->end / PEN_TILE_WIDTH, plane / 2);
            run = in->by_column || g->plane_step == 1 ? 1 : pen_min(place.run, planes);
            PEN_SELF->reads += 2 * run;
            set_copy_length(face);
            PEN_INITIATOR(PEN_FOR_READS, TARG_ADDR_HI) = PEN_SELF->bank_xy[place.bank];
#pragma nounroll
            for (uint32_t from = place.address + plane % 2 * face, left = run; left; left--) {
                start_copy(to, from);
                pen_await_initiator(PEN_FOR_READS);
                start_copy(to + face, from + 2 * face);
                from += 4 * face;
                to += plane_bytes;
                pen_await_initiator(PEN_FOR_READS);
            }
        }
    }
    if (g->end - g->first > size)
        g->first = g->end - size;
    pen_wait_reads();
    aim_at_self();
}

// The input pixel at a segment's first tap or its last, or the nearest that is not padding.
PEN_INLINE uint32_t corner_of(const gatherer *g, const segment *s, bool is_last) {
    const pen_im2col *source = &g->source;
    uint32_t image = g->group_start + s->image * source->x.in;
    int32_t down = (int32_t)(source->y.taps - 1) * source->y.dilation, height = (int32_t)source->y.in;
    int32_t across = (int32_t)(source->x.taps - 1) * source->x.dilation, width = (int32_t)source->x.in;
    int32_t y = s->y + ((down > 0) == is_last ? down : 0), x = s->x + ((across > 0) == is_last ? across : 0);
    x += is_last ? (int32_t)(s->count - 1) * source->x.stride : 0;
    if (y < 0 || y >= height)
        return image + (y < 0 ? 0 : height * width - 1);
    return image + y * width + (x < 0 ? 0 : x < width ? x : width - 1);
}

// Loads at once what the chosen pixels need, and as much as `more` further output pixels are likely to, where the ring
// has room. Without this, each run would wait for its own.
PEN_OUTLINE void prefetch(gatherer *g, uint32_t more) {
    const pen_im2col *source = &g->source;
    const segment *last = g->last - 1;
    if (!g->y_is_plain || !g->x_is_plain || g->segments->image == NO_IMAGE)
        return;
    while (last->image == NO_IMAGE)
        last--;
    uint32_t low = corner_of(g, g->segments, false), high = corner_of(g, last, true);
    uint32_t most = (low & -PEN_TILE_WIDTH) + g->ring_mask;
    if (high < low || high > most || (low >= g->first && high < g->end))
        return;
    uint32_t ahead = pen_min(more * source->y.stride * source->x.stride, most - high);
    load_pixels(g, low, pen_min(high + ahead, start_of_group(source, source->in.batches) - 1));
}

// Copying.

// Starts `count` copies within L1, of `bytes` each.
PEN_INLINE void copy_each(uint32_t to, uint32_t to_step, uint32_t from, uint32_t from_step, uint32_t bytes,
                          uint32_t count) {
    PEN_SELF->reads += count;
    set_copy_length(bytes);
#pragma nounroll
    for (uint32_t end = to + count * to_step;;) {
        start_copy(to, from);
        from += from_step;
        if ((to += to_step) == end)
            break;
        pen_await_initiator(PEN_FOR_READS);
    }
}

PEN_INLINE void fill_pixels(const gatherer *g, uint32_t to, uint32_t count) {
    copy_each(to, g->plane_pitch, g->memory, 0, count * g->pixel_bytes, g->planes);
}

// Copies `count` pixels of every plane, which lie `stride` apart.
PEN_INLINE void copy_pixels(gatherer *g, uint32_t to, uint32_t pixel, uint32_t count, uint32_t stride) {
    uint32_t bytes = g->pixel_bytes, last = pixel + (count - 1) * stride;
    if (__builtin_expect(pixel < g->first || last >= g->end, false))
        load_pixels(g, pixel, last);
    for (uint32_t run; count; count -= run, pixel += run * stride, to += run * bytes) {
        uint32_t slot = pixel & g->ring_mask, from = g->memory + PEN_IM2COL_RING_OFFSET + slot * bytes;
        bool wraps = (last ^ pixel) > g->ring_mask;
        run = __builtin_expect(wraps, false) ? (g->ring_mask - slot) / stride + 1 : count;
        if (stride == 1) {
            copy_each(to, g->plane_pitch, from, g->plane_bytes, run * bytes, g->planes);
            continue;
        }
        for (uint32_t plane = 0; plane < g->planes; plane++)
            copy_each(to + plane * g->plane_pitch, bytes, from + plane * g->plane_bytes, stride * bytes, bytes, run);
    }
}

PEN_OUTLINE void gather_one_by_one(gatherer *g, const segment *s, uint32_t to, uint32_t row, uint32_t tap) {
    for (uint32_t i = 0; i < s->count; i++, to += g->pixel_bytes) {
        uint32_t x = input_at(g, &g->source.x, s->x + i, tap);
        if (x < g->source.x.in)
            copy_pixels(g, to, row + x, 1, 1);
        else
            fill_pixels(g, to, 1);
    }
}

// Starts gathering one tap of the chosen pixels and planes. `page` is where the first plane's first pixel goes. A tap
// past the last is all padding.
PEN_OUTLINE void gather_tap(gatherer *g, uint32_t page, uint32_t tap) {
    const pen_im2col *source = &g->source;
    uint32_t tap_y = tap / source->x.taps, tap_x = tap - tap_y * source->x.taps;
    uint32_t height = tap_y < source->y.taps ? source->y.in : 0, width = source->x.in, stride = source->x.stride;
    int32_t down = (int32_t)tap_y * source->y.dilation, across = (int32_t)tap_x * source->x.dilation;
    aim_at_self();
    for (const segment *s = g->segments, *last = g->last; s < last; s++) {
        uint32_t to = page + s->to, count = s->count;
        uint32_t y = s->image == NO_IMAGE ? height
                     : g->y_is_plain      ? (uint32_t)(s->y + down)
                                          : input_at(g, &source->y, s->y, tap_y);
        if (y >= height) {
            fill_pixels(g, to, count);
            continue;
        }
        uint32_t row = g->group_start + (s->image + y) * width;
        if (!g->x_is_plain) {
            gather_one_by_one(g, s, to, row, tap_x);
            continue;
        }
        uint32_t x = s->x + across, before = 0, after = 0;
        for (; count && x >= width; x += stride, count--)
            before++;
        for (; count && x + (count - 1) * stride >= width; count--)
            after++;
        if (before)
            fill_pixels(g, to, before);
        to += before * g->pixel_bytes;
        if (count)
            copy_pixels(g, to, row + x, count, stride);
        if (after)
            fill_pixels(g, to + count * g->pixel_bytes, after);
    }
}

// Pages that both movers fill. The reader hands each to the compute threads once the writer has told it of its side.

PEN_INLINE uint32_t reserve_side(const gatherer *g, uint32_t cb) {
    return pen_cb_reserve(cb).address + PEN_IS_WRITER * face_bytes(g);
}

PEN_INLINE void push_side(gatherer *g, uint32_t cb) {
    pen_wait_reads();
    if (PEN_IS_WRITER) {
        pen_word_set(pen_semaphore(WRITER_PAGES_SEMAPHORE), ++g->pages);
        pen_cb_advance(cb);
    } else {
        pen_wait_at_least(pen_semaphore(WRITER_PAGES_SEMAPHORE), ++g->pages);
        pen_cb_push(cb);
    }
}

// Dividing the work of a kernel that keeps channels apart. An item is a row of the output's tiles, in one chunk of
// channels. A core has consecutive items, so that its ring serves one after another: those of its own shard, if the
// output has shards.

typedef struct {
    uint32_t index, end;
    uint32_t first_row, rows; // over which the indices run
    uint32_t row, col, cols;
    uint32_t rows_left; // that the core has in this chunk after this one
} item;

PEN_INLINE item my_items(const pen_im2col *source) {
    uint32_t down = pen_div_up(source->pixels, PEN_TILE_WIDTH);
    uint32_t chunks = pen_div_up(pen_tiles_across(&source->in), source->chunk), all = down * chunks;
    if (source->shard_rows) {
        uint32_t shard = pen_pool_index(pen_core_column(), pen_core_row(), pen_cores().rows, pen_cores().columns) - 1;
        uint32_t first = shard == UINT32_MAX ? down : pen_min(shard * source->shard_rows, down);
        uint32_t rows = pen_min(source->shard_rows, down - first);
        return (item){.end = rows * chunks, .first_row = first, .rows = rows};
    }
    uint32_t each = all / pen_core_count(), longer = all % pen_core_count(), core = pen_core_index();
    uint32_t first = core * each + pen_min(core, longer);
    return (item){.index = first, .end = first + each + (core < longer), .rows = down};
}

// False after the last.
PEN_FUNCTION bool next_item(const pen_im2col *source, item *it) {
    if (it->index == it->end)
        return false;
    uint32_t chunk = it->index / it->rows, row = it->index++ - chunk * it->rows;
    it->row = it->first_row + row;
    it->col = chunk * source->chunk;
    it->cols = pen_min(source->chunk, pen_tiles_across(&source->in) - it->col);
    it->rows_left = pen_min(it->end - it->index, it->rows - row - 1);
    return true;
}

PEN_INLINE void choose_item(gatherer *g, const item *it) {
    enum { ITEMS_AHEAD = 4 };
    choose_planes(g, 2 * it->col + PEN_IS_WRITER, it->cols);
    choose_pixels(g, 0, it->row * PEN_TILE_WIDTH, PEN_TILE_WIDTH, 0);
    prefetch(g, pen_min(it->rows_left, ITEMS_AHEAD) * PEN_TILE_WIDTH);
}

#endif
