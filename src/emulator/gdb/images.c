#include "emulator/gdb/images.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"

static bool read_at(int file, void *data, size_t bytes, off_t offset) {
    return pread(file, data, bytes, offset) == (ssize_t)bytes;
}

// GDB takes an image's address to be that of its first segment.
static bool read_signature(int file, uint8_t *signature) {
    Elf32_Ehdr header;
    if (!read_at(file, &header, sizeof header, 0) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_ident[EI_CLASS] != ELFCLASS32 || header.e_machine != EM_RISCV)
        return false;
    Elf32_Phdr segment;
    for (off_t i = 0;
         i < header.e_phnum && read_at(file, &segment, sizeof segment, header.e_phoff + i * header.e_phentsize); i++)
        if (segment.p_type == PT_LOAD)
            return segment.p_filesz >= PEN_GDB_SIGNATURE_BYTES &&
                   read_at(file, signature, PEN_GDB_SIGNATURE_BYTES, segment.p_offset);
    return false;
}

pen_status pen_gdb_images_add(pen_gdb_images *images, const char *path, pen_error *err) {
    if (images->count == PEN_GDB_IMAGES)
        return pen_fail(err, PEN_ERR_RANGE, "only %d files can be followed", PEN_GDB_IMAGES);
    pen_gdb_image *image = &images->all[images->count];
    int file = realpath(path, image->path) ? open(image->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (file < 0)
        return pen_fail(err, PEN_ERR_IO, "%s: %s", path, strerror(errno));
    bool is_image = read_signature(file, image->signature);
    close(file);
    if (!is_image)
        return pen_fail(err, PEN_ERR_FORMAT, "%s is not a linked 32-bit RISC-V ELF file", path);
    images->count++;
    return PEN_OK;
}

bool pen_gdb_images_locate(pen_gdb_images *images, const uint8_t *l1, uint32_t start, uint32_t end) {
    bool changed = false;
    for (pen_gdb_image *image = images->all; image < images->all + images->count; image++) {
        const uint8_t *at = memmem(l1 + start, end - start, image->signature, sizeof image->signature);
        bool stays = image->found && memcmp(l1 + image->address, image->signature, sizeof image->signature) == 0;
        changed |= at ? !stays || at != l1 + image->address : stays != image->found;
        image->found = at || stays;
        image->address = at ? (uint32_t)(at - l1) : image->address;
    }
    return changed;
}

void pen_gdb_images_describe(const pen_gdb_images *images, FILE *to) {
    fputs("<library-list>", to);
    for (const pen_gdb_image *image = images->all; image < images->all + images->count; image++) {
        if (!image->found)
            continue;
        fputs("<library name=\"", to);
        for (const char *c = image->path; *c; c++)
            fprintf(to, strchr("&<>\"", *c) ? "&#%d;" : "%c", *c);
        fprintf(to, "\"><segment address=\"0x%x\"/></library>", image->address);
    }
    fputs("</library-list>", to);
}
