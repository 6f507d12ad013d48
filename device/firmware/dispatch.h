// The dispatcher: the first tile's BRISC, which takes the host's submissions and leads the grid through their steps.
// Three steps are under way at a time:
//
//     step n       runs on its tiles, which each add 1 to `reports` when they have finished
//     step n + 1   is multicast to the other slot of its tiles; if it is early, `early` lets free tiles start it
//     step n + 2   is read from DRAM
//
// Once all of step n's tiles have reported, the word `go` starts step n + 1, or tells it that its turn has come.
#ifndef PEN_FIRMWARE_DISPATCH_H
#define PEN_FIRMWARE_DISPATCH_H

#include "device/firmware/step.h"

PEN_INLINE pen_rect whole_grid(void) {
    return (pen_rect){0, 0, PEN_CONTROL->board.columns, PEN_CONTROL->board.rows};
}

// Waits for the other tiles of `cores` to report, and tells whether all succeeded.
PEN_INLINE bool collect_reports(pen_rect cores) {
    uint32_t tiles = cores.columns * cores.rows - pen_rect_holds_self(cores), reports;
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

PEN_INLINE const pen_step *fetched(uint32_t number) {
    return &PEN_CONTROL->fetched[number % 2];
}

PEN_INLINE bool same_cores(pen_rect a, pen_rect b) {
    return a.column == b.column && a.row == b.row && a.columns == b.columns && a.rows == b.rows;
}

// Multicasts a step to its tiles. With `early`, also tells them to start it. The only write of this core that may still
// be under way is a `go`.
PEN_FUNCTION void send_step(const pen_route *route, uint32_t number, bool early) {
    pen_route_send(route, PEN_ADDRESS(&PEN_CONTROL->slots[number % 2]), PEN_ADDRESS(fetched(number)),
                   fetched(number)->bytes, early);
    if (early)
        pen_route_send(route, PEN_ADDRESS(&PEN_CONTROL->early), PEN_ADDRESS(&PEN_CONTROL->outgoing_early),
                       sizeof number, false);
}

// What it takes to start a step that has been sent. It is worked out while the step before still runs.
typedef struct {
    pen_rect cores;
    uint32_t number, go;                       // the address of the word to send
    bool has_next, shares_path, next_is_early; // the next step follows on the same path if it goes to the same tiles
} launch;

PEN_INLINE launch prepare(uint32_t number, uint32_t index) {
    bool has_next = index + 1 < PEN_CONTROL->submission.steps;
    pen_wait_reads();
    launch made = {fetched(number)->cores, number, 0, has_next, false, false};
    if (has_next) {
        made.shares_path = same_cores(made.cores, fetched(number + 1)->cores);
        made.next_is_early = fetched(number + 1)->flags & PEN_STEP_EARLY;
    }
    if (made.next_is_early) {
        pen_wait_writes();
        PEN_SHARED(outgoing_early.value) = number + 1;
    }
    made.go = pen_outgoing_word(number);
    fetch_step(number + 2, index + 2);
    return made;
}

// Starts the step and sends the next one. Afterwards `route` leads to the next step's tiles.
PEN_INLINE void start(pen_route *route, const launch *step) {
    pen_route_send(route, PEN_ADDRESS(&PEN_CONTROL->go), step->go, sizeof step->number, step->shares_path);
    if (!step->has_next)
        return;
    if (!step->shares_path) {
        *route = pen_route_to(fetched(step->number + 1)->cores, PEN_TO_SELF_TOO);
        pen_wait_writes();
    }
    send_step(route, step->number + 1, step->next_is_early);
}

// Tiles keep the variables from one submission to the next, so they are sent only if they have changed.
PEN_INLINE void send_variables(void) {
    uint32_t changed = 0;
    for (uint32_t i = 0; i < PEN_VARIABLES; i++)
        changed |= PEN_SHARED(variables[i]) ^ PEN_SHARED(submission.variables[i]);
    if (changed)
        pen_multicast(whole_grid(), PEN_ADDRESS(PEN_CONTROL->variables), PEN_ADDRESS(PEN_CONTROL->submission.variables),
                      sizeof PEN_CONTROL->variables, PEN_TO_SELF_TOO);
}

// Runs the submission, which has at least one step, and returns its outcome.
PEN_INLINE uint32_t run_submission(uint32_t *number) {
    fetch_step(*number + 1, 0);
    fetch_step(*number + 2, 1);
    send_variables();
    pen_wait_reads();
    pen_route route = pen_route_to(fetched(*number + 1)->cores, PEN_TO_SELF_TOO);
    pen_wait_writes();
    send_step(&route, *number + 1, false);
    launch step = prepare(*number + 1, 0);
    for (uint32_t index = 0, outcome = PEN_FINISHED;; index++) {
        start(&route, &step);
        *number = step.number;
        if (outcome == PEN_FINISHED)
            PEN_SHARED(running.value) = index;
        if (pen_rect_holds_self(step.cores))
            run_step(*number);
        launch ran = step;
        if (ran.has_next)
            step = prepare(*number + 1, index + 1);
        bool failed = !collect_reports(ran.cores);
        if (outcome == PEN_FINISHED)
            outcome = failed ? PEN_FAILED : pen_stop_requested() ? PEN_STOPPED : PEN_FINISHED;
        if (!ran.has_next || (outcome != PEN_FINISHED && !ran.next_is_early))
            return outcome;
        if (outcome != PEN_FINISHED) // a step that has started early must end too
            step.has_next = step.shares_path = step.next_is_early = false;
    }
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
