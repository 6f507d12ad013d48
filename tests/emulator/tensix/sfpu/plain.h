// Plain definitions of the SFPU's instructions that work lane by lane.
#ifndef PEN_TESTS_SFPU_PLAIN_H
#define PEN_TESTS_SFPU_PLAIN_H

#include "emulator/tensix/sfpu/sfpu.h"

typedef struct {
    uint32_t lreg[PEN_LREG_COUNT], prng;
    bool flag;
} plain_lane;

// Runs an instruction in one enabled lane. False, with nothing changed, for an instruction that has no such definition.
bool plain_run(plain_lane *lane, pen_sfpu_op op);

#endif
