#include "tests/emulator/tensix/sfpu/plain.h"

#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "emulator/common/fma.h"
#include "hw/tensix_isa.h"

#define SIGN PEN_F32_SIGN

static int exponent_of(uint32_t x) {
    return (int)(x >> 23 & 255);
}

static uint32_t with_exponent(uint32_t x, uint32_t exponent) {
    return (x & ~PEN_F32_EXPONENT) | exponent % 256 << 23;
}

static double size_of(uint32_t x) {
    return exponent_of(x) == 255 ? INFINITY : pen_f32_from_bits(x & ~SIGN);
}

static int64_t rank(uint32_t x) {
    return x & SIGN ? -1 - (int64_t)(x & ~SIGN) : x;
}

static uint32_t next_random(plain_lane *lane) {
    uint32_t random = lane->prng;
    lane->prng = random >> 1 | (__builtin_parity(random & 0x80200003) ? 0 : SIGN);
    return random;
}

static uint32_t shift(uint32_t x, int64_t amount, bool arithmetic) {
    if (amount >= 0)
        return x << amount % 32;
    return (uint32_t)((arithmetic ? (int64_t)(int32_t)x : (int64_t)x) >> -amount % 32);
}

static uint32_t fp16_fields(uint32_t x) {
    return (x >> 15 & 1) << 31 | ((x >> 10 & 31) + 112) << 23 | (x & 1023) << 13;
}

static uint32_t load_immediate(pen_sfpu_op op, uint32_t old) {
    switch (op.mod) {
    case PEN_SFPLOADI_BF16: return (uint32_t)op.imm << 16;
    case PEN_SFPLOADI_FP16: return fp16_fields(op.imm);
    case PEN_SFPLOADI_UINT16: return op.imm;
    case PEN_SFPLOADI_INT16: return (uint32_t)(int16_t)op.imm;
    case PEN_SFPLOADI_UPPER: return (uint32_t)op.imm << 16 | old % 0x10000;
    default: return old >> 16 << 16 | op.imm;
    }
}

static uint32_t lut8(uint32_t x) {
    float size = ldexpf(1 + (float)(x & 15) / 16, -(int)(x >> 4 & 7));
    return (x & 255) == 255 ? 0 : pen_f32_bits(x & 128 ? -size : size);
}

static uint32_t lut16(uint32_t x) {
    return (x >> 10 & 31) == 31 ? with_exponent(fp16_fields(x), 0) : fp16_fields(x);
}

static uint32_t lookup(const plain_lane *lane, pen_sfpu_op op) {
    double x = size_of(lane->lreg[3]);
    unsigned range = (x >= 1) + (x >= 2);
    uint32_t slope = lane->lreg[range], offset = lane->lreg[4 + range];
    if (op.opcode == PEN_OP_SFPLUT) {
        offset = lut8(slope);
        slope = lut8(slope >> 8);
    } else if ((op.mod & 10) == 10) {
        offset = lut16(slope);
        slope = lut16(slope >> 16);
    } else if (op.mod & 2) {
        const double middles[] = {0.5, 1.5, op.mod & 1 ? 4 : 3};
        slope = lut16(slope >> 16 * (x >= middles[range]));
        offset = lut16(offset >> 16 * (x >= middles[range]));
    }
    uint32_t result = pen_fma(slope, lane->lreg[3] & ~SIGN, offset);
    return op.mod & PEN_SFPLUT_SIGN_RETAIN ? (result & ~SIGN) | (lane->lreg[3] & SIGN) : result;
}

static uint32_t approximate(pen_sfpu_op op, uint32_t b, uint32_t c) {
    double step = size_of(c >> 16 << 16);
    if (op.mod == PEN_SFPARECIP_EXP) {
        uint32_t top = step < 1.0 / 64 ? 0x3f81 : step >= 2 ? 0x4080 : pen_f32_bits((float)exp(step)) >> 16;
        return (c & SIGN) | (exponent_of(c) ? top << 16 | c % 0x10000 : PEN_F32_ONE);
    }
    uint32_t mantissa = (uint32_t)lround(256 / (1 + ((c >> 16 & 127) + 0.5) / 128)) - 128;
    uint32_t result = exponent_of(c) == 0 ? PEN_F32_EXPONENT
                      : step >= 0x1p126   ? 0
                                          : with_exponent(mantissa << 16, 253 - exponent_of(c));
    return op.mod == PEN_SFPARECIP_RECIP ? result | (c & SIGN) : b & SIGN ? result : c;
}

static uint32_t cast(plain_lane *lane, unsigned mod, uint32_t c) {
    uint32_t size = c & ~SIGN;
    if (mod >= PEN_SFPCAST_INT_ABS)
        return (uint32_t)llabs((int32_t)c) | (mod == PEN_SFPCAST_INT_ABS ? 0 : c & SIGN);
    if (mod == PEN_SFPCAST_INT_TO_FP32)
        return (c & SIGN) | pen_f32_bits((float)size);
    int exponent;
    double scaled = frexp(size, &exponent) * 0x1p24;
    bool up = floor(fmod(scaled, 1) * 128) > (next_random(lane) >> 10 & 127);
    return (c & SIGN) | pen_f32_bits((float)ldexp(floor(scaled) + up, exponent - 24));
}

static uint32_t round_value(plain_lane *lane, pen_sfpu_op op, uint32_t b, uint32_t c) {
    const uint32_t limits[] = {0, 0, 255, 127, 255, 127, 65535, 32767};
    const uint32_t thresholds[] = {0x400000, next_random(lane) & 0x7fffff, 0x7fffff},
                   threshold = thresholds[op.rounding];
    if (op.mod <= PEN_SFPSTOCHRND_FP32_TO_BF16) {
        unsigned kept = op.mod ? 7 : 10, unit = 1U << (23 - kept);
        if (exponent_of(c) == 0 || exponent_of(c) == 255)
            return exponent_of(c) ? c & 0xff800000 : 0;
        return c - c % unit + (c % unit >= threshold >> kept ? unit : 0);
    }
    bool from_integer = op.mod == PEN_SFPSTOCHRND_INT32_TO_UINT8 || op.mod == PEN_SFPSTOCHRND_INT32_TO_INT8;
    double x = from_integer ? ldexp(c & ~SIGN, -(int)(op.use_imm5 ? op.imm : b % 32)) : fmin(size_of(c), 1e9);
    uint32_t size = (uint32_t)fmin(floor(x) + (fmod(x, 1) * 0x1p23 >= threshold), limits[op.mod]);
    if (size == 0 || (!from_integer && x < 0.5))
        return 0;
    return size | (op.mod % 2 ? c & SIGN : 0);
}

static uint32_t set_flag(plain_lane *lane, pen_sfpu_op op, bool set, bool condition, uint32_t result) {
    if (op.vd < PEN_LREG_GENERAL_COUNT)
        lane->flag = (set ? condition : lane->flag) ^ (op.mod >> 3);
    return result;
}

static uint32_t compare(plain_lane *lane, pen_sfpu_op op, bool holds) {
    if (op.mod & PEN_SFPCOMPARE_SET_CC)
        lane->flag = holds;
    return op.mod & PEN_SFPCOMPARE_SET_VD ? -(uint32_t)holds : lane->lreg[op.vd];
}

static bool condition(pen_sfpu_op op, int32_t c) {
    const bool tests[] = {c < 0, c != 0, c >= 0, c == 0};
    return op.mod & PEN_SFPSETCC_CLEAR ? false : op.mod & PEN_SFPSETCC_IMM ? op.imm : tests[op.mod / 2];
}

// The MAD sub-unit's result, or -1 for another unit's instruction.
static int64_t multiply(const plain_lane *lane, pen_sfpu_op op, uint32_t b, uint32_t c) {
    uint32_t a = lane->lreg[op.mod & PEN_SFPMAD_INDIRECT_VA ? lane->lreg[7] % 16 : op.va], imm = (uint32_t)op.imm << 16;
    uint32_t signed_b = op.mod & 1 ? b ^ SIGN : b, signed_c = op.mod & 2 ? c ^ SIGN : c;
    switch (op.opcode) {
    case PEN_OP_SFPMAD:
    case PEN_OP_SFPADD:
    case PEN_OP_SFPMUL: return pen_fma(a, signed_b, signed_c);
    case PEN_OP_SFPADDI: return pen_fma(imm, PEN_F32_ONE, signed_c);
    case PEN_OP_SFPMULI: return pen_fma(imm, signed_c, 0);
    case PEN_OP_SFPLUT:
    case PEN_OP_SFPLUTFP32: return lookup(lane, op);
    case PEN_OP_SFPMUL24: return c ? -1 : ((int64_t)(a & 0x7fffff) * (b & 0x7fffff) >> 23 * (op.mod & 1)) & 0x7fffff;
    default: return -1;
    }
}

// Likewise for the other sub-units.
static int64_t compute(plain_lane *lane, pen_sfpu_op op, uint32_t b, uint32_t c) {
    bool first = op.mod & 1, second = op.mod & 2, third = op.mod & 4;
    int32_t imm = op.imm >= 2048 ? op.imm - 4096 : op.imm, exponent = exponent_of(c) - (first ? 0 : 127);
    uint32_t sum = first ? c + (uint32_t)imm : second ? c - b : c + b, counted = third ? c & ~SIGN : c;
    switch (op.opcode) {
    case PEN_OP_SFPLOADI: return load_immediate(op, b);
    case PEN_OP_SFPIADD: return set_flag(lane, op, !third, sum & SIGN, sum);
    case PEN_OP_SFPLZ: return set_flag(lane, op, second, counted, counted ? __builtin_clz(counted) : 32);
    case PEN_OP_SFPEXEXP: return set_flag(lane, op, second, exponent < 0, (uint32_t)exponent);
    case PEN_OP_SFPEXMAN: return (c & 0x7fffff) | (first ? 0 : 0x800000);
    case PEN_OP_SFPAND: return b & c;
    case PEN_OP_SFPOR: return b | c;
    case PEN_OP_SFPXOR: return b ^ c;
    case PEN_OP_SFPNOT: return ~c;
    case PEN_OP_SFPABS: return !first ? llabs((int32_t)c) : isnan(pen_f32_from_bits(c)) ? c : c & ~SIGN;
    case PEN_OP_SFPSHFT: return shift(first && third ? c : b, first ? imm : (int32_t)c, second);
    case PEN_OP_SFPSHFT2: return op.mod < 5 ? -1 : (int64_t)shift(b, op.mod == 6 ? imm : (int32_t)c, false);
    case PEN_OP_SFPSETEXP: return with_exponent(c, first ? op.imm : second ? b >> 23 : b);
    case PEN_OP_SFPDIVP2: return first && exponent_of(c) == 255 ? c : with_exponent(c, op.imm + first * (c >> 23));
    case PEN_OP_SFPSETMAN: return (c & 0xff800000) | (first ? (uint32_t)op.imm << 11 : b & 0x7fffff);
    case PEN_OP_SFPSETSGN: return (c & ~SIGN) | (first ? (uint32_t)op.imm << 31 : b & SIGN);
    case PEN_OP_SFPMOV:
        return op.mod < 2 ? c ^ first * SIGN : op.mod > 7 && op.vc == 9 ? (int64_t)next_random(lane) : -1;
    case PEN_OP_SFPCAST: return cast(lane, op.mod, c);
    case PEN_OP_SFPSTOCHRND: return round_value(lane, op, b, c);
    case PEN_OP_SFPARECIP: return approximate(op, b, c);
    case PEN_OP_SFPGT: return compare(lane, op, rank(b) > rank(c));
    case PEN_OP_SFPLE: return compare(lane, op, rank(b) <= rank(c));
    case PEN_OP_SFPSETCC: lane->flag = condition(op, (int32_t)c); return b;
    default: return -1;
    }
}

bool plain_run(plain_lane *lane, pen_sfpu_op op) {
    uint32_t b = lane->lreg[op.vb], c = lane->lreg[op.vc];
    int64_t result = multiply(lane, op, b, c);
    unsigned vd = result >= 0 && op.mod & PEN_SFPMAD_INDIRECT_VD ? lane->lreg[7] % 16 : op.vd;
    if (result < 0)
        result = compute(lane, op, b, c);
    if (result >= 0 && vd < PEN_LREG_GENERAL_COUNT)
        lane->lreg[vd] = (uint32_t)result;
    return result >= 0;
}
