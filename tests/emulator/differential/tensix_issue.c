// Getting instructions to the coprocessor, in one order across its three threads.
#include "tensix.h"

// On ttsim an inline instruction waits while more than the first are queued; a stored one never waits.
enum { INLINE_QUEUE = 52, STORE_QUEUE = 500 };

void note_instruction(tensix *t, const core *c, const char *prefix, uint32_t instruction) {
    if (!t->p->listing)
        return;
    char text[200] = "";
    size_t used = 0;
#define FIELD(name, low, width)                       \
    if (instruction >> (low) & ((1u << (width)) - 1)) \
        used +=                                       \
            snprintf(text + used, sizeof text - used, " " #name "=%#x", instruction >> (low) & ((1u << (width)) - 1));
#define CASE(name, opcode, layout) \
    case opcode: used = snprintf(text, sizeof text, #name); PEN_FIELDS_##layout(FIELD) break;
    switch (pen_opcode(instruction)) { PEN_INSNS(CASE) }
    note_core(t->p, c, "%s%s", prefix, text);
}

static void push(tensix *t, uint32_t instruction, unsigned count) {
    core *c = t->cores[t->turn];
    unsigned *queued = &t->queued[t->turn];
    note_instruction(t, c, "", instruction);
    if (*queued + count < STORE_QUEUE && style(t->p, 8) == 0) {
        store_constant(t->p, c, PEN_INSTRN_BUF_BASE, instruction);
    } else {
        emit(t->p, c, inline_word(instruction));
        *queued = PEN_MIN(*queued, INLINE_QUEUE);
    }
    *queued += count;
}

static uint32_t stall_for_units(void) {
    return PEN_INSN(STALLWAIT, .block = PEN_BLOCK_ALL,
                    .conditions = PEN_WAIT_THCON | PEN_WAIT_UNPACKER0 | PEN_WAIT_UNPACKER1 | PEN_WAIT_PACKER |
                                  PEN_WAIT_MATRIX | PEN_WAIT_RISC_WRITES | PEN_WAIT_SFPU);
}

void await_units(tensix *t) {
    issue(t, stall_for_units());
}

// Thread `to` goes on once thread `from` has finished all that it was given.
static void signal_thread(tensix *t, unsigned from, unsigned to) {
    FILE *listing = t->p->listing;
    t->p->listing = NULL;
    uint32_t sems = 1u << (TURN_SEMAPHORE + to);
    t->turn = from;
    push(t, stall_for_units(), 1);
    push(t, PEN_INSN(SEMPOST, .sems = sems), 1);
    t->turn = to;
    push(t, PEN_INSN(SEMWAIT, .conditions = PEN_WHILE_ZERO, .sems = sems, .block = PEN_BLOCK_ALL), 1);
    push(t, PEN_INSN(SEMGET, .sems = sems), 1);
    t->p->listing = listing;
}

void fork_threads(tensix *t) {
    if (t->p->muted)
        return;
    note(t->p, "the threads now run at once");
    signal_thread(t, PACK_THREAD, UNPACK_THREAD);
    signal_thread(t, PACK_THREAD, MATH_THREAD);
    t->concurrent = t->changed = true;
}

void join_threads(tensix *t) {
    if (t->p->muted)
        return;
    note(t->p, "the threads take turns again");
    signal_thread(t, UNPACK_THREAD, PACK_THREAD);
    signal_thread(t, MATH_THREAD, PACK_THREAD);
    t->concurrent = false;
    use_thread(t, PACK_THREAD);
}

void begin_threads(tensix *t) {
    for (unsigned i = 0; i < PEN_TENSIX_THREADS; i++)
        t->cores[i] = add_core(t->p, home_tile(t->p), PEN_TRISC0 + i);
    t->brisc = add_core(t->p, home_tile(t->p), PEN_BRISC);
    for (unsigned i = 0; i < PEN_TENSIX_THREADS; i++)
        ISSUE(t, SEMINIT, .sems = 1u << (TURN_SEMAPHORE + i), .max = 2);
}

void use_thread(tensix *t, unsigned thread) {
    if (t->p->muted)
        return;
    t->changed |= thread != t->thread;
    t->thread = thread;
}

core *prepare(tensix *t) {
    if (t->changed && !t->p->muted) {
        t->changed = false;
        if (t->turn != t->thread && !t->concurrent)
            signal_thread(t, t->turn, t->thread);
        t->turn = t->thread;
        write_changed_config(t);
    }
    return t->cores[t->thread];
}

void issue_expanding(tensix *t, uint32_t instruction, unsigned count) {
    prepare(t);
    if (!t->p->muted)
        push(t, instruction, count);
}

void issue(tensix *t, uint32_t instruction) {
    issue_expanding(t, instruction, 1);
}

core *drain(tensix *t) {
    core *c = prepare(t);
    load_word(t->p, c, VALUE, TENSIX_SYNC);
    if (!t->p->muted)
        t->queued[t->thread] = 0;
    return c;
}
