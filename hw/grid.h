// The floor plan, and the four ways to name a tile (BlackholeA0/NoC/Coordinates.md):
//   NoC 0       its place on the die, from the top left
//   NoC 1       the same, from the bottom right
//   translated  what software writes into a NoC request; harvested columns and banks come last
//   logical     the n-th working column and row, or the n-th working bank and one of its endpoints
#ifndef PEN_HW_GRID_H
#define PEN_HW_GRID_H

#include <stdbool.h>
#include <stdint.h>

enum {
    PEN_GRID_WIDTH = 17,
    PEN_GRID_HEIGHT = 12,
    PEN_GRID_COLUMNS = 14, // of Tensix tiles
    PEN_GRID_ROWS = 10,
    PEN_GRID_FIRST_ROW_Y = 2,
    PEN_GRID_ETHERNET_Y = 1,
    PEN_GRID_ARC_X = 8, // ARC is in row 0; the L2CPU and security tiles share its column
    PEN_GRID_SECURITY_Y = 2,
    PEN_GRID_PCIE0_X = 2,
    PEN_GRID_PCIE1_X = 11,
    PEN_GRID_WEST_DRAM_X = 0, // banks 0 to 3
    PEN_GRID_EAST_DRAM_X = 9, // banks 4 to 7
    PEN_GRID_BANKS = 8,
    PEN_GRID_BANKS_PER_SIDE = 4,
    PEN_GRID_ENDPOINTS = 3, // tiles that reach one bank
    PEN_GRID_ALL_COLUMNS = 0x3fff,
    PEN_GRID_ALL_BANKS = 0xff,
};

// Where translation puts the tiles that are not Tensix.
enum {
    PEN_TRANSLATED_DRAM_X = 17, // and 18
    PEN_TRANSLATED_DRAM_Y = 12, // to 23
    PEN_TRANSLATED_PCIE_X = 19, // whichever PCIe tile faces the host
    PEN_TRANSLATED_PCIE_Y = 24,
};

#define PEN_BANK_BYTES 0x100000000ull
#define PEN_BANK_USABLE_BYTES 0xff000000ull // the last 16 MiB of an endpoint's addresses are its registers

typedef struct {
    uint8_t x, y;
} pen_grid_xy;

typedef struct {
    uint16_t columns; // working Tensix columns as telemetry gives them: bit i is pen_grid_die_column_x(i)
    uint8_t banks;    // working DRAM banks
    uint8_t pcie;     // the PCIe tile that faces the host: 0 on p150, 1 on p100
} pen_harvest;

typedef enum {
    PEN_GRID_ROUTER, // nothing but a router
    PEN_GRID_TENSIX,
    PEN_GRID_DRAM,
    PEN_GRID_PCIE,
    PEN_GRID_ARC,
    PEN_GRID_ETHERNET,
    PEN_GRID_L2CPU,
    PEN_GRID_SECURITY,
} pen_grid_kind;

// NoC 0 to NoC 1 coordinates, and back.
static inline pen_grid_xy pen_grid_mirror(pen_grid_xy at) {
    return (pen_grid_xy){(uint8_t)(PEN_GRID_WIDTH - 1 - at.x), (uint8_t)(PEN_GRID_HEIGHT - 1 - at.y)};
}

static inline bool pen_grid_is_tensix_x(unsigned x) {
    return x > PEN_GRID_WEST_DRAM_X && x < PEN_GRID_WIDTH && x != PEN_GRID_ARC_X && x != PEN_GRID_EAST_DRAM_X;
}

static inline pen_grid_kind pen_grid_kind_at(pen_grid_xy noc0) {
    enum { L2CPU_ROWS = 1 << 3 | 1 << 5 | 1 << 7 | 1 << 9 };
    if (noc0.x == PEN_GRID_WEST_DRAM_X || noc0.x == PEN_GRID_EAST_DRAM_X)
        return PEN_GRID_DRAM;
    if (noc0.x == PEN_GRID_ARC_X) {
        if (noc0.y == 0)
            return PEN_GRID_ARC;
        if (noc0.y == PEN_GRID_SECURITY_Y)
            return PEN_GRID_SECURITY;
        return L2CPU_ROWS >> noc0.y & 1 ? PEN_GRID_L2CPU : PEN_GRID_ROUTER;
    }
    if (noc0.y == 0)
        return noc0.x == PEN_GRID_PCIE0_X || noc0.x == PEN_GRID_PCIE1_X ? PEN_GRID_PCIE : PEN_GRID_ROUTER;
    return noc0.y == PEN_GRID_ETHERNET_Y ? PEN_GRID_ETHERNET : PEN_GRID_TENSIX;
}

static inline uint8_t pen_grid_host_pcie_x(pen_harvest harvest) {
    return harvest.pcie ? PEN_GRID_PCIE1_X : PEN_GRID_PCIE0_X;
}

// Tensix columns.

// The X of the n-th Tensix column, which skips 8 and 9. Of a logical column, this is its translated X under any mask.
static inline uint8_t pen_grid_column_x(unsigned column) {
    return (uint8_t)(column + 1 < PEN_GRID_ARC_X ? column + 1 : column + 3);
}

// The reverse, for an X that passes pen_grid_is_tensix_x.
static inline unsigned pen_grid_x_column(unsigned x) {
    return x < PEN_GRID_ARC_X ? x - 1 : x - 3;
}

// The torus is folded, so neighbours on the die alternate between its two ends: 1, 16, 2, 15, ...
static inline uint8_t pen_grid_die_column_x(unsigned bit) {
    return (uint8_t)(bit % 2 ? PEN_GRID_WIDTH - 1 - bit / 2 : 1 + bit / 2);
}

static inline bool pen_grid_column_works(pen_harvest harvest, unsigned noc0_x) {
    unsigned bit = noc0_x < PEN_GRID_ARC_X ? 2 * (noc0_x - 1) : 2 * (PEN_GRID_WIDTH - 1 - noc0_x) + 1;
    return harvest.columns >> bit & 1;
}

// The NoC 0 X of column 0 to 13 in translated order: working columns rising, then harvested ones from the far end.
static inline uint8_t pen_grid_column_noc0_x(pen_harvest harvest, unsigned column) {
    unsigned next = 0;
    for (unsigned i = 0; i < PEN_GRID_COLUMNS; i++)
        if (pen_grid_column_works(harvest, pen_grid_column_x(i)) && next++ == column)
            return pen_grid_column_x(i);
    unsigned bit = PEN_GRID_COLUMNS - 1;
    while (bit > 0 && (harvest.columns >> bit & 1 || next++ != column))
        bit--;
    return pen_grid_die_column_x(bit);
}

// DRAM. A `bank` is a physical one, 0 to 7, unless it is called logical.

static inline pen_grid_xy pen_grid_endpoint_noc0(unsigned bank, unsigned endpoint) {
    static const uint8_t rows[PEN_GRID_BANKS_PER_SIDE][PEN_GRID_ENDPOINTS] = {
        {0, 1, 11}, {2, 10, 3}, {9, 4, 8}, {5, 7, 6}};
    return (pen_grid_xy){bank < PEN_GRID_BANKS_PER_SIDE ? PEN_GRID_WEST_DRAM_X : PEN_GRID_EAST_DRAM_X,
                         rows[bank % PEN_GRID_BANKS_PER_SIDE][endpoint]};
}

// For a DRAM tile: bank * PEN_GRID_ENDPOINTS + endpoint.
static inline unsigned pen_grid_endpoint_at(pen_grid_xy noc0) {
    unsigned i = noc0.x == PEN_GRID_WEST_DRAM_X ? 0 : PEN_GRID_BANKS_PER_SIDE * PEN_GRID_ENDPOINTS;
    while (pen_grid_endpoint_noc0(i / PEN_GRID_ENDPOINTS, i % PEN_GRID_ENDPOINTS).y != noc0.y)
        i++;
    return i;
}

static inline unsigned pen_grid_bank_at(pen_grid_xy noc0) {
    return pen_grid_endpoint_at(noc0) / PEN_GRID_ENDPOINTS;
}

// The physical bank behind a logical one, or PEN_GRID_BANKS if there are not so many.
static inline unsigned pen_grid_physical_bank(pen_harvest harvest, unsigned logical) {
    unsigned bank = 0;
    while (bank < PEN_GRID_BANKS && !(harvest.banks >> bank & 1 && logical-- == 0))
        bank++;
    return bank;
}

// The west bank of the n-th facing pair in translated order: whole pairs first. Firmware copes with one harvested
// bank; this is its rule, extended to any number. ttsim orders its banks as if bank 2 were harvested, so only
// translated coordinates name the same bank everywhere.
static inline unsigned pen_grid_bank_pair(pen_harvest harvest, unsigned n) {
    unsigned whole = harvest.banks & harvest.banks >> PEN_GRID_BANKS_PER_SIDE;
    for (unsigned i = 0; i < 2 * PEN_GRID_BANKS_PER_SIDE; i++) {
        unsigned pair = i % PEN_GRID_BANKS_PER_SIDE;
        bool first_pass = i < PEN_GRID_BANKS_PER_SIDE;
        if ((whole >> pair & 1) == first_pass && n-- == 0)
            return pair;
    }
    return 0;
}

// Translation. Ethernet, L2CPU and security tiles have further translated names, which Penrose does not use.

// PEN_GRID_WIDTH for an X that names nothing.
static inline uint8_t pen_grid_translate_x(pen_harvest harvest, unsigned x) {
    enum { WEST_BANKS = (1 << PEN_GRID_BANKS_PER_SIDE) - 1 };
    if (pen_grid_is_tensix_x(x))
        return pen_grid_column_noc0_x(harvest, pen_grid_x_column(x));
    if (x < PEN_GRID_WIDTH)
        return (uint8_t)x;
    if (x < PEN_TRANSLATED_PCIE_X) {
        bool west_first = (harvest.banks & WEST_BANKS) == WEST_BANKS;
        return (x == PEN_TRANSLATED_DRAM_X) == west_first ? PEN_GRID_WEST_DRAM_X : PEN_GRID_EAST_DRAM_X;
    }
    return x == PEN_TRANSLATED_PCIE_X ? pen_grid_host_pcie_x(harvest) : PEN_GRID_WIDTH;
}

// PEN_GRID_HEIGHT for a Y that names nothing.
static inline uint8_t pen_grid_translate_y(pen_harvest harvest, unsigned y) {
    if (y < PEN_TRANSLATED_DRAM_Y)
        return (uint8_t)y;
    if (y >= PEN_TRANSLATED_PCIE_Y)
        return y == PEN_TRANSLATED_PCIE_Y ? 0 : PEN_GRID_HEIGHT;
    unsigned i = y - PEN_TRANSLATED_DRAM_Y;
    return pen_grid_endpoint_noc0(pen_grid_bank_pair(harvest, i / PEN_GRID_ENDPOINTS), i % PEN_GRID_ENDPOINTS).y;
}

// Where a request sent on `noc` to a translated coordinate lands; false if that is off the grid.
static inline bool pen_grid_to_noc0(pen_harvest harvest, unsigned noc, pen_grid_xy translated, pen_grid_xy *noc0) {
    pen_grid_xy at = {pen_grid_translate_x(harvest, translated.x), pen_grid_translate_y(harvest, translated.y)};
    if (translated.y < PEN_GRID_FIRST_ROW_Y) // X is not translated in these rows, so it is that NoC's own
        at.x = noc ? pen_grid_mirror(translated).x : translated.x;
    if (at.x >= PEN_GRID_WIDTH || at.y >= PEN_GRID_HEIGHT)
        return false;
    *noc0 = at;
    return true;
}

// The usual translated name of a tile. Where that has Y < 2 and X != 8, it holds for NoC 0 alone.
static inline pen_grid_xy pen_grid_to_translated(pen_harvest harvest, pen_grid_xy noc0) {
    pen_grid_kind kind = pen_grid_kind_at(noc0);
    pen_grid_xy at = noc0;
    if (kind == PEN_GRID_TENSIX)
        at.x = pen_grid_column_x(0);
    else if (kind == PEN_GRID_DRAM)
        at = (pen_grid_xy){PEN_TRANSLATED_DRAM_X, PEN_TRANSLATED_DRAM_Y};
    else if (kind == PEN_GRID_PCIE && noc0.x == pen_grid_host_pcie_x(harvest))
        return (pen_grid_xy){PEN_TRANSLATED_PCIE_X, PEN_TRANSLATED_PCIE_Y};
    else
        return noc0;
    while (pen_grid_translate_x(harvest, at.x) != noc0.x)
        at.x++;
    while (pen_grid_translate_y(harvest, at.y) != noc0.y)
        at.y++;
    return at;
}

// False for a harvested Tensix or DRAM tile and for the idle PCIe tile. A request to one of those hangs the chip.
static inline bool pen_grid_works(pen_harvest harvest, pen_grid_xy noc0) {
    switch (pen_grid_kind_at(noc0)) {
    case PEN_GRID_TENSIX: return pen_grid_column_works(harvest, noc0.x);
    case PEN_GRID_DRAM: return harvest.banks >> pen_grid_bank_at(noc0) & 1;
    case PEN_GRID_PCIE: return noc0.x == pen_grid_host_pcie_x(harvest);
    default: return true;
    }
}

#endif
