// What the code for each op records with: operands in the shapes that it wants, results, and scratch tensors.
// After a failure every call here does nothing and gives NULL, so that the code reads straight through.
#ifndef PG_RECORDER_H
#define PG_RECORDER_H

#include "recording.h"

typedef struct {
    pen_device *device;
    pg_recording *recording;
    struct ggml_cgraph *graph;
    int next; // the first node that is not yet recorded

    pg_list busy, idle; // scratch tensors: the node's own, and those that earlier nodes are done with
    struct {
        const ggml_tensor *tensor;
        const pg_feed *feed;
    } masks[PEN_MAX_VARIABLES]; // those that the host can read, each with a variable of the run
    uint32_t variables;
    pen_status status;
    pen_error *err;
} pg_recorder;

// Sets the status from `call`, which is made only if all is well so far. True if that still holds.
#define PG_STEP(recorder, call) ((recorder)->status == PEN_OK && ((recorder)->status = (call)) == PEN_OK)

// Records one of Penrose's ops.
#define PG_DO(recorder, op, ...) \
    (void)PG_STEP(recorder, op((recorder)->recording->program, __VA_ARGS__, (recorder)->err))

#define PG_SHAPE(...) ((pen_tensor_spec){PEN_SHAPE(__VA_ARGS__)})

// The shape of a tensor as one matrix.
pen_tensor_spec pg_rows_of(const ggml_tensor *tensor);

// A tensor that lasts until the end of the node.
pen_tensor *pg_scratch(pg_recorder *recorder, pen_tensor_spec spec);
void pg_end_node(pg_recorder *recorder);
void pg_end_graph(pg_recorder *recorder);

// The region that holds a tensor, on the device. If it was not yet there, it takes `form`.
pg_region *pg_use(pg_recorder *recorder, const ggml_tensor *tensor, pg_form form);

// The values of any view, in ggml's order, in a given shape. This copies only if no region is that already.
pen_tensor *pg_load(pg_recorder *recorder, const ggml_tensor *tensor, pen_tensor_spec shape);

// The same, as one matrix, of `tensor` repeated to the size of `whole`.
pen_tensor *pg_load_repeated(pg_recorder *recorder, const ggml_tensor *tensor, const ggml_tensor *whole);

// The matrix that takes a node's values. Load the operands first, since it may lie over them.
pen_tensor *pg_result(pg_recorder *recorder, const ggml_tensor *node, size_t cols, pg_form form);

// Notes that the program writes to a region.
void pg_write(pg_recorder *recorder, pg_region *region);

// `served` is the table that `source` indexes, the RoPE node whose positions it has, or NULL for a mask.
const pg_feed *pg_feed_for(pg_recorder *recorder, pg_feed_kind kind, const ggml_tensor *source,
                           const ggml_tensor *served);

#endif
