// A Tensix tile's two NoC interface units. A request is carried out whole by the store that sends it.
#ifndef PEN_EMULATOR_NOC_NIU_H
#define PEN_EMULATOR_NOC_NIU_H

#include "emulator/bus/observer.h"
#include "emulator/riscv/code.h"
#include "hw/grid.h"
#include "hw/noc.h"

enum {
    PEN_REQUEST_WORDS = PEN_NOC_CMD_CTRL / 4,
    PEN_NIU_CONFIG_WORDS = (PEN_NOC_ROUTER_CFG_4 - PEN_NIU_CFG_0) / 4 + 1,
    PEN_NIU_OUTSTANDING_MASK = 0xFF,
};

// The tile that an NIU is in.
typedef struct {
    const pen_agent *agent;
    uint8_t *l1;
    pen_code_map *code;
} pen_niu_owner;

struct pen_niu {
    uint32_t requests[PEN_NOC_INITIATORS][PEN_REQUEST_WORDS];
    uint32_t counters[PEN_NIU_MST_COUNTERS];
    uint32_t config[PEN_NIU_CONFIG_WORDS];
    uint32_t node_id, logical_id;
    pen_niu_owner owner;
    pen_grid_xy noc0;
    uint8_t noc;
} __attribute__((aligned(64)));

#define PEN_NIU_CONFIG(niu, offset) ((niu)->config[((offset)-PEN_NIU_CFG_0) / 4])
#define PEN_NIU_INITIATOR_BITS ((PEN_NOC_INITIATORS - 1) * PEN_NOC_INITIATOR_STRIDE)

static inline bool pen_niu_owns(uint32_t address) {
    return address - PEN_NIU_BASE(0) < PEN_NOC_COUNT * PEN_NIU_STRIDE;
}

static inline unsigned pen_niu_noc(uint32_t address) {
    return address / PEN_NIU_STRIDE % PEN_NOC_COUNT;
}

static inline unsigned pen_niu_initiator(uint32_t address) {
    return address / PEN_NOC_INITIATOR_STRIDE % PEN_NOC_INITIATORS;
}

// The offset of an initiator's register; for any other address, something larger than PEN_NOC_CMD_CTRL.
static inline uint32_t pen_niu_request_offset(uint32_t address) {
    return (address & ~(PEN_NIU_STRIDE | PEN_NIU_INITIATOR_BITS)) - PEN_NIU_BASE(0);
}

// The register at `address` if it is one that only describes a request, else NULL.
static inline uint32_t *pen_niu_request_register(pen_niu nius[PEN_NOC_COUNT], uint32_t address) {
    uint32_t offset = pen_niu_request_offset(address);
    if (offset > PEN_NOC_BRCST_EXCLUDE || offset % 4)
        return NULL;
    return &nius[pen_niu_noc(address)].requests[pen_niu_initiator(address)][offset / 4];
}

// Likewise for the registers that software polls.
static inline const pen_word *pen_niu_status_register(const pen_niu nius[PEN_NOC_COUNT], uint32_t address) {
    static const uint32_t initiator_is_free = 0;
    if (pen_niu_request_offset(address) == PEN_NOC_CMD_CTRL)
        return &initiator_is_free;
    uint32_t offset = (address & ~PEN_NIU_STRIDE) - PEN_NIU_COUNTER(0, 0);
    if (offset >= sizeof nius->counters || offset % 4)
        return NULL;
    return &nius[pen_niu_noc(address)].counters[offset / 4];
}

void pen_niu_init(pen_niu *niu, pen_niu_owner owner, unsigned noc, pen_grid_xy noc0, pen_grid_xy translated);

// Any readable register, or NULL.
const pen_word *pen_niu_register(pen_niu nius[PEN_NOC_COUNT], uint32_t address);

pen_access pen_niu_write(const pen_agent *who, pen_niu nius[PEN_NOC_COUNT], uint32_t address, uint32_t value);

// Carries out the request that `registers`, an initiator's or a copy of them, describe.
pen_access pen_niu_carry_out(const pen_agent *who, pen_niu *niu, uint32_t *registers);

// Tells the observers of a seeded chip about a request, before it is carried out.
void pen_niu_announce(const pen_agent *who, pen_niu *niu, unsigned initiator);

// The two registers that software reads in the NIU of a tile that is not Tensix.
pen_access pen_niu_serve_identity(const pen_agent *who, unsigned noc, pen_grid_xy noc0, uint64_t offset,
                                  const pen_transfer *transfer);

#endif
