// Sorts the 1,024 floats of each 32x32 matrix, row after row, by a bitonic network. NaN goes last.
#include "device/lib/kernel.h"

typedef struct {
    pen_tiles x, out;
} sort_args;

// v[1] is the partner. Of the two, the one whose index has `highest_bit` keeps the larger value.
PEN_VECTOR void compare(float *v, uint32_t highest_bit) {
    bool is_upper = (32 * pen_row() + pen_column()) & highest_bit;
    v[0] = is_upper ? pen_maximum(v[0], v[1]) : fminf(v[0], v[1]);
}

PEN_STREAMS(sort_args, 1, 1, PEN_BY_PAGES)

PEN_COMPUTE void sort_compute(const sort_args *args) {
    pen_compute_init((pen_compute_options){0});
    PEN_FOR_MY_TILES (tile, &args->x, PEN_BY_PAGES) {
        pen_dst dst = pen_dst_acquire();
        pen_load_next(dst, 0, &tile);
        for (uint32_t half = 1; half < 1024; half *= 2)
            for (uint32_t bit = half; bit; bit /= 2) {
                pen_exchange(pen_dst_tile(dst, 1), dst, bit == half ? 2 * half - 1 : bit);
                pen_apply(compare, dst, 2, bit);
            }
        pen_pack_next(1, dst, &tile);
    }
}
