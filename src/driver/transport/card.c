// card:N, a card reached through tt-kmd. Closing its file, however the process ends, gives everything back.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "driver/transport/kmd.h"
#include "driver/transport/mapped.h"
#include "hw/arc.h"

typedef struct {
    pen_mapped card;
    pen_kmd kmd;
    pen_kmd_claim_window claims[PEN_WINDOWS]; // the driver chooses which of the chip's windows each really is
} card_transport;

static bool claim_window(card_transport *self, unsigned window) {
    pen_kmd_claim_window claim = {.bytes = (uint64_t)1 << pen_window_bits(window)};
    if (ioctl(self->kmd.fd, PEN_KMD_CLAIM_WINDOW, &claim) != 0)
        return false;
    self->claims[window] = claim;
    return true;
}

static pen_status aim(pen_transport *transport, unsigned window, const pen_window_config *config, pen_error *err) {
    card_transport *self = (card_transport *)transport;
    const pen_kmd_claim_window *claim = &self->claims[window];
    if (!claim->bytes && !claim_window(self, window))
        return pen_kmd_fail(&self->kmd, "get a PCIe window", err);
    if (!self->card.windows[window]) {
        bool uncached = config->ordering == PEN_ORDER_STRICT;
        uint64_t offset = uncached ? claim->out.uncached_offset : claim->out.combining_offset;
        PEN_TRY(pen_mapped_add(&self->card, window, self->kmd.fd, offset, err));
    }
    pen_kmd_aim_window request = {
        .id = claim->out.id, .address = config->address, .x = config->x, .y = config->y, .ordering = config->ordering};
    if (ioctl(self->kmd.fd, PEN_KMD_AIM_WINDOW, &request) != 0)
        return pen_kmd_fail(&self->kmd, "aim a PCIe window", err);
    return PEN_OK;
}

// Once the driver drops a pinning, its NoC addresses reach the bus untranslated. From the top of their range they name
// no memory, so a kernel that outlives us can do no harm; from the bottom they would name the host's first pages.
static pen_status pin(pen_transport *transport, void *data, size_t bytes, uint64_t *noc_address, pen_error *err) {
    card_transport *self = (card_transport *)transport;
    pen_kmd_pin request = {.out_capacity = sizeof request.out,
                           .flags = PEN_KMD_PIN_FOR_NOC | PEN_KMD_PIN_FROM_TOP,
                           .address = (uintptr_t)data,
                           .bytes = bytes};
    if (ioctl(self->kmd.fd, PEN_KMD_PIN, &request) == 0) {
        *noc_address = request.out.noc_address;
        return PEN_OK;
    }
    if (errno != EINVAL && errno != ENOMEM)
        return pen_kmd_fail(&self->kmd, "pin host memory", err);
    return pen_fail(err, PEN_ERR_MEMORY,
                    "%s: cannot pin %zu bytes of host memory in one piece; turn the IOMMU on, or reserve huge pages",
                    self->kmd.path, bytes);
}

static void unpin(pen_transport *transport, void *data, size_t bytes) {
    // This fails only on a card that is gone, and then closing the file frees the pages.
    ioctl(((card_transport *)transport)->kmd.fd, PEN_KMD_UNPIN,
          &(pen_kmd_unpin){.address = (uintptr_t)data, .bytes = bytes});
}

static void close_card(pen_transport *transport) {
    card_transport *self = (card_transport *)transport;
    pen_mapped_destroy(&self->card);
    close(self->kmd.fd);
    free(self);
}

static pen_status request_power(card_transport *self, pen_error *err) {
    pen_kmd_power request = {.bytes = sizeof request, .flag_count = PEN_POWER_FLAG_COUNT, .flags = PEN_POWER_ALL};
    self->card.base.powered = ioctl(self->kmd.fd, PEN_KMD_POWER, &request) == 0;
    if (!self->card.base.powered && errno != EINVAL) // EINVAL: the driver or the firmware predates the request
        return pen_kmd_fail(&self->kmd, "power the card up", err);
    return PEN_OK;
}

static pen_status attach(card_transport *self, pen_error *err) {
    pen_transport *base = &self->card.base;
    snprintf(base->file, sizeof base->file, "%s", self->kmd.path);
    PEN_TRY(pen_kmd_lock_card(&self->kmd, err));
    PEN_TRY(request_power(self, err));
    while (base->large_windows < PEN_LARGE_WINDOWS && claim_window(self, PEN_SMALL_WINDOWS + base->large_windows))
        base->large_windows++;
    return PEN_OK;
}

pen_status pen_open_card(const char *number, pen_transport **transport, pen_error *err) {
    static const pen_transport_ops ops = {PEN_MAPPED_OPS, .aim = aim, .pin = pin, .unpin = unpin, .close = close_card};
    pen_kmd kmd;
    PEN_TRY(pen_kmd_open(number, &kmd, err));
    card_transport *self = calloc(1, sizeof *self);
    if (!self) {
        close(kmd.fd);
        return pen_fail_no_memory(err);
    }
    self->kmd = kmd;
    pen_mapped_init(&self->card, &ops);
    pen_status status = attach(self, err);
    if (status == PEN_OK)
        *transport = &self->card.base;
    else
        close_card(&self->card.base);
    return status;
}
