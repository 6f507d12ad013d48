// How attention_decode.c divides its work. A job is up to 4 query heads that share a key head, and one part of the
// keys. The parts depend on the shapes and the position alone, and the first one's core merges them in order.
//
// A part of a few keys is consecutive tiles. A part of many is a stripe: every 8th or 16th tile. With 8 banks, a stripe
// lies in one bank, and so each column of cores reads from a bank of its own, which is what DRAM's full rate takes.
#ifndef PEN_KERNELS_ATTENTION_DECODE_JOBS_H
#define PEN_KERNELS_ATTENTION_DECODE_JOBS_H

#include "device/kernels/attention/operands.h"

typedef struct {
    uint32_t batch, key_head;
    uint32_t set, first_head, heads;
    uint32_t part, parts;        // this one, and how many have any keys
    uint32_t first_tile, stride; // of this part's keys
    uint32_t keys, hidden;       // that it has; and how many of the first lie before the window
    uint32_t all_keys;
} job;

// Sets the parts, and this one's keys, among those from `first_key` on.
PEN_INLINE void find_part(job *j, uint32_t most_parts, uint32_t first_key) {
    uint32_t first = first_key / PEN_TILE_WIDTH, end = (j->all_keys + PEN_TILE_WIDTH - 1) / PEN_TILE_WIDTH;
    uint32_t tiles = end - first;
    j->parts = j->stride = 1;
    j->first_tile = first;
    if (most_parts % PEN_DECODE_STRIPES == 0 && tiles >= PEN_DECODE_STRIPES * PEN_DECODE_PART_TILES) {
        j->parts = j->stride = tiles >= most_parts * PEN_DECODE_PART_TILES ? most_parts : PEN_DECODE_STRIPES;
        j->first_tile += (j->part - first) & (j->stride - 1);
        tiles = pen_div_up(end - j->first_tile, j->stride);
    } else if (most_parts > 1 && tiles > PEN_DECODE_PART_TILES) {
        uint32_t even = pen_div_up(tiles, most_parts),
                 each = even > PEN_DECODE_PART_TILES ? even : PEN_DECODE_PART_TILES;
        j->parts = pen_div_up(tiles, each);
        j->first_tile += j->part * each;
        tiles = pen_min(each, end - j->first_tile);
    }
    uint32_t last_key = (j->first_tile + (tiles - 1) * j->stride) * PEN_TILE_WIDTH;
    j->keys = (tiles - 1) * PEN_TILE_WIDTH + pen_min(j->all_keys - last_key, PEN_TILE_WIDTH);
    j->hidden = j->first_tile == first ? first_key % PEN_TILE_WIDTH : 0;
}

// False if the part has no keys.
PEN_INLINE bool find_job(const pen_decode_args *args, uint32_t index, job *j) {
    const pen_attention_problem *problem = &args->problem;
    uint32_t keys = j->all_keys = find_horizon(problem, 1).keys, window = problem->window;
    j->part = 0;
    if (args->parts > 1) {
        j->part = index % args->parts;
        index /= args->parts;
    }
    find_part(j, args->parts, window && keys > window ? keys - window : 0);
    uint32_t matrix = index / args->head_sets;
    j->set = index - matrix * args->head_sets;
    j->batch = matrix / problem->key_heads;
    j->key_head = matrix - j->batch * problem->key_heads;
    j->first_head = j->key_head * problem->group + j->set * PEN_DECODE_HEADS;
    j->heads = pen_min(problem->group - j->set * PEN_DECODE_HEADS, PEN_DECODE_HEADS);
    return j->part < j->parts;
}

// From here on, `first_key` counts the part's own keys.

// The keys of the span that starts with `first_key`.
PEN_INLINE uint32_t keys_in_span(const pen_attention_problem *problem, const job *j, uint32_t first_key) {
    return pen_min(j->keys - first_key, problem->span_tiles * PEN_TILE_WIDTH);
}

PEN_INLINE uint32_t tile_of_span(const job *j, uint32_t first_key) {
    return j->first_tile + first_key / PEN_TILE_WIDTH * j->stride;
}

// A key's number among the part's own. For a key of another part's tile it is at least the part's keys, in whole tiles.
PEN_INLINE uint32_t place_in_part(const job *j, uint32_t key) {
    uint32_t tile = key / PEN_TILE_WIDTH - j->first_tile;
    if ((int32_t)tile < 0 || tile & (j->stride - 1))
        return UINT32_MAX;
    return (tile >> __builtin_ctz(j->stride)) * PEN_TILE_WIDTH + key % PEN_TILE_WIDTH;
}

#define FOR_SPANS(first_key, problem, j) \
    for (uint32_t first_key = 0; first_key < (j)->keys; first_key += (problem)->span_tiles * PEN_TILE_WIDTH)

// In L1 and in Dest, a head's row is padded to whole chunks. A chunk is what a pair of the SFPU's vectors holds.
enum { CHUNK_TILES = 2, CHUNK_VALUES = CHUNK_TILES * PEN_TILE_WIDTH };

PEN_INLINE uint32_t count_chunks(uint32_t head_tiles) {
    return (head_tiles + 1) / CHUNK_TILES;
}

// Where a job's rows start, in values. The new key and value come first, if there are any.
typedef struct {
    uint32_t value, queries, angles, end;
} row_places;

PEN_INLINE row_places place_rows(const pen_decode_args *args, uint32_t heads) {
    uint32_t width = count_chunks(args->problem.key_tiles) * CHUNK_VALUES;
    uint32_t queries = args->new_keys.layout ? width + count_chunks(args->problem.value_tiles) * CHUNK_VALUES : 0;
    uint32_t angles = queries + heads * width;
    return (row_places){width, queries, angles, angles + (args->angles.layout ? width : 0)};
}

PEN_INLINE uint32_t value_bytes(pen_layout layout) {
    return sizeof(uint16_t) << is_fp32(layout);
}

// A part's result is a tile of 4 rows of fp32 for each tile of its weighted sums, and one more for its softmax state.
#define PART_LAYOUT PEN_LAYOUT(PEN_DATA_FP32, PEN_SFPU_ROWS, PEN_SFPU_ROWS *PEN_TILE_WIDTH * sizeof(float))

PEN_INLINE uint32_t part_bytes(const pen_attention_problem *problem) {
    return (problem->value_tiles + 1) * PEN_LAYOUT_BYTES(PART_LAYOUT);
}

#endif
