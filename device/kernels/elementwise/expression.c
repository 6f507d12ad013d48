// Any expression of up to six tensors, element by element. Each operand goes to a tile of Dest, and a routine that the
// host has assembled computes the results.
#include "device/kernels/elementwise/map_kernel.h"

PEN_INLINE void map_results(routine_entries routine, pen_dst dst, sink results, uint32_t rows) {
    routine_apply(routine, dst, rows, results);
}

PEN_INLINE void map_fragment(const pen_map_args *args, pen_dst dst, sink results, map_place place) {
    map_load_all(args, dst, results, place);
}
