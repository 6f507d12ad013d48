// Finding the k largest values of a row, on the readers of a team of cores. Each keeps the best of its part in a heap,
// and the first, the leader, then merges the heaps.
#ifndef PEN_KERNELS_RANKING_KERNEL_H
#define PEN_KERNELS_RANKING_KERNEL_H

#include "device/kernels/ranking/ranking.h"
#include "device/lib/kernel.h"

// Semaphores. Heaps and reports are counted apart, since a member sends one after the other without waiting.
enum { HEAPS, REPORTS, BROADCASTS };

#define SIGN 0x80000000u
#define INFINITE 0x7F800000u
#define NOT_A_NUMBER 0x7FC00000u
#define MEMORY(cb) ((void *)(uintptr_t)pen_cb_page(cb).address)

// A value and its index, as a number that is larger the earlier it ranks. No value has the key 0.
typedef uint64_t key;

// Both zeros are equal, and so are all NaNs.
PEN_INLINE key make_key(uint32_t bits, uint32_t index) {
    uint32_t size = bits & ~SIGN;
    uint32_t rank = size > INFINITE ? SIGN + NOT_A_NUMBER : bits & SIGN ? SIGN - size : SIGN + size;
    return (key)rank << 32 | ~index;
}

PEN_INLINE uint32_t key_index(key k) {
    return ~(uint32_t)k;
}

PEN_INLINE uint32_t key_bits(key k) {
    uint32_t rank = k >> 32;
    return rank & SIGN ? rank - SIGN : SIGN | pen_min(SIGN - rank, ~SIGN);
}

// A quick test that every value above a key's passes, and few others.
typedef struct {
    uint32_t flip;
    int32_t bound;
} sieve;

PEN_INLINE sieve sieve_above(key k) {
    uint32_t bits = key_bits(k), flip = bits & SIGN ? ~SIGN : 0;
    return (sieve){flip, bits ^ flip};
}

PEN_INLINE bool passes(sieve s, uint32_t bits) {
    return (int32_t)(bits ^ s.flip) > s.bound || bits > (SIGN | INFINITE);
}

// The index of the first value from `i` on that passes, or `count`. A batch passes if its largest values do. All its
// loads come first, so that none waits for the one before.
PEN_FUNCTION __attribute__((noinline)) uint32_t next_passing(const uint32_t *values, uint32_t i, uint32_t count,
                                                             sieve s) {
    enum { BATCH = 16 };
    for (; i + BATCH <= count; i += BATCH) {
        uint32_t batch[BATCH], largest_bits = 0;
        int32_t largest = INT32_MIN;
#pragma unroll
        for (uint32_t j = 0; j < BATCH; j++)
            batch[j] = PEN_WORD(values + i + j);
#pragma unroll
        for (uint32_t j = 0; j < BATCH; j++) {
            largest = (int32_t)(batch[j] ^ s.flip) > largest ? (int32_t)(batch[j] ^ s.flip) : largest;
            largest_bits = batch[j] > largest_bits ? batch[j] : largest_bits;
        }
        if (largest > s.bound || largest_bits > (SIGN | INFINITE))
            break;
    }
    while (i < count && !passes(s, values[i]))
        i++;
    return i;
}

// Puts `k` in the place of the least key, which a heap keeps first.
PEN_FUNCTION void replace_least(key *heap, uint32_t size, key k) {
    uint32_t at = 0;
    for (uint32_t child; (child = 2 * at + 1) < size; at = child) {
        child += child + 1 < size && heap[child + 1] < heap[child];
        if (heap[child] >= k)
            break;
        heap[at] = heap[child];
    }
    heap[at] = k;
}

typedef struct {
    uint32_t member, size, leader_xy;
    uint32_t first, count; // of the row's values, this member's
    uint32_t arrivals[REPORTS + 1];
} team;

PEN_INLINE team join_team(const pen_ranking *args) {
    uint32_t member = pen_core_index() % args->parts, leader = pen_core_index() - member;
    uint32_t values = args->part_tiles * PEN_TILE_WIDTH, first = pen_min(member * values, args->in.cols);
    pen_rect cores = pen_cores();
    uint32_t xy = pen_tile_xy(cores.column + leader % cores.columns, cores.row + leader / cores.columns);
    return (team){member, args->parts, xy, first, pen_min(values, args->in.cols - first), {0}};
}

// Each member's block goes to the same address at the leader, which returns once it has them all.
PEN_FUNCTION void send_to_leader(team *t, uint32_t semaphore, const void *block, uint32_t bytes) {
    if (!t->member) {
        t->arrivals[semaphore] += t->size - 1;
        pen_wait_at_least(pen_semaphore(semaphore), t->arrivals[semaphore]);
        return;
    }
    pen_publish();
    pen_noc_write(t->leader_xy, PEN_ADDRESS(block), PEN_ADDRESS(block), bytes);
    pen_wait_writes();
    pen_noc_add(t->leader_xy, pen_semaphore(semaphore), 1);
}

// This member's heap of `k` keys, emptied.
PEN_INLINE key *start_heap(const pen_ranking *args, const team *t, uint32_t k) {
    key *heap = (key *)MEMORY(PEN_RANK_KEYS) + t->member * args->list_keys;
    for (uint32_t i = 0; i < k; i++)
        heap[i] = 0;
    return heap;
}

// Reads a row's values [first, first + count) into PEN_RANK_VALUES.
PEN_INLINE void read_values(const pen_ranking *args, uint32_t row, uint32_t first, uint32_t count) {
    pen_fence();
    pen_read_tiles(pen_cb_page(PEN_RANK_VALUES), &args->in, row, first / PEN_TILE_WIDTH,
                   pen_div_up(count, PEN_TILE_WIDTH), PEN_ALONG_ROW);
    pen_wait_reads();
}

// Offers those values to the heap.
PEN_INLINE void scan_values(uint32_t first, uint32_t count, key *heap, uint32_t k) {
    const uint32_t *values = MEMORY(PEN_RANK_VALUES);
    for (uint32_t i = 0; (i = next_passing(values, i, count, sieve_above(heap[0]))) < count; i++)
        if (make_key(values[i], first + i) > heap[0])
            replace_least(heap, k, make_key(values[i], first + i));
}

// Afterwards the leader's heap holds the row's k largest.
PEN_FUNCTION void merge_heaps(const pen_ranking *args, team *t, key *heap, uint32_t k) {
    const key *lists = MEMORY(PEN_RANK_KEYS);
    send_to_leader(t, HEAPS, heap, k * sizeof *heap);
    for (uint32_t member = 1; member < t->size && !t->member; member++)
        for (const key *other = lists + member * args->list_keys, *end = other + k; other < end; other++)
            if (*other > heap[0])
                replace_least(heap, k, *other);
}

// Writes a row of `out` from the keys' indices, or their values.
PEN_FUNCTION void write_keys(const pen_tiles *out, uint32_t row, const key *keys, bool indices) {
    uint32_t *words = MEMORY(PEN_RANK_OUT), tiles = pen_tiles_across(out);
    for (uint32_t i = 0; i < tiles * PEN_TILE_WIDTH; i++)
        words[i] = i >= out->cols ? 0 : indices ? key_index(keys[i]) : key_bits(keys[i]);
    pen_publish();
    pen_write_tiles(out, row, 0, pen_cb_page(PEN_RANK_OUT), tiles);
    pen_wait_sent();
}

#endif
