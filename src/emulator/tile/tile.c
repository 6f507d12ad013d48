#include "emulator/tile/tile.h"

#include "emulator/common/prefetch.h"
#include "emulator/tile/array.h"
#include "emulator/tile/registers.h"

enum {
    ROUND_FUEL = 4,
    TENSIX_FUEL = 128,                // for a run of the coprocessor's queues
    TURN_FUEL = 4 * PEN_FUEL_QUANTUM, // long enough to repay loading the tile's state into the host's caches
};

void pen_tile_init(pen_tile *tile, pen_tile_array *array, pen_grid_xy noc0, uint8_t *l1) {
    tile->array = array;
    tile->l1 = l1;
    tile->noc0 = noc0;
    tile->row = noc0.y - PEN_GRID_FIRST_ROW_Y;
    tile->index = (uint8_t)pen_tile_index(noc0.x, tile->row);
    tile->agent = (pen_agent){.bus = array->bus, .tile = tile, .row = tile->row, .x = noc0.x};
    tile->translated = pen_grid_to_translated(array->bus->board.harvest, noc0);
    PEN_DEBUG_REGISTER(tile, PEN_SOFT_RESET) = PEN_SOFT_RESET_ALL_RISCS;
    for (unsigned noc = 0; noc < PEN_NOC_COUNT; noc++)
        pen_niu_init(&tile->nius[noc], (pen_niu_owner){&tile->agent, l1, &tile->code}, noc, noc0, tile->translated);
}

static bool run_tensix(pen_tile *tile) {
    bool moved = tile->tensix && pen_tensix_run(tile->tensix);
    tile->events += moved;
    return moved;
}

// Soft reset (BlackholeA0/TensixTile/SoftReset).

static uint32_t reset_pc(const pen_tile *tile, pen_risc risc) {
    if (risc == PEN_NCRISC && PEN_DEBUG_REGISTER(tile, PEN_NCRISC_RESET_PC_OVERRIDE) & 1)
        return PEN_DEBUG_REGISTER(tile, PEN_NCRISC_RESET_PC);
    if (risc >= PEN_TRISC0 && PEN_DEBUG_REGISTER(tile, PEN_TRISC_RESET_PC_OVERRIDE) >> (risc - PEN_TRISC0) & 1)
        return PEN_DEBUG_REGISTER(tile, PEN_TRISC_RESET_PC(risc - PEN_TRISC0));
    return PEN_DEFAULT_RESET_PC(risc);
}

static void start_core(pen_tile *tile, pen_risc risc) {
    pen_core *core = &tile->cores[risc];
    *core = (pen_core){
        .state = PEN_CORE_RUNNING,
        .risc = risc,
        .pc = reset_pc(tile, risc),
        .local_bytes = PEN_LOCAL_BYTES(risc),
        .agent = tile->agent,
        .local = tile->local[risc],
        .l1 = tile->l1,
        .code = &tile->code,
        .code_cache = &tile->array->code,
        .port = &pen_tile_core_port,
        .shown = tile->shown[risc],
    };
    core->agent.core = core;
    if (!(PEN_DEBUG_REGISTER(tile, PEN_DISABLE_RESET) & PEN_KEEP_LOCAL_BIT(risc)))
        memset(core->local, 0, core->local_bytes);
    if (tile->agent.bus->observers)
        memset(tile->shown[risc], 0, sizeof tile->shown[risc]);
    tile->live |= 1U << risc;
    pen_code_expect_new(&tile->code);
}

static void hold_core(pen_tile *tile, pen_risc risc) {
    tile->cores[risc].state = PEN_CORE_IN_RESET;
    tile->live &= ~(1U << risc);
    tile->paused &= tile->live;
    if (risc != PEN_NCRISC)
        tile->outboxes[PEN_MAILBOX_INDEX(risc)].count = 0;
}

void pen_tile_soft_reset(pen_tile *tile, uint32_t value) {
    uint32_t *held = &PEN_DEBUG_REGISTER(tile, PEN_SOFT_RESET);
    uint32_t entered = value & ~*held, left = *held & ~value;
    *held = value & INT32_MAX; // tt-umd sets the top bit, which ttsim does not keep
    if (entered && tile->tensix) {
        run_tensix(tile); // cores run ahead of it, but it would have kept up
        pen_tensix_soft_reset(tile->tensix, entered);
        tile->events++;
    }
    for (pen_risc risc = 0; risc < PEN_RISC_COUNT; risc++) {
        if (entered & PEN_SOFT_RESET_BIT(risc))
            hold_core(tile, risc);
        if (left & PEN_SOFT_RESET_BIT(risc))
            start_core(tile, risc);
    }
    PEN_OBSERVE(tile->agent.bus, reset, tile, entered, left);
}

// Turns. Nothing within a tile wakes anything: each round, the sleepers' words are compared.

// True if any core ran.
static bool run_cores(pen_tile *tile, pen_turn *turn) {
    bool moved = false;
    PEN_FOR_EACH_BIT (risc, tile->live & ~tile->paused) {
        pen_core *core = &tile->cores[risc];
        if (core->state == PEN_CORE_ASLEEP && pen_core_should_wake(core))
            core->state = PEN_CORE_RUNNING;
        if (core->state != PEN_CORE_RUNNING)
            continue;
        turn->fuel += pen_core_run(core);
        turn->unfinished |= core->state == PEN_CORE_RUNNING;
        moved = true;
    }
    return moved;
}

static bool observers_allow_turn(pen_tile *tile) {
    for (pen_observer *observer = tile->agent.bus->observers; observer; observer = observer->next)
        if (observer->turn && !observer->turn(observer, tile))
            return false;
    return true;
}

pen_turn pen_tile_run(pen_tile *tile) {
    if (PEN_UNLIKELY(tile->agent.bus->observers) && !observers_allow_turn(tile))
        return (pen_turn){.fuel = ROUND_FUEL, .unfinished = true};
    pen_turn turn = {.fuel = ROUND_FUEL};
    run_cores(tile, &turn);
    do {
        turn.fuel += run_tensix(tile) ? TENSIX_FUEL : ROUND_FUEL;
        turn.unfinished |= turn.fuel >= TURN_FUEL;
    } while (!turn.unfinished && run_cores(tile, &turn));
    return turn;
}

void pen_tile_prefetch(const pen_tile *tile) {
    enum { LOCAL_END_BYTES = 384, STREAMS = 16, CODE_PAGES = 48 }; // software starts from the ends of all three
    for (pen_risc risc = 0; risc < PEN_RISC_COUNT; risc++) {
        pen_prefetch(&tile->cores[risc], offsetof(pen_core, f));
        pen_prefetch(tile->local[risc], LOCAL_END_BYTES);
        pen_prefetch(tile->local[risc] + PEN_LOCAL_BYTES(risc) - LOCAL_END_BYTES, LOCAL_END_BYTES);
    }
    pen_prefetch(tile->nius, sizeof tile->nius);
    pen_prefetch(tile->streams, STREAMS * sizeof *tile->streams);
    pen_prefetch(tile->code.ops, CODE_PAGES * sizeof *tile->code.ops);
    if (tile->tensix)
        pen_tensix_prefetch(tile->tensix);
}
