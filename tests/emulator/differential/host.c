// Random programs for the PCIe tile and ARC: windows, the DMA engine, the iATU, configuration space and messages.
#include <stddef.h>

#include "assemble.h"
#include "data.h"
#include "families.h"
#include "hw/arc.h"
#include "hw/noc.h"
#include "hw/pcie.h"

// The DMA engine's channel from the host, in BAR 2.
enum { DMA_ENABLE = 0x100, DMA_DOORBELL = 0x104, DMA_SIZE = 0x11c, DMA_SOURCE = 0x120, DMA_DESTINATION = 0x128 };
enum { MAX_BYTES = 6000, GUARD_BYTES = 16 };

static const pen_grid_xy arc = {PEN_GRID_ARC_X, 0}, pcie = {PEN_TRANSLATED_PCIE_X, PEN_TRANSLATED_PCIE_Y};

static place on_bus(uint64_t address) {
    return (place){{ON_BUS, 0}, address};
}

static place pick_memory(program *p) {
    if (chance(p, 50))
        return (place){tile_at(below(p, TILES)), between(p, GUARD_BYTES, PEN_L1_BYTES - MAX_BYTES - GUARD_BYTES) & -4};
    pen_grid_xy tile = {PEN_TRANSLATED_DRAM_X + below(p, 2), PEN_TRANSLATED_DRAM_Y + below(p, 12)};
    uint64_t page = (uint64_t)below(p, PEN_BANK_USABLE_BYTES >> PEN_SMALL_WINDOW_BITS) << PEN_SMALL_WINDOW_BITS;
    return (place){tile, page + (between(p, GUARD_BYTES, 1 << 20) & -4)};
}

// Returns the bus address of the configuration's own. Window 0 is the runner's.
static uint64_t aim_window(program *p, unsigned window, pen_window_config config) {
    uint32_t words[PEN_WINDOW_WORDS];
    config.ordering = below(p, PEN_ORDER_COUNTED);
    pen_window_encode(window, &config, words);
    for (unsigned i = 0; i < PEN_WINDOW_WORDS; i++)
        host_write_word(p, BEFORE, on_bus(PEN_SIM_BAR0 + pen_window_config_offset(window) + 4 * i), words[i]);
    return window_bus_address(window, config.address);
}

static uint64_t aim_at(program *p, unsigned window, place at) {
    return aim_window(p, window, (pen_window_config){.address = at.address, .x = at.tile.x, .y = at.tile.y});
}

static unsigned pick_small_window(program *p) {
    return between(p, 1, PEN_SMALL_WINDOWS - 1);
}

static unsigned pick_window(program *p) {
    return chance(p, 40) ? between(p, PEN_SMALL_WINDOWS, PEN_WINDOWS - 1) : pick_small_window(p);
}

static void observe_around(program *p, place at, uint32_t bytes) {
    at.address -= GUARD_BYTES;
    observe(p, BEFORE, at, bytes + 2 * GUARD_BYTES, "memory, with 16 bytes on either side");
}

static void write_through_window(program *p) {
    place at = pick_memory(p);
    at.address += below(p, 4);
    uint32_t bytes = between(p, 1, MAX_BYTES - 4);
    host_write_noise(p, BEFORE, on_bus(aim_at(p, pick_window(p), at)), bytes);
    observe_around(p, at, bytes);
    observe(p, BEFORE, on_bus(aim_at(p, pick_window(p), at)), bytes, "memory, through another window");
}

static void write_to_rectangle(program *p) {
    pen_grid_xy a = tile_at(below(p, TILES)), b = tile_at(below(p, TILES));
    pen_window_config config = {.address = between(p, GUARD_BYTES, PEN_L1_BYTES / 2),
                                .x = PEN_MAX(a.x, b.x),
                                .y = PEN_MAX(a.y, b.y),
                                .x_start = PEN_MIN(a.x, b.x),
                                .y_start = PEN_MIN(a.y, b.y),
                                .multicast = 1};
    uint32_t bytes = between(p, 1, 100);
    host_write_noise(p, BEFORE, on_bus(aim_window(p, pick_small_window(p), config)), bytes);
    for (unsigned i = 0; i < TILES; i++)
        observe_around(p, (place){tile_at(i), config.address}, bytes);
}

static void copy_by_dma(program *p) {
    place to = pick_memory(p);
    uint32_t bytes = 4 * between(p, 1, MAX_BYTES / 4), from = 4 * below(p, (HOST_MEMORY_BYTES - MAX_BYTES) / 4);
    host_write_noise(p, BEFORE, (place){{IN_HOST_MEMORY, 0}, from}, bytes);
    uint32_t destination = aim_at(p, pick_small_window(p), to) - PEN_SIM_BAR0;
    const uint32_t writes[][2] = {{DMA_ENABLE, 1},
                                  {DMA_SIZE, bytes},
                                  {DMA_SOURCE, from},
                                  {DMA_SOURCE + 4, 0},
                                  {DMA_DESTINATION, destination},
                                  {DMA_DESTINATION + 4, 0},
                                  {DMA_DOORBELL, 1}};
    for (unsigned i = 0; i < PEN_COUNT(writes); i++)
        host_write_word(p, BEFORE, on_bus(PEN_SIM_BAR2 + writes[i][0]), writes[i][1]);
    host_await(p, BEFORE, on_bus(PEN_SIM_BAR2 + DMA_SIZE), 0);
    observe(p, BEFORE, on_bus(PEN_SIM_BAR2 + writes[below(p, PEN_COUNT(writes))][0]), 4, "a DMA register");
    observe_around(p, to, bytes);
}

// A window onto the PCIe tile leads back to the host, through an iATU region or past it.
static void loop_through_iatu(program *p) {
    enum { REGION_BYTES = 0x1000 };
    uint64_t registers = PEN_SIM_BAR2 + PEN_BAR2_IATU + PEN_IATU_STRIDE * below(p, PEN_IATU_REGIONS);
    uint32_t high = below(p, 4), base = REGION_BYTES * below(p, 8), target = REGION_BYTES * between(p, 8, 15);
    const uint32_t writes[][2] = {{PEN_IATU_BASE_LOW, base},
                                  {PEN_IATU_BASE_HIGH, high},
                                  {PEN_IATU_LIMIT_LOW, base + REGION_BYTES - 1},
                                  {PEN_IATU_LIMIT_HIGH, high},
                                  {PEN_IATU_TARGET_LOW, target},
                                  {PEN_IATU_TARGET_HIGH, 0},
                                  {PEN_IATU_CONTROL_1, PICK(p, 0, PEN_IATU_CONTROL_1_WIDE)},
                                  {PEN_IATU_CONTROL_3, 0},
                                  {PEN_IATU_CONTROL_2, PEN_IATU_CONTROL_2_ENABLE}};
    for (unsigned i = 0; i < PEN_COUNT(writes); i++)
        host_write_word(p, BEFORE, on_bus(registers + writes[i][0]), writes[i][1]);
    observe(p, BEFORE, on_bus(registers + ONE_OF(p, writes)[0]), 4, "an iATU register");

    uint64_t route = below(p, PEN_HOST_ROUTES);
    place at = {pcie, route << PEN_HOST_ROUTE_SHIFT | (uint64_t)high << 32 | (base + below(p, REGION_BYTES / 2))};
    if (route < PEN_HOST_ROUTE_IATU)
        at.address &= ~(0xffull << 32);
    uint32_t bytes = between(p, 1, REGION_BYTES / 2);
    host_write_noise(p, BEFORE, at, bytes);
    observe(p, BEFORE, at, bytes, "host memory, through the chip");
    observe(p, BEFORE, (place){{IN_HOST_MEMORY, 0}, 0}, HOST_MEMORY_BYTES, "host memory");
    host_write_word(p, BEFORE, on_bus(registers + PEN_IATU_CONTROL_2), 0);
}

// Writing to a BAR and reading it back is how a host learns its size; the chip is then put back where it was.
static void touch_config_space(program *p) {
    static const uint64_t bars[] = {PEN_SIM_BAR0, PEN_SIM_BAR2, PEN_SIM_BAR4};
    place at = {{IN_CONFIG_SPACE, 0}, 4 * below(p, PEN_PCI_HEADER_BYTES / 4)};
    observe(p, BEFORE, at, 4, "configuration space");
    bool is_bar = at.address >= PEN_PCI_BAR0 && at.address < PEN_PCI_BAR4 + 8;
    if (!is_bar && at.address != PEN_PCI_COMMAND && at.address != PEN_PCI_HEADER && at.address != PEN_PCI_INTERRUPT)
        return;
    host_write_word(p, BEFORE, at, awkward_integer(p));
    observe(p, BEFORE, at, 4, "configuration space, after a write");
    if (is_bar)
        host_write_word(p, BEFORE, at, bars[(at.address - PEN_PCI_BAR0) / 8] >> 8 * (at.address % 8));
}

static void read_identities(program *p) {
    enum { ARC_NIU0 = 0x80050000, ARC_NIU1 = 0x80058000 };
    uint32_t offset = PICK(p, PEN_NOC_NODE_ID, PEN_NIU_CFG_0);
    observe(p, BEFORE, on_bus(PEN_SIM_BAR0 + PICK(p, PEN_BAR0_NIU0, PEN_BAR0_NIU1) + offset), 4, "the PCIe tile's NIU");
    observe(p, BEFORE, (place){arc, PICK(p, ARC_NIU0, ARC_NIU1) + offset}, 4, "ARC's NIU");
    observe(p, BEFORE, (place){arc, PEN_ARC_BOOT_STATUS}, 4, "ARC's boot status");
    observe(p, BEFORE, (place){tile_at(below(p, TILES)), PEN_SOFT_RESET}, 4, "soft reset");
    place scratch = {arc, PEN_ARC_SCRATCH(between(p, 3, 10))};
    host_write_word(p, BEFORE, scratch, random_word(p));
    observe(p, BEFORE, scratch, 4, "ARC's scratch register");
}

void generate_host(program *p) {
    static void (*const actions[])(program *) = {write_through_window, write_through_window, write_to_rectangle,
                                                 copy_by_dma,          loop_through_iatu,    touch_config_space,
                                                 read_identities};
    memset(p->claimed, true, sizeof p->claimed);
    for (unsigned count = between(p, 1, 8); count; count--)
        PART(p) {
            ONE_OF(p, actions)(p);
        }
    run_cores(p);
}
