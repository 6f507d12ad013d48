// The dispatcher: the first tile's BRISC, which takes the host's submissions and leads the grid through their steps.
// While one step runs, the next is already on its way to its tiles and the one after that is being read from DRAM.
#ifndef PEN_FIRMWARE_DISPATCH_H
#define PEN_FIRMWARE_DISPATCH_H

#include "device/firmware/step.h"

PEN_INLINE pen_rect whole_grid(void) {
    return (pen_rect){0, 0, PEN_CONTROL->board.columns, PEN_CONTROL->board.rows};
}

// Waits for every tile of `cores` to report, and tells whether all succeeded.
PEN_INLINE bool collect_reports(pen_rect cores) {
    uint32_t tiles = cores.columns * cores.rows, reports;
    AWAIT((reports = PEN_SHARED(reports.value)) % REPORT_FAILED == tiles);
    PEN_SHARED(reports.value) = 0;
    pen_publish();
    return reports == tiles;
}

// `number` counts steps since boot, and `index` within the submission.
PEN_FUNCTION void fetch_step(uint32_t number, uint32_t index) {
    const pen_submission *submission = &PEN_CONTROL->submission;
    if (index < submission->steps)
        pen_noc_read(PEN_ADDRESS(&PEN_CONTROL->fetched[number % 2]), PEN_SELF->bank_xy[0],
                     submission->address + index * sizeof(pen_step), sizeof(pen_step));
}

// Sends a fetched step to its tiles, and returns them.
PEN_FUNCTION pen_rect send_step(uint32_t number) {
    const pen_step *step = &PEN_CONTROL->fetched[number % 2];
    pen_wait_reads();
    pen_multicast(step->cores, PEN_ADDRESS(&PEN_CONTROL->slots[number % 2]), PEN_ADDRESS(step), step->bytes,
                  PEN_TO_SELF_TOO);
    return step->cores;
}

// Runs the submission, which has at least one step, and returns its outcome.
PEN_INLINE uint32_t run_submission(uint32_t *number) {
    uint32_t steps = PEN_CONTROL->submission.steps;
    fetch_step(*number + 1, 0);
    fetch_step(*number + 2, 1);
    pen_multicast(whole_grid(), PEN_ADDRESS(PEN_CONTROL->variables), PEN_ADDRESS(PEN_CONTROL->submission.variables),
                  sizeof PEN_CONTROL->variables, PEN_TO_SELF_TOO);
    pen_rect next = send_step(*number + 1);
    for (uint32_t index = 0; index < steps; index++) {
        pen_rect cores = next;
        ++*number;
        PEN_SHARED(running.value) = index;
        pen_multicast_word(cores, PEN_ADDRESS(&PEN_CONTROL->go), *number, PEN_TO_SELF_TOO);
        if (index + 1 < steps)
            next = send_step(*number + 1);
        fetch_step(*number + 2, index + 2);
        if (pen_rect_holds_self(cores))
            run_step(*number);
        if (!collect_reports(cores))
            return PEN_FAILED;
        if (pen_stop_requested())
            return PEN_STOPPED;
    }
    return PEN_FINISHED;
}

PEN_INLINE _Noreturn void dispatch(void) {
    collect_reports(whole_grid());
    uint32_t number = BOOT_STEP, outcome = PEN_FINISHED;
    for (uint32_t submitted = PEN_BOOT_NUMBER;; submitted++) {
        pen_wait_reads();
        pen_wait_writes();
        PEN_SHARED(completed.value) = submitted << PEN_OUTCOME_BITS | outcome;
        AWAIT(PEN_SHARED(submitted.value) == submitted + 1);
        outcome = run_submission(&number);
    }
}

#endif
