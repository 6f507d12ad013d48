#include "runtime/firmware.h"

#include <string.h>

#include "base/arith.h"
#include "runtime/image.h"

extern const pen_image pen_image_firmware;

enum { BOOT_TIMEOUT_MS = 20000, STOP_TIMEOUT_MS = 5000, MESSAGE_BYTES = 200 };

static pen_status read_word(pen_device *device, uint32_t address, uint32_t *value, pen_error *err) {
    return pen_l1_read(device->chip, pen_device_tile(device, 0), address, value, sizeof *value, err);
}

// Waits for the dispatcher's `completed` to leave `before`.
static pen_status wait_completed(pen_device *device, uint32_t before, uint32_t timeout_ms, const volatile int *cancel,
                                 uint32_t *outcome, pen_error *err) {
    pen_wait wait = {pen_device_tile(device, 0), PEN_CONTROL_AT(completed), before, timeout_ms, cancel};
    uint32_t completed;
    PEN_TRY(pen_chip_wait(device->chip, &wait, &completed, err));
    *outcome = completed % (1u << PEN_OUTCOME_BITS);
    if (!*outcome || completed - *outcome != device->submitted << PEN_OUTCOME_BITS)
        return pen_fail(err, PEN_ERR_DEVICE, "the firmware answered submission %u with 0x%08x", device->submitted,
                        completed);
    return PEN_OK;
}

static pen_board describe_board(const pen_chip_info *info) {
    pen_board board = {.columns = info->columns, .rows = info->rows, .banks = info->banks};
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
    for (uint32_t tile = 0; tile < pen_device_tiles(device); tile++)
        PEN_TRY(pen_tile_stop(device->chip, pen_device_tile(device, tile), err));
    return PEN_OK;
}

static pen_status load_firmware(pen_device *device, pen_error *err) {
    pen_code code;
    PEN_TRY(pen_image_place(&pen_image_firmware, 0, &code, err));
    pen_status status = pen_device_broadcast(device, 0, code.bytes, code.size, err);
    free(code.bytes);
    return status;
}

pen_status pen_firmware_boot(pen_device *device, pen_error *err) {
    static const uint32_t entries[] = {PEN_FIRMWARE_ENTRY(PEN_NCRISC), PEN_FIRMWARE_ENTRY(PEN_TRISC0),
                                       PEN_FIRMWARE_ENTRY(PEN_TRISC1), PEN_FIRMWARE_ENTRY(PEN_TRISC2)};
    PEN_TRY(pen_firmware_halt(device, err));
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
    device->submitted = PEN_BOOT_NUMBER;
    uint32_t outcome;
    pen_status status = wait_completed(device, 0, BOOT_TIMEOUT_MS, NULL, &outcome, err);
    if (status != PEN_OK)
        pen_error_prefix(err, "the firmware did not start");
    device->booted = status == PEN_OK;
    return status;
}

// The deadline starts anew with each step.
static pen_status wait_for_steps(pen_device *device, uint32_t before, uint32_t *outcome, pen_error *err) {
    for (uint32_t step = 0, now;; step = now) {
        pen_status status = wait_completed(device, before, device->timeout_ms, device->cancel, outcome, err);
        if (status != PEN_ERR_TIMEOUT)
            return status;
        PEN_TRY(read_word(device, PEN_CONTROL_AT(running), &now, err));
        if (now <= step)
            return status;
    }
}

static pen_status set_stop(pen_device *device, uint32_t stop) {
    return pen_device_broadcast(device, PEN_CONTROL_AT(stop), &stop, sizeof stop, NULL);
}

// Puts the first failure that a kernel posted into words.
static pen_status report_failure(pen_device *device, pen_error *err) {
    for (uint32_t index = 0; index < pen_device_tiles(device); index++) {
        pen_xy tile = pen_device_tile(device, index);
        pen_failure failure;
        PEN_TRY(pen_l1_read(device->chip, tile, PEN_CONTROL_AT(failure), &failure, sizeof failure, err));
        if (!failure.message)
            continue;
        char message[MESSAGE_BYTES + 1] = {0};
        PEN_TRY(pen_l1_read(device->chip, tile, failure.message, message, MESSAGE_BYTES, err));
        return pen_fail(err, PEN_ERR_DEVICE, "%s %u (tile (%u,%u), %s)", message, failure.value, tile.x, tile.y,
                        pen_risc_name(failure.risc % PEN_RISC_COUNT));
    }
    return pen_fail(err, PEN_ERR_DEVICE, "the program was stopped on the device");
}

// Brings the firmware back to waiting for a submission, or else marks it for a reboot.
static void recover(pen_device *device, uint32_t before) {
    static const pen_failure none;
    uint32_t outcome;
    device->booted = set_stop(device, 1) == PEN_OK &&
                     wait_completed(device, before, STOP_TIMEOUT_MS, NULL, &outcome, NULL) == PEN_OK &&
                     pen_device_broadcast(device, PEN_CONTROL_AT(failure), &none, sizeof none, NULL) == PEN_OK &&
                     set_stop(device, 0) == PEN_OK;
}

pen_status pen_firmware_run(pen_device *device, const pen_submission *submission, uint32_t *failed_step,
                            pen_error *err) {
    *failed_step = 0;
    if (device->cancel && *device->cancel)
        return pen_fail(err, PEN_ERR_CANCELLED, "cancelled");
    if (!device->booted)
        PEN_TRY(pen_firmware_boot(device, err));
    pen_xy dispatcher = pen_device_tile(device, 0);
    uint32_t before, outcome, number = device->submitted + 1;
    PEN_TRY(read_word(device, PEN_CONTROL_AT(completed), &before, err));
    PEN_TRY(pen_l1_write(device->chip, dispatcher, PEN_CONTROL_AT(submission), submission, sizeof *submission, err));
    PEN_TRY(pen_l1_write(device->chip, dispatcher, PEN_CONTROL_AT(submitted), &number, sizeof number, err));
    device->submitted = number;

    pen_status status = wait_for_steps(device, before, &outcome, err);
    if (status == PEN_OK && outcome == PEN_FINISHED)
        return PEN_OK;
    if (status == PEN_OK)
        status = report_failure(device, err);
    if (read_word(device, PEN_CONTROL_AT(running), failed_step, NULL) == PEN_OK)
        *failed_step = PEN_MIN(*failed_step, submission->steps - 1);
    recover(device, before);
    return status;
}
