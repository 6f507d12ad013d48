// The pipeline of both attention kernels. The math thread drives the matrix unit, and the pack thread drives the SFPU
// as well as the packer, so that the two units work at once.
//
// In a stage the math thread fills one of two buffers in Dest and hands it over, and the pack thread works on it.
// Meanwhile the math thread fills the other:
//
//     math    fill 0 | fill 1 | fill 2 |        fill 3
//     pack             work 0 | work 1 -------| work 2
//
// All three threads make every call here.
#ifndef PEN_KERNELS_ATTENTION_STAGES_H
#define PEN_KERNELS_ATTENTION_STAGES_H

#include "device/lib/kernel.h"

// Tensix semaphores.
enum { STAGE_FILLED = PEN_SEM_FIRST_FREE, STAGE_DONE, FIRST_FREE_SEMAPHORE };

// A tile of 16 rows, and a full one, in rows of Dest.
enum { HALF_TILE = 2 * PEN_FACE_ROWS, FULL_TILE = 2 * HALF_TILE };

typedef struct {
    pen_dst buffer, other; // of this stage, and of the one before
    bool is_busy;          // the pack thread may still be at work on `other`
    uint32_t verdicts;     // shared so far
} stages;

// Holds back the calling thread's instructions.
PEN_INLINE void await_semaphore(uint32_t semaphore) {
    pen_tensix_wait(semaphore, PEN_WHILE_ZERO);
    pen_tensix_take(semaphore, 0);
}

PEN_INLINE void hand_over_stage(void) {
    if (PEN_IS_MATH)
        pen_tensix_post(STAGE_FILLED, PEN_WAIT_MATRIX);
    else if (PEN_IS_PACK)
        await_semaphore(STAGE_FILLED);
}

// The math thread waits until the pack thread has done the stage before.
PEN_INLINE void await_last_stage(stages *s) {
    if (PEN_IS_MATH && s->is_busy)
        await_semaphore(STAGE_DONE);
    s->is_busy = false;
}

PEN_INLINE void end_stage(stages *s) {
    if (PEN_IS_PACK)
        pen_tensix_post(STAGE_DONE, PEN_WAIT_SFPU | PEN_WAIT_PACKER);
    await_last_stage(s);
    pen_dst ended = s->buffer;
    s->buffer = s->other;
    s->other = ended;
    s->is_busy = true;
}

// 32-bit values go from the unpacker straight to Dest, which the SFPU must not use meanwhile. So whatever the
// pack thread does between two stages must be followed by a stage with no such load.
PEN_INLINE void prepare_load(stages *s, pen_layout layout) {
    if (pen_loads_directly(layout))
        await_last_stage(s);
}

// The places in the SFPU's loads and stores count from `offset` after this. It is 0 between the functions that set it.
PEN_INLINE void set_dest_offset(pen_dst offset) {
    pen_push(pen_offset_instruction(offset));
}

// With `tf32`, SrcB keeps 11 bits of what is moved there from Dest, whatever was last unpacked to it.
PEN_INLINE void set_source_b_format(bool tf32) {
    pen_stall(PEN_BLOCK_ALL, PEN_WAIT_MATRIX);
    pen_config_set(PEN_CFG_SRCB_FORMAT, tf32 ? PEN_DATA_TF32 : PEN_DATA_BF16);
    pen_thread_write(PEN_THD_DISABLE_IMPLIED_SRCB_FORMAT, tf32);
}

// An instruction with this address mode then moves Dest's counter on by `rows`, and no other.
PEN_INLINE void set_address_mode(uint32_t mode, uint32_t rows) {
    pen_matmul_move(mode, 0, 0);
    pen_thread_write(PEN_CFG_SECTION(PEN_THD_DEST_INCR, mode), PEN_CFG_PLACE(PEN_THD_DEST_INCR, rows));
    pen_thread_write(PEN_CFG_SECTION(PEN_THD_BIAS_INCR, mode), 0);
}

PEN_INLINE stages open_stages(pen_dst first, pen_dst second) {
    pen_compute_init((pen_compute_options){0});
    if (PEN_IS_MATH)
        set_source_b_format(true);
    if (PEN_IS_PACK) { // booting prepares only the math thread for the SFPU
        set_address_mode(PEN_ADDR_MOD_NONE, 0);
        PEN_PUSH(SETRWC, .mask = PEN_RWC_ALL);
    }
    return (stages){first, second, false, 0};
}

PEN_INLINE void close_stages(stages *s) {
    await_last_stage(s);
    if (PEN_IS_MATH)
        set_source_b_format(false);
}

// The pack thread tells the other two what it has found in the data. They wait even after a stop request, since all
// three must go the same way. They have read one verdict before the stage that leads to the next.
PEN_INLINE uint32_t share_verdict(stages *s, uint32_t verdict) {
    const uint32_t count = pen_semaphore(PEN_SEMAPHORES - 1), word = pen_semaphore(PEN_SEMAPHORES - 2);
    s->verdicts++;
    if (PEN_IS_PACK) {
        PEN_WORD(word) = verdict;
        pen_word_set(count, s->verdicts);
        return verdict;
    }
    do
        pen_fence();
    while (PEN_WORD(count) != s->verdicts);
    pen_fence();
    return PEN_WORD(word);
}

// As pen_cb_pop, but the pack thread also follows the buffer, so that it can look into a page.
PEN_INLINE void pop_and_follow(uint32_t cb) {
    if (PEN_IS_PACK)
        pen_cb_advance(cb);
    pen_cb_pop(cb);
}

// Packs what the SFPU has just stored, and lets it store there again.
PEN_INLINE void begin_packing(void) {
    pen_stall(PEN_BLOCK_PACKER, PEN_WAIT_SFPU);
}
PEN_INLINE void end_packing(void) {
    pen_stall(PEN_BLOCK_SFPU, PEN_WAIT_PACKER);
}

#endif
