// The families of Tensix programs, which differ in their episodes.
#include "tensix.h"

#include "families.h"

typedef void (*episode)(tensix *t);

static void begin_tensix(tensix *t, program *p) {
    *t = (tensix){.p = p, .tame = chance(p, 30), .dest32 = chance(p, 50), .mixed_widths = chance(p, 15)};
    t->base_row = chance(p, 60) ? PICK(p, 0, PEN_DEST_ROWS / 2) : 8 * below(p, 56);
    note(p, "Dest holds %d-bit datums; work is on the rows from %u", t->dest32 ? 32 : 16, t->base_row);
    begin_threads(t);
    PART(p) {
        bool strided = chance(p, 25);
        SET(t, DEST_SWIZZLE_32B, 0, strided);
        SET(t, DEST_REMAP_ADDRS, 0, strided);
        SET(t, ZEROACC_ABSOLUTE_TILE, 0, chance(p, 20));
    }
}

static void end_tensix(tensix *t) {
    FILE *listing = t->p->listing;
    t->p->listing = NULL;
    await_units(t);
    observe_dest(t, t->dest32);
    if (t->mixed_widths)
        observe_dest(t, !t->dest32);
    for (unsigned thread = 0; thread < PEN_TENSIX_THREADS; thread++)
        load_word(t->p, t->cores[thread], VALUE, TENSIX_SYNC);
    run_cores(t->p);
    t->p->listing = listing;
}

static void run_episode(tensix *t, episode run) {
    PART(t->p) {
        PART(t->p) {
            use_thread(t, below(t->p, PEN_TENSIX_THREADS));
            SET_THREAD(t, STATE_ID, 0, chance(t->p, 25));
        }
        run(t);
    }
}

static void generate_episodes(program *p, unsigned fill_percent, unsigned most, const episode *choices,
                              unsigned count) {
    tensix t;
    begin_tensix(&t, p);
    if (chance(p, fill_percent))
        run_episode(&t, fill_dest);
    for (unsigned i = between(p, 1, most); i; i--)
        run_episode(&t, choices[below(p, count)]);
    end_tensix(&t);
}

#define FAMILY(name, fill_percent, most, ...)                                  \
    void generate_##name(program *p) {                                         \
        static const episode choices[] = {__VA_ARGS__};                        \
        generate_episodes(p, fill_percent, most, choices, PEN_COUNT(choices)); \
    }

FAMILY(unpack, 0, 2, unpack_episode)
FAMILY(matrix, 50, 2, matrix_episode)
FAMILY(sfpu, 100, 4, sfpu_episode)
FAMILY(pack, 100, 4, pack_episode)
FAMILY(pipeline, 20, 1, pipeline_episode, pipeline_episode, pipeline_episode, waiting_episode)
FAMILY(control, 0, 8, scalar_episode, scalar_episode, config_episode, sync_episode)
FAMILY(debug, 80, 4, debug_episode, debug_episode, debug_episode, matrix_episode, pack_episode)
FAMILY(mixed, 70, 6, unpack_episode, matrix_episode, matrix_episode, sfpu_episode, sfpu_episode, pack_episode,
       pack_episode, pipeline_episode, waiting_episode, scalar_episode, config_episode, sync_episode)
