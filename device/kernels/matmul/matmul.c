// A product on the matrix unit, over a rectangle of cores. This file has the compute threads' part.
//
// Sums that outgrow Dest wait in L1 with all their bits and are loaded back, so each runs in the order of the depth,
// however the work is divided. The step starts early, to set itself up and to read weights ahead.
#include "device/kernels/matmul/data_movement.h"
#include "device/kernels/matmul/epilogue.h"

PEN_READER void matmul_read(const pen_matmul_args *args) {
    move_data(args);
}

PEN_WRITER void matmul_write(const pen_matmul_args *args) {
    move_data(args);
}

// A compute thread's state. It copies what each subblock needs, since local RAM is much quicker to load from than L1,
// and the unpack thread's core has no time to spare.
typedef struct {
    const pen_matmul_args *args;
    uint32_t height, subblock_rows, subblock_cols;
    uint32_t whole_depth; // of a left page that has it all; else 0
    bool keep_left, fits_dest, by_columns, transposed, has_addend, starts_from_bias, adds_bias, has_verdict;
    bool finishes_tiles, has_opened_epilogue, has_lent_sfpu;
    bool pads_rows, pads_cols;
    uint32_t relu; // for set_packer_relu
    finisher finisher;
    share mine;
    block b;
} context;

// The tiles of a block that Dest holds, row by row, from (m, n) on.
typedef struct {
    uint32_t m, rows, n, cols;
    uint32_t left_page, right_page; // how far ahead in their buffers
    pen_dst dst;
} subblock;

typedef struct {
    uint32_t index, k, depth;
    bool is_last;
} k_block;

PEN_INLINE void open_context(context *c, const pen_matmul_args *args) {
    const pen_product *product = &args->product;
    const pen_matmul_plan *plan = &args->plan;
    c->args = args;
    c->height = PEN_LAYOUT_HEIGHT(product->out.layout);
    c->subblock_rows = plan->rows.subblock;
    c->subblock_cols = plan->cols.subblock;
    c->whole_depth = plan->whole_left ? plan->total_depth : 0;
    c->keep_left = plan->keep_left;
    c->fits_dest = pen_matmul_fits_dest(plan);
    c->by_columns = pen_matmul_right_by_columns(args);
    c->transposed = args->transposed;
    c->has_addend = product->addend.layout;
    c->starts_from_bias = pen_matmul_starts_from_bias(args);
    c->adds_bias = product->bias.layout && !c->starts_from_bias;
    c->has_verdict = pen_matmul_has_verdict(args);
    c->pads_rows = product->out.rows & (c->height - 1);
    c->pads_cols = product->out.cols % PEN_TILE_WIDTH;
    c->relu = args->packs_relu ? packer_relu_of(product) : 0;
    if (PEN_IS_PACK)
        c->finisher = finisher_of(product);
    // Only a row that is broadcast puts anything into the padding.
    c->finishes_tiles = finishes_values(product) ||
                        ((product->addend_broadcast || product->bias.layout) && (c->pads_rows || c->pads_cols));
    c->has_opened_epilogue = c->has_lent_sfpu = false;
    c->mine = find_share(plan);
}

// The math thread lends the SFPU to the pack thread with each subblock that is to be finished. It must have it back
// before it uses it, and before the unpacker writes to Dest.
enum { SFPU_RETURNED = PEN_SEM_FIRST_FREE };

PEN_INLINE void reclaim_sfpu(context *c) {
    if (!PEN_IS_MATH || !c->has_lent_sfpu)
        return;
    pen_tensix_wait(SFPU_RETURNED, PEN_WHILE_ZERO);
    pen_tensix_take(SFPU_RETURNED, 0);
    c->has_lent_sfpu = false;
}

// Starts the sums from the addend.
PEN_OUTLINE void load_addend(context *c, pen_dst dst, uint32_t count) {
    uint32_t broadcast = c->args->product.addend_broadcast;
    pen_tile page = pen_cb_wait(PEN_MATMUL_ADDEND);
    bool checks = c->height > 1 && c->args->checks & PEN_MATMUL_CHECK_ADDEND;
    if (checks || pen_loads_directly(page.layout))
        reclaim_sfpu(c);
    if (!broadcast)
        pen_load_tiles(dst, page, count);
    for (uint32_t i = 0; broadcast && i < count; i++)
        pen_load_spread(pen_dst_at(dst, c->height, i), c->height, pen_tile_at(page, i), broadcast);
    pen_cb_pop(PEN_MATMUL_ADDEND);
    if (checks)
        check_addend(dst, count);
}

// The cores with a share of the other axis that is not empty.
PEN_INLINE checkers checkers_along(const pen_matmul_axis *axis, const range *mine) {
    return axis->share_units ? (checkers){mine->group, mine->groups} : (checkers){mine->first, axis->spare_units};
}

PEN_INLINE void check_page(context *c, pen_tile page, uint32_t tiles, checkers cores, pen_dst sums) {
    slice mine = slice_of(tiles, cores);
    if (!mine.count)
        return;
    reclaim_sfpu(c);
    check_operand(page, mine, sums);
}

// A page is checked where it is first used, and only in the first round that has its tiles.
PEN_OUTLINE void check_pages(context *c, subblock s, uint32_t depth) {
    const pen_matmul_args *args = c->args;
    if (s.n == 0 && c->b.first_in_row && c->height > 1 && args->checks & PEN_MATMUL_CHECK_LEFT) {
        checkers cores = checkers_along(&args->plan.cols, &c->mine.cols);
        check_page(c, pen_cb_page_ahead(PEN_MATMUL_LEFT, s.left_page), s.rows * depth, cores, s.dst);
    }
    if (s.m || !(args->checks & PEN_MATMUL_CHECK_RIGHT))
        return;
    bool is_shared = args->product.right.batches == 1;
    checkers cores = is_shared ? checkers_along(&args->plan.rows, &c->mine.rows) : (checkers){0, 1};
    if (c->b.first_in_column || !is_shared)
        check_page(c, pen_cb_page_ahead(PEN_MATMUL_RIGHT, s.right_page), s.cols * depth, cores, s.dst);
}

PEN_INLINE void leave_bias(const block *b, const subblock *s) {
    if (s->m + s->rows == b->rows && s->n + s->cols == b->cols)
        pen_cb_pop(PEN_MATMUL_BIAS);
}

// Makes the unpacker take one face's row, from value `first` on, of the tile that it points at.
PEN_INLINE void pick_face_row(uint32_t first) {
    PEN_PUSH(SETADCXX, .units = 1u << PEN_UNPACKER_B, .x0 = first, .x1 = first + PEN_FACE_WIDTH - 1);
}

// For the unpack and math threads. The unpacker stays set up for full tiles of bf16, as the left operand usually is,
// since a change would have to wait for the products before.
PEN_INLINE void load_bias(const block *b, const subblock *s) {
    enum { VALUES = PEN_TILE_WIDTH * PEN_TILE_WIDTH };
    pen_tile bias = pen_tile_at(pen_cb_wait(PEN_MATMUL_BIAS), s->n);
    if (PEN_IS_UNPACK) {
        bias.layout = PEN_LAYOUT(PEN_DATA_BF16, PEN_TILE_WIDTH, VALUES * sizeof(uint16_t));
        pen_unpack_select(PEN_UNPACKER_B, bias, PEN_TO_SOURCE);
#pragma nounroll
        for (uint32_t first = 0; first < s->cols * PEN_TILE_WIDTH; first += PEN_TILE_WIDTH) {
            pick_face_row(first);
            PEN_PUSH(UNPACR, .unpacker = PEN_UNPACKER_B, .multi_context = 1, .last = 1, .z1_inc = 1);
            pick_face_row(first + PEN_FACE_WIDTH);
            PEN_PUSH(UNPACR, .unpacker = PEN_UNPACKER_B, .multi_context = 1, .last = 1, .flip = 1);
            PEN_PUSH(SETADCZW, .units = 1u << PEN_UNPACKER_B, .mask = PEN_ADC_Z1);
        }
        PEN_PUSH(SETADCXX, .units = 1u << PEN_UNPACKER_B, .x1 = VALUES - 1);
    } else if (PEN_IS_MATH) {
        pen_matrix_begin();
#pragma nounroll
        for (uint32_t n = 0; n < s->cols; n++) {
#pragma nounroll
            for (uint32_t tile = n; tile < s->rows * s->cols; tile += s->cols) {
                pen_thread_write(PEN_THD_DEST_OFFSET, pen_dst_at(s->dst, PEN_TILE_WIDTH, tile));
#pragma unroll
                for (uint32_t row = 0; row < 4 * PEN_FACE_ROWS; row += PEN_MATRIX_ROWS)
                    PEN_PUSH(MOVB2D, .dst = row, .src = row & PEN_FACE_ROWS, .mode = PEN_MOVB2D_ROW_TO_8,
                             .addr_mod = PEN_ADDR_MOD_NONE);
            }
            pen_release_sources(PEN_SRC_B, 0);
        }
    }
    leave_bias(b, s);
}

// Adds the first row of SrcB, and zeros in SrcA, to every row of a tile: of its left faces, and then of its right ones.
PEN_INLINE void add_row(pen_dst tile, uint32_t height) {
    pen_thread_write(PEN_THD_DEST_OFFSET, tile);
#pragma unroll
    for (uint32_t face = 0; face <= PEN_FACE_ROWS; face += PEN_FACE_ROWS) {
        const uint32_t add = PEN_INSN(ELWADD, .broadcast = PEN_BROADCAST_ROW, .add_dst = 1);
#pragma unroll
        for (uint32_t group = 1; group < PEN_TILE_WIDTH / PEN_MATRIX_ROWS; group++)
            if (height > 1)
                pen_push(add | PEN_INSN(ELWADD, .dst = face + pen_matmul_row_of(group), .addr_mod = PEN_ADDR_MOD_NONE));
        pen_push(add | PEN_INSN(ELWADD, .dst = face, .addr_mod = PEN_NEXT_ANY));
    }
    PEN_PUSH(SETRWC, .mask = PEN_RWC_SRCB);
}

// For the unpack and math threads, after products.
PEN_OUTLINE void add_bias(const block *b, subblock s, uint32_t height) {
    pen_tile bias = pen_tile_at(pen_cb_wait(PEN_MATMUL_BIAS), s.n);
    if (PEN_IS_MATH) {
        pen_matrix_begin();
        pen_matmul_move(PEN_NEXT_ANY, PEN_FACE_ROWS, 0);
    }
    for (uint32_t n = 0; n < s.cols; n++)
        if (PEN_IS_UNPACK) {
            pen_unpack_zeros(PEN_UNPACKER_A, true);
            pen_unpack_tile(PEN_UNPACKER_B, pen_tile_at(bias, n), PEN_TO_SOURCE);
        } else if (PEN_IS_MATH) {
            for (uint32_t m = 0; m < s.rows; m++)
                add_row(pen_dst_at(s.dst, height, m * s.cols + n), height);
            pen_release_sources(PEN_SRC_BOTH, 0);
        }
    if (PEN_IS_MATH)
        pen_thread_write(PEN_THD_DEST_OFFSET, 0);
    leave_bias(b, &s);
}

// For the pack thread. Finding a tile's place in the output is slow, and matters only if that has padding.
PEN_OUTLINE void finish_tiles(const context *c, subblock s, pen_tile page) {
    const pen_matmul_args *args = c->args;
    const pen_tiles *out = &args->product.out;
    finisher f = c->finisher;
    uint32_t pitch = pen_dst_at(0, c->height, 1);
    pen_dst tile = s.dst;
    for (uint32_t m = s.m; m < s.m + s.rows; m++) {
        uint32_t rows = c->pads_rows ? pen_real_rows(out, in_order(&args->plan.rows, c->b.row + m)) : c->height;
        for (uint32_t n = s.n; n < s.n + s.cols; n++, tile += pitch)
            finish_tile(&f, tile, rows,
                        c->pads_cols ? pen_real_cols(out, in_order(&args->plan.cols, c->b.col + n)) : PEN_TILE_WIDTH);
    }
    pen_tensix_post(SFPU_RETURNED, PEN_WAIT_SFPU);
    pack_finished(&f, page, s.dst, s.rows * s.cols, pitch);
}

PEN_OUTLINE void finish_subblock(context *c, subblock s) {
    pen_tile page = pen_cb_reserve(PEN_MATMUL_OUT);
    if (PEN_IS_PACK && !c->has_opened_epilogue) // only now, since its routine comes after the first pages
        open_epilogue(&c->args->product);
    c->has_opened_epilogue = true;
    reclaim_sfpu(c);
    pen_dst_commit();
    c->has_lent_sfpu = true;
    if (PEN_IS_PACK)
        finish_tiles(c, s, page);
    pen_dst_release();
    pen_cb_push(PEN_MATMUL_OUT);
}

// A subblock of an empty block has the pages of one operand at most, which it must still wait for and hand back.
PEN_INLINE void await_pages(const subblock *s) {
    if (s->cols)
        pen_cb_peek(PEN_MATMUL_RIGHT, s->right_page);
    if (s->rows)
        pen_cb_peek(PEN_MATMUL_LEFT, s->left_page);
}

// The waits for the pages come as late as they can, so that little remains to do when the pages arrive.
PEN_INLINE void compute_subblock(context *c, k_block k, subblock *s) {
    uint32_t height = c->height, count = s->rows * s->cols, left_step = c->whole_depth ? c->whole_depth : k.depth;
    if (k.k == 0 || !c->fits_dest)
        s->dst = pen_dst_acquire();
    if (!PEN_IS_PACK && k.k == 0 && c->has_addend) {
        load_addend(c, s->dst, count);
    } else if (!PEN_IS_PACK && k.k == 0 && c->starts_from_bias) {
        load_bias(&c->b, s);
    } else if (k.k && !c->fits_dest) {
        if (pen_dest_is_32())
            reclaim_sfpu(c);
        pen_load_tiles(s->dst, pen_cb_wait(PEN_MATMUL_PARTIAL), count);
        pen_cb_pop(PEN_MATMUL_PARTIAL);
    }
    pen_tile lefts = pen_tile_at(pen_cb_page_ahead(PEN_MATMUL_LEFT, s->left_page), c->whole_depth ? k.k : 0);
    pen_tile rights = pen_cb_page_ahead(PEN_MATMUL_RIGHT, s->right_page);
    pen_block right = {rights,       k.depth, s->cols, c->by_columns ? 1 : s->cols, c->by_columns ? k.depth : 1,
                       c->transposed};
    pen_matmul_expect(lefts.layout, &right);
    await_pages(s);
    for (uint32_t i = 0; i < s->rows; i++)
        pen_matmul_row(pen_dst_at(s->dst, height, i * s->cols), pen_tile_at(lefts, i * left_step), &right);
    if (!PEN_IS_PACK && c->has_verdict && (s->m == 0 || s->n == 0))
        check_pages(c, *s, k.depth);
    if (!PEN_IS_PACK && k.is_last && c->adds_bias)
        add_bias(&c->b, *s, height);
    if (k.is_last && c->relu)
        set_packer_relu(c->relu);
    if (k.is_last && c->finishes_tiles)
        finish_subblock(c, *s);
    else if (k.is_last || !c->fits_dest)
        pen_pack_page(k.is_last ? PEN_MATMUL_OUT : PEN_MATMUL_PARTIAL, s->dst, count);
    if (k.is_last && c->relu)
        set_packer_relu(0);
}

// The right pages serve every row of subblocks, and the last row hands them back. An empty block has one empty row.
PEN_INLINE void compute_k_block(context *c, k_block k, subblock *s) {
    const block *b = &c->b;
    bool frees_left = !c->keep_left || (b->last_in_row && (k.is_last || !c->whole_depth));
    s->left_page = c->keep_left && !c->whole_depth && !b->last_in_row ? k.index : 0;
    s->m = 0;
    do {
        s->rows = extent(s->m, c->subblock_rows, b->rows);
        bool frees_right = s->m + s->rows == b->rows;
        s->right_page = 0;
        for (s->n = 0; (s->cols = extent(s->n, c->subblock_cols, b->cols)); s->n += s->cols) {
            if (s->rows)
                compute_subblock(c, k, s);
            else
                await_pages(s);
            if (frees_right)
                pen_cb_pop(PEN_MATMUL_RIGHT);
            else
                s->right_page++;
        }
        if (s->rows && frees_left) {
            if (!b->cols)
                await_pages(s);
            pen_cb_pop(PEN_MATMUL_LEFT);
        }
    } while ((s->m += s->rows) < b->rows);
}

PEN_COMPUTE void matmul_compute(const pen_matmul_args *args) {
    pen_compute_init((pen_compute_options){.dest16 = args->dest16, .whole = args->plan.whole_dest});
    pen_matmul_init(pen_real_rows(&args->product.out, 0), args->passes, args->transposed);
    context c;
    open_context(&c, args);
    if (c.has_verdict)
        open_verdict();
    uint32_t total = args->plan.total_depth;
    for (uint32_t round = 0; round < args->plan.rounds; round++) {
        subblock s = {0};
        find_block(&args->plan, &c.mine, round, &c.b);
        for (k_block k = {0}; k.k < total; k.k += k.depth, k.index++) {
            // The pack thread has no part in K-blocks whose sums stay in Dest.
            k.depth = PEN_IS_PACK && c.fits_dest ? total : pen_matmul_k_block_depth(&args->plan, k.index, total - k.k);
            k.is_last = k.k + k.depth == total;
            compute_k_block(&c, k, &s);
        }
    }
    reclaim_sfpu(&c);
    if (c.has_verdict)
        close_verdict();
}
