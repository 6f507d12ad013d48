// Instructions by name, from the rows of hw/riscv.h and hw/tensix_isa.h.
#include <stdlib.h>
#include <string.h>

#include "hw/riscv.h"
#include "hw/tensix_isa.h"
#include "penrose/debug.h"
#include "runtime/source.h"

typedef struct {
    const char *name;
    uint8_t low, width;
} field;

typedef struct {
    const char *name;
    const field *fields; // up to one with no name
    uint32_t reserved;
} tensix_row;

#define FIELD(name, low, width) {#name, low, width},
#define ROW(name, opcode, layout) \
    [opcode] = {#name, (const field[]){PEN_FIELDS_##layout(FIELD){0}}, PEN_RESERVED_##name},
static const tensix_row tensix_rows[PEN_OPCODES] = {PEN_INSNS(ROW)};

// Fields that are zero are left out, as they are in PEN_PUSH.
static void print_tensix(uint32_t instruction, FILE *to) {
    const tensix_row *row = &tensix_rows[pen_opcode(instruction)];
    if (!row->name || instruction & row->reserved) {
        fputs("(unknown)", to);
        return;
    }
    fputs(row->name, to);
    for (const field *f = row->fields; f->name; f++) {
        uint32_t value = instruction >> f->low & ((1u << f->width) - 1);
        if (value)
            fprintf(to, f->width > 8 && value > 9 ? " %s=0x%x" : " %s=%u", f->name, value);
    }
}

static void print_operand(char letter, pen_rv_format format, uint32_t word, uint32_t address, FILE *to) {
    static const char *const names[] = {"zero", "ra", "sp", "gp", "tp",  "t0",  "t1", "t2", "s0", "s1", "a0",
                                        "a1",   "a2", "a3", "a4", "a5",  "a6",  "a7", "s2", "s3", "s4", "s5",
                                        "s6",   "s7", "s8", "s9", "s10", "s11", "t3", "t4", "t5", "t6"};
    uint32_t immediate = pen_rv_immediate(format, word);
    switch (letter) {
    case 'd': fputs(names[PEN_RV_RD(word)], to); break;
    case 's': fputs(names[PEN_RV_RS1(word)], to); break;
    case 't': fputs(names[PEN_RV_RS2(word)], to); break;
    case 'D': fprintf(to, "f%u", PEN_RV_RD(word)); break;
    case 'S': fprintf(to, "f%u", PEN_RV_RS1(word)); break;
    case 'T': fprintf(to, "f%u", PEN_RV_RS2(word)); break;
    case 'U': fprintf(to, "f%u", immediate); break;
    case 'z': fprintf(to, "%u", PEN_RV_RS1(word)); break;
    case 'a': fprintf(to, "0x%x", address + immediate); break;
    case 'c': fprintf(to, "0x%x", immediate); break;
    case 'i':
        if (format == PEN_RV_FORMAT_UPPER)
            fprintf(to, "0x%x", immediate >> 12);
        else
            fprintf(to, "%d", (int32_t)immediate);
        break;
    case ',': fputs(", ", to); break;
    default: fputc(letter, to);
    }
}

static void print_instruction(uint32_t word, uint32_t address, FILE *to) {
    pen_rv_opcode opcode = pen_rv_identify(word);
    if (opcode == PEN_RV_TENSIX) {
        print_tensix(pen_rv_tensix_instruction(word), to);
    } else if (opcode == PEN_RV_UNKNOWN) {
        fputs("(unknown)", to);
    } else {
        const pen_rv_row *row = pen_rv_row_of(opcode);
        const char *operands = pen_rv_layout_of(row->format)->operands;
        fprintf(to, "%s%s", row->mnemonic, *operands ? " " : "");
        for (; *operands; operands++)
            print_operand(*operands, row->format, word, address, to);
    }
}

static void print_constant(uint32_t word, FILE *to) {
    for (; word; word >>= 8)
        fputc((uint8_t)word >= ' ' && (uint8_t)word <= '~' ? (uint8_t)word : '.', to);
}

// Names the function and the line where they differ from the last instruction's.
static void print_place(const pen_trace *trace, pen_trace *last, FILE *to) {
    if (!trace->count)
        return;
    const pen_frame *frame = &trace->frames[trace->own - 1], *before = &last->frames[last->own ? last->own - 1 : 0];
    const char *call = pen_trace_call(trace);
    bool new_function = trace->frames[0].function != last->frames[0].function;
    if (new_function && trace->frames[0].function)
        fprintf(to, "\n%s:\n", trace->frames[0].function);
    else if (!frame->line ||
             (frame->line == before->line && frame->file == before->file && call == pen_trace_call(last)))
        return;
    fputs("; ", to);
    pen_trace_print(trace, to);
    fprintf(to, "%s%s\n", call ? ", in " : "", call ? call : "");
    *last = *trace;
}

pen_status pen_kernel_disassemble(const char *name, const void *elf, size_t bytes, FILE *to, pen_error *err) {
    pen_image image = {name, elf, (const uint8_t *)elf + bytes};
    pen_kernel_header header;
    pen_code code;
    PEN_TRY(pen_image_read_kernel(&image, &header, &code.size, err));
    PEN_TRY(pen_image_place(&image, 0, &code, err));
    pen_source *source = pen_source_open(&image);
    pen_trace last = {0};
    for (uint32_t at = sizeof header; at < code.size; at += sizeof(uint32_t)) {
        uint32_t word = 0;
        memcpy(&word, code.bytes + at, code.size - at < sizeof word ? code.size - at : sizeof word);
        for (uint32_t risc = 0; risc < PEN_RISC_COUNT; risc++)
            if (at == header.entries[risc]) {
                fprintf(to, "\n; %s starts here\n", pen_core_name(risc));
                last = (pen_trace){0};
            }
        if (at == header.constants)
            fputs("\n; constants\n", to);
        pen_trace trace = pen_source_trace(at < header.constants ? source : NULL, at);
        print_place(&trace, &last, to);
        fprintf(to, "%6x:  %08x  ", at, word);
        if (at < header.constants)
            print_instruction(word, at, to);
        else
            print_constant(word, to);
        fputc('\n', to);
    }
    pen_source_close(source);
    free(code.bytes);
    return PEN_OK;
}
