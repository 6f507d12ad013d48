// One row times weights in GGUF's quantized formats.
#include "device/kernels/matvec/quantized_weights.h"
// The weights come first.
#include "device/kernels/matvec/matvec_kernel.h"
