// What each core runs between kernels, from reset until the next reset. Compiled once for each of the five.
#define PEN_MULTICAST_CHANNEL 5 // the next step travels while kernels multicast on the other

#include "device/firmware/boot.h"
#include "device/firmware/dispatch.h"
#include "device/firmware/leftovers.h"

#define OF_CORE(name) OF_RISC(name, PEN_RISC)
#define OF_RISC(name, risc) PASTED(name, risc)
#define PASTED(name, risc) name##_##risc

PEN_INLINE void await_drained(pen_risc risc, uint32_t number) {
    if (PEN_SELF->step->entries[risc])
        AWAIT(PEN_SHARED(drained[risc].value) == number);
}

// The three threads share settings and semaphores, so none is touched until all have drained.
PEN_INLINE void restore_tile(void) {
    uint32_t number = PEN_SELF->number;
    PEN_SHARED(drained[PEN_RISC].value) = number;
    for (uint32_t risc = PEN_TRISC0; risc < PEN_RISC_COUNT; risc++)
        await_drained(risc, number);
    if (PEN_IS_UNPACK)
        discard_banks();
    if (!PEN_IS_MOVER)
        boot();
    await_drained(PEN_BRISC, number);
    discard_mail();
}

// PEN_FIRMWARE_WRAPPER: runs a kernel whose step is timed, has short reads, or is followed by a restore.
void OF_CORE(pen_wrapper)(const void *arguments) {
    const pen_step *step = PEN_SELF->step;
    const pen_kernel_header *header = (const pen_kernel_header *)(uintptr_t)step->kernel;
    if (step->flags & PEN_STEP_TIMED)
        pen_zone_begin(NULL);
    if (PEN_IS_READER)
        PEN_SELF->short_reads = step->flags & PEN_STEP_SHORT_READS;
    enter(step->kernel + header->entries[PEN_RISC], arguments);
    if (PEN_IS_READER)
        PEN_SELF->short_reads = false;
    drain();
    if (step->flags & PEN_STEP_TIMED)
        pen_zone_end(NULL);
    if (step->flags & PEN_STEP_RESTORED && !PEN_IS_READER)
        restore_tile();
}

_Noreturn void OF_CORE(pen_resident)(void) {
    boot();
    if (PEN_IS_UNPACK)
        boot_first_unpack();
    PEN_SELF->number = BOOT_STEP;
    finish_step(BOOT_STEP, PEN_BUFFERS);
    if (PEN_IS_WRITER && PEN_SELF->xy == pen_tile_xy(0, 0))
        dispatch();
    // A step's `go` arrives before the next one's `early`, so that word is read first.
    for (uint32_t last_go = 0, last_early = 0, go, early;;) {
        AWAIT((early = pen_load_now(PEN_ADDRESS(&PEN_CONTROL->early)), go = PEN_SHARED(go.value),
               go != last_go || early != last_early));
        if (go == last_go) {
            go = last_early = early;
            if ((int32_t)(early - last_go) <= 0) // this core saw the step's `go` first, and has run it
                continue;
        }
        last_go = go;
        run_step(go);
    }
}
