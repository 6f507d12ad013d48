#include "runtime/heap.h"

#include "base/arith.h"
#include "hw/noc.h"

// A hash of the node's index serves as its random priority, which keeps the tree shallow.
static uint32_t priority(uint32_t node) {
    node = (node ^ node >> 15) * 0x2c1b3c6du;
    node = (node ^ node >> 12) * 0x297a2d39u;
    return node ^ node >> 15;
}

static uint32_t update(pen_gap *gaps, uint32_t node) {
    pen_gap *gap = &gaps[node];
    gap->largest = PEN_MAX(gap->range.bytes, PEN_MAX(gaps[gap->lower].largest, gaps[gap->higher].largest));
    return node;
}

// Every gap of `lower` lies below every gap of `higher`.
static uint32_t join(pen_gap *gaps, uint32_t lower, uint32_t higher) {
    if (!lower || !higher)
        return lower | higher;
    if (priority(lower) > priority(higher)) {
        gaps[lower].higher = join(gaps, gaps[lower].higher, higher);
        return update(gaps, lower);
    }
    gaps[higher].lower = join(gaps, lower, gaps[higher].lower);
    return update(gaps, higher);
}

// `*lower` gets the gaps that start below `address`, and `*higher` the rest.
static void split(pen_gap *gaps, uint32_t node, uint32_t address, uint32_t *lower, uint32_t *higher) {
    if (!node) {
        *lower = *higher = 0;
    } else if (gaps[node].range.address < address) {
        split(gaps, gaps[node].higher, address, &gaps[node].higher, higher);
        *lower = update(gaps, node);
    } else {
        split(gaps, gaps[node].lower, address, lower, &gaps[node].lower);
        *higher = update(gaps, node);
    }
}

static void insert(pen_heap *heap, pen_range range) {
    pen_gap *gaps = heap->gaps.items;
    uint32_t node = heap->unused ? heap->unused : heap->gaps.count++, lower, higher;
    heap->unused = heap->unused ? gaps[node].lower : 0;
    gaps[node] = (pen_gap){range, .largest = range.bytes};
    split(gaps, heap->root, range.address, &lower, &higher);
    heap->root = join(gaps, join(gaps, lower, node), higher);
}

static void erase(pen_heap *heap, pen_range range) {
    pen_gap *gaps = heap->gaps.items;
    uint32_t lower, node, higher;
    split(gaps, heap->root, range.address, &lower, &higher);
    split(gaps, higher, range.address + 1, &node, &higher);
    heap->root = join(gaps, lower, higher);
    gaps[node].lower = heap->unused;
    heap->unused = node;
}

// The last gap that starts at or below `address`; empty if there is none.
static pen_range gap_from(const pen_heap *heap, uint32_t address) {
    pen_range found = {0};
    for (const pen_gap *gaps = heap->gaps.items, *gap = &gaps[heap->root]; gap != gaps;) {
        bool is_below = gap->range.address <= address;
        found = is_below ? gap->range : found;
        gap = &gaps[is_below ? gap->higher : gap->lower];
    }
    return found;
}

// There is at most one gap more than there are ranges, so giving back never has to allocate.
static pen_status reserve(pen_heap *heap, pen_error *err) {
    return pen_grow(heap->gaps.items, heap->gaps.capacity, heap->ranges_out + 3, err);
}

pen_status pen_heap_init(pen_heap *heap, const char *name, uint32_t banks, uint32_t bank_bytes, pen_error *err) {
    *heap = (pen_heap){.banks = banks, .bank_bytes = bank_bytes, .name = name};
    PEN_TRY(reserve(heap, err));
    heap->gaps.items[heap->gaps.count++] = (pen_gap){0};
    if (bank_bytes)
        insert(heap, (pen_range){0, bank_bytes});
    return PEN_OK;
}

void pen_heap_destroy(pen_heap *heap) {
    free(heap->gaps.items);
}

uint64_t pen_heap_free_bytes(const pen_heap *heap) {
    return (uint64_t)(heap->bank_bytes - heap->bytes_out) * heap->banks;
}

uint32_t pen_heap_top(const pen_heap *heap) {
    pen_range last = gap_from(heap, UINT32_MAX);
    return last.address + last.bytes == heap->bank_bytes ? last.address : heap->bank_bytes;
}

// Hands out a part of a gap.
static void carve(pen_heap *heap, pen_range gap, pen_range part) {
    uint32_t gap_end = gap.address + gap.bytes, part_end = part.address + part.bytes;
    erase(heap, gap);
    if (part.address > gap.address)
        insert(heap, (pen_range){gap.address, part.address - gap.address});
    if (gap_end > part_end)
        insert(heap, (pen_range){part_end, gap_end - part_end});
    heap->ranges_out++;
    heap->bytes_out += part.bytes;
}

pen_status pen_heap_take(pen_heap *heap, uint64_t bytes, pen_range *range, pen_error *err) {
    PEN_TRY(reserve(heap, err));
    bytes = pen_round_up(bytes, PEN_NOC_DRAM_READ_ALIGN);
    *range = (pen_range){0};
    if (!bytes)
        return PEN_OK;
    const pen_gap *gaps = heap->gaps.items, *gap = &gaps[heap->root];
    if (gap->largest < bytes)
        return pen_fail(err, PEN_ERR_MEMORY, "the device's %s has no room for %.1f MB in one piece: %.1f MB are free",
                        heap->name, (double)bytes * heap->banks / 1e6, (double)pen_heap_free_bytes(heap) / 1e6);
    while (gaps[gap->lower].largest >= bytes || gap->range.bytes < bytes)
        gap = &gaps[gaps[gap->lower].largest >= bytes ? gap->lower : gap->higher];
    *range = (pen_range){gap->range.address, (uint32_t)bytes};
    carve(heap, gap->range, *range);
    return PEN_OK;
}

static uint32_t distance_to_aligned(pen_range range, uint32_t alignment, uint32_t origin) {
    return pen_round_up((uint64_t)origin + range.address, alignment) - origin - range.address;
}

// The lowest gap that fits; empty if there is none.
static pen_range find_aligned(const pen_gap *gaps, uint32_t node, uint64_t bytes, uint32_t alignment, uint32_t origin) {
    if (gaps[node].largest < bytes)
        return (pen_range){0};
    pen_range lower = find_aligned(gaps, gaps[node].lower, bytes, alignment, origin), own = gaps[node].range;
    if (lower.bytes)
        return lower;
    return distance_to_aligned(own, alignment, origin) + bytes <= own.bytes
               ? own
               : find_aligned(gaps, gaps[node].higher, bytes, alignment, origin);
}

pen_status pen_heap_take_aligned(pen_heap *heap, uint64_t bytes, uint32_t alignment, uint32_t origin, pen_range *range,
                                 pen_error *err) {
    PEN_TRY(reserve(heap, err));
    pen_range gap = find_aligned(heap->gaps.items, heap->root, PEN_MAX(bytes, 1), alignment, origin);
    if (!gap.bytes)
        return pen_fail(err, PEN_ERR_MEMORY, "the device's %s has no aligned room for %.1f MB", heap->name,
                        (double)bytes * heap->banks / 1e6);
    *range = (pen_range){gap.address + distance_to_aligned(gap, alignment, origin), (uint32_t)bytes};
    carve(heap, gap, *range);
    return PEN_OK;
}

void pen_heap_give_back(pen_heap *heap, pen_range range) {
    if (!range.bytes)
        return;
    heap->ranges_out--;
    heap->bytes_out -= range.bytes;
    pen_range before = gap_from(heap, range.address), after = gap_from(heap, range.address + range.bytes);
    if (after.bytes && after.address == range.address + range.bytes) {
        erase(heap, after);
        range.bytes += after.bytes;
    }
    if (before.bytes && before.address + before.bytes == range.address) {
        erase(heap, before);
        range = (pen_range){before.address, before.bytes + range.bytes};
    }
    insert(heap, range);
}
