"""The ops that compute, with PyTorch's meaning. C gives each result its shape, and its format unless `format` does."""

from __future__ import annotations

import builtins
import functools
import itertools
from collections.abc import Callable, Sequence
from ctypes import byref, c_char_p, c_float, c_int, c_int32, c_size_t
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from . import layout
from ._native import Error, call, choice, library, unsigned
from ._structs import FIDELITIES, FORMATS, REDUCTIONS, MatmulOptions, Operand, Sampling
from .handle import Handle, Variable, optional, pointer
from .layout import run

if TYPE_CHECKING:
    from .tensor import Tensor

Dims = int | Sequence[int] | None
ARRAYS = (np.ndarray, list, tuple)
SCALAR_FORMATS = {"b": "bool", "i": "int32", "u": "int32", "f": "fp32"}


@functools.cache
def function_codes() -> dict[str, int]:
    """C's table of element-wise functions."""
    name_of = library().pen_function_name
    name_of.restype = c_char_p
    names = itertools.takewhile(bool, map(name_of, itertools.count()))
    return {name.decode(): code for code, name in enumerate(names)}


def function_code(name: str | None) -> int:
    return choice("function", name or "identity", list(function_codes()))


def _on_one_device(name: str, *operands: Any) -> tuple[Tensor, list[Any]]:
    """The first tensor, and the operands with each array or list copied to its device."""
    first: Any = next((x for x in operands if isinstance(x, Handle)), None)
    if first is None:
        raise TypeError(f"{name} needs a tensor")
    return first, [first.device.tensor(x) if isinstance(x, ARRAYS) and np.ndim(x) else x for x in operands]


def _operand(value: Tensor | float) -> object:
    if isinstance(value, Handle):
        return Operand(pointer(value))
    array = np.asarray(value)
    kind = "i" if type(value) is int else array.dtype.kind
    if array.ndim or kind not in SCALAR_FORMATS:
        raise TypeError(f"a {type(value).__name__} is not a tensor or a number: Device.tensor makes one")
    return Operand(None, float(value), FORMATS.index(SCALAR_FORMATS[kind]))


def elementwise(name: str, *operands: Tensor | float, format: str | None = None, out: Tensor | None = None) -> Tensor:
    """The function of that name, of tensors and scalars."""
    code, count = function_codes()[name], c_size_t(len(operands))
    first, (_, *held) = _on_one_device(name, out, *operands)
    described = (Operand * len(held))(*map(_operand, held))
    if out is not None and out.dtype.kind != "f":
        call("pen_function_format", code, described, count, byref(natural := c_int()))
        if FORMATS[natural.value] not in (out.format, "bool"):
            raise Error(f"{name} gives {FORMATS[natural.value]}, which a {out.format} tensor cannot hold")
    return first.device.do("pen_elementwise", first.result(format) if out is None else out, code, described, count)


def function(name: str) -> Callable[..., Tensor]:
    """penrose.exp, penrose.where and the like."""
    if name.startswith("_") or name not in function_codes():
        raise AttributeError(f"Penrose has no {name!r}")
    return functools.partial(elementwise, name)


def gelu(x: Tensor, *, approximate: str = "none", format: str | None = None) -> Tensor:
    return elementwise(("gelu", "gelu_tanh")[choice("approximation", approximate, ("none", "tanh"))], x, format=format)


def clip(x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None) -> Tensor:
    x = x if min is None else elementwise("maximum", x, min)
    return x.copy() if max is None else elementwise("minimum", x, max)


def round(x: Tensor, decimals: int = 0, *, format: str | None = None, out: Tensor | None = None) -> Tensor:
    """Ties go to even."""
    if not decimals or (decimals > 0 and x.dtype.kind != "f"):
        return elementwise("round", x, format=format, out=out)
    if x.dtype.kind != "f":
        raise Error(f"a {x.format} tensor cannot be rounded to {decimals} decimals")
    scaled = elementwise("round", elementwise("multiply", x, 10.0**decimals, format="fp32"))
    return elementwise(
        "divide", scaled, 10.0**decimals, format=format or ("fp32" if x.format == "fp32" else "bf16"), out=out
    )


def scale(x: Tensor, factor: float, offset: float = -0.0, *, format: str | None = None) -> Tensor:
    """x * factor + offset."""
    return run("pen_scale", x, c_float(factor), c_float(offset), format=format)


def gate(x: Tensor, up: Tensor, function: str = "silu", *, format: str | None = None) -> Tensor:
    """function(x) * up."""
    return run("pen_gate", x, pointer(up), function_code(function), format=format)


def fill(out: Tensor, value: float) -> Tensor:
    return elementwise("identity", value, out=out)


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
    _, (a, b) = _on_one_device("matmul", a, b)
    passes = choice("fidelity", fidelity, FIDELITIES)
    options = MatmulOptions(optional(bias), passes, bf16_sums, unsigned("cores", cores), function_code(activation))
    return run("pen_matmul", a, pointer(b), byref(options), format=format)


def _reduction(name: str) -> Callable[..., Tensor]:
    def reduce(
        x: Tensor,
        dim: Dims = None,
        keepdim: bool = False,
        *,
        axis: Dims = None,
        keepdims: bool = False,
        format: str | None = None,
        dtype: DTypeLike | None = None,
        out: Tensor | None = None,
    ) -> Tensor:
        """Over one dimension, several, or by default all. `axis` and `keepdims` are NumPy's names for the same."""
        dim, x = layout.either(dim, axis), x if dtype is None else x.astype(dtype)
        dims = (None, 0) if dim is None else layout.array(c_int32, layout.integers([dim]))
        result = run("pen_reduce_over", x, REDUCTIONS.index(name), *dims, keepdim or keepdims, format=format)
        return result if out is None else layout.copy(out, result)

    return reduce


sum, mean, max, min, any, all, argmax, argmin = map(_reduction, REDUCTIONS)


def var(x: Tensor, dim: Dims = None, keepdim: bool = False, *, ddof: int, **named: Any) -> Tensor:
    """`ddof` has no default, since NumPy's is 0 and PyTorch's is 1."""
    if named.get("out") is not None:
        raise TypeError("var and std take no out")
    total = sum((x - mean(x, dim, True, axis=named.get("axis"), format="fp32")) ** 2, dim, keepdim, **named)
    return total / builtins.max(x.size // (total.size or 1) - ddof, 0)


def std(x: Tensor, dim: Dims = None, keepdim: bool = False, *, ddof: int, **named: Any) -> Tensor:
    return elementwise("sqrt", var(x, dim, keepdim, ddof=ddof, **named))


def cumsum(x: Tensor, dim: int | None = None, *, axis: int | None = None, format: str | None = None) -> Tensor:
    """Along one dimension, or by default of the flattened values."""
    dim = layout.either(dim, axis)
    return run("pen_cumsum", x.flatten() if dim is None else x, layout.dimension(dim or 0), format=format)


def softmax(x: Tensor, dim: int | None = None, *, axis: int | None = None, format: str | None = None) -> Tensor:
    """By default along the last dimension."""
    return run("pen_softmax_along", x, layout.dimension(layout.either(dim, axis, -1)), format=format)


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
    indices = x.result("uint32", (*x.shape[:-1], k))
    return x.device.do("pen_top_k", x.result(), indices, x), indices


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
    values, kinds = (
        (temperature, top_k, top_p, seed, draw, min_p, repetition_penalty),
        (float, int, float, int, int, float, float),
    )
    settings = Sampling(*map(logits.device.number, values, kinds), optional(seen))
    return layout.reshape(run("pen_sample", logits, byref(settings)), logits.shape[:-1])
