// How fast a model would run on a device, and whether it fits, without its weights. Part of libpenrose_model.
#ifndef PENROSE_MODEL_TIME_H
#define PENROSE_MODEL_TIME_H

#include "penrose/model.h"

// Like pen_model_open, but it only makes room for the weights, so a folder needs no more than config.json. The model's
// output means nothing. A context above the model's limit is lowered to it. If the model does not fit, the status is
// PEN_ERR_MEMORY and the message says what its weights need. For a folder, the format may also be PEN_Q4_K, PEN_Q5_K or
// PEN_Q6_K, which stand for the types in llama.cpp's files Q4_K_M, Q5_K_M and Q6_K.
PEN_API pen_status pen_model_open_without_weights(pen_device *device, const char *path,
                                                  const pen_model_options *options, pen_model **model, pen_error *err);

typedef struct {
    uint32_t position;      // tokens in the context when the timed token is generated
    uint32_t prompt_tokens; // of a prompt that is timed from an empty context; 0 for none
    // Otherwise it is run with a few layers of each kind, and the times are extrapolated.
    bool all_layers;
} pen_model_workload;

// Times are by the chip's clock, with the model's default sampler.
typedef struct {
    double token_seconds, prompt_seconds;
    uint32_t layers_run;      // the most at once; fewer than the model has if the times are extrapolated
    uint32_t default_context; // what pen_model_open would give it on this device
    uint64_t cache_bytes;     // of the KV cache, that the timed token attends to
} pen_model_times;

// The model forgets the tokens that it has seen.
PEN_API pen_status pen_model_time(pen_model *model, const pen_model_workload *workload, pen_model_times *times,
                                  pen_error *err);

#endif
