/* One image for all five cores, at the start of L1. Its state lives in each core's local RAM. */
ENTRY(pen_start)
SECTIONS {
    .text 0 : { KEEP(*(.start)) *(.text .text.*) *(.boot.*) *(.rodata .rodata.* .srodata .srodata.*) }
    ASSERT(SIZEOF(.text) <= pen_control_address, "the firmware runs into the control block")
    .data : { *(.data .data.* .sdata .sdata.* .bss .bss.* .sbss .sbss.* COMMON) }
    ASSERT(SIZEOF(.data) == 0, "the firmware cannot have mutable global or static variables")
    /DISCARD/ : { *(.comment .eh_frame) }
}
