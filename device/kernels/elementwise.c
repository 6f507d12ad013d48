// Functions of one or two tensors, element by element, in fp32.
#include "device/kernels/map_kernel.h"

// `body` turns PEN_V0 and PEN_V1 into PEN_V0.
#define FOR_PAIRS(body)                     \
    PEN_FOR_VECTORS (at, rows) {            \
        pen_sfpu_load(PEN_V0, first + at);  \
        pen_sfpu_load(PEN_V1, second + at); \
        body;                               \
        pen_sfpu_store(first + at, PEN_V0); \
    }

static void map_tile(const pen_map_args *args, pen_dst first, pen_dst second, uint32_t rows) {
    switch ((pen_map_function)args->function) {
    case PEN_MAP_COPY: break;
    case PEN_MAP_ADD: FOR_PAIRS(pen_sfpu_add(PEN_V0, PEN_V0, PEN_V1)) break;
    case PEN_MAP_SILU_MULTIPLY: FOR_PAIRS(pen_sfpu_silu(PEN_V2, PEN_V0); pen_sfpu_mul(PEN_V0, PEN_V2, PEN_V1)) break;
    }
}
