// Running a program: submitting its steps, watching over them, and getting the device back if they fail.
#include "base/arith.h"
#include "base/clock.h"
#include "runtime/events.h"
#include "runtime/firmware.h"
#include "runtime/report.h"

// How often the host looks up from its wait: for failures, for logs, and for logs that are filling.
enum { QUIET_MS = 500, LOGGING_MS = 50, BUSY_MS = 1 };

typedef struct {
    pen_device *device;
    pen_event_reader events;
    bool logs;
    pen_posted_failure posted;
} run;

// Ends with PEN_OK if the submission ended, even badly, and early if a kernel has failed.
static pen_status watch(run *r, bool *finished, pen_error *err) {
    pen_device *device = r->device;
    double step_began = pen_seconds();
    bool logged = false;
    for (uint32_t step = 0, now;; step = now) {
        uint32_t wait_ms = PEN_MIN(device->timeout_ms, logged ? BUSY_MS : r->logs ? LOGGING_MS : QUIET_MS);
        pen_status status = pen_firmware_wait(device, wait_ms, device->cancel, finished, err);
        if (r->logs)
            PEN_TRY(pen_events_read(&r->events, &logged, err));
        if (!*finished)
            PEN_TRY(pen_report_find_failure(device, &r->posted, err));
        // A chip that stands still may only have been waiting for room in a log.
        if (r->posted.failure.message || (status != PEN_ERR_TIMEOUT && (status != PEN_ERR_DEADLOCK || !logged)))
            return status;
        PEN_TRY(pen_firmware_step(device, &now, err));
        if (now > step)
            step_began = pen_seconds();
        else if ((pen_seconds() - step_began) * 1e3 >= device->timeout_ms)
            return PEN_ERR_TIMEOUT;
    }
}

static void report(const run *r, pen_status status, uint32_t step, pen_error *err) {
    const pen_program *program = r->events.program;
    if (r->posted.failure.message)
        pen_report_failure(program, step, &r->posted, err);
    else if (status == PEN_ERR_DEADLOCK)
        pen_report_deadlock(program, step, err);
    else if (status == PEN_ERR_TIMEOUT)
        pen_report_timeout(program, step, err);
    else if (status != PEN_ERR_CANCELLED)
        pen_report_finding(program, step, err);
}

static pen_status run_steps(run *r, pen_submission submission, uint32_t first, pen_error *err) {
    pen_device *device = r->device;
    if (device->cancel && *device->cancel)
        return pen_fail(err, PEN_ERR_CANCELLED, "cancelled");
    submission.address += first * sizeof(pen_step);
    PEN_TRY(pen_firmware_submit(device, &submission, err));
    bool finished = false;
    pen_status status = watch(r, &finished, err);
    if (status == PEN_OK && finished)
        return PEN_OK;
    pen_trouble trouble = r->posted.failure.halted ? PEN_CORE_HALTED : PEN_KERNELS_UNFINISHED;
    if (status == PEN_ERR_DEVICE)
        trouble = PEN_CHIP_FAULTED;
    if (status == PEN_OK)
        status = pen_fail(err, PEN_ERR_DEVICE, "the program was stopped on the device");
    uint32_t index = 0;
    pen_firmware_step(device, &index, NULL); // a device that cannot be read has said so already
    report(r, status, first + PEN_MIN(index, submission.steps - 1), err);
    pen_firmware_recover(device, trouble);
    return err->status;
}

// A timed run takes a step at a time, so that no core waits for room in its log while its clock runs.
static pen_status run_program(pen_program *program, const uint32_t *variables, size_t variable_count, uint64_t *cycles,
                              pen_error *err) {
    PEN_TRY(pen_device_check(program->device, err));
    if (variable_count > PEN_VARIABLES)
        return pen_fail(err, PEN_ERR_RANGE, "%zu variables are more than the %d that a run takes", variable_count,
                        PEN_VARIABLES);
    if (!program->steps.count)
        return PEN_OK;
    PEN_TRY(pen_program_upload(program, cycles != NULL, err));
    run r = {program->device, {program, cycles}, .logs = cycles != NULL};
    for (size_t i = 0; i < program->kernels.count; i++)
        r.logs |= program->kernels.items[i]->header.traits & PEN_KERNEL_LOGS;
    pen_submission submission = {.address = program->in_dram.address, .steps = cycles ? 1 : program->steps.count};
    for (size_t i = 0; i < variable_count; i++)
        submission.variables[i] = variables[i];
    pen_profiler *profiler = &r.device->profiler;
    // The waits between two looks at the chip end in errors that are not the caller's business.
    pen_error cause;
    for (uint32_t first = 0; first < program->steps.count; first += submission.steps) {
        PEN_TRY(pen_profiler_begin(profiler, r.device->chip, pen_program_step_name(program, first), err));
        if (run_steps(&r, submission, first, &cause) != PEN_OK) {
            pen_chip_watch_spans(r.device->chip, NULL, NULL);
            return pen_fail(err, cause.status, "%s", cause.message);
        }
        if (cycles)
            PEN_TRY(pen_profiler_end(profiler, r.device->chip, cycles[first], err));
    }
    return PEN_OK;
}

pen_status pen_program_run(pen_program *program, const uint32_t *variables, size_t variable_count, pen_error *err) {
    if (pen_profiler_is_on(&program->device->profiler))
        return pen_program_time(program, variables, variable_count, NULL, err);
    return run_program(program, variables, variable_count, NULL, err);
}

pen_status pen_program_time(pen_program *program, const uint32_t *variables, size_t variable_count, uint64_t *cycles,
                            pen_error *err) {
    uint64_t *measured = calloc(program->steps.count + 1, sizeof *measured);
    if (!measured)
        return pen_fail_no_memory(err);
    pen_status status = run_program(program, variables, variable_count, measured, err);
    for (size_t i = 0; status == PEN_OK && cycles && i < program->steps.count; i++)
        cycles[i] = measured[i];
    free(measured);
    return status;
}

void pen_device_watch_steps(pen_device *device, pen_step_watcher *watcher, void *context) {
    device->profiler.watcher = watcher;
    device->profiler.context = context;
}
