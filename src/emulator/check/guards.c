#include "emulator/check/checker.h"

bool pen_check_set_guards(pen_hazard_checker *checker, const pen_guard *guards, size_t count) {
    pen_guards *kept = &checker->guards;
    if (!pen_array_reserve(&kept->items, &kept->capacity, count, sizeof *guards))
        return false;
    kept->count = 0;
    for (const pen_guard *guard = guards; count--; guard++) {
        if (guard->kind != PEN_GUARD_UNWRITTEN)
            kept->items[kept->count++] = *guard;
        else if (guard->first < guard->end && guard->end <= PEN_L1_BYTES)
            for (unsigned tile = 0; tile < PEN_TILES; tile++)
                pen_shadow_fill(&checker->l1[tile].writes, guard->first, guard->end - guard->first, PEN_NEVER);
    }
    return true;
}

static const pen_guard *find(const pen_guards *guards, pen_guard_kind kind, uint32_t address, uint32_t bytes) {
    for (size_t i = 0; i < guards->count; i++) {
        const pen_guard *guard = &guards->items[i];
        if (guard->kind == kind && address < guard->end && guard->first < address + bytes)
            return guard;
    }
    return NULL;
}

bool pen_check_is_guarded(const pen_hazard_checker *checker, uint32_t pc) {
    return find(&checker->guards, PEN_GUARD_CODE, pc, 1) != NULL;
}

void pen_check_bounds(pen_hazard_checker *checker, const pen_record *access) {
    pen_guard_kind kind = access->memory < PEN_TILES ? PEN_GUARD_L1 : PEN_GUARD_DRAM;
    const pen_guard *guard = find(&checker->guards, kind, access->address, access->bytes);
    if (guard && pen_check_is_guarded(checker, access->pc))
        pen_report_out_of_bounds(checker, access, guard->name);
}

// Each reserves its path a router at a time, and two that meet can each hold what the other needs (ISA: NoC/MemoryMap).
void pen_check_multicast(pen_hazard_checker *checker, const pen_record *write) {
    if (!pen_check_is_guarded(checker, write->pc))
        return;
    pen_time *latest = &checker->tiles[write->memory].multicasts[write->noc];
    const pen_record *other = pen_check_find(checker, *latest);
    *latest = write->time;
    if (other && other->actor.tile != write->actor.tile && !pen_check_multicast_is_done(checker, other, write))
        pen_report_hazard(checker, write->actor, write->pc, other->actor, other->pc, "sent the other multicast",
                          "two multicasts to the same tile may be under way at once on NoC %u, which can hang it",
                          write->noc);
}
