#include "runtime/quantized.h"

#include "base/arith.h"
#include "runtime/relay.h"

enum { MOST_ROWS = 1 << 24 }; // so that the bytes of a column of tiles fit a word

pen_status pen_quantized_lay_out(pen_tensor_spec *spec, pen_tiles *tiles, pen_error *err) {
    const char *name = pen_format_name(spec->format);
    size_t block = pen_block_values(spec->format);
    if (spec->rank < 2 || !pen_spec_values(spec) || tiles->rows % block || tiles->rows > MOST_ROWS)
        return pen_fail(err, PEN_ERR_ARGUMENT,
                        "a %s tensor is matrices whose rows number a multiple of %zu, up to 2^24; %s is not", name,
                        block, pen_spec_shape_text(spec).text);
    if ((spec->order != PEN_STORE_AUTO && spec->order != PEN_STORE_TILE_COLUMNS) || spec->memory != PEN_IN_DRAM)
        return pen_fail(err, PEN_ERR_ARGUMENT, "a %s tensor is stored only as columns of tiles, in DRAM", name);
    spec->order = PEN_STORE_TILE_COLUMNS;
    uint32_t index = spec->format - PEN_Q4_0;
    uint32_t chunk_bytes = pen_chunk_bytes(pen_quantized_kind_of(index), PEN_CHUNK_TILES);
    tiles->layout = PEN_QUANTIZED_LAYOUT(index, chunk_bytes / PEN_CHUNK_TILES);
    tiles->by_column = true;
    tiles->strip_pages = tiles->batches;
    return PEN_OK;
}

uint64_t pen_quantized_bank_bytes(const pen_tiles *tiles, uint32_t banks) {
    uint64_t columns = pen_ceil_div(pen_tiles_across(tiles), banks) * tiles->batches;
    uint64_t column_bytes = pen_column_bytes(tiles->layout, pen_tiles_down(tiles));
    return PEN_MIN(columns, UINT64_MAX / 2 / column_bytes) * column_bytes;
}

// In the file, of so many values down a column.
static size_t file_bytes(const pen_tensor *tensor, size_t values) {
    return values / pen_block_values(tensor->spec.format) * pen_block_bytes(tensor->spec.format);
}

pen_status pen_quantized_check_columns(const pen_tensor *tensor, size_t matrix, size_t first, const uint8_t *blocks,
                                       size_t count, pen_error *err) {
    const pen_tiles *tiles = &tensor->tiles;
    if (!pen_tensor_is_quantized(tensor) || !blocks)
        return pen_fail(err, PEN_ERR_ARGUMENT, "writing blocks takes data and a quantized tensor; this one is %s",
                        pen_format_name(tensor->spec.format));
    if (matrix >= tiles->batches || first % PEN_TILE || first > tiles->cols || count > tiles->cols - first)
        return pen_fail(err, PEN_ERR_RANGE,
                        "%zu columns from %zu of matrix %zu do not start at a tile's edge within a %s tensor", count,
                        first, matrix, pen_tensor_shape_text(tensor).text);
    if (count % PEN_TILE && first + count < tiles->cols)
        return pen_fail(err, PEN_ERR_RANGE,
                        "%zu columns from %zu of a %s tensor end inside a tile, whose other columns would be lost",
                        count, first, pen_tensor_shape_text(tensor).text);
    for (size_t i = 0; i < count; i++) {
        pen_status status =
            pen_check_blocks(blocks + i * file_bytes(tensor, tiles->rows), tensor->spec.format, tiles->rows, err);
        if (status != PEN_OK)
            pen_error_prefix(err, "column %zu", first + i);
        PEN_TRY(status);
    }
    return PEN_OK;
}

// `blocks` is the chunk's part of its first column. Columns from `count` on hold zeros.
static void make_chunk(const pen_tensor *tensor, const uint8_t *blocks, size_t count, uint32_t tiles, uint8_t *chunk) {
    static const uint8_t zeros[2 * PEN_LARGE_BLOCK];
    pen_format format = tensor->spec.format;
    pen_simd_level level = pen_simd_best();
    size_t stride = file_bytes(tensor, tensor->tiles.rows), parsed = tiles * PEN_TILE / pen_block_values(format);
    pen_block_fields columns[PEN_TILE] = {0};
    for (size_t i = 0; i < PEN_TILE; i++)
        PEN_SIMD_PICK(pen_quantized, level)
            ->parse[format - PEN_Q4_0](i < count ? blocks + i * stride : zeros, parsed, &columns[i]);
    PEN_SIMD_PICK(pen_chunk, level)->arrange(pen_quantized_kind_of(tensor->tiles.layout), columns, tiles, chunk);
}

// One column of tiles, in pieces of whole chunks.
static pen_status add_strip(pen_relay *relay, const pen_tensor *tensor, pen_place place, const uint8_t *blocks,
                            size_t count, pen_error *err) {
    pen_layout layout = tensor->tiles.layout;
    uint32_t most = PEN_RELAY_PIECE_BYTES / pen_column_bytes(layout, PEN_CHUNK_TILES) * PEN_CHUNK_TILES;
    for (uint32_t first = 0; first < place.run; first += most) {
        uint32_t tiles = PEN_MIN(most, place.run - first), bytes = pen_column_bytes(layout, tiles);
        if (!pen_relay_has_room(relay, bytes))
            PEN_TRY(pen_relay_run(relay, err));
        uint8_t *piece = pen_relay_add(relay, place.bank, place.address + pen_column_bytes(layout, first), bytes);
        for (uint32_t done = 0; done < tiles; done += PEN_CHUNK_TILES)
            make_chunk(tensor, blocks + file_bytes(tensor, (size_t)(first + done) * PEN_TILE), count,
                       PEN_MIN(tiles - done, PEN_CHUNK_TILES), piece + pen_column_bytes(layout, done));
    }
    return PEN_OK;
}

pen_status pen_quantized_write_columns(const pen_tensor *tensor, size_t matrix, size_t first, const uint8_t *blocks,
                                       size_t count, pen_error *err) {
    const pen_tiles *tiles = &tensor->tiles;
    uint64_t bytes = pen_ceil_div(count, PEN_TILE) * pen_column_bytes(tiles->layout, pen_tiles_down(tiles));
    pen_relay relay;
    pen_status status = pen_relay_open(tensor->device, true, bytes, &relay, err);
    for (size_t done = 0; status == PEN_OK && done < count; done += PEN_TILE) {
        pen_place place = pen_quantized_locate(tiles, tensor->device->info.banks, matrix, (first + done) / PEN_TILE);
        status = add_strip(&relay, tensor, place, blocks + done * file_bytes(tensor, tiles->rows), count - done, err);
    }
    if (status == PEN_OK)
        status = pen_relay_run(&relay, err);
    pen_relay_close(&relay);
    return status;
}
