// Which format each matrix of a model gets on the device.
#ifndef PEN_MODEL_WEIGHTS_FORMATS_H
#define PEN_MODEL_WEIGHTS_FORMATS_H

#include "model/weights/plan.h"

typedef struct {
    const pen_checkpoint *checkpoint;
    const pen_precision *precision;
    pen_format usual;  // what the model is said to be in
    bool keeps_blocks; // no format was asked for, and the file is quantized; or a file like that is imagined
} pen_format_policy;

pen_status pen_format_policy_make(const pen_checkpoint *checkpoint, const pen_precision *precision,
                                  pen_format_policy *policy, pen_error *err);

// Fails unless each rule has a format that weights can be rounded to, and matches some tensor of the plan.
pen_status pen_format_policy_check(const pen_format_policy *policy, const pen_plan *plan, pen_error *err);

// For one source of a linear layer or of the embedding table, whose weights have been found.
pen_format pen_format_choose(const pen_format_policy *policy, const pen_planned *planned, const pen_source *source);

static inline bool pen_is_quantized(pen_format format) {
    return pen_block_values(format) > 0;
}

static inline bool pen_is_weight_format(pen_format format) {
    return format == PEN_BF16 || format == PEN_BFP8 || format == PEN_BFP4 || pen_is_quantized(format);
}

#endif
