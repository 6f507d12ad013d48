// Applies one of sfpu_math.h's functions to a tile of fp32, in place.
#include "tests/device/kernels/sfpu_functions.h"
#include "device/lib/kernel.h"

enum { IN, OUT };

PEN_READER void functions_read(const sfpu_functions_args *args) {
    pen_fill_page(IN, &args->tensor, 0, 0, 1);
}

PEN_INLINE void apply(uint32_t function, pen_dst at) {
    const pen_vreg x = PEN_PAIR;
    pen_sfpu_load(x, at);
    switch (function) {
    case SFPU_RELU: pen_sfpu_relu(x); break;
    case SFPU_SILU: pen_sfpu_silu(x, at); break;
    case SFPU_SIGMOID: pen_sfpu_sigmoid(x); break;
    case SFPU_GELU: pen_sfpu_gelu(x, at); break;
    case SFPU_GELU_TANH: pen_sfpu_gelu_tanh(x, at); break;
    case SFPU_EXP: pen_sfpu_exp(x); break;
    case SFPU_RECIPROCAL: pen_sfpu_reciprocal(x); break;
    case SFPU_RSQRT: pen_sfpu_rsqrt(x); break;
    default:
        PEN_FOR_SIDES (side, x) {
            pen_sfpu_copy(PEN_V3, pen_side(x, side));
            pen_sfpu_softplus(pen_side(x, side), PEN_V3, PEN_V2);
        }
    }
    pen_sfpu_store(at, x);
}

PEN_COMPUTE void functions_compute(const sfpu_functions_args *args) {
    pen_compute_init((pen_compute_options){0});
    pen_dst dst = pen_dst_acquire();
    pen_load_tile(dst, pen_cb_wait(IN));
    pen_cb_pop(IN);
    if (PEN_IS_MATH) {
        pen_sfpu_begin();
        PEN_FOR_PAIRS_OF (at, dst, PEN_TILE_WIDTH)
            apply(args->function, at);
    }
    pen_pack_page(OUT, dst, 1);
}

PEN_WRITER void functions_write(const sfpu_functions_args *args) {
    pen_drain_page(OUT, &args->tensor, 0, 0, 1);
}
