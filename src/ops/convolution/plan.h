// How the cores divide a convolution on the matrix unit.
#ifndef PEN_OPS_CONVOLUTION_PLAN_H
#define PEN_OPS_CONVOLUTION_PLAN_H

#include "device/kernels/convolution/convolution.h"
#include "ops/convolution/gather.h"

typedef struct {
    pen_convolution_args args;
    pen_launch launch; // its cores and buffers
    double cycles;     // a rough estimate
} pen_convolution_step;

// Completes the source, the plan and the launch of a step that has the other arguments and its epilogue's buffer.
// `finish_cycles` are the SFPU's for each tile of the output. False if no plan fits.
bool pen_plan_convolution(const pen_steps *steps, const pen_sliding *sliding, uint32_t finish_cycles,
                          pen_convolution_step *step);

pen_status pen_record_convolution(pen_steps *steps, const pen_image *image, pen_convolution_step *step, pen_error *err);

#endif
