// Copies, tilizes, untilizes or transposes a tensor. No value passes through the coprocessor, so every bit is kept.
#include "device/kernels/layout/rearrange.h"
#include "device/lib/kernel.h"

typedef struct {
    uint32_t batch, strip, rows, col, count;
} block;

PEN_INLINE block find_block(const pen_rearrange_args *args, uint32_t item) {
    uint32_t across = pen_rearrange_blocks_across(args), down = pen_rearrange_blocks_down(args);
    uint32_t strip = item / across % down, col = item % across * args->page_tiles;
    return (block){item / across / down, strip, pen_min(PEN_TILE_WIDTH, args->in.rows - strip * PEN_TILE_WIDTH), col,
                   pen_min(args->page_tiles, pen_tiles_across(&args->in) - col)};
}

// In L1, a block of plain rows has them one after another.
PEN_INLINE void move_block(bool read, pen_tile page, const pen_tiles *tensor, block b) {
    uint32_t height = pen_tile_height(page),
             first = b.batch * pen_tiles_down(tensor) + b.strip * (PEN_TILE_WIDTH / height);
    for (uint32_t i = 0; i * height < b.rows; i++)
        if (read)
            pen_read_tiles(pen_tile_at(page, i * b.count), tensor, first + i, b.col, b.count, PEN_ALONG_ROW);
        else
            pen_write_tiles(tensor, first + i, b.col, pen_tile_at(page, i * b.count), b.count);
}

PEN_READER void rearrange_read(const pen_rearrange_args *args) {
    PEN_FOR_MY_ITEMS (item, pen_rearrange_blocks(args)) {
        move_block(true, pen_cb_reserve(PEN_REARRANGE_IN), &args->in, find_block(args, item));
        pen_wait_reads();
        pen_cb_push(PEN_REARRANGE_IN);
    }
}

PEN_INLINE void change_height(pen_tile to, pen_tile from, block b) {
    bool tilizes = pen_tile_height(from) == 1;
    if (tilizes && b.rows < PEN_TILE_WIDTH)
        pen_zero_tiles(to, b.count);
    for (uint32_t row = 0; row < b.rows; row++)
        if (tilizes)
            pen_copy_row(to, row, pen_tile_at(from, row * b.count), 0, b.count);
        else
            pen_copy_row(pen_tile_at(to, row * b.count), 0, from, row, b.count);
}

PEN_INLINE void transpose_tile(pen_tile to, pen_tile from, uint32_t bytes) {
    uint32_t row_bytes = PEN_FACE_WIDTH * bytes, face_bytes = PEN_FACE_ROWS * row_bytes;
    for (uint32_t face = 0; face < 4; face++) {
        uint8_t *out = (uint8_t *)(uintptr_t)to.address + (face / 2 + face % 2 * 2) * face_bytes;
        const uint8_t *in = (const uint8_t *)(uintptr_t)from.address + face * face_bytes;
        for (uint32_t row = 0; row < PEN_FACE_ROWS; row++, out += row_bytes, in += bytes) {
            // All the loads come first, so that they overlap.
            uint32_t column[PEN_FACE_WIDTH];
#pragma unroll
            for (uint32_t i = 0; i < PEN_FACE_WIDTH; i++)
                column[i] =
                    bytes == 2 ? *(const uint16_t *)(in + i * row_bytes) : *(const uint32_t *)(in + i * row_bytes);
#pragma unroll
            for (uint32_t i = 0; i < PEN_FACE_WIDTH * bytes / 4; i++)
                ((uint32_t *)out)[i] = bytes == 2 ? column[2 * i] | column[2 * i + 1] << 16 : column[i];
        }
    }
}

PEN_INLINE void write_transposed(const pen_tiles *out, pen_tile scratch, pen_tile page, block b) {
    for (uint32_t i = 0; i < b.count; i++) {
        pen_tile tile = pen_tile_at(scratch, i);
        if (PEN_LAYOUT_FORMAT(tile.layout) == PEN_DATA_BF16)
            transpose_tile(tile, pen_tile_at(page, i), sizeof(uint16_t));
        else
            transpose_tile(tile, pen_tile_at(page, i), sizeof(uint32_t));
        pen_publish();
        pen_write_tiles(out, b.batch * pen_tiles_down(out) + b.col + i, b.strip, tile, 1);
    }
}

PEN_WRITER void rearrange_write(const pen_rearrange_args *args) {
    pen_tile scratch = pen_cb_page(PEN_REARRANGE_OUT);
    PEN_FOR_MY_ITEMS (item, pen_rearrange_blocks(args)) {
        block b = find_block(args, item);
        pen_tile page = pen_cb_wait(PEN_REARRANGE_IN);
        if (args->transposes) {
            write_transposed(&args->out, scratch, page, b);
        } else {
            if (page.layout != scratch.layout) {
                change_height(scratch, page, b);
                pen_publish();
                page = scratch;
            }
            move_block(false, page, &args->out, b);
        }
        pen_wait_sent();
        pen_cb_pop(PEN_REARRANGE_IN);
    }
}
