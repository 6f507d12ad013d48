// What the code for each op records with: operands in the shapes that it wants, and a place for its result.
// After a failure every call here does nothing and gives NULL, so that the code reads straight through.
#ifndef PG_RECORDER_H
#define PG_RECORDER_H

#include "recording.h"

// The contents of a ggml tensor that the graph writes.
typedef struct {
    const ggml_tensor *root;
    pen_tensor *tensor;
    pg_region *region; // whose tensor that is, if the contents outlast the run
} pg_contents;

typedef struct {
    pg_card *card;
    pg_recording *recording;
    struct ggml_cgraph *graph;
    int at;                   // the node that is being recorded
    pg_list contents, values; // the values are freed before the first run, so that the compiler may fuse them away
    pen_status status;
    pen_error *err;
} pg_recorder;

// Sets the status from `call`, which is made only if all is well so far. True if that still holds.
#define PG_STEP(recorder, call) ((recorder)->status == PEN_OK && ((recorder)->status = (call)) == PEN_OK)

// Records one of Penrose's ops, and gives its result: `out`, or a new value in fp32.
#define PG_INTO(recorder, out, op, ...)                                                                          \
    __extension__({                                                                                              \
        pen_tensor *out_ = (out);                                                                                \
        PG_STEP(recorder, op((recorder)->recording->program, out_, __VA_ARGS__, (recorder)->err)) ? out_ : NULL; \
    })
#define PG_OP(recorder, op, ...)                                                                               \
    PG_INTO(recorder, pg_value(recorder, (pen_tensor_spec){.format = PEN_FP32, .infer = PEN_INFER_SHAPE}), op, \
            __VA_ARGS__)

#define PG_SHAPE(...) ((pen_tensor_spec){PEN_SHAPE(__VA_ARGS__)})
#define PG_BATCHES(view) PG_SHAPE((view).full[3], (view).full[2], (view).full[1], (view).full[0])

// Some of a ggml tensor's values. The dimensions are in ggml's order, and strides count values.
typedef struct {
    const ggml_tensor *root;
    size_t ne[GGML_MAX_DIMS], strides[GGML_MAX_DIMS], offset;
    size_t full[GGML_MAX_DIMS]; // each dimension repeats up to this extent: as 0 1 0 1,
    bool repeats_each;          // or else as 0 0 1 1
    pg_form form;               // for the root, if it is not yet on the device
} pg_view;

pg_view pg_view_of(const ggml_tensor *tensor);
pg_view pg_swapped(pg_view view, size_t a, size_t b);

pen_tensor *pg_value(pg_recorder *recorder, pen_tensor_spec spec);

// A view's values, in a given shape, or as one matrix. A block float is widened unless the shape has its format.
pen_tensor *pg_load(pg_recorder *recorder, pg_view view, pen_tensor_spec shape);
pen_tensor *pg_load_rows(pg_recorder *recorder, pg_view view);

// The device's copy of a tensor that no node writes, in the given form.
pen_tensor *pg_load_as(pg_recorder *recorder, const ggml_tensor *root, pg_form form);

// Notes the values of a view of integers, which no node changes in place; and gives them, as a matrix.
void pg_note_integers(pg_recorder *recorder, const ggml_tensor *view, pen_tensor *values);
pen_tensor *pg_load_integers(pg_recorder *recorder, const ggml_tensor *view);

// Puts as many values in a view's place. They may have any shape.
void pg_store(pg_recorder *recorder, pg_view view, pen_tensor *values);

// The root of a view, for an op to change in place and then pass to pg_store.
pg_contents *pg_open(pg_recorder *recorder, pg_view view);

// The tensor of a new feed for the current node; `feed` has its size.
pen_tensor *pg_add_feed(pg_recorder *recorder, pg_feed feed);

#endif
