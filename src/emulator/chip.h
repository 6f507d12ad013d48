// The state of an emulated chip, and the parts that have no header of their own.
#ifndef PEN_EMULATOR_CHIP_H
#define PEN_EMULATOR_CHIP_H

#include "base/arith.h"
#include "emulator/board.h"
#include "emulator/check/check.h"
#include "emulator/chip_time.h"
#include "emulator/dram/dram.h"
#include "emulator/gdb/gdb.h"
#include "emulator/noc/node.h"
#include "emulator/observer.h"
#include "emulator/scheduler.h"
#include "emulator/tile/registers.h"
#include "emulator/timing/timing.h"
#include "hw/arc.h"
#include "hw/pcie.h"

enum { PEN_DMA_WORDS = 0x40, PEN_IATU_WORDS = PEN_IATU_LIMIT_HIGH / 4 + 1 };

typedef struct {
    uint32_t config[PEN_PCI_HEADER_BYTES / 4];
    uint32_t windows[PEN_WINDOWS * PEN_WINDOW_WORDS + PEN_STRIDED_WINDOWS];
    uint32_t iatu[PEN_IATU_REGIONS][PEN_IATU_WORDS];
    uint32_t dma[PEN_DMA_WORDS];
    uint32_t device_control;
} pen_pcie;

enum { PEN_ARC_SCRATCH_WORDS = 64, PEN_ARC_RESET_SCRATCH_WORDS = 8 };

typedef struct {
    uint32_t scratch[PEN_ARC_SCRATCH_WORDS], reset_scratch[PEN_ARC_RESET_SCRATCH_WORDS];
    uint32_t misc_control;
    uint32_t throttle_count, retrainings;
    uint32_t memory[PEN_ARC_MEMORY_BYTES / 4];
} pen_arc;

enum { PEN_ETHERNET_L1_BYTES = 512 << 10 };

typedef struct {
    bool booted;
    uint32_t soft_reset, reset_pcs[2];
    uint32_t l1[PEN_ETHERNET_L1_BYTES / 4];
} pen_ethernet;

// One sparse mapping, zero at first: only what is touched takes memory.
struct pen_emu {
    pen_scheduler scheduler;
    pen_observer *observers;
    pen_checker *checker; // these are among them, or NULL
    pen_shuffler *shuffler;
    pen_gdb *gdb;
    bool skips_repeats; // as all observers allow
    pen_timing *timing;
    pen_board board;
    pen_code_cache code;
    pen_tile *tiles;
    uint8_t *next_tensix; // tiles take their coprocessors from here on first use, so that an idle chip holds none
    size_t mapped_bytes;

    pen_agent host;
    pen_emu_host_memory host_memory;
    pen_emu_semihosting semihosting;
    uint32_t clock_calls, clock_cycles; // the number of calls, and what the latest asked for
    int64_t patience;                   // the fuel that a clock call may burn beyond that
    int64_t fuel_left;                  // of a clock call that ran out of the host's time, and that the next continues
    bool host_wrote;                    // to a tile, since the last call
    bool requests_by_request;           // a NoC write to an NIU is being served

    unsigned finding_count; // since the host was last told of one; the first is kept
    pen_error finding;

    pen_chip_time time;
    pen_banks dram;
    pen_pcie pcie;
    pen_arc arc;
    pen_ethernet ethernet[PEN_ETHERNET_TILES];
};

// Stops the clock call. Returns where to describe the finding, or NULL if the chip holds an earlier one.
pen_error *pen_finding_begin(pen_emu *emu);

void pen_pcie_init(pen_pcie *pcie);
void pen_arc_init(pen_emu *emu);

// Starts or ends a request to slow down, as the firmware does when the board nears its power limit.
void pen_arc_toggle_throttle(pen_emu *emu);

// The host's access to a bus address.
pen_access pen_pcie_access(pen_emu *emu, const pen_transfer *transfer);

// The DMA engine's and the outbound iATU's registers, at an offset in BAR 2.
pen_access pen_pcie_access_controller(pen_emu *emu, const pen_transfer *transfer);

// A NoC request to one of the tiles that are not Tensix or DRAM.
pen_access pen_pcie_serve(const pen_agent *who, pen_node node, const pen_transfer *transfer);
pen_access pen_arc_serve(const pen_agent *who, pen_node node, const pen_transfer *transfer);
pen_access pen_ethernet_serve(const pen_agent *who, pen_node node, const pen_transfer *transfer);

// The two registers of those tiles' NIUs that software reads.
pen_access pen_niu_serve_identity(const pen_agent *who, unsigned noc, pen_grid_xy noc0, uint64_t offset,
                                  const pen_transfer *transfer);

// An ecall.
pen_access pen_semihost(pen_core *core);

#endif
