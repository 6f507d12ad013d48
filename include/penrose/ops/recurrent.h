// Ops that carry a state from one row to the next. A row is a token, and holds heads side by side.
#ifndef PENROSE_OPS_RECURRENT_H
#define PENROSE_OPS_RECURRENT_H

#include "penrose/function.h"
#include "penrose/program.h"
#include "penrose/tensor.h"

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
    pen_tensor *state;    // fp32 [batches..., value heads, key width, value width]; it is brought up to date
    pen_number position;  // of the first row; at 0, the state counts as zeros
    float scale;          // of the queries: usually 1 / sqrt(key width)
    bool normalize;       // first divide each query and key by sqrt(its sum of squares + 1e-6)
    bool heads_alternate; // value head i has key head i % key heads, as in GGUF files, and not its neighbours'
} pen_delta_inputs;

// The Gated DeltaNet rule. For each row and value head, with state S:
//     S = exp(log_decay) S;  S = S + key' beta (value - key S);  out = scale query S
PEN_API pen_status pen_gated_delta_rule(pen_program *program, pen_tensor *out, const pen_delta_inputs *inputs,
                                        pen_error *err);

#endif
