// What the host tells the kernel that turns quantized weights into floats.
#ifndef PEN_KERNELS_QUANTIZED_WIDEN_H
#define PEN_KERNELS_QUANTIZED_WIDEN_H

#include "hw/quantized.h"

enum {
    PEN_WIDEN_CHUNKS,  // a page is one chunk
    PEN_WIDEN_OUT,     // a page is a chunk's tiles
    PEN_WIDEN_UNITS,   // what the codes are multiplied by
    PEN_WIDEN_SCRATCH, // see hw/quantized.h
    PEN_WIDEN_READER_INDICES,
    PEN_WIDEN_WRITER_INDICES,
    PEN_WIDEN_ROWS, // the writer's scratch, for one column of each of a chunk's tiles
};

typedef enum {
    PEN_WIDEN_ALL,
    PEN_WIDEN_MATRICES, // each matrix of the output is the one that its index names
    PEN_WIDEN_COLUMNS,  // each plain row of the output is the column that its index names
} pen_widen_mode;

typedef struct {
    pen_tiles weights, out, indices;
    uint32_t strips; // the output's columns of tiles through all its matrices; or its rows
    uint8_t mode, index_wraps;
    uint8_t is_local; // the step has all cores, and the output is columns of tiles in their L1
} pen_widen_args;

#endif
