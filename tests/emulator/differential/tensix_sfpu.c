// Random work for the SFPU.
#include "hw/tensix_sfpu.h"
#include "tensix.h"

enum { ALL_LANES = PEN_SFPENCC_IMM_ENABLE | PEN_SFPENCC_IMM_FLAGS, FIRST_TEMPLATE = 12 };
enum { DEST_INDEX = 1 << PEN_SFPU_LANE_DEST_INDEX, REVERSE_SWAP = 1 << PEN_SFPU_LANE_REVERSE_SWAP };

// What ttsim accepts of an instruction with the usual layout. Modes are the values of mod1, as hexadecimal digits.
static const struct {
    uint8_t opcode;
    enum { NEITHER, VD, VC, VD_VC } registers;
    const char *modes, *immediate_modes;
    uint8_t immediate_bits; // of imm12, that may be set in those modes
} operations[] = {
    {PEN_OP_SFPMAD, VD_VC, "0123", "0123", 8},
    {PEN_OP_SFPADD, VD_VC, "0123", "0123", 8},
    {PEN_OP_SFPMUL, VD_VC, "01", "01", 8},
    {PEN_OP_SFPMULI, VD, "0", "", 0},
    {PEN_OP_SFPADDI, VD, "0", "", 0},
    {PEN_OP_SFPDIVP2, VD_VC, "01", "01", 8},
    {PEN_OP_SFPEXEXP, VD_VC, "012a", "", 0},
    {PEN_OP_SFPEXMAN, VD_VC, "01", "", 0},
    {PEN_OP_SFPIADD, VD_VC, "01245689a", "01245689a", 12},
    {PEN_OP_SFPSHFT, VD_VC, "012357", "1357", 12},
    {PEN_OP_SFPSETCC, VC, "0246", "", 0},
    {PEN_OP_SFPMOV, VD_VC, "0128", "", 0},
    {PEN_OP_SFPABS, VD_VC, "01", "", 0},
    {PEN_OP_SFPAND, VD_VC, "01", "1", 4},
    {PEN_OP_SFPOR, VD_VC, "01", "1", 4},
    {PEN_OP_SFPNOT, VD_VC, "0", "", 0},
    {PEN_OP_SFPLZ, VD_VC, "024", "", 0},
    {PEN_OP_SFPSETEXP, VD_VC, "012", "1", 8},
    {PEN_OP_SFPSETMAN, VD_VC, "01", "", 0},
    {PEN_OP_SFPSETSGN, VD_VC, "01", "1", 1},
    {PEN_OP_SFPCOMPC, NEITHER, "0", "", 0},
    {PEN_OP_SFPTRANSP, NEITHER, "0", "", 0},
    {PEN_OP_SFPXOR, VD_VC, "0", "", 0},
    {PEN_OP_SFPSTOCHRND, VD_VC, "12367", "12367", 4},
    {PEN_OP_SFPNOP, NEITHER, "0", "", 0},
    {PEN_OP_SFPCAST, VD_VC, "03", "", 0},
    {PEN_OP_SFPSWAP, VD_VC, "01239", "", 0},
    {PEN_OP_SFPSHFT2, VD_VC, "345", "5", 4},
    {PEN_OP_SFPLUTFP32, VD, "2", "", 0},
    {PEN_OP_SFPLE, VD_VC, "18", "", 0},
    {PEN_OP_SFPGT, VD_VC, "18", "", 0},
    {PEN_OP_SFPMUL24, VD_VC, "01", "01", 8},
    {PEN_OP_SFPARECIP, VD_VC, "0", "", 0},
    {PEN_OP_SFPLUT, VD, "0", "", 0},
    {PEN_OP_SFPLOADI, VD, "01248a", "", 0},
    {PEN_OP_SFPENCC, NEITHER, "0a", "", 0},
};

typedef struct {
    uint64_t operations; // bits, of the rows to draw
    bool predicated;     // flags choose the lanes
    bool indexed;        // registers 4 to 7 follow the swaps of 0 to 3, and only loads may write them
    unsigned access_percent;
} regime;

uint32_t draw_sfpu_access(tensix *t, uint32_t opcode) {
    enum {
        WIDE_LOADS = 1 << PEN_SFPU_FMT_FP32 | 1 << PEN_SFPU_FMT_INT32 | 1 << PEN_SFPU_FMT_INT32_SM,
        WIDE_STORES = WIDE_LOADS | 1 << PEN_SFPU_FMT_HI16 | 1 << PEN_SFPU_FMT_LO16,
        NARROW = 1 << PEN_SFPU_FMT_BF16 | 1 << PEN_SFPU_FMT_UINT16 | 1 << PEN_SFPU_FMT_LO16_ONLY |
                 1 << PEN_SFPU_FMT_HI16_ONLY,
        IMPLIED = 1 << PEN_DATA_FP32 | 1 << PEN_DATA_FP16 | 1 << PEN_DATA_BF16 | 1 << PEN_DATA_BFP8 |
                  1 << PEN_DATA_BFP4 | 1 << PEN_DATA_INT16,
    };
    program *p = t->p;
    bool wide = t->mixed_widths ? chance(p, 50) : t->dest32;
    uint32_t format = pick_bit(p, !wide ? NARROW : opcode == PEN_OP_SFPLOAD ? WIDE_LOADS : WIDE_STORES);
    if (chance(p, 35) && (t->dest32 || IMPLIED >> pen_config_get(t->config, PEN_CFG_SRCB_FORMAT) & 1))
        format = PEN_SFPU_FMT_SRCB;
    pen_SFPLOAD fields = {.imm10 = 2 * below(p, FOCUS_ROWS / 2),
                          .addr_mod = below(p, PEN_ADDR_MODS),
                          .mod0 = format,
                          .vd = below(p, chance(p, 90) ? PEN_LREG_GENERAL_COUNT : FIRST_TEMPLATE)};
    return with_opcode(pen_encode_SFPLOAD(fields), opcode);
}

static uint32_t draw_source_register(program *p) {
    return below(p, chance(p, 75) ? PEN_LREG_GENERAL_COUNT : 16);
}

// Narrows the usual fields to what ttsim accepts of this opcode.
static void fit_operands(program *p, const regime *r, uint32_t opcode, pen_SFPIADD *f) {
    uint32_t va = draw_source_register(p), vb = draw_source_register(p);
    switch (opcode) {
    case PEN_OP_SFPADD: *(chance(p, 50) ? &va : &vb) = PEN_LREG_ONE; // fall through
    case PEN_OP_SFPMAD: f->imm12 = va << 4 | vb; break;
    case PEN_OP_SFPMUL:
    case PEN_OP_SFPMUL24:
        f->imm12 = va << 4 | vb;
        f->vc = PEN_LREG_ZERO;
        break;
    case PEN_OP_SFPDIVP2: f->imm12 |= f->imm12 & 0x80 ? 0xf00 : 0; break; // sign-extended
    case PEN_OP_SFPMOV: f->vc = f->mod1 == PEN_SFPMOV_FROM_SPECIAL ? PEN_SFPU_CONFIG_PRNG : f->vc; break;
    case PEN_OP_SFPSWAP:
        f->vc %= r->indexed ? 4 : 16;
        f->vd = r->indexed ? f->vd : va % FIRST_TEMPLATE;
        break;
    case PEN_OP_SFPENCC: f->imm12 = f->mod1 ? r->predicated | (chance(p, 80) ? PEN_SFPENCC_IMM_FLAGS : 0) : 0; break;
    default: break;
    }
}

static uint32_t draw_operation(tensix *t, const regime *r) {
    program *p = t->p;
    unsigned row = pick_bit(p, r->operations);
    uint32_t opcode = operations[row].opcode;
    char mode = operations[row].modes[below(p, strlen(operations[row].modes))];
    pen_SFPIADD f = {.mod1 = mode <= '9' ? mode - '0' : mode - 'a' + 10,
                     .vd = operations[row].registers & VD ? below(p, r->indexed ? 4 : PEN_LREG_GENERAL_COUNT) : 0,
                     .vc = operations[row].registers & VC ? draw_source_register(p) : 0};
    if (strchr(operations[row].immediate_modes, mode))
        f.imm12 = awkward_integer(p) % (1u << operations[row].immediate_bits);
    fit_operands(p, r, opcode, &f);
    switch (opcode) {
    case PEN_OP_SFPMULI: return PEN_INSN(SFPMULI, .vd = f.vd, .imm16 = awkward_float(p, PEN_DATA_BF16));
    case PEN_OP_SFPADDI: return PEN_INSN(SFPADDI, .vd = f.vd, .imm16 = awkward_float(p, PEN_DATA_BF16));
    case PEN_OP_SFPLOADI:
        return PEN_INSN(SFPLOADI, .vd = f.vd, .mod0 = f.mod1, .imm16 = awkward_float(p, PEN_DATA_BF16));
    case PEN_OP_SFPLUT: return PEN_INSN(SFPLUT, .vd = f.vd, .mod0 = PEN_SFPLUT_SIGN_RETAIN);
    case PEN_OP_SFPSETCC:
    case PEN_OP_SFPCOMPC:
        if (!r->predicated)
            return PEN_INSN(SFPNOP);
        // fall through
    default: return with_opcode(pen_encode_SFPIADD(f), opcode);
    }
}

static uint32_t draw_sfpu(tensix *t, const void *context) {
    const regime *r = context;
    if (chance(t->p, r->access_percent))
        return draw_sfpu_access(t, PICK(t->p, PEN_OP_SFPLOAD, PEN_OP_SFPSTORE));
    return draw_operation(t, r);
}

static uint64_t operation_bit(uint32_t opcode) {
    unsigned row = 0;
    while (operations[row].opcode != opcode)
        row++;
    return 1ull << row;
}

static uint64_t pick_operations(program *p) {
    uint64_t chosen = chance(p, 30) ? operation_bit(PEN_OP_SFPMAD) : 0;
    for (unsigned count = PICK(p, 1, 2, 4, 8, 40); count; count--)
        chosen |= 1ull << below(p, PEN_COUNT(operations));
    return chosen;
}

static void set_lanes(tensix *t, uint32_t how) {
    ISSUE(t, SFPENCC, .mod1 = PEN_SFPENCC_ENABLE_FROM_IMM | PEN_SFPENCC_FLAGS_FROM_IMM, .imm2 = how);
}

static void broadcast(tensix *t, uint32_t value) {
    ISSUE(t, SFPLOADI, .mod0 = PEN_SFPLOADI_UPPER, .imm16 = value >> 16);
    ISSUE(t, SFPLOADI, .mod0 = PEN_SFPLOADI_LOWER, .imm16 = value);
}

static void set_lane_config(tensix *t, uint32_t value) {
    bool immediate = style(t->p, 2);
    if (!immediate)
        broadcast(t, value);
    ISSUE(t, SFPCONFIG, .vd = PEN_SFPU_CONFIG_LANE, .mod1 = immediate, .imm16 = immediate ? value : 0);
}

// Sets a constant, or some of SFPLOADMACRO's state, which must have no other effect.
static void configure_sfpu(tensix *t) {
    program *p = t->p;
    broadcast(t, awkward_float(p, PEN_DATA_FP32));
    switch (below(p, 8)) {
    case 0: ISSUE(t, SFPCONFIG, .vd = PEN_LREG_CONST0, .mod1 = PEN_SFPCONFIG_IMM_IS_VALUE); break;
    case 1: ISSUE(t, SFPCONFIG, .vd = below(p, PEN_SFPU_CONFIG_MACRO_MISC)); break;
    case 2:
        ISSUE(t, SFPCONFIG, .mod1 = PEN_SFPCONFIG_IMM_IS_VALUE,
              .vd = between(p, PEN_SFPU_CONFIG_SEQUENCE0, PEN_SFPU_CONFIG_MACRO_MISC), .imm16 = below(p, 0x1000));
        break;
    case 3: ISSUE(t, SFPMAD, .vd = FIRST_TEMPLATE + below(p, 4), .va = below(p, 16)); break;
    default: ISSUE(t, SFPCONFIG, .vd = between(p, PEN_LREG_CONST0, PEN_LREG_CONST3)); break;
    }
}

// Moves all 32 bits of a register, in one access or two.
static void move_register(tensix *t, uint32_t opcode, unsigned reg, unsigned address) {
    for (unsigned half = 0; half < (t->dest32 ? 1 : 2); half++) {
        uint32_t format = t->dest32 ? PEN_SFPU_FMT_INT32 : PEN_SFPU_FMT_LO16_ONLY + half;
        issue(t, with_opcode(PEN_INSN(SFPLOAD, .vd = reg, .mod0 = format, .imm10 = address + 2 * half), opcode));
    }
}

static void load_registers(tensix *t) {
    reset_row_counters(t, t->base_row);
    for (unsigned reg = 0; reg < PEN_LREG_GENERAL_COUNT; reg++)
        PART(t->p) {
            if (t->dest32 || chance(t->p, 30))
                move_register(t, PEN_OP_SFPLOAD, reg, 4 * below(t->p, FOCUS_ROWS / 4));
            else
                ISSUE(t, SFPLOAD, .vd = reg, .mod0 = PEN_SFPU_FMT_BF16, .imm10 = 2 * below(t->p, FOCUS_ROWS / 2));
        }
}

// Shows the flags, then every register, in rows after those that the program works on.
static void store_registers(tensix *t) {
    enum { ROWS = 4 * (PEN_LREG_GENERAL_COUNT + 2), PLACES = 4 };
    reset_row_counters(t, t->base_row + FOCUS_ROWS + ROWS * (t->register_dumps++ % PLACES));
    move_register(t, PEN_OP_SFPSTORE, PEN_LREG_0_8373, 4 * PEN_LREG_GENERAL_COUNT);
    set_lanes(t, ALL_LANES);
    for (unsigned reg = 0; reg < PEN_LREG_GENERAL_COUNT; reg++)
        PART(t->p) {
            move_register(t, PEN_OP_SFPSTORE, reg, 4 * reg);
        }
}

static void run_nested(tensix *t, const regime *r, unsigned depth) {
    program *p = t->p;
    unsigned budget = chance(p, 95) ? 24 : MAX_EXPANSION;
    issue_mixture(t, draw_sfpu, r, budget);
    if (depth == 3 || !chance(p, 35))
        return;
    PART(p) {
        unsigned pushes = depth == 0 && chance(p, 20) ? PEN_SFPU_FLAG_STACK_DEPTH - 2 : 1;
        for (unsigned i = 0; i < pushes; i++) {
            ISSUE(t, SFPPUSHC);
            ISSUE(t, SFPGT, .mod1 = PEN_SFPCOMPARE_SET_CC, .vd = below(p, 4), .vc = draw_source_register(p));
        }
        run_nested(t, r, depth + 1);
        for (unsigned i = 0; i < pushes; i++)
            ISSUE(t, SFPPOPC);
    }
}

void sfpu_episode(tensix *t) {
    program *p = t->p;
    regime r = {.operations = pick_operations(p),
                .predicated = chance(p, 80),
                .indexed = chance(p, 8),
                .access_percent = PICK(p, 0, 20, 40, 70)};
    pen_data_format implied =
        PICK(p, PEN_DATA_BF16, PEN_DATA_FP16, PEN_DATA_FP16, PEN_DATA_FP32, PEN_DATA_BFP8, PEN_DATA_INT16);
    configure_matrix(t, (source_format[]){{implied, implied, false}, {implied, implied, false}});
    if (chance(p, 20))
        SET(t, PRNG_SEED, 0, random_word(p));
    for (unsigned i = below(p, 3); i; i--)
        PART(p) {
            configure_sfpu(t);
        }
    uint32_t lane_config = (r.indexed ? DEST_INDEX : 0) | (chance(p, 15) ? REVERSE_SWAP : 0);
    if (lane_config) {
        set_lane_config(t, lane_config);
        r.operations |= operation_bit(PEN_OP_SFPSWAP);
    }
    load_registers(t);
    if (!r.predicated)
        set_lanes(t, PICK(p, 0, PEN_SFPENCC_IMM_FLAGS));
    pick_row_counters(t, 2, MAX_EXPANSION);
    run_nested(t, &r, 0);
    store_registers(t);
    if (lane_config)
        set_lane_config(t, 0);
}

// As a kernel does it: the same few operations on each 32 datums of the tile at the Dest offset.
void run_sfpu_on_tile(tensix *t) {
    program *p = t->p;
    regime r = {.operations = pick_operations(p) | operation_bit(PEN_OP_SFPMAD), .predicated = true};
    uint32_t format = t->dest32 ? PEN_SFPU_FMT_FP32 : PEN_SFPU_FMT_BF16;
    unsigned count = between(p, 1, 8), loaded = below(p, 4);
    SET_THREAD(t, DEST_INCR, 7, 2);
    ISSUE(t, REPLAY, .load = 1, .count = count + 3);
    ISSUE(t, SFPLOAD, .vd = loaded, .mod0 = format, .addr_mod = 6);
    uint32_t last = 0;
    for (unsigned i = 0; i < count; i++)
        issue(t, last = draw_operation(t, &r));
    ISSUE(t, SFPENCC);
    ISSUE(t, SFPSTORE, .vd = pen_decode_SFPMAD(last).vd % PEN_LREG_GENERAL_COUNT, .mod0 = format, .addr_mod = 7);
    uint32_t replay = PEN_INSN(REPLAY, .count = count + 3);
    issue_repeated(t, replay, replay, TILE_DATUMS / PEN_SFPU_LANES, count + 3);
}
