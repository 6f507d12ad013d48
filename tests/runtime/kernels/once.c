// Fails on a core that has run this step already.
#include "device/lib/kernel.h"

PEN_INLINE void check_once(const void *args) {
    (void)args;
    if (PEN_SHARED(done[PEN_RISC].value) == PEN_SELF->number)
        pen_kernel_fail("a core ran this step twice:", PEN_SELF->number);
}

PEN_READER void once_read(const void *args) {
    check_once(args);
}

PEN_COMPUTE void once_compute(const void *args) {
    check_once(args);
}

PEN_WRITER void once_write(const void *args) {
    check_once(args);
}
