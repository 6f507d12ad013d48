// The connection to GDB, and the framing of its packets.
#ifndef PEN_EMULATOR_GDB_LINK_H
#define PEN_EMULATOR_GDB_LINK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "penrose/status.h"

enum { PEN_GDB_PACKET_BYTES = 0x2000, PEN_GDB_ACCEPT_SECONDS = 300 };

typedef struct {
    int socket; // -1 once closed
    size_t length;
    char request[PEN_GDB_PACKET_BYTES + 1], reply[PEN_GDB_PACKET_BYTES + sizeof "$#00"];
} pen_gdb_link;

pen_status pen_gdb_accept(pen_gdb_link *link, uint16_t port, pen_error *err);
void pen_gdb_disconnect(pen_gdb_link *link);

// Waits for the next packet and puts it in `request`. False if the connection has ended.
bool pen_gdb_receive(pen_gdb_link *link);

// Whether the user has pressed Ctrl-C. Does not wait.
bool pen_gdb_is_interrupted(pen_gdb_link *link);

// These add to the reply, as far as it has room, and the last sends it.
void pen_gdb_add(pen_gdb_link *link, const char *format, ...) __attribute__((format(printf, 2, 3)));
void pen_gdb_add_hex(pen_gdb_link *link, const void *data, size_t bytes);
void pen_gdb_send(pen_gdb_link *link);

// Sends a line for GDB's console.
void pen_gdb_print(pen_gdb_link *link, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Decodes pairs of digits, up to `capacity` of them, and returns how many there were.
size_t pen_gdb_unhex(const char *text, void *data, size_t capacity);

#endif
