// A pen_function of each value of a tile in Dest.
#ifndef PEN_KERNELS_FUNCTION_TILE_H
#define PEN_KERNELS_FUNCTION_TILE_H

#include "device/kernels/common/result.h"

// The first rows of PEN_FUNCTIONS.
typedef enum {
    PEN_RELU = 1,
    PEN_SILU,
    PEN_SIGMOID,
    PEN_GELU,
    PEN_GELU_TANH,
    PEN_SOFTPLUS,
    PEN_EXP,
    PEN_RECIPROCAL,
    PEN_RSQRT
} pen_function;

// For the functions that lose a NaN.
PEN_INLINE void restore_nan(uint32_t at) {
    pen_sfpu_load(PEN_T1_PAIR, at);
    pen_sfpu_keep_nan(PEN_PAIR, PEN_T1_PAIR);
}

PEN_INLINE void softplus_pair(uint32_t at) {
    PEN_FOR_SIDES (side, PEN_PAIR) {
        pen_sfpu_load(PEN_V3, at + side * PEN_SFPU_ODD_COLUMNS);
        pen_sfpu_softplus(pen_side(PEN_PAIR, side), PEN_V3, PEN_V2);
    }
}

// `body` makes x from the pair at `at`.
#define APPLY(body)                     \
    PEN_FOR_PAIRS_OF (at, tile, rows) { \
        body;                           \
        store_results(to, at);          \
    }

// For the math thread.
PEN_OUTLINE void store_function(sink to, pen_function function, pen_dst tile, uint32_t rows) {
    const pen_vreg x = PEN_PAIR;
    pen_sfpu_begin();
    switch (function) {
    case PEN_RELU: APPLY(pen_sfpu_load(x, at); pen_sfpu_relu(x)) break;
    case PEN_SILU: APPLY(pen_sfpu_silu(x, at)) break;
    case PEN_SIGMOID: APPLY(pen_sfpu_load(x, at); pen_sfpu_sigmoid(x); restore_nan(at)) break;
    case PEN_GELU: APPLY(pen_sfpu_gelu(x, at)) break;
    case PEN_GELU_TANH: APPLY(pen_sfpu_gelu_tanh(x, at)) break;
    case PEN_SOFTPLUS: APPLY(softplus_pair(at)) break;
    case PEN_EXP: APPLY(pen_sfpu_load(x, at); pen_sfpu_exp(x)) break;
    case PEN_RECIPROCAL: APPLY(pen_sfpu_load(x, at); pen_sfpu_reciprocal(x); restore_nan(at)) break;
    case PEN_RSQRT: APPLY(pen_sfpu_load(x, at); pen_sfpu_rsqrt(x)) break;
    default: break;
    }
}

#undef APPLY

PEN_INLINE void apply_function(pen_function function, pen_dst tile, uint32_t rows) {
    store_function(in_place(), function, tile, rows);
}

#endif
