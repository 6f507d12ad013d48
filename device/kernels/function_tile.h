// A pen_function of each value of a tile in Dest.
#ifndef PEN_KERNELS_FUNCTION_TILE_H
#define PEN_KERNELS_FUNCTION_TILE_H

#include "device/lib/kernel.h"
#include "include/penrose/function.h"

// `body` makes `result` from x. A store to 16-bit Dest would truncate it.
#define APPLY(result, body)                                   \
    PEN_FOR_GROUPS (row, rows)                                \
        _Pragma("nounroll") PEN_FOR_GROUP_VECTORS (at, row) { \
            pen_sfpu_load(x, tile + at);                      \
            body;                                             \
            if (rounds)                                       \
                pen_sfpu_round_bf16(result);                  \
            pen_sfpu_store(tile + at, result);                \
        }

// For the math thread.
PEN_FUNCTION __attribute__((noinline)) void apply_function(pen_function function, pen_dst tile, uint32_t rows) {
    const pen_vreg x = PEN_V0, y = PEN_V1;
    bool rounds = !pen_dest_is_32();
    pen_sfpu_begin();
    switch (function) {
    case PEN_RELU: APPLY(x, pen_sfpu_relu(x)) break;
    case PEN_SILU: APPLY(y, pen_sfpu_silu(y, x)) break;
    case PEN_SIGMOID: APPLY(y, pen_sfpu_copy(y, x); pen_sfpu_sigmoid(y); pen_sfpu_keep_nan(y, x)) break;
    case PEN_GELU: APPLY(y, pen_sfpu_gelu(y, x, PEN_V2)) break;
    case PEN_GELU_TANH: APPLY(y, pen_sfpu_gelu_tanh(y, x)) break;
    case PEN_SOFTPLUS: APPLY(y, pen_sfpu_softplus(y, x, PEN_V2)) break;
    case PEN_EXP: APPLY(x, pen_sfpu_exp(x)) break;
    case PEN_RECIPROCAL: APPLY(y, pen_sfpu_copy(y, x); pen_sfpu_reciprocal(y); pen_sfpu_keep_nan(y, x)) break;
    case PEN_RSQRT: APPLY(x, pen_sfpu_rsqrt(x)) break;
    default: break;
    }
}

#undef APPLY

#endif
