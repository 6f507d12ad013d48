// From a device's name to an open chip.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/error.h"
#include "driver/driver.h"

typedef struct {
    const char *prefix;
    pen_status (*open)(const char *argument, pen_transport **transport, pen_error *err);
    pen_status (*reset)(const char *argument, pen_error *err); // NULL for a chip that starts afresh at each open
} device_kind;

static const device_kind kinds[] = {
    {"emu:", pen_open_emu, NULL},
    {"ttsim:", pen_open_ttsim, NULL},
    {"card:", pen_open_card, pen_reset_card},
    {"pci:", pen_open_pci, pen_reset_pci},
};

typedef struct {
    char name[sizeof((pen_chip_info *)0)->name];
    const device_kind *kind;
    const char *argument;
} device_choice;

static pen_status choose_name(const char *name, char *chosen, size_t capacity, pen_error *err) {
    if (!name || !*name)
        name = getenv("PENROSE_DEVICE");
    if (!name || !*name) {
        int card;
        PEN_TRY(pen_first_card(&card, err));
        if (card >= 0) {
            snprintf(chosen, capacity, "card:%d", card);
            return PEN_OK;
        }
        name = "emu";
    }
    if ((size_t)snprintf(chosen, capacity, "%s", strcmp(name, "emu") == 0 ? "emu:p150" : name) >= capacity)
        return pen_fail(err, PEN_ERR_ARGUMENT, "a device's name may have at most %zu bytes", capacity - 1);
    return PEN_OK;
}

static pen_status choose_device(const char *name, device_choice *choice, pen_error *err) {
    PEN_TRY(choose_name(name, choice->name, sizeof choice->name, err));
    for (const device_kind *kind = kinds; kind < kinds + PEN_COUNT(kinds); kind++) {
        size_t length = strlen(kind->prefix);
        if (strncmp(choice->name, kind->prefix, length) == 0 && choice->name[length]) {
            choice->kind = kind;
            choice->argument = choice->name + length;
            return PEN_OK;
        }
    }
    return pen_fail(err, PEN_ERR_ARGUMENT, "unknown device \"%s\"; give emu, emu:BOARD, ttsim:PATH, card:N or pci:BDF",
                    choice->name);
}

static pen_status bring_up(pen_chip *chip, const device_choice *choice, pen_error *err) {
    snprintf(chip->info.name, sizeof chip->info.name, "%s", choice->name);
    chip->opener = getpid();
    PEN_TRY(choice->kind->open(choice->argument, &chip->transport, err));
    chip->info.takes_all_settings = !chip->transport->resets_only_riscs;
    PEN_TRY(pen_arc_await_boot(chip, err));
    PEN_TRY(pen_arc_power_up(chip, err));
    return pen_telemetry_load(chip, err);
}

pen_status pen_chip_open(const char *name, pen_chip **chip, pen_error *err) {
    device_choice choice;
    PEN_TRY(choose_device(name, &choice, err));
    pen_chip *opened = calloc(1, sizeof *opened);
    if (!opened)
        return pen_fail_no_memory(err);
    pen_status status = bring_up(opened, &choice, err);
    if (status == PEN_OK)
        *chip = opened;
    else
        pen_chip_close(opened);
    return status;
}

void pen_chip_close(pen_chip *chip) {
    if (chip && chip->transport) {
        pen_host_free_all(chip);
        pen_arc_power_down(chip);
        chip->transport->ops->close(chip->transport);
    }
    free(chip);
}

// A child would share the card's windows with its parent, and each would aim them under the other. A simulated chip is
// copied with the process.
pen_status pen_chip_check_process(const pen_chip *chip, pen_error *err) {
    if (!chip->transport->physical || getpid() == chip->opener)
        return PEN_OK;
    return pen_fail(err, PEN_ERR_DEVICE,
                    "%s belongs to process %d, which opened it before this one was forked; open the card after the "
                    "fork, in one process only",
                    chip->info.name, (int)chip->opener);
}

const pen_chip_info *pen_chip_describe(const pen_chip *chip) {
    return &chip->info;
}

pen_status pen_chip_reset(const char *name, pen_error *err) {
    device_choice choice;
    PEN_TRY(choose_device(name, &choice, err));
    return choice.kind->reset ? choice.kind->reset(choice.argument, err) : PEN_OK;
}
