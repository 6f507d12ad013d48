#include "cli/chip_time.h"

#include <stdlib.h>
#include <string.h>

void cli_want_chip_time(void) {
    setenv("PENROSE_TIMING", "1", true);
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

pen_status cli_chip_time_kind(pen_device *device, const char **kind, pen_error *err) {
    return cli_time_kind_of(pen_device_describe(device)->name, kind, err);
}

pen_status cli_time_kind_of(const char *name, const char **kind, pen_error *err) {
    if (starts_with(name, "ttsim:"))
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "%s has no cycles to count; use emu or a card", name);
    *kind = starts_with(name, "emu") ? "modelled" : "measured";
    return PEN_OK;
}

pen_status cli_chip_seconds(pen_device *device, double *seconds, pen_error *err) {
    uint64_t cycles;
    PEN_TRY(pen_chip_clock(pen_device_chip(device), &cycles, err));
    *seconds = (double)cycles / (pen_device_describe(device)->clock_mhz * 1e6);
    return PEN_OK;
}
