#include "runtime/audit.h"

#include <string.h>

#include "base/arith.h"
#include "base/array.h"
#include "hw/riscv.h"
#include "runtime/elf_tables.h"
#include "runtime/source.h"

static const char *why_missing(const char *name) {
    size_t length = strlen(name);
    if (strncmp(name, "__", 2) == 0 && strstr(name, "di3"))
        return "kernels have no 64-bit division";
    if (strncmp(name, "__", 2) == 0 || strncmp(name, "pen_", 4) == 0 || (length && name[length - 1] == 'f'))
        return "kernels have no floating-point arithmetic outside the coprocessor. Move it to a PEN_VECTOR function, "
               "or to the host";
    return "a kernel is one file, with no C library";
}

// The compiler drops the line of an instruction that it moves, so a use that has kept its line is preferred.
static pen_status check_symbols(const pen_image *image, pen_error *err) {
    pen_symbols symbols = pen_image_symbols(image);
    pen_bytes relocations = pen_image_section(image, ".rela.text");
    pen_status status = PEN_OK;
    for (uint32_t offset, index; pen_take_relocation(&relocations, &offset, &index);) {
        pen_symbol symbol = pen_symbol_at(&symbols, index);
        if (!symbol.is_missing)
            continue;
        pen_line line = pen_image_line(image, offset);
        if (status == PEN_OK || line.is_known)
            status = pen_fail(err, PEN_ERR_FORMAT, "%s: there is no %s: %s", line.text, symbol.name,
                              why_missing(symbol.name));
        if (line.is_known)
            break;
    }
    return status;
}

// Stacks.

typedef enum { UNSEEN, UNDER_WAY, MEASURED } progress;

typedef struct function {
    pen_symbol symbol;
    uint32_t frame, depth; // bytes of its own, and with those of its deepest callee
    const struct function *deepest;
    progress progress;
} function;

enum { RETURN_ADDRESS = 1, MOST_NESTED = 512 };

typedef struct {
    PEN_ARRAY(function) functions;
    pen_bytes code;
    uint32_t unbounded_at; // a call that recurs or goes through a pointer; 0 if there is none
} call_graph;

static function *function_at(const call_graph *graph, uint32_t address) {
    for (size_t i = 0; i < graph->functions.count; i++)
        if (graph->functions.items[i].symbol.address == address)
            return &graph->functions.items[i];
    return NULL;
}

static pen_status list_functions(const pen_image *image, const pen_symbols *symbols, call_graph *graph,
                                 pen_error *err) {
    for (uint32_t i = 1; i < symbols->count; i++) {
        pen_symbol symbol = pen_symbol_at(symbols, i);
        if (!symbol.is_function || !symbol.address || graph->functions.count == PEN_CODE_BYTES / sizeof(uint32_t))
            continue;
        if (!PEN_ARRAY_GROW(&graph->functions))
            return pen_fail_no_memory(err);
        graph->functions.items[graph->functions.count++] = (function){symbol};
    }
    for (pen_bytes sizes = pen_image_section(image, ".stack_sizes"); pen_bytes_left(sizes);) {
        function *sized = function_at(graph, pen_take_number(&sizes, sizeof(uint32_t)));
        uint32_t frame = pen_take_leb128(&sizes);
        if (sized)
            sized->frame = PEN_MIN(frame, UINT32_MAX / MOST_NESTED / 2);
    }
    return PEN_OK;
}

// A call is an auipc and a jalr, since the linker does not relax them. A tail call counts as any other.
static void measure(call_graph *graph, function *caller, uint32_t nested) {
    caller->progress = UNDER_WAY;
    pen_bytes code = pen_bytes_after(graph->code, caller->symbol.address);
    for (uint32_t at = 0, before = 0, word; at < caller->symbol.size && pen_bytes_left(code); at += 4, before = word) {
        word = pen_take_number(&code, sizeof word);
        if (pen_rv_identify(word) != PEN_RV_JALR || (!PEN_RV_RD(word) && PEN_RV_RS1(word) == RETURN_ADDRESS))
            continue;
        uint32_t pc = caller->symbol.address + at;
        uint32_t target =
            pc - 4 + pen_rv_immediate(PEN_RV_FORMAT_UPPER, before) + pen_rv_immediate(PEN_RV_FORMAT_LOAD, word);
        bool is_direct = pen_rv_identify(before) == PEN_RV_AUIPC && PEN_RV_RD(before) == PEN_RV_RS1(word);
        function *callee = is_direct ? function_at(graph, target) : NULL;
        if (!is_direct || nested == MOST_NESTED || (callee && callee->progress == UNDER_WAY)) {
            graph->unbounded_at = pc;
        } else if (callee) {
            if (callee->progress == UNSEEN)
                measure(graph, callee, nested + 1);
            if (!caller->deepest || callee->depth > caller->deepest->depth)
                caller->deepest = callee;
        }
    }
    caller->depth = caller->frame + (caller->deepest ? caller->deepest->depth : 0);
    caller->progress = MEASURED;
}

static pen_status fail_overflow(const pen_image *image, const function *entry, pen_risc risc, uint32_t room,
                                pen_error *err) {
    char chain[256] = "";
    size_t length = 0;
    const function *largest = entry;
    for (const function *f = entry; f && f->depth; f = f->deepest) {
        largest = f->frame >= largest->frame ? f : largest;
        if (length < sizeof chain)
            length += snprintf(chain + length, sizeof chain - length, "%s%s takes %u", f == entry ? "" : ", ",
                               f->symbol.name, f->frame);
    }
    return pen_fail(err, PEN_ERR_RANGE, "%s: stack overflow: %s needs %u bytes, and has %u (%s)",
                    pen_image_line(image, largest->symbol.address).text, pen_core_name(risc), entry->depth, room,
                    chain);
}

static pen_status check_stacks(const pen_image *image, const pen_kernel_header *header, const pen_symbols *symbols,
                               call_graph *graph, pen_error *err) {
    pen_symbol reserved, hook;
    if (!pen_symbol_named(symbols, "pen_reserved_local_bytes", &reserved))
        return PEN_OK;
    PEN_TRY(list_functions(image, symbols, graph, err));
    for (pen_risc risc = 0; risc < PEN_RISC_COUNT; risc++) {
        function *entry = function_at(graph, header->entries[risc]);
        uint32_t room = PEN_LOCAL_BYTES(risc) - reserved.address;
        if (entry && entry->progress == UNSEEN)
            measure(graph, entry, 0);
        if (entry && entry->depth > room)
            return fail_overflow(image, entry, risc, room, err);
    }
    if (graph->unbounded_at && !pen_symbol_named(symbols, "__cyg_profile_func_enter", &hook))
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "%s: this call leaves the stack with no bound, and nothing checks it",
                        pen_image_line(image, graph->unbounded_at).text);
    return PEN_OK;
}

pen_status pen_audit_kernel(const pen_image *image, const pen_kernel_header *header, pen_error *err) {
    PEN_TRY(check_symbols(image, err));
    if (!pen_bytes_left(pen_image_section(image, ".stack_sizes")))
        return PEN_OK;
    pen_symbols symbols = pen_image_symbols(image);
    call_graph graph = {.code = pen_image_section(image, ".text")};
    pen_status status = check_stacks(image, header, &symbols, &graph, err);
    free(graph.functions.items);
    return status;
}
