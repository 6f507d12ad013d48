// The configuration unit, and what a write to the configuration sets off (ISA page BackendConfiguration).
#include "emulator/tensix/state.h"
#include "hw/tile.h"

enum { WIDE_WRITE_WORDS = 4, UNPACK_CONTEXTS = 8, UNPACK_OFFSETS = 4, PACK_OFFSETS = 4 };

static bool is_among(unsigned index, pen_config_field first, unsigned words) {
    return index - PEN_CFG_WORD(first) < words;
}

// The words that units read afresh for each instruction; see config_version.
static bool moves_with_tiles(unsigned index) {
    for (unsigned unit = 0; unit < PEN_SRCS; unit++) {
        if (is_among(index, PEN_CFG_SECTION(PEN_CFG_UNPACK_L1_ADDRESS, unit), UNPACK_CONTEXTS) ||
            is_among(index, PEN_CFG_SECTION(PEN_CFG_UNPACK_L1_OFFSET, unit), UNPACK_OFFSETS))
            return true;
    }
    return is_among(index, PEN_CFG_PACK_L1_ADDRESS, 1) || is_among(index, PEN_CFG_PACK_DEST_OFFSET, PACK_OFFSETS) ||
           is_among(index, PEN_CFG_SCRATCH, PEN_TENSIX_THREADS);
}

static pen_tensix_result write_global(pen_tensix *tensix, unsigned index, uint32_t value) {
    if (index == PEN_CFG_WORD(PEN_CFG_TAG_SEARCH_ENABLE) && value)
        return PEN_FAIL_UNSUPPORTED(tensix, "the L1 tag search accelerator is not emulated");
    if (index == PEN_CFG_WORD(PEN_CFG_SRC_ACCESS) && value)
        return PEN_FAIL_UNSUPPORTED(tensix, "SRC_ACCESS_CFG is not emulated");
    if (index == PEN_CFG_WORD(PEN_CFG_IC_INVALIDATE))
        tensix->port.invalidate_icache(tensix->port.tile, value);
    if (index == PEN_CFG_WORD(PEN_CFG_PRNG_SEED))
        pen_sfpu_seed(&tensix->sfpu, value);
    tensix->config[0][index] = tensix->config[1][index] = value;
    return PEN_TENSIX_DONE;
}

static pen_tensix_result check_index(pen_tensix *tensix, unsigned index) {
    if (index < PEN_CFG_WORDS)
        return PEN_TENSIX_DONE;
    PEN_FAIL_UNDEFINED(tensix, "configuration word %u is past the last, %d", index, PEN_CFG_WORDS - 1);
    return PEN_TENSIX_FAULT;
}

pen_tensix_result pen_config_write(pen_tensix *tensix, unsigned state, unsigned index, uint32_t value) {
    PEN_TENSIX_TRY(check_index(tensix, index));
    uint32_t *config = tensix->config[state];
    value &= tensix->config_masks[index];
    if (!moves_with_tiles(index) && config[index] != value)
        tensix->config_version++;
    if (index >= PEN_CFG_FIRST_GLOBAL)
        return write_global(tensix, index, value);
    config[index] = value;
    if (index == PEN_CFG_WORD(PEN_CFG_STATE_RESET)) {
        memset(config, 0, PEN_CFG_FIRST_GLOBAL * sizeof *config);
        tensix->config_version++;
    }
    return PEN_TENSIX_DONE;
}

static pen_tensix_result write_own(pen_tensix *tensix, const pen_tensix_thread *thread, unsigned index,
                                   uint32_t value) {
    return pen_config_write(tensix, pen_config_get(thread->settings, PEN_THD_STATE_ID), index, value);
}

static pen_tensix_result wrcfg(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_WRCFG fields = pen_decode_WRCFG(instruction);
    unsigned words = fields.wide ? WIDE_WRITE_WORDS : 1;
    for (unsigned i = 0; i < words; i++)
        PEN_TENSIX_TRY(write_own(tensix, thread, (fields.index & -words) + i, thread->gprs[(fields.reg & -words) + i]));
    return PEN_TENSIX_DONE;
}

static pen_tensix_result rdcfg(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_RDCFG fields = pen_decode_RDCFG(instruction);
    PEN_TENSIX_TRY(check_index(tensix, fields.index));
    thread->gprs[fields.reg] = thread->config[fields.index];
    return PEN_TENSIX_DONE;
}

static pen_tensix_result rmwcib(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_RMWCIB0 fields = pen_decode_RMWCIB0(instruction);
    PEN_TENSIX_TRY(check_index(tensix, fields.index));
    if (fields.index == PEN_CFG_WORD(PEN_CFG_STATE_RESET))
        return PEN_TENSIX_DONE; // the one kind of write that resets nothing
    unsigned shift = 8 * (pen_opcode(instruction) - PEN_OP_RMWCIB0);
    uint32_t kept = thread->config[fields.index] & ~(fields.mask << shift);
    return write_own(tensix, thread, fields.index, kept | (fields.value & fields.mask) << shift);
}

static uint32_t rotate_right(uint32_t value, unsigned bits) {
    return value >> bits | value << (-bits & 31);
}

static uint32_t combine(unsigned alu_mode, uint32_t value, uint32_t scratch) {
    bool invert = alu_mode & PEN_ALU_INVERT;
    uint32_t operand = invert ? ~scratch : scratch;
    switch (alu_mode & ~PEN_ALU_INVERT) {
    case PEN_ALU_OR: return value | operand;
    case PEN_ALU_AND: return value & operand;
    case PEN_ALU_XOR: return value ^ operand;
    default: return value + operand + invert;
    }
}

static pen_tensix_result cfgshiftmask(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_CFGSHIFTMASK fields = pen_decode_CFGSHIFTMASK(instruction);
    PEN_TENSIX_TRY(check_index(tensix, fields.index));
    unsigned section = fields.scratch < PEN_TENSIX_THREADS ? fields.scratch : thread->index;
    uint32_t mask = (2U << fields.mask_width) - 1;
    uint32_t scratch = rotate_right(thread->config[PEN_CFG_WORD(PEN_CFG_SCRATCH) + section] & mask, fields.rotate);
    uint32_t value = thread->config[fields.index] & (fields.mask_mode ? ~0U : ~rotate_right(mask, fields.rotate));
    return write_own(tensix, thread, fields.index, combine(fields.alu_mode, value, scratch));
}

static pen_tensix_result streamwrcfg(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_STREAMWRCFG fields = pen_decode_STREAMWRCFG(instruction);
    unsigned stream = pen_config_get(thread->settings, PEN_CFG_SECTION(PEN_THD_STREAM_ID, fields.stream));
    uint32_t value;
    if (!tensix->port.load_register(tensix->port.tile, PEN_STREAM_REG(stream, sizeof value * fields.stream_reg),
                                    &value))
        return PEN_FAIL_UNSUPPORTED(tensix, "register %u of a stream is not emulated", fields.stream_reg);
    return write_own(tensix, thread, fields.index, value);
}

static void select_state(pen_tensix *tensix, pen_tensix_thread *thread) {
    thread->config = tensix->config[pen_config_get(thread->settings, PEN_THD_STATE_ID)];
    tensix->config_version++;
}

static pen_tensix_result setc16(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_SETC16 fields = pen_decode_SETC16(instruction);
    unsigned index = fields.index;
    if (index >= PEN_THD_WORDS)
        return PEN_FAIL_UNDEFINED(tensix, "thread configuration word %u is past the last, %d", index,
                                  PEN_THD_WORDS - 1);
    if (thread->settings[index] == fields.value)
        return PEN_TENSIX_DONE;
    thread->settings[index] = fields.value;
    if (is_among(index, PEN_THD_SRCA_INCR, PEN_ADDR_MODS)) {
        pen_decode_addr_mod(thread, index - PEN_CFG_WORD(PEN_THD_SRCA_INCR));
    } else if (is_among(index, PEN_THD_DEST_INCR, PEN_ADDR_MODS)) {
        pen_decode_addr_mod(thread, index - PEN_CFG_WORD(PEN_THD_DEST_INCR));
    } else if (!is_among(index, PEN_THD_DEST_OFFSET, 1) && !is_among(index, PEN_THD_UNPACK0_CONTEXT, 1)) {
        select_state(tensix, thread);
    }
    return PEN_TENSIX_DONE;
}

// A word that the table of fields does not describe keeps all its bits.
static void find_masks(uint32_t masks[PEN_CFG_WORDS]) {
#define FIELD_ROW(name, word, low, width, sections, stride, neighbours) {PEN_CFG_##name, sections, neighbours},
    static const struct {
        pen_config_field first;
        uint8_t sections, neighbours;
    } rows[] = {PEN_CFG_FIELDS(FIELD_ROW)};
    for (unsigned row = 0; row < PEN_COUNT(rows); row++) {
        for (unsigned i = 0; i < rows[row].sections * rows[row].neighbours; i++) {
            pen_config_field field = PEN_CFG_SECTION(rows[row].first, i / rows[row].neighbours);
            field = PEN_CFG_NEIGHBOUR(field, i % rows[row].neighbours);
            masks[PEN_CFG_WORD(field)] |= PEN_CFG_MASK(field);
        }
    }
    for (unsigned index = 0; index < PEN_CFG_WORDS; index++)
        masks[index] = masks[index] ? masks[index] : ~0U;
}

void pen_config_install(pen_tensix *tensix) {
    find_masks(tensix->config_masks);
    for (unsigned index = 0; index < PEN_TENSIX_THREADS; index++)
        select_state(tensix, &tensix->threads[index]);
    pen_tensix_handler *handlers = tensix->handlers;
    handlers[PEN_OP_WRCFG] = wrcfg;
    handlers[PEN_OP_RDCFG] = rdcfg;
    handlers[PEN_OP_SETC16] = setc16;
    handlers[PEN_OP_CFGSHIFTMASK] = cfgshiftmask;
    handlers[PEN_OP_STREAMWRCFG] = streamwrcfg;
    for (unsigned opcode = PEN_OP_RMWCIB0; opcode <= PEN_OP_RMWCIB3; opcode++)
        handlers[opcode] = rmwcib;
}
