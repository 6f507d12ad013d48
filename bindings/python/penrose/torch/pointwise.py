"""ATen's element-wise arithmetic, comparisons and conversions."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import layout, ops
from ..tensor import Tensor
from .lowering import Operand, Recorder, apply, aten, fp32, lowers, prims, wrap
from .transfer import INT32_MAX, INT32_MIN

where = functools.partial(apply, "where")


def _promote(r: Recorder, operands: Sequence[Operand], dtype: torch.dtype) -> list[Operand]:
    """Arithmetic in `dtype`. Floats stay as they are, since the device computes them all in fp32."""
    promoted: list[Operand] = []
    for x in operands:
        if not isinstance(x, Tensor):
            promoted.append(float(x) if dtype.is_floating_point else r.scalar(x, dtype))
        elif dtype.is_floating_point == (x.dtype.kind == "f") and x.format != "bool":
            promoted.append(x)
        else:
            promoted.append(r.cast(x, dtype))
    if not any(isinstance(x, Tensor) for x in promoted):
        promoted[0] = r.full((), promoted[0], dtype)  # type: ignore[arg-type]
    return promoted


# For the functions that can leave int32: a bound on the result from those on the operands, and the result in floats.
_GROWTH: dict[str, tuple[Callable[..., float], Callable[..., Any]]] = {
    "add": (operator.add, operator.add),
    "subtract": (operator.add, operator.sub),
    "multiply": (operator.mul, operator.mul),
    "negative": (abs, abs),
    "abs": (abs, abs),
    "floor_divide": (lambda a, b: a, lambda a, b: a / b),
    "pow": (lambda a, b: math.inf, lambda a, b: where(b < 0, 0.0, a**b) if isinstance(b, Tensor) else a**b),
    "left_shift": (lambda a, b: a * 2 ** min(b, 64), lambda a, b: a * 2.0**b),
}


def compute(r: Recorder, name: str, *operands: Operand) -> Tensor:
    """A function of C's table, with the type of the op's result."""
    dtype = r.dtype
    promoted = _promote(r, operands, dtype)
    result = apply(name, *promoted, format=r.format)
    if r.format != "int32":
        return result
    if name in ("floor_divide", "remainder") and (isinstance(divisor := promoted[1], Tensor) or not divisor):
        r.require(r.full((), False, torch.bool) if isinstance(divisor, int) else divisor != 0, "division by zero")  # type: ignore[arg-type]
    if name not in _GROWTH:
        return r.bounded(result, 2 * max(map(r.bound, promoted)) + 1)
    bound_of, estimate = _GROWTH[name]
    bound = bound_of(*map(r.bound, promoted))
    is_safe = bound <= INT32_MAX or (name == "floor_divide" and isinstance(promoted[1], int) and promoted[1] > 0)
    if dtype is not torch.int64:
        return wrap(result, dtype)
    if not is_safe:
        r.require_fit(estimate(*(fp32(x) if isinstance(x, Tensor) else float(x) for x in promoted)))
    return r.bounded(result, bound)


def _direct(name: str) -> Callable[..., Tensor]:
    return lambda r, *operands: compute(r, name, *operands)


_SAME_NAME = """
    relu silu sigmoid exp reciprocal rsqrt sqrt expm1 log log1p tanh erf sin cos abs floor ceil trunc remainder pow
    minimum maximum floor_divide bitwise_not bitwise_and bitwise_or bitwise_xor
"""
for _name in _SAME_NAME.split():
    lowers(getattr(aten, _name))(_direct(_name))
lowers(aten.neg, aten._neg_view)(_direct("negative"))
lowers(aten.mul)(_direct("multiply"))
lowers(aten.round.default)(_direct("round"))
lowers(aten.bitwise_left_shift, aten.__lshift__)(_direct("left_shift"))
lowers(aten.bitwise_right_shift, aten.__rshift__)(_direct("right_shift"))


def _test(name: str) -> Callable[..., Tensor]:
    return lambda r, *operands: apply(name, *operands)


for _name in ("isnan", "isinf", "logical_not", "logical_and", "logical_or", "logical_xor"):
    lowers(getattr(aten, _name))(_test(_name))


def _convert(r: Recorder, x: Operand, position: int, dtype: torch.dtype) -> Operand:
    """An argument of the op, rounded to `dtype`."""
    if not isinstance(x, Tensor):
        return r.scalar(x, dtype)
    return x if r.example(position).dtype is dtype else r.cast(x, dtype)


def _comparison(name: str) -> Callable[..., Tensor]:
    def compare(r: Recorder, a: Tensor, b: Operand) -> Tensor:
        dtype = torch.result_type(r.example(0), r.example(1) if isinstance(b, Tensor) else b)
        if dtype is torch.int64 and not isinstance(b, Tensor) and not INT32_MIN <= b <= INT32_MAX:
            return apply(name, fp32(a), math.copysign(math.inf, b))
        return apply(name, _convert(r, a, 0, dtype), _convert(r, b, 1, dtype))

    return compare


for _op, _name in {
    aten.eq: "equal",
    aten.ne: "not_equal",
    aten.lt: "less",
    aten.le: "less_equal",
    aten.gt: "greater",
    aten.ge: "greater_equal",
}.items():
    lowers(_op)(_comparison(_name))


def _sum(name: str) -> Callable[..., Tensor]:
    def add(r: Recorder, a: Operand, b: Operand, alpha: float = 1) -> Tensor:
        if alpha != 1 and isinstance(b, Tensor):
            b = fp32(b) * alpha if r.dtype.is_floating_point else compute(r, "multiply", b, alpha)
        elif alpha != 1:
            b = b * alpha
        return compute(r, name, a, b)

    return add


lowers(aten.add)(_sum("add"))
lowers(aten.sub)(_sum("subtract"))


def copysign(size: Operand, x: Tensor) -> Tensor:
    """`size` is not negative."""
    return where((x < 0) | (1 / x < 0), -size, size)


@lowers(aten.fmod)
def _fmod(r: Recorder, a: Tensor, b: Operand) -> Tensor:
    if r.dtype.is_floating_point:
        return copysign(
            compute(r, "remainder", abs(fp32(a)), abs(fp32(b)) if isinstance(b, Tensor) else abs(b)), fp32(a)
        )
    rest = compute(r, "remainder", a, b)
    return where((rest != 0) & ((a < 0) != (b < 0)), rest - b, rest)


@lowers(aten.div)
def _divide(r: Recorder, a: Tensor, b: Operand, *, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode != "trunc":
        return compute(r, "floor_divide" if rounding_mode else "divide", a, b)
    if r.dtype.is_floating_point:
        return apply("trunc", apply("cast", compute(r, "divide", a, b), format=r.format))
    floor = compute(r, "floor_divide", a, b)
    return where((floor < 0) & (floor * b != a), floor + 1, floor)


@lowers(aten.gcd.default, aten.lcm.default)
def _common_divisor_or_multiple(r: Recorder, a: Tensor, b: Tensor) -> Tensor:
    divisor, rest = abs(a), abs(b)
    for _ in range(45):  # Euclid's algorithm takes no more for 31 bits
        divisor, rest = where(rest == 0, divisor, rest), divisor % rest
    return divisor if r.node.target is aten.gcd.default else compute(r, "multiply", abs(a) // divisor, abs(b))


@lowers(aten.sign)
def _sign(r: Recorder, x: Tensor) -> Tensor:
    return where(x != x, 0.0, apply("sign", x)) if r.dtype.is_floating_point else apply("sign", x)


@lowers(aten.clamp, aten.hardtanh)
def _clamp(r: Recorder, x: Tensor, *limits: Operand | None) -> Tensor:
    defaults = (-1, 1) if r.node.target is aten.hardtanh.default else (None, None)
    for name, limit in zip(("maximum", "minimum"), (*limits, *defaults[len(limits) :]), strict=True):
        if isinstance(limit, int) and r.dtype is torch.int64:
            limit = max(limit, INT32_MIN) if name == "maximum" else min(limit, INT32_MAX)
        x = x if limit is None else compute(r, name, x, limit)
    return x


@lowers(aten.where.self)
def _where(r: Recorder, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    result = where(condition, _convert(r, a, 1, r.dtype), _convert(r, b, 2, r.dtype), format=r.format)
    return r.bounded(result, max(r.bound(a), r.bound(b)))


def _scales_by_weight(r: Recorder, user: torch.fx.Node) -> bool:
    is_product = user.target is aten.mul.Tensor and user.meta["val"].dtype is torch.bfloat16
    return is_product and any(source in r.frozen and source is not r.node for source in user.all_input_nodes)


@lowers(aten._to_copy, prims.convert_element_type)
def _to_copy(r: Recorder, x: Tensor, *_: Any, **__: Any) -> Operand:
    if r.dtype is torch.bfloat16 and x.format == "fp32" and all(_scales_by_weight(r, user) for user in r.node.users):
        return apply("identity", x, format="bf16")  # as after a norm: the product is rounded, so this need not be
    return _convert(r, x, 0, r.dtype)


@lowers(aten.copy.default)
def _copy(r: Recorder, target: Tensor, source: Any, non_blocking: bool = False) -> Tensor:
    converted: Any = _convert(r, source, 1, r.dtype)
    return layout.broadcast_to(converted, target.shape)


@lowers(aten.gelu)
def _gelu(r: Recorder, x: Tensor, approximate: str = "none") -> Tensor:
    return ops.gelu(x, approximate=approximate)


@lowers(aten.softplus)
def _softplus(r: Recorder, x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    if beta == 1 and threshold >= 20:  # from there on, fp32 cannot tell softplus from x
        return apply("softplus", x)
    return where(fp32(x) * beta > threshold, x, apply("softplus", fp32(x) * beta) / beta)
