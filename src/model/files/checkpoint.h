// A model's weights, whether in safetensors files or a GGUF file. Threads may share a checkpoint.
//
//     const pen_weight *weight;
//     pen_read_buffer buffer = {0};
//     PEN_TRY(pen_checkpoint_expect(checkpoint, "model.layers.0.mlp.up_proj.weight", rows, cols, &weight, err));
//     PEN_TRY(pen_weight_read(weight, first_row, PEN_TILE, &buffer, &matrix, err));
//
// Names are those of transformers' ForCausalLM and LMHeadModel classes. A linear layer's weight always has a row for
// each output and a column for each input, GPT-2's included. A vector is one row. With tied embeddings,
// lm_head.weight and the embedding table each stand in for the other if the files have only one.
#ifndef PEN_MODEL_FILES_CHECKPOINT_H
#define PEN_MODEL_FILES_CHECKPOINT_H

#include "model/files/config.h"
#include "model/files/weight.h"

typedef struct pen_checkpoint pen_checkpoint;

// `path` is what pen_hub_resolve gave. Reads headers only, and checks that no file is shorter than its header says.
pen_status pen_checkpoint_open(const char *path, pen_checkpoint **checkpoint, pen_error *err);

// One that has settings alone. pen_checkpoint_expect then gives NULL for any tensor.
pen_status pen_checkpoint_open_blank(const char *config, pen_checkpoint **checkpoint, pen_error *err);

// The same for a folder, which then needs no weights. A file opens as usual, since its headers give its formats.
pen_status pen_checkpoint_open_settings(const char *path, pen_checkpoint **checkpoint, pen_error *err);
bool pen_checkpoint_is_blank(const pen_checkpoint *checkpoint);

void pen_checkpoint_close(pen_checkpoint *checkpoint);

const pen_config *pen_checkpoint_config(const pen_checkpoint *checkpoint);

// Whether `penrose convert` wrote it, so that its tensors are tiles; if so, `format`, unless NULL, gets what was asked.
bool pen_checkpoint_is_converted(const pen_checkpoint *checkpoint, pen_format *format);

// The quantized format that has the most of its values, or 0 if no tensor is quantized.
pen_format pen_checkpoint_quantization(const pen_checkpoint *checkpoint);

// If there is no such tensor, the first gives NULL and the second fails.
const pen_weight *pen_checkpoint_find(const pen_checkpoint *checkpoint, const char *name);
pen_status pen_checkpoint_require(const pen_checkpoint *checkpoint, const char *name, const pen_weight **weight,
                                  pen_error *err);

// Fails unless the tensor is there and has this shape.
pen_status pen_checkpoint_expect(const pen_checkpoint *checkpoint, const char *name, size_t rows, size_t cols,
                                 const pen_weight **weight, pen_error *err);

// The same for one expert's matrix. `name` is that of all the layer's, as in "mlp.experts.up_proj.weight". The files
// may have a tensor for each expert or one for all, in which the gate and up projections may be joined.
pen_status pen_checkpoint_expect_expert(const pen_checkpoint *checkpoint, const char *name, uint32_t expert,
                                        size_t rows, size_t cols, pen_weight *weight, pen_error *err);

#endif
