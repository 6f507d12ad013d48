// Blackhole's Tensix instructions as rows. Kernels, the emulator and the disassembler all expand them.
//
//     uint32_t word = PEN_INSN(MVMUL, .dst = 8, .addr_mod = 1, .flip = PEN_SRC_A); // folds to a constant
//     pen_MVMUL fields = pen_decode_MVMUL(word);
//
// Each instruction NAME gets PEN_OP_NAME, PEN_RESERVED_NAME (the bits that must be zero), the struct pen_NAME,
// pen_encode_NAME and pen_decode_NAME. hw/tensix_modes.h names the values that fields take.
#ifndef PEN_HW_TENSIX_ISA_H
#define PEN_HW_TENSIX_ISA_H

#include <stdint.h>

#include "hw/tensix_modes.h"

// clang-format off

// I(name, opcode, layout), one list for each unit that executes instructions.
#define PEN_FRONTEND_INSNS(I) \
    I(MOP, 0x01, MOP) I(NOP, 0x02, NONE) I(MOP_CFG, 0x03, MOP_CFG) I(REPLAY, 0x04, REPLAY) \
    I(RESOURCEDECL, 0x05, RESOURCEDECL)
#define PEN_MATRIX_INSNS(I) \
    I(MOVD2A, 0x08, MOVE) I(MOVDBGA2D, 0x09, MOVE) I(MOVD2B, 0x0a, MOVE) I(MOVB2A, 0x0b, MOVB2A) \
    I(ZEROACC, 0x10, ZEROACC) I(ZEROSRC, 0x11, ZEROSRC) I(MOVA2D, 0x12, MOVE) I(MOVB2D, 0x13, MOVB2D) \
    I(TRNSPSRCB, 0x16, NONE) I(SHIFTXA, 0x17, SHIFTXA) I(SHIFTXB, 0x18, SHIFTXB) I(CLREXPHIST, 0x21, NONE) \
    I(MVMUL, 0x26, MVMUL) I(ELWMUL, 0x27, ELW) I(ELWADD, 0x28, ELW) I(DOTPV, 0x29, ELW) I(ELWSUB, 0x30, ELW) \
    I(GMPOOL, 0x33, POOL) I(GAPOOL, 0x34, POOL) I(GATESRCRST, 0x35, GATESRCRST) I(CLEARDVALID, 0x36, CLEARDVALID) \
    I(SETRWC, 0x37, SETRWC) I(INCRWC, 0x38, INCRWC)
#define PEN_MOVER_INSNS(I) I(XMOV, 0x40, XMOV)
#define PEN_PACKER_INSNS(I) I(PACR, 0x41, PACR) I(PACR_SETREG, 0x4a, PACR_SETREG)
#define PEN_UNPACKER_INSNS(I) I(UNPACR, 0x42, UNPACR) I(UNPACR_NOP, 0x43, UNPACR_NOP)
#define PEN_MISC_INSNS(I) \
    I(SETADC, 0x50, SETADC) I(SETADCXY, 0x51, SETXY) I(INCADCXY, 0x52, INCXY) I(ADDRCRXY, 0x53, SETXY) \
    I(SETADCZW, 0x54, SETZW) I(INCADCZW, 0x55, INCZW) I(ADDRCRZW, 0x56, SETZW) I(SETDVALID, 0x57, SETDVALID) \
    I(SETADCXX, 0x5e, SETADCXX)
#define PEN_THCON_INSNS(I) \
    I(SETDMAREG, 0x45, SETDMAREG) I(FLUSHDMA, 0x46, FLUSHDMA) I(REG2FLOP, 0x48, REG2FLOP) I(LOADIND, 0x49, LOADIND) \
    I(ADDDMAREG, 0x58, ARITH) I(SUBDMAREG, 0x59, ARITH) I(MULDMAREG, 0x5a, ARITH) I(BITWOPDMAREG, 0x5b, ARITH_MODE) \
    I(SHIFTDMAREG, 0x5c, ARITH_MODE) I(CMPDMAREG, 0x5d, ARITH_MODE) I(DMANOP, 0x60, NONE) I(ATINCGET, 0x61, ATINCGET) \
    I(ATINCGETPTR, 0x62, ATINCGETPTR) I(ATSWAP, 0x63, ATSWAP) I(ATCAS, 0x64, ATCAS) I(STOREIND, 0x66, STOREIND) \
    I(STOREREG, 0x67, MMIO) I(LOADREG, 0x68, MMIO)
#define PEN_SFPU_INSNS(I) \
    I(SFPLOAD, 0x70, SFP_DST) I(SFPLOADI, 0x71, SFPLOADI) I(SFPSTORE, 0x72, SFP_DST) I(SFPLUT, 0x73, SFPLUT) \
    I(SFPMULI, 0x74, SFP_IMM16) I(SFPADDI, 0x75, SFP_IMM16) I(SFPDIVP2, 0x76, SFP_IMM12) I(SFPEXEXP, 0x77, SFP_C) \
    I(SFPEXMAN, 0x78, SFP_C) I(SFPIADD, 0x79, SFP_IMM12) I(SFPSHFT, 0x7a, SFP_IMM12) I(SFPSETCC, 0x7b, SFP_IMM1) \
    I(SFPMOV, 0x7c, SFP_C) I(SFPABS, 0x7d, SFP_C) I(SFPAND, 0x7e, SFP_BC) I(SFPOR, 0x7f, SFP_BC) \
    I(SFPNOT, 0x80, SFP_C_PLAIN) I(SFPLZ, 0x81, SFP_C) I(SFPSETEXP, 0x82, SFP_IMM8) I(SFPSETMAN, 0x83, SFP_IMM12) \
    I(SFPMAD, 0x84, SFP_ABC) I(SFPADD, 0x85, SFP_ABC) I(SFPMUL, 0x86, SFP_ABC) I(SFPPUSHC, 0x87, SFP_D) \
    I(SFPPOPC, 0x88, SFP_D) I(SFPSETSGN, 0x89, SFP_IMM1) I(SFPENCC, 0x8a, SFPENCC) I(SFPCOMPC, 0x8b, SFP_D_PLAIN) \
    I(SFPTRANSP, 0x8c, SFP_D_PLAIN) I(SFPXOR, 0x8d, SFP_C_PLAIN) I(SFPSTOCHRND, 0x8e, SFPSTOCHRND) \
    I(SFPNOP, 0x8f, NONE) I(SFPCAST, 0x90, SFP_C) I(SFPCONFIG, 0x91, SFP_IMM16) I(SFPSWAP, 0x92, SFP_C) \
    I(SFPLOADMACRO, 0x93, SFPLOADMACRO) I(SFPSHFT2, 0x94, SFP_IMM12) I(SFPLUTFP32, 0x95, SFPLUTFP32) \
    I(SFPLE, 0x96, SFP_C) I(SFPGT, 0x97, SFP_C) I(SFPMUL24, 0x98, SFP_ABC) I(SFPARECIP, 0x99, SFP_BC)
#define PEN_SYNC_INSNS(I) \
    I(ATGETM, 0xa0, MUTEX) I(ATRELM, 0xa1, MUTEX) I(STALLWAIT, 0xa2, STALLWAIT) I(SEMINIT, 0xa3, SEMINIT) \
    I(SEMPOST, 0xa4, SEM) I(SEMGET, 0xa5, SEM) I(SEMWAIT, 0xa6, SEMWAIT) I(STREAMWAIT, 0xa7, STREAMWAIT)
#define PEN_CONFIG_INSNS(I) \
    I(WRCFG, 0xb0, WRCFG) I(RDCFG, 0xb1, RDCFG) I(SETC16, 0xb2, SETC16) I(RMWCIB0, 0xb3, RMWCIB) \
    I(RMWCIB1, 0xb4, RMWCIB) I(RMWCIB2, 0xb5, RMWCIB) I(RMWCIB3, 0xb6, RMWCIB) I(STREAMWRCFG, 0xb7, STREAMWRCFG) \
    I(CFGSHIFTMASK, 0xb8, CFGSHIFTMASK)
#define PEN_INSNS(I) \
    PEN_FRONTEND_INSNS(I) PEN_MATRIX_INSNS(I) PEN_MOVER_INSNS(I) PEN_PACKER_INSNS(I) PEN_UNPACKER_INSNS(I) \
    PEN_MISC_INSNS(I) PEN_THCON_INSNS(I) PEN_SFPU_INSNS(I) PEN_SYNC_INSNS(I) PEN_CONFIG_INSNS(I)

// F(name, low bit, width), one list for each layout.
#define PEN_FIELDS_NONE(F)
#define PEN_FIELDS_MOP(F) F(mask_lo, 0, 16) F(count1, 16, 7) F(type, 23, 1)
#define PEN_FIELDS_MOP_CFG(F) F(mask_hi, 0, 16)
#define PEN_FIELDS_REPLAY(F) F(load, 0, 1) F(exec, 1, 1) F(count, 4, 6) F(index, 14, 5)
#define PEN_FIELDS_RESOURCEDECL(F) F(op_class, 0, 4) F(resources, 4, 9) F(linger, 13, 11)
#define PEN_FIELDS_MOVE(F) F(dst, 0, 10) F(mode, 12, 2) F(addr_mod, 14, 3) F(src, 17, 6) F(dst_lo, 23, 1)
#define PEN_FIELDS_MOVB2D(F) F(dst, 0, 10) F(mode, 11, 3) F(addr_mod, 14, 3) F(src, 17, 6) F(dst_lo, 23, 1)
#define PEN_FIELDS_MOVB2A(F) F(src_b, 0, 6) F(mode, 12, 2) F(addr_mod, 14, 3) F(src_a, 17, 6)
#define PEN_FIELDS_ZEROACC(F) F(where, 0, 10) F(addr_mod, 14, 3) F(revert, 17, 1) F(dst32, 18, 1) F(mode, 19, 2)
#define PEN_FIELDS_ZEROSRC(F) F(srcs, 0, 2) F(both_banks, 2, 1) F(matrix_bank, 3, 1) F(negative_inf, 4, 1)
#define PEN_FIELDS_SHIFTXA(F) F(direction, 0, 2)
#define PEN_FIELDS_SHIFTXB(F) F(src, 0, 6) F(shift_in_zero, 10, 1) F(addr_mod, 14, 3)
#define PEN_FIELDS_MVMUL(F) F(dst, 0, 10) F(addr_mod, 14, 3) F(broadcast_row, 19, 1) F(flip, 22, 2)
#define PEN_FIELDS_ELW(F) F(dst, 0, 10) F(addr_mod, 14, 3) F(broadcast, 19, 2) F(add_dst, 21, 1) F(flip, 22, 2)
#define PEN_FIELDS_POOL(F) F(dst, 0, 10) F(arg_max, 14, 1) F(addr_mod, 15, 3) F(whole_face, 19, 1) F(flip, 22, 2)
#define PEN_FIELDS_GATESRCRST(F) F(srcs, 0, 2)
#define PEN_FIELDS_CLEARDVALID(F) F(reset, 0, 1) F(keep_reading, 1, 1) F(flip, 22, 2)
#define PEN_FIELDS_SETRWC(F) F(mask, 0, 4) F(src_a, 6, 4) F(src_b, 10, 4) F(dst, 14, 4) F(cr, 18, 4) F(flip, 22, 2)
#define PEN_FIELDS_INCRWC(F) F(src_a, 6, 4) F(src_b, 10, 4) F(dst, 14, 4) F(cr, 18, 3)
#define PEN_FIELDS_XMOV(F) F(last, 0, 1) F(block, 23, 1)
#define PEN_FIELDS_PACR(F) \
    F(last, 0, 1) F(flush, 1, 1) F(context_ctrl, 2, 2) F(concat, 4, 1) F(override_thread, 7, 1) F(interfaces, 8, 4) \
    F(zero_write, 12, 1) F(context_adc, 13, 2) F(addr_mod, 15, 2) F(strided, 17, 1) F(row_pad_zero, 18, 3) \
    F(context, 21, 2)
#define PEN_FIELDS_UNPACR(F) \
    F(last, 0, 1) F(flush_cache, 1, 1) F(row_search, 2, 1) F(use_context_counter, 3, 1) F(zero_write, 4, 1) \
    F(broadcast, 5, 1) F(flip, 6, 1) F(multi_context, 7, 1) F(context_adc, 8, 2) F(context, 10, 3) \
    F(increment_context, 13, 1) F(z0_inc, 15, 2) F(y0_inc, 17, 2) F(z1_inc, 19, 2) F(y1_inc, 21, 2) F(unpacker, 23, 1)
#define PEN_FIELDS_UNPACR_NOP(F) \
    F(mode, 0, 2) F(value, 2, 2) F(both_banks, 4, 1) F(wait_like_unpacr, 5, 1) F(one_format, 6, 2) F(flip, 8, 1) \
    F(clear_count, 12, 3) F(stream, 16, 6) F(unpacker, 23, 1)
#define PEN_FIELDS_SETDMAREG(F) F(half_reg, 0, 7) F(special, 7, 1) F(value, 8, 16)
#define PEN_FIELDS_FLUSHDMA(F) F(conditions, 0, 4)
#define PEN_FIELDS_REG2FLOP(F) \
    F(reg, 0, 6) F(flop, 6, 7) F(thread, 16, 2) F(shift8, 18, 2) F(target, 20, 2) F(size, 22, 2)
#define PEN_FIELDS_LOADIND(F) \
    F(addr_reg, 0, 6) F(reg, 6, 6) F(offset_inc, 12, 2) F(offset_half_reg, 14, 7) F(size, 22, 2)
#define PEN_FIELDS_PACR_SETREG(F) \
    F(last, 0, 1) F(flush, 1, 1) F(stream, 2, 6) F(addr_sel, 8, 2) F(no_stall, 10, 1) F(value, 12, 10) F(mode, 22, 1) \
    F(push, 23, 1)
#define PEN_FIELDS_SETADC(F) F(value, 0, 18) F(axis, 18, 2) F(channel, 20, 1) F(units, 21, 3)
#define PEN_FIELDS_SETXY(F) \
    F(mask, 0, 4) F(x0, 6, 3) F(y0, 9, 3) F(x1, 12, 3) F(y1, 15, 3) F(thread, 18, 2) F(units, 21, 3)
#define PEN_FIELDS_INCXY(F) F(x0, 6, 3) F(y0, 9, 3) F(x1, 12, 3) F(y1, 15, 3) F(thread, 18, 2) F(units, 21, 3)
#define PEN_FIELDS_SETZW(F) \
    F(mask, 0, 4) F(z0, 6, 3) F(w0, 9, 3) F(z1, 12, 3) F(w1, 15, 3) F(thread, 18, 2) F(units, 21, 3)
#define PEN_FIELDS_INCZW(F) F(z0, 6, 3) F(w0, 9, 3) F(z1, 12, 3) F(w1, 15, 3) F(thread, 18, 2) F(units, 21, 3)
#define PEN_FIELDS_SETADCXX(F) F(x0, 0, 10) F(x1, 10, 10) F(units, 21, 3)
#define PEN_FIELDS_SETDVALID(F) F(flip, 0, 2)
#define PEN_FIELDS_ARITH(F) F(left, 0, 6) F(right, 6, 6) F(result, 12, 6) F(immediate, 23, 1)
#define PEN_FIELDS_ARITH_MODE(F) F(left, 0, 6) F(right, 6, 6) F(result, 12, 6) F(mode, 18, 3) F(immediate, 23, 1)
#define PEN_FIELDS_ATINCGET(F) F(addr_reg, 0, 6) F(reg, 6, 6) F(word, 12, 2) F(width, 14, 5)
#define PEN_FIELDS_ATINCGETPTR(F) \
    F(addr_reg, 0, 6) F(reg, 6, 6) F(word, 12, 2) F(width, 14, 4) F(inc_log2, 18, 4) F(no_inc, 22, 1)
#define PEN_FIELDS_ATSWAP(F) F(addr_reg, 0, 6) F(reg, 6, 6) F(mask, 14, 8) F(single_reg, 22, 1)
#define PEN_FIELDS_ATCAS(F) F(addr_reg, 0, 6) F(word, 12, 2) F(compare, 14, 4) F(set, 18, 4)
#define PEN_FIELDS_STOREIND(F) \
    F(addr_reg, 0, 6) F(reg, 6, 6) F(offset_inc, 12, 2) F(offset_half_reg, 14, 7) F(size, 21, 2) F(l1, 23, 1)
#define PEN_FIELDS_MMIO(F) F(addr, 0, 18) F(reg, 18, 6)
#define PEN_FIELDS_SFP_DST(F) F(imm10, 0, 10) F(addr_mod, 13, 3) F(mod0, 16, 4) F(vd, 20, 4)
#define PEN_FIELDS_SFPLOADI(F) F(imm16, 0, 16) F(mod0, 16, 4) F(vd, 20, 4)
#define PEN_FIELDS_SFPLUT(F) F(mod0, 16, 4) F(vd, 20, 4)
#define PEN_FIELDS_SFPLOADMACRO(F) \
    F(vd_hi, 0, 1) F(imm9, 1, 9) F(addr_mod, 13, 3) F(mod0, 16, 4) F(vd_lo, 20, 2) F(macro, 22, 2)
#define PEN_FIELDS_SFP_IMM16(F) F(mod1, 0, 4) F(vd, 4, 4) F(imm16, 8, 16)
#define PEN_FIELDS_SFP_IMM12(F) F(mod1, 0, 4) F(vd, 4, 4) F(vc, 8, 4) F(imm12, 12, 12)
#define PEN_FIELDS_SFP_IMM8(F) F(mod1, 0, 4) F(vd, 4, 4) F(vc, 8, 4) F(imm8, 12, 8)
#define PEN_FIELDS_SFP_IMM1(F) F(mod1, 0, 4) F(vd, 4, 4) F(vc, 8, 4) F(imm1, 12, 1)
#define PEN_FIELDS_SFP_ABC(F) F(mod1, 0, 4) F(vd, 4, 4) F(vc, 8, 4) F(vb, 12, 4) F(va, 16, 4)
#define PEN_FIELDS_SFP_BC(F) F(mod1, 0, 4) F(vd, 4, 4) F(vc, 8, 4) F(vb, 12, 4)
#define PEN_FIELDS_SFP_C(F) F(mod1, 0, 4) F(vd, 4, 4) F(vc, 8, 4)
#define PEN_FIELDS_SFP_C_PLAIN(F) F(vd, 4, 4) F(vc, 8, 4)
#define PEN_FIELDS_SFP_D(F) F(mod1, 0, 4) F(vd, 4, 4)
#define PEN_FIELDS_SFP_D_PLAIN(F) F(vd, 4, 4)
#define PEN_FIELDS_SFPENCC(F) F(mod1, 0, 4) F(vd, 4, 4) F(imm2, 12, 2)
#define PEN_FIELDS_SFPSTOCHRND(F) \
    F(mod1, 0, 3) F(use_imm5, 3, 1) F(vd, 4, 4) F(vc, 8, 4) F(vb, 12, 4) F(imm5, 16, 5) F(rounding, 21, 2)
#define PEN_FIELDS_SFPLUTFP32(F) F(mod1, 0, 4) F(vd, 4, 4) F(mod1_mirror, 16, 4)
#define PEN_FIELDS_MUTEX(F) F(index, 0, 16)
#define PEN_FIELDS_STALLWAIT(F) F(conditions, 0, 13) F(block, 15, 9)
#define PEN_FIELDS_SEMINIT(F) F(sems, 2, 8) F(value, 16, 4) F(max, 20, 4)
#define PEN_FIELDS_SEM(F) F(sems, 2, 8)
#define PEN_FIELDS_SEMWAIT(F) F(conditions, 0, 2) F(sems, 2, 8) F(block, 15, 9)
#define PEN_FIELDS_STREAMWAIT(F) F(stream, 0, 2) F(condition, 3, 1) F(target_lo, 4, 10) F(block, 15, 9)
#define PEN_FIELDS_WRCFG(F) F(index, 0, 11) F(wide, 15, 1) F(reg, 16, 6)
#define PEN_FIELDS_RDCFG(F) F(index, 0, 11) F(reg, 16, 6)
#define PEN_FIELDS_SETC16(F) F(value, 0, 16) F(index, 16, 8)
#define PEN_FIELDS_RMWCIB(F) F(index, 0, 8) F(value, 8, 8) F(mask, 16, 8)
#define PEN_FIELDS_STREAMWRCFG(F) F(index, 0, 11) F(stream_reg, 11, 10) F(stream, 21, 2)
#define PEN_FIELDS_CFGSHIFTMASK(F) \
    F(index, 0, 8) F(scratch, 8, 2) F(rotate, 10, 5) F(mask_width, 15, 5) F(alu_mode, 20, 3) F(mask_mode, 23, 1)

// clang-format on

enum { PEN_OPCODE_SHIFT = 24, PEN_OPCODES = 256, PEN_OPERAND_BITS = (1 << PEN_OPCODE_SHIFT) - 1 };

#define PEN_INSN_INLINE static inline __attribute__((always_inline))

PEN_INSN_INLINE uint32_t pen_opcode(uint32_t instruction) {
    return instruction >> PEN_OPCODE_SHIFT;
}

// A value is cut to its field's width, so a negative immediate needs no mask and none can spill into a neighbour.
#define PEN_INSN_MEMBER(name, low, width) uint32_t name;
#define PEN_INSN_MASK(name, low, width) | ((1U << (width)) - 1) << (low)
#define PEN_INSN_PACK(name, low, width) | (fields.name & ((1U << (width)) - 1)) << (low)
#define PEN_INSN_UNPACK(name, low, width) .name = instruction >> (low) & ((1U << (width)) - 1),
#define PEN_INSN_DEFINE(name, opcode, layout)                                                    \
    enum {                                                                                       \
        PEN_OP_##name = (opcode),                                                                \
        PEN_RESERVED_##name = PEN_OPERAND_BITS ^ (0 PEN_FIELDS_##layout(PEN_INSN_MASK))          \
    };                                                                                           \
    typedef struct {                                                                             \
        PEN_FIELDS_##layout(PEN_INSN_MEMBER)                                                     \
    } pen_##name;                                                                                \
    PEN_INSN_INLINE uint32_t pen_encode_##name(pen_##name fields __attribute__((unused))) {      \
        return (uint32_t)(opcode) << PEN_OPCODE_SHIFT PEN_FIELDS_##layout(PEN_INSN_PACK);        \
    }                                                                                            \
    PEN_INSN_INLINE pen_##name pen_decode_##name(uint32_t instruction __attribute__((unused))) { \
        return (pen_##name){PEN_FIELDS_##layout(PEN_INSN_UNPACK)};                               \
    }
PEN_INSNS(PEN_INSN_DEFINE)

#define PEN_INSN(name, ...) pen_encode_##name((pen_##name){__VA_ARGS__})

#endif
