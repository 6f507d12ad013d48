#include "runtime/kernel.h"

#include <string.h>

#include "base/arith.h"
#include "runtime/firmware.h"

enum { CODE_ALIGN = 64, CODE_BYTES = PEN_BUFFER_ADDRESS - PEN_CODE_ADDRESS };

static pen_status read_entries(pen_kernel *kernel, pen_error *err) {
    pen_code code;
    PEN_TRY(pen_image_place(&kernel->image, 0, &code, err));
    bool valid = code.size >= sizeof kernel->entries;
    if (valid)
        memcpy(kernel->entries, code.bytes, sizeof kernel->entries);
    free(code.bytes);
    uint32_t any = 0;
    for (uint32_t risc = 0; risc < PEN_RISC_COUNT; risc++) {
        valid &= kernel->entries[risc] < code.size && kernel->entries[risc] % 4 == 0;
        any |= kernel->entries[risc];
    }
    if (!valid || !any)
        return pen_fail(err, PEN_ERR_FORMAT, "%s has no PEN_READER, PEN_COMPUTE or PEN_WRITER function",
                        kernel->image.name);
    if (code.size > CODE_BYTES)
        return pen_fail(err, PEN_ERR_RANGE, "%s has %u bytes of code, and L1 has room for %d", kernel->image.name,
                        code.size, CODE_BYTES);
    kernel->size = pen_round_up(code.size, CODE_ALIGN);
    return PEN_OK;
}

// Takes over `copy`, even when it fails.
static pen_status create(pen_device *device, pen_image image, void *copy, pen_kernel **kernel, pen_error *err) {
    pen_kernel *created = malloc(sizeof *created);
    if (!created) {
        free(copy);
        return pen_fail_no_memory(err);
    }
    *created = (pen_kernel){.device = pen_device_hold(device), .references = 1, .image = image, .copy = copy};
    pen_status status = read_entries(created, err);
    if (status == PEN_OK)
        *kernel = created;
    else
        pen_kernel_free(created);
    return status;
}

pen_status pen_kernel_load(pen_device *device, const char *name, const void *elf, size_t bytes, pen_kernel **kernel,
                           pen_error *err) {
    PEN_TRY(pen_device_check(device, err));
    size_t name_bytes = strlen(name) + 1;
    uint8_t *copy = malloc(bytes + name_bytes);
    if (!copy)
        return pen_fail_no_memory(err);
    memcpy(copy, elf, bytes);
    return create(device, (pen_image){memcpy(copy + bytes, name, name_bytes), copy, copy + bytes}, copy, kernel, err);
}

pen_status pen_kernel_built_in(pen_device *device, const pen_image *image, pen_kernel **kernel, pen_error *err) {
    PEN_TRY(pen_device_check(device, err));
    for (size_t i = 0; i < device->built_in.count; i++)
        if (device->built_in.items[i]->image.start == image->start) {
            *kernel = device->built_in.items[i];
            return PEN_OK;
        }
    if (!PEN_ARRAY_GROW(&device->built_in))
        return pen_fail_no_memory(err);
    PEN_TRY(create(device, *image, NULL, kernel, err));
    device->built_in.items[device->built_in.count++] = *kernel;
    return PEN_OK;
}

pen_kernel *pen_kernel_hold(pen_kernel *kernel) {
    kernel->references++;
    return kernel;
}

void pen_kernel_free(pen_kernel *kernel) {
    if (!kernel || --kernel->references)
        return;
    pen_device_let_go(kernel->device);
    free(kernel->copy);
    free(kernel);
}

static void begin_epoch(pen_device *device) {
    device->code_epoch++;
    device->code_end = PEN_CODE_ADDRESS;
}

pen_status pen_code_area_init(pen_device *device, pen_error *err) {
    begin_epoch(device);
    pen_step step = {.cores = {0, 0, device->info.columns, device->info.rows},
                     .flags = PEN_STEP_INVALIDATE_CODE,
                     .bytes = offsetof(pen_step, rings)};
    PEN_TRY(pen_heap_take(&device->heap, sizeof step, &device->invalidation_step, err));
    return pen_dram_write(device->chip, 0, device->invalidation_step.address, &step, sizeof step, err);
}

static pen_status place(pen_device *device, pen_kernel *kernel, pen_error *err) {
    pen_code code;
    PEN_TRY(pen_image_place(&kernel->image, device->code_end, &code, err));
    device->code_changed = true;
    pen_status status = pen_device_broadcast(device, device->code_end, code.bytes, code.size, err);
    free(code.bytes);
    PEN_TRY(status);
    kernel->address = device->code_end;
    kernel->epoch = device->code_epoch;
    device->code_end += kernel->size;
    return PEN_OK;
}

pen_status pen_code_area_load(pen_device *device, pen_kernel *const *kernels, size_t count, pen_error *err) {
    size_t all = 0, missing = 0;
    for (size_t i = 0; i < count; i++) {
        all += kernels[i]->size;
        missing += kernels[i]->epoch == device->code_epoch ? 0 : kernels[i]->size;
    }
    if (all > CODE_BYTES)
        return pen_fail(err, PEN_ERR_RANGE, "the program's %zu kernels have %zu bytes of code, and L1 has room for %d",
                        count, all, CODE_BYTES);
    if (device->code_end + missing > PEN_BUFFER_ADDRESS)
        begin_epoch(device);
    for (size_t i = 0; i < count; i++)
        if (kernels[i]->epoch != device->code_epoch)
            PEN_TRY(place(device, kernels[i], err));
    if (device->code_changed) {
        uint32_t failed_step;
        pen_submission invalidation = {.address = device->invalidation_step.address, .steps = 1};
        PEN_TRY(pen_firmware_run(device, &invalidation, &failed_step, err));
        device->code_changed = false;
    }
    return PEN_OK;
}
