// What ggml gives as integers and Penrose's ops take in another form. The host works these out before each run:
//
//     ROPE                 positions, as the cosines and sines that pen_rope takes
//     GET_ROWS, SET_ROWS   indices into a batch of matrices, as uint32 indices into all their rows
#ifndef PG_FEED_H
#define PG_FEED_H

#include "region.h"

typedef struct pg_feed {
    int node;             // its place in the graph
    size_t rows, cols;    // of `values`, which are floats for ROPE
    size_t cache_columns; // if not 0, SET_ROWS writes whole columns of a matrix this wide, and `values` lists those
    uint32_t *values;
    pen_tensor *tensor;
    const struct pg_feed *twin; // an earlier feed that must have the same values, and whose tensor serves for both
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

// Computes `values` from the inputs that the node has now.
pen_status pg_feed_fill(pg_card *card, pg_feed *feed, const ggml_tensor *node, pen_error *err);

static inline bool pg_feeds_agree(const pg_feed *a, const pg_feed *b) {
    return a->rows == b->rows && a->cols == b->cols &&
           !memcmp(a->values, b->values, a->rows * a->cols * sizeof *a->values);
}

#endif
