// The state of a Tensix coprocessor, and what its units share.
//
// A unit is a set of handlers, one for each of its opcodes, which it puts into the coprocessor's table. A handler runs
// its instruction to the end, or changes nothing and returns pen_tensix_stall(...), or returns a fault. Reserved bits
// have been checked before it is called.
#ifndef PEN_EMULATOR_TENSIX_STATE_H
#define PEN_EMULATOR_TENSIX_STATE_H

#include "base/simd.h"
#include "emulator/tensix/counters.h"
#include "emulator/tensix/dest.h"
#include "emulator/tensix/frontend.h"
#include "emulator/tensix/pack/pack.h"
#include "emulator/tensix/sfpu/sfpu.h"
#include "emulator/tensix/src.h"
#include "emulator/tensix/tensix.h"
#include "hw/tensix_config.h"
#include "hw/tensix_isa.h"

enum { PEN_MUTEXES = 5, PEN_PC_BUF_ENTRIES = 16, PEN_FAULT_BYTES = 160 };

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
} pen_tensix_thread;

typedef pen_tensix_result (*pen_tensix_handler)(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction);

struct pen_tensix {
    pen_tensix_port port;
    // Never 0. Changes with any thread's STATE_ID and with any configuration but the words that move from tile to
    // tile: the L1 addresses and offsets of the unpackers and packer, PACK_DEST_OFFSET and SCRATCH.
    uint64_t config_version;
    pen_src src[PEN_SRCS];
    pen_tensix_thread threads[PEN_TENSIX_THREADS];
    uint32_t config[PEN_CFG_STATES][PEN_CFG_WORDS];
    pen_tensix_handler handlers[PEN_OPCODES];
    pen_sfpu sfpu;
    pen_packer packer;
    pen_dest dest;
    const char *fault_kind;
    char fault[PEN_FAULT_BYTES];
};

// Notes why the running instruction, or a core's access, cannot be done; its caller names it in the report.
// Returns PEN_TENSIX_FAULT.
__attribute__((cold, format(printf, 3, 4))) pen_tensix_result pen_tensix_fail(pen_tensix *tensix, const char *kind,
                                                                              const char *format, ...);
#define PEN_UNDEFINED(tensix, ...) pen_tensix_fail(tensix, "undefined", __VA_ARGS__)
#define PEN_UNSUPPORTED(tensix, ...) pen_tensix_fail(tensix, "unsupported", __VA_ARGS__)
#define PEN_BAD_ADDRESS(tensix, ...) pen_tensix_fail(tensix, "bad_address", __VA_ARGS__)

// Returns from the caller unless `call` gives PEN_TENSIX_DONE.
#define PEN_TENSIX_TRY(call)                        \
    do {                                            \
        pen_tensix_result tried = (call);           \
        if (PEN_UNLIKELY(tried != PEN_TENSIX_DONE)) \
            return tried;                           \
    } while (0)

static inline pen_tensix_result pen_tensix_stall(pen_tensix_thread *thread, const char *awaited) {
    thread->awaited = awaited;
    return PEN_TENSIX_BLOCKED;
}

// The Dest row that a matrix or SFPU instruction means by `offset`.
static inline unsigned pen_tensix_dest_row(const pen_tensix_thread *thread, unsigned offset) {
    unsigned base =
        pen_config_get(thread->settings, PEN_THD_DEST_OFFSET) + pen_config_get(thread->config, PEN_CFG_DEST_REGW_BASE);
    return (base + thread->rwc.now.dest + offset) % PEN_DEST_ROWS;
}

// Each puts a unit's handlers into `tensix->handlers` and gives the unit its state after reset. All else is zero.
void pen_sfpu_install(pen_tensix *tensix, pen_simd_level level);
void pen_packer_install(pen_tensix *tensix, pen_simd_level level);

#endif
