// Every RISC-V instruction that ttsim has, except the jumps and branches.
#include "data.h"
#include "riscv.h"

typedef enum { REGISTER, UNARY, IMMEDIATE, SHIFT, UPPER, FUSED } operands;

typedef struct {
    const char *name;
    uint32_t base;
    operands form;
} instruction;

#define R(name, funct7, funct3) \
    { name, (uint32_t)(funct7) << 25 | (funct3) << 12 | 0x33, REGISTER }
#define I(name, high, funct3, form) \
    { name, (high) << 20 | (funct3) << 12 | 0x13, form }
#define F(name, funct7, rs2, funct3, form) \
    { name, (uint32_t)(funct7) << 25 | (rs2) << 20 | (funct3) << 12 | 0x53, form }

static const instruction arithmetic[] = {
    R("add", 0, 0),
    R("sub", 32, 0),
    R("sll", 0, 1),
    R("slt", 0, 2),
    R("sltu", 0, 3),
    R("xor", 0, 4),
    R("srl", 0, 5),
    R("sra", 32, 5),
    R("or", 0, 6),
    R("and", 0, 7),
    R("mul", 1, 0),
    R("mulh", 1, 1),
    R("mulhsu", 1, 2),
    R("mulhu", 1, 3),
    R("div", 1, 4),
    R("divu", 1, 5),
    R("rem", 1, 6),
    R("remu", 1, 7),
    R("min", 5, 4),
    R("minu", 5, 5),
    R("max", 5, 6),
    R("maxu", 5, 7),
    R("sh1add", 16, 2),
    R("sh2add", 16, 4),
    R("sh3add", 16, 6),
    R("xnor", 32, 4),
    R("orn", 32, 6),
    R("andn", 32, 7),
    R("rol", 48, 1),
    R("ror", 48, 5),
    R("pack", 4, 4),
    I("addi", 0, 0, IMMEDIATE),
    I("slti", 0, 2, IMMEDIATE),
    I("sltiu", 0, 3, IMMEDIATE),
    I("xori", 0, 4, IMMEDIATE),
    I("ori", 0, 6, IMMEDIATE),
    I("andi", 0, 7, IMMEDIATE),
    I("slli", 0, 1, SHIFT),
    I("srli", 0, 5, SHIFT),
    I("srai", 0x400, 5, SHIFT),
    I("rori", 0x600, 5, SHIFT),
    I("clz", 0x600, 1, UNARY),
    I("ctz", 0x601, 1, UNARY),
    I("cpop", 0x602, 1, UNARY),
    I("sext.b", 0x604, 1, UNARY),
    I("sext.h", 0x605, 1, UNARY),
    I("orc.b", 0x287, 5, UNARY),
    I("rev8", 0x698, 5, UNARY),
    I("brev8", 0x687, 5, UNARY),
    {"lui", RV_LUI, UPPER},
    {"auipc", RV_AUIPC, UPPER},
};

// ttsim takes only the dynamic rounding mode, and for conversions round-to-nearest too.
static const instruction floating[] = {
    F("fadd", 0x00, 0, 7, REGISTER),  F("fsub", 0x04, 0, 7, REGISTER),   F("fmul", 0x08, 0, 7, REGISTER),
    F("fsgnj", 0x10, 0, 0, REGISTER), F("fsgnjn", 0x10, 0, 1, REGISTER), F("fsgnjx", 0x10, 0, 2, REGISTER),
    F("fmin", 0x14, 0, 0, REGISTER),  F("fmax", 0x14, 0, 1, REGISTER),   F("fle", 0x50, 0, 0, REGISTER),
    F("flt", 0x50, 0, 1, REGISTER),   F("feq", 0x50, 0, 2, REGISTER),    F("fcvt.w.s", 0x60, 0, 7, UNARY),
    F("fcvt.w.s", 0x60, 0, 0, UNARY), F("fcvt.wu.s", 0x60, 1, 7, UNARY), F("fcvt.wu.s", 0x60, 1, 0, UNARY),
    F("fcvt.s.w", 0x68, 0, 7, UNARY), F("fcvt.s.w", 0x68, 0, 0, UNARY),  F("fcvt.s.wu", 0x68, 1, 7, UNARY),
    F("fmv.x.w", 0x70, 0, 0, UNARY),  F("fclass", 0x70, 0, 1, UNARY),    F("fmv.w.x", 0x78, 0, 0, UNARY),
    {"fmadd", 0x7043, FUSED},         {"fmsub", 0x7047, FUSED},          {"fnmsub", 0x704b, FUSED},
    {"fnmadd", 0x704f, FUSED},
};

static const struct {
    const char *name;
    uint32_t base, bytes;
    bool stores;
} accesses[] = {
    {"lb", 0x0003, 1, false},  {"lh", 0x1003, 2, false},  {"lw", RV_LW, 4, false}, {"lbu", 0x4003, 1, false},
    {"lhu", 0x5003, 2, false}, {"flw", RV_FLW, 4, false}, {"sb", 0x0023, 1, true}, {"sh", 0x1023, 2, true},
    {"sw", RV_SW, 4, true},    {"fsw", RV_FSW, 4, true},
};

unsigned pick_register(hart *h) {
    return below(h->p, h->registers);
}

void add_to_checksum(hart *h, unsigned reg) {
    emit(h->p, h->c, encode_i(RV_RORI, CHECKSUM, CHECKSUM, 7));
    emit(h->p, h->c, encode_r(RV_ADD, CHECKSUM, CHECKSUM, reg));
}

static uint32_t draw_operands(hart *h, const instruction *i) {
    unsigned rd = pick_register(h), rs1 = pick_register(h), rs2 = pick_register(h);
    uint32_t immediate = awkward_integer(h->p), word = encode_r(i->base, rd, rs1, 0);
    switch (i->form) {
    case FUSED: word |= pick_register(h) << 27; // fall through
    case REGISTER: word |= rs2 << 20; break;
    case IMMEDIATE: word |= immediate << 20; break;
    case SHIFT: word |= immediate % 32 << 20; break;
    case UPPER: word = encode_r(i->base, rd, 0, 0) | (immediate & 0xfffff000); break;
    case UNARY: break;
    }
    note_core(h->p, h->c, "%08x %s %u, %u, %#x", word, i->name, rd, rs1, word >> 20);
    return word;
}

uint32_t draw_arithmetic(hart *h) {
    return draw_operands(h, &ONE_OF(h->p, arithmetic));
}

// Most results are soon overwritten, so some are folded into a register that is not.
static void emit_with_result(hart *h, uint32_t word) {
    emit(h->p, h->c, word);
    if (chance(h->p, 40))
        add_to_checksum(h, word >> 7 & 31);
}

static void emit_arithmetic(hart *h) {
    emit_with_result(h, draw_arithmetic(h));
}

static void emit_floating(hart *h) {
    uint32_t word = draw_operands(h, &ONE_OF(h->p, floating));
    emit_with_result(h, word);
    emit_with_result(h, encode_r(RV_FMV_X_W, VALUE, word >> 7 & 31, 0));
}

static void emit_constant(hart *h) {
    unsigned reg = pick_register(h);
    uint32_t value = chance(h->p, 70) ? awkward_integer(h->p) : awkward_float(h->p, PEN_DATA_FP32);
    note_core(h->p, h->c, "li %u, %#x", reg, value);
    load_constant(h->p, h->c, reg, value);
}

static void emit_access(hart *h) {
    program *p = h->p;
    unsigned kind = below(p, PEN_COUNT(accesses)), reg = pick_register(h), base = SCRATCH;
    uint32_t offset = below(p, SCRATCH_BYTES) & -accesses[kind].bytes;
    uint32_t address = offset + (chance(p, 35) ? h->local : h->scratch);
    if (address >= PEN_LOCAL_BASE || chance(p, 25)) {
        base = ADDRESS;
        offset = below(p, 4096) - 2048;
        load_constant(p, h->c, base, address - offset);
    }
    note_core(p, h->c, "%s %u, [%#x]", accesses[kind].name, reg, address);
    if (accesses[kind].stores)
        emit(p, h->c, encode_s(accesses[kind].base, reg, base, offset));
    else
        emit_with_result(h, encode_i(accesses[kind].base, reg, base, offset));
}

static void emit_atomic(hart *h) {
    program *p = h->p;
    uint32_t operation = PICK(p, 0, 1, 4, 8, 12, 16, 20, 24, 28), ordering = below(p, 4);
    unsigned rd = pick_register(h), rs2 = pick_register(h);
    uint32_t offset = 4 * below(p, SCRATCH_BYTES / 4);
    note_core(p, h->c, "amo%u %u, %u, [%#x]", operation, rd, rs2, h->scratch + offset);
    emit(p, h->c, encode_i(RV_ADDI, ADDRESS, SCRATCH, offset));
    emit_with_result(h, encode_r(RV_AMOADD | operation << 27 | ordering << 25, rd, ADDRESS, rs2));
}

static void emit_system(hart *h) {
    enum { CSRRS = 0x2073, CSRRC = 0x3073, CSRRWI = 0x5073, CFG0_BITS = 0x104000a };
    program *p = h->p;
    uint32_t bits = random_word(p) & CFG0_BITS, word;
    unsigned rd = pick_register(h);
    load_constant(p, h->c, VALUE, bits);
    switch (below(p, 5)) {
    case 0: word = encode_i(RV_FENCE & 0x7f, 0, 0, PICK(p, 0x23, 0x31, 0x33, 0xff)); break;
    case 1: word = encode_i(PICK(p, RV_CSRRW, CSRRC), ZERO, VALUE, CSR_CFG0); break;
    case 2: word = encode_i(CSRRWI, ZERO, bits & 31, CSR_CFG0); break;
    default: word = encode_i(CSRRS, rd, PICK(p, ZERO, VALUE), CSR_CFG0); break;
    }
    note_core(p, h->c, "%08x, a fence or CSR access with %#x", word, bits);
    emit_with_result(h, word);
}

// Each core has streams of its own.
static void emit_stream_access(hart *h) {
    program *p = h->p;
    uint32_t stream = PEN_STREAM_REG(8 * h->c->risc + below(p, 2), 0);
    uint32_t written =
        PICK(p, PEN_STREAM_REMOTE_SRC, PEN_STREAM_BUF_START, PEN_STREAM_BUF_SIZE, PEN_STREAM_SPACE_UPDATE);
    uint32_t read =
        PICK(p, PEN_STREAM_REMOTE_SRC, PEN_STREAM_BUF_START, PEN_STREAM_BUF_SIZE, PEN_STREAM_SPACE_AVAILABLE);
    uint32_t value = awkward_integer(p);
    if (written == PEN_STREAM_REMOTE_SRC)
        value &= PEN_STREAM_REMOTE_SRC_MASK;
    if (written == PEN_STREAM_SPACE_UPDATE)
        value <<= PEN_STREAM_UPDATE_SHIFT;
    note_core(p, h->c, "[%#x] = %#x, then load [%#x]", stream + written, value, stream + read);
    store_constant(p, h->c, stream + written, value);
    load_word(p, h->c, VALUE, stream + read);
    add_to_checksum(h, VALUE);
}

static void emit_register_access(hart *h) {
    uint32_t address = PICK(h->p, PEN_TDMA_CLK_GATE_EN, PEN_DEST_CG_CTRL, PEN_DEBUG_FEATURE_DISABLE);
    note_core(h->p, h->c, "[%#x] = 0", address);
    store_word(h->p, h->c, ZERO, address);
    address = PICK(h->p, PEN_DEBUG_FEATURE_DISABLE, PEN_TRISC_RESET_PC_OVERRIDE, PEN_TRISC_RESET_PC(0),
                   PEN_TRISC_RESET_PC(1), PEN_TRISC_RESET_PC(2));
    note_core(h->p, h->c, "load [%#x]", address);
    load_word(h->p, h->c, VALUE, address);
    add_to_checksum(h, VALUE);
}

static void (*const groups[])(hart *) = {emit_arithmetic, emit_arithmetic, emit_arithmetic,    emit_constant,
                                         emit_access,     emit_access,     emit_floating,      emit_floating,
                                         emit_atomic,     emit_system,     emit_stream_access, emit_register_access};

void pick_instruction_groups(hart *h) {
    h->groups = between(h->p, 1, (1u << PEN_COUNT(groups)) - 1);
    if (chance(h->p, 50))
        h->groups &= random_word(h->p) | 1;
    h->groups |= !h->groups;
}

void emit_instruction(hart *h) {
    groups[pick_bit(h->p, h->groups)](h);
}
