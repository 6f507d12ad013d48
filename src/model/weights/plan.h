// The tensors that a model's weights become, and what each is made from. A plan is the same for every board, and for a
// checkpoint and its conversion. Loading streams each tensor's tiles to the device, and converting streams them to a
// file.
#ifndef PEN_MODEL_WEIGHTS_PLAN_H
#define PEN_MODEL_WEIGHTS_PLAN_H

#include "model/files/checkpoint.h"
#include "model/weights/loader.h"
#include "penrose/convert.h"

enum { PEN_WEIGHT_NAME_BYTES = 96 };

// A checkpoint's tensor has a row for each output. On the device, the outputs are:
typedef enum {
    PEN_AS_LINEAR, // columns of tiles, or of quantized blocks
    PEN_AS_TABLE,  // plain rows
    PEN_AS_FILTER, // columns of plain rows
    PEN_AS_VECTOR, // the same, with one input, from a checkpoint's tensor of one row
} pen_weight_kind;

typedef struct {
    char name[PEN_WEIGHT_NAME_BYTES];
    const pen_weight *weight; // NULL in a converted file, and for experts
    pen_features outputs;
    pen_selection selection; // with `total` and `stride` filled in
    bool delicate;
    pen_format quantization; // of the file's tensor
} pen_source;

typedef struct {
    pen_weight_kind kind;
    pen_features inputs;
    float (*map)(float);
    char name[PEN_WEIGHT_NAME_BYTES + 8]; // that of the first source, with "#N" if that is part N of a joined layer
    bool is_embedding;                    // it may keep a file's blocks, and is then linear
    bool is_joined;                       // with others, so that its outputs are padded to whole tiles
    pen_source sources[PEN_MAX_PARTS];
    uint32_t source_count;
    uint32_t experts;                 // if not 0, the tensor is a batch, whose matrices' strips follow one another
    const pen_checkpoint *checkpoint; // that has each expert's weight
    const pen_weight *converted;

    pen_tensor_spec spec;
    size_t strips, strip_bytes; // as pen_tensor_write_strips takes them; if quantized, each is 32 outputs' blocks
    pen_tensor *tensor;         // NULL without a device
} pen_planned;

typedef PEN_ARRAY(pen_planned) pen_plan;

// Sets the model's config, info and architecture, and has the architecture name its weights. If the model has a device,
// it gets their tensors, empty. Free the plan's items even after a failure.
pen_status pen_plan_make(pen_model *model, const pen_checkpoint *checkpoint, const pen_precision *precision,
                         pen_plan *plan, pen_error *err);

// Whether no padding comes between its inputs, so that a file's blocks can serve as they are.
static inline bool pen_planned_has_files_columns(const pen_planned *planned) {
    return pen_features_width(planned->inputs) == planned->inputs.count;
}

pen_status pen_planned_expert(const pen_planned *planned, uint32_t expert, pen_weight *weight, pen_error *err);

uint64_t pen_plan_bytes(const pen_plan *plan);

#endif
