// Which formats the matrix unit takes its operands to have.
#ifndef PEN_EMULATOR_TENSIX_MATRIX_FORMATS_H
#define PEN_EMULATOR_TENSIX_MATRIX_FORMATS_H

#include "emulator/tensix/state.h"

// The format for SrcA or SrcB: the one that `bank` was unpacked with, unless the thread asks for the configured one.
static inline pen_tensix_result pen_matrix_format(pen_tensix *tensix, const pen_tensix_thread *thread, unsigned which,
                                                  const pen_src_bank *bank, unsigned *format) {
    const uint32_t *config = thread->config;
    if (!pen_config_get(thread->settings + which, PEN_THD_DISABLE_IMPLIED_SRCA_FORMAT))
        *format = bank->format;
    else if (pen_config_get(config, which == PEN_SRCA ? PEN_CFG_SRCA_FORMAT_OVERRIDE : PEN_CFG_SRCB_FORMAT_OVERRIDE))
        *format = pen_config_get(config, which == PEN_SRCA ? PEN_CFG_SRCA_FORMAT_VALUE : PEN_CFG_SRCB_FORMAT_VALUE);
    else
        *format = pen_config_get(config, which == PEN_SRCA ? PEN_CFG_SRCA_FORMAT : PEN_CFG_SRCB_FORMAT);
    if (pen_config_get(thread->settings, PEN_THD_FP16A_FORCE))
        return PEN_FAIL_UNSUPPORTED(tensix, "FP16A_FORCE is not emulated");
    if (!pen_format_bits(*format))
        return PEN_FAIL_UNDEFINED(tensix, "Src%c has no known format; SETDVALID implies none", 'A' + which);
    return PEN_TENSIX_DONE;
}

// The bits of a datum that a format lets through.
static inline uint32_t pen_datum_bits(unsigned format) {
    return pen_has_short_exponent(format) ? PEN_FP16_DATUM_BITS
           : format == PEN_DATA_TF32      ? PEN_DATUM_BITS
                                          : PEN_BF16_BITS;
}

static inline bool pen_dest_is_wide(const pen_tensix_thread *thread) {
    return pen_config_get(thread->config, PEN_CFG_FP32_ENABLED) ||
           pen_config_get(thread->config, PEN_CFG_INT8_MATH_ENABLED);
}

#endif
