// What the host and the rescue program agree on. The program takes the firmware's place at the start of L1.
#ifndef PEN_FIRMWARE_RESCUE_H
#define PEN_FIRMWARE_RESCUE_H

#include "hw/protocol.h"

// BRISC's entry is shorter than 16 bytes, so the board's own lie in the gap after it.
#define PEN_RESCUE_ENTRY(risc) (PEN_ARC_L1_END * (risc))
#define PEN_RESCUE_STATE_ADDRESS PEN_CODE_ADDRESS

enum { PEN_RESCUE_RUNNING, PEN_RESCUE_FREED, PEN_RESCUE_GAVE_UP };

// The host zeroes it.
typedef struct {
    uint32_t turn, free_threads;
    uint32_t outcome;
} pen_rescue_state;

#endif
