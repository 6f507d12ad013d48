// Random work for the matrix unit.
#include "tensix.h"

#define FORMAT(name) (1u << PEN_DATA_##name)
#define WIDE (FORMAT(FP32) | FORMAT(TF32) | FORMAT(BF16) | FORMAT(BFP8) | FORMAT(BFP4))
#define NARROW (FORMAT(FP16) | FORMAT(FP8) | FORMAT(INT8))

enum { MAX_SET_ROW = 15 };

// What holds while a mixture of instructions runs.
typedef struct {
    uint32_t a, b;         // FORMAT() of each operand
    uint32_t b_moved;      // the one that decides how rows move between SrcB and Dest
    bool overridden;       // SrcA's format is, which only moves allow
    bool dest32, int8;     // the matrix unit's mode
    bool keeps_denormals;  // Zero_Flag_disabled_src
    bool phases;           // the fidelity phase may leave 0
    bool ones;             // SrcB is all 1.0, as GMPOOL wants
    uint32_t dest_room;    // rows that an instruction's own field may add without passing the end of Dest
    uint64_t opcodes;      // bits, of those to draw
    unsigned sfpu_percent; // of loads and stores among them
} regime;

static counter_range pick_range(program *p, unsigned grain, unsigned rows, unsigned start, unsigned budget) {
    unsigned most = PICK(p, 0, grain, grain, 2 * grain, 2 * grain, rows - grain);
    return (counter_range){grain, most, PEN_MIN(rows - grain, start + budget * most)};
}

static uint32_t draw_step(program *p, counter_range range, unsigned limit) {
    return range.grain * below(p, PEN_MIN(range.step, limit) / range.grain + 1);
}

static void pick_address_modifier(tensix *t, unsigned mod) {
    program *p = t->p;
    SET_THREAD(t, SRCA_INCR, mod, draw_step(p, t->src_a, PEN_SRC_ROWS));
    SET_THREAD(t, SRCA_CR, mod, chance(p, 20));
    SET_THREAD(t, SRCA_CLEAR, mod, chance(p, 15));
    SET_THREAD(t, SRCB_INCR, mod, draw_step(p, t->src_b, PEN_SRC_ROWS));
    SET_THREAD(t, SRCB_CR, mod, chance(p, 20));
    SET_THREAD(t, SRCB_CLEAR, mod, chance(p, 15));
    bool c_to_cr = chance(p, 15);
    SET_THREAD(t, DEST_INCR, mod, draw_step(p, t->dest, PEN_DEST_ROWS));
    SET_THREAD(t, DEST_C_TO_CR, mod, c_to_cr);
    SET_THREAD(t, DEST_CR, mod, !c_to_cr && chance(p, 20));
    SET_THREAD(t, DEST_CLEAR, mod, !c_to_cr && chance(p, 20));
}

static void clear_address_modifiers(tensix *t) {
    for (unsigned mod = 0; mod < PEN_ADDR_MODS; mod++) {
        set_thread_config(t, PEN_CFG_FIELD(PEN_CFG_WORD(PEN_THD_SRCA_INCR) + mod, 0, 16, 0), 0);
        set_thread_config(t, PEN_CFG_FIELD(PEN_CFG_WORD(PEN_THD_DEST_INCR) + mod, 0, 16, 0), 0);
    }
}

void pick_row_counters(tensix *t, unsigned dest_grain, unsigned budget) {
    program *p = t->p;
    unsigned a_grain = PICK(p, 16, 16, 16, 16, 8, 4), b_grain = PICK(p, 8, 8, 8, 8, 8, 4);
    pen_SETRWC start = {.mask = PEN_RWC_ALL,
                        .src_a = below(p, 16) & -a_grain,
                        .src_b = below(p, 16) & -b_grain,
                        .dst = below(p, 16) & -dest_grain};
    t->src_a = pick_range(p, a_grain, PEN_SRC_ROWS, start.src_a, budget);
    t->src_b = pick_range(p, b_grain, PEN_SRC_ROWS, start.src_b, budget);
    t->dest = pick_range(p, dest_grain, PEN_DEST_ROWS, start.dst, budget);
    clear_address_modifiers(t);
    SET_THREAD(t, DEST_OFFSET, 0, t->base_row);
    for (unsigned mod = 0; mod < PEN_ADDR_MODS; mod++)
        PART(p) {
            pick_address_modifier(t, mod);
        }
    issue(t, pen_encode_SETRWC(start));
}

void reset_row_counters(tensix *t, unsigned dest_row) {
    t->src_a = t->src_b = t->dest = (counter_range){.grain = 16};
    clear_address_modifiers(t);
    SET_THREAD(t, DEST_OFFSET, 0, dest_row);
    ISSUE(t, SETRWC, .mask = PEN_RWC_ALL);
}

void configure_matrix(tensix *t, const source_format formats[2]) {
    SET_THREAD(t, DISABLE_IMPLIED_SRCA_FORMAT, 0, 0);
    SET_THREAD(t, DISABLE_IMPLIED_SRCB_FORMAT, 0, 0);
    SET(t, SRCA_FORMAT_OVERRIDE, 0, 0);
    SET(t, SRCA_FORMAT, 0, formats[UNIT_A].out);
    SET(t, SRCB_FORMAT, 0, formats[UNIT_B].out);
    SET(t, FP32_ENABLED, 0, t->dest32);
    SET(t, SFPU_FP32_ENABLED, 0, t->dest32);
    SET(t, INT8_MATH_ENABLED, 0, formats[UNIT_A].out == PEN_DATA_INT8);
    SET(t, ZERO_FLAG_DISABLED_SRC, 0, 0);
}

// The format that the matrix unit takes an operand for: the one it was unpacked in, or any that the data could have.
static uint32_t pick_told_format(tensix *t, unsigned unit, source_format format, bool *implied) {
    *implied = chance(t->p, 75);
    uint32_t told = format.out;
    if (!has_narrow_exponents(format) && chance(t->p, 40))
        told = pick_bit(t->p, chance(t->p, 80) ? WIDE : FORMAT(INT32) | FORMAT(INT16) | FORMAT(BFP2));
    set_config(t, PEN_CFG_NEIGHBOUR(PEN_CFG_SRCA_FORMAT, unit), told);
    set_thread_config(t, PEN_CFG_AFTER(PEN_THD_DISABLE_IMPLIED_SRCA_FORMAT, unit), !*implied);
    return 1u << (*implied ? format.out : told);
}

static regime pick_regime(tensix *t, const source_format formats[2], bool ones) {
    program *p = t->p;
    configure_matrix(t, formats);
    regime r = {.ones = ones,
                .int8 = formats[UNIT_A].out == PEN_DATA_INT8,
                .overridden = chance(p, 5),
                .keeps_denormals = chance(p, 12),
                .phases = chance(p, 55),
                .sfpu_percent = PICK(p, 0, 0, 0, 20)};
    bool a_implied, b_implied;
    r.a = pick_told_format(t, UNIT_A, formats[UNIT_A], &a_implied);
    r.b = pick_told_format(t, UNIT_B, formats[UNIT_B], &b_implied);
    if (r.overridden) {
        SET(t, SRCA_FORMAT_OVERRIDE, 0, 1);
        SET(t, SRCA_FORMAT_VALUE, 0, formats[UNIT_A].out);
        r.a = 1u << formats[UNIT_A].out;
    }
    r.b_moved = a_implied ? 1u << formats[UNIT_B].out : r.a;
    bool fp32 = t->mixed_widths ? chance(p, 50) : t->dest32;
    r.dest32 = fp32 || r.int8;
    SET(t, FP32_ENABLED, 0, fp32);
    SET(t, ZERO_FLAG_DISABLED_SRC, 0, r.keeps_denormals);
    return r;
}

static bool can_multiply(const regime *r, uint32_t a_formats, uint32_t b_formats) {
    return !r->overridden && (r->a & NARROW ? r->a == r->b : r->a & a_formats && r->b & b_formats);
}

static bool can_move_from_dest(const regime *r, uint32_t format, uint32_t formats) {
    return format & formats && format != (r->dest32 ? FORMAT(FP16) : FORMAT(TF32));
}

// Only tf32 moves to all 32 bits.
static bool can_move_to_dest(const tensix *t, uint32_t format, uint32_t formats) {
    return format & formats && (t->mixed_widths || t->dest32 == (format == FORMAT(TF32)));
}

// The opcodes that ttsim accepts, with any of the fields that draw_matrix gives them.
static uint64_t accepted_opcodes(const tensix *t, const regime *r) {
    unsigned a = t->src_a.grain, b = t->src_b.grain, dest = t->dest.grain;
    bool fits = r->dest_room >= 8, pools = a == 16 && b == 8;
    bool matmul = pools && can_multiply(r, WIDE, WIDE | FORMAT(INT16)) && !r->keeps_denormals;
    bool elementwise = a >= 8 && b == 8 && dest == 8 && fits && can_multiply(r, WIDE | FORMAT(BFP2), ~NARROW);
#define IF(condition, name) ((uint64_t)(bool)(condition) << PEN_OP_##name)
    return IF(matmul && dest == 8, MVMUL) | IF(matmul, GAPOOL) | IF(elementwise, ELWMUL) |
           IF(elementwise && !r->phases, ELWADD) | IF(elementwise && !r->phases, ELWSUB) |
           IF(r->ones && pools && fits && !r->overridden && r->a & WIDE && r->b & WIDE, GMPOOL) |
           IF(a >= 8 && dest == 8 && can_move_to_dest(t, r->a, ~FORMAT(INT8)), MOVA2D) |
           IF(can_move_to_dest(t, r->b_moved, WIDE | FORMAT(INT32) | FORMAT(INT16) | FORMAT(FP16)), MOVB2D) |
           IF(!r->overridden && can_move_from_dest(r, r->a, WIDE | FORMAT(FP16)), MOVD2A) |
           IF(!r->ones && can_move_from_dest(r, r->b_moved, WIDE | FORMAT(FP16) | FORMAT(INT32)), MOVD2B) |
           IF(true, MOVB2A) | IF(true, TRNSPSRCB) | IF(true, ZEROACC) | IF(true, ZEROSRC) | IF(true, SETRWC) |
           IF(true, INCRWC) | IF(true, GATESRCRST);
}

// A multiple of `rows` that keeps that many rows within `room`.
static uint32_t draw_row(program *p, unsigned rows, unsigned room) {
    return rows * below(p, PEN_MIN(room, FOCUS_ROWS) / rows);
}

static uint32_t draw_src_row(program *p, counter_range range, unsigned rows) {
    return draw_row(p, rows, PEN_SRC_ROWS - range.reach);
}

static uint32_t draw_zeroacc(tensix *t, const regime *r, uint32_t mod) {
    program *p = t->p;
    bool dest32 = t->mixed_widths ? chance(p, 50) : t->dest32;
    unsigned faces = dest32 ? 16 : 32; // in half of Dest
    if (chance(p, 8))
        return chance(p, 30) ? PEN_INSN(ZEROACC, .mode = PEN_ZEROACC_ALL, .dst32 = dest32, .addr_mod = mod)
                             : PEN_INSN(ZEROACC, .mode = PEN_ZEROACC_HALF, .dst32 = dest32, .where = below(p, 2),
                                        .addr_mod = mod);
    if (!r->int8 && r->dest_room && chance(p, 50))
        return PEN_INSN(ZEROACC, .mode = PEN_ZEROACC_ROW, .where = draw_row(p, 1, r->dest_room), .addr_mod = mod);
    return PEN_INSN(ZEROACC, .mode = PEN_ZEROACC_16_ROWS, .where = (t->base_row / 16 + below(p, 4)) % faces,
                    .revert = dest32 && chance(p, 30), .dst32 = dest32, .addr_mod = mod);
}

static uint32_t draw_move(tensix *t, const regime *r, uint32_t opcode, uint32_t mod) {
    program *p = t->p;
    uint32_t format = opcode == PEN_OP_MOVA2D ? r->a : r->b_moved;
    bool low = t->mixed_widths && !(format & (NARROW | FORMAT(TF32))) && chance(p, 25);
    uint32_t dst = draw_row(p, 8, FOCUS_ROWS), half = 4 * below(p, 2);
    switch (opcode) {
    case PEN_OP_MOVA2D:
        return PEN_INSN(MOVA2D, .dst = dst, .mode = PEN_MOVE_ROWS, .addr_mod = mod, .src = draw_src_row(p, t->src_a, 8),
                        .dst_lo = low);
    case PEN_OP_MOVB2D: {
        bool eight = t->src_b.grain == 8 && t->dest.grain == 8 && chance(p, 40);
        uint32_t mode = (eight ? PEN_MOVB2D_ROW_TO_8 : PEN_MOVB2D_4_ROWS) | (chance(p, 30) ? PEN_MOVB2D_COLUMN : 0);
        return PEN_INSN(MOVB2D, .dst = dst + (eight ? 0 : half), .mode = mode, .addr_mod = mod,
                        .src = draw_src_row(p, t->src_b, eight ? 8 : 4), .dst_lo = low);
    }
    case PEN_OP_MOVD2A:
        return PEN_INSN(MOVD2A, .dst = dst + half, .mode = PEN_MOVE_ROWS, .addr_mod = mod,
                        .src = draw_row(p, 4, PEN_SRC_ROWS));
    case PEN_OP_MOVD2B:
        return PEN_INSN(MOVD2B, .dst = dst + half, .mode = PICK(p, 0, PEN_MOVE_ROWS, PEN_MOVE_ROWS), .addr_mod = mod,
                        .src = draw_src_row(p, t->src_b, 4), .dst_lo = r->dest32 && format != FORMAT(TF32) && half);
    default:
        return PEN_INSN(MOVB2A, .src_b = draw_src_row(p, t->src_b, 4), .mode = PEN_MOVE_ROWS, .addr_mod = mod,
                        .src_a = draw_src_row(p, t->src_a, 4));
    }
}

static uint32_t draw_counter_change(tensix *t, uint32_t opcode) {
    program *p = t->p;
    pen_SETRWC set = {.mask = below(p, 16),
                      .src_a = draw_step(p, t->src_a, MAX_SET_ROW),
                      .src_b = draw_step(p, t->src_b, MAX_SET_ROW),
                      .dst = draw_step(p, t->dest, MAX_SET_ROW),
                      .cr = below(p, 8)};
    if (opcode == PEN_OP_INCRWC)
        return PEN_INSN(INCRWC, .src_a = set.src_a, .src_b = set.src_b, .dst = set.dst, .cr = set.cr & PEN_RWC_DEST);
    set.cr &= set.mask | PEN_RWC_DEST;
    return pen_encode_SETRWC(set);
}

static uint32_t draw_matrix(tensix *t, const void *context) {
    const regime *r = context;
    program *p = t->p;
    if (chance(p, r->sfpu_percent))
        return draw_sfpu_access(t, PICK(p, PEN_OP_SFPLOAD, PEN_OP_SFPSTORE));
    uint32_t opcode = pick_bit(p, r->opcodes), mod = below(p, PEN_ADDR_MODS);
    switch (opcode) {
    case PEN_OP_MVMUL: return PEN_INSN(MVMUL, .dst = draw_row(p, 8, PICK(p, 8, 16, 64)), .addr_mod = mod);
    case PEN_OP_GAPOOL: return PEN_INSN(GAPOOL, .dst = draw_row(p, 4, FOCUS_ROWS), .addr_mod = mod, .whole_face = 1);
    case PEN_OP_GMPOOL: return PEN_INSN(GMPOOL, .dst = draw_row(p, 4, r->dest_room), .addr_mod = mod, .whole_face = 1);
    // With denormals kept, ttsim adds a wrapped mantissa to Dest for 0 + -0. The ISA pages leave that mode undefined.
    case PEN_OP_ELWADD:
    case PEN_OP_ELWSUB:
    case PEN_OP_ELWMUL:
        return with_opcode(PEN_INSN(ELWADD, .dst = draw_row(p, 8, r->dest_room), .addr_mod = mod,
                                    .broadcast = PICK(p, 0, 0, 0, 1, 2, 3),
                                    .add_dst = opcode != PEN_OP_ELWMUL && chance(p, 50) && !r->keeps_denormals),
                           opcode);
    case PEN_OP_ZEROACC: return draw_zeroacc(t, r, mod);
    case PEN_OP_ZEROSRC:
        if (!r->ones && chance(p, 10))
            return PEN_INSN(ZEROSRC, .srcs = PEN_SRC_BOTH, .both_banks = 1);
        return PEN_INSN(ZEROSRC, .srcs = r->ones ? PEN_SRC_A : between(p, PEN_SRC_A, PEN_SRC_BOTH), .matrix_bank = 1);
    case PEN_OP_SETRWC:
    case PEN_OP_INCRWC: return draw_counter_change(t, opcode);
    case PEN_OP_TRNSPSRCB: return PEN_INSN(TRNSPSRCB);
    case PEN_OP_GATESRCRST: return PEN_INSN(GATESRCRST, .srcs = below(p, 4));
    default: return draw_move(t, r, opcode, mod);
    }
}

// A few opcodes at a time reach deeper than all at once, where those that clear would undo the others.
static uint64_t pick_opcodes(program *p, uint64_t accepted) {
    uint64_t arithmetic = accepted & ~(-1ull << PEN_OP_GATESRCRST) & -1ull << PEN_OP_MVMUL, chosen = 0;
    if (accepted & IF(true, GMPOOL))
        chosen = IF(true, GMPOOL);
    else if (accepted & IF(true, MVMUL) && chance(p, 40))
        chosen = IF(true, MVMUL);
    else if (arithmetic && chance(p, 80))
        chosen = 1ull << pick_bit(p, arithmetic);
    for (unsigned more = below(p, 5) + !chosen; more; more--)
        chosen |= 1ull << pick_bit(p, accepted);
    return chosen;
}

static void run_mixture(tensix *t, regime *r) {
    program *p = t->p;
    unsigned budget = PICK(p, 20, 20, 20, 30, 60);
    pick_row_counters(t, PICK(p, 8, 8, 8, 8, 8, 4), budget);
    for (unsigned mod = 0; r->phases && mod < PEN_ADDR_MODS; mod++) {
        SET_THREAD(t, FIDELITY_INCR, mod, PICK(p, 0, 0, 1, 1, 2, 3));
        SET_THREAD(t, FIDELITY_CLEAR, mod, chance(p, 15));
    }
    unsigned offset = chance(p, 80) ? t->base_row : 0;
    SET_THREAD(t, DEST_OFFSET, 0, offset);
    r->dest_room = PEN_DEST_ROWS - PEN_MIN(offset + t->dest.reach, PEN_DEST_ROWS);
    r->opcodes = pick_opcodes(p, accepted_opcodes(t, r));
    issue_mixture(t, draw_matrix, r, budget);
}

static void release_banks(tensix *t, uint32_t srcs) {
    if (style(t->p, 2))
        ISSUE(t, SETRWC, .flip = srcs);
    else
        ISSUE(t, CLEARDVALID, .flip = srcs);
}

// Flips without giving the banks back, which needs both to be valid.
static void visit_other_banks(tensix *t, regime *r) {
    uint32_t srcs = between(t->p, PEN_SRC_A, PEN_SRC_BOTH);
    SET_THREAD(t, KEEP_SRCA_VALID, 0, 1);
    SET_THREAD(t, KEEP_SRCB_VALID, 0, 1);
    ISSUE(t, SETRWC, .flip = srcs);
    run_mixture(t, r);
    ISSUE(t, SETRWC, .flip = srcs);
    SET_THREAD(t, KEEP_SRCA_VALID, 0, 0);
    SET_THREAD(t, KEEP_SRCB_VALID, 0, 0);
}

static void pick_episode_formats(tensix *t, source_format formats[2], bool ones) {
    do {
        pick_operand_formats(t->p, formats);
        if (!has_narrow_exponents(formats[UNIT_A]) && chance(t->p, 15))
            formats[below(t->p, 2)] = (source_format){PEN_DATA_BFP2, PEN_DATA_BFP2, false};
        else if (!has_narrow_exponents(formats[UNIT_A]) && chance(t->p, 10))
            formats[below(t->p, 2)] = (source_format){PEN_DATA_INT16, PEN_DATA_INT16, false};
    } while (ones ? has_narrow_exponents(formats[UNIT_A])
                  : formats[UNIT_A].out == PEN_DATA_INT8 && !t->dest32 && !t->mixed_widths);
    if (ones)
        formats[UNIT_B] = (source_format){PEN_DATA_BF16, PEN_DATA_BF16, false};
}

void matrix_episode(tensix *t) {
    program *p = t->p;
    bool ones = chance(p, 10);
    source_format formats[2];
    pick_episode_formats(t, formats, ones);
    if (has_narrow_exponents(formats[UNIT_A]))
        clear_wide_exponents(t);
    unsigned banks = PICK(p, 1, 1, 1, 2);
    for (unsigned i = 0; i < banks; i++) {
        unpack_shape shape = chance(p, 75) ? WHOLE_TILE : ANY_SHAPE;
        unpack_to_src(t, UNIT_A, formats[UNIT_A], shape);
        unpack_to_src(t, UNIT_B, formats[UNIT_B], ones ? TILE_OF_ONES : shape);
    }
    if (chance(p, 50))
        use_thread(t, below(p, PEN_TENSIX_THREADS));
    ISSUE(t, STALLWAIT, .block = PEN_BLOCK_ALL, .conditions = PEN_WAIT_SRCA_VALID | PEN_WAIT_SRCB_VALID);
    for (; banks; banks--) {
        for (unsigned i = between(p, 1, 2); i; i--)
            PART(p) {
                regime r = pick_regime(t, formats, ones);
                if (banks == 2 && chance(p, 50))
                    visit_other_banks(t, &r);
                run_mixture(t, &r);
            }
        release_banks(t, PEN_SRC_BOTH);
    }
}

// Unpacks one operand and shows all of its bank in Dest. No move takes int8, nor fp8 or bfp2 from SrcB; they are
// moved as if they were fp16 and bf16, which loses nothing.
static void copy_through_src(tensix *t, unsigned unit, source_format format, unpack_shape shape) {
    unpack_to_src(t, unit, format, shape);
    source_format moved = format;
    if (format.out == PEN_DATA_INT8 || (unit == UNIT_B && format.out == PEN_DATA_FP8))
        moved.out = PEN_DATA_FP16;
    else if (unit == UNIT_B && format.out == PEN_DATA_BFP2)
        moved.out = PEN_DATA_BF16;
    else if (t->dest32 && !has_narrow_exponents(format))
        moved.out = PEN_DATA_TF32;
    configure_matrix(t, (source_format[]){moved, moved});
    SET_THREAD(t, DISABLE_IMPLIED_SRCA_FORMAT, 0, moved.out != format.out);
    SET_THREAD(t, DISABLE_IMPLIED_SRCB_FORMAT, 0, moved.out != format.out);
    SET(t, ZERO_FLAG_DISABLED_SRC, 0, chance(t->p, 70));
    reset_row_counters(t, t->base_row);

    unsigned rows = unit == UNIT_A ? 8 : 4;
    SET_THREAD(t, SRCA_INCR, 0, rows);
    SET_THREAD(t, SRCB_INCR, 0, rows);
    SET_THREAD(t, DEST_INCR, 0, rows);
    uint32_t move =
        unit == UNIT_A ? PEN_INSN(MOVA2D, .mode = PEN_MOVE_ROWS) : PEN_INSN(MOVB2D, .mode = PEN_MOVB2D_4_ROWS);
    issue_repeated(t, move, move, PEN_SRC_ROWS / rows, 1);
    release_banks(t, 1u << unit);
}

static source_format pick_format_for_dest(tensix *t) {
    source_format format;
    do
        format = pick_source_format(t->p);
    while (!t->mixed_widths && (t->dest32 ? has_narrow_exponents(format) : format.out == PEN_DATA_TF32));
    return format;
}

void fill_dest(tensix *t) {
    if (t->dest32) {
        unpack_to_dest(t, WHOLE_TILE);
        return;
    }
    pen_data_format format = PICK(t->p, PEN_DATA_BF16, PEN_DATA_BF16, PEN_DATA_FP16);
    copy_through_src(t, UNIT_A, (source_format){format, format, false}, WHOLE_TILE);
}

void unpack_episode(tensix *t) {
    if ((t->dest32 || t->mixed_widths) && chance(t->p, 30)) {
        unpack_to_dest(t, ANY_SHAPE);
        return;
    }
    unsigned unit = chance(t->p, 60) ? UNIT_A : UNIT_B;
    copy_through_src(t, unit, pick_format_for_dest(t), ANY_SHAPE);
}
