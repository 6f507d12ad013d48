"""ATen's ops that take tensors of indices. An index that is out of range fails the run."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from .. import layout, ops
from ..tensor import Tensor
from .lowering import Recorder, apply, aten, fp32, lowers, wrap
from .movement import take
from .reductions import product
from .transfer import Unsupported


def _vector(x: Tensor) -> Tensor:
    """PyTorch indexes a tensor without dimensions as if it had one."""
    return x if x.ndim else x.reshape(1)


def _from_start(indices: Tensor) -> Tensor:
    """The device counts a negative index from the end, where most of PyTorch's ops refuse one."""
    return indices.to("uint32")


@lowers(aten.embedding)
def _embedding(r: Recorder, table: Tensor, indices: Tensor, *_: Any) -> Tensor:
    return layout.embedding(_from_start(indices), table)


@lowers(aten.index_select.default)
def _index_select(r: Recorder, x: Tensor, dim: int, indices: Tensor) -> Tensor:
    result = layout.index_select(_vector(x), dim, _from_start(_vector(indices)))
    return result if x.ndim else result.reshape(())


@lowers(aten.gather.default)
def _gather(r: Recorder, x: Tensor, dim: int, indices: Tensor, *, sparse_grad: bool = False) -> Tensor:
    x = _vector(x)
    return layout.gather(x, dim, _from_start(_vector(indices))).reshape(indices.shape)


def _scatter(r: Recorder, x: Tensor, dim: int, indices: Tensor, source: Tensor, add: bool) -> Tensor:
    if not indices.size:
        return x
    target, indices, source = map(_vector, (x, indices, source))
    if not add or x.dtype.kind == "f":
        return layout.scatter(target, dim, indices, source, add=add).reshape(x.shape)
    if r.dtype is torch.int64:
        r.require_fit(layout.scatter(fp32(target), dim, indices, fp32(source), add=True))
    return wrap(layout.scatter(target.to("int32"), dim, indices, source.to("int32"), add=True), r.dtype).reshape(
        x.shape
    )


@lowers(aten.scatter.src, aten.scatter.value, aten.scatter_add.default)
def _scatter_op(r: Recorder, x: Tensor, dim: int, indices: Tensor, source: Tensor | float) -> Tensor:
    source = source if isinstance(source, Tensor) else r.full(indices.shape, source, r.dtype)
    indices = _from_start(indices)
    return _scatter(r, x, dim, indices, source, r.node.target is aten.scatter_add.default)


@lowers(aten.scatter_reduce.two)
def _scatter_reduce(
    r: Recorder, x: Tensor, dim: int, indices: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    if not indices.size:
        return x
    limits = (-math.inf, math.inf) if x.dtype.kind == "f" else (0, 1) if x.format == "bool" else (-(2**31), 2**31 - 1)
    neutral = {"prod": 1, "amax": limits[0], "amin": limits[1]}.get(reduce, 0)
    neutral = bool(neutral) if x.format == "bool" else neutral
    zeros, ones = r.full(x.shape, 0, torch.float32), r.full(indices.shape, 1, torch.float32)
    counts = _scatter(r, zeros, dim, _from_start(indices), ones, True)
    start = x if include_self else apply("where", counts > 0, neutral, x)
    if reduce in ("sum", "mean"):
        total = _scatter(r, start, dim, indices, source, True)
        divisor = apply("maximum", counts + int(include_self), 1)
        return total if reduce == "sum" else total / divisor if x.dtype.kind == "f" else total // divisor.to("int32")
    # Each place is compared with every index, along a new dimension.
    start, indices = _vector(start), _vector(indices)
    dim %= start.ndim
    is_mine = indices.unsqueeze(dim) == r.arange(start.shape[dim], start.ndim - dim)
    source = _vector(source)[tuple(map(slice, indices.shape))]
    mine = apply("where", is_mine, source.unsqueeze(dim), neutral)
    mine = product(r, mine, dim + 1) if reduce == "prod" else (ops.max if reduce == "amax" else ops.min)(mine, dim + 1)
    mine = layout.pad(mine, [(0, n - m) for n, m in zip(start.shape, mine.shape, strict=True)], neutral)
    if reduce == "prod" and r.dtype is torch.int64:
        r.require_fit(fp32(start) * mine)
    combined = apply({"prod": "multiply", "amax": "maximum", "amin": "minimum"}[reduce], start, mine)
    return wrap(combined, r.dtype).reshape(x.shape)


class _Indexed:
    """x[indices] as a choice along one dimension, into which the indexed dimensions are merged."""

    def __init__(self, r: Recorder, x: Tensor, indices: Sequence[Tensor | None]) -> None:
        if any(index is not None and index.dtype in (torch.bool, torch.uint8) for index in r.example(1)):
            raise Unsupported("Penrose lacks indexing by a mask here, since the shape would depend on its values")
        given = {dim: index for dim, index in enumerate(indices) if index is not None}
        dims, others = list(given), [dim for dim in range(x.ndim) if dim not in given]
        self.dim = dims[0] if dims[-1] - dims[0] < len(dims) else 0  # NumPy's rule for where the result has them
        self.order = [*others[: self.dim], *dims, *others[self.dim :]]
        self.before, self.after = [x.shape[d] for d in others[: self.dim]], [x.shape[d] for d in others[self.dim :]]
        count = math.prod(x.shape[dim] for dim in dims)
        self.merged = layout.permute(x, self.order).reshape(*self.before, count, *self.after)
        if len(dims) == 1:
            self.places = given[dims[0]]
            return
        places: Any = None
        valid: Any = True
        for dim, index in given.items():
            n = x.shape[dim]
            valid = (index >= -n) & (index < n) & valid
            index = apply("where", index < 0, index + n, index)
            places = index if places is None else places * n + index
        self.places = apply("where", valid, places, count)


@lowers(aten.index.Tensor, aten._unsafe_index.Tensor)
def _index(r: Recorder, x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    indexed = _Indexed(r, x, indices)
    return r.bounded(layout.index_select(indexed.merged, indexed.dim, indexed.places), r.bound(x))


def _put_by_mask(r: Recorder, x: Tensor, dim: int, mask: Tensor, values: Tensor, accumulate: bool) -> Tensor:
    """x[:, ..., mask] = values, where the mask starts at `dim`."""
    after = x.shape[dim + mask.ndim :]
    mask = mask != 0
    if values.ndim > len(after):
        rows = values.shape[-len(after) - 1]
        ranks = ops.cumsum(mask.to("int32").flatten(), 0)
        if rows != 1:
            r.require(take(ranks, 0, -1) == rows, f"the mask does not choose as many places as the {rows} values")
        if not rows:
            return x
        ranks = apply("clamp", ranks - 1, 0, rows - 1).reshape(mask.shape)
        values = layout.index_select(values, values.ndim - len(after) - 1, ranks)
    return apply("where", mask.reshape(*mask.shape, *[1] * len(after)), x + values if accumulate else values, x)


def _put_rows(r: Recorder, table: Tensor, shape: Sequence[int], rows: Tensor, values: Tensor) -> Tensor:
    """Writes in place. `table` has the rows of all the matrices of `shape`."""
    *batch, height, width = shape
    count, full = math.prod(batch), (*batch, rows.size, width)
    if table.size and rows.size:
        places = r.arange(count, 1) * height + apply("where", rows < 0, rows + height, rows)
        places = apply("where", (rows >= -height) & (rows < height), places, count * height)
        values = layout.broadcast_to(values.reshape(values.shape[max(values.ndim - len(full), 0) :]), full)
        layout.put_rows(table, places.flatten(), values.reshape(count * rows.size, width))
    return table.reshape(shape)


@lowers(aten.index_put.default, aten._unsafe_index_put.default)
def _index_put(
    r: Recorder, x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    values, last = r.cast(values, r.dtype), indices[-1]
    if last is not None and r.node.args[0] in r.tables:
        return _put_rows(r, r.stored[r.node.args[0]], x.shape, last, values)
    if last is not None and r.example(1)[-1].dtype is torch.bool and all(index is None for index in indices[:-1]):
        return _put_by_mask(r, x, len(indices) - 1, last, values, accumulate)
    indexed = _Indexed(r, x, indices)
    before, after, places = indexed.before, indexed.after, indexed.places
    full, flat = (*before, *places.shape, *after), (*before, places.size, *after)
    source = layout.broadcast_to(values.reshape(values.shape[max(values.ndim - len(full), 0) :]), full).reshape(flat)
    spread = layout.broadcast_to(places.reshape(places.size, *[1] * len(after)), flat)
    result = _scatter(r, indexed.merged, indexed.dim, spread, source, accumulate)
    return layout.permute(result.reshape([x.shape[dim] for dim in indexed.order]), np.argsort(indexed.order).tolist())


@lowers(aten.masked_scatter)
def _masked_scatter(r: Recorder, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    shape = np.broadcast_shapes(x.shape, mask.shape)
    ranks = ops.cumsum(layout.broadcast_to(mask, shape).to("int32").flatten(), 0)
    r.require(ranks <= source.size, f"the mask chooses more places than the source's {source.size} values")
    if not source.size:
        return layout.broadcast_to(x, shape)
    chosen = layout.index_select(source.flatten(), 0, apply("clamp", ranks - 1, 0, source.size - 1))
    return apply("where", mask, chosen.reshape(shape), x)
