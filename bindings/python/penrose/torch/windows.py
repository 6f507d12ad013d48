"""Convolution and pooling in three dimensions or of integers, in terms of the device's two dimensions of floats."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .decompositions import decomposes
from .lowering import aten


def _require_exact(magnitudes: Tensor) -> None:
    message = "integers are pooled and convolved in fp32, and a sum of 2^24 or more does not fit the device"
    aten._assert_async((magnitudes < 2**24).all(), message)


def _whole_average(pool: Any, x: Tensor, size: Any, *settings: Any) -> Tensor:
    defaults: list[Any] = [(), 0, False, True, None]
    *window, divisor = [*settings, *defaults[len(settings) :]]
    _require_exact(pool(x.float().abs(), size, *window, 1))
    if divisor is None:
        ones = torch.ones_like(x, dtype=torch.float32)
        divisor = (pool(ones, size, *window, 1) / pool(ones, size, *window)).round().to(x.dtype)
    return torch.div(pool(x.float(), size, *window, 1).to(x.dtype), divisor, rounding_mode="trunc")


@decomposes(aten.avg_pool2d.default)
def _average_pool(x: Tensor, *settings: Any) -> Tensor:
    return NotImplemented if x.is_floating_point() else _whole_average(aten.avg_pool2d, x, *settings)


@decomposes(aten.max_pool2d_with_indices.default)
def _max_pool(x: Tensor, *settings: Any) -> Any:
    if x.is_floating_point():
        return NotImplemented
    _require_exact(x.float().abs())
    maxima, places = aten.max_pool2d_with_indices(x.float(), *settings)
    return maxima.to(x.dtype), places


def _three(setting: int | Sequence[int]) -> Sequence[int]:
    return [setting] * 3 if isinstance(setting, int) else list(setting) * (3 // len(setting))


def _planes(x: Tensor) -> Tensor:
    """[..., depth, height, width] as images whose channels are the depth."""
    return x.reshape(math.prod(x.shape[:-3]), *x.shape[-3:])


@decomposes(aten._adaptive_avg_pool3d.default)
def _adaptive_average_pool_3d(x: Tensor, size: Sequence[int]) -> Tensor:
    planes = aten._adaptive_avg_pool2d(_planes(x).float(), size[1:]).flatten(2)
    return aten._adaptive_avg_pool2d(planes, [size[0], planes.shape[2]]).reshape(*x.shape[:-3], *size).to(x.dtype)


@decomposes(aten.avg_pool3d.default)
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
        return _whole_average(aten.avg_pool3d, x, size, stride, padding, ceil, count, divisor)
    settings = [_three(setting) for setting in (size, stride or size, padding)]
    planes = aten.avg_pool2d(_planes(x).float(), *(s[1:] for s in settings), ceil, count, divisor)
    down = ([s[0], neutral] for s, neutral in zip(settings, (1, 1, 0), strict=True))
    pooled = aten.avg_pool2d(planes.flatten(2).unsqueeze(1), *down, ceil, count, divisor and 1).squeeze(1)
    return pooled.reshape(*x.shape[:-3], pooled.shape[1], *planes.shape[2:]).to(x.dtype)


@decomposes(aten.max_pool3d_with_indices.default)
def _max_pool_3d(
    x: Tensor, size: Any, stride: Any = (), padding: Any = 0, dilation: Any = 1, ceil: bool = False
) -> tuple[Tensor, Tensor]:
    settings = [_three(setting) for setting in (size, stride or size, padding, dilation)]
    planes, in_plane = aten.max_pool2d_with_indices(_planes(x), *(s[1:] for s in settings), ceil)
    down = ([s[0], neutral] for s, neutral in zip(settings, (1, 1, 0, 1), strict=True))
    pooled, chosen = aten.max_pool2d_with_indices(planes.flatten(2), *down, ceil)
    return _maxima_3d(x, pooled, chosen, in_plane)


def _maxima_3d(x: Tensor, pooled: Tensor, chosen: Tensor, in_plane: Tensor) -> tuple[Tensor, Tensor]:
    """`pooled` and `chosen` are the maxima along the depth of each plane's maxima, whose places are `in_plane`."""
    depth = chosen // pooled.shape[2]
    indices = depth * (x.shape[-2] * x.shape[-1]) + in_plane.flatten(2).gather(1, depth)
    shape = (*x.shape[:-3], pooled.shape[1], *in_plane.shape[2:])
    return pooled.reshape(shape), indices.reshape(shape)


@decomposes(aten.adaptive_max_pool3d.default)
def _adaptive_max_pool_3d(x: Tensor, size: Sequence[int]) -> tuple[Tensor, Tensor]:
    planes, in_plane = aten.adaptive_max_pool2d(_planes(x), size[1:])
    pooled, chosen = aten.adaptive_max_pool2d(planes.flatten(2), [size[0], size[1] * size[2]])
    return _maxima_3d(x, pooled, chosen, in_plane)


def _convolution_3d(x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Tensor:
    """A sum of convolutions in two dimensions, one for each layer of the kernel."""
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


@decomposes(aten.convolution.default)
def _convolution(x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Tensor:
    if x.is_floating_point():
        return _convolution_3d(x, weight, bias, *settings) if weight.ndim == 5 else NotImplemented
    operands = [y if y is None else y.float() for y in (x, weight, bias)]
    _require_exact(aten.convolution(*(y if y is None else y.abs() for y in operands), *settings))
    return aten.convolution(*operands, *settings).to(x.dtype)


@decomposes(aten.convolution_backward.default)
def _convolution_3d_backward(gradient: Tensor, x: Tensor, weight: Tensor, _: Any, *rest: Any) -> Any:
    """A transposed convolution's gradients are a plain one's, with the input and the gradient in each other's place."""
    if weight.ndim != 5:
        return NotImplemented
    *settings, transposed, _, groups, wanted = rest
    stride, padding, dilation = settings = list(map(_three, settings))
    large, small = (gradient, x) if transposed else (x, gradient)
    spans = [large.shape[2 + i] + 2 * padding[i] - dilation[i] * (weight.shape[2 + i] - 1) - 1 for i in range(3)]
    extra = [0 if transposed else spans[i] % stride[i] for i in range(3)]
    of_input = aten.convolution(gradient, weight, None, *settings, not transposed, extra, groups)
    lacking = [n for i in (2, 1, 0) for n in (0, spans[i] // stride[i] + 1 - small.shape[2 + i])]
    large, small = aten.constant_pad_nd(large, [0, 0, 0, 0, *padding[:1] * 2]), aten.constant_pad_nd(small, lacking)
    plane, layers = (*(s[1:] for s in settings), False, [0, 0], groups, [False, True, False]), []
    for k in range(weight.shape[2]):
        images = large[:, :, k * dilation[0] : k * dilation[0] + spans[0] + 1 : stride[0]]
        pair = (y.transpose(1, 2).flatten(0, 1) for y in (small, images))
        layers.append(aten.convolution_backward(*pair, weight[:, :, k], None, *plane)[1])
    of_input = of_input[(..., *map(slice, x.shape[2:]))].contiguous()
    results = of_input, torch.stack(layers, 2), gradient.sum((0, 2, 3, 4))
    return tuple(result if is_wanted else None for result, is_wanted in zip(results, wanted, strict=True))


def _gathered_backward(gradient: Tensor, x: Tensor, places: Tensor, spatial: int) -> Tensor:
    """For an op that takes each value from a place in its own channel."""
    total = torch.zeros_like(x.flatten(-spatial), dtype=torch.float32)
    total = total.scatter_add(-1, places.expand_as(gradient).flatten(-spatial), gradient.flatten(-spatial).float())
    return total.reshape(x.shape).to(x.dtype)


@decomposes(aten.max_pool3d_with_indices_backward.default)
@decomposes(aten.adaptive_max_pool3d_backward.default)
def _max_pool_3d_backward(gradient: Tensor, x: Tensor, *rest: Any) -> Tensor:
    return _gathered_backward(gradient, x, rest[-1], 3)


@decomposes(aten.replication_pad1d_backward.default)
@decomposes(aten.replication_pad2d_backward.default)
@decomposes(aten.replication_pad3d_backward.default)
def _replication_backward(gradient: Tensor, x: Tensor, pads: Sequence[int]) -> Tensor:
    spatial, places = len(pads) // 2, torch.zeros((), dtype=torch.int64)
    for dim in range(-spatial, 0):
        along = (torch.arange(gradient.shape[dim]) - pads[-2 - 2 * dim]).clamp(0, x.shape[dim] - 1)
        places = places.unsqueeze(-1) * x.shape[dim] + along
    return _gathered_backward(gradient, x, places, spatial)


def _separable_backward(backward: Any, gradient: Tensor, x: Tensor, down: Any, across: Any) -> Tensor:
    """`down` are the op's settings for the depth, and `across` those for the planes."""
    planes = _planes(gradient).float().flatten(2).unsqueeze(1)
    planes = backward(planes, planes.new_empty(len(planes), 1, x.shape[-3], planes.shape[3]), *down)
    planes = planes.squeeze(1).unflatten(2, gradient.shape[-2:])
    return backward(planes, _planes(x).float(), *across).reshape(x.shape).to(x.dtype)


@decomposes(aten._adaptive_avg_pool3d_backward.default)
def _adaptive_average_pool_3d_backward(gradient: Tensor, x: Tensor) -> Tensor:
    return _separable_backward(aten._adaptive_avg_pool2d_backward, gradient, x, (), ())


@decomposes(aten.avg_pool3d_backward.default)
def _average_pool_3d_backward(gradient: Tensor, x: Tensor, size: Any, stride: Any, padding: Any, *rest: Any) -> Tensor:
    settings, (ceil, count, divisor) = [_three(setting) for setting in (size, stride or size, padding)], rest
    down = [*([s[0], neutral] for s, neutral in zip(settings, (1, 1, 0), strict=True)), ceil, count, divisor and 1]
    return _separable_backward(aten.avg_pool2d_backward, gradient, x, down, [*(s[1:] for s in settings), *rest])
