// What the multicast tests tell their kernel.
#ifndef PEN_TESTS_MULTICAST_H
#define PEN_TESTS_MULTICAST_H

#include <stdbool.h>

#include "hw/protocol.h"

enum { BLOCK_SOURCE, BLOCK_TARGET };
enum { BLOCK_BYTES = 40 << 10, SAMPLE_BYTES = 2 << 10 }; // three bursts; one word in each sample is set and looked at

typedef enum {
    PHASE_CLEAR,      // every tile clears its target
    PHASE_SEND,       // one sends the block and a flag, and each receiver that sees the flag must have the block
    PHASE_COUNT,      // every tile marks the samples that it has
    PHASE_RENDEZVOUS, // the first tile sends three blocks to the step's others
    PHASE_WAITS,
} multicast_phase;

typedef struct {
    multicast_phase phase;
    uint32_t noc;
    uint8_t sender_column, sender_row;
    pen_rect to;
    uint32_t bytes, target_offset;
    bool loopback;
} multicast_args;

#endif
