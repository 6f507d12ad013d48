// What ggml gives as tensors and Penrose's ops take in another way. The host works these out before each run.
#ifndef PG_FEED_H
#define PG_FEED_H

#include "region.h"

typedef enum {
    PG_FEED_ROWS,     // indices into a batch of matrices, as uint32 indices into all their rows
    PG_FEED_ANGLES,   // positions, as the cosines and sines that pen_rope takes
    PG_FEED_POSITION, // a causal mask, as the position of its first row
} pg_feed_kind;

// Requests are compared by their bytes, so that all layers share one feed.
typedef struct {
    pg_region *source, *divisors; // the second, which is optional, of RoPE's frequencies
    size_t offset;                // of the view of `source`, in bytes
    int64_t ne[GGML_MAX_DIMS];
    size_t nb[GGML_MAX_DIMS];
    int64_t served[GGML_MAX_DIMS]; // the shape of the table that is indexed, or of what is rotated
    int32_t parameters[GGML_MAX_OP_PARAMS / sizeof(int32_t)];
    size_t kind;
} pg_feed_request;

typedef struct {
    pg_feed_request request;
    pen_tensor *tensor; // for rows and angles
    bool causal;        // whether the mask was, when the graph was recorded
    uint32_t variable;  // that has the position
} pg_feed;

// The places of RoPE's parameters in a node.
enum {
    PG_ROPE_WIDTH = 1,
    PG_ROPE_MODE,
    PG_ROPE_TRAINED_CONTEXT = 4,
    PG_ROPE_BASE,
    PG_ROPE_SCALE,
    PG_ROPE_EXTRAPOLATION,
    PG_ROPE_MAGNITUDE,
    PG_ROPE_BETA_FAST,
    PG_ROPE_BETA_SLOW,
    PG_ROPE_FIRST_COLUMN = 15, // in later versions of ggml
};

pen_tensor_spec pg_feed_spec(const pg_feed_request *request);

// Fills the tensor of a feed of rows or angles.
pen_status pg_feed_write(const pg_feed *feed, pen_error *err);

// Whether row i of the mask shows just the columns up to `*position` + i, and shows them unchanged.
bool pg_feed_is_causal(const pg_feed_request *request, uint32_t *position);

#endif
