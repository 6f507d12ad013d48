// A transport is a way to reach a chip's PCIe windows. Nothing above this interface knows which one it has.
#ifndef PEN_DRIVER_TRANSPORT_H
#define PEN_DRIVER_TRANSPORT_H

#include "hw/pcie.h"
#include "penrose/chip.h"
#include "penrose/guard.h"

typedef struct pen_transport pen_transport;

typedef struct {
    // Windows are numbered as in hw/pcie.h. One that is first aimed with strict ordering is for registers, and is
    // mapped uncached; any other is for memory, and combines writes.
    pen_status (*aim)(pen_transport *transport, unsigned window, const pen_window_config *config, pen_error *err);
    pen_status (*read)(pen_transport *transport, unsigned window, uint64_t offset, void *data, size_t bytes,
                       pen_error *err);
    pen_status (*write)(pen_transport *transport, unsigned window, uint64_t offset, const void *data, size_t bytes,
                        pen_error *err);

    // Lets a little time pass, for the `round`-th time in one wait. Sets `*idle` if it knows that nothing can move.
    pen_status (*advance)(pen_transport *transport, uint64_t round, bool *idle, pen_error *err);

    // The chip's own time. NULL where that passes as the host's does.
    double (*seconds)(pen_transport *transport);

    // Opens whole pages to the chip. PEN_ERR_MEMORY means that larger pages might do.
    pen_status (*pin)(pen_transport *transport, void *data, size_t bytes, uint64_t *noc_address, pen_error *err);
    void (*unpin)(pen_transport *transport, void *data, size_t bytes);

    size_t (*cores)(pen_transport *transport, pen_core_state states[PEN_MAX_CORES]);         // may be NULL
    bool (*load)(pen_transport *transport, pen_load *load);                                  // likewise
    void (*watch_spans)(pen_transport *transport, pen_span_watcher *watcher, void *context); // likewise
    // Both or neither.
    bool (*checks)(pen_transport *transport);
    pen_status (*guard)(pen_transport *transport, const pen_guard *guards, size_t count, pen_error *err);
    void (*close)(pen_transport *transport);
} pen_transport_ops;

struct pen_transport {
    const pen_transport_ops *ops;
    unsigned large_windows; // how many the host has room for
    bool physical;          // writes are posted, and a chip that is gone reads as all ones
    bool powered;           // a kernel driver keeps the power and clocks up for as long as this is open
    bool resets_only_riscs; // the other bits of the soft reset register end the process
    char file[64];          // what error messages call a physical chip
};

// Each takes what follows the colon of a device name.
pen_status pen_open_emu(const char *board, pen_transport **transport, pen_error *err);
pen_status pen_open_ttsim(const char *path, pen_transport **transport, pen_error *err);
pen_status pen_open_card(const char *number, pen_transport **transport, pen_error *err);
pen_status pen_open_pci(const char *address, pen_transport **transport, pen_error *err);

pen_status pen_reset_card(const char *number, pen_error *err);
pen_status pen_reset_pci(const char *address, pen_error *err);

// Gives the lowest card's number, or -1 if the host has none. A card without a device file is an error.
pen_status pen_first_card(int *number, pen_error *err);

// `id` is the word PEN_PCI_ID of the device called `subject`.
pen_status pen_require_blackhole(uint32_t id, const char *subject, pen_error *err);

#endif
