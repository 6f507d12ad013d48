// Builds each SFPU instruction twice from its one definition: as a handler for the routine case, with the decoding
// folded in, and as a function of any operands.
#include "emulator/tensix/sfpu/convert_ops.h"
#include "emulator/tensix/sfpu/dest_ops.h"
#include "emulator/tensix/sfpu/issue.h"
#include "emulator/tensix/sfpu/move_ops.h"
#include "emulator/tensix/sfpu/multiply_ops.h"

// These handlers are out of the table while anything is scheduled.
PEN_INLINE bool is_routine(const pen_sfpu *sfpu, pen_sfpu_op op) {
    if (sfpu->busy)
        __builtin_unreachable();
    bool plain_vd =
        op.opcode == PEN_OP_SFPSTORE || op.opcode == PEN_OP_SFPSWAP ? op.vd <= PEN_LREG_CONST0 : is_general(op.vd);
    return plain_vd && op.opcode != PEN_OP_SFPLOADMACRO && pen_sfpu_can_run(sfpu, op);
}

#define DEFINE_ROUTINES(name, code, layout)                                                                      \
    static pen_tensix_result issue_##name(pen_tensix *tensix, pen_tensix_thread *thread, uint32_t instruction) { \
        pen_sfpu_op op = pen_sfpu_decode(code, instruction);                                                     \
        if (PEN_UNLIKELY(!is_routine(&tensix->sfpu, op)))                                                        \
            return pen_sfpu_issue(tensix, thread, instruction);                                                  \
        if (pen_sfpu_uses_dest(code))                                                                            \
            op = pen_sfpu_address(thread, op);                                                                   \
        run_##name(&tensix->sfpu, op);                                                                           \
        return PEN_TENSIX_DONE;                                                                                  \
    }                                                                                                            \
    static void any_##name(pen_sfpu *sfpu, pen_sfpu_op op) {                                                     \
        op.opcode = code;                                                                                        \
        run_##name(sfpu, op);                                                                                    \
    }
PEN_SFPU_INSNS(DEFINE_ROUTINES)

#define LIST_ROUTINES(name, code, layout) .issue[code] = issue_##name, .run[code] = any_##name,
const pen_sfpu_routines PEN_SIMD_NAME(pen_sfpu_vector) = {PEN_SFPU_INSNS(LIST_ROUTINES)};
