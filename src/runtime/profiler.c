#include "runtime/profiler.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "runtime/kernel.h"
#include "runtime/source.h"

static pen_status open_named(const char *variable, FILE **file, pen_error *err) {
    const char *path = getenv(variable);
    if (path && *path && !(*file = fopen(path, "abe")))
        return pen_fail(err, PEN_ERR_IO, "cannot write %s, which %s names: %s", path, variable, strerror(errno));
    return PEN_OK;
}

pen_status pen_profiler_open(pen_profiler *profiler, pen_error *err) {
    PEN_TRY(open_named("PENROSE_PROFILE", &profiler->file, err));
    return open_named("PENROSE_TOTALS", &profiler->totals, err);
}

void pen_profiler_close(pen_profiler *profiler) {
    if (profiler->file)
        fclose(profiler->file);
    if (profiler->totals)
        fclose(profiler->totals);
    free(profiler->events.items);
    free(profiler->spans.items);
    free(profiler->lines.items);
    *profiler = (pen_profiler){0};
}

// A text that is too long is cut between two characters of UTF-8, and dots show where. The end of a path is kept, since
// its start would not tell two kernels apart. The rest of `name` must be zero already.
static void copy_name(char name[PEN_PROFILE_NAME_BYTES], const char *text, bool keeps_end) {
    enum { DOTS = 3, KEPT = PEN_PROFILE_NAME_BYTES - 1 - DOTS };
    size_t length = strlen(text);
    if (length < PEN_PROFILE_NAME_BYTES) {
        memcpy(name, text, length + 1);
        return;
    }
    size_t cut = keeps_end ? length - KEPT : KEPT;
    for (unsigned i = 0; i < 3 && (text[cut] & 0xC0) == 0x80; i++)
        cut = keeps_end ? cut + 1 : cut - 1;
    if (keeps_end)
        snprintf(name, PEN_PROFILE_NAME_BYTES, "...%s", text + cut);
    else
        snprintf(name, PEN_PROFILE_NAME_BYTES, "%.*s...", (int)cut, text);
}

static void note_instruction(pen_profiler *profiler, const pen_busy_span *span) {
    uint32_t offset = span->pc - profiler->kernel->address;
    pen_trace trace = pen_source_trace(offset < profiler->kernel->size ? profiler->source : NULL, offset);
    if (!trace.count)
        return;
    const pen_frame *frame = &trace.frames[trace.own - 1];
    const char *call = pen_trace_call(&trace);
    char text[256];
    snprintf(text, sizeof text, "%s:%u%s%s", frame->file, frame->line, call ? ", in " : "", call ? call : "");
    pen_line_profile added = {.core = span->part - PEN_LOAD_RISCV};
    copy_name(added.text, text, true);
    size_t i = profiler->lines.count;
    while (i && (profiler->lines.items[i - 1].core != added.core ||
                 strcmp(profiler->lines.items[i - 1].text, added.text) != 0))
        i--;
    if (!i && !PEN_ARRAY_GROW(&profiler->lines)) {
        profiler->out_of_memory = true;
        return;
    }
    pen_line_profile *line = &profiler->lines.items[i ? i - 1 : profiler->lines.count++];
    *line = i ? *line : added;
    line->cycles += span->end;
    line->stalled += span->end - PEN_MIN(span->busy, span->end);
}

static void note_span(const pen_busy_span *span, void *context) {
    pen_profiler *profiler = context;
    if (span->pc)
        note_instruction(profiler, span);
    else if (PEN_ARRAY_GROW(&profiler->spans))
        profiler->spans.items[profiler->spans.count++] = *span;
    else
        profiler->out_of_memory = true;
}

static pen_chip_place describe_place(const pen_chip *chip, pen_xy at) {
    pen_chip_place place = {pen_chip_kind_at(chip, at)};
    if (place.kind == PEN_KIND_TENSIX)
        pen_chip_convert(chip, at, PEN_COORDS_NOC0, PEN_COORDS_TRANSLATED, &place.tile, NULL);
    return place;
}

pen_status pen_profiler_begin(pen_profiler *profiler, pen_chip *chip, const pen_kernel *kernel, pen_error *err) {
    if (!pen_profiler_is_on(profiler))
        return PEN_OK;
    pen_step_profile *step = memset(&profiler->step, 0, sizeof *step);
    profiler->kernel = kernel;
    copy_name(step->name, kernel->image.name, true);
    step->is_transfer = profiler->in_transfer;
    step->chip = *pen_chip_describe(chip);
    for (pen_xy at = {0}; at.y < PEN_LOAD_HEIGHT; at.y++)
        for (at.x = 0; at.x < PEN_LOAD_WIDTH; at.x++)
            step->places[at.y][at.x] = describe_place(chip, at);
    step->is_modelled = pen_chip_load(chip, &step->load);
    pen_chip_watch_spans(chip, note_span, profiler);
    profiler->events.count = profiler->spans.count = profiler->lines.count = 0;
    profiler->out_of_memory = false;
    return step->is_modelled ? pen_chip_clock(chip, &step->start, err) : PEN_OK;
}

void pen_profiler_note(pen_profiler *profiler, const pen_event *event) {
    if (!pen_profiler_is_on(profiler))
        return;
    if (!PEN_ARRAY_GROW(&profiler->events)) {
        profiler->out_of_memory = true;
        return;
    }
    pen_step_event *kept = memset(&profiler->events.items[profiler->events.count++], 0, sizeof *kept);
    kept->clock = event->clock;
    kept->tile = event->tile;
    kept->core = event->core;
    kept->kind = event->kind;
    copy_name(kept->text, event->text, event->kind != PEN_EVENT_PRINT);
}

// Until now, `step->load` has held the totals from before the step.
static pen_status end_modelled(pen_step_profile *step, pen_chip *chip, pen_error *err) {
    pen_load totals;
    pen_chip_load(chip, &totals);
    step->load.dram_bytes = totals.dram_bytes - step->load.dram_bytes;
    for (unsigned y = 0; y < PEN_LOAD_HEIGHT; y++)
        for (unsigned x = 0; x < PEN_LOAD_WIDTH; x++)
            for (unsigned part = 0; part < PEN_LOAD_PARTS; part++)
                step->load.cycles[y][x][part] = totals.cycles[y][x][part] - step->load.cycles[y][x][part];
    uint64_t end;
    PEN_TRY(pen_chip_clock(chip, &end, err));
    step->cycles = end - step->start;
    return PEN_OK;
}

// A card's clock also runs while the host submits the step and reads its logs.
static void end_measured(pen_step_profile *step, uint64_t kernel_cycles) {
    for (uint64_t i = 0; i < step->event_count; i++)
        step->start = i ? PEN_MIN(step->start, step->events[i].clock) : step->events[i].clock;
    step->cycles = kernel_cycles;
}

pen_status pen_profiler_end(pen_profiler *profiler, pen_chip *chip, uint64_t kernel_cycles, pen_error *err) {
    if (!pen_profiler_is_on(profiler))
        return PEN_OK;
    profiler->source =
        profiler->step.is_modelled && profiler->kernel->copy ? pen_source_open(&profiler->kernel->image) : NULL;
    pen_chip_watch_spans(chip, NULL, NULL);
    pen_source_close(profiler->source);
    profiler->source = NULL;
    if (profiler->out_of_memory)
        return pen_fail_no_memory(err);
    pen_step_profile *step = &profiler->step;
    step->events = profiler->events.items;
    step->event_count = profiler->events.count;
    step->spans = profiler->spans.items;
    step->span_count = profiler->spans.count;
    step->lines = profiler->lines.items;
    step->line_count = profiler->lines.count;
    if (step->is_modelled)
        PEN_TRY(end_modelled(step, chip, err));
    else
        end_measured(step, kernel_cycles);
    if (profiler->watcher)
        profiler->watcher(step, profiler->context);
    return profiler->file ? pen_profile_append(profiler->file, step, err) : PEN_OK;
}
