// out = in / sqrt(mean(in^2) + epsilon) * weight, along each row, in fp32. A core takes a row of tiles and streams it
// twice, once for the sums and once for the result, so a row may have any length.
#include "device/kernels/rms_norm.h"
#include "device/lib/kernel.h"

#define FOR_PAGES(col, count, args)                                                                           \
    for (uint32_t col = 0, count; (count = pen_min((args)->page_tiles, pen_tiles_across(&(args)->in) - col)); \
         col += count)

PEN_READER void rms_norm_read(const pen_rms_norm_args *args) {
    PEN_FOR_MY_ITEMS (row, pen_tiles_down_all(&args->in)) {
        FOR_PAGES (col, count, args)
            pen_fill_page(PEN_NORM_IN, &args->in, row, col, count);
        FOR_PAGES (col, count, args) {
            pen_fill_page(PEN_NORM_IN, &args->in, row, col, count);
            pen_fill_page(PEN_NORM_WEIGHT, &args->weight, 0, col, count);
        }
    }
}

// In the scratch half of Dest: a tile to load into, and one whose first vector in each group has that group's figure.
PEN_INLINE pen_dst operand(void) {
    return pen_dst_scratch();
}
PEN_INLINE pen_dst figure(uint32_t row) {
    return pen_dst_at(operand(), PEN_TILE_WIDTH, 1) + pen_group_at(row);
}

PEN_INLINE void add_squares(uint32_t rows, bool first) {
    pen_sfpu_begin();
    PEN_FOR_GROUPS (row, rows) {
        if (first)
            pen_sfpu_copy(PEN_V0, PEN_ZERO);
        else
            pen_sfpu_load(PEN_V0, figure(row));
        PEN_FOR_GROUP_VECTORS (at, row) {
            pen_sfpu_load(PEN_V1, operand() + at);
            pen_sfpu_mad(PEN_V0, PEN_V1, PEN_V1, PEN_V0);
        }
        pen_sfpu_store(figure(row), PEN_V0);
    }
}

PEN_INLINE void sums_to_scales(const pen_rms_norm_args *args, uint32_t rows) {
    pen_sfpu_set(PEN_V1, args->one_over_cols);
    pen_sfpu_set(PEN_V2, args->epsilon);
    PEN_FOR_GROUPS (row, rows) {
        pen_sfpu_load(PEN_V0, figure(row));
        pen_sfpu_row_sum(PEN_V0);
        pen_sfpu_mad(PEN_V0, PEN_V0, PEN_V1, PEN_V2);
        pen_sfpu_rsqrt(PEN_V0);
        pen_sfpu_store(figure(row), PEN_V0);
    }
}

PEN_INLINE void scale(pen_dst dst, uint32_t rows) {
    pen_sfpu_begin();
    PEN_FOR_GROUPS (row, rows) {
        pen_sfpu_load(PEN_V0, figure(row));
        PEN_FOR_GROUP_VECTORS (at, row) {
            pen_sfpu_load(PEN_V1, dst + at);
            pen_sfpu_load(PEN_V2, operand() + at);
            pen_sfpu_mul(PEN_V1, PEN_V1, PEN_V0);
            pen_sfpu_mul(PEN_V1, PEN_V1, PEN_V2);
            pen_sfpu_store(dst + at, PEN_V1);
        }
    }
}

PEN_FUNCTION void measure_row(const pen_rms_norm_args *args, uint32_t rows) {
    FOR_PAGES (col, count, args) {
        pen_tile in = pen_cb_wait(PEN_NORM_IN);
        for (uint32_t i = 0; i < count; i++) {
            pen_load_tile(operand(), pen_tile_at(in, i));
            if (PEN_IS_MATH)
                add_squares(rows, col + i == 0);
        }
        pen_cb_pop(PEN_NORM_IN);
    }
    if (PEN_IS_MATH)
        sums_to_scales(args, rows);
}

PEN_FUNCTION void normalize_row(const pen_rms_norm_args *args, uint32_t rows) {
    uint32_t height = PEN_LAYOUT_HEIGHT(args->out.layout);
    FOR_PAGES (col, count, args) {
        pen_tile in = pen_cb_wait(PEN_NORM_IN), weight = pen_cb_wait(PEN_NORM_WEIGHT);
        pen_tile out = pen_cb_reserve(PEN_NORM_OUT);
        for (uint32_t i = 0; i < count; i++) {
            pen_dst dst = pen_dst_acquire();
            pen_load_tile(dst, pen_tile_at(in, i));
            pen_load_broadcast(operand(), height, pen_tile_at(weight, i), height > 1 ? PEN_BROADCAST_ROW : 0);
            if (PEN_IS_MATH)
                scale(dst, rows);
            pen_zero_padding(dst, height, rows, pen_real_cols(&args->out, col + i));
            pen_dst_commit();
            pen_pack_tile(pen_tile_at(out, i), dst);
            pen_dst_release();
        }
        pen_cb_pop(PEN_NORM_IN);
        pen_cb_pop(PEN_NORM_WEIGHT);
        pen_cb_push(PEN_NORM_OUT);
    }
}

PEN_COMPUTE void rms_norm_compute(const pen_rms_norm_args *args) {
    pen_compute_init((pen_compute_options){.scratch = true});
    PEN_FOR_MY_ITEMS (row, pen_tiles_down_all(&args->in)) {
        measure_row(args, pen_real_rows(&args->in, row));
        normalize_row(args, pen_real_rows(&args->in, row));
    }
}

PEN_WRITER void rms_norm_write(const pen_rms_norm_args *args) {
    PEN_FOR_MY_ITEMS (row, pen_tiles_down_all(&args->in))
        FOR_PAGES (col, count, args)
            pen_drain_page(PEN_NORM_OUT, &args->out, row, col, count);
}
