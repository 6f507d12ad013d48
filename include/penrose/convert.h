// Rewriting a model as one file of ready tiles, which loads by copying; see docs/convert.md. Part of libpenrose_model.
#ifndef PENROSE_CONVERT_H
#define PENROSE_CONVERT_H

#include "penrose/format.h"

typedef struct {
    const char *pattern; // a shell pattern for a tensor's whole name, such as "*.down_proj.weight"
    pen_format format;
} pen_format_rule;

// Each format is PEN_BF16, PEN_BFP8, PEN_BFP4, PEN_Q8_0 or PEN_Q4_0. A tensor may get a finer one than these ask for,
// never a coarser one.
typedef struct {
    pen_format format;            // 0 is a quantized GGUF file's own formats, and else BFP8
    const pen_format_rule *rules; // the last that matches a name wins, and each must match some name
    size_t rule_count;
} pen_precision;

// What became of one of the checkpoint's tensors.
typedef struct {
    const char *name; // lasts until the callback returns
    pen_format format;
    size_t rows, cols;
    double relative_error; // the root mean square of the errors over that of the values
    double largest_error;
} pen_tensor_report;

typedef struct {
    pen_precision precision;
    // Both are optional, and run on the caller's thread. Progress is called often, and once, last, with done_bytes
    // equal to total_bytes.
    void (*progress)(void *context, uint64_t done_bytes, uint64_t total_bytes);
    pen_status (*report)(void *context, const pen_tensor_report *report, pen_error *err); // a failure ends the job
    void *context;
} pen_convert_options;

// `path` is what pen_hub_resolve gave. `output` appears whole or not at all, and replaces nothing but an earlier
// conversion. No device is needed. `options` may be NULL. If the name of `output` ends in ".gguf", it is a GGUF file
// for llama.cpp, whose one format is PEN_Q8_0 (the default), PEN_Q4_0 or PEN_BF16.
PEN_API pen_status pen_model_convert(const char *path, const char *output, const pen_convert_options *options,
                                     pen_error *err);

#endif
