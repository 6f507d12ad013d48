// Finding a model's files, and downloading them from the Hugging Face Hub; see docs/model-files.md.
// Part of libpenrose_model.
#ifndef PENROSE_HUB_H
#define PENROSE_HUB_H

#include <stdbool.h>
#include <stdint.h>

#include "penrose/status.h"

typedef struct {
    bool tokenizer_only; // leave the weights out
    bool settings_only;  // of a repository, fetch only config.json and generation_config.json
    // Optional. Called often while a file downloads, and once, last, with done_bytes equal to total_bytes.
    void (*progress)(void *context, const char *file, uint64_t done_bytes, uint64_t total_bytes);
    void *context;
    const volatile int *cancel; // optional: the call ends with PEN_ERR_CANCELLED once this is not 0
} pen_hub_options;

// Gives the local folder or file that holds `model`, as a string for the caller to free(). `model` is a folder, a file,
// or a name on the Hub: OWNER/NAME or OWNER/NAME/FILE.gguf, either with an optional @REVISION. Downloads only what the
// cache lacks, checks every file against the Hub's hash, and refuses a model that Penrose cannot run before fetching
// its weights. `options` may be NULL.
PEN_API pen_status pen_hub_resolve(const char *model, const pen_hub_options *options, char **path, pen_error *err);

#endif
