#include "emulator/peripherals/dram.h"

#include <sys/mman.h>

#include "base/arith.h"

enum { CHUNK_BYTES = PEN_DRAM_CHUNK_BYTES };

// Aligned to its size, so that a huge page can back it. NULL if the host refuses.
static uint8_t *map_chunk(void) {
    uint8_t *start = mmap(NULL, (size_t)2 * CHUNK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    // The upper half is kept where there is a choice: it adjoins the chunk before, and the kernel merges the two.
    size_t before = CHUNK_BYTES - (uintptr_t)start % CHUNK_BYTES;
    uint8_t *chunk = start + before;
    munmap(start, before);
    if (before < CHUNK_BYTES)
        munmap(chunk + CHUNK_BYTES, CHUNK_BYTES - before);
    madvise(chunk, CHUNK_BYTES, MADV_HUGEPAGE);
    return chunk;
}

// Another thread may be filling the same slot.
static __attribute__((cold)) uint8_t *fill_slot(uint8_t **slot) {
    uint8_t *chunk = map_chunk(), *other = NULL;
    if (!chunk || __atomic_compare_exchange_n(slot, &other, chunk, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        return chunk;
    munmap(chunk, CHUNK_BYTES);
    return other;
}

// A transfer that crosses chunks, or finds one that has never been written.
static __attribute__((noinline)) pen_access serve_in_parts(uint8_t **chunks, const pen_agent *who,
                                                           const pen_transfer *transfer) {
    for (size_t done = 0, part; done < transfer->bytes; done += part) {
        uint64_t address = transfer->address + done, offset = address % CHUNK_BYTES;
        uint8_t **slot = &chunks[address / CHUNK_BYTES], *chunk = pen_shared_load(slot);
        part = PEN_MIN(transfer->bytes - done, CHUNK_BYTES - offset);
        if (transfer->from && !chunk && !(chunk = fill_slot(slot)))
            return pen_fault_no_memory(who, "the emulated chip's DRAM");
        if (transfer->from)
            memcpy(chunk + offset, (const uint8_t *)transfer->from + done, part);
        else if (chunk)
            memcpy((uint8_t *)transfer->into + done, chunk + offset, part);
        else
            memset((uint8_t *)transfer->into + done, 0, part);
    }
    return PEN_ACCESS_DONE;
}

static pen_access serve(void *dram, const pen_agent *who, pen_node node, const pen_transfer *transfer) {
    uint64_t address = transfer->address, offset = address % CHUNK_BYTES;
    PEN_ACCESS_TRY(pen_check_range(who, "a DRAM bank's memory", address, transfer->bytes, PEN_BANK_USABLE_BYTES));
    uint8_t **chunks = ((pen_banks *)dram)->chunks[node.index],
            *chunk = pen_shared_load(&chunks[address / CHUNK_BYTES]);
    if (PEN_UNLIKELY(!chunk || offset + transfer->bytes > CHUNK_BYTES))
        return serve_in_parts(chunks, who, transfer);
    pen_transfer_copy(transfer, chunk + offset);
    return PEN_ACCESS_DONE;
}

void pen_banks_attach(pen_banks *dram, pen_emu_bus *bus) {
    bus->devices[PEN_GRID_DRAM] = (pen_bus_device){dram, serve, .thread_safe = true};
}

void pen_banks_close(pen_banks *dram) {
    for (unsigned bank = 0; bank < PEN_GRID_BANKS; bank++)
        for (size_t i = 0; i < PEN_COUNT(dram->chunks[bank]); i++)
            if (dram->chunks[bank][i])
                munmap(dram->chunks[bank][i], CHUNK_BYTES);
}
