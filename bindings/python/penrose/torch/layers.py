"""ATen's products, attention, norms, convolutions and pooling, each of which stays one op."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from .. import images, layout, ops, sequence
from ..tensor import Tensor
from .lowering import Recorder, apply, aten, fp32, lowers, wrap
from .options import fp32_fidelity


def _fidelity(r: Recorder, right: Tensor) -> str:
    if r.options.fidelity:
        return r.options.fidelity
    if r.options.weights:  # a transposed block float is bf16 here, but the compiler reads it as it is stored
        return "weights"
    return fp32_fidelity() if r.format == "fp32" else "full"


def product(r: Recorder, a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    if r.dtype.is_floating_point and a.size:
        return ops.matmul(a, b, bias=bias, fidelity=_fidelity(r, b), format=r.format)
    a, b = a.unsqueeze(-1), b.unsqueeze(-3)
    if r.dtype is torch.int64:
        r.require_fit(ops.sum(fp32(a) * b, -2))
    total = ops.sum(a * b, -2)
    if bias is not None and r.dtype is torch.int64:
        r.require_fit(fp32(total) + bias)
    return wrap(total if bias is None else total + bias, r.dtype)


def _unflattened(r: Recorder, position: int, x: Tensor) -> Tensor:
    """PyTorch's linear merges its input's leading dimensions, which in tiles may be a copy. This takes them apart."""
    node = r.node.args[position]
    if node.target in (aten.view.default, aten._unsafe_view.default):
        source: Tensor = r.values[node.args[0]]
        if source.shape[-1:] == x.shape[-1:] and source.ndim > 2 and source.shape[-2] >= 32:
            return source
    return x


@lowers(aten.mm.default)
def _mm(r: Recorder, a: Tensor, b: Tensor) -> Tensor:
    return product(r, _unflattened(r, 0, a), b).reshape(a.shape[0], b.shape[1])


lowers(aten.bmm.default)(product)


@lowers(aten.addmm.default)
def _addmm(r: Recorder, bias: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    if beta == alpha == 1 and bias.shape == b.shape[1:]:
        return product(r, _unflattened(r, 1, a), b, bias).reshape(a.shape[0], b.shape[1])
    ab = product(r, a, b)
    if r.dtype is torch.int64:
        r.require_fit(fp32(ab) * alpha + fp32(bias) * beta)
    if not r.dtype.is_floating_point:
        return wrap(ab * int(alpha) + bias * int(beta), r.dtype)
    return fp32(ab) * alpha + fp32(bias) * beta if beta else ab * alpha


def _scores(r: Recorder, query: Tensor, key: Tensor, causal: bool, mask: Tensor | None, scale: float) -> Tensor:
    scores = ops.matmul(query, key.mT, fidelity=_fidelity(r, key), format="fp32") * scale
    scores = scores if mask is None else scores + mask
    return (
        apply("where", r.arange(query.shape[-2], 1) >= r.arange(key.shape[-2]), scores, -math.inf) if causal else scores
    )


def _for_each_head(x: Tensor, query: Tensor) -> Tensor:
    """Keys or values, repeated for the query heads that share them."""
    batch, heads, *matrix = x.shape
    shared = layout.broadcast_to(x.unsqueeze(2), (batch, heads, query.shape[1] // heads, *matrix))
    return shared.reshape(batch, -1, *matrix)


@lowers(aten._scaled_dot_product_flash_attention_for_cpu)
def _attention(
    r: Recorder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor, Tensor | None]:
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    if r.format == "fp32" and _fidelity(r, key) not in ("full", "ieee"):  # the op itself takes no fidelity
        weights = ops.masked_softmax(_scores(r, query, _for_each_head(key, query), is_causal, attn_mask, scale))
        out = product(r, weights, _for_each_head(value, query))
    else:
        out = sequence.scaled_dot_product_attention(query, key, value, attn_mask, is_causal=is_causal, scale=scale)
    if not r.uses(1):
        return out, None
    scores = _scores(r, query, _for_each_head(key, query), is_causal, attn_mask, scale)
    top = ops.max(scores, -1)
    total = top + apply("log", ops.sum(apply("exp", scores - top.unsqueeze(-1)), -1))
    return out, apply("where", top == -math.inf, 0.0, total)


@lowers(aten._scaled_dot_product_flash_attention_for_cpu_backward)
def _attention_backward(
    r: Recorder,
    gradient: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    logsumexp: Tensor,
    dropout_p: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> list[Tensor]:
    def shared(x: Tensor) -> Tensor:
        return ops.sum(x.reshape(x.shape[0], key.shape[1], -1, *x.shape[2:]), 2)

    scale = query.shape[-1] ** -0.5 if scale is None else scale
    keys, values = _for_each_head(key, query), _for_each_head(value, query)
    weights = ops.masked_softmax(_scores(r, query, keys, is_causal, attn_mask, scale))
    change = fp32(product(r, gradient, values.mT)) - ops.sum(fp32(gradient) * out, -1, True)
    of_scores = (weights * change * scale).to(r.format)
    of_keys, of_values = product(r, of_scores.mT, query), product(r, weights.to(r.format).mT, gradient)
    return [product(r, of_scores, keys), shared(of_keys), shared(of_values)]


@lowers(aten.native_layer_norm)
def _layer_norm(
    r: Recorder, x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> list[Tensor]:
    leading = x.shape[: x.ndim - len(shape)]
    rows = x if len(shape) == 1 else x.reshape(*leading, math.prod(shape))
    weight, bias = (v if v is None or v.ndim == 1 else v.flatten() for v in (weight, bias))
    mean = ops.mean(rows, -1, True, format="fp32")
    scale = apply("rsqrt", ops.mean((rows - mean) ** 2, -1, True) + eps)
    if eps >= 0 and x.size:
        out = ops.layer_norm(rows, weight, bias, eps, format=r.format)
    else:
        out = (rows - mean) * scale * (1 if weight is None else weight) + (0 if bias is None else bias)
    return [out.reshape(x.shape), *(statistic.reshape(*leading, *[1] * len(shape)) for statistic in (mean, scale))]


@lowers(aten._native_batch_norm_legit_no_training)
def _batch_norm(
    r: Recorder, x: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, var: Tensor, _: float, eps: float
) -> list[Tensor]:
    """One scale and one shift for each channel, which the compiler folds into a convolution."""
    scale = apply("rsqrt", fp32(var) + eps)
    scale = scale if weight is None else scale * weight
    shift = -mean * scale if bias is None else bias - mean * scale
    channels, nothing = (-1, *[1] * (x.ndim - 2)), r.full((0,), 0, torch.float32)
    return [apply("add", x * scale.reshape(channels), shift.reshape(channels), format=r.format), nothing, nothing]


def channels_last(x: Tensor, spatial: int) -> Tensor:
    """[batch, channels, ...] or [channels, ...] as the device's ops take it."""
    x = x if x.ndim == spatial + 2 else x.unsqueeze(0)
    return layout.permute(x, (0, *range(2, x.ndim), 1))


def channels_first(x: Tensor, like: Tensor) -> Tensor:
    x = layout.permute(x, (0, x.ndim - 1, *range(1, x.ndim - 1)))
    return x if x.ndim == like.ndim else layout.squeeze(x, 0)


def _geometry(r: Recorder, weight: Tensor, settings: Sequence[Any]) -> dict[str, Any]:
    names = ("stride", "padding", "dilation", "transposed", "output_padding", "groups")
    return dict(zip(names, settings, strict=True), fidelity=_fidelity(r, weight))


@lowers(aten.convolution.default)
def _convolution(r: Recorder, x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Tensor:
    pixels, geometry = channels_last(x, weight.ndim - 2), _geometry(r, weight, settings)
    if r.options.weights and r.is_frozen(r.node.args[1]):
        geometry.update(weight_format=r.options.weights, fidelity=r.options.fidelity or "weights")
    return channels_first(images.convolution(pixels, weight, bias, format=r.format, **geometry), x)


@lowers(aten.convolution_backward.default)
def _convolution_backward(r: Recorder, gradient: Tensor, x: Tensor, weight: Tensor, _: Any, *rest: Any) -> list[Any]:
    *settings, wanted = rest
    gradient, pixels = channels_last(gradient, weight.ndim - 2), channels_last(x, weight.ndim - 2)
    of_input, of_weight = images.convolution_backward(gradient, pixels, weight, **_geometry(r, weight, settings))
    results = channels_first(of_input, x), of_weight, ops.sum(gradient, range(gradient.ndim - 1))
    return [result if is_wanted else None for result, is_wanted in zip(results, wanted, strict=True)]


@lowers(aten.max_pool2d_with_indices.default)
def _max_pool(
    r: Recorder, x: Tensor, size: Any, stride: Any = (), padding: Any = 0, dilation: Any = 1, ceil_mode: bool = False
) -> list[Tensor | None]:
    window = images.Window(size, stride or None, padding, dilation, ceil_mode)
    return _pool_maxima(r, x, window)


@lowers(aten.adaptive_max_pool2d.default)
def _adaptive_max_pool(r: Recorder, x: Tensor, size: Any) -> list[Tensor | None]:
    return _pool_maxima(r, x, images.Window(size, adaptive=True))


def _pool_maxima(r: Recorder, x: Tensor, window: images.Window) -> list[Tensor | None]:
    if not r.uses(1):
        return [channels_first(images.max_pool(channels_last(x, 2), window), x), None]
    return [channels_first(y, x) for y in images.max_pool_with_indices(channels_last(x, 2), window)]


def _max_pool_gradient(gradient: Tensor, x: Tensor, indices: Tensor, window: images.Window) -> Tensor:
    gradient, indices, pixels = (channels_last(y, 2) for y in (gradient, indices, x))
    return channels_first(images.max_pool_backward(gradient, indices, pixels, window), x)


@lowers(aten.max_pool2d_with_indices_backward.default)
def _max_pool_backward(r: Recorder, gradient: Tensor, x: Tensor, size: Any, stride: Any, *rest: Any) -> Tensor:
    padding, dilation, ceil_mode, indices = rest
    return _max_pool_gradient(gradient, x, indices, images.Window(size, stride or None, padding, dilation, ceil_mode))


@lowers(aten.adaptive_max_pool2d_backward.default)
def _adaptive_max_pool_backward(r: Recorder, gradient: Tensor, x: Tensor, indices: Tensor) -> Tensor:
    return _max_pool_gradient(gradient, x, indices, images.Window(gradient.shape[-2:], adaptive=True))


def _average_window(
    size: Any, stride: Any = (), padding: Any = 0, ceil_mode: bool = False, count: bool = True, divisor: Any = None
) -> images.Window:
    return images.Window(size, stride or None, padding, 1, ceil_mode, count_padding=count, divisor=divisor)


@lowers(aten.avg_pool2d.default)
def _average_pool(r: Recorder, x: Tensor, *settings: Any) -> Tensor:
    return channels_first(images.average_pool(channels_last(x, 2), _average_window(*settings)), x)


@lowers(aten._adaptive_avg_pool2d.default)
def _adaptive_average_pool(r: Recorder, x: Tensor, size: Any) -> Tensor:
    return channels_first(images.average_pool(channels_last(x, 2), images.Window(size, adaptive=True)), x)


@lowers(aten.avg_pool2d_backward.default, aten._adaptive_avg_pool2d_backward.default)
def _average_pool_backward(r: Recorder, gradient: Tensor, x: Tensor, *settings: Any) -> Tensor:
    window = _average_window(*settings) if settings else images.Window(gradient.shape[-2:], adaptive=True)
    return channels_first(images.average_pool_backward(channels_last(gradient, 2), channels_last(x, 2), window), x)
