// A Tensix tile as its RISC-V cores and the NoC see it: the memory map and the registers outside the NIUs and the
// coprocessor. The ISA page is BlackholeA0/TensixTile/BabyRISCV/README, "Memory map".
#ifndef PEN_HW_TILE_H
#define PEN_HW_TILE_H

#include <stdint.h>

typedef enum { PEN_BRISC, PEN_NCRISC, PEN_TRISC0, PEN_TRISC1, PEN_TRISC2, PEN_RISC_COUNT } pen_risc;

static inline const char *pen_risc_name(pen_risc risc) {
    static const char *const names[PEN_RISC_COUNT] = {"BRISC", "NCRISC", "TRISC0", "TRISC1", "TRISC2"};
    return names[risc];
}

// Memory. L1 starts at address 0. Each core sees its own local RAM at PEN_LOCAL_BASE.
#define PEN_L1_BYTES 0x180000u
#define PEN_LOCAL_BASE 0xFFB00000u
#define PEN_LOCAL_BYTES_MAX 0x2000u
#define PEN_LOCAL_BYTES(risc) ((risc) < PEN_TRISC0 ? PEN_LOCAL_BYTES_MAX : PEN_LOCAL_BYTES_MAX / 2)
// A slower path to every core's local RAM, open to all cores and the NoC. ttsim lacks it.
#define PEN_LOCAL_ALIAS(risc) (0xFFB14000u + PEN_LOCAL_BYTES_MAX * (risc))

// The coprocessor's apertures.
#define PEN_MOP_CFG_BASE 0xFFB80000u
#define PEN_DEST_BASE 0xFFBD8000u
#define PEN_REGFILE_BASE 0xFFE00000u
#define PEN_INSTRN_BUF_BASE 0xFFE40000u // a TRISC's own thread; BRISC reaches thread i at i strides from here
#define PEN_PC_BUF_BASE 0xFFE80000u
#define PEN_THREAD_STRIDE 0x10000u
#define PEN_TENSIX_CFG_BASE 0xFFEF0000u

#define PEN_TDMA_BASE 0xFFB11000u
#define PEN_TDMA_CLK_GATE_EN 0xFFB11024u

// Control, debug and status (TileControlDebugStatus).
#define PEN_DEBUG_BASE 0xFFB12000u
#define PEN_DEBUG_BUS_CTRL 0xFFB12054u
#define PEN_DEBUG_BUS_ENABLE (1u << 29)
#define PEN_DEBUG_BUS_WORD_SHIFT 25  // which 32 of a group's 128 signals PEN_DEBUG_BUS_DATA shows
#define PEN_DEBUG_BUS_BANKS 0x60009u // the group for SrcA and SrcB (Wormhole's DebugDaisychain, and ttsim)
#define PEN_DEBUG_BUS_SRCA_VALID 90  // a signal for each bank: the matrix unit holds it
#define PEN_DEBUG_BUS_SRCB_VALID 105
#define PEN_DEBUG_CREG_READ 0xFFB12058u
#define PEN_DEBUG_BUS_DATA 0xFFB1205Cu
#define PEN_DEBUG_ARRAY_ENABLE 0xFFB12060u
#define PEN_DEBUG_ARRAY_COMMAND 0xFFB12064u
#define PEN_DEBUG_FEATURE_DISABLE 0xFFB12068u
#define PEN_DEBUG_ARRAY_DATA 0xFFB1206Cu
#define PEN_DEBUG_CREG_DATA 0xFFB12078u
#define PEN_RISC_DEBUG_CONTROL 0xFFB12080u // these four are the cores' debug interface, which ttsim lacks
#define PEN_RISC_DEBUG_WRITE_DATA 0xFFB12084u
#define PEN_RISC_DEBUG_STATUS 0xFFB12088u
#define PEN_RISC_DEBUG_READ_DATA 0xFFB1208Cu
#define PEN_DEST_CG_CTRL 0xFFB12240u
#define PEN_PC_SNAPSHOT(risc) (0xFFB13138u + 4u * (risc)) // ttsim lacks it

// Soft reset (SoftReset). A core whose bit is set is held in reset. Leaving reset clears its registers and local RAM
// on silicon, but not on ttsim.
#define PEN_SOFT_RESET 0xFFB121B0u
#define PEN_SOFT_RESET_BIT(risc) \
    ((risc) == PEN_BRISC ? 1u << 11 : (risc) == PEN_NCRISC ? 1u << 18 : 1u << (10 + (risc)))
#define PEN_SOFT_RESET_ALL_RISCS 0x47800u
#define PEN_DISABLE_RESET 0xFFB12224u // a set bit keeps that core's local RAM; ttsim lacks it
#define PEN_KEEP_LOCAL_BIT(risc) (1u << ((risc) < PEN_TRISC0 ? 6 + 2 * (risc) : 2 * ((risc)-PEN_TRISC0)))

// BRISC always starts at 0. The others start at their default unless the override bit is set.
#define PEN_DEFAULT_RESET_PC(risc) \
    ((risc) == PEN_BRISC ? 0u : (risc) == PEN_NCRISC ? 0x12000u : 0x6000u + 0x4000u * ((risc)-PEN_TRISC0))
#define PEN_TRISC_RESET_PC(trisc) (0xFFB12228u + 4u * (trisc))
#define PEN_TRISC_RESET_PC_OVERRIDE 0xFFB12234u // bit i for TRISC i
#define PEN_NCRISC_RESET_PC 0xFFB12238u
#define PEN_NCRISC_RESET_PC_OVERRIDE 0xFFB1223Cu // bit 0

// The cycle counter (DebugTimestamper). Reading the low half latches the high half, for all cores of the tile at once.
#define PEN_WALL_CLOCK_LOW 0xFFB121F0u
#define PEN_WALL_CLOCK_HIGH 0xFFB121F4u
#define PEN_WALL_CLOCK_HIGH_LATCHED 0xFFB121F8u

// The registers of the NoC overlay's streams that software uses as counters. All five cores and the NoC reach them,
// and no data cache stands before them.
#define PEN_STREAM_BASE 0xFFB40000u
#define PEN_STREAM_COUNT 64u
#define PEN_STREAM_STRIDE 0x1000u
#define PEN_STREAM_REG(stream, offset) (PEN_STREAM_BASE + PEN_STREAM_STRIDE * (stream) + (offset))
enum {
    PEN_STREAM_REMOTE_SRC = 0x010,      // 24 bits
    PEN_STREAM_BUF_START = 0x020,       // 17 bits
    PEN_STREAM_BUF_SIZE = 0x028,        // 17 bits; a write also sets SPACE_AVAILABLE
    PEN_STREAM_SPACE_UPDATE = 0x438,    // write only: adds value >> PEN_STREAM_UPDATE_SHIFT to SPACE_AVAILABLE
    PEN_STREAM_SPACE_AVAILABLE = 0x4A4, // 17 bits, read only
};
#define PEN_STREAM_UPDATE_SHIFT 6
#define PEN_STREAM_COUNTER_MASK 0x1FFFFu
#define PEN_STREAM_REMOTE_SRC_MASK 0xFFFFFFu

// Blocking FIFOs between pairs of cores other than NCRISC (Mailboxes). A store at PEN_MAILBOX(peer) sends to that core
// and a load receives from it. A core may have 4 words in flight in all; ttsim allows 1 for each peer.
#define PEN_MAILBOX_BASE 0xFFEC0000u
#define PEN_MAILBOX_STRIDE 0x1000u
#define PEN_MAILBOX_COUNT 4u
#define PEN_MAILBOX_INDEX(risc) ((risc) == PEN_BRISC ? 0u : (risc)-1u)
#define PEN_MAILBOX(peer) (PEN_MAILBOX_BASE + PEN_MAILBOX_STRIDE * PEN_MAILBOX_INDEX(peer))
#define PEN_MAILBOX_QUERY 4u // a load at this offset gives 1 if a word is there; ttsim lacks it
#define PEN_MAILBOX_DEPTH 4u

#endif
