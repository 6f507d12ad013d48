// The latest matmul plans. The search for one can take the host longer than the product takes the chip.
#include <stdatomic.h>
#include <string.h>

#include "ops/matmul/plan.h"

enum { KEPT_PLANS = 64 };

typedef struct {
    pen_tiles left, right, out, addend, bias; // with no addresses
    pen_rect cores;
    uint32_t room, finish_cycles, enabled_columns, enabled_banks;
    uint32_t passes, dest16, checks, transposed, is_joined;
} key;

typedef struct {
    key key;
    pen_matmul_solution solution;
} entry;

// A thread that finds it in use plans without it, so that none waits and a forked child cannot hang.
static struct {
    atomic_flag in_use;
    entry entries[KEPT_PLANS];
    size_t made; // the newest plan replaces the oldest
} cache = {ATOMIC_FLAG_INIT};

static key key_of(const pen_chip_info *info, const pen_matmul_problem *problem) {
    const pen_matmul_args *args = &problem->args;
    const pen_product *p = &args->product;
    key made = {p->left,
                p->right,
                p->out,
                p->addend,
                p->bias,
                problem->cores,
                problem->room,
                problem->finish_cycles,
                info->enabled_columns,
                info->enabled_banks,
                args->passes,
                args->dest16,
                args->checks,
                args->transposed,
                args->joined[0].first_col != 0};
    made.left.address = made.right.address = made.out.address = made.addend.address = made.bias.address = 0;
    return made;
}

static const entry *entry_for(const pen_chip_info *info, const pen_matmul_problem *problem) {
    key wanted = key_of(info, problem);
    for (size_t i = 0; i < PEN_MIN(cache.made, KEPT_PLANS); i++)
        if (memcmp(&cache.entries[i].key, &wanted, sizeof wanted) == 0)
            return &cache.entries[i];
    entry *added = &cache.entries[cache.made++ % KEPT_PLANS];
    added->key = wanted;
    pen_matmul_search(info, problem, &added->solution);
    return added;
}

void pen_matmul_solve(const pen_chip_info *info, const pen_matmul_problem *problem, pen_matmul_solution *solution) {
    if (atomic_flag_test_and_set(&cache.in_use)) {
        pen_matmul_search(info, problem, solution);
        return;
    }
    *solution = entry_for(info, problem)->solution;
    atomic_flag_clear(&cache.in_use);
}
