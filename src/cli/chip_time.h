// Times on the chip, which a card measures and the emulator models.
#ifndef PEN_CLI_CHIP_TIME_H
#define PEN_CLI_CHIP_TIME_H

#include "cli/command.h"
#include "penrose/device.h"

#define CLI_BANK_BYTES_PER_SECOND 64e9

// Puts any emulator that is opened from now on under its cycle model.
void cli_want_chip_time(void);

// "modelled" or "measured", to go with every such time. Fails for a simulator whose clock may mean nothing.
pen_status cli_chip_time_kind(pen_device *device, const char **kind, pen_error *err);
pen_status cli_time_kind_of(const char *name, const char **kind, pen_error *err); // by the device's name

// The wall clock. The model leaves out the time in which the chip waits for the host.
pen_status cli_chip_seconds(pen_device *device, double *seconds, pen_error *err);

#endif
