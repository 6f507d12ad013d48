// Measuring weights, and what rounding did to them. Counts are multiples of PEN_MEASURE_STEP.
#ifndef PEN_MODEL_WEIGHTS_MEASURE_H
#define PEN_MODEL_WEIGHTS_MEASURE_H

#include <stddef.h>

#include "base/simd.h"

enum { PEN_MEASURE_STEP = 32 };

// Start it as {0}.
typedef struct {
    double value_squares, error_squares;
    float largest_error;
} pen_rounding;

typedef struct {
    // The largest magnitude, where NaN is larger than Inf.
    float (*largest)(const float *values, size_t count);
    // Adds to `sums`. `largest` is that of `exact`, and finite.
    void (*compare)(const float *exact, const float *rounded, size_t count, float largest, pen_rounding *sums);
} pen_measure_routines;

PEN_SIMD_DECLARE(pen_measure_routines, pen_measure);

#endif
