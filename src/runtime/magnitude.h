// What the host knows of the sizes of a tensor's values. The matrix unit takes infinity and NaN for ordinary numbers,
// so a product must know that its operands hold neither, or look for them as it goes.
#ifndef PEN_RUNTIME_MAGNITUDE_H
#define PEN_RUNTIME_MAGNITUDE_H

#include <stddef.h>

#include "base/simd.h"
#include "hw/protocol.h"

// The matrix unit's sums of products of values below 2^50 cannot overflow, and vanish beside an infinite addend.
enum { PEN_MODERATE_EXPONENT = 50 };

// Each allows what those before it do.
typedef enum {
    PEN_MODERATE, // all below 2^PEN_MODERATE_EXPONENT
    PEN_LARGE,    // some may be larger, or infinite
    PEN_HAS_NAN,
    PEN_MAGNITUDE_UNKNOWN,
} pen_magnitude;

// Of whole tiles as the device stores them. It is unknown for formats that the matmul does not take. If they are
// moderate, `*bound` is raised to at least their largest magnitude.
pen_magnitude pen_tiles_magnitude(pen_layout layout, const void *tiles, size_t bytes, float *bound);

typedef struct {
    // The largest magnitude among `bytes` of fp32 or bf16, or of block floats' exponents, as the bits of an fp32.
    // `bytes` is a multiple of 64.
    uint32_t (*fp32)(const uint8_t *values, size_t bytes);
    uint32_t (*bf16)(const uint8_t *values, size_t bytes);
    uint32_t (*exponents)(const uint8_t *tiles, size_t bytes, size_t tile_bytes);
} pen_magnitude_routines;

PEN_SIMD_DECLARE(pen_magnitude_routines, pen_largest);

#endif
