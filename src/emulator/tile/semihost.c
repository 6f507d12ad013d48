// The few of newlib's system calls that ttsim serves under TTSIM_SEMIHOSTING, for bare-metal test programs.
#include "emulator/tile/array.h"
#include "emulator/tile/registers.h"

enum { A0 = 10, A1 = 11, A2 = 12, A7 = 17 };
enum { CALL_CLOSE = 57, CALL_WRITE = 64, CALL_FSTAT = 80, CALL_EXIT = 93, CALL_BRK = 214 };
enum { STANDARD_OUTPUT = 1, STANDARD_ERROR = 2, STAT_BYTES = 112 };

static pen_access find_buffer(pen_core *core, uint32_t address, uint32_t bytes, uint8_t **buffer) {
    bool local = address >= PEN_LOCAL_BASE;
    PEN_ACCESS_TRY(pen_check_range(&core->agent, local ? "local RAM" : "L1", address, bytes,
                                   local ? PEN_LOCAL_BASE + core->local_bytes : PEN_L1_BYTES));
    *buffer = local ? core->local + (address - PEN_LOCAL_BASE) : core->l1 + address;
    return PEN_ACCESS_DONE;
}

pen_access pen_semihost(pen_core *core) {
    const pen_emu_semihosting *host = &core->agent.tile->array->semihosting;
    if (!host->write)
        return pen_fault(&core->agent, PEN_UNSUPPORTED, "ecall, with semihosting off");
    PEN_ACCESS_TRY(pen_bus_be_alone(&core->agent));
    uint32_t *x = core->x, call = x[A7], result = 0;
    uint8_t *buffer;
    if (call == CALL_WRITE && (x[A0] == STANDARD_OUTPUT || x[A0] == STANDARD_ERROR)) {
        PEN_ACCESS_TRY(find_buffer(core, x[A1], x[A2], &buffer));
        host->write(x[A0] == STANDARD_ERROR, buffer, x[A2]);
        result = x[A2];
    } else if (call == CALL_FSTAT && x[A0] == STANDARD_OUTPUT) {
        PEN_ACCESS_TRY(find_buffer(core, x[A1], STAT_BYTES, &buffer));
        memset(buffer, 0, STAT_BYTES);
        pen_code_written(core->code, x[A1], STAT_BYTES);
    } else if (call == CALL_EXIT) {
        host->exit((uint8_t)x[A0]);
    } else if (call != CALL_BRK && !(call == CALL_CLOSE && x[A0] <= STANDARD_ERROR)) {
        return pen_fault(&core->agent, PEN_UNSUPPORTED, "system call %u on %u", call, x[A0]);
    }
    x[A0] = result;
    return PEN_ACCESS_DONE;
}
