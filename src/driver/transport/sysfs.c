#include "driver/transport/sysfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

pen_pci_address pen_pci_address_of(unsigned domain, unsigned bus, unsigned device, unsigned function) {
    pen_pci_address address;
    snprintf(address.text, sizeof address.text, "%04x:%02x:%02x.%x", domain, bus, device, function);
    return address;
}

int pen_sysfs_open(const pen_pci_address *address, const char *file, int flags) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, PEN_SYSFS_DEVICES "/%s/%s", address->text, file);
    return open(path, flags | O_CLOEXEC, 0);
}

uint32_t pen_sysfs_config(const pen_pci_address *address, uint32_t offset) {
    int fd = pen_sysfs_open(address, "config", O_RDONLY);
    if (fd < 0)
        return UINT32_MAX;
    uint32_t word;
    bool whole = pread(fd, &word, sizeof word, offset) == sizeof word;
    close(fd);
    return whole ? word : UINT32_MAX;
}

bool pen_sysfs_driver(const pen_pci_address *address, char *name, size_t capacity) {
    char target[PATH_MAX] = "";
    int folder = pen_sysfs_open(address, ".", O_RDONLY | O_DIRECTORY);
    if (folder < 0)
        return false;
    bool held = readlinkat(folder, "driver", target, sizeof target - 1) > 0;
    close(folder);
    snprintf(name, capacity, "%s", basename(target));
    return held;
}

// From the kernel's own record, because reading configuration space would wake every sleeping device on the host.
static uint32_t recorded_id(const pen_pci_address *address, const char *file) {
    char text[16] = "";
    int fd = pen_sysfs_open(address, file, O_RDONLY);
    if (fd < 0)
        return 0;
    ssize_t length = read(fd, text, sizeof text - 1);
    close(fd);
    return length > 0 ? (uint32_t)strtoul(text, NULL, 16) : 0;
}

bool pen_sysfs_find(uint32_t id, pen_pci_address *address) {
    DIR *devices = opendir(PEN_SYSFS_DEVICES);
    if (!devices)
        return false;
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(devices));) {
        snprintf(address->text, sizeof address->text, "%.*s", (int)sizeof address->text - 1, entry->d_name);
        found = recorded_id(address, "vendor") == (id & UINT16_MAX) && recorded_id(address, "device") == id >> 16;
    }
    closedir(devices);
    return found;
}
