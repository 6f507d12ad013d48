// Puts the checker's findings into words. Each names both accesses.
#include <stdarg.h>
#include <stdio.h>

#include "base/error.h"
#include "emulator/check/checker.h"

typedef struct {
    char text[256];
} phrase;

static __attribute__((format(printf, 1, 0))) phrase say_list(const char *format, va_list arguments) {
    phrase said;
    vsnprintf(said.text, sizeof said.text, format, arguments);
    return said;
}

static __attribute__((format(printf, 1, 2))) phrase say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    phrase said = say_list(format, arguments);
    va_end(arguments);
    return said;
}

static phrase name_actor(const pen_hazard_checker *checker, pen_actor actor, uint32_t pc) {
    static const char *const parts[PEN_ACTORS - PEN_LANE_THREAD] = {
        "Tensix thread 0", "Tensix thread 1", "Tensix thread 2", "unpacker 0", "unpacker 1", "packer"};
    if (actor.lane >= PEN_ACTORS)
        return say("the host");
    pen_grid_xy at = checker->emu->array.tiles[actor.tile].translated;
    return say("core (%u,%u) %s, pc 0x%x", at.x, at.y,
               actor.lane < PEN_RISC_COUNT ? pen_risc_name(actor.lane) : parts[actor.lane - PEN_LANE_THREAD], pc);
}

static phrase name_access(const pen_hazard_checker *checker, const pen_record *access) {
    static const char *const uses[] = {
        [PEN_USE_LOAD] = "a load from",       [PEN_USE_STORE] = "a store to",      [PEN_USE_AMO] = "an atomic on",
        [PEN_USE_UNPACK] = "an unpack from",  [PEN_USE_PACK] = "a pack to",        [PEN_USE_SEND] = "a NoC write from",
        [PEN_USE_DELIVER] = "a NoC write to", [PEN_USE_FETCH] = "a NoC read from", [PEN_USE_LAND] = "a NoC response to",
        [PEN_USE_ATOMIC] = "a NoC atomic on",
    };
    phrase memory = say("L1");
    if (access->memory >= PEN_TILES) {
        memory = say("DRAM bank %u", access->memory - PEN_TILES);
    } else if (access->memory != access->actor.tile) {
        pen_grid_xy at = checker->emu->array.tiles[access->memory].translated;
        memory = say("the L1 of (%u,%u)", at.x, at.y);
    }
    return say("%s %u byte%s of %s at 0x%x", uses[access->use], access->bytes, access->bytes == 1 ? "" : "s",
               memory.text, access->address);
}

static const char *name_cause(const pen_record *earlier) {
    switch (earlier->use) {
    case PEN_USE_LAND: return "comes before the barrier of the read that fills them";
    case PEN_USE_SEND: return "overwrites the source of a write that may not have left";
    case PEN_USE_DELIVER:
    case PEN_USE_ATOMIC: return "can overtake a write that is still on its way";
    case PEN_USE_LOAD:
    case PEN_USE_UNPACK:
    case PEN_USE_FETCH: return "overwrites data that may not have been read yet";
    default: return "can overtake an earlier write";
    }
}

static const char *name_remedy(const pen_record *earlier) {
    switch (earlier->use) {
    case PEN_USE_LAND:
    case PEN_USE_FETCH: return "wait for the response, and only then use the data or signal";
    case PEN_USE_SEND: return "wait for the acknowledgement, or for NIU_MST_WRITE_REQS_OUTGOING_ID to be 0";
    case PEN_USE_DELIVER:
    case PEN_USE_ATOMIC:
        return "wait for a flag that is sent after the acknowledgement, or in the same virtual channel";
    case PEN_USE_UNPACK:
    case PEN_USE_PACK: return "wait for a signal that is given after the unit has drained";
    default:
        return earlier->ends ? "fence, and use a load from L1, between the store and the register that signals it"
                             : "wait for a signal that the other core gives afterwards";
    }
}

// One hazard tends to bring others, and the program is stopped before it has finished what it started.
static pen_error *begin(pen_hazard_checker *checker) {
    pen_check_settle(checker);
    return pen_finding_begin(&checker->emu->bus);
}

void pen_report_race(pen_hazard_checker *checker, const pen_record *earlier, const pen_record *later) {
    pen_error_set(begin(checker), PEN_ERR_DEVICE, "race: %s: %s %s\n  the other access: %s: %s\n  to order them, %s",
                  name_actor(checker, later->actor, later->pc).text, name_access(checker, later).text,
                  name_cause(earlier), name_actor(checker, earlier->actor, earlier->pc).text,
                  name_access(checker, earlier).text, name_remedy(earlier));
}

void pen_report_uninitialised(pen_hazard_checker *checker, const pen_record *read, uint32_t address) {
    pen_error_set(begin(checker), PEN_ERR_DEVICE,
                  "undefined: %s: %s takes uninitialised data: nothing has written 0x%x",
                  name_actor(checker, read->actor, read->pc).text, name_access(checker, read).text, address);
}

void pen_report_out_of_bounds(pen_hazard_checker *checker, const pen_record *access, const char *place) {
    pen_error_set(begin(checker), PEN_ERR_DEVICE, "overrun: %s: %s reaches %s",
                  name_actor(checker, access->actor, access->pc).text, name_access(checker, access).text, place);
}

void pen_report_dest_row(pen_hazard_checker *checker, uint8_t tile, unsigned row, const char *problem) {
    const pen_unit_work *work = &checker->tiles[tile].tensix.running;
    pen_error_set(begin(checker), PEN_ERR_DEVICE, "undefined: %s: %s uses row %u of Dest, which %s",
                  name_actor(checker, pen_check_thread(tile, work->thread), work->pc).text,
                  pen_tensix_instruction_name(work->instruction), row, problem);
}

void pen_report_hazard(pen_hazard_checker *checker, pen_actor actor, uint32_t pc, pen_actor other, uint32_t other_pc,
                       const char *other_did, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    phrase problem = say_list(format, arguments);
    va_end(arguments);
    pen_error_set(begin(checker), PEN_ERR_DEVICE, "race: %s: %s\n  the other access: %s: %s",
                  name_actor(checker, actor, pc).text, problem.text, name_actor(checker, other, other_pc).text,
                  other_did);
}

void pen_report_instruction(pen_hazard_checker *checker, uint8_t tile, const pen_unit_work *earlier,
                            const char *problem, unsigned number, const char *reason) {
    const pen_unit_work *later = &checker->tiles[tile].tensix.running;
    const char *name = pen_tensix_instruction_name(earlier->instruction);
    pen_report_hazard(checker, pen_check_thread(tile, later->thread), later->pc,
                      pen_check_thread(tile, earlier->thread), earlier->pc, say("issued that %s", name).text,
                      "%s %s %u, which an earlier %s %s", pen_tensix_instruction_name(later->instruction), problem,
                      number, name, reason);
}
