// Random programs, requests and host accesses, mostly wrong. Each must end in a result or a finding; the sanitizer
// builds check the rest. PENROSE_FUZZ_SEEDS sets how many of each run.
#include <stdlib.h>

#include "hw/arc.h"
#include "hw/pcie.h"
#include "rig.h"

#define PICK(seed, choices) ((choices)[test_random(seed) % PEN_COUNT(choices)])

static uint64_t seed_count(void) {
    const char *setting = getenv("PENROSE_FUZZ_SEEDS");
    return setting ? strtoull(setting, NULL, 10) : 1500;
}

// Near the start or the end of some part of the memory map.
static uint32_t awkward_address(uint64_t *seed) {
    static const uint32_t places[] = {
        0,
        DATA,
        DATA,
        PEN_L1_BYTES,
        PEN_LOCAL_BASE,
        PEN_LOCAL_BASE + 0x1000,
        PEN_LOCAL_BASE + 0x2000,
        PEN_TDMA_BASE,
        PEN_DEBUG_BUS_CTRL,
        PEN_RISC_DEBUG_CONTROL,
        PEN_SOFT_RESET,
        PEN_WALL_CLOCK_LOW,
        PEN_DISABLE_RESET,
        PEN_PC_SNAPSHOT(0),
        PEN_LOCAL_ALIAS(0),
        PEN_LOCAL_ALIAS(5),
        PEN_NOC_REG(0, 0, 0x20),
        PEN_NOC_REG(1, 3, 0x40),
        PEN_NIU_BASE(0) + PEN_NIU_CFG_0,
        PEN_NIU_COUNTER(1, 48),
        PEN_STREAM_REG(63, 0x20),
        PEN_STREAM_REG(0, PEN_STREAM_SPACE_UPDATE),
        PEN_MOP_CFG_BASE,
        PEN_DEST_BASE,
        PEN_REGFILE_BASE,
        PEN_INSTRN_BUF_BASE,
        PEN_PC_BUF_BASE + 0x20,
        PEN_MAILBOX(PEN_TRISC2),
        PEN_TENSIX_CFG_BASE,
        PEN_ARC_MEMORY + 0x400,
        PEN_ARC_MEMORY + PEN_ARC_MEMORY_BYTES,
        PEN_ARC_DOORBELL,
        PEN_ARC_SCRATCH(11),
        0x80000,
        (uint32_t)PEN_BANK_USABLE_BYTES,
    };
    static const uint32_t masks[] = {0, 0, 4, 0x1C, 0x1C, 0x30, 0x3F};
    uint32_t offset = (uint32_t)test_random(seed) & PICK(seed, masks);
    return PICK(seed, places) + (test_random(seed) % 4 ? offset : -offset);
}

static uint32_t awkward_value(uint64_t *seed) {
    static const uint32_t masks[] = {1, 0x1F, 0xFFF, 0xFFFF, 0x8007007F, UINT32_MAX};
    uint32_t value = (uint32_t)test_random(seed) & PICK(seed, masks);
    return test_random(seed) % 8 ? value : ~value;
}

static uint32_t awkward_tile(uint64_t *seed) {
    static const uint32_t tiles[] = {FIRST, FIRST, SECOND, FAR, BANK, PCIE, ARC, PEN_NOC_XY(20, 25)};
    return test_random(seed) % 8 ? PICK(seed, tiles) : (uint32_t)test_random(seed) & PEN_NOC_XY(31, 31);
}

static bool is_finding(const pen_error *err) {
    const char *kinds[] = {"bad_address: ", "misaligned: ", "undefined: ", "unsupported: "};
    for (size_t i = 0; i < PEN_COUNT(kinds); i++)
        if (strncmp(err->message, kinds[i], strlen(kinds[i])) == 0)
            return err->status == PEN_ERR_DEVICE;
    return false;
}

static void expect_done_or_finding(pen_status status, const pen_error *err) {
    if (status != PEN_OK && !is_finding(err))
        fail_msg("%s", err->message);
}

static void emit_random_request(program *p, uint64_t *seed) {
    request r = {.noc = test_random(seed) % 2, .control = (uint32_t)test_random(seed) & 0x2003F};
    bool remote_is_ret = (r.control & (PEN_NOC_CMD_TYPE_MASK | PEN_NOC_CMD_INLINE)) == PEN_NOC_CMD_WRITE;
    uint32_t remote = PEN_NOC_RECTANGLE(awkward_tile(seed), awkward_tile(seed));
    uint64_t far = awkward_address(seed) | (test_random(seed) % 8 ? 0 : test_random(seed) << 32);
    uint64_t near = test_random(seed) % 4 ? DATA + far % PEN_NOC_FLIT_BYTES : awkward_address(seed);
    r.targ_xy = remote_is_ret ? FIRST : remote;
    r.ret_xy = remote_is_ret ? remote : FIRST;
    r.targ = remote_is_ret ? near : far;
    r.ret = remote_is_ret ? far : near;
    r.length = test_random(seed) % 3 ? awkward_value(seed) : 4;
    r.data = awkward_value(seed);
    emit_request(p, r);
}

static void emit_random_access(program *p, uint64_t *seed) {
    static const pen_rv_opcode accesses[] = {PEN_RV_LW, PEN_RV_LW, PEN_RV_SW,      PEN_RV_SW,  PEN_RV_SW,
                                             PEN_RV_LH, PEN_RV_SB, PEN_RV_AMOOR_W, PEN_RV_JALR};
    emit_constant(p, A0, awkward_address(seed));
    emit_constant(p, A1, awkward_value(seed));
    emit(p, PICK(seed, accesses), A2, A0, A1, 0);
}

static void no_program_harms_the_host(void **state) {
    (void)state;
    pen_emu *emu = open_chip("p150", 1);
    for (uint64_t i = 0; i < seed_count(); i++) {
        uint64_t seed = i;
        for (pen_risc risc = 0; risc < PEN_RISC_COUNT; risc++) {
            program p = {0};
            for (unsigned n = 0; n < 6; n++) {
                uint64_t choice = test_random(&seed) % 8;
                if (choice == 0)
                    emit_word(&p, (uint32_t)test_random(&seed));
                else
                    (choice < 4 ? emit_random_request : emit_random_access)(&p, &seed);
            }
            poke(emu, FIRST, PEN_TRISC_RESET_PC_OVERRIDE, 0);
            poke(emu, FIRST, PEN_NCRISC_RESET_PC_OVERRIDE, 0);
            start(emu, FIRST, risc, &p);
        }
        pen_error err;
        for (unsigned calls = 0; calls < 3; calls++)
            expect_done_or_finding(pen_emu_clock(emu, 1, NULL, &err), &err);
        pen_emu_core_state cores[PEN_RISC_COUNT];
        pen_emu_cores(emu, cores, PEN_COUNT(cores));
    }
    pen_emu_close(emu);
}

static void no_access_by_the_host_harms_it(void **state) {
    (void)state;
    static const uint64_t places[] = {
        PEN_SIM_BAR0,
        PEN_SIM_BAR0 + PEN_BAR0_WINDOW_CONFIG,
        PEN_SIM_BAR0 + PEN_BAR0_STRIDED_CONFIG,
        PEN_SIM_BAR0 + PEN_BAR0_NIU1,
        PEN_SIM_BAR2 + 0x100,
        PEN_SIM_BAR2 + PEN_BAR2_IATU,
        PEN_SIM_BAR4,
        PEN_SIM_BAR4 + PEN_BAR4_BYTES - 0x80,
    };
    pen_emu *emu = open_chip("p150", 1);
    for (uint64_t i = 0; i < 20 * seed_count(); i++) {
        uint64_t seed = i;
        uint32_t data[64];
        for (size_t n = 0; n < PEN_COUNT(data); n++)
            data[n] = awkward_value(&seed);
        size_t bytes = test_random(&seed) % 2 ? 4 : test_random(&seed) % sizeof data;
        uint64_t bus_address = PICK(&seed, places) + test_random(&seed) % 64 * 4;
        uint32_t tile = awkward_tile(&seed), address = awkward_address(&seed);
        pen_error err;
        expect_done_or_finding(try_write(emu, tile, address, data, bytes, &err), &err);
        expect_done_or_finding(pen_emu_write(emu, bus_address, data, bytes, &err), &err);
        expect_done_or_finding(pen_emu_read(emu, bus_address, data, bytes, &err), &err);
        expect_done_or_finding(try_read(emu, tile, address, data, bytes, &err), &err);
        expect_done_or_finding(pen_emu_clock(emu, 1, NULL, &err), &err);
    }
    pen_emu_close(emu);
}

// Integer instructions with forward jumps, and loads and stores about the ends of L1 and local RAM; then the registers.
static void emit_random_integer_program(program *p, uint64_t *seed) {
    enum { BODY = 150, BASES = 4 };
    static const uint32_t bases[BASES] = {0, PEN_L1_BYTES - 64, PEN_LOCAL_BASE,
                                          PEN_LOCAL_BASE + PEN_LOCAL_BYTES_MAX - 64};
    for (unsigned reg = 1; reg < 32; reg++)
        emit_constant(p, reg, reg < BASES ? bases[reg] : awkward_value(seed));
    for (uint32_t end = p->count + BODY; p->count < end;) {
        pen_rv_opcode opcode = test_random(seed) % PEN_RV_AMOADD_W;
        pen_rv_format format = pen_rv_row_of(opcode)->format;
        uint32_t rd = test_random(seed) % 32, rs1 = test_random(seed) % 32, imm = awkward_value(seed);
        if (format == PEN_RV_FORMAT_LOAD || format == PEN_RV_FORMAT_STORE) {
            rs1 = 1 + rs1 % (BASES - 1);
            imm = test_random(seed) % 256 ? imm % 64 & ~3U : 61 + imm % 4;
        } else if (format == PEN_RV_FORMAT_BRANCH || format == PEN_RV_FORMAT_JUMP) {
            imm = PEN_MIN(p->count + 1 + imm % 8, end);
        }
        if (opcode != PEN_RV_JALR)
            emit(p, opcode, rd < BASES ? 0 : rd, rs1, test_random(seed) % 32, imm);
    }
    for (unsigned reg = 0; reg < 32; reg++)
        emit(p, PEN_RV_SW, 0, 1, reg, -4 * (reg + 1));
}

static void translated_code_does_what_the_interpreter_does(void **state) {
    (void)state;
    pen_emu *chips[2] = {open_chip("p150", 1)};
    setenv("PENROSE_TRANSLATE", "0", 1);
    chips[1] = open_chip("p150", 1);
    unsetenv("PENROSE_TRANSLATE");
    for (uint64_t i = 0; i < seed_count(); i++) {
        uint64_t seed = i;
        program p = {0};
        emit_random_integer_program(&p, &seed);
        pen_error errors[2] = {0};
        uint8_t ends[2][192];
        for (unsigned n = 0; n < 2; n++) {
            start(chips[n], FIRST, PEN_BRISC, &p);
            expect_done_or_finding(try_settle(chips[n], &errors[n]), &errors[n]);
            EXPECT_OK(try_read(chips[n], FIRST, PEN_L1_BYTES - sizeof ends[n], ends[n], sizeof ends[n], &err));
        }
        assert_string_equal(errors[0].message, errors[1].message);
        assert_memory_equal(ends[0], ends[1], sizeof ends[0]);
    }
    pen_emu_close(chips[0]);
    pen_emu_close(chips[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_program_harms_the_host),
        cmocka_unit_test(no_access_by_the_host_harms_it),
        cmocka_unit_test(translated_code_does_what_the_interpreter_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
