// Quantized weights for tests.
#ifndef PEN_TESTS_QUANTIZED_H
#define PEN_TESTS_QUANTIZED_H

#include "tests/support/values.h"

// Blocks of random bits, but for their scales, which have either sign and give values of about `size` or some times
// less. Those of 8 bits and of large blocks are then often denormal. The caller frees them.
uint8_t *random_blocks(pen_format format, size_t count, float size, uint64_t *seed);

// A tensor of such blocks on the test's device, with the values that pen_dequantize gives.
values values_quantized(pen_tensor_spec spec, uint64_t *seed, float size);

#endif
