#include "runtime/image.h"

#include <elf.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static bool holds(const pen_image *image, uint64_t offset, uint64_t bytes) {
    return offset + bytes <= (uint64_t)(image->end - image->start);
}

// Copies, since a caller's file need not be aligned.
static bool read_at(const pen_image *image, uint64_t offset, void *to, size_t bytes) {
    if (!holds(image, offset, bytes))
        return false;
    memcpy(to, image->start + offset, bytes);
    return true;
}

static pen_status damaged(const pen_image *image, const char *why, pen_error *err) {
    return pen_fail(err, PEN_ERR_FORMAT, "%s is not a Penrose kernel: %s", image->name, why);
}

static pen_status read_section(const pen_image *image, const Elf32_Ehdr *header, uint32_t index, Elf32_Shdr *section,
                               pen_error *err) {
    if (!read_at(image, header->e_shoff + (uint64_t)index * sizeof *section, section, sizeof *section) ||
        (section->sh_type != SHT_NOBITS && !holds(image, section->sh_offset, section->sh_size)))
        return damaged(image, "the file is cut off", err);
    return PEN_OK;
}

static pen_status find_code(const pen_image *image, const Elf32_Ehdr *header, uint32_t *index, Elf32_Shdr *code,
                            pen_error *err) {
    *index = SHN_UNDEF;
    for (uint32_t i = 1; i < header->e_shnum; i++) {
        Elf32_Shdr section;
        PEN_TRY(read_section(image, header, i, &section, err));
        if (!(section.sh_flags & SHF_ALLOC) || !section.sh_size)
            continue;
        if (*index != SHN_UNDEF || section.sh_type != SHT_PROGBITS || section.sh_addr != 0)
            return damaged(image, "it was linked with another script", err);
        *index = i;
        *code = section;
    }
    return *index == SHN_UNDEF ? damaged(image, "it has no code", err) : PEN_OK;
}

// Code is relative to the pc; only pointers among the constants change with the address.
static pen_status relocate(const pen_image *image, const Elf32_Shdr *table, uint32_t address, const pen_code *code,
                           pen_error *err) {
    for (uint32_t i = 0; i < table->sh_size / sizeof(Elf32_Rela); i++) {
        Elf32_Rela entry;
        memcpy(&entry, image->start + table->sh_offset + i * sizeof entry, sizeof entry);
        if (ELF32_R_TYPE(entry.r_info) == R_RISCV_HI20)
            return damaged(image, "it was compiled without -mcmodel=medany", err);
        if (ELF32_R_TYPE(entry.r_info) != R_RISCV_32)
            continue;
        uint32_t pointer;
        if ((uint64_t)entry.r_offset + sizeof pointer > code->size)
            return damaged(image, "a relocation lies outside its code", err);
        memcpy(&pointer, code->bytes + entry.r_offset, sizeof pointer);
        pointer += address;
        memcpy(code->bytes + entry.r_offset, &pointer, sizeof pointer);
    }
    return PEN_OK;
}

pen_status pen_image_place(const pen_image *image, uint32_t address, pen_code *code, pen_error *err) {
    Elf32_Ehdr header;
    if (!read_at(image, 0, &header, sizeof header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_ident[EI_CLASS] != ELFCLASS32 || header.e_machine != EM_RISCV || header.e_type != ET_EXEC)
        return damaged(image, "it is not a linked 32-bit RISC-V ELF file", err);
    uint32_t index;
    Elf32_Shdr section = {0};
    PEN_TRY(find_code(image, &header, &index, &section, err));
    pen_code placed = {malloc(section.sh_size), section.sh_size};
    if (!placed.bytes)
        return pen_fail_no_memory(err);
    memcpy(placed.bytes, image->start + section.sh_offset, placed.size);

    pen_status status = PEN_OK;
    for (uint32_t i = 1, tables = 0; status == PEN_OK && i < header.e_shnum; i++) {
        status = read_section(image, &header, i, &section, err);
        if (status == PEN_OK && section.sh_type == SHT_RELA && section.sh_info == index)
            status = tables++ ? damaged(image, "its code has two tables of relocations", err)
                              : relocate(image, &section, address, &placed, err);
    }
    if (status == PEN_OK)
        *code = placed;
    else
        free(placed.bytes);
    return status;
}

pen_status pen_image_read_kernel(const pen_image *image, pen_kernel_header *header, uint32_t *size, pen_error *err) {
    pen_code code;
    PEN_TRY(pen_image_place(image, 0, &code, err));
    pen_kernel_header found = {0};
    if (code.size >= sizeof found)
        memcpy(&found, code.bytes, sizeof found);
    free(code.bytes);
    uint32_t any = 0;
    for (uint32_t risc = 0; risc < PEN_RISC_COUNT; risc++) {
        uint32_t entry = found.entries[risc];
        if (entry && (entry < sizeof found || entry >= code.size || entry % sizeof entry))
            return damaged(image, "an entry point lies outside its code", err);
        if (risc > PEN_TRISC0 && !entry != !found.entries[PEN_TRISC0])
            return damaged(image, "only some of the three TRISCs have a PEN_COMPUTE function", err);
        any |= entry;
    }
    if (!any)
        return pen_fail(err, PEN_ERR_FORMAT, "%s has no PEN_READER, PEN_COMPUTE or PEN_WRITER function", image->name);
    if (found.protocol != PEN_PROTOCOL)
        return pen_fail(err, PEN_ERR_FORMAT,
                        "%s was built for another version of Penrose: build it again with penrose cc", image->name);
    if (code.size > PEN_CODE_BYTES)
        return pen_fail(err, PEN_ERR_RANGE, "%s has %u bytes of code, and L1 has room for %d", image->name, code.size,
                        PEN_CODE_BYTES);
    *header = found;
    *size = code.size;
    return PEN_OK;
}
