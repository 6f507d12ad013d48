// What the host does to an open chip: accesses over PCIe, and clock calls.
#include <fenv.h>
#include <math.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "base/clock.h"
#include "base/error.h"
#include "emulator/chip/chip.h"

// A host that keeps writing wants its calls back soon. One that only clocks and polls wants few calls.
enum { FUEL_AFTER_A_WRITE = 1 << 10, FUEL_WHILE_POLLED = 1 << 20 };

#define CYCLES_PER_SECOND (PEN_AI_CLOCK_BUSY_MHZ * 1e6)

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
    if (emu->bus.finding_count == 0)
        return PEN_OK;
    emu->bus.finding_count = 0;
    PEN_OBSERVE(&emu->bus, failing, emu->bus.finding.message);
    return pen_fail(err, emu->bus.finding.status, "%s", emu->bus.finding.message);
}

// Resets and debug reads let the coprocessor catch up, so even these may compute.
static pen_status transfer_for_host(pen_emu *emu, pen_transfer transfer, pen_error *err) {
    float_mode mode = use_default_floats();
    if (transfer.bytes > 0)
        pen_pcie_access(&emu->pcie, &transfer);
    restore_floats(mode);
    return take_finding(emu, err);
}

pen_status pen_emu_read(pen_emu *emu, uint64_t address, void *data, size_t bytes, pen_error *err) {
    return transfer_for_host(emu, (pen_transfer){.address = address, .bytes = bytes, .into = data}, err);
}

pen_status pen_emu_write(pen_emu *emu, uint64_t address, const void *data, size_t bytes, pen_error *err) {
    return transfer_for_host(emu, (pen_transfer){.address = address, .bytes = bytes, .from = data}, err);
}

uint32_t pen_emu_config_read(pen_emu *emu, uint32_t offset) {
    return pen_pcie_config_read(&emu->pcie, offset);
}

void pen_emu_config_write(pen_emu *emu, uint32_t offset, uint32_t value) {
    pen_pcie_config_write(&emu->pcie, offset, value);
}

static int64_t count_live_cores(const pen_emu *emu) {
    int64_t count = 0;
    for (unsigned i = 0; i < PEN_TILES; i++)
        count += __builtin_popcount(emu->array.tiles[i].live);
    return count;
}

static void begin_clock_call(pen_emu *emu, uint32_t cycles) {
    emu->array.clock_calls++;
    emu->array.clock_cycles = cycles;
    emu->least_fuel = emu->pcie.host_wrote ? 0 : PEN_MIN(2 * emu->least_fuel, FUEL_WHILE_POLLED);
    emu->least_fuel = PEN_MAX(emu->least_fuel, FUEL_AFTER_A_WRITE);
    emu->pcie.host_wrote = false;
    // Fuel for a jump in every cycle of every core. The least fuel covers one cycle.
    int64_t cores = cycles > 1 ? count_live_cores(emu) : 0;
    emu->fuel_left = PEN_MAX(emu->least_fuel, cycles * cores);
    pen_scheduler_end_naps(&emu->scheduler);
    if (!emu->bus.timer)
        pen_chip_time_begin_call(&emu->scheduler.time, emu->array.tiles, cycles,
                                 emu->fuel_left / emu->scheduler.threads);
}

// When the host looks at a timed or seeded chip can change what happens next, and those must repeat exactly. So an
// observed chip returns after a fixed amount of work, and by the host's clock only if that work is very slow.
static pen_budget budget_for(const pen_emu *emu, double host_seconds) {
    enum { OBSERVED_FUEL = 1 << 17 };
    const double observed_seconds = 0.5;
    if (!isfinite(host_seconds))
        return (pen_budget){.fuel = emu->fuel_left, .deadline = INFINITY};
    if (!emu->bus.observers)
        return (pen_budget){.fuel = emu->fuel_left, .deadline = pen_seconds() + host_seconds};
    return (pen_budget){.fuel = PEN_MIN(emu->fuel_left, OBSERVED_FUEL), .deadline = pen_seconds() + observed_seconds};
}

static bool is_spent(const pen_budget *budget) {
    return budget->cut_short || budget->fuel <= 0;
}

// The cycle model keeps tiles in step, so none can lead. There, cores that only loop are charged the host's time.
static bool run_timed(pen_emu *emu, pen_budget *budget) {
    pen_observer *timer = emu->bus.timer;
    uint64_t before = timer->clock(timer, &emu->bus.host);
    double began = pen_seconds();
    bool nothing_left = timer->run(timer, budget);
    uint64_t cycles = timer->clock(timer, &emu->bus.host) - before;
    if (is_spent(budget) && !pen_tiles_have_worked(emu->array.tiles))
        cycles = PEN_MAX(cycles, (uint64_t)((pen_seconds() - began) * CYCLES_PER_SECOND));
    emu->scheduler.time.cycles += cycles;
    return nothing_left;
}

pen_status pen_emu_clock_for(pen_emu *emu, uint32_t cycles, double host_seconds, bool *idle, pen_error *err) {
    pen_tile_array_make_room_for_code(&emu->array);
    // A call that was cut short goes on, so that naps and the wall clock do not depend on the host's speed.
    if (emu->fuel_left <= 0 || emu->pcie.host_wrote)
        begin_clock_call(emu, cycles);
    pen_budget budget = budget_for(emu, host_seconds);
    int64_t held_back = emu->fuel_left - budget.fuel;
    float_mode mode = use_default_floats();
    bool nothing_left = emu->bus.timer ? run_timed(emu, &budget) : pen_scheduler_run(&emu->scheduler, &budget);
    restore_floats(mode);
    emu->fuel_left = !nothing_left && is_spent(&budget) ? held_back + budget.fuel : 0;
    PEN_TRY(take_finding(emu, err));
    if (idle)
        *idle = nothing_left;
    return PEN_OK;
}

pen_status pen_emu_clock(pen_emu *emu, uint32_t cycles, bool *idle, pen_error *err) {
    return pen_emu_clock_for(emu, cycles, INFINITY, idle, err);
}

double pen_emu_seconds(const pen_emu *emu) {
    return (double)pen_chip_time_now(&emu->scheduler.time, emu->array.tiles) / CYCLES_PER_SECOND;
}

pen_status pen_emu_watch_host(pen_emu *emu, bool idle, pen_error *err) {
    for (pen_observer *observer = emu->bus.observers; observer; observer = observer->next)
        if (observer->host_clocked)
            PEN_TRY(observer->host_clocked(observer, idle, err));
    return PEN_OK;
}

size_t pen_emu_cores(pen_emu *emu, pen_emu_core_state *states, size_t capacity) {
    PEN_OBSERVE(&emu->bus, failing, "the host is waiting in vain for the chip");
    return pen_tile_array_list_cores(&emu->array, states, capacity);
}
