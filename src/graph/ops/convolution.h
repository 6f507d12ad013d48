// What a node of this family holds besides its tensors. Its images are a matrix with a row for each pixel.
#ifndef PEN_GRAPH_OPS_CONVOLUTION_H
#define PEN_GRAPH_OPS_CONVOLUTION_H

#include "graph/ops/matmul.h"
#include "ops/convolution.h"

// A convolution has a matmul's inputs and starts with its attributes, so that the same fusions serve both.
typedef struct {
    union {
        pen_matmul_attributes product;
        pen_resampling resampling;
    };
    pen_sliding sliding;
    bool is_depthwise; // on the SFPU
    bool is_banded;
} pen_convolution_attributes;

#endif
