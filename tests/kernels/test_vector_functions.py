"""Vector functions give what the same C gives on a CPU, and what cannot be translated is refused with its line."""

import math
from pathlib import Path

import numpy as np
import penrose
import pytest

SOURCE = Path(__file__).with_name("sources") / "functions.c"
RANDOM = np.random.default_rng(0)
X, Y = (RANDOM.normal(size=(2, 32, 64)) * 2).astype(np.float32)
X[0, :4] = [0.5, -1.5, 2.5, 0]
I, J = RANDOM.integers(-(2**31) + 1, 2**31, (2, 32, 64)) >> RANDOM.integers(0, 31, (2, 32, 64))  # noqa: E741
x, y = X.astype(np.float64), Y.astype(np.float64)


def exponentials():
    floats = np.exp(x) + np.expm1(y) + 1 / (1 + np.exp(-x)) + np.log1p(np.exp(y)) + abs(x) ** 0.3
    return floats, np.trunc(Y * np.float32(100))


def others():
    floats = np.sin(x) * np.cos(y) + np.sqrt(abs(x)) / (2 + np.tanh(y)) + np.vectorize(math.erf)(x) + np.log1p(y * y)
    away = np.copysign(np.floor(abs(x) + 0.5), x)
    return floats + 1 / (1 + x * x), np.floor(x) + 10 * np.ceil(x) + 100 * np.trunc(y) + 1000 * np.rint(y) + 1e4 * away


def integers():
    j, unsigned = J | 1, I % 2**32
    whole = (I * j ^ I >> (j & 7)) + (I - np.fmod(I, j)) // j - np.fmod(I, j) + (unsigned >> 3)
    return np.trunc(I / 7) + unsigned % 10, (whole + (j > I) + (unsigned < j % 2**32)).astype(np.int32)


def branches():
    total = np.maximum(1 - abs(x), 0) + np.maximum(2 - abs(y), 0)
    cases = [total + 1, total * np.where((x > y) & (I > 0), 3, 5), *[np.maximum(total, np.minimum(x, y))] * 2]
    return np.choose(J & 3, cases), np.where(x > 0, 7, I)


def loops():
    doublings = np.clip(np.ceil(np.log2(4 / abs(y))), 0, 12)
    return 0.5 - 2 * x + 0.75 * x**2 + 8 * x**3 + abs(y) * 2**doublings, doublings


def arguments():
    rows, columns = np.indices(x.shape) % 32
    return x * 3 + 1.25, -300 - 3 * (100 * rows + columns)


def crowded():
    return sum(0.25**k * (x * 0.5 ** (k + 1) + y * (2 - 0.5**k)) for k in range(12)), J


FUNCTIONS = [exponentials, others, integers, branches, loops, arguments, crowded]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_function_means_what_c_says(witnessed, function):
    def run(device):
        operands = [device.tensor(array) for array in (X, Y, I.astype(np.int32), J.astype(np.int32))]
        settings = {"which": FUNCTIONS.index(function), "scale": 3, "offset": -300, "cores": (2, 1)}
        results = device.compile_kernel(SOURCE)(*operands, out_int=device.empty(X.shape, "int32"), **settings)
        return [result.numpy() for result in results]

    (floats, whole), (exact_floats, exact_whole) = witnessed(run), function()
    np.testing.assert_allclose(floats, exact_floats, rtol=1e-6, atol=4e-6)
    np.testing.assert_array_equal(whole, exact_whole)


APPLIED = """typedef struct { int n; float table[4]; } args;
PEN_VECTOR void f(%s *v, const args *a) {
    %s
}
PEN_COMPUTE void compute(const args *a) { pen_apply(f, 0, 4, a); }"""
TOO_MANY = (
    "float t[99], x = v[7]; for (int k = 0; k < 99; k++) x = t[k] = x * x; for (int k = 99; k--;) *v = *v * x + t[k];"
)


@pytest.mark.parametrize(
    ("element", "body", "words"),
    [
        ("float", "for (int i = 0; i < a->n; i++) v[0] *= v[1];", ":3: .* constant bound"),
        ("int32_t", "v[0] = a->table[v[1] & 3];", ":3: the SFPU cannot index memory"),
        ("float", "v[0] = pen_core_index();", ":3: .* only its arguments"),
        ("float", "v[8] = 1;", ":3: .* 8 tiles at most"),
        ("float", "double d = v[0]; v[0] = d * d + d;", ":3: .* no doubles"),
        ("uint8_t", "v[0] = 1;", ":[23]: .* must point to its elements"),
        ("float", TOO_MANY, ":[23]: .* more values alive at once"),
    ],
    ids=["loop", "index", "library", "tile", "double", "element", "registers"],
)
def test_what_the_sfpu_cannot_do_is_refused(device, element, body, words):
    with pytest.raises(penrose.Error, match=f"kernel.c{words}"):
        device.compile_kernel(APPLIED % (element, body))
