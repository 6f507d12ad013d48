// Takes a program's steps on a chip.
#ifndef DIFFERENTIAL_PLAYER_H
#define DIFFERENTIAL_PLAYER_H

#include "program.h"

enum { MAX_OBSERVED_BYTES = 1 << 21 };

typedef struct {
    // As in the libttsim ABI.
    void (*read)(uint64_t address, void *data, uint32_t bytes);
    void (*write)(uint64_t address, const void *data, uint32_t bytes);
    uint32_t (*read_config)(uint32_t device, uint32_t offset);
    void (*write_config)(uint32_t device, uint32_t offset, uint32_t value);
    void (*clock)(uint32_t cycles);

    unsigned max_polls; // for one step
    uint8_t *observed;  // room for MAX_OBSERVED_BYTES
    size_t observed_bytes;
} player;

void aim_window(const player *chip, unsigned window, const pen_window_config *config);

// These read into `in` or write from `out`, whichever is set. Tiles are reached through window 0.
void transfer(const player *chip, place at, uint8_t *in, const uint8_t *out, uint32_t bytes);
bool access_host_memory(uint64_t address, void *in, const void *out, uint32_t bytes);

// Calls `visit` on each step in the order of time, and returns the first for which it gives false, or NULL.
const step *visit_steps(const program *p, bool (*visit)(const step *, void *), void *context);

// Returns the step that waited in vain, or NULL.
const step *play(player *chip, const program *p);

#endif
