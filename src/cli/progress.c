#include "cli/progress.h"

#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"

enum { BAR_WIDTH = 20 };

// In seconds: before the first showing, and between showings on a terminal and elsewhere.
static const double QUIET = 0.5, REDRAW = 0.1, REPORT = 5;

static double next_showing; // 0 between jobs
static bool shown, on_screen;

void cli_progress_clear(void) {
    if (on_screen)
        fputs("\r\033[K", stderr);
    on_screen = false;
}

void cli_progress(const char *label, uint64_t done, uint64_t total, double scale, const char *unit) {
    double now = pen_seconds();
    bool finished = done >= total;
    if (!next_showing)
        next_showing = now + QUIET;
    if (finished ? shown : now >= next_showing) {
        bool terminal = isatty(STDERR_FILENO);
        int filled = finished ? BAR_WIDTH : (int)((double)done / (double)total * BAR_WIDTH);
        cli_progress_clear();
        on_screen = terminal && !finished;
        fprintf(stderr, "%-32.32s [%-*.*s] %.0f / %.0f %s%s", label, BAR_WIDTH, filled, "####################",
                (double)done / scale, (double)total / scale, unit, on_screen ? "" : "\n");
        shown = true;
        next_showing = now + (terminal ? REDRAW : REPORT);
    }
    if (finished) {
        next_showing = 0;
        shown = false;
    }
}
