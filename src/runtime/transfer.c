// Moving values between host matrices and tensors, in batches of runs of tiles.
#include <string.h>

#include "base/arith.h"
#include "runtime/quantized.h"
#include "runtime/relay.h"
#include "runtime/run.h"

// Tiles that lie together in DRAM, and their values on the host.
typedef struct {
    pen_matrix values;
    size_t row, col; // of the first value
    uint8_t *tiles;
    size_t bytes;
} tile_run;

typedef struct {
    const pen_tensor *tensor;
    bool writing;
    const uint8_t *ready; // if not NULL, the bytes of the runs to come, which need no converting
    pen_relay relay;
    tile_run runs[PEN_RELAY_MAX_PIECES]; // of the relay's batch
} transfer;

// Up to `rows` by `cols` elements from (row, col) on.
static pen_matrix part_of(const pen_matrix *matrix, size_t row, size_t col, size_t rows, size_t cols) {
    pen_matrix part = *matrix;
    ptrdiff_t offset = (ptrdiff_t)row * matrix->row_stride + (ptrdiff_t)col * matrix->col_stride;
    part.data = (uint8_t *)matrix->data + offset * (ptrdiff_t)pen_element_bytes(matrix->format);
    part.rows = PEN_MIN(rows, matrix->rows - row);
    part.cols = PEN_MIN(cols, matrix->cols - col);
    return part;
}

static pen_status convert_dense_row(const transfer *job, const pen_matrix *row, void *values, uint8_t *tiles,
                                    pen_error *err) {
    pen_format format = job->tensor->spec.format;
    return job->writing ? pen_convert(values, row->format, tiles, format, row->cols, err)
                        : pen_convert(tiles, format, values, row->format, row->cols, err);
}

static void copy_values(uint8_t *to, ptrdiff_t to_stride, const uint8_t *from, ptrdiff_t from_stride, ptrdiff_t count,
                        ptrdiff_t size) {
    for (ptrdiff_t i = 0; i < count; i++)
        memcpy(to + i * to_stride * size, from + i * from_stride * size, (size_t)size);
}

// Conversions take dense arrays, so the values pass through one.
static pen_status convert_strided_row(const transfer *job, const pen_matrix *row, uint8_t *tiles, pen_error *err) {
    ptrdiff_t count = (ptrdiff_t)row->cols, size = (ptrdiff_t)pen_element_bytes(row->format);
    uint8_t *dense = malloc((size_t)(count * size));
    if (!dense)
        return pen_fail_no_memory(err);
    if (job->writing)
        copy_values(dense, 1, row->data, row->col_stride, count, size);
    pen_status status = convert_dense_row(job, row, dense, tiles, err);
    if (status == PEN_OK && !job->writing)
        copy_values(row->data, row->col_stride, dense, 1, count, size);
    free(dense);
    return status;
}

// Tiles of one row are just its values, and then zeros.
static pen_status convert_row(const transfer *job, const pen_matrix *row, uint8_t *tiles, size_t bytes,
                              pen_error *err) {
    size_t used = row->cols * pen_element_bytes(job->tensor->spec.format);
    memset(tiles + used, 0, bytes - used);
    return row->col_stride == 1 || row->cols == 1 ? convert_dense_row(job, row, row->data, tiles, err)
                                                  : convert_strided_row(job, row, tiles, err);
}

// `bytes` is the run's size in the host's form of the format.
static pen_status convert_values(const transfer *job, const tile_run *run, size_t bytes, pen_error *err) {
    pen_matrix values = run->values;
    pen_format format = job->tensor->spec.format;
    if (job->tensor->spec.order == PEN_STORE_ROWS)
        return convert_row(job, &values, run->tiles, bytes, err);
    if (format == PEN_INT32 && values.format == PEN_INT32) // a tensor keeps two's complement, which int32 tiles do not
        format = values.format = PEN_UINT32;
    return job->writing ? pen_tilize(&values, format, run->tiles, bytes, err)
                        : pen_untilize(run->tiles, bytes, format, &values, err);
}

// A bool is a byte on the host, and a bf16 0 or 1 on the device. The bytes pass through the first half of the run.
static pen_status convert_bools(const transfer *job, const tile_run *run, pen_error *err) {
    enum { ONE_HIGH = 0x3F, ONE_LOW = 0x80 };
    uint8_t *tiles = run->tiles;
    size_t count = run->bytes / 2;
    for (size_t i = 0; !job->writing && i < count; i++)
        tiles[i] = tiles[2 * i + 1] != 0;
    PEN_TRY(convert_values(job, run, count, err));
    for (size_t i = count; job->writing && i--;) {
        bool is_true = tiles[i];
        tiles[2 * i] = is_true ? ONE_LOW : 0;
        tiles[2 * i + 1] = is_true ? ONE_HIGH : 0;
    }
    return PEN_OK;
}

// Strips of int32 tiles come as pen_tilize makes them, in sign and magnitude.
static void to_twos_complement(uint8_t *tiles, size_t bytes) {
    for (uint32_t word; bytes; bytes -= sizeof word, tiles += sizeof word) {
        memcpy(&word, tiles, sizeof word);
        word = word > INT32_MAX ? -(word & INT32_MAX) : word;
        memcpy(tiles, &word, sizeof word);
    }
}

static pen_status convert(transfer *job, const tile_run *run, pen_error *err) {
    const pen_tensor_spec *spec = &job->tensor->spec;
    if (!job->ready)
        return spec->format == PEN_BOOL ? convert_bools(job, run, err) : convert_values(job, run, run->bytes, err);
    memcpy(run->tiles, job->ready, run->bytes);
    job->ready += run->bytes;
    if (spec->format == PEN_INT32 && spec->order != PEN_STORE_ROWS)
        to_twos_complement(run->tiles, run->bytes);
    return PEN_OK;
}

static pen_status move_batch(transfer *job, pen_error *err) {
    const tile_run *end = job->runs + job->relay.pieces;
    pen_storage *storage = job->tensor->storage;
    if (!job->writing)
        PEN_TRY(pen_relay_run(&job->relay, err));
    for (const tile_run *run = job->runs; run < end; run++) {
        pen_status status = convert(job, run, err);
        if (status != PEN_OK && (run->row || run->col))
            pen_error_prefix(err, "counting from row %zu, column %zu", run->row, run->col);
        PEN_TRY(status);
        if (job->writing && !storage->kernels_may_write) {
            pen_magnitude magnitude =
                pen_tiles_magnitude(storage->tiles.layout, run->tiles, run->bytes, &storage->largest);
            storage->magnitude = PEN_MAX(storage->magnitude, magnitude);
        }
    }
    return job->writing ? pen_relay_run(&job->relay, err) : PEN_OK;
}

// Moves `matrix`, whose first element lies at the corner of a tile, strip by strip.
static pen_status move_matrix(transfer *job, uint32_t tile_row, uint32_t tile_col, const pen_matrix *matrix,
                              pen_error *err) {
    const pen_tiles *tiles = &job->tensor->tiles;
    const pen_device *device = job->tensor->device;
    size_t height = PEN_LAYOUT_HEIGHT(tiles->layout), size = PEN_LAYOUT_BYTES(tiles->layout);
    size_t down = pen_ceil_div(matrix->rows, height), across = pen_ceil_div(matrix->cols, PEN_TILE);
    size_t strips = tiles->by_column ? across : down, length = tiles->by_column ? down : across;
    for (size_t strip = 0; strip < strips; strip++)
        for (size_t along = 0, run; along < length; along += run) {
            size_t row = tiles->by_column ? along : strip, col = tiles->by_column ? strip : along;
            pen_place place = pen_tiles_locate(tiles, device->info.banks, tile_row + row, tile_col + col);
            run = PEN_MIN(PEN_MIN(place.run, length - along), PEN_RELAY_PIECE_BYTES / size);
            pen_matrix part = part_of(matrix, row * height, col * PEN_TILE, height * (tiles->by_column ? run : 1),
                                      PEN_TILE * (tiles->by_column ? 1 : run));
            if (!pen_relay_has_room(&job->relay, run * size))
                PEN_TRY(move_batch(job, err));
            tile_run *added = &job->runs[job->relay.pieces];
            *added = (tile_run){part, row * height, col * PEN_TILE, .bytes = run * size};
            added->tiles = pen_relay_add(&job->relay, place.bank, place.address, run * size);
        }
    return move_batch(job, err);
}

typedef enum { READ, WRITE, WRITE_READY } movement;

// Waits for a run that uses the tensor. A run that does not is left to go on.
static pen_status prepare(const pen_tensor *tensor, movement how, pen_error *err) {
    pen_device *device = tensor->device;
    pen_storage *storage = tensor->storage;
    PEN_TRY(pen_device_check(device, err));
    PEN_TRY(pen_tensor_settle(tensor, how != READ, err));
    if (how == READ && storage->awaited && !storage->defined)
        return pen_fail(err, PEN_ERR_ARGUMENT,
                        "a %s tensor has no values yet: the program that computes it has not run",
                        pen_tensor_shape_text(tensor).text);
    if (how != READ && storage->frozen)
        return pen_fail(err, PEN_ERR_ARGUMENT, "a %s tensor is frozen, and cannot be written",
                        pen_tensor_shape_text(tensor).text);
    PEN_TRY(pen_tensor_place(tensor, err));
    if (storage->last_run == device->runs)
        pen_device_finish(device);
    if (how == READ)
        return pen_tensor_check_outcome(tensor, err);
    storage->defined = true;
    storage->padding_is_dirty |= how == WRITE_READY && pen_tiles_have_padding(&storage->tiles);
    return PEN_OK;
}

// `matrix` holds `batches` matrices of equal height. For WRITE_READY it has the strips as its data, and no strides.
static pen_status move(const pen_tensor *tensor, movement how, uint32_t tile_row, uint32_t tile_col,
                       const pen_matrix *matrix, uint32_t batches, pen_error *err) {
    if (!matrix->data || !pen_element_bytes(matrix->format))
        return pen_fail(err, PEN_ERR_ARGUMENT, "a host matrix needs data, and a format that is not a block float");
    if (pen_tensor_is_quantized(tensor))
        return pen_fail(err, PEN_ERR_ARGUMENT,
                        "a %s tensor is written only by pen_tensor_write_blocks, and read only through pen_widen",
                        pen_format_name(tensor->spec.format));
    PEN_TRY(prepare(tensor, how, err));
    transfer *job = malloc(sizeof *job);
    if (!job)
        return pen_fail_no_memory(err);
    job->tensor = tensor;
    job->writing = how != READ;
    job->ready = how == WRITE_READY ? matrix->data : NULL;
    pen_layout layout = tensor->tiles.layout;
    size_t rows = matrix->rows / batches;
    uint64_t tiles = pen_ceil_div(rows, PEN_LAYOUT_HEIGHT(layout)) * pen_ceil_div(matrix->cols, PEN_TILE);
    pen_status status =
        pen_relay_open(tensor->device, job->writing, tiles * PEN_LAYOUT_BYTES(layout), &job->relay, err);
    for (uint32_t batch = 0; status == PEN_OK && batch < batches; batch++) {
        pen_matrix one = part_of(matrix, batch * rows, 0, rows, matrix->cols);
        status = move_matrix(job, tile_row + batch * pen_tiles_down(&tensor->tiles), tile_col, &one, err);
        if (status != PEN_OK && batches > 1)
            pen_error_prefix(err, "matrix %u of the batch", batch);
    }
    pen_relay_close(&job->relay);
    free(job);
    return status;
}

static pen_status move_whole(const pen_tensor *tensor, movement how, const pen_matrix *matrix, pen_error *err) {
    const pen_tiles *tiles = &tensor->tiles;
    if (pen_tensor_is_empty(tensor) && (!matrix->rows || !matrix->cols))
        return pen_device_check(tensor->device, err);
    if (pen_tensor_is_empty(tensor) || matrix->rows != (size_t)tiles->batches * tiles->rows ||
        matrix->cols != tiles->cols)
        return pen_fail(err, PEN_ERR_ARGUMENT, "a %zux%zu matrix does not hold a %s tensor", matrix->rows, matrix->cols,
                        pen_tensor_shape_text(tensor).text);
    return move(tensor, how, 0, 0, matrix, tiles->batches, err);
}

pen_status pen_tensor_write(pen_tensor *tensor, const pen_matrix *matrix, pen_error *err) {
    pen_magnitude *magnitude = &tensor->storage->magnitude, before = *magnitude;
    *magnitude = pen_tensor_is_whole(tensor) ? PEN_MODERATE : before;
    pen_status status = move_whole(tensor, WRITE, matrix, err);
    if (status != PEN_OK) // some of the old values may remain
        *magnitude = PEN_MAX(*magnitude, before);
    PEN_TRY(status);
    if (pen_tensor_is_whole(tensor)) {
        tensor->storage->padding_is_dirty = false;
        tensor->storage->outcome = NULL;
    }
    return PEN_OK;
}

pen_status pen_tensor_read(const pen_tensor *tensor, const pen_matrix *matrix, pen_error *err) {
    return move_whole(tensor, READ, matrix, err);
}

pen_status pen_tensor_write_at(pen_tensor *tensor, size_t row, size_t col, const pen_matrix *matrix, pen_error *err) {
    const pen_tiles *tiles = &tensor->tiles;
    size_t height = PEN_LAYOUT_HEIGHT(tiles->layout);
    if (pen_tensor_is_empty(tensor) || tiles->batches > 1 || row % height || col % PEN_TILE || row > tiles->rows ||
        col > tiles->cols || matrix->rows > tiles->rows - row || matrix->cols > tiles->cols - col)
        return pen_fail(err, PEN_ERR_RANGE,
                        "%zux%zu values at (%zu, %zu) do not lie at a tile's corner within a %s matrix", matrix->rows,
                        matrix->cols, row, col, pen_tensor_shape_text(tensor).text);
    if ((matrix->rows % height && row + matrix->rows < tiles->rows) ||
        (matrix->cols % PEN_TILE && col + matrix->cols < tiles->cols))
        return pen_fail(
            err, PEN_ERR_RANGE,
            "%zux%zu values at (%zu, %zu) of a %s matrix end inside a tile, whose other values would be lost",
            matrix->rows, matrix->cols, row, col, pen_tensor_shape_text(tensor).text);
    return move(tensor, WRITE, row / height, col / PEN_TILE, matrix, 1, err);
}

pen_status pen_tensor_write_strips(pen_tensor *tensor, size_t first, const void *strips, size_t bytes, pen_error *err) {
    const pen_tiles *tiles = &tensor->tiles;
    size_t down = pen_tiles_down(tiles), across = pen_tiles_across(tiles), each = tiles->by_column ? across : down;
    size_t strip_bytes = (tiles->by_column ? down : across) * PEN_LAYOUT_BYTES(tiles->layout);
    size_t count = bytes / strip_bytes, all = each * tiles->batches, height = PEN_LAYOUT_HEIGHT(tiles->layout);
    if (pen_tensor_is_empty(tensor) || bytes % strip_bytes || first > all || count > all - first)
        return pen_fail(err, PEN_ERR_RANGE, "%zu bytes from strip %zu are not whole strips of %zu within a %s tensor",
                        bytes, first, strip_bytes, pen_tensor_shape_text(tensor).text);
    for (size_t done = 0, run; done < count; done += run) {
        size_t matrix = (first + done) / each, strip = (first + done) % each;
        run = PEN_MIN(count - done, each - strip);
        pen_matrix area = {strips ? (uint8_t *)strips + done * strip_bytes : NULL, PEN_UINT8,
                           (tiles->by_column ? down : run) * height, (tiles->by_column ? run : across) * PEN_TILE};
        PEN_TRY(move(tensor, WRITE_READY, matrix * down + (tiles->by_column ? 0 : strip), tiles->by_column ? strip : 0,
                     &area, 1, err));
    }
    return PEN_OK;
}

pen_status pen_tensor_write_blocks(pen_tensor *tensor, size_t matrix, size_t first, const void *blocks, size_t count,
                                   pen_error *err) {
    PEN_TRY(pen_quantized_check_columns(tensor, matrix, first, blocks, count, err));
    PEN_TRY(prepare(tensor, WRITE, err));
    return pen_quantized_write_columns(tensor, matrix, first, blocks, count, err);
}
