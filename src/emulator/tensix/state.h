// The state of a Tensix coprocessor, and what its units share.
//
// A unit is a set of handlers, one for each of its opcodes, which it puts into the coprocessor's table. A handler runs
// its instruction to the end, or changes nothing and returns pen_tensix_stall(...), or returns a fault. Reserved bits
// have been checked before it is called.
#ifndef PEN_EMULATOR_TENSIX_STATE_H
#define PEN_EMULATOR_TENSIX_STATE_H

#include "base/simd.h"
#include "emulator/common/bits.h"
#include "emulator/tensix/counters.h"
#include "emulator/tensix/dest.h"
#include "emulator/tensix/frontend.h"
#include "emulator/tensix/matrix/matrix.h"
#include "emulator/tensix/pack/pack.h"
#include "emulator/tensix/sfpu/sfpu.h"
#include "emulator/tensix/src.h"
#include "emulator/tensix/tensix.h"
#include "emulator/tensix/unpack/unpack.h"
#include "hw/tensix_config.h"
#include "hw/tensix_isa.h"

enum { PEN_MUTEXES = 5, PEN_PC_BUF_ENTRIES = 16, PEN_FAULT_BYTES = 160 };

// What a thread can stall until.
typedef enum { PEN_BANKS_CHANGED, PEN_SYNC_CHANGED, PEN_EVENTS } pen_tensix_event;

// The queue from BRISC to a TRISC (ISA page PCBufs).
typedef struct {
    uint32_t head, tail;
    bool reader_waits;
    uint32_t words[PEN_PC_BUF_ENTRIES];
} pen_pc_buf;

typedef struct {
    uint8_t value[PEN_TENSIX_SEMAPHORES], max[PEN_TENSIX_SEMAPHORES];
    uint8_t mutex_holder[PEN_MUTEXES]; // a thread's index plus one, or 0
} pen_sync_unit;

typedef struct {
    pen_rwc_state rwc;
    const uint32_t *config; // the state that STATE_ID selects; read it with pen_config_get
    unsigned index;
    const char *awaited; // by the stalled instruction
    pen_rwc_step addr_mods[PEN_ADDR_MODS];
    pen_rwc_step sfpu_addr_mods[PEN_ADDR_MODS]; // the same, leaving the fidelity phase alone
    pen_adc_channel adc[PEN_ADC_UNITS][PEN_ADC_CHANNELS];
    uint32_t settings[PEN_THD_WORDS]; // the thread configuration; read it with pen_config_get
    uint32_t gprs[PEN_TENSIX_GPRS];
    pen_frontend frontend;
    pen_pc_buf pc_buf;
} pen_tensix_thread;

typedef pen_tensix_result (*pen_tensix_handler)(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction);

struct pen_tensix {
    pen_tensix_port port;
    // Never 0. Changes with the thread settings that select a state or a format, and with any configuration but the
    // words that move from tile to tile: the L1 addresses and offsets of the unpackers and packer, PACK_DEST_OFFSET
    // and SCRATCH.
    uint64_t config_version;
    uint8_t waiters[PEN_EVENTS]; // a bit for each thread that stalled until such an event
    uint8_t woken;               // and for each whose event has come
    bool progressed;             // a stalled core may be able to move, since pen_tensix_run last said so
    pen_sync_unit sync;
    pen_tensix_thread threads[PEN_TENSIX_THREADS];
    uint32_t config[PEN_CFG_STATES][PEN_CFG_WORDS];
    uint32_t config_masks[PEN_CFG_WORDS]; // the bits that exist
    pen_tensix_handler handlers[PEN_OPCODES];
    pen_unpackers unpackers;
    pen_src src[PEN_SRCS];
    pen_matrix_unit matrix;
    pen_sfpu sfpu;
    pen_packer packer;
    pen_dest dest;
    pen_tensix_handler observed[PEN_OPCODES]; // the units' handlers, when `handlers` tells an observer
    const char *fault_kind;
    char fault[PEN_FAULT_BYTES];
};

// Notes why the running instruction, or a core's access, cannot be done; its caller names it in the report.
// Returns PEN_TENSIX_FAULT.
__attribute__((cold, format(printf, 3, 4))) pen_tensix_result pen_tensix_fail(pen_tensix *tensix, const char *kind,
                                                                              const char *format, ...);
#define PEN_FAIL_UNDEFINED(tensix, ...) pen_tensix_fail(tensix, "undefined", __VA_ARGS__)
#define PEN_FAIL_UNSUPPORTED(tensix, ...) pen_tensix_fail(tensix, "unsupported", __VA_ARGS__)
#define PEN_FAIL_BAD_ADDRESS(tensix, ...) pen_tensix_fail(tensix, "bad_address", __VA_ARGS__)

// Returns from the caller unless `call` gives PEN_TENSIX_DONE.
#define PEN_TENSIX_TRY(call)                        \
    do {                                            \
        pen_tensix_result tried = (call);           \
        if (PEN_UNLIKELY(tried != PEN_TENSIX_DONE)) \
            return tried;                           \
    } while (0)

static inline pen_tensix_result pen_tensix_stall(pen_tensix *tensix, pen_tensix_thread *thread, pen_tensix_event event,
                                                 const char *awaited) {
    tensix->waiters[event] |= 1 << thread->index;
    thread->awaited = awaited;
    return PEN_TENSIX_BLOCKED;
}

static inline void pen_tensix_signal(pen_tensix *tensix, pen_tensix_event event) {
    tensix->woken |= tensix->waiters[event];
    tensix->waiters[event] = 0;
}

// The Dest row that a matrix or SFPU instruction means by `offset`.
static inline unsigned pen_tensix_dest_row(const pen_tensix_thread *thread, unsigned offset) {
    unsigned base =
        pen_config_get(thread->settings, PEN_THD_DEST_OFFSET) + pen_config_get(thread->config, PEN_CFG_DEST_REGW_BASE);
    return (base + thread->rwc.now.dest + offset) % PEN_DEST_ROWS;
}

// Runs the threads that have been woken, for as long as any can move.
void pen_tensix_settle(pen_tensix *tensix);

// pen_tensix_push for any kind of entry.
bool pen_tensix_enqueue(pen_tensix *tensix, pen_tensix_thread *thread, pen_queued entry);

// A write to a word of one state of the backend configuration, with its side effects.
pen_tensix_result pen_config_write(pen_tensix *tensix, unsigned state, unsigned index, uint32_t value);

// SEMPOST and SEMGET of one semaphore, which the TRISCs can also do by a store.
void pen_semaphore_post(pen_tensix *tensix, unsigned index);
void pen_semaphore_get(pen_tensix *tensix, unsigned index);

// Sets up a thread's decoded copies of an address modifier from its settings.
void pen_decode_addr_mod(pen_tensix_thread *thread, unsigned index);

// The matrix unit is done with the banks that `flip` names, and turns to the others.
static inline void pen_tensix_flip(pen_tensix *tensix, const pen_tensix_thread *thread, unsigned flip) {
    for (unsigned which = 0; which < PEN_SRCS; which++) {
        pen_src *src = &tensix->src[which];
        if (!(flip >> which & 1))
            continue;
        if (!pen_config_get(thread->settings, PEN_CFG_NEIGHBOUR(PEN_THD_KEEP_SRCA_VALID, which)))
            src->of_matrix->valid = false;
        src->of_matrix = pen_src_other(src, src->of_matrix);
        pen_tensix_signal(tensix, PEN_BANKS_CHANGED);
    }
}

// Runs MVMULs of which only the last flips. If any would stall, fault or be observed, it runs none and returns false.
bool pen_matrix_multiply_run(pen_tensix *tensix, pen_tensix_thread *thread, const uint32_t *instructions,
                             unsigned count);

static inline bool pen_tensix_has_data(const pen_tensix *tensix) {
    return tensix->src[PEN_SRCA].of_matrix->valid && tensix->src[PEN_SRCB].of_matrix->valid;
}

// Stalls unless the matrix unit has the banks that `srcs` names.
static inline pen_tensix_result pen_tensix_await_data(pen_tensix *tensix, pen_tensix_thread *thread, unsigned srcs) {
    if (srcs & PEN_SRC_A && !tensix->src[PEN_SRCA].of_matrix->valid)
        return pen_tensix_stall(tensix, thread, PEN_BANKS_CHANGED, "unpacker 0 to fill SrcA");
    if (srcs & PEN_SRC_B && !tensix->src[PEN_SRCB].of_matrix->valid)
        return pen_tensix_stall(tensix, thread, PEN_BANKS_CHANGED, "unpacker 1 to fill SrcB");
    return PEN_TENSIX_DONE;
}

// Stalls unless the unpacker has `bank` of SrcA or SrcB.
static inline pen_tensix_result pen_tensix_await_room(pen_tensix *tensix, pen_tensix_thread *thread, unsigned which,
                                                      const pen_src_bank *bank) {
    if (!bank->valid)
        return PEN_TENSIX_DONE;
    return pen_tensix_stall(tensix, thread, PEN_BANKS_CHANGED,
                            which == PEN_SRCA ? "the matrix unit to release SrcA" : "the matrix unit to release SrcB");
}

// Each puts a unit's handlers into `tensix->handlers` and gives the unit its state after reset. All else is zero.
void pen_sync_install(pen_tensix *tensix);
void pen_config_install(pen_tensix *tensix);
void pen_thcon_install(pen_tensix *tensix);
void pen_counters_install(pen_tensix *tensix);
void pen_unpackers_install(pen_tensix *tensix, pen_simd_level level);
void pen_matrix_install(pen_tensix *tensix, pen_simd_level level);
void pen_moves_install(pen_tensix *tensix);
void pen_sfpu_install(pen_tensix *tensix, pen_simd_level level);
void pen_packer_install(pen_tensix *tensix, pen_simd_level level);

// The handler of an instruction that only takes time.
pen_tensix_result pen_tensix_do_nothing(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction);

#endif
