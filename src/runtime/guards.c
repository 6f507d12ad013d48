#include "runtime/guards.h"

#include <string.h>

#include "base/arith.h"

typedef struct {
    PEN_ARRAY(pen_guard) list;
    bool out_of_memory;
} guards;

static void add(guards *all, pen_guard_kind kind, uint32_t first, uint32_t end, const char *name) {
    all->out_of_memory |= !PEN_ARRAY_GROW(&all->list);
    if (!all->out_of_memory && first < end)
        all->list.items[all->list.count++] = (pen_guard){kind, first, end, name};
}

static bool step_is_guarded(const pen_steps *steps, uint32_t index) {
    return steps->list.items[index].kernel->is_guarded;
}

static uint32_t buffers_end(const pen_recorded_step *recorded) {
    pen_step step;
    memcpy(&step, recorded->step, sizeof step);
    if (!step.ring_count)
        return PEN_BUFFER_ADDRESS;
    pen_ring last = step.rings[step.ring_count - 1];
    return last.address + last.pages * last.page_bytes;
}

static void guard_l1(guards *all, const pen_steps *steps, uint32_t end) {
    bool uses_pool = false;
    for (size_t i = 0; i < steps->bound_count; i++)
        uses_pool |= steps->bound[i]->storage->tiles.l1_tiles;
    uint32_t pool = PEN_BUFFER_ADDRESS + pen_device_buffer_bytes(steps->device, pen_heap_top(&steps->device->pool));
    add(all, PEN_GUARD_L1, 0, PEN_CONTROL_AT(go), "the firmware");
    add(all, PEN_GUARD_L1, PEN_CODE_ADDRESS, PEN_CODE_END, "the kernels' code");
    add(all, PEN_GUARD_L1, end, uses_pool ? pool : PEN_L1_BYTES, "L1 beyond the last buffer");
}

// The heap, but for the bound tensors. DRAM above the heap is the caller's, as for pen_shard_plan.
static void guard_dram(guards *all, const pen_steps *steps) {
    for (uint32_t at = 0, top = pen_heap_top(&steps->device->heap); at < top;) {
        uint32_t first = top, end = top;
        for (size_t i = 0; i < steps->bound_count; i++) {
            const pen_tiles *tiles = &steps->bound[i]->storage->tiles;
            if (!tiles->l1_tiles && tiles->address >= at && tiles->address < first) {
                first = tiles->address;
                end = first + PEN_MAX(pen_tensor_footprint(steps->bound[i], PEN_IN_DRAM), 1);
            }
        }
        add(all, PEN_GUARD_DRAM, at, first, "DRAM outside the tensors that are bound to the program");
        at = end;
    }
}

// More submissions would add to a modelled time.
static bool keeps_time(pen_chip *chip) {
    pen_load load;
    return pen_chip_load(chip, &load);
}

pen_status pen_guard_steps(const pen_steps *steps, uint32_t first, uint32_t *count, pen_error *err) {
    pen_device *device = steps->device;
    if (!pen_chip_checks(device->chip))
        return PEN_OK;
    guards all = {0};
    for (size_t i = 0; i < steps->kernels.count; i++) {
        const pen_kernel *kernel = steps->kernels.items[i];
        if (kernel->is_guarded && kernel->epoch == device->code_epoch)
            add(&all, PEN_GUARD_CODE, kernel->address, kernel->address + kernel->size, NULL);
    }
    uint32_t end = 0;
    bool splits = all.list.count && !keeps_time(device->chip);
    for (uint32_t i = 0; all.list.count && i < *count; i++) {
        if (splits && step_is_guarded(steps, first + i) != step_is_guarded(steps, first))
            *count = i;
        else if (step_is_guarded(steps, first + i))
            end = PEN_MAX(end, buffers_end(&steps->list.items[first + i]));
    }
    if (end) {
        guard_l1(&all, steps, end);
        guard_dram(&all, steps);
        if (!first || !step_is_guarded(steps, first - 1))
            add(&all, PEN_GUARD_UNWRITTEN, PEN_BUFFER_ADDRESS, end, NULL);
    }
    pen_status status = all.out_of_memory ? pen_fail_no_memory(err)
                                          : pen_chip_guard(device->chip, all.list.items, end ? all.list.count : 0, err);
    free(all.list.items);
    return status;
}
