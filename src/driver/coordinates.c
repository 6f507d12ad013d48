// The floor plan of an open chip, for callers.
#include "base/error.h"
#include "driver/driver.h"

_Static_assert((int)PEN_CHIP_WIDTH == PEN_GRID_WIDTH && (int)PEN_CHIP_HEIGHT == PEN_GRID_HEIGHT &&
                   (int)PEN_MAX_COLUMNS == PEN_GRID_COLUMNS && (int)PEN_MAX_ROWS == PEN_GRID_ROWS &&
                   (int)PEN_MAX_BANKS == PEN_GRID_BANKS && (int)PEN_BANK_ENDPOINTS == PEN_GRID_ENDPOINTS,
               "penrose/chip.h repeats these sizes");

static bool on_chip(pen_grid_xy at) {
    return at.x < PEN_GRID_WIDTH && at.y < PEN_GRID_HEIGHT;
}

pen_tile_kind pen_chip_kind_at(const pen_chip *chip, pen_xy noc0) {
    static const pen_tile_kind kinds[] = {
        [PEN_GRID_ROUTER] = PEN_KIND_NONE, [PEN_GRID_TENSIX] = PEN_KIND_TENSIX,
        [PEN_GRID_DRAM] = PEN_KIND_DRAM,   [PEN_GRID_PCIE] = PEN_KIND_PCIE,
        [PEN_GRID_ARC] = PEN_KIND_ARC,     [PEN_GRID_ETHERNET] = PEN_KIND_ETHERNET,
        [PEN_GRID_L2CPU] = PEN_KIND_L2CPU, [PEN_GRID_SECURITY] = PEN_KIND_SECURITY,
    };
    pen_grid_xy at = {noc0.x, noc0.y};
    if (!on_chip(at))
        return PEN_KIND_NONE;
    return pen_grid_works(chip->harvest, at) ? kinds[pen_grid_kind_at(at)] : PEN_KIND_DISABLED;
}

static bool to_noc0(const pen_chip *chip, pen_coords from, pen_grid_xy *at) {
    if (from == PEN_COORDS_LOGICAL) {
        if (at->x >= chip->info.columns || at->y >= chip->info.rows)
            return false;
        *at = (pen_grid_xy){chip->info.column_x[at->x], chip->info.row_y[at->y]};
    }
    if (from == PEN_COORDS_LOGICAL || from == PEN_COORDS_TRANSLATED)
        return pen_grid_to_noc0(chip->harvest, 0, *at, at);
    if (from == PEN_COORDS_NOC1)
        *at = pen_grid_mirror(*at);
    return on_chip(*at);
}

static bool from_noc0(const pen_chip *chip, pen_coords to, pen_grid_xy *at) {
    if (to == PEN_COORDS_LOGICAL && pen_chip_kind_at(chip, (pen_xy){at->x, at->y}) != PEN_KIND_TENSIX)
        return false;
    if (to == PEN_COORDS_LOGICAL || to == PEN_COORDS_TRANSLATED)
        *at = pen_grid_to_translated(chip->harvest, *at);
    if (to == PEN_COORDS_LOGICAL)
        *at = (pen_grid_xy){(uint8_t)pen_grid_x_column(at->x), (uint8_t)(at->y - PEN_GRID_FIRST_ROW_Y)};
    if (to == PEN_COORDS_NOC1)
        *at = pen_grid_mirror(*at);
    return true;
}

pen_status pen_chip_convert(const pen_chip *chip, pen_xy tile, pen_coords from, pen_coords to, pen_xy *result,
                            pen_error *err) {
    static const char *const names[] = {"logical", "NoC 0", "NoC 1", "translated"};
    if ((unsigned)from > PEN_COORDS_TRANSLATED || (unsigned)to > PEN_COORDS_TRANSLATED)
        return pen_fail(err, PEN_ERR_ARGUMENT, "cannot convert from coordinate system %d to %d", from, to);
    pen_grid_xy at = {tile.x, tile.y};
    if (!to_noc0(chip, from, &at))
        return pen_fail(err, PEN_ERR_RANGE, "%s (%d,%d) names no tile of %s", names[from], tile.x, tile.y,
                        chip->info.name);
    if (!from_noc0(chip, to, &at))
        return pen_fail(err, PEN_ERR_RANGE, "%s (%d,%d) is not a working Tensix tile, so has no logical coordinates",
                        names[from], tile.x, tile.y);
    *result = (pen_xy){at.x, at.y};
    return PEN_OK;
}
