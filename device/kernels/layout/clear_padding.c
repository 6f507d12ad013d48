// Puts zeros in the padding of a tensor's tiles, in any format. Each core takes whole rows of tiles.
#include "device/kernels/layout/clear_padding.h"
#include "device/lib/kernel.h"

// Clears a row of a face from a bit on. A block float's row of 16 values is a whole number of words.
PEN_INLINE void clear_bits(uint32_t row_address, uint32_t first, uint32_t end) {
    for (uint32_t bit = first; bit < end; bit = (bit | 31) + 1)
        PEN_WORD(row_address + bit / 32 * 4) &= (1u << bit % 32) - 1;
}

PEN_INLINE void clear_tile(const pen_clear_padding_args *args, pen_tile tile, uint32_t rows, uint32_t cols) {
    uint32_t height = pen_tile_height(tile), face_rows = pen_min(height, PEN_FACE_WIDTH);
    uint32_t row_bits = PEN_FACE_WIDTH * args->value_bits, address = tile.address + args->exponent_bytes;
    for (uint32_t face = 0; face < 2 * height / face_rows; face++) {
        uint32_t left = face % 2 * PEN_FACE_WIDTH, kept = pen_min(cols - pen_min(cols, left), PEN_FACE_WIDTH);
        for (uint32_t row = 0; row < face_rows; row++, address += row_bits / 8)
            clear_bits(address, face / 2 * face_rows + row < rows ? kept * args->value_bits : 0, row_bits);
    }
}

PEN_READER void clear_padding(const pen_clear_padding_args *args) {
    const pen_tiles *tensor = &args->tensor;
    pen_tile tile = pen_cb_reserve(0);
    uint32_t across = pen_tiles_across(tensor), full_across = tensor->cols / PEN_TILE_WIDTH;
    PEN_FOR_MY_ITEMS (row, pen_tiles_down_all(tensor)) {
        uint32_t rows = pen_real_rows(tensor, row);
        for (uint32_t col = rows < pen_tile_height(tile) ? 0 : full_across; col < across; col++) {
            pen_read_tiles(tile, tensor, row, col, 1, PEN_ALONG_ROW);
            pen_wait_reads();
            pen_fence();
            clear_tile(args, tile, rows, pen_real_cols(tensor, col));
            pen_publish();
            pen_write_tiles(tensor, row, col, tile, 1);
            pen_wait_sent();
        }
    }
}
