#include "emulator/noc/node.h"

#include "emulator/chip.h"

// Software may poll the end of a packet to learn that all of it has come.
enum { ORDERED_TAIL_BYTES = PEN_NOC_FLIT_BYTES };

static pen_access fault_missing(const pen_agent *who, pen_node node, uint32_t xy) {
    return pen_fault(who, PEN_BAD_ADDRESS, "%s at (%u,%u): a request there would hang the chip",
                     node.kind == PEN_NODE_HARVESTED ? "a harvested tile is" : "there is no tile", PEN_NOC_X(xy),
                     PEN_NOC_Y(xy));
}

pen_access pen_node_find(const pen_agent *who, unsigned noc, uint32_t xy, pen_node *node) {
    *node = pen_board_node(&who->emu->board, noc, xy);
    if (node->kind >= PEN_NODE_HARVESTED || node->kind == PEN_GRID_ROUTER)
        return fault_missing(who, *node, xy);
    return PEN_ACCESS_DONE;
}

static uint32_t span(unsigned first, unsigned last) {
    uint32_t from_first = UINT32_MAX << first, to_last = ~(UINT32_MAX << last << 1);
    return first <= last ? from_first & to_last : from_first | to_last;
}

pen_access pen_node_find_rectangle(const pen_agent *who, unsigned noc, uint32_t rectangle, pen_receivers *receivers) {
    const pen_board *board = &who->emu->board;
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

// Tensix tiles.

unsigned pen_receivers_count(const pen_receivers *receivers) {
    unsigned count = 0;
    PEN_FOR_EACH_BIT (row, receivers->rows)
        count += (unsigned)__builtin_popcount(pen_receivers_in_row(receivers, row));
    return count;
}

void pen_receivers_notify(pen_emu *emu, const pen_receivers *receivers, uint32_t address, uint32_t bytes) {
    pen_scheduler_publish(&emu->scheduler);
    PEN_FOR_EACH_BIT (row, receivers->rows) {
        uint32_t xs = pen_receivers_in_row(receivers, row);
        PEN_FOR_EACH_BIT (x, xs)
            pen_code_written(&emu->tiles[pen_tile_index(x, row)].code, address, bytes);
        pen_scheduler_signal(&emu->scheduler, row, xs);
    }
}

static void copy_to_l1(uint8_t *to, const uint8_t *from, size_t bytes) {
    size_t head = 0;
    if (bytes > ORDERED_TAIL_BYTES) {
        bool overlaps = (uintptr_t)to - (uintptr_t)from < bytes; // a tile's copy within itself
        head = overlaps ? bytes : bytes - PEN_NOC_ALIGN - (uintptr_t)(to + bytes) % 4;
        memmove(to, from, head);
    }
    uint8_t tail[ORDERED_TAIL_BYTES];
    memcpy(tail, from + head, bytes - head);
    pen_store_in_order(to + head, tail, bytes - head);
}

// Only stream registers are safe to reach while their tile is running on another thread.
static pen_access prepare_register_access(const pen_agent *who, uint64_t address, size_t bytes) {
    if (address < PEN_LOCAL_BASE || address > UINT32_MAX || bytes > UINT32_MAX - address)
        return pen_check_range(who, "L1", address, bytes, PEN_L1_BYTES);
    if (who->tile && bytes > 4 && !pen_is_local_alias((uint32_t)address))
        return pen_fault(who, PEN_UNDEFINED, "a request for %zu bytes of registers, at 0x%x", bytes, (uint32_t)address);
    return pen_is_stream((uint32_t)address) ? PEN_ACCESS_DONE : pen_scheduler_be_alone(who);
}

static pen_access write_registers(const pen_agent *who, pen_tile *tile, uint32_t address, const uint8_t *data,
                                  size_t bytes) {
    for (size_t done = 0; done < bytes; done += 4) {
        PEN_ACCESS_TRY(pen_check_register(who, address + done, PEN_MIN(bytes - done, 4)));
        uint32_t value;
        memcpy(&value, data + done, 4);
        PEN_ACCESS_TRY(pen_registers_write(who, tile, address + (uint32_t)done, value));
    }
    return PEN_ACCESS_DONE;
}

static pen_access multicast_to_registers(const pen_agent *who, const pen_receivers *receivers, uint64_t address,
                                         const void *data, size_t bytes) {
    pen_emu *emu = who->emu;
    PEN_ACCESS_TRY(prepare_register_access(who, address, bytes));
    // Such a write can send a request in turn. The limit keeps a chain of them finite.
    bool may_send = pen_niu_owns((uint32_t)address);
    if (may_send && emu->requests_by_request)
        return pen_fault(who, PEN_UNSUPPORTED, "a request that another sent writes to an NIU in turn");
    pen_access result = PEN_ACCESS_DONE;
    if (may_send)
        emu->requests_by_request = true;
    PEN_FOR_EACH_BIT (row, receivers->rows)
        PEN_FOR_EACH_BIT (x, pen_receivers_in_row(receivers, row))
            if (result == PEN_ACCESS_DONE)
                result = write_registers(who, &emu->tiles[pen_tile_index(x, row)], (uint32_t)address, data, bytes);
    if (may_send)
        emu->requests_by_request = false;
    pen_receivers_notify(emu, receivers, PEN_L1_BYTES, 0);
    return result;
}

pen_access pen_receivers_write(const pen_agent *who, const pen_receivers *receivers, uint64_t address, const void *data,
                               size_t bytes) {
    if (address >= PEN_L1_BYTES)
        return multicast_to_registers(who, receivers, address, data, bytes);
    PEN_ACCESS_TRY(pen_check_range(who, "L1", address, bytes, PEN_L1_BYTES));
    PEN_FOR_EACH_BIT (row, receivers->rows)
        PEN_FOR_EACH_BIT (x, pen_receivers_in_row(receivers, row))
            copy_to_l1(who->emu->tiles[pen_tile_index(x, row)].l1 + address, data, bytes);
    pen_receivers_notify(who->emu, receivers, (uint32_t)address, (uint32_t)bytes);
    return PEN_ACCESS_DONE;
}

static pen_access read_tensix(const pen_agent *who, pen_tile *tile, uint64_t address, uint8_t *data, size_t bytes) {
    if (address < PEN_L1_BYTES) {
        PEN_ACCESS_TRY(pen_check_range(who, "L1", address, bytes, PEN_L1_BYTES));
        memmove(data, tile->l1 + address, bytes);
        return PEN_ACCESS_DONE;
    }
    PEN_ACCESS_TRY(prepare_register_access(who, address, bytes));
    for (size_t done = 0; done < bytes;) {
        uint32_t at = (uint32_t)(address + done), value;
        size_t part = PEN_MIN(bytes - done, 4 - at % 4);
        pen_watch ignored;
        PEN_ACCESS_TRY(pen_registers_read(who, tile, at - at % 4, &value, &ignored));
        memcpy(data + done, (uint8_t *)&value + at % 4, part);
        done += part;
    }
    return PEN_ACCESS_DONE;
}

// All tiles.

static pen_access check_in_bank(const pen_agent *who, uint64_t address, size_t bytes) {
    return pen_check_range(who, "a DRAM bank's memory", address, bytes, PEN_BANK_USABLE_BYTES);
}

// The tiles that only management software talks to.
static pen_access access_other(const pen_agent *who, pen_node node, const pen_transfer *transfer) {
    PEN_ACCESS_TRY(pen_scheduler_be_alone(who));
    switch (node.kind) {
    case PEN_GRID_PCIE: return pen_pcie_serve(who, node, transfer);
    case PEN_GRID_ARC: return pen_arc_serve(who, node, transfer);
    case PEN_GRID_ETHERNET: return pen_ethernet_serve(who, node, transfer);
    default: return pen_fault(who, PEN_UNSUPPORTED, "the L2CPU and security tiles are not emulated");
    }
}

pen_access pen_node_read(const pen_agent *who, pen_node node, uint64_t address, void *data, size_t bytes) {
    if (node.kind == PEN_GRID_TENSIX)
        return read_tensix(who, &who->emu->tiles[node.index], address, data, bytes);
    if (node.kind != PEN_GRID_DRAM)
        return access_other(who, node, &(pen_transfer){.address = address, .bytes = bytes, .into = data});
    PEN_ACCESS_TRY(check_in_bank(who, address, bytes));
    pen_banks_read(&who->emu->dram, node.index, address, data, bytes);
    return PEN_ACCESS_DONE;
}

pen_access pen_node_write(const pen_agent *who, pen_node node, uint64_t address, const void *data, size_t bytes) {
    if (node.kind == PEN_GRID_TENSIX) {
        pen_receivers one = pen_receivers_of(node);
        return pen_receivers_write(who, &one, address, data, bytes);
    }
    if (node.kind != PEN_GRID_DRAM)
        return access_other(who, node, &(pen_transfer){.address = address, .bytes = bytes, .from = data});
    PEN_ACCESS_TRY(check_in_bank(who, address, bytes));
    if (!pen_banks_write(&who->emu->dram, node.index, address, data, bytes))
        return pen_fault_no_memory(who, "the emulated chip's DRAM");
    return PEN_ACCESS_DONE;
}
