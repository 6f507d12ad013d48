// Each tile is a process and each of its cores a thread. Process 0 is the chip, with counters of its load.
#include "base/arith.h"
#include "cli/profile/profile.h"
#include "hw/tile.h"

static double microseconds(const profile *p, uint64_t clock) {
    return (double)(int64_t)(clock - p->first_clock) / pen_device_describe(p->device)->clock_mhz;
}

// Takes over `event`. A failure to write shows when the file is closed.
static void write_event(profile *p, json_t *event, const char *before) {
    if (!event) {
        p->out_of_memory = true;
        return;
    }
    fputs(before, p->trace);
    json_dumpf(event, p->trace, JSON_COMPACT | JSON_REAL_PRECISION(10));
    json_decref(event);
}

static json_t *name_of(const char *what, int process, int thread, json_t *name) {
    return json_pack("{s:s, s:s, s:i, s:i, s:{s:o}}", "ph", "M", "name", what, "pid", process, "tid", thread, "args",
                     "name", name);
}

void profile_trace_open(profile *p) {
    write_event(p, name_of("process_name", 0, 0, json_sprintf("The chip, %s", p->kind)), "[\n");
}

// Perfetto wants each thread's number to be its own in the whole trace.
static int thread_of(int process, unsigned core) {
    return process * PEN_RISC_COUNT + (int)core;
}

void profile_trace_event(const pen_event *event, void *context) {
    profile *p = context;
    int process = event->tile.y << 8 | event->tile.x;
    if (!p->named_tiles[process]) {
        p->named_tiles[process] = true;
        write_event(p, name_of("process_name", process, 0, json_sprintf("Tile (%u,%u)", event->tile.x, event->tile.y)),
                    ",\n");
        for (pen_risc core = 0; core < PEN_RISC_COUNT; core++)
            write_event(p, name_of("thread_name", process, thread_of(process, core), json_string(pen_risc_name(core))),
                        ",\n");
    }
    const char *phase = event->kind == PEN_EVENT_BEGIN ? "B" : event->kind == PEN_EVENT_END ? "E" : "i";
    json_t *name = json_string(event->text); // NULL unless it is UTF-8
    write_event(p,
                json_pack("{s:s, s:o, s:i, s:i, s:f}", "ph", phase, "name", name ? name : json_string("?"), "pid",
                          process, "tid", thread_of(process, event->core), "ts", microseconds(p, event->clock)),
                ",\n");
}

void profile_trace_step(profile *p, uint64_t start_clock, const profile_entry *step) {
    static const struct {
        const char *name;
        pen_load_part first, end;
    } counters[] = {{"matrix unit", PEN_LOAD_MATRIX, PEN_LOAD_SFPU},
                    {"DRAM bank", PEN_LOAD_BANK, PEN_LOAD_NOC0},
                    {"NoC 0 link", PEN_LOAD_NOC0, PEN_LOAD_NOC1},
                    {"NoC 1 link", PEN_LOAD_NOC1, PEN_LOAD_PARTS}};
    for (size_t i = 0; i < PEN_COUNT(counters); i++) {
        uint64_t busiest = 0;
        for (pen_load_part part = counters[i].first; part < counters[i].end; part++)
            busiest = PEN_MAX(busiest, step->busiest[part]);
        write_event(p,
                    json_pack("{s:s, s:s+, s:i, s:f, s:{s:f}}", "ph", "C", "name", "busiest ", counters[i].name, "pid",
                              0, "ts", microseconds(p, start_clock), "args", "percent",
                              100 * (double)busiest / (double)step->cycles),
                    ",\n");
    }
}

void profile_trace_close(profile *p) {
    fputs("\n]\n", p->trace);
}
