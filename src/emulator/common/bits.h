// Walking the set bits of a mask of tiles, rows, units or semaphores.
#ifndef PEN_EMULATOR_BITS_H
#define PEN_EMULATOR_BITS_H

#define PEN_FOR_EACH_BIT(index, mask)                                                                        \
    for (unsigned index##s_left = (mask), index; index##s_left && (index = __builtin_ctz(index##s_left), 1); \
         index##s_left &= index##s_left - 1)

#endif
