// Copies a tile from `x` to `out`, with the mistake that `mistake` names by its line.
#include "device/lib/kernel.h"

typedef struct {
    pen_tiles x, out;
    uint32_t mistake;
} mistake_args;

enum { IN, OUT, BYTES, WORDS, SCRATCH };

// The comment after each is what its report must say.
#define MISTAKE if (args->mistake == __LINE__)
#define ON_MATH if (PEN_IS_MATH && args->mistake == __LINE__)

PEN_VECTOR void doubled(float *v) {
    v[1] = 2 * v[0];
}

PEN_VECTOR void incremented(int32_t *v) {
    v[0]++;
}

PEN_READER void read(const mistake_args *args) {
    pen_tile page = pen_cb_reserve(IN);
    uint32_t bank = PEN_SELF->bank_xy[0], self = pen_neighbour(0, 0);
    pen_tile moved = {page.address + 4, page.layout};
    // clang-format off
    MISTAKE pen_read_tiles(page, &args->x, 0, 0, 2, PEN_ALONG_ROW);         // overrun their page
    MISTAKE pen_read_tiles(moved, &args->x, 0, 0, 1, PEN_ALONG_ROW);        // multiple of 16
    MISTAKE pen_zero_tiles(pen_tile_at(page, 1), 1);                        // overrun their page
    MISTAKE pen_copy_row(page, 0, page, 1, 2);                              // overrun their page
    MISTAKE pen_noc_read(page.address, bank, 0, 64);                        // outside the tensors that are bound
    MISTAKE PEN_WORD(PEN_CODE_ADDRESS + 0x30000) = 1;                       // reaches the kernels' code
    MISTAKE PEN_WORD(64) = 1;                                               // reaches the firmware
    MISTAKE ((volatile char *)pen_cb_scratch(SCRATCH, 128))[128] = 1;       // beyond the last buffer
    MISTAKE pen_cb_scratch(SCRATCH, 129);                                   // with fewer bytes
    MISTAKE pen_noc_add(self, pen_semaphore(8), 1);                         // 8 semaphores
    MISTAKE pen_mark("variable", pen_variable(8));                          // 8 variables
    MISTAKE pen_noc_add(pen_tile_xy(14, 0), pen_semaphore(0), 1);           // no such core
    MISTAKE pen_send_tiles(pen_neighbour(0, -1), page, page, 1);            // no such neighbour
    MISTAKE pen_multicast_word(pen_cores(), pen_semaphore(0), 1, PEN_TO_SELF_TOO); // two multicasts
    // clang-format on
    pen_zero_tiles(pen_cb_page(BYTES), 1);
    pen_fill_page(IN, &args->x, 0, 0, 1);
}

PEN_COMPUTE void compute(const mistake_args *args) {
    // clang-format off
    MISTAKE pen_dst_acquire();                                              // must start with pen_compute_init
    pen_compute_init((pen_compute_options){0});
    pen_dst dst = pen_dst_acquire(), next = pen_dst_tile(dst, 1);
    pen_tile x = pen_cb_wait(IN), bytes = pen_cb_page(BYTES);
    pen_block one = {x, .depth = 1, .width = 1}, integers = {bytes, .depth = 1, .width = 1};
    pen_block wide = {x, .depth = 1, .width = 2, .step_across = 1}, turned = {x, 1, 1, .transposed = true};
    MISTAKE pen_matmul(dst, x, &one);                                       // needs pen_matmul_init
    MISTAKE pen_matmul_init(32, 5, false);                                  // 1 to 4 fidelity passes
    MISTAKE pen_matmul_init(33, 1, false);                                  // 1 to 32 rows
    pen_matmul_init(32, 1, false);
    MISTAKE pen_matmul(dst, x, &wide);                                      // overrun their page
    MISTAKE pen_matmul(dst, x, &turned);                                    // transposed
    MISTAKE pen_load_tile(dst + 4, x);                                      // not the start of a tile
    MISTAKE pen_load_tile(pen_dst_tile(dst, 4), x);                         // overrun the acquired part of Dest
    MISTAKE pen_load_tile(dst, (pen_tile){x.address + 4, x.layout});        // multiple of 16
    MISTAKE pen_load_tiles(dst, x, 2);                                      // overrun their page
    MISTAKE pen_load_tile(dst, pen_cb_page(SCRATCH)), pen_add_tiles(dst, x, x, 0); // integers and floats together
    MISTAKE pen_add_tiles(dst, x, pen_cb_page(SCRATCH), 0);                 // (fewer rows|these formats)
    MISTAKE pen_load_tile(dst, pen_cb_page(WORDS));                         // nothing has written
    ON_MATH pen_sfpu_begin(), pen_sfpu_load(PEN_V0, next);                  // since it was cleared
    pen_load_tile(dst, x);
    MISTAKE pen_matmul(next, bytes, &integers), pen_dst_commit(), pen_pack_tile(pen_cb_page(OUT), next); // holds integers
    MISTAKE pen_dst_commit(), pen_pack_tile(bytes, dst);                    // holds floats
    MISTAKE pen_dst_commit(), pen_pack_tile(pen_cb_page(OUT), dst + 4);     // not the start of a tile
    MISTAKE pen_dst_commit(), pen_pack_tile(pen_tile_at(pen_cb_reserve(OUT), 1), dst); // overrun their page
    ON_MATH pen_sfpu_begin(), pen_sfpu_load(PEN_V0, dst + 1);               // not the start of a vector
    ON_MATH pen_sfpu_if(PEN_V0, PEN_SFPSETCC_NEGATIVE);                     // no pen_sfpu_end_if
    ON_MATH pen_sfpu_mul_short(PEN_V0, 1.1f);                               // bf16 cannot hold
    MISTAKE pen_sfpu_store(dst, PEN_V0);                                    // (PEN_IS_MATH|uses Dest)
    MISTAKE pen_apply(doubled, dst, 1);                                     // more tiles than it is given
    MISTAKE pen_apply(doubled, pen_dst_tile(dst, 3), 2);                    // overrun the acquired part of Dest
    MISTAKE pen_apply(incremented, dst, 1);                                 // floats as integers
    MISTAKE pen_shift_rows(dst, dst, dst, 1);                               // cannot rotate in place
    MISTAKE pen_shift_columns(dst, dst, dst, 33);                           // 32 places at most
    // clang-format on
    pen_cb_pop(IN);
    pen_pack_page(OUT, dst, 1);
}

PEN_WRITER void write(const mistake_args *args) {
    pen_tile page = pen_cb_wait(OUT);
    uint32_t beyond = args->out.address + 2 * pen_tile_size(page);
    // clang-format off
    MISTAKE pen_write_tiles(&args->out, 0, 0, page, 2);                     // overrun their page
    MISTAKE pen_write_row(&args->out, 1, 0, 0, page, 0, 1);                 // outside the tensor
    MISTAKE pen_noc_write(PEN_SELF->bank_xy[0], beyond, page.address, 64);  // outside the tensors that are bound
    // clang-format on
    pen_drain_page(OUT, &args->out, 0, pen_core_index(), 1);
}
