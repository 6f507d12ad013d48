// Dest, the registers that results gather in, and the handshake by which the math and pack threads share them.
#ifndef PEN_LIB_DEST_H
#define PEN_LIB_DEST_H

#include "device/lib/tensix.h"

// A place in Dest, in rows of 16 values. A tile's faces lie 16 rows apart, whatever its height.
typedef uint32_t pen_dst;

enum { PEN_FACE_ROWS = 16, PEN_DEST32_HALF_ROWS = PEN_DEST_ROWS / 4, PEN_ADDR_MOD_NONE = 7 };

PEN_INLINE uint32_t pen_faces(uint32_t height) {
    return height > PEN_FACE_ROWS ? 4 : 2;
}

// The place of the tile `index` tiles after `first`.
PEN_INLINE pen_dst pen_dst_at(pen_dst first, uint32_t height, uint32_t index) {
    return first + index * pen_faces(height) * PEN_FACE_ROWS;
}

typedef struct {
    bool dest16;  // bf16 and not fp32: a half then holds 8 full tiles and not 4
    bool scratch; // one half only goes to the packer, and the math thread keeps the other: see pen_dst_scratch
    bool whole;   // both halves go round as one: twice the tiles, but the math thread waits while they are packed
    bool fp16;    // with dest16: fp16 and not bf16, for operands in fp16 or FP8. It needs PEN_ALL_FORMATS
} pen_compute_options;

// What goes to the packer, and who clears it afterwards.
//
// Silicon is reported to hang if the pack thread clears a half of 16-bit Dest that it has packed to a block float while
// the math thread writes the other half (tt-metal 56073). Whole Dest, where nothing else runs then, is reported not to.
// So the math thread clears the halves of 16-bit Dest, at a moment when the packer is idle.
enum {
    PEN_DEST_HALVES = 0,
    PEN_DEST_MATH_CLEARS = 1, // a flag, for the halves or for one half
    PEN_DEST_ONE_HALF = 2,
    PEN_DEST_WHOLE = 4,
};

PEN_INLINE bool pen_dest_is_32(void) {
    return PEN_SELF->dest_half_rows == PEN_DEST32_HALF_ROWS;
}

PEN_INLINE bool pen_dest_is_fp16(void) {
    return PEN_ALL_FORMATS && PEN_SELF->dest_is_fp16;
}

// For the unpack thread, while the matrix unit holds no bank: zeroes both banks of SrcA and of SrcB.
PEN_INLINE void pen_clear_sources(void) {
    PEN_PUSH(ZEROSRC, .srcs = PEN_SRC_BOTH, .both_banks = 1);
    pen_stall(PEN_BLOCK_ALL, PEN_WAIT_MATRIX);
}

// For the math thread: gives banks back to the unpackers. One that stands in has not waited for them yet.
PEN_INLINE void pen_release_sources(uint32_t sources, uint32_t counters_to_clear) {
    if (PEN_STANDS_IN)
        pen_stall(PEN_BLOCK_ALL, sources * PEN_WAIT_SRCA_VALID);
    PEN_PUSH(SETRWC, .flip = sources, .mask = counters_to_clear);
}

// Every compute function starts with this. Dest and the source registers are then clear.
PEN_INLINE void pen_compute_init(pen_compute_options options) {
    PEN_SELF->dest_half = 0;
    PEN_SELF->dest_half_rows = PEN_DEST32_HALF_ROWS << options.dest16;
    PEN_SELF->dest_use =
        options.whole ? PEN_DEST_WHOLE : options.scratch * PEN_DEST_ONE_HALF | options.dest16 * PEN_DEST_MATH_CLEARS;
    PEN_SELF->setup[0] = PEN_SELF->setup[1] = 0;
    if (PEN_ALL_FORMATS) {
        PEN_SELF->dest_is_fp16 = options.dest16 && options.fp16;
        PEN_SELF->checked.compute_step = PEN_SELF->number;
        PEN_SELF->checked.open_if = 0;
    }
    if (PEN_IS_UNPACK) {
        pen_clear_sources();
    } else if (PEN_IS_MATH) {
        uint32_t narrow = pen_dest_is_fp16() ? PEN_DATA_FP16 : PEN_DATA_BF16;
        if (PEN_ALL_FORMATS)
            pen_config_set(PEN_CFG_SRCB_FORMAT, narrow); // tells the SFPU what 16-bit Dest holds
        // Moves from the source registers write 32 bits only if SrcA is said to hold tf32 (ISA: MOVA2D).
        pen_config_set(PEN_CFG_SRCA_FORMAT, options.dest16 ? narrow : PEN_DATA_TF32);
        pen_config_set(PEN_CFG_FP32_ENABLED, !options.dest16);
        pen_config_set(PEN_CFG_SFPU_FP32_ENABLED, !options.dest16);
        PEN_PUSH(ZEROACC, .mode = PEN_ZEROACC_ALL, .dst32 = !options.dest16);
    }
}

// The checks of PEN_ALL_FORMATS.

PEN_INLINE void pen_check_compute_init(void) {
    if (PEN_ALL_FORMATS && PEN_SELF->checked.compute_step != PEN_SELF->number)
        pen_refuse("a compute function must start with pen_compute_init");
}

// Before a unit uses `rows` rows from `first` on, which it needs to be a multiple of `unit`.
PEN_INLINE void pen_check_dest_rows(pen_dst first, uint32_t rows, uint32_t unit) {
    if (!PEN_ALL_FORMATS)
        return;
    uint32_t half_rows = PEN_SELF->dest_half_rows, room = half_rows << (PEN_SELF->dest_use >= PEN_DEST_ONE_HALF);
    if (first % unit)
        pen_refuse("this row of Dest is not the start of a tile: pen_dst_at gives those");
    if (rows > room || first - PEN_SELF->dest_half * half_rows > room - rows)
        pen_refuse("the tiles overrun the acquired part of Dest: a half holds 4 tiles of 32 bits, or 8 of 16");
}

// What the SFPU may have changed is no longer known to be integers or floats.
PEN_INLINE void pen_forget_dest_types(void) {
    if (PEN_ALL_FORMATS)
        PEN_SELF->checked.integer_faces = PEN_SELF->checked.float_faces = 0;
}

// The half that the math thread keeps under the option `scratch`.
PEN_INLINE pen_dst pen_dst_scratch(void) {
    return PEN_SELF->dest_half_rows;
}

PEN_INLINE uint32_t pen_dest_semaphore(void) {
    return PEN_SELF->dest_use == PEN_DEST_HALVES ? PEN_SEM_HALVES : PEN_SEM_ONE_HALF;
}

// For the math thread: waits until the packer has given back all that was committed, and clears a half of 16-bit Dest.
PEN_INLINE void pen_dst_reclaim(uint32_t half) {
    pen_tensix_wait(PEN_SEM_ONE_HALF, PEN_WHILE_MAX);
    pen_stall(PEN_BLOCK_MATRIX, PEN_WAIT_MATRIX | PEN_WAIT_SFPU);
    PEN_PUSH(ZEROACC, .mode = PEN_ZEROACC_HALF, .where = half);
}

// A half of Dest goes round in three calls: acquire, compute, commit, pack, release. It comes back cleared.
PEN_INLINE pen_dst pen_dst_acquire(void) {
    pen_check_compute_init();
    if (PEN_IS_MATH) {
        pen_forget_dest_types();
        uint32_t use = PEN_SELF->dest_use;
        if (use == (PEN_DEST_ONE_HALF | PEN_DEST_MATH_CLEARS)) {
            pen_dst_reclaim(0);
            pen_stall(PEN_BLOCK_ALL, PEN_WAIT_MATRIX);
        } else if (use != (PEN_DEST_HALVES | PEN_DEST_MATH_CLEARS)) { // there, the last commit has waited
            pen_tensix_wait(pen_dest_semaphore(), PEN_WHILE_MAX);
        }
        pen_inject_delay();
    }
    return PEN_SELF->dest_half * PEN_SELF->dest_half_rows;
}

PEN_INLINE void pen_dst_commit(void) {
    if (PEN_IS_MATH) {
        if (PEN_ALL_FORMATS && PEN_SELF->checked.open_if)
            pen_halt("this condition has no pen_sfpu_end_if before Dest is committed", PEN_SELF->checked.open_if);
        if (PEN_SELF->dest_use == (PEN_DEST_HALVES | PEN_DEST_MATH_CLEARS))
            pen_dst_reclaim(!PEN_SELF->dest_half);
        pen_tensix_post(pen_dest_semaphore(), PEN_WAIT_MATRIX | PEN_WAIT_SFPU);
    } else if (PEN_IS_PACK) {
        pen_tensix_wait(pen_dest_semaphore(), PEN_WHILE_ZERO);
        pen_inject_delay();
    }
}

PEN_INLINE void pen_dst_release(void) {
    uint32_t use = PEN_SELF->dest_use;
    if (PEN_IS_PACK && use & PEN_DEST_MATH_CLEARS) {
        pen_tensix_take(PEN_SEM_ONE_HALF, PEN_WAIT_PACKER);
    } else if (PEN_IS_PACK) {
        pen_stall(PEN_BLOCK_MATRIX, PEN_WAIT_PACKER);
        PEN_PUSH(ZEROACC, .mode = use == PEN_DEST_WHOLE ? PEN_ZEROACC_ALL : PEN_ZEROACC_HALF, .dst32 = pen_dest_is_32(),
                 .where = PEN_SELF->dest_half);
        pen_tensix_take(pen_dest_semaphore(), PEN_WAIT_MATRIX);
    }
    PEN_SELF->dest_half ^= use < PEN_DEST_ONE_HALF;
}

// The matrix unit and the SFPU do not wait for each other's writes to Dest (ISA: SFPLOAD).
PEN_INLINE void pen_matrix_begin(void) {
    pen_stall(PEN_BLOCK_MATRIX, PEN_WAIT_SFPU);
}
PEN_INLINE void pen_sfpu_begin(void) {
    pen_forget_dest_types();
    pen_stall(PEN_BLOCK_SFPU, PEN_WAIT_MATRIX);
}

// Marks faces as cleared, or as holding data. ZEROACC counts faces from the half that the thread's offset is in.
PEN_FUNCTION void pen_dst_mark(pen_dst first, uint32_t faces, bool holds_data) {
    uint32_t half_rows = PEN_SELF->dest_half_rows;
    pen_matrix_begin();
    for (pen_dst face = first; faces; faces--, face += PEN_FACE_ROWS) {
        pen_thread_write(PEN_THD_DEST_OFFSET, face & half_rows);
        PEN_PUSH(ZEROACC, .mode = PEN_ZEROACC_16_ROWS, .dst32 = pen_dest_is_32(), .revert = holds_data,
                 .where = (face & (half_rows - 1)) / PEN_FACE_ROWS, .addr_mod = PEN_ADDR_MOD_NONE);
    }
    pen_thread_write(PEN_THD_DEST_OFFSET, 0);
}

// Cleared tiles are zero to the matrix unit and the packer. The SFPU must not read them.
PEN_INLINE void pen_dst_clear(pen_dst first, uint32_t height, uint32_t tiles) {
    if (!PEN_IS_MATH)
        return;
    pen_check_dest_rows(first, pen_dst_at(0, height, tiles), PEN_FACE_ROWS);
    pen_forget_dest_types();
    pen_dst_mark(first, tiles * pen_faces(height), false);
}

#endif
