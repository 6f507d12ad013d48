#include "tests/emulator/tensix/pack/plain.h"

#include <math.h>

#include "emulator/tensix/dest.h"
#include "emulator/tensix/pack/pack.h"

typedef struct {
    int exponent_bits, mantissa_bits;
} shape;

static const shape fp32 = {8, 23}, bf16 = {8, 7}, fp16 = {5, 10};

static bool is_short(pen_data_format format) {
    return format == PEN_DATA_FP16 || format == PEN_DATA_FP8 || format == PEN_DATA_BFP8A || format == PEN_DATA_BFP4A;
}

unsigned plain_bits(pen_data_format format) {
    static const unsigned by_low_bits[] = {32, 16, 8, 4};
    return format == PEN_DATA_BFP2 ? 2 : by_low_bits[format % 4];
}

static int bias(shape s) {
    return (1 << (s.exponent_bits - 1)) - 1;
}

// The greatest exponent is an ordinary one here, so Inf and NaN are numbers from 2^128 up.
static double decode(uint32_t bits, shape s) {
    int exponent = (int)(bits >> s.mantissa_bits) % (1 << s.exponent_bits);
    double size = ldexp(bits % (1U << s.mantissa_bits), -s.mantissa_bits) + (exponent != 0);
    return ldexp(bits >> (s.exponent_bits + s.mantissa_bits) & 1 ? -size : size, PEN_MAX(exponent, 1) - bias(s));
}

static bool is_normal(double x, shape s) {
    return fabs(x) >= ldexp(1, 1 - bias(s));
}

// Truncates and saturates. With an 8-bit exponent it keeps denormals, and otherwise takes exponent 0 as ordinary.
static uint32_t encode(double x, shape s) {
    uint32_t sign = signbit(x) ? 1U << (s.exponent_bits + s.mantissa_bits) : 0;
    int exponent = x == 0 ? -1 : ilogb(x) + bias(s);
    if (s.exponent_bits == 8 && exponent <= 0)
        return sign | (uint32_t)ldexp(fabs(x), bias(s) - 1 + s.mantissa_bits);
    if (exponent < 0 || exponent >= 1 << s.exponent_bits)
        return sign | (exponent < 0 ? 0 : (1U << (s.exponent_bits + s.mantissa_bits)) - 1);
    uint32_t mantissa = (uint32_t)ldexp(fabs(x), s.mantissa_bits - ilogb(x)) - (1U << s.mantissa_bits);
    return sign | (uint32_t)exponent << s.mantissa_bits | mantissa;
}

static double round_to(double x, shape s, double (*rounding)(double)) {
    int unit = (is_normal(x, s) ? ilogb(x) : 1 - bias(s)) - s.mantissa_bits;
    return ldexp(rounding(ldexp(x, -unit)), unit);
}

static double read_rounded(plain_setting setting, uint32_t datum) {
    bool from_fp16 = !setting.wide && is_short(setting.from);
    double x = from_fp16 ? decode(PEN_DEST_TO_FP16(datum >> 16), fp16) : decode(datum, fp32);
    if (setting.from == PEN_DATA_FP32)
        return x;
    shape s = {from_fp16 ? 5 : 8, plain_bits(setting.from) == 8 ? 6 : setting.from == PEN_DATA_BF16 ? 7 : 10};
    if (!setting.wide && !from_fp16 && !is_normal(x, s))
        return 0;
    double limit = from_fp16 ? 0x1p17 - ldexp(1, 16 - s.mantissa_bits) : 0x1p128;
    x = copysign(fmin(fabs(round_to(x, s, round)), limit), x);
    return is_normal(x, s) ? x : 0;
}

static double relu(plain_setting setting, double x) {
    double threshold = decode(setting.relu_threshold, !setting.wide && is_short(setting.from) ? fp16 : bf16);
    if (setting.relu_mode == PEN_RELU_OFF)
        return x;
    if (x <= (setting.relu_mode == PEN_RELU_MIN_THRESHOLD ? threshold : 0))
        return 0;
    return setting.relu_mode == PEN_RELU_MAX_THRESHOLD && round_to(x, (shape){8, 10}, trunc) > threshold ? threshold
                                                                                                         : x;
}

static double flushed(uint32_t bits, shape s) {
    double x = decode(bits, s);
    return is_normal(x, s) ? x : copysign(0, x);
}

static uint32_t accumulate_fp16(uint32_t old, uint32_t added) {
    double sum = flushed(old, fp16) + flushed(added, fp16);
    if (is_normal(sum, fp16))
        return encode(round_to(sum, fp16, nearbyint), fp16);
    bool saturates = sum == 0 ? fabs(decode(old, fp16)) >= 0x1p15 : fabs(sum) < 0x1p-15;
    return encode(copysign(saturates ? 0x1p20 : 0, sum), fp16);
}

static uint32_t accumulate(uint32_t old, uint32_t added, shape s) {
    if (s.exponent_bits == 5)
        return accumulate_fp16(old, added);
    double a = flushed(old, s), b = flushed(added, s);
    a = fabs(a) < 0x1p128 ? a : a * (fabs(a) == 0x1p128 ? INFINITY : s.mantissa_bits == 7 ? 0x1p500 : NAN);
    b = fabs(b) < 0x1p128 ? b : b * (fabs(b) == 0x1p128 ? INFINITY : s.mantissa_bits == 7 ? 1 : NAN);
    double sum = a + b;
    if (isnan(sum))
        return encode(0x1.8p128, s);
    sum = copysign(fmin(fabs(sum), 0x1p128), sum);
    return encode(is_normal(sum, s) ? round_to(sum, s, nearbyint) : copysign(0, sum), s);
}

static uint32_t to_l1(plain_setting setting, double x, uint32_t old) {
    if (setting.to == PEN_DATA_FP8) // as e4m3
        return encode(is_normal(x, (shape){4, 3}) ? x : copysign(0, x), (shape){4, 3});
    shape s = setting.to == PEN_DATA_FP16 ? fp16 : setting.to == PEN_DATA_BF16 ? bf16 : fp32;
    uint32_t bits = encode(setting.to == PEN_DATA_BF16 && !is_normal(x, s) ? 0 : x, s);
    return setting.accumulate ? accumulate(old, bits, s) : bits;
}

static void pack_block(pen_data_format format, const double *values, uint8_t *data, uint8_t *exponent) {
    const shape s = {is_short(format) ? 5 : 8, 7};
    unsigned bits = plain_bits(format), shared = 0;
    double cut[PEN_ROW_DATUMS];
    for (unsigned i = 0; i < PEN_ROW_DATUMS; i++) {
        cut[i] = is_normal(values[i], s) ? decode(encode(values[i], s), s) : 0;
        shared = PEN_MAX(shared, encode(fabs(cut[i]), s) >> s.mantissa_bits);
    }
    *exponent = shared;
    memset(data, 0, PEN_ROW_DATUMS * bits / 8);
    for (unsigned i = 0; i < PEN_ROW_DATUMS; i++) {
        unsigned size = (unsigned)fmin(round(ldexp(fabs(cut[i]), bias(s) + 6 - (int)shared)), 127) >> (8 - bits);
        data[i * bits / 8] |= (size | (unsigned)(size && cut[i] < 0) << (bits - 1)) << i * bits % 8;
    }
}

void plain_pack(plain_setting setting, const uint32_t datums[PEN_ROW_DATUMS], uint8_t *data, uint8_t *exponent) {
    double values[PEN_ROW_DATUMS];
    for (unsigned i = 0; i < PEN_ROW_DATUMS; i++)
        values[i] = relu(setting, read_rounded(setting, datums[i]));
    unsigned bytes = plain_bits(setting.to) / 8;
    if (bytes < 2 && setting.to != PEN_DATA_FP8) {
        pack_block(setting.to, values, data, exponent);
        return;
    }
    for (unsigned i = 0; i < PEN_ROW_DATUMS; i++) {
        uint32_t word = 0;
        memcpy(&word, data + i * bytes, bytes);
        word = to_l1(setting, values[i], word);
        memcpy(data + i * bytes, &word, bytes);
    }
}
