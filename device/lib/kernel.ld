/* A kernel is one image for all five cores, linked at 0 and moved by the host to wherever L1 has room.
   It starts with a pen_kernel_header (hw/protocol.h). */
PROVIDE(pen_trait_LOGS = 0);
PROVIDE(pen_trait_UNSETTLES = 0);
PROVIDE(pen_trait_ALL_FORMATS = 0);
PROVIDE(pen_trait_READER_WRITES = 0);
PROVIDE(pen_protocol = 0);
SECTIONS {
    .text 0 : {
        LONG(end0 > entry0 ? entry0 : 0)
        LONG(end1 > entry1 ? entry1 : 0)
        LONG(end2 > entry2 ? entry2 : 0)
        LONG(end3 > entry3 ? entry3 : 0)
        LONG(end4 > entry4 ? entry4 : 0)
        LONG(pen_trait_LOGS | pen_trait_UNSETTLES | pen_trait_ALL_FORMATS | pen_trait_READER_WRITES)
        LONG(constants)
        LONG(pen_protocol)
        entry0 = ABSOLUTE(.); KEEP(*(.entry.0)) end0 = ABSOLUTE(.);
        entry1 = ABSOLUTE(.); KEEP(*(.entry.1)) end1 = ABSOLUTE(.);
        entry2 = ABSOLUTE(.); KEEP(*(.entry.2)) end2 = ABSOLUTE(.);
        entry3 = ABSOLUTE(.); KEEP(*(.entry.3)) end3 = ABSOLUTE(.);
        entry4 = ABSOLUTE(.); KEEP(*(.entry.4)) end4 = ABSOLUTE(.);
        *(.text .text.*)
        constants = ABSOLUTE(.);
        *(.rodata .rodata.* .srodata .srodata.*)
    }
    .data : { *(.data .data.* .sdata .sdata.* .bss .bss.* .sbss .sbss.* COMMON) }
    ASSERT(SIZEOF(.data) == 0, "a kernel cannot have mutable global or static variables")
    /DISCARD/ : { *(.comment .eh_frame) }
}
