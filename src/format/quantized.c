#include "format/quantized.h"

#include <math.h>

#include "base/arith.h"
#include "base/error.h"

typedef struct {
    uint32_t type, values, bytes, scales_at, scales;
} block_traits;

#define ROW(name, type, values, bytes, group, scales_at, scales) {type, values, bytes, scales_at, scales},
static const block_traits traits[PEN_QUANTIZED_FORMATS] = {PEN_QUANTIZATIONS(ROW)};

enum { HALF_EXPONENT = 0x7C00 };

static const block_traits *traits_of(pen_format format) {
    static const block_traits none;
    return (unsigned)format - PEN_Q4_0 < PEN_QUANTIZED_FORMATS ? &traits[format - PEN_Q4_0] : &none;
}

size_t pen_block_values(pen_format format) {
    return traits_of(format)->values;
}

size_t pen_block_bytes(pen_format format) {
    return traits_of(format)->bytes;
}

bool pen_format_of_gguf(uint32_t type, pen_format *format) {
    for (uint32_t i = 0; i < PEN_QUANTIZED_FORMATS; i++)
        if (traits[i].type == type) {
            *format = PEN_Q4_0 + i;
            return true;
        }
    return false;
}

static pen_status check_count(pen_format format, size_t count, pen_error *err) {
    size_t values = pen_block_values(format);
    if (!values)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s is not a quantized format", pen_format_name(format));
    if (count % values)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%zu values are not whole blocks of %s, which have %zu", count,
                        pen_format_name(format), values);
    return PEN_OK;
}

pen_status pen_dequantize(const void *blocks, pen_format format, size_t count, float *values, pen_error *err) {
    PEN_TRY(check_count(format, count, err));
    PEN_SIMD_PICK(pen_quantized, pen_simd_best())
        ->dequantize[format - PEN_Q4_0](blocks, count / pen_block_values(format), values);
    return PEN_OK;
}

// MXFP4's largest value is 6 times its scale, and the matrix unit takes values below 2^50.
static bool is_damaged(pen_format format, const uint8_t *block) {
    enum { HUGE_EXPONENT = 127 + 47 };
    if (format == PEN_MXFP4)
        return block[0] >= HUGE_EXPONENT;
    const block_traits *kind = traits_of(format);
    bool damaged = false;
    for (size_t i = 0; i < kind->scales; i++)
        damaged |= (block[kind->scales_at + 2 * i + 1] << 8 & HALF_EXPONENT) == HALF_EXPONENT;
    return damaged;
}

pen_status pen_check_blocks(const void *blocks, pen_format format, size_t count, pen_error *err) {
    PEN_TRY(check_count(format, count, err));
    const block_traits *kind = traits_of(format);
    for (size_t i = 0; i < count / kind->values; i++)
        if (is_damaged(format, (const uint8_t *)blocks + i * kind->bytes))
            return pen_fail(err, PEN_ERR_FORMAT, "%s block %zu is damaged: its scale is NaN, infinite or huge",
                            pen_format_name(format), i);
    return PEN_OK;
}

// Quantizing. The levels come from the scale before it is rounded to fp16.

// The first value of the largest magnitude; or a NaN, if there is any.
static float find_extreme(const float *values) {
    uint32_t largest = 0;
    for (size_t i = 0; i < PEN_SMALL_BLOCK; i++)
        largest = PEN_MAX(largest, pen_f32_bits(fabsf(values[i])));
    while (pen_f32_bits(fabsf(*values)) != largest)
        values++;
    return largest ? *values : 0;
}

static float find_scale(pen_format format, const float *values) {
    float extreme = find_extreme(values);
    return format == PEN_Q8_0 ? fabsf(extreme) / INT8_MAX : extreme / -8;
}

static void find_levels(pen_format format, const float *restrict values, float scale, uint8_t *restrict levels) {
    enum { PAIRS = PEN_SMALL_BLOCK / 2 };
    float inverse = isnormal(scale) ? 1 / scale : 0;
    if (format == PEN_Q8_0) {
        for (size_t i = 0; i < PEN_SMALL_BLOCK; i++) { // to nearest, with ties away from zero
            float scaled = values[i] * inverse;
            levels[i] = (uint8_t)(int)(scaled + copysignf(0x1.fffffep-2f, scaled));
        }
        return;
    }
    for (size_t i = 0; i < PAIRS; i++) {
        int low = (int)(values[i] * inverse + 8.5f), high = (int)(values[i + PAIRS] * inverse + 8.5f);
        levels[i] = (uint8_t)(PEN_MIN(low, 15) | PEN_MIN(high, 15) << 4);
    }
}

pen_status pen_quantize(const float *values, size_t count, pen_format format, void *blocks, pen_error *err) {
    enum { BATCH = 64 };          // blocks, whose scales are rounded together
    const float overflow = 65520; // the least that rounds to an infinite fp16
    if (format != PEN_Q8_0 && format != PEN_Q4_0)
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "values can be quantized to q8_0 and q4_0, and not to %s",
                        pen_format_name(format));
    PEN_TRY(check_count(format, count, err));
    size_t total = count / PEN_SMALL_BLOCK, block_bytes = pen_block_bytes(format);
    for (size_t first = 0; first < total; first += BATCH) {
        size_t here = PEN_MIN(total - first, BATCH);
        float scales[BATCH];
        uint16_t halves[BATCH];
        for (size_t i = 0; i < here; i++) {
            const float *block = values + (first + i) * PEN_SMALL_BLOCK;
            scales[i] = find_scale(format, block);
            if (!(fabsf(scales[i]) < overflow))
                return pen_fail(err, PEN_ERR_RANGE, "block %zu has the value %g, which %s cannot hold", first + i,
                                (double)find_extreme(block), pen_format_name(format));
        }
        PEN_TRY(pen_convert(scales, PEN_FP32, halves, PEN_FP16, here, err));
        for (size_t i = 0; i < here; i++) {
            uint8_t *block = (uint8_t *)blocks + (first + i) * block_bytes;
            memcpy(block, &halves[i], sizeof *halves);
            find_levels(format, values + (first + i) * PEN_SMALL_BLOCK, scales[i], block + sizeof *halves);
        }
    }
    return PEN_OK;
}
