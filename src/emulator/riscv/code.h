// Decoded code. L1 is decoded a page at a time, and all tiles that hold the same bytes at the same address share the
// result. Any write to a page unmaps it in that tile, so cores always execute what L1 holds.
#ifndef PEN_EMULATOR_RISCV_CODE_H
#define PEN_EMULATOR_RISCV_CODE_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

#include "emulator/bus/access.h"
#include "emulator/riscv/decode.h"
#include "emulator/riscv/translate.h"
#include "hw/tile.h"

enum {
    PEN_CODE_PAGE_BYTES = 256,
    PEN_CODE_PAGE_WORDS = PEN_CODE_PAGE_BYTES / 4,
    PEN_CODE_PAGES = PEN_L1_BYTES / PEN_CODE_PAGE_BYTES,
    PEN_CODE_CACHE_PAGES = 1 << 14,
};

typedef struct {
    uint32_t address;
    uint32_t words[PEN_CODE_PAGE_WORDS];
} pen_code_key;

struct pen_code_page {
    pen_rv_op ops[PEN_CODE_PAGE_WORDS + 1];
    const uint8_t *entries[PEN_CODE_PAGE_WORDS + 1]; // into its translation
    pen_code_key key;
    uint32_t next; // in its bucket
} __attribute__((aligned(64)));

// A hash table. Buckets, links and maps all hold offsets from its start, so 0 is no page.
typedef struct {
    uint32_t buckets[PEN_CODE_CACHE_PAGES];
    pen_code_page pages[PEN_CODE_CACHE_PAGES];
} pen_code_arena;

// A chip's decoded pages. Any thread may add one; none changes or goes until the cache is cleared.
struct pen_code_cache {
    uint8_t *arena; // a pen_code_arena
    pen_translator translator;
    _Alignas(64) pthread_mutex_t adding;
    size_t count;
};

// `arena` is zero. `port` is that of all the cores.
void pen_code_cache_open(pen_code_cache *cache, pen_code_arena *arena, const pen_core_port *port);
void pen_code_cache_close(pen_code_cache *cache);

// A tile's view of them.
struct pen_code_map {
    uint32_t start, end;            // of the addresses that have been mapped
    bool churned;                   // some page has been mapped more than once
    uint32_t ops[PEN_CODE_PAGES];   // where in the arena a page's instructions are, or 0
    uint8_t mapped[PEN_CODE_PAGES]; // how often, since the instruction caches were last invalidated
    uint8_t loads[PEN_CODE_PAGES];  // and how often in all, up to a limit
};

static inline bool pen_code_is_mapped(const pen_code_map *map, uint32_t address) {
    return pen_shared_load(&map->ops[address / PEN_CODE_PAGE_BYTES]) != 0;
}

// NULL if `pc`, which is aligned and in L1, is not mapped.
static inline const pen_rv_op *pen_code_find(const uint8_t *arena, const pen_code_map *map, uint32_t pc) {
    uint32_t offset = pen_shared_load(&map->ops[pc / PEN_CODE_PAGE_BYTES]);
    return offset ? (const pen_rv_op *)(arena + offset) + pc % PEN_CODE_PAGE_BYTES / 4 : NULL;
}

// Maps the page of `pc`. NULL if the cache is full, or if the page also holds data that keeps changing: such code is
// decoded as it runs. Instructions after the function at `pc` may be left as PEN_RV_UNKNOWN, until this is called for
// one.
const pen_rv_op *pen_code_load(pen_code_cache *cache, pen_code_map *map, const uint8_t *l1, uint32_t pc);

void pen_code_unmap(pen_code_map *map, uint32_t address, uint32_t bytes);

// To follow every write to L1. Another tile's thread puts a pen_shared_fence between the two.
static inline void pen_code_written(pen_code_map *map, uint32_t address, uint32_t bytes) {
    if (address < pen_shared_load(&map->end) && address + bytes > pen_shared_load(&map->start))
        pen_code_unmap(map, address, bytes);
}

// Software has invalidated its instruction caches. So the writes to code pages so far were new code, and do not count
// towards the limit of a page that holds changing data.
void pen_code_expect_new(pen_code_map *map);

bool pen_code_cache_is_full(const pen_code_cache *cache);

// Every map must be unmapped too, and no core may be running.
void pen_code_cache_clear(pen_code_cache *cache);

#endif
