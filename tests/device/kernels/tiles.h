// What the tests of formats, the packer and the math tell their kernel.
#ifndef PEN_TESTS_TILES_H
#define PEN_TESTS_TILES_H

#include <stdbool.h>

#include "hw/protocol.h"

enum { TILES_A, TILES_B, TILES_OUT, TILES_BUFFERS };
enum { TILES_ROUNDS = 3 }; // one more than Dest has halves and the buffers have pages

typedef enum { DEST_FP32, DEST_BF16, DEST_FP16 } tiles_dest;
typedef enum { OP_COPY, OP_SPREAD, OP_TRANSPOSE, OP_ADD, OP_SUB, OP_MUL, OP_MATMUL, OP_SUM, OP_MAX, OP_CLEAR } tiles_op;

typedef struct {
    tiles_op op;
    tiles_dest dest;
    uint32_t along; // a broadcast, or a pen_tile_span
    uint32_t passes;
    uint32_t relu;
    float threshold;
    bool accumulate; // the result is packed twice, the second time added to the first
    bool masked, negative_infinity;
    uint16_t rows, columns;
} tiles_job;

typedef struct {
    pen_tiles bytes[TILES_BUFFERS]; // row i of each holds the tile for round i
    tiles_job job;
} tiles_args;

#endif
