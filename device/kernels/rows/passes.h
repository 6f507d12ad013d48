// A row kernel's passes over its parts. The including file adds the op's arithmetic, as the four functions below.
//
//     1. If the op has centres, find the mean or the maximum of the core's part of each row.
//     2. Add up a term of every value, such as its square.
//        The team then merges its parts' centres and totals into each row's centre and scale.
//     3. Subtract the centre, multiply by the scale, and apply the weight and the bias. A reduction has no such pass.
#ifndef PEN_KERNELS_ROW_PASSES_H
#define PEN_KERNELS_ROW_PASSES_H

#include "device/kernels/rows/data_movement.h"
#include "device/kernels/rows/statistics.h"

static const pen_vreg x = PEN_PAIR;

// All run on the math thread. This adds the terms of the fragment at `dst` to TOTALS.
PEN_INLINE void row_add_terms(uint32_t options, pen_dst dst, uint32_t rows);

// Turns the values in x into what the scale multiplies, and may overwrite any other register but PEN_V2. The rows'
// centre is at `centre`.
PEN_INLINE void row_value(pen_dst centre);

// Turns the sum or the maximum of a part, in PEN_V0, into its centre.
PEN_INLINE void row_centre(const pen_row_args *args, uint32_t part);

// Makes the centre in PEN_V0 and the scale in PEN_V1 for one part, from the summaries of all.
PEN_INLINE void row_merge(const pen_row_args *args, uint32_t part, pen_dst summaries);

// A pass is named by the place in Dest where it accumulates: FIRSTS or TOTALS.
PEN_INLINE bool takes_largest(uint32_t options, pen_dst pass) {
    return options & PEN_ROW_LARGEST && (pass == FIRSTS || !(options & PEN_ROW_CENTRES));
}

PEN_INLINE void take_off(pen_dst centre) {
    pen_sfpu_load(PEN_T0, centre);
    pen_sfpu_sub(x, x, PEN_T0);
}

PEN_INLINE fragment row_fragment(const pen_row_args *args, uint32_t options, uint32_t rows, uint32_t col) {
    return find_fragment(&args->out, rows, args->head_cols - col * PEN_TILE_WIDTH, options & PEN_ROW_FOLDED);
}

// What a core's part is like, in every strip. The math thread first takes `count` plain fragments (common/fragment.h)
// in a fast loop. The rest of the part begins at the tile `rest`.
typedef struct {
    uint32_t count, rest;
    uint32_t cut_fragments, cut_cols; // 1 if the last of those has padding, and then its real columns
    uint32_t folded_rows;             // of Dest, that the first fragment fills
    uint32_t pages;
} part_plan;

PEN_INLINE uint32_t affine_broadcast(const pen_row_args *args, uint32_t options) {
    return args->in.rows > 1 && !(options & PEN_ROW_FOLDED) ? PEN_BROADCAST_ROW : 0;
}

PEN_INLINE part_plan plan_part(const pen_row_args *args, uint32_t options, const strip_part *s) {
    fragment first = row_fragment(args, options, 1, s->first);
    bool is_plain = PEN_IS_MATH && is_plain_operand(&args->in, first.folded, 0);
    FOR_AFFINE (cb, options)
        is_plain &= is_plain_operand(&args->affine[cb - PEN_ROW_WEIGHT], first.folded, PEN_BROADCAST_ROW);
    uint32_t cols = pen_min(args->head_cols, s->end * PEN_TILE_WIDTH) - s->first * PEN_TILE_WIDTH;
    uint32_t count = is_plain ? count_plain_fragments(first, cols) : 0;
    uint32_t cut_cols = is_plain && !first.folded && first.height == PEN_TILE_WIDTH ? cols % PEN_TILE_WIDTH : 0;
    return (part_plan){.count = count + !!cut_cols,
                       .rest = cut_cols ? s->end : s->first + count * (first.cols / PEN_TILE_WIDTH),
                       .cut_fragments = !!cut_cols,
                       .cut_cols = cut_cols,
                       .folded_rows = first.rows,
                       .pages = pen_div_up(s->end - s->first, args->page_tiles)};
}

// The rows of Dest that any of a strip's fragments fills.
PEN_INLINE uint32_t filled_rows(const pen_row_args *args, uint32_t options, const part_plan *plan,
                                const strip_part *s) {
    return options & PEN_ROW_FOLDED ? plan->folded_rows : pen_real_rows(&args->in, s->row);
}

PEN_INLINE bool pads_with_centre(uint32_t options, pen_dst pass) {
    return pass == TOTALS && (options & (PEN_ROW_CENTRES | PEN_ROW_LARGEST)) == PEN_ROW_CENTRES;
}

// These two replace what lies past the end of the rows by values whose terms change no total.
PEN_INLINE void neutralize_columns(uint32_t options, pen_dst pass, pen_dst dst, uint32_t height, uint32_t cols) {
    pen_sfpu_begin();
    set_neutral(PEN_V0, options & PEN_ROW_LARGEST);
    PEN_FOR_COLUMNS_FROM (at, cols)
        PEN_FOR_GROUPS (row, height) {
            if (pads_with_centre(options, pass))
                pen_sfpu_load(PEN_V0, CENTRES + pen_group_at(row));
            pen_sfpu_store(dst + at + pen_group_at(row), PEN_V0);
        }
}

PEN_OUTLINE void neutralize_padding(uint32_t options, pen_dst pass, pen_dst dst, fragment p) {
    if (!p.folded) {
        neutralize_columns(options, pass, dst, p.rows, p.cols);
        return;
    }
    pen_sfpu_begin();
    set_neutral(PEN_V0, options & PEN_ROW_LARGEST);
    if (pads_with_centre(options, pass))
        pen_sfpu_load(PEN_V0, CENTRES);
    uint32_t end = pen_group_at((p.rows - 1) & -PEN_SFPU_ROWS) + PEN_FACE_ROWS + PEN_SFPU_ROWS;
    for (uint32_t at = fill_past_end(dst, p, PEN_V0); at < end; at += PEN_SFPU_ODD_COLUMNS)
        pen_sfpu_store(dst + at, PEN_V0);
}

// Adds the pair `sum` to a group's total. The group is added up by itself first, which keeps the rounding errors of a
// long sum small.
PEN_INLINE void add_to_total(pen_dst place, pen_vreg sum) {
    pen_sfpu_load(PEN_V2, place);
    pen_sfpu_add(pen_side(sum, 0), pen_side(sum, 0), pen_side(sum, 1));
    pen_sfpu_add(PEN_V2, PEN_V2, pen_side(sum, 0));
    pen_sfpu_store(place, PEN_V2);
}

// The sums or the maxima of the values themselves.
PEN_INLINE void gather_values(uint32_t options, pen_dst pass, pen_dst dst, uint32_t rows) {
    if (takes_largest(options, pass)) {
        PEN_FOR_GROUPS_OF (dst, rows) {
            pen_sfpu_load(PEN_V2, pass - dst);
            PEN_FOR_GROUP_PAIRS (at) {
                pen_sfpu_load(x, at);
                if (pass == TOTALS)
                    pen_sfpu_settle_nan(x);
                pen_sfpu_order(x, PEN_V2);
            }
            pen_sfpu_store(pass - dst, PEN_V2);
        }
        return;
    }
    PEN_FOR_GROUPS_OF (dst, rows) {
        pen_sfpu_load(x, 0);
        pen_sfpu_load(PEN_T1_PAIR, PEN_FACE_ROWS);
        pen_sfpu_add(x, x, PEN_T1_PAIR);
        add_to_total(pass - dst, x);
    }
}

// A norm's terms.
PEN_INLINE void add_squares(uint32_t options, pen_dst dst, uint32_t rows) {
    const pen_vreg right = PEN_T1_PAIR;
    PEN_FOR_GROUPS_OF (dst, rows) {
        pen_sfpu_load(x, 0);
        pen_sfpu_load(right, PEN_FACE_ROWS);
        if (options & PEN_ROW_CENTRES) {
            take_off(CENTRES - dst);
            pen_sfpu_sub(right, right, PEN_T0);
        }
        pen_sfpu_mul(x, x, x);
        pen_sfpu_mad(x, right, right, x);
        add_to_total(TOTALS - dst, x);
    }
}

PEN_INLINE void gather_fragment(uint32_t options, pen_dst pass, pen_dst dst, uint32_t rows) {
    pen_sfpu_begin();
    if (pass == TOTALS)
        row_add_terms(options, dst, rows);
    else
        gather_values(options, pass, dst, rows);
}

PEN_INLINE void measure_plain_fragment(uint32_t options, pen_dst pass, const part_plan *plan, pen_dst dst,
                                       uint32_t rows, bool is_cut) {
    load_plain(dst, 0);
    if (__builtin_expect(is_cut, false))
        neutralize_columns(options, pass, dst, PEN_TILE_WIDTH, plan->cut_cols);
    gather_fragment(options, pass, dst, rows);
}

PEN_INLINE void measure_plain_fragments(uint32_t options, pen_dst pass, const part_plan *plan, uint32_t rows) {
    uint32_t cut_fragments = plan->cut_fragments;
    if (pass == TOTALS && options & PEN_ROW_KEEPS_TERMS) {
        pen_dst dst = first_half();
        for (uint32_t left = plan->count; left; left--) {
            acquire_half();
            measure_plain_fragment(options, pass, plan, dst, rows, left == cut_fragments);
            dst = commit_half(dst);
        }
        end_halves(dst);
        return;
    }
    for (uint32_t dst = pen_dst_acquire(), left = plan->count; left; left--)
        measure_plain_fragment(options, pass, plan, dst, rows, left == cut_fragments);
}

// A resident part begins `page` pages into its buffer.
PEN_INLINE void measure(const pen_row_args *args, uint32_t options, const part_plan *plan, const strip_part *s,
                        pen_dst pass, uint32_t rows, uint32_t page) {
    bool keeps_terms = pass == TOTALS && options & PEN_ROW_KEEPS_TERMS, folded = options & PEN_ROW_FOLDED;
    bool keeps_values = options & PEN_ROW_RESIDENT && !keeps_terms;
    if (PEN_IS_MATH)
        clear_groups(options, pass, rows, takes_largest(options, pass));
    if (PEN_IS_MATH && plan->count)
        measure_plain_fragments(options, pass, plan, rows);
    FOR_PAGES (col, count, plan->rest, s->end, args->page_tiles) {
        pen_tile in = pen_cb_peek(PEN_ROW_IN, keeps_values ? page++ : 0);
        pen_tile terms = keeps_terms ? pen_cb_reserve(PEN_ROW_TERMS) : in;
        FOR_FRAGMENTS (i, count, folded) {
            fragment p = row_fragment(args, options, rows, col + i);
            pen_dst dst = pen_dst_acquire();
            load_fragment(dst, in, i, p, 0);
            if (PEN_IS_MATH && fragment_is_cut(p))
                neutralize_padding(options, pass, dst, p);
            if (PEN_IS_MATH)
                gather_fragment(options, pass, dst, p.rows);
            if (keeps_terms) {
                pen_dst_commit();
                pen_pack_tile(fragment_tile(terms, i, folded), dst);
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
    collect_groups(options, FIRSTS, rows, takes_largest(options, FIRSTS));
    row_centre(args, part);
    pen_sfpu_store(SUMMARY, PEN_V0);
    spread_groups(options, CENTRES, rows, PEN_V0);
}

// The rounding is replayed, which lets the core run ahead of the SFPU through the loops' own instructions.
PEN_INLINE uint32_t rounding_instructions(void) {
    return ROW_ALWAYS & PEN_ROW_FROM_TERMS ? PEN_TIES_DOWN_INSTRUCTIONS : PEN_TIES_EVEN_INSTRUCTIONS;
}

PEN_INLINE void record_rounding(void) {
    pen_replay_record(0, rounding_instructions());
    if (ROW_ALWAYS & PEN_ROW_FROM_TERMS)
        pen_sfpu_round_ties_down(x);
    else
        pen_sfpu_round_ties_even(x);
}

// The weight and the bias are in the slots after `dst`.
PEN_INLINE void scale_fragment(uint32_t options, sink results, pen_dst dst, uint32_t rows) {
    const pen_vreg scale = PEN_V2, weight = PEN_T0_PAIR, bias = PEN_T1_PAIR;
    pen_sfpu_begin();
    PEN_FOR_GROUPS_OF (dst, rows) {
        pen_sfpu_load(scale, TOTALS - dst);
        PEN_FOR_GROUP_PAIRS (at) {
            pen_sfpu_load(x, at);
            if (!(options & PEN_ROW_KEEPS_TERMS))
                row_value(CENTRES - dst);
            pen_sfpu_mul(x, x, scale);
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
            if (results.rounds)
                pen_replay(0, rounding_instructions());
            pen_sfpu_store(results.distance + at, x);
        }
    }
}

PEN_INLINE sink row_sink(pen_layout layout, pen_dst dst) {
    return sink_for(layout, dst, ROUNDED + dst / PEN_DEST32_HALF_ROWS * (SLOT_ROWS / 2));
}

// `broadcast` is for the weight and the bias.
PEN_INLINE void scale_plain_fragments(uint32_t options, pen_layout layout, uint32_t broadcast, const part_plan *plan,
                                      fragment p) {
    uint32_t cut_fragments = plan->cut_fragments;
    pen_dst dst = first_half();
    for (uint32_t left = plan->count; left; left--) {
        acquire_half();
        if (options & PEN_ROW_KEEPS_TERMS)
            pen_await_direct_load();
        else
            load_plain(dst, 0);
        FOR_AFFINE (cb, options)
            load_plain(slot(dst, 1 + cb - PEN_ROW_WEIGHT), broadcast);
        scale_fragment(options, row_sink(layout, dst), dst, p.rows);
        zero_plain_padding(dst, row_sink(layout, dst), p);
        if (__builtin_expect(left == cut_fragments, false))
            pen_sfpu_fill_padding(dst + row_sink(layout, dst).distance, PEN_TILE_WIDTH, PEN_TILE_WIDTH, plan->cut_cols,
                                  PEN_ZERO);
        round_to_block_float(dst, p.rows, layout);
        dst = commit_half(dst);
    }
    end_halves(dst);
}

// The usual case has loops with no choices in them.
PEN_INLINE bool is_usual(uint32_t options, pen_layout layout) {
    return PEN_LAYOUT_FORMAT(layout) == PEN_DATA_BF16 && (options & ROW_AT_TIMES) == ROW_AT_TIMES;
}

PEN_OUTLINE void transform_plain_fragments(const pen_row_args *args, const part_plan *plan, uint32_t rows) {
    uint32_t options = row_options(args), broadcast = affine_broadcast(args, options);
    fragment p = {.rows = rows, .folded = options & PEN_ROW_FOLDED};
    if (is_usual(options, args->out.layout))
        scale_plain_fragments(ROW_ALWAYS | ROW_AT_TIMES, PEN_LAYOUT(PEN_DATA_BF16, 0, 0), broadcast, plan, p);
    else
        scale_plain_fragments(options, args->out.layout, broadcast, plan, p);
}

PEN_INLINE void transform(const pen_row_args *args, uint32_t options, const part_plan *plan, const strip_part *s,
                          uint32_t rows) {
    uint32_t source = options & PEN_ROW_KEEPS_TERMS ? PEN_ROW_TERMS : PEN_ROW_IN;
    bool folded = options & PEN_ROW_FOLDED, resident = options & PEN_ROW_RESIDENT;
    if (PEN_IS_MATH && plan->count)
        transform_plain_fragments(args, plan, rows);
    FOR_PAGES (col, count, plan->rest, s->end, args->page_tiles) {
        pen_tile in = pen_cb_wait(source), out = pen_cb_reserve(PEN_ROW_OUT);
        FOR_AFFINE (cb, options)
            pen_cb_wait(cb);
        FOR_FRAGMENTS (i, count, folded) {
            fragment p = row_fragment(args, options, rows, col + i);
            pen_dst dst = pen_dst_acquire();
            sink results = row_sink(out.layout, dst);
            load_fragment(dst, in, i, p, 0);
            FOR_AFFINE (cb, options)
                load_fragment(slot(dst, 1 + cb - PEN_ROW_WEIGHT), pen_cb_page(cb), resident ? col + i - s->first : i, p,
                              affine_broadcast(args, options));
            if (PEN_IS_MATH && is_usual(options, out.layout))
                scale_fragment(ROW_ALWAYS | ROW_AT_TIMES, (sink){results.distance, true}, dst, p.rows);
            else if (PEN_IS_MATH)
                scale_fragment(options, results, dst, p.rows);
            commit_fragment(fragment_tile(out, i, folded), dst, results, p);
            release_dest();
        }
        pen_cb_pop(source);
        pen_cb_push(PEN_ROW_OUT);
        FOR_AFFINE (cb, resident ? 0 : options)
            pen_cb_pop(cb);
    }
}

PEN_INLINE void pack_reductions(const pen_row_args *args, uint32_t rows) {
    pen_tile out = pen_cb_reserve(PEN_ROW_OUT);
    pen_dst dst = pen_dst_acquire();
    sink results = row_sink(out.layout, dst);
    if (PEN_IS_MATH)
        PEN_FOR_PAIRS_OF (at, dst, rows) {
            pen_sfpu_load(x, CENTRES - dst);
            pen_sfpu_copy(PEN_V0, PEN_V1);
            store_results(results, at);
        }
    commit_fragment(out, dst, results, find_fragment(&args->out, rows, 1, false));
    release_dest();
    pen_cb_push(PEN_ROW_OUT);
}

// From the end of the first pass to the part's summary.
PEN_INLINE void summarize(const pen_row_args *args, uint32_t options, const part_plan *plan, const strip_part *s,
                          uint32_t rows) {
    if (PEN_IS_MATH && options & PEN_ROW_CENTRES)
        find_centres(args, options, s->part, rows);
    else if (PEN_IS_MATH)
        pen_sfpu_store(SUMMARY, PEN_ZERO);
    measure(args, options, plan, s, TOTALS, rows, 0);
    if (PEN_IS_MATH) {
        collect_groups(options, TOTALS, rows, takes_largest(options, TOTALS));
        pen_sfpu_store(SUMMARY + PEN_SFPU_ODD_COLUMNS, PEN_V0);
    }
    if (args->parts > 1)
        pack_summary();
}

PEN_INLINE void finish_strip(const pen_row_args *args, uint32_t options, const part_plan *plan, const strip_part *s,
                             uint32_t rows) {
    pen_dst summaries = args->parts > 1 ? load_summaries(args, s->round) : SUMMARY;
    if (PEN_IS_MATH) {
        pen_sfpu_begin();
        row_merge(args, s->part, summaries);
        spread_groups(options, CENTRES, rows, PEN_PAIR);
    }
    if (!(options & PEN_ROW_REDUCES))
        transform(args, options, plan, s, rows);
    else if (s->part == 0)
        pack_reductions(args, options & PEN_ROW_FOLDED ? 1 : rows);
}

// Each turn of the loop finishes the previous strip and measures the next. Where the kernel looks ahead, the next
// strip's first pass comes before the finish, and hides the time that the summaries travel.
PEN_COMPUTE void row_compute(const pen_row_args *args) {
    uint32_t options = row_options(args), last_rows = 0;
    uint32_t ahead_from = options & PEN_ROW_CENTRES ? args->ahead_from : UINT32_MAX;
    pen_compute_init((pen_compute_options){0});
    if (PEN_IS_MATH)
        pen_sfpu_begin();
    if (PEN_IS_MATH && !(options & PEN_ROW_REDUCES))
        record_rounding();
    strip_part s = first_part(args), last = s;
    part_plan plan = plan_part(args, options, &s);
    for (bool has_strip; (has_strip = find_strip(args, &s)) || last_rows;) {
        bool starts = has_strip && (s.round >= ahead_from || !last_rows);
        uint32_t rows = starts ? filled_rows(args, options, &plan, &s) : 0;
        if (starts && options & PEN_ROW_CENTRES)
            measure(args, options, &plan, &s, FIRSTS, rows,
                    last_rows && !(options & PEN_ROW_KEEPS_TERMS) ? plan.pages : 0);
        if (last_rows)
            finish_strip(args, options, &plan, &last, last_rows);
        last_rows = 0;
        if (starts) {
            summarize(args, options, &plan, &s, rows);
            last = s, last_rows = rows;
            s = next_part(args, s);
        }
    }
}

#endif
