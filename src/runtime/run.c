#include "runtime/run.h"

#include "base/arith.h"
#include "runtime/events.h"
#include "runtime/firmware.h"
#include "runtime/guards.h"
#include "runtime/report.h"

_Static_assert((int)PEN_MAX_VARIABLES == (int)PEN_VARIABLES, "the public limit is the firmware's");

// How often the host looks up from its wait: for failures, for logs, and for logs that are filling.
enum { QUIET_MS = 500, LOGGING_MS = 50, BUSY_MS = 1 };

typedef struct {
    pen_device *device;
    pen_event_reader events;
    bool logs;
    pen_posted_failure posted;
} monitor;

// Ends with PEN_OK if the submission ended, even badly, and early if a kernel has failed.
static pen_status watch(monitor *r, bool *finished, pen_error *err) {
    pen_device *device = r->device;
    double step_began = pen_chip_seconds(device->chip);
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
            step_began = pen_chip_seconds(device->chip);
        else if ((pen_chip_seconds(device->chip) - step_began) * 1e3 >= device->timeout_ms)
            return PEN_ERR_TIMEOUT;
    }
}

static void report(const monitor *r, pen_status status, uint32_t step, pen_error *err) {
    const pen_steps *steps = r->events.steps;
    if (r->posted.failure.message)
        pen_report_failure(steps, step, &r->posted, err);
    else if (status == PEN_ERR_DEADLOCK)
        pen_report_deadlock(steps, step, err);
    else if (status == PEN_ERR_TIMEOUT)
        pen_report_timeout(steps, step, err);
    else if (status != PEN_ERR_CANCELLED)
        pen_report_finding(steps, step, err);
}

// A timed run takes a step at a time, so that no core waits for room in its log while its clock runs.
static pen_status submit_next(pen_run *run, pen_error *err) {
    pen_steps *steps = run->steps;
    pen_device *device = steps->device;
    if (device->cancel && *device->cancel)
        return pen_fail(err, PEN_ERR_CANCELLED, "cancelled");
    PEN_TRY(pen_steps_upload(steps, run->first, run->cycles != NULL, &run->submission.steps, err));
    run->submission.steps = run->cycles ? 1 : run->submission.steps;
    PEN_TRY(pen_guard_steps(steps, run->first, &run->submission.steps, err));
    run->submission.address = steps->in_dram.address + run->first * sizeof(pen_step);
    PEN_TRY(pen_profiler_begin(&device->profiler, device->chip, steps->list.items[run->first].kernel, err));
    return pen_firmware_submit(device, &run->submission, err);
}

static pen_status await_submission(pen_run *run, monitor *r, pen_error *err) {
    pen_device *device = r->device;
    bool finished = false;
    pen_status status = watch(r, &finished, err);
    if (status == PEN_OK && finished)
        return run->cycles ? pen_profiler_end(&device->profiler, device->chip, run->cycles[run->first], err) : PEN_OK;
    pen_trouble trouble = r->posted.failure.halted ? PEN_CORE_HALTED : PEN_KERNELS_UNFINISHED;
    if (status == PEN_ERR_CANCELLED)
        trouble = PEN_RUN_CANCELLED;
    if (status == PEN_ERR_DEVICE)
        trouble = PEN_CHIP_FAULTED;
    if (status == PEN_OK)
        status = pen_fail(err, PEN_ERR_DEVICE, "the program was stopped on the device");
    uint32_t index = 0;
    pen_firmware_step(device, &index, NULL); // a device that cannot be read has said so already
    run->first += PEN_MIN(index, run->submission.steps - 1);
    report(r, status, run->first, err);
    pen_chip_guard(device->chip, NULL, 0, NULL);
    pen_firmware_recover(device, trouble);
    pen_chip_watch_spans(device->chip, NULL, NULL);
    return err->status;
}

static pen_status await_all(pen_run *run, pen_error *err) {
    const pen_steps *steps = run->steps;
    monitor r = {steps->device, {steps, run->cycles}, .logs = run->cycles != NULL};
    for (size_t i = 0; i < steps->kernels.count; i++)
        r.logs |= steps->kernels.items[i]->header.traits & PEN_KERNEL_LOGS;
    for (;;) {
        PEN_TRY(await_submission(run, &r, err));
        run->first += run->submission.steps;
        if (run->first == steps->list.count)
            return PEN_OK;
        PEN_TRY(submit_next(run, err));
    }
}

void pen_device_finish(pen_device *device) {
    pen_run *run = device->run;
    device->run = NULL;
    // The waits between two looks at the chip leave errors in `outcome` that are not the caller's business.
    if (run)
        run->outcome.status = await_all(run, &run->outcome);
}

pen_status pen_run_submit(pen_run *run, pen_steps *steps, const uint32_t *variables, size_t variable_count, bool timed,
                          pen_error *err) {
    pen_device *device = steps->device;
    PEN_TRY(pen_device_check(device, err));
    if (variable_count > PEN_VARIABLES)
        return pen_fail(err, PEN_ERR_RANGE, "%zu variables are more than the %d that a run takes", variable_count,
                        PEN_VARIABLES);
    pen_device_finish(device);
    run->steps = steps;
    run->submission = (pen_submission){0};
    run->first = 0;
    run->cycles = NULL;
    run->outcome.status = PEN_OK;
    if (!steps->list.count)
        return PEN_OK;
    for (size_t i = 0; i < variable_count; i++)
        run->submission.variables[i] = variables[i];
    if ((timed || pen_profiler_is_on(&device->profiler)) &&
        !(run->cycles = calloc(steps->list.count, sizeof *run->cycles)))
        return pen_fail_no_memory(err);
    pen_status status = submit_next(run, err);
    if (status == PEN_OK)
        device->run = run;
    else
        free(run->cycles);
    return status;
}

pen_status pen_run_wait(pen_run *run, uint64_t *cycles, pen_error *err) {
    const pen_steps *steps = run->steps;
    if (steps->device->run == run)
        pen_device_finish(steps->device);
    for (size_t i = 0; run->outcome.status == PEN_OK && cycles && i < steps->visible.count; i++)
        cycles[i] = run->cycles[steps->visible.items[i]];
    free(run->cycles);
    return run->outcome.status == PEN_OK ? PEN_OK : pen_fail(err, run->outcome.status, "%s", run->outcome.message);
}

pen_status pen_steps_run(pen_steps *steps, pen_error *err) {
    pen_run run;
    PEN_TRY(pen_run_submit(&run, steps, NULL, 0, false, err));
    return pen_run_wait(&run, NULL, err);
}

void pen_device_watch_steps(pen_device *device, pen_step_watcher *watcher, void *context) {
    device->profiler.watcher = watcher;
    device->profiler.context = context;
}
