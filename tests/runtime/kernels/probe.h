// What the runtime's tests tell their kernel.
#ifndef PEN_TESTS_PROBE_H
#define PEN_TESTS_PROBE_H

#include "hw/protocol.h"

typedef enum { PROBE_REPORT, PROBE_WAIT_FOREVER, PROBE_SPIN_FOREVER, PROBE_FAIL } probe_action;

typedef struct {
    pen_tiles out; // uint32 rows: each core writes its own
    uint32_t action;
} probe_args;

#endif
