// What ggml gives as tensors and Penrose's ops take in another way. The host works these out before each run.
#ifndef PG_FEED_H
#define PG_FEED_H

#include "region.h"

typedef enum {
    PG_FEED_ROWS,   // indices into a batch of matrices, as uint32 indices into all their rows
    PG_FEED_ANGLES, // positions, as the cosines and sines that pen_rope takes
    PG_FEED_MASK,   // a mask, as the position of its first row if it is causal, and else as a tensor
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

typedef enum {
    PG_MASK_CAUSAL, // row i shows the columns up to some position + i
    PG_MASK_BINARY, // each row shows some columns unchanged, and hides the rest
    PG_MASK_OTHER,
} pg_mask_kind;

typedef struct {
    pg_feed_request request;
    pen_tensor *tensor; // of rows, angles or a binary mask
    pg_mask_kind mask;  // when the graph was recorded
    uint32_t variable;  // that has a causal mask's position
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

// Fills the tensor of a feed that has one.
pen_status pg_feed_write(const pg_feed *feed, pen_error *err);

// Sets `*position` for a causal mask.
pg_mask_kind pg_feed_mask_kind(const pg_feed_request *request, uint32_t *position);

#endif
