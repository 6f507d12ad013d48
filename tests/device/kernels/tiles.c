// One job on tiles of any layout, which travel as plain bytes.
#define PEN_ALL_FORMATS 1
#include "tests/device/kernels/tiles.h"
#include "device/lib/kernel.h"

PEN_READER void tiles_read(const tiles_args *args) {
    for (uint32_t round = 0; round < TILES_ROUNDS; round++)
        for (uint32_t cb = TILES_A; cb <= TILES_B; cb++) {
            pen_place place = pen_tiles_locate(&args->bytes[cb], PEN_SELF->banks, round, 0);
            pen_tile tile = pen_cb_reserve(cb);
            pen_noc_read(tile.address, PEN_SELF->bank_xy[place.bank], place.address, pen_tile_size(tile));
            pen_wait_reads();
            pen_cb_push(cb);
        }
}

PEN_WRITER void tiles_write(const tiles_args *args) {
    for (uint32_t round = 0; round < TILES_ROUNDS; round++) {
        pen_place place = pen_tiles_locate(&args->bytes[TILES_OUT], PEN_SELF->banks, round, 0);
        pen_tile tile = pen_cb_wait(TILES_OUT);
        pen_noc_write(PEN_SELF->bank_xy[place.bank], place.address, tile.address, pen_tile_size(tile));
        pen_wait_sent();
        pen_cb_pop(TILES_OUT);
    }
}

PEN_FUNCTION void work(const tiles_job *job, pen_dst dst, pen_tile a, pen_tile b) {
    uint32_t height = pen_tile_height(a);
    switch (job->op) {
    case OP_SPREAD: pen_load_broadcast(dst, height, b, job->along); break;
    case OP_TRANSPOSE: pen_load_transposed(dst, a); break;
    case OP_ADD: pen_add_tiles(dst, a, b, job->along); break;
    case OP_SUB: pen_sub_tiles(dst, a, b, job->along); break;
    case OP_MUL: pen_mul_tiles(dst, a, b, job->along, job->passes); break;
    case OP_MATMUL: pen_matmul(dst, a, &(pen_block){b, .depth = 1, .width = 1}); break;
    default: pen_load_tile(dst, a);
    }
    if (job->op == OP_SUM || job->op == OP_MAX)
        pen_reduce_tile(dst, height, job->op == OP_MAX ? PEN_TILE_MAX : PEN_TILE_SUM, job->along);
    if (job->op == OP_CLEAR)
        pen_dst_clear(dst, height, 1);
}

// It leaves every setting as it is, for the firmware to undo.
PEN_COMPUTE void tiles_compute(const tiles_args *args) {
    const tiles_job *job = &args->job;
    pen_compute_init((pen_compute_options){.dest16 = job->dest != DEST_FP32, .fp16 = job->dest == DEST_FP16});
    pen_matmul_init(pen_tile_height(pen_cb_page(TILES_A)), job->passes ? job->passes : 1, false);
    if (job->relu)
        pen_pack_relu(pen_cb_page(TILES_OUT), job->relu, job->threshold);
    if (job->masked)
        pen_pack_mask(pen_cb_page(TILES_OUT), (pen_edge_mask){job->rows, job->columns, job->negative_infinity});
    for (uint32_t round = 0; round < TILES_ROUNDS; round++) {
        pen_dst dst = pen_dst_acquire();
        work(job, dst, pen_cb_wait(TILES_A), pen_cb_wait(TILES_B));
        pen_cb_pop(TILES_A);
        pen_cb_pop(TILES_B);
        pen_tile out = pen_cb_reserve(TILES_OUT);
        pen_dst_commit();
        for (uint32_t again = 0; again <= job->accumulate; again++) {
            if (job->accumulate)
                pen_pack_accumulate(out, again);
            pen_pack_tile(out, dst);
        }
        pen_dst_release();
        pen_cb_push(TILES_OUT);
    }
}
