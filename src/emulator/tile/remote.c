// Accesses to Tensix tiles that come over the bus: from other tiles' NIUs, and from the host.
#include <stdio.h>

#include "emulator/noc/atomic.h"
#include "emulator/tile/array.h"
#include "emulator/tile/registers.h"

// Software may poll the end of a packet to learn that all of it has come.
enum { ORDERED_TAIL_BYTES = PEN_NOC_FLIT_BYTES };

// Follows a change to the receivers.
static void notify(pen_tile_array *array, const pen_receivers *receivers, uint32_t address, uint32_t bytes) {
    pen_signals_publish(&array->bus->signals);
    PEN_FOR_EACH_BIT (row, receivers->rows) {
        uint32_t xs = pen_receivers_in_row(receivers, row);
        PEN_FOR_EACH_BIT (x, xs)
            pen_code_written(&array->tiles[pen_tile_index(x, row)].code, address, bytes);
        pen_signal_tiles(&array->bus->signals, row, xs);
    }
}

// The same for one tile, which is the usual case.
static void notify_tile(pen_tile_array *array, pen_node node, uint32_t address, uint32_t bytes) {
    pen_signals_publish(&array->bus->signals);
    pen_code_written(&array->tiles[node.index].code, address, bytes);
    pen_signal_tiles(&array->bus->signals, node.noc0.y - PEN_GRID_FIRST_ROW_Y, 1U << node.noc0.x);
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
    return pen_is_stream((uint32_t)address) ? PEN_ACCESS_DONE : pen_bus_be_alone(who);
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

static pen_access multicast_to_registers(pen_tile_array *array, const pen_agent *who, const pen_receivers *receivers,
                                         uint64_t address, const void *data, size_t bytes) {
    PEN_ACCESS_TRY(prepare_register_access(who, address, bytes));
    // A write to an NIU can make it send a request, which might write to an NIU too. Only one such link is allowed.
    bool may_send = pen_niu_owns((uint32_t)address);
    if (may_send && array->serves_niu_write)
        return pen_fault(who, PEN_UNSUPPORTED, "a request that another sent writes to an NIU in turn");
    pen_access result = PEN_ACCESS_DONE;
    if (may_send)
        array->serves_niu_write = true;
    PEN_FOR_EACH_BIT (row, receivers->rows)
        PEN_FOR_EACH_BIT (x, pen_receivers_in_row(receivers, row))
            if (result == PEN_ACCESS_DONE)
                result = write_registers(who, &array->tiles[pen_tile_index(x, row)], (uint32_t)address, data, bytes);
    if (may_send)
        array->serves_niu_write = false;
    notify(array, receivers, PEN_L1_BYTES, 0);
    return result;
}

static pen_access multicast(void *state, const pen_agent *who, const pen_receivers *receivers, uint64_t address,
                            const void *data, size_t bytes) {
    pen_tile_array *array = state;
    if (address >= PEN_L1_BYTES)
        return multicast_to_registers(array, who, receivers, address, data, bytes);
    PEN_ACCESS_TRY(pen_check_range(who, "L1", address, bytes, PEN_L1_BYTES));
    PEN_FOR_EACH_BIT (row, receivers->rows)
        PEN_FOR_EACH_BIT (x, pen_receivers_in_row(receivers, row))
            copy_to_l1(array->tiles[pen_tile_index(x, row)].l1 + address, data, bytes);
    notify(array, receivers, (uint32_t)address, (uint32_t)bytes);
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

static pen_access serve(void *state, const pen_agent *who, pen_node node, const pen_transfer *transfer) {
    pen_tile_array *array = state;
    if (!transfer->from)
        return read_tensix(who, &array->tiles[node.index], transfer->address, transfer->into, transfer->bytes);
    if (transfer->address >= PEN_L1_BYTES) {
        pen_receivers one = pen_receivers_of(node);
        return multicast_to_registers(array, who, &one, transfer->address, transfer->from, transfer->bytes);
    }
    PEN_ACCESS_TRY(pen_check_range(who, "L1", transfer->address, transfer->bytes, PEN_L1_BYTES));
    copy_to_l1(array->tiles[node.index].l1 + transfer->address, transfer->from, transfer->bytes);
    notify_tile(array, node, (uint32_t)transfer->address, (uint32_t)transfer->bytes);
    return PEN_ACCESS_DONE;
}

static pen_access apply_atomic(void *state, const pen_agent *who, pen_node node, pen_atomic *atomic) {
    pen_tile_array *array = state;
    PEN_ACCESS_TRY(
        pen_noc_atomic(who, array->tiles[node.index].l1, atomic->address, atomic->code, atomic->data, &atomic->old));
    notify_tile(array, node, atomic->address, sizeof atomic->old);
    return PEN_ACCESS_DONE;
}

static void stop_core(pen_core *core, char *text, size_t capacity) {
    core->state = PEN_CORE_FAULTED;
    const pen_tile *tile = core->agent.tile;
    int length = snprintf(text, capacity, "core (%u,%u) %s, pc 0x%x", tile->translated.x, tile->translated.y,
                          pen_risc_name(core->risc), core->pc);
    if (core->pc >= PEN_L1_BYTES || core->pc % 4)
        return;
    uint32_t word = pen_shared_load((const pen_word *)(tile->l1 + core->pc));
    pen_rv_opcode opcode = pen_rv_identify(word);
    const char *name = opcode < PEN_RV_TENSIX ? pen_rv_row_of(opcode)->mnemonic : "instruction";
    snprintf(text + length, capacity - (size_t)length, ", %s 0x%08x", name, word);
}

void pen_tile_array_attach(pen_tile_array *array) {
    array->bus->devices[PEN_GRID_TENSIX] = (pen_bus_device){array, serve, .thread_safe = true};
    array->bus->tensix = (pen_bus_tensix_ops){multicast, apply_atomic, stop_core};
}
