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
    uint32_t team_tiles; // the same for the whole team
    bool rows_are_heads, exists;
} piece;

// The rows of a half that are real.
PEN_INLINE uint32_t half_rows(const pen_attention_args *args, uint32_t half) {
    uint32_t before = half * PEN_ATTENTION_ROWS;
    return pen_min(before + PEN_ATTENTION_ROWS, args->query.rows) - pen_min(before, args->query.rows);
}

// The tiles of keys that the rows up to the end of a half can see, when the first row is at `position`.
PEN_INLINE uint32_t visible_tiles(const pen_attention_args *args, uint32_t position, uint32_t half) {
    if (args->mask.layout)
        return pen_tiles_across(&args->mask);
    return pen_div_up(position + pen_min((half + 1) * PEN_ATTENTION_ROWS, args->query.rows), PEN_TILE_WIDTH);
}

PEN_OUTLINE void find_piece(const pen_attention_args *args, uint32_t job, piece *p) {
    uint32_t kv_heads = pen_attention_kv_heads(args), sharing = args->heads / kv_heads,
             matrices = args->cache.batches / 2;
    uint32_t sequence = job % matrices / kv_heads, kv_head = job % kv_heads, pieces = pen_attention_head_pieces(args);
    uint32_t first = job / matrices * args->team, index = first + pen_core_row() % args->team;
    uint32_t position = pen_evaluate(args->position);
    if (position >= args->cache.rows || args->query.rows > args->cache.rows - position) {
        pen_kernel_fail("the queries reach past the cache from position", position);
        position = 0;
    }
    p->keys = sequence * 2 * kv_heads + kv_head;
    p->first_row = sequence * pen_tiles_down(&args->query);
    p->rows_are_heads = PEN_LAYOUT_HEIGHT(args->query.layout) == 1;
    p->exists = index < pieces;
    p->half = p->rows_are_heads ? 0 : index / sharing;
    p->head = kv_head * sharing + (p->rows_are_heads ? index * PEN_ATTENTION_ROWS : index % sharing);
    p->rows = !p->exists          ? 0
              : p->rows_are_heads ? pen_min(PEN_ATTENTION_ROWS, sharing - index * PEN_ATTENTION_ROWS)
                                  : half_rows(args, p->half);
    p->position = position + p->half * PEN_ATTENTION_ROWS;
    p->key_tiles = p->rows ? visible_tiles(args, position, p->half) : 0;
    p->team_tiles = visible_tiles(args, position, (pen_min(first + args->team, pieces) - 1) / sharing);
}

PEN_INLINE uint32_t count_teams(const pen_attention_args *args) {
    return pen_core_count() / args->team;
}

PEN_INLINE uint32_t my_team(const pen_attention_args *args) {
    return pen_core_row() / args->team * pen_cores().columns + pen_core_column();
}

#define FOR_MY_JOBS(job, args) \
    for (uint32_t job = my_team(args), job##_end = pen_attention_jobs(args); job < job##_end; job += count_teams(args))

#define FOR_KEY_BLOCKS(first, count, tiles) \
    for (uint32_t first = 0, count; (count = pen_min(PEN_ATTENTION_KEY_TILES, (tiles)-first)); first += count)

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

// The team's sender hands a page on once it has started the next, so that DRAM always has work.
typedef struct {
    pen_group team;
    uint32_t tag, bytes; // of the page under way: 1 or 2, and 0 if there is none
} relay;

PEN_FUNCTION void end_page(relay *r, uint32_t tag, uint32_t bytes) {
    if (r->bytes) {
        pen_wait_tagged_reads(r->tag);
        pen_group_send(&r->team, pen_cb_page(PEN_ATTENTION_CACHE).address, r->bytes);
        pen_cb_push(PEN_ATTENTION_CACHE);
    }
    r->tag = tag;
    r->bytes = bytes;
}

PEN_INLINE void bring_page(const pen_attention_args *args, relay *r, uint32_t matrix, uint32_t first, uint32_t count) {
    if (!pen_group_sends(&r->team)) {
        pen_cb_reserve(PEN_ATTENTION_CACHE);
        pen_group_receive(&r->team);
        pen_cb_push(PEN_ATTENTION_CACHE);
        return;
    }
    uint32_t head_tiles = pen_tiles_across(&args->cache), kv_heads = pen_attention_kv_heads(args);
    uint32_t under_way = r->bytes > 0, tag = r->tag % 2 + 1;
    PEN_WAIT_UNTIL(pen_cb_free_pages(PEN_ATTENTION_CACHE) > under_way);
    pen_tile page = pen_cb_page_ahead(PEN_ATTENTION_CACHE, under_way);
    pen_tag_reads(tag);
    for (uint32_t i = 0; i < count; i++)
        read_cache(args, pen_tile_at(page, i * head_tiles), matrix, kv_heads, first + i);
    pen_tag_reads(0);
    end_page(r, tag, count * head_tiles * pen_tile_size(page));
}

PEN_READER void attention_read(const pen_attention_args *args) {
    pen_rect team = {PEN_CONTROL->board.column, PEN_CONTROL->board.row - pen_core_row() % args->team, 1, args->team};
    relay r = {pen_group_join(team, 0), 0, 0};
    uint32_t kv_heads = pen_attention_kv_heads(args);
    FOR_MY_JOBS (job, args) {
        piece p;
        find_piece(args, job, &p);
        FOR_KEY_BLOCKS (first, count, p.team_tiles) {
            if (args->mask.layout && p.rows)
                read_mask(args, p, first, count);
            // The head's keys, then its values.
            for (uint32_t matrix = p.keys; matrix <= p.keys + kv_heads; matrix += kv_heads)
                bring_page(args, &r, matrix, first, count);
        }
    }
    end_page(&r, 0, 0);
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

PEN_INLINE void attend(const pen_attention_args *args, piece p, uint32_t head_tiles) {
    pen_cb_wait(PEN_ATTENTION_QUERY);
    pen_dst out = pen_dst_acquire();
    FOR_KEY_BLOCKS (first, count, p.key_tiles)
        attend_block(args, p, out, first, count);
    pen_cb_pop(PEN_ATTENTION_QUERY);
    if (PEN_IS_MATH)
        divide_by_sums(out, head_tiles, p.rows);
    for (uint32_t i = 0; i < head_tiles && !p.rows_are_heads; i++)
        pen_zero_padding(tile(out, i), PEN_ATTENTION_ROWS, p.rows, PEN_TILE_WIDTH);
    pen_pack_page(PEN_ATTENTION_OUT, out, head_tiles);
}

PEN_COMPUTE void attention_compute(const pen_attention_args *args) {
    pen_compute_init((pen_compute_options){.scratch = true});
    uint32_t head_tiles = pen_tiles_across(&args->cache);
    FOR_MY_JOBS (job, args) {
        piece p;
        find_piece(args, job, &p);
        if (p.exists)
            attend(args, p, head_tiles);
        // The keys and values that only others of the team need.
        uint32_t spare =
            pen_div_up(p.team_tiles, PEN_ATTENTION_KEY_TILES) - pen_div_up(p.key_tiles, PEN_ATTENTION_KEY_TILES);
        for (uint32_t page = 0; page < 2 * spare; page++) {
            pen_cb_wait(PEN_ATTENTION_CACHE);
            pen_cb_pop(PEN_ATTENTION_CACHE);
        }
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

PEN_FUNCTION void write_output(const pen_attention_args *args, piece p, uint32_t head_tiles) {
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
    uint32_t head_tiles = pen_tiles_across(&args->cache);
    piece before, p;
    before.exists = false;
    FOR_MY_JOBS (job, args) {
        find_piece(args, job, &p);
        if (p.exists)
            read_queries(args, p, head_tiles);
        if (before.exists)
            write_output(args, before, head_tiles);
        before = p;
    }
    if (before.exists)
        write_output(args, before, head_tiles);
}
