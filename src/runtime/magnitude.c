#include "runtime/magnitude.h"

#include <math.h>

#include "hw/tensix_modes.h"

enum { FRACTION_BITS = 23, EXPONENT_BIAS = 127, INFINITY_BITS = 0x7F800000 };

pen_magnitude pen_tiles_magnitude(pen_layout layout, const void *tiles, size_t bytes, float *bound) {
    const pen_magnitude_routines *routines = PEN_SIMD_PICK(pen_largest, pen_simd_best());
    uint32_t largest;
    switch (PEN_LAYOUT_FORMAT(layout)) {
    case PEN_DATA_FP32: largest = routines->fp32(tiles, bytes); break;
    case PEN_DATA_BF16: largest = routines->bf16(tiles, bytes); break;
    case PEN_DATA_BFP8:
    case PEN_DATA_BFP4: largest = routines->exponents(tiles, bytes, PEN_LAYOUT_BYTES(layout)); break;
    default: return PEN_MAGNITUDE_UNKNOWN;
    }
    if (largest >> FRACTION_BITS < EXPONENT_BIAS + PEN_MODERATE_EXPONENT) {
        *bound = fmaxf(*bound, ldexpf(2, (int)(largest >> FRACTION_BITS) - EXPONENT_BIAS));
        return PEN_MODERATE;
    }
    return largest > INFINITY_BITS ? PEN_HAS_NAN : PEN_LARGE;
}
