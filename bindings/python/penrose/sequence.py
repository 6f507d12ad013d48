"""The ops on sequences. A row is a token, and holds heads side by side."""

import math
from ctypes import byref, c_float

from ._native import unsigned
from ._structs import AttentionInputs, AttentionOptions, ConvOptions, DeltaInputs, Experts
from .handle import Variable, optional, pointer
from .layout import run
from .ops import function_code
from .tensor import Tensor


def rope(x: Tensor, angles: Tensor, *, interleaved: bool = False, format: str | None = None) -> Tensor:
    """Rotates column i of each half of a head, or if `interleaved`, neighbouring columns.

    `angles` has a row for each row of `x` and the width of a head, with each pair's cosine and sine in its places.
    """
    return run("pen_rope" if interleaved else "pen_rope_halves", x, pointer(angles), format=format)


def cache_append(cache: Tensor, keys_and_values: Tensor, position: int | Variable) -> None:
    """Writes rows from `position` on into a bf16 cache of [batches..., 2 x key heads, context, head width]."""
    cache.device.do("pen_cache_append", cache, pointer(keys_and_values), cache.device.number(position))


def attention(
    queries: Tensor,
    cache: Tensor,
    position: int | Variable = 0,
    *,
    scale: float | None = None,
    format: str | None = None,
    window: int = 0,
) -> Tensor:
    """Row i attends to the cache up to and including `position` + i; with a `window`, only to the last so many."""
    scale = 1 / math.sqrt(cache.shape[-1]) if scale is None else scale
    arguments = pointer(cache), cache.device.number(position), c_float(scale), unsigned("the window", window)
    return run("pen_attention_within", queries, *arguments, format=format)


def attention_apart(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    width: int,
    position: int | Variable = 0,
    *,
    mask: Tensor | None = None,
    first: int = 0,
    scale: float | None = None,
    format: str | None = None,
) -> Tensor:
    """Attention over bf16 matrices of [context, key heads x `width`], whose sequence starts at row `first`.

    It is causal, as `attention` is, unless there is a mask, whose last dimension is then the number of keys.
    Floats are added to the scores after the scale, and bools are true where a query sees a key.
    """
    width, first = unsigned("a head's width", width), unsigned("the first row", first)
    scale = 1 / math.sqrt(width or 1) if scale is None else scale
    start = queries.device.number(position)
    inputs = AttentionInputs(pointer(keys), pointer(values), width, first, scale, start, optional(mask))
    return run("pen_attention_apart", queries, byref(inputs), format=format)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    *,
    is_causal: bool = False,
    scale: float | None = None,
    heads: int | None = None,
    format: str | None = None,
) -> Tensor:
    """PyTorch's, over [batches..., heads, rows, width]; neighbouring query heads may share a key head.

    With `heads`, the tensors are [batches..., rows, heads x width], as projections give them.
    """
    count = unsigned("the number of heads", heads or 0)
    scale = 1 / math.sqrt((1, *query.shape)[-1] // (count or 1) or 1) if scale is None else scale
    options = AttentionOptions(optional(attn_mask), scale, is_causal, count)
    return run("pen_scaled_dot_product_attention", query, pointer(key), pointer(value), byref(options), format=format)


def causal_conv1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    activation: str | None = None,
    state: Tensor | None = None,
    position: int | Variable = 1,
    format: str | None = None,
) -> Tensor:
    """Depthwise convolution down the rows, with a [taps, channels] weight.

    `state` holds the taps - 1 rows before `x`, and is brought up to date. At `position` 0 it counts as zeros.
    """
    options = ConvOptions(optional(bias), function_code(activation), optional(state), x.device.number(position))
    return run("pen_causal_conv1d", x, pointer(weight), byref(options), format=format)


def gated_delta_rule(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    log_decay: Tensor,
    beta: Tensor,
    state: Tensor,
    *,
    scale: float | None = None,
    normalize: bool = False,
    position: int | Variable = 1,
    format: str | None = None,
) -> Tensor:
    """The Gated DeltaNet rule.

    `state` is fp32 [batches..., value heads, key width, value width], and is brought up to date. At `position` 0 it
    counts as zeros.
    """
    tensors = map(pointer, (queries, keys, values, log_decay, beta, state))
    scale = 1 / math.sqrt((1, 1, *state.shape)[-2]) if scale is None else scale
    inputs = DeltaInputs(*tensors, state.device.number(position), scale, normalize)
    return values.device.do("pen_gated_delta_rule", values.result(format), byref(inputs))


def expert_matmul(x: Tensor, weights: Tensor, chosen: Tensor, *, format: str | None = None) -> Tensor:
    """Each row's products, side by side, with the matrices of a batch that its row of `chosen` names."""
    return run("pen_expert_matmul", x, pointer(weights), pointer(chosen), format=format)


def expert_mlp(
    x: Tensor,
    gate: Tensor,
    up: Tensor,
    down: Tensor,
    chosen: Tensor,
    shares: Tensor,
    *,
    activation: str = "silu",
    format: str | None = None,
) -> Tensor:
    """For each row, the sum of its chosen experts' down(activation(gate(x)) * up(x)), each times its share."""
    experts = Experts(pointer(gate), pointer(up), pointer(down), function_code(activation))
    return run("pen_expert_mlp", x, byref(experts), pointer(chosen), pointer(shares), format=format)
