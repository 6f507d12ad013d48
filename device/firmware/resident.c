// What each core runs between kernels, from reset until the next reset. Compiled once for each of the five.
#include "device/firmware/boot.h"
#include "device/firmware/dispatch.h"

#define RESIDENT(risc) RESIDENT_PASTED(risc)
#define RESIDENT_PASTED(risc) pen_resident_##risc

_Noreturn void RESIDENT(PEN_RISC)(void) {
    boot();
    finish_step(BOOT_STEP, PEN_BUFFERS);
    if (PEN_IS_WRITER && PEN_SELF->xy == pen_tile_xy(0, 0))
        dispatch();
    for (uint32_t last = 0, number;; last = number) {
        AWAIT((number = PEN_SHARED(go.value)) != last);
        run_step(number);
    }
}
