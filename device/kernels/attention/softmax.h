// The online softmax, on the pack thread. Each function works on a group of 4 rows. A group's scores and its weighted
// sums lie in tiles of 16 rows, one after another, and its state is a pair of vectors:
//
//     even columns: the largest score so far, in every lane of its row
//     odd columns:  each lane's share of the sum of the weights
#ifndef PEN_KERNELS_ATTENTION_SOFTMAX_H
#define PEN_KERNELS_ATTENTION_SOFTMAX_H

#include "device/kernels/attention/stages.h"

enum { RUNNING_MAX = 0, RUNNING_SUM = PEN_SFPU_ODD_COLUMNS };

#define SECOND_PAIR ((pen_vreg)PEN_PAIR_OF(PEN_V2, PEN_V3))

// The least that a maximum can be. It is finite, so that a hidden score less the maximum is -infinity and not NaN.
PEN_INLINE void set_lowest(pen_vreg to) {
    pen_sfpu_set(to, -__FLT_MAX__);
}

// A weight is a constant times 2^x, for x <= 0, within 0.15%. The constant cancels in the division by the sum.
//
// x is rounded to a 16-bit integer in steps of 1/512, which saturates where the weight underflows. Shifted into a
// float, it gives 2^n g, with g = 1 + the fraction of x. A cubic in g corrects that: (g + a) ((g + a + b)^2 + c).
// Rough weights take the quadratic (g + b)^2 + c, and are within 0.43%, much as if they were rounded to bf16.
#define WEIGHT_A (-4.71875f)
#define WEIGHT_B(rough) ((rough) ? -1.484375f : 3.703125f)
#define WEIGHT_C(rough) ((rough) ? 4.051f : 2.6283311f)
enum { WEIGHT_FRACTION_BITS = 9 };

// The replay buffer has the two inner loops, each for the 4 rows of one face. Their last access to Dest moves its
// counter to the next face.
enum { WEIGHT_SLOTS = 28, ROUGH_WEIGHT_SLOTS = 24, MAX_SLOTS = 4, NEXT_FACE = 0 };

static const pen_vreg weight_max = PEN_V4, weight_sum = PEN_T0, weight_scale = PEN_T1, weight_two = PEN_T2;

// It overwrites PEN_V0.
PEN_INLINE void set_constant(pen_vreg constant, float value) {
    pen_sfpu_set(PEN_V0, value);
    PEN_PUSH(SFPCONFIG, .vd = constant);
}

// Records the loops; `rough` is a constant. PEN_MINUS_ONE is theirs until close_softmax.
PEN_INLINE void open_softmax(bool rough) {
    const pen_vreg x = PEN_PAIR, g = SECOND_PAIR, c = PEN_MINUS_ONE;
    set_constant(c, WEIGHT_C(rough));
    set_address_mode(NEXT_FACE, PEN_FACE_ROWS);
    pen_replay_record(WEIGHT_SLOTS, MAX_SLOTS);
    pen_sfpu_load(PEN_V0, 0);
    PEN_PUSH(SFPLOAD, .vd = PEN_V1, .imm10 = PEN_SFPU_ODD_COLUMNS, .addr_mod = NEXT_FACE);
    pen_sfpu_order(PEN_PAIR, SECOND_PAIR);
    pen_replay_record(0, rough ? ROUGH_WEIGHT_SLOTS : WEIGHT_SLOTS);
    pen_sfpu_load(x, 0);
    pen_sfpu_sub(x, x, weight_max);
    pen_sfpu_mul(x, x, weight_scale);
    PEN_FOR_SIDES (side, x)
        PEN_PUSH(SFPSTOCHRND, .vd = pen_side(x, side), .vc = pen_side(x, side), .vb = pen_side(x, side),
                 .mod1 = PEN_SFPSTOCHRND_FP32_TO_UINT16);
    pen_sfpu_shift(x, x, 23 - WEIGHT_FRACTION_BITS);
    pen_sfpu_subtract_from(x, weight_two);
    PEN_SFPU_PUSH(SFPSETEXP, g, x, .imm8 = 127, .mod1 = PEN_SFPSET_IMM);
    if (!rough) {
        pen_sfpu_add_short(g, WEIGHT_A);
        pen_sfpu_mul(x, x, g);
    }
    pen_sfpu_add_short(g, WEIGHT_B(rough));
    pen_sfpu_mad(g, g, g, c);
    pen_sfpu_mul(x, x, g);
    PEN_FOR_SIDES (side, x) {
        pen_sfpu_add(weight_sum, weight_sum, pen_side(x, side));
        PEN_PUSH(SFPSTORE, .vd = pen_side(x, side), .imm10 = side * PEN_SFPU_ODD_COLUMNS,
                 .addr_mod = side ? NEXT_FACE : PEN_ADDR_MOD_NONE);
    }
}

PEN_INLINE void close_softmax(void) {
    set_constant(PEN_MINUS_ONE, -1);
}

// Runs one of the recorded loops over a group's `tiles` tiles.
PEN_INLINE void replay_tiles(pen_dst first, uint32_t tiles, uint32_t slot, uint32_t slots) {
    set_dest_offset(first);
#pragma nounroll
    do {
        pen_replay(slot, slots);
        pen_replay(slot, slots);
    } while (--tiles);
    PEN_PUSH(SETRWC, .mask = PEN_RWC_DEST);
    set_dest_offset(0);
}

// Leaves each row's largest score in PEN_V3. With no multiply-add among them, the instructions need no cycles between.
PEN_INLINE void find_row_max(pen_dst scores, uint32_t tiles) {
    set_lowest(PEN_V2);
    pen_sfpu_copy(PEN_V3, PEN_V2);
    replay_tiles(scores, tiles, WEIGHT_SLOTS, MAX_SLOTS);
#pragma unroll
    for (uint32_t distance = 0; distance < PEN_SFPU_ROW_LANES; distance = distance ? 2 * distance : 1) {
#pragma unroll
        for (uint32_t i = 0; i < distance; i++)
            PEN_PUSH(SFPSHFT2, .vd = PEN_V2, .vc = i ? PEN_V2 : PEN_V3, .mod1 = PEN_SFPSHFT2_ROTATE_LANES);
        PEN_PUSH(SFPSWAP, .vd = PEN_V2, .vc = PEN_V3, .mod1 = PEN_SFPSWAP_MIN_TO_VD);
    }
}

// Multiplies a group's weighted sums by PEN_V4.
PEN_INLINE void scale_sums(pen_dst sums, uint32_t tiles) {
#pragma nounroll
    for (; tiles; tiles--, sums += HALF_TILE) {
        set_dest_offset(sums);
        pen_sfpu_load_group(0);
        pen_sfpu_mul(PEN_PAIR, PEN_PAIR, PEN_V4);
        pen_sfpu_mul(SECOND_PAIR, SECOND_PAIR, PEN_V4);
        pen_sfpu_store_group(0);
    }
    set_dest_offset(0);
}

// Replaces a maximum in PEN_V4 by the factor that brings its weights to the larger one in PEN_V3.
PEN_INLINE void find_correction(float power_scale) {
    pen_sfpu_sub(PEN_V4, PEN_V4, PEN_V3);
    pen_sfpu_set(PEN_V0, power_scale);
    pen_sfpu_mul(PEN_V4, PEN_V4, PEN_V0);
    pen_sfpu_exp2(PEN_V4);
}

// The next two take the new maximum in PEN_V3. The first starts a state.
PEN_INLINE void start_state(pen_dst state) {
    pen_sfpu_store(state + RUNNING_MAX, PEN_V3);
    pen_sfpu_store(state + RUNNING_SUM, PEN_ZERO);
}

// Brings the state to the larger of the two maxima, and leaves in PEN_V4 the factor for its weighted sums.
PEN_INLINE void raise_max(pen_dst state, float power_scale) {
    const pen_vreg factor = PEN_V4;
    pen_sfpu_load(factor, state + RUNNING_MAX);
    pen_sfpu_copy(PEN_V0, factor);
    pen_sfpu_order(PEN_V0, PEN_V3);
    pen_sfpu_store(state + RUNNING_MAX, PEN_V3);
    find_correction(power_scale);
    pen_sfpu_load(PEN_V0, state + RUNNING_SUM);
    pen_sfpu_mul(PEN_V0, PEN_V0, factor);
    pen_sfpu_store(state + RUNNING_SUM, PEN_V0);
}

// Before weigh_scores; it holds until another function uses the SFPU.
PEN_INLINE void prepare_weights(float power_scale) {
    pen_sfpu_set(weight_scale, power_scale);
    pen_sfpu_mul_short(weight_scale, 1 << WEIGHT_FRACTION_BITS);
    pen_sfpu_set(weight_two, 2);
}

// Turns scores into weights, and adds them to the state's sum.
PEN_INLINE void weigh_scores(pen_dst scores, uint32_t tiles, pen_dst state, bool rough) {
    pen_sfpu_load(weight_max, state + RUNNING_MAX);
    pen_sfpu_load(weight_sum, state + RUNNING_SUM);
    if (rough)
        replay_tiles(scores, tiles, 0, ROUGH_WEIGHT_SLOTS);
    else
        replay_tiles(scores, tiles, 0, WEIGHT_SLOTS);
    pen_sfpu_store(state + RUNNING_SUM, weight_sum);
}

// Leaves in PEN_PAIR what two groups' weighted sums must be multiplied by: 0 for a row that saw no key. The groups may
// be the same. The vector at `alarm` becomes NaN if a visible score was NaN or +infinity, and with `needs_key` also for
// such a row.
PEN_INLINE void invert_weight_sums(pen_dst first_state, pen_dst second_state, pen_dst alarm, bool needs_key) {
    const pen_vreg sums = (pen_vreg)PEN_PAIR_OF(PEN_V2, PEN_T2), watched = PEN_V3;
    pen_sfpu_load(PEN_V0, first_state + RUNNING_SUM);
    pen_sfpu_load(PEN_V1, second_state + RUNNING_SUM);
    pen_sfpu_row_sum(PEN_PAIR);
    pen_sfpu_copy(sums, PEN_PAIR);
    pen_sfpu_invert(PEN_PAIR, true);
    pen_sfpu_load(watched, alarm);
    pen_sfpu_load(PEN_V4, first_state + RUNNING_MAX);
    pen_sfpu_mad(watched, PEN_V4, PEN_ZERO, watched);
    pen_sfpu_load(PEN_V4, second_state + RUNNING_MAX);
    pen_sfpu_mad(watched, PEN_V4, PEN_ZERO, watched);
    PEN_FOR_SIDES (side, PEN_PAIR) {
        if (needs_key) {
            pen_sfpu_mad(watched, pen_side(PEN_PAIR, side), PEN_ZERO, watched);
        } else {
            pen_sfpu_if(pen_side(sums, side), PEN_SFPSETCC_ZERO);
            pen_sfpu_copy(pen_side(PEN_PAIR, side), PEN_ZERO);
            pen_sfpu_end_if();
        }
    }
    pen_sfpu_store(alarm, watched);
}

// Three passes leave out only the product of both operands' lowest bits, which is below the weights' own error.
enum { SCORE_PASSES = 4, WEIGHT_PASSES = 3 };

// Adds `tiles` tiles of weights times the values in `page` to the weighted sums, for the math and unpack threads.
PEN_INLINE void add_weighted_values(pen_dst sums, pen_dst weights, uint32_t rows, uint32_t tiles, pen_tile page,
                                    uint32_t value_tiles) {
    pen_block values = {page, tiles, value_tiles, value_tiles, 1, false};
    pen_matmul_from_dest(sums, weights, rows, &values);
}

#endif
