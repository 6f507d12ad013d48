// The host's side of the PCIe tile: configuration space, the BARs and the windows onto the NoC.
#include "emulator/peripherals/pcie.h"
#include "emulator/bus/observer.h"
#include "emulator/noc/niu.h"

// Configuration space. As on ttsim, the BARs can be sized and written, but bus addresses stay where they began.

static const struct {
    uint32_t offset;
    uint64_t base, bytes;
} bars[] = {
    {PEN_PCI_BAR0, PEN_SIM_BAR0, PEN_BAR0_BYTES},
    {PEN_PCI_BAR2, PEN_SIM_BAR2, PEN_BAR2_BYTES},
    {PEN_PCI_BAR4, PEN_SIM_BAR4, PEN_BAR4_BYTES},
};

enum { NO_INTERRUPT_LINE = 0xFF };

void pen_pcie_attach(pen_pcie *pcie, pen_emu_bus *bus) {
    pcie->bus = bus;
    bus->devices[PEN_GRID_PCIE] = (pen_bus_device){.state = pcie, .serve = pen_pcie_serve};
    pcie->config[PEN_PCI_ID / 4] = PEN_PCI_VENDOR | (uint32_t)PEN_PCI_BLACKHOLE << 16;
    pcie->config[PEN_PCI_CLASS / 4] = PEN_PCI_CLASS_ACCELERATOR;
    pcie->config[PEN_PCI_INTERRUPT / 4] = NO_INTERRUPT_LINE;
    for (size_t i = 0; i < PEN_COUNT(bars); i++) {
        pcie->config[bars[i].offset / 4] = (uint32_t)bars[i].base | PEN_PCI_BAR_64_BIT;
        pcie->config[bars[i].offset / 4 + 1] = (uint32_t)(bars[i].base >> 32);
    }
}

static uint32_t writable_bits(uint32_t offset) {
    for (size_t i = 0; i < PEN_COUNT(bars); i++)
        if (offset - bars[i].offset < sizeof(uint64_t))
            return (uint32_t)(-bars[i].bytes >> (offset - bars[i].offset) * 8);
    if (offset == PEN_PCI_COMMAND || offset == PEN_PCI_HEADER)
        return UINT16_MAX;
    return offset == PEN_PCI_INTERRUPT ? UINT8_MAX : 0;
}

uint32_t pen_pcie_config_read(const pen_pcie *pcie, uint32_t offset) {
    return offset < PEN_PCI_HEADER_BYTES ? pcie->config[offset / 4] : 0;
}

void pen_pcie_config_write(pen_pcie *pcie, uint32_t offset, uint32_t value) {
    uint32_t mask = writable_bits(offset - offset % 4);
    if (mask)
        pcie->config[offset / 4] = (pcie->config[offset / 4] & ~mask) | (value & mask);
}

// Windows.

static pen_access multicast(pen_pcie *pcie, unsigned window, const pen_window_config *config, uint64_t address,
                            const pen_transfer *transfer) {
    if (!transfer->from)
        return pen_fault(&pcie->bus->host, PEN_UNDEFINED, "a read through window %u, which is set to multicast",
                         window);
    if (window < PEN_STRIDED_WINDOWS && pcie->windows[PEN_WINDOWS * PEN_WINDOW_WORDS + window])
        return pen_fault(&pcie->bus->host, PEN_UNSUPPORTED, "a multicast that is not a rectangle, through window %u",
                         window);
    uint32_t corners =
        PEN_NOC_RECTANGLE(PEN_NOC_XY(config->x_start, config->y_start), PEN_NOC_XY(config->x, config->y));
    pen_receivers receivers;
    PEN_ACCESS_TRY(pen_node_find_rectangle(&pcie->bus->host, config->noc, corners, &receivers));
    if (pcie->bus->observers)
        pen_observe_host(pcie->bus, NULL, &receivers, address, transfer);
    return pen_receivers_write(&pcie->bus->host, &receivers, address, transfer->from, transfer->bytes);
}

// `transfer` is at an offset in the BAR whose windows start with `first`.
static pen_access access_window(pen_pcie *pcie, unsigned first, const pen_transfer *transfer) {
    uint64_t size = 1ULL << pen_window_bits(first), offset = transfer->address % size;
    unsigned window = first + (unsigned)(transfer->address / size);
    PEN_ACCESS_TRY(pen_check_range(&pcie->bus->host, "a PCIe window", offset, transfer->bytes, size));
    pen_window_config config = pen_window_decode(window, &pcie->windows[window * PEN_WINDOW_WORDS]);
    uint64_t address = config.address + offset;
    pcie->host_wrote |= transfer->from != NULL;
    if (config.multicast)
        return multicast(pcie, window, &config, address, transfer);
    pen_node node;
    PEN_ACCESS_TRY(pen_node_find(&pcie->bus->host, config.noc, PEN_NOC_XY(config.x, config.y), &node));
    if (pcie->bus->observers)
        pen_observe_host(pcie->bus, &node, NULL, address, transfer);
    return pen_node_access(&pcie->bus->host, node,
                           &(pen_transfer){address, transfer->bytes, transfer->into, transfer->from});
}

static pen_access access_bar0(pen_pcie *pcie, const pen_transfer *transfer) {
    uint64_t offset = transfer->address;
    if (offset >> PEN_SMALL_WINDOW_BITS < PEN_SMALL_WINDOWS)
        return access_window(pcie, 0, transfer);
    if (offset - PEN_BAR0_WINDOW_CONFIG < sizeof pcie->windows) {
        offset -= PEN_BAR0_WINDOW_CONFIG;
        PEN_ACCESS_TRY(pen_check_range(&pcie->bus->host, "the windows' configuration", offset, transfer->bytes,
                                       sizeof pcie->windows));
        pen_transfer_copy(transfer, (uint8_t *)pcie->windows + offset);
        return PEN_ACCESS_DONE;
    }
    unsigned noc = offset >= PEN_BAR0_NIU1;
    uint64_t niu_offset = offset - (noc ? PEN_BAR0_NIU1 : PEN_BAR0_NIU0);
    if (niu_offset >= PEN_BAR0_NIU_BYTES)
        return pen_fault(&pcie->bus->host, PEN_UNSUPPORTED, "offset 0x%x of BAR 0", (uint32_t)offset);
    pen_grid_xy at = {pen_grid_host_pcie_x(pcie->bus->board.harvest), 0};
    return pen_niu_serve_identity(&pcie->bus->host, noc, at, niu_offset, transfer);
}

pen_access pen_pcie_access(pen_pcie *pcie, const pen_transfer *transfer) {
    for (size_t i = 0; i < PEN_COUNT(bars); i++) {
        pen_transfer within = *transfer;
        within.address -= bars[i].base;
        if (within.address >= bars[i].bytes)
            continue;
        if (bars[i].offset == PEN_PCI_BAR2)
            return pen_pcie_access_controller(pcie, &within);
        return bars[i].offset == PEN_PCI_BAR0 ? access_bar0(pcie, &within)
                                              : access_window(pcie, PEN_SMALL_WINDOWS, &within);
    }
    return pen_fault(&pcie->bus->host, PEN_BAD_ADDRESS, "bus address 0x%llx is in none of the BARs",
                     (unsigned long long)transfer->address);
}
