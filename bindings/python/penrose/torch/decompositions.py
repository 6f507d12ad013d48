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
    as_strided_copy batch_norm_backward diagonal_scatter dist elu fmax fmin grid_sampler_2d leaky_relu
    linalg_vector_norm narrow_copy native_batch_norm native_group_norm new_empty_strided permute_copy tril_indices
    triu_indices unbind_copy upsample_trilinear3d view_copy
"""

_OWN: dict[Any, Callable[..., Any]] = {}


def _decomposes(op: Any) -> Callable[[Lowering], Lowering]:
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


@_decomposes(aten.fill.Tensor)
def _fill(x: Tensor, value: Tensor) -> Tensor:
    return aten.copy(x, value)


@_decomposes(aten.round.decimals)
def _round(x: Tensor, *, decimals: int) -> Tensor:
    scale, wide = 10.0 ** abs(decimals), x.float()
    return ((wide * scale).round() / scale if decimals >= 0 else (wide / scale).round() * scale).to(x.dtype)


@_decomposes(aten.scatter.reduce)
@_decomposes(aten.scatter.value_reduce)
def _scatter_reducing(x: Tensor, dim: int, indices: Tensor, source: Any, *, reduce: str) -> Tensor:
    source = source if isinstance(source, Tensor) else x.new_full(indices.shape, source)
    return x.scatter_reduce(dim, indices, source, "sum" if reduce == "add" else "prod")


@_decomposes(aten._embedding_bag.default)
@_decomposes(aten._embedding_bag_forward_only.default)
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


@_decomposes(aten._cdist_forward.default)
def _cdist(a: Tensor, b: Tensor, p: float, compute_mode: int | None) -> Tensor:
    return torch.linalg.vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, -1)


@_decomposes(aten._pdist_forward.default)
def _pdist(x: Tensor, p: float = 2) -> Tensor:
    pairs = [_cdist(x[i : i + 1], x[i + 1 :], p, None)[0] for i in range(len(x) - 1)]
    return torch.cat(pairs) if pairs else x.new_zeros(0)


def _three(setting: int | Sequence[int]) -> Sequence[int]:
    return [setting] * 3 if isinstance(setting, int) else list(setting) * (3 // len(setting))


def _planes(x: Tensor) -> Tensor:
    """[..., depth, height, width] as images whose channels are the depth."""
    return x.reshape(-1, *x.shape[-3:])


@_decomposes(aten._adaptive_avg_pool3d.default)
def _adaptive_average_pool_3d(x: Tensor, size: Sequence[int]) -> Tensor:
    planes = aten._adaptive_avg_pool2d(_planes(x).float(), size[1:]).flatten(2)
    return aten._adaptive_avg_pool2d(planes, [size[0], planes.shape[2]]).reshape(*x.shape[:-3], *size).to(x.dtype)


@_decomposes(aten.avg_pool3d.default)
def _average_pool_3d(
    x: Tensor,
    size: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil: bool = False,
    count: bool = True,
    divisor: Any = None,
) -> Tensor:
    if not x.is_floating_point():
        return NotImplemented
    settings = [_three(setting) for setting in (size, stride or size, padding)]
    planes = aten.avg_pool2d(_planes(x).float(), *(s[1:] for s in settings), ceil, count, divisor)
    down = ([s[0], neutral] for s, neutral in zip(settings, (1, 1, 0), strict=True))
    pooled = aten.avg_pool2d(planes.flatten(2), *down, ceil, count, divisor and 1)
    return pooled.reshape(*x.shape[:-3], -1, *planes.shape[2:]).to(x.dtype)


@_decomposes(aten.max_pool3d_with_indices.default)
def _max_pool_3d(
    x: Tensor, size: Any, stride: Any = (), padding: Any = 0, dilation: Any = 1, ceil: bool = False
) -> tuple[Tensor, Tensor]:
    settings = [_three(setting) for setting in (size, stride or size, padding, dilation)]
    planes, in_plane = aten.max_pool2d_with_indices(_planes(x), *(s[1:] for s in settings), ceil)
    down = ([s[0], neutral] for s, neutral in zip(settings, (1, 1, 0, 1), strict=True))
    pooled, chosen = aten.max_pool2d_with_indices(planes.flatten(2), *down, ceil)
    depth = chosen // pooled.shape[2]
    indices = depth * (x.shape[-2] * x.shape[-1]) + in_plane.flatten(2).gather(1, depth)
    shape = (*x.shape[:-3], -1, *planes.shape[2:])
    return pooled.reshape(shape), indices.reshape(shape)


@_decomposes(aten.convolution.default)
def _convolution_3d(x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Tensor:
    """A sum of convolutions in two dimensions, one for each layer of the kernel."""
    if weight.ndim != 5:
        return NotImplemented
    stride, padding, dilation, transposed, extra, groups = settings
    stride, padding, dilation, extra = map(_three, (stride, padding, dilation, extra))
    reach = dilation[0] * (weight.shape[2] - 1)
    if transposed:  # in depth: spread the layers out, and convolve with the kernel reversed
        spread = x.new_zeros(*x.shape[:2], (x.shape[2] - 1) * stride[0] + 1, *x.shape[3:])
        x, weight = spread.slice_scatter(x, 2, step=stride[0]), weight.flip(2)
    margin, step = (reach - padding[0], 1) if transposed else (padding[0], stride[0])
    x = aten.constant_pad_nd(x, [0, 0, 0, 0, margin, margin + (extra[0] if transposed else 0)])
    total: Any = 0 if bias is None else bias.float().reshape(-1, 1, 1)
    for k in range(weight.shape[2]):
        images = x[:, :, k * dilation[0] : x.shape[2] - reach + k * dilation[0] : step].transpose(1, 2).flatten(0, 1)
        plane = stride[1:], padding[1:], dilation[1:], transposed, extra[1:], groups
        total = total + aten.convolution(images, weight[:, :, k], None, *plane).float()
    return total.unflatten(0, (x.shape[0], -1)).transpose(1, 2).to(x.dtype).contiguous()
