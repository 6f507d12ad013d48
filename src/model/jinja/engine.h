// What one rendering owns: its memory, its budget and its way out.
//
// All memory comes from an arena that is freed at the end. So a failure, which almost any operation of a dynamic
// language can meet, jumps straight back to pen_jinja_render, and no other function has a status to pass on.
#ifndef PEN_MODEL_JINJA_ENGINE_H
#define PEN_MODEL_JINJA_ENGINE_H

#include <setjmp.h>

#include "base/arith.h"
#include "model/jinja/jinja.h"

typedef struct {
    pen_jinja_limits limits;
    uint64_t steps;
    size_t bytes;
    uint32_t depth;
    uint32_t line; // of the template, for messages
    struct arena_block *blocks;
    char *unused;
    size_t unused_bytes;
    jmp_buf failure;
    pen_status status;
    pen_error *err;
} jinja;

_Noreturn void jinja_stop(jinja *vm, pen_status status, const char *format, ...) __attribute__((format(printf, 3, 4)));

// Python would raise an exception too.
#define jinja_fail(vm, ...) jinja_stop(vm, PEN_ERR_FORMAT, __VA_ARGS__)
// Python might not. The arguments name the feature.
#define jinja_refuse(vm, format, ...) jinja_stop(vm, PEN_ERR_UNSUPPORTED, format " is not supported", ##__VA_ARGS__)

void jinja_spend(jinja *vm, uint64_t steps);

// Every recursion is bracketed by these, which bounds the stack.
void jinja_enter(jinja *vm);
static inline void jinja_leave(jinja *vm) {
    vm->depth--;
}

void *jinja_allocate(jinja *vm, size_t bytes);
void jinja_free_all(jinja *vm);

// A copy in the arena of a struct, given by its initializers.
#define jinja_new(vm, type, ...) ((type *)memcpy(jinja_allocate(vm, sizeof(type)), &(type){__VA_ARGS__}, sizeof(type)))

// The unused end of a buffer that several strings or lists may share. Whichever of them ends where the spare room
// starts can grow in place, unseen by the others. So `text = text + more` in a loop takes linear time and memory.
typedef struct {
    char *start, *end;
} spare_room;

// Gives the address of `bytes` at `items` followed by `more_bytes` at `more`.
void *jinja_extend(jinja *vm, const void *items, size_t bytes, spare_room **room, const void *more, size_t more_bytes);

#endif
