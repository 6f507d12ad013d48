// The whole of a row-wise kernel but for its arithmetic, which the including file defines as the three functions below.
//
// Each measuring pass gathers a term of every value, and turns the row's total into a figure.
#ifndef PEN_KERNELS_ROW_KERNEL_H
#define PEN_KERNELS_ROW_KERNEL_H

#include "device/kernels/patch.h"
#include "device/kernels/row.h"

static const pen_vreg x = PEN_V0, first_figure = PEN_V1, last_figure = PEN_V2;

// Each changes x, on the math thread: a value into its term, a total into its figure, and a value into its result.
// The first has `first_figure` if it is in the second pass, and the last has both figures. Only the second may use
// registers other than the temporaries.
PEN_INLINE void row_term(const pen_row_args *args, uint32_t pass);
PEN_INLINE void row_figure(const pen_row_args *args, uint32_t pass);
PEN_INLINE void row_result(const pen_row_args *args);

// Corrects the quotient by its remainder, so that the mean of equal values is that value.
PEN_INLINE void divide_by_length(const pen_row_args *args) {
    const pen_vreg inverse = PEN_V1, quotient = PEN_V2;
    pen_sfpu_set(inverse, args->one_over_length);
    pen_sfpu_mul(quotient, x, inverse);
    pen_sfpu_set(PEN_T0, args->length);
    pen_sfpu_msub(x, quotient, PEN_T0, x);
    pen_sfpu_if_equal(x, __builtin_nanf("")); // the remainder of an infinite sum
    pen_sfpu_set(x, 0);
    pen_sfpu_end_if();
    pen_sfpu_mad(x, x, inverse, quotient);
}

// A core's part of a line. `first` and `end` count tiles from the start of the head.
typedef struct {
    uint32_t line, part;
    uint32_t row, head_col, first, end;
} stretch;

PEN_FUNCTION stretch find_stretch(const pen_row_args *args, uint32_t item) {
    uint32_t line = item / args->parts, part = item % args->parts, tiles = pen_row_head_tiles(args);
    uint32_t first = part * args->part_tiles, end = pen_min(first + args->part_tiles, tiles);
    return (stretch){line, part, line / args->heads, line % args->heads * tiles, first, end};
}

#define FOR_PAGES(col, count, args, s) \
    for (uint32_t col = (s).first, count; (count = pen_min((args)->page_tiles, (s).end - col)); col += count)

PEN_INLINE uint32_t row_items(const pen_row_args *args) {
    return pen_row_lines(args) * args->parts;
}

PEN_INLINE uint32_t totals_row(const pen_row_args *args, stretch s, uint32_t pass) {
    return s.line * args->measures + pass;
}

PEN_INLINE void row_read_page(const pen_row_args *args, stretch s, uint32_t pass, uint32_t col, uint32_t count) {
    if (pass == args->first_pass || !args->resident)
        pen_fill_page(PEN_ROW_IN, &args->in, s.row, s.head_col + col, count);
    for (uint32_t i = 0; i < 2 && pass == args->measures; i++)
        if (args->affine[i].layout)
            pen_fill_page(PEN_ROW_WEIGHT + i, &args->affine[i], 0, col, count);
}

PEN_READER void row_read(const pen_row_args *args) {
    PEN_FOR_MY_ITEMS (item, row_items(args)) {
        stretch s = find_stretch(args, item);
        for (uint32_t pass = 0; pass < args->first_pass; pass++)
            pen_fill_page(PEN_ROW_TOTALS, &args->totals, totals_row(args, s, pass), 0, pen_tiles_across(&args->totals));
        for (uint32_t pass = args->first_pass; pass < args->end_pass; pass++)
            if (pass < args->measures || !args->reduces)
                FOR_PAGES (col, count, args, s)
                    row_read_page(args, s, pass, col, count);
    }
}

// The scratch half of Dest has a tile to load into, and one with a vector for each pass in each group. That vector
// holds the lanes' totals, and then the figure. Folded patches are all one row, and share the first group's.
PEN_INLINE pen_dst operand(void) {
    return pen_dst_scratch();
}

PEN_INLINE uint32_t figure_at(const pen_row_args *args, uint32_t pass, uint32_t row) {
    return (args->folded ? 0 : pen_group_at(row)) + pen_vector_at(pass);
}

PEN_INLINE pen_dst figure(const pen_row_args *args, uint32_t pass, uint32_t row) {
    return slot(operand(), 1) + figure_at(args, pass, row);
}

PEN_INLINE bool takes_largest(const pen_row_args *args, uint32_t pass) {
    return args->largest && pass == 0;
}

PEN_INLINE void set_neutral(pen_vreg to, bool largest) {
    if (largest)
        pen_sfpu_set(to, -__builtin_inff());
    else
        pen_sfpu_set(to, 0);
}

PEN_INLINE void start_totals(const pen_row_args *args, uint32_t pass, uint32_t rows) {
    set_neutral(x, takes_largest(args, pass));
    PEN_FOR_GROUPS (row, rows)
        pen_sfpu_store(figure(args, pass, row), x);
}

// A group is gathered by itself first, which keeps the rounding errors of a long sum small.
PEN_INLINE void gather_patch(const pen_row_args *args, uint32_t pass, patch p) {
    const pen_vreg total = PEN_V3, lanes = PEN_V4;
    bool largest = takes_largest(args, pass), is_cut = patch_is_cut(p);
    pen_dst values = operand();
    if (is_cut)
        number_lanes(lanes, p);
    PEN_FOR_GROUPS (row, p.rows) {
        pen_dst place = figure(args, pass, row);
        if (pass)
            pen_sfpu_load(first_figure, figure(args, 0, row));
        set_neutral(total, largest);
        PEN_FOR_GROUP_VECTORS (at, row) {
            pen_sfpu_load(x, values + at);
            row_term(args, pass);
            if (is_cut && if_past_end(p, at, lanes)) {
                set_neutral(x, largest);
                pen_sfpu_end_if();
            }
            pen_sfpu_gather(total, x, largest);
        }
        pen_sfpu_load(x, place);
        pen_sfpu_gather(total, x, largest);
        pen_sfpu_store(place, total);
    }
}

PEN_INLINE patch row_patch(const pen_row_args *args, uint32_t rows, uint32_t col) {
    return find_patch(&args->out, rows, args->head_cols - col * PEN_TILE_WIDTH, args->folded);
}

PEN_FUNCTION void measure(const pen_row_args *args, stretch s, uint32_t pass, uint32_t rows) {
    uint32_t page = 0;
    FOR_PAGES (col, count, args, s) {
        pen_tile in = pen_cb_peek(PEN_ROW_IN, args->resident ? page++ : 0);
        FOR_PATCHES (i, count, args->folded) {
            patch p = row_patch(args, rows, col + i);
            load_patch(operand(), in, i, p, 0);
            if (PEN_IS_MATH) {
                pen_sfpu_begin();
                gather_patch(args, pass, p);
            }
        }
        if (!args->resident)
            pen_cb_pop(PEN_ROW_IN);
    }
}

PEN_FUNCTION void gather_parts(const pen_row_args *args, uint32_t pass, uint32_t rows) {
    pen_tile parts = pen_cb_wait(PEN_ROW_TOTALS);
    for (uint32_t part = 0; part < pen_tiles_across(&args->totals); part++) {
        pen_load_tile(operand(), pen_tile_at(parts, part));
        if (!PEN_IS_MATH)
            continue;
        pen_sfpu_begin();
        PEN_FOR_GROUPS (row, rows) {
            pen_sfpu_load(x, operand() + figure_at(args, pass, row));
            pen_sfpu_load(PEN_V3, figure(args, pass, row));
            pen_sfpu_gather(PEN_V3, x, takes_largest(args, pass));
            pen_sfpu_store(figure(args, pass, row), PEN_V3);
        }
    }
    pen_cb_pop(PEN_ROW_TOTALS);
}

PEN_INLINE void totals_to_figures(const pen_row_args *args, uint32_t pass, uint32_t rows) {
    PEN_FOR_GROUPS (row, rows) {
        pen_sfpu_load(x, figure(args, pass, row));
        pen_sfpu_reduce_lanes(x, takes_largest(args, pass));
        if (args->folded)
            pen_sfpu_reduce_rows(takes_largest(args, pass));
        row_figure(args, pass);
        pen_sfpu_store(figure(args, pass, row), x);
    }
}

// Packs a pass's vectors as a page of one tile, of which `cols` columns count.
PEN_FUNCTION void pack_figures(const pen_row_args *args, uint32_t pass, uint32_t rows, uint32_t cols) {
    pen_tile out = pen_cb_reserve(PEN_ROW_OUT);
    pen_dst dst = pen_dst_acquire();
    if (PEN_IS_MATH)
        PEN_FOR_GROUPS (row, rows) {
            pen_sfpu_load(x, figure(args, pass, row));
            PEN_FOR_GROUP_VECTORS (at, row)
                pen_sfpu_store(dst + at, x);
        }
    pack_patch(out, dst, find_patch(&args->out, rows, cols, false));
    pen_cb_push(PEN_ROW_OUT);
}

// The weight and the bias are in the slots after `dst`.
PEN_INLINE void make_results(const pen_row_args *args, pen_dst dst, uint32_t rows) {
    const pen_vreg weight = PEN_V3, bias = PEN_V4;
    bool has_weight = args->affine[0].layout, has_bias = args->affine[1].layout;
    pen_sfpu_begin();
    pen_sfpu_copy(weight, PEN_ONE);
    pen_sfpu_copy(bias, PEN_ZERO);
    PEN_FOR_GROUPS (row, rows) {
        pen_sfpu_load(first_figure, figure(args, 0, row));
        pen_sfpu_load(last_figure, figure(args, args->measures - 1, row));
        PEN_FOR_GROUP_VECTORS (at, row) {
            pen_sfpu_load(x, dst + at);
            row_result(args);
            if (has_weight)
                pen_sfpu_load(weight, slot(dst, 1) + at);
            if (has_bias)
                pen_sfpu_load(bias, slot(dst, 2) + at);
            if (has_weight || has_bias)
                pen_sfpu_mad(x, x, weight, bias);
            pen_sfpu_store(dst + at, x);
        }
    }
}

PEN_INLINE void transform_patch(const pen_row_args *args, pen_tile out, pen_tile in, uint32_t index, patch p) {
    pen_dst dst = pen_dst_acquire();
    load_patch(dst, in, index, p, 0);
    for (uint32_t i = 0; i < 2; i++)
        if (args->affine[i].layout)
            load_patch(slot(dst, 1 + i), pen_cb_wait(PEN_ROW_WEIGHT + i), index, p,
                       args->in.rows > 1 && !p.folded ? PEN_BROADCAST_ROW : 0);
    if (PEN_IS_MATH)
        make_results(args, dst, p.rows);
    pack_patch(patch_tile(out, index, p.folded), dst, p);
}

PEN_FUNCTION void transform(const pen_row_args *args, stretch s, uint32_t rows) {
    FOR_PAGES (col, count, args, s) {
        pen_tile in = pen_cb_wait(PEN_ROW_IN), out = pen_cb_reserve(PEN_ROW_OUT);
        FOR_PATCHES (i, count, args->folded)
            transform_patch(args, out, in, i, row_patch(args, rows, col + i));
        pen_cb_pop(PEN_ROW_IN);
        for (uint32_t i = 0; i < 2; i++)
            if (args->affine[i].layout)
                pen_cb_pop(PEN_ROW_WEIGHT + i);
        pen_cb_push(PEN_ROW_OUT);
    }
}

PEN_INLINE void row_compute_stretch(const pen_row_args *args, stretch s) {
    uint32_t rows = pen_real_rows(&args->in, s.row);
    for (uint32_t pass = 0; pass < args->measures; pass++) {
        if (PEN_IS_MATH)
            start_totals(args, pass, rows);
        if (pass < args->first_pass)
            gather_parts(args, pass, rows);
        else
            measure(args, s, pass, rows);
        if (pass + 1 == args->end_pass) {
            pack_figures(args, pass, args->folded ? PEN_SFPU_ROWS : rows, PEN_TILE_WIDTH);
            return;
        }
        if (PEN_IS_MATH)
            totals_to_figures(args, pass, rows);
    }
    if (args->reduces)
        pack_figures(args, 0, rows, 1);
    else
        transform(args, s, rows);
}

PEN_COMPUTE void row_compute(const pen_row_args *args) {
    pen_compute_init((pen_compute_options){.scratch = true});
    if (PEN_IS_MATH)
        pen_sfpu_begin();
    PEN_FOR_MY_ITEMS (item, row_items(args))
        row_compute_stretch(args, find_stretch(args, item));
}

PEN_WRITER void row_write(const pen_row_args *args) {
    PEN_FOR_MY_ITEMS (item, row_items(args)) {
        stretch s = find_stretch(args, item);
        if (args->end_pass <= args->measures)
            pen_drain_page(PEN_ROW_OUT, &args->out, totals_row(args, s, args->first_pass), s.part, 1);
        else if (args->reduces)
            pen_drain_page(PEN_ROW_OUT, &args->out, s.row, 0, 1);
        else
            FOR_PAGES (col, count, args, s)
                pen_drain_page(PEN_ROW_OUT, &args->out, s.row, s.head_col + col, count);
    }
}

#endif
