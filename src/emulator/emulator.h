// An emulated Blackhole, seen from the PCIe link: configuration space, BAR accesses, host memory and a clock.
// Chips are independent of each other; each is used from one host thread at a time.
#ifndef PEN_EMULATOR_H
#define PEN_EMULATOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "penrose/guard.h"
#include "penrose/load.h"
#include "penrose/status.h"

typedef struct pen_emu pen_emu;

typedef struct {
    const char *board; // "p100", "p150" or "p150-140", or masks: "columns=0x3f7e,banks=0xfd"
    unsigned threads;  // host threads; 0 takes PENROSE_THREADS, or else the number of processors
    bool timing;       // run under the cycle model, as PENROSE_TIMING=1 also asks
} pen_emu_options;

// How the chip reaches host memory. Calls come on the thread that clocks the chip.
typedef struct {
    void *context;
    bool (*read)(void *context, uint64_t address, void *data, uint32_t bytes);
    bool (*write)(void *context, uint64_t address, const void *data, uint32_t bytes);
} pen_emu_host_memory;

// What serves a core's ecall, as TTSIM_SEMIHOSTING does. Without it, an ecall is a fault.
typedef struct {
    void (*write)(bool is_error, const void *data, size_t bytes);
    void (*exit)(int status);
} pen_emu_semihosting;

pen_status pen_emu_open(const pen_emu_options *options, pen_emu **opened, pen_error *err);
void pen_emu_close(pen_emu *emu);
void pen_emu_set_host_memory(pen_emu *emu, pen_emu_host_memory memory);
void pen_emu_set_semihosting(pen_emu *emu, pen_emu_semihosting semihosting);

uint32_t pen_emu_config_read(pen_emu *emu, uint32_t offset);
void pen_emu_config_write(pen_emu *emu, uint32_t offset, uint32_t value);

// `address` is a bus address, within one of the BARs that configuration space gives.
pen_status pen_emu_read(pen_emu *emu, uint64_t address, void *data, size_t bytes, pen_error *err);
pen_status pen_emu_write(pen_emu *emu, uint64_t address, const void *data, size_t bytes, pen_error *err);

// Advances the chip by at least `cycles`, and often by more, but always returns. `*idle` tells whether nothing can
// move until the host writes. A fault is PEN_ERR_DEVICE with the message "KIND: ..."; it stops the core that caused
// it, until that core is reset.
pen_status pen_emu_clock(pen_emu *emu, uint32_t cycles, bool *idle, pen_error *err);

// The same, but it also returns once about `host_seconds` have passed, or on an observed chip within half a second. The
// next call then goes on with those cycles.
pen_status pen_emu_clock_for(pen_emu *emu, uint32_t cycles, double host_seconds, bool *idle, pen_error *err);

// Roughly how long a card would have taken for all that the chip has done. It is for deadlines, not for measurements.
double pen_emu_seconds(const pen_emu *emu);

// For a host that cannot say when it waits, to follow each clock call. Under PENROSE_CHECK=1, fails with
// PEN_ERR_DEADLOCK once the host has polled an idle chip for a second without writing to it.
pen_status pen_emu_watch_host(pen_emu *emu, bool idle, pen_error *err);

// False under PENROSE_CHECK=0.
bool pen_emu_checks(const pen_emu *emu);

// Replaces the guards, while no core has work. The hazard checker runs for as long as there are any, and under
// PENROSE_CHECK=1 always.
pen_status pen_emu_guard(pen_emu *emu, const pen_guard *guards, size_t count, pen_error *err);

// False unless the chip runs under the cycle model.
bool pen_emu_load(const pen_emu *emu, pen_load *load);
void pen_emu_watch_spans(pen_emu *emu, pen_span_watcher *watcher, void *context);

// What one RISC-V core that is out of reset is doing.
typedef struct {
    uint8_t x, y, core; // NoC 0 coordinates, translated; BRISC, NCRISC, TRISC0, TRISC1, TRISC2
    uint32_t pc;
    char waiting_for[96]; // empty when it can run
} pen_emu_core_state;

// For the report of a hang, which a debugger is shown first. Fills up to `capacity` states and returns how many there
// are.
size_t pen_emu_cores(pen_emu *emu, pen_emu_core_state *states, size_t capacity);

#endif
