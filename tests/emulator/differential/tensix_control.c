// Random work for the scalar, configuration and synchronization units, and looks through the debug registers.
#include "tensix.h"

enum { USED_GPRS = 6, LAST_GPRS = PEN_TENSIX_GPRS - USED_GPRS };

static uint32_t draw_scalar(tensix *t, const void *context) {
    program *p = t->p;
    uint32_t first = *(const uint32_t *)context;
    pen_ADDDMAREG f = {.left = first + below(p, USED_GPRS),
                       .right = first + below(p, USED_GPRS),
                       .result = first + below(p, USED_GPRS)};
    switch (below(p, 8)) {
    case 0: return PEN_INSN(DMANOP);
    case 1:
    case 2: return with_opcode(pen_encode_ADDDMAREG(f), PEN_OP_MULDMAREG);
    case 3:
    case 4: return PEN_INSN(SETDMAREG, .half_reg = 2 * f.result + below(p, 2), .value = awkward_integer(p));
    default: return pen_encode_ADDDMAREG(f);
    }
}

// BRISC can push to any thread, past the MOP expander. Mailboxes tell each core when the other has finished.
static void push_from_brisc(tensix *t, uint32_t first) {
    program *p = t->p;
    core *c = drain(t);
    store_word(p, c, ZERO, PEN_MAILBOX(PEN_BRISC));
    load_word(p, t->brisc, VALUE, PEN_MAILBOX(c->risc));
    for (unsigned i = between(p, 1, 8); i; i--) {
        uint32_t instruction = draw_scalar(t, &first);
        note_instruction(t, t->brisc, "", instruction);
        if (chance(p, 50) && t->thread == 0)
            emit(p, t->brisc, inline_word(instruction));
        else
            store_constant(p, t->brisc, PEN_INSTRN_BUF_BASE + PEN_THREAD_STRIDE * t->thread, instruction);
    }
    fence(p, t->brisc);
    store_word(p, t->brisc, ZERO, PEN_MAILBOX(c->risc));
    load_word(p, c, VALUE, PEN_MAILBOX(PEN_BRISC));
}

static void store_to_stream(tensix *t, unsigned reg) {
    uint32_t address = PEN_STREAM_REG(below(t->p, PEN_STREAM_COUNT), 0);
    address += PICK(t->p, PEN_STREAM_BUF_START, PEN_STREAM_BUF_SIZE);
    ISSUE(t, STOREREG, .addr = (address - PEN_LOCAL_BASE) / 4, .reg = reg);
    record_word(t->p, drain(t), address, "a stream register");
}

// As the pack thread tells a core that a tile is ready. BRISC answers, so that the value stays until it has seen it.
static void wake_brisc(tensix *t) {
    program *p = t->p;
    uint32_t address = PEN_STREAM_REG(0, PEN_STREAM_REMOTE_SRC), value = p->parts;
    set_gpr(t, FREE_GPRS, value);
    ISSUE(t, STOREREG, .addr = (address - PEN_LOCAL_BASE) / 4, .reg = FREE_GPRS);
    poll_until(p, t->brisc, address, value);
    store_word(p, t->brisc, ZERO, PEN_MAILBOX(t->cores[t->thread]->risc));
    load_word(p, prepare(t), VALUE, PEN_MAILBOX(PEN_BRISC));
}

void scalar_episode(tensix *t) {
    program *p = t->p;
    uint32_t first = between(p, FREE_GPRS, LAST_GPRS);
    for (unsigned i = 0; i < USED_GPRS; i++)
        PART(p) {
            set_gpr(t, first + i, awkward_integer(p));
        }
    issue_mixture(t, draw_scalar, &first, PICK(p, 20, 100, MAX_EXPANSION));
    PART(p) {
        if (chance(p, 30))
            push_from_brisc(t, first);
    }
    PART(p) {
        if (chance(p, 30))
            wake_brisc(t);
        else
            store_to_stream(t, first);
    }
    for (unsigned i = 0; i < USED_GPRS; i++)
        PART(p) {
            record_word(p, drain(t), PEN_REGFILE_BASE + 4 * (first + i), "a GPR");
        }
}

// Words that hold nothing on ttsim: some can be written, some read. Kernels also clear the bias modifiers.
static void touch_unused_config(tensix *t) {
    program *p = t->p;
    ISSUE(t, SETC16, .index = PEN_CFG_WORD(PEN_THD_BIAS_INCR) + below(p, PEN_ADDR_MODS));
    ISSUE(t, WRCFG, .index = between(p, 29, 31));
    ISSUE(t, RDCFG, .index = PICK(p, 66, 67, 74, 75, 114, 115, 122, 123), .reg = FREE_GPRS);
    record_word(p, drain(t), PEN_REGFILE_BASE + 4 * FREE_GPRS, "an unused configuration word");
}

// Shows which bits of a word exist, and puts back what it held. ttsim refuses many values in words 0, 1 and 119.
void config_episode(tensix *t) {
    program *p = t->p;
    unsigned word;
    do
        word = between(p, 2, PEN_CFG_WORDS - 1);
    while (!is_readable_config(word) || word == 119);
    uint32_t value = awkward_integer(p);
    PART(p) {
        touch_unused_config(t);
    }
    set_gpr(t, FREE_GPRS, value);
    await_units(t);
    ISSUE(t, WRCFG, .index = word, .reg = FREE_GPRS);
    ISSUE(t, RDCFG, .index = word, .reg = FREE_GPRS + 1);
    core *c = drain(t);
    record_word(p, c, PEN_REGFILE_BASE + 4 * (FREE_GPRS + 1), "a configuration word, by RDCFG");
    record_word(p, c, PEN_TENSIX_CFG_BASE + 4 * word, "a configuration word, by a load");
    set_gpr(t, FREE_GPRS, t->config[word]);
    await_units(t);
    ISSUE(t, WRCFG, .index = word, .reg = FREE_GPRS);
}

static void change_semaphore(tensix *t, unsigned index, bool rises) {
    if (chance(t->p, 30)) {
        note_core(t->p, t->cores[t->thread], "store to semaphore %u: %d", index, !rises);
        store_constant(t->p, drain(t), SEMAPHORE_ADDRESS(index), !rises);
        return;
    }
    if (chance(t->p, 50))
        ISSUE(t, SEMWAIT, .conditions = rises ? PEN_WHILE_MAX : PEN_WHILE_ZERO, .sems = 1u << index,
              .block = between(t->p, 1, PEN_BLOCK_ALL) | PEN_BLOCK_SYNC);
    issue(t, with_opcode(PEN_INSN(SEMPOST, .sems = 1u << index), rises ? PEN_OP_SEMPOST : PEN_OP_SEMGET));
}

void sync_episode(tensix *t) {
    program *p = t->p;
    unsigned index = between(p, FREE_SEMAPHORES, TURN_SEMAPHORE - 1), max = between(p, 1, 15),
             value = below(p, max + 1);
    ISSUE(t, SEMINIT, .sems = 1u << index, .value = value, .max = max);
    for (unsigned i = below(p, 8); i; i--) {
        bool rises = value == 0 || (value < max && chance(p, 50)), locks = chance(p, 30);
        use_thread(t, below(p, PEN_TENSIX_THREADS));
        if (locks)
            ISSUE(t, ATGETM);
        change_semaphore(t, index, rises);
        if (locks)
            ISSUE(t, ATRELM);
        value += rises ? 1 : -1;
    }
    record_word(p, drain(t), SEMAPHORE_ADDRESS(index), "a semaphore");
}

static uint32_t draw_address_change(tensix *t, const void *context) {
    (void)context;
    program *p = t->p;
    pen_SETADCXY f = {.mask = between(p, 1, PEN_ADC_ALL),
                      .x0 = below(p, 8),
                      .y0 = below(p, 8),
                      .x1 = below(p, 8),
                      .y1 = below(p, 8),
                      .units = between(p, 1, 7)};
    uint32_t opcode = chance(p, 10) ? PEN_OP_SETADCXX : between(p, PEN_OP_SETADC, PEN_OP_ADDRCRZW);
    if (opcode == PEN_OP_SETADC)
        return PEN_INSN(SETADC, .value = awkward_integer(p) & 0xffff, .axis = f.x0, .channel = f.y0, .units = f.units);
    if (opcode == PEN_OP_INCADCXY || opcode == PEN_OP_INCADCZW)
        f.mask = 0;
    return with_opcode(pen_encode_SETADCXY(f), opcode);
}

static void read_debug_bus(tensix *t) {
    enum { ENABLE = 1 << 29, WORD_SHIFT = 25, MATRIX = 3 << 16, UNPACK_PACK = 6 << 16 };
    uint32_t signal = chance(t->p, 60) ? UNPACK_PACK | PICK(t->p, 0, 1, 2, 3, 4, 5, 9) : MATRIX | between(t->p, 2, 4);
    uint32_t control = ENABLE | below(t->p, 4) << WORD_SHIFT | signal;
    core *c = drain(t);
    note_core(t->p, c, "debug bus control = %#x", control);
    store_constant(t->p, c, PEN_DEBUG_BUS_CTRL, control);
    record_word(t->p, c, PEN_DEBUG_BUS_DATA, "the debug bus");
}

static void read_debug_array(tensix *t) {
    enum { DEST = 2 << 16, PAIR_SHIFT = 12 };
    uint32_t row = t->base_row + below(t->p, FOCUS_ROWS), command = DEST | below(t->p, 8) << PAIR_SHIFT | row;
    core *c = drain(t);
    note_core(t->p, c, "debug array command = %#x", command);
    store_constant(t->p, c, PEN_DEBUG_ARRAY_ENABLE, 1);
    store_constant(t->p, c, PEN_DEBUG_ARRAY_COMMAND, command);
    record_word(t->p, c, PEN_DEBUG_ARRAY_DATA, "Dest, by the debug array");
}

static void read_debug_config(tensix *t) {
    core *c = drain(t);
    store_constant(t->p, c, PEN_DEBUG_CREG_READ, PICK(t->p, 1, 2, 64, 72, 76, 120, 220));
    record_word(t->p, c, PEN_DEBUG_CREG_DATA, "a configuration word, by the debug registers");
}

void debug_episode(tensix *t) {
    static void (*const reads[])(tensix *) = {read_debug_bus, read_debug_bus, read_debug_bus, read_debug_array,
                                              read_debug_config};
    issue_mixture(t, draw_address_change, NULL, PICK(t->p, 20, MAX_EXPANSION));
    for (unsigned i = between(t->p, 4, 16); i; i--)
        PART(t->p) {
            ONE_OF(t->p, reads)(t);
        }
}
