// Layer norm and RMS norm of bf16 values that the compiler has proved finite, at a third of the SFPU's work.
//
// The matrix unit adds up the values and their squares, tile on tile, in one pass and with all of fp32's bits. The
// packer rounds the results. Rows are whole tiles, parts are resident, and a layer norm has a weight and a bias.
#include "device/kernels/rows/row.h"

enum { ROW_ALWAYS = PEN_ROW_RESIDENT | PEN_ROW_WEIGHTED, ROW_AT_TIMES = PEN_ROW_CENTRES | PEN_ROW_BIASED };

#include "device/kernels/rows/data_movement.h"
#include "device/kernels/rows/means.h"

// Adds twice the tile in both source registers to the first slot of Dest, and its squares to the second.
PEN_INLINE void add_moments(void) {
    enum { PASSES = 4, LAST_ROW = SLOT_ROWS - PEN_MATRIX_ROWS };
#pragma unroll
    for (uint32_t row = 0; row < SLOT_ROWS; row += PEN_MATRIX_ROWS)
        PEN_PUSH(ELWADD, .dst = row, .add_dst = 1, .addr_mod = PEN_NEXT_ANY);
#pragma unroll
    for (uint32_t pass = 0; pass < PASSES; pass++)
#pragma unroll
        for (uint32_t row = 0; row < SLOT_ROWS; row += PEN_MATRIX_ROWS)
            PEN_PUSH(ELWMUL, .dst = SLOT_ROWS + row, .addr_mod = row < LAST_ROW ? PEN_NEXT_ANY : PEN_NEXT_PASS);
    pen_release_sources(PEN_SRC_BOTH, PEN_RWC_ALL);
}

// Leaves the sums of a slot's rows in PEN_V0, a lane for each.
PEN_INLINE void sum_rows(pen_dst tile) {
#pragma unroll
    PEN_FOR_GROUPS (row, PEN_TILE_WIDTH) {
        pen_sfpu_load(PEN_PAIR, tile + pen_group_at(row));
        pen_sfpu_load(PEN_T1_PAIR, tile + pen_group_at(row) + PEN_FACE_ROWS);
        pen_sfpu_add(PEN_PAIR, PEN_PAIR, PEN_T1_PAIR);
        pen_sfpu_add(PEN_V0, PEN_V0, PEN_V1);
        pen_sfpu_store(TOTALS + pen_group_at(row), PEN_V0);
    }
    collect_groups(0, TOTALS, PEN_TILE_WIDTH, false);
}

// Turns each sum of squares into one about CENTRES, which are bf16. Where a row is so flat that this cancels, its
// values have nearly one exponent, and so the sums of a few tiles and these products are all exact.
PEN_INLINE void centre_squares(pen_dst dst, const pen_row_length *part) {
    const pen_vreg centre = PEN_V2, centres = PEN_T2, tiles = PEN_T0, twice = PEN_PAIR, squares = PEN_T1_PAIR;
    pen_sfpu_set(tiles, part->value);
    pen_sfpu_mul_short(tiles, 1.0f / PEN_TILE_WIDTH);
#pragma unroll
    PEN_FOR_GROUPS (row, PEN_TILE_WIDTH) {
        pen_sfpu_load(centre, CENTRES + pen_group_at(row));
        pen_sfpu_mul(centres, centre, tiles);
#pragma unroll
        for (uint32_t face = 0; face <= PEN_FACE_ROWS; face += PEN_FACE_ROWS) {
            pen_sfpu_load(twice, dst + pen_group_at(row) + face);
            pen_sfpu_load(squares, slot(dst, 1) + pen_group_at(row) + face);
            pen_sfpu_sub(twice, twice, centres);
            pen_sfpu_msub(squares, centre, twice, squares);
            pen_sfpu_store(slot(dst, 1) + pen_group_at(row) + face, squares);
        }
    }
}

// Leaves the part's means at SUMMARY, and its sums of squares about them in PEN_V0. Those are infinite if they
// overflow.
PEN_INLINE void sum_deviations(pen_dst dst, const pen_row_length *part) {
    const pen_vreg offset = PEN_V1, centre = PEN_V3;
    sum_rows(dst);
    pen_sfpu_mul_short(PEN_V0, 0.5f);
    divide_by(PEN_V0, part);
    pen_sfpu_store(SUMMARY, PEN_V0);
    pen_sfpu_round_bf16(PEN_V0);
    spread_groups(0, CENTRES, PEN_TILE_WIDTH, PEN_V0);
    centre_squares(dst, part);
    sum_rows(slot(dst, 1));
    pen_sfpu_load(offset, SUMMARY);
    pen_sfpu_copy(centre, offset);
    pen_sfpu_round_bf16(centre);
    pen_sfpu_sub(offset, offset, centre);
    pen_sfpu_mul(offset, offset, offset);
    pen_sfpu_set(PEN_T0, part->value);
    pen_sfpu_msub(PEN_V0, offset, PEN_T0, PEN_V0);
    pen_sfpu_leave_cycle(PEN_V0);
    PEN_PUSH(SFPSETSGN, .vd = PEN_V0, .vc = PEN_V0, .mod1 = PEN_SFPSET_IMM);
    pen_sfpu_set(PEN_T0, __builtin_inff());
    pen_sfpu_order(PEN_V0, PEN_T0);
}

PEN_INLINE void summarize(const pen_row_args *args, const strip_part *s) {
    pen_dst dst = pen_dst_acquire();
    if (PEN_IS_MATH) {
        pen_dst_clear(dst, PEN_TILE_WIDTH, 2);
        pen_thread_write(PEN_THD_DEST_OFFSET, dst);
#pragma nounroll
        for (uint32_t col = s->first; col < s->end; col++)
            add_moments();
        pen_thread_write(PEN_THD_DEST_OFFSET, 0);
        pen_sfpu_begin();
        if (args->options & PEN_ROW_CENTRES)
            sum_deviations(dst, &args->part_lengths[s->part + 1 == args->parts]);
        else
            sum_rows(slot(dst, 1));
        pen_sfpu_store(SUMMARY + PEN_SFPU_ODD_COLUMNS, PEN_V0);
    } else if (PEN_IS_UNPACK) {
        uint32_t page = 0;
        FOR_PAGES (col, count, s->first, s->end, args->page_tiles) {
            pen_tile in = pen_cb_peek(PEN_ROW_IN, page++);
            for (uint32_t i = 0; i < count; i++) {
                pen_unpack_tile(PEN_UNPACKER_A, pen_tile_at(in, i), PEN_TO_SOURCE);
                pen_unpack_tile(PEN_UNPACKER_B, pen_tile_at(in, i), PEN_TO_SOURCE);
            }
        }
    }
    if (args->parts > 1)
        pack_summary();
}

PEN_INLINE void merge(const pen_row_args *args, const strip_part *s) {
    pen_dst summaries = args->parts > 1 ? load_summaries(args, s->round) : SUMMARY;
    if (!PEN_IS_MATH)
        return;
    pen_sfpu_begin();
    merge_totals(args, summaries, false);
    if (args->parts > 1 && args->options & PEN_ROW_CENTRES)
        merge_means(args, summaries);
    pen_sfpu_set(PEN_T0, args->length.inverse);
    pen_sfpu_mul(scale, scale, PEN_T0);
    pen_sfpu_set(PEN_T0, args->epsilon);
    pen_sfpu_add(scale, scale, PEN_T0);
    pen_sfpu_rsqrt(scale);
    spread_groups(0, CENTRES, PEN_TILE_WIDTH, PEN_PAIR);
}

// Only the first 8 rows of each upper face get the row, which the SFPU then keeps in its registers.
PEN_INLINE void load_row(pen_dst to) {
#pragma unroll
    for (uint32_t face = 0; face <= PEN_FACE_ROWS; face += PEN_FACE_ROWS)
        PEN_PUSH(MOVB2D, .dst = to + face, .src = face, .mode = PEN_MOVB2D_ROW_TO_8, .addr_mod = PEN_ADDR_MOD_NONE);
    pen_release_sources(PEN_SRC_B, 0);
}

// For the math thread. With a constant `dst` and `rows`, every instruction is pushed inline.
PEN_INLINE void normalize_tile(pen_dst dst, uint32_t rows, bool is_biased) {
    const pen_vreg x = PEN_PAIR, weight = PEN_T0_PAIR, bias = PEN_T1_PAIR, centre = PEN_V2, factor = PEN_T2;
    acquire_half();
    pen_move_full_tiles(dst, 1);
    load_row(slot(dst, 1));
    if (is_biased)
        load_row(slot(dst, 2));
    pen_sfpu_begin();
#pragma unroll
    for (uint32_t face = 0; face <= PEN_FACE_ROWS; face += PEN_FACE_ROWS) {
        pen_sfpu_load(weight, slot(dst, 1) + face);
        if (is_biased)
            pen_sfpu_load(bias, slot(dst, 2) + face);
        else
            pen_sfpu_copy(bias, PEN_ZERO);
#pragma unroll
        for (uint32_t row = 0; row < PEN_TILE_WIDTH; row += PEN_SFPU_ROWS) {
            if (row >= rows)
                continue;
            pen_sfpu_load(PEN_PAIR_OF(centre, factor), CENTRES + pen_group_at(row));
            pen_sfpu_load(x, dst + face + pen_group_at(row));
            if (is_biased)
                pen_sfpu_sub(x, x, centre);
            pen_sfpu_mul(x, x, factor);
            pen_sfpu_mad(x, x, weight, bias);
            pen_sfpu_store(dst + face + pen_group_at(row), x);
        }
    }
    if (rows % PEN_SFPU_ROWS) // the other rows of padding are the input's zeros
        pen_sfpu_fill_padding(dst, pen_div_up(rows, PEN_SFPU_ROWS) * PEN_SFPU_ROWS, rows, PEN_TILE_WIDTH, PEN_ZERO);
    commit_half(dst);
}

PEN_INLINE void normalize_tiles(uint32_t tiles, uint32_t rows, bool is_biased) {
    pen_dst dst = first_half();
#pragma nounroll
    for (; tiles; tiles--, dst ^= PEN_DEST32_HALF_ROWS)
        if (rows < PEN_TILE_WIDTH)
            normalize_tile(dst, rows, is_biased);
        else if (dst)
            normalize_tile(PEN_DEST32_HALF_ROWS, PEN_TILE_WIDTH, is_biased);
        else
            normalize_tile(0, PEN_TILE_WIDTH, is_biased);
    end_halves(dst);
}

// The unpack and pack threads' share.
PEN_INLINE void pass_tiles(const pen_row_args *args, const strip_part *s) {
    uint32_t options = row_options(args);
    FOR_AFFINE (cb, options)
        pen_cb_wait(cb);
    FOR_PAGES (col, count, s->first, s->end, args->page_tiles) {
        pen_tile in = pen_cb_page(PEN_ROW_IN), out = pen_cb_reserve(PEN_ROW_OUT);
        for (uint32_t i = 0; i < count; i++)
            if (PEN_IS_UNPACK) {
                pen_unpack_tile(PEN_UNPACKER_A, pen_tile_at(in, i), PEN_TO_SOURCE);
                FOR_AFFINE (cb, options)
                    pen_unpack_tile(PEN_UNPACKER_B, pen_tile_at(pen_cb_page(cb), col + i - s->first), PEN_TO_SOURCE);
            } else {
                pen_dst dst = pen_dst_acquire();
                pen_dst_commit();
                pen_pack_tile(pen_tile_at(out, i), dst);
                release_dest();
            }
        pen_cb_pop(PEN_ROW_IN);
        pen_cb_push(PEN_ROW_OUT);
    }
    if (PEN_IS_UNPACK) // which half is next matters to it where it loads the summaries
        PEN_SELF->dest_half ^= (s->end - s->first) % 2;
}

PEN_COMPUTE void bounded_norm_compute(const pen_row_args *args) {
    pen_compute_init((pen_compute_options){0});
    if (PEN_IS_MATH) {
        pen_matmul_move(PEN_NEXT_ANY, PEN_MATRIX_ROWS, PEN_MATRIX_ROWS);
        pen_matmul_move(PEN_NEXT_PASS, PEN_MATRIX_ROWS, PEN_MATRIX_ROWS);
        pen_sfpu_begin();
        pen_sfpu_store(SUMMARY, PEN_ZERO); // an RMS norm's mean
    }
    FOR_MY_PARTS(s, args) {
        uint32_t rows = pen_real_rows(&args->in, s.row);
        summarize(args, &s);
        merge(args, &s);
        if (!PEN_IS_MATH)
            pass_tiles(args, &s);
        else if (args->options & PEN_ROW_BIASED)
            normalize_tiles(s.end - s.first, rows, true);
        else
            normalize_tiles(s.end - s.first, rows, false);
    }
}
