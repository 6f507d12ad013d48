// What the driver's files share.
#ifndef PEN_DRIVER_DRIVER_H
#define PEN_DRIVER_DRIVER_H

#include <sys/types.h>

#include "driver/transport/transport.h"
#include "hw/arc.h"
#include "hw/grid.h"

typedef struct {
    bool aimed;
    pen_xy tile;
    uint64_t address;
} pen_window_aim;

struct pen_chip {
    pen_transport *transport;
    pid_t opener;
    pen_chip_info info;
    pen_harvest harvest;
    pen_window_aim aims[PEN_WINDOWS];
    uint32_t tag_addresses[PEN_TAG_LIMIT]; // in ARC's memory; 0 for a tag that the firmware lacks
    uint16_t tiles_taken[PEN_GRID_ROWS];   // by column: those that this handle has stopped or started
    bool clock_raised;                     // by our own message, and so ours to lower
    struct {
        void *data;
        size_t mapped_bytes;
    } host_buffers[PEN_MAX_HOST_BUFFERS];
};

#define PEN_ARC_TILE ((pen_xy){PEN_GRID_ARC_X, 0})

// window.c. A target is a tile, an address in it and the window to reach it through.

typedef struct {
    unsigned window;
    pen_xy tile;
    uint64_t address;
} pen_target;

pen_target pen_l1_target(pen_xy tile, uint32_t address);
pen_target pen_dram_target(const pen_chip *chip, uint32_t bank, uint64_t address);

pen_status pen_memory_read(pen_chip *chip, pen_target target, void *data, size_t bytes, pen_error *err);
pen_status pen_memory_write(pen_chip *chip, pen_target target, const void *data, size_t bytes, pen_error *err);

pen_status pen_register_read(pen_chip *chip, pen_xy tile, uint32_t address, uint32_t *value, pen_error *err);
pen_status pen_register_write(pen_chip *chip, pen_xy tile, uint32_t address, uint32_t value, pen_error *err);

// access.c. Fails if any tile runs code that this handle did not start.
pen_status pen_check_no_strangers(pen_chip *chip, pen_error *err);

// wait.c. Paces a polling loop: while (!done) PEN_TRY(pen_poll_again(...)).

typedef struct {
    double deadline;
    uint64_t round;
    bool idle;
} pen_poll;

pen_poll pen_poll_for(uint32_t timeout_ms);

// Lets the chip run a little. Past the deadline it fails instead, with "timed out waiting for AWAITED".
pen_status pen_poll_again(pen_chip *chip, pen_poll *poll, const char *awaited, pen_error *err);

// arc.c

// Words of ARC's memory, at an address that came from the chip and so may be wrong.
pen_status pen_arc_read(pen_chip *chip, uint32_t address, void *data, size_t bytes, pen_error *err);

// Sends a pen_arc_message with one word of payload, and waits for the answer.
pen_status pen_arc_send(pen_chip *chip, uint32_t header, uint32_t argument, bool *accepted, pen_error *err);

pen_status pen_arc_await_boot(pen_chip *chip, pen_error *err);
pen_status pen_arc_power_up(pen_chip *chip, pen_error *err);
void pen_arc_power_down(pen_chip *chip);

// telemetry.c

enum { PEN_TELEMETRY_LAG_MS = 300 }; // the firmware refreshes its table every 100 ms

// Fills the harvest, and all of the info but its name.
pen_status pen_telemetry_load(pen_chip *chip, pen_error *err);
pen_status pen_telemetry_read(pen_chip *chip, pen_telemetry_tag tag, uint32_t if_absent, uint32_t *value,
                              pen_error *err);

// dram.c. Retrains any bank that failed.
pen_status pen_dram_await_training(pen_chip *chip, pen_error *err);

// host_memory.c
void pen_host_free_all(pen_chip *chip);

#endif
