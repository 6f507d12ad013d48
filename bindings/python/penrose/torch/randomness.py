"""ATen's random numbers. The device hashes each place's number with a seed that every call draws from PyTorch."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from .. import ops
from ..tensor import Tensor
from .lowering import Recorder, apply, aten, fp32, lowers
from .transfer import Unsupported


def _mix(x: Tensor) -> Tensor:
    """MurmurHash3's finalizer."""
    x = (x ^ (x >> 16)) * 0x85EBCA6B
    x = (x ^ (x >> 13)) * 0xC2B2AE35
    return x ^ (x >> 16)


def _uniform(r: Recorder, shape: Sequence[int], bits: int = 24) -> Tensor:
    """Multiples of 2^-bits, from 0 up to 1."""
    if r.node.kwargs.get("generator") is not None:
        raise Unsupported("Penrose lacks random numbers from a generator other than the default")
    if r.seed is None:
        r.seed = r.device.empty((), "int32")
    r.draws += 1
    key = _mix(_mix(r.seed.to("uint32")) + r.draws)
    cols = shape[-1] if shape else 1
    places = r.arange(math.prod(shape[:-1])).reshape(*shape[:-1], 1) * cols + r.arange(cols)
    return (fp32(_mix(_mix(places.to("uint32") ^ key) + key) >> (32 - bits)) * 2.0**-bits).reshape(shape)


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
