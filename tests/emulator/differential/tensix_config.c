// Setting the configuration and the address counters, by each of the ways that there are.
#include "tensix.h"

enum { CONFIG_GPR = 4, WIDE_WORDS = 4, OWN_SCRATCH = 3 };

static void set_field(tensix *t, uint32_t *words, pen_config_field field, uint32_t value) {
    if (t->p->muted)
        return;
    uint32_t *word = &words[PEN_CFG_WORD(field)];
    *word = (*word & ~PEN_CFG_MASK(field)) | PEN_CFG_PLACE(field, value);
    t->changed = true;
}

void set_config(tensix *t, pen_config_field field, uint32_t value) {
    set_field(t, t->config, field, value);
}

void set_thread_config(tensix *t, pen_config_field field, uint32_t value) {
    set_field(t, t->thread_config, field, value);
}

bool is_readable_config(unsigned word) {
    static const uint8_t words[] = {0,  1,  2,  3,  12, 13, 14, 15, 17, 18,  24,  28,  56,  57,  59,  64,  65, 68,
                                    69, 70, 71, 72, 73, 76, 77, 84, 86, 112, 113, 119, 120, 121, 124, 125, 220};
    return memchr(words, (int)word, sizeof words);
}

void set_gpr(tensix *t, unsigned reg, uint32_t value) {
    if (style(t->p, 6) == 0) {
        note_core(t->p, t->cores[t->thread], "store GPR %u = %#x", reg, value);
        store_constant(t->p, drain(t), PEN_REGFILE_BASE + 4 * reg, value);
        return;
    }
    ISSUE(t, SETDMAREG, .half_reg = 2 * reg, .value = value);
    ISSUE(t, SETDMAREG, .half_reg = 2 * reg + 1, .value = value >> 16);
}

static void copy_to_config(tensix *t, unsigned word, const uint32_t *values, bool wide) {
    for (unsigned i = 0; i < (wide ? WIDE_WORDS : 1); i++)
        set_gpr(t, CONFIG_GPR + i, values[i]);
    ISSUE(t, STALLWAIT, .block = PEN_BLOCK_CONFIG, .conditions = PEN_WAIT_THCON);
    ISSUE(t, WRCFG, .index = word, .reg = CONFIG_GPR, .wide = wide);
}

static void patch_bytes(tensix *t, unsigned word, uint32_t differing, uint32_t value) {
    for (unsigned byte = 0; byte < 4; byte++) {
        uint32_t patch = PEN_INSN(RMWCIB0, .index = word, .value = value >> 8 * byte, .mask = differing >> 8 * byte);
        if (differing >> 8 * byte & 0xff)
            issue(t, patch + (byte << PEN_OPCODE_SHIFT));
    }
}

static void add_to_config(tensix *t, unsigned word, uint32_t amount) {
    copy_to_config(t, PEN_CFG_WORD(PEN_CFG_SECTION(PEN_CFG_SCRATCH, t->thread)), &amount, false);
    ISSUE(t, CFGSHIFTMASK, .index = word, .scratch = style(t->p, 2) ? OWN_SCRATCH : t->thread, .mask_width = 31,
          .alu_mode = PEN_ALU_ADD, .mask_mode = 1);
}

// Returns the name of the way taken.
static const char *write_word(tensix *t, unsigned state, unsigned word, uint32_t old) {
    uint32_t value = t->config[word];
    unsigned way = style(t->p, 8);
    if (way == 0 && state == 0) {
        store_constant(t->p, drain(t), PEN_TENSIX_CFG_BASE + 4 * word, value);
        return "a store";
    }
    if (way == 1 && is_readable_config(word)) {
        add_to_config(t, word, value - old);
        return "CFGSHIFTMASK";
    }
    if (way <= 3 && is_readable_config(word)) {
        patch_bytes(t, word, value ^ old, value);
        return "RMWCIB";
    }
    // ttsim lets only these groups be written whole.
    bool wide = way == 4 && !t->concurrent && (word == 12 || word == 68 || word == 180);
    copy_to_config(t, word, t->config + word, wide);
    if (wide && word < PEN_CFG_FIRST_GLOBAL)
        memcpy(t->written[state] + word, t->config + word, WIDE_WORDS * sizeof value);
    return wide ? "a wide WRCFG" : "WRCFG";
}

static void note_field(tensix *t, const char *name, pen_config_field field, unsigned word, uint32_t old,
                       uint32_t value) {
    if (PEN_CFG_WORD(field) == word && PEN_CFG_EXTRACT(field, old ^ value))
        note(t->p, "                 %s = %#x", name, PEN_CFG_EXTRACT(field, value));
}

#define NOTE_FIELD(name, first, low, width, sections, stride, neighbours)                                              \
    for (unsigned i = 0; i < (sections) * (neighbours); i++)                                                           \
        note_field(t, #name,                                                                                           \
                   PEN_CFG_FIELD((first) + i / (neighbours) * (stride), (low) + i % (neighbours) * (width), width, 0), \
                   word, old, value);

static void note_change(tensix *t, const char *way, bool of_thread, unsigned word, uint32_t old, uint32_t value) {
    if (!t->p->listing)
        return;
    note_core(t->p, t->cores[t->thread], "word %u = %#x by %s", word, value, way);
    if (of_thread) {
        PEN_THD_FIELDS(NOTE_FIELD)
    } else {
        PEN_CFG_FIELDS(NOTE_FIELD)
    }
}

static void write_if_changed(tensix *t, bool of_thread, unsigned word) {
    unsigned state = pen_config_get(t->thread_config, PEN_THD_STATE_ID);
    uint32_t value = of_thread ? t->thread_config[word] : t->config[word];
    uint32_t *written = of_thread ? t->thread_written[t->thread] : t->written[word < PEN_CFG_FIRST_GLOBAL ? state : 0];
    uint32_t old = written[word];
    if (value == old)
        return;
    FILE *listing = t->p->listing;
    t->p->listing = NULL;
    const char *way = "SETC16";
    if (of_thread)
        ISSUE(t, SETC16, .index = word, .value = value);
    else
        way = write_word(t, state, word, old);
    written[word] = value;
    t->p->listing = listing;
    note_change(t, way, of_thread, word, old, value);
}

void write_changed_config(tensix *t) {
    for (unsigned word = 0; word < PEN_THD_WORDS; word++)
        write_if_changed(t, true, word);
    for (unsigned word = 0; word < PEN_CFG_WORDS; word++)
        write_if_changed(t, false, word);
}

// The instructions for Z and W lie as those for X and Y do, so many opcodes further on.
static uint32_t for_axis(uint32_t instruction, unsigned axis) {
    return instruction + ((axis < PEN_AXIS_Z ? 0 : PEN_OP_SETADCZW - PEN_OP_SETADCXY) << PEN_OPCODE_SHIFT);
}

// Arrives at `value` directly, by an increment, or by a carriage return from further on.
static void set_address_counter(tensix *t, unsigned unit, unsigned channel, unsigned axis, uint32_t value) {
    unsigned way = style(t->p, 4), slot = 2 * channel + axis % 2;
    uint32_t units = 1u << unit, rest[4] = {0};
    rest[slot] = way < 2 ? style(t->p, PEN_MIN(value, 7) + 1) : 0;
    ISSUE(t, SETADC, .units = units, .channel = channel, .axis = axis, .value = value - rest[slot]);
    pen_INCADCXY amounts = {.units = units, .x0 = rest[0], .y0 = rest[1], .x1 = rest[2], .y1 = rest[3]};
    uint32_t increment = pen_encode_INCADCXY(amounts);
    if (way < 2)
        issue(t, for_axis(increment, axis));
    if (way == 0)
        issue(t, for_axis(PEN_INSN(ADDRCRXY, .mask = 1u << slot) | (increment & PEN_OPERAND_BITS), axis));
}

void set_address_counters(tensix *t, unsigned unit, const uint32_t in[PEN_AXES], const uint32_t out[PEN_AXES]) {
    ISSUE(t, SETADCXY, .units = 1u << unit, .mask = PEN_ADC_ALL);
    ISSUE(t, SETADCZW, .units = 1u << unit, .mask = PEN_ADC_ALL);
    unsigned first = style(t->p, 4) ? PEN_AXIS_Y : PEN_AXIS_X;
    if (first == PEN_AXIS_Y)
        ISSUE(t, SETADCXX, .units = 1u << unit, .x0 = in[PEN_AXIS_X], .x1 = out[PEN_AXIS_X]);
    for (unsigned axis = first; axis < PEN_AXES; axis++) {
        if (in[axis])
            set_address_counter(t, unit, 0, axis, in[axis]);
        if (out[axis])
            set_address_counter(t, unit, 1, axis, out[axis]);
    }
}
