// The latest matmul plans. The search for one can take the host longer than the product takes the chip.
#include <stdatomic.h>
#include <string.h>

#include "ops/matmul_plan.h"

enum { KEPT_PLANS = 64 };

// All that a plan depends on.
typedef struct {
    uint8_t args[sizeof(pen_matmul_args)]; // with no addresses, and zeros for the plan
    uint32_t cores, buffer_bytes;
    uint32_t enabled_columns, enabled_banks;
} key;

typedef struct {
    key key;
    pen_matmul_plan plan;
    pen_rect cores;
    pen_buffer buffers[PEN_BUFFERS];
} entry;

// A thread that finds it in use plans without it, so that none waits and a forked child cannot hang.
static struct {
    atomic_flag in_use;
    entry entries[KEPT_PLANS];
    size_t made; // the newest plan replaces the oldest
} cache = {ATOMIC_FLAG_INIT};

static key key_of(const pen_steps *steps, uint32_t cores, const pen_matmul_args *args) {
    pen_matmul_args plain;
    memset(&plain, 0, sizeof plain); // its padding too
    pen_product *product = &plain.product;
    *product = args->product;
    product->left.address = product->right.address = product->out.address = 0;
    product->addend.address = product->bias.address = product->epilogue.address = 0;
    plain.passes = args->passes;
    plain.dest16 = args->dest16;
    plain.checks = args->checks;
    plain.transposed = args->transposed;
    const pen_chip_info *info = &steps->device->info;
    key made = {{0}, cores, steps->buffer_bytes, info->enabled_columns, info->enabled_banks};
    memcpy(made.args, &plain, sizeof plain);
    return made;
}

static const entry *entry_for(const pen_steps *steps, uint32_t cores, pen_matmul_args args, pen_buffer routine) {
    key wanted = key_of(steps, cores, &args);
    for (size_t i = 0; i < PEN_MIN(cache.made, KEPT_PLANS); i++)
        if (memcmp(&cache.entries[i].key, &wanted, sizeof wanted) == 0)
            return &cache.entries[i];
    pen_launch launch = {.buffers[PEN_MATMUL_EPILOGUE] = routine};
    pen_matmul_make_plan(steps, cores, &args, &launch);
    entry *added = &cache.entries[cache.made++ % KEPT_PLANS];
    *added = (entry){wanted, args.plan, launch.cores};
    memcpy(added->buffers, launch.buffers, sizeof launch.buffers);
    return added;
}

void pen_matmul_find_plan(const pen_steps *steps, uint32_t cores, pen_matmul_args *args, pen_launch *launch) {
    if (atomic_flag_test_and_set(&cache.in_use)) {
        pen_matmul_make_plan(steps, cores, args, launch);
        return;
    }
    const entry *found = entry_for(steps, cores, *args, launch->buffers[PEN_MATMUL_EPILOGUE]);
    args->plan = found->plan;
    launch->cores = found->cores;
    memcpy(launch->buffers, found->buffers, sizeof launch->buffers);
    atomic_flag_clear(&cache.in_use);
}
