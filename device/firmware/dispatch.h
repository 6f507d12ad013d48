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

PEN_INLINE const pen_step *fetched(uint32_t number) {
    return &PEN_CONTROL->fetched[number % 2];
}

PEN_INLINE bool same_cores(pen_rect a, pen_rect b) {
    return a.column == b.column && a.row == b.row && a.columns == b.columns && a.rows == b.rows;
}

PEN_FUNCTION void send_step(const pen_route *route, uint32_t number) {
    pen_route_send(route, PEN_ADDRESS(&PEN_CONTROL->slots[number % 2]), PEN_ADDRESS(fetched(number)),
                   fetched(number)->bytes, false);
}

// Starts a step whose tiles have it, and sends the one after it, if any: on the same path if it goes to the same tiles.
// `route` then leads to that one's.
PEN_INLINE void launch(pen_route *route, pen_rect cores, uint32_t number, bool has_next) {
    pen_wait_reads();
    bool shares_path = has_next && same_cores(cores, fetched(number + 1)->cores);
    pen_route_send(route, PEN_ADDRESS(&PEN_CONTROL->go), pen_outgoing_word(number), sizeof number, shares_path);
    if (!has_next)
        return;
    if (!shares_path) {
        *route = pen_route_to(fetched(number + 1)->cores, PEN_TO_SELF_TOO);
        pen_wait_writes();
    }
    send_step(route, number + 1);
}

// Tiles keep the variables, and most submissions bring the same ones.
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
    uint32_t steps = PEN_CONTROL->submission.steps;
    fetch_step(*number + 1, 0);
    fetch_step(*number + 2, 1);
    send_variables();
    pen_wait_reads();
    pen_route route = pen_route_to(fetched(*number + 1)->cores, PEN_TO_SELF_TOO);
    pen_wait_writes();
    send_step(&route, *number + 1);
    for (uint32_t index = 0; index < steps; index++) {
        pen_rect cores = fetched(++*number)->cores;
        PEN_SHARED(running.value) = index;
        launch(&route, cores, *number, index + 1 < steps);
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
