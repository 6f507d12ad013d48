// The registers of a NoC interface unit (NIU). The ISA pages are BlackholeA0/NoC/MemoryMap, Counters and Atomics.
#ifndef PEN_HW_NOC_H
#define PEN_HW_NOC_H

#include <stdint.h>

#define PEN_NOC_COUNT 2u
#define PEN_NIU_STRIDE 0x10000u
#define PEN_NIU_BASE(noc) (0xFFB20000u + PEN_NIU_STRIDE * (noc))

#define PEN_NOC_BURST_BYTES 16384u         // the largest packet; ttsim refuses longer requests
#define PEN_NOC_SAFE_DRAM_READ_BYTES 2048u // beside writes to DRAM on the same NoC (tt-metal 52270)
#define PEN_NOC_FLIT_BYTES 64u
// Source and destination addresses must be congruent modulo these.
#define PEN_NOC_ALIGN 16u
#define PEN_NOC_DRAM_READ_ALIGN 64u

// Each NIU has four request initiators.
//
//     request        TARG                       RET
//     read           remote source              local destination
//     write          local source, own tile     remote destination, or rectangle
//     inline write   remote register            unused (ttsim wants the own tile)
//     atomic         remote word                local word for the old value
#define PEN_NOC_INITIATORS 4u
#define PEN_NOC_INITIATOR_STRIDE 0x800u
#define PEN_NOC_REG(noc, initiator, offset) (PEN_NIU_BASE(noc) + PEN_NOC_INITIATOR_STRIDE * (initiator) + (offset))
enum {
    PEN_NOC_TARG_ADDR_LO = 0x00,
    PEN_NOC_TARG_ADDR_MID = 0x04,
    PEN_NOC_TARG_ADDR_HI = 0x08, // PEN_NOC_XY or PEN_NOC_RECTANGLE
    PEN_NOC_RET_ADDR_LO = 0x0C,
    PEN_NOC_RET_ADDR_MID = 0x10,
    PEN_NOC_RET_ADDR_HI = 0x14,
    PEN_NOC_PACKET_TAG = 0x18,
    PEN_NOC_CTRL = 0x1C,
    PEN_NOC_AT_LEN_BE = 0x20, // bytes, a byte-enable mask or an atomic operation
    PEN_NOC_AT_LEN_BE_1 = 0x24,
    PEN_NOC_AT_DATA = 0x28,
    PEN_NOC_BRCST_EXCLUDE = 0x2C,
    PEN_NOC_CMD_CTRL = 0x40, // write 1 to send; reads 0 once the initiator is free again
};

// Offsets from PEN_NIU_BASE.
enum {
    PEN_NOC_NODE_ID = 0x44,
    PEN_NOC_CLEAR_OUTSTANDING = 0x60, // bit i clears PEN_NIU_MST_REQS_OUTSTANDING + i
    PEN_NIU_CFG_0 = 0x100,
    PEN_NOC_ROUTER_CFG_0 = 0x104,
    PEN_NOC_ROUTER_CFG_1 = 0x108, // columns that ignore multicasts
    PEN_NOC_ROUTER_CFG_2 = 0x10C,
    PEN_NOC_ROUTER_CFG_3 = 0x110, // rows that ignore multicasts
    PEN_NOC_ROUTER_CFG_4 = 0x114,
    PEN_NOC_ID_LOGICAL = 0x148, // the tile's translated PEN_NOC_XY
    PEN_NIU_COUNTERS = 0x200,
};
#define PEN_NIU_CFG_TRANSLATE (1u << 14)

#define PEN_NOC_COORD_BITS 6
#define PEN_NOC_XY_BITS 12
#define PEN_NOC_XY(x, y) ((uint32_t)(x) | (uint32_t)(y) << PEN_NOC_COORD_BITS)
#define PEN_NOC_X(xy) ((xy)&63u)
#define PEN_NOC_Y(xy) ((xy) >> PEN_NOC_COORD_BITS & 63u)
// Packets travel from `start` to `end`: on NoC 0 the start is the corner with the lower coordinates, on NoC 1 the
// other.
#define PEN_NOC_RECTANGLE(start_xy, end_xy) ((uint32_t)(start_xy) << PEN_NOC_XY_BITS | (end_xy))

// PEN_NOC_CTRL.
enum {
    PEN_NOC_CMD_READ = 0,
    PEN_NOC_CMD_ATOMIC = 1,
    PEN_NOC_CMD_WRITE = 2,
    PEN_NOC_CMD_TYPE_MASK = 3,
    PEN_NOC_CMD_BYTE_ENABLE = 1 << 2,
    PEN_NOC_CMD_INLINE = 1 << 3,      // to registers only: one to L1 can hang the chip
    PEN_NOC_CMD_RESP_MARKED = 1 << 4, // not posted; ttsim wants it on reads too
    PEN_NOC_CMD_MULTICAST = 1 << 5,
    PEN_NOC_CMD_VC_LINKED = 1 << 6,
    PEN_NOC_CMD_VC_STATIC = 1 << 7,
    PEN_NOC_CMD_PATH_RESERVE = 1 << 8, // ttsim wants it on multicasts and refuses it elsewhere
    PEN_NOC_CMD_MULTICAST_Y_MAJOR = 1 << 16,
    PEN_NOC_CMD_MULTICAST_TO_SELF = 1 << 17,
};
#define PEN_NOC_CMD_STATIC_VC(vc) ((uint32_t)(vc) << 13) // 0 to 3 for unicasts, 4 or 5 for multicasts
#define PEN_NOC_CMD_RESERVED 0x07FC1C00u
#define PEN_NOC_CMD_L1_ACCUMULATE 0x80000000u // broken in hardware

// PEN_NOC_PACKET_TAG.
#define PEN_NOC_TRANSACTION_IDS 16u
#define PEN_NOC_TAG_ID_SHIFT 10
#define PEN_NOC_TAG_ID(id) ((uint32_t)(id) << PEN_NOC_TAG_ID_SHIFT)

// PEN_NOC_AT_LEN_BE of an atomic: the operation, and its operands in the bits below.
#define PEN_NOC_ATOMIC_SHIFT 12
enum {
    PEN_NOC_ATOMIC_INCREMENT = 1,
    PEN_NOC_ATOMIC_SWAP_MASKED = 3,
    PEN_NOC_ATOMIC_COMPARE_SWAP = 4,
    PEN_NOC_ATOMIC_SWAP_6 = 6,
    PEN_NOC_ATOMIC_SWAP_7 = 7,
    PEN_NOC_ATOMIC_PARALLEL_ADD = 9,
    PEN_NOC_ATOMIC_AMO = 10,
};
// Adds PEN_NOC_AT_DATA to the 32-bit word at a 16-byte boundary: the one atomic that ttsim has.
#define PEN_NOC_ATOMIC_ADD32 (PEN_NOC_ATOMIC_INCREMENT << PEN_NOC_ATOMIC_SHIFT | 31u << 2)

// Counters. Those marked * are the ones that ttsim has.
#define PEN_NIU_COUNTER(noc, counter) (PEN_NIU_BASE(noc) + PEN_NIU_COUNTERS + 4u * (counter))
enum {
    PEN_NIU_MST_ATOMIC_RESP_RECEIVED, // *
    PEN_NIU_MST_WR_ACK_RECEIVED,      // * one for each receiver of a multicast
    PEN_NIU_MST_RD_RESP_RECEIVED,     // *
    PEN_NIU_MST_RD_DATA_WORD_RECEIVED,
    PEN_NIU_MST_CMD_ACCEPTED,
    PEN_NIU_MST_RD_REQ_SENT,
    PEN_NIU_MST_NONPOSTED_ATOMIC_SENT,
    PEN_NIU_MST_POSTED_ATOMIC_SENT, // *
    PEN_NIU_MST_NONPOSTED_WR_DATA_WORD_SENT,
    PEN_NIU_MST_POSTED_WR_DATA_WORD_SENT,
    PEN_NIU_MST_NONPOSTED_WR_REQ_SENT, // *
    PEN_NIU_MST_POSTED_WR_REQ_SENT,    // *
    PEN_NIU_MST_NONPOSTED_WR_REQ_STARTED,
    PEN_NIU_MST_POSTED_WR_REQ_STARTED,
    PEN_NIU_MST_RD_REQ_STARTED,
    PEN_NIU_MST_NONPOSTED_ATOMIC_STARTED,
    // * Both have 8 bits for each transaction id. An acknowledged multicast adds 1 to the first and takes 1 for each
    // receiver. A write's source may be reused once the second is 0.
    PEN_NIU_MST_REQS_OUTSTANDING,
    PEN_NIU_MST_WRITE_REQS_OUTGOING = PEN_NIU_MST_REQS_OUTSTANDING + PEN_NOC_TRANSACTION_IDS,
    PEN_NIU_MST_COUNTERS = PEN_NIU_MST_WRITE_REQS_OUTGOING + PEN_NOC_TRANSACTION_IDS,
};

#endif
