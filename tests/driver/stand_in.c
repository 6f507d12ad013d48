#include "tests/driver/stand_in.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/arith.h"
#include "driver/transport/kmd.h"
#include "emulator/emulator.h"
#include "hw/grid.h"
#include "hw/pcie.h"
#include "tests/support/test.h"

// The sizes that tt-kmd's own header gives.
_Static_assert(sizeof(pen_kmd_device_info) == 24 && sizeof(pen_kmd_driver_info) == 16 && sizeof(pen_kmd_reset) == 16 &&
                   sizeof(pen_kmd_pin) == 40 && sizeof(pen_kmd_unpin) == 24 && sizeof(pen_kmd_lock) == 16 &&
                   sizeof(pen_kmd_claim_window) == 48 && sizeof(pen_kmd_aim_window) == 48 &&
                   sizeof(pen_kmd_power) == 40,
               "a call's layout is wrong");

// An offset in the device file is a bus address, plus this for a mapping that combines writes.
#define COMBINING (PEN_SIM_BAR4 + PEN_BAR4_BYTES)
#define IATU_LIMIT (1ull << PEN_HOST_ROUTE_SHIFT)

typedef struct {
    char *start;
    uint64_t bytes, bus_address;
    bool combining;
} mapping;

typedef struct {
    char root[PATH_MAX / 2];
    pen_emu *emu;
    uint32_t clock_address; // in the telemetry table
    bool removed, resetting, claimed[PEN_WINDOWS];
    mapping mappings[1 << 14], pinned;
    size_t mapping_count;
    const char *last_read;
    const mapping *unsettled; // holds a combined write that no read has followed
} host_state;

stand_in_state stand_in;
static host_state host;

int __real_open(const char *path, int flags, ...);
DIR *__real_opendir(const char *path);
void *__real_mmap(void *address, size_t bytes, int protection, int flags, int fd, off_t offset);
int __real_clock_gettime(clockid_t clock, struct timespec *now);
bool __real_pen_mmio_read(const volatile void *device, void *data, size_t bytes);
bool __real_pen_mmio_write(volatile void *device, const void *data, size_t bytes);

// Files.

typedef struct {
    char text[PATH_MAX];
} path_name;

static path_name inside(const char *path) {
    path_name result;
    bool ours = strstr(path, PEN_KMD_FOLDER) == path || strstr(path, "/sys/bus/pci") == path;
    snprintf(result.text, sizeof result.text, "%s%s", ours ? host.root : "", path);
    return result;
}

static void make_file(const char *path, const void *data, size_t bytes, uint64_t length) {
    path_name name = inside(path);
    for (char *slash = name.text + strlen(host.root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(name.text, 0700);
        *slash = '/';
    }
    int fd = __real_open(name.text, O_WRONLY | O_CREAT, 0600);
    assert_int_equal(write(fd, data, bytes), bytes);
    assert_int_equal(ftruncate(fd, (off_t)PEN_MAX(length, bytes)), 0);
    close(fd);
}

static bool is_file(int fd, const char *path) {
    struct stat opened, named;
    return fstat(fd, &opened) == 0 && stat(inside(path).text, &named) == 0 && opened.st_dev == named.st_dev &&
           opened.st_ino == named.st_ino;
}

static bool driver_has(unsigned major, unsigned minor) {
    return stand_in.major > major || (stand_in.major == major && stand_in.minor >= minor);
}

static int refuse(int error) {
    errno = error;
    return -1;
}

int __wrap_open(const char *path, int flags, ...) {
    int fd = __real_open(inside(path).text, flags, 0600);
    int error = fd >= 0 && (flags & O_ACCMODE) != O_RDONLY ? stand_in.open_error : 0;
    if (fd >= 0 && strstr(path, PEN_KMD_FOLDER) == path && driver_has(2, 10)) {
        assert_true(flags & O_NONBLOCK); // or the real driver would wait without end
        if (flock(fd, (flags & O_EXCL ? LOCK_EX : LOCK_SH) | LOCK_NB) != 0)
            error = EAGAIN;
    }
    if (!error)
        return fd;
    close(fd);
    return refuse(error);
}

DIR *__wrap_opendir(const char *path) {
    return __real_opendir(inside(path).text);
}

uint32_t stand_in_config(uint32_t offset) {
    return pen_sysfs_config(&(pen_pci_address){STAND_IN_ADDRESS}, offset);
}

// Mappings.

void *__wrap_mmap(void *address, size_t bytes, int protection, int flags, int fd, off_t offset) {
    void *start = __real_mmap(address, bytes, protection, flags, fd, offset);
    if (fd < 0 || start == MAP_FAILED)
        return start;
    uint64_t at = (uint64_t)offset;
    if (is_file(fd, STAND_IN_FOLDER "/resource0"))
        at += PEN_SIM_BAR0;
    else if (is_file(fd, STAND_IN_FOLDER "/resource0_wc"))
        at += PEN_SIM_BAR0 + COMBINING;
    else if (is_file(fd, STAND_IN_FOLDER "/resource4_wc"))
        at += PEN_SIM_BAR4 + COMBINING;
    assert_true(host.mapping_count < PEN_COUNT(host.mappings));
    host.mappings[host.mapping_count++] = (mapping){start, bytes, at % COMBINING, at >= COMBINING};
    return start;
}

// The newest, since addresses are used again.
static const mapping *mapping_at(const char *device) {
    const mapping *found = host.mappings + host.mapping_count;
    while (found-- > host.mappings)
        if (device >= found->start && device < found->start + found->bytes)
            return found;
    abort();
}

// Sleeping only moves the clock on, so that waiting out a deadline takes no time.
static _Atomic uint64_t slept_us;

int __wrap_usleep(useconds_t us) {
    slept_us += us;
    return 0;
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *now) {
    enum { NS_A_US = 1000, NS_A_SECOND = 1000000000 };
    int result = __real_clock_gettime(clock, now);
    uint64_t ns = now->tv_nsec + slept_us * NS_A_US;
    *now = (struct timespec){now->tv_sec + (time_t)(ns / NS_A_SECOND), (long)(ns % NS_A_SECOND)};
    return result;
}

// The chip runs only while the host polls it, so that nothing finishes by luck.
bool __wrap_pen_mmio_read(const volatile void *device, void *data, size_t bytes) {
    char *at = (char *)device;
    const mapping *window = mapping_at(at);
    host.unsettled = NULL;
    stand_in.bytes_moved += bytes;
    if (++stand_in.reads == stand_in.dying_read)
        stand_in.dead = true;
    if (stand_in.dead) {
        memset(at, UINT8_MAX, bytes);
    } else if (!host.removed) {
        if (at == host.last_read)
            EXPECT_OK(pen_emu_clock(host.emu, 100, &(bool){false}, &err));
        EXPECT_OK(pen_emu_read(host.emu, window->bus_address + (at - window->start), at, bytes, &err));
    }
    host.last_read = at;
    return __real_pen_mmio_read(device, data, bytes);
}

bool __wrap_pen_mmio_write(volatile void *device, const void *data, size_t bytes) {
    char *at = (char *)device;
    const mapping *window = mapping_at(at);
    uint64_t address = window->bus_address + (at - window->start);
    if (!__real_pen_mmio_write(device, data, bytes))
        return false;
    stand_in.bytes_moved += bytes;
    bool aiming = address >= PEN_SIM_BAR0 + PEN_BAR0_WINDOW_CONFIG && address < PEN_SIM_BAR2;
    if (!aiming && host.unsettled && host.unsettled != window)
        fail_msg("a write could overtake the one before it");
    if (!window->combining && !aiming && bytes != sizeof(uint32_t))
        fail_msg("%zu bytes went through an uncached window", bytes);
    if (window->combining)
        host.unsettled = window;
    for (size_t done = 0, step = aiming ? sizeof(uint32_t) : bytes; done < bytes && !stand_in.dead; done += step)
        EXPECT_OK(pen_emu_write(host.emu, address + done, at + done, step, &err));
    return true;
}

static uint64_t window_address(unsigned window) {
    return (window < PEN_SMALL_WINDOWS ? PEN_SIM_BAR0 : PEN_SIM_BAR4) + pen_window_offset(window);
}

static void aim(unsigned window, pen_window_config config) {
    uint32_t words[PEN_WINDOW_WORDS];
    pen_window_encode(window, &config, words);
    for (unsigned i = 0; i < PEN_WINDOW_WORDS; i++)
        EXPECT_OK(pen_emu_write(host.emu, PEN_SIM_BAR0 + pen_window_config_offset(window) + 4 * i, &words[i], 4, &err));
}

static uint64_t reach_arc(uint32_t address) {
    uint32_t offset = address % (1 << PEN_SMALL_WINDOW_BITS);
    aim(PEN_KERNEL_WINDOW, (pen_window_config){.address = address - offset, .x = PEN_GRID_ARC_X});
    return window_address(PEN_KERNEL_WINDOW) + offset;
}

uint32_t stand_in_arc_read(uint32_t address) {
    uint32_t value = 0;
    EXPECT_OK(pen_emu_read(host.emu, reach_arc(address), &value, sizeof value, &err));
    return value;
}

void stand_in_arc_write(uint32_t address, uint32_t value) {
    EXPECT_OK(pen_emu_write(host.emu, reach_arc(address), &value, sizeof value, &err));
}

uint32_t stand_in_tag_address(pen_telemetry_tag tag) {
    uint32_t at = stand_in_arc_read(PEN_ARC_TELEMETRY_TABLE) + sizeof(pen_telemetry_header);
    while ((uint16_t)stand_in_arc_read(at) != tag)
        at += sizeof(pen_telemetry_entry);
    return stand_in_arc_read(PEN_ARC_TELEMETRY_VALUES) + (stand_in_arc_read(at) >> 16) * sizeof(uint32_t);
}

// The driver's calls. Each returns 0 or an errno.

static int device_info(pen_kmd_device_info *call) {
    assert_int_equal(call->out_capacity, sizeof call->out);
    call->out.vendor = PEN_PCI_VENDOR;
    call->out.device = stand_in.device_id;
    call->out.domain = 2;
    call->out.bus_device_function = 0xc1 << 8 | 3 << 3;
    return 0;
}

static int driver_info(pen_kmd_driver_info *call) {
    assert_int_equal(call->out_capacity, sizeof call->out);
    call->out.api = stand_in.api;
    call->out.major = driver_has(2, 0) ? stand_in.major : 0;
    call->out.minor = driver_has(2, 0) ? stand_in.minor : 0;
    return 0;
}

// The lock ends with its file, so whoever gets it finds the last holder's windows free.
static int lock(int fd, pen_kmd_lock *call) {
    struct flock range = {.l_type = F_WRLCK, .l_start = call->index, .l_len = 1};
    call->out.acquired = fcntl(fd, F_OFD_SETLK, &range) == 0;
    if (call->out.acquired)
        memset(host.claimed, 0, sizeof host.claimed);
    return 0;
}

// From the top, so that the driver's numbers differ from the ones its caller has in mind.
static int claim_window(pen_kmd_claim_window *call) {
    for (unsigned window = PEN_SMALL_WINDOWS + stand_in.large_windows; window--;) {
        if (host.claimed[window] || window == PEN_KERNEL_WINDOW || call->bytes != 1ull << pen_window_bits(window))
            continue;
        host.claimed[window] = true;
        call->out.id = window;
        call->out.uncached_offset = window_address(window);
        call->out.combining_offset = window_address(window) + COMBINING;
        return 0;
    }
    return ENOMEM;
}

static int aim_window(const pen_kmd_aim_window *call) {
    if (call->id >= PEN_WINDOWS || !host.claimed[call->id] || call->address % (1ull << pen_window_bits(call->id)))
        return EINVAL;
    stand_in.aims++;
    aim(call->id,
        (pen_window_config){.address = call->address, .x = call->x, .y = call->y, .ordering = call->ordering});
    return 0;
}

static int power(const pen_kmd_power *call) {
    if (!driver_has(2, 6) || call->bytes != sizeof *call)
        return EINVAL;
    stand_in.power_flags = call->flags & ((1 << call->flag_count) - 1);
    if (stand_in.power_flags & PEN_POWER_AI_CLOCK)
        stand_in_arc_write(host.clock_address, PEN_AI_CLOCK_BUSY_MHZ);
    return 0;
}

// One pinning at a time is enough for these tests.
static int pin(pen_kmd_pin *call) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    if (call->address % page || call->bytes % page || (stand_in.scattered_pages && call->bytes > page))
        return EINVAL;
    assert_int_equal(call->flags, PEN_KMD_PIN_FOR_NOC | PEN_KMD_PIN_FROM_TOP);
    assert_int_equal(stand_in.pins++, 0);
    host.pinned = (mapping){(char *)call->address, call->bytes, IATU_LIMIT - call->bytes, false};
    call->out.noc_address = PEN_HOST_ROUTE_IATU * IATU_LIMIT + host.pinned.bus_address;
    return 0;
}

static int unpin(const pen_kmd_unpin *call) {
    if ((char *)call->address != host.pinned.start || call->bytes != host.pinned.bytes)
        return EINVAL;
    stand_in.pins--;
    host.pinned = (mapping){0};
    return 0;
}

static int reset(pen_kmd_reset *call) {
    if (!driver_has(2, 4))
        return EINVAL;
    bool starting = call->step == PEN_KMD_RESET_CHIP;
    if (starting && stand_in.reset_renumbers)
        rename(inside(STAND_IN_FILE).text, inside(PEN_KMD_FOLDER "/5").text);
    call->out.failed = !starting && (stand_in.reset_fails || !host.resetting);
    stand_in.resets += !starting && !call->out.failed;
    host.resetting = starting;
    stand_in.dead = false;
    return 0;
}

static int dispatch(int fd, unsigned long request, void *call) {
    if (host.removed)
        return ENODEV;
    if (++stand_in.calls >= stand_in.failing_call && stand_in.failing_call)
        return EIO;
    switch (request) {
    case PEN_KMD_DEVICE_INFO: return device_info(call);
    case PEN_KMD_DRIVER_INFO: return driver_info(call);
    case PEN_KMD_RESET: return reset(call);
    }
    if (host.resetting)
        return ENODEV;
    switch (request) {
    case PEN_KMD_LOCK: return lock(fd, call);
    case PEN_KMD_CLAIM_WINDOW: return claim_window(call);
    case PEN_KMD_AIM_WINDOW: return aim_window(call);
    case PEN_KMD_POWER: return power(call);
    case PEN_KMD_PIN: return pin(call);
    case PEN_KMD_UNPIN: return unpin(call);
    default: return EINVAL;
    }
}

int __wrap_ioctl(int fd, unsigned long request, void *call) {
    int error = dispatch(fd, request, call);
    return error ? refuse(error) : 0;
}

// The host.

static char *pinned_at(uint64_t address, uint32_t bytes) {
    uint64_t offset = address - host.pinned.bus_address;
    assert_true(offset < host.pinned.bytes && bytes <= host.pinned.bytes - offset);
    return host.pinned.start + offset;
}

static bool dma_read(void *context, uint64_t address, void *data, uint32_t bytes) {
    (void)context;
    return memcpy(data, pinned_at(address, bytes), bytes);
}

static bool dma_write(void *context, uint64_t address, const void *data, uint32_t bytes) {
    (void)context;
    return memcpy(pinned_at(address, bytes), data, bytes);
}

static void add_card(void) {
    const uint32_t config[] = {PEN_PCI_VENDOR | (uint32_t)PEN_PCI_BLACKHOLE << 16, PEN_PCI_COMMAND_BUS_MASTER};
    make_file(STAND_IN_FOLDER "/config", config, sizeof config, PEN_PCI_HEADER_BYTES);
    make_file(STAND_IN_FOLDER "/vendor", "0x1e52\n", 7, 0);
    make_file(STAND_IN_FOLDER "/device", "0xb140\n", 7, 0);
    make_file(STAND_IN_FOLDER "/enable", "0\n", 2, 0);
    make_file(STAND_IN_FOLDER "/resource0", "", 0, PEN_BAR0_BYTES);
    make_file(STAND_IN_FOLDER "/resource0_wc", "", 0, PEN_BAR0_BYTES);
    make_file(STAND_IN_FOLDER "/resource4_wc", "", 0, PEN_BAR4_BYTES / 2);
    EXPECT_OK(pen_emu_open(&(pen_emu_options){.board = "p100", .threads = 1}, &host.emu, &err));
    pen_emu_set_host_memory(host.emu, (pen_emu_host_memory){NULL, dma_read, dma_write});
    host.clock_address = stand_in_tag_address(PEN_TAG_AI_CLOCK);
}

void stand_in_create(stand_in_host kind) {
    stand_in_destroy();
    stand_in = (stand_in_state){
        .major = 2, .minor = 10, .api = 2, .device_id = PEN_PCI_BLACKHOLE, .large_windows = PEN_LARGE_WINDOWS};
    snprintf(host.root, sizeof host.root, "%s/penrose-host-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : P_tmpdir);
    assert_non_null(mkdtemp(host.root));
    const uint32_t bridge = 0x12348086;
    make_file(PEN_SYSFS_DEVICES "/0000:00:00.0/config", &bridge, sizeof bridge, PEN_PCI_HEADER_BYTES);
    if (kind != HOST_WITHOUT_CARD)
        add_card();
    if (kind == HOST_WITH_KMD) {
        make_file(STAND_IN_FILE, "", 0, 2 * COMBINING);
        assert_int_equal(symlink("../../drivers/tenstorrent", inside(STAND_IN_FOLDER "/driver").text), 0);
    }
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

void stand_in_destroy(void) {
    if (host.emu)
        pen_emu_close(host.emu);
    if (host.root[0])
        nftw(host.root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    host = (host_state){0};
}

void stand_in_remove_card(void) {
    host.removed = true;
    assert_int_equal(truncate(inside(STAND_IN_FILE).text, 0), 0);
}
