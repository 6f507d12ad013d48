// How attention_decode.c divides its work. A job is up to 4 query heads that share a key head, and one part of the
// keys. The parts depend on the shapes and the position alone, and the first one's core merges them in order.
#ifndef PEN_KERNELS_ATTENTION_DECODE_JOBS_H
#define PEN_KERNELS_ATTENTION_DECODE_JOBS_H

#include "device/kernels/attention/operands.h"

typedef struct {
    uint32_t batch, key_head;
    uint32_t set, first_head, heads;
    uint32_t part, parts;        // this one, and how many have any keys
    uint32_t first_key, end_key; // of this part
    uint32_t all_keys;
} job;

// False if the part has no keys.
PEN_INLINE bool find_job(const pen_decode_args *args, uint32_t index, job *j) {
    const pen_attention_problem *problem = &args->problem;
    uint32_t keys = find_horizon(problem, 1).keys, part_keys = keys;
    j->part = 0;
    j->parts = 1;
    if (args->parts > 1) {
        j->part = index % args->parts;
        index /= args->parts;
        if (keys > PEN_DECODE_PART_TILES * PEN_TILE_WIDTH) {
            uint32_t tiles = pen_div_up(keys, args->parts * PEN_TILE_WIDTH);
            part_keys = (tiles > PEN_DECODE_PART_TILES ? tiles : PEN_DECODE_PART_TILES) * PEN_TILE_WIDTH;
            j->parts = pen_div_up(keys, part_keys);
        }
    }
    j->all_keys = keys;
    j->first_key = j->part * part_keys;
    j->end_key = pen_min(j->first_key + part_keys, keys);
    uint32_t matrix = index / args->head_sets;
    j->set = index - matrix * args->head_sets;
    j->batch = matrix / problem->key_heads;
    j->key_head = matrix - j->batch * problem->key_heads;
    j->first_head = j->key_head * problem->group + j->set * PEN_DECODE_HEADS;
    j->heads = pen_min(problem->group - j->set * PEN_DECODE_HEADS, PEN_DECODE_HEADS);
    return j->part < j->parts;
}

// The keys of the span that starts with `first_key`.
PEN_INLINE uint32_t keys_in_span(const pen_attention_problem *problem, const job *j, uint32_t first_key) {
    return pen_min(j->end_key - first_key, problem->span_tiles * PEN_TILE_WIDTH);
}

#define FOR_SPANS(first_key, problem, j)                                \
    for (uint32_t first_key = (j)->first_key; first_key < (j)->end_key; \
         first_key += (problem)->span_tiles * PEN_TILE_WIDTH)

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
