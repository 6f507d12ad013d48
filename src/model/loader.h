// Bringing a checkpoint's weights onto the device. An architecture names them; nothing is copied until all have been
// found and have room. After a failure the calls do nothing, so an architecture need not check each.
#ifndef PEN_MODEL_LOADER_H
#define PEN_MODEL_LOADER_H

#include "model/files/checkpoint.h"
#include "model/model.h"

// How a layer's inputs or outputs are laid out on the device.
typedef struct {
    uint32_t count;
    uint32_t head_dim; // if not 0, they are heads of this width, each padded to whole tiles
    bool rotary;       // elements i and i + head_dim / 2 of a head become neighbours, as pen_rope wants them
} pen_features;

// One linear layer of the checkpoint, named without ".weight" or ".bias".
typedef struct {
    const char *name;
    pen_features outputs;
} pen_linear_part;

// What pen_load_* put before each name, such as "model.layers.3.".
void pen_loader_prefix(pen_loader *loader, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Layers with the same inputs become one, their outputs side by side and each starting a tile.
pen_linear pen_load_fused(pen_loader *loader, pen_features inputs, bool bias, const pen_linear_part *parts,
                          size_t count);
#define PEN_LOAD_LINEAR(loader, inputs, bias, ...)                         \
    pen_load_fused(loader, inputs, bias, (pen_linear_part[]){__VA_ARGS__}, \
                   PEN_COUNT(((pen_linear_part[]){__VA_ARGS__})))

// These take whole names, and stay bf16.
pen_tensor *pen_load_vector(pen_loader *loader, const char *name, uint32_t length);
pen_tensor *pen_load_table(pen_loader *loader, const char *name, uint32_t rows, uint32_t cols);

// For the model: finds the architecture's weights and makes room for them, and then copies them.
pen_status pen_loader_plan(pen_model *model, const pen_checkpoint *checkpoint, pen_loader **loader, pen_error *err);
pen_status pen_loader_copy(pen_loader *loader, const pen_model_options *options, pen_error *err);
void pen_loader_free(pen_loader *loader);

#endif
