// Functions of up to two tensors, element by element, in fp32.
#include "device/kernels/function_tile.h"
#include "device/kernels/map_kernel.h"

static const pen_vreg a = PEN_V0, b = PEN_V1, c = PEN_V2;

// `body` makes a from a and b.
#define FOR_PAIRS(body)                      \
    PEN_FOR_VECTORS (at, rows) {             \
        pen_sfpu_load(a, dst + at);          \
        pen_sfpu_load(b, slot(dst, 1) + at); \
        body;                                \
        pen_sfpu_store(dst + at, a);         \
    }

PEN_INLINE void divide(void) {
    pen_sfpu_copy(c, b);
    pen_sfpu_reciprocal(c);
    pen_sfpu_mul(a, a, c);
    pen_sfpu_keep_nan(a, b);
}

PEN_INLINE void scale(const pen_map_args *args, pen_dst dst, uint32_t rows) {
    pen_sfpu_set(b, args->factor);
    pen_sfpu_set(c, args->offset);
    PEN_FOR_VECTORS (at, rows) {
        pen_sfpu_load(a, dst + at);
        pen_sfpu_mad(a, a, b, c);
        pen_sfpu_store(dst + at, a);
    }
}

PEN_INLINE void fill(float value, pen_dst dst, uint32_t rows) {
    PEN_FOR_GROUPS (row, rows) {
        pen_sfpu_set(a, value);
        pen_sfpu_settle_nan(a);
        PEN_FOR_GROUP_VECTORS (at, row)
            pen_sfpu_store(dst + at, a);
    }
}

static void map_patch(const pen_map_args *args, pen_dst dst, uint32_t index, patch p) {
    for (uint32_t cb = 0; cb < args->operand_count; cb++)
        map_load(args, slot(dst, cb), cb, index, p);
    if (!PEN_IS_MATH)
        return;
    uint32_t rows = p.rows;
    apply_function(args->function, dst, rows);
    switch ((pen_map_operation)args->operation) {
    case PEN_MAP_KEEP: break;
    case PEN_MAP_SCALE: scale(args, dst, rows); break;
    case PEN_MAP_FILL: fill(args->offset, dst, rows); break;
    case PEN_MAP_ADD: FOR_PAIRS(pen_sfpu_add(a, a, b)) break;
    case PEN_MAP_SUBTRACT: FOR_PAIRS(pen_sfpu_sub(a, a, b)) break;
    case PEN_MAP_MULTIPLY: FOR_PAIRS(pen_sfpu_mul(a, a, b)) break;
    case PEN_MAP_DIVIDE: FOR_PAIRS(divide()) break;
    }
}
