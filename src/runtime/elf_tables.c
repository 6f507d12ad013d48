#include "runtime/elf_tables.h"

#include <elf.h>
#include <string.h>

static bool take(pen_bytes *bytes, void *to, size_t size) {
    bool is_whole = size <= pen_bytes_left(*bytes);
    if (is_whole)
        memcpy(to, bytes->at, size);
    else
        memset(to, 0, size);
    *bytes = pen_bytes_after(*bytes, size);
    return is_whole;
}

static void read_at(pen_bytes bytes, uint64_t offset, void *to, size_t size) {
    bytes = pen_bytes_after(bytes, offset);
    take(&bytes, to, size);
}

uint32_t pen_take_number(pen_bytes *bytes, uint32_t size) {
    uint32_t number = 0;
    take(bytes, &number, size);
    return number;
}

uint32_t pen_take_leb128(pen_bytes *bytes) {
    uint32_t number = 0;
    for (uint32_t shift = 0, byte = 0x80; byte & 0x80; shift += 7) {
        byte = pen_take_number(bytes, 1);
        number |= shift < 32 ? (byte & 0x7F) << shift : 0;
    }
    return number;
}

const char *pen_take_string(pen_bytes *bytes) {
    const uint8_t *start = bytes->at, *end = pen_bytes_left(*bytes) ? memchr(start, 0, pen_bytes_left(*bytes)) : NULL;
    bytes->at = end ? end + 1 : bytes->end;
    return end ? (const char *)start : "";
}

static const char *string_at(pen_bytes strings, uint32_t offset) {
    strings = pen_bytes_after(strings, offset);
    return pen_take_string(&strings);
}

static pen_bytes section_at(pen_bytes file, const Elf32_Ehdr *header, uint32_t index, uint32_t *name) {
    Elf32_Shdr section;
    read_at(file, header->e_shoff + (uint64_t)index * sizeof section, &section, sizeof section);
    *name = section.sh_name;
    pen_bytes rest = pen_bytes_after(file, section.sh_offset);
    return (pen_bytes){rest.at, pen_bytes_after(rest, section.sh_size).at};
}

pen_bytes pen_image_section(const pen_image *image, const char *name) {
    pen_bytes file = {image->start, image->end};
    Elf32_Ehdr header;
    read_at(file, 0, &header, sizeof header);
    uint32_t name_at;
    pen_bytes names = section_at(file, &header, header.e_shstrndx, &name_at);
    for (uint32_t i = 1; i < header.e_shnum; i++) {
        pen_bytes section = section_at(file, &header, i, &name_at);
        if (strcmp(string_at(names, name_at), name) == 0)
            return section;
    }
    return (pen_bytes){file.end, file.end};
}

pen_symbols pen_image_symbols(const pen_image *image) {
    pen_bytes entries = pen_image_section(image, ".symtab");
    return (pen_symbols){entries, pen_image_section(image, ".strtab"), pen_bytes_left(entries) / sizeof(Elf32_Sym)};
}

pen_symbol pen_symbol_at(const pen_symbols *symbols, uint32_t index) {
    Elf32_Sym entry;
    read_at(symbols->entries, (uint64_t)index * sizeof entry, &entry, sizeof entry);
    return (pen_symbol){string_at(symbols->names, entry.st_name), entry.st_value, entry.st_size,
                        ELF32_ST_TYPE(entry.st_info) == STT_FUNC,
                        entry.st_shndx == SHN_UNDEF && ELF32_ST_BIND(entry.st_info) == STB_GLOBAL};
}

bool pen_symbol_named(const pen_symbols *symbols, const char *name, pen_symbol *symbol) {
    for (uint32_t i = 1; i < symbols->count; i++) {
        *symbol = pen_symbol_at(symbols, i);
        if (strcmp(symbol->name, name) == 0)
            return true;
    }
    return false;
}

bool pen_take_relocation(pen_bytes *relocations, uint32_t *offset, uint32_t *symbol) {
    Elf32_Rela entry;
    bool found = take(relocations, &entry, sizeof entry);
    *offset = entry.r_offset;
    *symbol = ELF32_R_SYM(entry.r_info);
    return found;
}
