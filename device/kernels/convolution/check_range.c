// Fails the run unless the matrix unit can take every value of a tensor: see range_check.h.
#include "device/kernels/matmul/range_check.h"

// A block float's tile starts with an exponent for each row of its faces.
PEN_INLINE void check_exponents(pen_tile tile) {
    for (uint32_t i = 0; i < 4 * PEN_FACE_ROWS; i++)
        if ((uint32_t) * (volatile uint8_t *)(uintptr_t)(tile.address + i) << 23 >= OPERAND_LIMIT)
            return fail_out_of_range();
}

PEN_READER void check_range_read(const pen_tiles *tensor) {
    pen_tile tile = pen_cb_page(0);
    uint32_t format = PEN_LAYOUT_FORMAT(tile.layout), across = pen_tiles_across(tensor);
    PEN_FOR_MY_ITEMS (index, pen_tiles_down_all(tensor) * across) {
        pen_read_tiles(tile, tensor, index / across, index % across, 1, PEN_ALONG_ROW);
        pen_wait_reads();
        if (format == PEN_DATA_FP32 || format == PEN_DATA_BF16)
            check_row_tiles(tile, pen_tile_size(tile), OPERAND_LIMIT);
        else
            check_exponents(tile);
    }
}
