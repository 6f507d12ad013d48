// The packets of GDB's remote protocol that the stub knows. Thread i + 1 is core i.
#include <stdlib.h>

#include "emulator/gdb/stub.h"

enum { PC = PEN_RV_REGISTERS, MAX_BYTES = PEN_GDB_PACKET_BYTES / 2 };

typedef enum { SAY_OK, SAY_ERROR, SAY_REPLY, RESUME } outcome;

// Reads a hexadecimal number and passes the separator after it.
static uint32_t take_number(const char **text) {
    char *end;
    uint32_t number = (uint32_t)strtoul(*text, &end, 16);
    *text = *end ? end + 1 : end;
    return number;
}

static pen_core *selected_core(pen_gdb *gdb) {
    return &gdb->tile->cores[gdb->selected];
}

// A sleeping core looks again at what it waits for.
static void wake(pen_gdb *gdb, pen_core *core) {
    if (core->state == PEN_CORE_ASLEEP)
        core->state = PEN_CORE_RUNNING;
    pen_signal_tiles(&gdb->emu->bus.signals, gdb->tile->row, 1U << gdb->tile->noc0.x);
}

// Registers and memory.

static outcome read_registers(pen_gdb *gdb, const char *text) {
    (void)text;
    const pen_core *core = selected_core(gdb);
    pen_gdb_add_hex(&gdb->link, core->x, PEN_RV_REGISTERS * sizeof *core->x);
    pen_gdb_add_hex(&gdb->link, &core->pc, sizeof core->pc);
    return SAY_REPLY;
}

static outcome write_register(pen_gdb *gdb, const char *text) {
    pen_core *core = selected_core(gdb);
    uint32_t index = take_number(&text), value;
    if (index > PC || pen_gdb_unhex(text, &value, sizeof value) != sizeof value)
        return SAY_ERROR;
    *(index == PC ? &core->pc : &core->x[index ? index : PEN_RV_SINK]) = value;
    wake(gdb, core);
    return SAY_OK;
}

// The byte of RAM at `address`, or NULL.
static uint8_t *find_ram(pen_gdb *gdb, uint32_t address) {
    if (address - PEN_LOCAL_BASE < PEN_LOCAL_BYTES(gdb->selected))
        return &gdb->tile->local[gdb->selected][address - PEN_LOCAL_BASE];
    return address < PEN_L1_BYTES ? &gdb->tile->l1[address] : NULL;
}

// Of the registers, only the counters can be read, since that has no effect.
static outcome read_memory(pen_gdb *gdb, const char *text) {
    uint32_t address = take_number(&text), bytes = take_number(&text), done = 0;
    for (; done < PEN_MIN(bytes, MAX_BYTES); done++, address++) {
        const uint8_t *ram = find_ram(gdb, address);
        const pen_word *counter = pen_registers_counter(gdb->tile, address - address % 4);
        if (!ram && !counter)
            break;
        pen_gdb_add_hex(&gdb->link, ram ? ram : (const uint8_t *)counter + address % 4, 1);
    }
    return done ? SAY_REPLY : SAY_ERROR;
}

static outcome write_memory(pen_gdb *gdb, const char *text) {
    uint32_t address = take_number(&text), bytes = take_number(&text);
    uint8_t data[MAX_BYTES], *ram = find_ram(gdb, address);
    if (pen_gdb_unhex(text, data, sizeof data) != bytes || !ram || !find_ram(gdb, address + bytes - (bytes > 0)))
        return SAY_ERROR;
    memcpy(ram, data, bytes);
    if (address < PEN_L1_BYTES)
        pen_code_written(&gdb->tile->code, address, bytes);
    wake(gdb, selected_core(gdb));
    return SAY_OK;
}

// Running.

static outcome add_breakpoint(pen_gdb *gdb, const char *text) {
    if (gdb->breakpoint_count == PEN_GDB_BREAKPOINTS)
        return SAY_ERROR;
    gdb->breakpoints[gdb->breakpoint_count++] = take_number(&text);
    return SAY_OK;
}

static outcome remove_breakpoint(pen_gdb *gdb, const char *text) {
    uint32_t address = take_number(&text);
    for (unsigned i = 0; i < gdb->breakpoint_count; i++) {
        if (gdb->breakpoints[i] == address) {
            gdb->breakpoints[i] = gdb->breakpoints[--gdb->breakpoint_count];
            break;
        }
    }
    return SAY_OK;
}

// The other cores run during a step, since the one that steps may have to wait for them.
static outcome resume(pen_gdb *gdb, const char *text) {
    for (const char *action = text; (action = strchr(action, ';')) != NULL;) {
        action++;
        if (*action != 's' && *action != 'S')
            continue;
        const char *thread = action + strcspn(action, ":;");
        uint32_t risc = *thread++ == ':' ? take_number(&thread) - 1 : gdb->stopped;
        risc = risc < PEN_RISC_COUNT ? risc : gdb->stopped;
        gdb->stepping |= 1U << risc;
        wake(gdb, &gdb->tile->cores[risc]);
    }
    return RESUME;
}

static outcome detach(pen_gdb *gdb, const char *text) {
    (void)text;
    pen_gdb_add(&gdb->link, "OK");
    pen_gdb_send(&gdb->link);
    pen_gdb_disconnect(&gdb->link);
    return RESUME;
}

void pen_gdb_add_stop(pen_gdb *gdb) {
    pen_gdb_add(&gdb->link, "T%02xthread:%x;", gdb->signal, gdb->stopped + 1);
}

static outcome repeat_stop(pen_gdb *gdb, const char *text) {
    (void)text;
    pen_gdb_add_stop(gdb);
    return SAY_REPLY;
}

static outcome select_thread(pen_gdb *gdb, const char *text) {
    uint32_t risc = take_number(&text) - 1;
    gdb->selected = risc < PEN_RISC_COUNT ? risc : gdb->stopped;
    return SAY_OK;
}

// Documents.

static void describe_target(const pen_gdb *gdb, FILE *to) {
    (void)gdb;
    fputs("<target><architecture>riscv:rv32</architecture><osabi>none</osabi><feature name=\"org.gnu.gdb.riscv.cpu\">",
          to);
    for (unsigned index = 0; index < PEN_RV_REGISTERS; index++)
        fprintf(to, "<reg name=\"x%u\" bitsize=\"32\"/>", index);
    fputs("<reg name=\"pc\" bitsize=\"32\" type=\"code_ptr\"/></feature></target>", to);
}

static void describe_threads(const pen_gdb *gdb, FILE *to) {
    fputs("<threads>", to);
    for (pen_risc risc = 0; risc < PEN_RISC_COUNT; risc++) {
        const pen_core *core = &gdb->tile->cores[risc];
        char wait[sizeof((pen_emu_core_state){0}.waiting_for)] = "";
        if (core->state == PEN_CORE_ASLEEP || core->state == PEN_CORE_FAULTED)
            pen_core_describe_wait(core, wait, sizeof wait);
        fprintf(to, "<thread id=\"%x\" name=\"%s\">tile (%u,%u)%s%s</thread>", risc + 1, pen_risc_name(risc),
                gdb->tile->translated.x, gdb->tile->translated.y,
                core->state == PEN_CORE_IN_RESET ? ", in reset"
                : *wait                          ? ", waits for "
                                                 : "",
                wait);
    }
    fputs("</threads>", to);
}

static void describe_libraries(const pen_gdb *gdb, FILE *to) {
    pen_gdb_images_describe(&gdb->images, to);
}

static outcome send_part(pen_gdb *gdb, const char *text, void (*describe)(const pen_gdb *, FILE *)) {
    char *document;
    size_t length, offset = take_number(&text), bytes = take_number(&text);
    FILE *to = open_memstream(&document, &length);
    if (!to)
        return SAY_ERROR;
    describe(gdb, to);
    if (fclose(to) != 0)
        return SAY_ERROR;
    size_t end = PEN_MIN(offset + PEN_MIN(bytes, MAX_BYTES - 1), length);
    pen_gdb_add(&gdb->link, end < length ? "m" : "l");
    for (; offset < end; offset++) {
        bool escaped = strchr("#$}*", document[offset]);
        pen_gdb_add(&gdb->link, escaped ? "}%c" : "%c", document[offset] ^ (escaped ? ' ' : 0));
    }
    free(document);
    return SAY_REPLY;
}

static outcome send_target(pen_gdb *gdb, const char *text) {
    return send_part(gdb, text, describe_target);
}

static outcome send_threads(pen_gdb *gdb, const char *text) {
    return send_part(gdb, text, describe_threads);
}

static outcome send_libraries(pen_gdb *gdb, const char *text) {
    return send_part(gdb, text, describe_libraries);
}

// GDB's `monitor` command.

static bool select_tile(pen_gdb *gdb, const char *text) {
    char *end;
    unsigned long x = strtoul(text, &end, 10), y = strtoul(end, &end, 10);
    if (*end || x >= PEN_COORD_LIMIT || y >= PEN_COORD_LIMIT)
        return false;
    pen_node node = pen_board_node(&gdb->emu->bus.board, 0, PEN_NOC_XY(x, y));
    if (node.kind == PEN_GRID_TENSIX)
        gdb->tile = &gdb->emu->array.tiles[node.index];
    return node.kind == PEN_GRID_TENSIX;
}

static const char *after(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static outcome monitor(pen_gdb *gdb, const char *text) {
    char line[MAX_BYTES];
    line[pen_gdb_unhex(text, line, sizeof line - 1)] = '\0';
    const char *path = after(line, "follow "), *tile = after(line, "tile ");
    pen_error err = {.message = "the commands are \"follow FILE\", and \"tile X Y\" for a working Tensix tile"};
    if (path ? pen_gdb_images_add(&gdb->images, path, &err) != PEN_OK : !tile || !select_tile(gdb, tile)) {
        pen_gdb_print(&gdb->link, "%s", err.message);
        return SAY_OK;
    }
    gdb->written_start = 0;
    gdb->written_end = PEN_L1_BYTES;
    return SAY_OK;
}

_Static_assert(PEN_GDB_PACKET_BYTES == 0x2000, "as qSupported says");

// A packet that starts with `prefix` gets `reply`, or else goes to `answer`. Any other gets an empty reply.
static const struct {
    const char *prefix, *reply;
    outcome (*answer)(pen_gdb *gdb, const char *rest);
} commands[] = {
    {"qSupported", "PacketSize=2000;qXfer:features:read+;qXfer:threads:read+;qXfer:libraries:read+;vContSupported+"},
    {"qXfer:features:read:target.xml:", .answer = send_target},
    {"qXfer:threads:read::", .answer = send_threads},
    {"qXfer:libraries:read::", .answer = send_libraries},
    {"qRcmd,", .answer = monitor},
    {"qAttached", "1"},
    {"vCont?", "vCont;c;C;s;S"},
    {"vCont", .answer = resume},
    {"?", .answer = repeat_stop},
    {"Hg", .answer = select_thread},
    {"Hc", "OK"},
    {"T", "OK"},
    {"g", .answer = read_registers},
    {"P", .answer = write_register},
    {"m", .answer = read_memory},
    {"M", .answer = write_memory},
    {"Z0,", .answer = add_breakpoint},
    {"Z1,", .answer = add_breakpoint},
    {"z0,", .answer = remove_breakpoint},
    {"z1,", .answer = remove_breakpoint},
    {"D", .answer = detach},
    {"k", .answer = detach},
};

static outcome answer(pen_gdb *gdb) {
    for (size_t i = 0; i < PEN_COUNT(commands); i++) {
        const char *rest = after(gdb->link.request, commands[i].prefix);
        if (rest && commands[i].answer)
            return commands[i].answer(gdb, rest);
        if (rest) {
            pen_gdb_add(&gdb->link, "%s", commands[i].reply);
            break;
        }
    }
    return SAY_REPLY;
}

void pen_gdb_serve(pen_gdb *gdb) {
    for (outcome result; pen_gdb_receive(&gdb->link) && (result = answer(gdb)) != RESUME;) {
        if (result != SAY_REPLY)
            pen_gdb_add(&gdb->link, result == SAY_OK ? "OK" : "E01");
        pen_gdb_send(&gdb->link);
    }
}
