// Rotary position embedding. The second operand has each pair's cosine and sine in the pair's places.
#include "device/kernels/map_kernel.h"

static const pen_vreg x = PEN_V0, y = PEN_V1, cosine = PEN_V2, sine = PEN_V3, turned = PEN_V4;

// The SFPU loads even and odd columns apart, so neighbours meet in one lane.
PEN_INLINE void turn_neighbours(pen_dst values, pen_dst angles, uint32_t rows) {
    PEN_FOR_GROUPS (row, rows) {
        for (uint32_t vector = 0; vector < PEN_GROUP_VECTORS; vector += 2) {
            uint32_t even = pen_group_at(row) + pen_vector_at(vector), odd = even + PEN_SFPU_ODD_COLUMNS;
            pen_sfpu_load(x, values + even);
            pen_sfpu_load(y, values + odd);
            pen_sfpu_load(cosine, angles + even);
            pen_sfpu_load(sine, angles + odd);
            pen_sfpu_mul(turned, x, cosine);
            pen_sfpu_mul(x, x, sine);
            pen_sfpu_msub(turned, y, sine, turned);
            pen_sfpu_mad(y, y, cosine, x);
            pen_sfpu_store(values + even, turned);
            pen_sfpu_store(values + odd, y);
        }
    }
}

// Loads tile `value` of the page times tile `angle` of the angles into `to`, and uses the slot after it.
PEN_FUNCTION void load_product(const pen_map_args *args, pen_dst to, uint32_t value, uint32_t angle, patch p) {
    map_load(args, to, PEN_MAP_FIRST, value, p);
    map_load(args, slot(to, 1), PEN_MAP_SECOND, angle, p);
    if (!PEN_IS_MATH)
        return;
    pen_sfpu_begin();
    PEN_FOR_VECTORS (at, p.rows) {
        pen_sfpu_load(x, to + at);
        pen_sfpu_load(y, slot(to, 1) + at);
        pen_sfpu_mul(x, x, y);
        pen_sfpu_store(to + at, x);
    }
}

// A page holds whole heads, so a tile's partner is in it.
PEN_INLINE void turn_halves(const pen_map_args *args, pen_dst dst, uint32_t index, patch p) {
    uint32_t half = args->half_tiles, in_second = index / half % 2;
    uint32_t first = index - in_second * half, second = first + half;
    load_product(args, dst, index, first, p);
    load_product(args, slot(dst, 1), in_second ? first : second, second, p);
    if (!PEN_IS_MATH)
        return;
    pen_sfpu_copy(sine, PEN_ONE);
    if (!in_second)
        pen_sfpu_negate(sine, sine);
    PEN_FOR_VECTORS (at, p.rows) {
        pen_sfpu_load(x, dst + at);
        pen_sfpu_load(y, slot(dst, 1) + at);
        pen_sfpu_mad(x, y, sine, x);
        pen_sfpu_store(dst + at, x);
    }
}

static void map_patch(const pen_map_args *args, pen_dst dst, uint32_t index, patch p) {
    if (args->half_tiles) {
        turn_halves(args, dst, index, p);
        return;
    }
    map_load(args, dst, PEN_MAP_FIRST, index, p);
    map_load(args, slot(dst, 1), PEN_MAP_SECOND, index, p);
    if (PEN_IS_MATH) {
        pen_sfpu_begin();
        turn_neighbours(dst, slot(dst, 1), p.rows);
    }
}
