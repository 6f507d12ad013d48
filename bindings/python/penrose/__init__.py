"""Tensors, ops and kernels on Tenstorrent's Blackhole, or on its emulator. NumPy goes in and comes out."""

# ruff: noqa: F401
# mypy: implicit-reexport

import builtins
from collections.abc import Callable

from . import ops
from ._native import Error
from .device import Device, Program, open
from .formats import tiled_bytes, tilize, untilize
from .handle import Variable
from .images import (
    Window,
    average_pool,
    average_pool_backward,
    convolution,
    convolution_backward,
    max_pool,
    max_pool_backward,
    max_pool_with_indices,
    resize,
    resize_backward,
)
from .kernel import Buffer, Kernel
from .layout import (
    broadcast_to,
    concatenate,
    copy,
    embedding,
    flatten,
    flip,
    gather,
    index_select,
    pad,
    permute,
    put_rows,
    repeat,
    reshape,
    scatter,
    squeeze,
    stack,
    take,
    transpose,
    unsqueeze,
)
from .model import Model
from .ops import (
    all,
    any,
    argmax,
    argmin,
    clip,
    cumsum,
    fill,
    gate,
    gelu,
    layer_norm,
    masked_softmax,
    matmul,
    max,
    mean,
    min,
    rms_norm,
    rms_norm_heads,
    round,
    sample,
    scale,
    softmax,
    std,
    sum,
    topk,
    var,
)
from .sequence import (
    attention,
    attention_apart,
    cache_append,
    causal_conv1d,
    expert_matmul,
    expert_mlp,
    gated_delta_rule,
    rope,
    scaled_dot_product_attention,
)
from .shards import Operand, Piece, Plan
from .tensor import Tensor


def _star_names() -> list[str]:
    """Of Python's built-in names, `import *` hides only these three."""
    hidden = set(dir(builtins)) - {"max", "open", "sum"} | {"Callable"}
    names = [name for name, value in globals().items() if callable(value)] + list(ops.function_codes())
    return [name for name in names if name[0] != "_" and name not in hidden]


def __getattr__(name: str) -> Callable[..., Tensor]:
    """The element-wise functions are those of C's table, which is read only when one is asked for."""
    if name == "__all__":
        return _star_names()  # type: ignore[return-value]
    return ops.function(name)


def __dir__() -> list[str]:
    return [*globals(), *ops.function_codes()]
