// One row times weights that are tiles of floats or block floats.
#include "device/kernels/matvec/float_weights.h"
// The weights come first.
#include "device/kernels/matvec/matvec_kernel.h"
