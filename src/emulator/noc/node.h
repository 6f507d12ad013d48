// The far end of a NoC request: reads and writes in any tile's address space, for the NIUs and the host's windows.
#ifndef PEN_EMULATOR_NOC_NODE_H
#define PEN_EMULATOR_NOC_NODE_H

#include "emulator/access.h"
#include "emulator/bits.h"
#include "emulator/board.h"

// The Tensix tiles that a request reaches: the product of two masks, less one tile.
typedef struct {
    uint32_t xs, rows;
    uint32_t except_xs, except_row;
} pen_receivers;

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

// To follow a change to their L1.
void pen_receivers_notify(pen_emu *emu, const pen_receivers *receivers, uint32_t address, uint32_t bytes);

pen_access pen_receivers_write(const pen_agent *who, const pen_receivers *receivers, uint64_t address, const void *data,
                               size_t bytes);

pen_access pen_node_read(const pen_agent *who, pen_node node, uint64_t address, void *data, size_t bytes);
pen_access pen_node_write(const pen_agent *who, pen_node node, uint64_t address, const void *data, size_t bytes);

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
