// The state of the packer, which moves rows of Dest to L1 and converts them on the way (ISA pages PACR, Packers/).
#ifndef PEN_EMULATOR_PACK_H
#define PEN_EMULATOR_PACK_H

#include <stdbool.h>
#include <stdint.h>

#include "base/simd.h"

// How the bits in Dest are read.
typedef enum {
    PEN_PACK_FROM_32_BITS,
    PEN_PACK_FROM_BF16,
    PEN_PACK_FROM_FP16,
    PEN_PACK_FROM_RAW16,
    PEN_PACK_FROM_RAW16_OF_32,
} pen_pack_source;

// The early conversion.
typedef enum {
    PEN_PACK_TRUNCATE,   // to `mantissa_bits`
    PEN_PACK_ROUND,      // likewise
    PEN_PACK_NARROW,     // bf16 to fp16
    PEN_PACK_INT8_CLAMP, // after the descaling shift
    PEN_PACK_INT8_WRAP,
} pen_pack_early;

// The steps of a conversion, in order. Common recipes have routines of their own, found by comparing these bytes.
typedef struct {
    uint8_t source, early, mantissa_bits;
    bool filter; // ReLU or the exponent threshold is on
    bool narrow; // to a 5-bit exponent
    bool widen;  // to an 8-bit exponent
    bool flush;  // denormals, because the mantissa gets shorter
    uint8_t format;
    bool accumulate;
} pen_pack_recipe;

// Everything that decides the bytes for a row. Thresholds lie in the top bits of a word, as datums do.
typedef struct {
    pen_pack_recipe recipe;
    bool e4m3, is_unsigned;
    uint8_t relu_mode, descale_shift;
    uint32_t relu_threshold, least_magnitude;
} pen_pack_conversion;

enum { PEN_RELU_OFF, PEN_RELU_ZERO, PEN_RELU_MIN_THRESHOLD, PEN_RELU_MAX_THRESHOLD };

// Converts `count` whole rows, which lie one after the other as Dest stores them.
typedef void pen_pack_routine(const pen_pack_conversion *conversion, const void *rows, unsigned count, uint8_t *data,
                              uint8_t *exponents);

typedef struct {
    pen_pack_routine *(*pick)(const pen_pack_recipe *recipe);
} pen_pack_routines;
PEN_SIMD_DECLARE(pen_pack_routines, pen_pack);

// What the configuration comes to.
typedef struct {
    pen_pack_routine *routine;
    pen_pack_conversion conversion;
    bool wide;            // Dest is read as 32-bit rows
    bool block_float;     // each row writes an exponent too
    bool masked;          // some edge mask is not all ones
    uint8_t datum_bits;   // in L1
    uint8_t source_shift; // from the bytes that the strides count to datums
    uint32_t masked_datum;
} pen_pack_plan;

typedef struct {
    pen_pack_plan plan;
    uint64_t plan_version;
    const uint32_t *plan_config;
    const pen_pack_routines *routines;
    bool tile_open; // the next PACR continues at the three below
    uint32_t data_address, exponent_address;
    uint32_t position; // in datums, for the edge masks
} pen_packer;

#endif
