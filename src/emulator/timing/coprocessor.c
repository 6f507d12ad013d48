// The coprocessor's time. A thread starts one instruction a cycle, in order. Each starts once it has been pushed, the
// thread's latest wait lets it through, its unit has room, and the Src banks that it needs have been handed over.
#include "emulator/tensix/sfpu/issue.h"
#include "emulator/timing/queue.h"
#include "emulator/timing/timing.h"

// An instruction that has run and is being given its time.
typedef struct {
    pen_timed_tensix *unit;
    pen_timed_thread *thread;
    pen_timing *timing;
    pen_timed_tile *tile;
    const pen_tensix *tensix;
    const pen_tensix_thread *state;
    uint32_t word;
    uint64_t start;
    uint32_t cycles; // before the thread's next
} instruction;

// The bits of a wait's block mask that hold back an opcode.
#define SYNC(name, opcode, layout) [opcode] = PEN_BLOCK_SYNC,
#define MATRIX(name, opcode, layout) [opcode] = PEN_BLOCK_MATRIX,
#define SFPU(name, opcode, layout) [opcode] = PEN_BLOCK_SFPU,
#define CONFIG(name, opcode, layout) [opcode] = PEN_BLOCK_CONFIG,
#define MISC(name, opcode, layout) [opcode] = PEN_BLOCK_TDMA,
#define THCON(name, opcode, layout) [opcode] = PEN_BLOCK_TDMA | PEN_BLOCK_THCON,
#define PACKER(name, opcode, layout) [opcode] = PEN_BLOCK_TDMA | PEN_BLOCK_PACKER,
#define UNPACKER(name, opcode, layout) [opcode] = PEN_BLOCK_TDMA | PEN_BLOCK_UNPACKER,
static const uint16_t blocked_by[PEN_OPCODES] = {
    PEN_SYNC_INSNS(SYNC) PEN_MATRIX_INSNS(MATRIX) PEN_SFPU_INSNS(SFPU) PEN_CONFIG_INSNS(CONFIG) PEN_MISC_INSNS(MISC)
        PEN_THCON_INSNS(THCON) PEN_PACKER_INSNS(PACKER) PEN_UNPACKER_INSNS(UNPACKER)};

// Semaphores. The n-th get is made possible by the n-th post, and the n-th post by the get `max` before it.

static void change_semaphore(pen_timed_semaphore *semaphore, unsigned value, uint64_t time) {
    while (semaphore->posts - semaphore->gets < value)
        semaphore->posted[semaphore->posts++ % PEN_SEMAPHORE_HISTORY] = time;
    while (semaphore->posts - semaphore->gets > value)
        semaphore->taken[semaphore->gets++ % PEN_SEMAPHORE_HISTORY] = time;
}

static void await_semaphores(const instruction *i, uint64_t *until) {
    pen_SEMWAIT fields = pen_decode_SEMWAIT(i->word);
    PEN_FOR_EACH_BIT (index, fields.sems) {
        const pen_timed_semaphore *semaphore = &i->unit->semaphores[index];
        if (fields.conditions & PEN_WHILE_ZERO)
            pen_delay_until(until, semaphore->posted[semaphore->gets % PEN_SEMAPHORE_HISTORY]);
        if (fields.conditions & PEN_WHILE_MAX)
            pen_delay_until(until,
                            semaphore->taken[(semaphore->posts - i->tensix->sync.max[index]) % PEN_SEMAPHORE_HISTORY]);
    }
}

// Src banks.

static uint64_t *bank_time(const instruction *i, unsigned which, const uint8_t banks[PEN_SRCS]) {
    return &i->unit->bank_changed[which][banks[which]];
}

static void await_units(const instruction *i, uint64_t *until) {
    static const uint16_t conditions_of[PEN_UNITS] = {PEN_WAIT_THCON,  PEN_WAIT_UNPACKER0, PEN_WAIT_UNPACKER1,
                                                      PEN_WAIT_PACKER, PEN_WAIT_MATRIX,    PEN_WAIT_SFPU,
                                                      PEN_WAIT_CONFIG};
    unsigned conditions = pen_decode_STALLWAIT(i->word).conditions;
    for (pen_unit unit = 0; unit < PEN_UNITS; unit++)
        if (conditions & conditions_of[unit])
            pen_delay_until(until, i->thread->done[unit]);
    for (unsigned which = 0; which < PEN_SRCS; which++) {
        if (conditions & PEN_WAIT_SRCA_FREE << which)
            pen_delay_until(until, *bank_time(i, which, i->unit->unpacker_banks));
        if (conditions & PEN_WAIT_SRCA_VALID << which)
            pen_delay_until(until, *bank_time(i, which, i->unit->matrix_banks));
    }
}

// Dates the banks that the instruction has handed to the other side.
static inline void hand_over(const instruction *i, const uint8_t banks[PEN_SRCS], bool to_matrix, uint64_t time) {
    for (unsigned which = 0; which < PEN_SRCS; which++) {
        const pen_src *src = &i->tensix->src[which];
        const pen_src_bank *used = &src->banks[banks[which]];
        if (used != (to_matrix ? src->of_unpacker : src->of_matrix) && used->valid == to_matrix)
            pen_delay_until(bank_time(i, which, banks), time + PEN_T_BANK_HANDOVER);
    }
}

// The units.

static inline void count_load(const instruction *i, pen_unit unit, uint64_t start, uint64_t cycles) {
    pen_load_part part = PEN_LOAD_UNPACKER0 + unit - PEN_UNIT_UNPACKER0;
    i->tile->load[part] += cycles;
    if (PEN_UNLIKELY(i->timing->span_watcher))
        pen_spans_add(i->timing, i->tile->tile->noc0, part, start, cycles);
}

static void time_sync(instruction *i) {
    unsigned opcode = pen_opcode(i->word);
    if (opcode == PEN_OP_STALLWAIT || opcode == PEN_OP_SEMWAIT) {
        pen_delay_until(&i->start, i->thread->gate);
        uint64_t until = i->start;
        (opcode == PEN_OP_SEMWAIT ? await_semaphores : await_units)(i, &until);
        unsigned block = pen_decode_STALLWAIT(i->word).block;
        i->thread->gate = until + PEN_T_WAIT;
        i->thread->gated = block ? block : PEN_BLOCK_MATRIX;
    } else if (opcode == PEN_OP_ATGETM) {
        pen_delay_until(&i->start, i->unit->mutex_released);
    } else if (opcode == PEN_OP_ATRELM) {
        i->unit->mutex_released = i->start + PEN_T_WAIT;
    } else {
        PEN_FOR_EACH_BIT (index, pen_decode_SEMPOST(i->word).sems)
            change_semaphore(&i->unit->semaphores[index], i->tensix->sync.value[index], i->start + 1);
    }
}

static inline void occupy(instruction *i, pen_unit unit, uint32_t latency) {
    pen_delay_until(&i->start, i->unit->free_at[unit]);
    i->unit->free_at[unit] = i->start + i->cycles;
    i->thread->done[unit] = i->start + latency;
    count_load(i, unit, i->start, i->cycles);
}

static unsigned srcs_read(unsigned opcode) {
    switch (opcode) {
    case PEN_OP_MVMUL ... PEN_OP_GAPOOL: return PEN_SRC_BOTH;
    case PEN_OP_MOVA2D: return PEN_SRC_A;
    case PEN_OP_MOVB2A:
    case PEN_OP_MOVB2D:
    case PEN_OP_TRNSPSRCB:
    case PEN_OP_SHIFTXB: return PEN_SRC_B;
    default: return 0;
    }
}

static void time_matrix(instruction *i) {
    unsigned srcs = srcs_read(pen_opcode(i->word));
    uint64_t *dest = &i->unit->dest_ready[i->unit->dest_block];
    PEN_FOR_EACH_BIT (which, srcs)
        pen_delay_until(&i->start, *bank_time(i, which, i->unit->matrix_banks));
    if (srcs == PEN_SRC_BOTH)
        pen_delay_until(&i->start, *dest);
    if (srcs)
        occupy(i, PEN_UNIT_MATRIX, PEN_T_MATRIX_LATENCY);
    if (srcs == PEN_SRC_BOTH)
        *dest = i->start + PEN_T_MATRIX_LATENCY;
    hand_over(i, i->unit->matrix_banks, false, i->start + 1);
}

// The cycles until the last instruction that SFPLOADMACRO has scheduled. They run beside the thread's own, and nothing
// stalls for their results, so they only keep the SFPU from being idle.
static uint32_t scheduled_cycles(const pen_sfpu *sfpu) {
    unsigned delays = 0;
    for (unsigned unit = 0; unit < PEN_SFPU_MACRO_UNITS; unit++)
        delays |= sfpu->schedule.queue[unit].delays;
    return delays ? 32 - __builtin_clz(delays) : 0;
}

static void time_sfpu(instruction *i) {
    unsigned opcode = pen_opcode(i->word);
    pen_sfpu_op op = pen_sfpu_decode(opcode, i->word);
    if (opcode == PEN_OP_SFPLOADMACRO) // it waits as the SFPLOAD that it begins with
        op.vb = op.vc = op.vd_hi << 2 | op.vd_lo;
    bool has_va = (opcode >= PEN_OP_SFPMAD && opcode <= PEN_OP_SFPMUL) || opcode == PEN_OP_SFPMUL24;
    bool is_lookup = opcode == PEN_OP_SFPLUT || opcode == PEN_OP_SFPLUTFP32;
    unsigned late = i->unit->sfpu_result;
    if (opcode != PEN_OP_SFPNOP && (op.vb == late || op.vc == late || (has_va && op.va == late) || is_lookup))
        pen_delay_until(&i->start, i->unit->sfpu_result_at);
    if (opcode == PEN_OP_SFPSWAP || opcode == PEN_OP_SFPSHFT2)
        i->cycles = PEN_T_SFPU_SLOW;
    const pen_sfpu *sfpu = &i->tensix->sfpu;
    occupy(i, PEN_UNIT_SFPU, PEN_T_SFPU_DRAIN + (PEN_UNLIKELY(sfpu->busy) ? scheduled_cycles(sfpu) : 0));
    if (has_va || is_lookup || opcode == PEN_OP_SFPMULI || opcode == PEN_OP_SFPADDI) {
        i->unit->sfpu_result = op.vd;
        i->unit->sfpu_result_at = i->start + PEN_T_SFPU_SLOW;
    }
}

// An unpacker or the packer holds one instruction beside the one at work, which starts `lead` after it was issued at
// the earliest. Returns when the work starts.
static uint64_t begin_work(instruction *i, pen_unit unit, uint32_t lead, uint64_t ready) {
    pen_timed_tensix *units = i->unit;
    if (units->started_at[unit] > i->start + lead)
        i->start = units->started_at[unit] - lead;
    units->started_at[unit] = PEN_MAX(i->start + lead, ready);
    pen_delay_until(&units->started_at[unit], units->free_at[unit]);
    return units->started_at[unit];
}

// Returns when it ends.
static uint64_t end_work(instruction *i, pen_unit unit, uint64_t cycles) {
    pen_timed_tensix *units = i->unit;
    count_load(i, unit, units->started_at[unit], cycles);
    return units->free_at[unit] = units->started_at[unit] + cycles;
}

static void time_unpacker(instruction *i) {
    unsigned which = pen_decode_UNPACR(i->word).unpacker;
    pen_unit unit = PEN_UNIT_UNPACKER0 + which;
    uint64_t start = begin_work(i, unit, PEN_T_UNPACK_FETCH, *bank_time(i, which, i->unit->unpacker_banks)), cycles = 0;
    if (pen_opcode(i->word) == PEN_OP_UNPACR) {
        const pen_adc_channel *adc = i->state->adc[which];
        uint32_t datums = adc[1].now[PEN_AXIS_X] - adc[0].now[PEN_AXIS_X] + 1;
        cycles = pen_l1_unpack(&i->tile->l1, i->timing->calendar.now, start, i->unit->bytes);
        cycles = PEN_MAX(cycles, pen_ceil_div(datums, PEN_T_UNPACK_DATUMS));
        i->cycles = PEN_T_UNPACK_ISSUE;
    }
    i->thread->done[unit] = end_work(i, unit, cycles + PEN_T_UNPACK_GAP);
    hand_over(i, i->unit->unpacker_banks, true, i->thread->done[unit]);
}

// To accumulate, a bank is taken twice: to read, and to write back.
static void time_packer(instruction *i) {
    unsigned accesses = 1 + i->tensix->packer.plan.conversion.recipe.accumulate;
    uint64_t start = begin_work(i, PEN_UNIT_PACKER, 0, 0);
    uint32_t cycles = pen_l1_pack(&i->tile->l1, i->timing->calendar.now, start, accesses * i->unit->bytes);
    cycles = PEN_MAX(cycles, accesses * PEN_T_PACK_LEAST);
    cycles += pen_decode_PACR(i->word).last ? PEN_T_PACK_CLOSE : 0;
    i->thread->done[PEN_UNIT_PACKER] = end_work(i, PEN_UNIT_PACKER, cycles) + PEN_T_PACK_LATENCY;
}

static void time_thcon(instruction *i) {
    unsigned opcode = pen_opcode(i->word);
    if (opcode == PEN_OP_LOADIND || opcode == PEN_OP_LOADREG ||
        (opcode >= PEN_OP_ATINCGET && opcode <= PEN_OP_STOREIND))
        i->cycles = PEN_T_THCON_MEMORY;
    else if (opcode != PEN_OP_SETDMAREG && opcode != PEN_OP_DMANOP)
        i->cycles = PEN_T_THCON;
    i->thread->done[PEN_UNIT_THCON] = i->start + i->cycles;
}

// The thread's queue.

static void leave_queue(instruction *i) {
    const pen_frontend *frontend = &i->state->frontend;
    pen_timed_thread *thread = i->thread;
    uint32_t entry = thread->pushed - (frontend->busy ? frontend->tail - frontend->head + 1 : 0);
    if (thread->started == entry + 1) { // more of the same MOP or replay
        thread->expanded = i->start;
        return;
    }
    if (entry - thread->started >= PEN_PUSH_HISTORY)
        thread->started = entry;
    pen_delay_until(&i->start, *pen_entry_time(thread, entry) + PEN_T_PUSH);
    for (; thread->started != entry + 1; thread->started++)
        *pen_entry_time(thread, thread->started) = i->start - PEN_T_PUSH;
}

static unsigned semaphore_at(uint32_t address) {
    return (address - PEN_PC_BUF_BASE - PEN_PC_BUF_SEMAPHORES) / sizeof(uint32_t);
}

void pen_coprocessor_stored(pen_timed_core *core, uint32_t address) {
    unsigned index = semaphore_at(address);
    if (index < PEN_TENSIX_SEMAPHORES)
        change_semaphore(&core->tile->tensix.semaphores[index], core->tile->tile->tensix->sync.value[index],
                         core->start + PEN_T_PUSH);
}

uint64_t pen_coprocessor_loaded(const pen_timed_core *core, uint32_t address) {
    if (core->core->risc < PEN_TRISC0)
        return 0;
    const pen_timed_tensix *tensix = &core->tile->tensix;
    if (semaphore_at(address) < PEN_TENSIX_SEMAPHORES) {
        const pen_timed_semaphore *semaphore = &tensix->semaphores[semaphore_at(address)];
        return PEN_MAX(semaphore->posted[(semaphore->posts - 1) % PEN_SEMAPHORE_HISTORY],
                       semaphore->taken[(semaphore->gets - 1) % PEN_SEMAPHORE_HISTORY]);
    }
    const pen_timed_thread *thread = &tensix->threads[core->core->risc - PEN_TRISC0];
    if (address != PEN_PC_BUF_BASE + PEN_PC_BUF_TENSIX_SYNC)
        return address == PEN_PC_BUF_BASE + PEN_PC_BUF_MOP_SYNC ? thread->expanded : 0;
    uint64_t idle = PEN_MAX(thread->time, thread->gate);
    for (pen_unit unit = 0; unit < PEN_UNITS; unit++)
        pen_delay_until(&idle, thread->done[unit]);
    return idle;
}

// Stores to stream registers, by which a thread tells the cores how far it has come.

static void make_store(pen_timing *timing, pen_alarm *alarm) {
    pen_message *store = (pen_message *)alarm;
    pen_timed_tile *tile = pen_timed_tile_of(timing, store->packet.tile);
    pen_stream_write(tile->tile, store->packet.own_address, store->packet.control);
    pen_message_free(&timing->network, store);
    tile->unfinished--;
    pen_timing_wake(timing, tile);
}

static bool defer_store(pen_observer *self, pen_tile *tile, uint32_t address, uint32_t value) {
    pen_timing *timing = (pen_timing *)self;
    pen_stream *stream = pen_stream_at(tile, address), before = *stream;
    bool is_valid = pen_stream_write(tile, address, value);
    *stream = before;
    pen_message *store = is_valid ? pen_message_new(&timing->network) : NULL;
    if (!store)
        return false;
    store->alarm.ring = make_store;
    store->packet = (pen_packet){.tile = tile, .own_address = address, .control = value};
    pen_timed_tile *timed = pen_timed_tile_of(timing, tile);
    timed->tensix.store = store;
    timed->unfinished++;
    return true;
}

// The observer.

static void executing(pen_observer *self, pen_tile *tile, unsigned thread, uint32_t word) {
    pen_timed_tensix *unit = &pen_timed_tile_of((pen_timing *)self, tile)->tensix;
    if (blocked_by[pen_opcode(word)] == PEN_BLOCK_SFPU) // which needs none of this
        return;
    for (unsigned which = 0; which < PEN_SRCS; which++) {
        const pen_src *src = &tile->tensix->src[which];
        unit->unpacker_banks[which] = src->of_unpacker != src->banks;
        unit->matrix_banks[which] = src->of_matrix != src->banks;
    }
    unit->bytes = 0;
    if (srcs_read(pen_opcode(word)) == PEN_SRC_BOTH)
        unit->dest_block =
            pen_tensix_dest_row(&tile->tensix->threads[thread], pen_decode_MVMUL(word).dst) / PEN_DEST_BLOCK_ROWS;
}

static void unit_accessed(pen_observer *self, pen_tile *tile, uint32_t address, uint32_t bytes, bool writes) {
    (void)address, (void)writes;
    pen_timed_tile_of((pen_timing *)self, tile)->tensix.bytes += bytes;
}

static void executed(pen_observer *self, pen_tile *tile, unsigned index, uint32_t word) {
    pen_timing *timing = (pen_timing *)self;
    pen_timed_tile *timed = pen_timed_tile_of(timing, tile);
    pen_timed_tensix *unit = &timed->tensix;
    pen_timed_thread *thread = &unit->threads[index];
    instruction i = {unit, thread, timing, timed, tile->tensix, &tile->tensix->threads[index], word, thread->time, 1};
    unsigned class = blocked_by[pen_opcode(word)];
    if (class & thread->gated)
        pen_delay_until(&i.start, thread->gate);
    leave_queue(&i);
    switch (class) {
    case PEN_BLOCK_MATRIX: time_matrix(&i); break;
    case PEN_BLOCK_SFPU: time_sfpu(&i); break;
    case PEN_BLOCK_SYNC: time_sync(&i); break;
    case PEN_BLOCK_TDMA | PEN_BLOCK_UNPACKER: time_unpacker(&i); break;
    case PEN_BLOCK_TDMA | PEN_BLOCK_PACKER: time_packer(&i); break;
    case PEN_BLOCK_TDMA | PEN_BLOCK_THCON: time_thcon(&i); break;
    case PEN_BLOCK_TDMA: hand_over(&i, unit->unpacker_banks, true, i.start); break;
    case PEN_BLOCK_CONFIG: thread->done[PEN_UNIT_CONFIG] = i.start + PEN_T_CONFIG_LATENCY; break;
    default: break;
    }
    thread->time = i.start + i.cycles;
    if (unit->store) {
        pen_calendar_set(&timing->calendar, &unit->store->alarm, thread->time);
        unit->store = NULL;
    }
}

void pen_coprocessor_init(pen_timing *timing) {
    timing->observer.defer_store = defer_store;
    timing->observer.executing = executing;
    timing->observer.executed = executed;
    timing->observer.unit_accessed = unit_accessed;
}
