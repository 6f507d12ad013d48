// Numbers for programs to work on, from the ordinary to the awkward.
#ifndef DIFFERENTIAL_DATA_H
#define DIFFERENTIAL_DATA_H

#include "hw/tensix_modes.h"
#include "program.h"

typedef struct {
    enum { GAUSSIAN, SPREAD, TIES, SPECIALS, INTEGERS, NOISE, ONES } values;
    enum { DENSE, FIRST_ROWS, SOME_ROWS, SPARSE } zeros;
    int scale;       // of 128, the share of the format's exponent range by which typical values lie from 1
    unsigned spread; // of exponents
} data_style;

// A tame style is one that a model's weights and activations could have.
data_style pick_data_style(program *p, bool tame);

unsigned format_bits(pen_data_format format);
bool has_shared_exponents(pen_data_format format);

// The host writes `exponents` bytes of shared exponents, then `count` datums.
void write_data(program *p, place at, data_style how, pen_data_format format, uint32_t exponents, uint32_t count);

// One number, often at an edge of its range.
uint32_t awkward_float(program *p, pen_data_format format);
uint32_t awkward_integer(program *p);

#endif
