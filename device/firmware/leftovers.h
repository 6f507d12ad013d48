// Discards the data that a kernel may leave behind: full banks of SrcA and SrcB, and words in mailboxes.
#ifndef PEN_FIRMWARE_LEFTOVERS_H
#define PEN_FIRMWARE_LEFTOVERS_H

#include "device/lib/kernel.h"

// Whether the matrix unit holds a bank that the unpacker filled. The bus takes a few cycles to switch, and a load of a
// register takes longer.
PEN_FUNCTION bool holds_bank(pen_unpacker unpacker) {
    uint32_t bit = unpacker == PEN_UNPACKER_A ? PEN_DEBUG_BUS_SRCA_VALID : PEN_DEBUG_BUS_SRCB_VALID;
    PEN_WORD(PEN_DEBUG_BUS_CTRL) = PEN_DEBUG_BUS_ENABLE | bit / 32 << PEN_DEBUG_BUS_WORD_SHIFT | PEN_DEBUG_BUS_BANKS;
    pen_fence();
    pen_load_now(PEN_DEBUG_BUS_DATA);
    uint32_t banks = pen_load_now(PEN_DEBUG_BUS_DATA) >> bit % 32;
    PEN_WORD(PEN_DEBUG_BUS_CTRL) = 0;
    return banks % (1u << PEN_SRC_BANKS);
}

// For one thread, while the others leave the source registers alone.
PEN_INLINE void discard_banks(void) {
    for (pen_unpacker unpacker = PEN_UNPACKER_A; unpacker <= PEN_UNPACKER_B; unpacker++)
        for (uint32_t bank = 0; bank < PEN_SRC_BANKS && holds_bank(unpacker); bank++) {
            PEN_PUSH(CLEARDVALID, .flip = PEN_SRC_A << unpacker);
            pen_tensix_sync();
        }
}

// Call it once no core sends any more. It uses the library's counts, since ttsim cannot be asked what a mailbox holds.
PEN_INLINE void discard_mail(void) {
#pragma nounroll
    for (pen_risc from = 0; from < PEN_RISC_COUNT; from++)
        while (PEN_MAIL(PEN_RISC).received[from] != PEN_MAIL(from).sent[PEN_RISC])
            pen_mailbox_receive(from);
}

#endif
