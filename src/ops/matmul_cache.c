// A device's latest matmul plans. The search for one can take the host longer than the product takes the chip.
#include <stdlib.h>
#include <string.h>

#include "ops/matmul_plan.h"

enum { KEPT_PLANS = 32 };

// All that a plan depends on, besides the board.
typedef struct {
    uint8_t args[sizeof(pen_matmul_args)]; // with no addresses, and zeros for the plan
    uint32_t cores, buffer_bytes;
} product;

typedef struct {
    product product;
    pen_matmul_plan plan;
    pen_launch launch;
} entry;

struct pen_matmul_cache {
    entry entries[KEPT_PLANS];
    size_t made; // the newest plan replaces the oldest
};

static product product_of(pen_matmul_args args, uint32_t cores, uint32_t buffer_bytes) {
    args.left.address = args.right.address = args.out.address = args.addend.address = 0;
    memset(&args.plan, 0, sizeof args.plan); // its padding too
    product made = {.cores = cores, .buffer_bytes = buffer_bytes};
    memcpy(made.args, &args, sizeof args);
    return made;
}

static const entry *entry_for(const pen_steps *steps, uint32_t cores, pen_matmul_args args) {
    struct pen_matmul_cache *cache = steps->device->matmul_cache;
    product wanted = product_of(args, cores, steps->buffer_bytes);
    for (size_t i = 0; i < PEN_MIN(cache->made, KEPT_PLANS); i++)
        if (memcmp(&cache->entries[i].product, &wanted, sizeof wanted) == 0)
            return &cache->entries[i];
    pen_launch launch = {0};
    pen_matmul_make_plan(steps, cores, &args, &launch);
    entry *added = &cache->entries[cache->made++ % KEPT_PLANS];
    *added = (entry){wanted, args.plan, launch};
    return added;
}

pen_status pen_matmul_find_plan(const pen_steps *steps, uint32_t cores, pen_matmul_args *args, pen_launch *launch,
                                pen_error *err) {
    pen_device *device = steps->device;
    if (!device->matmul_cache)
        device->matmul_cache = calloc(1, sizeof *device->matmul_cache);
    if (!device->matmul_cache)
        return pen_fail_no_memory(err);
    const entry *found = entry_for(steps, cores, *args);
    args->plan = found->plan;
    launch->cores = found->launch.cores;
    memcpy(launch->buffers, found->launch.buffers, sizeof launch->buffers);
    return PEN_OK;
}
