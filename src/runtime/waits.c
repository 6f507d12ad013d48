#include "runtime/waits.h"

#include <stdio.h>
#include <string.h>

#include "runtime/device.h"

enum { PHRASE_BYTES = sizeof((pen_core_state *)0)->waiting_for };

// The chip names each word that a core polls as "PLACE at ADDRESS (now VALUE)". False for one that means nothing here.
static bool explain_word(uint32_t address, uint32_t value, char *phrase) {
    for (uint32_t cb = 0; cb < PEN_BUFFERS; cb++) {
        if (address == PEN_CB_PUSHED(cb))
            return snprintf(phrase, PHRASE_BYTES, "a page of buffer %u (pages pushed so far: %u)", cb, value);
        if (address == PEN_CB_POPPED(cb))
            return snprintf(phrase, PHRASE_BYTES, "room in buffer %u (pages popped so far: %u)", cb, value);
    }
    for (uint32_t index = 0; index < PEN_SEMAPHORES; index++)
        if (address == PEN_CONTROL_AT(slots[0].semaphores[index]) ||
            address == PEN_CONTROL_AT(slots[1].semaphores[index]))
            return snprintf(phrase, PHRASE_BYTES, "semaphore %u to change from %u", index, value);
    if (address == PEN_CONTROL_AT(host_mailbox))
        return snprintf(phrase, PHRASE_BYTES, "the host to change its mailbox from %u", value);
    if (address < PEN_L1_BYTES && address != PEN_CONTROL_AT(stop))
        return snprintf(phrase, PHRASE_BYTES, "the word at 0x%x of L1 to change from %u", address, value);
    return false;
}

static bool explain_polling(const char *words, char *phrase) {
    for (const char *at = words; (at = strstr(at, " at 0x")); at++) {
        uint32_t address, value;
        if (sscanf(at, " at %x (now %x)", &address, &value) == 2 && explain_word(address, value, phrase))
            return true;
    }
    return false;
}

// The chip says "INSTRUCTION waits for WHAT" of a Tensix thread.
static bool explain_stall(const char *words, char *phrase) {
    static const char verb[] = " waits for ";
    const char *what = strstr(words, verb);
    if (!what)
        return false;
    what += strlen(verb);
    uint32_t semaphore;
    if (sscanf(what, "semaphore %u", &semaphore) != 1)
        return snprintf(phrase, PHRASE_BYTES, "%s", what);
    if (semaphore == PEN_SEM_HALVES || semaphore == PEN_SEM_ONE_HALF)
        what = strstr(what, "fall") ? "the pack thread to release a half of Dest"
                                    : "the math thread to commit a half of Dest";
    else if (semaphore == PEN_SEM_DEST_FREE || semaphore == PEN_SEM_DEST_LOADED)
        what = "the other thread to do its part in loading a tile into Dest";
    return snprintf(phrase, PHRASE_BYTES, "%s%s", semaphore < PEN_SEM_FIRST_FREE ? "" : "Tensix ", what);
}

static void explain(pen_core_state *core) {
    char phrase[PHRASE_BYTES];
    if (explain_stall(core->waiting_for, phrase) || explain_polling(core->waiting_for, phrase))
        memcpy(core->waiting_for, phrase, sizeof phrase);
}

pen_waits *pen_waits_gather(pen_chip *chip) {
    pen_core_state *cores = malloc(PEN_MAX_CORES * sizeof *cores);
    pen_waits *waits = cores ? calloc(1, sizeof *waits) : NULL;
    if (waits) {
        size_t in_kernels = 0;
        uint32_t running_at[PEN_RISC_COUNT] = {0}; // cores in a loop are at many places, and the first speaks for all
        for (size_t i = 0, count = pen_chip_cores(chip, cores); i < count; i++)
            if (cores[i].pc >= PEN_CODE_ADDRESS) {
                uint32_t *pc = &running_at[cores[i].core];
                if (!*cores[i].waiting_for)
                    cores[i].pc = *pc = *pc ? *pc : cores[i].pc;
                explain(&cores[i]);
                waits->cores |= 1u << cores[i].core;
                cores[in_kernels++] = cores[i];
            }
        waits->count = pen_group_cores(cores, in_kernels, waits->groups);
    }
    free(cores);
    return waits;
}
