#include "emulator/tile/array.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/error.h"
#include "emulator/tile/registers.h"

enum {
    HUGE_PAGE_BYTES = 2 << 20,
    // Tiles use the same addresses, which must not all fall in the same sets of the host's caches.
    L1_STRIDE = PEN_L1_BYTES + 37 * 1024 + 64,
};

// Where the next part of the mapping starts.
static uint8_t *carve(uint8_t **cursor, size_t bytes) {
    uint8_t *start = *cursor + -(uintptr_t)*cursor % HUGE_PAGE_BYTES;
    *cursor = start + bytes;
    return start;
}

// One sparse mapping holds the decoded code, L1 and the coprocessors. Only what is touched takes memory.
pen_status pen_tile_array_open(pen_tile_array *array, pen_emu_bus *bus, pen_error *err) {
    const size_t l1_bytes = (size_t)PEN_TILES * L1_STRIDE, tensix_bytes = PEN_TILES * pen_tensix_bytes();
    const size_t bytes = sizeof(pen_code_arena) + l1_bytes + tensix_bytes + (size_t)4 * HUGE_PAGE_BYTES;
    uint8_t *cursor = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (cursor == MAP_FAILED)
        return pen_fail(err, PEN_ERR_MEMORY, "cannot reserve %zu MiB of address space for the emulated chip: %s",
                        bytes >> 20, strerror(errno));
    madvise(cursor, bytes, MADV_NOHUGEPAGE);
    array->bus = bus;
    array->mapping = cursor;
    array->mapped_bytes = bytes;
    pen_code_cache_open(&array->code, (pen_code_arena *)carve(&cursor, sizeof(pen_code_arena)), &pen_tile_core_port);
    uint8_t *l1 = carve(&cursor, l1_bytes);
    array->next_tensix = carve(&cursor, tensix_bytes);
    madvise(array->next_tensix, pen_round_up(tensix_bytes, HUGE_PAGE_BYTES), MADV_HUGEPAGE);
    for (unsigned row = 0; row < PEN_GRID_ROWS; row++) {
        PEN_FOR_EACH_BIT (x, bus->board.tensix_xs) {
            unsigned index = pen_tile_index(x, row);
            pen_grid_xy noc0 = {(uint8_t)x, (uint8_t)(row + PEN_GRID_FIRST_ROW_Y)};
            pen_tile_init(&array->tiles[index], array, noc0, l1 + (size_t)index * L1_STRIDE);
        }
    }
    pen_tile_array_attach(array);
    return PEN_OK;
}

void pen_tile_array_close(pen_tile_array *array) {
    if (!array->mapping)
        return;
    pen_code_cache_close(&array->code);
    munmap(array->mapping, array->mapped_bytes);
}

static void forget_code(pen_tile_array *array) {
    for (pen_tile *tile = array->tiles; tile < array->tiles + PEN_TILES; tile++) {
        pen_code_written(&tile->code, 0, PEN_L1_BYTES);
        pen_code_expect_new(&tile->code);
        memset(tile->shown, 0, sizeof tile->shown);
    }
    pen_code_cache_clear(&array->code);
}

void pen_tile_array_make_room_for_code(pen_tile_array *array) {
    if (pen_code_cache_is_full(&array->code))
        forget_code(array);
}

void pen_tile_array_follow_observers(pen_tile_array *array) {
    pen_translator *translator = &array->code.translator;
    translator->observed = array->bus->skips_repeats && translator->text;
    if (array->code.count)
        forget_code(array);
    for (pen_tile *tile = array->tiles; tile < array->tiles + PEN_TILES; tile++)
        if (tile->tensix)
            pen_tensix_reconnect(tile->tensix, pen_tile_tensix_port(tile));
}

size_t pen_tile_array_list_cores(const pen_tile_array *array, pen_emu_core_state *states, size_t capacity) {
    size_t count = 0;
    for (const pen_tile *tile = array->tiles; tile < array->tiles + PEN_TILES; tile++) {
        PEN_FOR_EACH_BIT (risc, tile->live) {
            if (count < capacity)
                pen_tile_describe_core(tile, risc, &states[count]);
            count++;
        }
    }
    return count;
}
