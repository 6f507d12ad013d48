// The whole of a row-wise kernel but for its arithmetic, which the including file defines as the three functions below.
//
// A first pass may find a centre for the core's part of each row. The next adds up a term of every value. The parts'
// centres and totals are merged into a centre and a figure, with which the last pass makes the results.
#ifndef PEN_KERNELS_ROW_KERNEL_H
#define PEN_KERNELS_ROW_KERNEL_H

#include "device/kernels/row_figures.h"

static const pen_vreg x = PEN_PAIR;

// All run on the math thread. This turns the values in x into their terms, and may overwrite its temporaries. The rows'
// centre is at `centre`.
PEN_INLINE void row_term(uint32_t options, pen_dst centre);

// Turns the sum or the maximum of a part, in PEN_V0, into its centre.
PEN_INLINE void row_centre(const pen_row_args *args, uint32_t part);

// Makes the centre in PEN_V0 and the figure in PEN_V1 for one part, from the summaries of all.
PEN_INLINE void row_merge(const pen_row_args *args, uint32_t part, pen_dst summaries);

// `pass` is the place that it adds up in: CENTRES or TOTALS.
PEN_INLINE bool takes_largest(uint32_t options, pen_dst pass) {
    return options & PEN_ROW_LARGEST && (pass == CENTRES || !(options & PEN_ROW_CENTRES));
}

PEN_INLINE void take_off(pen_dst centre) {
    pen_sfpu_load(PEN_T2, centre);
    pen_sfpu_sub(x, x, PEN_T2);
}

PEN_INLINE patch row_patch(const pen_row_args *args, uint32_t options, uint32_t rows, uint32_t col) {
    return find_patch(&args->out, rows, args->head_cols - col * PEN_TILE_WIDTH, options & PEN_ROW_FOLDED);
}

// The math thread takes these patches first, and the rest of the part then begins at `rest`.
typedef struct {
    patch first;
    uint32_t count, rest;
} plain_patches;

PEN_INLINE uint32_t affine_broadcast(const pen_row_args *args, uint32_t options) {
    return args->in.rows > 1 && !(options & PEN_ROW_FOLDED) ? PEN_BROADCAST_ROW : 0;
}

PEN_INLINE plain_patches find_plain_patches(const pen_row_args *args, uint32_t options, const stretch *s, patch first) {
    bool is_plain = PEN_IS_MATH && is_plain_operand(&args->in, first.folded, 0);
    FOR_AFFINE (cb, options)
        is_plain &= is_plain_operand(&args->affine[cb - PEN_ROW_WEIGHT], first.folded, PEN_BROADCAST_ROW);
    uint32_t cols = pen_min(args->head_cols, s->end * PEN_TILE_WIDTH) - s->first * PEN_TILE_WIDTH;
    uint32_t count = is_plain ? count_plain_patches(first, cols) : 0;
    return (plain_patches){first, count, s->first + count * (first.cols / PEN_TILE_WIDTH)};
}

// Replaces what lies past the end of the rows by values whose terms change no total.
PEN_OUTLINE void neutralize_padding(uint32_t options, pen_dst pass, pen_dst dst, patch p) {
    bool takes_centre = pass == TOTALS && (options & (PEN_ROW_CENTRES | PEN_ROW_LARGEST)) == PEN_ROW_CENTRES;
    uint32_t step = takes_centre || p.folded ? PEN_SFPU_ROWS : p.rows; // rows that take the same values
    pen_sfpu_begin();
    set_neutral(PEN_V0, options & PEN_ROW_LARGEST);
    for (uint32_t row = 0; row < p.rows; row += step) {
        if (takes_centre)
            pen_sfpu_load(PEN_V0, CENTRES + pen_group_at(row));
        if (p.folded)
            PEN_FOR_GROUP_VECTORS (at, row)
                fill_past_end(dst, p, at, PEN_V0);
        else
            pen_sfpu_fill_padding(dst + pen_group_at(row), step, step, p.cols, PEN_V0);
    }
}

// A group is added up by itself first, which keeps the rounding errors of a long sum small.
PEN_INLINE void gather_patch(uint32_t options, pen_dst pass, pen_dst dst, uint32_t rows) {
    const pen_vreg total = PEN_V2;
    bool largest = takes_largest(options, pass);
    pen_sfpu_begin();
    PEN_FOR_GROUPS_OF (dst, rows) {
        if (largest)
            pen_sfpu_load(total, pass - dst);
        else
            pen_sfpu_set(total, 0);
        PEN_FOR_GROUP_PAIRS (at) {
            pen_sfpu_load(x, at);
            if (pass == TOTALS)
                row_term(options, CENTRES - dst);
            PEN_FOR_SIDES (side, x) { // a store fills the cycle that the sum takes
                if (!largest)
                    pen_sfpu_add(total, total, pen_side(x, side));
                if (pass == TOTALS && options & PEN_ROW_FROM_TERMS)
                    pen_sfpu_store(at + side * PEN_SFPU_ODD_COLUMNS, pen_side(x, side));
            }
            if (largest)
                pen_sfpu_order(x, total);
        }
        if (!largest) {
            pen_sfpu_load(PEN_V0, pass - dst);
            pen_sfpu_add(total, total, PEN_V0);
        }
        pen_sfpu_store(pass - dst, total);
    }
}

PEN_INLINE void measure_plain_patches(uint32_t options, pen_dst pass, plain_patches plain) {
    if (pass == TOTALS && options & PEN_ROW_KEEPS_TERMS) {
        FOR_HALVES (dst, plain.count) {
            load_plain(dst, 0);
            gather_patch(options, pass, dst, plain.first.rows);
        }
        return;
    }
    for (pen_dst dst = pen_dst_acquire(); plain.count; plain.count--) {
        load_plain(dst, 0);
        gather_patch(options, pass, dst, plain.first.rows);
    }
}

PEN_INLINE void measure(const pen_row_args *args, uint32_t options, const stretch *s, pen_dst pass, uint32_t rows,
                        plain_patches plain) {
    bool keeps_terms = pass == TOTALS && options & PEN_ROW_KEEPS_TERMS, folded = options & PEN_ROW_FOLDED;
    bool keeps_values = options & PEN_ROW_RESIDENT && !keeps_terms;
    uint32_t page = 0;
    if (plain.count)
        measure_plain_patches(options, pass, plain);
    FOR_PAGES (col, count, plain.rest, s->end, args->page_tiles) {
        pen_tile in = pen_cb_peek(PEN_ROW_IN, keeps_values ? page++ : 0);
        pen_tile terms = keeps_terms ? pen_cb_reserve(PEN_ROW_TERMS) : in;
        FOR_PATCHES (i, count, folded) {
            patch p = row_patch(args, options, rows, col + i);
            pen_dst dst = pen_dst_acquire();
            load_patch(dst, in, i, p, 0);
            if (PEN_IS_MATH && patch_is_cut(p))
                neutralize_padding(options, pass, dst, p);
            if (PEN_IS_MATH)
                gather_patch(options, pass, dst, p.rows);
            if (keeps_terms) {
                pen_dst_commit();
                pen_pack_tile(patch_tile(terms, i, folded), dst);
                release_dest();
            }
        }
        if (keeps_terms)
            pen_cb_push(PEN_ROW_TERMS);
        if (!keeps_values)
            pen_cb_pop(PEN_ROW_IN);
    }
}

PEN_INLINE void find_centres(const pen_row_args *args, uint32_t options, uint32_t part, uint32_t rows) {
    bool largest = takes_largest(options, CENTRES);
    if (options & PEN_ROW_FOLDED) {
        reduce_groups(CENTRES, rows, largest);
        row_centre(args, part);
        store_in_groups(CENTRES, rows, PEN_V0);
        return;
    }
    PEN_FOR_GROUPS_OF (0, rows) {
        pen_sfpu_load(PEN_V0, CENTRES);
        pen_sfpu_reduce_lanes(PEN_V0, largest);
        row_centre(args, part);
        pen_sfpu_store(CENTRES, PEN_V0);
    }
}

// The weight and the bias are in the slots after `dst`.
PEN_INLINE void scale_patch(uint32_t options, sink results, pen_dst dst, uint32_t rows) {
    const pen_vreg figure = PEN_V2, weight = PEN_T0_PAIR, bias = PEN_T1_PAIR;
    PEN_FOR_GROUPS_OF (dst, rows) {
        pen_sfpu_load(figure, TOTALS - dst);
        PEN_FOR_GROUP_PAIRS (at) {
            pen_sfpu_load(x, at);
            if (options & PEN_ROW_FROM_TERMS && !(options & PEN_ROW_KEEPS_TERMS))
                row_term(options, CENTRES - dst);
            else if (options & PEN_ROW_CENTRES && !(options & PEN_ROW_FROM_TERMS))
                take_off(CENTRES - dst);
            pen_sfpu_mul(x, x, figure);
            if (options & PEN_ROW_WEIGHTED)
                pen_sfpu_load(weight, slot(at, 1));
            if (options & PEN_ROW_BIASED) {
                pen_sfpu_load(bias, slot(at, 2));
                if (options & PEN_ROW_WEIGHTED)
                    pen_sfpu_mad(x, x, weight, bias);
                else
                    pen_sfpu_add(x, x, bias);
            } else if (options & PEN_ROW_WEIGHTED) {
                pen_sfpu_mul(x, x, weight);
            }
            if (options & PEN_ROW_FROM_TERMS)
                store_inexact_results(results, at);
            else
                store_results(results, at);
        }
    }
}

// The usual case has a loop with no choices in it.
PEN_INLINE void make_results(uint32_t options, sink results, pen_dst dst, uint32_t rows) {
    pen_sfpu_begin();
    if (results.rounds && (options & ROW_AT_TIMES) == ROW_AT_TIMES)
        scale_patch(ROW_ALWAYS | ROW_AT_TIMES, (sink){results.distance, true}, dst, rows);
    else
        scale_patch(options, results, dst, rows);
}

PEN_INLINE sink row_sink(pen_layout layout, pen_dst dst) {
    return sink_for(layout, dst, ROUNDED + dst / PEN_DEST32_HALF_ROWS * (SLOT_ROWS / 2));
}

PEN_OUTLINE void transform_plain_patches(const pen_row_args *args, plain_patches plain) {
    uint32_t options = row_options(args), broadcast = affine_broadcast(args, options);
    pen_layout layout = args->out.layout;
    FOR_HALVES (dst, plain.count) {
        if (options & PEN_ROW_KEEPS_TERMS)
            pen_await_direct_load();
        else
            load_plain(dst, 0);
        FOR_AFFINE (cb, options)
            load_plain(slot(dst, 1 + cb - PEN_ROW_WEIGHT), broadcast);
        make_results(options, row_sink(layout, dst), dst, plain.first.rows);
        zero_plain_padding(dst, row_sink(layout, dst), plain.first);
    }
}

PEN_INLINE void transform(const pen_row_args *args, uint32_t options, const stretch *s, uint32_t rows,
                          plain_patches plain) {
    uint32_t source = options & PEN_ROW_KEEPS_TERMS ? PEN_ROW_TERMS : PEN_ROW_IN;
    bool folded = options & PEN_ROW_FOLDED, resident = options & PEN_ROW_RESIDENT;
    if (plain.count)
        transform_plain_patches(args, plain);
    FOR_PAGES (col, count, plain.rest, s->end, args->page_tiles) {
        pen_tile in = pen_cb_wait(source), out = pen_cb_reserve(PEN_ROW_OUT);
        FOR_AFFINE (cb, options)
            pen_cb_wait(cb);
        FOR_PATCHES (i, count, folded) {
            patch p = row_patch(args, options, rows, col + i);
            pen_dst dst = pen_dst_acquire();
            sink results = row_sink(out.layout, dst);
            load_patch(dst, in, i, p, 0);
            FOR_AFFINE (cb, options)
                load_patch(slot(dst, 1 + cb - PEN_ROW_WEIGHT), pen_cb_page(cb), resident ? col + i - s->first : i, p,
                           affine_broadcast(args, options));
            if (PEN_IS_MATH)
                make_results(options, results, dst, p.rows);
            commit_patch(patch_tile(out, i, folded), dst, results, p);
            release_dest();
        }
        pen_cb_pop(source);
        pen_cb_push(PEN_ROW_OUT);
        FOR_AFFINE (cb, resident ? 0 : options)
            pen_cb_pop(cb);
    }
}

PEN_INLINE void pack_figures(const pen_row_args *args, uint32_t rows) {
    pen_tile out = pen_cb_reserve(PEN_ROW_OUT);
    pen_dst dst = pen_dst_acquire();
    sink results = row_sink(out.layout, dst);
    if (PEN_IS_MATH)
        PEN_FOR_PAIRS_OF (at, dst, rows) {
            pen_sfpu_load(x, CENTRES - dst);
            pen_sfpu_copy(PEN_V0, PEN_V1);
            store_results(results, at);
        }
    commit_patch(out, dst, results, find_patch(&args->out, rows, 1, false));
    release_dest();
    pen_cb_push(PEN_ROW_OUT);
}

PEN_INLINE void row_compute_stretch(const pen_row_args *args, uint32_t options, const stretch *s) {
    uint32_t rows = pen_real_rows(&args->in, s->row);
    plain_patches plain = find_plain_patches(args, options, s, row_patch(args, options, rows, s->first));
    uint32_t filled = plain.first.rows; // of Dest, by any of the part's patches
    if (PEN_IS_MATH) {
        set_neutral(PEN_V0, takes_largest(options, CENTRES));
        set_neutral(PEN_V1, takes_largest(options, TOTALS));
        store_in_groups(CENTRES, filled, PEN_PAIR);
    }
    if (options & PEN_ROW_CENTRES) {
        measure(args, options, s, CENTRES, rows, plain);
        if (PEN_IS_MATH)
            find_centres(args, options, s->part, filled);
    }
    measure(args, options, s, TOTALS, rows, plain);
    if (PEN_IS_MATH)
        summarize(options, filled, takes_largest(options, TOTALS));
    pen_dst summaries = gather_summaries(args);
    if (PEN_IS_MATH) {
        pen_sfpu_begin();
        row_merge(args, s->part, summaries);
        spread_figures(options, filled);
    }
    if (!(options & PEN_ROW_REDUCES))
        transform(args, options, s, rows, plain);
    else if (s->part == 0)
        pack_figures(args, rows);
}

PEN_COMPUTE void row_compute(const pen_row_args *args) {
    pen_compute_init((pen_compute_options){0});
    if (PEN_IS_MATH)
        pen_sfpu_begin();
    uint32_t options = row_options(args);
    FOR_STRETCHES (s, args)
        row_compute_stretch(args, options, &s);
}

#endif
