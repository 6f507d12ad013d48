// A RISC-V core's load from, or store to, one of the coprocessor's apertures.
#ifndef PEN_EMULATOR_TENSIX_ACCESS_H
#define PEN_EMULATOR_TENSIX_ACCESS_H

#include "emulator/tensix/state.h"

typedef struct {
    pen_tensix_thread *thread; // the TRISC's own; NULL for BRISC
    uint32_t pc, offset, bytes, value;
    bool store;
} pen_aperture_access;

pen_tensix_result pen_aperture_access_dest(pen_tensix *tensix, pen_aperture_access *access);

#endif
