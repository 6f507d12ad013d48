// The loops keep a result for each of PEN_MEASURE_STEP lanes. The compiler vectorizes them, and every instruction set
// adds in the same order.
#include "model/weights/measure.h"

#include <float.h>

#include "base/arith.h"

#define FOR_LANES(lane) _Pragma("GCC unroll 8") for (int lane = 0; lane < PEN_MEASURE_STEP; lane++)

// Magnitudes compare as their bits do.
static inline int32_t magnitude_bits(float value) {
    return (int32_t)(pen_f32_bits(value) & INT32_MAX);
}

static float largest_of_lanes(const int32_t *bits) {
    int32_t most = 0;
    for (int lane = 0; lane < PEN_MEASURE_STEP; lane++)
        most = PEN_MAX(most, bits[lane]);
    return pen_f32_from_bits((uint32_t)most);
}

static float largest(const float *values, size_t count) {
    int32_t most[PEN_MEASURE_STEP] = {0};
    for (size_t i = 0; i < count; i += PEN_MEASURE_STEP)
        FOR_LANES (lane)
            most[lane] = PEN_MAX(most[lane], magnitude_bits(values[i + lane]));
    return largest_of_lanes(most);
}

static void compare(const float *exact, const float *rounded, size_t count, float largest_value, pen_rounding *sums) {
    float scale = 1 / PEN_MAX(largest_value, FLT_MIN); // keeps the squares within fp32's range
    float values[PEN_MEASURE_STEP] = {0}, errors[PEN_MEASURE_STEP] = {0};
    int32_t most[PEN_MEASURE_STEP] = {0};
    for (size_t i = 0; i < count; i += PEN_MEASURE_STEP)
        FOR_LANES (lane) {
            float value = exact[i + lane] * scale, error = rounded[i + lane] - exact[i + lane];
            values[lane] += value * value;
            errors[lane] += (error * scale) * (error * scale);
            most[lane] = PEN_MAX(most[lane], magnitude_bits(error));
        }
    for (int lane = 0; lane < PEN_MEASURE_STEP; lane++) {
        sums->value_squares += (double)values[lane] / scale / scale;
        sums->error_squares += (double)errors[lane] / scale / scale;
    }
    sums->largest_error = PEN_MAX(sums->largest_error, largest_of_lanes(most));
}

const pen_measure_routines PEN_SIMD_NAME(pen_measure) = {largest, compare};
