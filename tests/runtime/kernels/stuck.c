// A pipeline in which each core can get stuck at any point. Otherwise the writer marks a sum of each result.
#include "tests/runtime/kernels/stuck.h"
#include "device/lib/multicast.h"
#include "device/lib/tensix.h"

#define ARGS ((const stuck_args *)PEN_SELF->step->arguments)
// In the core's local RAM, after the library's state.
typedef struct {
    uint32_t points;
    bool exempt;
} progress;
#define PROGRESS ((progress *)(PEN_SELF + 1))

enum { EMPTY = PEN_SEM_FIRST_FREE, FULL };

PEN_INLINE void wait_for_sources(void) {
    for (uint32_t bank = 0; PEN_IS_UNPACK && bank < 2 * PEN_SRC_BANKS; bank++)
        PEN_PUSH(UNPACR_NOP, .unpacker = 1, .mode = PEN_UNPACR_NOP_CLEAR, .wait_like_unpacr = 1, .flip = 1);
    for (uint32_t bank = 0; PEN_IS_MATH && bank < 2 * PEN_SRC_BANKS; bank++) {
        pen_stall(PEN_BLOCK_MATRIX, PEN_WAIT_SRCB_VALID);
        PEN_PUSH(CLEARDVALID, .flip = PEN_SRC_B);
    }
    if (PEN_IS_PACK) {
        PEN_PUSH(REPLAY, .load = 1, .count = 1);
        pen_tensix_wait(EMPTY, PEN_WHILE_ZERO);
        PEN_PUSH(REPLAY, .count = 1);
    }
}

PEN_INLINE void block_thread(stuck_way way) {
    if (way == STUCK_AT_ZERO)
        pen_tensix_wait(EMPTY, PEN_WHILE_ZERO);
    if (way == STUCK_AT_MAXIMUM) {
        PEN_PUSH(SEMINIT, .sems = 1u << FULL, .value = 3, .max = 3);
        pen_tensix_wait(FULL, PEN_WHILE_MAX);
    }
    if (way == STUCK_ON_SOURCES)
        wait_for_sources();
    if (way == STUCK_RECORDING)
        PEN_PUSH(REPLAY, .load = 1, .count = PEN_REPLAY_SLOTS);
    pen_tensix_sync();
}

PEN_OUTLINE void pass_point(void) {
    stuck_way way = ARGS->way[PEN_RISC];
    if (way == STUCK_NEVER || PROGRESS->exempt || PROGRESS->points++ != ARGS->point[PEN_RISC])
        return;
    if (way == STUCK_HALTED)
        pen_refuse("halted");
    if (way == STUCK_ON_MAILBOX && !PEN_IS_READER)
        pen_load_now(PEN_MAILBOX(PEN_IS_WRITER ? PEN_TRISC0 : PEN_BRISC));
    if (way >= STUCK_AT_ZERO && !PEN_IS_MOVER)
        block_thread(way);
    for (uint32_t scratch = PEN_SELF->cursors[STUCK_SCRATCH].address;; pen_fence())
        if (way == STUCK_ON_NOC && PEN_IS_MOVER && pen_core_column() == 0)
            pen_multicast(pen_my_row(), scratch, scratch, STUCK_SCRATCH_BYTES, PEN_TO_OTHERS);
}

// From here on, the library's instructions are such points too.
#define pen_push(instruction) (pass_point(), pen_push(instruction))
#define pen_stall(block, conditions) (pass_point(), pen_stall(block, conditions))
#define pen_config_set(field, value) (pass_point(), pen_config_set(field, value))
#define pen_tensix_post(semaphore, conditions) (pass_point(), pen_tensix_post(semaphore, conditions))
#define pen_tensix_take(semaphore, conditions) (pass_point(), pen_tensix_take(semaphore, conditions))
#define pen_tensix_wait(semaphore, condition) (pass_point(), pen_tensix_wait(semaphore, condition))
#include "device/lib/kernel.h"

PEN_FUNCTION void fill_page(uint32_t cb, uint32_t round) {
    enum { ONES = 0x3F803F80, MANTISSAS = 0x007F007F };
    pen_tile tile = pen_cb_reserve(cb);
    for (uint32_t at = 0; at < pen_tile_size(tile); at += 4)
        PEN_WORD(tile.address + at) = ONES | ((at + round) * 0x9E3779B1u & MANTISSAS);
    pen_cb_push(cb);
}

PEN_READER void stuck_read(const stuck_args *args) {
    (void)args;
    *PROGRESS = (progress){0};
    for (uint32_t round = 0; round < STUCK_ROUNDS; round++) {
        pass_point();
        fill_page(STUCK_IN, round);
        fill_page(STUCK_IN_FP32, round);
    }
}

PEN_FUNCTION void work(uint32_t kind, pen_dst dst, pen_tile tile, pen_tile wide) {
    if (kind == 0) {
        pen_matmul_init(PEN_TILE_WIDTH, 2, false);
        pen_matmul(dst, tile, &(pen_block){tile, .depth = 1, .width = 1});
    } else if (kind == 1) {
        pen_mul_tiles(dst, tile, tile, PEN_BROADCAST_ROW, 2);
    } else {
        pen_load_tile(dst, kind == 2 ? tile : wide);
        pen_zero_padding(dst, PEN_TILE_WIDTH, 3, 5);
    }
}

// Stuck within one of these calls, a thread later releases a mutex that it lacks, which ttsim refuses.
PEN_INLINE void set_mutex(bool locked) {
    PROGRESS->exempt = true;
    if (locked)
        pen_mutex_lock(0);
    else
        pen_mutex_unlock(0);
    PROGRESS->exempt = false;
}

PEN_INLINE uint32_t output_of(uint32_t round) {
    return round % 3 ? STUCK_OUT : STUCK_OUT_BFP8;
}

PEN_COMPUTE void stuck_compute(const stuck_args *args) {
    *PROGRESS = (progress){0};
    pen_compute_init((pen_compute_options){0});
    for (uint32_t round = 0; round < STUCK_ROUNDS; round++) {
        if (!PEN_IS_MATH) {
            set_mutex(true);
            pass_point();
            set_mutex(false);
        }
        pen_dst dst = pen_dst_acquire();
        work(args->work[round], dst, pen_cb_wait(STUCK_IN), pen_cb_wait(STUCK_IN_FP32));
        pen_cb_pop(STUCK_IN);
        pen_cb_pop(STUCK_IN_FP32);
        pen_pack_page(output_of(round), dst, 1);
    }
}

PEN_WRITER void stuck_write(const stuck_args *args) {
    (void)args;
    *PROGRESS = (progress){0};
    for (uint32_t round = 0; round < STUCK_ROUNDS; round++) {
        pass_point();
        pen_tile tile = pen_cb_wait(output_of(round));
        uint32_t sum = 0;
        for (uint32_t at = 0; at < pen_tile_size(tile); at += 4)
            sum = 31 * sum + PEN_WORD(tile.address + at);
        pen_mark("sum", sum);
        pen_cb_pop(output_of(round));
    }
}
