// A graph is recorded as a program once, and replayed whenever the same graph comes again.
#ifndef PG_RECORDING_H
#define PG_RECORDING_H

#include "feed.h"

typedef struct pg_node_key pg_node_key;

typedef struct {
    pen_program *program;
    pg_node_key *keys; // of the graph's nodes
    int nodes;
    pg_list reads;  // the regions that a run reads
    pg_list writes; // the regions that a run writes, in order
    pg_list feeds;
} pg_recording;

pen_status pg_run_graph(pg_card *card, struct ggml_cgraph *graph, pen_error *err);

// Frees all of a card's recordings, and the regions that only they kept.
void pg_forget_recordings(pg_card *card);

#endif
