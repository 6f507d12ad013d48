// The hazard checker and the seeded mode, as the rest of the emulator sees them. docs/debugging.md says what they find.
#ifndef PEN_EMULATOR_CHECK_H
#define PEN_EMULATOR_CHECK_H

#include "emulator/access.h"

typedef struct pen_checker pen_checker;
typedef struct pen_shuffler pen_shuffler;

// Each adds an observer to a chip that is being opened, if its variable is set: PENROSE_CHECK and PENROSE_SEED.
pen_status pen_checker_open(pen_emu *emu, pen_error *err);
pen_status pen_shuffler_open(pen_emu *emu, pen_error *err);

// A store to NOC_CMD_CTRL of a seeded chip, which carries the request out later.
pen_access pen_shuffler_send(const pen_agent *who, pen_tile *tile, unsigned noc, unsigned initiator);

#endif
