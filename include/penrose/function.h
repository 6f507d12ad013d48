// The functions of one value that ops can apply. Device code includes this too.
#ifndef PENROSE_FUNCTION_H
#define PENROSE_FUNCTION_H

typedef enum {
    PEN_IDENTITY,
    PEN_RELU,
    PEN_SILU,
    PEN_SIGMOID,
    PEN_GELU,      // with the error function
    PEN_GELU_TANH, // GPT-2's approximation
    PEN_SOFTPLUS,
    PEN_EXP,
    PEN_RECIPROCAL,
    PEN_RSQRT,
    PEN_FUNCTION_COUNT,
} pen_function;

#endif
