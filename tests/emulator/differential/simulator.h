// Runs programs on a library with the libttsim ABI. Such a library ends its process when it refuses something, so
// programs run in forked children, each of which starts from a fresh chip.
#ifndef DIFFERENTIAL_SIMULATOR_H
#define DIFFERENTIAL_SIMULATOR_H

#include "families.h"
#include "player.h"

enum { MAX_BATCH = TILES };

typedef struct simulator simulator;

typedef struct {
    bool finished;
    uint64_t digest;   // of all that the program observed
    char failure[240]; // the library's last words, if it did not finish
} outcome;

// Exits with a message if the library cannot be loaded.
simulator *open_simulator(const char *path);

// Runs `count` seeds from `first`. As many as use different tiles share a chip.
void run_batch(simulator *s, const family *kind, uint64_t first, unsigned count, outcome *outcomes);

outcome run_alone(simulator *s, const family *kind, uint64_t seed, const bool *dropped);
// What the last program observed, in the order of time.
const uint8_t *observed_bytes(const simulator *s);

#endif
