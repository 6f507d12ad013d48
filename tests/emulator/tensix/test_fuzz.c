// No stream of instructions and accesses may crash the host. The sanitizer build makes that a sharp test.
#include <stdlib.h>

#include "tests/emulator/tensix/rig.h"

enum { ROUNDS = 400, STEPS = 500, WORD = sizeof(uint32_t) };

#define INSTRUCTION_ROW(name, opcode, layout) \
    (uint32_t)(opcode) << PEN_OPCODE_SHIFT | (PEN_OPERAND_BITS ^ PEN_RESERVED_##name),
static const uint32_t instructions[] = {PEN_INSNS(INSTRUCTION_ROW)};
#define FIELD_ROW(name, ...) PEN_CFG_##name,
static const pen_config_field fields[] = {PEN_CFG_FIELDS(FIELD_ROW)};

// Mostly few bits, since most settings are refused outright.
static uint32_t sparse(uint64_t *seed) {
    uint32_t bits = test_random(seed);
    for (unsigned thinning = test_random(seed) % 4; thinning; thinning--)
        bits &= test_random(seed);
    return bits;
}

static uint32_t random_instruction(uint64_t *seed) {
    uint64_t choice = test_random(seed);
    if (choice % 4 == 0)
        return PEN_INSN(UNPACR, .multi_context = 1, .unpacker = choice >> 8, .flip = choice >> 9,
                        .z0_inc = choice >> 10, .y1_inc = choice >> 12, .z1_inc = choice >> 14);
    if (choice % 16 == 1)
        return PEN_INSN(PACR, .last = choice >> 8, .addr_mod = choice >> 9, .interfaces = sparse(seed));
    return instructions[(choice >> 8) % PEN_COUNT(instructions)] & (sparse(seed) | ~(uint32_t)PEN_OPERAND_BITS);
}

// A configuration that works, with its tiles at the very end of L1.
static void configure(rig *on, uint64_t *seed) {
    static const uint8_t formats[] = {PEN_DATA_BF16, PEN_DATA_BFP8, PEN_DATA_BFP4, PEN_DATA_FP16, PEN_DATA_FP32};
    unsigned format = formats[test_random(seed) % PEN_COUNT(formats)];
    rig_configure(on, PEN_CFG_STATE_RESET, 1);
    for (unsigned unit = 0; unit < PEN_SRCS; unit++) {
#define SET(name, value) rig_configure(on, PEN_CFG_SECTION(PEN_CFG_UNPACK_##name, unit), value)
        SET(IN_FORMAT, format);
        SET(OUT_FORMAT, format == PEN_DATA_FP32 ? PEN_DATA_TF32 : format);
        SET(CONTEXT_UNCOMPRESSED, 1);
        SET(CONTEXT_DEST, PEN_UNPACK_ROW_BIAS * PEN_ROW_DATUMS);
        SET(L1_ADDRESS, PEN_L1_BYTES / PEN_L1_UNIT - test_random(seed) % 300);
        SET(TILEIZE, sparse(seed) & sparse(seed));
    }
    rig_configure(on, PEN_CFG_UNPACK_TRANSPOSE, sparse(seed));
    uint32_t to_dest = sparse(seed);
    rig_configure(on, PEN_CFG_UNPACK_CONTEXT_TO_DEST, to_dest & sparse(seed));
    rig_configure(on, PEN_CFG_PACK_UNCOMPRESSED, 1);
    rig_configure(on, PEN_CFG_PACK_L1_ADDRESS, PEN_L1_BYTES / PEN_L1_UNIT - test_random(seed) % 300);
    for (unsigned thread = 0; thread < PEN_TENSIX_THREADS; thread++) {
        for (unsigned word = 0; word < PEN_THD_WORDS; word++)
            PUSH(on, thread, SETC16, .index = word);
        PUSH(on, thread, SETC16, .index = PEN_CFG_WORD(PEN_THD_SRCA_SET_OVERRIDE),
             .value = PEN_CFG_PLACE(PEN_THD_SRCA_SET_OVERRIDE, thread > 0));
        PUSH(on, thread, SETADCXX, .units = PEN_ADC_UNPACKER0 | PEN_ADC_UNPACKER1, .x1 = sparse(seed) | 15);
    }
}

static void random_access(rig *on, uint64_t *seed) {
    static const uint32_t bases[] = {PEN_MOP_CFG_BASE,    PEN_DEST_BASE,   PEN_REGFILE_BASE,
                                     PEN_INSTRN_BUF_BASE, PEN_PC_BUF_BASE, PEN_TENSIX_CFG_BASE};
    uint64_t choice = test_random(seed);
    uint32_t address = bases[choice % PEN_COUNT(bases)] + (sparse(seed) & (choice & 1 << 8 ? 0x3FFFF : 0xFFC)), value;
    unsigned core = (choice >> 16) % PEN_RISC_COUNT, bytes = choice >> 24 & 3 ? WORD : 1 + (choice >> 26 & 1);
    if (choice >> 32 & 1)
        pen_tensix_store(on->tensix, core, 0, address, bytes, random_instruction(seed));
    else
        pen_tensix_load(on->tensix, core, 0, address, bytes, &value);
    pen_tensix_debug_bus(on->tensix, sparse(seed) & 0x2607000F, &value);
    pen_tensix_debug_array(on->tensix, sparse(seed) & 0x3FFFF, &value);
    pen_tensix_debug_config(on->tensix, sparse(seed) & 0xFFF, &value);
}

// True if an instruction ran to its end.
static bool step(rig *on, uint64_t *seed) {
    uint64_t choice = test_random(seed);
    unsigned thread = (choice >> 8) % PEN_TENSIX_THREADS;
    if (choice % 16 == 0) {
        random_access(on, seed);
    } else if (choice % 16 == 1) {
        pen_config_field field = PEN_CFG_SECTION(fields[(choice >> 16) % PEN_COUNT(fields)], choice >> 32 & 1);
        pen_tensix_store(on->tensix, PEN_BRISC, 0, PEN_TENSIX_CFG_BASE + WORD * PEN_CFG_WORD(field), WORD,
                         on->tensix->config[0][PEN_CFG_WORD(field)] ^ PEN_CFG_PLACE(field, sparse(seed)));
    } else {
        rig_push(on, thread, random_instruction(seed));
    }
    uint32_t pc;
    char text[PEN_FAULT_BYTES];
    bool stopped = on->faults || pen_tensix_describe_stall(on->tensix, thread, &pc, text, sizeof text);
    if (stopped)
        rig_drop_instructions(on);
    on->faults = 0;
    return !stopped;
}

// PENROSE_TRIALS asks for a longer search.
static void survives_random_programs(void **state) {
    rig *on = *state;
    const char *asked = getenv("PENROSE_TRIALS");
    uint64_t seed = 1, rounds = asked ? strtoul(asked, NULL, 10) : ROUNDS, completed = 0;
    for (uint32_t i = 0; i < PEN_L1_BYTES; i++)
        on->l1[i] = sparse(&seed);
    for (uint64_t round = 0; round < rounds; round++) {
        rig_drop_instructions(on);
        pen_tensix_soft_reset(on->tensix, ~0U);
        configure(on, &seed);
        for (unsigned i = 0; i < STEPS; i++)
            completed += step(on, &seed);
    }
    assert_true(completed > rounds * STEPS / 3); // or little has been tested
}

int main(void) {
    const struct CMUnitTest tests[] = {RIG_TEST(survives_random_programs)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
