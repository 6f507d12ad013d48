#include "explain.h"

#include <inttypes.h>

enum { SHOWN_WORDS = 12 };

typedef struct {
    const uint8_t *expected, *found;
    unsigned differing;
} comparison;

bool outcomes_differ(const outcome *reference, const outcome *subject) {
    return reference->finished && (!subject->finished || subject->digest != reference->digest);
}

static bool still_differs(const trial *t) {
    outcome expected = run_alone(t->reference, t->kind, t->seed, t->dropped);
    outcome found = run_alone(t->subject, t->kind, t->seed, t->dropped);
    return outcomes_differ(&expected, &found);
}

// Outer parts come before those inside them, so whole episodes go first.
void shrink(trial *t) {
    for (bool progress = still_differs(t); progress;) {
        progress = false;
        const program *p = generate(t->kind, t->seed, t->dropped, NULL);
        for (unsigned part = 0; part < p->parts; part++) {
            if (!p->live[part])
                continue;
            t->dropped[part] = true;
            t->dropped[part] = still_differs(t);
            progress |= t->dropped[part];
            if (t->dropped[part])
                p = generate(t->kind, t->seed, t->dropped, NULL);
        }
    }
}

void print_parts(const trial *t) {
    const program *p = generate(t->kind, t->seed, t->dropped, NULL);
    for (unsigned part = 0; part < p->parts; part++)
        if (p->live[part])
            printf("%u,", part);
}

static bool compare_step(const step *s, void *context) {
    comparison *c = context;
    if (s->verb != OBSERVE)
        return true;
    for (uint32_t offset = 0; offset < s->bytes; offset += 4) {
        uint32_t expected = 0, found = 0;
        memcpy(&expected, c->expected + offset, PEN_MIN(4, s->bytes - offset));
        memcpy(&found, c->found + offset, PEN_MIN(4, s->bytes - offset));
        if (expected != found && c->differing++ < SHOWN_WORDS)
            printf("%s, at (%d,%d) %#" PRIx64 " + %#x: expected %08x, found %08x\n", s->what, s->at.tile.x,
                   s->at.tile.y, s->at.address, offset, expected, found);
    }
    c->expected += s->bytes;
    c->found += s->bytes;
    return true;
}

bool explain(const trial *t) {
    outcome expected = run_alone(t->reference, t->kind, t->seed, t->dropped);
    outcome found = run_alone(t->subject, t->kind, t->seed, t->dropped);
    const program *p = generate(t->kind, t->seed, t->dropped, stdout);
    if (!expected.finished) {
        printf("the reference refuses this program: %s\n", expected.failure);
    } else if (!found.finished) {
        printf("only the subject fails: %s\n", found.failure);
    } else {
        comparison c = {observed_bytes(t->reference), observed_bytes(t->subject), 0};
        visit_steps(p, compare_step, &c);
        printf("%u words differ when it runs alone on a fresh chip\n", c.differing);
    }
    return outcomes_differ(&expected, &found);
}
