// Rotary position embedding. The second operand has each pair's cosine and sine in the pair's places. By halves, it may
// instead have a cosine for every place, and a third operand a sine.
#include "device/kernels/elementwise/map_kernel.h"

static const pen_vreg x = PEN_PAIR, other = PEN_T1_PAIR;

enum { VALUES, ANGLES, SINES };

// The SFPU loads even and odd columns apart, so neighbours meet in one lane.
PEN_INLINE void map_results(routine_entries routine, pen_dst dst, sink results, uint32_t rows) {
    (void)routine;
    const pen_vreg values = PEN_T0_PAIR, even = pen_side(values, 0), odd = pen_side(values, 1);
    const pen_vreg cosine = pen_side(other, 0), sine = pen_side(other, 1);
    pen_sfpu_begin();
    PEN_FOR_PAIRS_OF (at, dst, rows) {
        pen_sfpu_load(values, at);
        pen_sfpu_load(other, slot(at, 1));
        pen_sfpu_mul(x, even, other);
        pen_sfpu_msub(pen_side(x, 0), odd, sine, pen_side(x, 0));
        pen_sfpu_mad(pen_side(x, 1), odd, cosine, pen_side(x, 1));
        store_results(results, at);
    }
}

// The place of another tile of the page.
PEN_INLINE map_place neighbour(map_place place, uint32_t index) {
    return (map_place){index, place.span_index - place.index + index, place.p};
}

// Loads tile `value` of the page times tile `angle` of the operand `angles` into `to`, and uses the slot after it.
PEN_FUNCTION void load_product(const pen_map_args *args, pen_dst to, uint32_t value, uint32_t angles, uint32_t angle,
                               map_place place) {
    map_load(args, to, VALUES, neighbour(place, value));
    map_load(args, slot(to, 1), angles, neighbour(place, angle));
    if (!PEN_IS_MATH)
        return;
    pen_sfpu_begin();
    PEN_FOR_PAIRS_OF (at, to, place.p.rows) {
        pen_sfpu_load(x, slot(at, 1));
        pen_sfpu_times_argument(x, at);
        pen_sfpu_store(at, x);
    }
}

// A page holds whole heads, so a tile's partner is in it.
PEN_INLINE void turn_halves(const pen_map_args *args, pen_dst dst, sink results, map_place place) {
    const pen_vreg sign = PEN_V2;
    uint32_t index = place.index, half = args->half_tiles, in_second = index / half % 2;
    uint32_t first = index - in_second * half, second = first + half;
    bool apart = args->operand_count > SINES;
    load_product(args, dst, index, ANGLES, apart ? index : first, place);
    load_product(args, slot(dst, 1), in_second ? first : second, apart ? SINES : ANGLES, apart ? index : second, place);
    if (!PEN_IS_MATH)
        return;
    pen_sfpu_copy(sign, in_second ? PEN_ONE : PEN_MINUS_ONE);
    PEN_FOR_PAIRS_OF (at, dst, place.p.rows) {
        pen_sfpu_load(x, at);
        pen_sfpu_load(other, slot(at, 1));
        pen_sfpu_mad(x, other, sign, x);
        store_results(results, at);
    }
}

PEN_INLINE void map_fragment(const pen_map_args *args, pen_dst dst, sink results, map_place place) {
    if (args->half_tiles)
        turn_halves(args, dst, results, place);
    else
        map_load_all(args, dst, results, place);
}
