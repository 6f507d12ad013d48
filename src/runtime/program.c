#include "runtime/program.h"

#include <string.h>

#include "base/arith.h"
#include "runtime/tensor.h"

_Static_assert((int)PEN_MAX_VARIABLES == (int)PEN_VARIABLES, "the public limit is the firmware's");

enum { MAX_PAGES = 32767 }; // a buffer's counts wrap at 16 bits

pen_status pen_program_create(pen_device *device, pen_program **program, pen_error *err) {
    PEN_TRY(pen_device_check(device, err));
    pen_program *created = calloc(1, sizeof *created);
    if (!created)
        return pen_fail_no_memory(err);
    created->device = pen_device_hold(device);
    *program = created;
    return PEN_OK;
}

static void forget_upload(pen_program *program) {
    pen_heap_give_back(&program->device->heap, program->in_dram);
    program->in_dram = (pen_range){0};
    program->uploaded_epoch = 0;
}

void pen_program_clear(pen_program *program) {
    forget_upload(program);
    while (program->kernels.count)
        pen_kernel_free(program->kernels.items[--program->kernels.count]);
    while (program->tensors.count)
        pen_tensor_free(program->tensors.items[--program->tensors.count]);
    program->steps.count = 0;
}

void pen_program_free(pen_program *program) {
    if (!program)
        return;
    pen_program_clear(program);
    pen_device_let_go(program->device);
    free(program->steps.items);
    free(program->kernels.items);
    free(program->tensors.items);
    free(program);
}

pen_status pen_program_bind_to_read(pen_program *program, const pen_tensor *tensor, pen_tiles *tiles, pen_error *err) {
    if (tensor->device != program->device)
        return pen_fail(err, PEN_ERR_ARGUMENT, "a tensor is on another device than the program");
    if (!PEN_ARRAY_GROW(&program->tensors))
        return pen_fail_no_memory(err);
    program->tensors.items[program->tensors.count++] = pen_tensor_hold(tensor);
    *tiles = tensor->tiles;
    return PEN_OK;
}

pen_status pen_program_bind(pen_program *program, const pen_tensor *tensor, pen_tiles *tiles, pen_error *err) {
    pen_tensor_owner(tensor)->kernels_may_write = true;
    return pen_program_bind_to_read(program, tensor, tiles, err);
}

static pen_status place_buffers(const pen_launch *launch, pen_step *step, pen_error *err) {
    uint64_t address = PEN_BUFFER_ADDRESS;
    for (uint32_t i = 0; i < PEN_BUFFERS; i++) {
        pen_buffer buffer = launch->buffers[i];
        if (!buffer.layout && !buffer.pages)
            continue;
        if (!buffer.layout || !buffer.page_tiles || !buffer.pages || buffer.pages > MAX_PAGES)
            return pen_fail(err, PEN_ERR_ARGUMENT, "buffer %u needs a layout, a page size and 1 to %d pages", i,
                            MAX_PAGES);
        if (buffer.layout & PEN_LAYOUT_RARE && !(launch->kernel->header.traits & PEN_KERNEL_ALL_FORMATS))
            return pen_fail(
                err, PEN_ERR_UNSUPPORTED,
                "it takes only fp32, bf16, bfp8, bfp4 and uint32, and buffer %u has another format or shape", i);
        uint64_t page_bytes = (uint64_t)buffer.page_tiles * PEN_LAYOUT_BYTES(buffer.layout);
        step->rings[i] = (pen_ring){(uint32_t)address, (uint32_t)page_bytes, buffer.pages, buffer.layout};
        step->ring_count = i + 1;
        address += page_bytes * buffer.pages;
    }
    if (address > PEN_POOL_ADDRESS)
        return pen_fail(err, PEN_ERR_RANGE, "its buffers take %llu bytes, and L1 has room for %u",
                        (unsigned long long)address - PEN_BUFFER_ADDRESS, PEN_POOL_ADDRESS - PEN_BUFFER_ADDRESS);
    return PEN_OK;
}

static pen_status make_step(const pen_program *program, const pen_launch *launch, pen_step *step, pen_error *err) {
    const pen_chip_info *info = &program->device->info;
    pen_rect cores = launch->cores;
    if (launch->kernel->device != program->device)
        return pen_fail(err, PEN_ERR_ARGUMENT, "it was loaded on another device than the program's");
    if (!cores.columns || !cores.rows || cores.column + cores.columns > (int)info->columns ||
        cores.row + cores.rows > (int)info->rows)
        return pen_fail(err, PEN_ERR_RANGE, "%ux%u cores from column %u, row %u are not within the grid of %ux%u",
                        cores.columns, cores.rows, cores.column, cores.row, info->columns, info->rows);
    if (launch->argument_bytes > PEN_ARGUMENT_BYTES)
        return pen_fail(err, PEN_ERR_RANGE, "its arguments take %zu bytes, and the limit is %d", launch->argument_bytes,
                        PEN_ARGUMENT_BYTES);
    if (program->steps.count == PEN_MAX_STEPS)
        return pen_fail(err, PEN_ERR_RANGE, "a program has at most %d steps", PEN_MAX_STEPS);
    memset(step, 0, sizeof *step);
    step->cores = cores;
    step->index = program->steps.count;
    // A caller's kernel may push any instruction, so it is not taken at its word.
    if (launch->kernel->copy || launch->kernel->header.traits & PEN_KERNEL_UNSETTLES)
        step->flags = PEN_STEP_RESTORED;
    step->bytes = offsetof(pen_step, arguments) + launch->argument_bytes;
    if (launch->argument_bytes)
        memcpy(step->arguments, launch->arguments, launch->argument_bytes);
    return place_buffers(launch, step, err);
}

static bool uses_kernel(const pen_program *program, const pen_kernel *kernel) {
    for (size_t i = 0; i < program->kernels.count; i++)
        if (program->kernels.items[i] == kernel)
            return true;
    return false;
}

pen_status pen_program_add(pen_program *program, const pen_launch *launch, pen_error *err) {
    pen_step step;
    pen_status status = make_step(program, launch, &step, err);
    if (status != PEN_OK) {
        pen_error_prefix(err, "%s", launch->kernel->image.name);
        return status;
    }
    if (!PEN_ARRAY_GROW(&program->steps) || !PEN_ARRAY_GROW(&program->kernels))
        return pen_fail_no_memory(err);
    if (!uses_kernel(program, launch->kernel))
        program->kernels.items[program->kernels.count++] = pen_kernel_hold(launch->kernel);
    pen_recorded_step *recorded = &program->steps.items[program->steps.count++];
    recorded->kernel = launch->kernel;
    memcpy(recorded->step, &step, sizeof step);
    forget_upload(program);
    return PEN_OK;
}

static uint32_t flags_of(const pen_recorded_step *recorded) {
    uint32_t flags;
    memcpy(&flags, recorded->step + offsetof(pen_step, flags), sizeof flags);
    return flags;
}

void pen_program_start_early(pen_program *program) {
    pen_recorded_step *last = &program->steps.items[program->steps.count - 1];
    uint32_t flags = flags_of(last) | PEN_STEP_EARLY;
    if (program->steps.count > 1 && !((flags | flags_of(last - 1)) & PEN_STEP_RESTORED))
        memcpy(last->step + offsetof(pen_step, flags), &flags, sizeof flags);
}

size_t pen_program_steps(const pen_program *program) {
    return program->steps.count;
}

const char *pen_program_step_name(const pen_program *program, size_t step) {
    return step < program->steps.count ? program->steps.items[step].kernel->image.name : NULL;
}

static void set_entries(pen_step *step, const pen_kernel *kernel) {
    step->kernel = kernel->address;
    for (uint32_t risc = 0; risc < PEN_RISC_COUNT; risc++) {
        uint32_t entry = kernel->header.entries[risc];
        step->entries[risc] = !entry                          ? 0
                              : step->flags & ~PEN_STEP_EARLY ? PEN_FIRMWARE_WRAPPER(risc)
                                                              : kernel->address + entry;
    }
}

pen_status pen_program_upload(pen_program *program, bool timed, pen_error *err) {
    pen_device *device = program->device;
    PEN_TRY(pen_code_area_load(device, program->kernels.items, program->kernels.count, err));
    if (program->uploaded_epoch == device->code_epoch && program->uploaded_timed == timed)
        return PEN_OK;
    forget_upload(program);
    PEN_TRY(pen_heap_take(&device->heap, program->steps.count * sizeof(pen_step), &program->in_dram, err));
    for (size_t i = 0; i < program->steps.count; i++) {
        pen_step step;
        memcpy(&step, program->steps.items[i].step, sizeof step);
        step.flags |= timed ? PEN_STEP_TIMED : 0;
        set_entries(&step, program->steps.items[i].kernel);
        PEN_TRY(pen_dram_write(device->chip, 0, program->in_dram.address + i * sizeof step, &step, sizeof step, err));
    }
    program->uploaded_epoch = device->code_epoch;
    program->uploaded_timed = timed;
    return PEN_OK;
}
