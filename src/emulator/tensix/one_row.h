// The part of row_lanes.h for vectors that hold a row, or half of one.
#ifndef PEN_EMULATOR_TENSIX_ONE_ROW_H
#define PEN_EMULATOR_TENSIX_ONE_ROW_H

// A half of `x`, in the high or the low 16 bits of its lanes.
PEN_INLINE vu32 high_half(vu16 x, bool half) {
    return high_lanes(x, half);
}

PEN_INLINE vu32 low_half(vu16 x, bool half) {
    return low_lanes(x, half);
}

// The inverse of low_half.
PEN_INLINE vu16 join_halves(vu32 first, vu32 second) {
    return interleave(first, second << 16);
}

// Where a half of the slice at `column` starts, in 32-bit rows that follow one another.
PEN_INLINE size_t half_at(size_t column, bool half) {
    return pen_dest_slot32(column + half);
}

// These touch one row only. Every row of the vector is then the same.
PEN_INLINE vu16 load_row(const uint16_t *from) {
    return *(const vu16 *)from;
}

PEN_INLINE void store_row(uint16_t *to, vu16 x) {
    *(vu16 *)to = x;
}

// A word for each row, in all of its lanes.
PEN_INLINE vu32 spread_words(const uint32_t *words) {
    return pen_splat32(*words);
}

// The first lane of each row, in all of its lanes.
PEN_INLINE vu16 spread_first(vu16 x) {
    return splat16(x[0]);
}

PEN_INLINE vu16 low_bits(const pen_src_bank *bank, uint64_t rows_with_low, unsigned row, unsigned column) {
    return rows_with_low >> row & 1 ? *(const vu16 *)&bank->low[row][column] : (vu16){0};
}

// The low bytes of `even` between the high bytes of `odd`.
PEN_INLINE vu8 interleave_bytes(vu16 even, vu16 odd) {
#ifdef PEN_X86
    return (vu8)_mm256_blendv_epi8((__m256i)even, (__m256i)odd, (__m256i)splat16(0xFF00));
#else
    return (vu8)((even & 0xFF) | (odd & 0xFF00));
#endif
}

// Consecutive 16-bit numbers as 32-bit lanes.
PEN_INLINE vu32 widen(const uint16_t *from) {
#ifdef PEN_X86
    return (vu32)_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)from));
#else
    typedef PEN_VECTOR(uint16_t, PEN_VEC_BYTES / 2) narrow;
    return __builtin_convertvector(*(const narrow *)from, vu32);
#endif
}

#endif
