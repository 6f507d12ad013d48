// The instructions of a vector function, its memory, and the functions that it may call.
#include <stdio.h>
#include <string.h>

#include "ops/expression/functions.h"
#include "ops/vector/machine.h"
#include "runtime/source.h"

enum { A0 = 10 };

#define OPERATE(opcode, a, b) pen_integer_operation(&m->terms, PEN_RV_##opcode, a, b)

pen_status pen_machine_fail(const pen_machine *m, const char *problem) {
    return pen_fail(m->err, PEN_ERR_UNSUPPORTED, "%s: %s", pen_image_line(m->image, m->pc).text, problem);
}

// Memory.

static pen_status find_word(pen_machine *m, pen_lane_state *state, uint32_t address, pen_term_ref **word) {
    uint32_t tile = (address - PEN_VECTOR_TILES_ADDRESS) / 4, depth = (PEN_VECTOR_STACK_END - 1 - address) / 4;
    if (tile < PEN_VECTOR_TILES) {
        m->tiles_used = PEN_MAX(m->tiles_used, tile + 1);
        *word = &state->tiles[tile];
    } else if (depth < PEN_VECTOR_STACK_WORDS) {
        *word = &state->stack[depth];
    } else if (address >> 24 == PEN_VECTOR_TILES_ADDRESS >> 24 ||
               (address + (1 << 24)) >> 24 == PEN_VECTOR_TILES_ADDRESS >> 24) {
        return pen_machine_fail(m, "a vector function has the elements of 8 tiles at most, from index 0");
    } else if (address - PEN_VECTOR_STACK_END < 1 << 24) {
        return pen_machine_fail(m,
                                "a vector function takes 7 words at most after its elements: pass a pointer to more");
    } else {
        return pen_machine_fail(m, "a vector function can reach only its arguments, constants and 4 KiB of variables");
    }
    return PEN_OK;
}

static pen_status fail_indexed(const pen_machine *m) {
    return pen_machine_fail(m, "the SFPU cannot index memory: this address must be the same for every element, and a "
                               "constant distance from an argument");
}

static pen_status load(pen_machine *m, pen_lane_state *state, pen_term_ref address, uint32_t bytes, bool is_signed,
                       pen_term_ref *loaded) {
    pen_terms *t = &m->terms;
    const pen_term_node *found = pen_choice_of(t, address);
    if (found && found->leaves) {
        pen_term_node choice = *found;
        PEN_TRY(load(m, state, choice.then, bytes, is_signed, &choice.then));
        PEN_TRY(load(m, state, choice.otherwise, bytes, is_signed, &choice.otherwise));
        *loaded = pen_choose(t, (pen_condition){choice.mask}, choice.then, choice.otherwise);
        return PEN_OK;
    }
    if (address.node > PEN_PARAMETERS)
        return fail_indexed(m);
    if (address.node && address.bits + 2048 >= 4096)
        return pen_machine_fail(m, "a vector function reaches 2 KiB at most from a pointer that it is given");
    if (address.node) {
        pen_argument_place place = {address.node, true, bytes, is_signed, (int16_t)address.bits};
        *loaded = pen_term_of(t, pen_sfpu_argument(&t->code, place));
        return PEN_OK;
    }
    pen_bytes constants = pen_bytes_after(m->code, address.bits & -4);
    pen_term_ref constant = pen_known(0), *word = &constant;
    if (pen_bytes_left(constants) && address.bits >= sizeof(pen_kernel_header))
        constant.bits = pen_take_number(&constants, PEN_MIN(pen_bytes_left(constants), 4));
    else
        PEN_TRY(find_word(m, state, address.bits, &word));
    pen_term_ref upper = OPERATE(SLL, *word, pen_known(32 - 8 * (bytes + address.bits % 4)));
    *loaded = pen_integer_operation(t, is_signed ? PEN_RV_SRA : PEN_RV_SRL, upper, pen_known(32 - 8 * bytes));
    return PEN_OK;
}

static pen_status store(pen_machine *m, pen_lane_state *state, pen_term_ref address, uint32_t bytes,
                        pen_term_ref stored, pen_condition where) {
    pen_terms *t = &m->terms;
    const pen_term_node *found = pen_choice_of(t, address);
    if (found && found->leaves) {
        pen_term_node choice = *found;
        PEN_TRY(store(m, state, choice.then, bytes, stored, pen_both(t, where, (pen_condition){choice.mask})));
        return store(m, state, choice.otherwise, bytes, stored, pen_both(t, where, (pen_condition){choice.mask, true}));
    }
    if (address.node > PEN_PARAMETERS)
        return fail_indexed(m);
    if (address.node)
        return pen_machine_fail(m, "a vector function can change only its elements and its own variables");
    pen_term_ref *word = &stored;
    PEN_TRY(find_word(m, state, address.bits, &word));
    if (bytes < 4) {
        uint32_t shift = 8 * (address.bits % 4), mask = ((1u << 8 * bytes) - 1) << shift;
        stored = OPERATE(OR, OPERATE(AND, *word, pen_known(~mask)),
                         OPERATE(AND, OPERATE(SLL, stored, pen_known(shift)), pen_known(mask)));
    }
    *word = pen_choose(t, where, stored, *word);
    return PEN_OK;
}

// Instructions.

static pen_rv_opcode with_register(pen_rv_opcode opcode) {
    switch (opcode) {
    case PEN_RV_ADDI: return PEN_RV_ADD;
    case PEN_RV_SLTI: return PEN_RV_SLT;
    case PEN_RV_SLTIU: return PEN_RV_SLTU;
    case PEN_RV_XORI: return PEN_RV_XOR;
    case PEN_RV_ORI: return PEN_RV_OR;
    case PEN_RV_ANDI: return PEN_RV_AND;
    case PEN_RV_SLLI: return PEN_RV_SLL;
    case PEN_RV_SRLI: return PEN_RV_SRL;
    case PEN_RV_SRAI: return PEN_RV_SRA;
    default: return opcode;
    }
}

static pen_status fail_unsupported(const pen_machine *m) {
    return pen_machine_fail(m, "the SFPU has nothing like this: a vector function only computes, and makes no call of "
                               "the rest of the kernel library");
}

// The row's operands tell which registers are floats. An unlisted instruction has two such operands at most.
static pen_status execute_float(pen_machine *m, pen_lane_state *state, uint32_t word, const char *operands) {
    pen_term_ref x[3] = {(strchr(operands, 's') ? state->x : state->f)[PEN_RV_RS1(word)]}, result;
    if (strchr(operands, 'T'))
        x[1] = state->f[PEN_RV_RS2(word)];
    if (strchr(operands, 'U'))
        x[2] = state->f[PEN_RV_RS3(word)];
    if (!pen_float_operation(&m->terms, word, x, &result))
        return fail_unsupported(m);
    (*operands == 'd' ? state->x : state->f)[PEN_RV_RD(word)] = result;
    return PEN_OK;
}

static pen_status execute(pen_machine *m, pen_lane_state *state, uint32_t word) {
    pen_rv_opcode opcode = pen_rv_identify(word);
    if (opcode >= PEN_RV_TENSIX)
        return opcode == PEN_RV_TENSIX ? fail_unsupported(m) : execute_float(m, state, word, "D,S,T");
    pen_rv_format format = pen_rv_row_of(opcode)->format;
    pen_term_ref a = state->x[PEN_RV_RS1(word)], b = state->x[PEN_RV_RS2(word)], *result = &state->x[PEN_RV_RD(word)];
    pen_term_ref immediate = pen_known(pen_rv_immediate(format, word));
    uint32_t bytes = 1u << (word >> 12 & 3);
    bool is_signed = !(word >> 14 & 1);
    switch (format) {
    case PEN_RV_FORMAT_I:
    case PEN_RV_FORMAT_SHIFT: b = immediate; // fallthrough
    case PEN_RV_FORMAT_R:
        opcode = with_register(opcode);
        if (opcode < PEN_RV_ADD || opcode > PEN_RV_REMU)
            return fail_unsupported(m);
        *result = pen_integer_operation(&m->terms, opcode, a, b);
        return PEN_OK;
    case PEN_RV_FORMAT_UPPER: *result = pen_known(immediate.bits + (opcode == PEN_RV_AUIPC ? m->pc : 0)); return PEN_OK;
    case PEN_RV_FORMAT_FLOAD: result = &state->f[PEN_RV_RD(word)]; // fallthrough
    case PEN_RV_FORMAT_LOAD: return load(m, state, OPERATE(ADD, a, immediate), bytes, is_signed, result);
    case PEN_RV_FORMAT_FSTORE: b = state->f[PEN_RV_RS2(word)]; // fallthrough
    case PEN_RV_FORMAT_STORE: return store(m, state, OPERATE(ADD, a, immediate), bytes, b, (pen_condition){0});
    default:
        return opcode > PEN_RV_FSW ? execute_float(m, state, word, pen_rv_layout_of(format)->operands)
                                   : fail_unsupported(m);
    }
}

pen_status pen_machine_execute(pen_machine *m, pen_lane_state *state, uint32_t word) {
    pen_status status = execute(m, state, word);
    state->x[0] = pen_known(0);
    return status;
}

// The library.

// memcpy, or else memset.
static pen_status fill_memory(pen_machine *m, pen_lane_state *state, bool copies) {
    pen_term_ref to = state->x[A0], from = state->x[A0 + 1], count = state->x[A0 + 2];
    if (count.node)
        return fail_indexed(m);
    uint32_t step = (to.bits | (copies ? from.bits : 0) | count.bits) % 4 ? 1 : 4;
    for (uint32_t at = 0; at < count.bits; at += step) {
        pen_term_ref moved;
        if (copies)
            PEN_TRY(load(m, state, OPERATE(ADD, from, pen_known(at)), step, false, &moved));
        else
            moved = OPERATE(MUL, OPERATE(AND, from, pen_known(UINT8_MAX)), pen_known(0x01010101));
        PEN_TRY(store(m, state, OPERATE(ADD, to, pen_known(at)), step, moved, (pen_condition){0}));
    }
    return PEN_OK;
}

// A register holds four rows of a face, eight lanes to a row.
static value position(pen_machine *m, bool is_column) {
    pen_sfpu_code *c = &m->terms.code;
    m->uses_position = true;
    uint32_t word = is_column ? PEN_INSN(SFPAND, .mod1 = PEN_SFPAND_USE_VB, .vc = PEN_LREG_LANE_TIMES_2)
                              : PEN_INSN(SFPSHFT, .mod1 = PEN_SFPSHFT_IMM | PEN_SFPSHFT_IMM_SHIFTS_VC, .imm12 = -4,
                                         .vc = PEN_LREG_LANE_TIMES_2);
    value lane = pen_sfpu_node_add(
        c, (pen_sfpu_node){PEN_SSA_PLAIN, .word = word, .inputs = {[PEN_IN_VB] = is_column ? bits(c, 15) : 0}});
    return int_add(c, lane, pen_sfpu_node_add(c, (pen_sfpu_node){PEN_SSA_POSITION, .word = is_column}));
}

// "pen_sigmoid", or as in C, "expf".
static bool find_function(const char *name, pen_function *function) {
    char plain[32];
    size_t length = strlen(name);
    if (strncmp(name, "pen_", 4) == 0)
        snprintf(plain, sizeof plain, "%s", name + 4);
    else
        snprintf(plain, sizeof plain, "%.*s", length && name[length - 1] == 'f' ? (int)length - 1 : 0, name);
    return strcmp(name, "roundf") != 0 && strcmp(name, "remainderf") != 0 && // C defines those otherwise
           pen_function_parse(plain, function, NULL) == PEN_OK && pen_routines[*function].types <= PEN_ON_FLOATS;
}

pen_status pen_machine_call_library(pen_machine *m, pen_lane_state *state, const char *name) {
    pen_terms *t = &m->terms;
    pen_term_ref *result = &state->x[A0];
    pen_function function;
    if (strcmp(name, "memcpy") == 0 || strcmp(name, "memset") == 0)
        return fill_memory(m, state, name[3] == 'c');
    if (strcmp(name, "pen_row") == 0 || strcmp(name, "pen_column") == 0) {
        *result = pen_term_of(t, position(m, name[4] == 'c'));
    } else if (strcmp(name, "pen_round_to_bf16") == 0) {
        pen_sfpu_code *c = &t->code;
        *result = pen_term_of(t, bit_and(c, pen_build_bf16_rounding(c, pen_lanes_of(t, *result)), bits(c, 0xFFFF0000)));
    } else if (find_function(name, &function)) {
        *result = pen_term_call(t, function, PEN_FP32, result);
    } else {
        char problem[192];
        snprintf(problem, sizeof problem, "there is no %.64s: %s", name,
                 strncmp(name, "__", 2) == 0 ? "a vector function has no doubles and no 64-bit division"
                                             : "device/lib/vector.h lists what a vector function can call");
        return pen_machine_fail(m, problem);
    }
    return PEN_OK;
}
