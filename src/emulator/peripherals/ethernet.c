// Ethernet tiles, as far as clients touch them when they open a chip: L1, holding what the base firmware leaves there
// when no cable is in, and the reset registers. Their cores do not run.
#include "emulator/peripherals/ethernet.h"
#include "emulator/noc/niu.h"

// The firmware's boot results, in L1.
enum { POSTCODE = 0x7CC00, PORT_STATUS = 0x7CC04, HEARTBEAT = 0x7CC70, FIRMWARE_VERSION = 0x7CFBC };
#define POSTCODE_INIT_PASSED 0xC0DEA000U
enum { PORT_DOWN = 2, VERSION_1_6_0 = 0x010600 };

#define RESET_PC(core) (0xFFB14000U + 8 * (core))
#define RESET_BIT(core) (1U << (11 + (core)))
#define INTERRUPT_MODES 0xFFB14020U
enum { CORES = 2, INTERRUPTS = 5 };

static void boot(pen_ethernet *tile) {
    tile->booted = true;
    tile->soft_reset = RESET_BIT(0) | RESET_BIT(1);
    tile->l1[POSTCODE / 4] = POSTCODE_INIT_PASSED;
    tile->l1[PORT_STATUS / 4] = PORT_DOWN;
    tile->l1[FIRMWARE_VERSION / 4] = VERSION_1_6_0;
}

// With no reset pc, a core that is released goes back to the base firmware.
static pen_access check_no_program_starts(const pen_agent *who, pen_ethernet *tile) {
    tile->soft_reset &= RESET_BIT(0) | RESET_BIT(1);
    for (unsigned core = 0; core < CORES; core++)
        if (!(tile->soft_reset & RESET_BIT(core)) && tile->reset_pcs[core])
            return pen_fault(who, PEN_UNSUPPORTED, "the cores of Ethernet tiles are not emulated");
    return PEN_ACCESS_DONE;
}

static pen_access serve(void *tiles, const pen_agent *who, pen_node node, const pen_transfer *transfer) {
    pen_ethernet *tile = (pen_ethernet *)tiles + node.index;
    if (!tile->booted)
        boot(tile);
    uint64_t address = transfer->address;
    if (address < PEN_LOCAL_BASE) {
        PEN_ACCESS_TRY(pen_check_range(who, "an Ethernet tile's L1", address, transfer->bytes, sizeof tile->l1));
        pen_transfer_copy(transfer, (uint8_t *)tile->l1 + address);
        tile->l1[HEARTBEAT / 4] += address == HEARTBEAT && transfer->into;
        return PEN_ACCESS_DONE;
    }
    if (address <= UINT32_MAX && pen_niu_owns((uint32_t)address))
        return pen_niu_serve_identity(who, pen_niu_noc((uint32_t)address), node.noc0, address % PEN_NIU_STRIDE,
                                      transfer);
    PEN_ACCESS_TRY(pen_check_register(who, address, transfer->bytes));
    if (address == RESET_PC(0) || address == RESET_PC(1)) {
        pen_transfer_copy(transfer, &tile->reset_pcs[address == RESET_PC(1)]);
        return PEN_ACCESS_DONE;
    }
    if (address - INTERRUPT_MODES < INTERRUPTS * sizeof(uint32_t)) {
        uint32_t mode = 0; // off
        pen_transfer_copy(transfer, &mode);
        return mode ? pen_fault(who, PEN_UNSUPPORTED, "an Ethernet tile's interrupts are not emulated")
                    : PEN_ACCESS_DONE;
    }
    if (address != PEN_SOFT_RESET)
        return pen_fault(who, PEN_UNSUPPORTED, "address 0x%llx of an Ethernet tile", (unsigned long long)address);
    pen_transfer_copy(transfer, &tile->soft_reset);
    return check_no_program_starts(who, tile);
}

void pen_ethernet_attach(pen_ethernet tiles[PEN_ETHERNET_TILES], pen_emu_bus *bus) {
    bus->devices[PEN_GRID_ETHERNET] = (pen_bus_device){.state = tiles, .serve = serve};
}
