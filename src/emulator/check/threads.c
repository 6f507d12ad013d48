// How the Tensix threads and their units are ordered with the cores and each other (ISA: STALLWAIT, ManualTTSync).
//
// A thread issues its instructions in order, but does not wait for a unit to finish them unless it is told to.
#include "emulator/check/checker.h"

// The lane that runs an instruction, if not its thread's, and the bits of a STALLWAIT that hold it back.
typedef struct {
    uint8_t lane;
    uint16_t blocked_by;
} unit;

#define MATRIX(name, opcode, layout) [opcode] = {PEN_LANE_MATRIX, PEN_BLOCK_MATRIX},
#define SFPU(name, opcode, layout) [opcode] = {PEN_LANE_SFPU, PEN_BLOCK_SFPU},
#define PACKER(name, opcode, layout) [opcode] = {PEN_LANE_PACKER, PEN_BLOCK_TDMA | PEN_BLOCK_PACKER},
#define UNPACKER(name, opcode, layout) [opcode] = {PEN_LANE_UNPACKER, PEN_BLOCK_TDMA | PEN_BLOCK_UNPACKER},
#define MISC(name, opcode, layout) [opcode] = {0, PEN_BLOCK_TDMA},
#define THCON(name, opcode, layout) [opcode] = {0, PEN_BLOCK_TDMA | PEN_BLOCK_THCON},
#define CONFIG(name, opcode, layout) [opcode] = {0, PEN_BLOCK_CONFIG},
#define SYNC(name, opcode, layout) \
    [opcode] = {0, (opcode) == PEN_OP_STALLWAIT || (opcode) == PEN_OP_SEMWAIT ? PEN_BLOCK_ALL : PEN_BLOCK_SYNC},
// clang-format off
static const unit units[PEN_OPCODES] = {
    PEN_MATRIX_INSNS(MATRIX) PEN_SFPU_INSNS(SFPU) PEN_PACKER_INSNS(PACKER) PEN_UNPACKER_INSNS(UNPACKER)
    PEN_MISC_INSNS(MISC) PEN_THCON_INSNS(THCON) PEN_CONFIG_INSNS(CONFIG) PEN_SYNC_INSNS(SYNC)
};
// clang-format on

enum { DEFAULT_WAIT = PEN_WAIT_THCON | PEN_WAIT_UNPACKER0 | PEN_WAIT_UNPACKER1 | PEN_WAIT_PACKER };

_Static_assert((int)PEN_PUSHES > PEN_QUEUE_ENTRIES, "every queued instruction has its push");

// `actor` waits for the units in `lanes` to finish what the thread gave them.
static void drain(pen_hazard_checker *checker, pen_actor actor, pen_thread_check *thread, uint32_t lanes) {
    PEN_FOR_EACH_BIT (lane, lanes & thread->working) {
        if (lane < PEN_ACTORS)
            pen_order_catch_up(&checker->order, actor, lane);
        else
            pen_order_advance(&checker->order, actor, lane, pen_order_tick(&checker->order));
    }
    thread->working &= ~lanes;
    if (lanes >> actor.lane & 1)
        thread->loading = 0;
}

static void end_stall(pen_hazard_checker *checker, pen_actor actor, pen_tensix_check *tensix,
                      pen_thread_check *thread) {
    uint32_t wait = thread->stall_wait;
    drain(checker, actor, thread,
          !!(wait & PEN_WAIT_UNPACKER0) << PEN_LANE_UNPACKER |
              !!(wait & PEN_WAIT_UNPACKER1) << (PEN_LANE_UNPACKER + 1) | !!(wait & PEN_WAIT_PACKER) << PEN_LANE_PACKER |
              !!(wait & PEN_WAIT_MATRIX) << PEN_LANE_MATRIX | !!(wait & PEN_WAIT_SFPU) << PEN_LANE_SFPU);
    if (wait & (PEN_WAIT_SRCA_FREE | PEN_WAIT_SRCB_FREE))
        pen_check_acquire(checker, actor, tensix->banks_freed);
    if (wait & (PEN_WAIT_SRCA_VALID | PEN_WAIT_SRCB_VALID))
        pen_check_acquire(checker, actor, tensix->banks_filled);
    if (wait & PEN_WAIT_THCON)
        thread->loading = 0;
    if (wait & PEN_WAIT_RISC_WRITES)
        pen_check_config_arrived(tensix, PEN_TRISC0 + actor.lane - PEN_LANE_THREAD);
    thread->stall_block = 0;
}

// Instructions.

static void follow_push(pen_hazard_checker *checker, pen_actor actor, pen_thread_check *thread,
                        const pen_frontend *frontend) {
    uint32_t count = thread->pushed + (frontend->busy ? frontend->head - frontend->tail : 1);
    if (count == thread->followed)
        return;
    thread->followed = count;
    if (thread->mop.push && !thread->mop.passed && (int32_t)(count - thread->mop.push) > 0)
        thread->mop.passed = pen_order_tick(&checker->order);
    __auto_type push = &thread->pushes[(count - 1) % PEN_PUSHES];
    pen_order_follow(&checker->order, actor, (pen_actor){actor.tile, (uint8_t)push->lane}, push->time);
}

void pen_check_executing(pen_observer *self, pen_tile *tile, unsigned thread, uint32_t instruction) {
    pen_hazard_checker *checker = (pen_hazard_checker *)self;
    pen_actor actor = pen_check_thread(tile->index, thread);
    pen_tensix_check *tensix = &checker->tiles[actor.tile].tensix;
    pen_thread_check *state = &tensix->threads[thread];
    const pen_frontend *frontend = &tile->tensix->threads[thread].frontend;
    unit runner = units[pen_opcode(instruction)];
    follow_push(checker, actor, state, frontend);
    if (state->stall_block & runner.blocked_by)
        end_stall(checker, actor, tensix, state);
    unsigned lane = runner.lane ? runner.lane : actor.lane;
    if (lane == PEN_LANE_UNPACKER)
        lane += pen_decode_UNPACR(instruction).unpacker;
    if (lane >= PEN_LANE_UNPACKER && lane < PEN_ACTORS) {
        pen_actor worker = {actor.tile, (uint8_t)lane};
        pen_order_catch_up(&checker->order, worker, actor.lane);
        if (lane != PEN_LANE_PACKER)
            pen_check_acquire(checker, worker, tensix->banks_freed);
    }
    tensix->running = (pen_unit_work){.pc = frontend->pc, .instruction = instruction, .thread = thread, .lane = lane};
    pen_check_unit_starts(tile, tensix);
    pen_check_config_starts(tile, tensix);
}

static pen_record *record_access(pen_hazard_checker *checker, uint8_t tile, uint32_t address, uint32_t bytes,
                                 pen_use use) {
    const pen_unit_work *running = &checker->tiles[tile].tensix.running;
    return PEN_CHECK_RECORD(checker, .pc = running->pc, .address = address, .bytes = bytes,
                            .actor = {tile, running->lane}, .use = use, .memory = tile);
}

void pen_check_unit_accessed(pen_observer *self, pen_tile *tile, uint32_t address, uint32_t bytes, bool writes) {
    pen_hazard_checker *checker = (pen_hazard_checker *)self;
    uint8_t index = tile->index;
    const pen_unit_work *running = &checker->tiles[index].tensix.running;
    pen_actor actor = {index, running->lane};
    if (pen_niu_owns(address)) {
        if (!writes)
            pen_check_niu_load(checker, actor, NULL, NULL, address);
    } else if (address >= PEN_L1_BYTES) {
        tile->cores[PEN_TRISC0 + running->thread].gives_way |= writes; // as after its own store
        if (writes)
            pen_check_register_writing(checker, actor, address);
        else
            pen_check_register_read(checker, actor, NULL, NULL, address);
    } else if (!writes) {
        pen_check_read(checker, record_access(checker, index, address, bytes,
                                              actor.lane < PEN_ISSUERS ? PEN_USE_LOAD : PEN_USE_UNPACK));
    } else if (bytes > 0) {
        bool adds = pen_opcode(running->instruction) == PEN_OP_ATINCGET;
        pen_use use = actor.lane == PEN_LANE_PACKER ? PEN_USE_PACK : adds ? PEN_USE_AMO : PEN_USE_STORE;
        pen_order_publish(&checker->order, actor);
        pen_record *write = record_access(checker, index, address, bytes, use);
        pen_check_write(checker, write);
        if (adds)
            pen_check_acquire(checker, actor, write->previous);
    }
}

static void acquire_all_but(pen_hazard_checker *checker, pen_actor actor, pen_time signal, int latest) {
    for (const pen_record *write; latest-- > 0 && (write = pen_check_find(checker, signal)) != NULL;)
        signal = write->previous;
    pen_check_acquire(checker, actor, signal);
}

// A wait would have ended without the posts or gets that took the semaphore past its condition, so it learns nothing
// from them.
static void await_semaphores(pen_hazard_checker *checker, pen_actor actor, pen_SEMWAIT wait) {
    const pen_sync_unit *sync = &checker->emu->array.tiles[actor.tile].tensix->sync;
    PEN_FOR_EACH_BIT (index, wait.sems) {
        const pen_semaphore_check *semaphore = &checker->tiles[actor.tile].tensix.semaphores[index];
        pen_check_acquire(checker, actor, semaphore->inits);
        if (wait.conditions & PEN_WHILE_ZERO)
            acquire_all_but(checker, actor, semaphore->posts, sync->value[index] - 1);
        if (wait.conditions & PEN_WHILE_MAX)
            acquire_all_but(checker, actor, semaphore->gets, sync->max[index] - sync->value[index] - 1);
    }
}

static void synchronise(pen_hazard_checker *checker, pen_actor actor, pen_tensix_check *tensix, uint32_t instruction) {
    pen_thread_check *thread = &tensix->threads[actor.lane - PEN_LANE_THREAD];
    unsigned opcode = pen_opcode(instruction);
    switch (opcode) {
    case PEN_OP_SEMINIT:
    case PEN_OP_SEMPOST:
    case PEN_OP_SEMGET:
        PEN_FOR_EACH_BIT (index, pen_decode_SEMPOST(instruction).sems) {
            pen_semaphore_check *semaphore = &tensix->semaphores[index];
            pen_check_release(checker, actor,
                              opcode == PEN_OP_SEMPOST  ? &semaphore->posts
                              : opcode == PEN_OP_SEMGET ? &semaphore->gets
                                                        : &semaphore->inits);
        }
        break;
    case PEN_OP_SEMWAIT: await_semaphores(checker, actor, pen_decode_SEMWAIT(instruction)); break;
    case PEN_OP_STALLWAIT: {
        pen_STALLWAIT stall = pen_decode_STALLWAIT(instruction);
        thread->stall_block = stall.block ? stall.block : PEN_BLOCK_MATRIX;
        thread->stall_wait = stall.conditions ? stall.conditions : DEFAULT_WAIT;
        break;
    }
    case PEN_OP_FLUSHDMA: drain(checker, actor, thread, (1U << PEN_ACTORS) - 1); break;
    case PEN_OP_ATGETM: pen_check_acquire(checker, actor, tensix->mutexes); break;
    case PEN_OP_ATRELM: pen_check_release(checker, actor, &tensix->mutexes); break;
    case PEN_OP_SETDVALID: pen_check_release(checker, actor, &tensix->banks_filled); break;
    default: break;
    }
}

static bool gives_banks_back(uint32_t instruction) {
    return pen_opcode(instruction) >= PEN_OP_MVMUL && pen_decode_MVMUL(instruction).flip;
}

static bool hands_bank_over(uint32_t instruction) {
    return pen_opcode(instruction) == PEN_OP_UNPACR ? pen_decode_UNPACR(instruction).flip
                                                    : pen_decode_UNPACR_NOP(instruction).flip;
}

void pen_check_executed(pen_observer *self, pen_tile *tile, unsigned thread, uint32_t instruction) {
    pen_hazard_checker *checker = (pen_hazard_checker *)self;
    pen_actor actor = pen_check_thread(tile->index, thread);
    pen_tensix_check *tensix = &checker->tiles[actor.tile].tensix;
    pen_thread_check *state = &tensix->threads[thread];
    uint8_t lane = tensix->running.lane;
    state->working |= 1U << lane;
    state->executed++;
    if (lane == actor.lane) {
        synchronise(checker, actor, tensix, instruction);
    } else if (lane == PEN_LANE_MATRIX) {
        if (state->banks_seen != tensix->banks_filled && pen_opcode(instruction) != PEN_OP_ZEROACC &&
            pen_opcode(instruction) != PEN_OP_ZEROSRC)
            pen_check_acquire(checker, actor, state->banks_seen = tensix->banks_filled);
        if (gives_banks_back(instruction))
            pen_check_release(checker, actor, &tensix->banks_freed);
    } else if (lane < PEN_LANE_PACKER && hands_bank_over(instruction)) {
        pen_check_release(checker, (pen_actor){actor.tile, lane}, &tensix->banks_filled);
    }
    // A unit that has a view may just have published it; the others' work ends by the next tick.
    tensix->running.time = checker->order.now + (lane >= PEN_ACTORS);
    if (lane >= PEN_LANE_UNPACKER)
        pen_check_unit_ends(checker, tile, tensix);
    if (lane < PEN_ACTORS)
        pen_check_config_ends(checker, tile, tensix);
    pen_check_spacing(checker, actor.tile, tensix);
    state->previous = tensix->running;
}

// The cores' accesses.

// A TRISC has its own thread's buffers, and BRISC has all three.
static unsigned thread_at(pen_actor core, uint32_t offset) {
    return core.lane >= PEN_TRISC0 ? (unsigned)core.lane - PEN_TRISC0 : offset / PEN_THREAD_STRIDE % PEN_TENSIX_THREADS;
}

// The thread whose queue a store goes to, if any.
static pen_thread_check *queue_at(pen_hazard_checker *checker, pen_actor core, uint32_t address) {
    uint32_t offset = address - PEN_INSTRN_BUF_BASE;
    if (offset >= PEN_TENSIX_THREADS * PEN_THREAD_STRIDE && address - PEN_MOP_CFG_BASE >= PEN_MOP_WORDS * 4)
        return NULL;
    return &checker->tiles[core.tile].tensix.threads[thread_at(core, offset)];
}

static pen_semaphore_check *semaphore_at(pen_hazard_checker *checker, pen_actor core, uint32_t address) {
    uint32_t index = (address - PEN_PC_BUF_BASE - PEN_PC_BUF_SEMAPHORES) / 4;
    return index < PEN_TENSIX_SEMAPHORES ? &checker->tiles[core.tile].tensix.semaphores[index] : NULL;
}

static bool is_done_check(uint32_t address) {
    return address == PEN_PC_BUF_BASE + PEN_PC_BUF_TENSIX_SYNC || address == PEN_PC_BUF_BASE + PEN_PC_BUF_MOP_SYNC;
}

// The expander reads its configuration as it goes (ISA: MOPExpander).
static void check_mop(pen_hazard_checker *checker, const pen_core *core, pen_thread_check *thread, uint32_t address,
                      uint32_t value) {
    uint32_t word = (address - PEN_MOP_CFG_BASE) / sizeof value;
    if (word >= PEN_MOP_WORDS) {
        if (pen_opcode(value) == PEN_OP_MOP)
            thread->mop =
                (__typeof__(thread->mop)){core->pc, thread->pushed + 1, pen_order_tick(&checker->order), PEN_NEVER};
        return;
    }
    pen_actor actor = pen_check_actor(core), expander = pen_check_thread(actor.tile, thread_at(actor, 0));
    bool changes = thread->mop_words[word] != value;
    thread->mop_words[word] = value;
    if (changes && thread->mop.push && !pen_order_is_settled(&checker->order, thread->mop.pushed) &&
        !(thread->mop.passed && pen_order_knows(&checker->order, actor, expander, thread->mop.passed)))
        pen_report_hazard(
            checker, actor, core->pc, actor, thread->mop.pc, "pushed the MOP",
            "a store changes word %u of the MOP configuration, with no wait for an earlier MOP to be expanded", word);
}

void pen_check_tensix_storing(pen_hazard_checker *checker, const pen_core *core, uint32_t address, uint32_t value) {
    pen_actor actor = pen_check_actor(core);
    pen_semaphore_check *semaphore = semaphore_at(checker, actor, address);
    pen_thread_check *thread = queue_at(checker, actor, address);
    if (thread) {
        pen_order_publish(&checker->order, actor);
        check_mop(checker, core, thread, address, value);
        thread->pushes[thread->pushed % PEN_PUSHES].time = checker->order.now;
        thread->pushes[thread->pushed % PEN_PUSHES].lane = actor.lane;
    } else if (semaphore) {
        pen_check_release(checker, actor, value & 1 ? &semaphore->gets : &semaphore->posts);
    } else if (!is_done_check(address)) {
        pen_check_register_writing(checker, actor, address);
        pen_check_config_storing(checker, core, address, value);
    }
}

static void await_thread(pen_hazard_checker *checker, pen_actor core, unsigned thread) {
    pen_actor actor = pen_check_thread(core.tile, thread);
    pen_thread_check *state = &checker->tiles[core.tile].tensix.threads[thread];
    drain(checker, actor, state, UINT32_MAX);
    state->previous = (pen_unit_work){0};
    pen_order_catch_up(&checker->order, core, actor.lane);
}

void pen_check_tensix_accessed(pen_hazard_checker *checker, pen_actor core, uint32_t address, bool stored) {
    if (stored) {
        pen_thread_check *thread = queue_at(checker, core, address);
        if (thread)
            thread->pushed++;
        return;
    }
    const pen_semaphore_check *semaphore = semaphore_at(checker, core, address);
    if (semaphore) {
        pen_check_acquire(checker, core, semaphore->inits);
        pen_check_acquire(checker, core, semaphore->posts);
        pen_check_acquire(checker, core, semaphore->gets);
    } else if (!is_done_check(address)) {
        pen_check_acquire(checker, core, *pen_check_signal(checker, core.tile, address));
    }
    if (is_done_check(address))
        checker->tiles[core.tile].tensix.threads[thread_at(core, 0)].mop.push = 0;
    if (address >= PEN_TENSIX_CFG_BASE)
        pen_check_config_arrived(&checker->tiles[core.tile].tensix, core.lane);
    uint32_t offset = address - PEN_PC_BUF_BASE;
    if (offset >= PEN_TENSIX_THREADS * PEN_THREAD_STRIDE) {
        // A general register, the configuration or Dest may show how far any thread has come.
        for (unsigned thread = 0; thread < PEN_TENSIX_THREADS; thread++)
            pen_order_catch_up(&checker->order, core, PEN_LANE_THREAD + thread);
    } else if (core.lane == PEN_BRISC) {
        pen_order_catch_up(&checker->order, core, PEN_TRISC0 + thread_at(core, offset));
        await_thread(checker, core, thread_at(core, offset));
    } else if (offset == PEN_PC_BUF_TENSIX_SYNC) {
        await_thread(checker, core, thread_at(core, offset));
    }
}
