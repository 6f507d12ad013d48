"""How ops without a lowering become ops with one: by PyTorch's decompositions, and by a few that it lacks."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import _core_aten_decompositions_post_autograd, get_decompositions

from .lowering import LOWERINGS, Lowering, aten

# PyTorch has these, but leaves them out of its table for core ATen.
_BORROWED = """
    _adaptive_avg_pool2d _addmm_activation _batch_norm_no_update _batch_norm_with_update
    _batch_norm_with_update_functional _log_softmax _native_batch_norm_legit _native_batch_norm_legit_functional addmv
    as_strided_copy ldexp batch_norm_backward dist elu grid_sampler_2d leaky_relu
    linalg_vector_norm narrow_copy native_batch_norm native_group_norm new_empty_strided permute_copy tril_indices
    triu_indices unbind_copy upsample_trilinear3d view_copy
"""

_OWN: dict[Any, Callable[..., Any]] = {}


def decomposes(op: Any) -> Callable[[Lowering], Lowering]:
    """Registers a function of PyTorch's tensors. If it returns NotImplemented, the op's lowering is used."""

    def register(function: Lowering) -> Lowering:
        _OWN[op] = function
        return function

    return register


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table = _core_aten_decompositions_post_autograd() | get_decompositions(
        [getattr(aten, name) for name in _BORROWED.split()]
    )
    return {op: function for op, function in table.items() if op not in LOWERINGS} | _OWN


@decomposes(aten.fill.Tensor)
def _fill(x: Tensor, value: Tensor) -> Tensor:
    return aten.copy(x, value)


@decomposes(aten.round.decimals)
def _round(x: Tensor, *, decimals: int) -> Tensor:
    scale, wide = 10.0 ** abs(decimals), x.float()
    return ((wide * scale).round() / scale if decimals >= 0 else (wide / scale).round() * scale).to(x.dtype)


@decomposes(aten.scatter.reduce)
@decomposes(aten.scatter.value_reduce)
def _scatter_reducing(x: Tensor, dim: int, indices: Tensor, source: Any, *, reduce: str) -> Tensor:
    source = source if isinstance(source, Tensor) else x.new_full(indices.shape, source)
    return x.scatter_reduce(dim, indices, source, "sum" if reduce == "add" else "prod")


@decomposes(aten._embedding_bag.default)
@decomposes(aten._embedding_bag_forward_only.default)
def _embedding_bag(
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_index: int = -1,
) -> tuple[Tensor, ...]:
    """The modes are sum, mean and maximum. Padding goes to a last bag, which is dropped."""
    count = len(offsets) - include_last_offset
    bags = (torch.arange(len(indices)).unsqueeze(1) >= offsets[:count]).sum(1) - 1
    kept = torch.where(indices == padding_index, count, bags) if padding_index >= 0 else bags
    rows = table.index_select(0, indices).float() * (1 if weights is None else weights.unsqueeze(1))
    places, reduction = kept.unsqueeze(1).expand_as(rows), ("sum", "mean", "amax")[mode]
    out = rows.new_zeros(count + 1, rows.shape[1]).scatter_reduce(0, places, rows, reduction, include_self=False)
    sizes = kept.new_zeros(count + 1).scatter_add(0, kept, torch.ones_like(kept))[:count]
    # The last result is for the backward op alone, which the backend lacks.
    return out[:count].to(table.dtype), bags.to(indices.dtype), sizes.to(indices.dtype), offsets.new_zeros(0)


@decomposes(aten._cdist_forward.default)
def _cdist(a: Tensor, b: Tensor, p: float, compute_mode: int | None) -> Tensor:
    differences = a.unsqueeze(-2) - b.unsqueeze(-3)
    return torch.linalg.vector_norm(differences, p, -1) if differences.numel() else differences.sum(-1)


@decomposes(aten._pdist_forward.default)
def _pdist(x: Tensor, p: float = 2) -> Tensor:
    pairs = [_cdist(x[i : i + 1], x[i + 1 :], p, None)[0] for i in range(len(x) - 1)]
    return torch.cat(pairs) if pairs else x.new_zeros(0)


@decomposes(aten.fmax.default)
def _fmax(a: Tensor, b: Tensor) -> Tensor:
    return torch.where((a >= b) | (b != b), a, b)


@decomposes(aten.fmin.default)
def _fmin(a: Tensor, b: Tensor) -> Tensor:
    return torch.where((a <= b) | (b != b), a, b)


def _without_masks(indices: Sequence[Any]) -> list[Tensor | None] | None:
    """None if there are none."""
    is_mask = [index is not None and index.dtype in (torch.bool, torch.uint8) for index in indices]
    parts = [index.nonzero().unbind(1) if mask else [index] for index, mask in zip(indices, is_mask, strict=True)]
    return [index for part in parts for index in part] if any(is_mask) else None


@decomposes(aten.index.Tensor)
def _index_by_masks(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    return aten.index(x, places) if (places := _without_masks(indices)) else NotImplemented


@decomposes(aten.index_put.default)
def _put_by_masks(x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False) -> Tensor:
    """A single mask has a lowering, which need not count it first."""
    if sum(index is not None for index in indices) > 1 and (places := _without_masks(indices)):
        return aten.index_put(x, places, values, accumulate)
    return NotImplemented


def _scattered_by_place(x: Tensor, source: Tensor, view: Callable[[Tensor], Tensor]) -> Tensor:
    places = view(torch.arange(x.numel()).reshape(x.shape))
    return x.flatten().scatter(0, places.flatten(), source.flatten()).reshape(x.shape)


@decomposes(aten.diagonal_scatter.default)
def _diagonal_scatter(x: Tensor, source: Tensor, *settings: int) -> Tensor:
    return _scattered_by_place(x, source, lambda places: places.diagonal(*settings))


@decomposes(aten.as_strided_scatter.default)
def _as_strided_scatter(x: Tensor, source: Tensor, shape: Any, strides: Any, offset: int | None = None) -> Tensor:
    if not x.is_contiguous() or x.storage_offset():
        return NotImplemented
    return _scattered_by_place(x, source, lambda places: places.as_strided(shape, strides, offset))


@decomposes(aten.put.default)
def _put(x: Tensor, places: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    return x.flatten().index_put([places.flatten()], source.flatten(), accumulate).reshape(x.shape)


@decomposes(aten.index_reduce.default)
def _index_reduce(x: Tensor, dim: int, indices: Tensor, source: Tensor, reduce: str, **named: bool) -> Tensor:
    places = indices.long().reshape([-1 if d == dim % x.ndim else 1 for d in range(x.ndim)])
    return x.scatter_reduce(dim, places.expand_as(source), source, reduce, **named)


@decomposes(aten.addbmm.default)
def _addbmm(bias: Tensor, a: Tensor, b: Tensor, **factors: float) -> Tensor:
    return torch.addmm(bias, a.transpose(0, 1).flatten(1), b.flatten(0, 1), **factors)


@decomposes(aten._trilinear.default)
def _trilinear(a: Tensor, b: Tensor, c: Tensor, *dims: Any) -> Tensor:
    """Each operand lacks the dimensions of its list, and the fourth list is summed over."""
    every = range(a.ndim + len(dims[0]))
    kept = [[dim for dim in every if dim not in absent] for absent in dims[:4]]
    return torch.einsum(a, kept[0], b, kept[1], c, kept[2], kept[3])


@decomposes(aten.linalg_solve_triangular.default)
def _solve_triangular(a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False) -> Tensor:
    """Substitution, a column at a time."""
    if not left:
        return _solve_triangular(a.mT, b.mT, upper=not upper, unitriangular=unitriangular).mT
    rows, x = torch.arange(a.shape[-1]).unsqueeze(1), b + torch.zeros_like(a[..., :1])
    for i in range(a.shape[-1])[:: -1 if upper else 1]:
        solved = x[..., i : i + 1, :] if unitriangular else x[..., i : i + 1, :] / a[..., i : i + 1, i : i + 1]
        x = torch.where(rows < i if upper else rows > i, x - a[..., i : i + 1] * solved, x)
        x = x if unitriangular else torch.where(rows == i, solved, x)
    return x.mT.contiguous().mT


@decomposes(aten._weight_norm_interface_backward.default)
def _weight_norm_backward(gradient: Tensor, v: Tensor, g: Tensor, norms: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    of_g = (gradient.float() * v).sum([d for d in range(v.ndim) if d != dim], keepdim=True) / norms
    return (g / norms * (gradient - v * of_g / norms)).to(v.dtype), of_g.to(g.dtype)
