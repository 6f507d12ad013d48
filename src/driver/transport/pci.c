// pci:BDF, a card reached through sysfs with no kernel module.
#include <errno.h>
#include <fcntl.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/error.h"
#include "driver/transport/mapped.h"
#include "driver/transport/mmio.h"
#include "driver/transport/sysfs.h"

enum { WINDOW_CONFIG_BYTES = PEN_BAR0_STRIDED_CONFIG - PEN_BAR0_WINDOW_CONFIG };

typedef struct {
    pen_mapped card;
    pen_pci_address address;
    int config;                       // also holds the lock that keeps other Penrose processes out
    int registers;                    // BAR 0, uncached
    int small_windows, large_windows; // BARs 0 and 4, write-combining where the host allows
    char *window_config;
} pci_transport;

static pen_status parse_address(const char *text, pen_pci_address *address, pen_error *err) {
    enum { DOMAIN = 2, BUS, DEVICE, FUNCTION, GROUPS };
    regex_t form;
    regmatch_t groups[GROUPS];
    if (regcomp(&form, "^(([0-9a-f]{1,8}):)?([0-9a-f]{1,2}):([01]?[0-9a-f])\\.([0-7])$", REG_EXTENDED | REG_ICASE))
        return pen_fail_no_memory(err);
    bool matches = regexec(&form, text, GROUPS, groups, 0) == 0;
    regfree(&form);
    if (!matches)
        return pen_fail(err, PEN_ERR_ARGUMENT, "\"%s\" is not a PCI address such as 0000:01:00.0", text);
    unsigned parts[GROUPS] = {0};
    for (unsigned i = DOMAIN; i < GROUPS; i++)
        if (groups[i].rm_so >= 0)
            parts[i] = (unsigned)strtoul(text + groups[i].rm_so, NULL, 16);
    *address = pen_pci_address_of(parts[DOMAIN], parts[BUS], parts[DEVICE], parts[FUNCTION]);
    return PEN_OK;
}

static pen_status fail_system(const pci_transport *self, const char *file, pen_error *err) {
    bool denied = errno == EACCES || errno == EPERM || errno == EROFS;
    return pen_fail(err, PEN_ERR_DEVICE, "%s/%s: %s%s", self->card.base.file, file, strerror(errno),
                    denied ? "; pci: needs root and a kernel that is not locked down, so run as root or install tt-kmd"
                           : "");
}

static pen_status claim(pci_transport *self, pen_error *err) {
    const char *folder = self->card.base.file;
    uint32_t id = pen_sysfs_config(&self->address, PEN_PCI_ID);
    if (id == UINT32_MAX)
        return pen_fail(err, PEN_ERR_DEVICE, "%s: no device answers there; `lspci -D -d %x:` lists the cards", folder,
                        PEN_PCI_VENDOR);
    PEN_TRY(pen_require_blackhole(id, folder, err));
    char driver[64];
    if (pen_sysfs_driver(&self->address, driver, sizeof driver))
        return pen_fail(err, PEN_ERR_DEVICE, "%s: the driver %s holds this card; use card:N, or unbind that driver",
                        folder, driver);
    self->config = pen_sysfs_open(&self->address, "config", O_RDWR);
    if (self->config < 0)
        return fail_system(self, "config", err);
    if (flock(self->config, LOCK_EX | LOCK_NB) == 0)
        return PEN_OK;
    if (errno != EWOULDBLOCK)
        return fail_system(self, "config", err);
    return pen_fail(err, PEN_ERR_DEVICE, "%s: another program is using the card; wait for it to end", folder);
}

static pen_status enable(pci_transport *self, pen_error *err) {
    int fd = pen_sysfs_open(&self->address, "enable", O_RDWR);
    if (fd < 0)
        return fail_system(self, "enable", err);
    char count = '0';
    bool enabled = read(fd, &count, 1) == 1 && (count != '0' || pwrite(fd, "1", 1, 0) == 1);
    pen_status status = enabled ? PEN_OK : fail_system(self, "enable", err);
    close(fd);
    PEN_TRY(status);

    // No driver would fence the chip off from our pages if we died, so it gets no way to host memory at all.
    uint16_t command = (uint16_t)pen_sysfs_config(&self->address, PEN_PCI_COMMAND);
    command = (command | PEN_PCI_COMMAND_MEMORY) & ~PEN_PCI_COMMAND_BUS_MASTER;
    if (pwrite(self->config, &command, sizeof command, PEN_PCI_COMMAND) != sizeof command)
        return fail_system(self, "config", err);
    return PEN_OK;
}

static int open_combining(const pci_transport *self, const char *combining, const char *uncached) {
    int fd = pen_sysfs_open(&self->address, combining, O_RDWR);
    return fd >= 0 ? fd : pen_sysfs_open(&self->address, uncached, O_RDWR);
}

static pen_status open_bars(pci_transport *self, pen_error *err) {
    self->registers = pen_sysfs_open(&self->address, "resource0", O_RDWR);
    self->small_windows = open_combining(self, "resource0_wc", "resource0");
    if (self->registers < 0 || self->small_windows < 0)
        return fail_system(self, "resource0", err);
    void *start =
        mmap(NULL, WINDOW_CONFIG_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, self->registers, PEN_BAR0_WINDOW_CONFIG);
    if (start == MAP_FAILED)
        return fail_system(self, "resource0", err);
    self->window_config = start;

    struct stat bar4;
    self->large_windows = open_combining(self, "resource4_wc", "resource4");
    if (self->large_windows >= 0 && fstat(self->large_windows, &bar4) == 0)
        self->card.base.large_windows = PEN_MIN(bar4.st_size >> PEN_LARGE_WINDOW_BITS, PEN_LARGE_WINDOWS);
    return PEN_OK;
}

static pen_status aim(pen_transport *transport, unsigned window, const pen_window_config *config, pen_error *err) {
    pci_transport *self = (pci_transport *)transport;
    if (!self->card.windows[window]) {
        int memory = window < PEN_SMALL_WINDOWS ? self->small_windows : self->large_windows;
        int fd = config->ordering == PEN_ORDER_STRICT ? self->registers : memory;
        PEN_TRY(pen_mapped_add(&self->card, window, fd, pen_window_offset(window), err));
    }
    uint32_t words[PEN_WINDOW_WORDS];
    pen_window_encode(window, config, words);
    char *at = self->window_config + (pen_window_config_offset(window) - PEN_BAR0_WINDOW_CONFIG);
    return pen_mmio_write(at, words, sizeof words) ? PEN_OK : pen_mapped_fail_gone(&self->card, err);
}

static pen_status refuse_pin(pen_transport *transport, void *data, size_t bytes, uint64_t *noc_address,
                             pen_error *err) {
    (void)data, (void)bytes, (void)noc_address;
    return pen_fail(err, PEN_ERR_UNSUPPORTED, "%s: host buffers need the kernel driver; install tt-kmd and use card:N",
                    transport->file);
}

static void close_pci(pen_transport *transport) {
    pci_transport *self = (pci_transport *)transport;
    pen_mapped_destroy(&self->card);
    if (self->window_config)
        munmap(self->window_config, WINDOW_CONFIG_BYTES);
    const int files[] = {self->large_windows, self->small_windows, self->registers, self->config};
    for (size_t i = 0; i < PEN_COUNT(files); i++)
        if (files[i] >= 0)
            close(files[i]);
    free(self);
}

static pen_status attach(pci_transport *self, const char *address, pen_error *err) {
    PEN_TRY(parse_address(address, &self->address, err));
    snprintf(self->card.base.file, sizeof self->card.base.file, PEN_SYSFS_DEVICES "/%s", self->address.text);
    PEN_TRY(claim(self, err));
    PEN_TRY(enable(self, err));
    return open_bars(self, err);
}

pen_status pen_open_pci(const char *address, pen_transport **transport, pen_error *err) {
    static const pen_transport_ops ops = {PEN_MAPPED_OPS, .aim = aim, .pin = refuse_pin, .close = close_pci};
    pci_transport *self = malloc(sizeof *self);
    if (!self)
        return pen_fail_no_memory(err);
    *self = (pci_transport){.config = -1, .registers = -1, .small_windows = -1, .large_windows = -1};
    pen_mapped_init(&self->card, &ops);
    pen_status status = attach(self, address, err);
    if (status == PEN_OK)
        *transport = &self->card.base;
    else
        close_pci(&self->card.base);
    return status;
}

// A reset wipes the card's PCI state, which only the kernel can put back.
pen_status pen_reset_pci(const char *address, pen_error *err) {
    return pen_fail(err, PEN_ERR_UNSUPPORTED,
                    "pci:%s: resetting a card needs the kernel driver; install tt-kmd and reset card:N", address);
}
