"""Histograms, order statistics and running extremes, in terms of sorting and scattering."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .decompositions import decomposes
from .lowering import aten


@decomposes(aten.histc.default)
def _histogram(x: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    values = x.flatten().float()
    low, high = values.new_full((), min), values.new_full((), max)
    if min == max and len(values):
        low, high = values.aminmax()
        aten._assert_async((high - low).isfinite(), "the range of the histogram is not finite")
    low, high = torch.where(low == high, low - 1, low), torch.where(low == high, high + 1, high)
    is_inside = (values >= low) & (values <= high)
    places = torch.where(is_inside, (values - low) * bins / (high - low), 0).int().clamp(max=bins - 1)
    return values.new_zeros(bins).scatter_add(0, places.long(), is_inside.float()).to(x.dtype)


def _of_rank(x: Tensor, dim: int, keepdim: bool, rank: Callable[[Tensor], Tensor]) -> tuple[Tensor, ...]:
    """Values and indices. `rank` chooses a place in each sorted row."""
    ordered, indices = torch.atleast_1d(x).sort(dim=dim, stable=True)
    chosen = (y.gather(dim, rank(ordered)) for y in (ordered, indices))
    return tuple(y if keepdim and x.ndim else y.squeeze(dim) for y in chosen)


@decomposes(aten.kthvalue.default)
def _kth_value(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    return _of_rank(x, dim, keepdim, lambda rows: torch.full_like(rows.narrow(dim, 0, 1), k - 1, dtype=torch.int64))


def _median(skips_nan: bool, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    if dim is None:
        return _median(skips_nan, x.flatten(), 0)[0] if x.numel() else x.new_full((), math.nan)

    def rank(rows: Tensor) -> Tensor:
        numbers = (rows == rows).sum(dim, keepdim=True)  # they come before any NaN
        middle = (numbers - 1).clamp(min=0) // 2
        return middle if skips_nan else torch.where(numbers < rows.shape[dim], numbers, middle)

    return _of_rank(x, dim, keepdim, rank)


for _overload in "default", "dim":
    decomposes(getattr(aten.median, _overload))(functools.partial(_median, False))
    decomposes(getattr(aten.nanmedian, _overload))(functools.partial(_median, True))


def _scan(parts: list[Tensor], dim: int, combine: Callable[[list[Tensor], list[Tensor]], list[Tensor]]) -> list[Tensor]:
    """Each step combines every place with the one that lies twice as far before it as in the last step."""
    n = int(parts[0].shape[dim]) if parts[0].ndim else 1
    for distance in (2**level for level in range(max(n - 1, 0).bit_length())):
        earlier, later = ([x.narrow(dim, start, n - distance) for x in parts] for start in (0, distance))
        pairs = zip(parts, combine(earlier, later), strict=True)
        parts = [torch.cat([x.narrow(dim, 0, distance), rest], dim) for x, rest in pairs]
    return [x.clone() for x in parts]


def _running_extreme(is_better: Callable[[Tensor, Tensor], Tensor], x: Tensor, dim: int) -> tuple[Tensor, ...]:
    def combine(earlier: list[Tensor], later: list[Tensor]) -> list[Tensor]:
        wins = is_better(later[0], earlier[0]) | (later[0] != later[0])
        return [torch.where(wins, b, a) for a, b in zip(earlier, later, strict=True)]

    return tuple(_scan([x, torch.ones_like(x, dtype=torch.int64).cumsum(dim) - 1], dim, combine))


decomposes(aten.cummax.default)(functools.partial(_running_extreme, torch.ge))
decomposes(aten.cummin.default)(functools.partial(_running_extreme, torch.le))


@decomposes(aten.logcumsumexp.default)
def _logcumsumexp(x: Tensor, dim: int) -> Tensor:
    return _scan([x.float()], dim, lambda earlier, later: [torch.logaddexp(*earlier, *later)])[0].to(x.dtype)


@decomposes(aten._unique2.default)
def _unique(x: Tensor, sorted: bool = True, inverse: bool = False, counts: bool = False) -> tuple[Tensor, ...]:
    ordered, order = x.flatten().sort(stable=True)
    is_first = (ordered != ordered.roll(1)) | (torch.arange(len(ordered)) == 0)
    values, groups, nothing = ordered[is_first], is_first.cumsum(0) - 1, order.new_zeros(0)
    return (
        values,
        torch.zeros_like(order).scatter(0, order, groups).reshape(x.shape) if inverse or counts else nothing,
        order.new_zeros(values.shape).scatter_add(0, groups, torch.ones_like(groups)) if counts else nothing,
    )
