// Each reader counts: so far, or until it is asked to stop.
#include "tests/runtime/kernels/busy.h"
#include "device/lib/kernel.h"

PEN_READER void busy_read(const busy_args *args) {
    volatile uint32_t count = 0;
    if (!args->rounds)
        PEN_WAIT_UNTIL(count++ == UINT32_MAX);
    for (uint32_t rounds = args->rounds; count < rounds;)
        count++;
}
