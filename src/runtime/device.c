#include "runtime/device.h"

#include "penrose/health.h"
#include "runtime/firmware.h"
#include "runtime/run.h"

enum { DEFAULT_TIMEOUT_MS = 120000, MAX_TIMEOUT_SECONDS = 4000000 };

pen_device *pen_device_hold(pen_device *device) {
    device->references++;
    return device;
}

void pen_device_let_go(pen_device *device) {
    if (--device->references)
        return;
    pen_heap_destroy(&device->heap);
    pen_heap_destroy(&device->pool);
    free(device->built_in.items);
    free(device);
}

pen_status pen_device_check(const pen_device *device, pen_error *err) {
    return device->chip ? PEN_OK : pen_fail(err, PEN_ERR_ARGUMENT, "the device has been closed");
}

pen_status pen_device_broadcast(pen_device *device, uint32_t address, const void *data, size_t bytes, pen_error *err) {
    for (uint32_t tile = 0; tile < pen_device_tiles(device); tile++)
        PEN_TRY(pen_l1_write(device->chip, pen_device_tile(device, tile), address, data, bytes, err));
    return PEN_OK;
}

static pen_status read_timeout(uint32_t *milliseconds, pen_error *err) {
    const char *text = getenv("PENROSE_TIMEOUT");
    *milliseconds = DEFAULT_TIMEOUT_MS;
    if (!text || !*text)
        return PEN_OK;
    char *end;
    unsigned long seconds = strtoul(text, &end, 10);
    if (*end || seconds < 1 || seconds > MAX_TIMEOUT_SECONDS)
        return pen_fail(err, PEN_ERR_ARGUMENT, "PENROSE_TIMEOUT is \"%s\"; it must be whole seconds, from 1 to %d",
                        text, MAX_TIMEOUT_SECONDS);
    *milliseconds = (uint32_t)seconds * 1000;
    return PEN_OK;
}

static pen_status start(pen_device *device, const char *name, pen_error *err) {
    PEN_TRY(read_timeout(&device->timeout_ms, err));
    PEN_TRY(pen_profiler_open(&device->profiler, err));
    PEN_TRY(pen_chip_open(name, &device->chip, err));
    device->info = *pen_chip_describe(device->chip);
    PEN_TRY(pen_chip_recover(device->chip, NULL, err));
    PEN_TRY(pen_heap_init(&device->heap, "DRAM", device->info.banks, (uint32_t)device->info.bank_bytes, err));
    PEN_TRY(
        pen_heap_init(&device->pool, "L1", 1, pen_device_tiles(device) * PEN_POOL_SLOTS * PEN_POOL_SLOT_BYTES, err));
    PEN_TRY(pen_code_area_init(device, err));
    return pen_firmware_boot(device, err);
}

pen_status pen_device_open(const char *name, pen_device **device, pen_error *err) {
    pen_device *opened = calloc(1, sizeof *opened);
    if (!opened)
        return pen_fail_no_memory(err);
    pen_status status = start(pen_device_hold(opened), name, err);
    if (status == PEN_OK)
        *device = opened;
    else
        pen_device_close(opened);
    return status;
}

void pen_device_close(pen_device *device) {
    if (!device)
        return;
    if (device->chip) {
        static const volatile int cancelled = 1;
        device->cancel = &cancelled;
        pen_device_finish(device);
        pen_firmware_halt(device, NULL); // a card that has gone cannot be halted, and need not be
        pen_chip_close(device->chip);
        device->chip = NULL;
    }
    if (device->deferrals)
        device->deferrals->close(device);
    pen_profiler_close(&device->profiler);
    for (size_t i = 0; i < device->built_in.count; i++)
        pen_kernel_free(device->built_in.items[i]);
    pen_device_let_go(device);
}

const pen_chip_info *pen_device_describe(const pen_device *device) {
    return &device->info;
}

pen_chip *pen_device_chip(pen_device *device) {
    return device->chip;
}

void pen_device_set_timeout(pen_device *device, uint32_t milliseconds) {
    device->timeout_ms = milliseconds;
}

void pen_device_set_cancel(pen_device *device, const volatile int *cancel) {
    device->cancel = cancel;
}

uint64_t pen_device_free_bytes(const pen_device *device) {
    return pen_heap_free_bytes(&device->heap);
}

static pen_status find_tile(const pen_device *device, uint32_t column, uint32_t row, pen_xy *tile, pen_error *err) {
    PEN_TRY(pen_device_check(device, err));
    if (column >= device->info.columns || row >= device->info.rows)
        return pen_fail(err, PEN_ERR_RANGE, "column %u, row %u is not within the grid of %ux%u", column, row,
                        device->info.columns, device->info.rows);
    *tile = pen_device_tile(device, row * device->info.columns + column);
    return PEN_OK;
}

pen_status pen_device_mailbox_write(pen_device *device, uint32_t column, uint32_t row, uint32_t value, pen_error *err) {
    pen_xy tile;
    PEN_TRY(find_tile(device, column, row, &tile, err));
    return pen_l1_write(device->chip, tile, PEN_CONTROL_AT(host_mailbox), &value, sizeof value, err);
}

pen_status pen_device_mailbox_read(pen_device *device, uint32_t column, uint32_t row, uint32_t *value, pen_error *err) {
    pen_xy tile;
    PEN_TRY(find_tile(device, column, row, &tile, err));
    return pen_l1_read(device->chip, tile, PEN_CONTROL_AT(host_mailbox), value, sizeof *value, err);
}
