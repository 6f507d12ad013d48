// A host with one card, for tests: a stand-in for tt-kmd and sysfs, in front of the emulator.
//
// The linker sends the driver's open, opendir, mmap and ioctl here. /dev/tenstorrent and /sys lead into a temporary
// folder, where the BARs are sparse files. Each copy to or from them is really made, and also passed to the emulator.
#ifndef PEN_TESTS_DRIVER_STAND_IN_H
#define PEN_TESTS_DRIVER_STAND_IN_H

#include <stdbool.h>
#include <stdint.h>

#include "hw/arc.h"

#define STAND_IN_ADDRESS "0002:c1:03.0"
#define STAND_IN_FILE "/dev/tenstorrent/0"
#define STAND_IN_FOLDER "/sys/bus/pci/devices/" STAND_IN_ADDRESS

typedef enum { HOST_WITH_KMD, HOST_WITHOUT_KMD, HOST_WITHOUT_CARD } stand_in_host;

// Tests may change the first group of members at any time.
typedef struct {
    uint8_t major, minor; // of the driver
    uint32_t api;
    uint16_t device_id;
    unsigned large_windows;
    int open_error;        // for files opened to write
    unsigned failing_call; // counted from 1 over all ioctls; it and all later ones fail with EIO
    bool scattered_pages;  // as on a host with no IOMMU
    bool dead;             // reads give all ones, and writes are lost
    unsigned dying_read;   // the count of reads at which that begins
    bool reset_fails, reset_renumbers;

    unsigned calls, reads, aims, pins, resets;
    uint64_t bytes_moved; // through the BARs
    uint16_t power_flags;
} stand_in_state;

extern stand_in_state stand_in;

// Replaces any earlier host.
void stand_in_create(stand_in_host kind);
void stand_in_destroy(void);

// As the kernel does when a card is removed: mappings raise SIGBUS, and calls fail with ENODEV.
void stand_in_remove_card(void);

// The host's word at this offset in the card's configuration space.
uint32_t stand_in_config(uint32_t offset);

uint32_t stand_in_arc_read(uint32_t address);
void stand_in_arc_write(uint32_t address, uint32_t value);
uint32_t stand_in_tag_address(pen_telemetry_tag tag);

#endif
