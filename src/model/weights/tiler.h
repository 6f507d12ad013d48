// Making a planned tensor's bytes, a few strips at a time.
#ifndef PEN_MODEL_WEIGHTS_TILER_H
#define PEN_MODEL_WEIGHTS_TILER_H

#include "model/files/converted.h"
#include "model/weights/measure.h"
#include "model/weights/plan.h"

// Scratch memory, for one tensor after another. Start it as {0}.
typedef struct {
    pen_read_buffer file;
    PEN_ARRAY(float) exact, rounded;
    PEN_ARRAY(uint8_t) strips, narrowed;
} pen_tiler;

void pen_tiler_free(pen_tiler *tiler);

// Gives `sink` all the strips. Refuses Inf and NaN. `rounding`, if not NULL, has an entry to add to for each source.
pen_status pen_tiler_run(pen_tiler *tiler, const pen_planned *planned, pen_rounding *rounding, pen_rows_sink *sink,
                         void *context, pen_error *err);

#endif
