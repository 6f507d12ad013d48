// Registers that a Tensix instruction reads before an earlier one of its thread has written them, where the hardware
// does not stall.
#include "emulator/check/checker.h"
#include "emulator/tensix/sfpu/schedule.h"

enum { LOAD_GAP = 7 }; // instructions that in most cases do for a STALLWAIT (ISA: LOADREG)

// The SFPU's registers (ISA: SFPMAD, "Instruction scheduling").

// The mask of those that an instruction reads and the stalling logic overlooks.
static unsigned unguarded_reads(pen_sfpu_op op) {
    unsigned vb = 1U << op.vb, vc = 1U << op.vc, vd = 1U << op.vd;
    switch (op.opcode) {
    case PEN_OP_SFPAND:
    case PEN_OP_SFPOR: return vb & ~vc & ~vd;
    case PEN_OP_SFPIADD: return op.mod & PEN_SFPIADD_IMM ? 0 : vd & ~vc;
    case PEN_OP_SFPSHFT: return op.mod & PEN_SFPSHFT_IMM && op.mod & PEN_SFPSHFT_IMM_SHIFTS_VC ? 0 : vd & ~vc;
    case PEN_OP_SFPCONFIG: return !(op.mod & PEN_SFPCONFIG_IMM_IS_VALUE);
    case PEN_OP_SFPSWAP: return op.mod == PEN_SFPSWAP_ALWAYS ? 0 : vc | vd;
    case PEN_OP_SFPSHFT2:
        if (op.mod >= PEN_SFPSHFT2_SHIFT_BY_VC)
            return vb & ~vc & ~vd;
        return op.mod >= PEN_SFPSHFT2_ROTATE_AND_COPY4 ? vc : 0;
    default: return 0;
    }
}

// The mask of the register that a multiply-add takes two cycles to write.
static unsigned slow_result(pen_sfpu_op op) {
    return op.mod & PEN_SFPMAD_INDIRECT_VD || op.vd >= PEN_LREG_GENERAL_COUNT ? 0 : 1U << op.vd;
}

static void check_sfpu(pen_hazard_checker *checker, uint8_t tile, const pen_unit_work *before, uint32_t instruction) {
    if (before->lane != PEN_LANE_SFPU || pen_sfpu_unit_of(pen_opcode(before->instruction)) != PEN_SFPU_MAD)
        return;
    unsigned missed = unguarded_reads(pen_sfpu_decode_any(instruction));
    if (missed && (missed &= slow_result(pen_sfpu_decode_any(before->instruction))))
        pen_report_instruction(checker, tile, before, "reads register", (unsigned)__builtin_ctz(missed),
                               "has not yet written: the SFPU does not stall for it, so an SFPNOP must come between");
}

// The general registers (ISA: ScalarUnit, RDCFG). The scalar unit holds its thread until it has finished, but for
// loads.

static uint64_t gprs_at(unsigned reg, bool four) {
    return four ? 0xFULL << (reg - reg % 4) : 1ULL << reg;
}

static uint64_t gprs_read(uint32_t instruction) {
    pen_CMPDMAREG sum = pen_decode_CMPDMAREG(instruction);
    pen_STOREIND move = pen_decode_STOREIND(instruction);
    uint64_t place = gprs_at(move.addr_reg, false);
    switch (pen_opcode(instruction)) {
    case PEN_OP_ADDDMAREG ... PEN_OP_CMPDMAREG:
        return gprs_at(sum.left, false) | (sum.immediate ? 0 : gprs_at(sum.right, false));
    case PEN_OP_WRCFG: return gprs_at(pen_decode_WRCFG(instruction).reg, pen_decode_WRCFG(instruction).wide);
    case PEN_OP_STOREREG: return gprs_at(pen_decode_STOREREG(instruction).reg, false);
    case PEN_OP_LOADIND: return place;
    case PEN_OP_STOREIND: return place | gprs_at(move.reg, move.l1 && move.size == 0);
    case PEN_OP_ATINCGET: return place | gprs_at(move.reg, false);
    default: return 0;
    }
}

static uint64_t gprs_loaded(uint32_t instruction) {
    pen_LOADIND move = pen_decode_LOADIND(instruction);
    switch (pen_opcode(instruction)) {
    case PEN_OP_LOADREG: return gprs_at(pen_decode_LOADREG(instruction).reg, false);
    case PEN_OP_LOADIND: return gprs_at(move.reg, move.size == 0);
    case PEN_OP_ATINCGET: return gprs_at(move.reg, false);
    default: return 0;
    }
}

static void check_gprs(pen_hazard_checker *checker, uint8_t tile, pen_thread_check *thread,
                       const pen_unit_work *running) {
    if (thread->executed - thread->load_at > LOAD_GAP)
        thread->loading = 0;
    uint64_t read = gprs_read(running->instruction), loaded = gprs_loaded(running->instruction);
    if (read & thread->loading)
        pen_report_instruction(checker, tile, &thread->load, "reads general register",
                               (unsigned)__builtin_ctzll(read & thread->loading),
                               "has not yet loaded: a STALLWAIT for the scalar unit must come between");
    unsigned copy = pen_decode_RDCFG(thread->previous.instruction).reg;
    if (pen_opcode(thread->previous.instruction) == PEN_OP_RDCFG && read >> copy & 1)
        pen_report_instruction(checker, tile, &thread->previous, "reads general register", copy,
                               "has not yet loaded: a STALLWAIT for the configuration unit must come between");
    if (loaded) {
        thread->loading |= loaded;
        thread->load = *running;
        thread->load_at = thread->executed;
    }
}

void pen_check_spacing(pen_hazard_checker *checker, uint8_t tile, pen_tensix_check *tensix) {
    const pen_unit_work *running = &tensix->running;
    pen_thread_check *thread = &tensix->threads[running->thread];
    if (running->lane == PEN_LANE_SFPU)
        check_sfpu(checker, tile, &thread->previous, running->instruction);
    else if (running->lane < PEN_ISSUERS)
        check_gprs(checker, tile, thread, running);
}
