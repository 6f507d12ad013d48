// SFPU registers as host vectors, for *_simd.c files. A register is PARTS vectors.
#ifndef PEN_EMULATOR_SFPU_LANES_H
#define PEN_EMULATOR_SFPU_LANES_H

#include "base/arith.h"
#include "emulator/common/fma.h"
#include "emulator/tensix/sfpu/narrow_floats.h"
#include "emulator/tensix/sfpu/sfpu.h"
#include "hw/tensix_isa.h"

enum { PARTS = PEN_SFPU_LANES / PEN_LANES32 };
enum { GROUP = 4 }; // registers 0 to 3 and 4 to 7 move as groups

// Unrolled, so that a register's parts stay in host registers. SSE2 is only a fallback, and not worth the build time.
#define EACH_PART_ROLLED(i) for (unsigned i = 0; i < PARTS; i++)
#if PEN_VEC_BYTES == 16 && defined(__x86_64__)
#define EACH_PART EACH_PART_ROLLED
#else
#define EACH_PART(i) _Pragma("GCC unroll 8") EACH_PART_ROLLED(i)
#endif
#define EACH_LANE(lane) for (unsigned lane = 0; lane < PEN_SFPU_LANES; lane++)

typedef union {
    vu32 part[PARTS];
    uint32_t lane[PEN_SFPU_LANES];
} lanes;

PEN_INLINE const vu32 *parts_of(const pen_sfpu *sfpu, unsigned reg) {
    return (const vu32 *)sfpu->lreg[reg];
}

PEN_INLINE vu32 read_part(const pen_sfpu *sfpu, unsigned reg, unsigned part) {
    return parts_of(sfpu, reg)[part];
}

PEN_INLINE lanes read_lreg(const pen_sfpu *sfpu, unsigned reg) {
    lanes value;
    EACH_PART(i) value.part[i] = read_part(sfpu, reg, i);
    return value;
}

PEN_INLINE lanes splat(uint32_t value) {
    lanes result;
    EACH_PART(i) result.part[i] = pen_splat32(value);
    return result;
}

// From a lane mask to a comparison result for one part, and back.
PEN_INLINE vi32 part_mask(uint32_t mask, unsigned part) {
    return pen_mask_from_bits32(mask, part * PEN_LANES32);
}

PEN_INLINE uint32_t lane_mask(vi32 comparison, unsigned part) {
    return pen_sign_bits32(comparison) << part * PEN_LANES32;
}

PEN_INLINE bool is_general(unsigned reg) {
    return reg < PEN_LREG_GENERAL_COUNT;
}

// Writes to the constant registers are dropped.
PEN_INLINE void write_lanes(pen_sfpu *sfpu, unsigned reg, const lanes *value, uint32_t mask) {
    if (!is_general(reg) && reg != PEN_LREG_MACRO)
        return;
    vu32 *target = (vu32 *)sfpu->lreg[reg];
    if (PEN_LIKELY(mask == PEN_SFPU_ALL_LANES))
        EACH_PART(i) target[i] = value->part[i];
    else
        EACH_PART(i) target[i] = pen_select32(part_mask(mask, i), value->part[i], target[i]);
    if (PEN_UNLIKELY(sfpu->busy))
        sfpu->written[reg] |= mask;
}

PEN_INLINE void write_lreg(pen_sfpu *sfpu, unsigned reg, const lanes *value) {
    write_lanes(sfpu, reg, value, sfpu->enabled);
}

// Sets register `op.vd` from an expression in one part of registers `op.vb` and `op.vc`, named b and c.
#define LANEWISE(sfpu, op, expression)                                       \
    do {                                                                     \
        lanes lanewise;                                                      \
        EACH_PART(part) {                                                    \
            vu32 b __attribute__((unused)) = read_part(sfpu, (op).vb, part); \
            vu32 c __attribute__((unused)) = read_part(sfpu, (op).vc, part); \
            lanewise.part[part] = (expression);                              \
        }                                                                    \
        write_lreg(sfpu, (op).vd, &lanewise);                                \
    } while (0)

PEN_INLINE uint32_t negative_lanes(const lanes *value) {
    uint32_t mask = 0;
    EACH_PART(i) mask |= lane_mask((vi32)value->part[i], i);
    return mask;
}

PEN_INLINE uint32_t zero_lanes(const lanes *value) {
    uint32_t mask = 0;
    EACH_PART(i) mask |= lane_mask(value->part[i] == 0, i);
    return mask;
}

// Only enabled lanes take a new flag.
PEN_INLINE void write_flags(pen_sfpu *sfpu, uint32_t flags) {
    uint32_t *now = &sfpu->conditions.now.flags;
    *now = (*now & ~sfpu->enabled) | (flags & sfpu->enabled);
    pen_sfpu_update_enabled(sfpu);
}

// Advances the PRNG in each enabled lane.
PEN_INLINE void skip_random(pen_sfpu *sfpu) {
    vu32 *state = (vu32 *)sfpu->prng;
    if (PEN_LIKELY(sfpu->enabled == PEN_SFPU_ALL_LANES))
        sfpu->prng_steps_owed++;
    else
        EACH_PART(i) state[i] = pen_select32(part_mask(sfpu->enabled, i), PEN_SFPU_PRNG_STEP(state[i]), state[i]);
}

PEN_INLINE lanes next_random(pen_sfpu *sfpu) {
    lanes random;
    pen_sfpu_settle_prng(sfpu);
    memcpy(&random, sfpu->prng, sizeof random);
    skip_random(sfpu);
    return random;
}

PEN_INLINE vu32 exponent(vu32 x) {
    return magnitude(x) >> PEN_F32_MANTISSA_BITS;
}

// The bits of `field` from `source`, and the others from `rest`.
PEN_INLINE vu32 replace_field(vu32 rest, uint32_t field, vu32 source) {
    return (rest & ~field) | (source & field);
}

#endif
