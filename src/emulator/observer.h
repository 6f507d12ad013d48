// What a checker or a cycle model can see of a running chip. Observers are added when the chip is opened. A chip that
// has one runs on a single host thread; a chip with none calls nothing here.
#ifndef PEN_EMULATOR_OBSERVER_H
#define PEN_EMULATOR_OBSERVER_H

#include "base/arith.h"
#include "emulator/noc/node.h"
#include "emulator/riscv/core.h"

typedef enum { PEN_PACKET_READ, PEN_PACKET_WRITE, PEN_PACKET_ATOMIC } pen_packet_kind;

// A NoC packet that has been carried out, or an access by the host through a window.
typedef struct {
    const pen_agent *who; // whose store sent it
    pen_tile *tile;       // whose NIU did; NULL for the host
    pen_packet_kind kind;
    unsigned noc, initiator, id;
    uint32_t control;        // PEN_NOC_CTRL
    uint32_t own_address;    // in the sender's L1: a write's source, or where a response goes
    uint32_t bytes;          // 4 for an atomic
    uint64_t address;        // at the far end
    pen_node node;           // the far end, unless `control` says multicast
    pen_receivers receivers; // the Tensix tiles at the far end, if any
} pen_packet;

// The first member of an observer's own state. Any event may be NULL.
typedef struct pen_observer pen_observer;
struct pen_observer {
    pen_observer *next;
    void (*close)(pen_observer *self);

    // It need not be shown an instruction that touches only registers and local RAM, nor the start of one that
    // touches L1. If all observers allow that, cores run translated code; otherwise they go an instruction at a time.
    bool skips_repeats;

    // While it is the only observer, this stands in for pen_core_step_observed and the events that that would send.
    bool (*step)(pen_observer *self, pen_core *core);

    // Before each turn of a tile. If false, the tile waits for its next turn.
    bool (*turn)(pen_observer *self, pen_tile *tile);

    // The core is about to run the instruction at its pc. Left out if it has run that one since its instruction cache
    // was last emptied, and no other in its place among PEN_RECENT_INSTRUCTIONS.
    void (*fetched)(pen_observer *self, pen_core *core);

    // Before a RISC-V instruction starts. If true, the core's turn ends and it tries again later.
    bool (*holds)(pen_observer *self, pen_core *core, const pen_rv_op *op, uint32_t address);

    // Around each RISC-V instruction. `address` is what a load, store or atomic accesses, PEN_INSTRN_BUF_BASE for an
    // inline Tensix instruction, and PEN_NO_ADDRESS for the rest. One that blocks or faults does not retire, and may
    // start again. What it sets off, a packet or a Tensix instruction, comes between the two.
    void (*starting)(pen_observer *self, pen_core *core, const pen_rv_op *op, uint32_t address);
    void (*retired)(pen_observer *self, pen_core *core, const pen_rv_op *op, uint32_t address);

    // Likewise around each Tensix instruction that leaves the expanders, and its accesses to L1 and tile registers.
    void (*executing)(pen_observer *self, pen_tile *tile, unsigned thread, uint32_t instruction);
    void (*executed)(pen_observer *self, pen_tile *tile, unsigned thread, uint32_t instruction);
    void (*unit_accessed)(pen_observer *self, pen_tile *tile, uint32_t address, uint32_t bytes, bool writes);

    // After a packet's data has moved, and before it moves its NIU's counters. The host's come before the access,
    // and so do a seeded chip's, whose addresses have not been checked by then.
    void (*packet)(pen_observer *self, const pen_packet *packet);

    // The bits of PEN_SOFT_RESET that have been set and cleared.
    void (*reset)(pen_observer *self, pen_tile *tile, uint32_t entered, uint32_t left);
    void (*icache_invalidated)(pen_observer *self, pen_tile *tile, uint32_t core_mask);
};

#define PEN_NO_ADDRESS UINT32_MAX

#define PEN_OBSERVE(emu, event, ...)                                                                   \
    for (pen_observer *observer = (emu)->observers; PEN_UNLIKELY(observer); observer = observer->next) \
        if (observer->event)                                                                           \
    observer->event(observer, __VA_ARGS__)

// Sets `*on` if the environment variable is 1. It may also be 0, empty or unset.
pen_status pen_read_switch(const char *variable, bool *on, pen_error *err);

// Before the chip is first used. It closes its observers.
void pen_observer_add(pen_emu *emu, pen_observer *observer);

bool pen_observers_allow_turn(pen_tile *tile);

// Has the observers see a coprocessor that is about to be made.
struct pen_tensix_port;
void pen_observer_connect(struct pen_tensix_port *port);

// Tells them of an access by the host to `node`, or else to `receivers`.
void pen_observe_host(pen_emu *emu, const pen_node *node, const pen_receivers *receivers, uint64_t address,
                      const pen_transfer *transfer);

#endif
