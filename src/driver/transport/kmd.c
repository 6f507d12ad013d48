// Finding, opening and resetting tt-kmd's device files.
#include "driver/transport/kmd.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "driver/transport/transport.h"

#define INSTALL_KMD "install tt-kmd (github.com/tenstorrent/tt-kmd)"
#define BLACKHOLE_ID (PEN_PCI_VENDOR | (uint32_t)PEN_PCI_BLACKHOLE << 16)

enum { MAX_NUMBER_DIGITS = 6, RESET_TIMEOUT_S = 20, RESET_POLL_US = 100000 };

static int parse_number(const char *text) {
    size_t digits = strspn(text, "0123456789");
    return digits > 0 && digits <= MAX_NUMBER_DIGITS && !text[digits] ? (int)strtol(text, NULL, 10) : -1;
}

// The lowest card number above `floor`, or -1.
static int next_card(int floor) {
    DIR *folder = opendir(PEN_KMD_FOLDER);
    if (!folder)
        return -1;
    int lowest = -1;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        int number = parse_number(entry->d_name);
        if (number > floor && (lowest < 0 || number < lowest))
            lowest = number;
    }
    closedir(folder);
    return lowest;
}

static pen_status fail_no_file(const char *path, pen_error *err) {
    int first = next_card(-1);
    if (first >= 0)
        return pen_fail(err, PEN_ERR_DEVICE, "%s does not exist; the first card here is card:%d", path, first);
    pen_pci_address address;
    if (!pen_sysfs_find(BLACKHOLE_ID, &address))
        return pen_fail(err, PEN_ERR_DEVICE,
                        "%s does not exist, and no Blackhole is on the PCI bus; check the card's seating and power, or "
                        "use the device emu",
                        path);
    char driver[64];
    if (pen_sysfs_driver(&address, driver, sizeof driver))
        return pen_fail(
            err, PEN_ERR_DEVICE,
            "%s does not exist, though the driver %s holds the Blackhole at %s; bind it to tt-kmd, pass " PEN_KMD_FOLDER
            " into the container, or use the device emu",
            path, driver, address.text);
    return pen_fail(err, PEN_ERR_DEVICE,
                    "%s does not exist, though a Blackhole is at %s; " INSTALL_KMD " and run `sudo modprobe "
                    "tenstorrent`, or use the device pci:%s or emu",
                    path, address.text, address.text);
}

pen_status pen_first_card(int *number, pen_error *err) {
    int first = next_card(-1);
    pen_pci_address address;
    if (first < 0 && pen_sysfs_find(BLACKHOLE_ID, &address))
        return fail_no_file(PEN_KMD_FOLDER "/0", err);
    *number = first;
    return PEN_OK;
}

static pen_status fail_busy(const pen_kmd *kmd, pen_error *err) {
    return pen_fail(err, PEN_ERR_DEVICE,
                    "%s: another program is using the card; end it (`sudo fuser -v %s` names it) and try again",
                    kmd->path, kmd->path);
}

pen_status pen_kmd_fail(const pen_kmd *kmd, const char *doing, pen_error *err) {
    const char *remedy = errno == ENODEV ? "the card was reset or removed; open it again, or reset it if this persists"
                                         : "`sudo dmesg` may say why";
    return pen_fail(err, PEN_ERR_DEVICE, "%s: cannot %s: %s; %s", kmd->path, doing, strerror(errno), remedy);
}

static pen_status fail_to_open(const pen_kmd *kmd, pen_error *err) {
    if (errno == ENOENT)
        return fail_no_file(kmd->path, err);
    if (errno == EAGAIN || errno == EBUSY)
        return fail_busy(kmd, err);
    if (errno == EACCES || errno == EPERM)
        return pen_fail(err, PEN_ERR_DEVICE, "%s: %s; install tt-kmd's udev rule, or run `sudo chmod a+rw %s`",
                        kmd->path, strerror(errno), kmd->path);
    return pen_kmd_fail(kmd, "open it", err);
}

static pen_status check_version(const pen_kmd *kmd, pen_error *err) {
    pen_kmd_driver_info info = {.out_capacity = sizeof info.out};
    if (ioctl(kmd->fd, PEN_KMD_DRIVER_INFO, &info) != 0 && errno != EINVAL) // the oldest drivers lack this call
        return pen_kmd_fail(kmd, "read the driver's version", err);
    if (info.out.major < PEN_KMD_OLDEST_MAJOR)
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "%s: the kernel driver is too old; " INSTALL_KMD " %d.0 or later",
                        kmd->path, PEN_KMD_OLDEST_MAJOR);
    if (info.out.api != PEN_KMD_API)
        return pen_fail(err, PEN_ERR_UNSUPPORTED,
                        "%s: tt-kmd %d.%d.%d has interface %u, and Penrose knows only %d; update Penrose", kmd->path,
                        info.out.major, info.out.minor, info.out.patch, info.out.api, PEN_KMD_API);
    return PEN_OK;
}

static pen_status identify(pen_kmd *kmd, pen_error *err) {
    PEN_TRY(check_version(kmd, err));
    pen_kmd_device_info info = {.out_capacity = sizeof info.out};
    if (ioctl(kmd->fd, PEN_KMD_DEVICE_INFO, &info) != 0)
        return pen_kmd_fail(kmd, "identify the card", err);
    unsigned place = info.out.bus_device_function;
    kmd->address = pen_pci_address_of(info.out.domain, place >> 8, place >> 3 & 31, place & 7);
    return pen_require_blackhole(info.out.vendor | (uint32_t)info.out.device << 16, kmd->path, err);
}

static pen_status open_number(int number, pen_kmd *kmd, pen_error *err) {
    snprintf(kmd->path, sizeof kmd->path, PEN_KMD_FOLDER "/%d", number);
    // To tt-kmd, O_EXCL asks for sole use, and O_APPEND says that we make our own power requests.
    kmd->fd = open(kmd->path, O_RDWR | O_EXCL | O_NONBLOCK | O_APPEND | O_CLOEXEC);
    if (kmd->fd < 0)
        return fail_to_open(kmd, err);
    pen_status status = identify(kmd, err);
    if (status != PEN_OK)
        close(kmd->fd);
    return status;
}

pen_status pen_kmd_open(const char *number, pen_kmd *kmd, pen_error *err) {
    if (parse_number(number) < 0)
        return pen_fail(err, PEN_ERR_ARGUMENT, "\"%s\" is not a card's number; the first is card:0", number);
    return open_number(parse_number(number), kmd, err);
}

typedef enum { LOCK_TAKEN, LOCK_BUSY, LOCK_FAILED } lock_result;

static lock_result try_lock(const pen_kmd *kmd) {
    pen_kmd_lock lock = {.out_capacity = sizeof lock.out, .action = PEN_KMD_LOCK_TRY, .index = PEN_KMD_OUR_LOCK};
    if (ioctl(kmd->fd, PEN_KMD_LOCK, &lock) != 0)
        return LOCK_FAILED;
    return lock.out.acquired ? LOCK_TAKEN : LOCK_BUSY;
}

pen_status pen_kmd_lock_card(const pen_kmd *kmd, pen_error *err) {
    lock_result result = try_lock(kmd);
    if (result == LOCK_FAILED)
        return pen_kmd_fail(kmd, "lock the card", err);
    return result == LOCK_BUSY ? fail_busy(kmd, err) : PEN_OK;
}

static pen_status reset_step(const pen_kmd *kmd, uint32_t step, pen_error *err) {
    pen_kmd_reset reset = {.out_capacity = sizeof reset.out, .step = step};
    if (ioctl(kmd->fd, PEN_KMD_RESET, &reset) == 0)
        return reset.out.failed
                   ? pen_fail(err, PEN_ERR_DEVICE, "%s: the reset failed; power the host off and on", kmd->path)
                   : PEN_OK;
    if (errno == EINVAL)
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "%s: to reset a card, " INSTALL_KMD " 2.4 or later", kmd->path);
    return pen_kmd_fail(kmd, "reset the card", err);
}

// A card may leave the bus during its reset, and come back under another number.
static bool reopen(const pen_pci_address *address, pen_kmd *kmd) {
    if (pen_sysfs_config(address, PEN_PCI_COMMAND) & PEN_KMD_RESET_MARK)
        return false;
    for (int number = next_card(-1); number >= 0; number = next_card(number)) {
        if (open_number(number, kmd, NULL) != PEN_OK)
            continue;
        if (strcmp(kmd->address.text, address->text) == 0)
            return true;
        close(kmd->fd);
    }
    return false;
}

pen_status pen_reset_card(const char *number, pen_error *err) {
    pen_kmd before, after;
    PEN_TRY(pen_kmd_open(number, &before, err));
    // A card left halfway through a reset cannot be locked, and needs another reset all the more.
    pen_status status =
        try_lock(&before) == LOCK_BUSY ? fail_busy(&before, err) : reset_step(&before, PEN_KMD_RESET_CHIP, err);
    close(before.fd);
    PEN_TRY(status);

    double deadline = pen_seconds() + RESET_TIMEOUT_S;
    do {
        if (pen_seconds() > deadline)
            return pen_fail(err, PEN_ERR_TIMEOUT,
                            "%s: the card is not back %d s after its reset; power the host off and on", before.path,
                            RESET_TIMEOUT_S);
        usleep(RESET_POLL_US);
    } while (!reopen(&before.address, &after));
    status = reset_step(&after, PEN_KMD_RESET_FINISH, err);
    close(after.fd);
    return status;
}
