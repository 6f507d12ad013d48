// The steps that read quantized weights, but for the product of one row, which is in ops/matvec.h.
#ifndef PEN_OPS_QUANTIZED_H
#define PEN_OPS_QUANTIZED_H

#include "ops/expression/expression.h"
#include "penrose/ops/matmul.h"
#include "runtime/steps.h"

// `out` is fp32, bf16 or BFP8, in any order and memory. With `indices`, its matrices are those that they pick from the
// batch; else it has the weights' shape.
pen_status pen_lower_widen(pen_steps *steps, pen_tensor *out, const pen_tensor *weights, const pen_tensor *indices,
                           pen_error *err);

// Whether the weights' codes go through a table, so that the matrix unit cannot take them.
static inline bool pen_needs_table(const pen_tensor *weights) {
    return pen_tensor_is_quantized(weights) && pen_quantized_kind_of(weights->tiles.layout).table != PEN_NO_TABLE;
}

static inline bool pen_is_multiplied_directly(const pen_tensor *weights) {
    return pen_tensor_is_quantized(weights) && !pen_needs_table(weights);
}

// For such weights, at a fidelity of the matrix unit. They always count in full, which codes of up to 4 bits do in one.
static inline uint32_t pen_quantized_passes(const pen_tensor *weights, pen_fidelity fidelity) {
    bool is_long = pen_quantized_kind_of(weights->tiles.layout).code_bits == 8;
    return (fidelity <= PEN_HIFI2 ? PEN_LOFI : PEN_HIFI3) + is_long;
}

// The tiles in a page of a product's weights: whole chunks, in one burst of the NoC.
static inline uint32_t pen_quantized_page_tiles(pen_layout layout) {
    return PEN_NOC_BURST_BYTES / PEN_LAYOUT_BYTES(layout) / PEN_CHUNK_TILES * PEN_CHUNK_TILES;
}

// Replaces quantized `*weights` by a temporary in bf16 or fp32, stored as columns of tiles. Others stay.
pen_status pen_op_stage_widened(pen_steps *steps, const pen_tensor **weights, pen_format format, pen_error *err);

// Whether the kernel for a few rows takes a product, and that kernel. The caller has checked the operands.
bool pen_suits_few_rows(pen_steps *steps, const pen_tensor *left, const pen_tensor *weights,
                        const pen_matmul_options *options);
pen_status pen_lower_few_rows(pen_steps *steps, pen_tensor *out, const pen_tensor *left, const pen_tensor *weights,
                              const pen_matmul_options *options, const pen_expression *epilogue, pen_error *err);

// pen_lower_matmul for a quantized `right`: by that kernel, or else by way of the weights' values.
pen_status pen_lower_quantized_matmul(pen_steps *steps, pen_tensor *out, const pen_tensor *left,
                                      const pen_tensor *right, const pen_matmul_options *options,
                                      const pen_expression *epilogue, pen_error *err);

pen_status pen_lower_take_columns(pen_steps *steps, pen_tensor *out, const pen_tensor *weights,
                                  const pen_tensor *indices, pen_error *err);

#endif
