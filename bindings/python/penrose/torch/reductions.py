"""ATen's reductions, scans and sorts."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import layout, ops
from ..tensor import Tensor
from .lowering import Recorder, apply, aten, fp32, lowers, prims, wrap
from .movement import join, take
from .transfer import INT32_MAX

Dims = int | Sequence[int] | None


def _dims(x: Tensor, dim: Dims) -> list[int]:
    """None and an empty list both stand for all."""
    dims = [dim] if isinstance(dim, int) else dim
    return [d % x.ndim for d in dims] if dims and x.ndim else list(range(x.ndim))


def _reduce(function: Callable[..., Tensor], x: Tensor, dim: Dims, keepdim: bool, **format: str) -> Tensor:
    return function(x, _dims(x, dim) or None, keepdim, **format)


def _accumulate(r: Recorder, x: Tensor, terms: int, function: Callable[[Tensor], Tensor]) -> Tensor:
    """A sum of that many terms, in the type of the op's result."""
    x = x if r.example(0).dtype is r.dtype else r.cast(x, r.dtype)
    if r.dtype.is_floating_point:
        return function(x)
    bound = r.bound(x) * terms
    if r.dtype is torch.int64 and bound > INT32_MAX:
        r.require_fit(function(fp32(x)))
    return r.bounded(wrap(function(x.to("int32")), r.dtype), bound)


@lowers(aten.sum.dim_IntList, aten.sum.default, prims.sum)
def _sum(r: Recorder, x: Tensor, dim: Dims = None, keepdim: bool = False, **_: Any) -> Tensor:
    return _accumulate(r, x, x.size, lambda terms: _reduce(ops.sum, terms, dim, keepdim))


@lowers(aten.cumsum.default)
def _cumsum(r: Recorder, x: Tensor, dim: int, **_: Any) -> Tensor:
    return _accumulate(r, x, x.size, lambda terms: ops.cumsum(terms, dim) if x.ndim else terms)


@lowers(aten.mean.dim, aten.mean.default)
def _mean(r: Recorder, x: Tensor, dim: Dims = None, keepdim: bool = False, **_: Any) -> Tensor:
    return _reduce(ops.mean, x, dim, keepdim, format=r.format)


def _plain(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda r, x, dim=None, keepdim=False: _reduce(function, x, dim, keepdim)


lowers(aten.amax, aten.max.default)(_plain(ops.max))
lowers(aten.amin, aten.min.default)(_plain(ops.min))
lowers(aten.argmax)(_plain(ops.argmax))
lowers(aten.argmin)(_plain(ops.argmin))


@lowers(aten.any.default, aten.any.dim, aten.any.dims)
def _any(r: Recorder, x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return x != 0 if dim == [] else _reduce(ops.any, x, dim, keepdim)


@lowers(aten.max.dim, aten.min.dim)
def _extreme(r: Recorder, x: Tensor, dim: int, keepdim: bool = False) -> list[Tensor]:
    functions = (ops.max, ops.argmax) if r.node.target is aten.max.dim else (ops.min, ops.argmin)
    return [_reduce(function, x, dim, keepdim) for function in functions]


@lowers(aten.var_mean.correction)
def _var_mean(
    r: Recorder, x: Tensor, dim: Dims = None, *, correction: float | None = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    mean = _reduce(ops.mean, x, dim, True, format="fp32")
    centred, count = x - mean, math.prod(x.shape[d] for d in _dims(x, dim))
    freedom = max(count - (1 if correction is None else correction), 0)
    variance = _reduce(ops.mean, centred * centred, dim, keepdim)
    if freedom != count:
        variance = variance * (count / freedom if freedom else math.inf)
    return variance, mean.reshape(variance.shape)


@lowers(aten.var.correction)
def _var(r: Recorder, *args: Any, **kwargs: Any) -> Tensor:
    return _var_mean(r, *args, **kwargs)[0]


@lowers(prims.var)
def _prims_var(r: Recorder, x: Tensor, dims: Dims, correction: float | None = 1, **_: Any) -> Tensor:
    return _var_mean(r, x, dims, correction=correction)[0]


def _multiplying(r: Recorder, x: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    if r.dtype.is_floating_point:
        return function(fp32(x))
    if r.dtype is torch.int64:
        r.require_fit(function(fp32(x)))
    return wrap(function(x), r.dtype)


def product(r: Recorder, x: Tensor, dim: int) -> Tensor:
    """Multiplies the two halves of a dimension until one value is left."""

    def halve(x: Tensor) -> Tensor:
        while (n := x.shape[dim]) > 1:
            x = join([take(x, dim, 0, n // 2) * take(x, dim, n - n // 2), take(x, dim, n // 2, n - n // 2)], dim)
        return layout.squeeze(x, dim)

    return _multiplying(r, x, halve) if x.shape[dim] else r.full(x.shape[:dim] + x.shape[dim + 1 :], 1, r.dtype)


@lowers(aten.prod.default, aten.prod.dim_int)
def _prod(r: Recorder, x: Tensor, dim: int | None = None, keepdim: bool = False, **_: Any) -> Tensor:
    x = r.cast(x, r.dtype)
    if dim is None or not x.ndim:
        return product(r, x.flatten(), 0)
    result = product(r, x, dim % x.ndim)
    return layout.unsqueeze(result, dim) if keepdim else result


@lowers(aten.cumprod.default)
def _cumprod(r: Recorder, x: Tensor, dim: int, **_: Any) -> Tensor:
    def scan(x: Tensor) -> Tensor:
        for level in range((x.shape[dim] - 1).bit_length() if x.ndim else 0):
            x = join([take(x, dim, 0, 2**level), take(x, dim, 2**level) * take(x, dim, 0, -(2**level))], dim)
        return x

    return _multiplying(r, r.cast(x, r.dtype), scan)


def _ranking(x: Tensor, k: int, descending: bool) -> Tensor:
    """The indices of the first k of each row, in a stable sort that counts NaN as the largest value."""
    n = x.shape[-1]
    if x.format == "int32":  # fp32 holds 16 bits exactly, so this sorts by the low half and then by the high
        by_low = _ranking(fp32(x & 0xFFFF), n, descending)
        return layout.gather(by_low, -1, _ranking(fp32(layout.gather(x, -1, by_low) >> 16), k, descending))
    x = fp32(x) + 0.0  # -0 and 0 are equal
    if descending:
        return ops.topk(x, k)[1].to("int32")
    return take(n - 1 - layout.flip(_ranking(layout.flip(x, -1), n, True), -1), -1, 0, k)


@lowers(aten.topk.default)
def _topk(
    r: Recorder, x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    if not x.ndim or not x.size or not k:
        empty = take(x, dim, 0, k) if x.ndim else x
        return empty, r.full(empty.shape, 0, torch.int64)
    indices = layout.transpose(_ranking(layout.transpose(x, dim, -1), k, largest), dim, -1)
    return layout.gather(x, dim, indices), r.bounded(indices, x.shape[dim])


@lowers(aten.sort.default, aten.sort.stable)
def _sort(r: Recorder, x: Tensor, dim: int = -1, descending: bool = False, **_: Any) -> tuple[Tensor, Tensor]:
    return _topk(r, x, x.shape[dim] if x.ndim else 1, dim, descending)


@lowers(aten._softmax)
def _softmax(r: Recorder, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return ops.softmax(x if x.ndim else x.reshape(1), dim, format=r.format).reshape(x.shape)


@lowers(aten._safe_softmax)
def _safe_softmax(r: Recorder, x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    rows = layout.transpose(x, dim, -1) if x.ndim else x.reshape(1)
    return layout.transpose(ops.masked_softmax(rows, format=r.format), dim, -1).reshape(x.shape)


@lowers(aten.searchsorted.Tensor, aten.bucketize.Tensor)
def _search(r: Recorder, *tensors: Tensor, right: bool = False, side: str | None = None, **named: Any) -> Tensor:
    """Counts the boundaries that lie before each value."""
    boundaries, x = tensors if r.node.target is aten.searchsorted.Tensor else tensors[::-1]
    if named.get("sorter") is not None:
        boundaries = layout.gather(boundaries, -1, named["sorter"])
    boundaries, x = boundaries.unsqueeze(-2) if boundaries.ndim > 1 else boundaries, x.unsqueeze(-1)
    is_after = apply("greater" if right or side == "right" else "greater_equal", boundaries, x)
    return ops.sum((~is_after).to("int32"), -1)
