// Finding a head's tiles, and the keys that queries can see.
#ifndef PEN_KERNELS_ATTENTION_OPERANDS_H
#define PEN_KERNELS_ATTENTION_OPERANDS_H

#include "device/kernels/attention/attention.h"
#include "device/lib/kernel.h"

// A load from L1 takes 8 cycles after each fence, and one from the core's own memory 2. So a core that uses them
// often first copies its arguments, while the step before still runs.
PEN_OUTLINE void copy_arguments(void *to, const void *from, uint32_t bytes) {
    typedef struct __attribute__((may_alias)) {
        uint32_t words[PEN_L1_UNIT / sizeof(uint32_t)];
    } line;
    for (uint32_t i = 0; i < bytes / sizeof(line); i++)
        ((line *)to)[i] = ((const line *)from)[i];
}

// The first tile of a head's matrix.
typedef struct {
    uint32_t row, col;
} corner;

PEN_INLINE corner find_head(const pen_heads_operand *operand, uint32_t batch, uint32_t head, uint32_t head_tiles) {
    return (corner){batch * operand->batch_rows + head * operand->head_rows,
                    operand->head_rows ? 0 : head * head_tiles};
}

PEN_INLINE bool has_mask(const pen_attention_problem *problem) {
    return problem->mask.tiles.layout;
}

PEN_INLINE bool is_fp32(pen_layout layout) {
    return PEN_LAYOUT_FORMAT(layout) == PEN_DATA_FP32;
}

// The position of the first of `queries` queries, and the keys that the last can see.
typedef struct {
    uint32_t position, keys;
} horizon;

PEN_INLINE bool is_past_cache(const pen_attention_problem *problem, uint32_t position, uint32_t queries) {
    return problem->in_cache && (position >= problem->key_count || queries > problem->key_count - position);
}

PEN_INLINE horizon find_horizon(const pen_attention_problem *problem, uint32_t queries) {
    if (!problem->causal)
        return (horizon){problem->key_count, problem->key_count};
    uint32_t position = pen_evaluate(problem->position);
    position = is_past_cache(problem, position, queries) ? 0 : position;
    return (horizon){position, pen_min(position + queries, problem->key_count)};
}

// Both kernels start early (hw/protocol.h). Their writers call this in place of pen_await_turn.
PEN_INLINE void await_turn_and_check(const pen_attention_problem *problem, uint32_t queries) {
    uint32_t position = pen_evaluate(problem->position);
    bool fails = problem->causal && is_past_cache(problem, position, queries);
    pen_await_turn();
    if (fails)
        pen_kernel_fail("the queries reach past the cache from position", position);
}

#endif
