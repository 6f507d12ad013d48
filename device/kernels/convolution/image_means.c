// The mean of each channel of each image, in fp32 on the SFPU. An item is one image in one column of tiles.
//
// The reader brings the image's rows of each tile, and zeros for the others. So the sums depend on the shapes alone.
#include "device/kernels/convolution/rearrange.h"
#include "device/kernels/matmul/epilogue.h"

typedef struct {
    uint32_t image, col, first, end; // the last two are rows of the input
} item;

PEN_INLINE uint32_t count_items(const pen_means_args *args) {
    return args->product.out.rows * pen_tiles_across(&args->product.out);
}

PEN_INLINE item item_at(const pen_means_args *args, uint32_t index) {
    uint32_t across = pen_tiles_across(&args->product.out), image = index / across;
    return (item){image, index - image * across, image * args->pixels, (image + 1) * args->pixels};
}

PEN_INLINE uint32_t count_tiles(item it) {
    return (it.end - 1) / PEN_TILE_WIDTH - it.first / PEN_TILE_WIDTH + 1;
}

// `zeros` is a face of them.
PEN_OUTLINE void clear_rows(pen_tile tile, uint32_t first, uint32_t end, uint32_t zeros) {
    for (uint32_t count; first < end; first += count) {
        pen_row_halves row = pen_find_row(tile.layout, first);
        count = pen_min((first | (PEN_FACE_ROWS - 1)) + 1, end) - first;
        pen_noc_read(tile.address + row.left, PEN_SELF->xy, zeros, count * row.bytes);
        pen_noc_read(tile.address + row.right, PEN_SELF->xy, zeros, count * row.bytes);
    }
}

// A page has some tiles of an item.
PEN_READER void image_means_read(const pen_means_args *args) {
    pen_tiles in = args->product.left;
    pen_tile zeros = pen_cb_page(PEN_MEANS_ZEROS);
    pen_zero_tiles(zeros, PEN_FACE_ROWS);
    pen_publish();
    PEN_FOR_MY_ITEMS (index, count_items(args)) {
        item it = item_at(args, index);
        for (uint32_t done = 0, tiles = count_tiles(it), count; (count = pen_min(tiles - done, PEN_MEANS_PAGE_TILES));
             done += count) {
            pen_tile page = pen_cb_reserve(PEN_MEANS_IN);
            pen_read_tiles(page, &in, it.first / PEN_TILE_WIDTH + done, it.col, count, PEN_ALONG_COLUMN);
            pen_wait_reads();
            if (!done)
                clear_rows(page, 0, it.first % PEN_TILE_WIDTH, zeros.address);
            if (done + count == tiles)
                clear_rows(pen_tile_at(page, count - 1), (it.end - 1) % PEN_TILE_WIDTH + 1, PEN_TILE_WIDTH,
                           zeros.address);
            pen_wait_reads();
            pen_cb_push(PEN_MEANS_IN);
        }
    }
}

// The core that has the last image also writes the padding below it.
PEN_WRITER void image_means_write(const pen_means_args *args) {
    pen_tiles out = args->product.out;
    uint32_t height = PEN_LAYOUT_HEIGHT(out.layout);
    pen_tile zeros = pen_cb_page_ahead(PEN_MEANS_ZEROS, 1);
    routine_fetch(&args->product.epilogue, PEN_MATMUL_EPILOGUE);
    pen_zero_tiles(zeros, PEN_FACE_ROWS);
    pen_publish();
    PEN_FOR_MY_ITEMS (index, count_items(args)) {
        item it = item_at(args, index);
        uint32_t row = it.image / height;
        pen_place place = pen_tiles_locate(&out, PEN_SELF->banks, row, it.col);
        for (uint32_t first = it.image % height + 1, count; it.image + 1 == out.rows && first < height;
             first += count) {
            pen_row_halves halves = pen_find_row(out.layout, first);
            count = PEN_FACE_ROWS - first % PEN_FACE_ROWS;
            pen_noc_write(PEN_SELF->bank_xy[place.bank], place.address + halves.left, zeros.address,
                          count * halves.bytes);
            pen_noc_write(PEN_SELF->bank_xy[place.bank], place.address + halves.right, zeros.address,
                          count * halves.bytes);
        }
        pen_write_row(&out, row, it.col, it.image % height, pen_cb_wait(PEN_MATMUL_OUT), 0, 1);
        pen_wait_sent();
        pen_cb_pop(PEN_MATMUL_OUT);
    }
}

// For one row, whatever the output's tiles are.
PEN_INLINE finisher row_finisher(const pen_product *product) {
    finisher f = finisher_of(product);
    f.layout = pen_cb_page(PEN_MATMUL_OUT).layout;
    return f;
}

enum { TILE_ROWS = 4 * PEN_FACE_ROWS };

// The first four registers hold the sums: of every fourth row.
PEN_OUTLINE void add_tiles(pen_dst first, uint32_t count) {
    pen_sfpu_begin();
    for (pen_dst tile = first; count; count--, tile += TILE_ROWS)
        PEN_FOR_GROUPS_OF (tile, PEN_TILE_WIDTH)
#pragma unroll
            for (uint32_t vector = 0; vector < PEN_GROUP_VECTORS; vector++) {
                pen_sfpu_load(PEN_T0, pen_vector_at(vector));
                pen_sfpu_add(PEN_V0 + vector, PEN_V0 + vector, PEN_T0);
            }
}

PEN_INLINE void store_means(const pen_means_args *args, pen_dst dst, uint32_t col) {
    finisher f = row_finisher(&args->product);
    PEN_PUSH(SFPNOP);
    pen_sfpu_collect_rows(false);
    PEN_PUSH(SFPNOP);
    pen_sfpu_transpose_rows(); // the first row of each register now has its sums
    pen_sfpu_set_bits(PEN_T0, args->scale);
#pragma unroll
    for (uint32_t vector = 0; vector < PEN_GROUP_VECTORS; vector++)
        pen_sfpu_mul(PEN_V0 + vector, PEN_V0 + vector, PEN_T0);
    pen_sfpu_store_group(dst);
    finish_tile(&f, dst, 1, pen_real_cols(&args->product.out, col));
}

PEN_COMPUTE void image_means_compute(const pen_means_args *args) {
    pen_compute_init((pen_compute_options){.whole = true});
    routine_open(&args->product.epilogue, PEN_MATMUL_EPILOGUE);
    PEN_FOR_MY_ITEMS (index, count_items(args)) {
        item it = item_at(args, index);
        pen_dst dst = pen_dst_acquire();
#pragma unroll
        for (uint32_t vector = 0; PEN_IS_MATH && vector < PEN_GROUP_VECTORS; vector++)
            pen_sfpu_copy(PEN_V0 + vector, PEN_ZERO);
        for (uint32_t left = count_tiles(it), count; (count = pen_min(left, PEN_MEANS_PAGE_TILES)); left -= count) {
            pen_load_tiles(dst, pen_cb_wait(PEN_MEANS_IN), count);
            pen_cb_pop(PEN_MEANS_IN);
            if (PEN_IS_MATH)
                add_tiles(dst, count);
        }
        if (PEN_IS_MATH)
            store_means(args, dst, it.col);
        pen_tile page = pen_cb_reserve(PEN_MATMUL_OUT);
        pen_dst_commit();
        if (PEN_IS_PACK) {
            finisher f = row_finisher(&args->product);
            pack_finished(&f, page, dst, 1, 0);
        }
        pen_dst_release();
        pen_cb_push(PEN_MATMUL_OUT);
    }
}
