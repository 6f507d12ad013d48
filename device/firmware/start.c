// Where the cores come out of reset. Each gets a stack at the top of its local RAM and enters its build of resident.c.
#include "hw/protocol.h"

#define START(risc) "1" #risc ": li sp, %" #risc "\n\tj pen_resident_" #risc "\n"
#define STACK(risc) "i"(PEN_LOCAL_BASE + PEN_LOCAL_BYTES(risc))

#define JUMP_TO_START(risc) "j 1" #risc "f\n"
#define JUMP_TO_WRAPPER(risc) "j pen_wrapper_" #risc "\n"
#define EACH_CORE(text) text(0) text(1) text(2) text(3) text(4)

// BRISC starts at 0. After the board's bytes come PEN_FIRMWARE_ENTRY and PEN_FIRMWARE_WRAPPER.
__attribute__((naked, section(".start"))) void pen_start(void) {
    __asm__(JUMP_TO_START(0) ".org %6\n" EACH_CORE(JUMP_TO_START) EACH_CORE(JUMP_TO_WRAPPER)
                EACH_CORE(START) ".globl pen_control_address\n.set pen_control_address, %5"
            :
            : STACK(0), STACK(1), STACK(2), STACK(3), STACK(4), "i"(PEN_CONTROL_ADDRESS), "i"(PEN_FIRMWARE_ENTRY(0)));
}
