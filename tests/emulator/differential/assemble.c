#include "assemble.h"

#include <assert.h>
#include <stdarg.h>

enum { MAX_OTHER_LOADS = 12 };

void note_core(program *p, const core *c, const char *format, ...) {
    if (!p->listing)
        return;
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    note(p, "%2d,%-2d %-6s %s", c->tile.x, c->tile.y, pen_risc_name(c->risc), text);
}

void emit(program *p, core *c, uint32_t word) {
    assert(c->count < CODE_WORDS);
    if (!p->muted)
        c->words[c->count++] = word;
}

void fence(program *p, core *c) {
    emit(p, c, RV_FENCE);
}

void load_constant(program *p, core *c, unsigned reg, uint32_t value) {
    bool small = value + 0x800 < 0x1000;
    if (!small)
        emit(p, c, encode_upper(reg, value));
    emit(p, c, encode_i(RV_ADDI, reg, small ? ZERO : reg, value));
}

void load_word(program *p, core *c, unsigned reg, uint32_t address) {
    emit(p, c, encode_upper(ADDRESS, address));
    emit(p, c, encode_i(RV_LW, reg, ADDRESS, address));
}

void store_word(program *p, core *c, unsigned reg, uint32_t address) {
    emit(p, c, encode_upper(ADDRESS, address));
    emit(p, c, encode_s(RV_SW, reg, ADDRESS, address));
}

void store_constant(program *p, core *c, uint32_t address, uint32_t value) {
    load_constant(p, c, VALUE, value);
    store_word(p, c, VALUE, address);
}

// Some loops read other words too, as one that also watches a stop word does.
void poll_until(program *p, core *c, uint32_t address, uint32_t value) {
    note_core(p, c, "poll until [%#x] is %#x", address, value);
    load_constant(p, c, INNER, value);
    unsigned start = c->count;
    fence(p, c);
    for (unsigned others = style(p, 4) ? 0 : style(p, MAX_OTHER_LOADS); others; others--)
        load_word(p, c, VALUE, code_address(c, others));
    load_word(p, c, VALUE, address);
    emit(p, c, encode_b(RV_BNE, VALUE, INNER, offset_to(c, start)));
}

void record_word(program *p, core *c, uint32_t address, const char *what) {
    place copy = {c->tile, allocate_l1(p, 4)};
    note_core(p, c, "copy [%#x] to %#x", address, (uint32_t)copy.address);
    load_word(p, c, VALUE, address);
    store_word(p, c, VALUE, copy.address);
    observe(p, AFTER, copy, 4, what);
}

unsigned begin_loop(program *p, core *c, unsigned counter, uint32_t rounds) {
    note_core(p, c, "repeat %u times {", rounds);
    load_constant(p, c, counter, rounds);
    return c->count;
}

void end_loop(program *p, core *c, unsigned counter, unsigned start) {
    note_core(p, c, "}");
    emit(p, c, encode_i(RV_ADDI, counter, counter, -1));
    emit(p, c, encode_b(RV_BNE, counter, ZERO, offset_to(c, start)));
}
