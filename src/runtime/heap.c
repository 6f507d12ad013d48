#include "runtime/heap.h"

#include "base/arith.h"
#include "hw/noc.h"

pen_status pen_heap_init(pen_heap *heap, const char *name, uint32_t banks, uint32_t bank_bytes, pen_error *err) {
    *heap = (pen_heap){.banks = banks, .name = name};
    if (!PEN_ARRAY_GROW(&heap->gaps))
        return pen_fail_no_memory(err);
    heap->gaps.items[heap->gaps.count++] = (pen_range){0, bank_bytes};
    return PEN_OK;
}

void pen_heap_destroy(pen_heap *heap) {
    free(heap->gaps.items);
}

uint64_t pen_heap_free_bytes(const pen_heap *heap) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < heap->gaps.count; i++)
        bytes += heap->gaps.items[i].bytes;
    return bytes * heap->banks;
}

static void remove_gap(pen_heap *heap, pen_range *gap) {
    memmove(gap, gap + 1, (size_t)(heap->gaps.items + --heap->gaps.count - gap) * sizeof *gap);
}

pen_status pen_heap_take(pen_heap *heap, uint64_t bytes, pen_range *range, pen_error *err) {
    // There is at most one gap more than there are ranges, so giving back never has to allocate.
    if (!pen_array_reserve(&heap->gaps.items, &heap->gaps.capacity, heap->ranges_out + 2, sizeof(pen_range)))
        return pen_fail_no_memory(err);
    bytes = pen_round_up(bytes, PEN_NOC_DRAM_READ_ALIGN);
    for (pen_range *gap = heap->gaps.items; gap < heap->gaps.items + heap->gaps.count; gap++) {
        if (gap->bytes < bytes)
            continue;
        *range = (pen_range){gap->address, (uint32_t)bytes};
        *gap = (pen_range){gap->address + range->bytes, gap->bytes - range->bytes};
        if (!gap->bytes)
            remove_gap(heap, gap);
        heap->ranges_out++;
        return PEN_OK;
    }
    return pen_fail(err, PEN_ERR_MEMORY, "the device's %s has no room for %.1f MB in one piece: %.1f MB are free",
                    heap->name, (double)bytes * heap->banks / 1e6, (double)pen_heap_free_bytes(heap) / 1e6);
}

void pen_heap_give_back(pen_heap *heap, pen_range range) {
    if (!range.bytes)
        return;
    heap->ranges_out--;
    pen_range *gap = heap->gaps.items, *end = gap + heap->gaps.count;
    while (gap < end && gap->address < range.address)
        gap++;
    if (gap < end && range.address + range.bytes == gap->address) {
        *gap = (pen_range){range.address, range.bytes + gap->bytes};
    } else {
        memmove(gap + 1, gap, (size_t)(end - gap) * sizeof *gap);
        *gap = range;
        heap->gaps.count++;
    }
    if (gap > heap->gaps.items && gap[-1].address + gap[-1].bytes == gap->address) {
        gap[-1].bytes += gap->bytes;
        remove_gap(heap, gap);
    }
}
