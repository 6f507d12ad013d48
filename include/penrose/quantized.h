// GGUF's quantized formats: blocks of 32 or 256 small integers, with their scales. docs/quantized.md tells how the chip
// stores and multiplies them.
#ifndef PENROSE_QUANTIZED_H
#define PENROSE_QUANTIZED_H

#include <stdbool.h>

#include "penrose/format.h"

// The values in one block, and its bytes in a GGUF file. Both are 0 for a format that is not quantized.
PEN_API size_t pen_block_values(pen_format format);
PEN_API size_t pen_block_bytes(pen_format format);

// The quantized format that has this type number in GGUF files and in ggml, if there is one.
PEN_API bool pen_format_of_gguf(uint32_t type, pen_format *format);

// Rounds `count` values, which are whole blocks, to PEN_Q8_0 or PEN_Q4_0 by llama.cpp's rule. It refuses NaN, infinity
// and values so large that their scale would not fit an fp16.
PEN_API pen_status pen_quantize(const float *values, size_t count, pen_format format, void *blocks, pen_error *err);

// The `count` values of whole blocks of any quantized format, with the bits that llama.cpp gives.
PEN_API pen_status pen_dequantize(const void *blocks, pen_format format, size_t count, float *values, pen_error *err);

// Fails with PEN_ERR_FORMAT if a block among `count` values is damaged: a scale is NaN, infinite, or 2^47 or more.
PEN_API pen_status pen_check_blocks(const void *blocks, pen_format format, size_t count, pen_error *err);

#endif
