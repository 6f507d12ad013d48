#include "runtime/relay.h"

#include "base/arith.h"
#include "runtime/run.h"

extern const pen_image pen_image_relay;

enum {
    TABLE_BYTES = PEN_RELAY_MAX_PIECES * sizeof(pen_relay_piece),
    PINNED_BYTES = 2 << 20, // one huge page, which is all that a host with no IOMMU can pin
    // The host writes a card hundreds of times as fast as it reads it, so a kernel's launch pays off that much later.
    LEAST_PUSHED_BYTES = 16 << 10,
    LEAST_PULLED_BYTES = 256 << 10,
    MOST_TILES = 4, // each has one piece under way, and all share the one link
};

// A device that refuses is not asked again.
static bool have_pinned_buffer(pen_device *device) {
    if (!device->pinning_tried)
        pen_host_alloc(device->chip, PINNED_BYTES, &device->pinned, NULL);
    device->pinning_tried = true;
    return device->pinned.data != NULL;
}

pen_status pen_relay_open(pen_device *device, bool to_device, uint64_t bytes, pen_relay *relay, pen_error *err) {
    // While a program runs, the kernel would have to wait for it. The host's own writes need not.
    bool pinned = bytes >= (to_device ? LEAST_PULLED_BYTES : LEAST_PUSHED_BYTES) && !(to_device && device->run) &&
                  have_pinned_buffer(device);
    uint32_t capacity = pinned ? PINNED_BYTES : TABLE_BYTES + PEN_RELAY_PIECE_BYTES;
    uint8_t *buffer = pinned ? device->pinned.data : malloc(capacity);
    *relay = (pen_relay){device, to_device, pinned, buffer, capacity, .used = TABLE_BYTES};
    // A forked child does not have a card's pinned buffer.
    return buffer ? pen_chip_check_process(device->chip, err) : pen_fail_no_memory(err);
}

void pen_relay_close(pen_relay *relay) {
    if (!relay->pinned)
        free(relay->buffer);
}

bool pen_relay_has_room(const pen_relay *relay, uint32_t bytes) {
    return relay->pieces < PEN_RELAY_MAX_PIECES && bytes <= relay->capacity - relay->used;
}

uint8_t *pen_relay_add(pen_relay *relay, uint32_t bank, uint32_t address, uint32_t bytes) {
    uint32_t offset = relay->used;
    ((pen_relay_piece *)relay->buffer)[relay->pieces++] = (pen_relay_piece){bank, address, offset, bytes};
    relay->used += pen_round_up(bytes, PEN_NOC_DRAM_READ_ALIGN);
    return relay->buffer + offset;
}

static pen_xy pool_tile(const pen_chip_info *info, uint32_t index) {
    return (pen_xy){info->column_x[pen_pool_column(index, info->rows, info->columns)],
                    info->row_y[pen_pool_row(index, info->rows)]};
}

static pen_status move_by_windows(const pen_relay *relay, pen_error *err) {
    const pen_relay_piece *table = (const pen_relay_piece *)relay->buffer;
    pen_chip *chip = relay->device->chip;
    for (const pen_relay_piece *piece = table; piece < table + relay->pieces; piece++) {
        uint8_t *data = relay->buffer + piece->offset;
        if (piece->bank < PEN_FIRST_L1_BANK) {
            PEN_TRY(relay->to_device ? pen_dram_write(chip, piece->bank, piece->address, data, piece->bytes, err)
                                     : pen_dram_read(chip, piece->bank, piece->address, data, piece->bytes, err));
        } else {
            pen_xy tile = pool_tile(&relay->device->info, piece->bank - PEN_FIRST_L1_BANK);
            PEN_TRY(relay->to_device ? pen_l1_write(chip, tile, piece->address, data, piece->bytes, err)
                                     : pen_l1_read(chip, tile, piece->address, data, piece->bytes, err));
        }
    }
    return PEN_OK;
}

static pen_status launch(const pen_relay *relay, pen_steps *steps, pen_error *err) {
    pen_device *device = relay->device;
    const pen_host_buffer *host = &device->pinned;
    pen_relay_args args = {PEN_NOC_XY(host->tile.x, host->tile.y), (uint32_t)host->noc_address,
                           (uint32_t)(host->noc_address >> 32), relay->pieces, relay->to_device};
    pen_layout words = pen_layout_of(PEN_UINT32, PEN_TILE);
    pen_launch step = {.cores = {0, 0, 1, PEN_MIN(relay->pieces, MOST_TILES)},
                       .buffers = {[PEN_RELAY_TABLE] = {words, TABLE_BYTES / PEN_LAYOUT_BYTES(words), 1},
                                   [PEN_RELAY_DATA] = {words, PEN_RELAY_PIECE_BYTES / PEN_LAYOUT_BYTES(words), 1}},
                       .arguments = &args,
                       .argument_bytes = sizeof args};
    PEN_TRY(pen_kernel_built_in(device, &pen_image_relay, &step.kernel, err));
    PEN_TRY(pen_steps_add(steps, &step, err));
    return pen_steps_run(steps, err);
}

static pen_status move_by_kernel(const pen_relay *relay, pen_error *err) {
    pen_steps steps;
    pen_steps_init(&steps, relay->device);
    pen_device_finish(relay->device); // so that its time is not counted as the transfer's
    relay->device->profiler.in_transfer = true;
    pen_status status = launch(relay, &steps, err);
    relay->device->profiler.in_transfer = false;
    pen_steps_destroy(&steps);
    return status == PEN_ERR_MEMORY ? move_by_windows(relay, err) : status; // DRAM is too full even for one step
}

pen_status pen_relay_run(pen_relay *relay, pen_error *err) {
    pen_status status = relay->pinned && relay->pieces ? move_by_kernel(relay, err) : move_by_windows(relay, err);
    relay->pieces = 0;
    relay->used = TABLE_BYTES;
    return status;
}
