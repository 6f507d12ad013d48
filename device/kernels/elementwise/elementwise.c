// Functions of up to two tensors, element by element, in fp32.
#include "device/kernels/elementwise/function_tile.h"
#include "device/kernels/elementwise/map_kernel.h"

static const pen_vreg x = PEN_PAIR, other = PEN_T1_PAIR;

// `body` makes x, which starts as the first operand's pair at `at`.
#define FOR_RESULTS(body)              \
    PEN_FOR_PAIRS_OF (at, dst, rows) { \
        pen_sfpu_load(x, at);          \
        body;                          \
        store_results(results, at);    \
    }

#define COMBINE(operation) FOR_RESULTS(pen_sfpu_load(other, slot(at, 1)); operation(x, x, other))

PEN_INLINE void divide(sink results, pen_dst dst, uint32_t rows) {
    PEN_FOR_PAIRS_OF (at, dst, rows) {
        pen_sfpu_load(x, slot(at, 1));
        pen_sfpu_reciprocal(x);
        pen_sfpu_times_argument(x, at);
        restore_nan(slot(at, 1));
        store_results(results, at);
    }
}

PEN_INLINE void fill(sink results, float value, pen_dst dst, uint32_t rows) {
    pen_sfpu_set(PEN_V2, value);
    pen_sfpu_settle_nan(PEN_V2);
    PEN_FOR_PAIRS_OF (at, dst, rows) {
        pen_sfpu_copy(x, PEN_V2);
        store_results(results, at);
    }
}

PEN_OUTLINE void operate(const pen_map_args *args, sink results, pen_dst dst, uint32_t rows) {
    const pen_vreg factor = PEN_V2, offset = PEN_V4;
    pen_sfpu_begin();
    switch ((pen_map_operation)args->operation) {
    case PEN_MAP_KEEP: break;
    case PEN_MAP_SCALE:
        pen_sfpu_set(factor, args->factor);
        pen_sfpu_set(offset, args->offset);
        FOR_RESULTS(pen_sfpu_mad(x, x, factor, offset))
        break;
    case PEN_MAP_FILL: fill(results, args->offset, dst, rows); break;
    case PEN_MAP_ADD: COMBINE(pen_sfpu_add) break;
    case PEN_MAP_SUBTRACT: COMBINE(pen_sfpu_sub) break;
    case PEN_MAP_MULTIPLY: COMBINE(pen_sfpu_mul) break;
    case PEN_MAP_DIVIDE: divide(results, dst, rows); break;
    }
}

PEN_INLINE void map_results(const pen_map_args *args, pen_dst dst, sink results, uint32_t rows) {
    if (args->operation == PEN_MAP_KEEP) {
        store_function(results, args->function, dst, rows);
        return;
    }
    if (args->function)
        store_function((sink){0}, args->function, dst, rows);
    operate(args, results, dst, rows);
}

PEN_INLINE void map_patch(const pen_map_args *args, pen_dst dst, sink results, map_place place) {
    map_load_both(args, dst, results, place);
}
