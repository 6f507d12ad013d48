// Copying and converting rows of single elements.
#include "format/lanes.h"
#include "format/routines.h"

// A float with a narrower exponent than fp32's.
typedef struct {
    int exponent_bits, mantissa_bits;
    bool has_infinity; // e4m3 has none: its top exponent holds numbers too, and only all ones is NaN
} small_float;

SPECIALIZED small_float shape_of(pen_format format) {
    return format == PEN_FP16   ? (small_float){5, 10, true}
           : format == PEN_E5M2 ? (small_float){5, 2, true}
                                : (small_float){4, 3, false};
}

// What turns an exponent field of `f` into one of fp32.
SPECIALIZED int32_t rebias(small_float f) {
    return (FP32_BIAS - ((1 << (f.exponent_bits - 1)) - 1)) * FP32_EXPONENT_ONE;
}

// The fp32 number whose last bit is worth the smallest denormal of `f`: adding to it rounds to that grid.
SPECIALIZED vu32 denormal_grid(small_float f) {
    return (vu32){0} + (uint32_t)(rebias(f) + (FP32_MANTISSA_BITS - f.mantissa_bits + 1) * FP32_EXPONENT_ONE);
}

SPECIALIZED vu32 shift_to_nearest_even(vu32 bits, int shift) {
    return (bits + ((1u << (shift - 1)) - 1) + (bits >> shift & 1)) >> shift;
}

SPECIALIZED vu32 widen_small(vu32 code, small_float f) {
    const int width = f.exponent_bits + f.mantissa_bits, ones = (1 << width) - 1;
    const int first_normal = 1 << f.mantissa_bits, infinity = ones + 1 - first_normal;
    vi32 magnitude = (vi32)code & ones;
    vu32 shifted = (vu32)magnitude << (FP32_MANTISSA_BITS - f.mantissa_bits);
    vf32 denormal = (vf32)(denormal_grid(f) + (vu32)magnitude) - (vf32)denormal_grid(f);
    vu32 bits = pen_select32(magnitude < first_normal, (vu32)denormal, shifted + (uint32_t)rebias(f));
    if (f.has_infinity)
        bits = pen_select32(magnitude == infinity, (vu32){0} + FP32_EXPONENT, bits);
    bits = pen_select32(magnitude > (f.has_infinity ? infinity : ones - 1), shifted | FP32_EXPONENT | FP32_QUIET, bits);
    return bits | code >> width << 31;
}

// The codes are sign-extended.
SPECIALIZED vi32 narrow_small(vu32 bits, small_float f) {
    const int width = f.exponent_bits + f.mantissa_bits, ones = (1 << width) - 1;
    const int shift = FP32_MANTISSA_BITS - f.mantissa_bits;
    const int largest = f.has_infinity ? ones + 1 - (1 << f.mantissa_bits) : ones - 1;
    vi32 magnitude = (vi32)bits & FP32_MAGNITUDE;
    vu32 normal = shift_to_nearest_even((vu32)(magnitude - rebias(f)), shift);
    normal = pen_select32((vi32)normal > largest, (vu32){0} + (uint32_t)largest, normal);
    vu32 denormal = (vu32)((vf32)magnitude + (vf32)denormal_grid(f)) - denormal_grid(f);
    vu32 code = pen_select32(magnitude < rebias(f) + FP32_EXPONENT_ONE, denormal, normal);
    vi32 nan = f.has_infinity ? (magnitude | FP32_QUIET) >> shift & ones : (vi32){0} + ones;
    code = pen_select32(magnitude > FP32_EXPONENT, (vu32)nan, code);
    return (vi32)code | ((vi32)bits >> 31 & ~ones);
}

// The codes are sign-extended. A NaN is not rounded, which could carry it into Inf or zero.
static inline vi32 narrow_bf16(vu32 bits) {
    vi32 is_nan = ((vi32)bits & FP32_MAGNITUDE) > FP32_EXPONENT;
    vu32 rounded = bits + ((1u << (BF16_SHIFT - 1)) - 1) + (bits >> BF16_SHIFT & 1);
    return (vi32)pen_select32(is_nan, bits | FP32_QUIET, rounded) >> BF16_SHIFT;
}

// The fp32 bits of one vector of elements, starting at element `first`.
SPECIALIZED vu32 load_floats(const uint8_t *run, size_t first, pen_format format) {
    const uint8_t *halves = run + first * sizeof(uint16_t);
    if (format == PEN_BF16)
        return load_high16(halves);
#ifdef __F16C__
    if (format == PEN_FP16)
        return (vu32)_mm256_cvtph_ps((__m128i) * (const bytes16 *)halves);
#endif
    return widen_small(format == PEN_FP16 ? load_high16(halves) >> BF16_SHIFT : load_widened8(run + first),
                       shape_of(format));
}

SPECIALIZED vi16 narrow_to_halves(const vu32 bits[2], pen_format format) {
    if (format == PEN_BF16)
        return narrow16(narrow_bf16(bits[0]), narrow_bf16(bits[1]));
#ifdef __F16C__
    return (vi16)_mm256_setr_m128i(_mm256_cvtps_ph((__m256)bits[0], _MM_FROUND_TO_NEAREST_INT),
                                   _mm256_cvtps_ph((__m256)bits[1], _MM_FROUND_TO_NEAREST_INT));
#else
    return narrow16(narrow_small(bits[0], shape_of(format)), narrow_small(bits[1], shape_of(format)));
#endif
}

enum { RUN_VECTORS = PEN_FACE / PEN_LANES32 }; // of fp32

SPECIALIZED void widen_run(uint8_t *to, const uint8_t *from, pen_format format, bool stream) {
    UNROLLED
    for (size_t v = 0; v < RUN_VECTORS; v++)
        store_vector(to, v, (vu8)load_floats(from, v * PEN_LANES32, format), stream);
}

SPECIALIZED void narrow_run_to_halves(uint8_t *to, const uint8_t *from, pen_format format, bool stream) {
    UNROLLED
    for (size_t v = 0; v < RUN_VECTORS; v += 2)
        store_vector(to, v / 2, (vu8)narrow_to_halves((const vu32 *)from + v, format), stream);
}

SPECIALIZED void narrow_run_to_bytes(uint8_t *to, const uint8_t *from, pen_format format, bool stream) {
    vi32 codes[4] = {0};
    UNROLLED
    for (size_t v = 0; v < RUN_VECTORS; v++)
        codes[v] = narrow_small(((const vu32 *)from)[v], shape_of(format));
    store_piece(to, first_piece((vu8)saturate8(codes)), stream);
}

SPECIALIZED void copy_run(uint8_t *to, const uint8_t *from, size_t bytes, bool stream) {
    if (stream || PEN_FACE * bytes < PEN_VEC_BYTES) {
        UNROLLED
        for (size_t i = 0; i < PEN_FACE * bytes; i += sizeof(bytes16))
            store_piece(to + i, *(const bytes16 *)(from + i), stream);
        return;
    }
    UNROLLED
    for (size_t v = 0; v < PEN_FACE * bytes / PEN_VEC_BYTES; v++)
        ((vu8 *)to)[v] = ((const vu8 *)from)[v];
}

// The chip's signed integers are sign and magnitude (ISA: Unpackers/FormatConversion). Negating the bits below the
// sign leads there from two's complement, and back; it turns the chip's -0 into 0.
SPECIALIZED void swap_sign_run(uint8_t *to, const uint8_t *from, size_t bytes, bool stream) {
    if (bytes == 1) {
        bytes16 a = *(const bytes16 *)from, negative = (bytes16)(a > INT8_MAX);
        store_piece(to, ((a & INT8_MAX) ^ negative) - negative, stream);
        return;
    }
    UNROLLED
    for (size_t v = 0; v < RUN_VECTORS; v++) {
        vi32 a = ((const vi32 *)from)[v], negative = a < 0;
        store_vector(to, v, (vu8)(((a & INT32_MAX) ^ negative) - negative), stream);
    }
}

#define FOR_EACH_RUN(convert_run, argument, from_bytes, stream)                     \
    for (size_t row = 0; row < rows; row++) {                                       \
        pen_prefetch_row(&in, row, from_bytes);                                     \
        convert_run(pen_run(&out, row, 0), pen_run(&in, row, 0), argument, stream); \
        convert_run(pen_run(&out, row, 1), pen_run(&in, row, 1), argument, stream); \
    }

// Defines a pen_recode_fn. The local copies tell the compiler that the stores do not change them.
#define RECODER(name, ...)                                                    \
    static void name(const pen_rows *to, const pen_rows *from, size_t rows) { \
        const pen_rows out = *to, in = *from;                                 \
        if (out.stream) {                                                     \
            FOR_EACH_RUN(__VA_ARGS__, true)                                   \
        } else {                                                              \
            FOR_EACH_RUN(__VA_ARGS__, false)                                  \
        }                                                                     \
    }

// The routine, what it does to a run, with which constant, and the bytes of a source element.
RECODER(copy8, copy_run, 1, 1)
RECODER(copy16, copy_run, 2, 2)
RECODER(copy32, copy_run, 4, 4)
RECODER(swap_sign8, swap_sign_run, 1, 1)
RECODER(swap_sign32, swap_sign_run, 4, 4)
RECODER(from_bf16, widen_run, PEN_BF16, 2)
RECODER(from_fp16, widen_run, PEN_FP16, 2)
RECODER(from_e4m3, widen_run, PEN_E4M3, 1)
RECODER(from_e5m2, widen_run, PEN_E5M2, 1)
RECODER(to_bf16, narrow_run_to_halves, PEN_BF16, 4)
RECODER(to_fp16, narrow_run_to_halves, PEN_FP16, 4)
RECODER(to_e4m3, narrow_run_to_bytes, PEN_E4M3, 4)
RECODER(to_e5m2, narrow_run_to_bytes, PEN_E5M2, 4)

const pen_element_routines PEN_SIMD_NAME(pen_format_elements) = {
    .keep = {[PEN_FP32] = copy32,
             [PEN_BF16] = copy16,
             [PEN_FP16] = copy16,
             [PEN_E4M3] = copy8,
             [PEN_E5M2] = copy8,
             [PEN_INT8] = swap_sign8,
             [PEN_UINT8] = copy8,
             [PEN_UINT16] = copy16,
             [PEN_INT32] = swap_sign32,
             [PEN_UINT32] = copy32,
             [PEN_BOOL] = copy8},
    .widen = {[PEN_BF16] = from_bf16, [PEN_FP16] = from_fp16, [PEN_E4M3] = from_e4m3, [PEN_E5M2] = from_e5m2},
    .narrow = {[PEN_BF16] = to_bf16, [PEN_FP16] = to_fp16, [PEN_E4M3] = to_e4m3, [PEN_E5M2] = to_e5m2},
};
