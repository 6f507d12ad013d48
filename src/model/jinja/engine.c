#include "model/jinja/engine.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

#include "base/error.h"

enum { MAX_DEPTH = 500, BLOCK_BYTES = 64 << 10, BYTES_COPIED_PER_STEP = 64 };

// Under AddressSanitizer each allocation is a block of its own, so that overruns are seen.
#if defined(__SANITIZE_ADDRESS__)
#define SEPARATE_BLOCKS true
#elif defined(__has_feature)
#define SEPARATE_BLOCKS __has_feature(address_sanitizer)
#else
#define SEPARATE_BLOCKS false
#endif

struct arena_block {
    struct arena_block *previous;
    char bytes[];
};

void jinja_stop(jinja *vm, pen_status status, const char *format, ...) {
    char cause[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    vm->status = status;
    if (vm->line)
        pen_error_set(vm->err, status, "line %u: %s", vm->line, cause);
    else
        pen_error_set(vm->err, status, "%s", cause);
    longjmp(vm->failure, 1);
}

void jinja_spend(jinja *vm, uint64_t steps) {
    if (steps > vm->limits.steps - vm->steps)
        jinja_stop(vm, PEN_ERR_RANGE, "it takes more than %" PRIu64 " steps", vm->limits.steps);
    vm->steps += steps;
}

void jinja_enter(jinja *vm) {
    jinja_spend(vm, 1);
    if (++vm->depth > MAX_DEPTH)
        jinja_stop(vm, PEN_ERR_RANGE, "it nests more than %d deep", MAX_DEPTH);
}

static char *add_block(jinja *vm, size_t bytes) {
    if (bytes > vm->limits.bytes - vm->bytes)
        jinja_stop(vm, PEN_ERR_RANGE, "it takes more than %zu MiB of memory", vm->limits.bytes >> 20);
    struct arena_block *block = malloc(sizeof *block + bytes);
    if (!block)
        jinja_stop(vm, PEN_ERR_MEMORY, "the host is out of memory");
    block->previous = vm->blocks;
    vm->blocks = block;
    vm->bytes += bytes;
    return block->bytes;
}

void *jinja_allocate(jinja *vm, size_t bytes) {
    if (SEPARATE_BLOCKS || bytes > BLOCK_BYTES / 4)
        return add_block(vm, bytes);
    bytes = pen_round_up(bytes, sizeof(uint64_t));
    if (bytes >= vm->unused_bytes) {
        vm->unused = add_block(vm, BLOCK_BYTES);
        vm->unused_bytes = BLOCK_BYTES;
    }
    vm->unused += bytes;
    vm->unused_bytes -= bytes;
    return vm->unused - bytes;
}

void jinja_free_all(jinja *vm) {
    for (struct arena_block *block; (block = vm->blocks); free(block))
        vm->blocks = block->previous;
}

void *jinja_extend(jinja *vm, const void *items, size_t bytes, spare_room **room, const void *more, size_t more_bytes) {
    if (!more_bytes)
        return (void *)items;
    spare_room *spare = *room;
    if (!spare || spare->start != (const char *)items + bytes || more_bytes > (size_t)(spare->end - spare->start)) {
        size_t capacity = 2 * bytes + more_bytes;
        jinja_spend(vm, bytes / BYTES_COPIED_PER_STEP);
        *room = spare = jinja_allocate(vm, sizeof *spare + capacity);
        char *buffer = (char *)(spare + 1);
        *spare = (spare_room){buffer + bytes, buffer + capacity};
        items = bytes ? memcpy(buffer, items, bytes) : buffer;
    }
    jinja_spend(vm, more_bytes / BYTES_COPIED_PER_STEP);
    spare->start = mempcpy(spare->start, more, more_bytes);
    return (void *)items;
}
