#include "runtime/events.h"

#include <string.h>

#include "base/arith.h"

_Static_assert((int)PEN_EVENT_END == (int)PEN_LOG_END && (int)PEN_EVENT_DUMP == (int)PEN_LOG_DUMP,
               "the public kinds are the logs'");

enum { STRING_PIECE_BYTES = 64, DUMP_LINE_WORDS = 8 };

// One core's log.
typedef struct {
    pen_event_reader *reader;
    pen_xy tile;
    uint32_t risc, core_index;
} core_log;

// A piece at a time, since a card is slow to read.
pen_text pen_device_string(const pen_device *device, pen_xy tile, uint32_t address) {
    pen_text string = {0};
    for (size_t length = 0; length < PEN_TEXT_BYTES - 1 && strlen(string.text) == length;) {
        size_t bytes = PEN_MIN(PEN_MIN(STRING_PIECE_BYTES, PEN_TEXT_BYTES - 1 - length), PEN_L1_BYTES - address);
        if (address >= PEN_L1_BYTES || pen_l1_read(device->chip, tile, address, string.text + length, bytes, NULL))
            return (pen_text){"(a string that is not in L1)"};
        length += bytes;
        address += bytes;
    }
    return string;
}

static pen_text string_at(const void *context, uint32_t address) {
    const core_log *log = context;
    return pen_device_string(log->reader->steps->device, log->tile, address);
}

static void note_run_time(const core_log *log, const pen_event *event) {
    uint64_t *began = &log->reader->began[log->core_index], *cycles = &log->reader->cycles[event->step];
    if (event->kind == PEN_EVENT_BEGIN)
        *began = event->clock;
    else
        *cycles = PEN_MAX(*cycles, event->clock - *began);
}

static void deliver(const core_log *log, const pen_log_record *record, const uint32_t *words) {
    const pen_steps *steps = log->reader->steps;
    pen_event event = {(pen_event_kind)record->kind, log->tile, log->risc, record->step,
                       (uint64_t)record->clock_high << 32 | record->clock_low};
    pen_text text;
    if (record->text) {
        text = string_at(log, record->text);
        if (event.kind == PEN_EVENT_PRINT)
            text = pen_format_text(text.text, &(pen_arguments){words, record->words, 0, string_at, log});
    }
    event.text = record->text ? text.text : pen_steps_name(steps, event.step);
    if (event.kind != PEN_EVENT_PRINT && record->words) {
        event.value = words[0];
        event.data = words + 1;
        event.bytes = (record->words - 1) * sizeof *words;
    }
    bool is_zone = event.kind == PEN_EVENT_BEGIN || event.kind == PEN_EVENT_END;
    if (is_zone && !record->text && log->reader->cycles)
        note_run_time(log, &event);
    pen_profiler_note(&steps->device->profiler, &event);
    if (steps->device->listener)
        steps->device->listener(&event, steps->device->listener_context);
    else if (!is_zone)
        pen_event_print(&event, stderr);
}

static pen_status overwritten(const core_log *log, pen_error *err) {
    return pen_fail(err, PEN_ERR_DEVICE, "a kernel overwrote the log of %s in tile (%u,%u)", pen_core_name(log->risc),
                    log->tile.x, log->tile.y);
}

static pen_status read_log(const core_log *log, uint32_t taken, uint32_t bytes, pen_error *err) {
    if (bytes > PEN_LOG_BYTES)
        return overwritten(log, err);
    const pen_steps *steps = log->reader->steps;
    uint32_t words[PEN_LOG_BYTES / sizeof(uint32_t)], ring = PEN_LOG_ADDRESS(log->risc), start = taken % PEN_LOG_BYTES;
    uint32_t before_end = PEN_MIN(bytes, PEN_LOG_BYTES - start);
    PEN_TRY(pen_l1_read(steps->device->chip, log->tile, ring + start, words, before_end, err));
    PEN_TRY(pen_l1_read(steps->device->chip, log->tile, ring, (char *)words + before_end, bytes - before_end, err));
    for (const uint32_t *at = words, *end = words + bytes / sizeof *words; at < end;) {
        pen_log_record record;
        if ((size_t)(end - at) < sizeof record / sizeof *at)
            return overwritten(log, err);
        memcpy(&record, at, sizeof record);
        at += sizeof record / sizeof *at;
        if (record.kind >= PEN_LOG_KINDS || record.words > end - at || record.step >= steps->list.count)
            return overwritten(log, err);
        deliver(log, &record, at);
        at += record.words;
    }
    return PEN_OK;
}

pen_status pen_events_read(pen_event_reader *reader, bool *any, pen_error *err) {
    const pen_device *device = reader->steps->device;
    *any = false;
    for (uint32_t index = 0; index < pen_device_tiles(device); index++) {
        pen_xy tile = pen_device_tile(device, index);
        pen_log_counts counts;
        PEN_TRY(pen_l1_read(device->chip, tile, PEN_CONTROL_AT(logs), &counts, sizeof counts, err));
        for (uint32_t risc = 0; risc < PEN_RISC_COUNT; risc++) {
            uint32_t written = counts.written[risc], taken = counts.taken[risc];
            if (written == taken)
                continue;
            *any = true;
            PEN_TRY(
                read_log(&(core_log){reader, tile, risc, index * PEN_RISC_COUNT + risc}, taken, written - taken, err));
            PEN_TRY(pen_l1_write(device->chip, tile, PEN_CONTROL_AT(logs.taken[risc]), &written, sizeof written, err));
        }
    }
    return PEN_OK;
}

void pen_device_set_listener(pen_device *device, pen_listener *listener, void *context) {
    device->listener = listener;
    device->listener_context = context;
}

static void start_line(const pen_event *event, FILE *to) {
    fprintf(to, "(%u,%u) %s: ", event->tile.x, event->tile.y, pen_role_name(event->core));
}

static void print_lines(const pen_event *event, FILE *to) {
    for (const char *line = event->text; *line;) {
        int length = (int)strcspn(line, "\n");
        start_line(event, to);
        fprintf(to, "%.*s\n", length, line);
        line += length + (line[length] == '\n');
    }
}

static void print_dump(const pen_event *event, FILE *to) {
    const uint32_t *words = event->data;
    for (size_t i = 0, count = event->bytes / sizeof *words; i < count; i += DUMP_LINE_WORDS) {
        start_line(event, to);
        fprintf(to, "%s 0x%zx:", event->text, event->value + i * sizeof *words);
        for (size_t word = i; word < PEN_MIN(count, i + DUMP_LINE_WORDS); word++)
            fprintf(to, " %08x", words[word]);
        fputc('\n', to);
    }
}

void pen_event_print(const pen_event *event, void *file) {
    if (event->kind == PEN_EVENT_PRINT) {
        print_lines(event, file);
    } else if (event->kind == PEN_EVENT_DUMP) {
        print_dump(event, file);
    } else {
        start_line(event, file);
        if (event->kind == PEN_EVENT_MARK)
            fprintf(file, "%s = %u", event->text, event->value);
        else
            fprintf(file, "%s %s", event->text, event->kind == PEN_EVENT_BEGIN ? "begins" : "ends");
        fprintf(file, " at cycle %llu\n", (unsigned long long)event->clock);
    }
}
