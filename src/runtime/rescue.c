#include "runtime/rescue.h"

#include "device/firmware/rescue.h"
#include "runtime/device.h"

extern const pen_image pen_image_rescue;

enum { TIMEOUT_MS = 60000, ATTEMPTS = 4 }; // the program gives up by itself, on a card within milliseconds

pen_status pen_request_stop(pen_chip *chip, bool stop, pen_error *err) {
    const pen_chip_info *info = pen_chip_describe(chip);
    const uint32_t word = stop;
    for (uint32_t index = 0; index < info->columns * info->rows; index++)
        PEN_TRY(pen_l1_write(chip, pen_nth_tile(info, index), PEN_CONTROL_AT(stop), &word, sizeof word, err));
    return PEN_OK;
}

pen_status pen_stop_tiles(pen_chip *chip, pen_error *err) {
    const pen_chip_info *info = pen_chip_describe(chip);
    for (uint32_t index = 0; index < info->columns * info->rows; index++)
        PEN_TRY(pen_tile_stop(chip, pen_nth_tile(info, index), err));
    return PEN_OK;
}

pen_status pen_tile_load(pen_chip *chip, pen_xy tile, const pen_code *code, pen_error *err) {
    bool board_owns_word = pen_chip_describe(chip)->firmware_version >= PEN_ARC_THROTTLES_FROM;
    uint32_t first_bytes = board_owns_word ? PEN_ARC_L1_ADDRESS : PEN_ARC_L1_END;
    PEN_TRY(pen_l1_write(chip, tile, 0, code->bytes, first_bytes, err));
    return pen_l1_write(chip, tile, PEN_ARC_L1_END, code->bytes + PEN_ARC_L1_END, code->size - PEN_ARC_L1_END, err);
}

// The units are reset first, which aborts what has hung within them, and last, for what the threads then gave them.
static pen_status try_tile(pen_chip *chip, pen_xy tile, const pen_code *code, uint32_t *outcome, pen_error *err) {
    static const uint32_t entries[] = {PEN_RESCUE_ENTRY(PEN_NCRISC), PEN_RESCUE_ENTRY(PEN_TRISC0),
                                       PEN_RESCUE_ENTRY(PEN_TRISC1), PEN_RESCUE_ENTRY(PEN_TRISC2)};
    static const pen_rescue_state state;
    pen_wait wait = {tile, PEN_RESCUE_STATE_ADDRESS + offsetof(pen_rescue_state, outcome), PEN_RESCUE_RUNNING,
                     TIMEOUT_MS, NULL};
    PEN_TRY(pen_tile_reset_coprocessor(chip, tile, err));
    PEN_TRY(pen_tile_load(chip, tile, code, err));
    PEN_TRY(pen_l1_write(chip, tile, PEN_RESCUE_STATE_ADDRESS, &state, sizeof state, err));
    PEN_TRY(pen_tile_start(chip, tile, entries, err));
    PEN_TRY(pen_chip_wait(chip, &wait, outcome, err));
    return pen_tile_reset_coprocessor(chip, tile, err);
}

// What a thread held runs out of step with the others, so it may fault. The next reset then discards it.
static pen_status rescue_tile(pen_chip *chip, pen_xy tile, const pen_code *code, pen_error *err) {
    pen_status status = PEN_ERR_DEVICE;
    uint32_t outcome = PEN_RESCUE_RUNNING;
    for (unsigned attempt = 0; status == PEN_ERR_DEVICE && attempt < ATTEMPTS; attempt++)
        status = try_tile(chip, tile, code, &outcome, err);
    if (status != PEN_OK || outcome == PEN_RESCUE_FREED)
        return status;
    return pen_fail(err, PEN_ERR_DEVICE,
                    "the Tensix threads of tile (%d,%d) wait for one another, and only a reset of the whole chip "
                    "frees them (`penrose recover --reset-card`)",
                    tile.x, tile.y);
}

pen_status pen_rescue(pen_chip *chip, pen_error *err) {
    const pen_chip_info *info = pen_chip_describe(chip);
    PEN_TRY(pen_stop_tiles(chip, err));
    pen_code code;
    PEN_TRY(pen_image_place(&pen_image_rescue, 0, &code, err));
    pen_status status = PEN_OK;
    for (uint32_t index = 0; status == PEN_OK && index < info->columns * info->rows; index++)
        status = rescue_tile(chip, pen_nth_tile(info, index), &code, err);
    free(code.bytes);
    return status;
}
