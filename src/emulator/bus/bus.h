// The bus that joins the chip's parts, so that none needs to know another.
//
// An NIU or a PCIe window looks up a node by its coordinates, and reads or writes it here. The bus hands the access to
// the device that is attached for that kind of node. It also holds what all parts share: the board, the signals that
// wake tiles, the first finding, and the observers.
#ifndef PEN_EMULATOR_BUS_BUS_H
#define PEN_EMULATOR_BUS_BUS_H

#include "base/arith.h"
#include "emulator/bus/access.h"
#include "emulator/bus/board.h"
#include "emulator/bus/signals.h"
#include "emulator/common/bits.h"

// The Tensix tiles that a request reaches: the product of two masks, less one tile.
typedef struct {
    uint32_t xs, rows;
    uint32_t except_xs, except_row;
} pen_receivers;

// A read or a write, where one function serves both.
typedef struct {
    uint64_t address;
    size_t bytes;
    void *into;       // of a read
    const void *from; // of a write
} pen_transfer;

static inline void pen_transfer_copy(const pen_transfer *transfer, void *memory) {
    memcpy(transfer->from ? memory : transfer->into, transfer->from ? transfer->from : memory, transfer->bytes);
}

// What answers at one kind of node. Each of its functions gets `state` first.
typedef struct {
    void *state;
    pen_access (*serve)(void *state, const pen_agent *who, pen_node node, const pen_transfer *transfer);
    bool thread_safe; // otherwise the bus first stops the other host threads
} pen_bus_device;

// A NoC atomic, on the unit of L1 around `address`.
typedef struct {
    uint32_t address;
    uint32_t code, data; // NOC_AT_LEN_BE and NOC_AT_DATA
    uint32_t old;        // afterwards, the word that was there
} pen_atomic;

// What only Tensix tiles do. These get the `state` of their device.
typedef struct {
    pen_access (*multicast)(void *state, const pen_agent *who, const pen_receivers *receivers, uint64_t address,
                            const void *data, size_t bytes);
    pen_access (*atomic)(void *state, const pen_agent *who, pen_node node, pen_atomic *atomic);
    // Stops a core that has faulted, and puts into words which it is and where.
    void (*stop_core)(pen_core *core, char *text, size_t capacity);
} pen_bus_tensix_ops;

typedef struct pen_observer pen_observer;

// All zeros but for `board` and `host` is a bus with nothing attached.
struct pen_emu_bus {
    pen_signals signals;

    // See observer.h.
    pen_observer *observers;
    pen_observer *reorderer; // the one that has `send`, or NULL
    pen_observer *timer;     // the one that has `run`, or NULL
    bool skips_repeats;      // as all of them allow

    pen_bus_device devices[PEN_NODE_HARVESTED]; // by pen_grid_kind
    pen_bus_tensix_ops tensix;
    pen_board board;
    pen_agent host;

    unsigned finding_count; // since the host was last told of one; the first is kept
    pen_error finding;
};

// Stops the clock call. Returns where to describe the finding, or NULL if the bus holds an earlier one.
pen_error *pen_finding_begin(pen_emu_bus *bus);

// For an access that is too rare to make thread-safe. Done if only one host thread runs. Otherwise it is blocked, and
// the agent's tile will get a turn while no other runs.
pen_access pen_bus_be_alone(const pen_agent *who);

// The tile at a translated PEN_NOC_XY; a fault if there is none.
pen_access pen_node_find(const pen_agent *who, unsigned noc, uint32_t xy, pen_node *node);

// The working tiles of a PEN_NOC_RECTANGLE, which may wrap round the torus.
pen_access pen_node_find_rectangle(const pen_agent *who, unsigned noc, uint32_t rectangle, pen_receivers *receivers);

static inline pen_receivers pen_receivers_of(pen_node tensix) {
    return (pen_receivers){.xs = 1U << tensix.noc0.x, .rows = 1U << (tensix.noc0.y - PEN_GRID_FIRST_ROW_Y)};
}

// The mask of those in a row.
static inline uint32_t pen_receivers_in_row(const pen_receivers *receivers, unsigned row) {
    return row == receivers->except_row ? receivers->xs & ~receivers->except_xs : receivers->xs;
}

unsigned pen_receivers_count(const pen_receivers *receivers);

static inline pen_access pen_node_access(const pen_agent *who, pen_node node, const pen_transfer *transfer) {
    const pen_bus_device *device = &who->bus->devices[node.kind];
    if (PEN_UNLIKELY(!device->thread_safe)) {
        if (!device->serve)
            return pen_fault(who, PEN_UNSUPPORTED, "the L2CPU and security tiles are not emulated");
        PEN_ACCESS_TRY(pen_bus_be_alone(who));
    }
    return device->serve(device->state, who, node, transfer);
}

static inline pen_access pen_receivers_write(const pen_agent *who, const pen_receivers *receivers, uint64_t address,
                                             const void *data, size_t bytes) {
    const pen_emu_bus *bus = who->bus;
    return bus->tensix.multicast(bus->devices[PEN_GRID_TENSIX].state, who, receivers, address, data, bytes);
}

static inline pen_access pen_node_atomic(const pen_agent *who, pen_node tensix, pen_atomic *atomic) {
    const pen_emu_bus *bus = who->bus;
    return bus->tensix.atomic(bus->devices[PEN_GRID_TENSIX].state, who, tensix, atomic);
}

// A fault unless the bytes lie below `limit` in the memory called `name`.
static inline pen_access pen_check_range(const pen_agent *who, const char *name, uint64_t address, uint64_t bytes,
                                         uint64_t limit) {
    if (address > limit || bytes > limit - address)
        return pen_fault(who, PEN_BAD_ADDRESS, "%llu bytes at 0x%llx overrun %s, which ends at 0x%llx",
                         (unsigned long long)bytes, (unsigned long long)address, name, (unsigned long long)limit);
    return PEN_ACCESS_DONE;
}

// A fault unless the access is one aligned word.
pen_access pen_check_register(const pen_agent *who, uint64_t address, size_t bytes);

#endif
