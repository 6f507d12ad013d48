// The three threads at once, as kernels run them: one unpacks tiles, one works on a half of Dest and one packs the
// other half.
#include "tensix.h"

enum { HALF_ROWS = PEN_DEST_ROWS / 2, MAX_TILES = 2, NEXT_PHASE = 5 };

typedef struct {
    source_format formats[2];
    uint32_t instruction; // with no address modifier
    unsigned phases;
} kernel;

typedef struct {
    uint8_t a, a_returns, b, b_returns, dest, dest_returns;
} modifier;

// A product of 32 x 32 tiles takes 16 MVMULs a phase, with these address modifiers.
static const modifier matmul_modifiers[] = {
    {0, 0, 8, 0, 8, 0}, {16, 0, 0, 1, 8, 0}, {0, 1, 32, 1, 8, 0}, {32, 1, 48, 1, 0, 1}, {8, 0, 8, 0, 8, 0}};
static const uint8_t matmul_order[] = {0, 1, 0, 2, 0, 1, 0, 3, 0, 1, 0, 2, 0, 1, 0, NEXT_PHASE};
static const uint8_t elementwise_order[] = {4, 4, 4, 4, 4, 4, 4, NEXT_PHASE};

static kernel pick_kernel(tensix *t) {
    program *p = t->p;
    kernel k = {.phases = between(p, 1, 4)};
    do
        pick_operand_formats(p, k.formats);
    while (k.formats[UNIT_A].out == PEN_DATA_INT8 && !t->dest32);
    uint32_t opcode = PICK(p, PEN_OP_MVMUL, PEN_OP_MVMUL, PEN_OP_MVMUL, PEN_OP_ELWMUL, PEN_OP_ELWADD, PEN_OP_ELWSUB);
    bool adds = opcode == PEN_OP_ELWADD || opcode == PEN_OP_ELWSUB;
    k.instruction = with_opcode(PEN_INSN(ELWADD, .broadcast = opcode == PEN_OP_MVMUL ? 0 : PICK(p, 0, 0, 0, 1, 2, 3),
                                         .add_dst = adds && chance(p, 50)),
                                opcode);
    if (adds)
        k.phases = 1;
    return k;
}

static void set_modifiers(tensix *t) {
    for (unsigned mod = 0; mod < PEN_COUNT(matmul_modifiers); mod++) {
        const modifier *m = &matmul_modifiers[mod];
        SET_THREAD(t, SRCA_INCR, mod, m->a);
        SET_THREAD(t, SRCA_CR, mod, m->a_returns);
        SET_THREAD(t, SRCB_INCR, mod, m->b);
        SET_THREAD(t, SRCB_CR, mod, m->b_returns);
        SET_THREAD(t, DEST_INCR, mod, m->dest);
        SET_THREAD(t, DEST_CR, mod, m->dest_returns);
    }
    SET_THREAD(t, SRCA_CLEAR, NEXT_PHASE, 1);
    SET_THREAD(t, SRCB_CLEAR, NEXT_PHASE, 1);
    SET_THREAD(t, DEST_CLEAR, NEXT_PHASE, 1);
    SET_THREAD(t, FIDELITY_INCR, NEXT_PHASE, 1);
}

static void unpack_operands(tensix *t, const kernel *k) {
    use_thread(t, UNPACK_THREAD);
    unpack_to_src(t, UNIT_A, k->formats[UNIT_A], WHOLE_TILE);
    unpack_to_src(t, UNIT_B, k->formats[UNIT_B], WHOLE_TILE);
}

static void multiply_tiles(tensix *t, const kernel *k) {
    bool is_matmul = pen_opcode(k->instruction) == PEN_OP_MVMUL;
    const uint8_t *order = is_matmul ? matmul_order : elementwise_order;
    unsigned count = is_matmul ? sizeof matmul_order : sizeof elementwise_order;
    use_thread(t, MATH_THREAD);
    ISSUE(t, REPLAY, .load = 1, .index = 16, .count = count);
    for (unsigned i = 0; i < count; i++)
        issue(t, k->instruction | (PEN_INSN(MVMUL, .addr_mod = order[i]) & PEN_OPERAND_BITS));
    uint32_t replay = PEN_INSN(REPLAY, .index = 16, .count = count);
    if (chance(t->p, 50)) {
        issue_repeated(t, replay, replay, k->phases, count);
        ISSUE(t, SETRWC, .mask = PEN_RWC_ALL, .flip = PEN_SRC_BOTH);
        return;
    }
    // The last instruction gives the banks back itself.
    for (unsigned left = k->phases; left; left--)
        issue_expanding(t, PEN_INSN(REPLAY, .index = 16, .count = count - (left == 1)), count);
    issue(t, k->instruction | (PEN_INSN(MVMUL, .addr_mod = NEXT_PHASE, .flip = PEN_SRC_BOTH) & PEN_OPERAND_BITS));
    ISSUE(t, SETRWC, .mask = PEN_RWC_ALL);
}

static void compute_half(tensix *t, const kernel *k, unsigned dest_row) {
    use_thread(t, MATH_THREAD);
    ISSUE(t, SEMWAIT, .conditions = PEN_WHILE_MAX, .sems = 1 << DEST_SEMAPHORE, .block = PEN_BLOCK_ALL);
    reset_row_counters(t, dest_row);
    set_modifiers(t);
    for (unsigned tiles = between(t->p, 1, MAX_TILES); tiles; tiles--)
        PART(t->p) {
            unpack_operands(t, k);
            multiply_tiles(t, k);
        }
    if (chance(t->p, 25))
        PART(t->p) {
            run_sfpu_on_tile(t);
        }
    await_units(t);
    ISSUE(t, SEMPOST, .sems = 1 << DEST_SEMAPHORE);
}

static void pack_half(tensix *t, pen_data_format format, unsigned half) {
    use_thread(t, PACK_THREAD);
    ISSUE(t, SEMWAIT, .conditions = PEN_WHILE_ZERO, .sems = 1 << DEST_SEMAPHORE, .block = PEN_BLOCK_ALL);
    PART(t->p) {
        pack_tile(t, format, half * HALF_ROWS);
    }
    await_units(t);
    if (chance(t->p, 50))
        ISSUE(t, ZEROACC, .mode = PEN_ZEROACC_HALF, .where = half, .dst32 = t->dest32);
    await_units(t);
    ISSUE(t, SEMGET, .sems = 1 << DEST_SEMAPHORE);
}

// The words of configuration that two threads read are written before they part.
static pen_data_format configure_shared(tensix *t, const kernel *k) {
    if (has_narrow_exponents(k->formats[UNIT_A]))
        clear_wide_exponents(t);
    configure_matrix(t, k->formats);
    configure_unpack_format(t, UNIT_A, k->formats[UNIT_A]);
    configure_unpack_format(t, UNIT_B, k->formats[UNIT_B]);
    bool mixed_widths = t->mixed_widths;
    t->mixed_widths = false; // read at the other width, a half of Dest would reach into the other
    pen_data_format format = configure_packer(t);
    t->mixed_widths = mixed_widths;
    ISSUE(t, SEMINIT, .sems = 1 << DEST_SEMAPHORE, .max = 2);
    return format;
}

void pipeline_episode(tensix *t) {
    kernel k = pick_kernel(t);
    use_thread(t, PACK_THREAD);
    pen_data_format format = configure_shared(t, &k);
    fork_threads(t);
    for (unsigned round = 0, rounds = between(t->p, 1, 3); round < rounds; round++) {
        compute_half(t, &k, round % 2 * HALF_ROWS);
        pack_half(t, format, round % 2);
    }
    join_threads(t);
}

// Holds the thread's next instruction back for a while, often with the mutex held.
static void dawdle(tensix *t) {
    bool locks = chance(t->p, 50);
    if (locks)
        ISSUE(t, ATGETM);
    core *c = drain(t);
    end_loop(t->p, c, OUTER, begin_loop(t->p, c, OUTER, between(t->p, 1, 60)));
    if (locks)
        ISSUE(t, ATRELM);
}

// Each instruction that waits for a bank, issued before the bank is ready.
void waiting_episode(tensix *t) {
    program *p = t->p;
    source_format format = t->dest32 ? (source_format){PEN_DATA_FP32, PEN_DATA_TF32, false}
                                     : (source_format){PEN_DATA_BF16, PEN_DATA_BF16, false};
    kernel k = {.formats = {format, format}};
    uint32_t both_valid =
        PEN_INSN(STALLWAIT, .block = PEN_BLOCK_ALL, .conditions = PEN_WAIT_SRCA_VALID | PEN_WAIT_SRCB_VALID);
    uint32_t waiting = PICK(
        p, both_valid, PEN_INSN(MOVA2D, .mode = PEN_MOVE_ROWS), PEN_INSN(MOVB2D, .mode = PEN_MOVB2D_4_ROWS),
        PEN_INSN(MOVB2A, .mode = PEN_MOVE_ROWS, .src_a = 16), PEN_INSN(TRNSPSRCB), PEN_INSN(GMPOOL, .whole_face = 1));
    use_thread(t, PACK_THREAD);
    configure_shared(t, &k);
    fork_threads(t);

    use_thread(t, UNPACK_THREAD);
    dawdle(t);
    unpack_to_src(t, UNIT_A, format, WHOLE_TILE);
    unpack_to_src(t, UNIT_B, format, pen_opcode(waiting) == PEN_OP_GMPOOL ? TILE_OF_ONES : WHOLE_TILE);
    ISSUE(t, UNPACR_NOP, .mode = PEN_UNPACR_NOP_CLEAR, .unpacker = below(p, 2));

    use_thread(t, MATH_THREAD);
    dawdle(t);
    reset_row_counters(t, t->base_row);
    issue(t, waiting);
    issue(t, both_valid);
    ISSUE(t, MOVA2D, .mode = PEN_MOVE_ROWS, .src = 16, .dst = 8);
    ISSUE(t, MOVB2D, .mode = PEN_MOVB2D_4_ROWS, .src = 16, .dst = 16);
    ISSUE(t, CLEARDVALID, .flip = PEN_SRC_BOTH);
    join_threads(t);
}
