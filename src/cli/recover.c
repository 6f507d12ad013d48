// penrose recover
#include "cli/command.h"
#include "penrose/health.h"

static pen_status bring_to_rest(const char *name, pen_error *err) {
    static const char *const outcomes[] = {
        [PEN_FOUND_AT_REST] = "no core was running",
        [PEN_FOUND_IDLE] = "reset the cores that were running",
        [PEN_FOUND_STOPPED] = "a program stopped when asked; reset its cores",
        [PEN_FOUND_HUNG] = "a program did not stop when asked; reset its cores",
    };
    pen_chip *chip;
    pen_recovery found;
    PEN_TRY(pen_chip_open(name, &chip, err));
    pen_status status = pen_chip_recover(chip, &found, err);
    if (status == PEN_OK)
        printf("%s: %s\n", pen_chip_describe(chip)->name, outcomes[found]);
    pen_chip_close(chip);
    return status;
}

static pen_status test_all_tiles(const char *name, pen_error *err) {
    pen_device *device;
    PEN_TRY(pen_device_open(name, &device, err));
    const pen_chip_info *info = pen_device_describe(device);
    pen_status status = PEN_OK;
    for (uint32_t i = 0; status == PEN_OK && i < info->columns * info->rows; i++) {
        uint32_t column = i % info->columns, row = i / info->columns;
        status = pen_device_test_tile(device, column, row, err);
        if (status != PEN_OK)
            pen_error_prefix(err, "tile (%u,%u)", info->column_x[column], info->row_y[row]);
    }
    if (status == PEN_OK)
        printf("%s: all %u tiles compute\n", info->name, info->columns * info->rows);
    pen_device_close(device);
    return status;
}

pen_status cli_recover(int argc, char **argv, pen_error *err) {
    bool reset_card = false;
    const cli_switch switches[] = {
        {"reset-card", "Reset the whole card, for one that no longer answers or computes", &reset_card}, {0}};
    const char *device = cli_parse_switches(
        argc, argv, "Asks the kernels on a device to stop, resets its cores, and checks that it computes again.",
        switches);
    if (reset_card)
        PEN_TRY(pen_chip_reset(device, err));
    PEN_TRY(bring_to_rest(device, err));
    pen_status status = test_all_tiles(device, err);
    if (status != PEN_OK && !reset_card)
        pen_error_prefix(err, "the device needs `penrose recover --reset-card`");
    return status;
}
