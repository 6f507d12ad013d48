// The launches of the two attention kernels, for tensors that are in the forms that they take.
#ifndef PEN_OPS_ATTENTION_PLAN_H
#define PEN_OPS_ATTENTION_PLAN_H

#include "device/kernels/attention/attention.h"
#include "ops/attention.h"

// `problem` is complete but for `span_tiles`. `surveys` is as in pen_attention_args.
pen_status pen_record_attention(pen_steps *steps, pen_attention_args args, pen_error *err);

// For one query. `args` is complete but for that, `head_sets` and `parts`.
pen_status pen_record_decode(pen_steps *steps, pen_decode_args *args, pen_error *err);

#endif
