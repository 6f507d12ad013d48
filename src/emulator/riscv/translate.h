// Translates decoded pages to x86-64, an instruction at a time. Guest registers stay in memory, so that any
// instruction can be entered and the interpreter or pen_core_step can take over anywhere.
#ifndef PEN_EMULATOR_RISCV_TRANSLATE_H
#define PEN_EMULATOR_RISCV_TRANSLATE_H

#include "emulator/riscv/fast.h"

typedef struct pen_code_page pen_code_page;

typedef struct {
    uint8_t *text;       // NULL if there is no translation
    uint8_t *hot, *cold; // where the next page's usual and unusual paths go
    const uint8_t *exit;
    const pen_core_port *port;
    bool observed; // by observers that skip repeats
    pen_stop (*enter)(pen_core *core, const uint8_t *entry);
} pen_translator;

// Leaves `text` NULL on another host, where executable memory is refused, and under PENROSE_TRANSLATE=0.
void pen_translator_open(pen_translator *translator, const pen_core_port *port);
void pen_translator_close(pen_translator *translator);

// Forgets all pages.
void pen_translator_clear(pen_translator *translator);

bool pen_translator_is_full(const pen_translator *translator);

// Fills in the page's entries. The translator must not be full.
void pen_translate(pen_translator *translator, pen_code_page *page);

#endif
