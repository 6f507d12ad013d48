// The MOP expander (ISA page MOPExpander). It fills a buffer with as many rounds of its outer loop as fit.
#include "base/arith.h"
#include "emulator/tensix/frontend.h"
#include "hw/tensix_isa.h"

enum { COUNT_MASK = 1023 }; // Wormhole's counts have 7 bits, and Blackhole's 10
enum { MASK_BITS = 32, LONGEST_MASKED_ROUND = 5 };
enum { START_AND_ENDS = 3, MOST_INNER = PEN_MOP_BUFFER - START_AND_ENDS }; // of a round, in one filling of the buffer

static bool is_nop(uint32_t instruction) {
    return pen_opcode(instruction) == PEN_OP_NOP;
}

static uint32_t *masked_round(const pen_mop_expander *mop, uint32_t *out) {
    const uint32_t *config = mop->config;
    uint32_t mask = mop->mask_hi << 16 | pen_decode_MOP(mop->instruction).mask_lo;
    bool skip = mop->round < MASK_BITS && mask >> mop->round & 1;
    *out++ = config[skip ? PEN_MOP_SKIP_A : PEN_MOP_A0];
    if (!skip && config[PEN_MOP_FLAGS] & PEN_MOP_HAS_A123) {
        for (unsigned word = PEN_MOP_A1; word <= PEN_MOP_A3; word++)
            *out++ = config[word];
    }
    if (config[PEN_MOP_FLAGS] & PEN_MOP_HAS_B)
        *out++ = config[skip ? PEN_MOP_SKIP_B : PEN_MOP_B];
    return out;
}

static unsigned inner_count(const uint32_t *config) {
    return (config[PEN_MOP_INNER_COUNT] & COUNT_MASK) * (is_nop(config[PEN_MOP_LOOP1]) ? 1 : 2);
}

static unsigned outer_count(const uint32_t *config) {
    unsigned count = config[PEN_MOP_OUTER_COUNT] & COUNT_MASK;
    bool only_ends = is_nop(config[PEN_MOP_START]) && !inner_count(config) && !is_nop(config[PEN_MOP_END0]);
    if (!only_ends)
        return count;
    // Two hardware bugs.
    if (is_nop(config[PEN_MOP_END1]))
        return count + 1;
    return count == 1 ? count + COUNT_MASK + 1 : count;
}

static uint32_t *loops_round(pen_mop_expander *mop, uint32_t *out) {
    const uint32_t *config = mop->config;
    if (mop->inner == 0 && !is_nop(config[PEN_MOP_START]))
        *out++ = config[PEN_MOP_START];
    unsigned count = inner_count(config), end = PEN_MIN(count, mop->inner + MOST_INNER);
    for (unsigned i = mop->inner; i < end; i++)
        *out++ = config[i % 2 && !is_nop(config[PEN_MOP_LOOP1]) ? PEN_MOP_LOOP1 : PEN_MOP_LOOP0];
    mop->inner = end < count ? end : 0;
    if (end < count)
        return out;
    if (count)
        out[-1] = config[mop->round + 1 == mop->rounds ? PEN_MOP_LAST_OF_ALL : PEN_MOP_LAST_OF_ROUND];
    for (unsigned word = PEN_MOP_END0; word <= PEN_MOP_END1 && !is_nop(config[word]); word++)
        *out++ = config[word];
    return out;
}

void pen_mop_continue(pen_mop_expander *mop) {
    bool loops = pen_decode_MOP(mop->instruction).type == PEN_MOP_LOOPS;
    unsigned longest_round =
        loops ? PEN_MIN(inner_count(mop->config), MOST_INNER) + START_AND_ENDS : LONGEST_MASKED_ROUND;
    uint32_t *out = mop->buffer;
    while (mop->round < mop->rounds && (size_t)(out - mop->buffer) + longest_round <= PEN_MOP_BUFFER) {
        out = loops ? loops_round(mop, out) : masked_round(mop, out);
        mop->round += mop->inner == 0;
    }
    mop->left = (pen_span){mop->buffer, out};
}

void pen_mop_start(pen_mop_expander *mop, uint32_t instruction) {
    pen_MOP fields = pen_decode_MOP(instruction);
    mop->instruction = instruction;
    mop->round = mop->inner = 0;
    mop->rounds = fields.type == PEN_MOP_LOOPS ? outer_count(mop->config) : fields.count1 + 1;
    pen_mop_continue(mop);
    mop->buffered = mop->round == mop->rounds ? instruction : 0;
}
