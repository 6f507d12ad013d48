// NoC atomics (BlackholeA0/NoC/Atomics).
#ifndef PEN_EMULATOR_NOC_ATOMIC_H
#define PEN_EMULATOR_NOC_ATOMIC_H

#include "emulator/bus/access.h"

enum { PEN_ATOMIC_BYTES = 16 }; // an atomic acts within one aligned unit of this size

// Applies the operation `code` (NOC_AT_LEN_BE) to the unit of `l1` around `address`. `*old` is the word that was there.
pen_access pen_noc_atomic(const pen_agent *who, uint8_t *l1, uint32_t address, uint32_t code, uint32_t data,
                          uint32_t *old);

#endif
