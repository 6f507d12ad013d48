// Tensors on a device. The last two dimensions are a matrix, stored as tiles that are spread over all banks.
//
//     pen_tensor_spec spec = {PEN_SHAPE(4, 100, 576), .format = PEN_BF16};
//     pen_tensor_create(device, &spec, &tensor, &err);
//     pen_tensor_write(tensor, &(pen_matrix){values, PEN_FP32, 400, 576, 576, 1}, &err);
#ifndef PENROSE_TENSOR_H
#define PENROSE_TENSOR_H

#include "penrose/device.h"
#include "penrose/quantized.h"

typedef struct pen_tensor pen_tensor;

enum { PEN_MAX_RANK = 8 };

// What lies together in DRAM.
typedef enum {
    // Plain rows for matrices of one row, if their format allows and is not int32. Otherwise rows of tiles.
    PEN_STORE_AUTO,
    PEN_STORE_TILE_ROWS,    // rows of 32x32 tiles
    PEN_STORE_TILE_COLUMNS, // columns of 32x32 tiles: best for a matmul's weights
    PEN_STORE_ROWS, // plain rows, padded to a multiple of 32: for an embedding's table. Not for numbers under 16 bits
} pen_storage_order;

typedef enum {
    PEN_IN_DRAM,
    PEN_IN_L1, // spread over the cores, which give up to 640 KiB each: for tensors that pass between programs
} pen_memory;

// What the first op that writes a tensor decides. Such a tensor gets memory only once it needs any.
enum { PEN_INFER_SHAPE = 1, PEN_INFER_FORMAT = 2, PEN_INFER_ALL = 3 };

typedef struct {
    uint32_t rank;              // a vector counts as a matrix of one row, and rank 0 as one value
    size_t shape[PEN_MAX_RANK]; // each from 0 to 2^31
    pen_format format;          // any; the ops take fp32, bf16, BFP8, BFP4, int32, uint32 and bool
    pen_storage_order order;
    pen_memory memory;
    uint32_t infer; // PEN_INFER_ flags
} pen_tensor_spec;

// Fills in the first two members of a pen_tensor_spec.
#define PEN_SHAPE(...) .rank = sizeof((size_t[]){__VA_ARGS__}) / sizeof(size_t), .shape = {__VA_ARGS__}

// The values are undefined until the host or an op has written them.
PEN_API pen_status pen_tensor_create(pen_device *device, const pen_tensor_spec *spec, pen_tensor **tensor,
                                     pen_error *err);

// Columns [first, first + count) of a tensor, sharing its memory. Both ends lie at multiples of 32, or at its end.
PEN_API pen_status pen_tensor_columns(pen_tensor *tensor, size_t first, size_t count, pen_tensor **view,
                                      pen_error *err);

// The memory lasts as long as any view or program uses it.
PEN_API void pen_tensor_free(pen_tensor *tensor);

// Makes any further write to its memory an error. A program then computes only once what depends on such tensors alone,
// as a weight's transpose does.
PEN_API void pen_tensor_freeze(pen_tensor *tensor);

// Once `infer` is 0, `order` is never PEN_STORE_AUTO here.
PEN_API const pen_tensor_spec *pen_tensor_describe(const pen_tensor *tensor);

// `matrix` has the tensor's columns, and the rows of all its matrices one after another. Formats are converted.
PEN_API pen_status pen_tensor_write(pen_tensor *tensor, const pen_matrix *matrix, pen_error *err);
PEN_API pen_status pen_tensor_read(const pen_tensor *tensor, const pen_matrix *matrix, pen_error *err);

// Writes part of a tensor that is one matrix. The part is whole tiles, except where it ends at the tensor's edge.
PEN_API pen_status pen_tensor_write_at(pen_tensor *tensor, size_t row, size_t col, const pen_matrix *matrix,
                                       pen_error *err);

// Copies whole strips that are already in the tensor's format, from strip `first` on, counting through the batch.
// By its order, a strip is a row of tiles, a column of tiles, or a plain row with its padding. A bool is a bf16 there.
PEN_API pen_status pen_tensor_write_strips(pen_tensor *tensor, size_t first, const void *strips, size_t bytes,
                                           pen_error *err);

// A tensor in a quantized format is a matrix of weights, or a batch of them, in DRAM and as PEN_STORE_TILE_COLUMNS. Its
// blocks run down its columns, so each column is one row of a GGUF file's tensor, and its rows are whole blocks.
//
// This writes `count` columns of one matrix from so many rows of the file, and is the only way to write such a tensor.
// Both ends lie at multiples of 32, or at the matrix's end. A block whose bytes are all 0 holds zeros. A block that
// pen_check_blocks refuses is an error, and nothing is then written.
PEN_API pen_status pen_tensor_write_blocks(pen_tensor *tensor, size_t matrix, size_t first, const void *blocks,
                                           size_t count, pen_error *err);

#endif
