// The formats as docs/formats.md defines them, one value at a time. The vector code is held to these.
#ifndef PEN_TESTS_FORMAT_PLAIN_H
#define PEN_TESTS_FORMAT_PLAIN_H

#include "penrose/format.h"

// Between a float format's bits and fp32's.
uint32_t plain_widen(uint32_t code, pen_format format);
uint32_t plain_narrow(uint32_t bits, pen_format format);

// The fp32 bits of a code of `bits` bits.
uint32_t plain_unpack(unsigned code, unsigned exponent, unsigned bits);

void plain_tilize(const pen_matrix *matrix, pen_tiling tiling, uint8_t *tiles);
void plain_untilize(const uint8_t *tiles, pen_tiling tiling, const pen_matrix *matrix);

uint8_t *plain_element(const pen_matrix *matrix, size_t row, size_t col);

// fp32 bits that dwell on zeros, denormals, ties, carries and the ends of each format's range.
uint32_t awkward_fp32(uint64_t *seed);

#endif
