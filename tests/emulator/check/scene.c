#include "scene.h"

#include <stdlib.h>
#include <string.h>

pen_emu *open_scene(const char *check, const char *seed) {
    setenv("PENROSE_CHECK", check, 1);
    setenv("PENROSE_SEED", seed ? seed : "", 1);
    pen_emu *emu = open_chip("p150", 1);
    static const uint8_t zeros[2 * BUFFER_BYTES];
    for (uint32_t tile = FIRST; tile <= SECOND; tile++) {
        EXPECT_OK(try_write(emu, tile, FLAG, zeros, sizeof zeros, &err));
        EXPECT_OK(try_write(emu, tile, DATA, zeros, sizeof zeros, &err));
        poke(emu, tile, ONE, 1);
    }
    return emu;
}

void emit_await(program *p, uint32_t address, uint32_t value) {
    emit_constant(p, A3, value);
    uint32_t top = p->count;
    emit(p, PEN_RV_FENCE, 0, 0, 0, 0);
    emit_load(p, T1, address);
    emit(p, PEN_RV_BNE, 0, T1, A3, top);
}

void emit_await_counter(program *p, unsigned noc, unsigned counter, uint32_t value) {
    emit_await(p, PEN_NIU_COUNTER(noc, counter), value);
}

void emit_send(program *p, unsigned id, request r) {
    emit_await(p, PEN_NOC_REG(r.noc, 0, PEN_NOC_CMD_CTRL), 0);
    emit_store_constant(p, PEN_NOC_REG(r.noc, 0, PEN_NOC_PACKET_TAG), PEN_NOC_TAG_ID(id));
    emit_request(p, r);
}

void emit_publish(program *p) {
    emit(p, PEN_RV_FENCE, 0, 0, 0, 0);
    emit_load(p, T1, ONE);
    emit(p, PEN_RV_ADDI, T1, T1, 0, 0);
}

void emit_push(program *p, uint32_t instruction) {
    emit_store_constant(p, PEN_INSTRN_BUF_BASE, instruction);
}

void emit_use(program *p, uint32_t address) {
    emit_load(p, A0, address);
    emit_store(p, RESULT, A0);
}

static pen_status perform(scene *play, variant v, const char *seed, pen_error *err) {
    pen_emu *emu = open_scene("1", seed);
    play(emu, v);
    pen_status status = try_settle(emu, err);
    pen_emu_close(emu);
    return status;
}

void expect_finding(unsigned kinds, scene *play, const char *start, const char *detail) {
    const char *const seeds[] = {NULL, "1", "2", "3"};
    for (unsigned kind = 0; kind < kinds; kind++) {
        variant v = {.kind = kind, .noc = kind % PEN_NOC_COUNT, .id = kind * 2};
        for (size_t i = 0; i < PEN_COUNT(seeds); i++)
            EXPECT_OK(perform(play, v, seeds[i], &err));
        v.mistaken = true;
        pen_error err = {.message = "no finding"};
        if (perform(play, v, NULL, &err) != PEN_ERR_DEVICE || strstr(err.message, start) != err.message ||
            !strstr(err.message, detail))
            fail_msg("kind %u: expected \"%s\" and \"%s\" in: %s", kind, start, detail, err.message);
    }
}
