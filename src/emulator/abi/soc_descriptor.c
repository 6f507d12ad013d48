// Writes the soc_descriptor.yaml that the vendor's clients look for beside a libttsim library: the whole floor plan, in
// NoC 0 coordinates.
#include <stdio.h>
#include <stdlib.h>

#include "emulator/chip/chip.h"

// Ethernet tiles are given as plain routers, so that clients load no firmware onto cores that would not run it.
static pen_grid_kind kind_shown_at(unsigned x, unsigned y) {
    pen_grid_kind kind = pen_grid_kind_at((pen_grid_xy){(uint8_t)x, (uint8_t)y});
    return kind == PEN_GRID_ETHERNET ? PEN_GRID_ROUTER : kind;
}

static void print_tiles(FILE *file, const char *key, pen_grid_kind kind) {
    fprintf(file, "%s: [", key);
    for (unsigned y = 0; y < PEN_GRID_HEIGHT; y++)
        for (unsigned x = 0; x < PEN_GRID_WIDTH; x++)
            if (kind_shown_at(x, y) == kind)
                fprintf(file, "%u-%u, ", x, y);
    fprintf(file, "]\n");
}

static void print_dram(FILE *file) {
    fprintf(file, "dram:\n");
    for (unsigned bank = 0; bank < PEN_GRID_BANKS; bank++) {
        fprintf(file, "  - [");
        for (unsigned i = 0; i < PEN_GRID_ENDPOINTS; i++)
            fprintf(file, "%u-%u, ", pen_grid_endpoint_noc0(bank, i).x, pen_grid_endpoint_noc0(bank, i).y);
        fprintf(file, "]\n");
    }
}

// tt-metal's part: the endpoint that it is to use on each NoC.
static void print_dram_views(FILE *file) {
    fprintf(file, "dram_view_size: %llu\ndram_views:\n", PEN_BANK_USABLE_BYTES);
    for (unsigned bank = 0; bank < PEN_GRID_BANKS; bank++)
        fprintf(file, "  - {channel: %u, eth_endpoint: [2, 1], worker_endpoint: [2, 1], address_offset: 0}\n", bank);
}

static void print_mirror(FILE *file, const char *key, unsigned size) {
    fprintf(file, "%s: [", key);
    while (size-- > 0)
        fprintf(file, "%u, ", size);
    fprintf(file, "]\n");
}

int main(int argc, char **argv) {
    FILE *file = argc == 2 ? fopen(argv[1], "w") : NULL;
    if (!file) {
        fprintf(stderr, "usage: %s FILE, which must be writable\n", argv[0]);
        return EXIT_FAILURE;
    }
    fprintf(file, "# Generated from hw/grid.h by src/emulator/abi/soc_descriptor.c.\narch_name: BLACKHOLE\n");
    fprintf(file, "grid: {x_size: %d, y_size: %d}\n", PEN_GRID_WIDTH, PEN_GRID_HEIGHT);
    print_tiles(file, "functional_workers", PEN_GRID_TENSIX);
    print_tiles(file, "arc", PEN_GRID_ARC);
    print_tiles(file, "pcie", PEN_GRID_PCIE);
    print_tiles(file, "security", PEN_GRID_SECURITY);
    print_tiles(file, "l2cpu", PEN_GRID_L2CPU);
    print_tiles(file, "router_only", PEN_GRID_ROUTER);
    print_tiles(file, "eth", PEN_GRID_ETHERNET);
    print_dram(file);
    print_dram_views(file);
    print_mirror(file, "noc0_x_to_noc1_x", PEN_GRID_WIDTH);
    print_mirror(file, "noc0_y_to_noc1_y", PEN_GRID_HEIGHT);
    fprintf(file, "worker_l1_size: %u\neth_l1_size: %d\ndram_bank_size: %llu\n", PEN_L1_BYTES, PEN_ETHERNET_L1_BYTES,
            PEN_BANK_USABLE_BYTES);
    fprintf(file, "features:\n  noc: {translation_id_enabled: true}\n"
                  "  unpacker: {version: 2, inline_srca_trans_without_srca_trans_instr: true}\n"
                  "  math: {dst_size_alignment: 32768}\n  packer: {version: 2}\n  overlay: {version: 2}\n");
    return fclose(file) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
