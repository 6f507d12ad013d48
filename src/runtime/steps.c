#include "runtime/steps.h"

#include <string.h>

#include "base/arith.h"

enum { MAX_PAGES = 32767 }; // a buffer's counts wrap at 16 bits

void pen_steps_init(pen_steps *steps, pen_device *device) {
    *steps = (pen_steps){device, .buffer_bytes = pen_device_buffer_bytes(device, pen_heap_top(&device->pool))};
}

static void forget_upload(pen_steps *steps) {
    pen_heap_give_back(&steps->device->heap, steps->in_dram);
    steps->in_dram = (pen_range){0};
    steps->uploaded_epoch = 0;
}

void pen_steps_clear(pen_steps *steps) {
    pen_heap *heap = &steps->device->heap;
    forget_upload(steps);
    pen_steps_end_op(steps);
    while (steps->kernels.count)
        pen_kernel_free(steps->kernels.items[--steps->kernels.count]);
    while (steps->scratch.count)
        pen_heap_give_back(heap, steps->scratch.items[--steps->scratch.count].range);
    while (steps->constants.count)
        pen_heap_give_back(heap, steps->constants.items[--steps->constants.count]);
    while (steps->assumptions.count)
        pen_tensor_free(steps->assumptions.items[--steps->assumptions.count].tensor);
    steps->list.count = steps->visible.count = 0;
}

void pen_steps_destroy(pen_steps *steps) {
    pen_steps_clear(steps);
    free(steps->list.items);
    free(steps->visible.items);
    free(steps->kernels.items);
    free(steps->temporaries.items);
    free(steps->scratch.items);
    free(steps->constants.items);
    free(steps->assumptions.items);
}

pen_status pen_steps_bind(pen_steps *steps, const pen_tensor *tensor, pen_tiles *tiles, pen_error *err) {
    if (tensor->device != steps->device)
        return pen_fail(err, PEN_ERR_ARGUMENT, "a tensor is on another device than the program");
    *tiles = tensor->tiles;
    return PEN_OK;
}

// The smallest free range that is large enough, or else a new one.
static pen_status take_scratch(pen_steps *steps, uint64_t bytes, uint32_t *address, pen_error *err) {
    if (!PEN_ARRAY_GROW(&steps->scratch))
        return pen_fail_no_memory(err);
    pen_scratch *end = steps->scratch.items + steps->scratch.count, *best = end;
    for (pen_scratch *scratch = steps->scratch.items; scratch < end; scratch++)
        if (!scratch->in_use && scratch->range.bytes >= bytes &&
            (best == end || scratch->range.bytes < best->range.bytes))
            best = scratch;
    if (best == end) {
        PEN_TRY(pen_heap_take(&steps->device->heap, bytes, &best->range, err));
        steps->scratch.count++;
    }
    best->in_use = true;
    *address = best->range.address;
    return PEN_OK;
}

static pen_status declare_temporary(pen_steps *steps, pen_tensor_spec spec, pen_tensor **tensor, pen_error *err) {
    if (!PEN_ARRAY_GROW(&steps->temporaries))
        return pen_fail_no_memory(err);
    spec.memory = PEN_IN_DRAM;
    PEN_TRY(pen_tensor_declare(steps->device, &spec, tensor, err));
    steps->temporaries.items[steps->temporaries.count++] = *tensor;
    (*tensor)->storage->kernels_may_write = true;
    return PEN_OK;
}

pen_status pen_steps_temporary(pen_steps *steps, pen_tensor_spec spec, pen_tensor **tensor, pen_error *err) {
    PEN_TRY(declare_temporary(steps, spec, tensor, err));
    uint32_t address = 0;
    if (!steps->checking)
        PEN_TRY(take_scratch(steps, pen_tensor_footprint(*tensor, PEN_IN_DRAM), &address, err));
    pen_tensor_place_at(*tensor, PEN_IN_DRAM, address);
    return PEN_OK;
}

pen_status pen_steps_temporary_in_l1(pen_steps *steps, pen_tensor_spec spec, pen_tensor **tensor, pen_error *err) {
    PEN_TRY(declare_temporary(steps, spec, tensor, err));
    uint32_t tiles = pen_device_tiles(steps->device);
    uint64_t bytes = pen_round_up(pen_ceil_div(pen_tensor_footprint(*tensor, PEN_IN_L1), tiles), PEN_POOL_SLOT_BYTES);
    if (bytes > steps->buffer_bytes)
        return pen_fail(err, PEN_ERR_RANGE, "L1 has no room for a %s temporary", pen_tensor_shape_text(*tensor).text);
    pen_tensor_place_at(*tensor, PEN_IN_L1, (pen_device_buffer_bytes(steps->device, 0) - steps->buffer_bytes) * tiles);
    steps->buffer_bytes -= bytes;
    steps->borrows_l1 = true;
    return PEN_OK;
}

pen_status pen_steps_window(pen_steps *steps, const pen_tensor *tensor, const pen_window *window, pen_tensor **view,
                            pen_error *err) {
    if (!PEN_ARRAY_GROW(&steps->temporaries))
        return pen_fail_no_memory(err);
    PEN_TRY(pen_tensor_window(tensor, window, view, err));
    steps->temporaries.items[steps->temporaries.count++] = *view;
    return PEN_OK;
}

void pen_steps_end_op(pen_steps *steps) {
    steps->borrows_l1 = false;
    while (steps->temporaries.count)
        pen_tensor_free(steps->temporaries.items[--steps->temporaries.count]);
    for (size_t i = 0; i < steps->scratch.count; i++)
        steps->scratch.items[i].in_use = false;
}

pen_status pen_steps_constant(pen_steps *steps, const void *data, size_t bytes, uint32_t *address, pen_error *err) {
    *address = 0;
    if (steps->checking)
        return PEN_OK;
    if (!PEN_ARRAY_GROW(&steps->constants))
        return pen_fail_no_memory(err);
    pen_range *range = &steps->constants.items[steps->constants.count];
    PEN_TRY(pen_heap_take(&steps->device->heap, bytes, range, err));
    steps->constants.count++;
    *address = range->address;
    return pen_dram_write(steps->device->chip, 0, range->address, data, bytes, err);
}

static pen_magnitude magnitude_of(const pen_tensor *tensor) {
    if (tensor->storage->is_widened)
        return PEN_MODERATE;
    return tensor->storage->kernels_may_write ? PEN_MAGNITUDE_UNKNOWN : tensor->storage->magnitude;
}

pen_magnitude pen_steps_magnitude(pen_steps *steps, const pen_tensor *tensor) {
    pen_magnitude magnitude = magnitude_of(tensor);
    if (magnitude == PEN_MAGNITUDE_UNKNOWN || steps->checking)
        return magnitude;
    if (!PEN_ARRAY_GROW(&steps->assumptions))
        return PEN_MAGNITUDE_UNKNOWN;
    steps->assumptions.items[steps->assumptions.count++] = (pen_assumption){pen_tensor_hold(tensor), magnitude};
    return magnitude;
}

bool pen_steps_are_current(const pen_steps *steps) {
    for (size_t i = 0; i < steps->assumptions.count; i++)
        if (magnitude_of(steps->assumptions.items[i].tensor) != steps->assumptions.items[i].magnitude)
            return false;
    return true;
}

uint64_t pen_launch_buffer_bytes(const pen_launch *launch) {
    uint64_t bytes = 0;
    for (const pen_buffer *buffer = launch->buffers; buffer < launch->buffers + PEN_BUFFERS; buffer++)
        bytes += (uint64_t)buffer->page_tiles * PEN_LAYOUT_BYTES(buffer->layout) * buffer->pages;
    return bytes;
}

static pen_status place_buffers(const pen_launch *launch, uint32_t room, pen_step *step, pen_error *err) {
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
    if (address - PEN_BUFFER_ADDRESS > room)
        return pen_fail(err, PEN_ERR_RANGE, "its buffers take %llu bytes, and L1 has room for %u",
                        (unsigned long long)address - PEN_BUFFER_ADDRESS, room);
    return PEN_OK;
}

static pen_status make_step(const pen_steps *steps, const pen_launch *launch, pen_step *step, pen_error *err) {
    const pen_chip_info *info = &steps->device->info;
    pen_rect cores = launch->cores;
    if (launch->kernel->device != steps->device)
        return pen_fail(err, PEN_ERR_ARGUMENT, "it was loaded on another device than the program's");
    if (!cores.columns || !cores.rows || cores.column + cores.columns > (int)info->columns ||
        cores.row + cores.rows > (int)info->rows)
        return pen_fail(err, PEN_ERR_RANGE, "%ux%u cores from column %u, row %u are not within the grid of %ux%u",
                        cores.columns, cores.rows, cores.column, cores.row, info->columns, info->rows);
    if (launch->argument_bytes > PEN_ARGUMENT_BYTES)
        return pen_fail(err, PEN_ERR_RANGE, "its arguments take %zu bytes, and the limit is %d", launch->argument_bytes,
                        PEN_ARGUMENT_BYTES);
    PEN_TRY(pen_signature_check(&launch->kernel->signature, launch->argument_bytes, err));
    if (steps->list.count == PEN_MAX_STEPS)
        return pen_fail(err, PEN_ERR_RANGE, "a program has at most %d steps", PEN_MAX_STEPS);
    memset(step, 0, sizeof *step);
    step->cores = cores;
    step->index = steps->list.count;
    // A caller's kernel may push any instruction, so it is not taken at its word.
    if (launch->kernel->copy || launch->kernel->header.traits & PEN_KERNEL_UNSETTLES)
        step->flags = PEN_STEP_RESTORED;
    if (launch->kernel->header.traits & PEN_KERNEL_READER_WRITES)
        step->flags |= PEN_STEP_SHORT_READS;
    step->bytes = offsetof(pen_step, arguments) + launch->argument_bytes;
    if (launch->argument_bytes)
        memcpy(step->arguments, launch->arguments, launch->argument_bytes);
    return place_buffers(launch, steps->buffer_bytes, step, err);
}

static bool lists_kernel(pen_kernel *const *kernels, size_t count, const pen_kernel *kernel) {
    for (size_t i = 0; i < count; i++)
        if (kernels[i] == kernel)
            return true;
    return false;
}

pen_status pen_steps_add(pen_steps *steps, const pen_launch *launch, pen_error *err) {
    pen_step step;
    pen_status status = make_step(steps, launch, &step, err);
    if (status != PEN_OK)
        pen_error_prefix(err, "%s", launch->kernel->image.name);
    if (status != PEN_OK || steps->checking)
        return status;
    if (!PEN_ARRAY_GROW(&steps->list) || !PEN_ARRAY_GROW(&steps->visible) || !PEN_ARRAY_GROW(&steps->kernels))
        return pen_fail_no_memory(err);
    if (!lists_kernel(steps->kernels.items, steps->kernels.count, launch->kernel))
        steps->kernels.items[steps->kernels.count++] = pen_kernel_hold(launch->kernel);
    pen_recorded_step *recorded = &steps->list.items[steps->list.count];
    *recorded = (pen_recorded_step){launch->kernel,
                                    steps->op,
                                    steps->visible.count,
                                    steps->hiding,
                                    steps->borrows_l1 ? steps->buffer_bytes : UINT32_MAX,
                                    pen_launch_buffer_bytes(launch)};
    memcpy(recorded->step, &step, sizeof step);
    if (!steps->hiding)
        steps->visible.items[steps->visible.count++] = steps->list.count;
    steps->list.count++;
    forget_upload(steps);
    return PEN_OK;
}

static uint32_t flags_of(const pen_recorded_step *recorded) {
    uint32_t flags;
    memcpy(&flags, recorded->step + offsetof(pen_step, flags), sizeof flags);
    return flags;
}

void pen_steps_start_early(pen_steps *steps) {
    if (steps->checking || steps->list.count < 2)
        return;
    pen_recorded_step *last = &steps->list.items[steps->list.count - 1];
    uint32_t flags = flags_of(last) | PEN_STEP_EARLY;
    if (!((flags | flags_of(last - 1)) & (PEN_STEP_RESTORED | PEN_STEP_SHORT_READS)) &&
        last->buffer_bytes <= (last - 1)->room_bytes)
        memcpy(last->step + offsetof(pen_step, flags), &flags, sizeof flags);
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

static pen_status write_steps(pen_steps *steps, uint32_t first, uint32_t count, bool timed, pen_error *err) {
    if (!steps->in_dram.bytes)
        PEN_TRY(pen_heap_take(&steps->device->heap, steps->list.count * sizeof(pen_step), &steps->in_dram, err));
    for (size_t i = first; i < first + count; i++) {
        pen_step step;
        memcpy(&step, steps->list.items[i].step, sizeof step);
        step.flags |= timed ? PEN_STEP_TIMED : 0;
        set_entries(&step, steps->list.items[i].kernel);
        uint32_t address = steps->in_dram.address + i * sizeof step;
        PEN_TRY(pen_dram_write(steps->device->chip, 0, address, &step, sizeof step, err));
    }
    return PEN_OK;
}

// As many steps as have room for their kernels, and one at least.
static pen_status upload_part(pen_steps *steps, uint32_t first, bool timed, uint32_t *count, pen_error *err) {
    pen_kernel *kernels[64];
    size_t kernel_count = 0, bytes = 0;
    for (*count = 0; first + *count < steps->list.count && !(timed && *count); ++*count) {
        pen_kernel *kernel = steps->list.items[first + *count].kernel;
        if (lists_kernel(kernels, kernel_count, kernel))
            continue;
        bytes += kernel->size;
        if (kernel_count && (bytes > PEN_CODE_BYTES || kernel_count == PEN_COUNT(kernels)))
            break;
        kernels[kernel_count++] = kernel;
    }
    PEN_TRY(pen_code_area_load(steps->device, kernels, kernel_count, err));
    return write_steps(steps, first, *count, timed, err);
}

pen_status pen_steps_upload(pen_steps *steps, uint32_t first, bool timed, uint32_t *count, pen_error *err) {
    pen_device *device = steps->device;
    size_t bytes = 0;
    for (size_t i = 0; i < steps->kernels.count; i++)
        bytes += steps->kernels.items[i]->size;
    if (bytes > PEN_CODE_BYTES)
        return upload_part(steps, first, timed, count, err);
    *count = steps->list.count - first;
    PEN_TRY(pen_code_area_load(device, steps->kernels.items, steps->kernels.count, err));
    if (steps->uploaded_epoch == device->code_epoch && steps->uploaded_timed == timed)
        return PEN_OK;
    steps->uploaded_epoch = 0;
    PEN_TRY(write_steps(steps, 0, steps->list.count, timed, err));
    steps->uploaded_epoch = device->code_epoch;
    steps->uploaded_timed = timed;
    return PEN_OK;
}
