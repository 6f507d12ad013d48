// A language model on a device: tokens in, logits and the next token out. Part of libpenrose_model.
//
//     pen_model_open(device, path, NULL, &model, &err);
//     pen_model_feed(model, prompt.ids, prompt.count, NULL, &next, &err);
//     while (!pen_model_stops_at(model, next))
//         pen_model_feed(model, &next, 1, NULL, &next, &err);
#ifndef PENROSE_MODEL_H
#define PENROSE_MODEL_H

#include "penrose/convert.h"
#include "penrose/device.h"

typedef struct pen_model pen_model;

typedef struct {
    // Of the matrices: PEN_BF16, PEN_BFP8, PEN_BFP4, PEN_Q8_0 or PEN_Q4_0. With 0 a quantized GGUF file keeps its
    // blocks, and any other model gets BFP8.
    pen_format format;
    uint32_t context; // in tokens; 0 is the checkpoint's, or as much of it as the device has room for
    // Optional. Called often while weights load, and once, last, with done_bytes equal to total_bytes.
    void (*progress)(void *context, uint64_t done_bytes, uint64_t total_bytes);
    void *progress_context;
    pen_format cache_format; // of the KV cache: PEN_BF16, or PEN_BFP8 for about half the bytes; 0 is bf16
} pen_model_options;

typedef struct {
    const char *architecture;
    pen_format format; // of most of the matrices
    uint32_t layers, vocabulary, context;
    uint32_t position;     // tokens in the KV cache
    uint64_t matrix_bytes; // of the weights that every token reads in full; of experts, as many as it chooses
    pen_format cache_format;
} pen_model_info;

// How the next token is chosen, on the device. The same seed and tokens give the same choice on every board. The order
// is that of transformers: repetition penalty, temperature, top-k, top-p, min-p.
typedef struct {
    float temperature; // 0 takes the likeliest token
    uint32_t top_k;    // 0 is no limit
    float top_p;       // 0 and 1 are no limit
    uint32_t seed;
    float min_p;              // drops tokens less likely than this share of the likeliest; 0 is no limit
    float repetition_penalty; // on every token in the context, the prompt's too, at any temperature; 0 and 1 are none
} pen_sampler;

// `path` is what pen_hub_resolve gave. The device must outlive the model. `options` may be NULL.
PEN_API pen_status pen_model_open(pen_device *device, const char *path, const pen_model_options *options,
                                  pen_model **model, pen_error *err);
PEN_API void pen_model_close(pen_model *model);
PEN_API const pen_model_info *pen_model_describe(const pen_model *model);

// For timing a model without its weights. `config` is the text of a config.json. The weights, and the `position` tokens
// that it has seen, are whatever DRAM holds, so its output means nothing. Its context has room for one more token.
PEN_API pen_status pen_model_open_blank(pen_device *device, const char *config, const pen_precision *precision,
                                        uint32_t position, pen_model **model, pen_error *err);

// What the checkpoint's generation_config.json asks for, with the seed 0.
PEN_API pen_sampler pen_model_default_sampler(const pen_model *model);

// The most tokens that the checkpoint allows a reply: its max_new_tokens, or else what its max_length leaves after the
// prompt. UINT32_MAX if it has neither, or if the prompt is past its max_length already.
PEN_API uint32_t pen_model_reply_limit(const pen_model *model, size_t prompt_tokens);

// Appends tokens to what the model has seen, and chooses the next one; with a NULL `sampler`, the likeliest. A failure
// leaves the model with the tokens that it had, so the call can be made again.
PEN_API pen_status pen_model_feed(pen_model *model, const uint32_t *tokens, size_t count, const pen_sampler *sampler,
                                  uint32_t *next, pen_error *err);

// The logits from which the last pen_model_feed chose, before any penalty: one for each token of the vocabulary.
PEN_API pen_status pen_model_logits(const pen_model *model, float *logits, pen_error *err);

// Gets the logits that follow tokens [first, first + count), a row for each. Any status but PEN_OK ends the scoring.
typedef pen_status pen_logits_sink(void *context, size_t first, size_t count, const float *logits, pen_error *err);

// Appends tokens like pen_model_feed, and passes on the logits that follow every one of them. With a NULL `sink`,
// `context` is an array of floats that gets them, a row for each token.
PEN_API pen_status pen_model_score(pen_model *model, const uint32_t *tokens, size_t count, pen_logits_sink *sink,
                                   void *context, pen_error *err);

// Forgets all but the first `position` tokens. A model with a recurrent state runs those again when next fed.
PEN_API void pen_model_rewind(pen_model *model, uint32_t position);

// Whether the checkpoint names this token as the end of a text.
PEN_API bool pen_model_stops_at(const pen_model *model, uint32_t token);

#endif
