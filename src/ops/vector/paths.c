// Branches, and the paths that they part and join.
#include <string.h>

#include "ops/vector/flow.h"
#include "ops/vector/machine.h"

enum { MOST_STEPS = 1 << 20, MOST_NODES = 1 << 14, MOST_TERMS = 1 << 18, MOST_NESTED = 64, MOST_PATHS = 64 };
enum { MOST_CLIMBED = 8 };
#define RETURNED UINT32_MAX

// The elements of `parent` for which `condition` holds. Region 0 is all that entered the function.
typedef struct {
    uint32_t parent, depth;
    pen_condition condition;
    pen_condition absolute; // that, and the conditions of all regions around it
} region;

typedef struct {
    uint32_t pc, rank, region;
    pen_lane_state *state;
} path;

typedef struct {
    pen_machine *m;
    pen_symbol function;
    uint32_t nested;
    pen_flow flow;
    PEN_ARRAY(region) regions;
    path paths[MOST_PATHS];
    uint32_t path_count;
} call;

static pen_status add_region(call *c, uint32_t parent, pen_condition condition, uint32_t *index) {
    if (!PEN_ARRAY_GROW(&c->regions))
        return pen_fail_no_memory(c->m->err);
    uint32_t depth = c->regions.count ? c->regions.items[parent].depth + 1 : 0;
    pen_condition absolute = depth ? pen_both(&c->m->terms, c->regions.items[parent].absolute, condition) : condition;
    *index = c->regions.count++;
    c->regions.items[*index] = (region){parent, depth, condition, absolute};
    return PEN_OK;
}

static void choose_each(pen_terms *t, pen_condition first, pen_term_ref *into, const pen_term_ref *other,
                        size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!pen_terms_equal(into[i], other[i]))
            into[i] = pen_choose(t, first, into[i], other[i]);
}

// Within the smallest region that holds both, either path's condition tells the two apart.
static pen_status join(call *c, path *into, const path *other) {
    pen_terms *t = &c->m->terms;
    uint32_t at[2] = {into->region, other->region}, steps[2] = {0};
    pen_condition within[2] = {0};
    while (at[0] != at[1]) {
        if (steps[0] + steps[1] == MOST_CLIMBED) { // as for the exits of a long loop
            within[0] = c->regions.items[into->region].absolute;
            within[1] = c->regions.items[other->region].absolute;
            at[0] = 0;
            break;
        }
        bool second = c->regions.items[at[1]].depth > c->regions.items[at[0]].depth;
        within[second] = pen_both(t, within[second], c->regions.items[at[second]].condition);
        at[second] = c->regions.items[at[second]].parent;
        steps[second]++;
    }
    pen_condition first = steps[0] <= steps[1] ? within[0] : pen_negated(within[1]);
    pen_lane_state *a = into->state;
    const pen_lane_state *b = other->state;
    choose_each(t, first, a->x, b->x, PEN_COUNT(a->x));
    choose_each(t, first, a->f, b->f, PEN_COUNT(a->f));
    choose_each(t, first, a->tiles, b->tiles, PEN_COUNT(a->tiles));
    choose_each(t, first, a->stack, b->stack, PEN_COUNT(a->stack));
    pen_condition either = pen_either(t, within[0], within[1]);
    into->region = c->path_count == 2 ? 0 : at[0];
    return either.mask && c->path_count > 2 ? add_region(c, at[0], either, &into->region) : PEN_OK;
}

// Joins the paths that have come to the same place, and gives the one of the lowest rank.
static pen_status take_next(call *c, path **next) {
    *next = c->paths;
    for (path *first = c->paths; first < c->paths + c->path_count; first++) {
        for (path *p = first + 1; p < c->paths + c->path_count; p++) {
            if (p->rank != first->rank || p->pc != first->pc)
                continue;
            PEN_TRY(join(c, first, p));
            free(p->state);
            *p-- = c->paths[--c->path_count];
        }
        *next = first->rank < (*next)->rank ? first : *next;
    }
    return PEN_OK;
}

static pen_status move(call *c, path *p, uint32_t pc) {
    uint32_t from = (p->pc - c->function.address) / 4, to = (pc - c->function.address) / 4;
    if (to >= c->flow.count)
        return pen_machine_fail(c->m, "the function may run past its end here");
    p->pc = pc;
    p->rank = c->flow.ranks[to] > c->flow.ranks[from] ? c->flow.ranks[to] : c->flow.loop_ranks[to];
    return PEN_OK;
}

static pen_status branch(call *c, path *p, pen_rv_opcode opcode, uint32_t word) {
    pen_terms *t = &c->m->terms;
    pen_rv_opcode test = opcode <= PEN_RV_BNE ? PEN_RV_BEQ : opcode <= PEN_RV_BGE ? PEN_RV_SLT : PEN_RV_SLTU;
    pen_condition taken =
        pen_is_nonzero(t, pen_integer_operation(t, test, p->state->x[PEN_RV_RS1(word)], p->state->x[PEN_RV_RS2(word)]));
    taken.is_negated ^= (opcode - PEN_RV_BEQ) % 2;
    uint32_t target = p->pc + pen_rv_immediate(PEN_RV_FORMAT_BRANCH, word);
    if (!taken.mask)
        return move(c, p, taken.is_negated ? p->pc + 4 : target);
    if (c->path_count == MOST_PATHS)
        return pen_machine_fail(c->m, "the function has too many branches that do not meet again");
    path *other = &c->paths[c->path_count];
    *other = *p;
    if (!(other->state = malloc(sizeof *other->state)))
        return pen_fail_no_memory(c->m->err);
    c->path_count++;
    *other->state = *p->state;
    PEN_TRY(add_region(c, p->region, taken, &other->region));
    PEN_TRY(add_region(c, p->region, pen_negated(taken), &p->region));
    PEN_TRY(move(c, other, target));
    return move(c, p, p->pc + 4);
}

// The linker has left the relocation of a direct call at its auipc, just before.
static pen_status call_function(call *c, pen_lane_state *state, pen_term_ref target) {
    pen_machine *m = c->m;
    pen_bytes relocations = pen_image_section(m->image, ".rela.text");
    for (uint32_t offset, index; pen_take_relocation(&relocations, &offset, &index);)
        if (offset == m->pc - 4 && pen_symbol_at(&m->symbols, index).is_missing)
            return pen_machine_call_library(m, state, pen_symbol_at(&m->symbols, index).name);
    for (uint32_t i = 1; !target.node && i < m->symbols.count; i++) {
        pen_symbol symbol = pen_symbol_at(&m->symbols, i);
        if (symbol.is_function && symbol.address == target.bits)
            return pen_machine_call(m, symbol, state, c->nested + 1);
    }
    return pen_machine_fail(m, "a vector function must call a function of its own file, or one of the library by name");
}

static pen_status step(call *c, path *p) {
    pen_machine *m = c->m;
    m->pc = p->pc;
    pen_bytes code = pen_bytes_after(m->code, p->pc);
    uint32_t word = pen_take_number(&code, sizeof word);
    pen_rv_opcode opcode = pen_rv_identify(word);
    if (m->terms.code.out_of_memory)
        return pen_fail_no_memory(m->err);
    if (opcode >= PEN_RV_BEQ && opcode <= PEN_RV_BGEU)
        return branch(c, p, opcode, word);
    if (opcode == PEN_RV_JAL)
        return move(c, p, p->pc + pen_rv_immediate(PEN_RV_FORMAT_JUMP, word));
    if (opcode == PEN_RV_JALR && !PEN_RV_RD(word)) {
        p->pc = p->rank = RETURNED;
        return PEN_OK;
    }
    if (opcode == PEN_RV_JALR) {
        pen_term_ref target = p->state->x[PEN_RV_RS1(word)];
        target.bits += pen_rv_immediate(PEN_RV_FORMAT_LOAD, word);
        PEN_TRY(call_function(c, p->state, target));
    } else {
        PEN_TRY(pen_machine_execute(m, p->state, word));
    }
    return move(c, p, p->pc + 4);
}

static pen_status fail_too_long(const pen_machine *m) {
    return pen_machine_fail(m, "a vector function is unrolled, and this one grows too long. Its loops need a constant "
                               "bound: to repeat it a number of times that is not, call pen_apply in a loop");
}

static pen_status run(call *c, pen_lane_state *state) {
    pen_machine *m = c->m;
    pen_bytes rest = pen_bytes_after(m->code, c->function.address);
    if (!pen_flow_of((pen_bytes){rest.at, pen_bytes_after(rest, c->function.size).at}, &c->flow))
        return pen_fail_no_memory(m->err);
    path *p = &c->paths[c->path_count++];
    *p = (path){c->function.address, .state = malloc(sizeof *state)};
    if (!p->state)
        return pen_fail_no_memory(m->err);
    *p->state = *state;
    PEN_TRY(add_region(c, 0, (pen_condition){0}, &p->region));
    while (p->pc != RETURNED) {
        PEN_TRY(step(c, p));
        if (++m->steps > MOST_STEPS || m->terms.code.nodes.count > MOST_NODES || m->terms.nodes.count > MOST_TERMS)
            return fail_too_long(m);
        PEN_TRY(take_next(c, &p));
    }
    *state = *p->state;
    return PEN_OK;
}

pen_status pen_machine_call(pen_machine *m, pen_symbol function, pen_lane_state *state, uint32_t nested) {
    if (nested > MOST_NESTED)
        return fail_too_long(m);
    call c = {m, function, nested};
    pen_status status = run(&c, state);
    while (c.path_count)
        free(c.paths[--c.path_count].state);
    free(c.regions.items);
    free(c.flow.ranks);
    return status;
}
