// Mixtures of experts: each token is multiplied by a few matrices of a batch, which the device's own data chooses.
// Only the chosen matrices are read. docs/experts.md has the limits.
//
// `chosen` is int32 or uint32 [tokens, k], as pen_top_k gives it; an index that is out of range fails the run. Weights
// are [experts, depth, width], written by the host and stored as PEN_STORE_TILE_COLUMNS. They are multiplied as by
// PEN_FIDELITY_WEIGHTS, and may not be fp32.
#ifndef PENROSE_OPS_EXPERTS_H
#define PENROSE_OPS_EXPERTS_H

#include "penrose/function.h"
#include "penrose/program.h"
#include "penrose/tensor.h"

enum {
    PEN_MAX_EXPERTS = 4096,
    PEN_MAX_EXPERT_CHOICES = 1 << 16, // tokens x k
    PEN_MAX_EXPERT_DEPTH = 1 << 14,
};

// A row of `out` has a token's k products side by side. `in` is [tokens, depth], or [tokens, k x depth] if each choice
// has an input of its own.
PEN_API pen_status pen_expert_matmul(pen_program *program, pen_tensor *out, const pen_tensor *in,
                                     const pen_tensor *weights, const pen_tensor *chosen, pen_error *err);

// Gated MLPs: down(activation(gate(x)) * up(x)).
typedef struct {
    const pen_tensor *gate, *up, *down;
    pen_function activation;
} pen_experts;

// For each row of `in`, the sum of its chosen experts' results, each times its share. `shares` has the shape of
// `chosen`.
PEN_API pen_status pen_expert_mlp(pen_program *program, pen_tensor *out, const pen_tensor *in,
                                  const pen_experts *experts, const pen_tensor *chosen, const pen_tensor *shares,
                                  pen_error *err);

#endif
