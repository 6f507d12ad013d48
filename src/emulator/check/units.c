// Hazards within the coprocessor: Dest shared without the handshake, configuration changed under a running unit, and
// the dependencies that the SFPU does not stall for.
#include <stdio.h>

#include "emulator/check/checker.h"
#include "emulator/tensix/matrix/formats.h"
#include "emulator/tensix/pack/plan.h"
#include "emulator/tensix/sfpu/schedule.h"

enum { SFPLOAD_GAP = 3 }; // instructions that must come between a write by the matrix unit and an SFPLOAD of it

typedef struct {
    pen_checker *checker;
    uint8_t tile;
    pen_tensix_check *state;
    const pen_tensix *tensix;
    const pen_tensix_thread *thread;
} scene;

static pen_actor issuer_of(const scene *s, const pen_unit_work *work) {
    return (pen_actor){s->tile, (uint8_t)(PEN_LANE_THREAD + work->thread)};
}

static bool has_reached(const scene *s, unsigned lane, pen_time time) {
    const pen_unit_work *running = &s->state->running;
    pen_actor actor = running->lane < PEN_ACTORS ? (pen_actor){s->tile, running->lane} : issuer_of(s, running);
    return pen_order_knows(&s->checker->order, actor, (pen_actor){s->tile, lane}, time);
}

static __attribute__((cold)) void report(const scene *s, const pen_unit_work *earlier, const char *problem,
                                         unsigned number, const char *reason) {
    const pen_unit_work *later = &s->state->running;
    const char *name = pen_tensix_instruction_name(earlier->instruction);
    char issued[32];
    snprintf(issued, sizeof issued, "issued that %s", name);
    pen_report_hazard(s->checker, issuer_of(s, later), later->pc, issuer_of(s, earlier), earlier->pc, issued,
                      "%s %s %u, which an earlier %s %s", pen_tensix_instruction_name(later->instruction), problem,
                      number, name, reason);
}

// Dest, in blocks of 16 rows of 16 bits.

enum { BLOCK_ROWS = PEN_DEST_ROWS / PEN_DEST_BLOCKS };

static unsigned block_of(unsigned row, bool wide) {
    return pen_dest_group(row, wide) / 2;
}

// The hardware keeps a thread's own writes and packs in order, and a unit's instructions (ISA: Dst).
static bool follows_write(const scene *s, const pen_unit_work *write) {
    const pen_unit_work *running = &s->state->running;
    return write->thread == running->thread || has_reached(s, write->lane, write->time) ||
           (write->lane == running->lane && has_reached(s, PEN_LANE_THREAD + write->thread, write->time));
}

static void check_written(const scene *s, unsigned block) {
    const pen_unit_work *write = &s->state->dest_writes[block];
    if (!follows_write(s, write))
        report(s, write, "uses Dest at row", block * BLOCK_ROWS, "of another thread may still be writing");
}

static void use_block(const scene *s, unsigned block, bool writes) {
    pen_unit_work *write = &s->state->dest_writes[block], *pack = &s->state->dest_packs[block];
    check_written(s, block);
    if (writes && !has_reached(s, PEN_LANE_PACKER, pack->time))
        report(s, pack, "changes Dest at row", block * BLOCK_ROWS, "may still be reading");
    *(writes ? write : pack) = s->state->running;
    if (writes)
        pack->time = PEN_NEVER;
}

static void write_by_matrix(const scene *s) {
    pen_tensix_check *state = s->state;
    state->matrix_block = block_of(state->dest_row, pen_dest_is_wide(s->thread));
    state->matrix_at = state->threads[state->running.thread].executed;
    use_block(s, state->matrix_block, true);
}

static void write_by_unpacker(const scene *s, pen_dest_rows rows) {
    for (unsigned row = rows.first; row < rows.first + rows.count; row += PEN_DEST_GROUP_ROWS)
        use_block(s, block_of(row, rows.wide), true);
}

static void clear_dest(const scene *s, pen_ZEROACC fields) {
    if (fields.mode < PEN_ZEROACC_HALF)
        return;
    unsigned count = fields.mode == PEN_ZEROACC_HALF ? PEN_DEST_BLOCKS / 2 : PEN_DEST_BLOCKS;
    for (unsigned first = fields.where % 2 * count % PEN_DEST_BLOCKS, i = 0; i < count; i++)
        use_block(s, first + i, true);
}

static unsigned sfpu_block(const scene *s) {
    unsigned format = pen_sfpu_dest_format(s->thread->config, pen_decode_SFPLOAD(s->state->running.instruction).mod0);
    bool stores = pen_opcode(s->state->running.instruction) == PEN_OP_SFPSTORE;
    return block_of(s->state->dest_row, stores ? pen_sfpu_stores_32_bits(format) : pen_sfpu_loads_32_bits(format));
}

// ISA: SFPLOAD, "Instruction scheduling".
static void load_by_sfpu(const scene *s) {
    const pen_tensix_check *state = s->state;
    unsigned block = sfpu_block(s);
    const pen_unit_work *write = &state->dest_writes[block];
    check_written(s, block);
    if (state->threads[state->running.thread].executed - state->matrix_at <= SFPLOAD_GAP &&
        write->lane == PEN_LANE_MATRIX && write->thread == state->running.thread && block == state->matrix_block &&
        !has_reached(s, PEN_LANE_MATRIX, write->time))
        report(s, write, "reads Dest at row", state->dest_row,
               "has not yet written: three instructions must come between");
}

// The SFPU's registers (ISA: SFPMAD, "Instruction scheduling").

// The mask of those that an instruction reads and the stalling logic overlooks.
static unsigned unguarded_reads(pen_sfpu_op op) {
    unsigned vb = 1U << op.vb, vc = 1U << op.vc, vd = 1U << op.vd;
    switch (op.opcode) {
    case PEN_OP_SFPAND:
    case PEN_OP_SFPOR: return vb & ~vc & ~vd;
    case PEN_OP_SFPIADD: return op.mod & PEN_SFPIADD_IMM ? 0 : vd & ~vc;
    case PEN_OP_SFPSHFT: return op.mod & PEN_SFPSHFT_IMM && op.mod & PEN_SFPSHFT_IMM_SHIFTS_VC ? 0 : vd & ~vc;
    case PEN_OP_SFPCONFIG: return !(op.mod & PEN_SFPCONFIG_IMM_IS_VALUE);
    case PEN_OP_SFPSWAP: return op.mod == PEN_SFPSWAP_ALWAYS ? 0 : vc | vd;
    case PEN_OP_SFPSHFT2:
        if (op.mod >= PEN_SFPSHFT2_SHIFT_BY_VC)
            return vb & ~vc & ~vd;
        return op.mod >= PEN_SFPSHFT2_ROTATE_AND_COPY4 ? vc : 0;
    default: return 0;
    }
}

// The mask of the register whose result takes two cycles.
static unsigned slow_result(pen_sfpu_op op) {
    if (pen_sfpu_unit_of(op.opcode) != PEN_SFPU_MAD)
        return 0;
    return op.mod & PEN_SFPMAD_INDIRECT_VD || op.vd >= PEN_LREG_GENERAL_COUNT ? 0 : 1U << op.vd;
}

static void check_sfpu_gap(const scene *s) {
    const pen_tensix_check *state = s->state;
    const pen_unit_work *before = &state->latest[PEN_LANE_SFPU];
    if (before->thread != state->running.thread || state->threads[before->thread].executed - state->sfpu_at != 1)
        return;
    unsigned missed = unguarded_reads(pen_sfpu_decode_any(state->running.instruction));
    if (missed && (missed &= slow_result(pen_sfpu_decode_any(before->instruction))))
        report(s, before, "reads register", (unsigned)__builtin_ctz(missed),
               "has not yet written: the SFPU does not stall for it, so an SFPNOP must come between");
}

// Configuration. Addresses are latched when a transfer starts, but these are read as it goes.

static const struct {
    pen_config_field field;
    uint8_t lane;
} live_fields[] = {
    {PEN_CFG_UNPACK_IN_FORMAT, PEN_LANE_UNPACKER},
    {PEN_CFG_UNPACK_OUT_FORMAT, PEN_LANE_UNPACKER},
    {PEN_CFG_SECTION(PEN_CFG_UNPACK_IN_FORMAT, 1), PEN_LANE_UNPACKER + 1},
    {PEN_CFG_SECTION(PEN_CFG_UNPACK_OUT_FORMAT, 1), PEN_LANE_UNPACKER + 1},
    {PEN_CFG_PACK_IN_FORMAT, PEN_LANE_PACKER},
    {PEN_CFG_PACK_OUT_FORMAT, PEN_LANE_PACKER},
    {PEN_CFG_PACK_READ_32B, PEN_LANE_PACKER},
    {PEN_CFG_PACK_L1_ACC, PEN_LANE_PACKER},
    {PEN_CFG_PACK_EDGE_MASK, PEN_LANE_PACKER},
    {PEN_CFG_RELU_MODE, PEN_LANE_PACKER},
    {PEN_CFG_RELU_THRESHOLD, PEN_LANE_PACKER},
};

// The word that an instruction writes, or PEN_CFG_WORDS. Of a wide write, the first.
static unsigned word_written(uint32_t instruction) {
    switch (pen_opcode(instruction)) {
    case PEN_OP_WRCFG: return PEN_MIN(pen_decode_WRCFG(instruction).index, PEN_CFG_WORDS);
    case PEN_OP_RMWCIB0 ... PEN_OP_RMWCIB3: return PEN_MIN(pen_decode_RMWCIB0(instruction).index, PEN_CFG_WORDS);
    default: return PEN_CFG_WORDS;
    }
}

static void check_config(const scene *s, unsigned word) {
    uint32_t changed = s->state->config_word ^ s->thread->config[word];
    for (unsigned i = 0; i < PEN_COUNT(live_fields); i++) {
        unsigned lane = live_fields[i].lane;
        if (PEN_CFG_WORD(live_fields[i].field) == word && changed & PEN_CFG_MASK(live_fields[i].field) &&
            s->state->configs[lane] == s->thread->config && !has_reached(s, lane, s->state->latest[lane].time))
            report(s, &s->state->latest[lane], "changes configuration word", word, "may still be using");
    }
}

void pen_check_unit_starts(const pen_tile *tile, pen_tensix_check *tensix) {
    const pen_unit_work *running = &tensix->running;
    const pen_tensix_thread *thread = &tile->tensix->threads[running->thread];
    if (running->lane >= PEN_LANE_MATRIX)
        tensix->dest_row = pen_tensix_dest_row(thread, pen_decode_MVMUL(running->instruction).dst);
    else if (running->lane == PEN_LANE_PACKER)
        tensix->pack_counters = thread->adc[PEN_ADC_OF_PACKER][0];
    else if (word_written(running->instruction) < PEN_CFG_WORDS)
        tensix->config_word = thread->config[word_written(running->instruction)];
}

void pen_check_unit_ends(pen_checker *checker, const pen_tile *tile, pen_tensix_check *tensix) {
    pen_unit_work *running = &tensix->running;
    const scene s = {checker, pen_check_index(tile), tensix, tile->tensix, &tile->tensix->threads[running->thread]};
    uint32_t instruction = running->instruction;
    // A unit that has a view may just have published it; the others' work ends by the next tick.
    running->time = checker->order.now + (running->lane >= PEN_ACTORS);
    switch (pen_opcode(instruction)) {
    case PEN_OP_MVMUL ... PEN_OP_GAPOOL:
    case PEN_OP_MOVA2D:
    case PEN_OP_MOVB2D: write_by_matrix(&s); break;
    case PEN_OP_ZEROACC: clear_dest(&s, pen_decode_ZEROACC(instruction)); break;
    case PEN_OP_SFPLOAD: load_by_sfpu(&s); break;
    case PEN_OP_SFPSTORE: use_block(&s, sfpu_block(&s), true); break;
    case PEN_OP_SFPIADD:
    case PEN_OP_SFPSHFT:
    case PEN_OP_SFPAND:
    case PEN_OP_SFPOR:
    case PEN_OP_SFPCONFIG:
    case PEN_OP_SFPSWAP:
    case PEN_OP_SFPSHFT2: check_sfpu_gap(&s); break;
    case PEN_OP_PACR:
        if (!pen_decode_PACR(instruction).zero_write && !pen_decode_PACR(instruction).override_thread) {
            const pen_packer *packer = &s.tensix->packer;
            unsigned row = pen_pack_source_row(packer, s.thread->config, &tensix->pack_counters);
            use_block(&s, block_of(row, packer->plan.wide), false);
        }
        break;
    case PEN_OP_UNPACR: write_by_unpacker(&s, s.tensix->unpackers.observed); break;
    case PEN_OP_UNPACR_NOP: return;
    default:
        if (word_written(instruction) < PEN_CFG_WORDS)
            check_config(&s, word_written(instruction));
    }
    tensix->latest[running->lane] = *running;
    tensix->configs[running->lane] = s.thread->config;
    if (running->lane == PEN_LANE_SFPU)
        tensix->sfpu_at = tensix->threads[running->thread].executed;
}
