// Checks of what lies under the ops: the host's windows onto each memory, and the reset of the coprocessors.
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "cli/selftest/selftest.h"
#include "penrose/health.h"

// Odd, so that both ends of a write are parts of a word.
enum { PATTERN_BYTES = 1021, PATTERN_OFFSET = 3 };

typedef enum { IN_L1, IN_DRAM } memory_kind;

static pen_xy nth_tile(const pen_chip_info *info, uint32_t index) {
    return (pen_xy){info->column_x[index % info->columns], info->row_y[index / info->columns]};
}

// The middle of an L1 holds buffers only while a step runs, and the end of a bank is the last to be given to tensors.
static pen_status move(pen_chip *chip, memory_kind kind, uint32_t index, bool writes, uint8_t *data, pen_error *err) {
    const pen_chip_info *info = pen_chip_describe(chip);
    if (kind == IN_DRAM) {
        uint64_t address = info->bank_bytes - PATTERN_BYTES - PATTERN_OFFSET - 1;
        return writes ? pen_dram_write(chip, index, address, data, PATTERN_BYTES, err)
                      : pen_dram_read(chip, index, address, data, PATTERN_BYTES, err);
    }
    uint32_t address = info->l1_bytes / 2 + PATTERN_OFFSET;
    return writes ? pen_l1_write(chip, nth_tile(info, index), address, data, PATTERN_BYTES, err)
                  : pen_l1_read(chip, nth_tile(info, index), address, data, PATTERN_BYTES, err);
}

static void make_pattern(uint32_t index, uint8_t *pattern) {
    unsigned short seed[3] = {0, 0, (unsigned short)(index + 1)};
    for (size_t i = 0; i < PATTERN_BYTES; i++)
        pattern[i] = (uint8_t)nrand48(seed);
}

// All are written before any is read, so two coordinates that lead to one memory show.
static pen_status check_memories(pen_chip *chip, memory_kind kind, uint32_t count, pen_error *err) {
    uint8_t pattern[PATTERN_BYTES], found[PATTERN_BYTES];
    for (uint32_t index = 0; index < count; index++) {
        make_pattern(index, pattern);
        PEN_TRY(move(chip, kind, index, true, pattern, err));
    }
    for (uint32_t index = 0; index < count; index++) {
        make_pattern(index, pattern);
        PEN_TRY(move(chip, kind, index, false, found, err));
        if (memcmp(found, pattern, sizeof found) != 0)
            return pen_fail(err, PEN_ERR_DEVICE, "%s %u gave back other bytes than were written to it",
                            kind == IN_DRAM ? "bank" : "tile", index);
    }
    return PEN_OK;
}

pen_status selftest_l1(pen_device *device, pen_error *err) {
    const pen_chip_info *info = pen_device_describe(device);
    return check_memories(pen_device_chip(device), IN_L1, info->columns * info->rows, err);
}

pen_status selftest_dram(pen_device *device, pen_error *err) {
    return check_memories(pen_device_chip(device), IN_DRAM, pen_device_describe(device)->banks, err);
}

// With the first tile stopped and the others running, the chip looks like one that other software has left behind.
pen_status selftest_rescue(pen_device *device, pen_error *err) {
    pen_chip *chip = pen_device_chip(device);
    PEN_TRY(pen_tile_stop(chip, nth_tile(pen_chip_describe(chip), 0), err));
    return pen_chip_recover(chip, NULL, err);
}
