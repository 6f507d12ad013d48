// Reaching any tile through the PCIe windows (BlackholeA0/PCIExpressTile/HostToDeviceTLBs.md).
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "driver/driver.h"

// Each L1 and each bank has a window to itself, so that few accesses have to aim one. All registers share one.
enum {
    REGISTER_WINDOW = 0,
    FIRST_L1_WINDOW,
    FIRST_DRAM_WINDOW = FIRST_L1_WINDOW + PEN_GRID_COLUMNS * PEN_GRID_ROWS,
};

pen_target pen_l1_target(pen_xy tile, uint32_t address) {
    unsigned index = (tile.y - PEN_GRID_FIRST_ROW_Y) * PEN_GRID_COLUMNS + pen_grid_x_column(tile.x);
    return (pen_target){FIRST_L1_WINDOW + index, tile, address};
}

pen_target pen_dram_target(const pen_chip *chip, uint32_t bank, uint64_t address) {
    unsigned first = bank < chip->transport->large_windows ? PEN_SMALL_WINDOWS : FIRST_DRAM_WINDOW;
    pen_xy endpoint = chip->info.bank_endpoints[bank][chip->info.bank_endpoint_for_noc[bank][0]];
    return (pen_target){first + bank, endpoint, address};
}

// The part of an access that lies within one aim of its window.
typedef struct {
    uint64_t offset;
    size_t bytes;
} piece;

static pen_status aim(pen_chip *chip, pen_target target, size_t bytes, piece *part, pen_error *err) {
    uint64_t window_bytes = (uint64_t)1 << pen_window_bits(target.window);
    uint64_t offset = target.address & (window_bytes - 1), base = target.address - offset;
    *part = (piece){offset, PEN_MIN(bytes, window_bytes - offset)};

    PEN_TRY(pen_chip_check_process(chip, err));
    pen_window_aim *last = &chip->aims[target.window];
    if (last->aimed && last->address == base && last->tile.x == target.tile.x && last->tile.y == target.tile.y)
        return PEN_OK;
    pen_window_config config = {.address = base,
                                .x = target.tile.x,
                                .y = target.tile.y,
                                .ordering = target.window == REGISTER_WINDOW ? PEN_ORDER_STRICT : PEN_ORDER_DEFAULT};
    pen_status status = chip->transport->ops->aim(chip->transport, target.window, &config, err);
    *last = (pen_window_aim){status == PEN_OK, target.tile, base};
    return status;
}

static pen_status read_pieces(pen_chip *chip, pen_target target, char *data, size_t bytes, pen_error *err) {
    for (piece part; bytes; target.address += part.bytes, data += part.bytes, bytes -= part.bytes) {
        PEN_TRY(aim(chip, target, bytes, &part, err));
        PEN_TRY(chip->transport->ops->read(chip->transport, target.window, part.offset, data, part.bytes, err));
    }
    return PEN_OK;
}

static pen_status write_pieces(pen_chip *chip, pen_target target, const char *data, size_t bytes, pen_error *err) {
    for (piece part; bytes; target.address += part.bytes, data += part.bytes, bytes -= part.bytes) {
        PEN_TRY(aim(chip, target, bytes, &part, err));
        PEN_TRY(chip->transport->ops->write(chip->transport, target.window, part.offset, data, part.bytes, err));
    }
    return PEN_OK;
}

// PCIe completes a read that nobody answers with all ones. The boot status never has that value otherwise.
static pen_status check_answering(pen_chip *chip, pen_error *err) {
    uint32_t status;
    pen_target target = {REGISTER_WINDOW, PEN_ARC_TILE, PEN_ARC_BOOT_STATUS};
    PEN_TRY(read_pieces(chip, target, (char *)&status, sizeof status, err));
    if (status != UINT32_MAX)
        return PEN_OK;
    return pen_fail(err, PEN_ERR_DEVICE,
                    "%s: the card does not answer: it has hung or left the bus; run `penrose recover --reset-card`",
                    chip->transport->file);
}

pen_status pen_memory_read(pen_chip *chip, pen_target target, void *data, size_t bytes, pen_error *err) {
    static const uint32_t all_ones = UINT32_MAX;
    if (bytes == 0)
        return PEN_OK;
    size_t tail = PEN_MIN(bytes, sizeof all_ones);
    pen_status status = read_pieces(chip, target, data, bytes, err);
    if (status == PEN_OK && chip->transport->physical && memcmp((char *)data + bytes - tail, &all_ones, tail) == 0)
        status = check_answering(chip, err);
    if (status != PEN_OK)
        memset(data, 0, bytes);
    return status;
}

// With default ordering, a later write may overtake this one on the NoC, but a read may not. So a read ends each write.
pen_status pen_memory_write(pen_chip *chip, pen_target target, const void *data, size_t bytes, pen_error *err) {
    PEN_TRY(write_pieces(chip, target, data, bytes, err));
    if (!chip->transport->physical || bytes == 0)
        return PEN_OK;
    uint32_t last_word;
    target.address = (target.address + bytes - 1) / sizeof last_word * sizeof last_word;
    return pen_memory_read(chip, target, &last_word, sizeof last_word, err);
}

pen_status pen_register_read(pen_chip *chip, pen_xy tile, uint32_t address, uint32_t *value, pen_error *err) {
    return pen_memory_read(chip, (pen_target){REGISTER_WINDOW, tile, address}, value, sizeof *value, err);
}

pen_status pen_register_write(pen_chip *chip, pen_xy tile, uint32_t address, uint32_t value, pen_error *err) {
    return write_pieces(chip, (pen_target){REGISTER_WINDOW, tile, address}, (const char *)&value, sizeof value, err);
}
