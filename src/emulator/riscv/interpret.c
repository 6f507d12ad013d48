// The portable fast path: a threaded interpreter over decoded pages.
#include "emulator/riscv/fast.h"
#include "emulator/riscv/memory.h"

// clang-format off
#define DISPATCH() goto *handlers[op->opcode]
#define NEXT() do { op++; DISPATCH(); } while (0)
#define STOP(why, next_pc) do { core->pc = (next_pc); return why; } while (0)
#define HAND_OVER(function) do { if ((reason = function(core, op, address)) != PEN_GO_ON) return reason; NEXT(); } while (0)

// Each jump has a copy of this, so that the host predicts them apart.
#define JUMP(target)                                                \
    do {                                                            \
        int32_t cost = (int32_t)op->fuel;                           \
        if (PEN_UNLIKELY(core->fuel <= cost))                       \
            STOP(PEN_STOP_TO_SLEEP, target);                            \
        core->fuel -= cost;                                         \
        op = pen_code_find(arena, code, target);                    \
        if (PEN_UNLIKELY(!op))                                      \
            STOP(PEN_STOP_TO_FETCH, target);                            \
        DISPATCH();                                                 \
    } while (0)

#define CHECK_TARGET(target) if (PEN_UNLIKELY(!pen_access_fits(target, 4, PEN_L1_BYTES))) goto step

#define REGISTER_FORM(name, value) do_##name: x[op->rd] = pen_rv_compute_##name(x[op->rs1], x[op->rs2]); NEXT();
#define IMMEDIATE_FORM(name, value) do_##name: x[op->rd] = pen_rv_compute_##name(x[op->rs1], op->imm); NEXT();
#define BOTH_FORMS(name, immediate, value) REGISTER_FORM(name, value) IMMEDIATE_FORM(immediate, value)

#define BRANCH(name, condition)                                     \
    do_##name:                                                      \
        if (!pen_rv_compute_##name(x[op->rs1], x[op->rs2]))         \
            NEXT();                                                 \
        address = op->imm;                                          \
        CHECK_TARGET(address);                                      \
        JUMP(address);

#define LOAD(name, type)                                                            \
    do_##name:                                                                      \
        address = x[op->rs1] + op->imm;                                             \
        if (PEN_LIKELY(pen_core_find_ram(core, address, sizeof(type), &place))) {   \
            x[op->rd] = (uint32_t)(type)pen_ram_load(place, sizeof(type));          \
            NEXT();                                                                 \
        }                                                                           \
        if (sizeof(type) == 4 && address % 4 == 0)                                  \
            HAND_OVER(core->port->fast_load);                                       \
        goto step;

#define STORE(name, type)                                                           \
    do_##name:                                                                      \
        address = x[op->rs1] + op->imm;                                             \
        if (PEN_LIKELY(pen_core_find_ram(core, address, sizeof(type), &place))) {   \
            if (PEN_UNLIKELY(pen_core_holds_code(core, address)))                   \
                goto step;                                                          \
            pen_ram_store(place, sizeof(type), x[op->rs2]);                         \
            NEXT();                                                                 \
        }                                                                           \
        if (sizeof(type) == 4 && address % 4 == 0)                                  \
            HAND_OVER(core->port->fast_store);                                      \
        goto step;

#define HANDLER(name, detail) [PEN_RV_##name] = &&do_##name,
#define BOTH_HANDLERS(name, immediate, value) HANDLER(name, value) HANDLER(immediate, value)

pen_stop pen_interpret(pen_core *core, const pen_rv_op *op) {
    static const void *const handlers[PEN_RV_OPCODES] = {
        PEN_RV_ARITHMETIC(BOTH_HANDLERS, HANDLER, HANDLER)
        PEN_RV_BRANCHES(HANDLER)
        PEN_RV_LOADS(HANDLER)
        PEN_RV_STORES(HANDLER)
        HANDLER(JAL,) HANDLER(JALR,) HANDLER(FENCE,) HANDLER(TENSIX,) HANDLER(PAGE_END,)
        [PEN_RV_AMOADD_W ... PEN_RV_FMV_W_X] = &&step,
        [PEN_RV_UNKNOWN] = &&step,
    };
    const pen_code_map *const code = core->code;
    const uint8_t *const arena = core->code_cache->arena;
    uint32_t *const x = core->x;
    uint32_t address = 0;
    uint8_t *place;
    pen_stop reason;
    DISPATCH();

    PEN_RV_ARITHMETIC(BOTH_FORMS, REGISTER_FORM, IMMEDIATE_FORM)
    PEN_RV_BRANCHES(BRANCH)
    PEN_RV_LOADS(LOAD)
    PEN_RV_STORES(STORE)

do_JAL:
    address = op->imm;
    CHECK_TARGET(address);
    x[op->rd] = op->pc + 4;
    JUMP(address);

do_JALR:
    address = (x[op->rs1] + op->imm) & ~1U;
    CHECK_TARGET(address);
    x[op->rd] = op->pc + 4;
    JUMP(address);

do_PAGE_END:
    address = op->imm;
    if (address == PEN_L1_BYTES)
        STOP(PEN_STOP_TO_FETCH, address);
    JUMP(address);

do_FENCE:
    core->fuel -= PEN_FUEL_POLL;
    NEXT();

do_TENSIX:
    HAND_OVER(core->port->fast_push);

step:
    STOP(PEN_STOP_TO_STEP, op->pc);
}
// clang-format on
