// How attention.c divides its work. A query block is 16 rows of one head. A job is one key head of one sequence and
// some of the query blocks that use it, which the cores of a team take in turn. The keys come a span at a time.
#ifndef PEN_KERNELS_ATTENTION_JOBS_H
#define PEN_KERNELS_ATTENTION_JOBS_H

#include "device/kernels/attention/operands.h"

typedef struct {
    uint32_t batch, key_head;
    uint32_t first_block, blocks; // this core's, which are `team` apart
    uint32_t team_keys;           // that any block of the team can see
} job;

typedef struct {
    uint32_t head, first_row, rows;
    uint32_t keys; // that its last row can see
} query_block;

PEN_INLINE uint32_t keys_seen_by(const pen_attention_problem *problem, horizon h, uint32_t first_row) {
    return problem->causal ? pen_min(h.position + first_row + PEN_ATTENTION_ROWS, h.keys) : h.keys;
}

PEN_OUTLINE void find_job(const pen_attention_args *args, horizon h, uint32_t index, job *j) {
    const pen_attention_problem *problem = &args->problem;
    uint32_t matrices = problem->batches * problem->key_heads, size = args->team * args->core_blocks;
    uint32_t first = index / matrices * size, end = pen_min(first + size, pen_attention_query_blocks(problem));
    j->batch = index % matrices / problem->key_heads;
    j->key_head = index % problem->key_heads;
    j->first_block = first + pen_core_row() % args->team;
    j->blocks = j->first_block < end ? pen_div_up(end - j->first_block, args->team) : 0;
    j->team_keys = keys_seen_by(problem, h, (end - 1) / problem->group * PEN_ATTENTION_ROWS);
}

// The job's block `index` on this core.
PEN_INLINE query_block find_query_block(const pen_attention_args *args, horizon h, const job *j, uint32_t index) {
    const pen_attention_problem *problem = &args->problem;
    uint32_t number = j->first_block + index * args->team, first_row = number / problem->group * PEN_ATTENTION_ROWS;
    return (query_block){j->key_head * problem->group + number % problem->group, first_row,
                         pen_min(problem->queries.tiles.rows - first_row, PEN_ATTENTION_ROWS),
                         keys_seen_by(problem, h, first_row)};
}

// The tiles of the span from key `first_key` on that hold any of the first `keys` keys.
PEN_INLINE uint32_t tiles_in_span(const pen_attention_problem *problem, uint32_t first_key, uint32_t keys) {
    return keys > first_key ? pen_min(pen_div_up(keys - first_key, PEN_TILE_WIDTH), problem->span_tiles) : 0;
}

// Whether a span has one page of the mask for all query blocks. Any other mask has a page for each block that sees it.
PEN_INLINE bool shares_mask(const pen_attention_problem *problem) {
    return PEN_LAYOUT_HEIGHT(problem->mask.tiles.layout) == 1 && !problem->mask.head_rows;
}

PEN_INLINE uint32_t count_teams(const pen_attention_args *args) {
    return pen_core_count() / args->team;
}

PEN_INLINE uint32_t my_team(const pen_attention_args *args) {
    return pen_core_row() / args->team * pen_cores().columns + pen_core_column();
}

#define FOR_MY_JOBS(index, args)                                                                                   \
    for (uint32_t index = my_team(args), index##_end = pen_attention_jobs(args), index##_step = count_teams(args); \
         index < index##_end; index += index##_step)

#define FOR_SPANS(first_key, problem, j) \
    for (uint32_t first_key = 0; first_key < (j).team_keys; first_key += (problem)->span_tiles * PEN_TILE_WIDTH)

#endif
