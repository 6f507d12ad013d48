// For the tests of element-wise functions: tensors of any type as doubles, and what each function should give.
#ifndef PEN_TESTS_ELEMENTS_H
#define PEN_TESTS_ELEMENTS_H

#include "tests/support/values.h"

// A tensor on the test's device, and the values that it holds.
typedef struct {
    pen_tensor *tensor;
    double *at;
    size_t count;
} elements;

// Zeros on the host. The device's memory is not yet written.
elements elements_create(pen_tensor_spec spec);

// Write `at` and read back what the format kept; and read a result, adding it to the test's digest.
void elements_upload(elements *e);
void elements_collect(elements *e);

void elements_free(elements *e);

// In fp64, with NumPy's meaning. `type` is what the operands are promoted to: PEN_FP32, PEN_INT32, PEN_UINT32 or
// PEN_BOOL.
double function_reference(pen_function function, pen_format type, const double *x);

// What a cast to that format gives. Block floats are left as they are.
double cast_reference(double x, pen_format from, pen_format to);

#endif
