// Issues the SFPU instructions that are not routine, and keeps time while SFPLOADMACRO has something scheduled.
//
// Time is then counted as if the thread issued one instruction in each cycle, as it does from a replay buffer. To see
// them all, and to cost nothing otherwise, a handler of this file stands in for every one in the coprocessor's table.
#include "emulator/tensix/sfpu/schedule.h"

enum { FIRST_BACKDOOR_VD = PEN_LREG_CONST1, VD_LO_BITS = 2 };

static pen_tensix_result issue_while_busy(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction);

static void set_busy(pen_tensix *tensix, bool busy) {
    pen_sfpu *sfpu = &tensix->sfpu;
    if (sfpu->busy == busy)
        return;
    sfpu->busy = busy;
    pen_tensix_handler *handlers = tensix->port.executed ? tensix->observed : tensix->handlers;
    for (unsigned opcode = 0; opcode < PEN_OPCODES; opcode++) {
        if (busy)
            sfpu->schedule.handlers[opcode] = (void (*)(void))handlers[opcode];
        handlers[opcode] = busy ? issue_while_busy : (pen_tensix_handler)sfpu->schedule.handlers[opcode];
    }
}

static pen_tensix_result idle(pen_tensix *tensix, const pen_tensix_thread *thread, unsigned cycles) {
    const pen_sfpu_schedule *schedule = &tensix->sfpu.schedule;
    if (!tensix->sfpu.busy || thread->index != schedule->thread)
        return PEN_TENSIX_DONE;
    for (; cycles > 0 && pen_sfpu_moves_when_idle(schedule); cycles--)
        PEN_TENSIX_TRY(pen_sfpu_cycle(tensix, NULL));
    set_busy(tensix, pen_sfpu_has_scheduled(schedule));
    return PEN_TENSIX_DONE;
}

pen_tensix_result pen_sfpu_drain(pen_tensix *tensix, const pen_tensix_thread *thread) {
    return idle(tensix, thread, UINT32_MAX);
}

static pen_tensix_result issue_while_busy(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    unsigned opcode = pen_opcode(instruction);
    if (tensix->sfpu.routines->run[opcode])
        return pen_sfpu_issue(tensix, thread, instruction);
    pen_tensix_handler handler = (pen_tensix_handler)tensix->sfpu.schedule.handlers[opcode];
    bool waits = opcode == PEN_OP_STALLWAIT && pen_decode_STALLWAIT(instruction).conditions & PEN_WAIT_SFPU;
    PEN_TENSIX_TRY(waits ? pen_sfpu_drain(tensix, thread) : idle(tensix, thread, 1));
    return handler(tensix, thread, instruction);
}

pen_tensix_result pen_sfpu_refuse(pen_tensix *tensix, pen_sfpu_op op) {
    if (pen_sfpu_hits_index_erratum(&tensix->sfpu, op))
        return PEN_FAIL_UNDEFINED(tensix, "a result for register %u is corrupted while ENABLE_DEST_INDEX is set",
                                  op.vd);
    if (pen_sfpu_uses_dest(op.opcode))
        return PEN_FAIL_UNSUPPORTED(tensix, "format INT32_ALL, which uses Dest as a stack");
    if (op.opcode == PEN_OP_SFPPUSHC || op.opcode == PEN_OP_SFPPOPC)
        return PEN_FAIL_UNDEFINED(tensix, "the flag stack is %s", tensix->sfpu.conditions.depth ? "full" : "empty");
    if (op.opcode == PEN_OP_SFPSTOCHRND)
        return PEN_FAIL_UNDEFINED(tensix, "rounding mode %u is reserved", op.rounding);
    return PEN_FAIL_UNDEFINED(tensix, "mode %u of opcode 0x%02x is reserved", op.mod, op.opcode);
}

// With VD from 12 up, most instructions are not run but become a macro's template (SFPCONFIG.md).
static pen_tensix_result try_backdoor(pen_tensix *tensix, pen_sfpu_op *op, uint32_t instruction) {
    pen_sfpu *sfpu = &tensix->sfpu;
    uint32_t closed = sfpu->lane_config[PEN_SFPU_LANE_NO_BACKDOOR];
    if (op->vd < FIRST_BACKDOOR_VD || closed == PEN_SFPU_ALL_LANES || op->opcode == PEN_OP_SFPCONFIG ||
        op->opcode == PEN_OP_SFPLOAD || op->opcode == PEN_OP_SFPLOADI)
        return PEN_TENSIX_DONE;
    if (closed)
        return PEN_FAIL_UNSUPPORTED(tensix, "DISABLE_BACKDOOR_LOAD differs between lanes");
    for (unsigned column = 0; column < PEN_SFPU_ROW_LANES; column++)
        sfpu->macro_config[PEN_SFPU_CONFIG_TEMPLATE0 + op->vd - FIRST_BACKDOOR_VD][column] = instruction;
    *op = (pen_sfpu_op){.opcode = PEN_OP_SFPNOP};
    return PEN_TENSIX_DONE;
}

// Its lowest address bit is also the top bit of VD.
static pen_sfpu_op load_of_macro(pen_sfpu_op op) {
    op.opcode = PEN_OP_SFPLOAD;
    op.imm = op.imm9 << 1 | op.vd_hi;
    op.vd = op.vd_hi << VD_LO_BITS | op.vd_lo;
    return op;
}

static pen_tensix_result issue_in_cycle(pen_tensix *tensix, pen_tensix_thread *thread, pen_sfpu_op op, bool is_macro) {
    pen_sfpu_schedule *schedule = &tensix->sfpu.schedule;
    // After SFPSWAP the hardware holds up anything but SFPNOP for a cycle.
    if (tensix->sfpu.busy && schedule->swap_was_issued && op.opcode != PEN_OP_SFPNOP)
        PEN_TENSIX_TRY(pen_sfpu_cycle(tensix, NULL));
    set_busy(tensix, true);
    schedule->thread = thread->index;
    schedule->swap_was_issued = op.opcode == PEN_OP_SFPSWAP;
    PEN_TENSIX_TRY(pen_sfpu_cycle(tensix, &op));
    if (is_macro)
        PEN_TENSIX_TRY(pen_sfpu_schedule_macro(tensix, thread->config, op.macro, op));
    set_busy(tensix, pen_sfpu_has_scheduled(schedule));
    return PEN_TENSIX_DONE;
}

pen_tensix_result pen_sfpu_issue(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) {
    pen_sfpu *sfpu = &tensix->sfpu;
    pen_sfpu_op op = pen_sfpu_decode_any(instruction);
    bool is_macro = op.opcode == PEN_OP_SFPLOADMACRO;
    if (is_macro)
        op = load_of_macro(op);
    if (pen_sfpu_uses_dest(op.opcode))
        op = pen_sfpu_address(thread, op);
    PEN_TENSIX_TRY(try_backdoor(tensix, &op, instruction));
    if (is_macro || sfpu->busy)
        return issue_in_cycle(tensix, thread, op, is_macro);
    if (!pen_sfpu_can_run(sfpu, op))
        return pen_sfpu_refuse(tensix, op);
    sfpu->routines->run[op.opcode](sfpu, op);
    return PEN_TENSIX_DONE;
}

void pen_sfpu_install(pen_tensix *tensix, pen_simd_level level) {
    pen_sfpu_reset(&tensix->sfpu);
    const pen_sfpu_routines *routines = tensix->sfpu.routines = PEN_SIMD_PICK(pen_sfpu_vector, level);
    for (unsigned opcode = 0; opcode < PEN_OPCODES; opcode++)
        if (routines->issue[opcode])
            tensix->handlers[opcode] = routines->issue[opcode];
}
