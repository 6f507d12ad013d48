// Ops on weights in GGUF's quantized formats, which pen_tensor_write_blocks has written. Such a tensor may also be the
// right operand of pen_matmul, or the batch from which pen_index_select picks matrices. No other op takes one.
#ifndef PENROSE_OPS_QUANTIZED_H
#define PENROSE_OPS_QUANTIZED_H

#include "penrose/program.h"
#include "penrose/tensor.h"

// `out` becomes the weights' values, in bf16 unless it has another format of floats.
PEN_API pen_status pen_widen(pen_program *program, pen_tensor *out, const pen_tensor *weights, pen_error *err);

// Row i of `out` becomes column indices[i] of one matrix of weights, which is a row of the GGUF file's tensor. So this
// looks up embeddings, in the same tensor that a tied output layer multiplies by. Indices are as for pen_embedding.
PEN_API pen_status pen_take_columns(pen_program *program, pen_tensor *out, const pen_tensor *weights,
                                    const pen_tensor *indices, pen_error *err);

#endif
