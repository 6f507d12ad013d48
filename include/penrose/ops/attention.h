// RoPE, KV caches and attention. A row is a token, and holds heads side by side. A head whose width is not a multiple
// of 32 costs extra copies, which padding it with zeros avoids. docs/attention.md has the accuracy and the limits.
#ifndef PENROSE_OPS_ATTENTION_H
#define PENROSE_OPS_ATTENTION_H

#include <math.h>
#include <stdbool.h>

#include "penrose/program.h"
#include "penrose/tensor.h"

// Rotates pairs of columns of each head: neighbours, or column i of each half. `angles` has a row for each row of `in`
// and the width of a head, with the cosine and the sine of each pair's angle in the pair's places.
PEN_API pen_status pen_rope(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_tensor *angles,
                            pen_error *err);
PEN_API pen_status pen_rope_halves(pen_program *program, pen_tensor *out, const pen_tensor *in,
                                   const pen_tensor *angles, pen_error *err);

// A mask is PyTorch's. One of floats is added to the scores after the scale, and one of bools is true where a query
// sees a key. It broadcasts to [batches..., heads, queries, keys]. A query that sees no key gives zeros.
#define PEN_HIDDEN_SCORE (-INFINITY)

typedef struct {
    const pen_tensor *mask; // optional
    float scale;            // of the scores: usually 1 / sqrt(width)
    bool causal;            // query i sees only the keys up to i
    uint32_t heads;         // of queries, side by side in a row; 0 if the tensors are [batches..., heads, rows, width]
} pen_attention_options;

// softmax(queries x keys' * scale + mask) x values, for each head. Neighbouring query heads share a key head if there
// are fewer of those, and the values may have another width. The keys and the values have the queries' batch
// dimensions, or serve all batches. NaN or infinity in a query, or in a key that it sees, never gives an ordinary
// number.
PEN_API pen_status pen_scaled_dot_product_attention(pen_program *program, pen_tensor *out, const pen_tensor *queries,
                                                    const pen_tensor *keys, const pen_tensor *values,
                                                    const pen_attention_options *options, pen_error *err);

// A cache is bf16 or BFP8 [batches..., 2 x key heads, context, head width], stored as PEN_STORE_TILE_ROWS: the heads'
// keys, then their values. This writes rows of keys and values, in that order, from `position` on.
PEN_API pen_status pen_cache_append(pen_program *program, pen_tensor *cache, const pen_tensor *keys_and_values,
                                    pen_number position, pen_error *err);

// The same from two tensors.
PEN_API pen_status pen_cache_append_apart(pen_program *program, pen_tensor *cache, const pen_tensor *keys,
                                          const pen_tensor *values, pen_number position, pen_error *err);

// Row i of `queries` attends to the cache up to and including `position` + i. The rest of the cache may hold anything.
// Neighbouring query heads share a key head. A head is at most 256 wide, and the scale is positive.
PEN_API pen_status pen_attention(pen_program *program, pen_tensor *out, const pen_tensor *queries,
                                 const pen_tensor *cache, pen_number position, float scale, pen_error *err);

// The same with a sliding window: a query sees only the last `window` of those keys, or all of them if that is 0.
PEN_API pen_status pen_attention_within(pen_program *program, pen_tensor *out, const pen_tensor *queries,
                                        const pen_tensor *cache, pen_number position, float scale, uint32_t window,
                                        pen_error *err);

typedef struct {
    const pen_tensor *keys, *values; // each bf16 [context, key heads x width], stored as PEN_STORE_TILE_ROWS
    uint32_t width;                  // of a head: a multiple of 32
    uint32_t first;                  // the row at which the sequence starts: a multiple of 32
    float scale;
    pen_number position;    // of the first query, if there is no mask
    const pen_tensor *mask; // optional, in place of the causal rule; its last dimension is the number of keys
} pen_attention_inputs;

// The same for one matrix of queries, with the keys and the values apart.
PEN_API pen_status pen_attention_apart(pen_program *program, pen_tensor *out, const pen_tensor *queries,
                                       const pen_attention_inputs *inputs, pen_error *err);

#endif
