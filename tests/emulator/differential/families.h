// The kinds of program.
#ifndef DIFFERENTIAL_FAMILIES_H
#define DIFFERENTIAL_FAMILIES_H

#include "program.h"

typedef struct {
    const char *name;
    unsigned percent; // of a run
    void (*generate)(program *p);
} family;

extern const family families[];
extern const unsigned family_count;

// NULL if there is none.
const family *find_family(const char *name);

// Returns the program, which lasts until the next call.
program *generate(const family *kind, uint64_t seed, const bool *dropped, FILE *listing);

void generate_unpack(program *p);
void generate_matrix(program *p);
void generate_sfpu(program *p);
void generate_pack(program *p);
void generate_pipeline(program *p);
void generate_control(program *p);
void generate_debug(program *p);
void generate_mixed(program *p);
void generate_riscv(program *p);
void generate_noc(program *p);
void generate_host(program *p);

#endif
