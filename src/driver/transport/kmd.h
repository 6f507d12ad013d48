// The calls of tt-kmd, Tenstorrent's kernel driver, that Penrose makes: their numbers, layouts and shared steps.
#ifndef PEN_DRIVER_KMD_H
#define PEN_DRIVER_KMD_H

#include <stdint.h>
#include <sys/ioctl.h>

#include "driver/transport/sysfs.h"
#include "penrose/status.h"

#define PEN_KMD_FOLDER "/dev/tenstorrent"

enum {
    PEN_KMD_API = 2,
    PEN_KMD_OLDEST_MAJOR = 2, // the first to give NoC addresses for pinned pages

    PEN_KMD_MAGIC = 0xfa,
    PEN_KMD_DEVICE_INFO = _IO(PEN_KMD_MAGIC, 0),
    PEN_KMD_DRIVER_INFO = _IO(PEN_KMD_MAGIC, 5),
    PEN_KMD_RESET = _IO(PEN_KMD_MAGIC, 6),
    PEN_KMD_PIN = _IO(PEN_KMD_MAGIC, 7),
    PEN_KMD_LOCK = _IO(PEN_KMD_MAGIC, 8),
    PEN_KMD_UNPIN = _IO(PEN_KMD_MAGIC, 10),
    PEN_KMD_CLAIM_WINDOW = _IO(PEN_KMD_MAGIC, 11),
    PEN_KMD_AIM_WINDOW = _IO(PEN_KMD_MAGIC, 13),
    PEN_KMD_POWER = _IO(PEN_KMD_MAGIC, 15), // since 2.6
};

// Where a call has `out_capacity`, the driver fills that many bytes of `out`.

typedef struct {
    uint32_t out_capacity;
    struct {
        uint32_t bytes;
        uint16_t vendor, device, subsystem_vendor, subsystem;
        uint16_t bus_device_function; // 8, 5 and 3 bits
        uint16_t largest_buffer_log2, domain, reserved;
    } out;
} pen_kmd_device_info;

typedef struct {
    uint32_t out_capacity;
    struct {
        uint32_t bytes, api;
        uint8_t major, minor, patch, reserved; // zero before 2.0
    } out;
} pen_kmd_driver_info;

enum { PEN_KMD_RESET_CHIP = 4, PEN_KMD_RESET_FINISH = 6 }; // since 2.4
enum { PEN_KMD_RESET_MARK = 1 << 6 }; // the driver sets this in the PCI command word, and the reset clears it

typedef struct {
    uint32_t out_capacity, step;
    struct {
        uint32_t bytes, failed;
    } out;
} pen_kmd_reset;

enum { PEN_KMD_PIN_FOR_NOC = 2, PEN_KMD_PIN_FROM_TOP = 4 };

typedef struct {
    uint32_t out_capacity, flags;
    uint64_t address, bytes;
    struct {
        uint64_t bus_address, noc_address;
    } out;
} pen_kmd_pin;

typedef struct {
    uint64_t address, bytes, reserved;
} pen_kmd_unpin;

enum { PEN_KMD_LOCK_TRY = 0, PEN_KMD_OUR_LOCK = 63 }; // of 64; the vendor's software uses the first 16

typedef struct {
    uint32_t out_capacity, action;
    uint8_t index, reserved[3];
    struct {
        uint8_t acquired, reserved[3];
    } out;
} pen_kmd_lock;

typedef struct {
    uint64_t bytes, reserved;
    struct {
        uint32_t id, reserved_0;
        uint64_t uncached_offset, combining_offset, reserved_1; // offsets for mmap
    } out;
} pen_kmd_claim_window;

typedef struct {
    uint32_t id, reserved_0;
    uint64_t address;
    uint16_t x, y, x_start, y_start;
    uint8_t noc, multicast, ordering, linked, static_vc, reserved_1[3];
    uint64_t reserved_2[2];
} pen_kmd_aim_window;

typedef struct {
    uint32_t bytes, reserved_0;
    uint8_t reserved_1, flag_count; // the high four bits count the settings
    uint16_t flags, settings[14];
} pen_kmd_power;

// An open device file that is known to be a Blackhole, under a recent driver, in nobody else's use.
typedef struct {
    int fd;
    char path[40];
    pen_pci_address address;
} pen_kmd;

pen_status pen_kmd_open(const char *number, pen_kmd *kmd, pen_error *err);

// Keeps other Penrose processes out under drivers before 2.10, which do not open a card exclusively.
pen_status pen_kmd_lock_card(const pen_kmd *kmd, pen_error *err);

// Reports errno after a failed call. `doing` completes "cannot ...".
pen_status pen_kmd_fail(const pen_kmd *kmd, const char *doing, pen_error *err);

#endif
