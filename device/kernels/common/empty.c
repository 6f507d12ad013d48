// Starts all five cores and does nothing, so that its time is that of a step's dispatch.
#include "device/lib/kernel.h"

PEN_READER void empty_read(const void *args) {
    (void)args;
}

PEN_COMPUTE void empty_compute(const void *args) {
    (void)args;
}

PEN_WRITER void empty_write(const void *args) {
    (void)args;
}
