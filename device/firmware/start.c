// Where the cores come out of reset. Each gets a stack at the top of its local RAM and enters its build of resident.c.
#include "hw/protocol.h"

#define START(risc) "1" #risc ": li sp, %" #risc "\n\tj pen_resident_" #risc "\n"
#define STACK(risc) "i"(PEN_LOCAL_BASE + PEN_LOCAL_BYTES(risc))

// The five jumps are PEN_FIRMWARE_ENTRY.
__attribute__((naked, section(".start"))) void pen_start(void) {
    __asm__("j 10f\n\tj 11f\n\tj 12f\n\tj 13f\n\tj 14f\n" START(0) START(1) START(2) START(3)
                START(4) ".globl pen_control_address\n.set pen_control_address, %5"
            :
            : STACK(0), STACK(1), STACK(2), STACK(3), STACK(4), "i"(PEN_CONTROL_ADDRESS));
}
