"""The ops that move values. Each makes a copy, on the device."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from ctypes import byref
from types import EllipsisType
from typing import TYPE_CHECKING

from ._native import Error, Strided
from .handle import pointer

if TYPE_CHECKING:
    from .tensor import Tensor

Index = int | slice | EllipsisType | None


def axis(x: Tensor, dim: int) -> int:
    """`dim`, counted from the first."""
    rank = max(x.ndim, 1)
    if not -rank <= dim < rank:
        raise Error(f"a {x.shape} tensor has no dimension {dim}", "range")
    return dim % rank


def copy(out: Tensor, x: Tensor) -> Tensor:
    """Fills `out` from `x`, which broadcasts to it."""
    x.device.do("pen_copy", pointer(out), x)
    return out


def exact_format(x: Tensor) -> str:
    """A format that keeps the values wherever they move. In a block float they would meet other neighbours."""
    return "bf16" if x.format.startswith("bfp") else x.format


def _strides(x: Tensor) -> list[int]:
    return [math.prod(x.shape[dim + 1 :]) for dim in range(x.ndim)]


def _strided(x: Tensor, shape: Sequence[int], strides: Sequence[int], offset: int, format: str) -> Tensor:
    out = x.device.empty(shape, format)
    x.device.do("pen_copy_strided", out, x, byref(Strided(len(shape), out.shape, tuple(strides), offset)))
    return out


def reshape(x: Tensor, shape: Sequence[int], *, format: str | None = None) -> Tensor:
    """One dimension may be -1."""
    known = math.prod(extent for extent in shape if extent != -1)
    extents = [x.size // max(known, 1) if extent == -1 else extent for extent in shape]
    out = x.device.empty(extents, format or exact_format(x))
    x.device.do("pen_copy_strided", out, x, None)
    return out


def transpose(x: Tensor, dim0: int = -2, dim1: int = -1, *, format: str | None = None) -> Tensor:
    format = format or exact_format(x)
    first, second = sorted((axis(x, dim0), axis(x, dim1)))
    if first == second:
        return x.to(format)
    if second == x.ndim - 1 and first < second - 1:
        return transpose(transpose(transpose(x, first, -2)), first, -2, format=format)
    dims = list(range(x.ndim))
    dims[first], dims[second] = second, first
    shape = [x.shape[dim] for dim in dims]
    if second < x.ndim - 1:
        return _strided(x, shape, [_strides(x)[dim] for dim in dims], 0, format)
    out = x.device.empty(shape, format)
    x.device.do("pen_transpose", out, x)
    return out


def select(x: Tensor, index: Sequence[Index]) -> Tensor:
    """NumPy's basic indexing, with positive steps."""
    parts = list(index) if ... in index else [*index, ...]
    unnamed = x.ndim - (len(parts) - 1 - parts.count(None))
    if unnamed < 0 or parts.count(...) > 1:
        raise Error(f"{tuple(index)} does not index a {x.shape} tensor")
    parts[parts.index(...) : parts.index(...) + 1] = [slice(None)] * unnamed
    dims, offset = iter(zip(x.shape, _strides(x), strict=True)), 0
    kept: list[tuple[int, int]] = []
    for part in parts:
        if part is None or isinstance(part, EllipsisType):
            kept.append((1, 0))
            continue
        extent, stride = next(dims)
        if isinstance(part, slice):
            taken = range(extent)[part]
            if taken.step < 0:
                raise Error("a slice's step must be positive")
            kept.append((len(taken), taken.step * stride))
            offset += taken.start * stride
        else:
            offset += range(extent)[operator.index(part)] * stride
    return _strided(x, [extent for extent, _ in kept], [stride for _, stride in kept], offset, exact_format(x))


def embedding(indices: Tensor, table: Tensor) -> Tensor:
    """The table's row for each index."""
    out = table.device.empty((*indices.shape, *table.shape[-1:]), exact_format(table))
    table.device.do("pen_embedding", out, table, pointer(indices))
    return out


def put_rows(table: Tensor, indices: Tensor, rows: Tensor) -> None:
    """table[indices] = rows, for indices that all differ."""
    table.device.do("pen_put_rows", table, pointer(rows), pointer(indices))
