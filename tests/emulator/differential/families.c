#include "families.h"

const family families[] = {
    {"unpack", 12, generate_unpack}, {"matrix", 20, generate_matrix},    {"sfpu", 16, generate_sfpu},
    {"pack", 12, generate_pack},     {"pipeline", 5, generate_pipeline}, {"control", 3, generate_control},
    {"debug", 2, generate_debug},    {"mixed", 8, generate_mixed},       {"riscv", 14, generate_riscv},
    {"noc", 7, generate_noc},        {"host", 1, generate_host},
};
const unsigned family_count = PEN_COUNT(families);

const family *find_family(const char *name) {
    for (unsigned i = 0; i < family_count; i++)
        if (!strcmp(families[i].name, name))
            return &families[i];
    return NULL;
}

program *generate(const family *kind, uint64_t seed, const bool *dropped, FILE *listing) {
    static program p;
    begin_program(&p, seed, (uint64_t)(kind - families) << 56, dropped, listing);
    kind->generate(&p);
    return &p;
}
