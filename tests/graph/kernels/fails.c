// Fails its run.
#include "device/lib/kernel.h"

PEN_WRITER void fails(const void *args) {
    (void)args;
    pen_kernel_fail("failed on purpose, with", 1);
}
