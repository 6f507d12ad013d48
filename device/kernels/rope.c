// Rotary position embedding of neighbouring columns. The second operand has a cosine in each even column and its sine
// in the next. The SFPU loads even and odd columns apart, so the two elements of a pair meet in one lane.
#include "device/kernels/map_kernel.h"

static void map_tile(const pen_map_args *args, pen_dst first, pen_dst second, uint32_t rows) {
    (void)args;
    const pen_vreg x = PEN_V0, y = PEN_V1, cosine = PEN_V2, sine = PEN_V3, turned = PEN_V4;
    PEN_FOR_GROUPS (row, rows) {
        for (uint32_t vector = 0; vector < PEN_GROUP_VECTORS; vector += 2) {
            uint32_t even = pen_group_at(row) + pen_vector_at(vector), odd = even + PEN_SFPU_ODD_COLUMNS;
            pen_sfpu_load(x, first + even);
            pen_sfpu_load(y, first + odd);
            pen_sfpu_load(cosine, second + even);
            pen_sfpu_load(sine, second + odd);
            pen_sfpu_mul(turned, x, cosine);
            pen_sfpu_mul(x, x, sine);
            pen_sfpu_msub(turned, y, sine, turned);
            pen_sfpu_mad(y, y, cosine, x);
            pen_sfpu_store(first + even, turned);
            pen_sfpu_store(first + odd, y);
        }
    }
}
