// Puts a chip together, and takes it apart.
#include "emulator/chip/chip.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/error.h"

enum { MAX_DEFAULT_THREADS = 16 };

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

static pen_status attach_parts(pen_emu *emu, const char *board, pen_error *err) {
    pen_emu_bus *bus = &emu->bus;
    bus->host.bus = bus;
    PEN_TRY(pen_board_init(&bus->board, board, err));
    pen_banks_attach(&emu->dram, bus);
    pen_pcie_attach(&emu->pcie, bus);
    pen_arc_attach(&emu->arc, bus);
    pen_ethernet_attach(emu->ethernet, bus);
    return pen_tile_array_open(&emu->array, bus, err);
}

pen_status pen_emu_assemble(const pen_emu_options *options, pen_emu **made, pen_error *err) {
    unsigned threads;
    PEN_TRY(count_threads(options->threads, &threads, err));
    pen_emu *emu = mmap(NULL, sizeof *emu, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (emu == MAP_FAILED)
        return pen_fail_no_memory(err);
    madvise(emu, sizeof *emu, MADV_NOHUGEPAGE);
    emu->threads = threads;
    pen_scheduler_init(&emu->scheduler, &emu->bus, emu->array.tiles, threads);
    pen_status status = attach_parts(emu, options->board ? options->board : "p150", err);
    if (status == PEN_OK)
        *made = emu;
    else
        pen_emu_close(emu);
    return status;
}

static void follow_observers(pen_emu *emu) {
    emu->bus.skips_repeats = emu->bus.observers != NULL;
    for (const pen_observer *observer = emu->bus.observers; observer; observer = observer->next)
        emu->bus.skips_repeats &= observer->skips_repeats;
    emu->scheduler.threads = emu->bus.observers ? 1 : emu->threads;
    pen_tile_array_follow_observers(&emu->array);
}

void pen_emu_add_observer(pen_emu *emu, pen_observer *observer) {
    pen_bus_add_observer(&emu->bus, observer);
    follow_observers(emu);
}

void pen_emu_remove_observer(pen_emu *emu, pen_observer *observer) {
    pen_observer **link = &emu->bus.observers;
    while (*link != observer)
        link = &(*link)->next;
    *link = observer->next;
    observer->close(observer);
    follow_observers(emu);
}

void pen_emu_close(pen_emu *emu) {
    if (!emu)
        return;
    pen_scheduler_finish(&emu->scheduler);
    for (pen_observer *observer; (observer = emu->bus.observers) != NULL; observer->close(observer))
        emu->bus.observers = observer->next;
    pen_tile_array_close(&emu->array);
    pen_banks_close(&emu->dram);
    munmap(emu, sizeof *emu);
}

void pen_emu_set_host_memory(pen_emu *emu, pen_emu_host_memory memory) {
    emu->pcie.host_memory = memory;
}

void pen_emu_set_semihosting(pen_emu *emu, pen_emu_semihosting semihosting) {
    emu->array.semihosting = semihosting;
}
