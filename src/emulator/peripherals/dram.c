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

static size_t bytes_in_chunk(uint64_t address, size_t bytes) {
    return PEN_MIN(bytes, CHUNK_BYTES - address % CHUNK_BYTES);
}

static void read_bank(const pen_banks *dram, unsigned bank, uint64_t address, uint8_t *data, size_t bytes) {
    for (size_t part; bytes > 0; address += part, data += part, bytes -= part) {
        const uint8_t *chunk = pen_shared_load(&dram->chunks[bank][address / CHUNK_BYTES]);
        part = bytes_in_chunk(address, bytes);
        if (chunk)
            memcpy(data, chunk + address % CHUNK_BYTES, part);
        else
            memset(data, 0, part);
    }
}

// False if the host has no memory left.
static bool write_bank(pen_banks *dram, unsigned bank, uint64_t address, const uint8_t *data, size_t bytes) {
    for (size_t part; bytes > 0; address += part, data += part, bytes -= part) {
        uint8_t **slot = &dram->chunks[bank][address / CHUNK_BYTES], *chunk = pen_shared_load(slot);
        if (!chunk && !(chunk = fill_slot(slot)))
            return false;
        part = bytes_in_chunk(address, bytes);
        memcpy(chunk + address % CHUNK_BYTES, data, part);
    }
    return true;
}

static pen_access serve(void *dram, const pen_agent *who, pen_node node, const pen_transfer *transfer) {
    PEN_ACCESS_TRY(
        pen_check_range(who, "a DRAM bank's memory", transfer->address, transfer->bytes, PEN_BANK_USABLE_BYTES));
    if (!transfer->from)
        read_bank(dram, node.index, transfer->address, transfer->into, transfer->bytes);
    else if (!write_bank(dram, node.index, transfer->address, transfer->from, transfer->bytes))
        return pen_fault_no_memory(who, "the emulated chip's DRAM");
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
