// One block of L1 to a rectangle of tiles. The library works out the corners and the acknowledgements to expect.
//
// A multicast that finds its virtual channel held by another can lose data and hang the NoC (ISA: NoC/MemoryMap). So a
// core has one under way at a time, and cores that multicast on one NoC at once keep to their own rows or columns.
#ifndef PEN_LIB_MULTICAST_H
#define PEN_LIB_MULTICAST_H

#include "device/lib/noc.h"

#ifndef PEN_MULTICAST_CHANNEL
#define PEN_MULTICAST_CHANNEL 4
#endif

typedef enum { PEN_TO_OTHERS, PEN_TO_SELF_TOO } pen_loopback;

PEN_INLINE bool pen_rect_holds_self(pen_rect rect) {
    const pen_board *board = &PEN_CONTROL->board;
    return (uint32_t)(board->column - rect.column) < rect.columns && (uint32_t)(board->row - rect.row) < rect.rows;
}

PEN_INLINE bool pen_can_multicast(pen_rect to, uint32_t remote, uint32_t local, uint32_t bytes) {
    const pen_board *board = &PEN_CONTROL->board;
    return to.columns && to.rows && to.column + to.columns <= board->columns && to.row + to.rows <= board->rows &&
           (remote - local) % PEN_NOC_ALIGN == 0 && bytes && bytes <= PEN_L1_BYTES && local <= PEN_L1_BYTES - bytes &&
           remote <= PEN_L1_BYTES - bytes;
}

// The way to a rectangle. A single tile gets plain writes.
typedef struct {
    uint32_t target, receivers, command;
} pen_route;

// The rectangle must lie within the grid.
PEN_FUNCTION pen_route pen_route_to(pen_rect to, pen_loopback loopback) {
    bool inside = pen_rect_holds_self(to), to_self = inside && loopback == PEN_TO_SELF_TOO;
    uint32_t area = to.columns * to.rows, first = pen_tile_xy(to.column, to.row);
    pen_route route = {first, area - inside + to_self, PEN_NOC_CMD_WRITE | PEN_NOC_UNICAST};
    if (area == 1)
        return route;
    uint32_t last = pen_tile_xy(to.column + to.columns - 1, to.row + to.rows - 1);
    route.target = PEN_NOC == 0 ? PEN_NOC_RECTANGLE(first, last) : PEN_NOC_RECTANGLE(last, first);
    route.command = PEN_NOC_CMD_WRITE | PEN_NOC_CMD_RESP_MARKED | PEN_NOC_CMD_MULTICAST | PEN_NOC_CMD_PATH_RESERVE |
                    PEN_NOC_CMD_VC_STATIC | PEN_NOC_CMD_STATIC_VC(PEN_MULTICAST_CHANNEL) |
                    (to_self ? PEN_NOC_CMD_MULTICAST_TO_SELF : 0);
    return route;
}

// A request that another initiator still holds would be taken into a link, or block it for good, and either stops the
// NoC (ISA: NoC/MemoryMap, NOC_CMD_VC_LINKED).
PEN_INLINE void pen_await_other_initiators(void) {
    while (PEN_INITIATOR(PEN_FOR_READS, CMD_CTRL) | PEN_INITIATOR(PEN_FOR_WRITES, CMD_CTRL) |
           PEN_INITIATOR(PEN_FOR_ATOMICS, CMD_CTRL)) {
    }
}

// Linked bursts share one reservation of the path, and arrive in order. With `more`, so does the next call, which must
// be this core's very next request. A core that is reset in mid-link leaves the NoC unusable (ISA: NoC/MemoryMap), so
// callers start none after a stop request.
PEN_FUNCTION void pen_route_send(const pen_route *route, uint32_t remote, uint32_t local, uint32_t bytes, bool more) {
    uint32_t link = route->command & PEN_NOC_CMD_MULTICAST ? PEN_NOC_CMD_VC_LINKED : 0;
    if (link && (more || bytes > PEN_NOC_BURST_BYTES))
        pen_await_other_initiators();
    for (uint32_t done = 0, burst; (burst = pen_min(bytes - done, PEN_NOC_BURST_BYTES)); done += burst) {
        pen_await_initiator(PEN_FOR_MULTICASTS);
        PEN_INITIATOR(PEN_FOR_MULTICASTS, CTRL) = route->command | (more || done + burst < bytes ? link : 0);
        pen_noc_start(PEN_FOR_MULTICASTS, PEN_NOC_RET_ADDR_HI, route->target, local + done, remote + done, burst);
        PEN_SELF->acks += route->receivers;
    }
}

// Starts the write; pen_wait_writes ends it. False, with nothing sent, for no bytes, addresses that are not congruent
// modulo 16 or leave L1, or a rectangle that is empty or leaves the grid.
PEN_FUNCTION bool pen_multicast(pen_rect to, uint32_t remote, uint32_t local, uint32_t bytes, pen_loopback loopback) {
    if (!pen_can_multicast(to, remote, local, bytes))
        return false;
    pen_route route = pen_route_to(to, loopback);
    pen_wait_writes();
    pen_fence();
    if (route.receivers && (bytes <= PEN_NOC_BURST_BYTES || !pen_stop_requested()))
        pen_route_send(&route, remote, local, bytes, false);
    return true;
}

// Waits for this core's writes, and gives the address of a word that holds `value`. Flags travel from there, since an
// inline write to L1 can hang the chip.
PEN_INLINE uint32_t pen_outgoing_word(uint32_t value) {
    pen_wait_writes();
    PEN_SHARED(outgoing[PEN_NOC].value) = value;
    pen_publish();
    return PEN_ADDRESS(&PEN_CONTROL->outgoing[PEN_NOC]);
}

// Sets a pen_noc_word in each tile, after all of this core's earlier writes have arrived.
PEN_FUNCTION bool pen_multicast_word(pen_rect to, uint32_t remote, uint32_t value, pen_loopback loopback) {
    return pen_multicast(to, remote, pen_outgoing_word(value), sizeof value, loopback);
}

// Tiles among which one sends blocks to all the others, each block once all have room for it.
typedef struct {
    pen_route route;
    uint32_t sender_xy, semaphore, rounds;
} pen_group;

// Every tile of `cores` joins with the same arguments. The sender is at the corner where the NoC enters: the first tile
// for readers, and the last for writers. The semaphore counts the ready receivers at the sender, and the blocks sent at
// the receivers.
PEN_INLINE pen_group pen_group_join(pen_rect cores, uint32_t semaphore) {
    if (!pen_can_multicast(cores, 0, 0, 1) || !pen_rect_holds_self(cores))
        pen_refuse("a group must lie within the grid, and hold the tile that joins it");
    uint32_t sender = pen_tile_xy(cores.column + PEN_NOC * (cores.columns - 1), cores.row + PEN_NOC * (cores.rows - 1));
    pen_group group = {.sender_xy = sender, .semaphore = pen_semaphore(semaphore)};
    if (group.sender_xy == PEN_SELF->xy)
        group.route = pen_route_to(cores, PEN_TO_OTHERS);
    return group;
}

PEN_INLINE bool pen_group_sends(const pen_group *group) {
    return group->sender_xy == PEN_SELF->xy;
}

// Copies a block to the same address of each receiver; the flag follows on the same path. On return the block may
// change.
PEN_FUNCTION void pen_group_send(pen_group *group, uint32_t address, uint32_t bytes) {
    if (!group->route.receivers)
        return;
    if (bytes > PEN_L1_BYTES || address > PEN_L1_BYTES - bytes)
        pen_refuse("the block does not lie in L1");
    uint32_t flag = pen_outgoing_word(++group->rounds);
    pen_wait_at_least(group->semaphore, group->rounds * group->route.receivers);
    if (pen_stop_requested())
        return;
    pen_route_send(&group->route, address, address, bytes, true);
    pen_route_send(&group->route, group->semaphore, flag, sizeof(uint32_t), false);
    pen_wait_sent();
}

// Call it once the block's place is free. On return the block is there.
PEN_INLINE void pen_group_receive(pen_group *group) {
    pen_noc_add(group->sender_xy, group->semaphore, 1);
    pen_wait_at_least(group->semaphore, ++group->rounds);
}

#endif
