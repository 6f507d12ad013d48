// From an SFPU instruction word to operands that can be run. With a constant opcode most of this folds away.
#ifndef PEN_EMULATOR_SFPU_ISSUE_H
#define PEN_EMULATOR_SFPU_ISSUE_H

#include "emulator/tensix/state.h"

struct pen_sfpu_routines {
    pen_tensix_handler issue[PEN_OPCODES];
    void (*run[PEN_OPCODES])(pen_sfpu *sfpu, pen_sfpu_op op); // NULL for other units' opcodes
};
PEN_SIMD_DECLARE(pen_sfpu_routines, pen_sfpu_vector);

// Any SFPU instruction in any state. The vector routines' handlers pass on what is not routine.
pen_tensix_result pen_sfpu_issue(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction);

// Runs what SFPLOADMACRO has scheduled, as far as time alone lets it: for when `thread` waits for its work to finish.
pen_tensix_result pen_sfpu_drain(pen_tensix *tensix, const pen_tensix_thread *thread);

// Says why pen_sfpu_can_run was false.
pen_tensix_result pen_sfpu_refuse(pen_tensix *tensix, pen_sfpu_op op);

#define PEN_SFPU_FIELD(name, low, width) op.name = instruction >> (low) & ((1U << (width)) - 1);
#define PEN_SFPU_FIELDS_OF(name, code, layout) \
    case code: PEN_FIELDS_##layout(PEN_SFPU_FIELD) break;

// Where a layout has no VB or VC, the instruction reads VD in its place.
PEN_INSN_INLINE pen_sfpu_op pen_sfpu_decode(unsigned opcode, uint32_t instruction) {
    enum { ABSENT = UINT8_MAX };
    pen_sfpu_op op = {.opcode = opcode, .vb = ABSENT, .vc = ABSENT};
    switch (opcode) {
        PEN_SFPU_INSNS(PEN_SFPU_FIELDS_OF)
    default: break;
    }
    if (opcode == PEN_OP_SFPSHFT2)
        op.vb = op.imm % PEN_LREG_MACRO;
    if (op.vb == ABSENT || ((opcode == PEN_OP_SFPAND || opcode == PEN_OP_SFPOR) && !(op.mod & PEN_SFPAND_USE_VB)))
        op.vb = op.vd;
    if (op.vc == ABSENT)
        op.vc = op.vd;
    return op;
}

// The modes with no bit outside `bits`, and those up to `last`, as sets of 16.
#define PEN_MODES_WITHIN(bits)                                                                    \
    (((bits)&1 ? 0xffff : 0x5555) & ((bits)&2 ? 0xffff : 0x3333) & ((bits)&4 ? 0xffff : 0x0f0f) & \
     ((bits)&8 ? 0xffff : 0x00ff))
#define PEN_MODES_UP_TO(last) ((2 << (last)) - 1)

PEN_INSN_INLINE unsigned pen_sfpu_defined_modes(unsigned opcode) {
    switch (opcode) {
    case PEN_OP_SFPLOAD:
    case PEN_OP_SFPSTORE: return UINT16_MAX & ~(1 << PEN_SFPU_FMT_INT32_ALL);
    case PEN_OP_SFPLOADI:
        return PEN_MODES_UP_TO(PEN_SFPLOADI_UINT16) | 1 << PEN_SFPLOADI_INT16 | 1 << PEN_SFPLOADI_UPPER |
               1 << PEN_SFPLOADI_LOWER;
    case PEN_OP_SFPLUT: return PEN_MODES_WITHIN(PEN_SFPLUT_SIGN_RETAIN | PEN_SFPMAD_INDIRECT_VD);
    case PEN_OP_SFPMULI:
    case PEN_OP_SFPADDI: return PEN_MODES_WITHIN(PEN_SFPMAD_NEGATE_VC | PEN_SFPMAD_INDIRECT_VD);
    case PEN_OP_SFPMUL24: return PEN_MODES_WITHIN(PEN_SFPMUL24_UPPER | PEN_SFPMAD_INDIRECT_VA | PEN_SFPMAD_INDIRECT_VD);
    case PEN_OP_SFPDIVP2:
    case PEN_OP_SFPEXMAN:
    case PEN_OP_SFPABS:
    case PEN_OP_SFPAND:
    case PEN_OP_SFPOR:
    case PEN_OP_SFPSETMAN:
    case PEN_OP_SFPSETSGN: return PEN_MODES_UP_TO(1);
    case PEN_OP_SFPSETEXP: return PEN_MODES_WITHIN(PEN_SFPSET_IMM | PEN_SFPSETEXP_FROM_EXPONENT);
    case PEN_OP_SFPEXEXP:
        return PEN_MODES_WITHIN(PEN_SFPEXEXP_KEEP_BIAS | PEN_SFPEXEXP_CC_NEGATIVE | PEN_SFPEXEXP_CC_INVERT);
    case PEN_OP_SFPLZ: return PEN_MODES_WITHIN(PEN_SFPLZ_CC_NONZERO | PEN_SFPLZ_IGNORE_SIGN | PEN_SFPLZ_CC_INVERT);
    case PEN_OP_SFPSHFT: return PEN_MODES_WITHIN(PEN_SFPSHFT_IMM | PEN_SFPSHFT_ARITHMETIC | PEN_SFPSHFT_IMM_SHIFTS_VC);
    case PEN_OP_SFPMOV: return PEN_MODES_WITHIN(PEN_SFPMOV_NEGATE | PEN_SFPMOV_ALL_LANES | PEN_SFPMOV_FROM_SPECIAL);
    case PEN_OP_SFPENCC:
        return PEN_MODES_WITHIN(PEN_SFPENCC_TOGGLE | PEN_SFPENCC_ENABLE_FROM_IMM | PEN_SFPENCC_FLAGS_FROM_IMM);
    case PEN_OP_SFPCAST: return PEN_MODES_UP_TO(PEN_SFPCAST_INT_SWAP_FORM);
    case PEN_OP_SFPSHFT2: return PEN_MODES_UP_TO(PEN_SFPSHFT2_SHIFT_BY_IMM);
    case PEN_OP_SFPARECIP: return PEN_MODES_UP_TO(PEN_SFPARECIP_EXP);
    default: return UINT16_MAX;
    }
}

PEN_INSN_INLINE bool pen_sfpu_uses_dest(unsigned opcode) {
    return opcode == PEN_OP_SFPLOAD || opcode == PEN_OP_SFPSTORE;
}

// With ENABLE_DEST_INDEX, a result computed into registers 4 to 7 is lost (erratum TEN-2932, which ttsim names).
PEN_INSN_INLINE bool pen_sfpu_hits_index_erratum(const pen_sfpu *sfpu, pen_sfpu_op op) {
    bool computes = !pen_sfpu_uses_dest(op.opcode) && op.opcode != PEN_OP_SFPLOADI && op.opcode != PEN_OP_SFPCONFIG &&
                    op.opcode != PEN_OP_SFPSWAP;
    return computes && PEN_UNLIKELY(sfpu->lane_config[PEN_SFPU_LANE_DEST_INDEX]) &&
           op.vd >= PEN_LREG_GENERAL_COUNT / 2 && op.vd < PEN_LREG_GENERAL_COUNT;
}

PEN_INSN_INLINE bool pen_sfpu_can_run(const pen_sfpu *sfpu, pen_sfpu_op op) {
    if (pen_sfpu_hits_index_erratum(sfpu, op))
        return false;
    bool moves_stack = op.mod == PEN_SFPSTACK_MOVE;
    unsigned depth = sfpu->conditions.depth, modes = pen_sfpu_defined_modes(op.opcode);
    switch (op.opcode) {
    case PEN_OP_SFPPUSHC: return moves_stack ? depth < PEN_SFPU_FLAG_STACK_DEPTH : depth > 0;
    case PEN_OP_SFPPOPC: return !moves_stack || depth > 0;
    case PEN_OP_SFPSTOCHRND: return op.rounding <= PEN_SFPSTOCHRND_TO_ZERO;
    default: return modes == UINT16_MAX || modes >> op.mod & 1;
    }
}

// The format that PEN_SFPU_FMT_SRCB stands for (SFPLOAD.md), or any other as it is.
PEN_INSN_INLINE unsigned pen_sfpu_dest_format(const uint32_t *config, unsigned format) {
    const unsigned as_bf16 = 1 << PEN_DATA_FP32 | 1 << PEN_DATA_TF32 | 1 << PEN_DATA_BF16 | 1 << PEN_DATA_BFP8 |
                             1 << PEN_DATA_BFP4 | 1 << PEN_DATA_BFP2 | 1 << PEN_DATA_INT32 | 1 << PEN_DATA_INT16;
    if (format != PEN_SFPU_FMT_SRCB)
        return format;
    if (pen_config_get(config, PEN_CFG_SFPU_FP32_ENABLED))
        return PEN_SFPU_FMT_FP32;
    bool overridden = pen_config_get(config, PEN_CFG_SRCB_FORMAT_OVERRIDE);
    unsigned src_b = pen_config_get(config, overridden ? PEN_CFG_SRCB_FORMAT_VALUE : PEN_CFG_SRCB_FORMAT);
    return as_bf16 >> src_b & 1 ? PEN_SFPU_FMT_BF16 : PEN_SFPU_FMT_FP16;
}

PEN_INSN_INLINE bool pen_sfpu_loads_32_bits(unsigned format) {
    return format == PEN_SFPU_FMT_FP32 || format == PEN_SFPU_FMT_INT32 || format == PEN_SFPU_FMT_INT32_SM;
}

PEN_INSN_INLINE bool pen_sfpu_stores_32_bits(unsigned format) {
    return pen_sfpu_loads_32_bits(format) || format == PEN_SFPU_FMT_HI16 || format == PEN_SFPU_FMT_LO16;
}

// Makes a load's or store's address and format definite, and steps the thread's counters.
PEN_INSN_INLINE pen_sfpu_op pen_sfpu_address(pen_tensix_thread *thread, pen_sfpu_op op) {
    op.imm = pen_tensix_dest_row(thread, op.imm);
    op.mod = pen_sfpu_dest_format(thread->config, op.mod);
    pen_rwc_apply(&thread->rwc, &thread->sfpu_addr_mods[op.addr_mod]);
    return op;
}

#endif
