// Waits for what never comes.
#include "tests/driver/kernels/hang.h"
#include "device/lib/kernel.h"

PEN_READER void hang_read(const uint32_t *how) {
    while (*how == HANG_READER && !PEN_WORD(pen_semaphore(0)))
        pen_fence();
    pen_wait_at_least(pen_semaphore(0), 1);
}

PEN_INLINE void hang_math(void) {
    while (PEN_IS_MATH)
        pen_fence();
    for (uint32_t bank = 0; PEN_IS_UNPACK && bank <= PEN_SRC_BANKS; bank++)
        pen_unpack_zeros(PEN_UNPACKER_A, true);
    pen_dst_commit();
}

PEN_INLINE void hang_on_mutexes(void) {
    uint32_t mine = PEN_IS_MATH ? 0 : 2, theirs = PEN_IS_MATH ? 2 : 0;
    pen_mutex_lock(mine);
    pen_tensix_post(PEN_SEM_FIRST_FREE + mine, PEN_WAIT_THCON);
    pen_tensix_wait(PEN_SEM_FIRST_FREE + theirs, PEN_WHILE_ZERO);
    pen_mutex_lock(theirs);
}

PEN_COMPUTE void hang_compute(const uint32_t *how) {
    if (*how < HANG_MATH)
        return;
    pen_compute_init((pen_compute_options){0});
    if (*how == HANG_MATH)
        hang_math();
    else if (!PEN_IS_UNPACK)
        hang_on_mutexes();
}
