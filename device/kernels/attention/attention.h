// What the host tells the two attention kernels: attention.c for many queries, and attention_decode.c for one.
// docs/attention.md describes both.
#ifndef PEN_KERNELS_ATTENTION_H
#define PEN_KERNELS_ATTENTION_H

#include "hw/protocol.h"

enum { PEN_ATTENTION_HEAD_TILES = 8 }; // the widest head

// A tensor of heads. The matrix of a head starts at the row of tiles `batch * batch_rows + head * head_rows`.
// Where `head_rows` is 0, the heads lie side by side; a mask is then the same for all.
typedef struct {
    pen_tiles tiles;
    uint32_t batch_rows, head_rows;
} pen_heads_operand;

typedef struct {
    _Alignas(PEN_NOC_ALIGN) pen_heads_operand queries; // so that the arguments are whole lines of L1
    pen_heads_operand keys, values, out;
    pen_heads_operand mask;         // additive; all zeros if there is none
    uint32_t batches, key_heads;    // of the whole problem
    uint32_t group;                 // query heads that share a key head
    uint32_t key_count;             // that the tensors or the mask have
    pen_dynamic position;           // of the first query, if `causal`
    uint32_t window;                // if not 0, a query sees only so many keys, up to its own
    float scale;                    // positive
    float power_scale;              // turns a difference of two scores, as Dest holds them, into a power of 2
    uint8_t key_tiles, value_tiles; // across a head
    uint8_t span_tiles;             // of keys, in a page
    uint8_t causal;                 // a query sees the keys up to its position
    uint8_t in_cache;               // a query whose position is past the last key fails the run
    uint8_t needs_key;              // a query that sees no key fails the run
} pen_attention_problem;

// Many queries

enum {
    PEN_ATTENTION_QUERIES,
    PEN_ATTENTION_SPANS,
    PEN_ATTENTION_OUT,
    PEN_ATTENTION_MASK,
    PEN_ATTENTION_SPLIT_QUERIES,
    PEN_ATTENTION_READBACK,
    PEN_ATTENTION_ZEROS,
};

enum {
    PEN_ATTENTION_ROWS = 16,        // of a query block: half a tile, so that Dest has room for wide heads
    PEN_ATTENTION_SPAN_TILES = 48,  // the most
    PEN_ATTENTION_QUERY_TILES = 32, // the most that a core's query blocks have in one job: a bit for each
    PEN_ATTENTION_SUM_TERMS = 8,    // products that the matrix unit aligns to one exponent (ISA: MVMUL)
    PEN_ATTENTION_READBACK_BYTES = 512,
};

typedef struct {
    pen_attention_problem problem;
    uint32_t team;         // so many cores, one below another, share a job and get its keys by one multicast
    uint32_t core_blocks;  // query blocks that each takes of a job; 1 unless all keys fit in one span
    float largest_squares; // the sum of squared products over a tile's columns that needs no exact scores
    uint8_t surveys;       // else scores and weights are as rough as bf16's, and NaN in any tile of keys fails the run
    uint8_t is_bounded;    // the operands are known to be moderate, so without a survey nothing looks for NaN
    uint8_t mask_starts;   // the mask is bf16 and needs no scale, so the scores start from it
} pen_attention_args;

// The query blocks that share a key head.
static inline uint32_t pen_attention_query_blocks(const pen_attention_problem *problem) {
    return ((problem->queries.tiles.rows - 1) / PEN_ATTENTION_ROWS + 1) * problem->group;
}

static inline uint32_t pen_attention_jobs(const pen_attention_args *args) {
    const pen_attention_problem *problem = &args->problem;
    uint32_t per_head = (pen_attention_query_blocks(problem) - 1) / (args->team * args->core_blocks) + 1;
    return problem->batches * problem->key_heads * per_head;
}

// One query

enum {
    PEN_DECODE_ROWS,
    PEN_DECODE_SPLIT_QUERIES,
    PEN_DECODE_KEYS,
    PEN_DECODE_VALUES,
    PEN_DECODE_OUT,
    PEN_DECODE_TOKEN,
    PEN_DECODE_PARTS,
    PEN_DECODE_MASK,
};

enum {
    PEN_DECODE_HEADS = 4,         // query heads in a job: a row of the SFPU's lanes for each
    PEN_DECODE_SPAN_TILES = 8,    // the most
    PEN_DECODE_PART_TILES = 8,    // the fewest that are worth a core
    PEN_DECODE_STRIPES = 8,       // see decode_jobs.h
    PEN_DECODE_ROWS_BYTES = 7168, // the new key and value, the queries and the angles
    // Places in the page of PEN_DECODE_TOKEN, which starts with the new key and value in bf16, and its size.
    PEN_DECODE_READBACK_AT = 1024,
    PEN_DECODE_INDEX_AT = PEN_DECODE_READBACK_AT + PEN_ATTENTION_READBACK_BYTES,
    PEN_DECODE_TOKEN_BYTES = PEN_DECODE_INDEX_AT + 256,
    // For a cache in BFP8, the writer's tiles for the new key and value follow.
    PEN_DECODE_OUT_BYTES = 4608,
};

// Each of the four tensors is all zeros if it is absent. With new keys or several parts, each job has its own core.
typedef struct {
    pen_attention_problem problem;
    pen_tiles new_keys; // one row in the queries' format, which is appended
    union {
        pen_tiles new_values;
        pen_tiles page_table; // each index names a matrix of the keys and of the values, which follow in its order
    };
    pen_tiles angles;          // by which the queries and the new keys are rotated
    pen_tiles indices;         // has the row to write, in place of the position
    uint32_t first_key;        // the row, as the index counts, of the first key
    uint32_t head_sets;        // sets of PEN_DECODE_HEADS that a group of query heads makes
    uint32_t parts;            // the most cores among which the keys are split
    uint32_t keys_are_settled; // the step before writes none of the keys, the values, the mask and the index
    uint16_t page_tiles;       // down such a matrix; 0 if there is no page table
    uint16_t pages_wrap;       // negative indices count from the end
} pen_decode_args;

static inline uint32_t pen_decode_jobs(const pen_decode_args *args) {
    return args->problem.batches * args->problem.key_heads * args->head_sets * args->parts;
}

#endif
