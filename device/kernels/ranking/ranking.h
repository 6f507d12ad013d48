// What the host tells the kernels that rank the values of plain fp32 rows: top-k and sampling.
#ifndef PEN_KERNELS_RANKING_H
#define PEN_KERNELS_RANKING_H

#include "hw/protocol.h"

// Each is scratch memory of the reader's.
enum { PEN_RANK_VALUES, PEN_RANK_KEYS, PEN_RANK_OUT, PEN_RANK_WEIGHTS, PEN_RANK_TABLES, PEN_RANK_SEEN };

// A team of `parts` cores shares a row, and each member takes `part_tiles` of it.
typedef struct {
    pen_tiles in, indices;
    uint32_t parts, part_tiles, page_tiles;
    uint32_t list_keys; // room in PEN_RANK_KEYS for each member; even, so that the lists are aligned for the NoC
} pen_ranking;

typedef struct {
    pen_ranking ranking;
    pen_tiles values; // all zeros if they are not wanted
} pen_top_k_args;

typedef struct {
    pen_ranking ranking;
    pen_dynamic temperature, top_k, top_p, seed, draw, min_p, repetition_penalty;
    pen_tiles seen; // all zeros if there is none
} pen_sample_args;

// PEN_RANK_TABLES has two for each member.
typedef struct {
    _Alignas(PEN_NOC_ALIGN) uint64_t first;
    uint64_t second;
} pen_report;

#endif
