// Adding up each kernel's steps.
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "cli/chip_time.h"
#include "cli/profile/profile.h"
#include "cli/table.h"

// Below this share of a kernel's time, no part holds it back: it waits for one thing after another.
static const double LIMITING_SHARE = 0.5;

static const char *const part_names[PEN_LOAD_PARTS] = {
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

static void measure_load(profile *p, profile_entry *step) {
    pen_load before = p->last;
    pen_chip_load(pen_device_chip(p->device), &p->last);
    step->dram_bytes = p->last.dram_bytes - before.dram_bytes;
    for (unsigned y = 0; y < PEN_LOAD_HEIGHT; y++) {
        for (unsigned x = 0; x < PEN_LOAD_WIDTH; x++) {
            const uint64_t *now = p->last.cycles[y][x], *then = before.cycles[y][x];
            step->matrix_cycles += now[PEN_LOAD_MATRIX] - then[PEN_LOAD_MATRIX];
            for (unsigned part = 0; part < PEN_LOAD_PARTS; part++)
                step->busiest[part] = PEN_MAX(step->busiest[part], now[part] - then[part]);
        }
    }
}

// A step's time is the clock's from the end of the one before, so that its dispatch counts as the load does. On a card
// that would count the host too, so there it is the kernel's own.
static void note_step(const char *name, uint64_t cycles, void *context) {
    profile *p = context;
    profile_entry step = {.cycles = cycles}, *total = find_entry(p, name);
    uint64_t clock, start = p->first_clock + p->cycles;
    if (p->has_load && pen_chip_clock(pen_device_chip(p->device), &clock, NULL) == PEN_OK) {
        step.cycles = clock - start;
        measure_load(p, &step);
        if (p->trace)
            profile_trace_step(p, start, &step);
    }
    p->cycles += step.cycles;
    p->out_of_memory |= !total;
    if (!total)
        return;
    total->steps++;
    total->cycles += step.cycles;
    total->dram_bytes += step.dram_bytes;
    total->matrix_cycles += step.matrix_cycles;
    for (unsigned part = 0; part < PEN_LOAD_PARTS; part++)
        total->busiest[part] += step.busiest[part];
}

pen_status profile_start(profile *p, pen_device *device, pen_error *err) {
    p->device = device;
    PEN_TRY(cli_chip_time_kind(device, &p->kind, err));
    PEN_TRY(pen_chip_clock(pen_device_chip(device), &p->first_clock, err));
    p->has_load = pen_chip_load(pen_device_chip(device), &p->first);
    p->last = p->first;
    pen_device_watch_steps(device, note_step, p);
    if (p->trace) {
        profile_trace_open(p);
        pen_device_set_listener(device, profile_trace_event, p);
    }
    return PEN_OK;
}

pen_status profile_stop(profile *p, pen_error *err) {
    pen_device_watch_steps(p->device, NULL, NULL);
    pen_device_set_listener(p->device, NULL, NULL);
    if (p->trace)
        profile_trace_close(p);
    return p->out_of_memory ? pen_fail_no_memory(err) : PEN_OK;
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
                     top_share < LIMITING_SHARE ? "latency" : part_names[top], "busiest", part_names[top], "busy_pct",
                     100 * top_share);
}

static int by_cost(const void *left, const void *right) {
    const profile_entry *a = left, *b = right;
    return a->cycles == b->cycles ? strcmp(a->name, b->name) : a->cycles < b->cycles ? 1 : -1;
}

pen_status profile_tabulate(profile *p, json_t *rows, pen_error *err) {
    qsort(p->entries.items, p->entries.count, sizeof *p->entries.items, by_cost);
    for (const profile_entry *entry = p->entries.items; entry < p->entries.items + p->entries.count; entry++) {
        json_t *row = json_pack("{s:s, s:I, s+:I, s:f}", "kernel", entry->name, "steps", (json_int_t)entry->steps,
                                p->kind, "_cycles", (json_int_t)entry->cycles, "time_pct",
                                100 * (double)entry->cycles / (double)p->cycles);
        if (p->has_load)
            json_object_update_new(row, describe_load(entry, pen_device_describe(p->device)));
        PEN_TRY(cli_table_add(rows, row, err));
    }
    return PEN_OK;
}
