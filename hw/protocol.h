// What the host runtime and the device code agree on: the map of L1, the mailbox, and the steps of a program.
//
// The host records steps in DRAM and submits them to the first tile. Its BRISC, the dispatcher, multicasts each step
// to the rectangle of tiles that runs it, then the word that starts them, and waits until each has reported back.
#ifndef PEN_HW_PROTOCOL_H
#define PEN_HW_PROTOCOL_H

#include <stdint.h>

#include "hw/arc.h"
#include "hw/noc.h"
#include "hw/tile.h"

// L1. After the bytes that the board owns come two rows of jumps, each in the order of pen_risc: where the cores start,
// and where they enter a step that is timed or restored. Other steps enter their kernel directly, and pay for neither.
#define PEN_FIRMWARE_ENTRY(risc) (PEN_ARC_L1_END + 4u * (risc))
#define PEN_FIRMWARE_WRAPPER(risc) PEN_FIRMWARE_ENTRY(PEN_RISC_COUNT + (risc))
#define PEN_CONTROL_ADDRESS 0x3000u // the firmware lies below; device/firmware/firmware.ld checks that it fits
#define PEN_CODE_ADDRESS 0x4000u    // kernels
#define PEN_CODE_END 0x40000u
#define PEN_LOG_BYTES 0x1000u
#define PEN_LOG_ADDRESS(risc) (PEN_CODE_END + PEN_LOG_BYTES * (risc))
#define PEN_BUFFER_ADDRESS PEN_LOG_ADDRESS(PEN_RISC_COUNT) // circular buffers, up to the pool
// The pool holds tensors, a page to a slot. Its slots are numbered through all the tiles, and then round again, and
// each round lies below the last, from the top of L1 down. A step's buffers may take all that the pool does not use.
#define PEN_POOL_SLOT_BYTES 0x4000u
#define PEN_POOL_SLOTS 40u // the most in each tile

enum {
    PEN_BUFFERS = 8,
    PEN_SEMAPHORES = 8,
    PEN_VARIABLES = 8,
    PEN_ARGUMENT_BYTES = 464,
    PEN_TILE_WIDTH = 32,
    PEN_FACE_WIDTH = 16,
};

// How tiles are stored: a pen_data_format, the height in rows, and the bytes of one tile. A tile of 32 rows has four
// faces. A shorter one has two, side by side, so that a tile of one row is 32 values in order; or only the left one.
// The bytes are a multiple of 64, so that tiles keep the alignment that reads from DRAM need.
typedef uint32_t pen_layout;
#define PEN_LAYOUT(format, height, bytes) ((uint32_t)(format) | (uint32_t)(height) << 8 | (uint32_t)(bytes) << 16)
#define PEN_LAYOUT_FORMAT(layout) ((layout)&0xFu)
enum {
    PEN_LAYOUT_E4M3 = 1 << 4,     // of PEN_DATA_FP8, which is e5m2 without it
    PEN_LAYOUT_UNSIGNED = 1 << 5, // of PEN_DATA_INT8
    PEN_LAYOUT_ONE_FACE = 1 << 6,
    PEN_LAYOUT_RARE = 1 << 7, // only for kernels with PEN_KERNEL_ALL_FORMATS
};
#define PEN_LAYOUT_HEIGHT(layout) ((layout) >> 8 & 0xFFu)
#define PEN_LAYOUT_BYTES(layout) ((layout) >> 16)

// A tensor: `batches` matrices, whose rows of tiles are numbered through all of them. A strip is one row of
// tiles, or one column. Strips are cut into pages, and pages are dealt to the banks in turn. Padding holds zeros.
typedef struct {
    uint32_t batches, rows, cols;
    pen_layout layout;
    union {
        uint32_t address; // the same in every bank
        // In L1. If `shard_strips` is not 0, each tile of the pool in turn has so many whole strips: its *shard*. A
        // shard starts in its slot, and goes on through the slots above.
        struct {
            uint16_t first_slot, shard_strips;
        };
    };
    uint32_t strip_pages;
    uint16_t page_tiles;
    uint8_t by_column;
    uint8_t l1_tiles;                        // 0 in DRAM; else the number of tiles that the pool has
    uint32_t first_tile_row, first_tile_col; // of a view
} pen_tiles;

// The pool's tiles count as further banks.
enum { PEN_FIRST_L1_BANK = 8, PEN_MOST_BANKS = PEN_FIRST_L1_BANK + 140 };

typedef struct {
    uint32_t bank, address;
    uint32_t run; // tiles of the strip that lie here one after another, at most
} pen_place;

static inline pen_place pen_tiles_locate(const pen_tiles *tiles, uint32_t banks, uint32_t row, uint32_t col) {
    row += tiles->first_tile_row;
    col += tiles->first_tile_col;
    uint32_t page = tiles->by_column ? col : row, index = tiles->by_column ? row : col;
    if (tiles->strip_pages > 1) {
        page = page * tiles->strip_pages + index / tiles->page_tiles;
        index %= tiles->page_tiles;
    }
    uint32_t size = PEN_LAYOUT_BYTES(tiles->layout), run = tiles->page_tiles - index;
    if (tiles->l1_tiles) {
        if (tiles->shard_strips) {
            index += page % tiles->shard_strips * tiles->page_tiles;
            page /= tiles->shard_strips;
        }
        page += tiles->first_slot;
        return (pen_place){PEN_FIRST_L1_BANK + page % tiles->l1_tiles,
                           PEN_L1_BYTES - (page / tiles->l1_tiles + 1) * PEN_POOL_SLOT_BYTES + index * size, run};
    }
    return (pen_place){page % banks, tiles->address + (page / banks * tiles->page_tiles + index) * size, run};
}

// Rows of tiles in one matrix of the batch and in all of them, and columns.
static inline uint32_t pen_tiles_down(const pen_tiles *tiles) {
    return (tiles->rows - 1) / PEN_LAYOUT_HEIGHT(tiles->layout) + 1;
}
static inline uint32_t pen_tiles_down_all(const pen_tiles *tiles) {
    return tiles->batches * pen_tiles_down(tiles);
}
static inline uint32_t pen_tiles_across(const pen_tiles *tiles) {
    return (tiles->cols - 1) / PEN_TILE_WIDTH + 1;
}

// A number that may change from run to run: `offset`, plus the variable `variable - 1` unless `variable` is 0.
typedef struct {
    uint32_t offset, variable;
} pen_dynamic;

// Tensix tiles in logical coordinates, which count working columns and rows from 0.
typedef struct {
    uint8_t column, row, columns, rows;
} pen_rect;

// A word that the NoC can write or add to by itself.
typedef struct {
    _Alignas(PEN_NOC_ALIGN) uint32_t value;
} pen_noc_word;

typedef struct {
    uint32_t address, page_bytes, pages;
    pen_layout layout;
} pen_ring;

// A buffer's counts of pages pushed and popped live in stream registers, which a Tensix instruction can write.
#define PEN_CB_PUSHED(cb) PEN_STREAM_REG(cb, PEN_STREAM_BUF_SIZE)
#define PEN_CB_POPPED(cb) PEN_STREAM_REG(cb, PEN_STREAM_BUF_START)

// The Tensix semaphores that the kernel library keeps for itself, and the first of those that it leaves to kernels.
enum { PEN_SEM_HALVES, PEN_SEM_ONE_HALF, PEN_SEM_DEST_FREE, PEN_SEM_DEST_LOADED, PEN_SEM_FIRST_FREE };

enum {
    PEN_KERNEL_LOGS = 1,          // it writes events
    PEN_KERNEL_UNSETTLES = 2,     // it changes settings of the coprocessor that other kernels rely on
    PEN_KERNEL_ALL_FORMATS = 4,   // it was built with PEN_ALL_FORMATS
    PEN_KERNEL_READER_WRITES = 8, // its reader may write DRAM
};

// What a kernel calls each core, alone and with the chip's name for it.
static inline const char *pen_role_name(pen_risc risc) {
    static const char *const names[PEN_RISC_COUNT] = {"writer", "reader", "unpack", "math", "pack"};
    return names[risc];
}

static inline const char *pen_core_name(pen_risc risc) {
    static const char *const names[PEN_RISC_COUNT] = {"the writer (BRISC)", "the reader (NCRISC)",
                                                      "the unpack thread (TRISC0)", "the math thread (TRISC1)",
                                                      "the pack thread (TRISC2)"};
    return names[risc];
}

// What a kernel's code starts with; device/lib/kernel.ld writes it.
typedef struct {
    uint32_t entries[PEN_RISC_COUNT]; // from the kernel's start; 0 for a core that has none
    uint32_t traits;
    uint32_t constants; // where the instructions end
    uint32_t protocol;  // PEN_PROTOCOL, as it was when the kernel was built
} pen_kernel_header;

// Raise the version with any change to this file, pen_core_locals or boot.h that would break a kernel built before it.
#define PEN_PROTOCOL_VERSION 3u
#define PEN_PROTOCOL (PEN_PROTOCOL_VERSION << 16 | (uint32_t)sizeof(pen_control))

// A timed step logs its beginning and end. After a restored one, the coprocessor is set up as at boot.
// An early one starts on each tile as soon as the tile is free, while others may still run the step before. Its kernel
// calls pen_await_turn before it sends anything, or reads what that step may write. Its reader starts sooner still, and
// calls pen_await_buffers before it touches a buffer.
// One with short reads has PEN_KERNEL_READER_WRITES, and no early step follows it.
enum {
    PEN_STEP_INVALIDATE_CODE = 1,
    PEN_STEP_TIMED = 2,
    PEN_STEP_RESTORED = 4,
    PEN_STEP_EARLY = 8,
    PEN_STEP_SHORT_READS = 16
};

// One launch of one kernel. It carries its semaphores, so that all are zero before any tile starts.
typedef struct {
    _Alignas(PEN_NOC_DRAM_READ_ALIGN) pen_rect cores;
    uint32_t flags;
    uint32_t bytes;                   // of this struct that are in use
    uint32_t entries[PEN_RISC_COUNT]; // 0 for a core with nothing to do
    uint32_t ring_count;
    pen_ring rings[PEN_BUFFERS];
    uint32_t kernel, index; // the address of its pen_kernel_header, and the step's place in the program
    pen_noc_word semaphores[PEN_SEMAPHORES];
    uint8_t arguments[PEN_ARGUMENT_BYTES];
} pen_step;

// The chip as telemetry gave it, in translated coordinates.
typedef struct {
    uint8_t columns, rows, banks;
    uint8_t column, row; // of this tile
    uint8_t column_x[14], row_y[10];
    uint8_t takes_all_settings; // as in pen_chip_info
    uint16_t bank_xy[PEN_NOC_COUNT][8];
} pen_board;

// The pool's tiles go down the diagonals, so that a few in a row share neither a row nor a column.
static inline uint32_t pen_pool_row(uint32_t index, uint32_t rows) {
    return index % rows;
}
static inline uint32_t pen_pool_column(uint32_t index, uint32_t rows, uint32_t columns) {
    return (index / rows + index % rows) % columns;
}
static inline uint32_t pen_pool_index(uint32_t column, uint32_t row, uint32_t rows, uint32_t columns) {
    return row + rows * ((column + rows * columns - row) % columns);
}

// Steps lie one after another in bank 0.
typedef struct {
    _Alignas(PEN_NOC_ALIGN) uint32_t variables[PEN_VARIABLES];
    uint32_t address, steps;
} pen_submission;

typedef struct {
    uint32_t message;   // the L1 address of a string; 0 if nothing has failed
    uint32_t value, pc; // the pc is 0 if the message names the line itself
    uint32_t halted;    // the core waits for a reset, and `value` means nothing
} pen_failure;

// Each core has a log: a ring of records, each followed by `words` words. A core waits while its log is full.
typedef enum { PEN_LOG_PRINT, PEN_LOG_MARK, PEN_LOG_DUMP, PEN_LOG_BEGIN, PEN_LOG_END, PEN_LOG_KINDS } pen_log_kind;

typedef struct {
    uint16_t kind, words;
    uint32_t step;
    uint32_t text; // the L1 address of a format or a name; 0 for the kernel as a whole
    uint32_t clock_low, clock_high;
} pen_log_record;

// A print's words are its variable arguments as the calling convention lays them out. A dump's first is the address.
enum { PEN_LOG_MAX_WORDS = 65, PEN_LOG_PRINT_WORDS = 24 };

// Bytes since boot.
typedef struct {
    _Alignas(PEN_NOC_ALIGN) uint32_t written[PEN_RISC_COUNT];
    _Alignas(PEN_NOC_ALIGN) uint32_t taken[PEN_RISC_COUNT];
} pen_log_counts;

// The words that one core has passed through the mailboxes to and from each other, modulo 256.
typedef struct {
    uint8_t sent[PEN_RISC_COUNT], received[PEN_RISC_COUNT];
} pen_mail_counts;

// `completed` is a submission's number with one of these in its low bits, so never 0. Booting counts as number 1.
enum { PEN_FINISHED = 1, PEN_STOPPED, PEN_FAILED, PEN_OUTCOME_BITS = 2, PEN_BOOT_NUMBER = 1 };

// In every tile, at PEN_CONTROL_ADDRESS. The host zeroes it and fills in `board` before it starts the firmware.
typedef struct {
    pen_board board;
    pen_noc_word go;    // the number of the step to run, which is in slots[go % 2]
    pen_noc_word early; // the same for one that may start before it is named in `go`
    pen_noc_word stop;  // once set, waits give up
    _Alignas(PEN_NOC_ALIGN) uint32_t variables[PEN_VARIABLES];
    pen_noc_word done[PEN_RISC_COUNT];    // the last step that each core finished
    pen_noc_word vacated;                 // the last step that has left the buffers free, with their counts at zero
    pen_noc_word drained[PEN_RISC_COUNT]; // the last restored step whose work each core but the reader has ended
    pen_failure failures[PEN_RISC_COUNT];
    pen_log_counts logs;
    pen_mail_counts mail[PEN_RISC_COUNT];
    pen_noc_word host_mailbox;
    pen_noc_word outgoing[PEN_NOC_COUNT], atomic_reply[PEN_NOC_COUNT];
    pen_step slots[2];

    // Used in the first tile only.
    pen_submission submission;
    pen_noc_word submitted; // the host writes the submission's number last
    pen_noc_word completed;
    pen_noc_word running; // the index of the submission's step that runs, or ran last
    pen_noc_word reports; // tiles that have finished the step, and in the upper half those that failed
    pen_noc_word outgoing_early;
    pen_step fetched[2];
} pen_control;

_Static_assert(sizeof(pen_step) == 768, "host and device must agree");
_Static_assert(PEN_CONTROL_ADDRESS + sizeof(pen_control) <= PEN_CODE_ADDRESS, "the control block must fit");

#endif
