// Which tiles a board has, and where a NoC coordinate leads on it.
#ifndef PEN_EMULATOR_BOARD_H
#define PEN_EMULATOR_BOARD_H

#include "hw/grid.h"
#include "hw/noc.h"
#include "penrose/status.h"

enum { PEN_ETHERNET_TILES = 14, PEN_COORD_LIMIT = 32 };

enum {
    PEN_NODE_HARVESTED = PEN_GRID_SECURITY + 1,
    PEN_NODE_OFF_GRID,
};

typedef struct {
    uint8_t kind;  // a pen_grid_kind, or one of the two above
    uint8_t index; // of the Tensix tile, DRAM bank or Ethernet tile
    pen_grid_xy noc0;
} pen_node;

// What may be wrong with a card.
typedef enum {
    PEN_BOARD_SOUND,
    PEN_BOARD_NO_POWER_CABLE,
    PEN_BOARD_WEAK_DRAM,        // the last bank fails its memory test, until it has been retrained twice
    PEN_BOARD_BROKEN_DRAM,      // it fails for good
    PEN_BOARD_BAD_FIRST_UNPACK, // each tile's first UNPACR gives wrong values (erratum SYS-3628)
    PEN_BOARD_REPORTED_HANGS,   // those of tt-metal 56073 and 52270; only the checker can tell when they might
} pen_board_fault;

typedef struct {
    pen_harvest harvest;
    pen_board_fault fault;
    uint32_t type;                                                   // of PEN_BOARDS
    uint32_t firmware;                                               // as telemetry gives it
    uint32_t ethernet;                                               // mask of working Ethernet tiles
    uint32_t tensix_xs;                                              // mask of the NoC 0 X of working Tensix columns
    pen_node nodes[PEN_NOC_COUNT][PEN_COORD_LIMIT][PEN_COORD_LIMIT]; // by translated Y and X
} pen_board;

// `name` is as in pen_emu_options.
pen_status pen_board_init(pen_board *board, const char *name, pen_error *err);

// `xy` is a translated PEN_NOC_XY.
static inline pen_node pen_board_node(const pen_board *board, unsigned noc, uint32_t xy) {
    if (PEN_NOC_X(xy) >= PEN_COORD_LIMIT || PEN_NOC_Y(xy) >= PEN_COORD_LIMIT)
        return (pen_node){.kind = PEN_NODE_OFF_GRID};
    return board->nodes[noc][PEN_NOC_Y(xy)][PEN_NOC_X(xy)];
}

// Tensix tiles are numbered by their place on the die, harvested ones included.
enum { PEN_TILES = PEN_GRID_COLUMNS * PEN_GRID_ROWS };

static inline unsigned pen_tile_index(unsigned noc0_x, unsigned row) {
    return row * PEN_GRID_COLUMNS + pen_grid_x_column(noc0_x);
}

#endif
