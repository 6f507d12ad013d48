"""The functions that are not in C's table. They are written out of those that are, and the compiler fuses them."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from ..tensor import Tensor
from .lowering import Operand, Recorder, apply, aten, fp32, lowers
from .pointwise import copysign, where


def _polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """From the highest power down."""
    return functools.reduce(lambda total, c: total * x + c, coefficients[2:], x * coefficients[0] + coefficients[1])


def _atan(x: Tensor) -> Tensor:
    """Taylor's series, after the argument has been brought within tan(pi / 8)."""
    size = abs(x)
    is_large, is_medium = size > 1 + math.sqrt(2), size > math.sqrt(2) - 1
    t = where(is_large, -1 / size, where(is_medium, (size - 1) / (size + 1), size))
    series = t * _polynomial(t * t, [(-1) ** k / (2 * k + 1) for k in range(8, -1, -1)])
    return copysign(where(is_large, math.pi / 2, where(is_medium, math.pi / 4, 0.0)) + series, x)


def atan2(y: Tensor, x: Tensor) -> Tensor:
    angle = _atan(where(y == 0, 0 * where(x != x, x, 0.0), where(abs(y) == abs(x), 1.0, abs(y / x))))
    return copysign(where(copysign(1.0, x) < 0, math.pi - abs(angle), abs(angle)), y)


def _sinh(x: Tensor) -> Tensor:
    grown, root = apply("expm1", abs(x)), apply("exp", abs(x) * 0.5)
    return copysign(where(abs(x) < 20, 0.5 * (grown + grown / (grown + 1)), (0.5 * root) * root), x)


def _cosh(x: Tensor) -> Tensor:
    root = apply("exp", abs(x) * 0.5)  # exp itself overflows before cosh does
    return (0.5 * root) * root + 0.5 / root / root


def _beyond_squares(size: Tensor, near: Tensor) -> Tensor:
    """asinh and acosh both tend to log(2 x), which serves where x * x would overflow."""
    return where(size > 1e9, apply("log", size) + math.log(2), apply("log1p", near))


def _cosine_of_asin(x: Tensor) -> Tensor:
    return apply("sqrt", (1 - x) * (1 + x))


def hypot(a: Tensor, b: Tensor) -> Tensor:
    large, small = apply("maximum", abs(a), abs(b)), apply("minimum", abs(a), abs(b))
    length = where(large == 0, 0.0, large * apply("sqrt", 1 + (small / large) ** 2))
    return where(apply("isinf", a) | apply("isinf", b), math.inf, length)


@functools.cache
def _erfc_coefficients() -> list[float]:
    """Of the polynomial p for which erfc(x) = t exp(p(2 t - 1) - x^2), where t = 2 / (2 + x) and x is from 0 to 10."""
    x = 2 / np.linspace(1 / 6, 1, 200) - 2
    exact = np.log([math.erfc(value) for value in x]) + x * x + np.log(1 + x / 2)
    return [float(c) for c in np.polyfit(4 / (2 + x) - 1, exact, 10)]


def _erfc(x: Tensor) -> Tensor:
    t = 2 / (2 + abs(x))
    tail = t * apply("exp", _polynomial(2 * t - 1, _erfc_coefficients())) * apply("exp", -x * x)
    return where(x < 0, 2 - tail, tail)


def _erfinv(y: Tensor) -> Tensor:
    """Winitzki's estimate, and two steps of Newton's method."""
    size, a = abs(y), 0.147
    log = apply("log1p", size) + apply("log1p", -size)
    middle = 2 / (math.pi * a) + log / 2
    x = where(size < 0.1, size * (math.sqrt(math.pi) / 2), (((middle * middle - log / a) ** 0.5) - middle) ** 0.5)
    for _ in range(2):
        excess = where(size < 0.5, apply("erf", x) - size, (1 - size) - _erfc(x))
        x = x - excess * apply("exp", x * x) * (math.sqrt(math.pi) / 2)
    return copysign(where(size == 1, math.inf, x), y)


def _angle_from_whole(x: Tensor) -> Tensor:
    return (x - apply("round", x)) * math.pi


def _lgamma(x: Tensor) -> Tensor:
    """Stirling's series, four places further on for small arguments. Negative ones are reflected."""
    z = where(x < 0, 1 - x, x)
    far, steps = where(z < 4, z + 4, z), where(z < 4, z * (z + 1) * (z + 2) * (z + 3), 1.0)
    series = _polynomial(1 / (far * far), [-1 / 1680, 1 / 1260, -1 / 360, 1 / 12]) / far
    result = (far - 0.5) * (apply("log", far) - 1) + (math.log(math.tau) - 1) / 2 + series - apply("log", steps)
    reflected = apply("log", math.pi / abs(apply("sin", _angle_from_whole(x)))) - result
    return where(apply("isinf", x), math.inf, where(x < 0, reflected, where((x == 1) | (x == 2), 0.0, result)))


def _digamma(x: Tensor) -> Tensor:
    """The derivative of each part of _lgamma."""
    z, angle = where(x < 0, 1 - x, x), _angle_from_whole(x)
    far, steps = where(z < 4, z + 4, z), where(z < 4, 1 / z + 1 / (z + 1) + 1 / (z + 2) + 1 / (z + 3), 0.0)
    series = _polynomial(1 / (far * far), [1 / 240, -1 / 252, 1 / 120, -1 / 12, 0])
    result = apply("log", far) - 0.5 / far + series - steps
    reflected = where(angle == 0, math.nan, result - math.pi * apply("cos", angle) / apply("sin", angle))
    return where(x < 0, reflected, result)


# Each takes fp32.
_FORMULAS: dict[Any, Callable[..., Tensor]] = {
    aten.tan: lambda x: apply("sin", x) / apply("cos", x),
    aten.atan: _atan,
    aten.atan2: atan2,
    aten.asin: lambda x: _atan(x / _cosine_of_asin(x)),
    aten.acos: lambda x: atan2(_cosine_of_asin(x), x),
    aten.sinh: _sinh,
    aten.cosh: _cosh,
    aten.asinh: lambda x: copysign(_beyond_squares(abs(x), abs(x) + x * x / (1 + apply("sqrt", x * x + 1))), x),
    aten.acosh: lambda x: _beyond_squares(x, (x - 1) + apply("sqrt", x - 1) * apply("sqrt", x + 1)),
    aten.atanh: lambda x: 0.5 * (apply("log1p", x) - apply("log1p", -x)),
    aten.log2: lambda x: _log_in_base(x, 2),
    aten.log10: lambda x: _log_in_base(x, 10),
    aten.exp2: lambda x: 2.0**x,
    aten.hypot: hypot,
    aten.copysign: lambda x, sign: copysign(abs(x), sign),
    aten.signbit: lambda x: copysign(1.0, x) < 0,
    aten.erfc: _erfc,
    aten.erfinv: _erfinv,
    aten.lgamma: _lgamma,
    aten.digamma: _digamma,
}


def _log_in_base(x: Tensor, base: float) -> Tensor:
    """Exact at the powers of the base, since callers take its floor."""
    result = apply("log", x) * (1 / math.log(base))
    whole = apply("round", result)
    return where(base**whole == x, whole, result)


def _formula(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def lower(r: Recorder, *operands: Operand) -> Tensor:
        tensors = (fp32(x) if isinstance(x, Tensor) else r.full((), x, torch.float32) for x in operands)
        return apply("identity", function(*tensors), format=r.format)

    return lower


for _op, _function in _FORMULAS.items():
    lowers(_op)(_formula(_function))
