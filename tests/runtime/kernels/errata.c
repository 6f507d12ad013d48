// Does one of the things that Penrose's own kernels avoid.
#include "tests/runtime/kernels/errata.h"

#include "device/lib/kernel.h"

enum { CB, ROUNDS = 3 };

// The handshake of 32-bit Dest, in which the pack thread clears, on 16-bit Dest.
PEN_INLINE void clear_under_the_matrix_unit(void) {
    pen_compute_init((pen_compute_options){.dest16 = true});
    PEN_SELF->dest_use = PEN_DEST_HALVES;
    for (uint32_t round = 0; round < ROUNDS; round++) {
        pen_dst dst = pen_dst_acquire();
        if (PEN_IS_MATH)
            pen_sfpu_store(dst, PEN_ZERO);
        pen_pack_page(CB, dst, 1);
    }
}

// The two work on different tiles of Dest.
PEN_INLINE void unpack_under_the_sfpu(void) {
    pen_compute_init((pen_compute_options){0});
    pen_tile any = {PEN_CODE_ADDRESS, PEN_LAYOUT(PEN_DATA_FP32, 1, 4 * PEN_TILE_WIDTH)};
    if (PEN_IS_MATH) {
        pen_tensix_post(PEN_SEM_DEST_FREE, PEN_WAIT_MATRIX);
        pen_sfpu_store(pen_dst_at(0, PEN_TILE_WIDTH, 1), PEN_ZERO);
        pen_tensix_wait(PEN_SEM_DEST_LOADED, PEN_WHILE_ZERO);
        pen_tensix_take(PEN_SEM_DEST_LOADED, 0);
    } else {
        pen_load_direct(0, any, 1);
    }
}

PEN_INLINE void leave_settings(void) {
    if (PEN_IS_MATH) {
        pen_config_set(PEN_CFG_DEST_REGW_BASE, PEN_FACE_ROWS);
        pen_thread_write(PEN_THD_FIDELITY_BASE, 1);
    }
}

PEN_COMPUTE void errata(const misdeed *chosen) {
    switch (*chosen) {
    case CLEAR_UNDER_THE_MATRIX_UNIT: clear_under_the_matrix_unit(); break;
    case UNPACK_UNDER_THE_SFPU: unpack_under_the_sfpu(); break;
    case LEAVE_SETTINGS: leave_settings(); break;
    }
}
