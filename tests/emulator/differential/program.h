// A test program: what the host writes, waits for and reads back, and the code that it loads into cores.
//
// A generator draws a program from a seed, in nested parts. Leaving a part out changes no other choice, and leaves the
// program valid and free of races, so shrinking is generating again with fewer parts.
//
// Digests must not depend on the compiler: never draw twice in one expression, except in an initializer list.
#ifndef DIFFERENTIAL_PROGRAM_H
#define DIFFERENTIAL_PROGRAM_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/arith.h"
#include "hw/grid.h"
#include "hw/pcie.h"
#include "hw/tile.h"

enum {
    MAX_PARTS = 8192,
    MAX_PART_DEPTH = 8,
    MAX_STEPS = 8192,
    MAX_CORES = 12,
    CODE_WORDS = 0x4000, // of each core
    POOL_BYTES = 1 << 21,
    HOST_MEMORY_BYTES = 1 << 16,
    TILES = PEN_GRID_COLUMNS * PEN_GRID_ROWS,
    TILE_DATUMS = 1024,
};

// L1: the default reset addresses, then each core's code, then a flag for each core, then data.
enum { FIRST_CODE = 0x20000, FIRST_FLAG = FIRST_CODE + PEN_RISC_COUNT * CODE_WORDS * 4, FIRST_DATA = 0x80000 };

// In place of a tile's X: the address is on the PCIe bus, in configuration space, or in host memory.
enum { ON_BUS = 0xfd, IN_CONFIG_SPACE, IN_HOST_MEMORY };

typedef struct {
    pen_grid_xy tile; // translated
    uint64_t address;
} place;

// Where `address` in a tile is on the bus, through a window that is aimed at it.
static inline uint64_t window_bus_address(unsigned window, uint64_t address) {
    return (window < PEN_SMALL_WINDOWS ? PEN_SIM_BAR0 : PEN_SIM_BAR4) + pen_window_offset(window) +
           address % (1ull << pen_window_bits(window));
}

// The order in which a round's steps run, whatever the order in which they were made.
typedef enum { BEFORE, STARTING, RUNNING, STOPPING, AFTER, PHASES } phase;

typedef struct {
    enum { WRITE, AWAIT, OBSERVE } verb;
    unsigned time; // round * PHASES + phase
    place at;
    uint32_t bytes;
    uint32_t value;      // to await; or the bits of each word to observe
    const uint8_t *data; // to write
    const char *what;    // is observed
} step;

typedef struct {
    pen_grid_xy tile;
    pen_risc risc;
    uint32_t count, words[CODE_WORDS];
} core;

typedef struct {
    uint64_t seed, random, style;
    FILE *listing; // gets a readable account, if set

    const bool *dropped;  // by part; NULL keeps all
    bool live[MAX_PARTS]; // neither dropped nor inside a dropped part
    unsigned parts, depth;
    struct {
        uint64_t random;
        bool muted;
    } outer[MAX_PART_DEPTH];
    bool muted; // inside a dropped part, where nothing is emitted

    step steps[MAX_STEPS];
    unsigned step_count, round;
    core cores[MAX_CORES];
    unsigned core_count;
    bool claimed[TILES]; // tiles that must not have run anything before
    uint32_t next_l1;
    uint8_t pool[POOL_BYTES];
    size_t pool_used;
} program;

// Choices.

uint64_t next_random(uint64_t *state);

static inline uint32_t random_word(program *p) {
    return (uint32_t)next_random(&p->random);
}

static inline uint32_t below(program *p, uint32_t n) {
    return (uint32_t)((uint64_t)random_word(p) * n >> 32);
}

static inline uint32_t between(program *p, uint32_t low, uint32_t high) {
    return low + below(p, high - low + 1);
}

static inline bool chance(program *p, unsigned percent) {
    return below(p, 100) < percent;
}

#define ONE_OF(p, array) ((array)[below(p, PEN_COUNT(array))])
#define PICK(p, ...) ONE_OF(p, ((const uint32_t[]){__VA_ARGS__}))

// The number of one of the set bits.
unsigned pick_bit(program *p, uint64_t bits);

// A choice among ways to do the same thing. It has a stream of its own, so it may depend on what was dropped.
static inline uint32_t style(program *p, uint32_t n) {
    return (uint32_t)(next_random(&p->style) % n);
}

// Building.

void begin_program(program *p, uint64_t seed, uint64_t salt, const bool *dropped, FILE *listing);

// PART(p) { ... } makes its block one part. The number of parts must not depend on what was dropped.
#define PART(p) PART_AT(p, __COUNTER__)
#define PART_AT(p, number) PART_NAMED(p, number)
#define PART_NAMED(p, number) for (bool open##number = begin_part(p); open##number; open##number = end_part(p))
bool begin_part(program *p);
bool end_part(program *p);

__attribute__((format(printf, 2, 3))) void note(program *p, const char *format, ...);

pen_grid_xy tile_at(unsigned index);
// Consecutive seeds get different tiles, so that they can share a chip.
pen_grid_xy home_tile(const program *p);
core *add_core(program *p, pen_grid_xy tile, pen_risc risc);
uint32_t code_address(const core *c, unsigned word);

// The same address is free in every tile.
uint32_t allocate_l1(program *p, uint32_t bytes);

// Returns the bytes, for the caller to fill.
uint8_t *host_write(program *p, phase when, place at, uint32_t bytes);
void host_write_word(program *p, phase when, place at, uint32_t value);
void host_write_noise(program *p, phase when, place at, uint32_t bytes);
void host_await(program *p, phase when, place at, uint32_t value);
void observe(program *p, phase when, place at, uint32_t bytes, const char *what);
void observe_bits(program *p, phase when, place at, uint32_t mask, const char *what);

// Ends a round: loads the cores, runs them to their ends and holds them in reset again.
void run_cores(program *p);

#endif
