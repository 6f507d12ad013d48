// RoPE, KV caches and attention. A row is a token, and holds heads side by side. A head whose width is not a multiple
// of 32 costs extra copies, which padding it with zeros avoids.
#ifndef PENROSE_OPS_ATTENTION_H
#define PENROSE_OPS_ATTENTION_H

#include "penrose/program.h"
#include "penrose/tensor.h"

// Rotates pairs of columns of each head: neighbours, or column i of each half. `angles` has a row for each row of `in`
// and the width of a head, with the cosine and the sine of each pair's angle in the pair's places.
PEN_API pen_status pen_rope(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_tensor *angles,
                            pen_error *err);
PEN_API pen_status pen_rope_halves(pen_program *program, pen_tensor *out, const pen_tensor *in,
                                   const pen_tensor *angles, pen_error *err);

// A cache is bf16 [batches..., 2 x key heads, context, head width], stored as PEN_STORE_TILE_ROWS: the heads' keys,
// then their values. This writes rows of keys and values, in that order, from `position` on.
PEN_API pen_status pen_cache_append(pen_program *program, pen_tensor *cache, const pen_tensor *keys_and_values,
                                    pen_number position, pen_error *err);

// Row i of `queries` attends to the cache up to and including `position` + i. Neighbouring query heads share a key
// head. Queries and results are rounded to bf16, and a head is at most 256 wide.
PEN_API pen_status pen_attention(pen_program *program, pen_tensor *out, const pen_tensor *queries,
                                 const pen_tensor *cache, pen_number position, float scale, pen_error *err);

// What a mask holds for a key that is hidden. The matrix unit has no infinity.
#define PEN_HIDDEN_SCORE (-0x1p24f)

typedef struct {
    const pen_tensor *keys, *values; // each bf16 [context, key heads x width], stored as PEN_STORE_TILE_ROWS
    uint32_t width;                  // of a head: a multiple of 32
    uint32_t first;                  // the row at which the sequence starts: a multiple of 32
    float scale;
    pen_number position; // of the first query, if there is no mask
    // Optional, in place of the causal rule: [queries, a multiple of 32 keys], added to the scores before the scale.
    const pen_tensor *mask;
} pen_attention_inputs;

// The same for one matrix of queries, with the keys and the values apart.
PEN_API pen_status pen_attention_apart(pen_program *program, pen_tensor *out, const pen_tensor *queries,
                                       const pen_attention_inputs *inputs, pen_error *err);

#endif
