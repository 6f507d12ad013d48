// Dest shared without the handshake, read by the SFPU too soon, or used in a way that silicon is not known to survive.
#include "emulator/check/checker.h"
#include "emulator/tensix/matrix/formats.h"
#include "emulator/tensix/pack/plan.h"
#include "emulator/tensix/sfpu/schedule.h"

enum { SFPLOAD_GAP = 3 }; // instructions that must come between a write by the matrix unit and an SFPLOAD of it

typedef struct {
    pen_hazard_checker *checker;
    uint8_t tile;
    pen_tensix_check *state;
    const pen_tensix *tensix;
    const pen_tensix_thread *thread;
} scene;

static bool has_reached(const scene *s, unsigned lane, pen_time time) {
    const pen_unit_work *running = &s->state->running;
    pen_actor actor =
        running->lane < PEN_ACTORS ? (pen_actor){s->tile, running->lane} : pen_check_thread(s->tile, running->thread);
    return pen_order_knows(&s->checker->order, actor, (pen_actor){s->tile, lane}, time);
}

static void report(const scene *s, const pen_unit_work *earlier, const char *problem, unsigned row,
                   const char *reason) {
    pen_report_instruction(s->checker, s->tile, earlier, problem, row, reason);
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

// tt-metal 56073. The vendor's kernels do this all the time, so it is a finding only on a board that is given the
// fault.
#define HANGS "may overlap: on silicon, that is reported to hang when 16-bit Dest is packed to a block float"

static void use_block(const scene *s, unsigned block, bool writes) {
    pen_unit_work *write = &s->state->dest_writes[block], *pack = &s->state->dest_packs[block];
    check_written(s, block);
    if (writes && !follows_write(s, &s->state->block_float_clear))
        report(s, &s->state->block_float_clear, "changes Dest at row", block * BLOCK_ROWS, HANGS);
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

// The ISA pages do not say that the unpacker and the SFPU can be in Dest at once, and tt-llk never lets them.
static void use_dest_alone(const scene *s, pen_unit_work *own, const pen_unit_work *other, unsigned row) {
    if (!follows_write(s, other))
        report(s, other, "uses Dest at row", row, "may overlap: the unpacker and the SFPU must take turns in Dest");
    *own = s->state->running;
}

static void write_by_unpacker(const scene *s, pen_dest_rows rows) {
    for (unsigned row = rows.first; row < rows.first + rows.count; row += PEN_DEST_GROUP_ROWS)
        use_block(s, block_of(row, rows.wide), true);
    if (rows.count)
        use_dest_alone(s, &s->state->dest_unpack, &s->state->sfpu_access, rows.first);
}

static void clear_dest(const scene *s, pen_ZEROACC fields) {
    if (fields.mode < PEN_ZEROACC_HALF)
        return;
    unsigned count = fields.mode == PEN_ZEROACC_HALF ? PEN_DEST_BLOCKS / 2 : PEN_DEST_BLOCKS;
    for (unsigned first = fields.where % 2 * count % PEN_DEST_BLOCKS, i = 0; i < count; i++)
        use_block(s, first + i, true);
    const pen_pack_plan *packed = &s->tensix->packer.plan;
    if (s->checker->emu->bus.board.fault != PEN_BOARD_REPORTED_HANGS || fields.mode != PEN_ZEROACC_HALF ||
        !packed->block_float || packed->wide)
        return;
    for (unsigned block = 0; block < PEN_DEST_BLOCKS; block++)
        if (!follows_write(s, &s->state->dest_writes[block]))
            report(s, &s->state->dest_writes[block], "clears half", fields.where % 2, HANGS);
    s->state->block_float_clear = s->state->running;
}

static unsigned sfpu_block(const scene *s) {
    unsigned format = pen_sfpu_dest_format(s->thread->config, pen_decode_SFPLOAD(s->state->running.instruction).mod0);
    bool stores = pen_opcode(s->state->running.instruction) == PEN_OP_SFPSTORE;
    return block_of(s->state->dest_row, stores ? pen_sfpu_stores_32_bits(format) : pen_sfpu_loads_32_bits(format));
}

// Clearing only marks rows as invalid, and the SFPU sees what they held before (ISA: Dst).
static void check_cleared(const scene *s) {
    const pen_unit_work *running = &s->state->running;
    bool wide =
        pen_sfpu_loads_32_bits(pen_sfpu_dest_format(s->thread->config, pen_decode_SFPLOAD(running->instruction).mod0));
    unsigned row = s->state->dest_row & -PEN_SFPU_ROWS;
    if (pen_dest_valid(&s->tensix->dest, row, wide) % (1U << PEN_SFPU_ROWS) == 0 &&
        pen_check_is_guarded(s->checker, running->pc))
        pen_report_dest_row(s->checker, s->tile, row, "nothing has written since it was cleared");
}

// The chip drops that bit, and ttsim refuses it.
static void check_sfpu_row(const scene *s) {
    if (s->state->dest_row % PEN_SFPU_ODD_COLUMNS && pen_check_is_guarded(s->checker, s->state->running.pc))
        pen_report_dest_row(s->checker, s->tile, s->state->dest_row, "is not the start of a vector");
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

void pen_check_unit_starts(const pen_tile *tile, pen_tensix_check *tensix) {
    const pen_unit_work *running = &tensix->running;
    const pen_tensix_thread *thread = &tile->tensix->threads[running->thread];
    if (running->lane >= PEN_LANE_MATRIX)
        tensix->dest_row = pen_tensix_dest_row(thread, pen_decode_MVMUL(running->instruction).dst);
    else if (running->lane == PEN_LANE_PACKER)
        tensix->pack_counters = thread->adc[PEN_ADC_OF_PACKER][0];
}

void pen_check_unit_ends(pen_hazard_checker *checker, const pen_tile *tile, pen_tensix_check *tensix) {
    const pen_unit_work *running = &tensix->running;
    const scene s = {checker, tile->index, tensix, tile->tensix, &tile->tensix->threads[running->thread]};
    uint32_t instruction = running->instruction;
    switch (pen_opcode(instruction)) {
    case PEN_OP_MVMUL ... PEN_OP_GAPOOL:
    case PEN_OP_MOVA2D:
    case PEN_OP_MOVB2D: write_by_matrix(&s); break;
    case PEN_OP_ZEROACC: clear_dest(&s, pen_decode_ZEROACC(instruction)); break;
    case PEN_OP_SFPLOAD:
        load_by_sfpu(&s);
        check_sfpu_row(&s);
        check_cleared(&s);
        use_dest_alone(&s, &tensix->sfpu_access, &tensix->dest_unpack, tensix->dest_row);
        break;
    case PEN_OP_SFPSTORE:
        check_sfpu_row(&s);
        use_block(&s, sfpu_block(&s), true);
        use_dest_alone(&s, &tensix->sfpu_access, &tensix->dest_unpack, tensix->dest_row);
        break;
    case PEN_OP_PACR:
        if (!pen_decode_PACR(instruction).zero_write && !pen_decode_PACR(instruction).override_thread) {
            const pen_packer *packer = &s.tensix->packer;
            unsigned row = pen_pack_source_row(packer, s.thread->config, &tensix->pack_counters);
            use_block(&s, block_of(row, packer->plan.wide), false);
        }
        break;
    case PEN_OP_UNPACR: write_by_unpacker(&s, s.tensix->unpackers.observed); break;
    default: break;
    }
}
