#include "runtime/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arith.h"
#include "runtime/audit.h"
#include "runtime/elf_tables.h"
#include "runtime/firmware.h"

enum { CODE_ALIGN = 64, MAX_FILE_BYTES = 64 << 20 };

static pen_status read_callers_kernel(pen_kernel *kernel, pen_error *err) {
    PEN_TRY(pen_image_read_kernel(&kernel->image, &kernel->header, &kernel->size, err));
    PEN_TRY(pen_audit_kernel(&kernel->image, &kernel->header, err));
    pen_symbols symbols = pen_image_symbols(&kernel->image);
    kernel->is_guarded = kernel->header.traits & PEN_KERNEL_ALL_FORMATS &&
                         !pen_symbol_named(&symbols, "pen_has_stand_ins", &(pen_symbol){0});
    return pen_signature_read(&kernel->image, &kernel->header, &kernel->signature, err);
}

// Takes over `copy`, even when it fails.
static pen_status create(pen_device *device, pen_image image, void *copy, pen_kernel **kernel, pen_error *err) {
    pen_kernel *created = malloc(sizeof *created);
    if (!created) {
        free(copy);
        return pen_fail_no_memory(err);
    }
    *created = (pen_kernel){.device = pen_device_hold(device), .references = 1, .image = image, .copy = copy};
    pen_status status =
        copy ? read_callers_kernel(created, err) : pen_image_read_kernel(&image, &created->header, &created->size, err);
    created->size = pen_round_up(created->size, CODE_ALIGN);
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

static pen_status cannot_read(const char *path, pen_error *err) {
    return pen_fail(err, PEN_ERR_IO, "cannot read %s: %s", path, strerror(errno));
}

static pen_status load_file(pen_device *device, const char *path, int file, pen_kernel **kernel, pen_error *err) {
    struct stat facts;
    if (fstat(file, &facts) != 0 || !S_ISREG(facts.st_mode) || facts.st_size > MAX_FILE_BYTES)
        return pen_fail(err, PEN_ERR_FORMAT, "%s is not a regular file of at most 64 MiB", path);
    void *elf = malloc(facts.st_size + 1);
    if (!elf)
        return pen_fail_no_memory(err);
    ssize_t bytes = read(file, elf, facts.st_size);
    pen_status status = bytes < 0 ? cannot_read(path, err) : pen_kernel_load(device, path, elf, bytes, kernel, err);
    free(elf);
    return status;
}

pen_status pen_kernel_open(pen_device *device, const char *path, pen_kernel **kernel, pen_error *err) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return cannot_read(path, err);
    pen_status status = load_file(device, path, file, kernel, err);
    close(file);
    return status;
}

pen_status pen_kernel_check(const char *name, const void *elf, size_t bytes, pen_error *err) {
    pen_kernel kernel = {.image = {name, elf, (const uint8_t *)elf + bytes}};
    pen_status status = read_callers_kernel(&kernel, err);
    free(kernel.signature.members.items);
    return status;
}

bool pen_kernel_arguments(const pen_kernel *kernel, const pen_argument **members, size_t *count) {
    *members = kernel->signature.members.items;
    *count = kernel->signature.members.count;
    return kernel->signature.is_known && !kernel->signature.is_open;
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
    free(kernel->signature.members.items);
    free(kernel->copy);
    free(kernel);
}

pen_status pen_code_area_init(pen_device *device, pen_error *err) {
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
    if (!device->booted)
        PEN_TRY(pen_firmware_boot(device, err));
    size_t all = 0, missing = 0;
    for (size_t i = 0; i < count; i++) {
        all += kernels[i]->size;
        missing += kernels[i]->epoch == device->code_epoch ? 0 : kernels[i]->size;
    }
    if (all > PEN_CODE_BYTES)
        return pen_fail(err, PEN_ERR_RANGE, "the program's %zu kernels have %zu bytes of code, and L1 has room for %d",
                        count, all, PEN_CODE_BYTES);
    if (device->code_end + missing > PEN_CODE_END)
        pen_device_forget_code(device);
    for (size_t i = 0; i < count; i++)
        if (kernels[i]->epoch != device->code_epoch)
            PEN_TRY(place(device, kernels[i], err));
    if (device->code_changed) {
        pen_submission invalidation = {.address = device->invalidation_step.address, .steps = 1};
        PEN_TRY(pen_firmware_run(device, &invalidation, err));
        device->code_changed = false;
    }
    return PEN_OK;
}
