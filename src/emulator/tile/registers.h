// Everything in a Tensix tile's address space but L1 and a core's own local RAM.
#ifndef PEN_EMULATOR_TILE_REGISTERS_H
#define PEN_EMULATOR_TILE_REGISTERS_H

#include "emulator/tile/tile.h"

extern const pen_core_port pen_tile_core_port;

// The `load` and `store` of that port.
pen_access pen_registers_load(const pen_agent *who, uint32_t address, unsigned bytes, uint32_t *value,
                              pen_watch *watch);
pen_access pen_registers_store(const pen_agent *who, uint32_t address, unsigned bytes, uint32_t value);

// The same for a word that the NoC can reach too.
pen_access pen_registers_read(const pen_agent *who, pen_tile *tile, uint32_t address, uint32_t *value,
                              pen_watch *watch);
pen_access pen_registers_write(const pen_agent *who, pen_tile *tile, uint32_t address, uint32_t value);

// Words for the region that `address` is in.
const char *pen_registers_name(uint32_t address);

static inline bool pen_is_stream(uint32_t address) {
    return address - PEN_STREAM_BASE < PEN_STREAM_COUNT * PEN_STREAM_STRIDE;
}

static inline bool pen_is_local_alias(uint32_t address) {
    return address >= PEN_LOCAL_ALIAS(0) && address < PEN_LOCAL_ALIAS(PEN_RISC_COUNT);
}

static inline pen_stream *pen_stream_at(pen_tile *tile, uint32_t address) {
    return &tile->streams[address / PEN_STREAM_STRIDE % PEN_STREAM_COUNT];
}

// The stream register or NIU counter at `address`, or NULL.
static inline const pen_word *pen_registers_counter(pen_tile *tile, uint32_t address) {
    if (!pen_is_stream(address))
        return pen_niu_status_register(tile->nius, address);
    const pen_stream *stream = pen_stream_at(tile, address);
    switch (address % PEN_STREAM_STRIDE) {
    case PEN_STREAM_BUF_START: return &stream->buffer_start;
    case PEN_STREAM_BUF_SIZE: return &stream->buffer_size;
    case PEN_STREAM_SPACE_AVAILABLE: return &stream->space_available;
    case PEN_STREAM_REMOTE_SRC: return &stream->remote_src;
    default: return NULL;
    }
}

// False if no writable stream register is there. Any thread may call it.
bool pen_stream_write(pen_tile *tile, uint32_t address, uint32_t value);

pen_access pen_mailbox_receive(pen_core *core, uint32_t address, uint32_t *value, pen_watch *watch);
pen_access pen_mailbox_send(pen_core *core, uint32_t address, uint32_t value);

// A write to PEN_RISC_DEBUG_CONTROL.
pen_access pen_debugger_control(const pen_agent *who, pen_tile *tile, uint32_t control);

// The two halves of the wall clock.
uint32_t pen_wall_clock_high(const pen_agent *who, const pen_tile *tile);
pen_access pen_wall_clock_read(const pen_agent *who, pen_tile *tile, uint32_t *value);

// An ecall.
pen_access pen_semihost(pen_core *core);

#endif
