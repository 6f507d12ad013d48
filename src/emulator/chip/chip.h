// A whole chip: its parts, attached to one bus, and the scheduler that runs them. Observers plug in from above.
#ifndef PEN_EMULATOR_CHIP_CHIP_H
#define PEN_EMULATOR_CHIP_CHIP_H

#include "emulator/chip/scheduler.h"
#include "emulator/peripherals/arc.h"
#include "emulator/peripherals/dram.h"
#include "emulator/peripherals/ethernet.h"
#include "emulator/peripherals/pcie.h"
#include "emulator/tile/array.h"
#include "emulator/tile/registers.h"

// One sparse mapping, zero at first: only what is touched takes memory.
struct pen_emu {
    pen_emu_bus bus;
    pen_scheduler scheduler;
    unsigned threads;      // that the scheduler may use while there is no observer
    pen_observer *checker; // NULL unless the hazard checker runs
    bool never_checks;
    int64_t least_fuel; // that a clock call may burn, however few cycles it asks for
    int64_t fuel_left;  // of a clock call that ran out of the host's time, and that the next call continues

    pen_tile_array array;
    pen_banks dram;
    pen_pcie pcie;
    pen_arc arc;
    pen_ethernet ethernet[PEN_ETHERNET_TILES];
};

// A chip with no observers. pen_emu_close frees it, and any that it has by then.
pen_status pen_emu_assemble(const pen_emu_options *options, pen_emu **made, pen_error *err);

// Between clock calls. One that decides when requests take effect, or keeps the time, comes before the chip is first
// used and stays. Removing an observer closes it.
void pen_emu_add_observer(pen_emu *emu, pen_observer *observer);
void pen_emu_remove_observer(pen_emu *emu, pen_observer *observer);

#endif
