// What a node of this family holds besides its tensors.
#ifndef PEN_GRAPH_OPS_ATTENTION_H
#define PEN_GRAPH_OPS_ATTENTION_H

#include "ops/attention.h"

// As in pen_attention_spec.
typedef struct {
    pen_number position;
    float scale;
    uint32_t heads, first_key, key_count;
    bool causal, needs_key, like_products, after_rounding, mask_needs_no_scale;
    uint32_t window;
    uint32_t paged_keys;
} pen_attention_attributes;

// Adds attention as products in fp32 and a softmax, for what the attention kernels do not take.
pen_status pen_add_unfused_attention(pen_program *program, pen_tensor *out, const pen_attention_spec *spec,
                                     const pen_attention_shape *shape, pen_error *err);

#endif
