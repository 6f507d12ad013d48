// The vector MVMUL's cache of SrcA and SrcB, which is filled only when it is first needed.
#ifndef PEN_EMULATOR_TENSIX_OPERANDS_H
#define PEN_EMULATOR_TENSIX_OPERANDS_H

#include "emulator/tensix/matrix/accumulate.h"

// The sign, the exponent and the mantissa bits of the high parts. No phase uses SrcA's last bit.
#define A_HIGH_BITS 0xFFF80000U
#define A_USED_BITS 0xFFFFC000U
#define B_HIGH_BITS 0xFFFE0000U

PEN_INLINE vf32 part_of(vu32 datums, uint32_t high_bits, bool low) {
    vf32 high = (vf32)(datums & high_bits);
    return low ? (vf32)((vf32)datums - high) : high;
}

PEN_INLINE vf32 a_part(vu32 datums, bool low) {
    return part_of(datums, A_HIGH_BITS, low);
}

void PEN_SIMD_NAME(pen_convert_face)(const pen_matrix_job *job, float face[][PEN_ROW_DATUMS]);
void PEN_SIMD_NAME(pen_prepare_pair)(pen_multiply_cache *cache, const pen_matrix_job *job, size_t pair);

// The part of SrcA's face that the phase uses, as floats in the column order of Dest's 32-bit rows.
PEN_INLINE const float (*converted_face(pen_multiply_cache *cache, const pen_matrix_job *job))[PEN_ROW_DATUMS] {
    bool low = job->phase & PEN_PHASE_LOW_A;
    float(*face)[PEN_ROW_DATUMS] = &cache->a_parts[low][job->a_row];
    unsigned bit = 1U << (job->a_row / PEN_FACE_ROWS * 2 + low);
    if (cache->a_parts_ready & bit)
        return face;
    cache->a_parts_ready |= bit;
    PEN_SIMD_NAME(pen_convert_face)(job, face);
    return face;
}

// Forgets what came from a bank that has changed.
PEN_INLINE void follow_banks(pen_multiply_cache *cache, const pen_matrix_job *job) {
    if (cache->b_version != job->b->version || cache->b_bits != job->mode.bits[PEN_SRCB]) {
        cache->b_version = job->b->version;
        cache->b_bits = job->mode.bits[PEN_SRCB];
        cache->b_parts_ready[0] = cache->b_parts_ready[1] = cache->pairs_ready[0] = cache->pairs_ready[1] = 0;
    }
    if (cache->a_version != job->a->version || cache->a_bits != job->mode.bits[PEN_SRCA]) {
        cache->a_version = job->a->version;
        cache->a_bits = job->mode.bits[PEN_SRCA];
        cache->a_parts_ready = cache->pairs_ready[0] = cache->pairs_ready[1] = 0;
        cache->earlier_phases = cache->phases;
        cache->phases = 0;
    }
}

// Brings the cache up to date for a pair of a SrcA face and a SrcB block, and returns the block's live rows.
PEN_INLINE unsigned prepare(pen_multiply_cache *cache, const pen_matrix_job *job, size_t pair) {
    cache->phases |= 1 << job->phase;
    if (!(cache->pairs_ready[job->phase / PEN_PHASE_LOW_B] >> pair & 1))
        PEN_SIMD_NAME(pen_prepare_pair)(cache, job, pair);
    return cache->live[job->b_row / PEN_BLOCK_ROWS];
}

#endif
