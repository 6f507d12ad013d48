#include "emulator/noc/niu.h"

enum {
    OTHER_COLUMNS = 1 << PEN_GRID_WEST_DRAM_X | 1 << PEN_GRID_ARC_X | 1 << PEN_GRID_EAST_DRAM_X,
    OTHER_ROWS = (1 << PEN_GRID_FIRST_ROW_Y) - 1,
};

static uint32_t node_id(unsigned noc, pen_grid_xy noc0) {
    enum { WIDTH_SHIFT = 12, HEIGHT_SHIFT = 19, ROUTES_X_FIRST = 1 << 28 };
    pen_grid_xy at = noc ? pen_grid_mirror(noc0) : noc0;
    return PEN_NOC_XY(at.x, at.y) | PEN_GRID_WIDTH << WIDTH_SHIFT | PEN_GRID_HEIGHT << HEIGHT_SHIFT |
           (noc ? 0 : ROUTES_X_FIRST);
}

void pen_niu_init(pen_niu *niu, pen_niu_owner owner, unsigned noc, pen_grid_xy noc0, pen_grid_xy translated) {
    niu->owner = owner;
    niu->noc0 = noc0;
    niu->noc = (uint8_t)noc;
    niu->node_id = node_id(noc, noc0);
    niu->logical_id = PEN_NOC_XY(translated.x, translated.y);
    PEN_NIU_CONFIG(niu, PEN_NOC_ROUTER_CFG_1) = OTHER_COLUMNS;
    PEN_NIU_CONFIG(niu, PEN_NOC_ROUTER_CFG_3) = OTHER_ROWS;
}

const pen_word *pen_niu_register(pen_niu nius[PEN_NOC_COUNT], uint32_t address) {
    pen_niu *niu = &nius[pen_niu_noc(address)];
    uint32_t offset = address % PEN_NIU_STRIDE;
    if (pen_niu_request_offset(address) == PEN_NOC_NODE_ID)
        return &niu->node_id;
    if (offset == PEN_NOC_ID_LOGICAL)
        return &niu->logical_id;
    if (offset >= PEN_NIU_CFG_0 && offset <= PEN_NOC_ROUTER_CFG_4)
        return &PEN_NIU_CONFIG(niu, offset);
    const pen_word *status = pen_niu_status_register(nius, address);
    return status ? status : pen_niu_request_register(nius, address);
}

static pen_access configure(const pen_agent *who, pen_niu *niu, uint32_t offset, uint32_t value) {
    uint32_t must_stay = offset == PEN_NOC_ROUTER_CFG_1   ? OTHER_COLUMNS
                         : offset == PEN_NOC_ROUTER_CFG_3 ? OTHER_ROWS
                                                          : 0;
    if (must_stay & ~value)
        return pen_fault(who, PEN_UNDEFINED, "the mask 0x%x lets tiles other than Tensix receive multicasts", value);
    PEN_NIU_CONFIG(niu, offset) = value;
    return PEN_ACCESS_DONE;
}

static pen_access send(const pen_agent *who, pen_niu *niu, unsigned initiator) {
    pen_observer *reorderer = who->bus->reorderer;
    if (PEN_UNLIKELY(reorderer))
        return reorderer->send(reorderer, who, niu, initiator);
    return pen_niu_carry_out(who, niu, niu->requests[initiator]);
}

pen_access pen_niu_write(const pen_agent *who, pen_niu nius[PEN_NOC_COUNT], uint32_t address, uint32_t value) {
    unsigned noc = pen_niu_noc(address);
    if (pen_niu_request_offset(address) == PEN_NOC_CMD_CTRL)
        return value & 1 ? send(who, &nius[noc], pen_niu_initiator(address)) : PEN_ACCESS_DONE;
    uint32_t offset = address % PEN_NIU_STRIDE, *plain = pen_niu_request_register(nius, address);
    if (plain) {
        *plain = value;
    } else if (offset == PEN_NOC_CLEAR_OUTSTANDING) {
        for (unsigned id = 0; id < PEN_NOC_TRANSACTION_IDS; id++)
            if (value >> id & 1)
                nius[noc].counters[PEN_NIU_MST_REQS_OUTSTANDING + id] = 0;
    } else if (offset >= PEN_NIU_CFG_0 && offset <= PEN_NOC_ROUTER_CFG_4) {
        return configure(who, &nius[noc], offset, value);
    } else {
        return pen_fault(who, PEN_UNSUPPORTED, "a write to NIU register 0x%x", address);
    }
    return PEN_ACCESS_DONE;
}

pen_access pen_niu_serve_identity(const pen_agent *who, unsigned noc, pen_grid_xy noc0, uint64_t offset,
                                  const pen_transfer *transfer) {
    PEN_ACCESS_TRY(pen_check_register(who, transfer->address, transfer->bytes));
    if (transfer->from || (offset != PEN_NOC_NODE_ID && offset != PEN_NIU_CFG_0))
        return pen_fault(who, PEN_UNSUPPORTED, "NIU register 0x%x of the tile at (%u,%u)", (uint32_t)offset, noc0.x,
                         noc0.y);
    uint32_t value = offset == PEN_NOC_NODE_ID ? node_id(noc, noc0) : PEN_NIU_CFG_TRANSLATE;
    pen_transfer_copy(transfer, &value);
    return PEN_ACCESS_DONE;
}
