#include "runtime/source.h"

#include <stdlib.h>
#include <string.h>

#if __has_include(<elfutils/libdw.h>)
#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>

// clang-format off
#define LIBDW_FUNCTIONS(F) \
    F(elf_version) F(elf_memory) F(elf_end) F(dwarf_begin_elf) F(dwarf_end) F(dwarf_get_units) F(dwarf_haspc) \
    F(dwarf_child) F(dwarf_siblingof) F(dwarf_tag) F(dwarf_diename) F(dwarf_attr) F(dwarf_formudata) \
    F(dwarf_getsrcfiles) F(dwarf_filesrc) F(dwarf_getsrc_die) F(dwarf_lineno) F(dwarf_linesrc)
// clang-format on

enum { MAX_SCOPES = 2 * PEN_MAX_FRAMES }; // functions, and the blocks between them

struct pen_source {
#define DECLARE(name) __typeof__(name) *name;
    LIBDW_FUNCTIONS(DECLARE)
    void *library;
    Elf *elf;
    Dwarf *dwarf;
    Dwarf_Die scopes[MAX_SCOPES]; // around the last address that was asked for, from its unit inwards
    size_t scope_count;
    _Alignas(max_align_t) char file[]; // a copy, since libelf may write to it
};

static bool load_library(pen_source *source) {
    bool found = (source->library = dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE));
#define FIND(name) found = found && (source->name = dlsym(source->library, #name));
    LIBDW_FUNCTIONS(FIND)
    return found && source->elf_version(EV_CURRENT) != EV_NONE;
}

pen_source *pen_source_open(const pen_image *image) {
    size_t bytes = image->end - image->start;
    pen_source *source = calloc(1, sizeof *source + bytes);
    if (source && load_library(source) &&
        (source->elf = source->elf_memory(memcpy(source->file, image->start, bytes), bytes)) &&
        (source->dwarf = source->dwarf_begin_elf(source->elf, DWARF_C_READ, NULL)))
        return source;
    pen_source_close(source);
    return NULL;
}

void pen_source_close(pen_source *source) {
    if (!source)
        return;
    if (source->dwarf)
        source->dwarf_end(source->dwarf);
    if (source->elf)
        source->elf_end(source->elf);
    if (source->library)
        dlclose(source->library);
    free(source);
}

// The first match counts: functions that the linker dropped claim address 0, and their units come last.
static bool find_unit(const pen_source *source, uint32_t offset, Dwarf_Die *unit) {
    for (Dwarf_CU *at = NULL; source->dwarf_get_units(source->dwarf, at, &at, NULL, NULL, unit, NULL) == 0;)
        if (source->dwarf_haspc(unit, offset) == 1)
            return true;
    return false;
}

// Moves on to the first of a scope and its later siblings that holds the address.
static bool seek(const pen_source *source, uint32_t offset, Dwarf_Die *scope) {
    while (source->dwarf_haspc(scope, offset) != 1)
        if (source->dwarf_siblingof(scope, scope) != 0)
            return false;
    return true;
}

// Passing a scope costs as much as all that it holds. So while the scopes are those of the last address, the search
// for the next one starts where that ended.
static bool find_scopes(pen_source *source, uint32_t offset) {
    Dwarf_Die *scopes = source->scopes, found;
    if (!find_unit(source, offset, &found))
        return false;
    size_t count = 0, known = source->scope_count;
    for (bool more = true; more;) {
        if (count < known && scopes[count].addr != found.addr)
            known = 0;
        scopes[count++] = found;
        if (count == MAX_SCOPES)
            break;
        found = scopes[count];
        more = (count < known && seek(source, offset, &found)) ||
               (source->dwarf_child(&scopes[count - 1], &found) == 0 && seek(source, offset, &found));
    }
    source->scope_count = count;
    return true;
}

static Dwarf_Word read_number(const pen_source *source, Dwarf_Die *scope, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return source->dwarf_formudata(source->dwarf_attr(scope, name, &attribute), &number) == 0 ? number : 0;
}

static void set_place(pen_frame *frame, const char *file, uint32_t line) {
    while (file && strncmp(file, "./", 2) == 0)
        file += 2;
    frame->file = file ? file : "?";
    frame->line = line;
}

// An inlined function's entry tells where its caller stands. The line table tells it for the innermost.
static size_t find_frames(pen_source *source, uint32_t offset, pen_frame *frames) {
    Dwarf_Files *files;
    if (!source || !find_scopes(source, offset) || source->dwarf_getsrcfiles(source->scopes, &files, NULL) != 0)
        return 0;
    size_t count = 0;
    for (size_t i = 1; i < source->scope_count && count < PEN_MAX_FRAMES; i++) {
        Dwarf_Die scope = source->scopes[i];
        if (source->dwarf_tag(&scope) == DW_TAG_lexical_block)
            continue;
        if (count)
            set_place(&frames[count - 1],
                      source->dwarf_filesrc(files, read_number(source, &scope, DW_AT_call_file), NULL, NULL),
                      read_number(source, &scope, DW_AT_call_line));
        frames[count++].function = source->dwarf_diename(&scope);
    }
    Dwarf_Line *row = source->dwarf_getsrc_die(source->scopes, offset);
    int line;
    if (!row || source->dwarf_lineno(row, &line) != 0)
        return 0;
    count += !count; // a function into which nothing was inlined may have no entry
    set_place(&frames[count - 1], source->dwarf_linesrc(row, NULL, NULL), line);
    return count;
}

#else

pen_source *pen_source_open(const pen_image *image) {
    (void)image;
    return NULL;
}

void pen_source_close(pen_source *source) {
    (void)source;
}

static size_t find_frames(pen_source *source, uint32_t offset, pen_frame *frames) {
    (void)source, (void)offset, (void)frames;
    return 0;
}

#endif

static bool in_library(const pen_frame *frame) {
    return strstr(frame->file, "device/lib/") == frame->file || strstr(frame->file, "hw/") == frame->file;
}

pen_trace pen_source_trace(pen_source *source, uint32_t offset) {
    pen_trace trace = {0};
    trace.own = trace.count = find_frames(source, offset, trace.frames);
    while (trace.own > 1 && in_library(&trace.frames[trace.own - 1]))
        trace.own--;
    return trace;
}

void pen_trace_print(const pen_trace *trace, FILE *to) {
    for (size_t i = trace->own; i-- > 0;) {
        const pen_frame *frame = &trace->frames[i];
        fprintf(to, "%s%s", i + 1 < trace->own ? " from " : "", frame->file);
        if (frame->line)
            fprintf(to, ":%u", frame->line);
    }
}

bool pen_trace_is_library(const pen_trace *trace) {
    return trace->own && in_library(&trace->frames[trace->own - 1]);
}

const char *pen_trace_call(const pen_trace *trace) {
    if (pen_trace_is_library(trace))
        return trace->frames[trace->own - 1].function;
    return trace->own < trace->count ? trace->frames[trace->own].function : NULL;
}

pen_line pen_image_line(const pen_image *image, uint32_t offset) {
    pen_source *source = pen_source_open(image);
    pen_trace trace = pen_source_trace(source, offset);
    pen_line line = {.is_known = trace.own && trace.frames[trace.own - 1].line};
    FILE *to = trace.own ? fmemopen(line.text, sizeof line.text - 1, "w") : NULL;
    if (to) {
        pen_trace_print(&trace, to);
        fclose(to);
    } else {
        snprintf(line.text, sizeof line.text, "%s", image->name);
    }
    pen_source_close(source);
    return line;
}
