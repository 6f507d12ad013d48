// out = c > t ? log(x) : mish(x), element by element.
#include "device/lib/kernel.h"

typedef struct {
    pen_tiles c, x, out;
    float t;
} select_args;

PEN_VECTOR void choose(float *v, const select_args *args) {
    float x = v[1], e = expf(fminf(x, 20)), n = e * (e + 2); // tanh(softplus(x)) = n / (n + 2)
    v[2] = v[0] > args->t ? logf(x) : x * n * pen_reciprocal(n + 2);
}

PEN_ELEMENTWISE(select_args, 2, 1, choose)
