// All the Tensix tiles of a chip, as one device on its bus, and what they share.
#ifndef PEN_EMULATOR_TILE_ARRAY_H
#define PEN_EMULATOR_TILE_ARRAY_H

#include "emulator/tile/tile.h"

struct pen_tile_array {
    pen_emu_bus *bus;
    pen_code_cache code;
    uint8_t *next_tensix; // tiles take their coprocessors from here on first use, so that an idle chip holds none
    pen_emu_semihosting semihosting;
    uint32_t clock_calls, clock_cycles; // the number of calls, and what the latest asked for
    bool serves_niu_write;              // a NoC write to an NIU is under way, and may send a request in turn
    uint8_t *mapping;
    size_t mapped_bytes;
    pen_tile tiles[PEN_TILES]; // harvested ones stay zero
};

// `array` is zero. Makes the board's working tiles, and attaches them to the bus.
pen_status pen_tile_array_open(pen_tile_array *array, pen_emu_bus *bus, pen_error *err);
void pen_tile_array_close(pen_tile_array *array);

// Empties the cache of decoded code if it is full. No core may be running.
void pen_tile_array_make_room_for_code(pen_tile_array *array);

// After the bus's observers have changed. No core may be running.
void pen_tile_array_follow_observers(pen_tile_array *array);

// The side that faces the bus, in remote.c.
void pen_tile_array_attach(pen_tile_array *array);

// Fills up to `capacity` states, for the cores that are out of reset, and returns how many there are.
size_t pen_tile_array_list_cores(const pen_tile_array *array, pen_emu_core_state *states, size_t capacity);

#endif
