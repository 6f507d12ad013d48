// The k largest values of each row, in order, and their indices. A team of more than one core takes a single row.
#include "device/kernels/ranking/ranking_kernel.h"

PEN_INLINE void sort_largest_first(key *heap, uint32_t size) {
    while (--size) {
        key least = heap[0];
        replace_least(heap, size, heap[size]);
        heap[size] = least;
    }
}

PEN_FUNCTION key *find_largest(const pen_ranking *args, team *t, uint32_t row, uint32_t k) {
    key *heap = start_heap(args, t, k);
    for (uint32_t done = 0, count; (count = pen_min(args->page_tiles * PEN_TILE_WIDTH, t->count - done));
         done += count) {
        read_values(args, row, t->first + done, count);
        scan_values(t->first + done, count, heap, k);
    }
    merge_heaps(args, t, heap, k);
    return heap;
}

PEN_READER void top_k_read(const pen_top_k_args *args) {
    const pen_ranking *ranking = &args->ranking;
    team t = join_team(ranking);
    PEN_FOR_MY_ITEMS (item, pen_tiles_down_all(&ranking->in) * t.size) {
        uint32_t row = item / t.size, k = ranking->indices.cols;
        key *heap = find_largest(ranking, &t, row, k);
        if (t.member)
            return;
        sort_largest_first(heap, k);
        write_keys(&ranking->indices, row, heap, true);
        if (args->values.layout)
            write_keys(&args->values, row, heap, false);
    }
}
