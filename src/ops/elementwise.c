#include "ops/elementwise.h"

#include "ops/expression/routine.h"
#include "ops/map.h"

extern const pen_image pen_image_expression;

_Static_assert((int)PEN_MAX_OPERANDS == (int)PEN_MAP_OPERANDS, "the kernel must take any expression");

// With all of Dest, the SFPU waits while the results are packed. So half of it is tried first.
static pen_status add_routine(pen_steps *steps, const pen_expression *expression, pen_format format, pen_map_args *args,
                              pen_map_work *work, pen_error *err) {
    uint32_t used = args->operand_count * sizeof *args->operands / sizeof *args->words;
    pen_routine_site site = {format, PEN_HALF_DEST_TILES, args->words + used, PEN_MAP_WORDS - used};
    pen_status status = args->operand_count > PEN_HALF_DEST_TILES
                            ? PEN_ERR_UNSUPPORTED
                            : pen_routine_at(steps, expression, site, &args->routine, &work->buffer, &work->cost, err);
    if (status != PEN_ERR_UNSUPPORTED)
        return status;
    args->whole_dest = true;
    site.dest_tiles *= 2;
    return pen_routine_at(steps, expression, site, &args->routine, &work->buffer, &work->cost, err);
}

pen_status pen_lower_expression(pen_steps *steps, const char *op, pen_tensor *out, const pen_expression *expression,
                                const pen_tensor *const *operands, pen_error *err) {
    PEN_TRY(pen_expression_check_format(op, out->spec.format, err));
    for (uint32_t i = 0; i < expression->operand_count; i++) {
        if (!pen_op_broadcasts_from(operands[i], out, PEN_COLUMNS))
            return pen_fail(err, PEN_ERR_ARGUMENT, "%s: a %s operand does not broadcast to the %s output", op,
                            PEN_SHAPE_OF(operands[i]), PEN_SHAPE_OF(out));
        PEN_TRY(pen_op_check_in_place(op, out, operands[i], err));
    }
    if (steps->checking)
        return PEN_OK;
    // The compiler may have given a value another float format since its term was made.
    pen_expression actual = *expression;
    for (pen_term *term = actual.terms; term < actual.terms + actual.term_count; term++)
        if (term->kind == PEN_TERM_OPERAND)
            term->format = operands[term->slot]->spec.format;
    pen_map_args args = {.operand_count = expression->operand_count};
    pen_map_work work;
    PEN_TRY(add_routine(steps, &actual, out->spec.format, &args, &work, err));
    return pen_map_record(steps, &pen_image_expression, out, operands, &args, work, err);
}

static pen_status lower_as(const char *op, pen_steps *steps, pen_tensor *out, pen_function function,
                           const pen_operand *operands, size_t count, pen_error *err) {
    pen_expression expression;
    const pen_tensor *tensors[PEN_MAX_OPERANDS];
    PEN_TRY(pen_expression_of(function, operands, count, out->spec.format, &expression, tensors, err));
    return pen_lower_expression(steps, op, out, &expression, tensors, err);
}

pen_status pen_lower_function(pen_steps *steps, pen_tensor *out, pen_function function, const pen_operand *operands,
                              size_t count, pen_error *err) {
    return lower_as(pen_function_name(function), steps, out, function, operands, count, err);
}

pen_status pen_op_convert(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_error *err) {
    PEN_TRY(pen_expression_check_format("copy", in->spec.format, err));
    PEN_TRY(pen_expression_check_format("copy", out->spec.format, err));
    return lower_as("copy", steps, out, PEN_IDENTITY, &(pen_operand){in}, 1, err);
}
