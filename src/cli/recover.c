// penrose recover
#include "cli/command.h"
#include "penrose/health.h"

enum { OPTION_RESET_CARD = CLI_LONG_OPTION };

typedef struct {
    const char *device;
    bool reset_card;
} request;

static error_t parse_option(int key, char *arg, struct argp_state *state) {
    (void)arg;
    request *asked = state->input;
    switch (key) {
    case ARGP_KEY_INIT: state->child_inputs[0] = &asked->device; return 0;
    case OPTION_RESET_CARD: asked->reset_card = true; return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    (const struct argp_option[]){
        {"reset-card", OPTION_RESET_CARD, NULL, 0, "Reset the whole card, for one that no longer answers or computes"},
        {0}},
    parse_option, NULL, "Asks the kernels on a device to stop, resets its cores, and checks that it computes again.",
    (const struct argp_child[]){{&cli_device_argp}, {0}}};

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
    request asked = {0};
    argp_parse(&parser, argc, argv, 0, NULL, &asked);
    if (asked.reset_card)
        PEN_TRY(pen_chip_reset(asked.device, err));
    PEN_TRY(bring_to_rest(asked.device, err));
    pen_status status = test_all_tiles(asked.device, err);
    if (status != PEN_OK && !asked.reset_card)
        pen_error_prefix(err, "the device needs `penrose recover --reset-card`");
    return status;
}
