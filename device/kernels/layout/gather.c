// out[row][col] = in[row][indices[row][col]].
#include "device/kernels/layout/segment_kernel.h"

enum { AT_ONCE = 8 };

PEN_INLINE uint32_t *indices_of(const pen_gather_args *args, group g, uint32_t row) {
    return VALUES_OF(uint32_t, row_in(PEN_SEGMENT_INDICES, g, args->shares_row ? 0 : row));
}

// Reads each value of a row to a place of its own, and makes its index point there.
PEN_INLINE void read_values(const pen_gather_args *args, uint32_t row, uint32_t *indices, uint32_t count) {
    uint32_t bytes = has_halves(&args->in) ? sizeof(uint16_t) : sizeof(uint32_t);
    uint32_t landing = pen_cb_page(PEN_SEGMENT_SOURCE).address, per_read = PEN_NOC_DRAM_READ_ALIGN / bytes;
    pen_fence();
    for (uint32_t i = 0; i < count; i++) {
        uint32_t index = indices[i];
        resolve_index(&index, args->in.cols, args->wraps);
        pen_place place = pen_tiles_locate(&args->in, PEN_SELF->banks, row, index / PEN_TILE_WIDTH);
        pen_noc_read(landing + i * PEN_NOC_DRAM_READ_ALIGN, PEN_SELF->bank_xy[place.bank],
                     place.address + (index % PEN_TILE_WIDTH & -per_read) * bytes, PEN_NOC_DRAM_READ_ALIGN);
        indices[i] = i * per_read + (index & (per_read - 1));
    }
    pen_wait_reads();
}

// `count` is a constant. All the loads of one kind come together, so that their latencies overlap.
PEN_INLINE void pick_some(pen_tile out, pen_tile in, const uint32_t *indices, uint32_t first, uint32_t count,
                          uint32_t extent, bool wraps, bool halves) {
    uint32_t picked[AT_ONCE];
#pragma unroll
    for (uint32_t i = 0; i < count; i++)
        picked[i] = indices[first + i];
#pragma unroll
    for (uint32_t i = 0; i < count; i++)
        resolve_index(&picked[i], extent, wraps);
#pragma unroll
    for (uint32_t i = 0; i < count; i++)
        picked[i] = halves ? VALUES_OF(uint16_t, in)[picked[i]] : VALUES_OF(uint32_t, in)[picked[i]];
#pragma unroll
    for (uint32_t i = 0; i < count; i++)
        if (halves)
            VALUES_OF(uint16_t, out)[first + i] = picked[i];
        else
            VALUES_OF(uint32_t, out)[first + i] = picked[i];
}

PEN_INLINE void pick(pen_tile out, pen_tile in, const uint32_t *indices, uint32_t count, uint32_t extent, bool wraps,
                     bool halves) {
    uint32_t done = 0;
    for (; done + AT_ONCE <= count; done += AT_ONCE)
        if (halves)
            pick_some(out, in, indices, done, AT_ONCE, extent, wraps, true);
        else
            pick_some(out, in, indices, done, AT_ONCE, extent, wraps, false);
#pragma nounroll
    for (; done < count; done++)
        pick_some(out, in, indices, done, 1, extent, wraps, halves);
}

PEN_WRITER void gather_write(const pen_gather_args *args) {
    PEN_FOR_MY_ITEMS (number, pen_segment_groups(&args->segments)) {
        group g = find_group(&args->segments, number), whole = {g.row, g.rows, 0, args->in.cols};
        read_group(PEN_SEGMENT_INDICES, &args->indices, args->shares_row ? (group){0, 1, g.col, g.cols} : g);
        if (args->reads_rows)
            read_group(PEN_SEGMENT_SOURCE, &args->in, whole);
        pen_wait_reads();
        for (uint32_t row = 0; row < g.rows; row++) {
            pen_tile out = row_in(PEN_SEGMENT_OUT, g, row);
            if (g.cols % PEN_TILE_WIDTH)
                pen_zero_tiles(pen_tile_at(out, g.cols / PEN_TILE_WIDTH), 1);
            if (!args->reads_rows)
                read_values(args, g.row + row, indices_of(args, g, row), g.cols);
            __asm__ volatile("" ::: "memory");
            pick(out, row_in(PEN_SEGMENT_SOURCE, whole, args->reads_rows ? row : 0), indices_of(args, g, row), g.cols,
                 args->reads_rows ? args->in.cols : UINT32_MAX, args->wraps, has_halves(&args->in));
        }
        write_group(&args->out, g);
    }
}
