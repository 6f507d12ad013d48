// A plain definition of the packer's conversions, in doubles. Every value of every format is one exactly.
#ifndef PEN_TESTS_PACK_PLAIN_H
#define PEN_TESTS_PACK_PLAIN_H

#include <stdbool.h>
#include <stdint.h>

#include "hw/tensix_modes.h"

typedef struct {
    bool wide;
    pen_data_format from, to; // the intermediate format, which rounds, and that in L1
    bool accumulate;
    unsigned relu_mode, relu_threshold;
} plain_setting;

unsigned plain_bits(pen_data_format format);

// Packs one row, given as pen_dest_read gives it. Only block formats write `exponent`.
void plain_pack(plain_setting setting, const uint32_t datums[PEN_ROW_DATUMS], uint8_t *data, uint8_t *exponent);

#endif
