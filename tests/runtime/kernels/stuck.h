// What the test of recovery tells its kernel.
#ifndef PEN_TESTS_STUCK_H
#define PEN_TESTS_STUCK_H

#include "hw/protocol.h"

// None of them heeds a stop request.
typedef enum {
    STUCK_NEVER,
    STUCK_LOOPING,
    STUCK_HALTED,
    STUCK_ON_MAILBOX, // the reader, which has none, loops
    STUCK_ON_NOC,     // a mover sends for ever, and a TRISC loops
    STUCK_AT_ZERO,    // from here on, a mover loops, and a TRISC waits for its thread
    STUCK_AT_MAXIMUM,
    STUCK_ON_SOURCES, // for room in SrcB, or for data in it; the pack thread leaves a wait behind in a replay
    STUCK_RECORDING,
    STUCK_WAYS,
} stuck_way;

enum { STUCK_IN, STUCK_IN_FP32, STUCK_OUT, STUCK_OUT_BFP8, STUCK_SCRATCH }; // buffers
enum { STUCK_ROUNDS = 8, STUCK_KINDS_OF_WORK = 4, STUCK_SCRATCH_BYTES = 3 * PEN_NOC_BURST_BYTES };

typedef struct {
    uint8_t work[STUCK_ROUNDS];
    uint8_t way[PEN_RISC_COUNT];
    uint16_t point[PEN_RISC_COUNT]; // how many pages a mover handles first, or instructions a TRISC pushes
} stuck_args;

#endif
