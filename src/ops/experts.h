// The steps for many tokens of a mixture of experts. device/kernels/experts/experts.h describes the tensors.
#ifndef PEN_OPS_EXPERTS_H
#define PEN_OPS_EXPERTS_H

#include "runtime/steps.h"

typedef struct {
    pen_tensor *places, *sources, *starts;
} pen_groups;

pen_status pen_lower_group_by_expert(pen_steps *steps, const pen_groups *groups, const pen_tensor *chosen,
                                     uint32_t choices_per_source, pen_error *err);

// `left` and `out` are sorted rows, in tiles of fp32 or bf16. Quantized weights are widened first: all of them, or with
// `picked` the matrices that it names, which are then those of the groups.
pen_status pen_lower_grouped_matmul(pen_steps *steps, pen_tensor *out, const pen_tensor *left,
                                    const pen_tensor *weights, const pen_tensor *starts, const pen_tensor *picked,
                                    pen_error *err);

#endif
