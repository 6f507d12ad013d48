// The GGUF container, and its translation into what transformers would have written.
#ifndef PEN_MODEL_FILES_GGUF_H
#define PEN_MODEL_FILES_GGUF_H

#include "model/files/config.h"
#include "model/files/document.h"
#include "model/files/weight.h"

#define PEN_GGUF_MAGIC "GGUF"
#define PEN_GGUF_ROPE_DIVISORS "rope_freqs.weight"

// clang-format off
typedef enum {
    PEN_GGUF_U8, PEN_GGUF_I8, PEN_GGUF_U16, PEN_GGUF_I16, PEN_GGUF_U32, PEN_GGUF_I32, PEN_GGUF_F32, PEN_GGUF_BOOL,
    PEN_GGUF_STRING, PEN_GGUF_ARRAY, PEN_GGUF_U64, PEN_GGUF_I64, PEN_GGUF_F64, PEN_GGUF_TYPE_COUNT
} pen_gguf_value_type;
// clang-format on

// The number of a tensor's type, for a format that GGUF has.
uint32_t pen_gguf_type_of(pen_format format);

// Whether the file opens as a GGUF file does.
bool pen_is_gguf(const char *path);

// A model may be split into files named NAME-00001-of-00003.gguf and so on. If `path` is the first of several, this
// calls `visit` with the path of each of the others.
typedef pen_status pen_gguf_visitor(void *context, const char *path, pen_error *err);
pen_status pen_gguf_each_later_file(const char *path, pen_gguf_visitor *visit, void *context, pen_error *err);

// Adds a model's tensors to `table` under GGUF's own names. `metadata`, if not NULL, gets a new object with its keys;
// those that hold arrays, which are most of the header, are null unless `with_arrays`.
pen_status pen_gguf_add(pen_weight_table *table, const char *path, bool with_arrays, json_t **metadata, pen_error *err);

// As pen_document_read.
pen_status pen_gguf_document(const char *path, pen_document document, json_t **json, pen_error *err);

// Gives the weights of a GGUF file transformers' names and order of rows.
pen_status pen_gguf_rename(pen_weight_table *table, const pen_config *config, pen_error *err);

// The reverse, for a model with neither experts nor DeltaNet: visits both names of each tensor that it may have. The
// embedding table is the first.
typedef pen_status pen_gguf_name_visitor(void *context, const char *gguf_name, const char *name, pen_error *err);
pen_status pen_gguf_each_name(const pen_config *config, pen_gguf_name_visitor *visit, void *context, pen_error *err);

// GGUF has only a name for how text is split. These are the tokenizer.json settings that a name was made from.
typedef struct {
    const char *name;
    const char *split; // a pattern to split by first, if any
    bool gpt2_split, nfc, ignore_merges, add_bos;
} pen_gguf_style;

const pen_gguf_style *pen_gguf_style_at(size_t index); // NULL past the last
json_t *pen_gguf_pre_tokenizer(const pen_gguf_style *style);

// Not a key of transformers, whose attention_bias covers all four projections. A GGUF file may have some alone.
#define PEN_GGUF_OUTPUT_BIAS_KEY "gguf_output_bias"

// Nor is this, which sets `delta.is_from_gguf` of a pen_config.
#define PEN_GGUF_DELTA_KEY "gguf_delta_net"

// The ids at which llama.cpp stops generating, as a new array. `metadata` has the arrays of the tokenizer.
json_t *pen_gguf_stop_tokens(const json_t *metadata);

// Values of tokenizer.ggml.token_type.
enum { PEN_GGUF_NORMAL = 1, PEN_GGUF_CONTROL = 3, PEN_GGUF_USER_DEFINED = 4 };

#endif
