// The ARC tile, whose firmware manages the chip: its scratch registers, telemetry table and message queues.
// Addresses are within that tile. The ISA pages do not cover these; tt-kmd, tt-umd and the firmware's source do.
#ifndef PEN_HW_ARC_H
#define PEN_HW_ARC_H

#include <stdint.h>

#define PEN_ARC_MEMORY 0x10000000u // where every pointer below leads
#define PEN_ARC_MEMORY_BYTES 0x80000u
#define PEN_ARC_ALIAS 0x800000000ull // added to any address here, gives another name for it

#define PEN_ARC_SCRATCH(n) (0x80030400u + 4u * (n))
#define PEN_ARC_BOOT_STATUS PEN_ARC_SCRATCH(2)
#define PEN_ARC_QUEUE_INFO PEN_ARC_SCRATCH(11)       // points to a pen_arc_queue_info
#define PEN_ARC_TELEMETRY_VALUES PEN_ARC_SCRATCH(12) // points to an array of words
#define PEN_ARC_TELEMETRY_TABLE PEN_ARC_SCRATCH(13)  // points to a pen_telemetry_header, which entries follow

// Either has the firmware look at its queues: any write to the first, or setting the bit in the second.
#define PEN_ARC_DOORBELL 0x800b0000u
#define PEN_ARC_MISC_CONTROL 0x80030100u
#define PEN_ARC_MISC_CONTROL_INTERRUPT 0x10000u

enum {
    PEN_ARC_BOOT_TAKES_MESSAGES = 1 << 0,
    PEN_ARC_BOOT_STAGE = 3 << 1,
    PEN_ARC_BOOT_STAGE_DONE = 2 << 1,
    PEN_ARC_BOOT_STAGE_FAILED = 3 << 1,
    PEN_ARC_BOOT_IMAGE = 15 << 3,
    PEN_ARC_BOOT_IMAGE_RECOVERY = 1 << 3, // the small one that runs after a failed update
};

// As PEN_TAG_FIRMWARE_VERSION gives it.
#define PEN_ARC_VERSION(major, minor) ((uint32_t)(major) << 24 | (uint32_t)(minor) << 16)

// What the firmware found wrong at boot.
#define PEN_ARC_ERROR_STATUS PEN_ARC_SCRATCH(4)
enum { PEN_ARC_ERROR_REGULATOR = 1 << 0, PEN_ARC_ERROR_POWER_CABLE = 1 << 1 };

// The firmware owns these bytes of every Tensix tile's L1. Into the first word it broadcasts a count, at any time,
// which is odd while kernels should draw less power. Firmware before PEN_ARC_THROTTLES_FROM leaves the word as it finds
// it.
#define PEN_ARC_THROTTLES_FROM PEN_ARC_VERSION(19, 3)
#define PEN_ARC_L1_ADDRESS 0x10u
#define PEN_ARC_L1_END 0x20u
#define PEN_ARC_THROTTLE_WORD PEN_ARC_L1_ADDRESS

// Telemetry.

typedef struct {
    uint32_t version; // major << 16 | minor << 8 | patch
    uint32_t entries;
} pen_telemetry_header;

typedef struct {
    uint16_t tag;
    uint16_t index; // into the values
} pen_telemetry_entry;

enum { PEN_TELEMETRY_MAX_MAJOR = 1 };

typedef enum {
    PEN_TAG_BOARD_ID_HIGH = 1, // bits 4 to 19 are a PEN_BOARDS type
    PEN_TAG_BOARD_ID_LOW = 2,
    PEN_TAG_ASIC_ID = 3,
    PEN_TAG_HARVESTING_STATE = 4,
    PEN_TAG_ASIC_TEMPERATURE = 11, // degrees Celsius, signed, with 16 fraction bits
    PEN_TAG_BOARD_TEMPERATURE = 13,
    PEN_TAG_AI_CLOCK = 14, // MHz
    PEN_TAG_AXI_CLOCK = 15,
    PEN_TAG_ARC_CLOCK = 16,
    PEN_TAG_ETH_LIVE_STATUS = 21,
    PEN_TAG_DRAM_STATUS = 22,      // see PEN_DRAM_TRAINED
    PEN_TAG_DRAM_SPEED = 23,       // Mbit/s a pin
    PEN_TAG_FIRMWARE_VERSION = 28, // of the bundle: a byte each for major, minor, patch and candidate, from the top
    PEN_TAG_HEARTBEAT = 32,
    PEN_TAG_ENABLED_COLUMNS = 34, // see pen_harvest
    PEN_TAG_ENABLED_ETH = 35,
    PEN_TAG_ENABLED_BANKS = 36,
    PEN_TAG_PCIE_USAGE = 38, // two bits a PCIe tile
    PEN_TAG_NOC_TRANSLATION = 40,
    PEN_TAG_DRAM_ERRORS = 50, // two bits a bank: a read, and a write, has had an error that was not corrected
    PEN_TAG_ASIC_LOCATION = 52,
    PEN_TAG_ASIC_ID_HIGH = 61,
    PEN_TAG_ASIC_ID_LOW = 62,
    PEN_TAG_DRAM_FIRMWARE_PORTS = 72, // four bits a bank: the port on which the firmware reaches it, over NoC 0
    PEN_TAG_LIMIT,
} pen_telemetry_tag;

// Bank 0's bits of the DRAM status; each further bank's lie two higher. The upper half is there from firmware 19.7.
enum {
    PEN_DRAM_TRAINED = 1 << 0,
    PEN_DRAM_TRAINING_FAILED = 1 << 1,
    PEN_DRAM_TESTED = 1 << 16,
    PEN_DRAM_TEST_FAILED = 1 << 17,
};
#define PEN_DRAM_OF_BANK(bits, bank) ((uint32_t)(bits) << 2 * (bank))

enum { PEN_PCIE_USAGE_ENDPOINT = 1, PEN_BOARD_TYPE_SHIFT = 4 };
enum { PEN_AI_CLOCK_IDLE_MHZ = 800, PEN_AI_CLOCK_BUSY_MHZ = 1350 };

// Name and type.
#define PEN_BOARDS(B) \
    B(p100, 0x36)     \
    B(p150a, 0x40)    \
    B(p150b, 0x41)    \
    B(p150c, 0x42)    \
    B(p100a, 0x43)    \
    B(p300b, 0x44)    \
    B(p300a, 0x45)    \
    B(p300c, 0x46)    \
    B(galaxy, 0x47)

#define PEN_BOARD_TYPE(name, type) PEN_BOARD_##name = (type),
enum { PEN_BOARDS(PEN_BOARD_TYPE) };
#undef PEN_BOARD_TYPE

// Messages. A queue is a header, then `entries` requests, then as many responses; the queues follow one another.

typedef struct {
    uint32_t address; // of the first queue
    uint8_t entries, queues, reserved[2];
} pen_arc_queue_info;

// Each counter runs modulo twice the number of entries.
typedef struct {
    uint32_t request_write, response_read, host_reserved[2];
    uint32_t request_read, response_write, firmware_reserved[2];
} pen_arc_queue_header;

// The low byte of a request's header is its code; that of a response is 0 for success.
typedef struct {
    uint32_t header, payload[7];
} pen_arc_message;

typedef enum {
    PEN_ARC_NOP = 0x11,
    PEN_ARC_POWER_SETTING = 0x21, // header: | how many flags are valid << 8 | flags << 16
    PEN_ARC_GO_BUSY = 0x52,       // raises the AI clock
    PEN_ARC_GO_IDLE = 0x54,
    PEN_ARC_TRIGGER_RESET = 0x56,
    PEN_ARC_TEST = 0x90,
    PEN_ARC_STATE_ACTIVE = 0xa0,
    PEN_ARC_STATE_OFF = 0xa3,
    PEN_ARC_RETRAIN_DRAM = 0xb6, // payload: the physical bank. It also tests the bank, and answers within about 2 s
    PEN_ARC_SET_WATCHDOG = 0xc1,
} pen_arc_code;

enum {
    PEN_POWER_AI_CLOCK = 1 << 0,
    PEN_POWER_DRAM = 1 << 1,
    PEN_POWER_TENSIX = 1 << 2,
    PEN_POWER_L2CPU = 1 << 3,
    PEN_POWER_FLAG_COUNT = 4,
    PEN_POWER_ALL = (1 << PEN_POWER_FLAG_COUNT) - 1,
};

#endif
