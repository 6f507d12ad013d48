#include "emulator/check/order.h"
#include "emulator/common/vector_ops.h"

typedef vi32 times __attribute__((may_alias));

static void merge(pen_vector_clock *into, const pen_vector_clock *own,
                  const pen_vector_clock *const senders[PEN_NOC_COUNT]) {
    const times *mine = (const times *)own, *first = (const times *)senders[0], *second = (const times *)senders[1];
    for (unsigned i = 0; i < sizeof *into / sizeof(times); i++)
        ((times *)into)[i] = pen_max_i32(mine[i], pen_max_i32(first[i], second[i]));
}

const pen_vector_clock_routines PEN_SIMD_NAME(pen_vector_clock) = {.merge = merge};
