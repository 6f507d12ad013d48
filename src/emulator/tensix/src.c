#include "emulator/tensix/src.h"

#include <string.h>

void pen_src_reset(pen_src *src) {
    src->of_unpacker = src->of_matrix = &src->banks[0];
    src->banks[0].valid = src->banks[1].valid = false;
    src->banks[1].version |= 1;
}

void pen_src_read(const pen_src_bank *bank, unsigned row, uint32_t datums[restrict PEN_ROW_DATUMS]) {
    static const pen_row16 zeros;
    const uint16_t *low = bank->has_low >> row & 1 ? bank->low[row] : zeros;
    for (unsigned column = 0; column < PEN_ROW_DATUMS; column++)
        datums[column] = (uint32_t)bank->high[row][column] << 16 | low[column];
}

void pen_src_write(pen_src_bank *bank, unsigned row, const uint32_t datums[restrict PEN_ROW_DATUMS]) {
    uint32_t all = 0, awkward = 0;
    for (unsigned column = 0; column < PEN_ROW_DATUMS; column++) {
        uint32_t datum = datums[column], exponent = datum & PEN_EXPONENT_BITS;
        bank->high[row][column] = datum >> 16;
        bank->low[row][column] = (uint16_t)datum;
        all |= datum;
        awkward |= (exponent >= PEN_AWKWARD_EXPONENT << 23) | ((exponent == 0) & ((datum & PEN_MANTISSA_BITS) != 0));
    }
    pen_src_written(bank, pen_row_mask(row, 1), all & ~PEN_BF16_BITS, awkward);
}

void pen_src_fill(pen_src_bank *bank, uint32_t datum) {
    if (datum) {
        uint32_t datums[PEN_ROW_DATUMS];
        for (unsigned column = 0; column < PEN_ROW_DATUMS; column++)
            datums[column] = datum;
        for (unsigned row = 0; row < PEN_SRC_ROWS; row++)
            pen_src_write(bank, row, datums);
    } else if (bank->used) {
        unsigned first = __builtin_ctzll(bank->used), end = PEN_SRC_ROWS - __builtin_clzll(bank->used);
        memset(bank->high[first], 0, (end - first) * sizeof *bank->high);
        pen_src_written(bank, pen_row_mask(0, PEN_SRC_ROWS), false, false);
        bank->used = 0;
    }
}
