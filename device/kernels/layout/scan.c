// Running sums along plain rows, and the exact reductions of integers, which are the last results of such a scan.
#include "device/kernels/layout/segment_kernel.h"

// Replaces each value by the result so far, from `total` on, and returns the last.
PEN_INLINE uint32_t scan_as(pen_scan_mode mode, uint32_t *values, uint32_t count, uint32_t total, uint32_t order) {
    enum { AT_ONCE = PEN_L1_UNIT / sizeof *values }; // loads overlap, and a whole line is stored in one turn
    for (uint32_t *end = values + count; values < end; values += AT_ONCE) {
        uint32_t loaded[AT_ONCE], left = end - values;
#pragma unroll
        for (uint32_t i = 0; i < AT_ONCE; i++)
            loaded[i] = mode == PEN_SCAN_COUNTS ? 0 : values[i];
#pragma unroll
        for (uint32_t i = 0; i < AT_ONCE; i++) {
            if (i >= left)
                continue;
            if (mode == PEN_SCAN_FINDS_LARGEST)
                total = (loaded[i] ^ order) > total ? loaded[i] ^ order : total;
            else if (mode == PEN_SCAN_ADDS_FLOATS)
                values[i] = total = add_floats(total, loaded[i]);
            else
                values[i] = total += mode == PEN_SCAN_COUNTS ? 1 : loaded[i];
        }
    }
    return mode == PEN_SCAN_FINDS_LARGEST ? total ^ order : total;
}

PEN_INLINE uint32_t scan(const pen_scan_args *args, uint32_t *values, uint32_t count, uint32_t total) {
    if (args->mode == PEN_SCAN_ADDS_FLOATS)
        return scan_as(PEN_SCAN_ADDS_FLOATS, values, count, total, 0);
    if (args->mode == PEN_SCAN_FINDS_LARGEST)
        return scan_as(PEN_SCAN_FINDS_LARGEST, values, count, total, args->order);
    if (args->mode == PEN_SCAN_COUNTS)
        return scan_as(PEN_SCAN_COUNTS, values, count, total, 0);
    return scan_as(PEN_SCAN_ADDS_INTEGERS, values, count, total, 0);
}

PEN_WRITER void scan_write(const pen_scan_args *args) {
    uint32_t across = pen_segments_across(&args->segments);
    index_reader carries = start_indices(&args->carries, PEN_SEGMENT_INDICES);
    PEN_FOR_MY_ITEMS (number, pen_segment_groups(&args->segments)) {
        group g = find_group(&args->segments, number);
        uint32_t segment = number % across;
        if (args->mode == PEN_SCAN_COUNTS)
            pen_zero_tiles(pen_tile_at(pen_cb_page(PEN_SEGMENT_OUT), (g.cols - 1) / PEN_TILE_WIDTH), 1);
        else
            read_group(PEN_SEGMENT_OUT, &args->in, g);
        pen_wait_reads();
        for (uint32_t row = 0; row < g.rows; row++) {
            pen_tile values = row_in(PEN_SEGMENT_OUT, g, row);
            uint32_t place = (g.row + row) * across + segment, total = args->mode == PEN_SCAN_COUNTS ? g.col - 1 : 0;
            if (args->carries.layout && segment)
                total = read_index(&carries, place - 1);
            total = scan(args, VALUES_OF(uint32_t, values), g.cols, total);
            if (!args->reduces)
                continue;
            pen_fence();
            pen_zero_tiles(values, 1);
            PEN_WORD(values.address) = total;
            pen_publish();
            pen_write_tiles(&args->out, place, 0, values, 1);
        }
        write_group(&args->out, args->reduces ? (group){0} : g);
    }
}
