// Adding up each kernel's steps.
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "cli/chip_time.h"
#include "cli/profile/profile.h"
#include "cli/table.h"

// Below this share of a kernel's time, no part holds it back: it waits for one thing after another.
static const double LIMITING_SHARE = 0.5;

const char *const profile_part_names[PEN_LOAD_PARTS] = {
    "writer core", "reader core", "unpack core", "math core", "pack core",  "unpacker 0", "unpacker 1",
    "packer",      "matrix unit", "SFPU",        "DRAM bank", "NoC 0 link", "NoC 0 link", "NIU 0 out",
    "NIU 0 in",    "NoC 1 link",  "NoC 1 link",  "NIU 1 out", "NIU 1 in"};

static profile_entry *find_entry(profile *p, const char *name) {
    profile_entry fresh = {0};
    snprintf(fresh.name, sizeof fresh.name, "%s", name);
    for (size_t i = 0; i < p->entries.count; i++)
        if (strcmp(p->entries.items[i].name, fresh.name) == 0)
            return &p->entries.items[i];
    if (!PEN_ARRAY_GROW(&p->entries))
        return NULL;
    p->entries.items[p->entries.count] = fresh;
    return &p->entries.items[p->entries.count++];
}

static profile_entry summarize(const pen_step_profile *step) {
    profile_entry summary = {.steps = 1, .cycles = step->cycles, .dram_bytes = step->load.dram_bytes};
    for (unsigned y = 0; y < PEN_LOAD_HEIGHT; y++) {
        for (unsigned x = 0; x < PEN_LOAD_WIDTH; x++) {
            summary.matrix_cycles += step->load.cycles[y][x][PEN_LOAD_MATRIX];
            for (unsigned part = 0; part < PEN_LOAD_PARTS; part++)
                summary.busiest[part] = PEN_MAX(summary.busiest[part], step->load.cycles[y][x][part]);
        }
    }
    return summary;
}

static void add_to_entry(profile_entry *entry, const profile_entry *summary) {
    entry->steps += summary->steps;
    entry->cycles += summary->cycles;
    entry->dram_bytes += summary->dram_bytes;
    entry->matrix_cycles += summary->matrix_cycles;
    for (unsigned part = 0; part < PEN_LOAD_PARTS; part++)
        entry->busiest[part] += summary->busiest[part];
}

static void add_to_total(pen_step_profile *total, const pen_step_profile *step) {
    total->chip = step->chip;
    memcpy(total->places, step->places, sizeof total->places);
    total->is_modelled = step->is_modelled;
    total->cycles += step->cycles;
}

// A user's kernel goes by its path, as the table shows it, or by the path's last part.
static bool is_drawn(const profile *p, const pen_step_profile *step) {
    if (!p->drawn_name)
        return !step->is_transfer;
    const char *slash = strrchr(step->name, '/');
    profile_text wanted = profile_text_of(p->drawn_name);
    return strcmp(wanted.text, profile_text_of(step->name).text) == 0 ||
           (slash && strcmp(wanted.text, profile_text_of(slash + 1).text) == 0);
}

static void add_to_picture(profile *p, const pen_step_profile *step) {
    p->drawn_cycles += step->cycles;
    for (unsigned y = 0; y < PEN_LOAD_HEIGHT; y++)
        for (unsigned x = 0; x < PEN_LOAD_WIDTH; x++)
            for (unsigned part = 0; part < PEN_LOAD_PARTS; part++)
                p->drawn_load.cycles[y][x][part] += step->load.cycles[y][x][part];
}

static pen_status add_step(profile *p, const pen_step_profile *step, pen_error *err) {
    if (p->kind && strcmp(step->chip.name, p->total.chip.name) != 0)
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "a profile is of one device, and both %s and %s ran",
                        p->total.chip.name, step->chip.name);
    PEN_TRY(cli_time_kind_of(step->chip.name, &p->kind, err));
    profile_entry summary = summarize(step), *entry = find_entry(p, step->name);
    if (!entry || (p->trace && !profile_trace_step(p, step, &summary)))
        return pen_fail_no_memory(err);
    add_to_entry(entry, &summary);
    add_to_total(&p->total, step);
    if (!is_drawn(p, step))
        return PEN_OK;
    add_to_picture(p, step);
    return profile_add_lines(p, step) ? PEN_OK : pen_fail_no_memory(err);
}

void profile_add_step(const pen_step_profile *step, void *context) {
    profile *p = context;
    if (p->failure.status == PEN_OK)
        add_step(p, step, &p->failure);
}

static json_t *describe_load(const profile_entry *entry, const pen_chip_info *chip) {
    unsigned top = 0;
    for (unsigned part = 0; part < PEN_LOAD_PARTS; part++)
        top = entry->busiest[part] > entry->busiest[top] ? part : top;
    double cycles = (double)entry->cycles, top_share = (double)entry->busiest[top] / cycles;
    double dram_peak = cycles / (chip->clock_mhz * 1e6) * chip->banks * CLI_BANK_BYTES_PER_SECOND;
    return json_pack("{s:f, s:f, s:s, s:s, s:f}", "compute_pct",
                     100 * (double)entry->matrix_cycles / (cycles * chip->columns * chip->rows), "dram_pct",
                     100 * (double)entry->dram_bytes / dram_peak, "limit",
                     top_share < LIMITING_SHARE ? "latency" : profile_part_names[top], "busiest",
                     profile_part_names[top], "busy_pct", 100 * top_share);
}

static int by_cost(const void *left, const void *right) {
    const profile_entry *a = left, *b = right;
    return a->cycles == b->cycles ? strcmp(a->name, b->name) : a->cycles < b->cycles ? 1 : -1;
}

pen_status profile_tabulate(profile *p, json_t *rows, pen_error *err) {
    qsort(p->entries.items, p->entries.count, sizeof *p->entries.items, by_cost);
    for (const profile_entry *entry = p->entries.items; entry < p->entries.items + p->entries.count; entry++) {
        json_t *row = json_pack("{s:s, s:I, s+:I, s:f}", "kernel", profile_text_of(entry->name).text, "steps",
                                (json_int_t)entry->steps, p->kind, "_cycles", (json_int_t)entry->cycles, "time_pct",
                                100 * (double)entry->cycles / (double)p->total.cycles);
        if (p->total.is_modelled)
            json_object_update_new(row, describe_load(entry, &p->total.chip));
        PEN_TRY(cli_table_add(rows, row, err));
    }
    return PEN_OK;
}
