// A fuzz target for the emulator. Whatever the input, nothing may crash, hang or touch memory outside the chip.
#ifndef FUZZ_H
#define FUZZ_H

#include "tests/emulator/differential/player.h"

// The fuzzer's bytes, followed by zeros.
typedef struct {
    const uint8_t *next, *end;
} input;

static inline uint32_t take(input *in, unsigned bytes) {
    uint32_t value = 0;
    for (unsigned i = 0; i < bytes && in->next < in->end; i++)
        value |= (uint32_t)*in->next++ << 8 * i;
    return value;
}

#define TAKE_FROM(in, array) ((array)[take(in, 1) % PEN_COUNT(array)])

// Plays one of the differential tester's programs with some of its bits changed. That reaches states in which
// nearly everything is set up properly, which raw bytes seldom do.
void play_damaged_program(player *chip, input *in);

// One access by the host, or a few instructions on a core.
void take_action(player *chip, input *in);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

#endif
