#include "player.h"

#include <assert.h>

#include "hw/pcie.h"

enum { CLOCKS_PER_POLL = 100, WINDOW_BYTES = 1 << PEN_SMALL_WINDOW_BITS };

bool access_host_memory(uint64_t address, void *in, const void *out, uint32_t bytes) {
    static uint8_t memory[HOST_MEMORY_BYTES];
    if (address > HOST_MEMORY_BYTES || bytes > HOST_MEMORY_BYTES - address)
        return false;
    memcpy(in ? in : memory + address, in ? memory + address : out, bytes);
    return true;
}

void aim_window(const player *chip, unsigned window, const pen_window_config *config) {
    uint32_t words[PEN_WINDOW_WORDS];
    pen_window_encode(window, config, words);
    for (unsigned i = 0; i < PEN_WINDOW_WORDS; i++)
        chip->write(PEN_SIM_BAR0 + pen_window_config_offset(window) + 4 * i, &words[i], 4);
}

static uint64_t aim(const player *chip, place at) {
    aim_window(chip, 0, &(pen_window_config){.address = at.address, .x = at.tile.x, .y = at.tile.y});
    return window_bus_address(0, at.address);
}

void transfer(const player *chip, place at, uint8_t *in, const uint8_t *out, uint32_t bytes) {
    uint32_t word;
    if (at.tile.x == IN_HOST_MEMORY) {
        access_host_memory(at.address, in, out, bytes);
    } else if (at.tile.x == IN_CONFIG_SPACE && in) {
        word = chip->read_config(0, at.address);
        memcpy(in, &word, sizeof word);
    } else if (at.tile.x == IN_CONFIG_SPACE) {
        memcpy(&word, out, sizeof word);
        chip->write_config(0, at.address, word);
    } else {
        for (uint32_t done = 0, length; done < bytes; done += length, at.address += length) {
            length = at.tile.x == ON_BUS ? bytes : PEN_MIN(bytes - done, WINDOW_BYTES - at.address % WINDOW_BYTES);
            uint64_t address = at.tile.x == ON_BUS ? at.address : aim(chip, at);
            in ? chip->read(address, in + done, length) : chip->write(address, out + done, length);
        }
    }
}

static bool await(const player *chip, const step *wait) {
    for (unsigned polls = 0; polls < chip->max_polls; polls++) {
        uint32_t word;
        transfer(chip, wait->at, (uint8_t *)&word, NULL, sizeof word);
        if (word == wait->value)
            return true;
        chip->clock(CLOCKS_PER_POLL);
    }
    return false;
}

static bool take_step(const step *next, void *context) {
    player *chip = context;
    if (next->verb == AWAIT)
        return await(chip, next);
    if (next->verb == WRITE) {
        transfer(chip, next->at, NULL, next->data, next->bytes);
        return true;
    }
    uint8_t *bytes = chip->observed + chip->observed_bytes;
    chip->observed_bytes += next->bytes;
    assert(chip->observed_bytes <= MAX_OBSERVED_BYTES);
    transfer(chip, next->at, bytes, NULL, next->bytes);
    for (unsigned i = 0; next->value != UINT32_MAX && i < next->bytes; i++)
        bytes[i] &= next->value >> 8 * i;
    return true;
}

const step *visit_steps(const program *p, bool (*visit)(const step *, void *), void *context) {
    for (unsigned time = 0; time < p->round * PHASES; time++)
        for (const step *s = p->steps; s < p->steps + p->step_count; s++)
            if (s->time == time && !visit(s, context))
                return s;
    return NULL;
}

const step *play(player *chip, const program *p) {
    chip->observed_bytes = 0;
    return visit_steps(p, take_step, chip);
}
