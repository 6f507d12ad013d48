// The differential tester's commands. docs/testing.md describes them.
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>

#include "explain.h"

enum { EXIT_USAGE = 2, EXPLAINED = 1, LISTED = 8, RECORDED_PROGRAMS = 2000, DIGESTS_PER_LINE = 10 };

static const char usage[] = "usage: differential compare REFERENCE SUBJECT [COUNT [FIRST_SEED [FAMILY]]]\n"
                            "       differential shrink REFERENCE SUBJECT FAMILY SEED\n"
                            "       differential show REFERENCE SUBJECT FAMILY SEED [PARTS]\n"
                            "       differential digests LIBRARY\n";

typedef struct {
    uint64_t accepted, refused, differing;
} tally;

static uint64_t parse_number(const char *text) {
    char *end;
    uint64_t number = strtoull(text, &end, 10);
    if (end == text || (*end && *end != ','))
        errx(EXIT_USAGE, "not a number: %s", text);
    return number;
}

static const family *parse_family(const char *name) {
    const family *kind = find_family(name);
    if (!kind)
        errx(EXIT_USAGE, "no family is called %s", name);
    return kind;
}

// `argv` is the command line, whose second and third arguments are the libraries.
static bool shrink_and_explain(trial *t, char **argv) {
    memset(t->dropped, 0, sizeof t->dropped);
    shrink(t);
    bool differs = explain(t);
    printf("rerun: %s show %s %s %s %" PRIu64 " ", argv[0], argv[2], argv[3], t->kind->name, t->seed);
    print_parts(t);
    printf("\n\n");
    return differs;
}

static tally compare_family(trial *t, uint64_t seed, uint64_t count, char **argv) {
    tally sum = {0};
    while (sum.accepted < count && sum.refused <= count) {
        outcome expected[MAX_BATCH], found[MAX_BATCH];
        unsigned batch = PEN_MIN(count - sum.accepted, MAX_BATCH);
        run_batch(t->reference, t->kind, seed, batch, expected);
        run_batch(t->subject, t->kind, seed, batch, found);
        for (unsigned i = 0; i < batch; i++, seed++) {
            sum.accepted += expected[i].finished;
            if (!expected[i].finished && sum.refused++ < LISTED)
                printf("refused %s %" PRIu64 ": %s\n", t->kind->name, seed, expected[i].failure);
            if (!outcomes_differ(&expected[i], &found[i]) || sum.differing++ >= LISTED)
                continue;
            printf("DIFFERS %s %" PRIu64 " %s\n", t->kind->name, seed, found[i].failure);
            t->seed = seed;
            if (sum.differing <= EXPLAINED)
                shrink_and_explain(t, argv);
        }
    }
    return sum;
}

static void print_tally(const char *name, tally sum) {
    printf("%-8s %7" PRIu64 " accepted, %" PRIu64 " refused, %" PRIu64 " differ\n", name, sum.accepted, sum.refused,
           sum.differing);
}

static bool compare(trial *t, int argc, char **argv) {
    uint64_t count = argc > 4 ? parse_number(argv[4]) : RECORDED_PROGRAMS, first = argc > 5 ? parse_number(argv[5]) : 0;
    const family *only = argc > 6 ? parse_family(argv[6]) : NULL;
    tally total = {0};
    for (t->kind = families; t->kind < families + family_count; t->kind++) {
        if (only && t->kind != only)
            continue;
        tally sum = compare_family(t, first, only ? count : pen_ceil_div(count * t->kind->percent, 100), argv);
        print_tally(t->kind->name, sum);
        total = (tally){total.accepted + sum.accepted, total.refused + sum.refused, total.differing + sum.differing};
    }
    print_tally("in all", total);
    return total.accepted >= count && !total.differing;
}

static void keep_only(trial *t, const char *parts) {
    memset(t->dropped, true, sizeof t->dropped);
    for (; *parts; parts += strcspn(parts, ","), parts += *parts == ',') {
        uint64_t part = parse_number(parts);
        if (part >= MAX_PARTS)
            errx(EXIT_USAGE, "there is no part %" PRIu64, part);
        t->dropped[part] = false;
    }
}

// Each line has a family, a seed, and the digests of the programs from that seed on.
static void print_digests(simulator *s) {
    for (const family *kind = families; kind < families + family_count; kind++) {
        unsigned count = RECORDED_PROGRAMS * kind->percent / 100;
        for (unsigned first = 0; first < count; first += MAX_BATCH) {
            outcome outcomes[MAX_BATCH];
            unsigned batch = PEN_MIN(count - first, MAX_BATCH);
            run_batch(s, kind, first, batch, outcomes);
            for (unsigned i = 0; i < batch; i++) {
                if (!outcomes[i].finished)
                    warnx("%s %u: %s", kind->name, first + i, outcomes[i].failure);
                if (i % DIGESTS_PER_LINE == 0)
                    printf("%s %u:", kind->name, first + i);
                printf(" %08x%s", (uint32_t)outcomes[i].digest, (i + 1) % DIGESTS_PER_LINE ? "" : "\n");
            }
        }
    }
}

int main(int argc, char **argv) {
    static trial t;
    const char *command = argc > 2 ? argv[1] : "";
    if (!strcmp(command, "digests") && argc == 3) {
        print_digests(open_simulator(argv[2]));
        return EXIT_SUCCESS;
    }
    bool compares = !strcmp(command, "compare") && argc >= 4 && argc <= 7;
    bool shrinks = !strcmp(command, "shrink") && argc == 6;
    if (!compares && !shrinks && (strcmp(command, "show") != 0 || argc < 6 || argc > 7)) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
    t.reference = open_simulator(argv[2]);
    t.subject = open_simulator(argv[3]);
    if (compares)
        return !compare(&t, argc, argv);
    t.kind = parse_family(argv[4]);
    t.seed = parse_number(argv[5]);
    if (argc == 7)
        keep_only(&t, argv[6]);
    return shrinks ? shrink_and_explain(&t, argv) : explain(&t);
}
