"""The ops that compute, with PyTorch's meaning. A result is fp32 if an operand is and else bf16, or has `format`."""

from __future__ import annotations

from collections.abc import Sequence
from ctypes import byref, c_float
from typing import TYPE_CHECKING

import numpy as np

from . import layout
from ._native import Error, MatmulOptions, Sampling, choice, unsigned
from .handle import Handle, Variable, number, optional, pointer

if TYPE_CHECKING:
    from .tensor import Tensor

FUNCTIONS = ("identity", "relu", "silu", "sigmoid", "gelu", "gelu_tanh", "softplus", "exp", "reciprocal", "rsqrt")
FIDELITIES = ("full", "lofi", "hifi2", "hifi3", "hifi4", "weights", "ieee")
REDUCTIONS = ("sum", "mean", "max")


def result_format(*operands: Tensor) -> str:
    return "fp32" if any(operand.format == "fp32" for operand in operands) else "bf16"


def function_code(name: str | None) -> int:
    return choice("function", name or "identity", FUNCTIONS)


def run(op: str, x: Tensor, *arguments: object, format: str | None, shape: Sequence[int] | None = None) -> Tensor:
    """Calls op(out, x, arguments...) with a new `out`, which has the shape of `x` unless given."""
    source = pointer(x)
    out = x.device.empty(x.shape if shape is None else shape, format or result_format(x))
    x.device.do(op, out, source, *arguments)
    return out


def _broadcast(a: Sequence[int], b: Sequence[int], problem: str) -> tuple[int, ...]:
    if a == b:  # NumPy would take a tenth of a small op's time over this
        return tuple(a)
    try:
        return np.broadcast_shapes(tuple(a), tuple(b))
    except ValueError:
        raise Error(problem) from None


def matmul(
    a: Tensor,
    b: Tensor,
    *,
    bias: Tensor | None = None,
    activation: str | None = None,
    fidelity: str = "full",
    bf16_sums: bool = False,
    cores: int = 0,
    format: str | None = None,
) -> Tensor:
    """activation(a @ b + bias). A vector counts as a row on the left and as a column on the right."""
    problem = f"matmul: {a.shape} and {b.shape} cannot be multiplied"
    if not a.ndim or not b.ndim:
        raise Error(problem)
    batches = _broadcast(a.shape[:-2], b.shape[:-2], problem)
    rows, cols = a.shape[-2:-1], b.shape[-1:] if b.ndim > 1 else ()
    right = b if cols else layout.reshape(b, (-1, 1))
    if bias is not None and not cols:
        bias = layout.reshape(bias, (*bias.shape, 1))
    if bias is not None and not rows and bias.ndim > 1:  # the product on the device keeps its one row
        bias = layout.reshape(bias, (*bias.shape[:-1], 1, bias.shape[-1]))
    passes = choice("fidelity", fidelity, FIDELITIES)
    options = MatmulOptions(optional(bias), passes, bf16_sums, unsigned("cores", cores), function_code(activation))
    shape = (*batches, *(rows or (1,) * bool(batches)), *(cols or (1,)))
    out = run("pen_matmul", a, pointer(right), byref(options), format=format or result_format(a, b), shape=shape)
    wanted = (*batches, *rows, *cols)
    return out if shape == wanted else layout.reshape(out, wanted, format=out.format)


def _binary(name: str, a: Tensor, b: Tensor, format: str | None, *arguments: object) -> Tensor:
    shape = _broadcast(a.shape, b.shape, f"{name}: {a.shape} and {b.shape} do not broadcast together")
    return run(f"pen_{name}", a, pointer(b), *arguments, format=format or result_format(a, b), shape=shape)


def _scalar(value: float) -> float:
    if np.ndim(value):
        raise TypeError("an array is not a tensor: Device.tensor makes one")
    return float(value)


def scale(x: Tensor, factor: float, offset: float = -0.0, *, format: str | None = None) -> Tensor:
    """x * factor + offset."""
    return run("pen_scale", x, c_float(factor), c_float(offset), format=format)


def add(a: Tensor, b: Tensor | float, *, format: str | None = None) -> Tensor:
    return _binary("add", a, b, format) if isinstance(b, Handle) else scale(a, 1, _scalar(b), format=format)


def subtract(a: Tensor, b: Tensor | float, *, format: str | None = None) -> Tensor:
    return _binary("subtract", a, b, format) if isinstance(b, Handle) else scale(a, 1, -_scalar(b), format=format)


def multiply(a: Tensor, b: Tensor | float, *, format: str | None = None) -> Tensor:
    return _binary("multiply", a, b, format) if isinstance(b, Handle) else scale(a, _scalar(b), format=format)


def divide(a: Tensor, b: Tensor | float, *, format: str | None = None) -> Tensor:
    if isinstance(b, Handle):
        return _binary("divide", a, b, format)
    return _binary("divide", a, a.device.tensor(_scalar(b), "fp32"), format or result_format(a))


def gate(x: Tensor, up: Tensor, function: str = "silu", *, format: str | None = None) -> Tensor:
    """function(x) * up."""
    return _binary("gate", x, up, format, function_code(function))


def fill(out: Tensor, value: float) -> Tensor:
    out.device.do("pen_fill", out, c_float(value))
    return out


def _apply(function: str, x: Tensor, format: str | None) -> Tensor:
    return run("pen_apply", x, function_code(function), format=format)


def gelu(x: Tensor, *, approximate: str = "none", format: str | None = None) -> Tensor:
    return _apply(("gelu", "gelu_tanh")[choice("approximation", approximate, ("none", "tanh"))], x, format)


def relu(x: Tensor, *, format: str | None = None) -> Tensor:
    return _apply("relu", x, format)


def silu(x: Tensor, *, format: str | None = None) -> Tensor:
    return _apply("silu", x, format)


def sigmoid(x: Tensor, *, format: str | None = None) -> Tensor:
    return _apply("sigmoid", x, format)


def softplus(x: Tensor, *, format: str | None = None) -> Tensor:
    return _apply("softplus", x, format)


def exp(x: Tensor, *, format: str | None = None) -> Tensor:
    return _apply("exp", x, format)


def reciprocal(x: Tensor, *, format: str | None = None) -> Tensor:
    return _apply("reciprocal", x, format)


def rsqrt(x: Tensor, *, format: str | None = None) -> Tensor:
    return _apply("rsqrt", x, format)


def _reduce(name: str, x: Tensor, dim: int | None, keepdim: bool, format: str | None) -> Tensor:
    if dim is None:
        rows, wanted = layout.reshape(x, (-1,)), (1,) * x.ndim * keepdim
    else:
        dim = layout.axis(x, dim)
        wanted = (*x.shape[:dim], *(1,) * keepdim, *x.shape[dim + 1 :])
        rows = x
        if dim < x.ndim - 1:
            rows = layout.transpose(x if dim == x.ndim - 2 else layout.reshape(x, (*x.shape[: dim + 1], -1)))
    out = run("pen_reduce", rows, REDUCTIONS.index(name), format=format, shape=(*rows.shape[:-1], 1))
    return out if out.shape == wanted else layout.reshape(out, wanted, format=out.format)


def sum(x: Tensor, dim: int | None = -1, keepdim: bool = False, *, format: str | None = None) -> Tensor:
    return _reduce("sum", x, dim, keepdim, format)


def mean(x: Tensor, dim: int | None = -1, keepdim: bool = False, *, format: str | None = None) -> Tensor:
    return _reduce("mean", x, dim, keepdim, format)


def max(x: Tensor, dim: int | None = -1, keepdim: bool = False, *, format: str | None = None) -> Tensor:
    return _reduce("max", x, dim, keepdim, format)


def softmax(x: Tensor, dim: int = -1, *, format: str | None = None) -> Tensor:
    if layout.axis(x, dim) < x.ndim - 1:
        turned = softmax(layout.transpose(x, dim, -1), format="fp32" if format == "fp32" else None)
        return layout.transpose(turned, dim, -1, format=format)
    return run("pen_softmax", x, format=format)


def masked_softmax(x: Tensor, mask: Tensor | None = None, *, scale: float = 1, format: str | None = None) -> Tensor:
    """Softmax of x * scale + mask, as attention takes it: a row that is all -inf gives zeros."""
    return run("pen_masked_softmax", x, optional(mask), c_float(scale), format=format)


def rms_norm(x: Tensor, weight: Tensor | None = None, eps: float = 1e-6, *, format: str | None = None) -> Tensor:
    return run("pen_rms_norm", x, optional(weight), c_float(eps), format=format)


def rms_norm_heads(x: Tensor, weight: Tensor, eps: float = 1e-6, *, format: str | None = None) -> Tensor:
    """RMS norm of each head of a row. A head has the weight's length, and is padded to a multiple of 32."""
    return run("pen_rms_norm_heads", x, pointer(weight), c_float(eps), format=format)


def layer_norm(
    x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5, *, format: str | None = None
) -> Tensor:
    return run("pen_layer_norm", x, optional(weight), optional(bias), c_float(eps), format=format)


def topk(x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The k largest values of each row, largest first, and their indices; among equals, the lowest first."""
    shape = (*x.shape[:-1], k)
    values, indices = x.device.empty(shape, result_format(x)), x.device.empty(shape, "uint32")
    x.device.do("pen_top_k", values, indices, x)
    return values, indices


def _pick(op: str, x: Tensor, *arguments: object) -> Tensor:
    return layout.reshape(run(op, x, *arguments, format="uint32", shape=(*x.shape[:-1], 1)), x.shape[:-1])


def argmax(x: Tensor) -> Tensor:
    """The index of each row's largest value."""
    return _pick("pen_argmax", x)


def sample(
    logits: Tensor,
    *,
    temperature: float | Variable = 1,
    top_k: int | Variable = 0,
    top_p: float | Variable = 1,
    seed: int | Variable = 0,
    draw: int | Variable = 0,
    min_p: float | Variable = 0,
    repetition_penalty: float | Variable = 1,
    seen: Tensor | None = None,
) -> Tensor:
    """An index drawn from each row. The same seed and draw give the same indices.

    The penalty applies to index i of a row if word i // 32 of that row of `seen`, a uint32 tensor, has bit i % 32 set.
    """
    temperature, top_p, min_p, repetition_penalty = (
        value if isinstance(value, Variable) else float(value)
        for value in (temperature, top_p, min_p, repetition_penalty)
    )
    numbers = map(number, (temperature, top_k, top_p, seed, draw, min_p, repetition_penalty))
    settings = Sampling(*numbers, None if seen is None else seen._as_parameter_)
    return _pick("pen_sample", logits, byref(settings))
