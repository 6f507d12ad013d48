// The definition of the matrix unit's arithmetic, a datum at a time (ISA page MatrixUnitArithmetic).
//
// It is not IEEE 754: denormals are zero, an exponent of 255 is an ordinary one, and terms are rounded to a shared
// exponent before they are added.
#include <stdlib.h>

#include "emulator/tensix/matrix/matrix.h"

enum {
    FRACTION_BITS = 23,
    DATUM_FRACTION_BITS = 10,
    BF16_FRACTION_BITS = 7,
    SPARE_BITS = FRACTION_BITS - DATUM_FRACTION_BITS,
    LONG_BIAS = 127,
    SHORT_BIAS = 15,
    LONG_LIMIT = 255,
    SHORT_LIMIT = 32,
};

// value * 2^(exponent - bias - DATUM_FRACTION_BITS)
typedef struct {
    int exponent;
    int32_t value;
} term;

static int32_t with_sign(int32_t magnitude, uint32_t sign) {
    return sign & PEN_SIGN_BIT ? -magnitude : magnitude;
}

// To the nearest, and ties up.
static int32_t shift_rounding(int32_t value, int bits) {
    return bits > 30 ? 0 : (value + (1 << bits >> 1)) >> bits;
}

static int32_t mantissa(uint32_t datum) {
    return (int32_t)((datum & PEN_MANTISSA_BITS) >> SPARE_BITS | 1 << DATUM_FRACTION_BITS);
}

// `sum` has FRACTION_BITS below the point. Rounds it, ties away from zero, to Dest's type.
static uint32_t normalize(const pen_matrix_mode *mode, int32_t sum, int exponent) {
    if (!sum)
        return 0;
    bool is_short = !mode->wide && mode->kind == PEN_SHORT_EXPONENTS;
    int kept = mode->wide ? FRACTION_BITS : is_short ? DATUM_FRACTION_BITS : BF16_FRACTION_BITS;
    int32_t magnitude = abs(sum);
    int top = 31 - __builtin_clz(magnitude);
    magnitude = top > kept ? shift_rounding(magnitude, top - kept) : magnitude << (kept - top);
    exponent += top - FRACTION_BITS + (magnitude >> (kept + 1));
    uint32_t sign = sum < 0 ? PEN_SIGN_BIT : 0;
    if (exponent <= 0)
        return 0;
    if (exponent >= (is_short ? SHORT_LIMIT : LONG_LIMIT))
        return sign | (is_short ? PEN_FP16_DATUM_BITS & ~PEN_SIGN_BIT : PEN_EXPONENT_BITS);
    return sign | (uint32_t)exponent << FRACTION_BITS | (magnitude << (FRACTION_BITS - kept) & PEN_MANTISSA_BITS);
}

// A 16-bit Dest has a narrower adder, so each addend is rounded a second time.
static int32_t align(const pen_matrix_mode *mode, int32_t value, int distance) {
    value = shift_rounding(value, distance);
    return mode->wide ? value : shift_rounding(value, SPARE_BITS) * (1 << SPARE_BITS);
}

static uint32_t accumulate(const pen_matrix_mode *mode, uint32_t dest, term first, term second) {
    int dest_exponent = pen_datum_exponent(dest);
    int exponent = PEN_MAX(dest_exponent, PEN_MAX(first.exponent, second.exponent));
    int32_t dest_magnitude = dest_exponent ? (int32_t)(dest & PEN_MANTISSA_BITS) | 1 << FRACTION_BITS : 0;
    int32_t sum = with_sign(align(mode, dest_magnitude, exponent - dest_exponent), dest) +
                  align(mode, first.value * (1 << SPARE_BITS), exponent - first.exponent) +
                  align(mode, second.value * (1 << SPARE_BITS), exponent - second.exponent);
    return exponent > 0 ? normalize(mode, sum, exponent) : 0;
}

// What turns the sum of two exponents into one of Dest's.
static int product_rebias(const pen_matrix_mode *mode) {
    if (mode->kind == PEN_LONG_EXPONENTS)
        return -LONG_BIAS;
    return mode->wide ? LONG_BIAS - 2 * SHORT_BIAS : -SHORT_BIAS;
}

// SrcA's lowest bit is in no phase. A zero product still has an exponent, which can coarsen the others.
static term product(const pen_matrix_job *job, uint32_t a, uint32_t b, bool is_zero) {
    int rebias = product_rebias(&job->mode) - (int)pen_phase_shift(job->phase);
    if (is_zero)
        return (term){PEN_MAX(rebias, 0), 0};
    int32_t a_part = job->phase & PEN_PHASE_LOW_A ? mantissa(a) >> 1 & 0x1F : mantissa(a) >> 6;
    int32_t b_part = job->phase & PEN_PHASE_LOW_B ? (mantissa(b) & 0xF) << 3 : mantissa(b) >> 4;
    return (term){pen_datum_exponent(a) + pen_datum_exponent(b) + rebias, with_sign(a_part * b_part, a ^ b)};
}

static term unless_underflowed(term sum) {
    return sum.exponent > 0 ? sum : (term){0, 0};
}

// Each magnitude is rounded to the largest exponent.
static term add_terms(const term *terms, unsigned count) {
    term sum = {terms[0].exponent, 0};
    for (unsigned i = 1; i < count; i++)
        sum.exponent = PEN_MAX(sum.exponent, terms[i].exponent);
    for (unsigned i = 0; i < count; i++)
        sum.value += with_sign(shift_rounding(abs(terms[i].value), sum.exponent - terms[i].exponent), terms[i].value);
    return sum;
}

// An integer is the mantissa of a datum whose exponent is not zero. `mask` picks the bits of a phase.
static int32_t integer(uint32_t datum, bool is_zero, uint32_t mask) {
    return is_zero ? 0 : with_sign((int32_t)((datum & PEN_MANTISSA_BITS) >> SPARE_BITS & mask), datum);
}

static int32_t integer_product(const pen_matrix_job *job, uint32_t a, uint32_t b, bool b_is_zero) {
    return integer(a, !pen_datum_exponent(a), job->phase & PEN_PHASE_LOW_A ? 0x1F : 0xE0) *
           integer(b, b_is_zero, job->phase & PEN_PHASE_LOW_B ? 0x0F : 0x3F0);
}

// Sign-magnitude, and saturating.
static uint32_t accumulate_integer(uint32_t dest, int32_t addend) {
    int64_t sum = (int64_t)with_sign((int32_t)(dest & ~PEN_SIGN_BIT), dest) + addend;
    return (sum < 0 ? PEN_SIGN_BIT : 0) | (uint32_t)PEN_MIN(llabs(sum), INT32_MAX);
}

static void read_src(const pen_matrix_job *job, unsigned which, unsigned row, uint32_t datums[PEN_ROW_DATUMS]) {
    pen_src_read(which == PEN_SRCA ? job->a : job->b, row, datums);
    uint32_t bits = job->mode.bits[which];
    for (unsigned column = 0; column < PEN_ROW_DATUMS; column++)
        datums[column] &= bits;
}

static bool has_short_dest(const pen_matrix_job *job) {
    return job->mode.kind == PEN_SHORT_EXPONENTS && !job->mode.wide;
}

static void read_dest(pen_dest *dest, const pen_matrix_job *job, unsigned row, uint32_t datums[PEN_ROW_DATUMS]) {
    pen_dest_read(dest, job->dest_row + row, job->mode.wide, datums);
    for (unsigned column = 0; has_short_dest(job) && column < PEN_ROW_DATUMS; column++)
        datums[column] = pen_dest_to_short(datums[column]);
}

static void write_dest(pen_dest *dest, const pen_matrix_job *job, unsigned row, uint32_t datums[PEN_ROW_DATUMS]) {
    for (unsigned column = 0; has_short_dest(job) && column < PEN_ROW_DATUMS; column++)
        datums[column] = pen_dest_from_short(datums[column]);
    pen_dest_write(dest, job->dest_row + row, job->mode.wide, datums);
}

typedef struct {
    uint32_t rows[PEN_FACE_ROWS][PEN_ROW_DATUMS];
} face;

static void read_face(const pen_matrix_job *job, face *a) {
    for (unsigned row = 0; row < PEN_FACE_ROWS; row++)
        read_src(job, PEN_SRCA, job->a_row + row, a->rows[row]);
}

static uint32_t dot_product(const pen_matrix_job *job, const face *a, unsigned column, const uint32_t *b,
                            uint32_t dest) {
    if (job->mode.kind == PEN_INTEGERS) {
        int32_t sum = 0;
        for (unsigned k = 0; k < PEN_FACE_ROWS; k++)
            sum += integer_product(job, a->rows[k][column], b[k], !pen_datum_exponent(b[k]));
        return accumulate_integer(dest, sum);
    }
    term products[PEN_FACE_ROWS];
    for (unsigned k = 0; k < PEN_FACE_ROWS; k++) {
        uint32_t datum = a->rows[k][column];
        products[k] = product(job, datum, b[k], !pen_datum_exponent(datum) || !pen_datum_exponent(b[k]));
    }
    return accumulate(&job->mode, dest, unless_underflowed(add_terms(products, PEN_SUM_TERMS)),
                      unless_underflowed(add_terms(products + PEN_SUM_TERMS, PEN_SUM_TERMS)));
}

void pen_multiply_plain(pen_dest *dest, const pen_matrix_job *job) {
    face a;
    read_face(job, &a);
    for (unsigned row = 0; row < job->rows; row++) {
        uint32_t b[PEN_ROW_DATUMS], out[PEN_ROW_DATUMS];
        read_src(job, PEN_SRCB, job->b_row + row, b);
        read_dest(dest, job, row, out);
        for (unsigned column = 0; column < PEN_ROW_DATUMS; column++)
            out[column] = dot_product(job, &a, column, b, out[column]);
        write_dest(dest, job, row, out);
    }
}

static term as_term(uint32_t datum) {
    return (term){pen_datum_exponent(datum), datum ? with_sign(mantissa(datum), datum) : 0};
}

static uint32_t combine(const pen_matrix_job *job, uint32_t a, uint32_t b, uint32_t dest) {
    const pen_matrix_mode *mode = &job->mode;
    bool a_is_zero = !pen_datum_exponent(a), b_is_zero = !pen_datum_exponent(b) && !mode->keep_denormal_b;
    bool multiply = job->op == PEN_ELEMENT_MULTIPLY;
    b ^= job->op == PEN_ELEMENT_SUBTRACT ? PEN_SIGN_BIT : 0;
    if (mode->kind == PEN_INTEGERS)
        return accumulate_integer(dest, multiply ? integer_product(job, a, b, b_is_zero)
                                                 : integer(a, a_is_zero, ~0U) + integer(b, b_is_zero, ~0U));
    if (multiply)
        return accumulate(mode, dest, unless_underflowed(product(job, a, b, a_is_zero || b_is_zero)), (term){0, 0});
    term sum = add_terms((const term[]){as_term(a_is_zero ? 0 : a), as_term(b_is_zero ? 0 : b)}, 2);
    if (mode->kind == PEN_SHORT_EXPONENTS && mode->wide)
        sum.exponent += sum.exponent ? LONG_BIAS - SHORT_BIAS : product_rebias(mode);
    return accumulate(mode, dest, sum, (term){0, 0});
}

void pen_elements_plain(pen_dest *dest, const pen_matrix_job *job) {
    for (unsigned row = 0; row < job->rows; row++) {
        uint32_t a[PEN_ROW_DATUMS], b[PEN_ROW_DATUMS], out[PEN_ROW_DATUMS] = {0};
        read_src(job, PEN_SRCA, job->a_row + row, a);
        read_src(job, PEN_SRCB, job->b_row + (job->broadcast & PEN_BROADCAST_ROW ? 0 : row), b);
        if (job->accumulate)
            read_dest(dest, job, row, out);
        for (unsigned column = 0; column < PEN_ROW_DATUMS; column++)
            out[column] = combine(job, a[column], b[job->broadcast & PEN_BROADCAST_COLUMN ? 0 : column], out[column]);
        write_dest(dest, job, row, out);
    }
}

// GMPOOL compares signed numbers whose magnitude is a sum of two exponents, then a mantissa (ISA page GMPOOL).
static int32_t pool_key(uint32_t datum, int added_exponent) {
    return with_sign((int32_t)((datum & ~PEN_SIGN_BIT) >> SPARE_BITS) + (added_exponent << DATUM_FRACTION_BITS), datum);
}

static uint32_t from_pool_key(int32_t key, int bias) {
    uint32_t magnitude = (uint32_t)(abs(key) - (bias << DATUM_FRACTION_BITS)) << SPARE_BITS & ~PEN_SIGN_BIT;
    return key ? magnitude | (key & PEN_SIGN_BIT) : 0;
}

void pen_matrix_max_pool(pen_dest *dest, const pen_matrix_job *job) {
    int bias = job->mode.kind == PEN_LONG_EXPONENTS ? LONG_BIAS : SHORT_BIAS;
    uint32_t scales[PEN_ROW_DATUMS], datums[PEN_ROW_DATUMS];
    int32_t best[PEN_ROW_DATUMS];
    read_src(job, PEN_SRCB, job->b_row, scales);
    read_dest(dest, job, 0, datums);
    bool valid = pen_dest_valid(dest, job->dest_row, job->mode.wide) & 1;
    uint32_t lowest = has_short_dest(job) ? PEN_FP16_DATUM_BITS : PEN_DATUM_BITS;
    for (unsigned column = 0; column < PEN_ROW_DATUMS; column++)
        best[column] = pool_key(valid ? datums[column] : lowest, bias);
    for (unsigned row = 0; row < PEN_FACE_ROWS; row++) {
        int scale = pen_datum_exponent(scales[row]);
        read_src(job, PEN_SRCA, job->a_row + row, datums);
        for (unsigned column = 0; scale && column < PEN_ROW_DATUMS; column++) {
            int32_t key = pen_datum_exponent(datums[column]) ? pool_key(datums[column], scale) : 0;
            best[column] = PEN_MAX(best[column], key);
        }
    }
    for (unsigned row = 0; row < job->rows; row++) {
        for (unsigned column = 0; column < PEN_ROW_DATUMS; column++)
            datums[column] = row ? 0 : from_pool_key(best[column], bias);
        write_dest(dest, job, row, datums);
    }
}
