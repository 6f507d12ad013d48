// Makes each block of pixels of images with their channels first one row of a matrix, as a network's first layer needs.
//
// Two pixels side by side in bf16 are a word, in the input and in the output. Both movers do the same, each for half of
// the core's rows: they read a *slab* of the input, which is the rows that one face has, and store its words.
#include "device/kernels/convolution/rearrange.h"
#include "device/lib/kernel.h"

enum { ROW_BYTES = PEN_FACE_WIDTH * 2, FACE_BYTES = PEN_FACE_ROWS * ROW_BYTES, TILE_BYTES = 4 * FACE_BYTES };
enum { WORD = 4, LINE_WORDS = PEN_L1_UNIT / WORD, RUN = 4 }; // a run of blocks lies within a face on both sides

typedef struct {
    pen_tiles in, out;
    uint32_t channels, side, width, height; // the last two count blocks
    uint32_t faces, lines;                  // across the input; of 16 bytes, that a row of the output has values in
    uint32_t offsets[PEN_BLOCKS_MOST_VALUES / 2]; // in a slab, of each word of the first block
    uint32_t words, zeros;
} mover;

// Rows of blocks, counted through all the images.
typedef struct {
    uint32_t first, end, image, y; // `y` is the input's row of the first
    uint32_t page;
} slab;

PEN_INLINE slab slab_from(const mover *m, uint32_t first, uint32_t end, uint32_t page) {
    uint32_t image = first / m->height, row = first - image * m->height, y = row * m->side;
    uint32_t rows = pen_min((PEN_FACE_ROWS - y % PEN_FACE_ROWS) / m->side, m->height - row);
    return (slab){first, pen_min(first + rows, end), image, y, page};
}

// A slab has each channel's faces in turn.
PEN_OUTLINE void read_slab(const mover *m, const slab *b) {
    uint32_t skipped = b->y % PEN_FACE_ROWS * ROW_BYTES, bytes = (b->end - b->first) * m->side * ROW_BYTES;
    uint32_t to = b->page + skipped, down = pen_tiles_down(&m->in);
    for (uint32_t channel = 0; bytes && channel < m->channels; channel++) {
        uint32_t row = (b->image * m->channels + channel) * down + b->y / PEN_TILE_WIDTH;
        pen_place place = {0};
        for (uint32_t face = 0; face < m->faces; face++, to += FACE_BYTES) {
            if (!place.run)
                place = pen_tiles_locate(&m->in, PEN_SELF->banks, row, face / 2);
            uint32_t within = (b->y & PEN_FACE_ROWS ? 2 * FACE_BYTES : 0) + face % 2 * FACE_BYTES + skipped;
            pen_noc_read(to, PEN_SELF->bank_xy[place.bank], place.address + within, bytes);
            place.address += face % 2 * TILE_BYTES;
            place.run -= face % 2;
        }
    }
}

// Four words of four blocks. All loads come first, so that none waits for the one before, and stores fill whole lines.
PEN_INLINE void move_line(const mover *m, uint32_t to, uint32_t from, uint32_t first_word, uint32_t step,
                          uint32_t zeros) {
    uint32_t values[LINE_WORDS][RUN];
#pragma unroll
    for (uint32_t word = 0; word < LINE_WORDS; word++) {
        uint32_t at = first_word + word < m->words ? from + m->offsets[first_word + word] : zeros;
#pragma unroll
        for (uint32_t block = 0; block < RUN; block++)
            values[word][block] = PEN_WORD(at + block * step);
    }
#pragma unroll
    for (uint32_t block = 0; block < RUN; block++)
#pragma unroll
        for (uint32_t word = 0; word < LINE_WORDS; word++)
            PEN_WORD(to + block * ROW_BYTES + word * WORD) = values[word][block];
}

// `count` blocks from `x` on, of the slab's row at `row`, go to the page's rows from `slot` on.
PEN_INLINE void move_blocks(const mover *m, uint32_t side, uint32_t page, uint32_t slot, uint32_t row, uint32_t x,
                            uint32_t count) {
    for (uint32_t line = 0; line < m->lines; line++) {
        uint32_t lines = page + line / 4 * TILE_BYTES + line / 2 % 2 * FACE_BYTES + line % 2 * PEN_L1_UNIT;
#pragma nounroll
        for (uint32_t done = 0; done < count; done += RUN) {
            uint32_t column = (x + done) * side;
            move_line(m, lines + pen_group_at(slot + done) * ROW_BYTES,
                      row + column / PEN_FACE_WIDTH * FACE_BYTES + column % PEN_FACE_WIDTH * 2, line * LINE_WORDS,
                      side * 2, m->zeros);
        }
    }
}

PEN_INLINE void open_mover(mover *m, const pen_blocks_args *args) {
    m->in = args->in;
    m->out = args->out;
    m->channels = args->channels;
    m->side = args->side;
    m->width = m->in.cols / m->side;
    m->height = m->in.rows / m->side;
    m->faces = pen_div_up(m->width * m->side, PEN_FACE_WIDTH);
    m->words = 0;
    for (uint32_t channel = 0; channel < m->channels; channel++)
        for (uint32_t y = 0; y < m->side; y++)
            for (uint32_t x = 0; x < m->side; x += 2)
                m->offsets[m->words++] = channel * m->faces * FACE_BYTES + y * ROW_BYTES + x * 2;
    m->lines = pen_div_up(m->words, LINE_WORDS);
}

PEN_INLINE uint32_t my_page(uint32_t cb, uint32_t turn) {
    return pen_cb_page_ahead(cb, 2 * PEN_IS_WRITER + turn % 2).address;
}

PEN_INLINE void store_row(const mover *m, uint32_t row, uint32_t page) {
    pen_publish();
    pen_write_tiles(&m->out, row, 0, (pen_tile){page, m->out.layout}, pen_tiles_across(&m->out));
}

PEN_INLINE void move_half(const pen_blocks_args *args) {
    uint32_t rank = pen_pool_index(pen_core_column(), pen_core_row(), pen_cores().rows, pen_cores().columns) - 1;
    uint32_t half = pen_div_up(args->share, 2), first_row = rank * args->share + PEN_IS_WRITER * half;
    uint32_t pixel = first_row * PEN_TILE_WIDTH;
    if (rank == UINT32_MAX || pixel >= args->out.rows)
        return;
    uint32_t end = pen_min(pixel + (PEN_IS_WRITER ? args->share - half : half) * PEN_TILE_WIDTH, args->out.rows);
    mover m;
    open_mover(&m, args);
    uint32_t end_row = pen_div_up(end, m.width), x = pixel % m.width, turn = 0, across = pen_tiles_across(&m.out);
    slab now = slab_from(&m, pixel / m.width, end_row, my_page(PEN_BLOCKS_ROWS, 0));
    read_slab(&m, &now);
    pen_zero_tiles((pen_tile){my_page(PEN_BLOCKS_OUT, 0), m.out.layout}, 2 * across);
    m.zeros = my_page(PEN_BLOCKS_ROWS, 0) + m.channels * m.faces * FACE_BYTES;
    for (uint32_t at = 0; at < ROW_BYTES; at += WORD)
        PEN_WORD(m.zeros + at) = 0;
    while (pixel < end) {
        pen_wait_reads();
        slab next = slab_from(&m, now.end, end_row, my_page(PEN_BLOCKS_ROWS, ++turn));
        read_slab(&m, &next);
        uint32_t row = now.page + now.y % PEN_FACE_ROWS * ROW_BYTES;
        for (uint32_t slab_end = pen_min(now.end * m.width, end); pixel < slab_end;) {
            uint32_t slot = pixel % PEN_TILE_WIDTH, page = my_page(PEN_BLOCKS_OUT, pixel / PEN_TILE_WIDTH);
            uint32_t count = pen_min(pen_min(PEN_TILE_WIDTH - slot, m.width - x), end - pixel);
            if (!slot && end - pixel < PEN_TILE_WIDTH)
                pen_zero_tiles((pen_tile){page, m.out.layout}, across);
            if (m.side == 2)
                move_blocks(&m, 2, page, slot, row, x, count);
            else
                move_blocks(&m, 4, page, slot, row, x, count);
            if ((pixel += count) % PEN_TILE_WIDTH == 0 || pixel == end) {
                pen_wait_sent(); // the other page, which is filled next
                store_row(&m, (pixel - 1) / PEN_TILE_WIDTH, page);
            }
            if ((x += count) == m.width) {
                x = 0;
                row += m.side * ROW_BYTES;
            }
        }
        now = next;
    }
}

PEN_READER void pixel_blocks_read(const pen_blocks_args *args) {
    move_half(args);
}

PEN_WRITER void pixel_blocks_write(const pen_blocks_args *args) {
    move_half(args);
}
