// What the tests of deadlines tell their kernel.
#ifndef PEN_TESTS_BUSY_H
#define PEN_TESTS_BUSY_H

#include "hw/protocol.h"

typedef struct {
    uint32_t rounds; // 0 for no end
} busy_args;

#endif
