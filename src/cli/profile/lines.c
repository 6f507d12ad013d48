// Each core's cycles by the lines of the user's kernels.
#include <stdlib.h>
#include <string.h>

#include "cli/profile/profile.h"
#include "cli/table.h"
#include "hw/protocol.h"

bool profile_add_lines(profile *p, const pen_step_profile *step) {
    for (uint64_t i = 0; i < step->line_count; i++) {
        const pen_line_profile *added = &step->lines[i];
        size_t at = 0;
        while (at < p->lines.count &&
               (p->lines.items[at].core != added->core || strcmp(p->lines.items[at].text, added->text) != 0))
            at++;
        if (at < p->lines.count) {
            p->lines.items[at].cycles += added->cycles;
            p->lines.items[at].stalled += added->stalled;
        } else if (PEN_ARRAY_GROW(&p->lines)) {
            p->lines.items[p->lines.count++] = *added;
        } else {
            return false;
        }
    }
    return true;
}

// From the reader to the writer, as the data goes.
static int by_core_and_cost(const void *left, const void *right) {
    const pen_line_profile *a = left, *b = right;
    if (a->core != b->core)
        return a->core - PEN_NCRISC < b->core - PEN_NCRISC ? -1 : 1;
    return a->cycles == b->cycles ? strcmp(a->text, b->text) : a->cycles < b->cycles ? 1 : -1;
}

pen_status profile_tabulate_lines(profile *p, json_t *rows, pen_error *err) {
    if (!p->lines.count)
        return pen_fail(err, PEN_ERR_UNSUPPORTED,
                        "--lines needs a kernel of your own, the emulator, and libdw for the kernel's lines");
    qsort(p->lines.items, p->lines.count, sizeof *p->lines.items, by_core_and_cost);
    const pen_line_profile *end = p->lines.items + p->lines.count;
    double totals[PEN_RISC_COUNT] = {0};
    for (const pen_line_profile *line = p->lines.items; line < end; line++)
        totals[line->core] += (double)line->cycles;
    for (const pen_line_profile *line = p->lines.items; line < end; line++) {
        double percent = totals[line->core] / 100;
        if (line->cycles && (double)line->cycles >= percent)
            PEN_TRY(
                cli_table_add(rows,
                              json_pack("{s:s, s:s, s:f, s:f}", "core", pen_role_name(line->core), "line",
                                        profile_text_of(line->text).text, "time_pct", (double)line->cycles / percent,
                                        "stalled_pct", (double)line->stalled / percent),
                              err));
    }
    return PEN_OK;
}
