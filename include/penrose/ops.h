// The ops. Each checks its tensors and records its steps in a program; pen_program_run then does the work.
// They compute in fp32 and round once, to the format of `out`. Results do not depend on the board or the cores used.
#ifndef PENROSE_OPS_H
#define PENROSE_OPS_H

#include "penrose/program.h"
#include "penrose/tensor.h"

// How many passes the matrix unit makes. One takes 7 significant bits of the left operand and 5 of the right; two take
// all of the right one; three add the rest of the left one; four are exact for bf16.
typedef enum { PEN_FIDELITY_FULL, PEN_LOFI, PEN_HIFI2, PEN_HIFI3, PEN_HIFI4 } pen_fidelity;

typedef struct {
    const pen_tensor *addend; // optional: a row to add to each row, or a tensor of the output's shape, or `out` itself
    pen_fidelity fidelity;
    bool bf16_sums; // faster on large products, and far less exact
    uint32_t cores; // 0 leaves it to the planner; else the largest rectangle of at most this many
} pen_matmul_options;

// out = left x right. `right` is one matrix, or has the batch dimensions of `left`. `options` may be NULL.
PEN_API pen_status pen_matmul(pen_program *program, pen_tensor *out, const pen_tensor *left, const pen_tensor *right,
                              const pen_matmul_options *options, pen_error *err);

// In these, an operand's last two dimensions may each be 1, and its batch dimensions may be the output's last ones.
// `out` may be an operand.
PEN_API pen_status pen_copy(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_error *err);
PEN_API pen_status pen_add(pen_program *program, pen_tensor *out, const pen_tensor *a, const pen_tensor *b,
                           pen_error *err);
PEN_API pen_status pen_silu_multiply(pen_program *program, pen_tensor *out, const pen_tensor *gate,
                                     const pen_tensor *up, pen_error *err);

// Along the last dimension; `weight` is a vector of that length.
PEN_API pen_status pen_rms_norm(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                                float epsilon, pen_error *err);

// Row i of `out` becomes row indices[i] of `table`, or row first + i. Both are one matrix, of fp32 or bf16 alike, and
// `indices` is a uint32 vector. A row that the table lacks fails the run.
PEN_API pen_status pen_embedding(pen_program *program, pen_tensor *out, const pen_tensor *table,
                                 const pen_tensor *indices, pen_error *err);
PEN_API pen_status pen_take_rows(pen_program *program, pen_tensor *out, const pen_tensor *table, pen_number first,
                                 pen_error *err);

// In the next three, a row holds heads side by side, and a head's width is a multiple of 32: pad it with zeros.

// Rotates each pair of neighbouring columns. `angles` has a row for each row of `in` and the width of a head, with the
// cosine and the sine of each pair's angle in the pair's place.
PEN_API pen_status pen_rope(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_tensor *angles,
                            pen_error *err);

// A cache is bf16 [2 x key heads, context, head width], stored as PEN_STORE_TILE_ROWS: the heads' keys, then their
// values. This writes rows of keys and values, in that order, from `position` on.
PEN_API pen_status pen_cache_append(pen_program *program, pen_tensor *cache, const pen_tensor *keys_and_values,
                                    pen_number position, pen_error *err);

// Row i of `queries` attends to the cache up to and including `position` + i. Neighbouring query heads share a key
// head. All three tensors are bf16, and a head is at most 256 wide.
PEN_API pen_status pen_attention(pen_program *program, pen_tensor *out, const pen_tensor *queries,
                                 const pen_tensor *cache, pen_number position, float scale, pen_error *err);

// `out`, one uint32, gets the index of the largest value of one fp32 row; the lowest index among equals.
PEN_API pen_status pen_argmax(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_error *err);

#endif
