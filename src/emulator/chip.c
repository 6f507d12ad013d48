// The interface of emulator.h.
#include "emulator/chip.h"

#include <errno.h>
#include <fenv.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "base/clock.h"
#include "base/error.h"

enum {
    HUGE_PAGE_BYTES = 2 << 20,
    // Tiles use the same addresses, which must not all fall in the same sets of the host's caches.
    L1_STRIDE = PEN_L1_BYTES + 37 * 1024 + 64,
    MAX_DEFAULT_THREADS = 16,
    // A host that keeps writing wants its calls back soon. One that only clocks and polls wants few calls.
    MIN_PATIENCE = 1 << 10,
    MAX_PATIENCE = 1 << 20,
};

#define CYCLES_PER_SECOND (PEN_AI_CLOCK_BUSY_MHZ * 1e6)

static pen_status count_threads(unsigned asked, unsigned *threads, pen_error *err) {
    const char *setting = getenv("PENROSE_THREADS");
    unsigned long count = asked;
    if (!asked && setting && *setting) {
        char *end;
        count = strtoul(setting, &end, 10);
        if (*end || count < 1 || count > PEN_MAX_THREADS)
            return pen_fail(err, PEN_ERR_ARGUMENT, "PENROSE_THREADS is \"%s\", not a number from 1 to %d", setting,
                            PEN_MAX_THREADS);
    } else if (!asked) {
        cpu_set_t allowed;
        count =
            sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (unsigned)CPU_COUNT(&allowed) : MAX_DEFAULT_THREADS;
        count = PEN_MIN(count, MAX_DEFAULT_THREADS);
    } else if (asked > PEN_MAX_THREADS) {
        return pen_fail(err, PEN_ERR_RANGE, "the emulator takes up to %d threads, not %u", PEN_MAX_THREADS, asked);
    }
    *threads = (unsigned)count;
    return PEN_OK;
}

// Where the next part of the mapping starts.
static uint8_t *carve(uint8_t **cursor, size_t bytes) {
    uint8_t *start = *cursor + -(uintptr_t)*cursor % HUGE_PAGE_BYTES;
    *cursor = start + bytes;
    return start;
}

static pen_status map_chip(pen_emu **mapped, uint8_t **l1, pen_error *err) {
    const size_t tiles_bytes = PEN_TILES * sizeof(pen_tile), l1_bytes = (size_t)PEN_TILES * L1_STRIDE;
    const size_t tensix_bytes = PEN_TILES * pen_tensix_bytes();
    const size_t slack = (size_t)4 * HUGE_PAGE_BYTES;
    size_t bytes = sizeof(pen_emu) + tiles_bytes + sizeof(pen_code_arena) + l1_bytes + tensix_bytes + slack;
    pen_emu *emu = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (emu == MAP_FAILED)
        return pen_fail(err, PEN_ERR_MEMORY, "cannot reserve %zu MiB of address space for the emulated chip: %s",
                        bytes >> 20, strerror(errno));
    madvise(emu, bytes, MADV_NOHUGEPAGE);
    uint8_t *cursor = (uint8_t *)(emu + 1);
    emu->mapped_bytes = bytes;
    emu->tiles = (pen_tile *)carve(&cursor, tiles_bytes);
    pen_code_cache_open(&emu->code, (pen_code_arena *)carve(&cursor, sizeof(pen_code_arena)));
    *l1 = carve(&cursor, l1_bytes);
    emu->next_tensix = carve(&cursor, tensix_bytes);
    madvise(emu->next_tensix, (size_t)(cursor - emu->next_tensix), MADV_HUGEPAGE);
    *mapped = emu;
    return PEN_OK;
}

static pen_status add_observers(pen_emu *emu, const pen_emu_options *options, pen_error *err) {
    PEN_TRY(pen_gdb_open(emu, err));
    PEN_TRY(pen_checker_open(emu, err));
    PEN_TRY(pen_shuffler_open(emu, err));
    return pen_timing_open(emu, options->timing, err);
}

pen_status pen_emu_open(const pen_emu_options *options, pen_emu **opened, pen_error *err) {
    unsigned threads;
    PEN_TRY(count_threads(options->threads, &threads, err));
    pen_board board;
    PEN_TRY(pen_board_init(&board, options->board ? options->board : "p150", err));
    pen_emu *emu;
    uint8_t *l1;
    PEN_TRY(map_chip(&emu, &l1, err));
    emu->board = board;
    emu->host.emu = emu;
    emu->patience = MIN_PATIENCE;
    pen_scheduler_init(emu, threads);
    pen_pcie_init(&emu->pcie);
    pen_arc_init(emu);
    for (unsigned row = 0; row < PEN_GRID_ROWS; row++) {
        PEN_FOR_EACH_BIT (x, board.tensix_xs) {
            unsigned index = pen_tile_index(x, row);
            pen_grid_xy noc0 = {(uint8_t)x, (uint8_t)(row + PEN_GRID_FIRST_ROW_Y)};
            pen_tile_init(&emu->tiles[index], emu, noc0, l1 + (size_t)index * L1_STRIDE);
        }
    }
    pen_status status = add_observers(emu, options, err);
    if (status == PEN_OK)
        *opened = emu;
    else
        pen_emu_close(emu);
    return status;
}

void pen_emu_close(pen_emu *emu) {
    if (!emu)
        return;
    pen_scheduler_finish(&emu->scheduler);
    for (pen_observer *observer; (observer = emu->observers) != NULL; observer->close(observer))
        emu->observers = observer->next;
    pen_code_cache_close(&emu->code);
    pen_banks_close(&emu->dram);
    munmap(emu, emu->mapped_bytes);
}

void pen_emu_set_host_memory(pen_emu *emu, pen_emu_host_memory memory) {
    emu->host_memory = memory;
}

void pen_emu_set_semihosting(pen_emu *emu, pen_emu_semihosting semihosting) {
    emu->semihosting = semihosting;
}

// The coprocessor needs the default rounding and denormals, which a client's fast-math library may have changed. Helper
// threads inherit them from the clock call that starts them. On x86, fenv.h would spend 100 ns on the unused x87 state.
#ifdef __x86_64__
typedef unsigned float_mode;

static float_mode use_default_floats(void) {
    float_mode before = _mm_getcsr();
    _mm_setcsr(_MM_MASK_MASK);
    return before;
}

static void restore_floats(float_mode mode) {
    _mm_setcsr(mode);
}
#else
typedef fenv_t float_mode;

static float_mode use_default_floats(void) {
    float_mode before;
    fegetenv(&before);
    fesetenv(FE_DFL_ENV);
    return before;
}

static void restore_floats(float_mode mode) {
    fesetenv(&mode);
}
#endif

static pen_status take_finding(pen_emu *emu, pen_error *err) {
    if (emu->finding_count == 0)
        return PEN_OK;
    emu->finding_count = 0;
    pen_gdb_halt(emu->gdb, emu->finding.message);
    return pen_fail(err, emu->finding.status, "%s", emu->finding.message);
}

// Resets and debug reads let the coprocessor catch up, so even these may compute.
static pen_status transfer_for_host(pen_emu *emu, pen_transfer transfer, pen_error *err) {
    float_mode mode = use_default_floats();
    if (transfer.bytes > 0)
        pen_pcie_access(emu, &transfer);
    restore_floats(mode);
    return take_finding(emu, err);
}

pen_status pen_emu_read(pen_emu *emu, uint64_t address, void *data, size_t bytes, pen_error *err) {
    return transfer_for_host(emu, (pen_transfer){.address = address, .bytes = bytes, .into = data}, err);
}

pen_status pen_emu_write(pen_emu *emu, uint64_t address, const void *data, size_t bytes, pen_error *err) {
    return transfer_for_host(emu, (pen_transfer){.address = address, .bytes = bytes, .from = data}, err);
}

static int64_t count_live_cores(const pen_emu *emu) {
    int64_t count = 0;
    for (unsigned i = 0; i < PEN_TILES; i++)
        count += __builtin_popcount(emu->tiles[i].live);
    return count;
}

static void clear_code_cache(pen_emu *emu) {
    for (unsigned i = 0; i < PEN_TILES; i++) {
        pen_code_written(&emu->tiles[i].code, 0, PEN_L1_BYTES);
        pen_code_expect_new(&emu->tiles[i].code);
        memset(emu->tiles[i].shown, 0, sizeof emu->tiles[i].shown);
    }
    pen_code_cache_clear(&emu->code);
}

static void begin_clock_call(pen_emu *emu, uint32_t cycles) {
    emu->clock_calls++;
    emu->clock_cycles = cycles;
    emu->patience = emu->host_wrote ? MIN_PATIENCE : PEN_MIN(2 * emu->patience, MAX_PATIENCE);
    emu->host_wrote = false;
    // Fuel for a jump in every cycle of every core. Even the least patience covers one cycle.
    int64_t cores = cycles > 1 ? count_live_cores(emu) : 0;
    emu->fuel_left = PEN_MAX(emu->patience, cycles * cores);
    pen_scheduler_end_naps(&emu->scheduler);
    if (!emu->timing)
        pen_chip_time_begin_call(&emu->time, emu->tiles, cycles, emu->fuel_left / emu->scheduler.threads);
}

// The cycle model keeps tiles in step, so none can lead. There, cores that only loop are charged the host's time.
static bool run_timed(pen_emu *emu, pen_budget *budget) {
    uint64_t before = pen_timing_clock(emu->timing, &emu->host);
    double began = pen_seconds();
    bool nothing_left = pen_timing_run(emu->timing, budget);
    uint64_t cycles = pen_timing_clock(emu->timing, &emu->host) - before;
    if (budget->cut_short && !pen_tiles_have_worked(emu->tiles))
        cycles = PEN_MAX(cycles, (uint64_t)((pen_seconds() - began) * CYCLES_PER_SECOND));
    emu->time.cycles += cycles;
    return nothing_left;
}

pen_status pen_emu_clock_for(pen_emu *emu, uint32_t cycles, double host_seconds, bool *idle, pen_error *err) {
    if (pen_code_cache_is_full(&emu->code))
        clear_code_cache(emu);
    // Going on where the last call was cut short keeps the order of events independent of the host's speed.
    if (emu->fuel_left <= 0 || emu->host_wrote)
        begin_clock_call(emu, cycles);
    pen_budget budget = {.fuel = emu->fuel_left, .deadline = INFINITY};
    if (isfinite(host_seconds))
        budget.deadline = pen_seconds() + host_seconds;
    float_mode mode = use_default_floats();
    bool nothing_left = emu->timing ? run_timed(emu, &budget) : pen_scheduler_run(emu, &budget);
    restore_floats(mode);
    emu->fuel_left = budget.cut_short ? budget.fuel : 0;
    PEN_TRY(take_finding(emu, err));
    if (idle)
        *idle = nothing_left;
    return PEN_OK;
}

pen_status pen_emu_clock(pen_emu *emu, uint32_t cycles, bool *idle, pen_error *err) {
    return pen_emu_clock_for(emu, cycles, INFINITY, idle, err);
}

double pen_emu_seconds(const pen_emu *emu) {
    return (double)pen_chip_time_now(&emu->time, emu->tiles) / CYCLES_PER_SECOND;
}

static void describe_core(const pen_core *core, pen_emu_core_state *state) {
    const pen_tile *tile = core->agent.tile;
    *state = (pen_emu_core_state){.x = tile->translated.x, .y = tile->translated.y, .core = core->risc, .pc = core->pc};
    if (tile->paused >> core->risc & 1) {
        snprintf(state->waiting_for, sizeof state->waiting_for, "the debugger to resume it");
        return;
    }
    if (core->state == PEN_CORE_RUNNING || (core->state == PEN_CORE_ASLEEP && pen_core_should_wake(core)))
        return;
    // A TRISC runs ahead of its Tensix thread, so an instruction stalled there is the earlier cause.
    if (core->state == PEN_CORE_ASLEEP && core->risc >= PEN_TRISC0 && tile->tensix &&
        pen_tensix_describe_stall(tile->tensix, core->risc - PEN_TRISC0, &state->pc, state->waiting_for,
                                  sizeof state->waiting_for))
        return;
    pen_core_describe_wait(core, state->waiting_for, sizeof state->waiting_for);
}

size_t pen_emu_cores(pen_emu *emu, pen_emu_core_state *states, size_t capacity) {
    pen_gdb_halt(emu->gdb, "the host is waiting in vain for the chip");
    size_t count = 0;
    for (unsigned i = 0; i < PEN_TILES; i++) {
        PEN_FOR_EACH_BIT (risc, emu->tiles[i].live) {
            if (count < capacity)
                describe_core(&emu->tiles[i].cores[risc], &states[count]);
            count++;
        }
    }
    return count;
}
