#include "emulator/tensix/dest.h"

static void rearrange(pen_dest_block *to, bool from_wide) {
    enum { PAIRS = PEN_ROW_DATUMS / 2 };
    typedef uint32_t words __attribute__((vector_size(PEN_ROW_DATUMS * sizeof(uint16_t)), aligned(4), may_alias));
    const pen_dest_block from = *to;
    for (unsigned row = 0; row < PEN_DEST_GROUP_ROWS; row++) {
        unsigned low_row = row + PEN_DEST_GROUP_ROWS;
        if (from_wide) {
            words even = *(const words *)from.wide[row], odd = *(const words *)&from.wide[row][PAIRS];
            *(words *)to->narrow[row] = even >> 16 | odd >> 16 << 16;
            *(words *)to->narrow[low_row] = PEN_DEST_FROM_RAW(even) | PEN_DEST_FROM_RAW(odd) << 16;
        } else {
            words high = *(const words *)from.narrow[row], low = *(const words *)from.narrow[low_row];
            *(words *)to->wide[row] = high << 16 | PEN_DEST_TO_RAW(low);
            *(words *)&to->wide[row][PAIRS] = high >> 16 << 16 | PEN_DEST_TO_RAW(low >> 16);
        }
    }
}

void pen_dest_rearrange(pen_dest *dest, unsigned block) {
    static const pen_dest_block zeros; // the same in both layouts, and how every block starts
    if (memcmp(&dest->blocks[block], &zeros, sizeof zeros) != 0)
        rearrange(&dest->blocks[block], dest->is_wide[block]);
    dest->is_wide[block] = !dest->is_wide[block];
    dest->flags[2 * block].settled = dest->flags[2 * block + 1].settled = 0;
}

void pen_dest_read(pen_dest *dest, unsigned row, bool wide, uint32_t datums[PEN_ROW_DATUMS]) {
    if (!(pen_dest_valid(dest, row, wide) & 1)) {
        memset(datums, 0, PEN_ROW_DATUMS * sizeof *datums);
    } else if (wide) {
        const uint32_t *stored = pen_dest_row32(dest, row);
        for (unsigned column = 0; column < PEN_ROW_DATUMS; column++)
            datums[column] = stored[pen_dest_slot32(column)];
    } else {
        const uint16_t *stored = pen_dest_row16(dest, row);
        for (unsigned column = 0; column < PEN_ROW_DATUMS; column++)
            datums[column] = (uint32_t)stored[column] << 16;
    }
}

void pen_dest_write(pen_dest *dest, unsigned row, bool wide, const uint32_t datums[PEN_ROW_DATUMS]) {
    if (wide) {
        uint32_t *stored = pen_dest_row32(dest, row);
        for (unsigned column = 0; column < PEN_ROW_DATUMS; column++)
            stored[pen_dest_slot32(column)] = datums[column];
    } else {
        uint16_t *stored = pen_dest_row16(dest, row);
        for (unsigned column = 0; column < PEN_ROW_DATUMS; column++)
            stored[column] = datums[column] >> 16;
    }
    pen_dest_written(dest, row, wide, 1);
}

void pen_dest_write_datum(pen_dest *dest, unsigned row, bool wide, unsigned column, uint32_t datum) {
    if (wide)
        pen_dest_row32(dest, row)[pen_dest_slot32(column)] = datum;
    else
        pen_dest_row16(dest, row)[column] = datum >> 16;
    pen_dest_written(dest, row, wide, 1);
}
