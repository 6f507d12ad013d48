#include "driver/transport/mapped.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "driver/transport/mmio.h"

// A round is a read over PCIe, of about a microsecond. Short waits spin; long ones leave the processor to others.
enum { SPIN_ROUNDS = 2000, SLEEP_US = 20 };

static size_t window_bytes(unsigned window) {
    return (size_t)1 << pen_window_bits(window);
}

void pen_mapped_init(pen_mapped *card, const pen_transport_ops *ops) {
    *card = (pen_mapped){.base = {.ops = ops, .physical = true}};
    pen_mmio_guard();
}

void pen_mapped_destroy(pen_mapped *card) {
    for (unsigned window = 0; window < PEN_WINDOWS; window++)
        if (card->windows[window])
            munmap(card->windows[window], window_bytes(window));
    pen_mmio_unguard();
}

pen_status pen_mapped_add(pen_mapped *card, unsigned window, int fd, uint64_t offset, pen_error *err) {
    void *start = mmap(NULL, window_bytes(window), PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);
    if (start == MAP_FAILED && errno == ENODEV)
        return pen_mapped_fail_gone(card, err);
    if (start == MAP_FAILED)
        return pen_fail(err, PEN_ERR_DEVICE, "%s: cannot map a window of %zu MiB: %s", card->base.file,
                        window_bytes(window) >> 20, strerror(errno));
    card->windows[window] = start;
    return PEN_OK;
}

pen_status pen_mapped_fail_gone(const pen_mapped *card, pen_error *err) {
    return pen_fail(err, PEN_ERR_DEVICE, "%s: the card was reset or removed while in use; open it again",
                    card->base.file);
}

pen_status pen_mapped_read(pen_transport *transport, unsigned window, uint64_t offset, void *data, size_t bytes,
                           pen_error *err) {
    pen_mapped *card = (pen_mapped *)transport;
    return pen_mmio_read(card->windows[window] + offset, data, bytes) ? PEN_OK : pen_mapped_fail_gone(card, err);
}

pen_status pen_mapped_write(pen_transport *transport, unsigned window, uint64_t offset, const void *data, size_t bytes,
                            pen_error *err) {
    pen_mapped *card = (pen_mapped *)transport;
    return pen_mmio_write(card->windows[window] + offset, data, bytes) ? PEN_OK : pen_mapped_fail_gone(card, err);
}

pen_status pen_mapped_advance(pen_transport *transport, uint64_t round, bool *idle, pen_error *err) {
    (void)transport, (void)idle, (void)err;
    if (round >= SPIN_ROUNDS)
        usleep(SLEEP_US);
    return PEN_OK;
}
