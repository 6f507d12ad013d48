// L1, DRAM and soft reset. Everything is checked first, since a request to a tile that is not there hangs a real chip.
#include <inttypes.h>

#include "base/error.h"
#include "driver/driver.h"
#include "hw/tile.h"

static pen_status check_tile(const pen_chip *chip, pen_xy tile, pen_error *err) {
    if (pen_grid_is_tensix_x(tile.x) && pen_grid_x_column(tile.x) < chip->info.columns &&
        tile.y >= PEN_GRID_FIRST_ROW_Y && tile.y < PEN_GRID_HEIGHT)
        return PEN_OK;
    return pen_fail(err, PEN_ERR_RANGE, "(%d,%d) is not a working Tensix tile of %s", tile.x, tile.y, chip->info.name);
}

static pen_status check_l1(const pen_chip *chip, pen_xy tile, uint32_t address, size_t bytes, pen_error *err) {
    PEN_TRY(check_tile(chip, tile, err));
    if (address > PEN_L1_BYTES || bytes > PEN_L1_BYTES - address)
        return pen_fail(err, PEN_ERR_RANGE, "tile (%d,%d): %zu bytes at 0x%x overrun L1, which ends at 0x%x", tile.x,
                        tile.y, bytes, address, PEN_L1_BYTES);
    return PEN_OK;
}

static pen_status check_dram(const pen_chip *chip, uint32_t bank, uint64_t address, size_t bytes, pen_error *err) {
    const pen_chip_info *info = &chip->info;
    if (bank >= info->banks)
        return pen_fail(err, PEN_ERR_RANGE, "there is no DRAM bank %u: %s has %u", bank, info->name, info->banks);
    if (address > info->bank_bytes || bytes > info->bank_bytes - address)
        return pen_fail(err, PEN_ERR_RANGE, "%zu bytes at 0x%" PRIx64 " overrun DRAM bank %u, which ends at 0x%" PRIx64,
                        bytes, address, bank, info->bank_bytes);
    return PEN_OK;
}

pen_status pen_l1_write(pen_chip *chip, pen_xy tile, uint32_t address, const void *data, size_t bytes, pen_error *err) {
    PEN_TRY(check_l1(chip, tile, address, bytes, err));
    return pen_memory_write(chip, pen_l1_target(tile, address), data, bytes, err);
}

pen_status pen_l1_read(pen_chip *chip, pen_xy tile, uint32_t address, void *data, size_t bytes, pen_error *err) {
    PEN_TRY(check_l1(chip, tile, address, bytes, err));
    return pen_memory_read(chip, pen_l1_target(tile, address), data, bytes, err);
}

pen_status pen_dram_write(pen_chip *chip, uint32_t bank, uint64_t address, const void *data, size_t bytes,
                          pen_error *err) {
    PEN_TRY(check_dram(chip, bank, address, bytes, err));
    return pen_memory_write(chip, pen_dram_target(chip, bank, address), data, bytes, err);
}

pen_status pen_dram_read(pen_chip *chip, uint32_t bank, uint64_t address, void *data, size_t bytes, pen_error *err) {
    PEN_TRY(check_dram(chip, bank, address, bytes, err));
    return pen_memory_read(chip, pen_dram_target(chip, bank, address), data, bytes, err);
}

// Reads the register back, so that the change has landed before any access through another window.
static pen_status set_soft_reset(pen_chip *chip, pen_xy tile, uint32_t held, pen_error *err) {
    PEN_TRY(pen_register_write(chip, tile, PEN_SOFT_RESET, held, err));
    chip->tiles_taken[tile.y - PEN_GRID_FIRST_ROW_Y] |= 1u << pen_grid_x_column(tile.x);
    return pen_register_read(chip, tile, PEN_SOFT_RESET, &held, err);
}

pen_status pen_tile_stop(pen_chip *chip, pen_xy tile, pen_error *err) {
    PEN_TRY(check_tile(chip, tile, err));
    return set_soft_reset(chip, tile, PEN_SOFT_RESET_ALL_RISCS, err);
}

// The matrix unit's own bit can leave it dropping writes to Dest until the card is reset (ISA: SoftReset).
pen_status pen_tile_reset_coprocessor(pen_chip *chip, pen_xy tile, pen_error *err) {
    enum { UNPACKERS = 0x83, PACKER = 0x3c, SRC_OWNERS = 3 << 15, DEST_CONNECTION = 1 << 17 };
    PEN_TRY(pen_tile_stop(chip, tile, err));
    if (chip->transport->resets_only_riscs)
        return PEN_OK;
    uint32_t units = UNPACKERS | PACKER | SRC_OWNERS | DEST_CONNECTION;
    PEN_TRY(set_soft_reset(chip, tile, PEN_SOFT_RESET_ALL_RISCS | units, err));
    return set_soft_reset(chip, tile, PEN_SOFT_RESET_ALL_RISCS, err);
}

pen_status pen_tile_start(pen_chip *chip, pen_xy tile, const uint32_t entries[4], pen_error *err) {
    enum { TRISCS = PEN_RISC_COUNT - PEN_TRISC0 };
    for (pen_risc risc = PEN_NCRISC; risc < PEN_RISC_COUNT; risc++) {
        uint32_t entry = entries[risc - PEN_NCRISC];
        if (entry >= PEN_L1_BYTES || entry % sizeof entry)
            return pen_fail(err, PEN_ERR_RANGE, "%s cannot start at 0x%x, which is not a word of L1",
                            pen_risc_name(risc), entry);
    }
    PEN_TRY(check_tile(chip, tile, err));
    PEN_TRY(pen_register_write(chip, tile, PEN_NCRISC_RESET_PC, entries[0], err));
    PEN_TRY(pen_register_write(chip, tile, PEN_NCRISC_RESET_PC_OVERRIDE, 1, err));
    for (unsigned trisc = 0; trisc < TRISCS; trisc++)
        PEN_TRY(pen_register_write(chip, tile, PEN_TRISC_RESET_PC(trisc), entries[1 + trisc], err));
    PEN_TRY(pen_register_write(chip, tile, PEN_TRISC_RESET_PC_OVERRIDE, (1u << TRISCS) - 1, err));
    return set_soft_reset(chip, tile, 0, err);
}

pen_status pen_tile_running(pen_chip *chip, pen_xy tile, uint32_t *cores, pen_error *err) {
    uint32_t held;
    PEN_TRY(check_tile(chip, tile, err));
    PEN_TRY(pen_register_read(chip, tile, PEN_SOFT_RESET, &held, err));
    *cores = 0;
    for (pen_risc risc = PEN_BRISC; risc < PEN_RISC_COUNT; risc++)
        if (!(held & PEN_SOFT_RESET_BIT(risc)))
            *cores |= 1u << risc;
    return PEN_OK;
}

pen_status pen_check_no_strangers(pen_chip *chip, pen_error *err) {
    const pen_chip_info *info = &chip->info;
    for (uint32_t row = 0; row < info->rows; row++)
        for (uint32_t column = 0; column < info->columns; column++) {
            pen_xy tile = {info->column_x[column], info->row_y[row]};
            uint32_t running = 0;
            if (!(chip->tiles_taken[row] >> column & 1))
                PEN_TRY(pen_tile_running(chip, tile, &running, err));
            if (running)
                return pen_fail(err, PEN_ERR_DEVICE,
                                "tile (%d,%d) still runs an earlier program, which could write to a new host buffer; "
                                "stop it first, as pen_chip_recover does",
                                tile.x, tile.y);
        }
    return PEN_OK;
}

bool pen_chip_load(pen_chip *chip, pen_load *load) {
    return chip->transport->ops->load && chip->transport->ops->load(chip->transport, load);
}

void pen_chip_watch_spans(pen_chip *chip, pen_span_watcher *watcher, void *context) {
    if (chip->transport->ops->watch_spans)
        chip->transport->ops->watch_spans(chip->transport, watcher, context);
}

bool pen_chip_checks(pen_chip *chip) {
    return chip->transport->ops->checks && chip->transport->ops->checks(chip->transport);
}

pen_status pen_chip_guard(pen_chip *chip, const pen_guard *guards, size_t count, pen_error *err) {
    return pen_chip_checks(chip) ? chip->transport->ops->guard(chip->transport, guards, count, err) : PEN_OK;
}

pen_status pen_chip_clock(pen_chip *chip, uint64_t *cycles, pen_error *err) {
    pen_xy tile = {chip->info.column_x[0], chip->info.row_y[0]};
    uint32_t before, low, high;
    PEN_TRY(pen_register_read(chip, tile, PEN_WALL_CLOCK_HIGH, &before, err));
    PEN_TRY(pen_register_read(chip, tile, PEN_WALL_CLOCK_LOW, &low, err));
    PEN_TRY(pen_register_read(chip, tile, PEN_WALL_CLOCK_HIGH, &high, err));
    // If the low half wrapped in between, its top bit tells on which side of that it was read.
    *cycles = (uint64_t)(low >> 31 ? before : high) << 32 | low;
    return PEN_OK;
}
