// What the probes need to make their own multicasts, which the vendor's software links.
#ifndef PEN_TESTS_LINKED_H
#define PEN_TESTS_LINKED_H

#include "device/lib/kernel.h"

#define MULTICAST                                                                                     \
    (PEN_NOC_CMD_WRITE | PEN_NOC_CMD_RESP_MARKED | PEN_NOC_CMD_MULTICAST | PEN_NOC_CMD_PATH_RESERVE | \
     PEN_NOC_CMD_VC_STATIC | PEN_NOC_CMD_STATIC_VC(4))

PEN_INLINE uint32_t corners_of(pen_rect to) {
    uint32_t first = pen_tile_xy(to.column, to.row),
             last = pen_tile_xy(to.column + to.columns - 1, to.row + to.rows - 1);
    return PEN_NOC == 0 ? PEN_NOC_RECTANGLE(first, last) : PEN_NOC_RECTANGLE(last, first);
}

#endif
