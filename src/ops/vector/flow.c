#include "ops/vector/flow.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "hw/riscv.h"

#define NONE UINT32_MAX

typedef struct {
    uint32_t to[2];
} successors;

static successors successors_of(pen_bytes code, uint32_t count, uint32_t index) {
    code = pen_bytes_after(code, index * sizeof(uint32_t));
    uint32_t word = pen_take_number(&code, sizeof word);
    pen_rv_opcode opcode = pen_rv_identify(word);
    successors next = {{index + 1, NONE}};
    if (opcode >= PEN_RV_BEQ && opcode <= PEN_RV_BGEU)
        next.to[1] = index + (int32_t)pen_rv_immediate(PEN_RV_FORMAT_BRANCH, word) / 4;
    else if (opcode == PEN_RV_JAL && !PEN_RV_RD(word))
        next.to[0] = index + (int32_t)pen_rv_immediate(PEN_RV_FORMAT_JUMP, word) / 4;
    else if (opcode == PEN_RV_JALR && !PEN_RV_RD(word))
        next.to[0] = NONE;
    for (uint32_t i = 0; i < 2; i++)
        next.to[i] = next.to[i] < count ? next.to[i] : NONE;
    return next;
}

// The fewest instructions from one to another, or NONE. `distances` and `queue` are scratch.
static uint32_t distance(const successors *graph, uint32_t count, uint32_t from, uint32_t to, uint32_t *distances,
                         uint32_t *queue) {
    memset(distances, 0xFF, count * sizeof *distances);
    distances[queue[0] = from] = 0;
    for (uint32_t head = 0, tail = 1; head < tail && distances[to] == NONE; head++)
        for (uint32_t i = 0; i < 2; i++) {
            uint32_t next = graph[queue[head]].to[i];
            if (next != NONE && distances[next] == NONE)
                distances[queue[tail++] = next] = distances[queue[head]] + 1;
        }
    return distances[to];
}

// A search ranks last what it visits first. So each branch's first successor is the one that is slower to come back.
static void put_exits_first(successors *graph, uint32_t count, uint32_t *distances, uint32_t *queue) {
    for (uint32_t at = 0; at < count; at++) {
        const uint32_t *to = graph[at].to;
        if (to[0] != NONE && to[1] != NONE &&
            distance(graph, count, to[1], at, distances, queue) > distance(graph, count, to[0], at, distances, queue))
            graph[at] = (successors){{to[1], to[0]}};
    }
}

// Ranks are even, which leaves room for those of loops.
static void rank(const successors *graph, pen_flow *flow, uint32_t *visits, uint32_t *stack) {
    memset(visits, 0, flow->count * sizeof *visits);
    uint32_t depth = 0, left = flow->count;
    stack[depth++] = 0;
    visits[0] = 1;
    while (depth) {
        uint32_t at = stack[depth - 1], tried = visits[at]++ - 1, next = tried < 2 ? graph[at].to[tried] : NONE;
        if (tried == 2) {
            flow->ranks[at] = 2 * --left;
            depth--;
        } else if (next != NONE && !visits[next]) {
            visits[stack[depth++] = next] = 1;
        }
    }
    for (uint32_t at = 0; at < flow->count; at++)
        for (uint32_t i = 0; i < 2; i++) {
            uint32_t next = graph[at].to[i];
            if (next != NONE && flow->ranks[next] <= flow->ranks[at])
                flow->loop_ranks[next] = PEN_MAX(flow->loop_ranks[next], flow->ranks[at] + 1);
        }
}

bool pen_flow_of(pen_bytes code, pen_flow *flow) {
    size_t count = PEN_MAX(pen_bytes_left(code) / sizeof(uint32_t), 1);
    uint32_t *words = calloc(4 * count, sizeof *words);
    successors *graph = malloc(count * sizeof *graph);
    *flow = (pen_flow){count, words};
    bool has_memory = words && graph;
    if (has_memory) {
        flow->loop_ranks = words + count;
        for (uint32_t at = 0; at < count; at++)
            graph[at] = successors_of(code, count, at);
        put_exits_first(graph, count, words + 2 * count, words + 3 * count);
        rank(graph, flow, words + 2 * count, words + 3 * count);
    }
    free(graph);
    return has_memory;
}
