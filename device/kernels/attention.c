// Causal grouped-query attention over a KV cache. The softmax runs along with the keys, a block at a time, so L1 use
// does not grow with the context. Scores, weights and the output stay in Dest from the first block to the last.
#include "device/kernels/attention.h"
#include "device/lib/kernel.h"

typedef struct {
    uint32_t head;
    uint32_t keys;       // the matrix of the cache that has them
    uint32_t first_row;  // of the sequence's tiles of queries
    uint32_t half, rows; // which 16 rows of the queries, and how many of them are real
    uint32_t position;   // of the first row
    uint32_t key_tiles;  // that any row can see
    bool rows_are_heads;
} piece;

PEN_FUNCTION piece find_piece(const pen_attention_args *args, uint32_t index) {
    uint32_t kv_heads = pen_attention_kv_heads(args), sharing = args->heads / kv_heads;
    uint32_t sequence = index / pen_attention_sequence_pieces(args);
    index %= pen_attention_sequence_pieces(args);
    piece p = {.position = pen_evaluate(args->position), .rows_are_heads = PEN_LAYOUT_HEIGHT(args->query.layout) == 1};
    if (p.position >= args->cache.rows || args->query.rows > args->cache.rows - p.position) {
        pen_kernel_fail("the queries reach past the cache from position", p.position);
        p.position = 0;
    }
    if (p.rows_are_heads) {
        uint32_t before = index / kv_heads * PEN_ATTENTION_ROWS;
        p.head = index % kv_heads * sharing + before;
        p.rows = pen_min(PEN_ATTENTION_ROWS, sharing - before);
        p.key_tiles = p.position / PEN_TILE_WIDTH + 1;
    } else {
        p.head = index % args->heads;
        p.half = index / args->heads;
        uint32_t before = p.half * PEN_ATTENTION_ROWS;
        p.rows = pen_min(before + PEN_ATTENTION_ROWS, args->query.rows) - pen_min(before, args->query.rows);
        p.position += before;
        p.key_tiles = p.rows ? pen_div_up(p.position + p.rows, PEN_TILE_WIDTH) : 0;
    }
    if (args->mask.layout && p.rows)
        p.key_tiles = pen_tiles_across(&args->mask);
    p.keys = sequence * 2 * kv_heads + p.head / sharing;
    p.first_row = sequence * pen_tiles_down(&args->query);
    return p;
}

#define FOR_KEY_BLOCKS(first, count, p) \
    for (uint32_t first = 0, count; (count = pen_min(PEN_ATTENTION_KEY_TILES, (p).key_tiles - first)); first += count)

// Moves the piece's halves of `count` tiles, from column `col` on, between L1 and a tensor of full ones.
PEN_INLINE void move_halves(bool read, pen_tile page, const pen_tiles *tensor, piece p, uint32_t col, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        pen_place place = pen_tiles_locate(tensor, PEN_SELF->banks, p.first_row + p.half / 2, col + i);
        uint32_t xy = PEN_SELF->bank_xy[place.bank], remote = place.address + p.half % 2 * pen_tile_size(page);
        if (read)
            pen_noc_read(pen_tile_at(page, i).address, xy, remote, pen_tile_size(page));
        else
            pen_noc_write(xy, remote, pen_tile_at(page, i).address, pen_tile_size(page));
    }
}

PEN_INLINE void read_mask(const pen_attention_args *args, piece p, uint32_t first, uint32_t count) {
    pen_tile page = pen_cb_reserve(PEN_ATTENTION_MASK);
    if (p.rows_are_heads)
        pen_read_tiles(page, &args->mask, 0, first, count, PEN_ALONG_ROW);
    else
        move_halves(true, page, &args->mask, p, first, count);
    pen_wait_reads();
    pen_cb_push(PEN_ATTENTION_MASK);
}

// One row of tiles of one of the cache's matrices.
PEN_INLINE void read_cache(const pen_attention_args *args, pen_tile to, uint32_t matrix, uint32_t kv_heads,
                           uint32_t row) {
    uint32_t head_tiles = pen_tiles_across(&args->cache);
    if (args->apart[0].layout)
        pen_read_tiles(to, &args->apart[matrix / kv_heads], args->first_tile + row, matrix % kv_heads * head_tiles,
                       head_tiles, PEN_ALONG_ROW);
    else
        pen_read_tiles(to, &args->cache, matrix * pen_tiles_down(&args->cache) + row, 0, head_tiles, PEN_ALONG_ROW);
}

// A page is pushed once the next has been started, so that DRAM always has work. The two take tags 1 and 2 in turn.
PEN_READER void attention_read(const pen_attention_args *args) {
    uint32_t head_tiles = pen_tiles_across(&args->cache), kv_heads = pen_attention_kv_heads(args), under_way = 0,
             tag = 1;
    PEN_FOR_MY_ITEMS (index, pen_attention_pieces(args)) {
        piece p = find_piece(args, index);
        FOR_KEY_BLOCKS (first, count, p) {
            if (args->mask.layout)
                read_mask(args, p, first, count);
            // The head's keys, then its values.
            for (uint32_t batch = p.keys; batch <= p.keys + kv_heads; batch += kv_heads, under_way = 1) {
                PEN_WAIT_UNTIL(pen_cb_free_pages(PEN_ATTENTION_CACHE) > under_way);
                pen_tile page = pen_cb_page_ahead(PEN_ATTENTION_CACHE, under_way);
                pen_tag_reads(tag);
                for (uint32_t i = 0; i < count; i++)
                    read_cache(args, pen_tile_at(page, i * head_tiles), batch, kv_heads, first + i);
                pen_tag_reads(0);
                tag = 3 - tag;
                pen_wait_tagged_reads(tag);
                if (under_way)
                    pen_cb_push(PEN_ATTENTION_CACHE);
            }
        }
    }
    pen_wait_reads();
    if (under_way)
        pen_cb_push(PEN_ATTENTION_CACHE);
}

// The scratch half of Dest holds a block's scores, and then for each group of rows two vectors: minus the largest
// scaled score so far, and each lane's share of the sum of the weights.
PEN_INLINE pen_dst tile(pen_dst first, uint32_t index) {
    return pen_dst_at(first, PEN_ATTENTION_ROWS, index);
}
PEN_INLINE pen_dst scores(uint32_t index) {
    return tile(pen_dst_scratch(), index);
}
PEN_INLINE pen_dst running_shift(uint32_t row) {
    return scores(PEN_ATTENTION_KEY_TILES) + row;
}
PEN_INLINE pen_dst running_sum(uint32_t row) {
    return running_shift(row) + PEN_SFPU_ODD_COLUMNS;
}

#define FOR_ROW_VECTORS(at, first, count, row)                                                                  \
    for (uint32_t at##_tile = 0; at##_tile < (count); at##_tile++)                                              \
        for (uint32_t at##_vector = 0, at;                                                                      \
             at = tile(first, at##_tile) + (row) + pen_vector_at(at##_vector), at##_vector < PEN_GROUP_VECTORS; \
             at##_vector++)

// Gives the keys that lie after a query's own position the score -infinity.
PEN_INLINE void mask_later_keys(piece p, uint32_t row, uint32_t first_key, uint32_t count) {
    int32_t visible = p.position + (p.rows_are_heads ? 0 : row) + 1 - first_key;
    if (visible >= (int32_t)(count * PEN_TILE_WIDTH))
        return;
    pen_sfpu_set(PEN_V0, -__builtin_inff());
    if (p.rows_are_heads)
        pen_sfpu_copy(PEN_V1, PEN_ZERO);
    else
        pen_sfpu_lane_rows(PEN_V1);
    pen_sfpu_lane_columns(PEN_V2);
    pen_sfpu_subtract_from(PEN_V1, PEN_V2);
    FOR_ROW_VECTORS (at, scores(0), count, row)
        pen_sfpu_store_from(at, PEN_V0, PEN_V1, visible - at_tile * PEN_TILE_WIDTH - pen_vector_column(at_vector));
}

PEN_INLINE void scale_rows(pen_dst out, uint32_t head_tiles, uint32_t row, pen_vreg factor) {
    FOR_ROW_VECTORS (at, out, head_tiles, row) {
        pen_sfpu_load(PEN_V1, at);
        pen_sfpu_mul(PEN_V1, PEN_V1, factor);
        pen_sfpu_store(at, PEN_V1);
    }
}

// Turns a group's scores into weights, and brings its earlier sums to the new largest score.
PEN_INLINE void weigh_group(const pen_attention_args *args, pen_dst out, uint32_t row, uint32_t count, bool first) {
    const pen_vreg x = PEN_V0, scale = PEN_V2, shift = PEN_V3, sum = PEN_V4;
    pen_sfpu_set(shift, -__builtin_inff());
    FOR_ROW_VECTORS (at, scores(0), count, row) {
        pen_sfpu_load(x, at);
        pen_sfpu_order(x, shift);
    }
    pen_sfpu_row_max(shift);
    pen_sfpu_set(scale, args->scale);
    pen_sfpu_msub(shift, shift, scale, PEN_ZERO);
    if (first) {
        pen_sfpu_copy(sum, PEN_ZERO);
    } else {
        pen_sfpu_load(x, running_shift(row));
        pen_sfpu_copy(PEN_V1, x);
        pen_sfpu_order(shift, PEN_V1);
        pen_sfpu_sub(x, shift, x);
        pen_sfpu_exp2(x);
        pen_sfpu_load(sum, running_sum(row));
        pen_sfpu_mul(sum, sum, x);
        scale_rows(out, pen_tiles_across(&args->cache), row, x);
    }
    FOR_ROW_VECTORS (at, scores(0), count, row) {
        pen_sfpu_load(x, at);
        pen_sfpu_mad(x, x, scale, shift);
        pen_sfpu_exp2(x);
        pen_sfpu_round_bf16(x); // the sum must be of the weights as the matrix unit will see them
        pen_sfpu_add(sum, sum, x);
        pen_sfpu_store(at, x);
    }
    pen_sfpu_store(running_shift(row), shift);
    pen_sfpu_store(running_sum(row), sum);
}

PEN_INLINE void start_scores(const pen_attention_args *args, piece p, uint32_t count) {
    if (!args->mask.layout) {
        pen_dst_clear(scores(0), PEN_ATTENTION_ROWS, count);
        return;
    }
    pen_tile mask = pen_cb_wait(PEN_ATTENTION_MASK);
    for (uint32_t i = 0; i < count; i++)
        pen_load_broadcast(scores(i), PEN_ATTENTION_ROWS, pen_tile_at(mask, i),
                           p.rows_are_heads ? PEN_BROADCAST_ROW : 0);
    pen_cb_pop(PEN_ATTENTION_MASK);
}

enum { ALL_PASSES = 4 };

PEN_FUNCTION void attend_block(const pen_attention_args *args, piece p, pen_dst out, uint32_t first, uint32_t count) {
    uint32_t head_tiles = pen_tiles_across(&args->cache);
    pen_block keys = {pen_cb_wait(PEN_ATTENTION_CACHE), head_tiles, count, 1, head_tiles, true};
    start_scores(args, p, count);
    pen_matmul_init(p.rows, ALL_PASSES, true);
    pen_matmul(scores(0), pen_cb_page(PEN_ATTENTION_QUERY), &keys);
    pen_cb_pop(PEN_ATTENTION_CACHE);
    if (PEN_IS_MATH) {
        pen_sfpu_begin();
        PEN_FOR_GROUPS (row, p.rows) {
            if (!args->mask.layout)
                mask_later_keys(p, row, first * PEN_TILE_WIDTH, count);
            weigh_group(args, out, row, count, first == 0);
        }
    }
    pen_block values = {pen_cb_wait(PEN_ATTENTION_CACHE), count, head_tiles, head_tiles, 1, false};
    pen_matmul_init(p.rows, ALL_PASSES, false);
    pen_matmul_from_dest(out, scores(0), p.rows, &values);
    pen_cb_pop(PEN_ATTENTION_CACHE);
}

PEN_INLINE void divide_by_sums(pen_dst out, uint32_t head_tiles, uint32_t rows) {
    pen_sfpu_begin();
    PEN_FOR_GROUPS (row, rows) {
        pen_sfpu_load(PEN_V0, running_sum(row));
        pen_sfpu_row_sum(PEN_V0);
        pen_sfpu_reciprocal(PEN_V0);
        scale_rows(out, head_tiles, row, PEN_V0);
    }
}

PEN_COMPUTE void attention_compute(const pen_attention_args *args) {
    pen_compute_init((pen_compute_options){.scratch = true});
    uint32_t head_tiles = pen_tiles_across(&args->cache);
    PEN_FOR_MY_ITEMS (index, pen_attention_pieces(args)) {
        piece p = find_piece(args, index);
        pen_cb_wait(PEN_ATTENTION_QUERY);
        pen_dst out = pen_dst_acquire();
        FOR_KEY_BLOCKS (first, count, p)
            attend_block(args, p, out, first, count);
        pen_cb_pop(PEN_ATTENTION_QUERY);
        if (PEN_IS_MATH)
            divide_by_sums(out, head_tiles, p.rows);
        for (uint32_t i = 0; i < head_tiles && !p.rows_are_heads; i++)
            pen_zero_padding(tile(out, i), PEN_ATTENTION_ROWS, p.rows, PEN_TILE_WIDTH);
        pen_pack_page(PEN_ATTENTION_OUT, out, head_tiles);
    }
}

PEN_FUNCTION void read_queries(const pen_attention_args *args, piece p, uint32_t head_tiles) {
    pen_tile page = pen_cb_reserve(PEN_ATTENTION_QUERY);
    if (p.rows_are_heads) {
        pen_tile heads = pen_cb_page(PEN_ATTENTION_QUERY_ROWS);
        pen_read_tiles(heads, &args->query, p.first_row, p.head * head_tiles, p.rows * head_tiles, PEN_ALONG_ROW);
        if (p.rows < pen_tile_height(page))
            pen_zero_tiles(page, head_tiles);
        pen_wait_reads();
        for (uint32_t row = 0; row < p.rows; row++)
            pen_copy_row(page, row, pen_tile_at(heads, row * head_tiles), 0, head_tiles);
    } else {
        // Nothing holds back the output of a piece with no keys, and that may replace the queries.
        move_halves(true, page, &args->query, p, p.head * head_tiles, p.key_tiles ? head_tiles : 0);
        pen_wait_reads();
    }
    pen_cb_push(PEN_ATTENTION_QUERY);
}

PEN_INLINE void write_output(const pen_attention_args *args, piece p, uint32_t head_tiles) {
    pen_tile page = pen_cb_wait(PEN_ATTENTION_OUT);
    if (p.rows_are_heads) {
        pen_tile heads = pen_cb_page(PEN_ATTENTION_QUERY_ROWS);
        for (uint32_t row = 0; row < p.rows; row++)
            pen_copy_row(pen_tile_at(heads, row * head_tiles), 0, page, row, head_tiles);
        pen_publish();
        pen_write_tiles(&args->out, p.first_row, p.head * head_tiles, heads, p.rows * head_tiles);
    } else {
        move_halves(false, page, &args->out, p, p.head * head_tiles, head_tiles);
    }
    pen_wait_sent();
    pen_cb_pop(PEN_ATTENTION_OUT);
}

// It also brings the queries, a piece ahead, which leaves the reader to the cache.
PEN_WRITER void attention_write(const pen_attention_args *args) {
    uint32_t head_tiles = pen_tiles_across(&args->cache), pieces = pen_attention_pieces(args);
    if (pen_core_index() >= pieces)
        return;
    piece next = find_piece(args, pen_core_index());
    read_queries(args, next, head_tiles);
    PEN_FOR_MY_ITEMS (index, pieces) {
        piece p = next;
        if (index + pen_core_count() < pieces) {
            next = find_piece(args, index + pen_core_count());
            read_queries(args, next, head_tiles);
        }
        write_output(args, p, head_tiles);
    }
}
