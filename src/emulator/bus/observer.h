// How the hazard checker, the seeded mode, the cycle model and the GDB stub plug into a chip, which knows none of them.
// A chip that has any observer runs on a single host thread.
#ifndef PEN_EMULATOR_BUS_OBSERVER_H
#define PEN_EMULATOR_BUS_OBSERVER_H

#include "emulator/bus/bus.h"

typedef struct pen_rv_op pen_rv_op;
typedef struct pen_niu pen_niu;

// What a clock call may spend.
typedef struct {
    int64_t fuel;    // afterwards, what is left
    double deadline; // by pen_seconds
    bool cut_short;  // by the deadline
} pen_budget;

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
struct pen_observer {
    pen_observer *next;
    void (*close)(pen_observer *self);

    // Set if the observer can do without events for instructions that touch only registers and local RAM, and without
    // `starting` for those that touch L1. If all can, cores run translated code; otherwise they go an instruction at a
    // time.
    bool skips_repeats;

    // While it is the only observer, this stands in for pen_core_step_observed and the events that that would send.
    bool (*step)(pen_observer *self, pen_core *core);

    // Before each turn of a tile. If false, the tile waits for its next turn.
    bool (*turn)(pen_observer *self, pen_tile *tile);

    // The core is about to run the instruction at its pc. This is not repeated while the instruction stays in
    // `core->shown`, a direct-mapped table that is emptied with the instruction cache.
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

    // After a packet's data has moved, and before it moves its NIU's counters. For an access by the host, and on a
    // seeded chip, it comes before the data moves, and the addresses may not be valid.
    void (*packet)(pen_observer *self, const pen_packet *packet);

    // The bits of PEN_SOFT_RESET that have been set and cleared.
    void (*reset)(pen_observer *self, pen_tile *tile, uint32_t entered, uint32_t left);
    void (*icache_invalidated)(pen_observer *self, pen_tile *tile, uint32_t core_mask);

    // The host is about to be told of a finding or a hang.
    void (*failing)(pen_observer *self, const char *message);

    // A host that cannot say when it waits has clocked the chip. An error ends its wait.
    pen_status (*host_clocked)(pen_observer *self, bool idle, pen_error *err);

    // One observer may decide when NoC requests take effect. It takes over each store to NOC_CMD_CTRL, and calls
    // pen_niu_announce at once and pen_niu_carry_out when it likes.
    pen_access (*send)(pen_observer *self, const pen_agent *who, pen_niu *niu, unsigned initiator);

    // One observer may keep the time, and then has all three of these. `run` stands in for pen_scheduler_run. `clock`
    // is the wall clock as `who` sees it. `defer_store` may take over the running Tensix instruction's store to a
    // stream register; if it returns false, the tile makes the store.
    bool (*run)(pen_observer *self, pen_budget *budget);
    uint64_t (*clock)(pen_observer *self, const pen_agent *who);
    bool (*defer_store)(pen_observer *self, pen_tile *tile, uint32_t address, uint32_t value);
};

#define PEN_NO_ADDRESS UINT32_MAX

#define PEN_OBSERVE(bus, event, ...)                                                                   \
    for (pen_observer *observer = (bus)->observers; PEN_UNLIKELY(observer); observer = observer->next) \
        if (observer->event)                                                                           \
    observer->event(observer, __VA_ARGS__)

// Sets `*on` if the environment variable is 1. It may also be 0, empty or unset.
pen_status pen_read_switch(const char *variable, bool *on, pen_error *err);

void pen_bus_add_observer(pen_emu_bus *bus, pen_observer *observer);

// Tells the observers of an access by the host to `node`, or else to `receivers`.
void pen_observe_host(pen_emu_bus *bus, const pen_node *node, const pen_receivers *receivers, uint64_t address,
                      const pen_transfer *transfer);

#endif
