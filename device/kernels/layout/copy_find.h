// The copy kernel's arithmetic: where a page lies in the output, and where a block of it lies in the source.
#ifndef PEN_KERNELS_COPY_FIND_H
#define PEN_KERNELS_COPY_FIND_H

#include "device/kernels/layout/copy_move.h"
#include "device/kernels/layout/indices.h"

typedef struct {
    uint32_t at[PEN_COPY_DIMS];    // of its first value in the output
    uint32_t count[PEN_COPY_AXES]; // without padding
    uint32_t tiles_across, tiles_down;
    uint32_t first_row, end_row; // within its tiles, with the padding that it writes
} page;

// Takes the lowest digit off a number.
PEN_INLINE uint32_t take_digit(uint32_t *number, uint32_t base) {
    uint32_t rest = *number < base ? 0 : *number / base, digit = *number - rest * base;
    *number = rest;
    return digit;
}

// 5 for tiles, and 0 for plain rows.
PEN_INLINE uint32_t height_bits(pen_layout layout) {
    return __builtin_ctz(PEN_LAYOUT_HEIGHT(layout));
}

PEN_INLINE uint32_t tiles_for(uint32_t values, uint32_t bits) {
    return ((values - 1) >> bits) + 1;
}

enum { WIDTH_BITS = 5 };

PEN_INLINE page find_page(const pen_copy_args *args, uint32_t number) {
    page p;
    for (uint32_t dim = PEN_COPY_COL; dim <= PEN_COPY_ROW; dim++) {
        uint32_t most = args->page_shape[dim];
        p.at[dim] = take_digit(&number, pen_div_up(args->shape[dim], most)) * most;
        p.count[dim] = pen_min(most, args->shape[dim] - p.at[dim]);
    }
    p.at[PEN_COPY_BATCH] = take_digit(&number, args->shape[PEN_COPY_BATCH]);
    uint32_t layer = number * args->page_layers;
    p.at[args->layer_dim] += layer * args->shape[args->layer_dim];
    p.count[PEN_COPY_DEEP] = pen_min(args->page_layers, args->layers - layer);
    p.tiles_across = tiles_for(p.count[PEN_COPY_ACROSS], WIDTH_BITS);
    p.tiles_down = tiles_for(p.count[PEN_COPY_DOWN], height_bits(args->out.layout));
    p.first_row = p.at[PEN_COPY_ROW] & (PEN_LAYOUT_HEIGHT(args->out.layout) - 1);
    p.end_row = p.at[PEN_COPY_ROW] + p.count[PEN_COPY_DOWN] == args->out.rows
                    ? p.tiles_down * PEN_LAYOUT_HEIGHT(args->out.layout)
                    : p.first_row + p.count[PEN_COPY_DOWN];
    return p;
}

PEN_INLINE uint32_t first_value(const pen_copy_args *args, const page *p) {
    return (p->at[PEN_COPY_BATCH] * args->out.rows + p->at[PEN_COPY_ROW]) * args->out.cols + p->at[PEN_COPY_COL];
}

// Part of a page. Counts are steps of the axes.
typedef struct {
    uint16_t at[PEN_COPY_AXES], count[PEN_COPY_AXES];
} box;

// The box's first value in the source, and how far each digit can rise from there before the rule changes.
typedef struct {
    const pen_tiles *source; // NULL where the output is the constant
    uint32_t at[PEN_COPY_DIMS], room[PEN_COPY_DIGITS];
} origin;

PEN_INLINE void find_origin(const pen_copy_args *args, uint32_t number, index_reader *indices, origin *o) {
    const pen_copy_source *source = args->sources;
    uint32_t picked = args->offset, scale = 1, special = args->mode ? args->special : PEN_COPY_DIGITS;
    bool is_constant = false;
    for (uint32_t d = 0, rank = args->rank; d < rank; d++) {
        pen_copy_digit digit = args->digits[d];
        uint32_t value = take_digit(&number, digit.extent), stride = digit.stride * scale;
        uint32_t limit = value < digit.begin ? digit.begin : value < digit.end ? digit.end : digit.extent;
        is_constant |= value < digit.begin || value >= digit.end;
        o->room[d] = limit - 1 - value;
        if (d == special && args->mode == PEN_COPY_JOINS) {
            uint32_t begin = 0;
            while (value >= source->end)
                begin = source++->end;
            o->room[d] = source->end - 1 - value;
            value -= begin;
            scale = source->end - begin;
        } else if (d == special && args->mode == PEN_COPY_INDEXED) {
            o->room[d] = 0;
            value = read_index(indices, value);
            resolve_index(&value, source->end, args->wraps);
        } else if (d == special) {
            value += pen_evaluate(args->first);
            resolve_index(&value, source->end, false);
            o->room[d] = pen_min(o->room[d], source->end - 1 - value);
        }
        picked += value * stride;
    }
    o->source = is_constant ? NULL : &source->tiles;
    o->at[PEN_COPY_COL] = take_digit(&picked, source->tiles.cols);
    o->at[PEN_COPY_ROW] = take_digit(&picked, source->tiles.rows);
    o->at[PEN_COPY_BATCH] = picked;
}

PEN_INLINE uint32_t tile_bits(const pen_tiles *tiles, uint32_t dim) {
    return dim == PEN_COPY_COL ? WIDTH_BITS : dim == PEN_COPY_ROW ? height_bits(tiles->layout) : 0;
}

enum { NO_RUNS, RUNS_IN_FACES, RUNS_ANYWHERE };

// The source tiles that a block takes along one dimension, and its positions in them once they are staged.
typedef struct {
    uint32_t first, count;
    int32_t step;
    uint32_t axis;      // that moves along this dimension; PEN_COPY_AXES if none does
    uint32_t low, high; // the least position in the first tile, and the greatest in the last
    uint32_t runs;      // whether each position starts a run of the block's first axis
    walk staged;
} tile_range;

// Cuts `count` steps short so that they stay in the source's matrix and in `most_tiles` tiles, and notes those tiles.
PEN_INLINE uint32_t take_tiles(const origin *o, const pen_copy_axis *axis, uint32_t count, uint32_t most_tiles,
                               tile_range *range) {
    uint32_t dim = axis->dim, at = o->at[dim], bits = tile_bits(o->source, dim), last_in_tile = (1u << bits) - 1;
    int32_t step = axis->step;
    uint32_t distance = step < 0 ? -step : step;
    if (dim != PEN_COPY_BATCH)
        count = pen_min(count, steps_within(at, step, dim == PEN_COPY_COL ? o->source->cols : o->source->rows));
    if (distance > last_in_tile) { // each value has a tile of its own, and all must lie at the same place in theirs
        range->count = count = distance & last_in_tile ? 1 : pen_min(count, most_tiles);
        range->step = step >> bits;
        range->staged.step = PEN_TILE_WIDTH;
        return count;
    }
    uint32_t passed = (step < 0 ? ~at : at) & last_in_tile;
    count = pen_min(count, steps_within(passed, distance, most_tiles << bits));
    uint32_t low = step < 0 ? at - (count - 1) * distance : at, high = low + (count - 1) * distance;
    range->first = low >> bits;
    range->step = 1;
    range->count = (high >> bits) - range->first + 1;
    range->low = low & last_in_tile;
    range->high = high & last_in_tile;
    range->staged.first = at - (range->first << bits);
    range->staged.step = step;
    return count;
}

// The same for an axis that goes along the source's rows from one short run of the first axis to the next.
PEN_INLINE uint32_t take_runs(const pen_copy_args *args, const origin *o, const pen_copy_axis *axis, const box *b,
                              uint32_t count, uint32_t most_tiles, tile_range *range) {
    uint32_t run = b->count[PEN_COPY_ACROSS] - 1;
    if (range->axis != PEN_COPY_ACROSS || axis->dim != PEN_COPY_COL || (uint32_t)axis->step >= PEN_TILE_WIDTH ||
        range->staged.step != 1 || run >= PEN_TILE_WIDTH || most_tiles < 2)
        return 1;
    tile_range runs = *range;
    bool keeps_to_faces = axis->step == PEN_FACE_WIDTH && range->low % PEN_FACE_WIDTH + run < PEN_FACE_WIDTH;
    if (!keeps_to_faces && (b->count[PEN_COPY_DEEP] > 1 || args->axes[PEN_COPY_ACROSS].period > 1))
        return 1;
    count = pen_min(count, steps_within(o->at[PEN_COPY_COL], axis->step, o->source->cols - run));
    count = take_tiles(o, axis, count, most_tiles - 1, &runs);
    runs.count += (runs.high + run) / PEN_TILE_WIDTH;
    runs.high = (runs.high + run) % PEN_TILE_WIDTH;
    runs.runs = keeps_to_faces ? RUNS_IN_FACES : RUNS_ANYWHERE;
    if (count > 1)
        *range = runs;
    return count;
}

// Shrinks a box to a block: the largest corner whose values lie evenly spaced in one source, along other dimensions for
// each axis, and in no more tiles than can be staged.
PEN_INLINE void find_block(const pen_copy_args *args, origin *o, box *b, tile_range ranges[PEN_COPY_DIMS]) {
    uint32_t most_tiles = 0;
    if (o->source) {
        most_tiles = PEN_COPY_STAGED_BYTES / PEN_LAYOUT_BYTES(o->source->layout);
#pragma unroll
        for (uint32_t dim = 0; dim < PEN_COPY_DIMS; dim++) {
            uint32_t bits = tile_bits(o->source, dim), within = o->at[dim] & ((1u << bits) - 1);
            ranges[dim] = (tile_range){o->at[dim] >> bits, 1, 1, PEN_COPY_AXES, within, within, .staged.first = within};
        }
    }
    for (uint32_t i = 0; i < PEN_COPY_AXES; i++) {
        if (b->count[i] == 1)
            continue;
        const pen_copy_axis *axis = &args->axes[i];
        uint32_t count = pen_min(b->count[i], o->room[axis->digit] / axis->digit_step + 1);
        if (count > 1 && o->source && axis->step) {
            tile_range *range = &ranges[axis->dim];
            count = range->axis < PEN_COPY_AXES ? take_runs(args, o, axis, b, count, most_tiles, range)
                                                : take_tiles(o, axis, count, most_tiles, range);
            if (count > 1) {
                range->axis = i;
                most_tiles /= range->count;
            }
        }
        o->room[axis->digit] -= (count - 1) * axis->digit_step;
        b->count[i] = count;
    }
}

#endif
