// Each tile is a process. Its threads are its five cores, and then its units and the links from and to its NIUs.
// Process 0 is the chip, with the steps, the DRAM endpoints and counters of the load. Steps follow each other with no
// gap for the host.
#include "base/arith.h"
#include "cli/profile/profile.h"
#include "hw/tile.h"

enum { CHIP_PROCESS = 0, STEPS_THREAD = 1, FIRST_DRAM_THREAD = 2, THREADS_EACH = 256 };

typedef struct {
    profile *profile;
    const pen_step_profile *step;
    bool is_whole;
} writer;

typedef struct {
    int process, thread;
} track;

// Perfetto wants each thread's number to be its own in the whole trace.
static track track_of(pen_xy tile, unsigned part) {
    int process = tile.y << 8 | tile.x;
    return (track){process, process * THREADS_EACH + (int)part};
}

static track dram_track(unsigned x, unsigned y) {
    return (track){CHIP_PROCESS, (int)(FIRST_DRAM_THREAD + x * PEN_LOAD_HEIGHT + y)};
}

static double microseconds(const writer *w, double cycles) {
    return cycles / w->step->chip.clock_mhz;
}

// Takes over `event`, and adds where and when it is. A failure to write shows when the file is closed.
static void write_event(writer *w, track on, uint64_t clock, json_t *event) {
    double cycles = (double)w->profile->total.cycles + (double)(int64_t)(clock - w->step->start);
    json_t *place = json_pack("{s:i, s:i, s:f}", "pid", on.process, "tid", on.thread, "ts", microseconds(w, cycles));
    w->is_whole &= json_object_update_new(event, place) == 0;
    fputs(w->profile->has_begun_trace ? ",\n" : "[\n", w->profile->trace);
    w->profile->has_begun_trace = true;
    json_dumpf(event, w->profile->trace, JSON_COMPACT | JSON_REAL_PRECISION(12));
    json_decref(event);
}

static json_t *text_of(const char *text) {
    return json_string(profile_text_of(text).text);
}

static void write_name(writer *w, track on, const char *what, json_t *name) {
    write_event(w, on, w->step->start, json_pack("{s:s, s:s, s:{s:o}}", "ph", "M", "name", what, "args", "name", name));
}

static void start_trace(writer *w) {
    write_name(w, (track){CHIP_PROCESS}, "process_name", json_sprintf("The chip, %s", w->profile->kind));
    write_name(w, (track){CHIP_PROCESS, STEPS_THREAD}, "thread_name", json_string("steps"));
    for (unsigned y = 0; y < PEN_LOAD_HEIGHT && w->step->is_modelled; y++)
        for (unsigned x = 0; x < PEN_LOAD_WIDTH; x++)
            if (w->step->places[y][x].kind == PEN_KIND_DRAM)
                write_name(w, dram_track(x, y), "thread_name", json_sprintf("DRAM at (%u,%u)", x, y));
}

static bool has_a_track(pen_load_part part) {
    enum { LINKS = PEN_LOAD_NOC1 - PEN_LOAD_NOC0, ROUTER_LINKS = 2 };
    return part < PEN_LOAD_BANK || (part > PEN_LOAD_BANK && (part - PEN_LOAD_NOC0) % LINKS >= ROUTER_LINKS);
}

// Names the tile's threads the first time.
static track enter_tile(writer *w, pen_xy tile, unsigned part) {
    track wanted = track_of(tile, part);
    if (w->profile->named_tiles[wanted.process])
        return wanted;
    w->profile->named_tiles[wanted.process] = true;
    write_name(w, wanted, "process_name", json_sprintf("Tile (%u,%u)", tile.x, tile.y));
    for (unsigned each = 0; each < (w->step->is_modelled ? PEN_LOAD_PARTS : PEN_RISC_COUNT); each++)
        if (has_a_track(each))
            write_name(w, track_of(tile, each), "thread_name", json_string(profile_part_names[each]));
    return wanted;
}

static void write_core_event(writer *w, const pen_step_event *event) {
    const char *phase = event->kind == PEN_EVENT_BEGIN ? "B" : event->kind == PEN_EVENT_END ? "E" : "i";
    write_event(w, enter_tile(w, event->tile, event->core), event->clock,
                json_pack("{s:s, s:o}", "ph", phase, "name", text_of(event->text)));
}

static json_t *slice(const writer *w, const char *name, uint64_t cycles) {
    return json_pack("{s:s, s:o, s:f}", "ph", "X", "name", text_of(name), "dur", microseconds(w, (double)cycles));
}

// Of the NIUs, only the tiles' are shown.
static void write_span(writer *w, const pen_busy_span *span) {
    pen_chip_place place = w->step->places[span->y][span->x];
    if (span->part != PEN_LOAD_BANK && place.kind != PEN_KIND_TENSIX)
        return;
    track on = span->part == PEN_LOAD_BANK ? dram_track(span->x, span->y) : enter_tile(w, place.tile, span->part);
    json_t *event = slice(w, profile_part_names[span->part], span->end - span->start);
    json_object_set_new(event, "args", json_pack("{s:I}", "busy_cycles", (json_int_t)span->busy));
    write_event(w, on, span->start, event);
}

static void write_counters(writer *w, const profile_entry *summary) {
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
            busiest = PEN_MAX(busiest, summary->busiest[part]);
        write_event(w, (track){CHIP_PROCESS}, w->step->start,
                    json_pack("{s:s, s:s+, s:{s:f}}", "ph", "C", "name", "busiest ", counters[i].name, "args",
                              "percent", 100 * (double)busiest / (double)summary->cycles));
    }
}

bool profile_trace_step(profile *p, const pen_step_profile *step, const profile_entry *summary) {
    writer w = {p, step, .is_whole = true};
    if (!p->has_begun_trace)
        start_trace(&w);
    write_event(&w, (track){CHIP_PROCESS, STEPS_THREAD}, step->start, slice(&w, step->name, step->cycles));
    for (uint64_t i = 0; i < step->event_count; i++)
        write_core_event(&w, &step->events[i]);
    for (uint64_t i = 0; i < step->span_count; i++)
        write_span(&w, &step->spans[i]);
    if (step->is_modelled)
        write_counters(&w, summary);
    return w.is_whole;
}

void profile_trace_close(profile *p) {
    fputs("\n]\n", p->trace);
}
