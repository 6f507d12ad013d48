#include "emulator/riscv/code.h"

#include <string.h>

#include "base/arith.h"

enum { MAX_TIMES_MAPPED = 64, RESTLESS_LOADS = 8 };

#define RETURN_WORD 0x00008067U  // jalr zero, 0(ra)
#define LEFT_OUT_WORD UINT32_MAX // decodes to PEN_RV_UNKNOWN

void pen_code_cache_open(pen_code_cache *cache, pen_code_arena *arena, const pen_core_port *port) {
    cache->arena = (uint8_t *)arena;
    pthread_mutex_init(&cache->adding, NULL);
    pen_translator_open(&cache->translator, port);
}

void pen_code_cache_close(pen_code_cache *cache) {
    pen_translator_close(&cache->translator);
    pthread_mutex_destroy(&cache->adding);
}

static pen_code_arena *arena_of(const pen_code_cache *cache) {
    return (pen_code_arena *)cache->arena;
}

static const pen_word *page_words(const uint8_t *l1, uint32_t address) {
    return (const pen_word *)(l1 + address);
}

// The page of `pc`. One that keeps being rewritten most likely holds a short function amid data, and is taken only as
// far as that function's end, or every change of the data would make a new page to decode. Returns the words taken.
static unsigned read_key(pen_code_key *key, const uint8_t *l1, uint32_t pc, bool is_restless) {
    unsigned first = pc % PEN_CODE_PAGE_BYTES / 4, count = 0;
    key->address = pc & -PEN_CODE_PAGE_BYTES;
    memset(key->words, (uint8_t)LEFT_OUT_WORD, sizeof key->words);
    while (count < PEN_CODE_PAGE_WORDS) {
        uint32_t word = key->words[count] = pen_shared_load(page_words(l1, key->address) + count);
        if (count++ >= first && is_restless && word == RETURN_WORD)
            break;
    }
    return count;
}

static bool is_current(const pen_code_key *key, unsigned count, const uint8_t *l1) {
    uint32_t changes = 0;
    for (unsigned i = 0; i < count; i++)
        changes |= key->words[i] ^ pen_shared_load(page_words(l1, key->address) + i);
    return !changes;
}

static uint32_t *bucket_of(const pen_code_cache *cache, const pen_code_key *key) {
    const uint64_t golden_ratio = 0x9E3779B97F4A7C15;
    uint64_t hash = key->address;
    for (unsigned i = 0; i < PEN_CODE_PAGE_WORDS; i += 2)
        hash = (hash ^ hash >> 32 ^ key->words[i] ^ (uint64_t)key->words[i + 1] << 32) * golden_ratio;
    return &arena_of(cache)->buckets[(hash >> 32) % PEN_CODE_CACHE_PAGES];
}

static void decode_page(pen_code_page *decoded, const pen_code_key *key, const uint8_t *l1) {
    decoded->key = *key;
    for (unsigned i = 0; i < PEN_CODE_PAGE_WORDS; i++) {
        decoded->ops[i] = pen_rv_decode(key->words[i], key->address + 4 * i);
        if (pen_rv_closes_polling_loop(&decoded->ops[i], l1))
            decoded->ops[i].fuel = PEN_RV_POLL_FUEL;
    }
    uint32_t end = key->address + PEN_CODE_PAGE_BYTES;
    decoded->ops[PEN_CODE_PAGE_WORDS] = (pen_rv_op){.opcode = PEN_RV_PAGE_END, .imm = end, .pc = end - 4, .fuel = 1};
}

static uint32_t find(const pen_code_cache *cache, const uint32_t *bucket, const pen_code_key *key) {
    uint32_t offset = pen_shared_load(bucket);
    while (offset) {
        const pen_code_page *known = (const pen_code_page *)(cache->arena + offset);
        if (memcmp(&known->key, key, sizeof *key) == 0)
            break;
        offset = known->next;
    }
    return offset;
}

static uint32_t add(pen_code_cache *cache, uint32_t *bucket, const pen_code_key *key, const uint8_t *l1) {
    pen_code_page *page = &arena_of(cache)->pages[cache->count++];
    decode_page(page, key, l1);
    if (cache->translator.text)
        pen_translate(&cache->translator, page);
    page->next = *bucket;
    uint32_t offset = (uint32_t)((uint8_t *)page - cache->arena);
    pen_shared_store(bucket, offset);
    return offset;
}

// The page's offset, or 0 if there is no room.
static uint32_t find_or_add(pen_code_cache *cache, const pen_code_key *key, const uint8_t *l1) {
    uint32_t *bucket = bucket_of(cache, key), offset = find(cache, bucket, key);
    if (offset)
        return offset;
    pthread_mutex_lock(&cache->adding);
    offset = find(cache, bucket, key);
    if (!offset && !pen_code_cache_is_full(cache))
        offset = add(cache, bucket, key, l1);
    pthread_mutex_unlock(&cache->adding);
    return offset;
}

const pen_rv_op *pen_code_load(pen_code_cache *cache, pen_code_map *map, const uint8_t *l1, uint32_t pc) {
    uint32_t index = pc / PEN_CODE_PAGE_BYTES, address = index * PEN_CODE_PAGE_BYTES;
    if (map->mapped[index] == MAX_TIMES_MAPPED)
        return NULL;
    map->churned |= map->mapped[index]++ > 0;
    map->loads[index] += map->loads[index] < RESTLESS_LOADS;
    pen_code_key key;
    unsigned count = read_key(&key, l1, pc, map->loads[index] == RESTLESS_LOADS);
    pen_shared_store(&map->start, map->end ? PEN_MIN(map->start, address) : address);
    pen_shared_store(&map->end, PEN_MAX(map->end, address + PEN_CODE_PAGE_BYTES));
    pen_shared_store(&map->ops[index], find_or_add(cache, &key, l1));

    // Another thread that wrote here meanwhile may not have seen the mapping.
    pen_shared_fence();
    if (!is_current(&key, count, l1))
        pen_shared_store(&map->ops[index], 0);
    return pen_code_find(cache->arena, map, pc);
}

void pen_code_unmap(pen_code_map *map, uint32_t address, uint32_t bytes) {
    uint32_t end = (uint32_t)pen_ceil_div(address + bytes, PEN_CODE_PAGE_BYTES);
    for (uint32_t index = address / PEN_CODE_PAGE_BYTES; index < PEN_MIN(end, PEN_CODE_PAGES); index++)
        if (pen_shared_load(&map->ops[index]))
            pen_shared_store(&map->ops[index], 0);
}

void pen_code_expect_new(pen_code_map *map) {
    if (map->churned)
        memset(map->mapped + map->start / PEN_CODE_PAGE_BYTES, 0, (map->end - map->start) / PEN_CODE_PAGE_BYTES);
    map->churned = false;
}

bool pen_code_cache_is_full(const pen_code_cache *cache) {
    return cache->count == PEN_CODE_CACHE_PAGES || pen_translator_is_full(&cache->translator);
}

void pen_code_cache_clear(pen_code_cache *cache) {
    memset(arena_of(cache)->buckets, 0, sizeof arena_of(cache)->buckets);
    cache->count = 0;
    if (cache->translator.text)
        pen_translator_clear(&cache->translator);
}
