// A counting sort of the choices by expert, on one core. Choices of one expert keep their order.
#include "device/kernels/experts/experts.h"
#include "device/kernels/layout/indices.h"

PEN_INLINE uint32_t *words_of(uint32_t cb) {
    return (uint32_t *)pen_cb_page(cb).address;
}

PEN_INLINE void clear_vector(uint32_t cb, const pen_tiles *vector) {
    pen_zero_tiles(pen_cb_page(cb), pen_tiles_across(vector));
}

PEN_INLINE void write_vector(const pen_tiles *vector, uint32_t cb) {
    pen_write_tiles(vector, 0, 0, pen_cb_page(cb), pen_tiles_across(vector));
}

PEN_WRITER void group_by_expert_write(const pen_group_args *args) {
    const uint32_t count = args->chosen.cols, experts = args->starts.cols - 1, per_source = args->choices_per_source;
    uint32_t *choices = words_of(PEN_GROUP_CHOICES), *sources = words_of(PEN_GROUP_SOURCES);
    uint32_t *starts = words_of(PEN_GROUP_STARTS), *next = words_of(PEN_GROUP_NEXT);
    pen_read_tiles(pen_cb_page(PEN_GROUP_CHOICES), &args->chosen, 0, 0, pen_tiles_across(&args->chosen), PEN_ALONG_ROW);
    clear_vector(PEN_GROUP_SOURCES, &args->sources);
    clear_vector(PEN_GROUP_STARTS, &args->starts);
    clear_vector(PEN_GROUP_NEXT, &args->starts);
    pen_wait_reads();
    for (uint32_t i = 0; i < count; i++) {
        resolve_index(&choices[i], experts, args->wraps);
        next[choices[i]]++;
    }
    for (uint32_t expert = 0, block = 0; expert < experts; expert++) {
        uint32_t blocks = (next[expert] + PEN_TILE_WIDTH - 1) / PEN_TILE_WIDTH;
        next[expert] = block * PEN_TILE_WIDTH;
        starts[expert + 1] = block += blocks;
    }
    for (uint32_t i = 0, source = 0; i < count; source++)
        for (uint32_t end = i + per_source; i < end; i++)
            sources[choices[i] = next[choices[i]]++] = source;
    pen_publish();
    write_vector(&args->places, PEN_GROUP_CHOICES);
    write_vector(&args->sources, PEN_GROUP_SOURCES);
    write_vector(&args->starts, PEN_GROUP_STARTS);
}
