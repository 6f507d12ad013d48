// What the host tells the kernel that moves data between its memory and DRAM.
#ifndef PEN_FIRMWARE_RELAY_H
#define PEN_FIRMWARE_RELAY_H

#include "hw/protocol.h"

enum { PEN_RELAY_TABLE, PEN_RELAY_DATA }; // buffers
enum { PEN_RELAY_MAX_PIECES = 1024, PEN_RELAY_PIECE_BYTES = 128 << 10 };

// `address` and `offset` are multiples of PEN_NOC_DRAM_READ_ALIGN.
typedef struct {
    uint32_t bank, address;
    uint32_t offset, bytes; // in the host's buffer, which starts with the table of pieces
} pen_relay_piece;

typedef struct {
    uint32_t host_xy, host_low, host_high; // where the buffer is on the NoC
    uint32_t pieces, to_device;
} pen_relay_args;

#endif
