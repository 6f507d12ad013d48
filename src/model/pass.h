// One forward pass over a fixed number of tokens, recorded once and run at any position. After a failure the calls do
// nothing, so an architecture need not check each.
#ifndef PEN_MODEL_PASS_H
#define PEN_MODEL_PASS_H

#include "model/model.h"

typedef enum {
    PEN_PASS_CACHE_ONLY, // fills the KV cache
    PEN_PASS_NEXT_TOKEN, // and gives the model's `logits` and `next`, after the last token
    PEN_PASS_ALL_LOGITS, // and gives the pass's `logits`, after each token
} pen_pass_kind;

struct pen_pass {
    pen_model *model;
    pen_pass_kind kind;
    uint32_t rows;
    pen_program *program;
    pen_tensor_list tensors;
    pen_tensor *tokens, *logits;
    pen_status status; // of the recording
    pen_error *err;
};

// What changes from run to run. The position is the first token's.
enum {
    PEN_PASS_POSITION,
    PEN_PASS_TEMPERATURE,
    PEN_PASS_TOP_K,
    PEN_PASS_TOP_P,
    PEN_PASS_SEED,
    PEN_PASS_MIN_P,
    PEN_PASS_PENALTY,
    PEN_PASS_VARIABLES
};
#define PEN_POSITION ((pen_number){0, PEN_VARIABLE(PEN_PASS_POSITION)})

pen_status pen_pass_record(pen_model *model, pen_pass_kind kind, uint32_t rows, pen_pass **pass, pen_error *err);
pen_status pen_pass_run(pen_pass *pass, const uint32_t *tokens, uint32_t position, pen_sampler sampler, pen_error *err);
void pen_pass_free(pen_pass *pass);

// Records an op of penrose/ops.h: PEN_DO(pass, pen_add, out, a, b).
#define PEN_DO(pass, op, ...) \
    ((void)((pass)->status == PEN_OK && ((pass)->status = op((pass)->program, __VA_ARGS__, (pass)->err))))

// Activations, in bf16 or fp32, with a row for each token; and a view of some of their columns.
pen_tensor *pen_pass_tensor(pen_pass *pass, uint32_t cols);
pen_tensor *pen_pass_fp32_tensor(pen_pass *pass, uint32_t cols);
pen_tensor *pen_pass_columns(pen_pass *pass, pen_tensor *tensor, uint32_t first, uint32_t count);

// out = linear(in), out = function(linear(in)), and sum += linear(in).
void pen_pass_linear(pen_pass *pass, pen_tensor *out, const pen_tensor *in, pen_linear linear);
void pen_pass_activate(pen_pass *pass, pen_tensor *out, const pen_tensor *in, pen_linear linear, pen_function function);
void pen_pass_add_linear(pen_pass *pass, pen_tensor *sum, const pen_tensor *in, pen_linear linear);

#endif
