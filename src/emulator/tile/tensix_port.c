// What a tile does for its coprocessor.
#include "base/error.h"
#include "emulator/tile/array.h"
#include "emulator/tile/registers.h"

static void on_l1_written(void *context, uint32_t address, uint32_t bytes) {
    pen_code_written(&((pen_tile *)context)->code, address, bytes);
}

// It cannot be made to wait for its turn alone, so of the registers that the NoC sees it has only the streams.
static bool on_store_register(void *context, uint32_t address, uint32_t value) {
    pen_tile *tile = context;
    PEN_OBSERVE(tile->agent.bus, unit_accessed, tile, address, sizeof value, true);
    pen_observer *timer = tile->agent.bus->timer;
    return (timer && timer->defer_store(timer, tile, address, value)) || pen_stream_write(tile, address, value);
}

static bool on_load_register(void *context, uint32_t address, uint32_t *value) {
    pen_tile *tile = context;
    PEN_OBSERVE(tile->agent.bus, unit_accessed, tile, address, sizeof *value, false);
    const pen_word *word = pen_registers_counter(tile, address);
    if (word)
        *value = pen_shared_load(word);
    return word != NULL;
}

static void on_invalidate_icache(void *context, uint32_t core_mask) {
    pen_tile *tile = context;
    if (core_mask)
        pen_code_expect_new(&tile->code);
    if (tile->agent.bus->observers)
        memset(tile->shown, 0, sizeof tile->shown);
    PEN_OBSERVE(tile->agent.bus, icache_invalidated, tile, core_mask);
}

static void on_fault(void *context, unsigned thread, uint32_t pc, const char *kind, const char *message) {
    const pen_tile *tile = context;
    pen_error_set(pen_finding_begin(tile->agent.bus), PEN_ERR_DEVICE, "%s: core (%u,%u) Tensix thread %u, pc 0x%x: %s",
                  kind, tile->translated.x, tile->translated.y, thread, pc, message);
}

// Only an observed chip has these.

static void on_executing(void *context, unsigned thread, uint32_t instruction) {
    pen_tile *tile = context;
    PEN_OBSERVE(tile->agent.bus, executing, tile, thread, instruction);
}

static void on_executed(void *context, unsigned thread, uint32_t instruction) {
    pen_tile *tile = context;
    PEN_OBSERVE(tile->agent.bus, executed, tile, thread, instruction);
}

static void on_read(void *context, uint32_t address, uint32_t bytes) {
    pen_tile *tile = context;
    PEN_OBSERVE(tile->agent.bus, unit_accessed, tile, address, bytes, false);
}

static void on_l1_written_observed(void *context, uint32_t address, uint32_t bytes) {
    pen_tile *tile = context;
    pen_code_written(&tile->code, address, bytes);
    PEN_OBSERVE(tile->agent.bus, unit_accessed, tile, address, bytes, true);
}

pen_tensix_port pen_tile_tensix_port(pen_tile *tile) {
    const pen_emu_bus *bus = tile->agent.bus;
    pen_tensix_port port = {
        .tile = tile,
        .l1 = tile->l1,
        .l1_written = on_l1_written,
        .store_register = on_store_register,
        .load_register = on_load_register,
        .invalidate_icache = on_invalidate_icache,
        .fault = on_fault,
        .spoils_first_unpack = bus->board.fault == PEN_BOARD_BAD_FIRST_UNPACK,
    };
    if (bus->observers) {
        port.executing = on_executing;
        port.executed = on_executed;
        port.l1_read = on_read;
        port.l1_written = on_l1_written_observed;
    }
    return port;
}

void pen_tile_need_tensix(pen_tile *tile) {
    if (tile->tensix)
        return;
    void *zeros = __atomic_fetch_add(&tile->array->next_tensix, pen_tensix_bytes(), __ATOMIC_RELAXED);
    tile->tensix = pen_tensix_init(zeros, pen_tile_tensix_port(tile));
}
