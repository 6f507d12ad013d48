// Which queries are this core's in each job of the attention kernel, and which keys they see.
#ifndef PEN_KERNELS_ATTENTION_PIECE_H
#define PEN_KERNELS_ATTENTION_PIECE_H

#include "device/kernels/attention/attention.h"
#include "device/lib/kernel.h"

typedef struct {
    uint32_t head;
    uint32_t keys;       // the matrix of the cache that has them
    uint32_t first_row;  // of the sequence's tiles of queries
    uint32_t half, rows; // which 16 rows of the queries, and how many of them are real
    uint32_t position;   // of the first row
    uint32_t key_tiles;  // that any row can see
    uint32_t team_tiles; // the same for the whole team
    bool rows_are_heads, exists;
} piece;

// The rows of a half that are real.
PEN_INLINE uint32_t half_rows(const pen_attention_args *args, uint32_t half) {
    uint32_t before = half * PEN_ATTENTION_ROWS;
    return pen_min(before + PEN_ATTENTION_ROWS, args->query.rows) - pen_min(before, args->query.rows);
}

// The tiles of keys that the rows up to the end of a half can see, when the first row is at `position`.
PEN_INLINE uint32_t visible_tiles(const pen_attention_args *args, uint32_t position, uint32_t half) {
    if (args->mask.layout)
        return pen_tiles_across(&args->mask);
    return pen_div_up(position + pen_min((half + 1) * PEN_ATTENTION_ROWS, args->query.rows), PEN_TILE_WIDTH);
}

PEN_OUTLINE void find_piece(const pen_attention_args *args, uint32_t job, piece *p) {
    uint32_t kv_heads = pen_attention_kv_heads(args), sharing = args->heads / kv_heads,
             matrices = args->cache.batches / 2;
    uint32_t sequence = job % matrices / kv_heads, kv_head = job % kv_heads, pieces = pen_attention_head_pieces(args);
    uint32_t first = job / matrices * args->team, index = first + pen_core_row() % args->team;
    uint32_t position = pen_evaluate(args->position);
    if (position >= args->cache.rows || args->query.rows > args->cache.rows - position) {
        pen_kernel_fail("the queries reach past the cache from position", position);
        position = 0;
    }
    p->keys = sequence * 2 * kv_heads + kv_head;
    p->first_row = sequence * pen_tiles_down(&args->query);
    p->rows_are_heads = PEN_LAYOUT_HEIGHT(args->query.layout) == 1;
    p->exists = index < pieces;
    p->half = p->rows_are_heads ? 0 : index / sharing;
    p->head = kv_head * sharing + (p->rows_are_heads ? index * PEN_ATTENTION_ROWS : index % sharing);
    p->rows = !p->exists          ? 0
              : p->rows_are_heads ? pen_min(PEN_ATTENTION_ROWS, sharing - index * PEN_ATTENTION_ROWS)
                                  : half_rows(args, p->half);
    p->position = position + p->half * PEN_ATTENTION_ROWS;
    p->key_tiles = p->rows ? visible_tiles(args, position, p->half) : 0;
    p->team_tiles = visible_tiles(args, position, (pen_min(first + args->team, pieces) - 1) / sharing);
}

PEN_INLINE uint32_t count_teams(const pen_attention_args *args) {
    return pen_core_count() / args->team;
}

PEN_INLINE uint32_t my_team(const pen_attention_args *args) {
    return pen_core_row() / args->team * pen_cores().columns + pen_core_column();
}

#define FOR_MY_JOBS(job, args) \
    for (uint32_t job = my_team(args), job##_end = pen_attention_jobs(args); job < job##_end; job += count_teams(args))

#define FOR_KEY_BLOCKS(first, count, tiles) \
    for (uint32_t first = 0, count; (count = pen_min(PEN_ATTENTION_KEY_TILES, (tiles)-first)); first += count)

#endif
