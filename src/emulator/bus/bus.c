#include "emulator/bus/bus.h"

static pen_access fault_missing(const pen_agent *who, pen_node node, uint32_t xy) {
    return pen_fault(who, PEN_BAD_ADDRESS, "%s at (%u,%u): a request there would hang the chip",
                     node.kind == PEN_NODE_HARVESTED ? "a harvested tile is" : "there is no tile", PEN_NOC_X(xy),
                     PEN_NOC_Y(xy));
}

pen_access pen_node_find(const pen_agent *who, unsigned noc, uint32_t xy, pen_node *node) {
    *node = pen_board_node(&who->bus->board, noc, xy);
    if (node->kind >= PEN_NODE_HARVESTED || node->kind == PEN_GRID_ROUTER)
        return fault_missing(who, *node, xy);
    return PEN_ACCESS_DONE;
}

static uint32_t span(unsigned first, unsigned last) {
    uint32_t from_first = UINT32_MAX << first, to_last = ~(UINT32_MAX << last << 1);
    return first <= last ? from_first & to_last : from_first | to_last;
}

pen_access pen_node_find_rectangle(const pen_agent *who, unsigned noc, uint32_t rectangle, pen_receivers *receivers) {
    const pen_board *board = &who->bus->board;
    const uint32_t xys[] = {rectangle >> PEN_NOC_XY_BITS, rectangle};
    pen_grid_xy corners[PEN_COUNT(xys)];
    for (unsigned i = 0; i < PEN_COUNT(xys); i++) {
        pen_node corner = pen_board_node(board, noc, xys[i]);
        if (corner.kind == PEN_NODE_OFF_GRID)
            return fault_missing(who, corner, xys[i]);
        corners[i ^ noc] = corner.noc0; // NoC 1 runs the other way
    }
    *receivers = (pen_receivers){
        .xs = span(corners[0].x, corners[1].x) & board->tensix_xs,
        .rows = span(corners[0].y, corners[1].y) >> PEN_GRID_FIRST_ROW_Y & span(0, PEN_GRID_ROWS - 1),
    };
    return PEN_ACCESS_DONE;
}

pen_access pen_check_register(const pen_agent *who, uint64_t address, size_t bytes) {
    if (bytes != 4 || address % 4)
        return pen_fault(who, PEN_MISALIGNED, "%zu bytes at 0x%llx, where only aligned words may be accessed", bytes,
                         (unsigned long long)address);
    return PEN_ACCESS_DONE;
}

unsigned pen_receivers_count(const pen_receivers *receivers) {
    unsigned count = 0;
    PEN_FOR_EACH_BIT (row, receivers->rows)
        count += (unsigned)__builtin_popcount(pen_receivers_in_row(receivers, row));
    return count;
}

pen_access pen_bus_be_alone(const pen_agent *who) {
    pen_signals *signals = &who->bus->signals;
    if (!signals->shared)
        return PEN_ACCESS_DONE;
    __atomic_fetch_or(&signals->rows[who->row].waiting, 1U << who->x, __ATOMIC_RELAXED);
    pen_shared_store(&signals->stop, true);
    return PEN_ACCESS_BLOCKED;
}
