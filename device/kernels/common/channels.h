// Writes to different banks travel in different virtual channels, so that one that waits holds up fewer others. All
// other requests have their usual channel to themselves.
#ifndef PEN_KERNELS_CHANNELS_H
#define PEN_KERNELS_CHANNELS_H

#include "device/lib/kernel.h"

enum { USUAL_CHANNEL = 1, CHANNELS = 4 };

PEN_INLINE uint32_t channel_of_bank(uint32_t bank) {
    return (USUAL_CHANNEL + 1 + bank % (CHANNELS - 1)) % CHANNELS;
}

PEN_INLINE void choose_write_channel(uint32_t channel) {
    pen_await_initiator(PEN_FOR_WRITES);
    PEN_INITIATOR(PEN_FOR_WRITES, CTRL) =
        PEN_NOC_CMD_WRITE | PEN_NOC_CMD_RESP_MARKED | PEN_NOC_CMD_VC_STATIC | PEN_NOC_CMD_STATIC_VC(channel);
}

#endif
