// Waits for what never comes. With a deaf argument it does not even heed a request to stop.
#include "device/lib/kernel.h"

PEN_READER void hang_read(const uint32_t *deaf) {
    while (*deaf && !PEN_WORD(pen_semaphore(0)))
        pen_fence();
    pen_wait_at_least(pen_semaphore(0), 1);
}
