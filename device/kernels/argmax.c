// The index of the largest value of one fp32 row, the lowest among equals. Each core scans its pages and sends its
// best to the first core.
#include "device/kernels/argmax.h"
#include "device/lib/kernel.h"

enum { ARRIVED };

// An integer that sorts as the float does, with both zeros equal.
PEN_INLINE int32_t rank_of(uint32_t bits) {
    return (int32_t)bits < 0 ? -(int32_t)(bits & INT32_MAX) : (int32_t)bits;
}

PEN_INLINE pen_candidate scan(const pen_argmax_args *args) {
    pen_candidate best = {INT32_MIN, 0};
    pen_tile page = pen_cb_page(PEN_ARGMAX_VALUES);
    const uint32_t *values = (const uint32_t *)(uintptr_t)page.address;
    uint32_t page_values = args->page_tiles * PEN_TILE_WIDTH;
    PEN_FOR_MY_ITEMS (item, pen_div_up(args->in.cols, page_values)) {
        uint32_t first = item * page_values, count = pen_min(page_values, args->in.cols - first);
        pen_fence();
        pen_read_tiles(page, &args->in, 0, item * args->page_tiles, pen_div_up(count, PEN_TILE_WIDTH), PEN_ALONG_ROW);
        pen_wait_reads();
        for (uint32_t i = 0; i < count; i++)
            if (rank_of(values[i]) > best.rank)
                best = (pen_candidate){rank_of(values[i]), first + i};
    }
    return best;
}

PEN_READER void argmax_read(const pen_argmax_args *args) {
    pen_candidate *candidates = (pen_candidate *)(uintptr_t)pen_cb_page(PEN_ARGMAX_BEST).address;
    pen_candidate best = scan(args), *mine = &candidates[pen_core_index()];
    if (pen_core_index() > 0) {
        uint32_t first_xy = pen_tile_xy(pen_cores().column, pen_cores().row);
        *mine = best;
        pen_publish();
        pen_noc_write(first_xy, PEN_ADDRESS(mine), PEN_ADDRESS(mine), sizeof *mine);
        pen_wait_writes();
        pen_noc_add(first_xy, pen_semaphore(ARRIVED), 1);
        return;
    }
    pen_wait_at_least(pen_semaphore(ARRIVED), pen_core_count() - 1);
    for (uint32_t core = 1; core < pen_core_count(); core++) {
        pen_candidate other = candidates[core];
        if (other.rank > best.rank || (other.rank == best.rank && other.index < best.index))
            best = other;
    }
    pen_tile out = {PEN_ADDRESS(&candidates[pen_core_count()]), args->out.layout};
    pen_zero_tiles(out, 1);
    PEN_WORD(out.address) = best.index;
    pen_publish();
    pen_write_tiles(&args->out, 0, 0, out, 1);
}
