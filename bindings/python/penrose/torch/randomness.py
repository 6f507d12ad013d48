"""ATen's random numbers. The device hashes each place's number with a seed that every call draws from PyTorch."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from .. import layout, ops
from ..tensor import Tensor
from .lowering import Recorder, apply, aten, fp32, lowers
from .transfer import Unsupported


def _mix(x: Tensor) -> Tensor:
    """MurmurHash3's finalizer."""
    x = (x ^ (x >> 16)) * 0x85EBCA6B
    x = (x ^ (x >> 13)) * 0xC2B2AE35
    return x ^ (x >> 16)


def _words(r: Recorder, shape: Sequence[int]) -> Tensor:
    if r.node.kwargs.get("generator") is not None:
        raise Unsupported("Penrose lacks random numbers from a generator other than the default")
    if r.seed is None:
        r.seed = r.device.empty((), "int32")
    r.draws += 1
    key = _mix(_mix(r.seed.to("uint32")) + r.draws)
    cols = shape[-1] if shape else 1
    places = r.arange(math.prod(shape[:-1])).reshape(*shape[:-1], 1) * cols + r.arange(cols)
    return _mix(_mix(places.to("uint32") ^ key) + key).reshape(shape)


def _uniform(r: Recorder, shape: Sequence[int], bits: int = 24) -> Tensor:
    """Multiples of 2^-bits, from 0 up to 1."""
    return fp32(_words(r, shape) >> (32 - bits)) * 2.0**-bits


def _shape(like: Tensor | Sequence[int]) -> Sequence[int]:
    return like.shape if isinstance(like, Tensor) else like


@lowers(aten.rand.default, aten.rand_like.default)
def _rand(r: Recorder, like: Tensor | Sequence[int], **_: Any) -> Tensor:
    """It has no more bits than the type holds, so that none rounds up to 1."""
    return _uniform(r, _shape(like), {torch.bfloat16: 8, torch.float16: 11}.get(r.dtype, 24))


@lowers(aten.randn.default, aten.randn_like.default)
def _randn(r: Recorder, like: Tensor | Sequence[int], **_: Any) -> Tensor:
    """Box and Muller's method."""
    radius = apply("sqrt", -2 * apply("log", 1 - _uniform(r, _shape(like))))
    return radius * apply("cos", _uniform(r, _shape(like)) * math.tau)


@lowers(aten.randperm.default)
def _randperm(r: Recorder, n: int, **_: Any) -> Tensor:
    return ops.topk(_uniform(r, (n,)), n)[1]


@lowers(aten.bernoulli.p, aten.bernoulli.default)
def _bernoulli(r: Recorder, x: Tensor, p: float | None = None, **_: Any) -> Tensor:
    return _uniform(r, x.shape) < (x if p is None else p)


@lowers(aten.native_dropout)
def _dropout(r: Recorder, x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    if train is False:
        return x, r.full(x.shape, True, torch.bool)
    kept = _uniform(r, x.shape) >= p
    return x * kept * (1 / (1 - p) if p < 1 else 0.0), kept


@lowers(aten.uniform.default)
def _uniform_between(r: Recorder, x: Tensor, low: float = 0, high: float = 1, **_: Any) -> Tensor:
    return _rand(r, x) * (high - low) + low


@lowers(aten.normal_functional.default)
def _normal_like(r: Recorder, x: Tensor, mean: float = 0, std: float = 1, **_: Any) -> Tensor:
    return _randn(r, x) * std + mean


@lowers(aten.normal.Tensor_Tensor, aten.normal.Tensor_float, aten.normal.float_Tensor, aten.normal.float_float)
def _normal(r: Recorder, mean: Any, std: Any = 1, shape: Sequence[int] = (), **_: Any) -> Tensor:
    shape = torch.broadcast_shapes(shape, *(x.shape for x in (mean, std) if isinstance(x, Tensor)))
    return apply("add", _randn(r, shape) * std, mean)


@lowers(aten.exponential.default)
def _exponential(r: Recorder, x: Tensor, rate: float = 1, **_: Any) -> Tensor:
    """It is never 0, since samplers divide by it."""
    return apply("log", _uniform(r, x.shape, 23) + 2.0**-24) / -rate


def _integers(r: Recorder, shape: Sequence[int], low: int, high: int) -> Tensor:
    first, last = r.scalar(low, torch.int64), r.scalar(high - 1, torch.int64)
    drawn = (_words(r, shape) % (high - low)).to("int32") + first
    return r.bounded(drawn, max(abs(first), abs(last)))


@lowers(aten.randint.default, aten.randint.low)
def _randint(r: Recorder, *args: Any, **_: Any) -> Tensor:
    return _integers(r, args[-1], *(0, *args[:-1])[-2:])


@lowers(aten.randint_like.default, aten.randint_like.low_dtype)
def _randint_like(r: Recorder, x: Tensor, *limits: int, **_: Any) -> Tensor:
    return _integers(r, x.shape, *(0, *limits)[-2:])


@lowers(aten.multinomial.default)
def _multinomial(r: Recorder, weights: Tensor, count: int, replacement: bool = False, **_: Any) -> Tensor:
    """A race, in which each category arrives after an exponential time whose rate is its weight."""
    is_valid = ops.all((weights >= 0) & (weights < math.inf), -1) & ops.any(weights > 0, -1)
    r.require(is_valid, "the probabilities must be finite, not negative, and not all zero")
    if not replacement:
        return ops.topk(weights / _exponential(r, weights), count)[1]
    weights = layout.broadcast_to(weights.unsqueeze(-2), (*weights.shape[:-1], count, weights.shape[-1]))
    return ops.argmax(weights / _exponential(r, weights), -1)
