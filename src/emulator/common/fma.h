// Blackhole's fp32 multiply-add, shared by the SFPU and the RISC-V cores (ISA page Miscellaneous/FMA). It is not IEEE:
// the product keeps 26 fractional bits and may overflow or vanish by itself, and denormals are flushed.
#ifndef PEN_EMULATOR_FMA_H
#define PEN_EMULATOR_FMA_H

#include <stdint.h>

// The fields of an fp32 bit pattern.
#define PEN_F32_SIGN 0x80000000U
#define PEN_F32_EXPONENT 0x7f800000U // also +Inf
#define PEN_F32_MANTISSA 0x007fffffU
#define PEN_F32_HIDDEN_BIT 0x00800000U
#define PEN_F32_ONE 0x3f800000U
#define PEN_F32_NAN 0x7fc00000U
enum { PEN_F32_MANTISSA_BITS = 23, PEN_F32_BIAS = 127, PEN_F32_MAX_EXPONENT = 255 };

// a * b + c, on bit patterns.
uint32_t pen_fma(uint32_t a, uint32_t b, uint32_t c);

#endif
