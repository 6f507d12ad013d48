// Writing a checkpoint as a GGUF file, for llama.cpp. What such a file cannot say is refused by name.
#ifndef PEN_MODEL_EXPORT_H
#define PEN_MODEL_EXPORT_H

#include "model/files/checkpoint.h"
#include "model/files/json.h"
#include "penrose/convert.h"

// Names Penrose as the writer, so that a later export may replace the file.
#define PEN_EXPORT_MARK_KEY "general.quantized_by"
#define PEN_EXPORT_MARK "Penrose"

// pen_model_convert, for an output whose name ends in ".gguf".
pen_status pen_export_gguf(const char *path, const char *output, const pen_convert_options *options, pen_error *err);

// These add GGUF's keys to `metadata`. `divisors` gets what each of RoPE's frequencies is divided by, and `count` how
// many those are: 0 if all are 1.
typedef struct {
    float divisors[PEN_MAX_HEAD_DIM / 2];
    size_t count;
} pen_export_rope;
pen_status pen_export_settings(const pen_config *config, json_t *metadata, pen_export_rope *rope, pen_error *err);
pen_status pen_export_tokenizer(const char *path, const pen_config *config, json_t *metadata, pen_error *err);

enum { PEN_EXPORT_ALIGNMENT = 32 };

typedef struct {
    char name[64], source[96]; // GGUF's name, and transformers'
    const pen_weight *weight;  // NULL for RoPE's divisors
    size_t rows, cols;         // `rows` is 0 for a vector
    pen_format format;
    bool interleaves; // the two halves of each head, as llama.cpp wants a Llama's Q and K
    uint64_t offset;  // from the end of the header
} pen_export_tensor;

// The header with its padding, for the caller to free(). Whole numbers become 32 bits wide, and the others floats.
pen_status pen_export_header(json_t *metadata, const pen_export_tensor *tensors, size_t count, char **header,
                             size_t *bytes, pen_error *err);

#endif
