// The hazard checker and the seeded mode, as the rest of the emulator sees them. docs/debugging.md says what they find.
#ifndef PEN_EMULATOR_CHECK_H
#define PEN_EMULATOR_CHECK_H

#include "emulator/emulator.h"

// Each adds an observer to a chip that is being opened, if its variable is set: PENROSE_CHECK and PENROSE_SEED.
pen_status pen_hazard_checker_open(pen_emu *emu, pen_error *err);
pen_status pen_shuffler_open(pen_emu *emu, pen_error *err);

#endif
