#include "runtime/firmware.h"

#include <string.h>

#include "runtime/image.h"
#include "runtime/rescue.h"

enum { BOOT_TIMEOUT_MS = 20000, DRAIN_MS = 200 };

static pen_status read_word(pen_device *device, uint32_t address, uint32_t *value, pen_error *err) {
    return pen_l1_read(device->chip, pen_device_tile(device, 0), address, value, sizeof *value, err);
}

pen_status pen_firmware_wait(pen_device *device, uint32_t timeout_ms, const volatile int *cancel, bool *finished,
                             pen_error *err) {
    pen_wait wait = {pen_device_tile(device, 0), PEN_CONTROL_AT(completed), device->completed, timeout_ms, cancel};
    uint32_t completed;
    PEN_TRY(pen_chip_wait(device->chip, &wait, &completed, err));
    uint32_t outcome = completed % (1u << PEN_OUTCOME_BITS);
    if (!outcome || completed - outcome != device->submitted << PEN_OUTCOME_BITS)
        return pen_fail(err, PEN_ERR_DEVICE, "the firmware answered submission %u with 0x%08x", device->submitted,
                        completed);
    *finished = outcome == PEN_FINISHED;
    return pen_profiler_complete(&device->profiler, device->chip, err);
}

static pen_board describe_board(const pen_chip_info *info) {
    pen_board board = {.columns = info->columns,
                       .rows = info->rows,
                       .banks = info->banks,
                       .takes_all_settings = info->takes_all_settings};
    memcpy(board.column_x, info->column_x, sizeof board.column_x);
    memcpy(board.row_y, info->row_y, sizeof board.row_y);
    for (uint32_t noc = 0; noc < PEN_NOC_COUNT; noc++)
        for (uint32_t bank = 0; bank < info->banks; bank++) {
            pen_xy endpoint = info->bank_endpoints[bank][info->bank_endpoint_for_noc[bank][noc]];
            board.bank_xy[noc][bank] = PEN_NOC_XY(endpoint.x, endpoint.y);
        }
    return board;
}

pen_status pen_firmware_halt(pen_device *device, pen_error *err) {
    device->booted = false;
    return pen_stop_tiles(device->chip, err);
}

static pen_status load_firmware(pen_device *device, pen_error *err) {
    pen_code code;
    PEN_TRY(pen_image_place(&pen_image_firmware, 0, &code, err));
    pen_status status = PEN_OK;
    for (uint32_t index = 0; status == PEN_OK && index < pen_device_tiles(device); index++)
        status = pen_tile_load(device->chip, pen_device_tile(device, index), &code, err);
    free(code.bytes);
    return status;
}

static pen_status boot(pen_device *device, pen_error *err) {
    static const uint32_t entries[] = {PEN_FIRMWARE_ENTRY(PEN_NCRISC), PEN_FIRMWARE_ENTRY(PEN_TRISC0),
                                       PEN_FIRMWARE_ENTRY(PEN_TRISC1), PEN_FIRMWARE_ENTRY(PEN_TRISC2)};
    PEN_TRY(pen_firmware_halt(device, err));
    pen_device_forget_code(device); // whatever made a reset necessary may have overwritten it
    PEN_TRY(load_firmware(device, err));
    // The dispatcher's tile comes first, so its count of reports is zero before any other adds to it.
    pen_control control = {.board = describe_board(&device->info)};
    for (uint32_t index = 0; index < pen_device_tiles(device); index++) {
        control.board.column = index % device->info.columns;
        control.board.row = index / device->info.columns;
        pen_xy tile = pen_device_tile(device, index);
        PEN_TRY(pen_l1_write(device->chip, tile, PEN_CONTROL_ADDRESS, &control, sizeof control, err));
        PEN_TRY(pen_tile_start(device->chip, tile, entries, err));
    }
    device->profiler.is_running = false; // a submission that was cut short never completes
    device->submitted = PEN_BOOT_NUMBER;
    device->completed = 0;
    return pen_firmware_wait(device, BOOT_TIMEOUT_MS, NULL, &device->booted, err);
}

static pen_status rescue_and_boot(pen_device *device, pen_error *err) {
    device->booted = false;
    PEN_TRY(pen_rescue(device->chip, err));
    return boot(device, err);
}

// Whoever reset the cores last may have left their threads waiting.
pen_status pen_firmware_boot(pen_device *device, pen_error *err) {
    pen_error cause;
    pen_status status = boot(device, &cause);
    if (status == PEN_ERR_TIMEOUT || status == PEN_ERR_DEADLOCK)
        status = rescue_and_boot(device, &cause);
    if (status == PEN_OK)
        return PEN_OK;
    return pen_fail(err, status, "the firmware did not start (on a card, run `penrose recover --reset-card`): %s",
                    cause.message);
}

pen_status pen_firmware_submit(pen_device *device, const pen_submission *submission, pen_error *err) {
    pen_xy dispatcher = pen_device_tile(device, 0);
    uint32_t number = device->submitted + 1;
    PEN_TRY(read_word(device, PEN_CONTROL_AT(completed), &device->completed, err));
    PEN_TRY(pen_l1_write(device->chip, dispatcher, PEN_CONTROL_AT(submission), submission, sizeof *submission, err));
    PEN_TRY(pen_profiler_submit(&device->profiler, device->chip, err));
    PEN_TRY(pen_l1_write(device->chip, dispatcher, PEN_CONTROL_AT(submitted), &number, sizeof number, err));
    device->submitted = number;
    return PEN_OK;
}

pen_status pen_firmware_run(pen_device *device, const pen_submission *submission, pen_error *err) {
    device->booted = false;
    bool was_in_transfer = device->profiler.in_transfer;
    device->profiler.in_transfer = true; // it is part of loading kernels
    pen_status status = pen_firmware_submit(device, submission, err);
    if (status == PEN_OK)
        status = pen_firmware_wait(device, BOOT_TIMEOUT_MS, NULL, &device->booted, err);
    device->profiler.in_transfer = was_in_transfer;
    return status;
}

pen_status pen_firmware_step(pen_device *device, uint32_t *index, pen_error *err) {
    return read_word(device, PEN_CONTROL_AT(running), index, err);
}

static pen_status stop_kernels(pen_device *device, uint32_t timeout_ms) {
    static const pen_failure no_failures[PEN_RISC_COUNT];
    static const pen_log_counts empty_logs;
    bool finished;
    PEN_TRY(pen_request_stop(device->chip, true, NULL));
    PEN_TRY(pen_firmware_wait(device, timeout_ms, NULL, &finished, NULL));
    PEN_TRY(pen_device_broadcast(device, PEN_CONTROL_AT(failures), no_failures, sizeof no_failures, NULL));
    PEN_TRY(pen_device_broadcast(device, PEN_CONTROL_AT(logs), &empty_logs, sizeof empty_logs, NULL));
    return pen_request_stop(device->chip, false, NULL);
}

// A stopped kernel still does its arithmetic, which a caller that has cancelled will not wait for; and a halted core
// keeps the step from ending at all. Even then the cores get a moment: none may be reset between the linked bursts of a
// multicast.
void pen_firmware_recover(pen_device *device, pen_trouble trouble) {
    if (trouble == PEN_CHIP_FAULTED ||
        stop_kernels(device, trouble == PEN_KERNELS_UNFINISHED ? PEN_STOP_TIMEOUT_MS : DRAIN_MS) != PEN_OK)
        rescue_and_boot(device, NULL);
}
