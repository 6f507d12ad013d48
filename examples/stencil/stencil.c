// Diffusion on a torus in fp32, by a 5-point stencil. Each core keeps 64x64 values in L1 as a plain array, with a halo.
#include "device/lib/kernel.h"

typedef struct {
    pen_tiles x, out; // in plain rows
    uint32_t steps;
} stencil_args;

enum { GRID, READY, DONE = READY + 2 }; // the last two are signals, one of each for the writer and the reader
enum { SIZE = 64, PITCH = 80, TILES = SIZE * PITCH / 1024, LOADED = 4 };

// Two arrays take turns, with a tile of margin on each side.
#define BLOCK(step) pen_tile_at(pen_cb_page(GRID), 1 + (step) % 2 * (TILES + 1))
#define ROW(step, row) ((pen_tile){BLOCK(step).address + 4 * PITCH * (row), args->x.layout})

// The reader fetches the halo on the left and above, and the writer the rest.
PEN_INLINE void fetch_halos(const stencil_args *args, int way) {
    uint32_t edge = way < 0 ? -1 : SIZE, far = edge - way * SIZE;
    for (uint32_t step = 0; step < args->steps; step++) {
        uint32_t at = BLOCK(step).address;
        uint32_t over = pen_await_neighbour(0, way, 2 * PEN_IS_READER, step);
        uint32_t beside = pen_await_neighbour(way, 0, 2 * PEN_IS_READER + 1, step);
        pen_noc_read(at + 4 * PITCH * edge, over, at + 4 * PITCH * far, 4 * SIZE);
        pen_noc_read_strided(at + 4 * edge, beside, at + 4 * far, 4, 4 * PITCH, SIZE);
        pen_wait_reads();
        pen_cb_push(READY + PEN_IS_READER);
        pen_cb_wait(DONE + PEN_IS_READER);
        pen_cb_pop(DONE + PEN_IS_READER);
    }
}

PEN_READER void stencil_read(const stencil_args *args) {
    pen_zero_tiles(pen_cb_page(GRID), 2 * TILES + 3);
    pen_publish();
    for (uint32_t row = 0; row < SIZE; row++)
        pen_read_tiles(ROW(0, row), &args->x, pen_core_row() * SIZE + row, 2 * pen_core_column(), 2, PEN_ALONG_ROW);
    pen_wait_reads();
    pen_word_set(pen_semaphore(LOADED), 1);
    fetch_halos(args, -1);
}

PEN_WRITER void stencil_write(const stencil_args *args) {
    pen_wait_equal(pen_semaphore(LOADED), 1);
    fetch_halos(args, 1);
    for (uint32_t row = 0; row < SIZE; row++)
        pen_write_tiles(&args->out, pen_core_row() * SIZE + row, 2 * pen_core_column(), ROW(args->steps, row), 2);
}

PEN_VECTOR void diffuse(float *v) {
    v[0] = 0.5f * v[0] + 0.125f * (v[1] + v[2] + v[3] + v[4]);
}

PEN_COMPUTE void stencil_compute(const stencil_args *args) {
    pen_compute_init((pen_compute_options){.whole = true});
    for (uint32_t step = 0; step < args->steps; step++) {
        pen_tile from = BLOCK(step), to = BLOCK(step + 1);
        pen_cb_wait(READY), pen_cb_pop(READY), pen_cb_wait(READY + 1), pen_cb_pop(READY + 1);
        for (uint32_t tile = 0; tile < TILES; tile++) {
            pen_dst dst = pen_dst_acquire();
            pen_load_offsets(dst, pen_tile_at(from, tile), 5, (const int32_t[]){0, -1, 1, -PITCH, PITCH});
            pen_apply(diffuse, dst, 5);
            pen_dst_commit(), pen_pack_tile(pen_tile_at(to, tile), dst), pen_dst_release();
        }
        pen_cb_push(DONE), pen_cb_push(DONE + 1);
    }
}
