// Tensors in GGUF's quantized formats, which lie in DRAM as hw/quantized.h says.
#ifndef PEN_RUNTIME_QUANTIZED_H
#define PEN_RUNTIME_QUANTIZED_H

#include "format/quantized.h"
#include "runtime/tensor.h"

// Completes `spec`, and `tiles`, which has its shape.
pen_status pen_quantized_lay_out(pen_tensor_spec *spec, pen_tiles *tiles, pen_error *err);

// What a whole storage takes in each bank.
uint64_t pen_quantized_bank_bytes(const pen_tiles *tiles, uint32_t banks);

// The two halves of pen_tensor_write_blocks. Between them the tensor must be placed, and no run may be using it.
pen_status pen_quantized_check_columns(const pen_tensor *tensor, size_t matrix, size_t first, const uint8_t *blocks,
                                       size_t count, pen_error *err);
pen_status pen_quantized_write_columns(const pen_tensor *tensor, size_t matrix, size_t first, const uint8_t *blocks,
                                       size_t count, pen_error *err);

typedef struct {
    // Makes a chunk of so many tiles from its 32 columns.
    void (*arrange)(pen_quantized_kind kind, const pen_block_fields *columns, uint32_t tiles, uint8_t *chunk);
} pen_chunk_routines;

PEN_SIMD_DECLARE(pen_chunk_routines, pen_chunk);

#endif
