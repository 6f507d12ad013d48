// Ops that rank the values of each row: top-k and sampling.
#ifndef PENROSE_OPS_RANKING_H
#define PENROSE_OPS_RANKING_H

#include "penrose/program.h"
#include "penrose/tensor.h"

enum { PEN_MAX_TOP_K = 1 << 16, PEN_MAX_SAMPLING_TOP_K = 2048, PEN_MAX_SAMPLING_LENGTH = 1 << 20 };

// The k largest values of each row, largest first, and their uint32 indices; k is the last dimension of `indices`.
// Among equals the lowest index comes first. NaN is the largest value. `values` may be NULL.
PEN_API pen_status pen_top_k(pen_program *program, pen_tensor *values, pen_tensor *indices, const pen_tensor *in,
                             pen_error *err);

// pen_top_k's indices for k = 1.
PEN_API pen_status pen_argmax(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_error *err);

// Each number may come from a variable of the run. All zeros is greedy. The settings apply in the order of
// transformers: repetition penalty, temperature, top-k, top-p, min-p.
typedef struct {
    pen_number temperature; // the bits of an fp32; 0 takes the largest
    pen_number top_k;       // 0 keeps all
    pen_number top_p;       // the bits of an fp32, applied after top_k; 0 and 1 keep all
    pen_number seed, draw;  // together they fix the random numbers: give each token of a text its own `draw`
    pen_number min_p; // the bits of an fp32: drops what is less likely than this share of the likeliest; 0 keeps all
    // The bits of an fp32, by which a seen index's logit is divided if positive, and multiplied if not; 0 and 1 are
    // none.
    pen_number repetition_penalty;
    // For the penalty: uint32, with a row for each row of logits. Index i was seen if word i / 32 has bit i % 32 set.
    const pen_tensor *seen;
} pen_sampling;

// Draws an index from each row of logits. `out` is uint32, with a last dimension of 1. Above the temperature 0, a row
// that holds NaN or only -inf fails the run.
PEN_API pen_status pen_sample(pen_program *program, pen_tensor *out, const pen_tensor *logits,
                              const pen_sampling *sampling, pen_error *err);

#endif
