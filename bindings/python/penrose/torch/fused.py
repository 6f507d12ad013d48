"""The layers that PyTorch hands whole to kernels for the CPU, written out again."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .decompositions import decomposes
from .lowering import aten

PADDING_MASK = 1  # the type of a mask of [batch, keys]; the others broadcast to the scores as they are


@decomposes(aten.mkldnn_rnn_layer.default)
def _lstm_layer(x: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    """What PyTorch makes of nn.LSTM for the CPU. `x` is [time, batch, features]."""
    input_weight, hidden_weight, input_bias, hidden_bias, hidden, cell, reverse, _, _, _, _, has_biases, *_ = rest
    steps = functional.linear(x, input_weight, input_bias + hidden_bias if has_biases else None)
    order, outputs = -1 if reverse else 1, []
    for step in steps.unbind()[::order]:
        admit, keep, candidate, emit = (step + hidden @ hidden_weight.T).chunk(4, -1)
        cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
        hidden = emit.sigmoid() * cell.tanh()
        outputs.append(hidden.reshape(x.shape[1], -1))
    return torch.stack(outputs[::order]), hidden, cell, x.new_zeros(0, dtype=torch.uint8)


@decomposes(aten._native_multi_head_attention.default)
def _multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The mask hides a key wherever it is not zero."""
    projections = map(functional.linear, (query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3))
    query, key, value = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in projections)
    if mask is not None:
        mask = (mask[:, None, None] if mask_type == PADDING_MASK else mask) == 0
    out, weights = functional.scaled_dot_product_attention(query, key, value, mask), query.new_zeros(0)
    if need_weights:
        scores = query @ key.mT * (width // heads) ** -0.5
        weights = (scores if mask is None else torch.where(mask, scores, -math.inf)).softmax(-1)
        weights = weights.mean(1) if average_weights else weights
    return functional.linear(out.transpose(1, 2).flatten(2), out_weight, out_bias), weights


@decomposes(aten._transformer_encoder_layer_fwd.default)
def _encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    projections, (use_gelu, norm_first, eps), norms, mlp = rest[:4], rest[4:7], rest[7:11], rest[11:15]
    mask, mask_type, *_ = *rest[15:], None, None

    def attend(x: Tensor) -> Tensor:
        arguments: list[Any] = [x, x, x, width, heads, *projections, mask, False, False, mask_type]
        return _multi_head_attention(*arguments)[0]

    def feed_forward(x: Tensor) -> Tensor:
        hidden = functional.linear(x, *mlp[:2])
        return functional.linear(functional.gelu(hidden) if use_gelu else hidden.relu(), *mlp[2:])

    for block, norm in (attend, norms[:2]), (feed_forward, norms[2:]):
        if norm_first:
            x = x + block(functional.layer_norm(x, [width], *norm, eps))
        else:
            x = functional.layer_norm(x + block(x), [width], *norm, eps)
    return x
