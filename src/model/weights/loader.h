// How an architecture names its weights. These calls only find the weights and make room for them; see weights/plan.h
// for what follows. After a failure they do nothing, so an architecture need not check each. They give NULL while a
// model is being converted.
#ifndef PEN_MODEL_LOADER_H
#define PEN_MODEL_LOADER_H

#include "model/model.h"

// How a layer's inputs or outputs are laid out on the device.
typedef struct {
    uint32_t count;
    uint32_t head_dim;   // if not 0, they are heads of this width, each padded to whole tiles
    uint32_t rotary_dim; // a head's elements i and i + rotary_dim / 2 become neighbours, as pen_rope wants them
} pen_features;

// Some of a tensor's outputs: from `first` on, and with `stride` from head to head unless that is 0.
typedef struct {
    uint32_t total, first, stride;
} pen_selection;

// One linear layer of the checkpoint, named without ".weight" or ".bias".
typedef struct {
    const char *name;
    pen_features outputs;
    pen_selection selection; // all of them if it is zeros
    bool delicate;           // block floats harm it too much, so it stays bf16 unless a rule names it
} pen_linear_part;

typedef struct {
    pen_linear_part items[PEN_MAX_PARTS]; // up to the first with no name
} pen_parts;

// What pen_load_* put before each name, such as "model.layers.3.".
void pen_loader_prefix(pen_loader *loader, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Layers with the same inputs become one, their outputs side by side and each starting a tile. The second is for one.
pen_joined pen_load_joined(pen_loader *loader, pen_features inputs, bool bias, pen_parts parts);
#define PEN_LOAD_JOINED(loader, inputs, bias, ...) pen_load_joined(loader, inputs, bias, (pen_parts){{__VA_ARGS__}})
#define PEN_LOAD_LINEAR(loader, inputs, bias, ...) PEN_LOAD_JOINED(loader, inputs, bias, __VA_ARGS__).pieces[0]

// The tokens' embeddings, which come first of all; and the output layer.
pen_tensor *pen_load_embedding(pen_loader *loader, const char *name);
pen_linear pen_load_head(pen_loader *loader);

// The same linear layer of every expert, as a batch.
pen_tensor *pen_load_experts(pen_loader *loader, const char *name, uint32_t inputs, uint32_t outputs);

// The weights of a depthwise convolution, as bf16 with a row for each tap.
pen_tensor *pen_load_filter(pen_loader *loader, uint32_t taps, pen_parts parts);

// The rest take whole names. These two stay bf16.
pen_tensor *pen_load_vector(pen_loader *loader, const char *name, pen_features features);
pen_tensor *pen_load_table(pen_loader *loader, const char *name, uint32_t rows, uint32_t cols);

// An fp32 vector of a function of each element.
pen_tensor *pen_load_mapped(pen_loader *loader, const char *name, pen_features features, float (*map)(float));

// Room for what a layer remembers, other than its keys and values.
pen_tensor *pen_load_state(pen_loader *loader, pen_tensor_spec spec);

// The columns that features take up on the device.
static inline uint32_t pen_features_width(pen_features features) {
    uint32_t run = features.head_dim ? features.head_dim : features.count;
    return features.count / run * pen_round_up(run, PEN_TILE);
}

#endif
