// The Gated DeltaNet rule, a token at a time and all in fp32. A piece of the state stays in the scratch half of Dest
// from the first token to the last. Each row of it meets one element of the key and of the query, which the math
// thread reads from L1 and hands to the SFPU as constants.
#include "device/kernels/recurrent/delta.h"
#include "device/kernels/common/fragment.h"

typedef struct {
    uint32_t first_row, end_row; // of the tokens
    uint32_t head, value_col;    // the second counts tiles of a token's row
    uint32_t state_row, state_col;
} piece;

PEN_INLINE piece find_piece(const pen_delta_args *args, uint32_t item) {
    uint32_t across = pen_tiles_across(&args->state), heads = args->scalars[PEN_DELTA_BETA].cols;
    uint32_t matrix = item / across, first = matrix / heads * args->values.rows;
    return (piece){first,
                   first + args->values.rows,
                   matrix % heads,
                   item % (heads * across),
                   matrix * pen_tiles_down(&args->state),
                   item % across};
}

PEN_INLINE pen_tile scalar_place(const pen_delta_args *args, uint32_t tensor) {
    return (pen_tile){pen_cb_page(PEN_DELTA_SCALARS).address + tensor * PEN_DELTA_PLACE_BYTES,
                      args->scalars[tensor].layout};
}

PEN_READER void delta_read(const pen_delta_args *args) {
    uint32_t key_tiles = pen_tiles_down(&args->state);
    PEN_FOR_MY_ITEMS (item, pen_delta_pieces(args)) {
        piece p = find_piece(args, item);
        for (uint32_t i = 0; i < key_tiles && pen_evaluate(args->position); i++)
            pen_fill_page(PEN_DELTA_OLD_STATE, &args->state, p.state_row + i, p.state_col, 1);
        for (uint32_t row = p.first_row; row < p.end_row; row++) {
            pen_cb_reserve(PEN_DELTA_SCALARS);
            for (uint32_t i = 0; i < PEN_DELTA_SCALAR_TENSORS; i++) {
                bool is_gate = i >= PEN_DELTA_DECAY;
                pen_read_tiles(scalar_place(args, i), &args->scalars[i], row,
                               is_gate ? p.head / PEN_TILE_WIDTH : p.head / args->sharing % args->key_heads * key_tiles,
                               is_gate ? 1 : key_tiles, PEN_ALONG_ROW);
            }
            pen_fill_page(PEN_DELTA_VALUE, &args->values, row, p.value_col, 1);
            pen_cb_push(PEN_DELTA_SCALARS);
        }
    }
}

// The math thread, not the unpack thread, is this buffer's consumer.
PEN_INLINE void wait_for_scalars(void) {
    uint32_t empty_at = (uint16_t)PEN_SELF->cursors[PEN_DELTA_SCALARS].count;
    PEN_WAIT_UNTIL(PEN_WORD(PEN_CB_PUSHED(PEN_DELTA_SCALARS)) != empty_at);
}

PEN_INLINE void pop_scalars(void) {
    pen_fence();
    PEN_WORD(PEN_CB_POPPED(PEN_DELTA_SCALARS)) = pen_cb_advance(PEN_DELTA_SCALARS);
}

PEN_INLINE void set_scalar(pen_vreg to, pen_tile place, uint32_t index) {
    if (PEN_LAYOUT_FORMAT(place.layout) == PEN_DATA_FP32)
        pen_sfpu_set_bits(to, ((const uint32_t *)(uintptr_t)place.address)[index]);
    else
        PEN_PUSH(SFPLOADI, .vd = to, .mod0 = PEN_SFPLOADI_BF16,
                 .imm16 = ((const uint16_t *)(uintptr_t)place.address)[index]);
}

// The acquired half of Dest. Its first row holds the value, and in the end the output. The lower faces of that tile
// hold a group of sums and single vectors, and the next two tiles the key and the query, by the rows of the state.
enum {
    SUMS = 2 * PEN_FACE_ROWS,
    KEY_SCALE = SUMS + PEN_SFPU_ROWS,
    QUERY_SCALE = KEY_SCALE + PEN_SFPU_ODD_COLUMNS,
    DECAY = KEY_SCALE + PEN_SFPU_ROWS,
    RECALLED = DECAY + PEN_SFPU_ODD_COLUMNS,
    KEY = 4 * PEN_FACE_ROWS,
    QUERY = KEY + PEN_SFPU_ODD_COLUMNS,
};

PEN_INLINE pen_dst state_group(uint32_t row) {
    return slot(pen_dst_scratch(), row / PEN_TILE_WIDTH) + pen_group_at(row % PEN_TILE_WIDTH);
}

// Four registers of one element each, transposed, have an element in each row of lanes.
PEN_INLINE void place_key_and_query(const pen_delta_args *args, pen_dst dst) {
    pen_tile key = scalar_place(args, PEN_DELTA_KEY), query = scalar_place(args, PEN_DELTA_QUERY);
    PEN_FOR_GROUPS (row, args->state.rows) {
#pragma unroll
        for (uint32_t i = 0; i < PEN_SFPU_ROWS; i++) {
            set_scalar(PEN_V0 + i, key, row + i);
            set_scalar(PEN_V4 + i, query, row + i);
        }
        pen_sfpu_transpose_rows();
        pen_sfpu_store(dst + KEY + row, PEN_V0);
        pen_sfpu_store(dst + QUERY + row, PEN_V4);
    }
}

PEN_INLINE void set_group(pen_vreg value) {
#pragma unroll
    for (pen_vreg to = PEN_V0; to <= PEN_V3; to++)
        pen_sfpu_copy(to, value);
}

// Leaves 1 over the key's length in PEN_V0, and the same of the query in PEN_V1.
PEN_INLINE void measure_lengths(pen_dst dst, uint32_t rows) {
    set_group(PEN_ZERO);
    PEN_FOR_GROUPS (row, rows) {
        pen_sfpu_load(PEN_T0, dst + KEY + row);
        pen_sfpu_load(PEN_T1, dst + QUERY + row);
        pen_sfpu_mad(PEN_V0, PEN_T0, PEN_T0, PEN_V0);
        pen_sfpu_mad(PEN_V1, PEN_T1, PEN_T1, PEN_V1);
    }
    pen_sfpu_collect_rows(false);
    pen_sfpu_horner(PEN_V0, PEN_ONE, 1e-6f);
    pen_sfpu_rsqrt(PEN_V0);
    pen_sfpu_spread_rows();
}

PEN_INLINE void place_factors(const pen_delta_args *args, pen_dst dst, uint32_t gate) {
    if (args->normalizes)
        measure_lengths(dst, args->state.rows);
    else
        set_group(PEN_ONE);
    pen_sfpu_store(dst + KEY_SCALE, PEN_V0);
    pen_sfpu_set(PEN_V0, args->scale);
    pen_sfpu_mul(PEN_V1, PEN_V1, PEN_V0);
    pen_sfpu_store(dst + QUERY_SCALE, PEN_V1);
    set_scalar(PEN_V0, scalar_place(args, PEN_DELTA_DECAY), gate);
    pen_sfpu_exp(PEN_V0);
    pen_sfpu_store(dst + DECAY, PEN_V0);
}

// key x state. Row i of the lanes has the columns of a group's vector i.
PEN_INLINE void recall(pen_dst dst, uint32_t rows) {
    set_group(PEN_ZERO);
    PEN_FOR_GROUPS (row, rows) {
        pen_sfpu_load(PEN_V4, dst + KEY + row);
#pragma unroll
        for (uint32_t vector = 0; vector < PEN_GROUP_VECTORS; vector++) {
            pen_sfpu_load(PEN_T0, state_group(row) + pen_vector_at(vector));
            pen_sfpu_mad(PEN_V0 + vector, PEN_T0, PEN_V4, PEN_V0 + vector);
        }
    }
    pen_sfpu_collect_rows(false);
    pen_sfpu_store(dst + RECALLED, PEN_V0);
}

// Leaves in every row of SUMS what the state gains for each unit of the key.
PEN_INLINE void find_correction(const pen_delta_args *args, pen_dst dst, uint32_t gate) {
    const pen_vreg value = PEN_V0, recalled = PEN_V1, key_scale = PEN_V2, factor = PEN_V3;
    pen_sfpu_load_group(dst);
    pen_sfpu_transpose_rows();
    pen_sfpu_load(recalled, dst + RECALLED);
    pen_sfpu_load(key_scale, dst + KEY_SCALE);
    pen_sfpu_load(factor, dst + DECAY);
    pen_sfpu_mul(recalled, recalled, key_scale);
    pen_sfpu_msub(value, recalled, factor, value);
    set_scalar(factor, scalar_place(args, PEN_DELTA_BETA), gate);
    pen_sfpu_mul(value, value, key_scale);
    pen_sfpu_mul(value, value, factor);
    pen_sfpu_spread_rows();
    pen_sfpu_store_group(dst + SUMS);
}

// Updates one face's columns of the state, and replaces their corrections by the lanes' shares of query x state.
PEN_INLINE void update_face(pen_dst dst, uint32_t face, uint32_t rows) {
    const pen_vreg corrections = PEN_V0, sums = PEN_V2, decay = PEN_V4, key = PEN_T0, query = PEN_T1, state = PEN_T2;
    set_group(PEN_ZERO);
    pen_sfpu_load(corrections, dst + SUMS + face);
    pen_sfpu_load(corrections + 1, dst + SUMS + face + PEN_SFPU_ODD_COLUMNS);
    pen_sfpu_load(decay, dst + DECAY);
    PEN_FOR_GROUPS (row, rows) {
        pen_sfpu_load(key, dst + KEY + row);
        pen_sfpu_load(query, dst + QUERY + row);
#pragma unroll
        for (uint32_t odd = 0; odd < 2; odd++) {
            pen_dst at = state_group(row) + face + pen_vector_at(odd);
            pen_sfpu_load(state, at);
            pen_sfpu_mul(state, state, decay);
            pen_sfpu_mad(state, key, corrections + odd, state);
            pen_sfpu_store(at, state);
            pen_sfpu_mad(sums + odd, query, state, sums + odd);
        }
    }
    pen_sfpu_store(dst + SUMS + face, sums);
    pen_sfpu_store(dst + SUMS + face + PEN_SFPU_ODD_COLUMNS, sums + 1);
}

PEN_INLINE void place_output(pen_dst dst) {
    pen_sfpu_load_group(dst + SUMS);
    pen_sfpu_collect_rows(false);
    pen_sfpu_load(PEN_V1, dst + QUERY_SCALE);
    pen_sfpu_mul(PEN_V0, PEN_V0, PEN_V1);
    pen_sfpu_spread_rows();
    pen_sfpu_store_group(dst);
}

// `gate` is the head's place in its tile of each gate.
PEN_INLINE void take_token(const pen_delta_args *args, pen_dst dst, uint32_t gate) {
    pen_sfpu_begin();
    wait_for_scalars();
    place_key_and_query(args, dst);
    place_factors(args, dst, gate);
    recall(dst, args->state.rows);
    find_correction(args, dst, gate);
    pop_scalars();
    for (uint32_t face = 0; face <= PEN_FACE_ROWS; face += PEN_FACE_ROWS)
        update_face(dst, face, args->state.rows);
    place_output(dst);
}

PEN_INLINE void load_state_tile(pen_dst tile, bool is_fresh) {
    if (!is_fresh) {
        pen_load_tile(tile, pen_cb_wait(PEN_DELTA_OLD_STATE));
        pen_cb_pop(PEN_DELTA_OLD_STATE);
    } else if (PEN_IS_MATH) {
        pen_sfpu_begin();
        PEN_FOR_VECTORS (at, PEN_TILE_WIDTH)
            pen_sfpu_store(tile + at, PEN_ZERO);
    }
}

PEN_INLINE void pack_state_tile(pen_dst tile, fragment p) {
    pen_tile out = pen_cb_reserve(PEN_DELTA_NEW_STATE);
    pen_dst dst = pen_dst_acquire();
    if (PEN_IS_MATH)
        PEN_FOR_GROUPS (row, p.rows) {
            pen_sfpu_load_group(tile + pen_group_at(row));
            pen_sfpu_store_group(dst + pen_group_at(row));
        }
    pack_fragment(out, dst, p);
    pen_cb_push(PEN_DELTA_NEW_STATE);
}

PEN_COMPUTE void delta_compute(const pen_delta_args *args) {
    pen_compute_init((pen_compute_options){.scratch = true});
    uint32_t key_tiles = pen_tiles_down(&args->state);
    PEN_FOR_MY_ITEMS (item, pen_delta_pieces(args)) {
        piece p = find_piece(args, item);
        uint32_t cols = pen_real_cols(&args->state, p.state_col);
        for (uint32_t i = 0; i < key_tiles; i++)
            load_state_tile(slot(pen_dst_scratch(), i), !pen_evaluate(args->position));
        for (uint32_t row = p.first_row; row < p.end_row; row++) {
            pen_tile out = pen_cb_reserve(PEN_DELTA_OUT);
            pen_dst dst = pen_dst_acquire();
            pen_load_tile(dst, pen_cb_wait(PEN_DELTA_VALUE));
            pen_cb_pop(PEN_DELTA_VALUE);
            if (PEN_IS_MATH)
                take_token(args, dst, p.head % PEN_TILE_WIDTH);
            pack_fragment(out, dst, find_fragment(&args->out, 1, cols, false));
            pen_cb_push(PEN_DELTA_OUT);
        }
        for (uint32_t i = 0; i < key_tiles; i++)
            pack_state_tile(slot(pen_dst_scratch(), i),
                            find_fragment(&args->state, pen_real_rows(&args->state, i), cols, false));
    }
}

PEN_WRITER void delta_write(const pen_delta_args *args) {
    PEN_FOR_MY_ITEMS (item, pen_delta_pieces(args)) {
        piece p = find_piece(args, item);
        for (uint32_t row = p.first_row; row < p.end_row; row++)
            pen_drain_page(PEN_DELTA_OUT, &args->out, row, p.value_col, 1);
        for (uint32_t i = 0; i < pen_tiles_down(&args->state); i++)
            pen_drain_page(PEN_DELTA_NEW_STATE, &args->state, p.state_row + i, p.state_col, 1);
    }
}
