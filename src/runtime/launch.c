// The usual buffers and cores of a caller's launch.
#include <string.h>

#include "base/arith.h"
#include "runtime/kernel.h"

// A page is one burst of the NoC, unless that would leave a core with too few to overlap their transfers.
enum { PAGE_BYTES = PEN_NOC_BURST_BYTES, PAGES = 4, PAGES_FOR_A_CORE = 8 };

pen_buffer pen_scratch_buffer(uint32_t bytes) {
    pen_layout layout = pen_layout_of(PEN_UINT32, 1);
    return (pen_buffer){layout, pen_ceil_div(bytes, PEN_LAYOUT_BYTES(layout)), 1};
}

static uint32_t find_tensors(const pen_launch *launch, pen_tiles tensors[PEN_BUFFERS]) {
    const pen_signature *signature = &launch->kernel->signature;
    uint32_t count = 0;
    for (size_t i = 0; i < signature->members.count && count < PEN_BUFFERS; i++)
        if (signature->members.items[i].kind == PEN_ARGUMENT_TENSOR)
            memcpy(&tensors[count++], (const char *)launch->arguments + signature->members.items[i].offset,
                   sizeof *tensors);
    return count;
}

static uint32_t choose_page_tiles(const pen_launch *launch, const pen_tiles *tensors, uint32_t count) {
    uint64_t across = pen_tiles_across(tensors), cores = launch->cores.columns * launch->cores.rows;
    uint64_t tiles = PEN_MIN(across, pen_tiles_down_all(tensors) * across / (cores * PAGES_FOR_A_CORE));
    for (uint32_t i = 0; i < count; i++) {
        if (launch->buffers[i].layout)
            return launch->buffers[i].page_tiles;
        tiles = PEN_MIN(tiles, PAGE_BYTES / PEN_LAYOUT_BYTES(tensors[i].layout));
    }
    return PEN_MAX(tiles, 1);
}

pen_status pen_launch_complete(pen_launch *launch, pen_error *err) {
    const pen_kernel *kernel = launch->kernel;
    if (pen_signature_check(&kernel->signature, launch->argument_bytes, err) != PEN_OK) {
        pen_error_prefix(err, "%s", kernel->image.name);
        return PEN_ERR_ARGUMENT;
    }
    pen_tiles tensors[PEN_BUFFERS];
    uint32_t count = find_tensors(launch, tensors);
    for (uint32_t i = 0; i < count; i++)
        if (!PEN_LAYOUT_HEIGHT(tensors[i].layout) || !PEN_LAYOUT_BYTES(tensors[i].layout))
            return pen_fail(err, PEN_ERR_ARGUMENT, "%s: tensor %u of its arguments is not from pen_program_bind",
                            kernel->image.name, i);
    if (!launch->cores.columns || !launch->cores.rows)
        launch->cores = (pen_rect){0, 0, kernel->device->info.columns, kernel->device->info.rows};
    uint32_t page_tiles = count ? choose_page_tiles(launch, tensors, count) : 0;
    for (uint32_t i = 0; i < count; i++)
        if (!launch->buffers[i].layout)
            launch->buffers[i] = (pen_buffer){tensors[i].layout, page_tiles, PAGES};
    return PEN_OK;
}
