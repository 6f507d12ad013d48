#include "region.h"

enum {
    CHUNK_ROWS = 8 * PEN_TILE, // converted at a time
    BFP8_MOST_BITS = 7,        // for each value of a type, with its scales, that BFP8 is no coarser than
};

// A type whose blocks the device cannot hold is widened. BFP8's scales are powers of two, which costs up to a bit.
pen_format pg_weight_format(enum ggml_type type) {
    pen_format format;
    if (pen_format_of_gguf(type, &format))
        return format;
    if (!ggml_is_quantized(type))
        return type == GGML_TYPE_BF16 ? PEN_BF16 : PEN_FP32;
    return ggml_type_size(type) * CHAR_BIT <= (size_t)ggml_blck_size(type) * BFP8_MOST_BITS ? PEN_BFP8 : PEN_BF16;
}

static pen_tensor_spec spec_of(const pg_region *region) {
    bool turned = pg_is_transposed(region);
    pen_tensor_spec spec = {PEN_SHAPE(turned ? region->cols : region->rows, turned ? region->rows : region->cols)};
    spec.format = pg_is_cache(region->form) || region->root.type == GGML_TYPE_BF16 ? PEN_BF16 : PEN_FP32;
    spec.format = region->root.type == GGML_TYPE_I32 ? PEN_INT32 : spec.format;
    spec.format = region->form == PG_NARROW_CACHE ? PEN_BFP8 : spec.format;
    if (region->form == PG_EXPERTS)
        return (pen_tensor_spec){PEN_SHAPE(region->root.ne[2], region->cols, region->root.ne[1]),
                                 pg_weight_format(region->root.type), PEN_STORE_TILE_COLUMNS};
    spec.format = region->form == PG_WEIGHT ? pg_weight_format(region->root.type) : spec.format;
    spec.order = region->form == PG_WEIGHT   ? PEN_STORE_TILE_COLUMNS
                 : pg_is_cache(region->form) ? PEN_STORE_TILE_ROWS
                                             : PEN_STORE_AUTO;
    return spec;
}

static bool holds(const pg_region *region, const ggml_tensor *root) {
    return region->root.data == root->data && region->root.buffer == root->buffer && region->root.type == root->type &&
           ggml_nbytes(&region->root) == ggml_nbytes(root) && (region->is_current || !region->is_frozen);
}

pen_status pg_region_find(pg_card *card, const ggml_tensor *root, pg_form form, size_t cols, pg_region **region,
                          pen_error *err) {
    size_t values = ggml_nbytes(root) / ggml_type_size(root->type) * ggml_blck_size(root->type);
    size_t natural = !ggml_is_contiguous(root) ? values : (size_t)root->ne[form == PG_TRANSPOSED_CACHE];
    pg_region wanted = {*root, form, .cols = cols ? cols : natural};
    wanted.rows = values / wanted.cols;
    *region = NULL;
    PG_FOR_EACH (pg_region, other, card->regions) {
        bool is_preferred = !cols && (other->is_dirty || pg_is_cache(other->form));
        if (holds(other, root) && (is_preferred || (!*region && other->form == form && other->cols == wanted.cols)))
            *region = other;
    }
    if (*region)
        return PEN_OK;
    pen_tensor_spec spec = spec_of(&wanted);
    if (form != PG_FUSED_AWAY)
        PG_TRY(pen_tensor_create(card->device, &spec, &wanted.tensor, err));
    if (!(*region = pg_list_new(&card->regions, sizeof wanted, err))) {
        pen_tensor_free(wanted.tensor);
        return PEN_ERR_MEMORY;
    }
    **region = wanted;
    return PEN_OK;
}

pen_status pg_check_kept(const pg_card *card, const ggml_tensor *tensor, pen_error *err) {
    const ggml_tensor *root = pg_root(tensor);
    PG_FOR_EACH (pg_region, region, card->regions)
        if (root->op != GGML_OP_NONE && !region->tensor && region->is_current && holds(region, root))
            return pg_fail(err, PEN_ERR_ARGUMENT, "%s was fused away; to read it, mark it with ggml_set_output",
                           root->name);
    return PEN_OK;
}

// ggml's scheduler may give us an op that works in place on a tensor of another backend.
static bool is_foreign(const pg_card *card, const pg_region *region) {
    return region->root.buffer->buft != &card->buffer_type;
}

// Rows of the region on the host, as its tensor has them.
static pen_matrix as_stored(const pg_region *region, float *values, size_t rows) {
    ptrdiff_t cols = (ptrdiff_t)region->cols;
    pen_format format = region->root.type == GGML_TYPE_I32 ? PEN_INT32 : PEN_FP32;
    return pg_is_transposed(region) ? (pen_matrix){values, format, region->cols, rows, 1, cols}
                                    : (pen_matrix){values, format, rows, region->cols, cols, 1};
}

// Writes `count` of ggml's rows to a tensor that is one matrix.
static pen_status write_matrix(const pg_region *region, pen_tensor *tensor, const uint8_t *bytes, size_t count,
                               pen_error *err) {
    ggml_to_float_t decode = ggml_get_type_traits(region->root.type)->to_float;
    size_t row_bytes = ggml_nbytes(&region->root) / region->rows;
    bool turned = pg_is_transposed(region);
    float *values = malloc(MIN(count, CHUNK_ROWS) * region->cols * sizeof *values);
    pen_status status = values ? PEN_OK : pg_no_memory(err);
    for (size_t row = 0; status == PEN_OK && row < count; row += CHUNK_ROWS) {
        size_t rows = MIN(CHUNK_ROWS, count - row);
        if (decode)
            decode(bytes + row * row_bytes, values, (int64_t)(rows * region->cols));
        pen_matrix matrix = as_stored(region, decode ? values : (float *)(bytes + row * row_bytes), rows);
        status = pen_tensor_write_at(tensor, turned ? 0 : row, turned ? row : 0, &matrix, err);
    }
    free(values);
    return status;
}

static pen_status write_blocks(const pg_region *region, const uint8_t *bytes, pen_error *err) {
    size_t matrices = region->form == PG_EXPERTS ? region->root.ne[2] : 1;
    pen_error cause;
    for (size_t i = 0; i < matrices; i++)
        if (pen_tensor_write_blocks(region->tensor, i, 0, bytes + i * region->root.nb[2], region->rows / matrices,
                                    &cause) != PEN_OK)
            return pg_fail(err, cause.status, "%s: %.400s", region->root.name, cause.message);
    return PEN_OK;
}

static pen_status write_values(const pg_region *region, const uint8_t *bytes, pen_error *err) {
    if (pg_is_quantized(region->tensor))
        return write_blocks(region, bytes, err);
    if (region->form != PG_EXPERTS)
        return write_matrix(region, region->tensor, bytes, region->rows, err);
    size_t width = region->root.ne[1];
    for (int64_t i = 0; i < region->root.ne[2]; i++) {
        pen_tensor *matrix;
        pen_strided expert = {PEN_SHAPE(region->cols, width), .strides = {width, 1},
                              .offset = i * region->cols * width};
        PG_TRY(pen_tensor_view(region->tensor, &expert, &matrix, err));
        pen_status status = write_matrix(region, matrix, bytes + i * region->root.nb[2], width, err);
        pen_tensor_free(matrix);
        PG_TRY(status);
    }
    return PEN_OK;
}

// Rounds rows as the region's tensor does.
static pen_status round_rows(const pg_region *region, float *values, size_t rows, pen_error *err) {
    for (size_t i = 0; pg_is_cache(region->form) && region->form != PG_NARROW_CACHE && i < rows * region->cols; i++)
        values[i] = ggml_bf16_to_fp32(ggml_fp32_to_bf16(values[i]));
    if (region->form != PG_NARROW_CACHE)
        return PEN_OK;
    size_t bytes = howmany(region->cols, PEN_TILE) * pen_tile_bytes(PEN_BFP8);
    pen_matrix matrix = as_stored(region, values, rows);
    void *tiles = malloc(bytes);
    pen_status status = tiles ? pen_tilize(&matrix, PEN_BFP8, tiles, bytes, err) : pg_no_memory(err);
    status = status == PEN_OK ? pen_untilize(tiles, bytes, PEN_BFP8, &matrix, err) : status;
    free(tiles);
    return status;
}

// Encodes only the blocks that the device has changed, for to quantize the others again would alter them. `old` has
// room for a tile's rows.
static pen_status encode_changes(const pg_region *region, const float *values, uint8_t *bytes, float *old,
                                 pen_error *err) {
    const struct ggml_type_traits *type = ggml_get_type_traits(region->root.type);
    size_t block = type->blck_size;
    for (size_t row = 0; row < region->rows; row += PEN_TILE) {
        size_t rows = MIN(PEN_TILE, region->rows - row);
        type->to_float(bytes, old, (int64_t)(rows * region->cols));
        PG_TRY(round_rows(region, old, rows, err));
        for (size_t i = 0; i < rows * region->cols; i += block, values += block, bytes += type->type_size)
            if (memcmp(old + i, values, block * sizeof *values) != 0)
                type->from_float_ref(values, bytes, type->blck_size);
    }
    return PEN_OK;
}

static pen_status read_values(const pg_region *region, void *bytes, pen_error *err) {
    bool encodes = region->root.type != GGML_TYPE_F32 && region->root.type != GGML_TYPE_I32;
    size_t count = region->rows * region->cols;
    float *values = encodes ? malloc((count + MIN(PEN_TILE, region->rows) * region->cols) * sizeof *values) : NULL;
    pen_matrix matrix = as_stored(region, encodes ? values : bytes, region->rows);
    pen_status status = matrix.data ? pen_tensor_read(region->tensor, &matrix, err) : pg_no_memory(err);
    if (status == PEN_OK && encodes)
        status = encode_changes(region, values, bytes, values + count, err);
    free(values);
    return status;
}

static pen_status exchange_foreign(pg_region *region, bool uploads, pen_error *err) {
    size_t size = ggml_nbytes(&region->root);
    void *bytes = malloc(size);
    if (!bytes)
        return pg_no_memory(err);
    ggml_backend_tensor_get(&region->root, bytes, 0, size);
    pen_status status = uploads ? write_values(region, bytes, err) : read_values(region, bytes, err);
    if (!uploads && status == PEN_OK)
        ggml_backend_tensor_set(&region->root, bytes, 0, size);
    free(bytes);
    return status;
}

pen_status pg_region_upload(pg_card *card, pg_region *region, pen_error *err) {
    if (is_foreign(card, region))
        return exchange_foreign(region, true, err);
    // The CPU may have worked in place on a graph's intermediate result, which it does without telling us.
    enum ggml_backend_buffer_usage usage = region->root.buffer->usage;
    if (region->is_dirty || (region->is_current && usage != GGML_BACKEND_BUFFER_USAGE_COMPUTE))
        return PEN_OK;
    PG_TRY(pg_fetch(card, region->root.data, ggml_nbytes(&region->root), err));
    PG_TRY(write_values(region, region->root.data, err));
    region->is_current = true;
    region->is_frozen = usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS &&
                        (region->form == PG_CONSTANT || region->form == PG_WEIGHT || region->form == PG_EXPERTS);
    if (region->is_frozen)
        pen_tensor_freeze(region->tensor);
    return PEN_OK;
}

pen_status pg_region_written(pg_card *card, pg_region *region, pen_error *err) {
    if (is_foreign(card, region))
        return exchange_foreign(region, false, err);
    size_t bytes = ggml_nbytes(&region->root);
    PG_FOR_EACH (pg_region, other, card->regions)
        if (other->is_current && pg_overlaps(&other->root, region->root.data, bytes))
            other->is_current = other->is_dirty = false;
    region->is_current = true;
    region->is_dirty = region->tensor;
    return PEN_OK;
}

pen_status pg_fetch(pg_card *card, const void *start, size_t bytes, pen_error *err) {
    PG_FOR_EACH (pg_region, region, card->regions)
        if (region->is_dirty && pg_overlaps(&region->root, start, bytes)) {
            PG_TRY(read_values(region, region->root.data, err));
            region->is_dirty = false;
        }
    return PEN_OK;
}

pen_status pg_invalidate(pg_card *card, const void *start, size_t bytes, pen_error *err) {
    PG_FOR_EACH (pg_region, region, card->regions) {
        if (!region->is_current || !pg_overlaps(&region->root, start, bytes))
            continue;
        uintptr_t first = (uintptr_t)region->root.data;
        if (region->is_dirty &&
            (first < (uintptr_t)start || first + ggml_nbytes(&region->root) > (uintptr_t)start + bytes))
            PG_TRY(read_values(region, region->root.data, err));
        region->is_current = region->is_dirty = false;
    }
    return PEN_OK;
}

void pg_collect_regions(pg_card *card) {
    for (size_t i = card->regions.count; i--;) {
        const pg_region *region = card->regions.items[i];
        if (!region->is_current && !region->users) {
            pen_tensor_free(region->tensor);
            free(pg_list_take(&card->regions, i));
        }
    }
}
