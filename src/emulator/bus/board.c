#include "emulator/bus/board.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "hw/arc.h"

enum { FIRMWARE_18_5 = PEN_ARC_VERSION(18, 5), FIRMWARE_19_5 = PEN_ARC_VERSION(19, 5) };
enum { P150_ETHERNET = 0xFFF, TRANSLATED_ETHERNET_X = 20, TRANSLATED_ETHERNET_Y = 25 };

// Which parts are harvested differs from card to card. These lose inner ones, so that translation matters.
static const struct {
    const char *name;
    pen_harvest harvest;
    uint32_t type, firmware, ethernet;
} models[] = {
    {"p150-140", {PEN_GRID_ALL_COLUMNS, PEN_GRID_ALL_BANKS, 0}, PEN_BOARD_p150a, FIRMWARE_18_5, P150_ETHERNET},
    {"p150", {0x3DEF, PEN_GRID_ALL_BANKS, 0}, PEN_BOARD_p150a, FIRMWARE_19_5, P150_ETHERNET},
    {"p100", {0x3B7F, 0xFB, 1}, PEN_BOARD_p100a, FIRMWARE_19_5, 0},
};

// Each comes with a version of the firmware that shows it.
static const struct {
    const char *suffix;
    pen_board_fault fault;
    uint32_t firmware;
} faults[] = {
    {",fault=power-cable", PEN_BOARD_NO_POWER_CABLE, PEN_ARC_VERSION(19, 8)},
    {",fault=weak-dram", PEN_BOARD_WEAK_DRAM, PEN_ARC_VERSION(19, 7)},
    {",fault=broken-dram", PEN_BOARD_BROKEN_DRAM, PEN_ARC_VERSION(19, 7)},
    {",fault=first-unpack", PEN_BOARD_BAD_FIRST_UNPACK, PEN_ARC_VERSION(19, 7)},
    {",fault=reported-hangs", PEN_BOARD_REPORTED_HANGS, FIRMWARE_19_5},
};

// Reads "KEY=MASK" and moves past it. False if `*text` holds anything else, or a mask that is empty or too wide.
static bool parse_mask(const char **text, const char *key, unsigned all, unsigned *mask) {
    size_t length = strlen(key);
    if (strncmp(*text, key, length) != 0 || !isdigit((unsigned char)(*text)[length]))
        return false;
    char *end;
    unsigned long value = strtoul(*text + length, &end, 0);
    if (value == 0 || value > all || (*end != ',' && *end != '\0'))
        return false;
    *mask = (unsigned)value;
    *text = end + (*end == ',');
    return true;
}

static bool parse_masks(const char *text, const char *end, pen_harvest *harvest) {
    unsigned columns = harvest->columns, banks = harvest->banks;
    do {
        if (!parse_mask(&text, "columns=", PEN_GRID_ALL_COLUMNS, &columns) &&
            !parse_mask(&text, "banks=", PEN_GRID_ALL_BANKS, &banks))
            return false;
    } while (text < end);
    harvest->columns = (uint16_t)columns;
    harvest->banks = (uint8_t)banks;
    return true;
}

// Ethernet tiles alternate between the ends of their row, as Tensix columns do.
static pen_grid_xy ethernet_noc0(unsigned index) {
    return (pen_grid_xy){pen_grid_die_column_x(index), PEN_GRID_ETHERNET_Y};
}

static pen_node node_at(const pen_board *board, pen_grid_xy noc0) {
    pen_node node = {.kind = pen_grid_kind_at(noc0), .noc0 = noc0};
    bool works = pen_grid_works(board->harvest, noc0);
    if (node.kind == PEN_GRID_TENSIX) {
        node.index = (uint8_t)pen_tile_index(noc0.x, noc0.y - PEN_GRID_FIRST_ROW_Y);
    } else if (node.kind == PEN_GRID_DRAM) {
        node.index = (uint8_t)pen_grid_bank_at(noc0);
    } else if (node.kind == PEN_GRID_ETHERNET) {
        while (ethernet_noc0(node.index).x != noc0.x)
            node.index++;
        works = board->ethernet != 0; // as on ttsim, the two that are switched off still answer
    }
    if (!works)
        node.kind = PEN_NODE_HARVESTED;
    return node;
}

static pen_node translate(const pen_board *board, unsigned noc, pen_grid_xy translated) {
    if (translated.y == TRANSLATED_ETHERNET_Y && translated.x >= TRANSLATED_ETHERNET_X)
        return node_at(board, ethernet_noc0(translated.x - TRANSLATED_ETHERNET_X));
    pen_grid_xy noc0;
    if (!pen_grid_to_noc0(board->harvest, noc, translated, &noc0))
        return (pen_node){.kind = PEN_NODE_OFF_GRID};
    return node_at(board, noc0);
}

static bool parse_model(pen_board *board, const char *name, size_t length) {
    size_t found = 0;
    while (found < PEN_COUNT(models) &&
           (strlen(models[found].name) != length || strncmp(models[found].name, name, length) != 0))
        found++;
    size_t model = found % PEN_COUNT(models); // masks harvest the whole chip, which is first
    board->harvest = models[model].harvest;
    board->type = models[model].type;
    board->firmware = models[model].firmware;
    board->ethernet = models[model].ethernet;
    return found < PEN_COUNT(models) || parse_masks(name, name + length, &board->harvest);
}

static pen_status parse_fault(pen_board *board, const char *suffix, pen_error *err) {
    for (size_t i = 0; i < PEN_COUNT(faults); i++)
        if (strcmp(faults[i].suffix, suffix) == 0) {
            board->fault = faults[i].fault;
            board->firmware = faults[i].firmware;
            return PEN_OK;
        }
    return pen_fail(err, PEN_ERR_ARGUMENT,
                    "a board cannot have \"%s\": the faults are power-cable, weak-dram, broken-dram, first-unpack and "
                    "reported-hangs",
                    suffix + 1);
}

pen_status pen_board_init(pen_board *board, const char *name, pen_error *err) {
    const char *suffix = strstr(name, ",fault=");
    if (!parse_model(board, name, suffix ? (size_t)(suffix - name) : strlen(name)))
        return pen_fail(err, PEN_ERR_ARGUMENT,
                        "there is no board \"%s\": use p100, p150, p150-140, or masks of the working parts, up to "
                        "columns=0x3fff,banks=0xff",
                        name);
    board->fault = PEN_BOARD_SOUND;
    if (suffix)
        PEN_TRY(parse_fault(board, suffix, err));

    board->tensix_xs = 0;
    for (unsigned bit = 0; bit < PEN_GRID_COLUMNS; bit++)
        board->tensix_xs |= (board->harvest.columns >> bit & 1U) << pen_grid_die_column_x(bit);
    for (unsigned noc = 0; noc < PEN_NOC_COUNT; noc++)
        for (unsigned y = 0; y < PEN_COORD_LIMIT; y++)
            for (unsigned x = 0; x < PEN_COORD_LIMIT; x++)
                board->nodes[noc][y][x] = translate(board, noc, (pen_grid_xy){(uint8_t)x, (uint8_t)y});
    return PEN_OK;
}
