// The scalar unit, ThCon: arithmetic on a thread's general registers, and their loads, stores and atomics.
#include "emulator/tensix/state.h"
#include "hw/tile.h"

enum { REGISTER_BASE = 0xFFB00000, REGISTER_OFFSETS = 0xFFFFC, STOREIND_TO_REGISTER = 2, UNIT_GPRS = 4 };

static uint32_t get_half(const pen_tensix_thread *thread, unsigned half_reg) {
    return thread->gprs[half_reg / 2] >> 16 * (half_reg % 2) & UINT16_MAX;
}

static void set_half(pen_tensix_thread *thread, unsigned half_reg, uint32_t value) {
    uint32_t *reg = &thread->gprs[half_reg / 2];
    unsigned shift = 16 * (half_reg % 2);
    *reg = (*reg & ~((uint32_t)UINT16_MAX << shift)) | (value & UINT16_MAX) << shift;
}

static pen_tensix_result setdmareg(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_SETDMAREG fields = pen_decode_SETDMAREG(instruction);
    if (fields.special)
        return PEN_FAIL_UNSUPPORTED(tensix, "reading the packer's state is not emulated");
    set_half(thread, fields.half_reg, fields.value);
    return PEN_TENSIX_DONE;
}

static pen_tensix_result arithmetic(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
#define OPERATION(name, mode) (PEN_OP_##name << 8 | (mode))
    pen_CMPDMAREG fields = pen_decode_CMPDMAREG(instruction);
    uint32_t left = thread->gprs[fields.left], right = fields.immediate ? fields.right : thread->gprs[fields.right];
    uint32_t *result = &thread->gprs[fields.result];
    switch (pen_opcode(instruction) << 8 | fields.mode) {
    case OPERATION(ADDDMAREG, 0): *result = left + right; break;
    case OPERATION(SUBDMAREG, 0): *result = left - right; break;
    case OPERATION(MULDMAREG, 0): *result = (left & UINT16_MAX) * (right & UINT16_MAX); break;
    case OPERATION(BITWOPDMAREG, PEN_BITWOP_AND): *result = left & right; break;
    case OPERATION(BITWOPDMAREG, PEN_BITWOP_OR): *result = left | right; break;
    case OPERATION(BITWOPDMAREG, PEN_BITWOP_XOR): *result = left ^ right; break;
    case OPERATION(SHIFTDMAREG, PEN_SHIFT_LEFT): *result = left << right % 32; break;
    case OPERATION(SHIFTDMAREG, PEN_SHIFT_RIGHT): *result = left >> right % 32; break;
    case OPERATION(CMPDMAREG, PEN_COMPARE_GT): *result = left > right; break;
    case OPERATION(CMPDMAREG, PEN_COMPARE_LT): *result = left < right; break;
    case OPERATION(CMPDMAREG, PEN_COMPARE_EQ): *result = left == right; break;
    default: return PEN_FAIL_UNDEFINED(tensix, "there is no mode %u", fields.mode);
    }
    return PEN_TENSIX_DONE;
}

static pen_tensix_result access_register(pen_tensix *tensix, uint32_t offset, uint32_t *gpr, bool store) {
    const pen_tensix_port *port = &tensix->port;
    uint32_t address = REGISTER_BASE + (offset & REGISTER_OFFSETS);
    if (address < PEN_TDMA_BASE)
        return PEN_FAIL_UNDEFINED(tensix, "0x%08x is below the tile's registers", address);
    if (!(store ? port->store_register(port->tile, address, *gpr) : port->load_register(port->tile, address, gpr)))
        return PEN_FAIL_UNSUPPORTED(tensix, "no register that it can reach is emulated at 0x%08x", address);
    return PEN_TENSIX_DONE;
}

static pen_tensix_result move_register(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_STOREREG fields = pen_decode_STOREREG(instruction);
    return access_register(tensix, fields.addr * sizeof(uint32_t), &thread->gprs[fields.reg],
                           pen_opcode(instruction) == PEN_OP_STOREREG);
}

// The byte address of an access to L1, rounded down to its size.
static pen_tensix_result find_in_l1(pen_tensix *tensix, uint32_t units, uint32_t offset, unsigned bytes,
                                    uint32_t *address) {
    uint64_t wide = (uint64_t)units * PEN_L1_UNIT + offset;
    *address = wide & -bytes;
    if (wide >= PEN_L1_BYTES)
        return PEN_FAIL_BAD_ADDRESS(tensix, "0x%llx is past the end of L1", (unsigned long long)wide);
    return PEN_TENSIX_DONE;
}

static void store_l1(pen_tensix *tensix, uint32_t address, const void *from, unsigned bytes) {
    memcpy(tensix->port.l1 + address, from, bytes);
    tensix->port.l1_written(tensix->port.tile, address, bytes);
}

static void advance_offset(pen_tensix_thread *thread, unsigned half_reg, unsigned offset_inc) {
    static const uint8_t steps[] = {0, 2, 4, PEN_L1_UNIT};
    set_half(thread, half_reg, get_half(thread, half_reg) + steps[offset_inc]);
}

static pen_tensix_result move_indirect(pen_tensix *tensix, pen_tensix_thread *thread, pen_LOADIND fields, bool store) {
    static const uint8_t sizes[] = {PEN_L1_UNIT, 4, 2, 1};
    unsigned bytes = sizes[fields.size];
    uint32_t address, *gpr = &thread->gprs[bytes == PEN_L1_UNIT ? fields.reg & -UNIT_GPRS : fields.reg];
    PEN_TENSIX_TRY(
        find_in_l1(tensix, thread->gprs[fields.addr_reg], get_half(thread, fields.offset_half_reg), bytes, &address));
    advance_offset(thread, fields.offset_half_reg, fields.offset_inc);
    if (store)
        store_l1(tensix, address, gpr, bytes);
    else
        memcpy(gpr, tensix->port.l1 + address, bytes);
    if (!store && tensix->port.l1_read)
        tensix->port.l1_read(tensix->port.tile, address, bytes);
    return PEN_TENSIX_DONE;
}

static pen_tensix_result loadind(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    return move_indirect(tensix, thread, pen_decode_LOADIND(instruction), false);
}

static pen_tensix_result storeind(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_STOREIND fields = pen_decode_STOREIND(instruction);
    if (fields.l1) {
        pen_LOADIND alike = pen_decode_LOADIND(instruction);
        alike.size = fields.size;
        return move_indirect(tensix, thread, alike, true);
    }
    if (!(fields.size & STOREIND_TO_REGISTER))
        return PEN_FAIL_UNSUPPORTED(tensix, "storing to SrcA or SrcB is not emulated");
    uint32_t offset = thread->gprs[fields.addr_reg] + get_half(thread, fields.offset_half_reg) / PEN_L1_UNIT;
    PEN_TENSIX_TRY(access_register(tensix, offset, &thread->gprs[fields.reg], true));
    advance_offset(thread, fields.offset_half_reg, fields.offset_inc);
    return PEN_TENSIX_DONE;
}

// Other host threads may be doing NoC atomics on the same word.
static pen_tensix_result atincget(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_ATINCGET fields = pen_decode_ATINCGET(instruction);
    uint32_t address, mask = (2U << fields.width) - 1, *gpr = &thread->gprs[fields.reg];
    PEN_TENSIX_TRY(find_in_l1(tensix, thread->gprs[fields.addr_reg], sizeof *gpr * fields.word, sizeof *gpr, &address));
    uint32_t *word = (uint32_t *)(tensix->port.l1 + address), old = __atomic_load_n(word, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(word, &old, (old & ~mask) | ((old + *gpr) & mask), true, __ATOMIC_SEQ_CST,
                                        __ATOMIC_RELAXED)) {
    }
    tensix->port.l1_written(tensix->port.tile, address, sizeof *word);
    *gpr = old;
    return PEN_TENSIX_DONE;
}

// Despite its name, a masked store.
static pen_tensix_result atswap(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_ATSWAP fields = pen_decode_ATSWAP(instruction);
    uint32_t address;
    PEN_TENSIX_TRY(find_in_l1(tensix, thread->gprs[fields.addr_reg], 0, PEN_L1_UNIT, &address));
    PEN_FOR_EACH_BIT (half, fields.mask) {
        unsigned half_reg = 2 * (fields.reg & -UNIT_GPRS) + half;
        uint16_t value = fields.single_reg && half_reg / 2 != fields.reg ? 0 : get_half(thread, half_reg);
        store_l1(tensix, address + half * sizeof value, &value, sizeof value);
    }
    return PEN_TENSIX_DONE;
}

void pen_thcon_install(pen_tensix *tensix) {
    pen_tensix_handler *handlers = tensix->handlers;
    handlers[PEN_OP_DMANOP] = handlers[PEN_OP_FLUSHDMA] = pen_tensix_do_nothing;
    handlers[PEN_OP_SETDMAREG] = setdmareg;
    for (unsigned opcode = PEN_OP_ADDDMAREG; opcode <= PEN_OP_CMPDMAREG; opcode++)
        handlers[opcode] = arithmetic;
    handlers[PEN_OP_STOREREG] = handlers[PEN_OP_LOADREG] = move_register;
    handlers[PEN_OP_LOADIND] = loadind;
    handlers[PEN_OP_STOREIND] = storeind;
    handlers[PEN_OP_ATINCGET] = atincget;
    handlers[PEN_OP_ATSWAP] = atswap;
}
