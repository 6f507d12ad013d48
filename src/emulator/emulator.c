// Opens a chip, and plugs in the observers that the options and the environment ask for.
#include "emulator/emulator.h"

#include "base/error.h"
#include "emulator/check/check.h"
#include "emulator/chip/chip.h"
#include "emulator/gdb/gdb.h"
#include "emulator/timing/timing.h"

static pen_status add_observers(pen_emu *emu, const pen_emu_options *options, pen_error *err) {
    PEN_TRY(pen_gdb_open(emu, err));
    PEN_TRY(pen_hazard_checker_open(emu, err));
    PEN_TRY(pen_shuffler_open(emu, err));
    return pen_timing_open(emu, options->timing, err);
}

pen_status pen_emu_open(const pen_emu_options *options, pen_emu **opened, pen_error *err) {
    pen_emu *emu;
    PEN_TRY(pen_emu_assemble(options, &emu, err));
    pen_status status = add_observers(emu, options, err);
    if (status == PEN_OK)
        *opened = emu;
    else
        pen_emu_close(emu);
    return status;
}
