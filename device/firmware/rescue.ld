/* The cores' builds of rescue.c, whose entries come first, in the order of pen_risc. */
ENTRY(pen_start)
SECTIONS {
    .text 0 : { pen_start = .; KEEP(*(.start)) *(.text .text.* .rodata .rodata.* .srodata .srodata.*) }
    /DISCARD/ : { *(.comment .eh_frame) }
}
