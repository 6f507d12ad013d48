#include "region.h"

enum {
    CHUNK_ROWS = 8 * PEN_TILE, // converted at a time
    BFP8_MOST_BITS = 7,        // for each value of a type, with its scales, that BFP8 is no coarser than
};

bool pg_type_is_float(enum ggml_type type) {
    return type == GGML_TYPE_F32 || ggml_get_type_traits(type)->to_float;
}

// A block's scale is a power of two, which costs up to a bit. So BFP8 is coarser than Q8_0, and BFP4 than Q4_0.
pen_format pg_weight_format(enum ggml_type type) {
    if (!ggml_is_quantized(type))
        return type == GGML_TYPE_BF16 ? PEN_BF16 : PEN_FP32;
    return ggml_type_size(type) * CHAR_BIT <= (size_t)ggml_blck_size(type) * BFP8_MOST_BITS ? PEN_BFP8 : PEN_BF16;
}

static void drop_host_copy(pg_region *region) {
    free(region->host);
    region->host = NULL;
}

static void make_live(pg_region *region) {
    if (region->live)
        return;
    PG_FOR_EACH (pg_region, other, region->space->regions)
        if (other->address < region->address + region->bytes && region->address < other->address + other->bytes)
            other->live = false;
    region->live = true;
}

static bool is_alike(const pg_region *a, const pg_region *b) {
    return a->address == b->address && a->bytes == b->bytes && a->cols == b->cols && a->type == b->type &&
           a->is_result == b->is_result && (!a->is_result || a->form == b->form);
}

// `wanted` has the columns, the form and whether it is a result.
static pen_status claim(const ggml_tensor *tensor, pg_region wanted, pg_region **region, pen_error *err) {
    wanted.space = tensor->buffer->context;
    wanted.address = (uintptr_t)tensor->data;
    wanted.bytes = ggml_nbytes(tensor);
    wanted.type = tensor->type;
    wanted.rows = wanted.bytes / ggml_row_size(wanted.type, (int64_t)wanted.cols);
    pg_region *found = NULL;
    PG_FOR_EACH (pg_region, other, wanted.space->regions)
        if (is_alike(other, &wanted))
            found = other;
    if (!found) {
        if (!(found = malloc(sizeof *found)) || pg_list_add(&wanted.space->regions, found, err) != PEN_OK) {
            free(found);
            return pg_no_memory(err);
        }
        *found = wanted;
    }
    make_live(found);
    *region = found;
    return PEN_OK;
}

pen_status pg_region_for_input(const ggml_tensor *tensor, pg_region **region, pen_error *err) {
    size_t cols = ggml_is_contiguous(tensor)
                      ? (size_t)tensor->ne[0]
                      : ggml_nbytes(tensor) / ggml_type_size(tensor->type) * ggml_blck_size(tensor->type);
    PG_TRY(claim(tensor, (pg_region){.cols = cols}, region, err));
    drop_host_copy(*region);
    (*region)->uploaded = false;
    return PEN_OK;
}

pen_status pg_region_find(const ggml_tensor *tensor, pg_region **region, pen_error *err) {
    const pg_space *space = pg_root(tensor)->buffer->context;
    uintptr_t first = (uintptr_t)tensor->data, end = first + ggml_nbytes(tensor);
    PG_FOR_EACH (pg_region, held, space->regions)
        if (held->live && held->type == tensor->type && held->address <= first && end <= held->address + held->bytes) {
            *region = held;
            return PEN_OK;
        }
    return pg_region_for_input(pg_root(tensor), region, err);
}

static pen_status create_tensor(pg_region *region, pg_form form, pen_error *err) {
    if (region->tensor)
        return PEN_OK;
    pen_tensor_spec spec = {PEN_SHAPE(region->rows, region->cols),
                            form == PG_PLAIN && region->type != GGML_TYPE_BF16 ? PEN_FP32 : PEN_BF16,
                            form == PG_CACHE ? PEN_STORE_TILE_ROWS : PEN_STORE_AUTO};
    if (form == PG_WEIGHT)
        spec = (pen_tensor_spec){PEN_SHAPE(region->cols, region->rows), pg_weight_format(region->type),
                                 PEN_STORE_TILE_COLUMNS};
    region->form = form;
    return pen_tensor_create(region->space->device, &spec, &region->tensor, err);
}

pen_status pg_region_for_result(const ggml_tensor *tensor, size_t cols, pg_form form, pg_region **region,
                                pen_error *err) {
    PG_TRY(claim(pg_root(tensor), (pg_region){.cols = cols, .form = form, .is_result = true}, region, err));
    return create_tensor(*region, form, err);
}

// Rows of the region on the host, as its tensor has them.
static pen_matrix as_stored(const pg_region *region, float *values, size_t rows) {
    ptrdiff_t cols = (ptrdiff_t)region->cols;
    return region->form == PG_WEIGHT ? (pen_matrix){values, PEN_FP32, region->cols, rows, 1, cols}
                                     : (pen_matrix){values, PEN_FP32, rows, region->cols, cols, 1};
}

static pen_status upload_rows(pg_region *region, size_t first, size_t rows, float *values, pen_error *err) {
    size_t count = rows * region->cols;
    if (region->host) {
        const uint8_t *bytes = region->host + first * ggml_row_size(region->type, (int64_t)region->cols);
        if (region->type == GGML_TYPE_F32)
            memcpy(values, bytes, count * sizeof *values);
        else
            ggml_get_type_traits(region->type)->to_float(bytes, values, (int64_t)count);
    }
    pen_matrix matrix = as_stored(region, values, rows);
    bool transposed = region->form == PG_WEIGHT;
    return pen_tensor_write_at(region->tensor, transposed ? 0 : first, transposed ? first : 0, &matrix, err);
}

pen_status pg_region_upload(pg_region *region, pg_form form, pen_error *err) {
    if (region->uploaded)
        return PEN_OK;
    PG_TRY(create_tensor(region, form, err));
    if (region->space->blank) // only zero bytes are the same value in every type
        PG_TRY(pg_region_download(region, err));
    float *values = calloc(MIN(region->rows, CHUNK_ROWS) * region->cols, sizeof *values);
    pen_status status = values ? PEN_OK : pg_no_memory(err);
    for (size_t row = 0; status == PEN_OK && row < region->rows; row += CHUNK_ROWS)
        status = upload_rows(region, row, MIN(CHUNK_ROWS, region->rows - row), values, err);
    free(values);
    region->uploaded = status == PEN_OK;
    if (region->uploaded && region->form == PG_WEIGHT)
        drop_host_copy(region);
    return status;
}

static pen_status read_values(const pg_region *region, uint8_t *bytes, pen_error *err) {
    ggml_from_float_t encode = ggml_get_type_traits(region->type)->from_float_ref;
    bool is_fp32 = region->type == GGML_TYPE_F32;
    if (!is_fp32 && !encode)
        return pg_fail(err, PEN_ERR_UNSUPPORTED, "weights cannot be turned back into %s", ggml_type_name(region->type));
    size_t count = region->rows * region->cols;
    float *values = is_fp32 ? (float *)bytes : malloc(count * sizeof *values);
    if (!values)
        return pg_no_memory(err);
    pen_matrix matrix = as_stored(region, values, region->rows);
    pen_status status = pen_tensor_read(region->tensor, &matrix, err);
    if (is_fp32)
        return status;
    if (status == PEN_OK)
        encode(values, bytes, (int64_t)count);
    free(values);
    return status;
}

pen_status pg_region_download(pg_region *region, pen_error *err) {
    if (region->host)
        return PEN_OK;
    if (!(region->host = malloc(region->bytes)))
        return pg_no_memory(err);
    if (!region->uploaded) {
        memset(region->host, region->space->blank, region->bytes);
        return PEN_OK;
    }
    pen_status status = read_values(region, region->host, err);
    if (status != PEN_OK)
        drop_host_copy(region);
    return status;
}

void pg_region_written(pg_region *region) {
    make_live(region);
    drop_host_copy(region);
    region->uploaded = true;
}

void pg_space_clear(pg_space *space, uint8_t blank) {
    space->blank = blank;
    PG_FOR_EACH (pg_region, region, space->regions) {
        drop_host_copy(region);
        region->uploaded = false;
    }
}

void pg_space_collect(pg_space *space) {
    size_t kept = 0;
    PG_FOR_EACH (pg_region, region, space->regions) {
        if (region->live || region->users) {
            space->regions.items[kept++] = region;
            continue;
        }
        pen_tensor_free(region->tensor);
        free(region->host);
        free(region);
    }
    space->regions.count = kept;
}
