// The part of row_lanes.h for vectors that hold two rows. one_row.h tells what each function does.
#ifndef PEN_EMULATOR_TENSIX_TWO_ROWS_H
#define PEN_EMULATOR_TENSIX_TWO_ROWS_H

PEN_INLINE vu32 place_half(vu16 x, bool half, __mmask32 places) {
    const vu32 columns = {0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15};
    vu32 from = (columns + half * PEN_ROW_DATUMS) * 0x10001;
    return (vu32)_mm512_maskz_permutexvar_epi16(places, (__m512i)from, (__m512i)x);
}

PEN_INLINE vu32 high_half(vu16 x, bool half) {
    return place_half(x, half, 0xAAAAAAAA);
}

PEN_INLINE vu32 low_half(vu16 x, bool half) {
    return place_half(x, half, 0x55555555);
}

PEN_INLINE vu16 join_halves(vu32 first, vu32 second) {
    const vu16 from = {0,  16, 2,  18, 4,  20, 6,  22, 8,  24, 10, 26, 12, 28, 14, 30,
                       32, 48, 34, 50, 36, 52, 38, 54, 40, 56, 42, 58, 44, 60, 46, 62};
    return (vu16)_mm512_permutex2var_epi16((__m512i)first, (__m512i)from, (__m512i)second);
}

PEN_INLINE size_t half_at(size_t column, bool half) {
    return column + (size_t)half * PEN_ROW_DATUMS;
}

PEN_INLINE vu16 load_row(const uint16_t *from) {
    return (vu16)_mm512_broadcast_i64x4(_mm256_loadu_si256((const __m256i *)from));
}

PEN_INLINE void store_row(uint16_t *to, vu16 x) {
    _mm256_storeu_si256((__m256i *)to, _mm512_castsi512_si256((__m512i)x));
}

PEN_INLINE vu32 spread_words(const uint32_t *words) {
    return (vu32)_mm512_mask_set1_epi32((__m512i)pen_splat32(words[0]), 0xFF00, (int)words[1]);
}

PEN_INLINE vu16 spread_first(vu16 x) {
    vu32 firsts = (pen_lane_numbers32() / (PEN_LANES32 / 2)) * (PEN_ROW_DATUMS * 0x10001);
    return (vu16)_mm512_permutexvar_epi16((__m512i)firsts, (__m512i)x);
}

PEN_INLINE vu16 low_bits(const pen_src_bank *bank, uint64_t rows_with_low, unsigned row, unsigned column) {
    static const __mmask8 quarters[] = {0, 0x0F, 0xF0, 0xFF};
    if (!rows_with_low)
        return (vu16){0};
    return (vu16)_mm512_maskz_loadu_epi64(quarters[rows_with_low >> row & 3], &bank->low[row][column]);
}

#endif
