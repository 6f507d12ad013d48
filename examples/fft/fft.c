// The FFT of the 1,024 complex numbers of each 32x32 matrix, row after row: radix 2, by decimation in frequency.
#include "device/lib/kernel.h"

typedef struct {
    pen_tiles real, imaginary, out_real, out_imaginary;
} fft_args;

typedef struct {
    float re, im;
} complex;

static uint32_t my_index(void) {
    return 32 * pen_row() + pen_column();
}

// z[1] is the partner, whose index differs in the bit `half`.
PEN_VECTOR void butterfly(complex *z, uint32_t half) {
    float angle = -3.14159265f * (float)(my_index() & (half - 1)) / (float)half, c = cosf(angle), s = sinf(angle);
    complex sum = {z[1].re + z[0].re, z[1].im + z[0].im}, rest = {z[1].re - z[0].re, z[1].im - z[0].im};
    z[0] = my_index() & half ? (complex){rest.re * c - rest.im * s, rest.re * s + rest.im * c} : sum;
}

// Where the index has just one of two bits, taking the partner swaps those bits.
PEN_VECTOR void swap_bits(complex *z, uint32_t bits) {
    if ((my_index() & bits) != 0 && (my_index() & bits) != bits)
        z[0] = z[1];
}

static void fetch_partners(pen_dst dst, uint32_t mask) {
    for (uint32_t part = 0; part < 2; part++)
        pen_exchange(pen_dst_tile(dst, 2 + part), pen_dst_tile(dst, part), mask);
}

PEN_STREAMS(fft_args, 2, 2, PEN_BY_PAGES)

PEN_COMPUTE void fft_compute(const fft_args *args) {
    pen_compute_init((pen_compute_options){.whole = true});
    PEN_FOR_MY_TILES (tile, &args->real, PEN_BY_PAGES) {
        pen_dst dst = pen_dst_acquire();
        pen_load_next(dst, 0, &tile);
        pen_load_next(pen_dst_tile(dst, 1), 1, &tile);
        for (uint32_t half = 512; half; half /= 2) {
            fetch_partners(dst, half);
            pen_apply(butterfly, dst, 8, half);
        }
        for (uint32_t low = 1; low < 32; low *= 2) { // from bit-reversed order
            fetch_partners(dst, low | 512 / low);
            pen_apply(swap_bits, dst, 4, low | 512 / low);
        }
        pen_dst_commit();
        pen_pack_next_tile(2, dst, &tile);
        pen_pack_next_tile(3, pen_dst_tile(dst, 1), &tile);
        pen_dst_release();
    }
}
