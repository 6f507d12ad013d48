// What the host tells the attention kernel.
#ifndef PEN_KERNELS_ATTENTION_H
#define PEN_KERNELS_ATTENTION_H

#include "hw/protocol.h"

enum { PEN_ATTENTION_QUERY, PEN_ATTENTION_CACHE, PEN_ATTENTION_OUT, PEN_ATTENTION_QUERY_ROWS, PEN_ATTENTION_MASK };

enum {
    PEN_ATTENTION_ROWS = 16,      // queries in one piece of work: half a tile, so that Dest has room for wide heads
    PEN_ATTENTION_KEY_TILES = 4,  // scored at once
    PEN_ATTENTION_HEAD_TILES = 8, // the widest head
};

typedef struct {
    pen_tiles query, cache, out;
    pen_tiles apart[2];   // if not all zeros, the keys and the values, heads side by side; `cache` is then only a shape
    uint32_t first_tile;  // the row of tiles of those at which the sequence starts
    pen_tiles mask;       // if not all zeros, what the scores start from; no key is then hidden for being later
    pen_dynamic position; // of the first query
    uint32_t heads;
    uint32_t team; // so many cores, one below another, take pieces with the same keys and get them by one multicast
    float scale;   // for powers of 2
} pen_attention_args;

static inline uint32_t pen_attention_kv_heads(const pen_attention_args *args) {
    return args->cache.batches / args->query.batches / 2;
}

// The pieces that share a key head. With one row of queries, the heads become the rows of a piece. Else a piece is rows
// of one head.
static inline uint32_t pen_attention_head_pieces(const pen_attention_args *args) {
    uint32_t sharing = args->heads / pen_attention_kv_heads(args);
    if (PEN_LAYOUT_HEIGHT(args->query.layout) > 1)
        return pen_tiles_down(&args->query) * 2 * sharing;
    return (sharing - 1) / PEN_ATTENTION_ROWS + 1;
}

// A job is a piece for each member of a team.
static inline uint32_t pen_attention_jobs(const pen_attention_args *args) {
    return args->cache.batches / 2 * ((pen_attention_head_pieces(args) - 1) / args->team + 1);
}

#endif
