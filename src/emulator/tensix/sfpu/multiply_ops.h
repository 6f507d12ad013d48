// The instructions of the MAD sub-unit.
#ifndef PEN_EMULATOR_SFPU_MULTIPLY_OPS_H
#define PEN_EMULATOR_SFPU_MULTIPLY_OPS_H

#include "emulator/tensix/sfpu/mad.h"

PEN_INLINE unsigned indirect_register(const pen_sfpu *sfpu, unsigned lane) {
    return sfpu->lreg[PEN_LREG_INDIRECT][lane] % PEN_LREG_MACRO;
}

static lanes read_va(const pen_sfpu *sfpu, const vu32 *direct, unsigned mod) {
    lanes value;
    memcpy(&value, direct, sizeof value);
    if (mod & PEN_SFPMAD_INDIRECT_VA)
        EACH_LANE(lane) value.lane[lane] = sfpu->lreg[indirect_register(sfpu, lane)][lane];
    return value;
}

static void write_vd(pen_sfpu *sfpu, unsigned vd, unsigned mod, const lanes *value) {
    if (!(mod & PEN_SFPMAD_INDIRECT_VD) || vd == PEN_LREG_MACRO) {
        write_lreg(sfpu, vd, value);
        return;
    }
    uint32_t masks[PEN_LREG_MACRO] = {0};
    EACH_LANE(lane) masks[indirect_register(sfpu, lane)] |= 1U << lane;
    for (unsigned reg = 0; reg < PEN_LREG_GENERAL_COUNT; reg++)
        write_lanes(sfpu, reg, value, masks[reg] & sfpu->enabled);
}

// The forms below take these as arguments, so that each can pass its work on to the next with a jump.
#define FORM(name)                                                                                          \
    static __attribute__((noinline)) void name(pen_sfpu *sfpu, const vu32 *a, const vu32 *b, const vu32 *c, \
                                               unsigned negate, unsigned vd)

FORM(general_form) {
    lanes result;
    PEN_SIMD_NAME(pen_sfpu_general_mad)(&result, &(terms){a, b, c, negate});
    write_lreg(sfpu, vd, &result);
}

// Each is a function of its own, or the compiler hoists what they share and runs out of registers.
#define HOST_FORM(name, on_host, otherwise)                                                                          \
    FORM(name) {                                                                                                     \
        lanes result;                                                                                                \
        if (PEN_LIKELY(negate ? on_host(&result, (terms){a, b, c, negate}) : on_host(&result, (terms){a, b, c, 0}))) \
            write_lreg(sfpu, vd, &result);                                                                           \
        else                                                                                                         \
            otherwise(sfpu, a, b, c, negate, vd);                                                                    \
    }
HOST_FORM(add_form, host_add, general_form)
HOST_FORM(multiply_form, host_multiply, general_form)
HOST_FORM(any_mad_form, host_any_mad, general_form)
HOST_FORM(small_mad_form, host_small_mad, any_mad_form)

static __attribute__((noinline)) void indirect_mad(pen_sfpu *sfpu, const vu32 *a, const vu32 *b, const vu32 *c,
                                                   unsigned mod, unsigned vd) {
    lanes result, chosen = read_va(sfpu, a, mod);
    PEN_SIMD_NAME(pen_sfpu_general_mad)(&result, &(terms){chosen.part, b, c, mod});
    write_vd(sfpu, vd, mod, &result);
}

PEN_INLINE void multiply_add(pen_sfpu *sfpu, const vu32 *a, const vu32 *b, const vu32 *c, unsigned mod, unsigned vd) {
    const vu32 *one = parts_of(sfpu, PEN_LREG_ONE);
    if (PEN_UNLIKELY(mod & (PEN_SFPMAD_INDIRECT_VA | PEN_SFPMAD_INDIRECT_VD)))
        indirect_mad(sfpu, a, b, c, mod, vd);
    else if (a == one || b == one)
        add_form(sfpu, one, a == one ? b : a, c, mod, vd);
    else if (c == parts_of(sfpu, PEN_LREG_ZERO) && !(mod & PEN_SFPMAD_NEGATE_VC))
        multiply_form(sfpu, a, b, c, mod, vd);
    else
        small_mad_form(sfpu, a, b, c, mod, vd);
}

PEN_INLINE void run_SFPMAD(pen_sfpu *sfpu, pen_sfpu_op op) {
    multiply_add(sfpu, parts_of(sfpu, op.va), parts_of(sfpu, op.vb), parts_of(sfpu, op.vc), op.mod, op.vd);
}
#define run_SFPADD run_SFPMAD
#define run_SFPMUL run_SFPMAD

PEN_INLINE void run_SFPADDI(pen_sfpu *sfpu, pen_sfpu_op op) {
    lanes imm = splat((uint32_t)op.imm << 16);
    multiply_add(sfpu, parts_of(sfpu, PEN_LREG_ONE), imm.part, parts_of(sfpu, op.vc), op.mod, op.vd);
}

// NEGATE_VC negates the register, which is a factor here.
PEN_INLINE void run_SFPMULI(pen_sfpu *sfpu, pen_sfpu_op op) {
    lanes imm = splat((uint32_t)op.imm << 16);
    unsigned mod = (op.mod & PEN_SFPMAD_INDIRECT_VD) | (op.mod & PEN_SFPMAD_NEGATE_VC ? PEN_SFPMAD_NEGATE_VB : 0);
    multiply_add(sfpu, imm.part, parts_of(sfpu, op.vc), parts_of(sfpu, PEN_LREG_ZERO), mod, op.vd);
}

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

typedef struct {
    lanes slope, x, offset;
} lut_terms;

static void finish_lut(pen_sfpu *sfpu, pen_sfpu_op op, const lut_terms *l) {
    const terms t = {l->slope.part, l->x.part, l->offset.part, 0};
    lanes result;
    if (!host_any_mad(&result, t))
        PEN_SIMD_NAME(pen_sfpu_general_mad)(&result, &t);
    if (op.mod & PEN_SFPLUT_SIGN_RETAIN)
        EACH_PART(i) result.part[i] = replace_field(result.part[i], PEN_F32_SIGN, read_part(sfpu, LUT_INPUT, i));
    write_vd(sfpu, op.vd, op.mod, &result);
}

static void run_SFPLUT(pen_sfpu *sfpu, pen_sfpu_op op) {
    lut_terms l;
    EACH_PART_ROLLED(i) {
        l.x.part[i] = magnitude(read_part(sfpu, LUT_INPUT, i));
        vu32 entry = lut_entry(sfpu, LUT_SLOPES, i, l.x.part[i]);
        l.slope.part[i] = widen_lut8(entry >> 8);
        l.offset.part[i] = widen_lut8(entry);
    }
    finish_lut(sfpu, op, &l);
}

static void run_SFPLUTFP32(pen_sfpu *sfpu, pen_sfpu_op op) {
    lut_terms l;
    EACH_PART_ROLLED(i) {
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
        l.slope.part[i] = slope;
        l.x.part[i] = x;
        l.offset.part[i] = offset;
    }
    finish_lut(sfpu, op, &l);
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
    lanes result = read_va(sfpu, parts_of(sfpu, op.va), op.mod);
    unsigned shift = op.mod & PEN_SFPMUL24_UPPER ? PEN_F32_MANTISSA_BITS : 0;
    EACH_LANE(lane) {
        uint64_t product =
            (uint64_t)(result.lane[lane] & PEN_F32_MANTISSA) * (sfpu->lreg[op.vb][lane] & PEN_F32_MANTISSA);
        result.lane[lane] = product >> shift & PEN_F32_MANTISSA;
    }
    if (op.vc != PEN_LREG_ZERO)
        EACH_LANE(lane) result.lane[lane] = add_after_mul24(result.lane[lane], sfpu->lreg[op.vc][lane]);
    write_vd(sfpu, op.vd, op.mod, &result);
}

#endif
