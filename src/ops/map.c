#include "ops/map.h"

#include "hw/tensix_modes.h"

_Static_assert(PEN_FIRST_BATCH + PEN_MAP_BATCH_RANK == PEN_MAX_RANK, "the kernel must take any batch");
_Static_assert(sizeof(pen_map_args) <= PEN_ARGUMENT_BYTES, "the step must hold every operand");

enum { SPAN_PAGES = 4, SHARED_CYCLES = 16 };

static pen_status bind_operand(pen_steps *steps, const pen_tensor *out, const pen_tensor *in, pen_map_operand *operand,
                               pen_error *err) {
    if (in->tiles.rows > 1)
        PEN_TRY(pen_op_stage_height(steps, &in, pen_op_height(out), err));
    for (uint32_t i = 0; i < PEN_MAP_BATCH_RANK; i++)
        operand->repeats |= (pen_op_extent(in, PEN_FIRST_BATCH + i) == 1) << i;
    if (in->tiles.rows < out->tiles.rows && pen_op_height(out) > 1)
        operand->broadcast |= PEN_BROADCAST_ROW;
    if (in->tiles.cols == 1 && out->tiles.cols > 1)
        operand->broadcast |= PEN_BROADCAST_COLUMN;
    return pen_steps_bind(steps, in, &operand->tiles, err);
}

static void fold(const pen_tensor *out, pen_map_args *args) {
    args->folded = pen_op_height(out) == 1 && !args->half_tiles;
    for (uint32_t i = 0; i < args->operand_count; i++)
        args->folded &= PEN_LAYOUT_HEIGHT(args->operands[i].tiles.layout) == 1;
    for (uint32_t i = 0; i < args->operand_count; i++)
        if (args->folded && args->operands[i].broadcast)
            args->operands[i].broadcast |= PEN_BROADCAST_ROW;
}

// Pages hold whole fragments, and whole heads for RoPE by halves.
static void cut_rows(pen_map_args *args, uint32_t cycles) {
    uint32_t tiles = pen_op_stream_tiles(&args->out);
    for (uint32_t i = 0; i < args->operand_count; i++)
        tiles = PEN_MIN(tiles, pen_op_stream_tiles(&args->operands[i].tiles) * (args->operands[i].broadcast ? 2 : 1));
    args->unit_tiles = args->folded ? PEN_TILE : PEN_MAX(2 * args->half_tiles, 1);
    if (args->folded && cycles >= SHARED_CYCLES) // worth more cores; half a fragment still fills the SFPU's lanes
        args->unit_tiles /= 2;
    args->row_units = pen_ceil_div(pen_tiles_across(&args->out), args->unit_tiles);
    args->page_tiles = pen_round_up(tiles, args->folded ? PEN_TILE : args->unit_tiles);
    args->span_units = (args->half_tiles ? 1 : SPAN_PAGES) * args->page_tiles / args->unit_tiles;
}

static pen_buffer operand_buffer(const pen_map_args *args, const pen_map_operand *operand) {
    if (!operand->broadcast)
        return pen_op_deep_stream(&operand->tiles, args->page_tiles);
    uint32_t tiles = operand->broadcast & PEN_BROADCAST_COLUMN ? 1 : args->span_units * args->unit_tiles;
    return pen_op_deep_stream(&operand->tiles, tiles);
}

// Takes a quarter of each stream's pages away until all fit, or have two left. Tells whether they fit.
static bool fit_buffers(const pen_map_args *args, uint32_t room, pen_launch *launch) {
    launch->buffers[PEN_MAP_OUT] = pen_op_deep_stream(&args->out, args->page_tiles);
    for (uint32_t i = 0; i < args->operand_count; i++)
        launch->buffers[PEN_MAP_OPERAND + i] = operand_buffer(args, &args->operands[i]);
    for (bool shrinks = true; shrinks && pen_launch_buffer_bytes(launch) > room;) {
        shrinks = false;
        for (pen_buffer *buffer = launch->buffers; buffer < launch->buffers + PEN_BUFFERS; buffer++)
            if (buffer->pages > 2) {
                buffer->pages = buffer->pages * 3 / 4;
                shrinks = true;
            }
    }
    return pen_launch_buffer_bytes(launch) <= room;
}

pen_status pen_map_record(pen_steps *steps, const pen_image *image, pen_tensor *out, const pen_tensor *const *operands,
                          pen_map_args *args, pen_map_work work, pen_error *err) {
    PEN_TRY(pen_steps_bind(steps, out, &args->out, err));
    for (uint32_t i = 0; i < PEN_MAP_BATCH_RANK; i++)
        args->batch_shape[i] = pen_op_extent(out, PEN_FIRST_BATCH + i);
    for (uint32_t i = 0; i < args->operand_count; i++)
        PEN_TRY(bind_operand(steps, out, operands[i], &args->operands[i], err));
    fold(out, args);
    cut_rows(args, work.cost.cycles);
    uint32_t last_slot = (PEN_HALF_DEST_TILES << args->whole_dest) - 1;
    args->bf16_slot = args->operand_count <= last_slot && !work.cost.spills ? last_slot : 0;
    size_t inline_bytes = args->routine.is_inline ? args->routine.words * sizeof(uint32_t) : 0;
    pen_launch launch = {.cores = pen_op_cores_for(steps, pen_map_units(args)),
                         .buffers = {[PEN_MAP_ROUTINE] = work.buffer},
                         .arguments = args,
                         .argument_bytes = offsetof(pen_map_args, operands) +
                                           args->operand_count * sizeof *args->operands + inline_bytes};
    if (!fit_buffers(args, steps->buffer_bytes, &launch)) { // a broadcast operand's page is a whole span
        args->span_units = args->page_tiles / args->unit_tiles;
        fit_buffers(args, steps->buffer_bytes, &launch);
    }
    PEN_TRY(pen_op_record(steps, image, launch, err));
    pen_steps_start_early(steps);
    return PEN_OK;
}
