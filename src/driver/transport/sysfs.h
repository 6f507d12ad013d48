// PCI devices as sysfs shows them.
#ifndef PEN_DRIVER_SYSFS_H
#define PEN_DRIVER_SYSFS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PEN_SYSFS_DEVICES "/sys/bus/pci/devices"

typedef struct {
    char text[24]; // as "0000:01:00.0"
} pen_pci_address;

pen_pci_address pen_pci_address_of(unsigned domain, unsigned bus, unsigned device, unsigned function);

// Opens a file in the device's folder, as open does.
int pen_sysfs_open(const pen_pci_address *address, const char *file, int flags);

// A word of the device's configuration header; all ones if it is absent.
uint32_t pen_sysfs_config(const pen_pci_address *address, uint32_t offset);

// Gives the name of the driver that holds the device, if one does.
bool pen_sysfs_driver(const pen_pci_address *address, char *name, size_t capacity);

// Finds any device with this PEN_PCI_ID word.
bool pen_sysfs_find(uint32_t id, pen_pci_address *address);

#endif
