// What both matmul kernels compute: out = epilogue(left x right + addend + bias).
#ifndef PEN_KERNELS_PRODUCT_H
#define PEN_KERNELS_PRODUCT_H

#include "device/kernels/common/routine_place.h"
#include "hw/protocol.h"

// The circular buffers that both have.
enum { PEN_MATMUL_EPILOGUE, PEN_MATMUL_RIGHT, PEN_MATMUL_ADDEND, PEN_MATMUL_BIAS, PEN_MATMUL_OUT, PEN_PRODUCT_BUFFERS };

// The matrix unit's sums of products of values below 2^50 cannot overflow, and vanish beside an infinite addend.
enum { PEN_MATMUL_LIMIT_EXPONENT = 50 };

typedef struct {
    pen_tiles left, right, out;
    pen_tiles addend; // as large as the output, or one row; all zeros if there is none
    pen_tiles bias;   // one row; all zeros if there is none
    pen_routine epilogue;
    uint8_t addend_broadcast;  // PEN_BROADCAST_ROW or 0
    uint8_t rounds_blocks;     // the SFPU rounds a block float's values as the host does, and not the packer
    uint8_t may_not_be_finite; // of a result
    uint8_t relu_limit;        // if not 0, the packer's ReLU also holds results down to this
} pen_product;

#endif
