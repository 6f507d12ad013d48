// Bringing DRAM up: every working bank must have been trained, and have passed the firmware's memory test.
#include "base/error.h"
#include "driver/driver.h"

enum { TRAINING_TIMEOUT_MS = 300000, RETRAININGS = 3 }; // as tt-umd allows
enum { FAILED = PEN_DRAM_TRAINING_FAILED | PEN_DRAM_TEST_FAILED };

typedef enum { BANK_READY, BANK_BUSY, BANK_UNTRAINED, BANK_FAULTY } bank_state;

static pen_status read_state(pen_chip *chip, unsigned bank, bank_state *state, pen_error *err) {
    uint32_t status, wanted = PEN_DRAM_TRAINED;
    PEN_TRY(pen_telemetry_read(chip, PEN_TAG_DRAM_STATUS, PEN_DRAM_OF_BANK(wanted, bank), &status, err));
    if (status >= PEN_DRAM_TESTED) // this firmware reports its tests
        wanted |= PEN_DRAM_TESTED;
    if (status & PEN_DRAM_OF_BANK(FAILED, bank))
        *state = status & PEN_DRAM_OF_BANK(PEN_DRAM_TRAINING_FAILED, bank) ? BANK_UNTRAINED : BANK_FAULTY;
    else
        *state = ~status & PEN_DRAM_OF_BANK(wanted, bank) ? BANK_BUSY : BANK_READY;
    return PEN_OK;
}

// The caller reads the outcome from telemetry. A refusal does not tell it: firmware before 19.7 refuses the message,
// and so does later firmware whose attempt fails.
static pen_status retrain(pen_chip *chip, unsigned bank, pen_error *err) {
    bool accepted;
    PEN_TRY(pen_arc_send(chip, PEN_ARC_RETRAIN_DRAM, bank, &accepted, err));
    bank_state state;
    pen_poll poll = pen_poll_for(PEN_TELEMETRY_LAG_MS);
    do
        PEN_TRY(read_state(chip, bank, &state, err));
    while (accepted && state != BANK_READY && pen_poll_again(chip, &poll, "", NULL) == PEN_OK);
    return PEN_OK;
}

static pen_status await_bank(pen_chip *chip, unsigned bank, pen_poll *poll, pen_error *err) {
    for (unsigned retrainings = 0;;) {
        bank_state state;
        PEN_TRY(read_state(chip, bank, &state, err));
        if (state == BANK_READY)
            return PEN_OK;
        if (state == BANK_BUSY)
            PEN_TRY(pen_poll_again(chip, poll, "DRAM to finish its training; reset the card", err));
        else if (retrainings++ < RETRAININGS)
            PEN_TRY(retrain(chip, bank, err));
        else
            return pen_fail(err, PEN_ERR_DEVICE,
                            "%s: DRAM bank %u failed its %s, and retraining did not help; reset the card",
                            chip->info.name, bank, state == BANK_UNTRAINED ? "training" : "memory test");
    }
}

pen_status pen_dram_await_training(pen_chip *chip, pen_error *err) {
    pen_poll poll = pen_poll_for(TRAINING_TIMEOUT_MS);
    for (unsigned bank = 0; bank < PEN_GRID_BANKS; bank++)
        if (chip->harvest.banks >> bank & 1)
            PEN_TRY(await_bank(chip, bank, &poll, err));
    return PEN_OK;
}
