"""ATen's ops whose shapes or branches depend on values. The host reads one number, and a new program follows."""

from collections.abc import Sequence
from typing import Any

import torch

from .. import layout, ops
from ..tensor import Tensor
from .lowering import Recorder, apply, asks, aten, lowers
from .movement import take


@asks(aten._local_scalar_dense.default, question=lambda r, x: x.reshape(()))
def _item(r: Recorder, x: Tensor) -> Any:
    return r.answer


@asks(torch.ops.higher_order.cond, question=lambda r, condition, *_: condition)
def _cond(r: Recorder, condition: Any, if_true: Any, if_false: Any, operands: Sequence[Any]) -> Sequence[Any]:
    return r.inline(if_true if r.answer else if_false, operands)


def _count(x: Tensor) -> Tensor:
    return ops.sum((x != 0).to("int32"))


@lowers(aten.nonzero_static.default)
def _nonzero_static(r: Recorder, x: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    """Each place is scattered to its rank among those that are not zero, or else to one past the end."""
    if not size or not x.ndim or not x.size:
        return r.full((size, x.ndim), fill_value, torch.int64)
    chosen = (x != 0).flatten()
    ranks = apply("where", chosen, apply("minimum", ops.cumsum(chosen.to("int32"), 0) - 1, size), size)
    places = take(layout.scatter(r.full((size + 1,), -1, torch.int64), 0, ranks, r.arange(x.size)), 0, 0, size)
    columns, rest = [], places
    for extent in x.shape[:0:-1]:
        columns.append(rest % extent)
        rest = rest // extent
    return apply("where", places.unsqueeze(1) < 0, fill_value, layout.stack([rest, *columns[::-1]], 1))


@asks(aten.nonzero.default, question=lambda r, x: _count(x))
def _nonzero(r: Recorder, x: Tensor) -> Tensor:
    return r.bounded(_nonzero_static(r, x, size=r.answer), x.size)


@asks(aten.masked_select.default, question=lambda r, x, mask: _count(_spread(mask, x)))
def _masked_select(r: Recorder, x: Tensor, mask: Tensor) -> Tensor:
    places = _nonzero_static(r, _spread(mask, x).flatten(), size=r.answer).flatten()
    return layout.index_select(_spread(x, mask).flatten(), 0, places)


def _spread(x: Tensor, other: Tensor) -> Tensor:
    return layout.broadcast_to(x, torch.broadcast_shapes(x.shape, other.shape))


@asks(aten.repeat_interleave.Tensor, question=lambda r, x, output_size=None: output_size or ops.sum(x))
def _repeat_interleave(r: Recorder, repeats: Tensor, *, output_size: int | None = None) -> Tensor:
    """Each place counts the runs that end at or before it."""
    r.require(repeats >= 0, "a number of repeats is negative")
    r.require(ops.sum(repeats) == r.answer, f"the repeats do not add up to {r.answer}")
    return ops.sum((ops.cumsum(repeats, 0) <= r.arange(r.answer, 1)).to("int32"), 1)
