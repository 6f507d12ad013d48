#include "tests/driver/program.h"

#include "base/arith.h"
#include "hw/noc.h"
#include "tests/support/test.h"

enum { ZERO = 0, ADDRESS = 5, VALUE = 6, BEFORE = 7 }; // registers
enum { LOAD = 0x03, FENCE = 0x0ff0000f, IMMEDIATE = 0x13, STORE = 0x23, UPPER = 0x37, BRANCH = 0x63, WORD = 2 };
enum { NEVER_WRITTEN = 0x5000 };

static void emit(program *code, uint32_t word) {
    assert_true(code->count < PEN_COUNT(code->words));
    code->words[code->count++] = word;
}

static void add(program *code, uint32_t reg, uint32_t low_bits) {
    emit(code, low_bits << 20 | reg << 15 | reg << 7 | IMMEDIATE);
}

static void set(program *code, uint32_t reg, uint32_t value) {
    emit(code, ((value + 0x800) & 0xfffff000) | reg << 7 | UPPER);
    add(code, reg, value);
}

static void load(program *code, uint32_t reg) {
    emit(code, ADDRESS << 15 | WORD << 12 | reg << 7 | LOAD);
}

static void store(program *code) {
    emit(code, VALUE << 20 | ADDRESS << 15 | WORD << 12 | STORE);
}

static void repeat_if_equal(program *code, uint32_t a, uint32_t b, size_t target) {
    uint32_t back = (uint32_t)(target - code->count) * 4;
    emit(code, (back >> 12 & 1) << 31 | (back >> 5 & 63) << 25 | b << 20 | a << 15 | (back >> 1 & 15) << 8 |
                   (back >> 11 & 1) << 7 | BRANCH);
}

static void await_change(program *code, uint32_t address, uint32_t old) {
    set(code, ADDRESS, address);
    size_t loop = code->count;
    emit(code, FENCE);
    load(code, VALUE);
    repeat_if_equal(code, VALUE, old, loop);
}

void program_store(program *code, uint32_t address, uint32_t value) {
    set(code, ADDRESS, address);
    set(code, VALUE, value);
    store(code);
}

void program_await_nonzero(program *code, uint32_t address) {
    await_change(code, address, ZERO);
}

void program_count_forever(program *code, uint32_t address) {
    set(code, ADDRESS, address);
    set(code, VALUE, 0);
    size_t loop = code->count;
    add(code, VALUE, 1);
    store(code);
    repeat_if_equal(code, ZERO, ZERO, loop);
}

// The low, middle and high words of an address are neighbouring registers.
static void set_noc_address(program *code, uint32_t low_register, pen_xy tile, uint64_t address) {
    program_store(code, PEN_NOC_REG(0, 0, low_register), (uint32_t)address);
    program_store(code, PEN_NOC_REG(0, 0, low_register + 4), (uint32_t)(address >> 32));
    program_store(code, PEN_NOC_REG(0, 0, low_register + 8), PEN_NOC_XY(tile.x, tile.y));
}

static void send(program *code, uint32_t command, uint32_t bytes, uint32_t counter) {
    program_store(code, PEN_NOC_REG(0, 0, PEN_NOC_AT_LEN_BE), bytes);
    program_store(code, PEN_NOC_REG(0, 0, PEN_NOC_CTRL),
                  command | PEN_NOC_CMD_RESP_MARKED | PEN_NOC_CMD_VC_STATIC | PEN_NOC_CMD_STATIC_VC(1));
    set(code, ADDRESS, PEN_NIU_COUNTER(0, counter));
    load(code, BEFORE);
    program_store(code, PEN_NOC_REG(0, 0, PEN_NOC_CMD_CTRL), 1);
    await_change(code, PEN_NIU_COUNTER(0, counter), BEFORE);
}

void program_noc_read(program *code, pen_xy self, uint32_t local, pen_xy tile, uint64_t remote, uint32_t bytes) {
    set_noc_address(code, PEN_NOC_TARG_ADDR_LO, tile, remote);
    set_noc_address(code, PEN_NOC_RET_ADDR_LO, self, local);
    send(code, PEN_NOC_CMD_READ, bytes, PEN_NIU_MST_RD_RESP_RECEIVED);
}

void program_noc_write(program *code, pen_xy self, uint32_t local, pen_xy tile, uint64_t remote, uint32_t bytes) {
    set_noc_address(code, PEN_NOC_TARG_ADDR_LO, self, local);
    set_noc_address(code, PEN_NOC_RET_ADDR_LO, tile, remote);
    send(code, PEN_NOC_CMD_WRITE, bytes, PEN_NIU_MST_WR_ACK_RECEIVED);
}

void program_run(pen_chip *chip, pen_xy tile, program codes[PROGRAM_CORES]) {
    EXPECT_OK(pen_tile_stop(chip, tile, &err));
    EXPECT_OK(pen_l1_write(chip, tile, NEVER_WRITTEN, &(uint32_t){0}, sizeof(uint32_t), &err));
    uint32_t entries[PROGRAM_CORES];
    for (unsigned core = 0; core < PROGRAM_CORES; core++) {
        program code = codes[core];
        program_await_nonzero(&code, NEVER_WRITTEN);
        entries[core] = core * PROGRAM_STRIDE;
        EXPECT_OK(pen_l1_write(chip, tile, entries[core], code.words, code.count * sizeof *code.words, &err));
    }
    EXPECT_OK(pen_tile_start(chip, tile, entries + 1, &err));
}
