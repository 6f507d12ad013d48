"""ATen's ops that make tensors, and those that rearrange them by their shapes alone."""

import math
from collections.abc import Callable, Sequence
from ctypes import byref, c_int64
from typing import Any

import torch

from .. import layout
from .._structs import Strided
from ..tensor import Tensor
from .lowering import Recorder, apply, aten, lowers, physical_order, prims, views
from .transfer import Unsupported


def _moves(*targets: Any) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
    """Registers function(x, ...), whose values are all among those of x."""

    def register(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        lowers(*targets)(lambda r, x, *args, **kwargs: r.bounded(function(x, *args, **kwargs), r.bound(x)))
        return function

    return register


@lowers(aten.full.default)
def _full(r: Recorder, shape: Sequence[int], value: float, **_: Any) -> Tensor:
    return r.full(shape, value, r.dtype)


@lowers(aten.full_like)
def _full_like(r: Recorder, x: Tensor, value: float, **_: Any) -> Tensor:
    return r.full(x.shape, value, r.dtype)


@lowers(aten.scalar_tensor)
def _scalar_tensor(r: Recorder, value: float, **_: Any) -> Tensor:
    return r.full((), value, r.dtype)


@lowers(aten.empty.memory_format, aten.empty_strided, aten.empty_permuted, aten._efficientzerotensor.default)
def _empty(r: Recorder, shape: Sequence[int], *_: Any, **__: Any) -> Tensor:
    return r.full(shape, 0, r.dtype)


@lowers(aten.arange.start_step)
def _arange(r: Recorder, start: float, end: float, step: float = 1, **_: Any) -> Tensor:
    if r.dtype is torch.int64:
        start, end, step = int(start), int(end), int(step)
    count = max(0, math.ceil((end - start) / step))
    if r.dtype.is_floating_point:
        return r.cast(r.arange(count) * float(step) + float(start), r.dtype)
    start, step = int(start), int(step)
    first, last = r.scalar(start, r.dtype), r.scalar(start + max(count - 1, 0) * step, r.dtype)
    values = r.arange(count) if (start, step) == (0, 1) else r.arange(count) * step + start
    return r.bounded(r.cast(values, r.dtype), max(abs(first), abs(last)))


@lowers(prims.iota)
def _iota(r: Recorder, count: int, *, start: int, step: int, **_: Any) -> Tensor:
    return _arange(r, start, start + count * step, step)


@_moves(aten.alias, aten.clone, aten.detach, aten.lift_fresh_copy, aten.lift_fresh)
def _same(x: Tensor, **_: Any) -> Tensor:
    return x


_moves(aten.view.default, aten._unsafe_view)(layout.reshape)
_moves(aten.unsqueeze)(layout.unsqueeze)


@_moves(aten.permute)
def _permute(x: Tensor, dims: Sequence[int]) -> Tensor:
    return layout.permute(x, dims) if x.ndim > 1 else x


@_moves(aten.flip, prims.rev)
def _flip(x: Tensor, dims: Sequence[int]) -> Tensor:
    return layout.flip(x, dims) if x.ndim and dims else x


@_moves(aten.squeeze.dims)
def _squeeze(x: Tensor, dims: Sequence[int]) -> Tensor:
    named = {dim % (x.ndim or 1) for dim in dims}
    return x.reshape([n for dim, n in enumerate(x.shape) if n != 1 or dim not in named])


@_moves(aten.expand)
def _expand(x: Tensor, shape: Sequence[int], *, implicit: bool = False) -> Tensor:
    shape = tuple(x.shape[dim - len(shape)] if n == -1 else n for dim, n in enumerate(shape))
    return x if shape == x.shape else layout.broadcast_to(x, shape)


@_moves(prims.broadcast_in_dim)
def _broadcast_in_dim(x: Tensor, shape: Sequence[int], dims: list[int]) -> Tensor:
    return _expand(x.reshape([x.shape[dims.index(dim)] if dim in dims else 1 for dim in range(len(shape))]), shape)


@_moves(aten.slice.Tensor)
def take(x: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Tensor:
    taken = range(x.shape[dim])[start:end:step]
    if len(taken) == x.shape[dim]:
        return x
    return layout.run("pen_slice", x, dim, *map(c_int64, (taken.start, taken.stop, step) if taken else (0, 0, 1)))


@_moves(aten.select.int)
def _select(x: Tensor, dim: int, index: int) -> Tensor:
    index = range(x.shape[dim])[index]
    return layout.squeeze(take(x, dim, index, index + 1), dim)


@lowers(aten.split_with_sizes)
def _split(r: Recorder, x: Tensor, sizes: Sequence[int], dim: int = 0) -> list[Tensor]:
    return [take(x, dim, sum(sizes[:i]), sum(sizes[: i + 1])) for i in range(len(sizes))]


@_moves(aten.repeat)
def _repeat(x: Tensor, repeats: Sequence[int]) -> Tensor:
    x = x.reshape(*[1] * (len(repeats) - x.ndim), *x.shape)
    for dim, count in enumerate(repeats):
        if count != 1:
            before, n, after = x.shape[:dim], x.shape[dim], x.shape[dim + 1 :]
            x = layout.broadcast_to(x.unsqueeze(dim), (*before, count, n, *after)).reshape(*before, count * n, *after)
    return x


def _strided(x: Tensor, shape: Sequence[int], strides: Sequence[int], offset: int) -> Tensor:
    """The values of x at offset + i strides[0] + j strides[1] ..., counting in row-major order."""
    view = Strided(len(shape), tuple(shape), tuple(strides), offset)
    return x.device.do("pen_copy_strided", x.result(x.format, shape), x, byref(view))


def _row_major_strides(x: Tensor) -> list[int]:
    return [math.prod(x.shape[dim + 1 :]) for dim in range(x.ndim)]


@_moves(aten.diagonal.default)
def _diagonal(x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    strides, down, across = _row_major_strides(x), max(-offset, 0), max(offset, 0)
    others = [dim for dim in range(x.ndim) if dim not in (dim1 % x.ndim, dim2 % x.ndim)]
    shape = [*(x.shape[dim] for dim in others), max(0, min(x.shape[dim1] - down, x.shape[dim2] - across))]
    start = down * strides[dim1] + across * strides[dim2]
    return _strided(x, shape, [*(strides[dim] for dim in others), strides[dim1] + strides[dim2]], start)


@_moves(aten.unfold)
def _unfold(x: Tensor, dim: int, size: int, step: int) -> Tensor:
    if not x.ndim:
        return x.reshape(size)
    shape, strides = [*x.shape, size], [*_row_major_strides(x), _row_major_strides(x)[dim]]
    shape[dim % x.ndim], strides[dim % x.ndim] = (x.shape[dim] - size) // step + 1, strides[-1] * step
    return _strided(x, shape, strides, 0)


@lowers(aten.as_strided.default)
def _as_strided(r: Recorder, _: Tensor, shape: Sequence[int], strides: Sequence[int], offset: Any = None) -> Tensor:
    """The strides count in the storage, so this goes back to the tensor of which the argument is a view."""
    offset, base = r.example(0).storage_offset() if offset is None else offset, views(r.node)[0]
    example, x = base.meta["val"], r.values[base]
    order = physical_order(example)
    if example.dtype is r.example(0).dtype and isinstance(offset, int) and isinstance(example.storage_offset(), int):
        offset -= example.storage_offset()
        last = offset + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
        if torch._prims_common.is_non_overlapping_and_dense_or_false(example) and offset >= 0 and last < x.size:
            return _strided(_permute(x, order), shape, strides, offset)
    raise Unsupported("Penrose lacks as_strided of storage that lies outside the tensor")


@lowers(aten.cat.default)
def _cat(r: Recorder, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    parts = [x if e.dtype is r.dtype else r.cast(x, r.dtype) for x, e in zip(tensors, r.example(0), strict=True)]
    return r.bounded(join(parts, dim), max(map(r.bound, parts)))


def join(parts: Sequence[Tensor], dim: int) -> Tensor:
    filled = [x for x in parts if x.size] or [x for x in parts if x.shape != (0,)] or parts
    return layout.concatenate(filled, dim) if len(filled) > 1 else filled[0]


@lowers(aten.constant_pad_nd)
def _constant_pad(r: Recorder, x: Tensor, pads: Sequence[int], value: float = 0) -> Tensor:
    widths = [(0, 0)] * x.ndim
    for i, (before, after) in enumerate(zip(pads[::2], pads[1::2], strict=True)):
        widths[-1 - i] = max(before, 0), max(after, 0)
        x = take(x, -1 - i, max(-before, 0), x.shape[-1 - i] + min(after, 0))
    return layout.pad(x, widths, r.scalar(value, r.dtype)) if any(map(any, widths)) else x


@lowers(aten.slice_scatter)
def _slice_scatter(
    r: Recorder,
    x: Tensor,
    source: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Tensor:
    taken = range(x.shape[dim])[start:end:step]
    if not taken:
        return x
    if step == 1:
        return join([take(x, dim, 0, taken.start), source.to(x.format), take(x, dim, taken.stop)], dim)
    at = r.arange(x.shape[dim]) - taken.start
    spread = layout.index_select(source, dim, apply("clamp", at // step, 0, len(taken) - 1))
    is_taken = (at >= 0) & (at < len(taken) * step) & (at % step == 0)
    return apply("where", is_taken.reshape(-1, *[1] * (x.ndim - 1 - dim % x.ndim)), spread, x)


@lowers(aten.select_scatter)
def _select_scatter(r: Recorder, x: Tensor, source: Tensor, dim: int, index: int) -> Tensor:
    index = range(x.shape[dim])[index]
    return _slice_scatter(r, x, source.unsqueeze(dim), dim, index, index + 1)
