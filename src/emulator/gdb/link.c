#include "emulator/gdb/link.h"

#include <ctype.h>
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/error.h"

enum { INTERRUPT = 3 };

// A debugger can read and change all of L1, so it must be this user's or root's. The table of TCP sockets tells whose
// the other end is.
static bool is_trusted(int connection, const struct sockaddr_in *own) {
    struct sockaddr_in peer = {0};
    if (getpeername(connection, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) != 0)
        return false;
    FILE *table = fopen("/proc/net/tcp", "re");
    if (!table)
        return false;
    char ends[32], line[256], user[16], inode[24];
    snprintf(ends, sizeof ends, "%08X:%04X %08X:%04X", peer.sin_addr.s_addr, ntohs(peer.sin_port), own->sin_addr.s_addr,
             ntohs(own->sin_port));
    bool trusted = false;
    while (!trusted && fgets(line, sizeof line, table)) {
        const char *row = strstr(line, ends);
        // A socket that has been closed has no inode, and may show as root's.
        if (row && sscanf(row + strlen(ends), "%*s %*s %*s %*s %15s %*s %23s", user, inode) == 2 && *inode != '0')
            trusted = *user == '0' || strtoul(user, NULL, 10) == geteuid();
    }
    fclose(table);
    return trusted;
}

static pen_status accept_on(int listener, uint16_t port, int *accepted, pen_error *err) {
    const int on = 1;
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(listener, (struct sockaddr *)&address, sizeof address) != 0 || listen(listener, 1) != 0)
        return pen_fail(err, PEN_ERR_IO, "cannot listen for GDB on 127.0.0.1:%u: %s", port, strerror(errno));
    int ready = poll(&(struct pollfd){listener, POLLIN}, 1, PEN_GDB_ACCEPT_SECONDS * 1000);
    if (ready == 0)
        return pen_fail(err, PEN_ERR_TIMEOUT, "PENROSE_GDB is set, and no debugger came to 127.0.0.1:%u within %d s",
                        port, PEN_GDB_ACCEPT_SECONDS);
    *accepted = ready < 0 ? -1 : accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (*accepted < 0)
        return pen_fail(err, PEN_ERR_IO, "waiting for GDB on 127.0.0.1:%u: %s", port, strerror(errno));
    if (!is_trusted(*accepted, &address)) {
        close(*accepted);
        *accepted = -1;
        return pen_fail(err, PEN_ERR_IO,
                        "refused a connection to 127.0.0.1:%u, since /proc/net/tcp does not show it as this user's",
                        port);
    }
    setsockopt(*accepted, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    return PEN_OK;
}

pen_status pen_gdb_accept(pen_gdb_link *link, uint16_t port, pen_error *err) {
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    pen_status status = accept_on(listener, port, &link->socket, err);
    if (listener >= 0)
        close(listener);
    return status;
}

void pen_gdb_disconnect(pen_gdb_link *link) {
    if (link->socket >= 0)
        close(link->socket);
    link->socket = -1;
}

// EOF if the connection has ended, or if `flags` say not to wait and nothing is there.
static int read_byte(pen_gdb_link *link, int flags) {
    unsigned char byte;
    while (link->socket >= 0) {
        ssize_t count = recv(link->socket, &byte, 1, flags);
        if (count == 1)
            return byte;
        if (count < 0 && errno == EAGAIN)
            break;
        if (count == 0 || errno != EINTR)
            pen_gdb_disconnect(link);
    }
    return EOF;
}

static void write_bytes(pen_gdb_link *link, const char *data, size_t bytes) {
    for (size_t done = 0; done < bytes && link->socket >= 0;) {
        ssize_t count = send(link->socket, data + done, bytes - done, MSG_NOSIGNAL);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR)
            pen_gdb_disconnect(link);
    }
}

// TCP does not damage data, so checksums are not compared. A packet that is too long becomes an empty one.
bool pen_gdb_receive(pen_gdb_link *link) {
    int byte;
    while ((byte = read_byte(link, 0)) != '$' && byte != EOF)
        ;
    size_t length = 0;
    for (; (byte = read_byte(link, 0)) != '#' && byte != EOF; length++)
        link->request[PEN_MIN(length, PEN_GDB_PACKET_BYTES)] = (char)byte;
    link->request[length <= PEN_GDB_PACKET_BYTES ? length : 0] = '\0';
    read_byte(link, 0);
    read_byte(link, 0);
    write_bytes(link, "+", 1);
    return link->socket >= 0;
}

bool pen_gdb_is_interrupted(pen_gdb_link *link) {
    int byte;
    while ((byte = read_byte(link, MSG_DONTWAIT)) != INTERRUPT && byte != EOF)
        ;
    return byte == INTERRUPT;
}

void pen_gdb_add(pen_gdb_link *link, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int added = vsnprintf(link->reply + 1 + link->length, PEN_GDB_PACKET_BYTES + 1 - link->length, format, arguments);
    va_end(arguments);
    link->length = PEN_MIN(link->length + (size_t)PEN_MAX(added, 0), PEN_GDB_PACKET_BYTES);
}

void pen_gdb_add_hex(pen_gdb_link *link, const void *data, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        pen_gdb_add(link, "%02x", ((const uint8_t *)data)[i]);
}

void pen_gdb_send(pen_gdb_link *link) {
    uint8_t sum = 0;
    for (size_t i = 1; i <= link->length; i++)
        sum += (uint8_t)link->reply[i];
    link->reply[0] = '$';
    snprintf(link->reply + 1 + link->length, sizeof "#00", "#%02x", sum);
    write_bytes(link, link->reply, link->length + strlen("$#00"));
    link->length = 0;
}

void pen_gdb_print(pen_gdb_link *link, const char *format, ...) {
    char line[PEN_GDB_PACKET_BYTES / 2 - 1];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    pen_gdb_add(link, "O");
    pen_gdb_add_hex(link, line, strlen(line));
    pen_gdb_add_hex(link, "\n", 1);
    pen_gdb_send(link);
}

size_t pen_gdb_unhex(const char *text, void *data, size_t capacity) {
    size_t count = 0;
    for (; count < capacity && isxdigit((uint8_t)text[0]) && isxdigit((uint8_t)text[1]); text += 2)
        ((uint8_t *)data)[count++] = (uint8_t)strtoul((char[]){text[0], text[1], '\0'}, NULL, 16);
    return count;
}
