// The Ethernet tiles.
#ifndef PEN_EMULATOR_PERIPHERALS_ETHERNET_H
#define PEN_EMULATOR_PERIPHERALS_ETHERNET_H

#include "emulator/bus/bus.h"

enum { PEN_ETHERNET_L1_BYTES = 512 << 10 };

typedef struct {
    bool booted;
    uint32_t soft_reset, reset_pcs[2];
    uint32_t l1[PEN_ETHERNET_L1_BYTES / 4];
} pen_ethernet;

// `tiles` are zero.
void pen_ethernet_attach(pen_ethernet tiles[PEN_ETHERNET_TILES], pen_emu_bus *bus);

#endif
