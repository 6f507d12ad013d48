#include "emulator/tensix/dest.h"

static void rearrange(pen_dest_block *to, bool from_wide) {
    const pen_dest_block from = *to;
    for (unsigned row = 0; row < PEN_DEST_GROUP_ROWS; row++) {
        unsigned low_row = row + PEN_DEST_GROUP_ROWS;
        for (unsigned column = 0; column < PEN_ROW_DATUMS; column++) {
            unsigned slot = pen_dest_slot32(column);
            if (from_wide) {
                to->narrow[row][column] = from.wide[row][slot] >> 16;
                to->narrow[low_row][column] = PEN_DEST_FROM_RAW(from.wide[row][slot]);
            } else {
                to->wide[row][slot] =
                    (uint32_t)from.narrow[row][column] << 16 | PEN_DEST_TO_RAW(from.narrow[low_row][column]);
            }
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
