// One forward pass over a fixed number of tokens, recorded once and run at any position.
//
// Each op gives a new tensor, with a row for each token. All are freed when the recording ends, so fusion and memory
// are left to the compiler. After a failure the calls do nothing, so an architecture need not check each.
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
    pen_tensor *tokens, *logits;

    // While it is being recorded.
    pen_tensor_list results;
    pen_tensor *newest; // of the results
    pen_status status;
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

// Records an op of penrose/ops.h: PEN_DO(pass, pen_cache_append, cache, rows, position). No operand may record an op.
#define PEN_DO(pass, op, ...) \
    ((void)((pass)->status == PEN_OK && ((pass)->status = op((pass)->program, __VA_ARGS__, (pass)->err))))

// The same with a new tensor as the op's output, which it gives: sum = PEN_RESULT(pass, pen_add, a, b).
#define PEN_RESULT(pass, op, ...) PEN_RESULT_AS(pass, ((pen_tensor_spec){.infer = PEN_INFER_ALL}), op, __VA_ARGS__)
#define PEN_RESULT_AS(pass, spec, op, ...) \
    (pen_pass_add_result(pass, spec), PEN_DO(pass, op, (pass)->newest, __VA_ARGS__), (pass)->newest)

void pen_pass_add_result(pen_pass *pass, pen_tensor_spec spec);

pen_tensor *pen_pass_add(pen_pass *pass, const pen_tensor *a, const pen_tensor *b);
pen_tensor *pen_pass_scale(pen_pass *pass, pen_tensor *in, float factor);
pen_tensor *pen_pass_columns(pen_pass *pass, const pen_tensor *in, uint32_t first, uint32_t count);

// The rows of a table for the pass's tokens; and for their positions, or NULL if there is no table.
pen_tensor *pen_pass_embed(pen_pass *pass, const pen_tensor *table);
pen_tensor *pen_pass_at_positions(pen_pass *pass, const pen_tensor *table);

// in x weight + bias, in bf16 or in a given format.
pen_tensor *pen_pass_linear(pen_pass *pass, const pen_tensor *in, pen_linear linear);
pen_tensor *pen_pass_linear_as(pen_pass *pass, const pen_tensor *in, pen_linear linear, pen_format format);

// The same for joined layers, whose columns count through all the pieces. A range of them lies in one piece.
typedef struct {
    pen_tensor *pieces[PEN_MAX_PARTS];
} pen_products;

pen_products pen_pass_joined(pen_pass *pass, const pen_tensor *in, const pen_joined *joined);
pen_tensor *pen_pass_part(pen_pass *pass, const pen_products *products, uint32_t first, uint32_t count);

#endif
