// What the host tells the kernel that tries sfpu_math.h.
#ifndef TESTS_SFPU_FUNCTIONS_H
#define TESTS_SFPU_FUNCTIONS_H

#include "hw/protocol.h"

// Numbered as in pen_function.
enum {
    SFPU_RELU = 1,
    SFPU_SILU,
    SFPU_SIGMOID,
    SFPU_GELU,
    SFPU_GELU_TANH,
    SFPU_SOFTPLUS,
    SFPU_EXP,
    SFPU_RECIPROCAL,
    SFPU_RSQRT
};

typedef struct {
    pen_tiles tensor;
    uint32_t function;
} sfpu_functions_args;

#endif
