// Shrinks a program on which two libraries differ, and says how they do.
#ifndef DIFFERENTIAL_EXPLAIN_H
#define DIFFERENTIAL_EXPLAIN_H

#include "simulator.h"

typedef struct {
    simulator *reference, *subject;
    const family *kind;
    uint64_t seed;
    bool dropped[MAX_PARTS];
} trial;

// Whether the reference accepts the program, and the subject gives something else.
bool outcomes_differ(const outcome *reference, const outcome *subject);

// Drops every part that the difference does not need.
void shrink(trial *t);

// Prints the numbers of the parts that are left, between commas.
void print_parts(const trial *t);

// Prints the program and the first words that differ; returns whether any do.
bool explain(const trial *t);

#endif
