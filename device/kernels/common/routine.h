// Running a routine that the host has assembled (routine_place.h). It runs from a buffer of its own.
//
//     routine_fetch(&args->routine, CB);                       one mover, once; in an early step, before its turn
//     routine_open(&args->routine, CB);                        the math thread, once
//     routine_run(&args->routine, CB, tile, rows, results);    the math thread, for each tile
#ifndef PEN_KERNELS_ROUTINE_H
#define PEN_KERNELS_ROUTINE_H

#include "device/kernels/common/result.h"
#include "device/kernels/common/routine_place.h"

_Static_assert((int)PEN_ROUTINE_ADDR_MOD == (int)PEN_ADDR_MOD_NONE, "host and device must agree");

// The first half of routine_fetch. The mover then waits for its reads, and pushes the buffer.
PEN_INLINE void routine_request(const pen_routine *routine, uint32_t cb) {
    pen_noc_read(pen_cb_page(cb).address, PEN_SELF->bank_xy[0], routine->address, routine->words * sizeof(uint32_t));
}

PEN_FUNCTION void routine_fetch(const pen_routine *routine, uint32_t cb) {
    if (!routine->words)
        return;
    if (routine->is_inline) {
        const uint32_t *from = (const uint32_t *)((const uint8_t *)routine + routine->address);
#pragma nounroll
        for (uint32_t to = pen_cb_page(cb).address, end = to + routine->words * sizeof *from; to != end;
             to += sizeof *from)
            PEN_WORD(to) = *from++;
    } else {
        routine_request(routine, cb);
        pen_wait_reads();
    }
    pen_cb_push(cb);
}

// The wait heeds no stop request, since what the buffer held before must never run. The instructions after the
// invalidation empty the core's pipeline (ISA: InstructionCache).
PEN_INLINE void routine_await(uint32_t cb) {
    enum { OWN_CACHE = PEN_IS_PACK ? 1 << 3 : 1 << 2 };
    do
        pen_fence();
    while (!PEN_WORD(PEN_CB_PUSHED(cb)));
    PEN_WORD(PEN_TENSIX_CFG_BASE + 4 * PEN_CFG_WORD(PEN_CFG_IC_INVALIDATE)) = OWN_CACHE;
    __asm__ volatile(".rept 20\nnop\n.endr" ::: "memory");
}

PEN_INLINE void routine_open(const pen_routine *routine, uint32_t cb) {
    if (PEN_IS_MATH && routine->words)
        routine_await(cb);
}

// A routine in this core's registers, for a loop over tiles.
typedef struct {
    uint32_t setup, body; // addresses; equal if there is no setup
    uint32_t stores[2];
} routine_entries;

PEN_INLINE routine_entries routine_find(const pen_routine *routine, uint32_t cb) {
    uint32_t start = pen_cb_page(cb).address, store = PEN_INSN(SFPSTORE, .addr_mod = PEN_ADDR_MOD_NONE);
    return (routine_entries){
        start,
        start + routine->body * sizeof(uint32_t),
        {store + (routine->stores[0] << 16), store + (routine->stores[1] << 16) + PEN_SFPU_ODD_COLUMNS}};
}

PEN_INLINE void routine_call(uint32_t address) {
    __asm__ volatile("jalr %0" ::"r"(address) : "ra");
}

PEN_INLINE void routine_run_rows(routine_entries entries, pen_dst first, uint32_t count, sink to) {
    uint32_t aim = pen_offset_instruction(first), end = aim + count;
#pragma nounroll
    do {
        pen_push(aim);
        routine_call(entries.body);
        pen_push(entries.stores[0] + to.distance);
        pen_push(entries.stores[1] + to.distance);
    } while ((aim += PEN_SFPU_ROWS) < end);
}

// Goes down the rows of Dest in order, so that bf16 results may overwrite the first operand: see sink_over.
PEN_INLINE void routine_apply(routine_entries entries, pen_dst tile, uint32_t rows, sink to) {
    pen_sfpu_begin();
    if (entries.setup != entries.body)
        routine_call(entries.setup);
    if (rows > PEN_TILE_WIDTH - PEN_SFPU_ROWS) {
        routine_run_rows(entries, tile, PEN_ROUTINE_TILE_ROWS, to);
    } else {
#pragma nounroll
        for (uint32_t face = 0; face < pen_faces(rows); face++)
            routine_run_rows(entries, tile + face * PEN_FACE_ROWS,
                             pen_min(rows - face / 2 * PEN_FACE_ROWS, PEN_FACE_ROWS), to);
    }
    pen_push(pen_offset_instruction(0));
}

// Stores the results for the first `rows` rows of a tile, which is at least 1. It overwrites the SFPU's registers.
PEN_OUTLINE void routine_run(const pen_routine *routine, uint32_t cb, pen_dst tile, uint32_t rows, sink to) {
    routine_apply(routine_find(routine, cb), tile, rows, to);
}

#endif
