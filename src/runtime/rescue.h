// Taking a chip back from its kernels: by asking, or by force.
#ifndef PEN_RUNTIME_RESCUE_H
#define PEN_RUNTIME_RESCUE_H

#include "penrose/chip.h"
#include "runtime/image.h"

enum { PEN_STOP_TIMEOUT_MS = 5000 }; // for kernels to heed the request

// Sets or clears the word in every tile that makes the kernels' waits give up.
pen_status pen_request_stop(pen_chip *chip, bool stop, pen_error *err);

// Holds every core in reset.
pen_status pen_stop_tiles(pen_chip *chip, pen_error *err);

// Writes a program to the start of L1, around the bytes that the board's firmware owns: overwriting them would lose a
// request to slow down. Where the firmware is too old to set them, they are zeroed.
pen_status pen_tile_load(pen_chip *chip, pen_xy tile, const pen_code *code, pen_error *err);

// For a chip whose kernels would not stop: resets every core, and leaves nothing in any tile's coprocessor. Its
// program, device/firmware/rescue.c, overwrites the firmware. The cores stay in reset.
pen_status pen_rescue(pen_chip *chip, pen_error *err);

#endif
