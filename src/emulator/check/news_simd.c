#include "emulator/check/order.h"
#include "emulator/vector_ops.h"

typedef vi32 times __attribute__((may_alias));

static void pool(pen_news *into, const pen_news *own, const pen_news *const told[PEN_NOC_COUNT]) {
    const times *mine = (const times *)own, *first = (const times *)told[0], *second = (const times *)told[1];
    for (unsigned i = 0; i < sizeof *into / sizeof(times); i++)
        ((times *)into)[i] = pen_max_i32(mine[i], pen_max_i32(first[i], second[i]));
}

const pen_news_routines PEN_SIMD_NAME(pen_news) = {.pool = pool};
