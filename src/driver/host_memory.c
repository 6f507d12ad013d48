// Host memory that the chip can reach.
#include <sys/mman.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/error.h"
#include "driver/driver.h"

#define MAX_BUFFER_BYTES ((size_t)1 << 40) // what one iATU region spans

// `page_bits` is 0 for ordinary pages.
static void *map_pages(size_t *bytes, int page_bits) {
    *bytes = pen_round_up(*bytes, page_bits ? (size_t)1 << page_bits : (size_t)sysconf(_SC_PAGESIZE));
    int huge = page_bits ? MAP_HUGETLB | page_bits << MAP_HUGE_SHIFT : 0;
    void *data = mmap(NULL, *bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | huge, -1, 0);
    return data == MAP_FAILED ? NULL : data;
}

// Without an IOMMU the pages must be physically contiguous, which only a huge page is sure to be.
static pen_status map_and_pin(pen_chip *chip, size_t slot, size_t bytes, uint64_t *noc_address, pen_error *err) {
    static const int page_bits[] = {0, 21, 30};
    pen_error failure;
    pen_status status = pen_fail(&failure, PEN_ERR_MEMORY, "the host has no room for a buffer of %zu bytes", bytes);
    for (size_t i = 0; i < PEN_COUNT(page_bits) && status == PEN_ERR_MEMORY; i++) {
        size_t mapped_bytes = bytes;
        void *data = map_pages(&mapped_bytes, page_bits[i]);
        if (!data)
            continue;
        if (chip->transport->physical) // copying on write after a fork would leave the card with the child's pages
            madvise(data, mapped_bytes, MADV_DONTFORK);
        status = chip->transport->ops->pin(chip->transport, data, mapped_bytes, noc_address, &failure);
        if (status == PEN_OK) {
            chip->host_buffers[slot].data = data;
            chip->host_buffers[slot].mapped_bytes = mapped_bytes;
            return PEN_OK;
        }
        munmap(data, mapped_bytes);
    }
    return pen_fail(err, status, "%s", failure.message);
}

static size_t find_slot(const pen_chip *chip, const void *data) {
    size_t slot = 0;
    while (slot < PEN_MAX_HOST_BUFFERS && chip->host_buffers[slot].data != data)
        slot++;
    return slot;
}

pen_status pen_host_alloc(pen_chip *chip, size_t bytes, pen_host_buffer *buffer, pen_error *err) {
    if (bytes == 0 || bytes > MAX_BUFFER_BYTES)
        return pen_fail(err, PEN_ERR_RANGE, "a host buffer holds from 1 byte to 1 TiB, not %zu bytes", bytes);
    PEN_TRY(pen_chip_check_process(chip, err));
    size_t slot = find_slot(chip, NULL);
    if (slot == PEN_MAX_HOST_BUFFERS)
        return pen_fail(err, PEN_ERR_RANGE, "a chip can reach only %d host buffers at a time", PEN_MAX_HOST_BUFFERS);
    PEN_TRY(pen_check_no_strangers(chip, err));
    uint64_t noc_address;
    PEN_TRY(map_and_pin(chip, slot, bytes, &noc_address, err));
    *buffer = (pen_host_buffer){.data = chip->host_buffers[slot].data,
                                .bytes = bytes,
                                .tile = {PEN_TRANSLATED_PCIE_X, PEN_TRANSLATED_PCIE_Y},
                                .noc_address = noc_address};
    return PEN_OK;
}

static void free_slot(pen_chip *chip, size_t slot) {
    void *data = chip->host_buffers[slot].data;
    if (!data || pen_chip_check_process(chip, NULL) != PEN_OK)
        return;
    chip->transport->ops->unpin(chip->transport, data, chip->host_buffers[slot].mapped_bytes);
    munmap(data, chip->host_buffers[slot].mapped_bytes);
    chip->host_buffers[slot].data = NULL;
}

void pen_host_free(pen_chip *chip, const pen_host_buffer *buffer) {
    size_t slot = find_slot(chip, buffer->data);
    if (slot < PEN_MAX_HOST_BUFFERS)
        free_slot(chip, slot);
}

void pen_host_free_all(pen_chip *chip) {
    for (size_t slot = 0; slot < PEN_MAX_HOST_BUFFERS; slot++)
        free_slot(chip, slot);
}
