// Copies a strided view of a tensor. The reader holds a window of the source, and picks runs of values out of it.
#include "device/kernels/layout/strided.h"
#include "device/lib/kernel.h"

// Both count the source's values in row-major order.
typedef struct {
    uint32_t first, count;
} window;

PEN_INLINE window read_window(const pen_strided_args *args, uint32_t source) {
    uint32_t row = source / args->in.cols, col = source % args->in.cols / PEN_TILE_WIDTH * PEN_TILE_WIDTH;
    uint32_t count = pen_min(PEN_STRIDED_WINDOW_TILES * PEN_TILE_WIDTH, args->in.cols - col);
    pen_fence();
    pen_read_tiles(pen_cb_page(PEN_STRIDED_SOURCE), &args->in, row, col / PEN_TILE_WIDTH,
                   pen_div_up(count, PEN_TILE_WIDTH), PEN_ALONG_ROW);
    pen_wait_reads();
    return (window){row * args->in.cols + col, count};
}

PEN_INLINE uint32_t source_of(const pen_strided_args *args, uint32_t index) {
    uint32_t source = args->offset;
    for (uint32_t i = 0; index; index /= args->shape[i++])
        source += index % args->shape[i] * args->strides[i];
    return source;
}

typedef uint32_t __attribute__((may_alias)) word;

enum { LINE_WORDS = PEN_L1_UNIT / sizeof(word), LINE_HALVES = 2 * LINE_WORDS };

// Copies halves of words, and where it can a whole line of L1 at a time: loads overlap, and the store takes one turn.
PEN_INLINE void copy_halves(uint16_t *out, const uint16_t *in, uint32_t count) {
    const uint16_t *end = out + count;
    while (out < end && PEN_ADDRESS(out) % PEN_L1_UNIT)
        *out++ = *in++;
    bool is_aligned = PEN_ADDRESS(in) % sizeof(word) == 0;
    for (; end - out > LINE_HALVES; out += LINE_HALVES, in += LINE_HALVES) {
        const word *from = (const word *)(in - !is_aligned);
        word words[LINE_WORDS + 1];
#pragma unroll
        for (uint32_t i = 0; i <= LINE_WORDS; i++)
            words[i] = from[i];
#pragma unroll
        for (uint32_t i = 0; i < LINE_WORDS; i++)
            ((word *)out)[i] = is_aligned ? words[i] : words[i] >> 16 | words[i + 1] << 16;
    }
    while (out < end)
        *out++ = *in++;
}

PEN_INLINE void copy_run(pen_tile page, uint32_t to, uint32_t from, uint32_t stride, uint32_t count) {
    void *out = (void *)(uintptr_t)page.address;
    const void *in = (const void *)(uintptr_t)pen_cb_page(PEN_STRIDED_SOURCE).address;
    uint32_t halves = PEN_LAYOUT_FORMAT(page.layout) == PEN_DATA_BF16 ? 1 : 2;
    if (stride == 1)
        copy_halves((uint16_t *)out + to * halves, (const uint16_t *)in + from * halves, count * halves);
    else if (halves == 1)
        for (uint32_t i = 0; i < count; i++)
            ((uint16_t *)out)[to + i] = ((const uint16_t *)in)[from + i * stride];
    else
        for (uint32_t i = 0; i < count; i++)
            ((uint32_t *)out)[to + i] = ((const uint32_t *)in)[from + i * stride];
}

// Fills a page with `count` values of the view, from the one numbered `first`.
PEN_INLINE void fill_page(const pen_strided_args *args, pen_tile page, uint32_t first, uint32_t count, window *held) {
    uint32_t stride = args->strides[0];
    for (uint32_t done = 0, run; done < count; done += run) {
        uint32_t inner = (first + done) % args->shape[0], source = source_of(args, first + done);
        run = args->shape[0] - inner;
        if (inner >= args->real)
            continue;
        if (source - held->first >= held->count)
            *held = read_window(args, source);
        run = pen_min(count - done, args->real - inner);
        if (stride)
            run = pen_min(run, (held->first + held->count - 1 - source) / stride + 1);
        copy_run(page, done, source - held->first, stride, run);
    }
}

PEN_READER void strided_read(const pen_strided_args *args) {
    window held = {0};
    PEN_FOR_MY_ITEMS (item, pen_tiles_down_all(&args->out) * args->row_pages) {
        uint32_t row = item / args->row_pages, col = item % args->row_pages * args->page_tiles;
        uint32_t count = pen_min(args->page_tiles * PEN_TILE_WIDTH, args->out.cols - col * PEN_TILE_WIDTH);
        uint32_t tiles = pen_div_up(count, PEN_TILE_WIDTH);
        pen_tile page = pen_cb_page(PEN_STRIDED_OUT);
        pen_wait_sent();
        uint32_t filled = args->real < args->shape[0] ? 0 : count / PEN_TILE_WIDTH; // tiles with no zeros to keep
        pen_zero_tiles(pen_tile_at(page, filled), tiles - filled);
        fill_page(args, page, row * args->out.cols + col * PEN_TILE_WIDTH, count, &held);
        pen_publish();
        pen_write_tiles(&args->out, row, col, page, tiles);
    }
}
