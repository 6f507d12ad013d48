// The ops. Each checks its tensors and records its steps in a program; pen_program_run then does the work.
// They compute in fp32 and round once, to the format of `out`. Results do not depend on the board or the cores used.
// docs/ops.md gives their accuracy and limits.
#ifndef PENROSE_OPS_H
#define PENROSE_OPS_H

#include "penrose/function.h"
#include "penrose/program.h"
#include "penrose/tensor.h"

// How many passes the matrix unit makes. One takes 7 significant bits of the left operand and 5 of the right; two take
// all of the right one; three add the rest of the left one; four are exact for bf16.
typedef enum { PEN_FIDELITY_FULL, PEN_LOFI, PEN_HIFI2, PEN_HIFI3, PEN_HIFI4 } pen_fidelity;

typedef struct {
    const pen_tensor *addend; // optional: anything that broadcasts to the output, or `out` itself
    pen_fidelity fidelity;
    bool bf16_sums;          // faster on large products, and far less exact
    uint32_t cores;          // 0 leaves it to the planner; else the largest rectangle of at most this many
    pen_function activation; // applied after the addend
} pen_matmul_options;

// out = left x right, with the batch dimensions broadcast. `options` may be NULL.
PEN_API pen_status pen_matmul(pen_program *program, pen_tensor *out, const pen_tensor *left, const pen_tensor *right,
                              const pen_matmul_options *options, pen_error *err);

// Element by element. Operands broadcast to the output's shape as in NumPy, and `out` may be one of them.

// a + b, a - b, a * b and a / b.
PEN_API pen_status pen_add(pen_program *program, pen_tensor *out, const pen_tensor *a, const pen_tensor *b,
                           pen_error *err);
PEN_API pen_status pen_subtract(pen_program *program, pen_tensor *out, const pen_tensor *a, const pen_tensor *b,
                                pen_error *err);
PEN_API pen_status pen_multiply(pen_program *program, pen_tensor *out, const pen_tensor *a, const pen_tensor *b,
                                pen_error *err);
PEN_API pen_status pen_divide(pen_program *program, pen_tensor *out, const pen_tensor *a, const pen_tensor *b,
                              pen_error *err);

// out = in * factor + offset.
PEN_API pen_status pen_scale(pen_program *program, pen_tensor *out, const pen_tensor *in, float factor, float offset,
                             pen_error *err);
PEN_API pen_status pen_fill(pen_program *program, pen_tensor *out, float value, pen_error *err);
PEN_API pen_status pen_apply(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_function function,
                             pen_error *err);

// out = function(gate) * up, and the same with PEN_SILU.
PEN_API pen_status pen_gate(pen_program *program, pen_tensor *out, const pen_tensor *gate, const pen_tensor *up,
                            pen_function function, pen_error *err);
PEN_API pen_status pen_silu_multiply(pen_program *program, pen_tensor *out, const pen_tensor *gate,
                                     const pen_tensor *up, pen_error *err);

// Along the last dimension. `out` may be `in`.

// `weight` and `bias` are vectors of the rows' length, or NULL.
PEN_API pen_status pen_rms_norm(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                                float epsilon, pen_error *err);
PEN_API pen_status pen_layer_norm(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                                  const pen_tensor *bias, float epsilon, pen_error *err);

// RMS norm of each head of a row. A head has the length of `weight`, and is padded with zeros to a multiple of 32.
PEN_API pen_status pen_rms_norm_heads(pen_program *program, pen_tensor *out, const pen_tensor *in,
                                      const pen_tensor *weight, float epsilon, pen_error *err);

// exp(in) over its sum, with the largest of each row subtracted first.
PEN_API pen_status pen_softmax(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_error *err);

// Attention's softmax, of in * scale + mask: a row that is all -infinity gives zeros, not NaN. `mask` broadcasts to
// `in`, or is NULL.
PEN_API pen_status pen_masked_softmax(pen_program *program, pen_tensor *out, const pen_tensor *in,
                                      const pen_tensor *mask, float scale, pen_error *err);

typedef enum { PEN_SUM, PEN_MEAN, PEN_MAXIMUM } pen_reduction;

// `out` has the shape of `in`, but for a last dimension of 1.
PEN_API pen_status pen_reduce(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_reduction reduction,
                              pen_error *err);

enum { PEN_MAX_TOP_K = 1 << 16, PEN_MAX_SAMPLING_TOP_K = 2048, PEN_MAX_SAMPLING_LENGTH = 1 << 20 };

// The k largest values of each row, largest first, and their uint32 indices; k is the last dimension of `indices`.
// Among equals the lowest index comes first. NaN is the largest value. `values` may be NULL.
PEN_API pen_status pen_top_k(pen_program *program, pen_tensor *values, pen_tensor *indices, const pen_tensor *in,
                             pen_error *err);

// pen_top_k's indices for k = 1.
PEN_API pen_status pen_argmax(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_error *err);

// Each may come from a variable of the run. All zeros is greedy.
typedef struct {
    pen_number temperature; // the bits of an fp32; 0 takes the largest
    pen_number top_k;       // 0 keeps all
    pen_number top_p;       // the bits of an fp32, applied after top_k; 0 and 1 keep all
    pen_number seed, draw;  // together they fix the random numbers: give each token of a text its own `draw`
} pen_sampling;

// Draws an index from each row of logits. `out` is uint32, with a last dimension of 1.
PEN_API pen_status pen_sample(pen_program *program, pen_tensor *out, const pen_tensor *logits,
                              const pen_sampling *sampling, pen_error *err);

// Moving values. Between tensors of one format, these keep every bit.

// Converts between formats and orders of storage, so it is typecast, tilize and untilize. `in` may broadcast.
PEN_API pen_status pen_copy(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_error *err);

// Swaps the last two dimensions.
PEN_API pen_status pen_transpose(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_error *err);

// Values of a tensor, numbered in row-major order: the one at (i, j, ...) is offset + i strides[0] + j strides[1] ...
typedef struct {
    uint32_t rank;
    size_t shape[PEN_MAX_RANK], strides[PEN_MAX_RANK], offset;
} pen_strided;

// Fills `out`, in row-major order, with as many values of `in`: any slice or permutation, or with NULL, a reshape.
PEN_API pen_status pen_copy_strided(pen_program *program, pen_tensor *out, const pen_tensor *in,
                                    const pen_strided *view, pen_error *err);

// Row i of `out` becomes row indices[i] of `table`, or row first + i. `table` is one matrix, and `indices` is uint32
// and has the shape of `out` less its last dimension. A row that the table lacks fails the run.
PEN_API pen_status pen_embedding(pen_program *program, pen_tensor *out, const pen_tensor *table,
                                 const pen_tensor *indices, pen_error *err);
PEN_API pen_status pen_take_rows(pen_program *program, pen_tensor *out, const pen_tensor *table, pen_number first,
                                 pen_error *err);

// Row indices[i] of `table` becomes row i of `in`. Both are one matrix, and the table is fp32 or bf16. The indices
// are a uint32 vector, and must all differ.
PEN_API pen_status pen_put_rows(pen_program *program, pen_tensor *table, const pen_tensor *in,
                                const pen_tensor *indices, pen_error *err);

// On sequences. A row is a token, and holds heads side by side. A head whose width is not a multiple of 32 costs extra
// copies, which padding it with zeros avoids.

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

enum { PEN_MAX_CONV_TAPS = 64, PEN_MAX_DELTA_KEY_WIDTH = 128 };

typedef struct {
    const pen_tensor *bias; // optional: [channels]
    pen_function activation;
    pen_tensor *state;   // optional: [batches..., taps - 1, channels], the rows before `in`; it is brought up to date
    pen_number position; // of the first row; at 0, the state counts as zeros
} pen_conv_options;

// Depthwise convolution down the rows: out[t] = sum of weight[j] * in[t - (taps - 1) + j]. `weight` is
// [taps, channels]. It and the state are best stored as PEN_STORE_ROWS, the state in the format of `in`.
PEN_API pen_status pen_causal_conv1d(pen_program *program, pen_tensor *out, const pen_tensor *in,
                                     const pen_tensor *weight, const pen_conv_options *options, pen_error *err);

typedef struct {
    const pen_tensor *queries, *keys, *values; // neighbouring value heads share a head of the first two
    const pen_tensor *log_decay, *beta;        // a column for each value head
    pen_tensor *state;   // fp32 [batches..., value heads, key width, value width]; it is brought up to date
    pen_number position; // of the first row; at 0, the state counts as zeros
    float scale;         // of the queries: usually 1 / sqrt(key width)
    bool normalize;      // first divide each query and key by sqrt(its sum of squares + 1e-6)
} pen_delta_inputs;

// The Gated DeltaNet rule. For each row and value head, with state S:
//     S = exp(log_decay) S;  S = S + key' beta (value - key S);  out = scale query S
PEN_API pen_status pen_gated_delta_rule(pen_program *program, pen_tensor *out, const pen_delta_inputs *inputs,
                                        pen_error *err);

#endif
