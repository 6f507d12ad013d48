// Giving cores their turns in order of modelled time.
#include <sys/mman.h>

#include "base/clock.h"
#include "base/error.h"
#include "emulator/timing/model.h"
#include "emulator/timing/timing.h"

// A polling loop that the decoder does not recognise never burns a whole quantum here, so it is looked for this often.
enum { TURNS_PER_LOOK = 32 };

static void queue_cores(pen_timing *timing, pen_timed_tile *timed) {
    pen_tile *tile = timed->tile;
    PEN_FOR_EACH_BIT (risc, tile->live & ~tile->paused) {
        pen_timed_core *core = &timed->cores[risc];
        if (core->alarm.time || core->is_held)
            continue;
        if (core->core->state == PEN_CORE_ASLEEP && pen_core_should_wake(core->core)) {
            core->core->state = PEN_CORE_RUNNING;
            pen_delay_until(&core->time, timed->stored_at);
        }
        if (core->core->state == PEN_CORE_RUNNING)
            pen_calendar_set(&timing->calendar, &core->alarm, core->time);
    }
}

void pen_timing_wake(pen_timing *timing, pen_timed_tile *timed) {
    for (pen_risc risc = 0; risc < PEN_RISC_COUNT; risc++)
        timed->cores[risc].is_held = false;
    queue_cores(timing, timed);
}

static void settle(pen_timing *timing, pen_timed_tile *timed) {
    pen_tile *tile = timed->tile;
    tile->events += tile->tensix && pen_tensix_run(tile->tensix);
    queue_cores(timing, timed);
}

static void take_turn(pen_timing *timing, pen_alarm *alarm) {
    pen_timed_core *timed = (pen_timed_core *)alarm;
    pen_core *core = timed->core;
    // The host takes no time here. On a card, what a tile had under way has ended before the host restarts it.
    timed->is_booting &= timed->tile->unfinished > 0;
    if (core->state != PEN_CORE_RUNNING || timed->is_booting || core->agent.tile->paused >> core->risc & 1)
        return;
    pen_delay_until(&timed->time, timing->calendar.now);
    timing->running = timed;
    timed->is_polling = ++timed->turns % TURNS_PER_LOOK == 0;
    if (timed->is_polling)
        pen_core_try_to_sleep(core);
    timed->is_polling = false;
    timing->fuel -= pen_core_run(core);
    timing->running = NULL;
    settle(timing, timed->tile);
}

// The model wakes the receivers of packets itself, so only the host's signals count.
static void take_signals(pen_timing *timing, bool from_host) {
    for (unsigned row = 0; row < PEN_GRID_ROWS; row++) {
        uint64_t *signalled = &timing->emu->bus.signals.rows[row].tiles;
        PEN_FOR_EACH_BIT (x, from_host ? (uint32_t)*signalled : 0)
            settle(timing, &timing->tiles[pen_tile_index(x, row)]);
        *signalled = 0;
    }
}

static bool run(pen_observer *self, pen_budget *budget) {
    pen_timing *timing = (pen_timing *)self;
    enum { ALARMS_PER_CLOCK_READ = 256 };
    take_signals(timing, true);
    pen_alarm *alarm;
    unsigned rung = 0;
    for (timing->fuel = budget->fuel; timing->fuel > 0 && !timing->emu->bus.finding_count; timing->fuel--) {
        budget->cut_short = ++rung % ALARMS_PER_CLOCK_READ == 0 && pen_seconds() > budget->deadline;
        if (budget->cut_short || !(alarm = pen_calendar_take(&timing->calendar)))
            break;
        alarm->ring(timing, alarm);
    }
    budget->fuel = timing->fuel;
    take_signals(timing, false);
    return timing->calendar.count == 0;
}

static uint64_t read_clock(pen_observer *self, const pen_agent *who) {
    pen_timing *timing = (pen_timing *)self;
    return who->core ? pen_timed_tile_of(timing, who->tile)->cores[who->core->risc].start : timing->calendar.now;
}

bool pen_emu_load(const pen_emu *emu, pen_load *load) {
    pen_timing *timing = pen_timing_of(emu);
    if (!timing)
        return false;
    pen_network *network = &timing->network;
    *load = timing->load;
    for (pen_grid_xy at = {0}; at.y < PEN_GRID_HEIGHT; at.y++) {
        for (at.x = 0; at.x < PEN_GRID_WIDTH; at.x++) {
            uint64_t *parts = load->cycles[at.y][at.x];
            for (unsigned i = 0; i < PEN_NOC_COUNT * PEN_LINKS; i++)
                parts[PEN_LOAD_NOC0 + i] = pen_station_at(network, i / PEN_LINKS, at)->links[i % PEN_LINKS].load;
            if (pen_grid_kind_at(at) == PEN_GRID_DRAM)
                parts[PEN_LOAD_BANK] = network->memories[pen_grid_bank_at(at)].load_100 / PEN_HUNDREDTHS;
        }
    }
    return true;
}

static void on_reset(pen_observer *self, pen_tile *tile, uint32_t entered, uint32_t left) {
    (void)entered;
    pen_timing *timing = (pen_timing *)self;
    pen_timed_tile *timed = pen_timed_tile_of(timing, tile);
    for (pen_risc risc = 0; risc < PEN_RISC_COUNT; risc++) {
        pen_timed_core *core = &timed->cores[risc];
        if (left & PEN_SOFT_RESET_BIT(risc))
            *core =
                (pen_timed_core){core->alarm, core->core, timed, .load = core->load, .is_booting = !timing->running};
    }
    queue_cores(timing, timed);
}

static void on_icache_invalidated(pen_observer *self, pen_tile *tile, uint32_t core_mask) {
    pen_timed_tile *timed = pen_timed_tile_of((pen_timing *)self, tile);
    for (pen_risc risc = 0; core_mask && risc < PEN_RISC_COUNT; risc++)
        pen_pipeline_forget_code(&timed->cores[risc]);
}

static void close_model(pen_observer *self) {
    munmap(self, sizeof(pen_timing));
}

pen_status pen_timing_open(pen_emu *emu, bool wanted, pen_error *err) {
    PEN_TRY(pen_read_switch("PENROSE_TIMING", &wanted, err));
    if (!wanted)
        return PEN_OK;
    if (emu->bus.reorderer)
        return pen_fail(err, PEN_ERR_ARGUMENT,
                        "a chip cannot be both timed and seeded: each decides the order of events");
    pen_timing *timing =
        mmap(NULL, sizeof *timing, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (timing == MAP_FAILED)
        return pen_fail_no_memory(err);
    timing->observer = (pen_observer){
        .close = close_model,
        .run = run,
        .clock = read_clock,
        .packet = pen_endpoint_send,
        .reset = on_reset,
        .icache_invalidated = on_icache_invalidated,
    };
    timing->emu = emu;
    timing->calendar.now = 1;
    for (unsigned i = 0; i < PEN_TILES; i++) {
        pen_timed_tile *tile = &timing->tiles[i];
        tile->tile = &emu->array.tiles[i];
        tile->load = timing->load.cycles[tile->tile->noc0.y][tile->tile->noc0.x];
        for (pen_risc risc = 0; risc < PEN_RISC_COUNT; risc++)
            tile->cores[risc] = (pen_timed_core){
                {.ring = take_turn}, &tile->tile->cores[risc], tile, .load = &tile->load[PEN_LOAD_RISCV + risc]};
    }
    pen_pipeline_init(timing);
    pen_coprocessor_init(timing);
    pen_network_init(&timing->network);
    for (pen_timed_tile *tile = timing->tiles; tile < timing->tiles + PEN_TILES; tile++)
        for (unsigned noc = 0; noc < PEN_NOC_COUNT && pen_grid_kind_at(tile->tile->noc0) == PEN_GRID_TENSIX; noc++)
            pen_station_at(&timing->network, noc, tile->tile->noc0)->l1 = &tile->l1;
    pen_emu_add_observer(emu, &timing->observer);
    return PEN_OK;
}
