// penrose cores
#include <stdlib.h>
#include <string.h>

#include "cli/command.h"
#include "hw/tile.h"
#include "penrose/health.h"

typedef struct {
    const char *device;
    bool json, no_test;
} request;

typedef struct {
    pen_xy logical, translated, noc0;
    pen_tile_report found;
    pen_error test;
} tile_row;

typedef struct {
    pen_chip_info info;
    uint32_t count, failures;
    bool tested;
    tile_row rows[PEN_MAX_COLUMNS * PEN_MAX_ROWS];
} survey;

static pen_status inspect_tiles(pen_chip *chip, survey *all, pen_error *err) {
    all->info = *pen_chip_describe(chip);
    all->count = all->info.columns * all->info.rows;
    for (uint32_t i = 0; i < all->count; i++) {
        tile_row *row = &all->rows[i];
        row->logical = (pen_xy){i % all->info.columns, i / all->info.columns};
        PEN_TRY(pen_chip_convert(chip, row->logical, PEN_COORDS_LOGICAL, PEN_COORDS_TRANSLATED, &row->translated, err));
        PEN_TRY(pen_chip_convert(chip, row->logical, PEN_COORDS_LOGICAL, PEN_COORDS_NOC0, &row->noc0, err));
        PEN_TRY(pen_tile_inspect(chip, row->translated, &row->found, err));
    }
    return PEN_OK;
}

static pen_status inspect(const char *name, survey *all, pen_error *err) {
    pen_chip *chip;
    PEN_TRY(pen_chip_open(name, &chip, err));
    pen_status status = inspect_tiles(chip, all, err);
    pen_chip_close(chip);
    return status;
}

static pen_status test(survey *all, pen_error *err) {
    enum { TIMEOUT_MS = 5000 };
    pen_device *device;
    PEN_TRY(pen_device_open(all->info.name, &device, err));
    pen_device_set_timeout(device, TIMEOUT_MS);
    for (tile_row *row = all->rows; row < all->rows + all->count; row++) {
        all->failures += pen_device_test_tile(device, row->logical.x, row->logical.y, &row->test) != PEN_OK;
        row->test.message[strcspn(row->test.message, "\n")] = '\0';
    }
    all->tested = true;
    pen_device_close(device);
    return PEN_OK;
}

// Neighbouring cores in the same state share its words.
static void print_states(const pen_tile_report *found) {
    for (pen_risc first = PEN_BRISC, end = first; first < PEN_RISC_COUNT; first = end) {
        while (end < PEN_RISC_COUNT && strcmp(found->cores[end], found->cores[first]) == 0)
            end++;
        if (end - first == PEN_RISC_COUNT)
            fputs("all", stdout);
        else
            for (pen_risc risc = first; risc < end; risc++)
                printf("%s%s", risc == first ? "" : ", ", pen_risc_name(risc));
        printf(" %s%s", found->cores[first], end < PEN_RISC_COUNT ? "; " : "\n");
    }
}

static void print_table(const survey *all) {
    printf("%s\nlogical  translated  NoC 0    test    cores, as found\n", all->info.name);
    for (const tile_row *row = all->rows; row < all->rows + all->count; row++) {
        const char *verdict = row->test.status == PEN_OK ? "ok" : "FAILED";
        printf("%2u,%-2u    %2u,%-2u       %2u,%-2u    %-8s", row->logical.x, row->logical.y, row->translated.x,
               row->translated.y, row->noc0.x, row->noc0.y, all->tested ? verdict : "-");
        print_states(&row->found);
        if (row->test.status != PEN_OK)
            printf("    %s\n", row->test.message);
    }
}

static json_t *row_to_json(const tile_row *row, bool tested) {
    json_t *cores = json_object();
    for (pen_risc risc = PEN_BRISC; risc < PEN_RISC_COUNT; risc++)
        json_object_set_new(cores, pen_risc_name(risc), json_string(row->found.cores[risc]));
    const char *verdict = row->test.status == PEN_OK ? "ok" : row->test.message;
    return json_pack("{s:[ii], s:[ii], s:[ii], s:o, s:s?}", "logical", row->logical.x, row->logical.y, "translated",
                     row->translated.x, row->translated.y, "noc0", row->noc0.x, row->noc0.y, "cores", cores, "test",
                     tested ? verdict : NULL);
}

static pen_status print_json(const survey *all, pen_error *err) {
    json_t *tiles = json_array();
    for (uint32_t i = 0; i < all->count; i++)
        json_array_append_new(tiles, row_to_json(&all->rows[i], all->tested));
    return cli_print_json(json_pack("{s:s, s:o}", "device", all->info.name, "tiles", tiles), err);
}

// The states are printed even if the firmware will not start, since that is when they matter most.
static pen_status report(const request *asked, survey *all, pen_error *err) {
    PEN_TRY(inspect(asked->device, all, err));
    pen_status status = asked->no_test ? PEN_OK : test(all, err);
    if (asked->json)
        PEN_TRY(print_json(all, err));
    else
        print_table(all);
    if (all->failures)
        return pen_fail(err, PEN_ERR_DEVICE, "%u of %u tiles failed their test", all->failures, all->count);
    return status;
}

pen_status cli_cores(int argc, char **argv, pen_error *err) {
    request asked = {0};
    const cli_switch switches[] = {
        CLI_JSON_SWITCH(&asked.json), {"no-test", "Only look; leave the cores as they are", &asked.no_test}, {0}};
    asked.device = cli_parse_switches(
        argc, argv, "Shows what each core of a device was left doing, then resets and tests each tile.", switches);
    survey *all = calloc(1, sizeof *all);
    if (!all)
        return pen_fail_no_memory(err);
    pen_status status = report(&asked, all, err);
    free(all);
    return status;
}
