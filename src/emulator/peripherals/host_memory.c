// The chip's side of the PCIe tile: NoC requests to host memory, the outbound iATU, and the DMA engine.
#include "emulator/noc/niu.h"
#include "emulator/peripherals/pcie.h"

// The DMA channel from the host, in BAR 2. The ISA pages do not give its registers; these are the ones that ttsim has.
enum {
    DMA_BASE = 0x100,
    DMA_DOORBELL = 0x04,
    DMA_BYTES = 0x1C,
    DMA_SOURCE_LOW = 0x20,
    DMA_SOURCE_HIGH = 0x24,
    DMA_DESTINATION_LOW = 0x28, // an offset in BAR 0
    DMA_DESTINATION_HIGH = 0x2C,
    DMA_CHUNK_BYTES = 4096,
};

enum { DBI_DEVICE_CONTROL = 0x78 };
#define ROUTE_BYTES (1ULL << PEN_HOST_ROUTE_SHIFT)
#define OWN_NIU 0xFFFFFFFFFF000000ULL

static uint64_t wide(const uint32_t *registers, unsigned low, unsigned high) {
    return registers[low / 4] | (uint64_t)registers[high / 4] << 32;
}

static pen_access access_host(const pen_pcie *pcie, const pen_agent *who, uint64_t address,
                              const pen_transfer *transfer) {
    const pen_emu_host_memory *host = &pcie->host_memory;
    uint32_t bytes = (uint32_t)transfer->bytes;
    bool done = transfer->from ? host->write && host->write(host->context, address, transfer->from, bytes)
                               : host->read && host->read(host->context, address, transfer->into, bytes);
    if (!done)
        return pen_fault(who, PEN_BAD_ADDRESS, "the host has not shared %u bytes of its memory at 0x%llx", bytes,
                         (unsigned long long)address);
    return PEN_ACCESS_DONE;
}

static pen_access translate(const pen_pcie *pcie, const pen_agent *who, uint64_t *address, size_t bytes) {
    uint64_t first = *address;
    bool found = false;
    for (unsigned i = 0; i < PEN_IATU_REGIONS; i++) {
        const uint32_t *region = pcie->iatu[i];
        uint64_t base = wide(region, PEN_IATU_BASE_LOW, PEN_IATU_BASE_HIGH);
        if (!(region[PEN_IATU_CONTROL_2 / 4] & PEN_IATU_CONTROL_2_ENABLE) || first < base ||
            first + bytes - 1 > wide(region, PEN_IATU_LIMIT_LOW, PEN_IATU_LIMIT_HIGH))
            continue;
        if (found)
            return pen_fault(who, PEN_UNDEFINED, "0x%llx is in two iATU regions", (unsigned long long)first);
        found = true;
        *address = wide(region, PEN_IATU_TARGET_LOW, PEN_IATU_TARGET_HIGH) + (first - base);
    }
    return PEN_ACCESS_DONE;
}

pen_access pen_pcie_serve(void *state, const pen_agent *who, pen_node node, const pen_transfer *transfer) {
    pen_pcie *pcie = state;
    if (transfer->address >= OWN_NIU)
        return pen_niu_serve_identity(who, 0, node.noc0, transfer->address - OWN_NIU, transfer);
    uint64_t route = transfer->address / ROUTE_BYTES, address = transfer->address % ROUTE_BYTES;
    if (route == PEN_HOST_ROUTE_DBI && address == DBI_DEVICE_CONTROL) {
        PEN_ACCESS_TRY(pen_check_register(who, address, transfer->bytes));
        pen_transfer_copy(transfer, &pcie->device_control);
        return PEN_ACCESS_DONE;
    }
    if (route >= PEN_HOST_ROUTES || transfer->bytes > UINT32_MAX)
        return pen_fault(who, PEN_UNSUPPORTED, "address 0x%llx of the PCIe tile",
                         (unsigned long long)transfer->address);
    PEN_ACCESS_TRY(pen_check_range(who, "a route to the host", address, transfer->bytes, ROUTE_BYTES));
    if (route >= PEN_HOST_ROUTE_IATU)
        PEN_ACCESS_TRY(translate(pcie, who, &address, transfer->bytes));
    return access_host(pcie, who, address, transfer);
}

static pen_access run_dma(pen_pcie *pcie) {
    uint32_t *dma = pcie->dma;
    uint64_t from = wide(dma, DMA_SOURCE_LOW, DMA_SOURCE_HIGH),
             to = wide(dma, DMA_DESTINATION_LOW, DMA_DESTINATION_HIGH);
    uint32_t bytes = dma[DMA_BYTES / 4];
    if (bytes == 0 || (bytes | to) % 4)
        return pen_fault(&pcie->bus->host, PEN_MISALIGNED, "a DMA of %u bytes to 0x%llx", bytes,
                         (unsigned long long)to);
    PEN_ACCESS_TRY(pen_check_range(&pcie->bus->host, "the small windows", to, bytes,
                                   (uint64_t)PEN_SMALL_WINDOWS << PEN_SMALL_WINDOW_BITS));
    uint8_t chunk[DMA_CHUNK_BYTES];
    for (uint32_t done = 0, part; done < bytes; done += part) {
        part = PEN_MIN(bytes - done, DMA_CHUNK_BYTES - (uint32_t)((to + done) % DMA_CHUNK_BYTES));
        PEN_ACCESS_TRY(access_host(pcie, &pcie->bus->host, from + done, &(pen_transfer){.bytes = part, .into = chunk}));
        PEN_ACCESS_TRY(
            pen_pcie_access(pcie, &(pen_transfer){.address = PEN_SIM_BAR0 + to + done, .bytes = part, .from = chunk}));
    }
    dma[DMA_BYTES / 4] = 0; // tells the host that it is done
    return PEN_ACCESS_DONE;
}

pen_access pen_pcie_access_controller(pen_pcie *pcie, const pen_transfer *transfer) {
    PEN_ACCESS_TRY(pen_check_register(&pcie->bus->host, transfer->address, transfer->bytes));
    uint64_t dma = transfer->address - DMA_BASE, iatu = transfer->address - PEN_BAR2_IATU;
    if (dma < sizeof pcie->dma) {
        pen_transfer_copy(transfer, &pcie->dma[dma / 4]);
        bool rung = transfer->from && dma == DMA_DOORBELL && pcie->dma[DMA_DOORBELL / 4] & 1;
        return rung ? run_dma(pcie) : PEN_ACCESS_DONE;
    }
    if (iatu / PEN_IATU_STRIDE >= PEN_IATU_REGIONS || iatu % PEN_IATU_STRIDE / 4 >= PEN_IATU_WORDS)
        return pen_fault(&pcie->bus->host, PEN_UNSUPPORTED, "offset 0x%x of BAR 2", (uint32_t)transfer->address);
    pen_transfer_copy(transfer, &pcie->iatu[iatu / PEN_IATU_STRIDE][iatu % PEN_IATU_STRIDE / 4]);
    return PEN_ACCESS_DONE;
}
