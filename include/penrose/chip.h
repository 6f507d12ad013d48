// The driver: one Blackhole's memories and reset lines, with no firmware involved.
// Most programs want penrose/device.h, which builds on this. A chip is used from one thread at a time.
#ifndef PENROSE_CHIP_H
#define PENROSE_CHIP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "penrose/guard.h"
#include "penrose/load.h"
#include "penrose/status.h"

typedef struct pen_chip pen_chip;

// A tile's translated NoC coordinates, which are the same on both NoCs.
typedef struct {
    uint8_t x, y;
} pen_xy;

enum { PEN_MAX_COLUMNS = 14, PEN_MAX_ROWS = 10, PEN_MAX_BANKS = 8, PEN_BANK_ENDPOINTS = 3 };

// What telemetry says of the chip.
typedef struct {
    char name[256];                                         // the device name, as pen_chip_open would take it
    uint32_t columns, rows;                                 // of working Tensix tiles
    uint8_t column_x[PEN_MAX_COLUMNS], row_y[PEN_MAX_ROWS]; // logical to translated coordinates, rising
    uint32_t banks;                                         // working DRAM banks
    pen_xy bank_endpoints[PEN_MAX_BANKS][PEN_BANK_ENDPOINTS];
    uint8_t bank_endpoint_for_noc[PEN_MAX_BANKS][2]; // the endpoint that NoC 0 and NoC 1 traffic should keep to
    uint64_t bank_bytes;                             // usable bytes of each bank
    uint32_t l1_bytes;
    uint32_t clock_mhz; // of the Tensix tiles and the NoC
    uint32_t axi_clock_mhz, arc_clock_mhz;
    float temperature_c;
    char board[16];    // as "p150a"
    char firmware[16]; // the version of the board's own firmware, as "19.5.0"
    uint64_t board_id;
    uint32_t enabled_columns, enabled_banks; // the harvest masks, as emu:columns=M,banks=M takes them
    uint32_t firmware_version; // `firmware` as a number: a byte each for major, minor, patch and candidate
    uint32_t dram_errors; // two bits for each physical bank, set once a read or a write had an error beyond correction
    bool takes_all_settings; // false where a write to a setting that the device lacks ends the process, as on ttsim
} pen_chip_info;

// `name` is emu, emu:BOARD, ttsim:PATH, card:N or pci:BDF. NULL takes PENROSE_DEVICE, else the first card, else emu.
PEN_API pen_status pen_chip_open(const char *name, pen_chip **chip, pen_error *err);
PEN_API void pen_chip_close(pen_chip *chip);
PEN_API const pen_chip_info *pen_chip_describe(const pen_chip *chip);

// Fails in a child that a fork made after a card was opened. The card stays the parent's, so every access fails in the
// same way, its host buffers are not mapped, and closing it only frees the child's handle.
PEN_API pen_status pen_chip_check_process(const pen_chip *chip, pen_error *err);

// Reads the clocks, the temperature and DRAM's errors afresh.
PEN_API pen_status pen_chip_refresh(pen_chip *chip, pen_error *err);

// The wall clock that kernels read, in cycles. Under the emulator's cycle model it stands still while the chip is idle.
PEN_API pen_status pen_chip_clock(pen_chip *chip, uint64_t *cycles, pen_error *err);

// How busy the chip's parts have been. False unless it is the emulator under its cycle model.
PEN_API bool pen_chip_load(pen_chip *chip, pen_load *load);

// Ends the spans (penrose/load.h) that are open, and sends later ones to `watcher`, or nowhere if it is NULL. Only a
// device that can tell its load has spans.
PEN_API void pen_chip_watch_spans(pen_chip *chip, pen_span_watcher *watcher, void *context);

// Whether the device can check kernels, as `emu` can unless PENROSE_CHECK is 0. It does so for as long as it has
// guards, which the second call replaces while no core has work.
PEN_API bool pen_chip_checks(pen_chip *chip);
PEN_API pen_status pen_chip_guard(pen_chip *chip, const pen_guard *guards, size_t count, pen_error *err);

// Resets a whole card, which nobody may have open, and waits for it to return. A simulated chip has nothing to reset.
PEN_API pen_status pen_chip_reset(const char *name, pen_error *err);

typedef enum {
    PEN_COORDS_LOGICAL, // the n-th working column and row; for Tensix tiles only
    PEN_COORDS_NOC0,
    PEN_COORDS_NOC1,
    PEN_COORDS_TRANSLATED,
} pen_coords;

// Converts coordinates. Fails with PEN_ERR_RANGE if no tile is there, or the other system has no name for it.
PEN_API pen_status pen_chip_convert(const pen_chip *chip, pen_xy tile, pen_coords from, pen_coords to, pen_xy *result,
                                    pen_error *err);

enum { PEN_CHIP_WIDTH = 17, PEN_CHIP_HEIGHT = 12 };

typedef enum {
    PEN_KIND_NONE, // only a router, or off the chip
    PEN_KIND_TENSIX,
    PEN_KIND_DRAM,
    PEN_KIND_PCIE,
    PEN_KIND_ARC,
    PEN_KIND_ETHERNET,
    PEN_KIND_L2CPU,
    PEN_KIND_SECURITY,
    PEN_KIND_DISABLED, // a harvested Tensix or DRAM tile, or the idle PCIe tile
} pen_tile_kind;

// What lies at a place of the whole chip, in NoC 0 coordinates.
PEN_API pen_tile_kind pen_chip_kind_at(const pen_chip *chip, pen_xy noc0);

// Writes or reads a Tensix tile's L1, at any size and alignment. Calls take effect in order, but the bytes of one write
// may land in any order, so give a flag a write of its own. A read that fails zeroes `data`. The board's firmware owns
// bytes 0x10 to 0x1F, and writes them at any time.
PEN_API pen_status pen_l1_write(pen_chip *chip, pen_xy tile, uint32_t address, const void *data, size_t bytes,
                                pen_error *err);
PEN_API pen_status pen_l1_read(pen_chip *chip, pen_xy tile, uint32_t address, void *data, size_t bytes, pen_error *err);

// The same for one of the working DRAM banks. An open pen_device keeps its tensors there.
PEN_API pen_status pen_dram_write(pen_chip *chip, uint32_t bank, uint64_t address, const void *data, size_t bytes,
                                  pen_error *err);
PEN_API pen_status pen_dram_read(pen_chip *chip, uint32_t bank, uint64_t address, void *data, size_t bytes,
                                 pen_error *err);

// Holds all five RISC-V cores of a tile in soft reset.
PEN_API pen_status pen_tile_stop(pen_chip *chip, pen_xy tile, pen_error *err);

// Stops the tile, and also resets its unpackers, its packer and the matrix unit's hold on SrcA and SrcB, which a kernel
// that hung may have left busy. ttsim has no such reset, so there this only stops the tile.
PEN_API pen_status pen_tile_reset_coprocessor(pen_chip *chip, pen_xy tile, pen_error *err);

// Releases all five. BRISC starts at address 0; `entries` are where NCRISC, TRISC0, TRISC1 and TRISC2 start.
PEN_API pen_status pen_tile_start(pen_chip *chip, pen_xy tile, const uint32_t entries[4], pen_error *err);

// Which cores are out of reset: bit 0 for BRISC, then NCRISC, TRISC0, TRISC1 and TRISC2.
PEN_API pen_status pen_tile_running(pen_chip *chip, pen_xy tile, uint32_t *cores, pen_error *err);

typedef struct {
    pen_xy tile;
    uint32_t address;     // of a word in that tile's L1
    uint32_t while_equal; // the wait ends when the word holds anything else
    uint32_t timeout_ms;
    const volatile int *cancel; // optional: the wait ends with PEN_ERR_CANCELLED once this is not 0
} pen_wait;

// Lets the chip run until the word changes, and gives its new value. Fails with PEN_ERR_TIMEOUT, or at once with
// PEN_ERR_DEADLOCK where the device can tell that nothing will ever move.
PEN_API pen_status pen_chip_wait(pen_chip *chip, const pen_wait *wait, uint32_t *value, pen_error *err);

// The chip's own time, from an arbitrary start, for deadlines that suit every device. It is the host's time, except on
// the emulator, where it is a rough estimate of what a card would have taken.
PEN_API double pen_chip_seconds(pen_chip *chip);

// What one RISC-V core that is out of reset is doing.
typedef struct {
    pen_xy tile;
    uint8_t core; // 0 for BRISC, then NCRISC, TRISC0, TRISC1 and TRISC2
    uint32_t pc;
    char waiting_for[96]; // empty when it can run
} pen_core_state;

enum { PEN_MAX_CORES = PEN_MAX_COLUMNS * PEN_MAX_ROWS * 5 };

// Fills `states` and returns how many there are: none on a device that cannot tell.
PEN_API size_t pen_chip_cores(pen_chip *chip, pen_core_state states[PEN_MAX_CORES]);

// Cores of one kind that wait at the same place for the same thing.
typedef struct {
    pen_core_state first;
    size_t size;
} pen_core_group;

// Fills `groups` and returns how many there are. The smallest come first, since the odd ones out are the likely cause
// of a hang; then the order is that in which data flows, from NCRISC to BRISC.
PEN_API size_t pen_group_cores(const pen_core_state *states, size_t count, pen_core_group groups[PEN_MAX_CORES]);

// Host memory that kernels read and write over the NoC, which is far faster than the host reading the chip.
typedef struct {
    void *data; // page-aligned, and zero at first
    size_t bytes;
    pen_xy tile;          // kernels address this tile, on either NoC,
    uint64_t noc_address; // at this address
} pen_host_buffer;

enum { PEN_MAX_HOST_BUFFERS = 16 }; // at a time, for each chip

// Fails with PEN_ERR_UNSUPPORTED on a device that cannot reach the host. Fails with PEN_ERR_DEVICE while any tile runs
// what an earlier process started, since its kernels may hold the addresses that a new buffer gets. Closing the chip
// frees the buffers that remain.
PEN_API pen_status pen_host_alloc(pen_chip *chip, size_t bytes, pen_host_buffer *buffer, pen_error *err);
PEN_API void pen_host_free(pen_chip *chip, const pen_host_buffer *buffer);

#endif
