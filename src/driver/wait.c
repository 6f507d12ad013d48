// Waiting for the chip, and saying who waits for what when nothing can move.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/clock.h"
#include "base/error.h"
#include "driver/driver.h"
#include "hw/tile.h"

enum { MAX_GROUPS_SHOWN = 10 };

pen_poll pen_poll_for(uint32_t timeout_ms) {
    return (pen_poll){.deadline = pen_seconds() + timeout_ms * 1e-3};
}

pen_status pen_poll_again(pen_chip *chip, pen_poll *poll, const char *awaited, pen_error *err) {
    // Every wait gets one round, so that even one with no time to spare moves a simulated chip.
    if (poll->round > 0 && pen_seconds() > poll->deadline)
        return pen_fail(err, PEN_ERR_TIMEOUT, "%s: timed out waiting for %s", chip->info.name, awaited);
    return chip->transport->ops->advance(chip->transport, poll->round++, &poll->idle, err);
}

double pen_chip_seconds(pen_chip *chip) {
    return chip->transport->ops->seconds ? chip->transport->ops->seconds(chip->transport) : pen_seconds();
}

size_t pen_chip_cores(pen_chip *chip, pen_core_state states[PEN_MAX_CORES]) {
    return chip->transport->ops->cores ? chip->transport->ops->cores(chip->transport, states) : 0;
}

static bool wait_alike(const pen_core_state *a, const pen_core_state *b) {
    return a->core == b->core && a->pc == b->pc && strcmp(a->waiting_for, b->waiting_for) == 0;
}

static int compare_groups(const void *left, const void *right) {
    const pen_core_group *a = left, *b = right;
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    int order = (uint8_t)(a->first.core - PEN_NCRISC) - (uint8_t)(b->first.core - PEN_NCRISC);
    return order ? order : memcmp(&a->first.tile, &b->first.tile, sizeof(pen_xy));
}

size_t pen_group_cores(const pen_core_state *states, size_t count, pen_core_group groups[PEN_MAX_CORES]) {
    size_t found = 0;
    for (const pen_core_state *state = states; state < states + PEN_MIN(count, PEN_MAX_CORES); state++) {
        size_t i = 0;
        while (i < found && !wait_alike(&groups[i].first, state))
            i++;
        if (i == found)
            groups[found++] = (pen_core_group){.first = *state};
        groups[i].size++;
    }
    qsort(groups, found, sizeof *groups, compare_groups);
    return found;
}

typedef struct {
    pen_core_state states[PEN_MAX_CORES];
    pen_core_group groups[PEN_MAX_CORES];
} census;

static void describe_cores(pen_chip *chip, census *all, FILE *out) {
    size_t groups = pen_group_cores(all->states, pen_chip_cores(chip, all->states), all->groups);
    if (groups == 0)
        fputs("\n  every core is held in reset", out);
    for (size_t i = 0; i < PEN_MIN(groups, MAX_GROUPS_SHOWN); i++) {
        const pen_core_state *state = &all->groups[i].first;
        fprintf(out, "\n  %s of (%d,%d)", pen_risc_name(state->core), state->tile.x, state->tile.y);
        if (all->groups[i].size > 1)
            fprintf(out, " and %zu more", all->groups[i].size - 1);
        fprintf(out, " at pc 0x%x: %s", state->pc, state->waiting_for);
    }
    if (groups > MAX_GROUPS_SHOWN)
        fprintf(out, "\n  and %zu more groups of cores", groups - MAX_GROUPS_SHOWN);
}

static pen_status fail_deadlock(pen_chip *chip, const char *awaited, pen_error *err) {
    char details[sizeof err->message] = "";
    census *all = malloc(sizeof *all);
    FILE *out = fmemopen(details, sizeof details - 1, "w");
    if (all && out)
        describe_cores(chip, all, out);
    if (out)
        fclose(out);
    free(all);
    return pen_fail(err, PEN_ERR_DEADLOCK, "deadlock: nothing on the chip can move, and the host waits for %s%s",
                    awaited, details);
}

pen_status pen_chip_wait(pen_chip *chip, const pen_wait *wait, uint32_t *value, pen_error *err) {
    uint32_t word;
    if (wait->address % sizeof word)
        return pen_fail(err, PEN_ERR_ARGUMENT, "cannot wait on 0x%x, which is not a multiple of 4", wait->address);
    char awaited[96];
    snprintf(awaited, sizeof awaited, "the word at 0x%x of tile (%d,%d) to change from 0x%x", wait->address,
             wait->tile.x, wait->tile.y, wait->while_equal);
    for (pen_poll poll = pen_poll_for(wait->timeout_ms);;) {
        PEN_TRY(pen_l1_read(chip, wait->tile, wait->address, &word, sizeof word, err));
        if (word != wait->while_equal)
            break;
        if (wait->cancel && *wait->cancel)
            return pen_fail(err, PEN_ERR_CANCELLED, "cancelled");
        if (poll.idle)
            return fail_deadlock(chip, awaited, err);
        PEN_TRY(pen_poll_again(chip, &poll, awaited, err));
    }
    if (value)
        *value = word;
    return PEN_OK;
}
