// Adding up the lines that another process wrote under PENROSE_TOTALS, and printing the sums.
#include <stdlib.h>
#include <string.h>

#include "cli/chip_time.h"
#include "cli/profile/profile.h"
#include "cli/table.h"

static pen_status add_line(profile_totals *totals, const char *line, pen_error *err) {
    char *end = strchr(line, ' ');
    double cycles = end ? strtod(end, &end) : 0, mhz = end ? strtod(end, &end) : 0;
    if (!(cycles >= 0 && mhz > 0) || *end != ' ' || !strchr(end, '\n'))
        return pen_fail(err, PEN_ERR_FORMAT, "the file that PENROSE_TOTALS names is damaged");
    const char *kind;
    PEN_TRY(cli_time_kind_of(end + 1, &kind, err));
    if (totals->kind && strcmp(kind, totals->kind) != 0)
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "both a card and the emulator ran, and their times do not add up");
    totals->kind = kind;
    bool is_transfer = strncmp(line, "transfer ", strlen("transfer ")) == 0;
    *(is_transfer ? &totals->transfer_us : &totals->program_us) += cycles / mhz;
    totals->runs += !is_transfer;
    return PEN_OK;
}

pen_status profile_read_totals(const char *path, void *totals, pen_error *err) {
    cli_text text;
    PEN_TRY(cli_read_text(path, &text, err));
    pen_status status = PEN_OK;
    for (const char *line = text.bytes; *line; line += strcspn(line, "\n") + 1)
        if ((status = add_line(totals, line, err)) != PEN_OK)
            break;
    free(text.bytes);
    return status;
}

pen_status profile_print_totals(const profile_totals *totals, bool json, pen_error *err) {
    if (!totals->kind)
        return pen_fail(err, PEN_ERR_ARGUMENT, "nothing ran on a device, so there is no profile");
    json_t *row = json_pack("{s+:f, s:f, s:I}", totals->kind, "_us", totals->program_us, "transfer_us",
                            totals->transfer_us, "runs", totals->runs);
    if (!row)
        return pen_fail_no_memory(err);
    putchar('\n'); // the command may have left a line unfinished
    if (!json) {
        json_t *rows = json_array();
        return cli_table_finish(rows, false, cli_table_add(rows, row, err), err);
    }
    json_dumpf(row, stdout, JSON_REAL_PRECISION(9)); // on one line, so that a script can take the last
    json_decref(row);
    putchar('\n');
    return PEN_OK;
}
