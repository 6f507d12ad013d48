#include "emulator/tile/registers.h"

enum { BLOCK_BYTES = 0x1000 }; // of the TDMA, debug and interrupt controller's registers

static bool is_mailbox(uint32_t address) {
    return address - PEN_MAILBOX_BASE < PEN_MAILBOX_COUNT * PEN_MAILBOX_STRIDE;
}

const char *pen_registers_name(uint32_t address) {
    if (pen_is_stream(address))
        return "a stream register";
    if (pen_niu_owns(address))
        return "an NIU register";
    if (is_mailbox(address))
        return "a mailbox";
    if (address >= PEN_INSTRN_BUF_BASE && address < PEN_PC_BUF_BASE)
        return "room in the Tensix instruction queue";
    if (pen_tensix_owns(address))
        return "the coprocessor";
    return address == PEN_WALL_CLOCK_LOW ? "the wall clock" : "a tile register";
}

static pen_access fault_unknown(const pen_agent *who, const char *action, uint32_t address) {
    bool in_a_block = address - PEN_TDMA_BASE < 3 * BLOCK_BYTES || pen_niu_owns(address) || pen_is_stream(address);
    if (in_a_block)
        return pen_fault(who, PEN_UNSUPPORTED, "a %s %s at 0x%x", action, pen_registers_name(address), address);
    return pen_fault(who, PEN_BAD_ADDRESS, "a %s 0x%x, where nothing is mapped", action, address);
}

bool pen_stream_write(pen_tile *tile, uint32_t address, uint32_t value) {
    if (!pen_is_stream(address))
        return false;
    pen_stream *stream = pen_stream_at(tile, address);
    switch (address % PEN_STREAM_STRIDE) {
    case PEN_STREAM_REMOTE_SRC: pen_shared_store(&stream->remote_src, value & PEN_STREAM_REMOTE_SRC_MASK); return true;
    case PEN_STREAM_BUF_START: pen_shared_store(&stream->buffer_start, value & PEN_STREAM_COUNTER_MASK); return true;
    case PEN_STREAM_BUF_SIZE:
        pen_shared_store(&stream->buffer_size, value & PEN_STREAM_COUNTER_MASK);
        pen_shared_store(&stream->space_available, value & PEN_STREAM_COUNTER_MASK);
        return true;
    case PEN_STREAM_SPACE_UPDATE: {
        if (value % (1U << PEN_STREAM_UPDATE_SHIFT)) // names another destination's counter
            return false;
        uint32_t seen = pen_shared_load(&stream->space_available), added = value >> PEN_STREAM_UPDATE_SHIFT;
        while (!pen_shared_replace(&stream->space_available, &seen, (seen + added) & PEN_STREAM_COUNTER_MASK))
            ;
        return true;
    }
    default: return false;
    }
}

// Whether a debug register just holds what is written to it.
static bool is_plain(uint32_t address) {
    switch (address) {
    case PEN_DEBUG_BUS_CTRL:
    case PEN_DEBUG_ARRAY_ENABLE:
    case PEN_DEBUG_ARRAY_COMMAND:
    case PEN_RISC_DEBUG_WRITE_DATA:
    case PEN_DISABLE_RESET ... PEN_DEST_CG_CTRL: return true;
    default: return false;
    }
}

static uint32_t *local_alias(pen_tile *tile, uint32_t address) {
    pen_risc risc = (address - PEN_LOCAL_ALIAS(0)) / PEN_LOCAL_BYTES_MAX;
    return (pen_word *)&tile->local[risc][address % PEN_LOCAL_BYTES(risc)];
}

// The word behind a register that can be read with no effect, or NULL.
static const pen_word *find_word(pen_tile *tile, uint32_t address) {
    if (pen_is_stream(address))
        return pen_registers_counter(tile, address);
    if (pen_niu_owns(address))
        return pen_niu_register(tile->nius, address);
    if (pen_is_local_alias(address))
        return local_alias(tile, address);
    if (address >= PEN_PC_SNAPSHOT(0) && address < PEN_PC_SNAPSHOT(PEN_RISC_COUNT))
        return &tile->cores[(address - PEN_PC_SNAPSHOT(0)) / 4].pc;
    if (address == PEN_WALL_CLOCK_HIGH_LATCHED)
        return &tile->wall_clock.latched_high;
    if (is_plain(address) || address == PEN_SOFT_RESET || address == PEN_DEBUG_CREG_DATA ||
        address == PEN_DEBUG_FEATURE_DISABLE ||
        (address >= PEN_RISC_DEBUG_CONTROL && address <= PEN_RISC_DEBUG_READ_DATA))
        return &PEN_DEBUG_REGISTER(tile, address);
    return NULL;
}

// Reads the coprocessor's state by one of its debug paths, once it has caught up with the cores.
static pen_access inspect_tensix(const pen_agent *who, pen_tile *tile,
                                 bool (*inspect)(pen_tensix *, uint32_t, uint32_t *), uint32_t selector,
                                 uint32_t *value) {
    pen_tile_need_tensix(tile);
    tile->events += pen_tensix_run(tile->tensix);
    if (!inspect(tile->tensix, selector, value))
        return pen_fault(who, PEN_UNSUPPORTED, "a debug read of the coprocessor with the selector 0x%x", selector);
    return PEN_ACCESS_DONE;
}

pen_access pen_registers_read(const pen_agent *who, pen_tile *tile, uint32_t address, uint32_t *value,
                              pen_watch *watch) {
    *watch = (pen_watch){.word = find_word(tile, address), .address = address};
    if (watch->word) {
        *value = watch->value = pen_shared_load(watch->word);
        return PEN_ACCESS_DONE;
    }
    switch (address) {
    case PEN_WALL_CLOCK_LOW: return pen_wall_clock_read(who, tile, value);
    case PEN_WALL_CLOCK_HIGH: *value = pen_wall_clock_high(who, tile); return PEN_ACCESS_DONE;
    case PEN_DEBUG_BUS_DATA:
        return inspect_tensix(who, tile, pen_tensix_debug_bus, PEN_DEBUG_REGISTER(tile, PEN_DEBUG_BUS_CTRL), value);
    case PEN_DEBUG_ARRAY_DATA:
        if (!PEN_DEBUG_REGISTER(tile, PEN_DEBUG_ARRAY_ENABLE))
            return pen_fault(who, PEN_UNDEFINED, "a read of DBG_ARRAY_RD_DATA while DBG_ARRAY_RD_EN is 0");
        return inspect_tensix(who, tile, pen_tensix_debug_array, PEN_DEBUG_REGISTER(tile, PEN_DEBUG_ARRAY_COMMAND),
                              value);
    default: return fault_unknown(who, "read of", address);
    }
}

// A core sleeps without watching its own local RAM, so a write by the other path must wake it.
static void write_local_alias(pen_tile *tile, uint32_t address, uint32_t value) {
    *local_alias(tile, address) = value;
    pen_core *owner = &tile->cores[(address - PEN_LOCAL_ALIAS(0)) / PEN_LOCAL_BYTES_MAX];
    if (owner->state == PEN_CORE_ASLEEP)
        owner->state = PEN_CORE_RUNNING;
}

pen_access pen_registers_write(const pen_agent *who, pen_tile *tile, uint32_t address, uint32_t value) {
    if (pen_niu_owns(address))
        return pen_niu_write(who, tile->nius, address, value);
    if (pen_stream_write(tile, address, value))
        return PEN_ACCESS_DONE;
    if (is_plain(address))
        PEN_DEBUG_REGISTER(tile, address) = value;
    else if (pen_is_local_alias(address))
        write_local_alias(tile, address, value);
    else if (address == PEN_SOFT_RESET)
        pen_tile_soft_reset(tile, value);
    else if (address == PEN_RISC_DEBUG_CONTROL)
        return pen_debugger_control(who, tile, value);
    else if (address == PEN_DEBUG_CREG_READ)
        return inspect_tensix(who, tile, pen_tensix_debug_config, value,
                              &PEN_DEBUG_REGISTER(tile, PEN_DEBUG_CREG_DATA));
    else if (address != PEN_TDMA_CLK_GATE_EN && !(address == PEN_DEBUG_FEATURE_DISABLE && value == 0))
        return fault_unknown(who, "write to", address);
    return PEN_ACCESS_DONE;
}

static pen_access from_tensix(pen_core *core, uint32_t address, pen_tensix_result result) {
    if (result == PEN_TENSIX_BLOCKED)
        return pen_core_block(core, address, &core->agent.tile->events);
    if (result == PEN_TENSIX_DONE)
        return PEN_ACCESS_DONE;
    core->state = PEN_CORE_FAULTED;
    return PEN_ACCESS_FAULT;
}

static pen_access load_from_tensix(pen_core *core, uint32_t address, unsigned bytes, uint32_t *value,
                                   pen_watch *watch) {
    pen_tile *tile = core->agent.tile;
    pen_tile_need_tensix(tile);
    bool pops = address == PEN_PC_BUF_BASE;
    tile->events += pops;
    *watch = (pen_watch){pops ? NULL : &tile->events, tile->events, address};
    return from_tensix(core, address, pen_tensix_load(tile->tensix, core->risc, core->pc, address, bytes, value));
}

pen_access pen_registers_load(const pen_agent *who, uint32_t address, unsigned bytes, uint32_t *value,
                              pen_watch *watch) {
    pen_core *core = who->core;
    core->fuel -= PEN_FUEL_POLL;
    if (pen_tensix_owns(address))
        return load_from_tensix(core, address, bytes, value, watch);
    uint32_t aligned = address - address % 4;
    PEN_ACCESS_TRY(is_mailbox(address) ? pen_mailbox_receive(core, aligned, value, watch)
                                       : pen_registers_read(who, who->tile, aligned, value, watch));
    *value >>= address % 4 * 8;
    return PEN_ACCESS_DONE;
}

static pen_access store_to_tensix(pen_core *core, uint32_t address, unsigned bytes, uint32_t value) {
    pen_tile *tile = core->agent.tile;
    pen_tile_need_tensix(tile);
    PEN_ACCESS_TRY(
        from_tensix(core, address, pen_tensix_store(tile->tensix, core->risc, core->pc, address, bytes, value)));
    tile->events++;
    return PEN_ACCESS_DONE;
}

pen_access pen_registers_store(const pen_agent *who, uint32_t address, unsigned bytes, uint32_t value) {
    if (address >= PEN_MOP_CFG_BASE && pen_tensix_owns(address))
        return store_to_tensix(who->core, address, bytes, value);
    if (bytes != 4) {
        if (address < PEN_TDMA_BASE)
            return fault_unknown(who, "write to", address);
        return pen_fault(who, PEN_UNSUPPORTED, "a %u-byte write to a register, at 0x%x", bytes, address);
    }
    if (is_mailbox(address))
        return pen_mailbox_send(who->core, address, value);
    return pen_registers_write(who, who->tile, address, value);
}
