// The PCIe tile. pcie.c is the host's way into the chip, and host_memory.c the chip's way out to the host's memory.
#ifndef PEN_EMULATOR_PERIPHERALS_PCIE_H
#define PEN_EMULATOR_PERIPHERALS_PCIE_H

#include "emulator/bus/bus.h"
#include "emulator/emulator.h"
#include "hw/pcie.h"

enum { PEN_DMA_WORDS = 0x40, PEN_IATU_WORDS = PEN_IATU_LIMIT_HIGH / 4 + 1 };

typedef struct {
    pen_emu_bus *bus;
    pen_emu_host_memory host_memory;
    bool host_wrote; // to a tile, since the last clock call
    uint32_t config[PEN_PCI_HEADER_BYTES / 4];
    uint32_t windows[PEN_WINDOWS * PEN_WINDOW_WORDS + PEN_STRIDED_WINDOWS];
    uint32_t iatu[PEN_IATU_REGIONS][PEN_IATU_WORDS];
    uint32_t dma[PEN_DMA_WORDS];
    uint32_t device_control;
} pen_pcie;

// `pcie` is zero.
void pen_pcie_attach(pen_pcie *pcie, pen_emu_bus *bus);

uint32_t pen_pcie_config_read(const pen_pcie *pcie, uint32_t offset);
void pen_pcie_config_write(pen_pcie *pcie, uint32_t offset, uint32_t value);

// The host's access to an address in one of the BARs.
pen_access pen_pcie_access(pen_pcie *pcie, const pen_transfer *transfer);

// The DMA engine's and the outbound iATU's registers, at an offset in BAR 2.
pen_access pen_pcie_access_controller(pen_pcie *pcie, const pen_transfer *transfer);

// A NoC request to the tile, whose `state` is the pen_pcie.
pen_access pen_pcie_serve(void *state, const pen_agent *who, pen_node node, const pen_transfer *transfer);

#endif
