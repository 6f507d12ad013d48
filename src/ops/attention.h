// The steps for the ops of penrose/ops/attention.h.
#ifndef PEN_OPS_ATTENTION_H
#define PEN_OPS_ATTENTION_H

#include "penrose/ops/attention.h"
#include "runtime/steps.h"

pen_status pen_lower_rope(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *angles,
                          pen_error *err);

// With `sines`, that and `angles` have the sine and the cosine for every place of a head.
pen_status pen_lower_rope_halves(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *angles,
                                 const pen_tensor *sines, pen_error *err);

// Without `values`, they follow the keys in the same rows.
pen_status pen_lower_cache_append(pen_steps *steps, pen_tensor *cache, const pen_tensor *keys, const pen_tensor *values,
                                  pen_number position, pen_error *err);

// Checks a cache, and that `rows` are whole heads that could fit in it.
pen_status pen_check_cache(const char *op, const pen_tensor *cache, const pen_tensor *rows, pen_error *err);

// What the step for one query of one sequence can do first. Each is one row with heads of whole
// tiles.
typedef struct {
    const pen_tensor *keys, *values; // in the queries' format; they are appended
    const pen_tensor *angles;        // optional: pen_rope of the queries and of the new keys, which stay as they are
    const pen_tensor *indices;       // optional: the row to write, as for pen_put_rows; else it is the position's
} pen_attention_token;

// Every form of attention.
typedef struct {
    const pen_tensor *queries, *keys;
    const pen_tensor *values; // NULL if `keys` is a cache
    const pen_tensor *mask;   // optional: floats that broadcast to [batches..., heads, queries, keys]
    uint32_t heads;           // of queries, side by side in a row; 0 for [batches..., heads, rows, width]
    float scale;
    bool causal;
    bool needs_key; // a query that sees no key fails the run, where a plain softmax would give NaN; else it gives zeros
    // It stands for two bf16 matmuls, and so may round its scores as they do, and fail on NaN in a hidden key too.
    bool like_products;
    bool after_rounding; // the ops before it have rounded the queries and the keys to bf16, where nobody can read them
    bool mask_needs_no_scale;      // it holds no NaN, and dividing it by the scale would make no difference
    pen_number position;           // of the first query, if causal
    uint32_t first_key, key_count; // rows of the keys: a multiple of 32, and 0 for all after that
    uint32_t window;               // if causal and not 0: the most keys that a query sees
    pen_attention_token token;     // all NULL if there is none
    // Optional, for one query: the keys and the values are then [pages, rows, heads x width], and each sequence has the
    // next `paged_keys` rows of the pages that these indices name.
    const pen_tensor *page_table;
    uint32_t paged_keys;
} pen_attention_spec;

typedef struct {
    uint32_t batches, heads, key_heads;
    uint32_t queries, keys;
    uint32_t width, value_width;
} pen_attention_shape;

// Checks that the tensors fit together, in whatever formats they are.
pen_status pen_attention_find_shape(const pen_attention_spec *spec, pen_attention_shape *shape, pen_error *err);

// The shape and the format that the result has unless the caller chooses them.
pen_tensor_spec pen_attention_result(const pen_attention_spec *spec, const pen_attention_shape *shape);

// Fails for what the kernels do not take: keys or values in fp32, heads over 256 wide, or a scale that is not positive.
pen_status pen_attention_check_fused(const pen_attention_spec *spec, const pen_attention_shape *shape, pen_error *err);

// One step, and others for tensors that need staging. It refuses a token that the one step cannot take.
pen_status pen_lower_attention(pen_steps *steps, pen_tensor *out, const pen_attention_spec *spec, pen_error *err);

#endif
