#include "runtime/report.h"

#include <string.h>

#include "runtime/events.h"
#include "runtime/source.h"
#include "runtime/waits.h"

enum { MAX_GROUPS_SHOWN = 10 };

// A message being written, straight into the error that holds it.
typedef struct {
    const pen_steps *steps;
    uint32_t step;
    FILE *to;
} report;

// False, with a plain message in `err`, if the host has no memory for more.
static bool begin(report *r, const pen_steps *steps, uint32_t step, pen_status status, pen_error *err) {
    pen_error_set(err, status, "the program failed in step %u", steps->list.items[step].number);
    *r = (report){steps, step, fmemopen(err->message, sizeof err->message - 1, "w")};
    err->message[sizeof err->message - 1] = '\0';
    return r->to != NULL;
}

static void name_step(const report *r) {
    const pen_recorded_step *step = &r->steps->list.items[r->step];
    fprintf(r->to, ", in step %u (%s)", step->number, step->kernel->image.name);
    if (step->op && strcmp(step->op, step->kernel->image.name) != 0)
        fprintf(r->to, " of %s", step->op);
}

// The code area is the same in every tile.
static pen_source *open_source_at(const pen_steps *steps, uint32_t pc, uint32_t *offset) {
    *offset = pc;
    if (pc < PEN_CONTROL_ADDRESS)
        return pen_source_open(&pen_image_firmware);
    for (size_t i = 0; i < steps->kernels.count; i++) {
        const pen_kernel *kernel = steps->kernels.items[i];
        *offset = pc - kernel->address;
        if (*offset < kernel->size)
            return pen_source_open(&kernel->image);
    }
    return NULL;
}

// "add.c:12, in pen_cb_wait" between `before` and `after`, or nothing if the line is not known.
static bool print_line(const report *r, uint32_t pc, const char *before, const char *after) {
    uint32_t offset;
    pen_source *source = open_source_at(r->steps, pc, &offset);
    pen_trace trace = pen_source_trace(source, offset);
    if (trace.count) {
        const char *call = pen_trace_call(&trace);
        fputs(before, r->to);
        pen_trace_print(&trace, r->to);
        if (call)
            fprintf(r->to, ", in %s", call);
        fputs(after, r->to);
    }
    pen_source_close(source);
    return trace.count > 0;
}

// A core that halts in a function of the library gives its return address as the value.
static uint32_t failing_pc(const report *r, const pen_failure *failure) {
    uint32_t offset;
    pen_source *source =
        failure->halted && failure->value >= PEN_CODE_ADDRESS ? open_source_at(r->steps, failure->pc, &offset) : NULL;
    pen_trace trace = pen_source_trace(source, source ? offset : 0);
    bool is_library = pen_trace_is_library(&trace);
    pen_source_close(source);
    return is_library ? failure->value - sizeof(uint32_t) : failure->pc;
}

pen_status pen_report_find_failure(pen_device *device, pen_posted_failure *posted, pen_error *err) {
    *posted = (pen_posted_failure){0};
    for (uint32_t index = 0; index < pen_device_tiles(device); index++) {
        pen_xy tile = pen_device_tile(device, index);
        pen_failure failures[PEN_RISC_COUNT];
        PEN_TRY(pen_l1_read(device->chip, tile, PEN_CONTROL_AT(failures), failures, sizeof failures, err));
        for (uint32_t risc = 0; risc < PEN_RISC_COUNT; risc++)
            if (failures[risc].message) {
                *posted = (pen_posted_failure){failures[risc], tile, risc};
                return PEN_OK;
            }
    }
    return PEN_OK;
}

void pen_report_failure(const pen_steps *steps, uint32_t step, const pen_posted_failure *posted, pen_error *err) {
    report r;
    if (!begin(&r, steps, step, PEN_ERR_DEVICE, err))
        return;
    const pen_failure *failure = &posted->failure;
    fputs(pen_device_string(steps->device, posted->tile, failure->message).text, r.to);
    if (!failure->halted)
        fprintf(r.to, " %u", failure->value);
    fputs(" (", r.to);
    if (failure->pc)
        print_line(&r, failing_pc(&r, failure), "", ", ");
    fprintf(r.to, "tile (%u,%u), %s)", posted->tile.x, posted->tile.y, pen_risc_name(posted->risc));
    name_step(&r);
    fclose(r.to);
}

static void print_group(const report *r, const pen_core_group *group) {
    const pen_core_state *core = &group->first;
    fputs("\n  ", r->to);
    if (!print_line(r, core->pc, "", ": "))
        fprintf(r->to, "pc 0x%x: ", core->pc);
    fprintf(r->to, "%s of tile (%u,%u)", pen_core_name(core->core), core->tile.x, core->tile.y);
    if (group->size > 1)
        fprintf(r->to, " and %zu more", group->size - 1);
    if (*core->waiting_for)
        fprintf(r->to, " waits for %s", core->waiting_for);
    else
        fputs(" is running", r->to);
}

static void print_groups(const report *r, const pen_waits *waits) {
    for (size_t i = 0; i < waits->count && i < MAX_GROUPS_SHOWN; i++)
        print_group(r, &waits->groups[i]);
    if (waits->count > MAX_GROUPS_SHOWN)
        fprintf(r->to, "\n  and %zu more groups of cores", waits->count - MAX_GROUPS_SHOWN);
}

// A core that has left the kernel will never give what the others wait for.
static void print_returned(const report *r, const pen_waits *waits) {
    const pen_kernel *kernel = r->steps->list.items[r->step].kernel;
    const char *separator = "\n  returned on every tile: ";
    for (uint32_t risc = 0; risc < PEN_RISC_COUNT; risc++)
        if (kernel->header.entries[risc] && !(waits->cores >> risc & 1)) {
            fprintf(r->to, "%s%s", separator, pen_role_name(risc));
            separator = ", ";
        }
}

void pen_report_deadlock(const pen_steps *steps, uint32_t step, pen_error *err) {
    pen_waits *waits = pen_waits_gather(steps->device->chip);
    report r;
    if (!waits || !waits->count) {
        pen_report_finding(steps, step, err); // the firmware is what hangs, and the driver's words are all there are
    } else if (begin(&r, steps, step, PEN_ERR_DEADLOCK, err)) {
        fputs("deadlock: nothing on the chip can move", r.to);
        name_step(&r);
        print_groups(&r, waits);
        print_returned(&r, waits);
        fclose(r.to);
    }
    free(waits);
}

// Each core notes the last step that it finished; the writer, only once all the others have.
static void print_unfinished(const report *r) {
    const pen_device *device = r->steps->device;
    for (uint32_t index = 0, shown = 0; index < pen_device_tiles(device) && shown < MAX_GROUPS_SHOWN; index++) {
        pen_xy tile = pen_device_tile(device, index);
        pen_control control;
        if (pen_l1_read(device->chip, tile, PEN_CONTROL_ADDRESS, &control, offsetof(pen_control, drained), NULL))
            return;
        for (uint32_t risc = PEN_NCRISC; control.go.value && risc < PEN_RISC_COUNT; risc++)
            if (control.done[risc].value != control.go.value && shown++ < MAX_GROUPS_SHOWN)
                fprintf(r->to, "\n  %s of tile (%u,%u) has not finished", pen_core_name(risc), tile.x, tile.y);
    }
}

void pen_report_timeout(const pen_steps *steps, uint32_t step, pen_error *err) {
    report r;
    if (!begin(&r, steps, step, PEN_ERR_TIMEOUT, err))
        return;
    fprintf(r.to, "%s: timed out after %g s", steps->device->info.name, steps->device->timeout_ms * 1e-3);
    name_step(&r);
    pen_waits *waits = pen_waits_gather(steps->device->chip);
    if (waits && waits->count)
        print_groups(&r, waits);
    else
        print_unfinished(&r); // the device cannot tell where its cores are
    free(waits);
    fclose(r.to);
}

static void annotate(const report *r, const char *text, const char *end) {
    static const char pc[] = "pc 0x";
    for (const char *found; (found = memmem(text, end - text, pc, strlen(pc)));) {
        char *after;
        uint32_t address = strtoul(found + strlen(pc), &after, 16);
        after = after > end ? (char *)end : after;
        fwrite(text, 1, after - text, r->to);
        print_line(r, address, " (", ")");
        text = after;
    }
    fwrite(text, 1, end - text, r->to);
}

// The chip says "KIND: WHO, pc 0xPC: PROBLEM". The line goes first, and the rest of who it was last.
static bool lead_with_line(const report *r, const char *text, const char *end) {
    const char *who = strstr(text, ": "), *pc = strstr(text, ", pc 0x"), *problem = pc ? strstr(pc, ": ") : NULL;
    if (!problem || problem >= end || who >= pc)
        return false;
    char kind[32];
    snprintf(kind, sizeof kind, "%.*s", (int)(who + 2 - text), text);
    if (!print_line(r, strtoul(pc + strlen(", pc "), NULL, 16), kind, ""))
        return false;
    fprintf(r->to, "%.*s (%.*s)", (int)(end - problem), problem, (int)(problem - who - 2), who + 2);
    return true;
}

void pen_report_finding(const pen_steps *steps, uint32_t step, pen_error *err) {
    pen_error cause = *err;
    report r;
    if (!begin(&r, steps, step, cause.status, err))
        return;
    const char *line_end = strchrnul(cause.message, '\n');
    if (!lead_with_line(&r, cause.message, line_end))
        annotate(&r, cause.message, line_end);
    name_step(&r);
    annotate(&r, line_end, strchr(line_end, '\0'));
    fclose(r.to);
}
