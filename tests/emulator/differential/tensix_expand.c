// Running instructions through the MOP and replay expanders.
#include "tensix.h"

enum { MASKED_SLOTS = 5, MAX_MASKED_ROUNDS = 32, MAX_OUTER = 32, MAX_INNER = 64, LOOP_EXTRAS = 3 };

typedef struct {
    tensix *t;
    instruction_source draw;
    const void *context;
    unsigned recorded_at, recorded; // in the replay buffer
} mixture;

// An instruction that is a part of its own, and a NOP if that is dropped.
static uint32_t draw_slot(const mixture *m) {
    uint32_t instruction = PEN_INSN(NOP);
    PART(m->t->p) {
        if (!m->t->p->muted)
            instruction = m->draw(m->t, m->context);
    }
    return instruction;
}

static void issue_plainly(const mixture *m, unsigned count) {
    for (unsigned i = 0; i < count; i++)
        PART(m->t->p) {
            issue(m->t, m->draw(m->t, m->context));
        }
}

static void record(mixture *m, unsigned count, bool execute) {
    m->recorded_at = below(m->t->p, PEN_REPLAY_SLOTS);
    m->recorded = count;
    ISSUE(m->t, REPLAY, .load = 1, .exec = execute, .index = m->recorded_at, .count = count);
    for (unsigned i = 0; i < count; i++)
        issue(m->t, draw_slot(m));
}

static uint32_t draw_replay(const mixture *m) {
    program *p = m->t->p;
    unsigned skip = chance(p, 60) ? 0 : below(p, m->recorded);
    unsigned count = chance(p, 60) ? m->recorded - skip : between(p, 1, m->recorded - skip);
    return PEN_INSN(REPLAY, .index = m->recorded_at + skip, .count = count);
}

static void issue_replays(mixture *m, unsigned budget) {
    program *p = m->t->p;
    unsigned count = between(p, 1, PEN_MIN(budget / 2, PEN_REPLAY_SLOTS));
    record(m, count, chance(p, 50));
    for (unsigned i = between(p, 1, PEN_MIN(budget / count - 1, 4)); i; i--)
        PART(p) {
            issue_expanding(m->t, draw_replay(m), count);
        }
}

static void configure_mop(tensix *t, const uint32_t words[PEN_MOP_WORDS]) {
    core *c = prepare(t);
    note_core(t->p, c, "MOP words 0 and 1 = %u, %u", words[0], words[1]);
    load_word(t->p, c, VALUE, MOP_SYNC);
    for (unsigned i = 0; i < PEN_MOP_WORDS; i++) {
        store_constant(t->p, c, PEN_MOP_CFG_BASE + 4 * i, words[i]);
        if (i >= PEN_MOP_START)
            note_instruction(t, c, "    next word: ", words[i]);
    }
}

static void issue_mop(mixture *m, unsigned budget) {
    program *p = m->t->p;
    if (chance(p, 40))
        record(m, between(p, 1, PEN_MIN(budget / 10, 16)), false);
    unsigned slots = budget / PEN_MAX(m->recorded, 1);
    uint32_t words[PEN_MOP_WORDS] = {0};
    for (unsigned i = PEN_MOP_START; i < PEN_MOP_WORDS; i++)
        words[i] = chance(p, 25) ? PEN_INSN(NOP) : m->recorded && chance(p, 50) ? draw_replay(m) : draw_slot(m);

    if (chance(p, 50)) {
        words[PEN_MOP_FLAGS] = below(p, 4);
        uint32_t mask = random_word(p);
        configure_mop(m->t, words);
        ISSUE(m->t, MOP_CFG, .mask_hi = mask >> 16);
        unsigned count1 = below(p, PEN_MIN(slots / MASKED_SLOTS, MAX_MASKED_ROUNDS));
        issue_expanding(m->t, PEN_INSN(MOP, .type = PEN_MOP_MASKED, .mask_lo = mask, .count1 = count1), budget);
    } else {
        unsigned inner = words[PEN_MOP_INNER_COUNT] = between(p, 1, PEN_MIN((slots - LOOP_EXTRAS) / 2, MAX_INNER));
        words[PEN_MOP_OUTER_COUNT] = between(p, 1, PEN_MIN(slots / (2 * inner + LOOP_EXTRAS), MAX_OUTER));
        configure_mop(m->t, words);
        issue_expanding(m->t, PEN_INSN(MOP, .type = PEN_MOP_LOOPS), budget);
    }
}

static void issue_in_loop(const mixture *m, unsigned budget) {
    tensix *t = m->t;
    unsigned count = between(t->p, 1, 6);
    core *c = prepare(t);
    unsigned start = begin_loop(t->p, c, OUTER, between(t->p, 1, budget / count));
    t->queued[t->thread] += budget;
    issue_plainly(m, count);
    end_loop(t->p, c, OUTER, start);
    drain(t);
}

void issue_mixture(tensix *t, instruction_source draw, const void *context, unsigned budget) {
    mixture m = {.t = t, .draw = draw, .context = context};
    PART(t->p) {
        switch (below(t->p, 8)) {
        case 0:
        case 1: issue_replays(&m, budget); break;
        case 2:
        case 3: issue_mop(&m, budget); break;
        case 4: issue_in_loop(&m, PEN_MIN(budget, 60)); break;
        default: issue_plainly(&m, between(t->p, 1, PEN_MIN(budget, 40))); break;
        }
    }
}

void issue_repeated(tensix *t, uint32_t body, uint32_t last, unsigned count, unsigned expansion) {
    if (count <= MAX_INNER && style(t->p, 2)) {
        for (unsigned i = 1; i <= count; i++)
            issue_expanding(t, i < count ? body : last, expansion);
        return;
    }
    unsigned outer = pen_ceil_div(count, MAX_INNER); // longer runs are multiples of MAX_INNER
    uint32_t nop = PEN_INSN(NOP);
    configure_mop(t, (uint32_t[]){outer, count / outer, nop, nop, nop, body, nop, last, body});
    issue_expanding(t, PEN_INSN(MOP, .type = PEN_MOP_LOOPS), count * expansion);
}
