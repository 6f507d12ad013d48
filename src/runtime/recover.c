// Reading what our firmware, started by some other process, is doing, and stopping it.
#include <stdio.h>
#include <string.h>

#include "penrose/health.h"
#include "runtime/device.h"
#include "runtime/rescue.h"

// Other software leaves other bytes where the control block would describe this very tile.
static bool is_ours(const pen_chip_info *info, pen_xy tile, const pen_board *board) {
    return board->columns == info->columns && board->rows == info->rows && board->banks == info->banks &&
           memcmp(board->column_x, info->column_x, sizeof board->column_x) == 0 && board->column < info->columns &&
           board->row < info->rows && info->column_x[board->column] == tile.x && info->row_y[board->row] == tile.y;
}

typedef struct {
    uint32_t running; // as pen_tile_running gives it
    bool ours;
    pen_control control; // if ours
} tile_state;

static pen_status read_state(pen_chip *chip, pen_xy tile, tile_state *state, pen_error *err) {
    state->ours = false;
    PEN_TRY(pen_tile_running(chip, tile, &state->running, err));
    if (!state->running)
        return PEN_OK;
    PEN_TRY(pen_l1_read(chip, tile, PEN_CONTROL_ADDRESS, &state->control, sizeof state->control, err));
    state->ours = is_ours(pen_chip_describe(chip), tile, &state->control.board);
    return PEN_OK;
}

// `completed` has room for only the low bits of a number.
static bool has_submission(const pen_control *control) {
    return (control->submitted.value - 1) << PEN_OUTCOME_BITS >> PEN_OUTCOME_BITS ==
           control->completed.value >> PEN_OUTCOME_BITS;
}

// The step that the core has been told to run and has not finished, or 0.
static uint32_t step_of(const pen_control *control, pen_risc risc) {
    uint32_t done = control->done[risc].value;
    return done < control->go.value ? control->go.value : done < control->early.value ? control->early.value : 0;
}

static void describe_core(const tile_state *state, pen_risc risc, char *text, size_t capacity) {
    const pen_control *control = &state->control;
    if (!(state->running >> risc & 1))
        snprintf(text, capacity, "in reset");
    else if (!state->ours)
        snprintf(text, capacity, "running other software");
    else if (control->failures[risc].message)
        snprintf(text, capacity, "failed in step %u", control->go.value);
    else if (step_of(control, risc))
        snprintf(text, capacity, "in step %u", step_of(control, risc));
    else if (risc == PEN_BRISC && control->board.column == 0 && control->board.row == 0)
        snprintf(text, capacity, has_submission(control) ? "waiting for the tiles' reports" : "waiting for the host");
    else
        snprintf(text, capacity, "waiting for a step");
}

pen_status pen_tile_inspect(pen_chip *chip, pen_xy tile, pen_tile_report *report, pen_error *err) {
    tile_state state;
    PEN_TRY(read_state(chip, tile, &state, err));
    for (pen_risc risc = PEN_BRISC; risc < PEN_RISC_COUNT; risc++)
        describe_core(&state, risc, report->cores[risc], sizeof report->cores[risc]);
    return PEN_OK;
}

// A kernel that runs to its end leaves the coprocessor and the NoC empty, which a reset of the cores does not.
static pen_status stop_program(pen_chip *chip, const pen_control *dispatcher, pen_recovery *found, pen_error *err) {
    const pen_chip_info *info = pen_chip_describe(chip);
    PEN_TRY(pen_request_stop(chip, true, err));
    pen_wait wait = {pen_nth_tile(info, 0), PEN_CONTROL_AT(completed), dispatcher->completed.value, PEN_STOP_TIMEOUT_MS,
                     NULL};
    *found = pen_chip_wait(chip, &wait, NULL, NULL) == PEN_OK ? PEN_FOUND_STOPPED : PEN_FOUND_HUNG;
    return PEN_OK;
}

static pen_status find_running_cores(pen_chip *chip, pen_recovery *found, pen_error *err) {
    const pen_chip_info *info = pen_chip_describe(chip);
    uint32_t running = 0;
    for (uint32_t index = 0; !running && index < info->columns * info->rows; index++)
        PEN_TRY(pen_tile_running(chip, pen_nth_tile(info, index), &running, err));
    *found = running ? PEN_FOUND_IDLE : PEN_FOUND_AT_REST;
    return PEN_OK;
}

pen_status pen_chip_recover(pen_chip *chip, pen_recovery *found, pen_error *err) {
    tile_state dispatcher;
    pen_recovery outcome;
    PEN_TRY(read_state(chip, pen_nth_tile(pen_chip_describe(chip), 0), &dispatcher, err));
    if (dispatcher.ours && has_submission(&dispatcher.control))
        PEN_TRY(stop_program(chip, &dispatcher.control, &outcome, err));
    else
        PEN_TRY(find_running_cores(chip, &outcome, err));
    // Other software may be in the middle of anything.
    if (outcome == PEN_FOUND_HUNG || (outcome == PEN_FOUND_IDLE && !dispatcher.ours))
        PEN_TRY(pen_rescue(chip, err));
    else if (outcome != PEN_FOUND_AT_REST)
        PEN_TRY(pen_stop_tiles(chip, err));
    if (found)
        *found = outcome;
    return PEN_OK;
}
