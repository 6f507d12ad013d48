// Bytes turned into accesses and instructions, leaning towards addresses and encodings that mean something.
#include "fuzz.h"
#include "hw/arc.h"
#include "hw/noc.h"
#include "hw/pcie.h"
#include "tests/emulator/differential/tensix.h"

enum { MAX_ACCESS_BYTES = 1 << 16, MAX_PIECES = 6, PIECE_WORDS = 48, CYCLES = 100, WORD = 2 };

typedef struct {
    uint32_t count, words[MAX_PIECES * PIECE_WORDS + 1];
} code;

// Often small, or near a power of two or the end of L1.
static uint32_t take_value(input *in) {
    uint32_t kind = take(in, 1);
    switch (kind % 8) {
    case 0: return kind / 8;
    case 1: return take(in, 1);
    case 2: return (1u << kind / 8) - take(in, 1) % 3;
    case 3: return (PEN_L1_BYTES >> (kind & 8 ? 4 : 0)) - take(in, 1);
    case 4: return take(in, 2) << kind / 8;
    default: return take(in, 4);
    }
}

static uint32_t take_address(input *in) {
    static const uint32_t bases[] = {0,
                                     PEN_L1_BYTES - 0x100,
                                     PEN_LOCAL_BASE,
                                     PEN_LOCAL_BASE + 0xf00,
                                     PEN_LOCAL_BASE + 0x1f00,
                                     PEN_LOCAL_ALIAS(0),
                                     PEN_LOCAL_ALIAS(PEN_TRISC2) + 0xf00,
                                     PEN_TDMA_BASE,
                                     PEN_DEBUG_BASE,
                                     PEN_DEBUG_BASE + 0x100,
                                     PEN_DEBUG_BUS_CTRL,
                                     PEN_WALL_CLOCK_LOW,
                                     PEN_TRISC_RESET_PC(0),
                                     PEN_PC_SNAPSHOT(0),
                                     PEN_NIU_BASE(0),
                                     PEN_NIU_BASE(1),
                                     PEN_NOC_REG(1, 3, 0),
                                     PEN_STREAM_BASE,
                                     PEN_STREAM_REG(PEN_STREAM_COUNT - 1, 0x400),
                                     PEN_MOP_CFG_BASE,
                                     PEN_DEST_BASE,
                                     PEN_DEST_BASE + 0x7f00,
                                     PEN_REGFILE_BASE,
                                     PEN_INSTRN_BUF_BASE,
                                     PEN_INSTRN_BUF_BASE + 2 * PEN_THREAD_STRIDE,
                                     PEN_PC_BUF_BASE,
                                     PEN_PC_BUF_BASE + PEN_THREAD_STRIDE,
                                     PEN_MAILBOX_BASE,
                                     PEN_MAILBOX(PEN_TRISC2),
                                     PEN_TENSIX_CFG_BASE,
                                     PEN_TENSIX_CFG_BASE + 0x400,
                                     PEN_ARC_MEMORY + 0x300,
                                     PEN_ARC_MEMORY + PEN_ARC_MEMORY_BYTES - 0x100,
                                     PEN_ARC_SCRATCH(0),
                                     PEN_ARC_DOORBELL,
                                     PEN_ARC_MISC_CONTROL,
                                     PEN_BANK_USABLE_BYTES - 0x100,
                                     0xffffff00};
    uint32_t base = TAKE_FROM(in, bases), kind = take(in, 1);
    return base + (kind < 64    ? 4 * (kind % 4)
                   : kind < 128 ? 4 * (kind % 20)
                   : kind < 224 ? 4 * take(in, 1)
                                : take_value(in));
}

static pen_grid_xy take_tile(input *in) {
    static const pen_grid_xy tiles[] = {{2, 2},
                                        {16, 11},
                                        {PEN_GRID_ARC_X, 0},
                                        {PEN_TRANSLATED_DRAM_X, PEN_TRANSLATED_DRAM_Y},
                                        {PEN_TRANSLATED_PCIE_X, PEN_TRANSLATED_PCIE_Y},
                                        {1, PEN_GRID_ETHERNET_Y}};
    uint32_t kind = take(in, 1);
    if (kind < 160)
        return tile_at(0);
    if (kind < 224)
        return TAKE_FROM(in, tiles);
    return (pen_grid_xy){kind, take(in, 1) % 64};
}

static uint32_t take_xy(input *in) {
    pen_grid_xy tile = take_tile(in);
    return PEN_NOC_XY(tile.x % 32, tile.y);
}

// Each row is an opcode and its reserved bits.
#define ROW(name, opcode, layout) {opcode, PEN_RESERVED_##name},
static const uint32_t all_instructions[][2] = {PEN_INSNS(ROW)}, sfpu_instructions[][2] = {PEN_SFPU_INSNS(ROW)};

static uint32_t take_operands(input *in, const uint32_t row[2]) {
    uint32_t kind = take(in, 1), operands = take(in, 3);
    if (kind % 2)
        operands &= take(in, 3);
    return row[0] << PEN_OPCODE_SHIFT | (kind < 240 ? operands & ~row[1] : operands);
}

static uint32_t take_tensix(input *in) {
    return take_operands(in, TAKE_FROM(in, all_instructions));
}

static void append(code *c, uint32_t word) {
    c->words[c->count++] = word;
}

static void append_constant(code *c, unsigned reg, uint32_t value) {
    append(c, encode_upper(reg, value));
    append(c, encode_i(RV_ADDI, reg, reg, value));
}

static void append_store(code *c, uint32_t address, uint32_t value) {
    append_constant(c, VALUE, value);
    append(c, encode_upper(ADDRESS, address));
    append(c, encode_s(RV_SW, VALUE, ADDRESS, address));
}

// Changes one field, and leaves the rest of the configuration as it is.
static void append_config_field(code *c, input *in) {
#define FIELD(name, word, low, width, sections, stride, neighbours) {PEN_CFG_##name, sections, neighbours},
    static const uint32_t fields[][3] = {PEN_CFG_FIELDS(FIELD)};
    const uint32_t *row = TAKE_FROM(in, fields);
    uint32_t which = take(in, 1), value = take_value(in);
    pen_config_field field = PEN_CFG_NEIGHBOUR(PEN_CFG_SECTION(row[0], which % row[1]), which / 16 % row[2]);
    for (unsigned byte = 0; byte < 4; byte++) {
        uint32_t patch =
            PEN_INSN(RMWCIB0, .index = PEN_CFG_WORD(field), .value = PEN_CFG_PLACE(field, value) >> 8 * byte,
                     .mask = PEN_CFG_MASK(field) >> 8 * byte);
        append(c, inline_word(with_opcode(patch, PEN_OP_RMWCIB0 + byte)));
    }
}

// Sets up a macro or the lanes, then runs SFPU instructions while those that the macro scheduled are pending.
static void append_sfpu_burst(code *c, input *in) {
    enum { BACKDOOR = 12 };
    for (unsigned count = take(in, 1) % 12; count; count--) {
        uint32_t kind = take(in, 1), word = take_operands(in, TAKE_FROM(in, sfpu_instructions));
        if (kind % 8 == 0)
            word |= PEN_INSN(SFPMAD, .vd = BACKDOOR) & PEN_OPERAND_BITS;
        else if (kind % 8 == 1)
            word = PEN_INSN(SFPCONFIG, .mod1 = 1, .vd = kind / 16, .imm16 = word & word >> 8);
        else if (kind % 8 == 2)
            word = with_opcode(word & ~PEN_RESERVED_SFPLOADMACRO, PEN_OP_SFPLOADMACRO);
        append(c, inline_word(word));
    }
}

// Half of all addresses are aligned and in L1, or few requests would get past the first check.
static void append_noc_request(code *c, input *in) {
    uint32_t how = take(in, 1), base = PEN_NOC_REG(how % PEN_NOC_COUNT, 0, 0);
    for (unsigned side = 0; side <= PEN_NOC_RET_ADDR_LO; side += PEN_NOC_RET_ADDR_LO) {
        uint32_t kind = take(in, 1), address = take_address(in), start = kind & 2 && kind & 4 ? take_xy(in) : 0;
        append_store(c, base + side + PEN_NOC_TARG_ADDR_LO,
                     kind & 1 ? address : address % PEN_L1_BYTES & -PEN_NOC_FLIT_BYTES);
        append_store(c, base + side + PEN_NOC_TARG_ADDR_MID, kind < 240 ? 0 : take_value(in));
        append_store(c, base + side + PEN_NOC_TARG_ADDR_HI, PEN_NOC_RECTANGLE(start, take_xy(in)));
    }
    append_store(c, base + PEN_NOC_CTRL, how < 224 ? take(in, 1) : take_value(in));
    append_store(c, base + PEN_NOC_AT_LEN_BE, how & 2 ? take(in, 2) : take_value(in));
    append_store(c, base + PEN_NOC_CMD_CTRL, 1);
}

// Any access of any width, with an address that leads somewhere.
static void append_access(code *c, input *in) {
    static const uint8_t opcodes[] = {RV_LW & 0x7f,  RV_SW & 0x7f,     RV_FLW & 0x7f,
                                      RV_FSW & 0x7f, RV_AMOADD & 0x7f, RV_JALR};
    append_constant(c, ADDRESS, take_address(in));
    uint32_t opcode = TAKE_FROM(in, opcodes);
    append(c, encode_r(opcode | (take(in, 1) % 8 ? WORD : take(in, 1) % 8) << 12, 0, ADDRESS, 0));
}

static void append_piece(code *c, input *in) {
    uint32_t kind = take(in, 1), address;
    switch (kind % 16) {
    case 0: append(c, take(in, 4)); break;
    case 1: append(c, (take(in, 4) & (kind & 16 ? 0x43ffffff : UINT32_MAX)) | 3); break;
    case 2: append_access(c, in); break;
    case 3:
    case 4:
        address = take_address(in);
        append_store(c, address, take_value(in));
        break;
    case 5:
        append_store(c, PEN_MOP_CFG_BASE + 4 * (kind / 16 % PEN_MOP_WORDS),
                     take(in, 1) % 2 ? take_tensix(in) : take_value(in));
        break;
    case 6: append_store(c, PEN_REGFILE_BASE + 4 * (kind / 16), take_value(in)); break;
    case 7: append_noc_request(c, in); break;
    case 8:
    case 9: append_config_field(c, in); break;
    case 13: append_sfpu_burst(c, in); break;
    case 10:
        append(c, inline_word(PEN_INSN(SETC16, .index = take(in, 1) % PEN_THD_WORDS, .value = take_value(in))));
        break;
    case 11:
        append(c, inline_word(kind & 16 ? PEN_INSN(SETDVALID, .flip = kind / 32)
                                        : PEN_INSN(CLEARDVALID, .flip = kind / 32)));
        break;
    case 12:
        append(c, inline_word(kind & 16 ? PEN_INSN(PACR, .last = kind / 32)
                                        : PEN_INSN(UNPACR, .last = 1, .multi_context = 1, .unpacker = kind / 32)));
        break;
    default: append(c, inline_word(take_tensix(in))); break;
    }
}

// Restarts one core on new code, which ends by stopping or by starting again. The others run on.
static void run_code(player *chip, input *in) {
    uint32_t how = take(in, 1);
    pen_risc risc = how % 8 < PEN_RISC_COUNT ? how % 8 : PEN_TRISC0;
    pen_grid_xy tile = tile_at(how >= 240);
    code c = {0};
    for (unsigned pieces = 1 + take(in, 1) % MAX_PIECES; pieces; pieces--)
        append_piece(&c, in);
    append(&c, encode_jal(ZERO, how % 31 ? 0 : -4 * c.count));

    place reset = {tile, PEN_SOFT_RESET};
    uint32_t held = PEN_SOFT_RESET_ALL_RISCS;
    transfer(chip, reset, (uint8_t *)&held, NULL, sizeof held);
    held |= PEN_SOFT_RESET_BIT(risc);
    transfer(chip, reset, NULL, (uint8_t *)&held, sizeof held);
    transfer(chip, (place){tile, PEN_DEFAULT_RESET_PC(risc)}, NULL, (uint8_t *)c.words, 4 * c.count);
    held &= ~PEN_SOFT_RESET_BIT(risc);
    transfer(chip, reset, NULL, (uint8_t *)&held, sizeof held);
    chip->clock(CYCLES);
}

// The buffer is exactly as long as the access, so that the address sanitizer sees a byte too many.
static void access_place(player *chip, input *in, place at) {
    uint32_t how = take(in, 1), value = take_value(in);
    uint32_t bytes = how % 4 ? sizeof value : 1 + take_value(in) % MAX_ACCESS_BYTES;
    uint8_t data[bytes];
    for (uint32_t i = 0; i < bytes; i++)
        data[i] = value >> 8 * (i % 4);
    transfer(chip, at, how < 64 ? data : NULL, data, bytes);
}

static uint64_t take_bus_address(input *in) {
    static const uint64_t bases[] = {PEN_SIM_BAR0 + (1 << PEN_SMALL_WINDOW_BITS),
                                     PEN_SIM_BAR0 + (2 << PEN_SMALL_WINDOW_BITS) - 0x100,
                                     PEN_SIM_BAR0 + ((uint64_t)PEN_SMALL_WINDOWS << PEN_SMALL_WINDOW_BITS) - 0x100,
                                     PEN_SIM_BAR0 + PEN_BAR0_WINDOW_CONFIG,
                                     PEN_SIM_BAR0 + PEN_BAR0_STRIDED_CONFIG - 0x60,
                                     PEN_SIM_BAR0 + PEN_BAR0_NIU0,
                                     PEN_SIM_BAR0 + PEN_BAR0_NIU1,
                                     PEN_SIM_BAR0 + PEN_BAR0_BYTES - 0x100,
                                     PEN_SIM_BAR2 + 0x100,
                                     PEN_SIM_BAR2 + 0x100,
                                     PEN_SIM_BAR2 + PEN_BAR2_IATU,
                                     PEN_SIM_BAR2 + PEN_BAR2_IATU + PEN_IATU_REGIONS * PEN_IATU_STRIDE - 0x200,
                                     PEN_SIM_BAR4,
                                     PEN_SIM_BAR4 + 0xffffff00,
                                     PEN_SIM_BAR4 + PEN_BAR4_BYTES - 0x100,
                                     UINT64_MAX - 0xff};
    uint64_t base = TAKE_FROM(in, bases);
    uint32_t kind = take(in, 1);
    return base + (kind < 128 ? 4 * (kind % 12) : kind < 224 ? 4 * take(in, 1) : take_value(in));
}

// Sets any field of a window, and goes through it.
static void use_window(player *chip, input *in) {
    unsigned window = take(in, 1) % PEN_WINDOWS;
    uint32_t end = take_xy(in), start = take_xy(in), flags = take(in, 1), high = flags < 192 ? 0 : take_value(in);
    pen_window_config config = {.address = (uint64_t)high << 32 | take_address(in),
                                .x = PEN_NOC_X(end),
                                .y = PEN_NOC_Y(end),
                                .x_start = PEN_NOC_X(start),
                                .y_start = PEN_NOC_Y(start),
                                .noc = flags,
                                .multicast = flags >> 1,
                                .ordering = flags >> 2,
                                .linked = flags >> 4,
                                .static_vc = flags >> 5};
    aim_window(chip, window, &config);
    access_place(chip, in, (place){{ON_BUS, 0}, window_bus_address(window, config.address)});
}

// Pauses, steps or inspects a core through its debug interface.
static void debug_core(player *chip, input *in) {
    enum { CONTROL = PEN_DEBUG_BASE + 0x80, WRITE_REGISTER = 1 << 16, CORE_SHIFT = 17 };
    uint32_t which = take(in, 1), request = WRITE_REGISTER | which % 8 << CORE_SHIFT;
    const uint32_t values[] = {0, which / 8 % 2 | take(in, 1) % 128, which & 16 ? take_address(in) : take_value(in),
                               take_value(in)};
    for (uint32_t reg = PEN_COUNT(values) - 1; reg; reg--) {
        const uint32_t writes[][2] = {
            {CONTROL + 4, values[reg]}, {CONTROL, request | reg}, {CONTROL, request | reg | 1u << 31}};
        for (unsigned i = 0; i < PEN_COUNT(writes); i++)
            transfer(chip, (place){tile_at(0), writes[i][0]}, NULL, (const uint8_t *)&writes[i][1], sizeof(uint32_t));
    }
}

void take_action(player *chip, input *in) {
    uint32_t kind = take(in, 1), xy;
    switch (kind % 16) {
    case 0:
    case 1: access_place(chip, in, (place){{ON_BUS, 0}, take_bus_address(in)}); break;
    case 2:
    case 3:
        xy = take_xy(in);
        access_place(chip, in, (place){{PEN_NOC_X(xy), PEN_NOC_Y(xy)}, take_address(in)});
        break;
    case 4: use_window(chip, in); break;
    case 5:
        if (kind < 32) {
            uint32_t offset = take_value(in);
            chip->write_config(0, offset, chip->read_config(0, offset) ^ take_value(in));
        }
        chip->clock(take(in, 1));
        break;
    case 6: debug_core(chip, in); break;
    default: run_code(chip, in); break;
    }
}
