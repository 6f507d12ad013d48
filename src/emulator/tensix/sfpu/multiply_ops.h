// The instructions of the MAD sub-unit.
#ifndef PEN_EMULATOR_SFPU_MULTIPLY_OPS_H
#define PEN_EMULATOR_SFPU_MULTIPLY_OPS_H

#include "emulator/tensix/sfpu/mad.h"

PEN_INLINE unsigned indirect_register(const pen_sfpu *sfpu, unsigned lane) {
    return sfpu->lreg[PEN_LREG_INDIRECT][lane] % PEN_LREG_MACRO;
}

static lanes read_va(const pen_sfpu *sfpu, pen_sfpu_op op) {
    lanes value = read_lreg(sfpu, op.va);
    if (op.mod & PEN_SFPMAD_INDIRECT_VA)
        EACH_LANE(lane) value.lane[lane] = sfpu->lreg[indirect_register(sfpu, lane)][lane];
    return value;
}

static void write_vd(pen_sfpu *sfpu, pen_sfpu_op op, const lanes *value) {
    if (!(op.mod & PEN_SFPMAD_INDIRECT_VD) || op.vd == PEN_LREG_MACRO) {
        write_lreg(sfpu, op.vd, value);
        return;
    }
    uint32_t masks[PEN_LREG_MACRO] = {0};
    EACH_LANE(lane) masks[indirect_register(sfpu, lane)] |= 1U << lane;
    for (unsigned reg = 0; reg < PEN_LREG_GENERAL_COUNT; reg++)
        write_lanes(sfpu, reg, value, masks[reg] & sfpu->enabled);
}

// The operands of a * b + c.
typedef struct {
    lanes a, b, c;
} terms;

// SFPMAD, SFPADD and SFPMUL are one instruction. The other two put their immediate in a's place.
PEN_INLINE void read_terms(terms *t, const pen_sfpu *sfpu, pen_sfpu_op op) {
    bool negate_c = op.mod & PEN_SFPMAD_NEGATE_VC;
    if (op.opcode == PEN_OP_SFPADDI) {
        t->a = splat(PEN_F32_ONE);
        t->b = splat((uint32_t)op.imm << 16);
        t->c = read_negated(sfpu, op.vc, negate_c);
    } else if (op.opcode == PEN_OP_SFPMULI) {
        t->a = splat((uint32_t)op.imm << 16);
        t->b = read_negated(sfpu, op.vc, negate_c);
        t->c = splat(0);
    } else {
        t->a = read_lreg(sfpu, op.va);
        t->b = read_negated(sfpu, op.vb, op.mod & PEN_SFPMAD_NEGATE_VB);
        t->c = read_negated(sfpu, op.vc, negate_c);
    }
}

static __attribute__((noinline)) void general_mad(pen_sfpu *sfpu, pen_sfpu_op op) {
    terms t;
    read_terms(&t, sfpu, op);
    if (op.mod & PEN_SFPMAD_INDIRECT_VA)
        t.a = read_va(sfpu, op);
    lanes result;
    PEN_SIMD_NAME(pen_sfpu_general_mad)(&result, &t.a, &t.b, &t.c);
    write_vd(sfpu, op, &result);
}

typedef enum { FORM_ADD, FORM_MULTIPLY, FORM_MAD } mad_form;

PEN_INLINE bool try_on_host(pen_sfpu *sfpu, pen_sfpu_op op, mad_form form) {
    terms t;
    read_terms(&t, sfpu, op);
    lanes result;
    bool exact = form == FORM_ADD        ? host_add(&result, &t.b, &t.c)
                 : form == FORM_MULTIPLY ? host_multiply(&result, &t.a, &t.b)
                                         : host_mad(&result, &t.a, &t.b, &t.c);
    if (PEN_LIKELY(exact))
        write_lreg(sfpu, op.vd, &result);
    return exact;
}

PEN_INLINE void run_SFPMAD(pen_sfpu *sfpu, pen_sfpu_op op) {
    bool done = false;
    if (PEN_LIKELY(!(op.mod & (PEN_SFPMAD_INDIRECT_VA | PEN_SFPMAD_INDIRECT_VD)))) {
        if (op.vb == PEN_LREG_ONE) {
            op.vb = op.va;
            op.va = PEN_LREG_ONE;
        }
        if (op.va == PEN_LREG_ONE)
            done = try_on_host(sfpu, op, FORM_ADD);
        else if (op.vc == PEN_LREG_ZERO && !(op.mod & PEN_SFPMAD_NEGATE_VC))
            done = try_on_host(sfpu, op, FORM_MULTIPLY);
        else
            done = try_on_host(sfpu, op, FORM_MAD);
    }
    if (!done)
        general_mad(sfpu, op);
}
#define run_SFPADD run_SFPMAD
#define run_SFPMUL run_SFPMAD

PEN_INLINE void run_SFPADDI(pen_sfpu *sfpu, pen_sfpu_op op) {
    if (op.mod & PEN_SFPMAD_INDIRECT_VD ||
        !try_on_host(sfpu, op, op.opcode == PEN_OP_SFPADDI ? FORM_ADD : FORM_MULTIPLY))
        general_mad(sfpu, op);
}
#define run_SFPMULI run_SFPADDI

// The tables are piecewise linear in |register 3|: slopes from register 0 up, and offsets beside them or from 4 up.
enum { LUT_INPUT = 3, LUT_SLOPES = 0, LUT_OFFSETS = 4 };

PEN_INLINE vi32 is_below(vu32 x, float limit) {
    return (vi32)x < (int32_t)pen_f32_bits(limit);
}

PEN_INLINE vu32 lut_entry(const pen_sfpu *sfpu, unsigned first, unsigned part, vu32 x) {
    vu32 upper = pen_select32(is_below(x, 2), read_part(sfpu, first + 1, part), read_part(sfpu, first + 2, part));
    return pen_select32(is_below(x, 1), read_part(sfpu, first, part), upper);
}

// The low byte: a sign, 3 bits of negated exponent and 4 of mantissa. All ones is zero.
PEN_INLINE vu32 widen_lut8(vu32 x) {
    vu32 value = x >> 7 << 31 | (PEN_F32_BIAS - (x >> 4 & 7)) << PEN_F32_MANTISSA_BITS | (x & 15) << 19;
    return value & (vu32)((x & UINT8_MAX) != UINT8_MAX);
}

// The low half, as fp16 with no denormals. The greatest exponent becomes zero instead.
PEN_INLINE vu32 widen_lut16(vu32 x) {
    vu32 value = pen_widen_fp16_normal(x << 16);
    return value & ~((vu32)((x << 16 & PEN_F16_EXPONENT) == PEN_F16_EXPONENT) & PEN_F32_EXPONENT);
}

PEN_INLINE void finish_lut(pen_sfpu *sfpu, pen_sfpu_op op, const terms *t) {
    lanes result;
    PEN_SIMD_NAME(pen_sfpu_general_mad)(&result, &t->a, &t->b, &t->c);
    if (op.mod & PEN_SFPLUT_SIGN_RETAIN)
        EACH_PART(i) result.part[i] = replace_field(result.part[i], PEN_F32_SIGN, read_part(sfpu, LUT_INPUT, i));
    write_vd(sfpu, op, &result);
}

static void run_SFPLUT(pen_sfpu *sfpu, pen_sfpu_op op) {
    terms t;
    for (unsigned i = 0; i < PARTS; i++) {
        t.b.part[i] = magnitude(read_part(sfpu, LUT_INPUT, i));
        vu32 entry = lut_entry(sfpu, LUT_SLOPES, i, t.b.part[i]);
        t.a.part[i] = widen_lut8(entry >> 8);
        t.c.part[i] = widen_lut8(entry);
    }
    finish_lut(sfpu, op, &t);
}

static void run_SFPLUTFP32(pen_sfpu *sfpu, pen_sfpu_op op) {
    terms t;
    for (unsigned i = 0; i < PARTS; i++) {
        vu32 x = magnitude(read_part(sfpu, LUT_INPUT, i));
        vu32 slope = lut_entry(sfpu, LUT_SLOPES, i, x), offset = lut_entry(sfpu, LUT_OFFSETS, i, x);
        if ((op.mod & PEN_SFPLUTFP32_FP16_3_ENTRIES) == PEN_SFPLUTFP32_FP16_3_ENTRIES) {
            offset = widen_lut16(slope);
            slope = widen_lut16(slope >> 16);
        } else if (op.mod & PEN_SFPLUTFP32_FP16_6_ENTRIES_TO_3) {
            // Each of the three ranges is cut in two, and the halves of a register alternate between the six.
            bool to_4 = (op.mod & PEN_SFPLUTFP32_FP16_6_ENTRIES_TO_4) == PEN_SFPLUTFP32_FP16_6_ENTRIES_TO_4;
            vi32 low =
                is_below(x, 0.5F) ^ is_below(x, 1) ^ is_below(x, 1.5F) ^ is_below(x, 2) ^ is_below(x, to_4 ? 4 : 3);
            slope = widen_lut16(pen_select32(low, slope, slope >> 16));
            offset = widen_lut16(pen_select32(low, offset, offset >> 16));
        }
        t.a.part[i] = slope;
        t.b.part[i] = x;
        t.c.part[i] = offset;
    }
    finish_lut(sfpu, op, &t);
}

// The product passes through the floating-point adder, which garbles it unless c is zero (SFPMUL24.md).
static uint32_t add_after_mul24(uint32_t product, uint32_t c) {
    enum { PRODUCT_EXPONENT = 129, EXTRA_BITS = 3, STICKY_BIT = 16 };
    uint32_t exponent_c = (c & PEN_F32_EXPONENT) >> PEN_F32_MANTISSA_BITS;
    if (exponent_c == 0)
        return product;
    uint32_t top = PEN_MAX(exponent_c, PRODUCT_EXPONENT), shift = (top - exponent_c) % 32;
    uint32_t addend = ((c & PEN_F32_MANTISSA) | PEN_F32_HIDDEN_BIT) << EXTRA_BITS;
    product >>= (top - PRODUCT_EXPONENT) % 32;
    if (addend >> shift == 0)
        return product;
    uint32_t sticky = (addend & ((1U << shift) - 1)) >> STICKY_BIT != 0;
    return (product + (addend >> shift) + (sticky << STICKY_BIT)) & PEN_F32_MANTISSA;
}

static void run_SFPMUL24(pen_sfpu *sfpu, pen_sfpu_op op) {
    lanes result = read_va(sfpu, op);
    unsigned shift = op.mod & PEN_SFPMUL24_UPPER ? PEN_F32_MANTISSA_BITS : 0;
    EACH_LANE(lane) {
        uint64_t product =
            (uint64_t)(result.lane[lane] & PEN_F32_MANTISSA) * (sfpu->lreg[op.vb][lane] & PEN_F32_MANTISSA);
        result.lane[lane] = product >> shift & PEN_F32_MANTISSA;
    }
    if (op.vc != PEN_LREG_ZERO)
        EACH_LANE(lane) result.lane[lane] = add_after_mul24(result.lane[lane], sfpu->lreg[op.vc][lane]);
    write_vd(sfpu, op, &result);
}

#endif
