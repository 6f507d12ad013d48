"""The ops that move values. Each gives a new tensor, though a recorded program seldom has to copy anything for it."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Iterable, Sequence
from ctypes import c_double, c_int32, c_int64, c_size_t, c_void_p, sizeof
from types import EllipsisType
from typing import TYPE_CHECKING, Any

import numpy as np

from ._native import Error
from .handle import Handle, pointer

if TYPE_CHECKING:
    from .tensor import Tensor

    Index = int | slice | EllipsisType | None | Tensor | Sequence[int]


def run(op: str, x: Tensor, *arguments: object, format: str | None = None) -> Tensor:
    """Calls op(out, x, arguments...) with a new `out`."""
    source = pointer(x)
    return x.device.do(op, x.result(format), source, *arguments)


def _view_of(x: Tensor, result: Tensor) -> Tensor:
    """Notes the tensors whose memory NumPy would have shared with the result."""
    result.sources = (weakref.ref(x), *(source for source in x.sources if source() is not None))
    return result


def integers(parts: Iterable[Any]) -> list[int]:
    """Of integers and sequences of them."""
    return [operator.index(i) for part in parts for i in (part if isinstance(part, Iterable) else (part,))]


def array(kind: Any, values: Sequence[int]) -> tuple[Any, int]:
    """A C array and its length. ctypes would wrap a value that is too large."""
    if any(abs(value) >> (8 * sizeof(kind) - 1) for value in values):
        raise Error(f"{tuple(values)} is out of range", "range")
    return (kind * len(values))(*values), len(values)


def dimension(dim: int) -> int:
    return int(array(c_int32, [dim])[0][0])


def either(dim: Any, axis: Any, default: Any = None) -> Any:
    """`axis` is NumPy's name for `dim`."""
    if dim is not None and axis is not None:
        raise TypeError("dim and axis are the same thing: give one")
    return next((given for given in (dim, axis) if given is not None), default)


def _axis(dim: int, rank: int) -> int:
    if not -rank <= dim < rank:
        raise Error(f"there is no dimension {dim} among {rank}", "range")
    return dim % rank


def copy(out: Tensor, x: Tensor) -> Tensor:
    """Fills `out` from `x`, which broadcasts to it."""
    return out.device.do("pen_copy", out, pointer(x))


def reshape(x: Tensor, shape: Sequence[int], *, format: str | None = None) -> Tensor:
    """One dimension may be -1."""
    return _view_of(x, run("pen_reshape", x, *array(c_int64, shape), format=format))


def broadcast_to(x: Tensor, shape: Sequence[int]) -> Tensor:
    return run("pen_broadcast", x, *array(c_int64, shape))


def permute(x: Tensor, dims: Sequence[int], *, format: str | None = None) -> Tensor:
    return _view_of(x, run("pen_permute", x, *array(c_int32, dims), format=format))


def transpose(x: Tensor, dim0: int = -2, dim1: int = -1, *, format: str | None = None) -> Tensor:
    first, second = _axis(dim0, x.ndim or 1), _axis(dim1, x.ndim or 1)
    return permute(x, [{first: second, second: first}.get(dim, dim) for dim in range(x.ndim)], format=format)


def flatten(x: Tensor) -> Tensor:
    return reshape(x, (x.size,))


def squeeze(x: Tensor, dim: int | None = None, *, axis: int | None = None) -> Tensor:
    dim = either(dim, axis)
    dims = range(x.ndim) if dim is None else (_axis(dim, x.ndim or 1),)
    return reshape(x, [extent for i, extent in enumerate(x.shape) if extent != 1 or i not in dims])


def unsqueeze(x: Tensor, dim: int) -> Tensor:
    dim = _axis(dim, x.ndim + 1)
    return reshape(x, (*x.shape[:dim], 1, *x.shape[dim:]))


def flip(x: Tensor, dims: int | Sequence[int]) -> Tensor:
    return run("pen_flip", x, *array(c_int32, integers([dims])))


def concatenate(
    tensors: Sequence[Tensor], dim: int | None = None, *, axis: int | None = None, format: str | None = None
) -> Tensor:
    dim = either(dim, axis, 0)
    pointers = (c_void_p * len(tensors))(*map(pointer, tensors))
    if not pointers:
        raise Error("there are no tensors to join")
    return tensors[0].device.do(
        "pen_concatenate", tensors[0].result(format), pointers, c_size_t(len(pointers)), dimension(dim)
    )


def stack(tensors: Sequence[Tensor], dim: int | None = None, *, axis: int | None = None) -> Tensor:
    return concatenate([unsqueeze(x, either(dim, axis, 0)) for x in tensors], dim, axis=axis)


def repeat(x: Tensor, repeats: int, axis: int | None = None) -> Tensor:
    """NumPy's: each value so many times in a row."""
    x, at = (flatten(x), 0) if axis is None else (x, _axis(axis, x.ndim))
    before, after = x.shape[:at], x.shape[at + 1 :]
    repeated = broadcast_to(unsqueeze(x, at + 1), (*before, x.shape[at], repeats, *after))
    return reshape(repeated, (*before, x.shape[at] * repeats, *after))


def take(x: Tensor, indices: Tensor | Sequence[int], axis: int | None = None) -> Tensor:
    return select(flatten(x), indices) if axis is None else select(x, (*[slice(None)] * _axis(axis, x.ndim), indices))


def pad(x: Tensor, widths: int | Sequence[int] | Sequence[Sequence[int]], value: float = 0) -> Tensor:
    """`widths` are NumPy's: for each dimension, how many values go before and after."""
    pads = integers(np.broadcast_to(widths, (x.ndim, 2))[::-1])
    return run("pen_pad", x, *array(c_int64, pads), c_double(value))


def index_select(x: Tensor, dim: int, indices: Tensor) -> Tensor:
    return run("pen_index_select", x, dimension(dim), pointer(indices))


def gather(x: Tensor, dim: int, indices: Tensor) -> Tensor:
    return run("pen_gather", x, dimension(dim), pointer(indices))


def scatter(x: Tensor, dim: int, indices: Tensor, source: Tensor, *, add: bool = False) -> Tensor:
    return run("pen_scatter_add" if add else "pen_scatter", x, dimension(dim), pointer(indices), pointer(source))


def embedding(indices: Tensor, table: Tensor) -> Tensor:
    """The table's row for each index."""
    return run("pen_embedding", table, pointer(indices))


def put_rows(table: Tensor, indices: Tensor, rows: Tensor) -> None:
    """table[indices] = rows."""
    table.device.do("pen_put_rows", table, pointer(rows), pointer(indices))


def _select(x: Tensor, index: Index | tuple[Index, ...]) -> Tensor:
    parts: list[Any] = list(index) if isinstance(index, tuple) else [index]
    dots = [i for i, part in enumerate(parts) if part is ...] or [len(parts)]
    unnamed = x.ndim - sum(part is not None and part is not ... for part in parts)
    picks = [i for i, part in enumerate(parts) if not (part is None or part is ... or isinstance(part, slice))]
    arrays = [i for i in picks if isinstance(parts[i], Handle) or np.ndim(parts[i])]
    if unnamed < 0 or len(dots) > 1 or any(isinstance(part, bool | np.bool_) for part in parts):
        raise IndexError(f"{index} does not index a {x.shape} tensor")
    if len(arrays) > 1 or (arrays and picks[-1] - picks[0] >= len(picks)):
        raise IndexError("an index has at most one array, with any integers next to it")
    parts[dots[0] : dots[0] + 1] = [slice(None)] * unnamed
    dim = x.ndim
    for part in reversed(parts):  # so that a change of rank moves none of the dimensions still to come
        dim -= part is not None
        if part is None:
            x = unsqueeze(x, dim)
        elif isinstance(part, slice):
            taken = range(x.shape[dim])[part]
            rising = taken if taken.step > 0 else taken[::-1]
            x = run(
                "pen_slice", x, dim, *map(c_int64, (rising.start, rising.stop, rising.step) if rising else (0, 0, 1))
            )
            x = x if rising is taken else flip(x, dim)
        elif isinstance(part, Handle) or np.ndim(part):
            places: Any = (
                part if isinstance(part, Handle) else x.device.tensor(part, None if np.size(part) else "int32")
            )
            x = index_select(x, dim, places)
        else:
            at = range(x.shape[dim])[operator.index(part)]
            x = squeeze(run("pen_slice", x, dim, *map(c_int64, (at, at + 1, 1))), dim)
    return x


def select(x: Tensor, index: Index | tuple[Index, ...]) -> Tensor:
    """NumPy's indexing, by integers, slices and one array of integers. The result is a copy."""
    with x.device.steps():
        return _view_of(x, _select(reshape(x, x.shape), index))


def assign(x: Tensor, index: Index | tuple[Index, ...], values: Tensor | float) -> None:
    """x[index] = values, or where a bool tensor of its shape is true, a scalar."""
    if any(source() is not None for source in x.sources):
        raise Error("a slice or a reshape is a copy, so its source would not change: index that once, or use .copy()")
    with x.device.steps():
        source = values if isinstance(values, Handle) else x.device.tensor(values)
        if isinstance(index, Handle) and index.format == "bool" and index.shape == x.shape and not source.ndim:
            copy(x, source.to(x.format).where(index, x))
            return
        places = _select(x.device.arange(x.size).reshape(x.shape), index)
        source = flatten(broadcast_to(source.to(x.format), places.shape))
        copy(x, reshape(scatter(flatten(x), 0, flatten(places), source), x.shape))
