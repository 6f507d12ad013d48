// The file of PENROSE_TOTALS: a line for each submission, which runs as it does when nobody is looking.
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "runtime/profiler.h"

pen_status pen_profiler_submit(pen_profiler *profiler, pen_chip *chip, pen_error *err) {
    if (!profiler->totals)
        return PEN_OK;
    profiler->is_running = true;
    return pen_chip_clock(chip, &profiler->submitted_at, err);
}

// Each line is flushed as one write, so that several devices and processes can share the file.
pen_status pen_profiler_complete(pen_profiler *profiler, pen_chip *chip, pen_error *err) {
    if (!profiler->is_running)
        return PEN_OK;
    profiler->is_running = false;
    uint64_t now;
    PEN_TRY(pen_chip_clock(chip, &now, err));
    const pen_chip_info *info = pen_chip_describe(chip);
    fprintf(profiler->totals, "%s %" PRIu64 " %u %.*s\n", profiler->in_transfer ? "transfer" : "program",
            now - profiler->submitted_at, info->clock_mhz, (int)strcspn(info->name, "\n"), info->name);
    if (fflush(profiler->totals) != 0)
        return pen_fail(err, PEN_ERR_IO, "cannot write the file that PENROSE_TOTALS names: %s", strerror(errno));
    return PEN_OK;
}
