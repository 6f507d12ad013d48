// Opening and closing the checker, and its watch for a host that waits in vain.
#include "emulator/check/checker.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/error.h"

enum { LAST_TIME = 1 << 30, MAX_CORES_SHOWN = 16 }; // no turn of a tile takes as many ticks again

#define DEADLOCK_SECONDS 1.0
#define LONGEST_PAUSE_SECONDS 0.25 // a host that is away for longer is not waiting meanwhile

// Takes the levels from `finest` on out of `times`, from `*used` on, for `bytes` from the address `first`. With no
// `times`, it only counts.
static pen_shadow take_shadow(pen_time *times, size_t *used, uint32_t first, size_t bytes, pen_shadow_level finest) {
    pen_shadow shadow = {0};
    for (pen_shadow_level level = finest; level < PEN_SHADOW_LEVELS; level++) {
        uintptr_t skipped = (first >> PEN_SHADOW_SHIFT(level)) * sizeof *times;
        shadow.levels[level] = times ? (pen_time *)((uintptr_t)(times + *used) - skipped) : NULL;
        *used += (bytes >> PEN_SHADOW_SHIFT(level)) + PEN_SHADOW_FAN; // apart in the host's caches
    }
    return shadow;
}

// These two return how many times the shadows take.
static size_t lay_out_l1(pen_shadows *l1, pen_time *times) {
    size_t used = 0;
    for (unsigned tile = 0; tile < PEN_TILES; tile++) {
        pen_shadows shadows = {.writes = take_shadow(times, &used, 0, PEN_L1_BYTES, PEN_BY_BYTE)};
        for (pen_reader reader = 0; reader < PEN_READERS; reader++)
            shadows.reads[reader] = take_shadow(times, &used, 0, PEN_L1_BYTES, PEN_BY_GRANULE);
        if (l1)
            l1[tile] = shadows;
    }
    return used;
}

static size_t lay_out_segment(pen_bank_segment *segment, uint32_t first) {
    size_t used = 0;
    segment->shadows.writes = take_shadow(segment->times, &used, first, PEN_SEGMENT_BYTES, PEN_BY_GRANULE);
    segment->shadows.reads[PEN_READS_BY_PACKETS] =
        take_shadow(segment->times, &used, first, PEN_SEGMENT_BYTES, PEN_BY_BLOCK);
    return used;
}

bool pen_check_need_segment(pen_hazard_checker *checker, unsigned bank, uint32_t address) {
    pen_bank_segment *segment = &checker->segments[bank][address / PEN_SEGMENT_BYTES];
    if (segment->times)
        return true;
    segment->times = calloc(lay_out_segment(segment, 0), sizeof(pen_time));
    lay_out_segment(segment, address - address % PEN_SEGMENT_BYTES);
    return segment->times != NULL;
}

static void start_order(pen_order *order) {
    order->now = order->settled = PEN_BY_HOST;
    order->routines = PEN_SIMD_PICK(pen_vector_clock, pen_simd_best());
}

// Before the numbers run out, they start again with everything taken to have finished. The shadows keep their times,
// which then name no access, or one that is compared by its addresses.
static void restart_time(pen_hazard_checker *checker) {
    memset(&checker->order, 0, sizeof checker->order);
    memset(checker->records, 0, sizeof checker->records);
    memset(checker->tiles, 0, sizeof checker->tiles);
    start_order(&checker->order);
    for (unsigned index = 0; index < PEN_MEMORIES; index++)
        memset(checker->arrived[index].arrivals, 0, sizeof checker->arrived->arrivals);
}

static bool on_turn(pen_observer *self, pen_tile *tile) {
    (void)tile;
    pen_hazard_checker *checker = (pen_hazard_checker *)self;
    if (checker->order.now > LAST_TIME)
        restart_time(checker);
    return true;
}

static bool has_finished(const pen_emu_core_state *core) {
    return strstr(core->waiting_for, "a reset") == core->waiting_for;
}

static pen_status fail_deadlock(pen_emu *emu, pen_error *err) {
    pen_emu_core_state *cores = calloc((size_t)PEN_TILES * PEN_RISC_COUNT, sizeof *cores);
    size_t count = cores ? pen_emu_cores(emu, cores, (size_t)PEN_TILES * PEN_RISC_COUNT) : 0, waiting = 0, length = 0;
    char details[sizeof err->message] = "";
    for (const pen_emu_core_state *core = cores; count--; core++)
        if (!has_finished(core) && waiting++ < MAX_CORES_SHOWN && length < sizeof details)
            length += (size_t)snprintf(details + length, sizeof details - length,
                                       "\n  core (%u,%u) %s, pc 0x%x: waits for %s", core->x, core->y,
                                       pen_risc_name(core->core), core->pc, core->waiting_for);
    free(cores);
    return pen_fail(err, PEN_ERR_DEADLOCK, "deadlock: the host polls, nothing on the chip can move, and %zu %s%s",
                    waiting, waiting == 1 ? "core waits" : "cores wait", details);
}

static pen_status on_host_clocked(pen_observer *self, bool idle, pen_error *err) {
    pen_hazard_checker *checker = (pen_hazard_checker *)self;
    if (!idle)
        checker->stuck_seconds = 0;
    if (!idle || !checker->host_polled)
        return PEN_OK;
    double now = pen_seconds();
    checker->stuck_seconds += PEN_MIN(now - checker->stuck_at, LONGEST_PAUSE_SECONDS);
    checker->stuck_at = now;
    checker->host_polled = false;
    return checker->stuck_seconds < DEADLOCK_SECONDS ? PEN_OK : fail_deadlock(checker->emu, err);
}

static void on_close(pen_observer *self) {
    pen_hazard_checker *checker = (pen_hazard_checker *)self;
    for (unsigned bank = 0; bank < PEN_GRID_BANKS; bank++)
        for (unsigned i = 0; i < PEN_BANK_SEGMENTS; i++)
            free(checker->segments[bank][i].times);
    free(checker->guards.items);
    checker->emu->checker = NULL;
    munmap(checker, checker->mapped_bytes);
}

static pen_status start(pen_emu *emu, bool stays, pen_error *err) {
    size_t bytes = sizeof(pen_hazard_checker) + lay_out_l1(NULL, NULL) * sizeof(pen_time);
    pen_hazard_checker *checker =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (checker == MAP_FAILED)
        return pen_fail(err, PEN_ERR_MEMORY,
                        "cannot reserve %zu MiB of address space for the checker, which PENROSE_CHECK=0 turns off: %s",
                        bytes >> 20, strerror(errno));
    madvise(checker, bytes, MADV_NOHUGEPAGE);
    madvise(checker, sizeof *checker, MADV_HUGEPAGE);
    lay_out_l1(checker->l1, (pen_time *)(checker + 1));
    checker->emu = emu;
    checker->mapped_bytes = bytes;
    checker->stays = stays;
    for (unsigned tile = 0; !stays && tile < PEN_TILES; tile++) // it has not seen what came before
        pen_shadow_fill(&checker->l1[tile].writes, 0, PEN_L1_BYTES, PEN_BY_HOST);
    start_order(&checker->order);
    checker->observer = (pen_observer){
        .close = on_close,
        .skips_repeats = true,
        .turn = on_turn,
        .host_clocked = on_host_clocked,
        .fetched = pen_check_fetched,
        .starting = pen_check_starting,
        .retired = pen_check_retired,
        .executing = pen_check_executing,
        .executed = pen_check_executed,
        .unit_accessed = pen_check_unit_accessed,
        .packet = pen_check_packet,
        .reset = pen_check_reset,
        .icache_invalidated = pen_check_icache_invalidated,
    };
    emu->checker = &checker->observer;
    pen_emu_add_observer(emu, emu->checker);
    return PEN_OK;
}

pen_status pen_hazard_checker_open(pen_emu *emu, pen_error *err) {
    bool wanted = false;
    PEN_TRY(pen_read_switch("PENROSE_CHECK", &wanted, err));
    const char *setting = getenv("PENROSE_CHECK");
    emu->never_checks = !wanted && setting && *setting;
    return wanted ? start(emu, true, err) : PEN_OK;
}

bool pen_emu_checks(const pen_emu *emu) {
    return !emu->never_checks;
}

pen_status pen_emu_guard(pen_emu *emu, const pen_guard *guards, size_t count, pen_error *err) {
    if (count && !emu->checker && !emu->never_checks)
        PEN_TRY(start(emu, false, err));
    pen_hazard_checker *checker = (pen_hazard_checker *)emu->checker;
    if (checker && !count && !checker->stays)
        pen_emu_remove_observer(emu, emu->checker);
    else if (checker && !pen_check_set_guards(checker, guards, count))
        return pen_fail_no_memory(err);
    return PEN_OK;
}
