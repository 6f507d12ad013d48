#include "rig.h"

#include "base/error.h"
#include "hw/pcie.h"

enum { MAX_CLOCK_CALLS = 100000, CYCLES_PER_CALL = 1000, WINDOW_BYTES = 1 << PEN_SMALL_WINDOW_BITS };

uint32_t nth_tile(unsigned n) {
    return PEN_NOC_XY(pen_grid_column_x(n % PEN_GRID_COLUMNS), PEN_GRID_FIRST_ROW_Y + n / PEN_GRID_COLUMNS);
}

pen_emu *open_chip(const char *board, unsigned threads) {
    pen_emu *emu = NULL;
    EXPECT_OK(pen_emu_open(&(pen_emu_options){.board = board, .threads = threads}, &emu, &err));
    return emu;
}

// Returns the bus address.
static uint64_t aim(pen_emu *emu, uint32_t tile, uint64_t address) {
    pen_window_config config = {
        .address = address - address % WINDOW_BYTES, .x = PEN_NOC_X(tile), .y = PEN_NOC_Y(tile)};
    uint32_t words[PEN_WINDOW_WORDS];
    pen_window_encode(0, &config, words);
    EXPECT_OK(pen_emu_write(emu, PEN_SIM_BAR0 + pen_window_config_offset(0), words, sizeof words, &err));
    return PEN_SIM_BAR0 + address % WINDOW_BYTES;
}

pen_status try_read(pen_emu *emu, uint32_t tile, uint64_t address, void *data, size_t bytes, pen_error *err) {
    return pen_emu_read(emu, aim(emu, tile, address), data, bytes, err);
}

pen_status try_write(pen_emu *emu, uint32_t tile, uint64_t address, const void *data, size_t bytes, pen_error *err) {
    return pen_emu_write(emu, aim(emu, tile, address), data, bytes, err);
}

uint32_t peek(pen_emu *emu, uint32_t tile, uint64_t address) {
    uint32_t value = 0;
    EXPECT_OK(try_read(emu, tile, address, &value, sizeof value, &err));
    return value;
}

void poke(pen_emu *emu, uint32_t tile, uint64_t address, uint32_t value) {
    EXPECT_OK(try_write(emu, tile, address, &value, sizeof value, &err));
}

pen_status try_settle(pen_emu *emu, pen_error *err) {
    bool idle = false;
    for (unsigned calls = 0; !idle; calls++) {
        assert_true(calls < MAX_CLOCK_CALLS);
        PEN_TRY(pen_emu_clock(emu, CYCLES_PER_CALL, &idle, err));
    }
    return PEN_OK;
}

void settle(pen_emu *emu) {
    EXPECT_OK(try_settle(emu, &err));
}

void emit_word(program *p, uint32_t word) {
    assert_true(p->count < PEN_COUNT(p->words));
    p->words[p->count++] = word;
}

// Each bit of a word gives at most one bit of its immediate, so the decoder can be asked where they go.
static uint32_t place_immediate(pen_rv_format format, uint32_t imm) {
    uint32_t word = 0;
    for (uint32_t bit = 1; bit; bit <<= 1) {
        uint32_t gives = pen_rv_immediate(format, bit);
        word |= imm & gives & -gives ? bit : 0;
    }
    return word;
}

void emit(program *p, pen_rv_opcode opcode, unsigned rd, unsigned rs1, unsigned rs2, uint32_t imm) {
    const pen_rv_row *row = pen_rv_row_of(opcode);
    const char *operands = pen_rv_layout_of(row->format)->operands;
    uint32_t word = row->bits | place_immediate(row->format, strchr(operands, 'a') ? 4 * (imm - p->count) : imm);
    word |= strpbrk(operands, "dD") ? rd << 7 : 0;
    word |= strpbrk(operands, "sSz") ? rs1 << 15 : 0;
    word |= strpbrk(operands, "tT") ? rs2 << 20 : 0;
    emit_word(p, word);
}

void emit_constant(program *p, unsigned rd, uint32_t value) {
    emit(p, PEN_RV_LUI, rd, 0, 0, value + 0x800);
    emit(p, PEN_RV_ADDI, rd, rd, 0, value);
}

void emit_load(program *p, unsigned rd, uint32_t address) {
    emit_constant(p, T0, address);
    emit(p, PEN_RV_LW, rd, T0, 0, 0);
}

void emit_store(program *p, uint32_t address, unsigned rs) {
    emit_constant(p, T0, address);
    emit(p, PEN_RV_SW, 0, T0, rs, 0);
}

void emit_store_constant(program *p, uint32_t address, uint32_t value) {
    emit_constant(p, T1, value);
    emit_store(p, address, T1);
}

void emit_await_at_least(program *p, uint32_t address, unsigned rs) {
    uint32_t top = p->count;
    emit(p, PEN_RV_FENCE, 0, 0, 0, 0);
    emit_load(p, T1, address);
    emit(p, PEN_RV_BLTU, 0, T1, rs, top);
}

void emit_halt(program *p) {
    emit(p, PEN_RV_JAL, ZERO, 0, 0, p->count);
}

void emit_request(program *p, request r) {
    const uint32_t registers[][2] = {
        {PEN_NOC_TARG_ADDR_LO, (uint32_t)r.targ},
        {PEN_NOC_TARG_ADDR_MID, (uint32_t)(r.targ >> 32)},
        {PEN_NOC_TARG_ADDR_HI, r.targ_xy},
        {PEN_NOC_RET_ADDR_LO, (uint32_t)r.ret},
        {PEN_NOC_RET_ADDR_MID, (uint32_t)(r.ret >> 32)},
        {PEN_NOC_RET_ADDR_HI, r.ret_xy},
        {PEN_NOC_AT_LEN_BE, (uint32_t)r.length},
        {PEN_NOC_AT_LEN_BE_1, (uint32_t)(r.length >> 32)},
        {PEN_NOC_AT_DATA, r.data},
        {PEN_NOC_CTRL, r.control},
        {PEN_NOC_CMD_CTRL, 1},
    };
    for (size_t i = 0; i < PEN_COUNT(registers); i++)
        emit_store_constant(p, PEN_NOC_REG(r.noc, 0, registers[i][0]), registers[i][1]);
}

void restart(pen_emu *emu, uint32_t tile, pen_risc risc) {
    uint32_t held = peek(emu, tile, PEN_SOFT_RESET);
    poke(emu, tile, PEN_SOFT_RESET, held | PEN_SOFT_RESET_BIT(risc));
    poke(emu, tile, PEN_SOFT_RESET, held & ~PEN_SOFT_RESET_BIT(risc));
}

void start(pen_emu *emu, uint32_t tile, pen_risc risc, program *p) {
    emit_halt(p);
    EXPECT_OK(try_write(emu, tile, PEN_DEFAULT_RESET_PC(risc), p->words, p->count * sizeof(uint32_t), &err));
    p->count--;
    restart(emu, tile, risc);
}

pen_status try_request(pen_emu *emu, uint32_t tile, request r, pen_error *err) {
    program p = {0};
    emit_request(&p, r);
    start(emu, tile, PEN_BRISC, &p);
    return try_settle(emu, err);
}
