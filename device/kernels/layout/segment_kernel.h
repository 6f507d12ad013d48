// What the kernels of segments.h share. The writer does all of their work.
#ifndef PEN_KERNELS_SEGMENT_KERNEL_H
#define PEN_KERNELS_SEGMENT_KERNEL_H

#include "device/kernels/layout/indices.h"
#include "device/kernels/layout/segments.h"

// The same columns of some rows. In L1 the rows follow one another, each padded to a multiple of 32.
typedef struct {
    uint32_t row, rows, col, cols;
} group;

PEN_INLINE group find_group(const pen_segments *segments, uint32_t number) {
    uint32_t across = pen_segments_across(segments);
    uint32_t row = number / across * segments->group_rows, col = number % across * segments->segment_cols;
    return (group){row, pen_min(segments->group_rows, segments->rows - row), col,
                   pen_min(segments->segment_cols, segments->cols - col)};
}

PEN_INLINE pen_tile row_in(uint32_t buffer, group g, uint32_t row) {
    return pen_tile_at(pen_cb_page(buffer), row * pen_div_up(g.cols, PEN_TILE_WIDTH));
}

#define VALUES_OF(type, tile) ((type *)(uintptr_t)(tile).address)

PEN_INLINE bool has_halves(const pen_tiles *tiles) {
    return PEN_LAYOUT_FORMAT(tiles->layout) == PEN_DATA_BF16;
}

// Starts the reads.
PEN_FUNCTION void read_group(uint32_t buffer, const pen_tiles *tiles, group g) {
    pen_publish();
    for (uint32_t row = 0; row < g.rows; row++)
        pen_read_tiles(row_in(buffer, g, row), tiles, g.row + row, g.col / PEN_TILE_WIDTH,
                       pen_div_up(g.cols, PEN_TILE_WIDTH), PEN_ALONG_ROW);
}

// Returns once the buffer may be used again.
PEN_INLINE void write_group(const pen_tiles *tiles, group g) {
    pen_publish();
    for (uint32_t row = 0; row < g.rows; row++)
        pen_write_tiles(tiles, g.row + row, g.col / PEN_TILE_WIDTH, row_in(PEN_SEGMENT_OUT, g, row),
                        pen_div_up(g.cols, PEN_TILE_WIDTH));
    pen_wait_sent();
}

// The sum of two fp32, rounded to nearest even, with denormals as zero (ISA: BabyRISCV/InstructionSet). Kernels are
// built without the F extension, so the instructions are spelled out, with x0 and x1 standing for f0 and f1.
PEN_INLINE uint32_t add_floats(uint32_t a, uint32_t b) {
    uint32_t sum;
    __asm__(".insn r 0x53, 0, 0x78, x0, %1, x0\n\t" // fmv.w.x
            ".insn r 0x53, 0, 0x78, x1, %2, x0\n\t"
            ".insn r 0x53, 7, 0x00, x0, x0, x1\n\t" // fadd.s
            ".insn r 0x53, 0, 0x70, %0, x0, x0"     // fmv.x.w
            : "=r"(sum)
            : "r"(a), "r"(b));
    return sum;
}

#endif
